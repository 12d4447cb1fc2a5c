//! Values that may be absent.

use std::path::Path;

use crate::harness::*;

const MODULES: &str = "
--- outer/main.crn
arguments { key: optional(String)  days: optional(Int) }
let inner = use { source = '../inner' }
let call = inner { key = key  days = days }
attributes { key = call.key }
--- inner/main.crn
arguments {
  key: optional(String) { validation { condition = key != '' } }
  days: Int = 7
}
let logs = awscc.logs.LogGroup { kms_key_id = key  retention_in_days = days }
let note = if key != null { awscc.sqs.Queue { tags = { Key = key ?? 'none' } } }
attributes { key = key  arn = logs.arn }";

#[test]
fn an_if_with_no_else_leaves_something_out() {
    each_gives(
        "let none = if false { 1 }  fn f(a = 5) { a }",
        &[
            ("[if true { 1 }, if false { 2 }, none, 3]", "[1, 3]"),
            ("{ a = none, b = 1 } |> merge({ b = none })", "{b = 1}"),
            ("[none ?? 2, none.a.b ?? 3, none == null, 1 != null, secret(none), f(none)]", "[2, 3, true, true, 5]"),
            ("[lookup({}, 'a', none)]", "[]"),
        ],
    );
    each_fails(
        "let none = if false { 1 }",
        &[
            ("none + 1", "not an absent value (give a fallback with `??`"),
            (r#""${none}""#, "not an absent value"),
            ("[if secret(false) { 1 }]", "a secret cannot decide"),
            ("[if secret(true) { none } else { 1 }]", "a secret cannot decide"),
            ("[lookup(secret({}), 'a', none)]", "a secret cannot decide"),
        ],
    );
}

#[test]
fn an_absent_attribute_directive_or_export_is_not_there() {
    let input = "let g = awscc.logs.LogGroup { retention_in_days = if false { 365 }  directives { prevent_destroy = if false { true } } }
        exports { a = if false { 1 } }";
    declares(input, &["g {}"]);
    assert!(load(input).exports.is_empty());
    reports("awscc.ec2.Subnet { vpc_id = if false { 'vpc-1' } }", &["needs `vpc_id`"]);
    reports(
        "let up = upstream_state { source = '../up' }  exports { b = up.a }\n--- ../up/main.crn\nexports { a = if false { 1 } }",
        &["has no field `a`"],
    );
}

#[test]
fn an_optional_argument_is_passed_on_as_such() {
    let calling = |arguments: &str| {
        format!(
            "let key = awscc.kms.Key {{}}  let m = use {{ source = './outer' }}  let a = m {{ {arguments} }} {MODULES}"
        )
    };
    declares(&calling(""), &["key {}", "a.call.logs {retention_in_days = 7}"]);
    let given = calling("key = key.arn  days = 30").replace("{ validation { condition = key != '' } }", "");
    declares(
        &given,
        &[
            "key {}",
            "a.call.logs {kms_key_id = <key.arn>, retention_in_days = 30} after key",
            "a.call.note {tags = {Key = <key.arn>}} after key",
        ],
    );
    reports(&given, &[]);
    reports(&calling("days = '1'"), &["takes an Int, not a String"]);
    reports(&calling("").replace("Int = 7", "Int"), &["the argument `days` takes an Int, not an absent value"]);
    for module in ["stack/outer", "stack/inner"] {
        let validated = carina_lang::validate(&loader(&calling("")), Path::new(module));
        assert_found(&validated.map_or_else(|errors| errors.0, |validated| validated.warnings), &[], module);
    }
}

#[test]
fn a_structs_field_can_be_optional() {
    each_gives(
        "let q = awscc.sqs.Queue {}  let m = use { source = './m' }
         let a = m { all = [{ a = 1 }, { a = 2, b = q.arn }] }
         --- m/main.crn
         arguments { all: list(struct { a: Int, b: optional(String) }) }
         attributes { b = for one in all { one.b ?? '-' } }",
        &[("a.b", "['-', <q.arn>]")],
    );
}

#[test]
fn what_may_turn_out_absent_is_unknown_and_so_is_what_holds_it() {
    let config = load(
        "let zone = awscc.route53.HostedZone { name = 'example.com' }
         let s = for n in zone.name_servers { awscc.sqs.Queue { delay_seconds = length([if n == 'a' { 1 }]) } }
         let t = awscc.sqs.Queue { queue_name = lookup({ a = 'b' }, zone.id, if false { '' }) }",
    );
    assert_eq!(World::default().resources(&config)[1], "s[*] {delay_seconds = <one of zone.name_servers>} after s");
    let world = World::default().with_resource("zone", r#"{"name_servers": ["a", "b"], "id": "z"}"#);
    assert_eq!(
        world.resources(&world.expanded(config).unwrap())[1..],
        ["s[0] {delay_seconds = 1} after zone", "s[1] {delay_seconds = 0} after zone", "t {} after zone"]
    );
}

#[test]
fn a_declaration_is_never_null() {
    let no = "let no = if false { awscc.sqs.Queue {} }";
    each_gives(no, &[("no == null", "false")]);
    each_fails(no, &[("no != null", "warning[type] at `no != null`: a declaration is never null")]);
}

#[test]
fn a_reference_that_is_there_wins_over_its_fallback() {
    each_gives(
        "let q = awscc.sqs.Queue {}  let some = if true { q.arn }  let second = if false { '' } else if true { q.arn }
         --- t.txt\n${a ?? 'x'}",
        &[
            ("[some ?? 'x', second ?? 'x', (if true { q.arn }) ?? 'x']", "[<q.arn>, <q.arn>, <q.arn>]"),
            ("(for c in [{ key = q.arn }, {}] { c.key ?? 'x' })[1]", "'x'"),
        ],
    );
    let config = load(
        "let q = awscc.sqs.Queue {}
         let t = awscc.sns.Topic {
           display_name = template_file('t.txt', { a = q.arn })
           topic_name = join('-', for c in [{ key = q.arn }, {}] { c.key ?? 'x' })
         }\n--- t.txt\n${a ?? 'x'}",
    );
    let resolved = World::default().with_resource("q", r#"{"arn": "real"}"#).resources(&config).remove(1);
    assert!(resolved.contains("display_name = 'real") && resolved.contains("topic_name = 'real-x'"), "{resolved}");
}

#[test]
fn a_field_or_an_entry_that_was_left_out_reads_as_absent() {
    let setup = "let m = use { source = './m' }  let a = m { all = [{ a = 1 }, { a = 2, b = 7 }] }  let none = if false { 1 }
        --- t.txt\n${if o == null { 'no' } else { 'yes' }}
        --- m/main.crn
        arguments { all: list(struct { a: Int, b: optional(Int) }) }
        attributes { passed = for one in all { { b = one.b } }  given = for one in all { one.b != null }  first = all[0] }";
    each_gives(
        setup,
        &[
            ("a.passed", "[{}, {b = 7}]"),
            ("a.given", "[false, true]"),
            ("[{ b = none }.b, starts_with('no', template_file('t.txt', { o = none }))]", "[true]"),
        ],
    );
    each_fails(setup, &[("a.first.c", "no key `c`")]);
}

#[test]
fn what_a_secret_lacks_is_a_secret_too() {
    let setup = "let j = json_decode(secret('{\"l\": [1]}'))";
    each_gives(setup, &[("j.nope ?? 'x'", "secret('x')"), ("j.l[2] ?? 0", "secret(0)")]);
    each_fails(setup, &[("j.nope ?? (if false { 1 })", "a secret cannot decide")]);
}
