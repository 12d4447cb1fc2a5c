use carina_schema::{Catalog, Lookup, ProviderKind, SchemaCache, Shape, Source, singular, snake};

use crate::{CATALOG, shape, ty};

fn looked_up(written: &str) -> String {
    match CATALOG.lookup(written) {
        Lookup::Found(ty) => format!("found {}", ty.name),
        Lookup::Older(ty) => format!("older {}", ty.name),
        Lookup::NotProvisionable { alternative, .. } => format!("not provisionable {alternative:?}"),
        Lookup::NotServed { equivalent } => format!("not served {equivalent}"),
        Lookup::Unknown { suggestion } => format!("unknown {suggestion:?}"),
    }
}

#[test]
fn a_written_name_is_found_or_explained() {
    for (written, expected) in [
        ("awscc.ec2.Vpc", "found awscc.ec2.Vpc"),
        ("awscc.ec2.vpc", "older awscc.ec2.Vpc"),
        ("awscc.ec2_vpc_endpoint", "older awscc.ec2.VpcEndpoint"),
        ("aws.sts.caller_identity", "older aws.sts.CallerIdentity"),
        ("awscc.iam.Policy", "not provisionable Some(awscc.iam.RolePolicy)"),
        ("awscc.wafregional.IpSet", "not provisionable Some(awscc.wafv2.IpSet)"),
        ("awscc.emr.Cluster", "not provisionable None"),
        ("aws.lambda.Function", "not served awscc.lambda.Function"),
        ("aws.s3.BucketVersioning", "found aws.s3.BucketVersioning"),
        ("awscc.ec2.Subnett", "unknown Some(awscc.ec2.Subnet)"),
        ("awscc.sts.CallerIdentity", "unknown Some(aws.sts.CallerIdentity)"),
        ("awsc.s3.Bucket", "unknown Some(awscc.s3.Bucket)"),
        ("awscc.zzzzzz.Qqqqqqqq", "unknown None"),
        ("", "unknown None"),
    ] {
        assert_eq!(looked_up(written), expected, "{written}");
    }
}

#[test]
fn every_type_decodes_whole_and_answers_to_its_older_spelling() {
    let names = CATALOG.names();
    assert!(names.len() > 1_680, "{}", names.len());
    for name in names {
        let ty = CATALOG.get(&name).unwrap_or_else(|| panic!("{name} does not decode"));
        assert!(ty.description.is_none(), "{name} has prose");
        assert!(!ty.managed || !ty.primary_identifier.is_empty(), "{name} has no identifier");
        assert!(ty.root().fields.windows(2).all(|pair| pair[0].name < pair[1].name), "{name} repeats a field");
        let older = format!("{}.{}_{}", name.provider(), name.service(), snake(name.resource()));
        assert_eq!(looked_up(&older), format!("older {name}"));
        if name.provider() == ProviderKind::Awscc {
            assert_eq!(CATALOG.by_cloud_name(&ty.cloud_name).unwrap().name, name);
        }
    }
}

#[test]
fn names_follow_carinas_rules() {
    let cloud_names = ["Ipv4IpamPoolId", "KMSMasterKeyID", "IPv6Address", "VPCs", "S3Key"];
    assert_eq!(cloud_names.map(snake), ["ipv4_ipam_pool_id", "kms_master_key_id", "i_pv6_address", "vp_cs", "s3_key"]);
    let plurals = ["policies", "addresses", "prefixes", "custom_error_responses", "ingress", "status", "rules", "data"];
    let singulars = ["policy", "address", "prefix", "custom_error_respons", "ingress", "status", "rule", "data"];
    assert_eq!(plurals.map(singular), singulars);
}

#[test]
fn replacement_facts() {
    for (name, unique_name, can_coexist) in [
        ("awscc.ec2.Vpc", None, true),
        ("awscc.ec2.Subnet", None, false),
        ("awscc.ec2.Route", None, false),
        ("awscc.ec2.TransitGatewayAttachment", None, true),
        ("awscc.efs.MountTarget", None, false),
        ("awscc.ec2.SecurityGroup", Some("group_name"), true),
        ("awscc.s3.Bucket", Some("bucket_name"), true),
        ("awscc.s3.BucketPolicy", None, false),
        ("awscc.sqs.Queue", Some("queue_name"), true),
        ("awscc.rds.DbInstance", Some("db_instance_identifier"), true),
        ("awscc.route53.HostedZone", None, true),
        ("aws.s3.Bucket", Some("bucket"), true),
    ] {
        let ty = ty(name);
        assert_eq!((ty.unique_name.as_deref(), ty.can_coexist), (unique_name, can_coexist), "{name}");
    }
    assert!(ty("awscc.ec2.SubnetRouteTableAssociation").immutable);
}

#[test]
fn nested_paths_use_the_users_names() {
    let group = ty("awscc.ec2.SecurityGroup");
    let paths: Vec<String> = group.write_only.patterns().iter().map(ToString::to_string).collect();
    assert_eq!(paths, ["security_group_ingress[*].source_security_group_name"]);
    let ingress = group.write_only.cursor().field("security_group_ingress");
    assert!(ingress.is_touched() && !ingress.is_covered());
    assert!(ingress.element().field("source_security_group_name").is_covered());
    assert!(!ingress.element().field("cidr_ip").is_touched());
}

#[test]
fn tags_are_found_in_each_form() {
    let tags = |name: &str| {
        let attribute = ty(name).tags.clone()?;
        let Shape::Map(map) = shape(name, &attribute) else { panic!("{name}") };
        Some((attribute, map.pairs))
    };
    assert_eq!(tags("awscc.ec2.Vpc"), Some(("tags".into(), true)));
    assert_eq!(tags("awscc.ssm.Parameter"), Some(("tags".into(), false)));
    assert_eq!(tags("awscc.efs.FileSystem"), Some(("file_system_tags".into(), true)));
    assert_eq!(tags("awscc.cognito.UserPool"), Some(("user_pool_tags".into(), false)));
    assert_eq!(tags("awscc.route53.HostedZone"), None);
    assert_eq!(tags("awscc.autoscaling.AutoScalingGroup"), None);
    assert!(matches!(shape("awscc.s3.Bucket", "lifecycle_configuration.rules.tag_filters"), Shape::List(_)));
}

#[test]
fn a_definition_can_contain_itself() {
    let outer = shape("awscc.wafv2.WebAcl", "rules.statement");
    assert!(matches!(outer, Shape::Struct(_)));
    assert_eq!(shape("awscc.wafv2.WebAcl", "rules.statement.not_statement.statement.not_statement.statement"), outer);
}

const FETCHED: &str = r#"{"typeName": "AWS::EC2::VPC", "description": "A network.", "primaryIdentifier": ["/properties/VpcId"],
    "handlers": {"create": {}, "read": {}, "delete": {}},
    "properties": {"VpcId": {"type": "string"}, "Colour": {"type": "string", "description": "Its colour."},
                   "Old": {"type": "string", "description": "(Deprecated.) Gone."}}}"#;

#[test]
fn a_fetched_schema_overlays_the_bundle_and_a_damaged_one_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let cache = SchemaCache::new(folder.path().to_owned());
    cache.save(&Source::parse(FETCHED.as_bytes()).unwrap()).unwrap();
    let new_type = cache.save(&Source::parse(FETCHED.replace("EC2::VPC", "Novel::Thing").as_bytes()).unwrap()).unwrap();
    std::fs::write(folder.path().join("ec2.Subnet.json"), "{").unwrap();

    let catalog = Catalog::with_cache(folder.path().to_owned());
    let get = |name: &str| catalog.get(&name.parse().unwrap()).unwrap();
    assert_eq!(get("awscc.ec2.Vpc").attribute("colour").unwrap().description.as_deref(), Some("Its colour."));
    assert!(get("awscc.ec2.Vpc").attribute("old").unwrap().deprecated);
    assert!(get("aws.ec2.Vpc").attribute("colour").is_some());
    assert!(get("awscc.ec2.Subnet").attribute("cidr_block").is_some());
    assert!(catalog.names().contains(&new_type));
}

#[test]
fn a_version_1_cache_file_opens() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ec2.Vpc.json"), format!(r#"{{"format_version": 1, "schema": {FETCHED}}}"#))
        .unwrap();
    let vpc = Catalog::with_cache(folder.path().to_owned()).get(&"awscc.ec2.Vpc".parse().unwrap()).unwrap();
    assert_eq!(vpc.description.as_deref(), Some("A network."));
}
