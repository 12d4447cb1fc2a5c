//! Values that no read shows: when they count as changed, and when an update sends them again.

use carina_core::provider::ErrorKind;
use serde_json::json;

use crate::model::{Quirks, simulate};
use crate::stack::{NOTHING, Stack, assert_says};

#[test]
fn a_write_only_value_is_compared_with_state_and_sent_again_with_every_update() {
    simulate(0, async {
        let source = "let p = awscc.ssm.Parameter { name = 'p'  type = string  value = 'one'  description = 'first' }";
        let mut stack = Stack::with(source).await;
        let patch = stack.edit("one", "two").patch().await;
        assert!(patch.as_array().unwrap().contains(&json!({ "op": "add", "path": "/Description", "value": "first" })));
        assert_eq!(stack.held("ssm.Parameter", "description"), "first");
        assert_eq!(stack.edit("first", "second").changes().await, ["update p: description"]);
        assert_eq!(stack.patch().await, json!([{ "op": "add", "path": "/Description", "value": "second" }]));
        assert_eq!(stack.held("ssm.Parameter", "description"), "second");
    });
}

#[test]
fn an_ignored_write_only_value_is_not_sent_again_unless_aws_requires_it() {
    simulate(0, async {
        let mut stack = Stack::with(
            "let db = awscc.rds.DbInstance {
               db_instance_class = 'small'  master_user_password = 'first-pass'
               directives { ignore_changes = [master_user_password] }
             }
             let worker = awscc.lambda.Function {
               role = 'arn:aws:iam::123456789012:role/worker'  code = { zip_file = 'placeholder' }  memory_size = 256
               directives { ignore_changes = [code] }
             }
             let user = awscc.iam.User {
               login_profile = { password = secret('first-word')  password_reset_required = true }
               directives { ignore_changes = [login_profile.password] }
             }",
        )
        .await;
        let class = json!([{ "op": "add", "path": "/DBInstanceClass", "value": "large" }]);
        assert_eq!(stack.edit("small", "large").patch().await, class);
        let sent = stack.edit("256", "512").patch().await.to_string();
        assert!(sent.contains("/MemorySize") && !sent.contains("placeholder"), "{sent}");
        assert_says(&stack.edit("= true", "= false").warnings().await, &["sends login_profile.password again"]);
        assert_says(&stack.patch().await.to_string(), &["first-word"]);
    });
}

#[test]
fn an_ignored_secret_that_is_stored_whole_is_neither_removed_nor_a_change() {
    for ignored in ["login_profile", "login_profile.password"] {
        simulate(0, async {
            let mut stack = Stack::with(&format!(
                "let user = awscc.iam.User {{
                   path = '/a/'  login_profile = secret({{ password = 'first-word'  password_reset_required = true }})
                   directives {{ ignore_changes = [{ignored}] }}
                 }}"
            ))
            .await;
            assert_eq!(stack.changes().await, NOTHING);
            let password = json!({ "op": "add", "path": "/LoginProfile/Password", "value": "first-word" });
            let path = json!({ "op": "add", "path": "/Path", "value": "/b/" });
            assert_eq!(stack.edit("/a/", "/b/").patch().await, json!([password, path]));
        });
    }
}

#[test]
fn an_ignored_part_of_a_write_only_value_is_not_lost_when_the_rest_changes() {
    for (user_data, sent) in [("'first'", "first"), ("secret('first')", "later")] {
        simulate(0, async {
            let mut stack = Stack::with(&format!(
                "let template = awscc.ec2.LaunchTemplate {{
                   launch_template_data = {{ user_data = {user_data}  instance_type = 't3.micro' }}
                   directives {{ ignore_changes = [launch_template_data.user_data] }}
                 }}"
            ))
            .await;
            assert_eq!(stack.edit("first", "later").changes().await, NOTHING);
            assert_says(
                &stack.edit("micro", "small").warnings().await,
                &["sends launch_template_data.user_data again"],
            );
            assert_eq!(stack.patch().await[0]["value"], json!({ "InstanceType": "t3.small", "UserData": sent }));
        });
    }
}

async fn listener(client_secret: &str, directives: &str) -> Stack {
    Stack::with(&format!(
        "let listener = awscc.elasticloadbalancingv2.Listener {{
           load_balancer_arn = 'arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/app/a/b'  port = 443
           default_actions = [{{ type = 'authenticate-oidc'  authenticate_oidc_config = {{
             client_id = 'a'  client_secret = {client_secret}
             issuer = 'i'  token_endpoint = 't'  user_info_endpoint = 'u'  authorization_endpoint = 'e'
           }} }}]
           directives {{ {directives} }}
         }}"
    ))
    .await
}

#[test]
fn an_ignored_list_is_not_sent_for_the_write_only_value_in_it() {
    simulate(0, async {
        let mut stack = listener("'first-word'", "ignore_changes = [default_actions]").await;
        assert_eq!(stack.edit("443", "444").patch().await, json!([{ "op": "add", "path": "/Port", "value": 444 }]));
    });
}

#[test]
fn a_write_only_value_in_a_list_is_sent_again_after_an_update_that_may_have_changed_it() {
    for client_secret in ["'first-word'", "secret('first-word')"] {
        simulate(0, async {
            let mut stack = listener(client_secret, "").await;
            stack.set_quirks(Quirks { failure_after_update: Some(ErrorKind::Rejected), ..Quirks::default() });
            stack.edit("first-word", "other-word").apply_and_fail().await;
            stack.set_quirks(Quirks::default());
            assert_says(&stack.edit("other-word", "first-word").patch().await.to_string(), &["first-word"]);
            assert_eq!(stack.changes().await, NOTHING);
        });
    }
}
