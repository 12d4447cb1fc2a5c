use carina_schema::{Attributes, Catalog, Data, SchemaCache, Search, Source};
use serde_json::{Value as Json, json};

use crate::{CATALOG, ty};

fn map(json: &Json) -> Attributes {
    Data::from_json(json).unwrap().as_map().unwrap().clone()
}

#[test]
fn the_bundle_says_what_each_listing_needs() {
    let needs = |name: &str| ty(name).list_inputs.to_string();
    assert_eq!(needs("awscc.ec2.Vpc"), "");
    assert_eq!(needs("awscc.eks.Nodegroup"), "`cluster_name`");
    assert_eq!(needs("awscc.amplifyuibuilder.Form"), "`app_id` and `environment_name`");
    assert_eq!(needs("awscc.route53.RecordSet"), "`hosted_zone_id`, or `hosted_zone_name`");
    assert_eq!(needs("awscc.elasticloadbalancingv2.Listener"), "`load_balancer_arn`");

    let all = CATALOG.names().into_iter().filter_map(|name| CATALOG.get(&name)).filter(|ty| Search::is_offered_for(ty));
    let (listable, others): (Vec<_>, Vec<_>) = all.partition(|ty| ty.handlers.list.is_some());
    let with_parent = listable.iter().filter(|ty| !ty.list_inputs.needs.is_empty()).count();
    assert_eq!((listable.len(), with_parent, others.len()), (1615, 376, 72));
}

#[test]
fn a_fetched_schema_keeps_its_list_inputs_and_one_that_was_saved_without_them_takes_the_bundles() {
    let schema = |list: Json| {
        json!({"typeName": "AWS::EKS::Nodegroup", "primaryIdentifier": ["/properties/Id"],
               "handlers": {"create": {}, "read": {}, "delete": {}, "list": list},
               "properties": {"Id": {"type": "string"}, "ClusterName": {"type": "string"}, "Zone": {"type": "string"}}})
    };
    let folder = tempfile::tempdir().unwrap();
    let needs = || {
        let catalog = Catalog::with_cache(folder.path().to_owned());
        catalog.get(&"awscc.eks.Nodegroup".parse().unwrap()).unwrap().list_inputs.to_string()
    };
    for (list, expected) in [(json!({"handlerSchema": {"required": ["Zone"]}}), "`zone`"), (json!({}), "")] {
        let source = Source::parse(schema(list).to_string().as_bytes()).unwrap();
        SchemaCache::new(folder.path().to_owned()).save(&source).unwrap();
        assert_eq!(needs(), expected);
    }
    let released = json!({"format_version": 1, "schema": schema(json!({"permissions": []}))});
    std::fs::write(folder.path().join("eks.Nodegroup.json"), released.to_string()).unwrap();
    assert_eq!(needs(), "`cluster_name`");
}

#[test]
fn an_object_matches_as_aws_reads_it_back() {
    let (vpc, balancer) = ("awscc.ec2.Vpc", "awscc.elasticloadbalancingv2.LoadBalancer");
    let rule = |port: i64| json!({"ip_protocol": "tcp", "from_port": port});
    let rules = |rules: Json| json!({"security_group_ingress": rules});
    let group = "awscc.ec2.SecurityGroup";
    for (name, wanted, object, matches) in [
        (vpc, json!({"tags": {"Name": "main"}}), json!({"tags": {"Name": "main", "Team": "a"}}), true),
        (vpc, json!({"tags": {"Name": "main"}}), json!({"tags": {"Name": "Main"}}), false),
        (vpc, json!({"tags": {"Name": "main"}}), json!({}), false),
        (vpc, json!({"instance_tenancy": "default"}), json!({"instance_tenancy": "DEFAULT"}), true),
        (vpc, json!({"enable_dns_hostnames": false}), json!({}), true),
        (vpc, json!({"enable_dns_hostnames": true}), json!({"enable_dns_hostnames": "true"}), true),
        ("awscc.route53.HostedZone", json!({"name": "Example.com"}), json!({"name": "example.com."}), true),
        ("awscc.route53.HostedZone", json!({"name": "example.com"}), json!({"name": "a.example.com."}), false),
        (balancer, json!({"subnets": ["a", "b"]}), json!({"subnets": ["b", "a"]}), true),
        (balancer, json!({"subnets": ["a"]}), json!({"subnets": ["b", "a"]}), false),
        (balancer, json!({"subnets": ["a", "a"]}), json!({"subnets": ["b", "a"]}), false),
        (group, rules(json!([{"ip_protocol": "tcp"}, rule(22)])), rules(json!([rule(22), rule(80)])), true),
        (group, rules(json!([rule(22), rule(22)])), rules(json!([rule(22), rule(80)])), false),
        ("awscc.eks.Nodegroup", json!({"cluster_name": "a"}), json!({"cluster_name": "b"}), false),
    ] {
        assert_eq!(Search::new(&ty(name), &map(&wanted)).matches(&map(&object)), matches, "{wanted} in {object}");
    }
}

#[test]
fn any_part_of_an_object_finds_it_in_any_order() {
    let group = ty("awscc.ec2.SecurityGroup");
    for seed in 0..200_u64 {
        let mut state = seed;
        let mut draw = |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % below
        };
        let rules: Vec<Json> = (0..=draw(6)).map(|_| json!({"from_port": draw(3), "to_port": draw(3)})).collect();
        let mut parts = rules.clone();
        for at in 0..parts.len() {
            parts[at].as_object_mut().unwrap().retain(|_, _| draw(2) == 0);
            parts.swap(at, draw(at + 1));
        }
        let object = map(&json!({"security_group_ingress": rules}));
        let finds =
            |parts: &[Json]| Search::new(&group, &map(&json!({"security_group_ingress": parts}))).matches(&object);
        assert!(finds(&parts), "seed {seed}");
        parts[0]["to_port"] = json!(9);
        assert!(!finds(&parts), "seed {seed}");
    }
}
