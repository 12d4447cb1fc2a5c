//! A certificate, its validation records and what uses it.

use carina_sandbox::{Action, Effect, Fault};
use serde_json::json;

use super::project::{Project, steps};

const CERTIFICATE: &str = "AWS::CertificateManager::Certificate";
const RECORD: &str = "AWS::Route53::RecordSet";

/// The manual's example, without its providers.
pub fn site_with_certificate() -> &'static str {
    let page = include_str!("../../../../docs/aws-provider.md");
    let start = page.find("let names").unwrap();
    &page[start..start + page[start..].find("```").unwrap()]
}

fn project(resources: &str) -> Project {
    let project = Project::new();
    project.write(&format!("provider aws {{ region = aws.Region.us_east_1 }}\n{resources}"));
    project
}

#[test]
fn one_apply_issues_it_and_another_replaces_it_under_its_user() {
    let project = project(site_with_certificate());
    let done = steps(&project.apply());
    assert_eq!(done[2..], ["Create RecordSet", "Create RecordSet", "Create Distribution"]);

    let done = steps(&project.edit("'www.example.com']", "'api.example.com', 'www.example.com']").apply());
    // The records' names are not known until there is a new certificate, so the old ones are replaced.
    assert_eq!((done.len(), done[0].as_str()), (8, "Create Certificate"));
    assert_eq!(done[5..], ["Create RecordSet", "Update Distribution", "Delete Certificate"]);
    let (certificates, sites) = (project.existing(CERTIFICATE), project.existing("AWS::CloudFront::Distribution"));
    assert_eq!((certificates.len(), project.existing(RECORD).len()), (1, 3));
    let used = &sites[0]["DistributionConfig"]["ViewerCertificate"]["AcmCertificateArn"];
    assert_eq!(*used, certificates[0]["CertificateArn"]);

    project.run("destroy --auto-approve").succeeds();
    assert_eq!(project.cloud.resources().unwrap(), []);
}

#[test]
fn the_records_can_be_a_loop_over_the_list_that_only_the_apply_knows() {
    let files = site_with_certificate()
        .replace("name, _ in zip_map(names, names)", "option in cert.domain_validation_options")
        .replace("cert.validation_records[name]", "option.resource_record");
    assert_eq!(steps(&project(&files).apply())[2..], ["Create RecordSet", "Create RecordSet", "Create Distribution"]);
}

#[test]
fn a_wildcard_needs_only_its_domains_record() {
    let files = site_with_certificate().replace("'www.", "'*.").replace("(names, names)", "([names[0]], [0])");
    assert_eq!(steps(&project(&files).apply())[2..], ["Create RecordSet", "Create Distribution"]);
}

#[test]
fn it_cannot_be_used_before_it_is_issued() {
    let files =
        site_with_certificate().replace("issued.cert", "cert.cert").replace("(names, names)", "([names[0]], [0])");
    project(&files).run("apply --auto-approve").fails(&["has not been issued"]);
}

#[test]
fn a_lost_answer_makes_no_second_one_and_a_written_token_does_not_bring_back_the_old() {
    let project = project(
        "let cert = aws.acm.Certificate { domain_name = 'A.example'  validation_method = dns  idempotency_token = 'same'
           key_algorithm = rsa_2048  options = { export = enabled }  tags = { a = '1', b = '2' }
           directives { create_before_destroy = true } }",
    );
    project.cloud.set_faults([Fault::on(Action::Create, Effect::LoseResponse).times(1)]).unwrap();
    project.apply();
    let first = project.existing(CERTIFICATE);
    assert_eq!((first.len(), &first[0]["CertificateExport"]), (1, &json!("ENABLED")));

    project.edit("a = '1', b = '2'", "b = '3'").apply();
    assert_eq!(project.existing(CERTIFICATE)[0]["Tags"], json!([{"Key": "b", "Value": "3"}]));

    project.run("apply --auto-approve --replace cert").succeeds();
    let second = project.existing(CERTIFICATE);
    assert!(second.len() == 1 && second[0]["CertificateArn"] != first[0]["CertificateArn"], "{second:?}");
}

#[test]
fn one_whose_records_cannot_be_read_is_found_by_the_next_apply() {
    let project = project("let cert = aws.acm.Certificate { domain_name = 'a.example'  validation_method = dns }");
    project.cloud.set_faults([Fault::on(Action::Read, Effect::AccessDenied)]).unwrap();
    project.run("apply --auto-approve").fails(&["AccessDenied"]);
    project.cloud.set_faults([]).unwrap();
    assert_eq!(project.apply(), []);
    assert_eq!(project.existing(CERTIFICATE).len(), 1);
}

#[test]
fn written_validation_options_are_left_to_cloud_control() {
    let project = project(
        "let cert = aws.acm.Certificate { domain_name = 'a.example'  subject_alternative_names = ['b.example']
           validation_method = dns  certificate_transparency_logging_preference = enabled
           domain_validation_option { domain_name = 'a.example'  hosted_zone_id = 'Z1' } }
         exports { status = cert.status }",
    );
    project.apply();
    assert_eq!(project.existing(CERTIFICATE)[0]["DomainValidationOptions"][0]["HostedZoneId"], "Z1");
    assert_eq!(project.state()["exports"]["status"], "ISSUED");
    assert_eq!(steps(&project.edit("= enabled", "= disabled").apply()), ["Update Certificate"]);
}

#[test]
fn its_domain_may_or_may_not_be_among_its_other_names_and_dropping_one_of_those_replaces_it() {
    let declared = |names: &str| {
        format!(
            "let cert = aws.acm.Certificate {{ domain_name = 'a.example'  subject_alternative_names = [{names}] }}\n"
        )
    };
    for names in ["'b.example', 'c.example'", "'b.example', 'a.example', 'c.example'"] {
        let project = project(&declared(names));
        project.apply();
        assert_eq!(project.edit(", 'c.example'", "").changes(), ["replace cert"]);

        let arn = project.existing(CERTIFICATE)[0]["CertificateArn"].clone();
        std::fs::remove_file(project.state_file()).unwrap();
        let import = format!("import {{ to = aws.acm.Certificate 'cert'  id = {arn} }}");
        project.write_file("app/import.crn", &import).edit("'b.example'", "'b.example', 'c.example'");
        assert_eq!(project.apply(), []);
    }
}
