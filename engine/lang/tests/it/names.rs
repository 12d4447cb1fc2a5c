//! What state calls each resource. A name that changes is a resource that is destroyed.

use carina_lang::Alias;

use crate::harness::*;

const MODULE: &str = "
--- m/main.crn
arguments { n: String = ''  c: String = '' }
let queue = awscc.sqs.Queue {}
attributes { arn = queue.arn }";

#[test]
fn loops_and_conditions() {
    let found = names(
        "let org = { accounts = ['a'] }
         let list = for (_, _) in ['x', 'y'] { awscc.sqs.Queue {} }
         let keyed = for _, _ in { blue = 1, 'eu-west' = 2 } { awscc.sqs.Queue {} }
         for _ in org.accounts { awscc.sqs.Queue {} }
         for _ in [1] { awscc.sqs.Queue {} }
         for _ in (org.accounts) { awscc.sqs.Queue {} }
         if false { awscc.sqs.Queue {} }
         if true { awscc.sqs.Queue {} }
         let either = if false { awscc.sqs.Queue {} } else { awscc.sns.Topic {} }
         let _ = awscc.sqs.Queue {}
         --- z.crn
         for _ in [1] { awscc.sqs.Queue {} }",
    );
    let expected = [
        "list[0]",
        "list[1]",
        "keyed.blue",
        "keyed['eu-west']",
        "_accounts[0]",
        "_for1[0]",
        "_for2[0]",
        "_if1",
        "either",
        "_",
        "_for0[0]",
    ];
    assert_eq!(found, expected);
}

#[test]
fn an_instance_is_found_by_index_or_by_value() {
    let prelude = "let s = for x in ['dev', 'eu-west'] { awscc.sqs.Queue { queue_name = x } }
                   let m = for k, _ in { blue = 1 } { awscc.sqs.Queue { queue_name = k } }";
    each_gives(
        prelude,
        &[(
            "[s[1].arn, s['dev'].arn, m['blue'].arn, m.blue.arn]",
            "[<s[1].arn>, <s[0].arn>, <m.blue.arn>, <m.blue.arn>]",
        )],
    );
    each_fails(prelude, &[("s[2].arn", "from `s[0]` to `s[1]`"), ("m[0].arn", "as in `m['KEY'].ATTRIBUTE`")]);
}

#[test]
fn other_versions_names_are_aliases() {
    let config = load(&format!(
        "let m = use {{ source = './m' }}
         let valued = for _ in ['eu-west'] {{ m {{}} }}
         let repeated = for _ in ['a', 'a'] {{ awscc.sqs.Queue {{}} }}
         let keyed = for _, _ in {{ blue = 1 }} {{ awscc.sqs.Queue {{}} }}
         let hidden = for _ in [secret('pw')] {{ awscc.sqs.Queue {{}} }}{MODULE}"
    ));
    let aliases =
        |name: &str| config.resources.iter().find(|resource| resource.address.name == name).unwrap().aliases.clone();
    let older = |name: &str| Alias::Older(name.to_owned().into());
    assert_eq!(
        aliases("valued[0].queue"),
        [Alias::ByValue("valued['eu-west'].queue".to_owned().into()), older("valued[0]_queue")]
    );
    assert_eq!(aliases("keyed.blue"), [older("keyed[\"blue\"]")]);
    assert_eq!([aliases("repeated[0]"), aliases("hidden[0]")], [[], []]);
}

/// The first two hashes are Carina's own.
#[test]
fn anonymous_names_are_carinas() {
    let vpc = "provider awscc { region = aws.Region.ap_northeast_1 }  awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  enable_dns_support = true }";
    assert_eq!(names(vpc), ["awscc_ec2_vpc_c0b8d6b9"]);
    assert_eq!(
        names(&format!("let web = use {{ source = './m' }}  web {{ n = 'x'  c = 'y' }}{MODULE}")),
        ["web_4ce685270638927a.queue"]
    );
    let gateway = names("awscc.ec2.InternetGateway { tags = { A = 'b' } }").remove(0);
    assert_eq!(gateway.strip_prefix("awscc_ec2_internet_gateway_").map(str::len), Some(16));
}

#[test]
fn an_anonymous_name_ignores_how_a_value_is_written() {
    let last = |input: &str| names(input).pop().unwrap();
    let plain = last("awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  instance_tenancy = host }");
    assert_eq!(plain, last("awscc.ec2.vpc { instance_tenancy = 'host'  cidr_block = \"10.0.0.0/${8 * 2}\" }"));
    assert_eq!(
        plain,
        last(
            "let a = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }  awscc.ec2.Vpc { cidr_block = a.cidr_block  instance_tenancy = host }"
        )
    );
    assert_eq!(
        last("awscc.ec2.InternetGateway {}"),
        last(
            "provider awscc { region = aws.Region.eu_west_1  default_tags = { A = 'b' } }  awscc.ec2.InternetGateway {}"
        )
    );
}

#[test]
fn a_name_tells_nothing_of_a_secret() {
    let named = |password: &str| names(&format!("awscc.sqs.Queue {{ queue_name = secret('{password}') }}"));
    assert_eq!(named("one"), named("two"));
}

#[test]
fn two_resources_cannot_share_a_name() {
    each_reports(
        "",
        &[
            ("awscc.sqs.Queue { queue_name = 'a' }  awscc.sqs.Queue { queue_name = 'a' }", "a name with `let`"),
            ("let _ = awscc.sqs.Queue {}  let _ = awscc.sqs.Queue {}", "both awscc.sqs.Queue _ in state"),
            ("if true { awscc.sqs.Queue {} }\n--- b.crn\nif true { awscc.sqs.Queue {} }", "both awscc.sqs.Queue _if0"),
            (
                "let a = { xs = [1] }  let xs = [1]  for _ in xs { awscc.sqs.Queue {} }  for _ in a.xs { awscc.sqs.Queue {} }",
                "_xs[0]",
            ),
        ],
    );
    reports("let _ = awscc.sqs.Queue {}  let _ = awscc.sns.Topic {}", &[]);
}
