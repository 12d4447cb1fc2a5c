//! Modules, their arguments and their attributes.

use std::path::Path;

use crate::harness::*;

const LOGS: &str = "
let logs = use { source = './logs' }
--- logs/main.crn
arguments {
  app: String
  name: String = \"/apps/${app}\"
  days: Int { default = 14  validation { condition = days >= 7  error_message = 'keep a week' } }
  require app != 'root', 'root is taken'
}
require len(app) > 0 && app != null, 'app is empty'
let group = awscc.logs.LogGroup { log_group_name = name  retention_in_days = days }
attributes { arn = group.arn }";

#[test]
fn a_call_declares_the_modules_resources_under_its_name() {
    declares(
        &format!(
            "let q = awscc.sqs.Queue {{ tags = {{ Logs = billing.arn }} }}  let billing = logs {{ app = 'billing' }}{LOGS}"
        ),
        &[
            "billing.group {log_group_name = '/apps/billing', retention_in_days = 14}",
            "q {tags = {Logs = <billing.group.arn>}} after billing.group",
        ],
    );
}

#[test]
fn calls_are_checked() {
    each_reports(
        LOGS,
        &[
            ("let a = logs {}", "needs the argument `app`"),
            ("let a = logs { ap = 'a' }", "did you mean `app`?"),
            ("let a = logs { app = 1 }", "at `1`: the argument `app` takes a String, not an Int"),
            ("let a = logs { app = 'a'  days = 3 }", "at `3`: the argument `days` is refused: keep a week"),
            ("let a = logs { app = '' }", "at `logs`: a requirement is not met: app is empty"),
            ("let a = logs { app = 'root' }", "root is taken"),
            ("let a = logs { app = 'a'  directives { prevent_destroy = true } }", "takes only `argument = value`"),
            ("let a = logs { app = 'a' }  let b = a.group", "`a` has no attribute `group`"),
            ("let a = logs.arn", "only a call of it has attributes"),
            ("let a = lgos { app = 'a' }", "did you mean `logs`?"),
            (
                "let q = awscc.sqs.Queue {}  let a = logs { app = 'a'  days = q.delay_seconds }",
                "must be known while loading",
            ),
        ],
    );
    reports("let stage = 'dev'  require stage == 'prod', 'only for production'", &["only for production"]);
}

#[test]
fn arguments_have_types() {
    let cases = [
        ("Float", "1.5", "1", "takes a Float, not an Int"),
        ("Duration", "5min", "300", "takes a Duration"),
        ("String", "vpc.vpc_id", "enabled", "`enabled` is not defined"),
        ("Int", "vpc.ipv4_netmask_length", "vpc.vpc_id", "takes an Int"),
        ("list(Int)", "[1]", "[1, 'a']", "each element of the argument `it`"),
        ("map(Bool)", "{ a = true }", "{ a = 1 }", "each value of"),
        ("struct { a: Int, b: Int }", "{ a = 1, b = 2 }", "{ a = 1 }", "needs the field `b`"),
        ("struct { size: Int }", "{ size = 1 }", "{ size = 1, sise = 2 }", "takes no field `sise`"),
        ("'dev' | 'prod' | Int", "'prod'", "'test'", "takes 'dev' | 'prod' | Int, not 'test'"),
        ("Ipv4Cidr", "'10.0.0.0/8'", "'10.0.0.0'", "must be an IPv4 CIDR block"),
        ("aws.ec2.Subnet.Id", "'subnet-0123abcd'", "vpc.vpc_id", "not an aws.ec2.Vpc.Id"),
        ("aws.sqs.Queue.QueueUrl", "'https://a'", "1", "takes a String"),
        ("aws.Region", "aws.Region.eu_west_1", "1", "takes an aws.Region"),
        ("aws.s3.Bucket.VersioningConfiguration.Status", "enabled", "[]", "not a list"),
        ("awscc.ec2.Vpc", "vpc.vpc_id", "1", "takes an awscc.ec2.Vpc"),
        ("awscc.ec2.Vpc", "vpc", "queue", "not the declaration `queue`"),
    ];
    for (ty, good, bad, fragment) in cases {
        let input = |value: &str| {
            format!(
                "let vpc = awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16' }}  let queue = awscc.sqs.Queue {{}}
                 let m = use {{ source = './m' }}  let a = m {{ it = {value} }}\n--- m/main.crn\narguments {{ it: {ty} }}"
            )
        };
        reports(&input(good), &[]);
        reports(&input(bad), &[fragment]);
    }
    each_reports(
        "",
        &[
            ("exports { a: Arn = 'a' }", "did you mean `aws.Arn`?"),
            ("exports { a: aws.ec2.Vpc.Colour = 'a' }", "there is no type"),
            ("exports { a: struct { b: Int, b: Int } = { b = 1 } }", "the field `b` is defined twice"),
        ],
    );
}

#[test]
fn modules_nest_and_see_nothing_of_their_caller() {
    let input = "
        let hidden = 'a'
        let outer = use { source = './outer' }
        let top = outer { config = { names = ['a', 'b'], extra = true } }
        --- outer/main.crn
        arguments { config: struct { names: list(String), extra: Bool } }
        let inner = use { source = '../inner' }
        let each = for name in config.names { inner { name = name } }
        let extra = if config.extra { awscc.sqs.Queue { directives { depends_on = [each] } } }
        --- inner/main.crn
        arguments { name: String }
        let queue = awscc.sqs.Queue { queue_name = NAME }";
    declares(
        &input.replace("NAME", "name"),
        &[
            "top.each[0].queue {queue_name = 'a'}",
            "top.each[1].queue {queue_name = 'b'}",
            "top.extra {} after top.each[0].queue, top.each[1].queue",
        ],
    );
    reports(&input.replace("NAME", "hidden"), &["`hidden` is not defined"]);
}

#[test]
fn two_calls_may_feed_one_another() {
    let config = load(
        "let m = use { source = './m' }  let a = m { peer = b.arn }  let b = m { peer = a.arn }
         --- m/main.crn
         arguments { peer: String }
         let own = awscc.sqs.Queue {}
         let link = awscc.sqs.Queue { tags = { Peer = peer } }
         attributes { arn = own.arn }",
    );
    assert!(
        World::default().resources(&config).contains(&"a.link {tags = {Peer = <b.own.arn>}} after b.own".to_owned())
    );
}

#[test]
fn what_is_used_must_be_a_module() {
    let used = "let m = use { source = './m' }  let a = m {}\n--- m/main.crn\n";
    for (module, fragment) in [
        ("awscc.sqs.Queue {}", "is not a module"),
        ("attributes { a = 1 }  provider awscc {}", "a module cannot hold a `provider`"),
        ("attributes { a = 1 }  exports { a = 1 }", "a module cannot hold `exports`"),
        ("attributes { a = 1 }  removed { from = awscc.sqs.Queue 'a' }", "a module cannot hold `import`"),
        ("attributes { a = 1 }  let me = use { source = '.' }", "cycle: stack/m -> stack/m"),
        ("attributes { a = 1 }  let up = use { source = '..' }", "cycle: stack -> stack/m -> stack"),
    ] {
        reports(&format!("{used}{module}"), &[fragment]);
    }
    each_reports(
        "",
        &[
            ("let m = use { source = 'github.com/a/b' }", "it names no tag"),
            ("let m = use {}", "needs `source`"),
            ("arguments { a: Int = 1 }", "takes no arguments"),
        ],
    );
}

#[test]
fn a_module_is_validated_on_its_own_and_never_planned() {
    let module = "--- m/main.crn
        arguments { names: list(String)  big: Bool  prefix: String }
        require length(names) > 0, 'no names'
        let each = for name in names { awscc.sqs.Queue { queue_name = name  directives { provider = edge  prevent_destroy = big } } }
        let sized = if big { awscc.s3.Bucket { bucket_name_prefix = prefix } } else { awscc.sqs.Queue { delay_seconds = DELAY } }
        attributes { first = each[0].arn }";
    let dir = Path::new(STACK).join("m");
    let validate = |delay: &str| carina_lang::validate(&loader(&module.replace("DELAY", delay)), &dir);
    assert_found(&validate("1").unwrap().warnings, &[], module);
    assert_found(&validate("prefix").err().unwrap().0, &["`delay_seconds` takes an Int"], module);
    assert_found(&carina_lang::load(&loader(module), &dir).err().unwrap().0, &["this directory is a module"], module);
}

#[test]
fn two_equal_calls_with_no_let_are_an_error_at_the_calls() {
    let input = "let m = use { source = '../m' }\nm { app = 'a' }\nm { app = 'a' }\n--- ../m/main.crn
                 arguments { app: String }
                 let one = awscc.sns.Topic { display_name = app }
                 let two = awscc.sns.Topic { display_name = app }";
    reports(input, &["at `m`: two module calls have the same arguments"]);
    let error = &diagnostics(input)[0];
    assert_eq!(error.span.as_ref().unwrap().location().line, 3);
    assert!(error.help.as_ref().unwrap().contains("main.crn:2"), "{error}");
}
