use carina_schema::{
    EnumMiss, EnumShape, Fit, Openness, Pattern, Shape, StringKind, StringShape, Violation, Written, region_enum,
};

use crate::shape;

fn enumeration(type_name: &str, path: &str) -> EnumShape {
    let Shape::Enum(values) = shape(type_name, path) else { panic!("{path} is no enum") };
    values
}

fn string(type_name: &str, path: &str) -> StringShape {
    let Shape::String(rules) = shape(type_name, path) else { panic!("{path} is no string") };
    rules
}

#[test]
fn api_values_have_carinas_spellings() {
    let api = ["AES256", "aws:kms", "IPv4", "PriceClass_All", "TLSv1.2_2021", "2012-10-17", "1.0", "*", "true"];
    let values = EnumShape::new("aws.Kind", api, Openness::Closed);
    let source = [
        "aes256",
        "aws_kms",
        "ipv4",
        "price_class_all",
        "tlsv1_2_2021",
        "Kind.2012_10_17",
        "Kind.1.0",
        "'*'",
        "Kind.true",
    ];
    assert_eq!(api.map(|api| values.source_for(api)), source);
}

#[test]
fn every_written_form_resolves_and_older_ones_name_todays() {
    let status = enumeration("awscc.s3.Bucket", "versioning_configuration.status");
    let full = "aws.s3.Bucket.VersioningConfiguration.Status.enabled";
    for (written, modern) in [
        (Written::Word("enabled"), None),
        (Written::Word("Status.ENABLED"), None),
        (Written::Word(full), None),
        (Written::Word("awscc.s3.bucket.VersioningConfigurationStatus.Enabled"), Some(full)),
        (Written::Text("Enabled"), None),
        (Written::Text("enabled"), Some("enabled")),
    ] {
        let resolved = status.resolve(written).unwrap();
        assert_eq!((resolved.api.as_str(), resolved.modern.as_deref()), ("Enabled", modern), "{written:?}");
    }
    assert_eq!(
        status.resolve(Written::Word("enbled")),
        Err(EnumMiss::UnknownValue { suggestion: Some("enabled".into()) })
    );
    assert_eq!(
        status.resolve(Written::Word("Effect.enabled")),
        Err(EnumMiss::OtherEnum { qualifier: "Effect".into() })
    );

    let api = |values: &EnumShape, word: &str| values.resolve(Written::Word(word)).map(|resolved| resolved.api).ok();
    assert_eq!(
        api(&enumeration("awscc.ec2.VpnGateway", "type"), "aws.ec2.VpnGateway.Type.ipsec.1").unwrap(),
        "ipsec.1"
    );
    assert_eq!(api(region_enum(), "aws.Region.eu_west_1").unwrap(), "eu-west-1");
    assert_eq!(api(region_enum(), "aws.Region.eu_west_9"), None);
    let zone = enumeration("awscc.ec2.Subnet", "availability_zone");
    assert_eq!(api(&zone, "aws.AvailabilityZone.eu_west_1a").unwrap(), "eu-west-1a");
    assert_eq!(api(&zone, "some_typo"), None);
    let protocol = enumeration("awscc.ec2.SecurityGroupEgress", "ip_protocol");
    assert_eq!(["all", "6", "50"].map(|stored| protocol.api_value(stored)), ["-1", "tcp", "50"]);
}

#[test]
fn a_string_is_held_to_all_its_rules() {
    let name = string("awscc.ecr.Repository", "repository_name");
    assert_eq!(name.check("team/app"), []);
    assert!(matches!(name.check("A")[..], [Violation::TooShort { min: 2 }, Violation::Pattern { .. }]));
    let cidr = string("awscc.ec2.Vpc", "cidr_block");
    assert_eq!(
        ["10.0.0.0/16", "10.0.0.256/16", "10.0.0.0/33", "10.0.0.0"].map(|text| cidr.check(text).len()),
        [0, 1, 1, 1]
    );
    let Shape::Int(days) = shape("awscc.logs.LogGroup", "retention_in_days") else { panic!() };
    assert!(days.check(14).is_empty() && matches!(days.check(15)[..], [Violation::NotListed { .. }]));
}

#[test]
fn patterns_keep_their_meaning_when_made_quick() {
    let word = Pattern::new(r"^[\w-]{2,40}$");
    assert_eq!([1, 2, 40, 41].map(|length| word.refuses(&"a".repeat(length))), [true, false, false, true]);
    assert!(word.refuses("éé"));
    assert!(!Pattern::new(r"^\\d$").refuses(r"\d"));
    assert!(!Pattern::new("(unclosed").refuses("anything"));
}

#[test]
fn a_reference_must_be_of_the_right_kind() {
    let kind = |type_name: &str, path: &str| string(type_name, path).kind;
    let vpc_id = kind("awscc.ec2.Subnet", "vpc_id").unwrap();
    assert_eq!(vpc_id.admits(kind("awscc.ec2.Vpc", "vpc_id")), Fit::Yes);
    assert_eq!(vpc_id.admits(kind("awscc.ec2.Subnet", "subnet_id")), Fit::No);
    assert_eq!(vpc_id.admits(kind("awscc.ssm.Parameter", "value")), Fit::Unsure);
    let gateway = kind("awscc.ec2.Route", "gateway_id").unwrap();
    assert_eq!(gateway.admits(kind("awscc.ec2.VpnGateway", "vpn_gateway_id")), Fit::Yes);
    assert_eq!(gateway.admits(kind("awscc.ec2.NatGateway", "nat_gateway_id")), Fit::No);
    let role = kind("awscc.lambda.Function", "role").unwrap();
    assert_eq!(role.admits(kind("awscc.iam.Role", "arn")), Fit::Yes);
    assert_eq!(role.admits(kind("awscc.s3.Bucket", "arn")), Fit::No);
    assert_eq!(StringKind::by_name("aws.Arn").unwrap().admits(Some(role)), Fit::Yes);
}

#[test]
fn what_aws_rewrites_is_still_the_same() {
    let database = |path: &str| string("awscc.rds.DbInstance", path);
    assert!(database("db_instance_identifier").same("Orders", "orders"));
    assert!(database("engine_version").same("8.0", "8.0.35") && !database("engine_version").same("8.0", "8.01"));
    assert!(database("kms_key_id").same("k-1", "arn:aws:kms:eu-west-1:111122223333:key/k-1"));
    assert!(!database("kms_key_id").same("1", "arn:aws:kms:eu-west-1:111122223333:key/k-1"));
    assert!(string("awscc.route53.HostedZone", "name").same("Example.com.", "example.com"));
    assert!(!string("awscc.iam.Role", "description").same("A", "a"));
}
