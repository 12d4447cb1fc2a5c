//! Providers, backends, upstreams and state blocks.

use std::path::{Path, PathBuf};

use carina_lang::{BackendConfig, Encryption, Fields, Reason, S3Config, StackSummary, Unknown, Value};

use crate::harness::*;

const NETWORK: &str = "
let net = upstream_state { source = '../net' }
--- ../net/main.crn
provider awscc {}
backend local { path = 'states/net.json' }
let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }
exports {
  vpc_id = vpc.vpc_id
  region = aws.Region.us_east_1
  zones: list(String) = ['a']
  sizes = { small = 1 }
  labels: map(String) = { a = 'b' }
  lease = 1h
}";

#[test]
fn a_providers_settings() {
    let config = load(
        "let account = '111122223333'
         provider awscc {
           source = 'github.com/carina-rs/carina-provider-awscc'
           version = '~0.5'
           allowed_account_ids = [account]
           assume_role = { role_arn = \"arn:aws:iam::${account}:role/deploy\", duration = 1h, external_id = secret('x') }
         }
         let us_east_1 = provider awscc { region = us_east_1 }
         let near = awscc.sqs.Queue {}
         let far = awscc.sqs.Queue { directives { provider = us_east_1 } }",
    );
    let world = World::default();
    let [near, far] =
        [0, 1].map(|id| config.providers[config.resources[id].provider.0].resolve(&world.facts(&config)).unwrap());
    assert_eq!((near.region.as_str(), far.region.as_str()), ("ap-northeast-1", "us-east-1"));
    assert_eq!((near.allowed_account_ids, far.allowed_account_ids), (vec!["111122223333".to_owned()], Vec::new()));
    let role = near.assume_role.unwrap();
    assert_eq!(
        (role.role_arn.as_str(), role.duration.unwrap().as_secs()),
        ("arn:aws:iam::111122223333:role/deploy", 3600)
    );
}

#[test]
fn providers_are_checked() {
    each_reports(
        "",
        &[
            ("provider aws {}  awscc.sqs.Queue {}  awscc.sns.Topic {}", "needs a `provider awscc` block"),
            ("let a = provider awscc {}  awscc.sqs.Queue {}", "must choose one"),
            (
                "provider awscc {}  let a = provider aws {}  awscc.sqs.Queue { directives { provider = a } }",
                "an instance of `aws`",
            ),
            ("awscc.sqs.Queue { directives { provider = edge } }", "there is no provider `edge`"),
            ("provider awscc {}  provider awscc {}", "defined twice"),
            ("provider gcp {}", "there is no provider `gcp`"),
            ("provider awscc { region = eu_west_9x }", "did you mean `eu_west_1`?"),
            ("provider awscc { regoin = eu_west_1 }", "warning[unknown-attribute]"),
            ("provider awscc { version = '1'  revision = 'main' }", "not both"),
            ("let a = provider awscc { version = '1' }", "a named provider takes no `version`"),
            ("provider awscc { allowed_account_ids = [111122223333] }", "takes a String"),
            ("provider awscc { forbidden_account_ids = ['12'] }", "12 digits"),
            ("provider awscc { default_tags = ['a'] }", "takes a map"),
            ("provider awscc { assume_role { role_arn = 'a' } }", "is a setting, not a block"),
            ("provider awscc { assume_role = {} }", "needs `role_arn`"),
            (
                "provider awscc { allowed_account_ids = ['111122223333']  assume_role = { role_arn = 'arn:aws:iam::444455556666:role/a' } }",
                "not among `allowed_account_ids`",
            ),
            (
                "provider awscc { default_tags = { A = q.arn } }  let q = awscc.sqs.Queue {}",
                "cannot depend on a resource",
            ),
        ],
    );
}

#[test]
fn default_tags_belong_to_their_instance() {
    let input = "provider awscc { default_tags = { Team = 'a', Env = 'dev' } }
        let edge = provider awscc {}
        let own = awscc.sqs.Queue { tags = { Env = 'prod' } }
        let none = awscc.sqs.Queue {}
        let copy = awscc.sqs.Queue { tags = own.tags }
        let far = awscc.sqs.Queue { directives { provider = edge } }
        let untaggable = awscc.logs.LogStream { log_group_name = 'a' }";
    reports(input, &["warning[provider]"]);
    assert_eq!(
        World::default().with_resource("own", r#"{"tags": {"Env": "x"}}"#).resources(&load(input)),
        [
            "own {tags = {Env = 'prod', Team = 'a'}}",
            "none {tags = {Env = 'dev', Team = 'a'}}",
            "copy {tags = {Env = 'x', Team = 'a'}} after own",
            "far {}",
            "untaggable {log_group_name = 'a'}",
        ]
    );
}

#[test]
fn backends() {
    let local = |path: &str| BackendConfig::Local { path: path.into() };
    assert_eq!(load("").backend, local("stack/carina.state.json"));
    assert_eq!(load("backend local { path = '../states/./a.json' }").backend, local("states/a.json"));
    assert_eq!(
        load("backend s3 { bucket = 'b'  key = \"${env('STAGE')}.json\"  region = aws.Region.eu_west_1  encrypt = false }").backend,
        BackendConfig::S3(S3Config {
            bucket: "b".to_owned(),
            key: "dev.json".to_owned(),
            region: Some("eu-west-1".to_owned()),
            encryption: Encryption::NotRequested,
            auto_create: true,
        })
    );
    each_reports(
        "let q = awscc.sqs.Queue {}",
        &[
            ("backend github { repository = 'a/b'  branch = 'c'  path = 'd' }", "`backend github` is not supported"),
            ("backend gcs {}", "there is no backend `gcs`"),
            ("backend s3 { bucket = 'b' }", "needs `key`"),
            ("backend s3 { bucket = 'b'  key = env('EMPTY') }", "`key` is empty"),
            ("backend s3 { bucket = 'b'  key = q.arn }", "must be known while loading"),
            ("backend local {}  backend local {}", "the backend is defined twice"),
        ],
    );
}

#[test]
fn an_upstreams_exports_are_unknown_until_it_has_them() {
    let config = load(&format!(
        "exports {{ id = \"in ${{net.vpc_id}}\"  zone = net.zones[0]  lease = net.lease == 1h  gone = net.labels.z }}{NETWORK}"
    ));
    assert_eq!(config.upstreams[0].backend, BackendConfig::Local { path: "net/states/net.json".into() });
    assert_eq!(World::default().export(&config, "id"), "in <upstream net.vpc_id>");

    let saved = World::default().with_exports("net", json(r#"{"vpc_id": "vpc-1", "lease": 3600, "labels": {}}"#));
    assert_eq!(
        ["id", "zone", "lease"].map(|name| saved.export(&config, name)),
        ["'in vpc-1'", "<upstream net.zones[0]>", "true"]
    );
    assert!(saved.export(&config, "gone").contains("`net.labels.z` has no value"));

    let to_come = Value::Unknown(Unknown::new(Reason::AfterApply { reference: "vpc.vpc_id".to_owned() }));
    let planned = World::default().with_exports("net", Value::Map(Fields::from([("vpc_id".to_owned(), to_come)])));
    assert_eq!(planned.export(&config, "id"), "in <upstream net.vpc_id>");
}

#[test]
fn an_upstream_is_checked_against_its_source() {
    each_reports(
        NETWORK,
        &[
            ("let a = net.vpc_di", "did you mean `vpc_id`?"),
            ("let a = net.sizes.large", "has no field `large`"),
            ("let a = net.zones.first", "takes a map"),
            ("for _, _ in net.zones { awscc.sqs.Queue {} }", "takes a map, not a list"),
            ("awscc.ec2.NatGateway { subnet_id = net.vpc_id }", "this is an aws.ec2.Vpc.Id"),
            ("awscc.sqs.Queue { directives { depends_on = [net] } }", "not something that this stack creates"),
        ],
    );
    let upstream = |text: &str| format!("let up = upstream_state {{ source = '../up' }}\n--- ../up/main.crn\n{text}");
    reports(&upstream("awscc.sqs.Queue { nonsense = env('UNSET') }"), &[]);
    reports(&upstream("backend s3 { bucket = env('UNSET')  key = 'k' }"), &["env('UNSET') has no value"]);
    reports(&upstream("let back = upstream_state { source = '../stack' }"), &["cycle: stack -> up -> stack"]);
    reports("let up = upstream_state { source = '../up' }", &["there is no such directory"]);
}

#[test]
fn exports_that_do_not_fit_a_struct_are_refused_by_the_fields_name() {
    let passed_as = |fields: &str| {
        format!(
            "let up = upstream_state {{ source = '../up' }}\nlet m = use {{ source = '../m' }}\nlet x = m {{ all = up }}
--- ../up/main.crn\nexports {{ size: Int = 1  name: String = 'a' }}
--- ../m/main.crn\narguments {{ all: struct {{ {fields} }} }}"
        )
    };
    reports(&passed_as("size: Int"), &["takes no field `name`"]);
    reports(&passed_as("size: Bool, name: String"), &["as `size`, not an Int"]);
    reports(&passed_as("size: Int, name: String, zone: String"), &["needs the field `zone`"]);
}

#[test]
fn a_provider_that_reads_an_upstream_needs_its_value() {
    let config = load(&format!("provider awscc {{ region = net.region }}{NETWORK}"));
    let region = |world: World| config.providers[0].resolve(&world.facts(&config)).map(|settings| settings.region);
    assert_eq!(region(World::default().with_exports("net", json(r#"{"region": "us-east-1"}"#))).unwrap(), "us-east-1");
    assert_found(&region(World::default()).unwrap_err().0, &["`region` of this provider is not known yet"], NETWORK);
    each_gives(
        "",
        &[("[aws.Region.us_east_1, aws.AvailabilityZone.ZoneName.us_east_1a]", "['us-east-1', 'us-east-1a']")],
    );
}

#[test]
fn state_blocks() {
    let config = load(&format!(
        "let s = for x in ['dev'] {{ awscc.sqs.Queue {{ queue_name = x }} }}
         import {{ to = awscc.sqs.Queue 's[\"dev\"]'  id = \"url/${{net.vpc_id}}\" }}
         moved {{ from = awscc.sqs.queue 'a[blue]'  to = awscc.sqs.Queue 'b[\"eu-west\"]' }}
         removed {{ from = awscc.sqs.Queue 'c[0]' }}{NETWORK}"
    ));
    let ends = [&config.imports[0].to.name, &config.moves[0].from, &config.moves[0].to, &config.removals[0].from.name];
    assert_eq!(ends.map(|name| name.as_str()), ["s[0]", "a.blue", "b['eu-west']", "c[0]"]);
    each_reports(
        "let q = awscc.sqs.Queue {}",
        &[
            ("import { to = awscc.sqs.Queue 'q' }", "needs `id`"),
            ("import { to = awscc.sqs.Queue 'q'  id = 1 }", "takes a String"),
            ("import { to = awscc.sqs.Queue 'q'  id = q.arn }", "cannot depend on a resource"),
            (
                "import { to = awscc.sqs.Queue 'q'  id = 'a' }  import { to = awscc.sqs.Queue 'q'  id = 'b' }",
                "imported twice",
            ),
            ("moved { from = awscc.sns.Topic 'a'  to = awscc.sqs.Queue 'q' }", "a move cannot turn"),
            ("moved { from = awscc.sqs.Queue 'q'  to = awscc.sqs.Queue 'q' }", "to the name that it has"),
            (
                "moved { from = awscc.sqs.Queue 'a'  to = awscc.sqs.Queue 'q' }  moved { from = awscc.sqs.Queue 'b'  to = awscc.sqs.Queue 'q' }",
                "the target of a move twice",
            ),
            ("removed { from = awscc.sqs.Qeueu 'a' }", "did you mean"),
        ],
    );
}

fn summarise(input: &str) -> StackSummary {
    carina_lang::summarise(&loader(input), Path::new(STACK))
}

#[test]
fn an_outline_survives_mistakes() {
    let found = summarise(&format!(
        "let base = './modules'
         let a = use {{ source = \"${{base}}/a\" }}
         let gone = use {{ source = '../gone' }}
         backend local {{ path = 's.json' }}
         awscc.sqs.Queue {{ nonsense = upper( }}{NETWORK}
         --- modules/a/main.crn
         let b = use {{ source = '../b' }}
         --- modules/b/main.crn
         let a = use {{ source = '../a' }}"
    ));
    assert!(found.is_stack);
    assert_eq!(found.backend, Some(BackendConfig::Local { path: "stack/s.json".into() }));
    assert_eq!(found.modules, ["gone", "stack/modules/a", "stack/modules/b"].map(PathBuf::from));
    assert_eq!(found.upstreams, [PathBuf::from("net")]);
}

#[test]
fn an_outline_never_guesses_where_the_state_is() {
    for damaged in [
        "backend s3 { bucket = 'b'  key = ",
        "bakend s3 { bucket = 'b'  key = 'k' }",
        "backend s3 { bucket = 'b'  key = env('UNSET') }",
    ] {
        assert_eq!(summarise(damaged).backend, None, "for {damaged}");
    }
}

#[test]
fn a_backend_may_name_its_kms_key() {
    let backend = |rest: &str| format!("backend s3 {{ bucket = 'b'  key = 'k'  {rest} }}");
    for (rest, expected, warnings) in [
        ("", Encryption::AsTheBucketDemands, &[][..]),
        ("kms_key_id = 'alias/states'", Encryption::KmsKey("alias/states".to_owned()), &[]),
        ("kms_key_id = 'alias/states'  encrypt = false", Encryption::NotRequested, &["`kms_key_id` is ignored"]),
    ] {
        reports(&backend(rest), warnings);
        assert!(matches!(load(&backend(rest)).backend, BackendConfig::S3(s3) if s3.encryption == expected), "{rest}");
    }
    reports(&backend("kms_key_id = ''"), &["`kms_key_id` is empty"]);
}
