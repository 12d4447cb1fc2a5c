//! Loops as values, instances as a collection, and bodies that declare several things.

use crate::harness::*;

const ZONE: &str = "let zone = awscc.route53.HostedZone { name = 'example.com' }";
const QUEUES: &str = "let listed = for n in ['a', 'b', 'c'] { if n != 'b' { awscc.sqs.Queue { queue_name = n } } }
    let keyed = for _, n in { y = 1, x = 2 } { awscc.sqs.Queue { delay_seconds = n } }";

fn with_servers() -> World {
    World::default().with_resource("zone", r#"{"name_servers": ["a", "c", "d"], "id": "Z"}"#)
}

#[test]
fn a_loop_whose_body_is_a_value_gives_a_list() {
    each_gives(
        "fn double(list) { for n in list { n * 2 } }",
        &[
            (
                "for k, v in { b = 1, a = 2 } { { name = k  value = v } }",
                "[{name = 'a', value = 2}, {name = 'b', value = 1}]",
            ),
            ("for (i, n) in [5, 1, 7] { if n > 2 { i } }", "[0, 2]"),
            ("for a in [1, 2] { for b in [10, 20] { a + b } } |> flatten()", "[11, 21, 12, 22]"),
            ("for n in for m in [1] { m + 1 } { let a = n { k = a } }", "[{k = 2}]"),
            (r#"join('', for n in double([1, 2]) { "${n}" })"#, "'24'"),
            ("for n in [] { n }", "[]"),
            ("for k, v in secret({ a = 1 }) { [k, v] }", "secret([[secret('a'), secret(1)]])"),
        ],
    );
    each_fails(
        "",
        &[
            ("for n in { a = 1 } { n }", "takes a list, not a map"),
            ("for n in [1, 2] { let a = n }", "gives no value and declares nothing"),
            ("for n in secret([1]) { if n > 1 { n } }", "a secret cannot decide whether something is left out"),
            ("for _ in range(0, 1000) { range(0, 1000) }", "larger than the limit"),
            ("for _ in range(0, 9000) { length(for n in range(0, 9000) { n }) }", "limit of 10000000 steps"),
        ],
    );
}

#[test]
fn instances_are_a_collection() {
    each_gives(
        QUEUES,
        &[
            ("for q in listed { q.arn }", "[<listed[0].arn>, <listed[2].arn>]"),
            ("for (i, _) in listed { i }", "[0, 2]"),
            ("for q in keyed { q.arn }", "[<keyed.x.arn>, <keyed.y.arn>]"),
            ("for k, q in keyed { [k, q.arn] }", "[['x', <keyed.x.arn>], ['y', <keyed.y.arn>]]"),
            (
                "[length(listed), keys(keyed), contains('x', keyed), listed[2].arn]",
                "[2, ['x', 'y'], true, <listed[2].arn>]",
            ),
            ("listed |> map('.arn') |> join(',')", "<listed[0].arn>,<listed[2].arn>"),
            ("map('.arn', keyed)", "{x = <keyed.x.arn>, y = <keyed.y.arn>}"),
            ("flatten([slice(1, 2, listed), values(keyed), listed]) |> length()", "5"),
        ],
    );
    each_fails(
        QUEUES,
        &[
            ("listed", "`for x in listed { x.ATTRIBUTE }`"),
            ("for q in listed { q.anr }", "did you mean `arn`?"),
            ("for _, q in listed { q.arn }", "the instances of a loop over a list"),
        ],
    );
}

#[test]
fn a_loop_over_instances_keeps_their_indexes_and_keys() {
    let input = format!(
        "{QUEUES}
         let a = for q in listed {{ awscc.sqs.Queue {{ tags = {{ Of = q.arn }} }} }}
         let b = for q in keyed {{ awscc.sqs.Queue {{ tags = {{ Of = q.arn }} }} }}
         exports {{ it = a['c'].arn }}"
    );
    assert_eq!(names(&input)[4..], ["a[0]", "a[2]", "b.x", "b.y"]);
    assert_eq!(World::default().export(&load(&input), "it"), "<a[2].arn>");
}

#[test]
fn loops_that_declare_nest() {
    let input = "let s = for k, list in { a = [1, 2], b = [3] } { for n in list { awscc.sqs.Queue { queue_name = \"${k}${n}\" } } }
        exports { one = s['a'][1].arn  all = values(s) |> flatten() |> map('.arn') }";
    assert_eq!(names(input), ["s.a[0]", "s.a[1]", "s.b[0]"]);
    assert_eq!(World::default().export(&load(input), "one"), "<s.a[1].arn>");
    assert_eq!(World::default().export(&load(input), "all"), "[<s.a[0].arn>, <s.a[1].arn>, <s.b[0].arn>]");
}

#[test]
fn a_body_may_declare_several_resources() {
    declares(
        "let m = use { source = './m' }
         let s = for k, _ in { a = 1 } {
           let dead = awscc.sqs.Queue { queue_name = k }
           let ready = wait dead { until = dead.queue_name == 'a' }
           let call = m { of = ready.arn }
         }
         let last = awscc.sqs.Queue { tags = { Of = s['a'].dead.arn }  directives { depends_on = [s] } }
         --- m/main.crn
         arguments { of: String }  let q = awscc.sqs.Queue { tags = { Of = of } }",
        &[
            "s.a.dead {queue_name = 'a'}",
            "s.a.call.q {tags = {Of = <s.a.dead.arn>}} after s.a.ready",
            "last {tags = {Of = <s.a.dead.arn>}} after s.a.dead, s.a.call.q, s.a.ready",
        ],
    );
}

#[test]
fn the_one_declaration_without_a_let_keeps_the_instances_name() {
    let queue = "awscc.sqs.Queue {}";
    assert_eq!(
        names(&format!("let s = for _ in [1] {{ let a = {queue}  {queue}  let b = {queue} }}")),
        ["s[0].a", "s[0].b", "s[0]"]
    );
    each_gives(
        &format!("let g = if true {{ let a = {queue}  {queue} }}  let v = for _ in [1] {{ let a = {queue}\n a.arn }}"),
        &[("[g.arn, v[0], for arn in v { arn }]", "[<g.arn>, <v[0].a.arn>, [<v[0].a.arn>]]")],
    );
    let several = names(&format!("let s = for _ in [1] {{ {queue}  awscc.sns.Topic {{}}  if true {{ {queue} }} }}"));
    assert!(several[0].starts_with("s[0].awscc_sqs_queue_") && several[1].starts_with("s[0].awscc_sns_topic_"));
    assert_eq!(several[2], "s[0]._if0");
    each_reports(
        "",
        &[
            ("for _ in [1] { let a = awscc.sqs.Queue {}  let a = awscc.sns.Topic {} }", "`a` is defined twice"),
            ("fn f() { if true { let a = awscc.sqs.Queue {}\n 1 } }  let b = f()", "a resource cannot stand here"),
        ],
    );
}

/// The same loop over a list that is known at once must give the same.
#[test]
fn a_list_waits_for_a_collection_that_is_still_to_come() {
    let sizes = "let sizes = { a = 1, c = 3 }  fn loud(s) { if s == 'a' { upper(s) } else { s } }";
    for (body, expected) in [
        (r#""${s}.${zone.id}.${i}""#, "['a.Z.0', 'c.Z.1', 'd.Z.2']"),
        ("if s != 'c' && i < 9 { loud(s) }", "['A', 'd']"),
        ("if contains(s, sizes) && sizes[s] > i { sizes[s] }", "[1, 3]"),
        ("[sizes[s] ?? 0, if i == 0 { s }, length({ k = if i > 0 { 1 } })]", "[[1, 'a', 0], [3, 1], [0, 1]]"),
        ("for t in servers { if t == s { i } }", "[[0], [1], [2]]"),
        ("let x = if i == 1 { s }\n if x != null { x } else { x ?? '-' }", "['-', 'c', '-']"),
        ("if i < 2 { listed[s].arn }", "[<listed[0].arn>, <listed[2].arn>]"),
        ("if i == 0 { secret(s) }", "[secret('a')]"),
    ] {
        let export = |servers: &str, world: World| {
            let input = format!(
                "{ZONE} {QUEUES} {sizes}  let servers = {servers}  exports {{ it = for (i, s) in servers {{ {body} }} }}"
            );
            let config = load(&input);
            assert!(config.loops.is_empty());
            world.export(&config, "it")
        };
        assert_eq!(export("['a', 'c', 'd']", with_servers()), expected, "for {body}");
        assert_eq!(export("zone.name_servers", with_servers()), expected, "for {body}");
        assert_eq!(export("zone.name_servers", World::default()), "<zone.name_servers>", "for {body}");
    }
}

#[test]
fn a_waiting_list_is_checked_at_once_and_orders_its_resource() {
    each_fails(
        ZONE,
        &[("for s in zone.name_servers { s + 1 }", "takes an Int"), ("for s in zone.id { s }", "takes a list")],
    );
    declares(
        &format!(
            "let o = awscc.ec2.DhcpOptions {{ domain_name_servers = for s in zone.name_servers {{ lower(s) }} }} {ZONE}"
        ),
        &["zone {name = 'example.com'}", "o {domain_name_servers = <zone.name_servers>} after zone"],
    );
}

#[test]
fn a_filter_that_is_not_known_yet_hides_the_lists_length() {
    let config = load(&format!("{QUEUES}  exports {{ it = length(for q in listed {{ if q.fifo_queue {{ 1 }} }}) }}"));
    let world = World::default().with_resource("listed[0]", r#"{"fifo_queue": false}"#);
    assert_eq!(world.export(&config, "it"), "<listed[2].fifo_queue>");
    assert_eq!(world.with_resource("listed[2]", r#"{"fifo_queue": true}"#).export(&config, "it"), "1");
}

#[test]
fn the_instances_of_a_loop_of_unknown_size_are_a_collection_too() {
    let input = format!(
        "{ZONE}  let s = for n in zone.name_servers {{ if n != 'c' {{ let q = awscc.sqs.Queue {{ queue_name = n }} }} }}
         let t = for one in s {{ awscc.sqs.Queue {{ tags = {{ Of = one.q.arn }} }} }}
         exports {{ it = [length(s), for one in t {{ one.arn }}] }}"
    );
    let config = load(&input);
    assert_eq!(World::default().export(&config, "it"), "[<one of zone.name_servers>, <one of s>]");
    let config = with_servers().expanded(config).unwrap();
    assert_eq!(with_servers().export(&config, "it"), "[2, [<t[0].arn>, <t[2].arn>]]");
    reports(&input.replace("one.arn", "one.anr"), &["did you mean `arn`?"]);
}
