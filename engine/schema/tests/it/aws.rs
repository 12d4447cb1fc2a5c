use carina_schema::ProviderKind;
use serde_json::json;

use crate::{CATALOG, attributes, ty};

#[test]
fn every_row_of_the_table_matches_the_bundled_schemas() {
    for name in CATALOG.names().iter().filter(|name| name.provider() == ProviderKind::Aws) {
        let ty = CATALOG.get(name).unwrap();
        for (attribute, _) in ty.translation.iter().flat_map(|translation| translation.moved_attributes()) {
            assert!(ty.attribute(attribute).is_some(), "{name} lacks {attribute}");
        }
        for unserved in &ty.unserved {
            assert!(ty.attribute(&unserved.attribute).is_none(), "{name} does serve {}", unserved.attribute);
        }
    }
}

#[test]
fn moved_attributes_convert_both_ways_and_keep_their_rules() {
    let bucket = ty("aws.s3.Bucket");
    let translation = bucket.translation.as_ref().unwrap();
    let own = attributes(
        json!({"bucket": "b", "acl": "public-read", "versioning_status": "Enabled", "object_ownership": "ObjectWriter"}),
    );
    let base = attributes(
        json!({"bucket_name": "b", "access_control": "PublicRead", "versioning_configuration": {"status": "Enabled"},
        "ownership_controls": {"rules": [{"object_ownership": "ObjectWriter"}]}}),
    );
    assert_eq!(translation.to_base(&own), base);
    assert_eq!(translation.to_own(base), own);
    assert!(bucket.create_only.has_attribute("bucket") && bucket.write_only.has_attribute("acl"));
    assert!(bucket.attribute("bucket_name").is_none());
    assert!(ty("aws.ec2.SecurityGroup").attribute("description").unwrap().required);
}

#[test]
fn carinas_identifiers_are_translated_or_refused() {
    for (name, identifier, known, expected) in [
        ("ec2.Vpc", "vpc-1", json!({}), Some("vpc-1")),
        ("ec2.Vpc", "main", json!({}), None),
        ("ec2.Eip", "eipalloc-1", json!({"public_ip": "192.0.2.1"}), Some("192.0.2.1|eipalloc-1")),
        ("ec2.Eip", "192.0.2.1|eipalloc-1", json!({}), Some("192.0.2.1|eipalloc-1")),
        ("ec2.Eip", "eipalloc-1", json!({}), None),
        ("ec2.Route", "rtb-1|0.0.0.0/0", json!({}), Some("rtb-1|0.0.0.0/0")),
        ("ec2.VpcGatewayAttachment", "vpc-1|vgw-2", json!({}), Some("VGW|vpc-1")),
        ("ec2.VpcGatewayAttachment", "IGW|vpc-1", json!({}), Some("IGW|vpc-1")),
        ("ec2.SecurityGroupIngress", "sgr-1,sgr-2", json!({"security_group_rule_id": "sgr-1"}), None),
        ("ec2.SubnetRouteTableAssociation", "rtbassoc-1|subnet-2", json!({}), Some("rtbassoc-1")),
        (
            "ec2.SubnetRouteTableAssociation",
            "rtb-1|subnet-2",
            json!({"association_id": "rtbassoc-3"}),
            Some("rtbassoc-3"),
        ),
        ("ec2.SubnetRouteTableAssociation", "rtb-1|subnet-2", json!({}), None),
        ("route53.RecordSet", "Z1|www.a.test.|A", json!({}), Some("www.a.test|Z1|A|")),
        ("route53.RecordSet", "www.a.test|Z1|A|", json!({}), Some("www.a.test|Z1|A|")),
    ] {
        let ty = ty(&format!("aws.{name}"));
        let translated = ty.translation.as_ref().unwrap().cloud_identifier(identifier, &attributes(known));
        assert_eq!(translated.ok().as_deref(), expected, "{name} {identifier}");
    }
}
