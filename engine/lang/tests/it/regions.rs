//! Regions that this release does not list.

use carina_lang::BackendConfig;

use crate::harness::*;

const NEW: &str = "warning[unknown-region]";

#[test]
fn a_new_one_is_used_with_a_warning() {
    for written in ["'xx-yyy-1'", "aws.Region.xx_yyy_1", "xx_yyy_1"] {
        let input = format!("provider awscc {{ region = {written} }}");
        reports(&input, &["`xx-yyy-1` is not a region that this release knows"]);
        let config = load(&input);
        assert_eq!(config.providers[0].resolve(&World::default().facts(&config)).unwrap().region, "xx-yyy-1");

        let input = format!("backend s3 {{ bucket = 'b'  key = 'k'  region = {written} }}");
        reports(&input, &[NEW]);
        assert!(matches!(load(&input).backend, BackendConfig::S3(s3) if s3.region.as_deref() == Some("xx-yyy-1")));

        let input = format!("awscc.secretsmanager.Secret {{ replica_regions = [{{ region = {written} }}] }}");
        reports(&input, &[NEW]);
        assert!(World::default().resources(&load(&input))[0].contains("region = 'xx-yyy-1'"));
    }
    each_reports(
        "",
        &[
            ("provider awscc { region = 'us-iso-east-1' }", NEW),
            ("provider awscc { region = aws.Region.eu_west_4 }", "in case it is new; or did you mean `'eu-west-1'`?"),
            ("awscc.sqs.Queue { queue_name = aws.Region.sa_west_1 }", NEW),
        ],
    );
}

#[test]
fn a_schemas_own_list_of_regions_takes_a_new_one_and_no_other() {
    let connector = |region: &str| {
        format!("awscc.chime.VoiceConnector {{ name = 'v'  require_encryption = true  aws_region = {region} }}")
    };
    reports(&connector("aws.Region.xx_yyy_1"), &[NEW]);
    reports(&connector("'me-south-1'"), &["error[invalid-value]"]);
}

#[test]
fn a_slip_gets_a_suggestion_and_a_malformed_name_is_refused() {
    each_reports(
        "",
        &[
            ("provider awscc { region = 'eu-wset-1' }", "does not take 'eu-wset-1' (did you mean `eu_west_1`?)"),
            ("provider awscc { region = aws.Region.ue_west_1 }", "does not take `aws.Region.ue_west_1` (did you"),
            ("provider awscc { region = 'eu-west-1a' }", "error[invalid-value]"),
            ("provider awscc { region = 'xx-yyy' }", "error[invalid-value]"),
            ("provider awscc { region = 'xx-yyy-1.example.com/' }", "error[invalid-value]"),
            ("provider awscc { region = Status.xx_yyy_1 }", "error[invalid-value]"),
            ("backend s3 { bucket = 'b'  key = 'k'  region = 'us-esat-1' }", "(did you mean `'us-east-1'`?)"),
        ],
    );
    reports("backend s3 { bucket = 'b'  key = 'k'  region = 'auto' }", &[]);
}
