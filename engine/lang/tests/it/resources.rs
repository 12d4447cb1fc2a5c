//! Scope, references, directives and waits.

use std::path::Path;

use crate::harness::*;

#[test]
fn order_and_files_do_not_matter() {
    declares(
        "let subnet = awscc.ec2.Subnet { vpc_id = vpc.vpc_id  cidr_block = cidr_subnet(cidr, 8, 1) }
         --- z.crn
         let vpc = awscc.ec2.Vpc { let cidr = '10.9.0.0/16'  cidr_block = cidr }
         let cidr = '10.0.0.0/16'
         --- notes.txt
         not read
         --- below/other.crn
         not read either",
        &["vpc {cidr_block = '10.9.0.0/16'}", "subnet {cidr_block = '10.0.1.0/24', vpc_id = <vpc.vpc_id>} after vpc"],
    );
}

#[test]
fn duplicates_undefined_names_and_cycles() {
    each_reports(
        "",
        &[
            ("let a = 1\n--- b.crn\nlet a = 2", "the first is at stack/"),
            ("exports { a = 1 }  exports { a = 2 }", "the export `a` is defined twice"),
            ("let a = a", "cycle: a -> a"),
            ("let a = [b]  let b = \"${c}\"  let c = a", "cycle: a -> b -> c -> a"),
            ("let a = awscc.sqs.Queue { queue_name = a.arn }", "cycle: a -> a"),
            (
                "let a = awscc.sqs.Queue { queue_name = b.queue_name }
                 let b = awscc.sqs.Queue { directives { depends_on = [c] } }
                 let c = awscc.sqs.Queue { tags = { Of = a.queue_name } }",
                "cycle: a -> b -> c -> a",
            ),
            ("let prefix = 'a'  awscc.sqs.Queue { queue_name = prefx }", "did you mean `prefix`?"),
            ("let q = awscc.sqs.Queue {}  let a = q.queue_ulr", "did you mean `queue_url`?"),
            ("let a = [awscc.sqs.Queue {}]", "a resource cannot stand here"),
            ("let a = [for _ in [1] { awscc.sqs.Queue {} }]", "a `for` that declares cannot stand here"),
            ("read aws.sts.CallerIdentity {}", "write `let NAME =` before it"),
        ],
    );
}

#[test]
fn one_run_reports_every_error_once() {
    reports(
        "let bad = upper(1)
         for _ in [1, 2, 3] { awscc.sqs.Queue { queue_name = bad  delay_seconds = 'x'  nonsense = 1 } }
         awscc.ec2.Vpcc {}
         let broken = [1, 2",
        &[
            "`upper` takes a String",
            "`delay_seconds` takes an Int",
            "no attribute `nonsense`",
            "`awscc.ec2.Vpc`?",
            "error[syntax]",
        ],
    );
}

#[test]
fn a_resource_that_nothing_refers_to_is_not_unused() {
    let input = "
        let lonely = awscc.sqs.Queue {}
        let used = awscc.sqs.Queue {}
        let _ = awscc.sqs.Queue { queue_name = used.queue_name }
        let plain = 1
        let me = read aws.sts.CallerIdentity {}
        let each = for _, _ in { blue = 1 } { awscc.sqs.Queue {} }
        provider awscc {}  provider aws {}";
    reports(input, &[]);
    let validated = carina_lang::validate(&loader(input), Path::new(STACK)).unwrap();
    assert_found(&validated.warnings, &[], input);
    assert_eq!(validated.resources, 5);
    reports("for x in [1] { awscc.sqs.Queue {} }", &["the loop variable `x` is unused"]);
}

#[test]
fn data_sources() {
    let providers = "provider awscc {}  provider aws {}";
    declares(
        &format!(
            "{providers}  let logs = read awscc.s3.Bucket {{ bucket_name = 'logs' }}  let q = awscc.sqs.Queue {{ tags = {{ Logs = logs.arn }} }}"
        ),
        &["logs {bucket_name = 'logs'}", "q {tags = {Logs = <logs.arn>}} after logs"],
    );
    each_reports(
        providers,
        &[
            ("let a = read awscc.s3.Bucket {}", "needs `bucket_name`"),
            ("let a = read aws.sts.CallerIdentity { tags = {} }", "takes no `tags`"),
            ("let a = aws.sts.CallerIdentity {}", "is a data source"),
            ("let a = read aws.identitystore.User { identity_store_id = 'd-1' }", "exactly one of"),
        ],
    );
}

#[test]
fn directives() {
    let config = load(
        "let strict = env('STAGE') == 'dev'
         let first = awscc.sqs.Queue {}
         let many = for _ in [1, 2] { awscc.sqs.Queue {} }
         let off = if false { awscc.sqs.Queue {} }
         let last = awscc.sqs.Queue {
           tags = { Owner = 'a' }
           delay_seconds = 1
           directives {
             prevent_destroy = strict
             create_before_destroy = true
             depends_on = [first, many, off]
             ignore_changes = [tags['Owner'], delay_seconds]
           }
         }",
    );
    let directives = &config.resources.last().unwrap().directives;
    assert_eq!(
        [directives.prevent_destroy, directives.create_before_destroy, directives.force_delete],
        [true, true, false]
    );
    assert_eq!(directives.depends_on, ["first", "many", "off"]);
    assert_eq!(
        directives.ignore_changes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["tags.Owner", "delay_seconds"]
    );
    assert!(World::default().resources(&config)[3].ends_with("} after first, many[0], many[1]"));
}

#[test]
fn a_mistake_in_directives_is_never_ignored() {
    let cases = [
        ("directives { prevent_destory = true }", "did you mean `prevent_destroy`?"),
        ("directives { prevent_destroy = 'true' }", "takes a Bool"),
        ("directives { prevent_destroy = other.fifo_queue }", "must be known while loading"),
        ("directives { force_delete = true }  directives { force_delete = false }", "one `directives` block"),
        ("directives { delete_before_create = true  create_before_destroy = true }", "ask for opposite orders"),
        ("directives = { force_delete = true }", "is a block"),
        ("directives { depends_on = ['other'] }", "takes only names"),
        ("directives { depends_on = [other.arn] }", "takes only names"),
        ("directives { depends_on = [ohter] }", "did you mean `other`?"),
        ("directives { depends_on = [data] }", "is a data source"),
        ("directives { depends_on = [value] }", "not something that this stack creates"),
        ("directives { depends_on = [it] }", "cycle: it -> it"),
        ("directives { depends_on = [other, other] }", "warning[directive] at `other`: `other` is listed twice"),
        ("queue_name = other.queue_name  directives { depends_on = [other] }", "a reference already puts this after"),
        ("directives { ignore_changes = ['tags'] }", "not a path"),
        ("directives { ignore_changes = [arn] }", "read-only"),
        ("directives { ignore_changes = [tgas] }", "did you mean `tags`?"),
        ("directives { ignore_changes = [tags] }", "not written on this resource"),
        ("tags = {}  directives { ignore_changes = [tags, tags] }", "listed twice"),
        ("tags = {}  directives { ignore_changes = [tags[0]] }", "cannot pass through a list"),
    ];
    let prelude =
        "let other = awscc.sqs.Queue {}  let value = 1  let data = read awscc.s3.Bucket { bucket_name = 'logs' }";
    for (body, fragment) in cases {
        reports(&format!("{prelude}\nlet it = awscc.sqs.Queue {{ {body} }}"), &[fragment]);
    }
}

#[test]
fn a_reference_through_a_wait_depends_on_the_wait() {
    let config = load(
        "let table = awscc.dynamodb.Table { key_schema { attribute_name = 'id'  key_type = hash } }
         let queue = awscc.sqs.Queue {}
         let ready = wait table { until = table.table_name == orders  timeout = 20min  depends_on = [queue] }
         let user = awscc.sqs.Queue { tags = { Table = ready.arn } }
         let later = awscc.sqs.Queue { directives { depends_on = [ready] } }",
    );
    let wait = &config.waits[0];
    assert_eq!(
        (wait.timeout.as_secs(), shown(&wait.expected), wait.depends_on.len()),
        (1200, "'orders'".to_owned(), 2)
    );
    assert_eq!(
        World::default().resources(&config)[2..],
        ["user {tags = {Table = <table.arn>}} after ready", "later {} after ready"]
    );
}

#[test]
fn waits_are_checked() {
    let prelude = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }  let value = 1";
    let config =
        load(&format!("{prelude}  let w = wait vpc {{ until = vpc.instance_tenancy == InstanceTenancy.host }}"));
    assert_eq!((config.waits[0].timeout.as_secs(), shown(&config.waits[0].expected)), (300, "'host'".to_owned()));
    each_reports(
        prelude,
        &[
            ("let w = wait vpc {}", "needs `until`"),
            ("let w = wait value { until = value.a == 1 }", "not a resource"),
            ("let w = wait vpc { until = vpc.vpc_id != 'a' }", "takes one `==`"),
            ("let w = wait vpc { until = value.vpc_id == 'a' }", "takes one `==`"),
            ("let w = wait vpc { until = vpc.cidr_block_associations[0] == 'a' }", "takes one `==`"),
            ("let w = wait vpc { until = vpc.state == 'a' }", "no attribute `state`"),
            ("let w = wait vpc { until = vpc.enable_dns_support == 'yes' }", "takes a Bool"),
            ("let w = wait vpc { until = vpc.enable_dns_support == true  timeout = 5 }", "takes a Duration"),
        ],
    );
}

#[test]
fn a_distributions_domain_name_needs_no_wait_and_may_have_one() {
    let distribution = "
        let cdn = awscc.cloudfront.Distribution {
          distribution_config = {
            enabled = true
            default_cache_behavior = { target_origin_id = 'o', viewer_protocol_policy = https_only }
          }
        }
        exports { host = cdn.domain_name }";
    reports(distribution, &[]);
    reports(&format!("{distribution}  let up = wait cdn {{ until = cdn.distribution_config.enabled == true }}"), &[]);
}

#[test]
fn a_deprecated_property_is_taken_with_a_warning() {
    let bucket = |rule: &str| {
        format!("awscc.s3.Bucket {{ lifecycle_configuration = {{ rule {{ status = enabled  {rule} }} }} }}")
    };
    let glacier = "{ storage_class = glacier  transition_in_days = 30 }";
    reports(&bucket(&format!("transition = {glacier}")), &["AWS has deprecated `transition`"]);
    reports(&bucket(&format!("transition {glacier}")), &[]);
    let tracker = "awscc.location.Tracker { tracker_name = 't'  pricing_plan = request_based_usage }";
    reports(tracker, &["AWS has deprecated `pricing_plan`"]);
}

#[test]
fn a_name_with_a_word_cut_in_two_may_be_written_whole() {
    let client = |urls: &str, flows: &str| {
        format!(
            "let c = awscc.cognito.UserPoolClient {{
               user_pool_id = 'p'  {urls} = ['https://a']  {flows} = ['code']
               directives {{ ignore_changes = [{urls}] }}
             }}
             let q = awscc.sqs.Queue {{ queue_name = c.{urls}[0] }}
             let w = wait c {{ until = c.{flows}_user_pool_client == true }}"
        )
    };
    for input in [client("callback_urls", "allowed_oauth_flows"), client("callback_ur_ls", "allowed_o_auth_flows")] {
        reports(&input, &[]);
        declares(
            &input,
            &[
                "c {allowed_o_auth_flows = ['code'], callback_ur_ls = ['https://a'], user_pool_id = 'p'}",
                "q {queue_name = <c.callback_ur_ls[0]>} after c",
            ],
        );
        let config = load(&input);
        assert_eq!(config.resources[0].directives.ignore_changes[0].to_string(), "callback_ur_ls");
        assert_eq!(config.waits[0].path, [carina_lang::Step::Key("allowed_o_auth_flows_user_pool_client".to_owned())]);
    }
    each_reports(
        "",
        &[
            (
                "awscc.cognito.UserPoolClient { user_pool_id = 'p'  callback_urls = []  callback_ur_ls = [] }",
                "given under two names",
            ),
            ("awscc.cognito.UserPoolClient { user_pool_id = 'p'  callback_url = [] }", "mean `callback_urls`?"),
            ("awscc.sqs.Queue { queuename = 'a' }", "did you mean `queue_name`?"),
        ],
    );
}
