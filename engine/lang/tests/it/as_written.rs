//! Nothing reaches AWS otherwise than it was written, unless the user is told.

use crate::harness::*;

#[test]
fn a_quoted_key_is_a_string_like_any_other() {
    each_gives(
        "",
        &[(r"{ '5\\d' = 1, 'it\'s' = 2 }", r"{5\d = 1, it's = 2}"), (r#"{ "\${a}\\" = 1 }["\${a}\\"]"#, "1")],
    );
}

#[test]
fn a_policy_in_snake_case_is_refused_where_keys_are_sent_as_written() {
    let bus =
        |statement: &str| format!("awscc.events.EventBusPolicy {{ statement_id = 's'  statement = {statement} }}");
    let api = |body: &str| format!("awscc.apigateway.RestApi {{ body = {body} }}");
    for (input, key) in [
        (bus("{ effect = allow }"), "effect"),
        (bus("{ Effect = 'Deny'  not_action = 'a' }"), "not_action"),
        (bus("{ Effect = 'Deny'  Principal = { aws = '*' } }"), "aws"),
        (bus("{ Effect = 'Deny'  Condition = { bool = { 'a:b' = 'true' } } }"), "bool"),
        (api("{ 'x-amazon-apigateway-policy' = { Statement = [{ effect = 'Allow' }] } }"), "effect"),
        (api("{ anywhere = [{ statement { effect = 'Allow' } }] }"), "statement"),
        (
            "awscc.ecr.RegistryPolicy { policy_text = { version = '1'  Statement = { Effect = 'Allow' } } }".into(),
            "version",
        ),
        ("awscc.sns.Topic { data_protection_policy = { statement = [{ sid = 'a' }] } }".into(), "statement"),
        ("awscc.sqs.Queue { redrive_policy = { max_receive_count = 3 } }".into(), "max_receive_count"),
    ] {
        reports(&input, &[&format!("is free-form, so `{key}` would be sent as it is")]);
    }
    reports(&bus("secret({ effect = 'Allow' })"), &["so a key in snake case would be sent"]);
}

#[test]
fn other_free_form_keys_are_the_users_own() {
    for input in [
        "awscc.events.EventBusPolicy { statement_id = 's'  statement = { Effect = 'Allow'  Principal = { AWS = '*' }
           Condition = { StringEquals = { 'aws:PrincipalTag/cost_centre' = 'a' } } } }",
        "awscc.sns.Subscription { protocol = 'sqs'  topic_arn = 'arn:aws:sns:eu-west-1:111122223333:t'
           filter_policy = { effect = ['allow']  order_kind = [{ prefix = 'a' }] } }",
        "awscc.apigateway.RestApi { body = { example = { effect = 'allow'  user_id = 1 } } }",
    ] {
        reports(input, &[]);
    }
}

#[test]
fn a_policy_that_comes_by_reference_is_checked_when_it_comes() {
    let config = load(
        "let q = read awscc.iam.Role { role_name = 'r' }
         awscc.ecr.RegistryPolicy { policy_text = q.assume_role_policy_document }",
    );
    let role = r#"{"assume_role_policy_document": {"statement": [{"effect": "Allow"}]}}"#;
    let planned = World::default().with_resource("q", role).resources(&config);
    assert!(planned[1].contains("`statement` would be sent as it is"), "{planned:?}");
}

#[test]
fn what_is_not_sent_as_it_reads_gets_a_warning() {
    each_reports(
        "",
        &[
            ("awscc.secretsmanager.Secret { secret_string = '{{resolve:ssm:a}}' }", "warning[dynamic-reference]"),
            ("let n = 'a'  exports { a = \"{{resolve:ssm:${n}}}\" }", "Cloud Control may not resolve it"),
            ("awscc.sqs.Queue { '_note' = 1 }", "`_note` starts with `_`, so it is neither checked nor sent"),
            ("awscc.apigateway.RestApi { body = { timeoutInMillis = 5s } }", "is sent as its number of seconds"),
            (r#"awscc.apigateway.RestApi { body = '{"a": [{"b": 1, "b": 2}]}' }"#, "only the last is sent"),
            (r#"awscc.apigateway.RestApi { body = '{"a": 123456789012345678901}' }"#, "is sent rounded"),
        ],
    );
    reports(r#"awscc.apigateway.RestApi { body = '{"a": {"b": 18446744073709551615}, "b": 1.5}' }"#, &[]);
}
