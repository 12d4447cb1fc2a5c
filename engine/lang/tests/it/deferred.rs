//! Loops, above all those whose collections are not known while loading.

use crate::harness::*;

const ZONE: &str = "let zone = awscc.route53.HostedZone { name = 'example.com' }";

fn with_servers() -> World {
    World::default().with_resource("zone", r#"{"name_servers": ["ns1", "ns2"]}"#)
}

#[test]
fn a_loop_needs_the_right_collection_and_body() {
    each_reports(
        ZONE,
        &[
            ("for _ in { a = 1 } { awscc.sqs.Queue {} }", "takes a list, not a map"),
            ("for _, _ in [1] { awscc.sqs.Queue {} }", "takes a map, not a list"),
            ("for _, _ in zone.name_servers { awscc.sqs.Queue {} }", "takes a map, not a list"),
            ("for _ in zone.id { awscc.sqs.Queue {} }", "takes a list, not a String"),
            ("for x in [1] { x }", "nothing can refer to this"),
        ],
    );
}

#[test]
fn a_list_of_references_is_expanded_at_once() {
    declares(
        "let a = awscc.sqs.Queue {}
         let s = for (i, arn) in [a.arn, 'x'] { let n = i + 1  if n < 2 { awscc.sqs.Queue { tags = { Of = arn } } } }",
        &["a {}", "s[0] {tags = {Of = <a.arn>}} after a"],
    );
}

#[test]
fn a_template_stands_in_until_the_collection_is_known() {
    let config = load(&format!(
        "{ZONE}
         let s = for (i, server) in zone.name_servers {{ awscc.sqs.Queue {{ queue_name = \"q-${{server}}\"  delay_seconds = i }} }}
         let user = awscc.sqs.Queue {{ tags = {{ First = s[0].arn }} }}"
    ));
    assert_eq!(
        World::default().resources(&config)[1..],
        [
            "s[*] {delay_seconds = <one of zone.name_servers>, queue_name = q-<one of zone.name_servers>} after s",
            "user {tags = {First = <one of zone.name_servers>}} after s",
        ]
    );
    let config = with_servers().expanded(config).unwrap();
    assert!(config.loops.is_empty());
    assert_eq!(
        with_servers().resources(&config)[1..],
        [
            "s[0] {delay_seconds = 0, queue_name = 'q-ns1'} after zone",
            "s[1] {delay_seconds = 1, queue_name = 'q-ns2'} after zone",
            "user {tags = {First = <s[0].arn>}} after s[0]",
        ]
    );
}

#[test]
fn a_template_is_checked_and_so_are_references_into_it() {
    let each =
        |body: &str| format!("let s = for x in zone.name_servers {{ awscc.sqs.Queue {{ queue_name = x  {body} }} }}");
    each_reports(
        ZONE,
        &[
            (&each("nonsense = 1"), "no attribute `nonsense`"),
            (&each("delay_seconds = x"), "takes an Int, and this is a String"),
            (&each("delay_seconds = if x == 'a' { 1 } else { upper(2) }"), "`upper` takes a String"),
            (&(each("") + " let a = s[0].anr"), "did you mean `arn`?"),
            (&(each("") + " if s[0].fifo_queue { awscc.sqs.Queue {} }"), "must be known while loading"),
        ],
    );
}

#[test]
fn a_deferred_loop_may_call_a_module_or_read() {
    let config = load(&format!(
        "{ZONE}
         let m = use {{ source = './m' }}
         let calls = for x in zone.name_servers {{ m {{ name = x }} }}
         let reads = for x in zone.name_servers {{ read awscc.s3.Bucket {{ bucket_name = x }} }}
         --- m/main.crn
         arguments {{ name: String {{ validation {{ condition = length(name) > 1 }} }} }}
         let parts = for part in split('s', name) {{ awscc.sqs.Queue {{ queue_name = part }} }}"
    ));
    let sorted = |config: &carina_lang::Config| {
        let mut names: Vec<String> =
            config.resources.iter().map(|resource| resource.address.name.to_string()).collect();
        names.sort();
        names.join(" ")
    };
    assert_eq!(sorted(&config), "calls[*].parts[*] reads[*] zone");
    assert_eq!(
        sorted(&with_servers().expanded(config).unwrap()),
        "calls[0].parts[0] calls[0].parts[1] calls[1].parts[0] calls[1].parts[1] reads[0] reads[1] zone"
    );
}

#[test]
fn a_collection_that_is_withheld_defers_its_loop() {
    declares(
        "let s = for x in split(',', env('WITHHELD')) { awscc.sqs.Queue { queue_name = x } }",
        &["s[*] {queue_name = <one of split(',', env('WITHHELD'))>} after s"],
    );
}

#[test]
fn an_instance_that_the_collection_lacks_is_an_error_on_expansion() {
    let input =
        format!("{ZONE}  let s = for _ in zone.name_servers {{ awscc.sqs.Queue {{}} }}  exports {{ a = s[5].arn }}");
    let errors = with_servers().expanded(load(&input)).err().unwrap();
    assert_found(&errors.0, &["no instance `s[5]`"], &input);
}
