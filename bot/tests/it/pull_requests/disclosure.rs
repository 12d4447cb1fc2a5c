//! What the comment must keep from a reviewer, and what it must not.

use carina_schema::Catalog;
use carina_testkit::github::Edits;

use super::world::*;

fn plan_of(body: &str) -> String {
    World::unapplied(&stack("app", "")).open(&stack("app", body)).plan()
}

fn role(policy: &str) -> String {
    format!("let role = awscc.iam.Role {{ role_name = 'app'  assume_role_policy_document = {policy} }}\n")
}

#[test]
fn only_a_current_copy_of_the_state_counts_as_migrated() {
    let world = World::with(&[("app", &parameter("a", "1")), ("other", &parameter("b", "1"))]);
    let copy = |from: &str, to: &str| std::fs::copy(world.in_bucket(from), world.in_bucket(to)).unwrap();
    copy("other.json", "foreign.json");
    copy("app.json", "stale.json");
    world.merge(&world.open(&set_a("2")));
    copy("app.json", "current.json");
    for (key, conclusion) in [("foreign", "failure"), ("stale", "failure"), ("current", "success")] {
        let pull = world.open(&Edits::new().write("app/main.crn", &source(key, &parameter("a", "2"))));
        assert_eq!(pull.conclusion(), conclusion, "{key}");
        assert_eq!(pull.plan().contains("The state's location changes"), conclusion == "failure");
    }
}

#[test]
fn a_secret_inside_a_policy_or_a_script_hides_nothing_else() {
    let open = r#"'{"Statement":[{"Sid":"x://a:hush@c","Effect":"Allow","Action":"sts:AssumeRole","Principal":{"AWS":"*"}}]}'"#;
    let script = "-----BEGIN PRIVATE KEY----- hushA hushB== -----END PRIVATE KEY----- reboot";
    let plan = plan_of(&(role(open) + &parameter("script", script)));
    assert_says(&plan, &["lets anyone call `sts:AssumeRole`", "KEY----- (secret) -----END PRIVATE KEY----- reboot"]);
    assert_omits(&plan, &["hush"]);
}

#[test]
fn a_policy_that_cannot_be_read_is_a_warning() {
    let policy = r#"secret('{"Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"AWS":"*"}}]}')"#;
    assert_says(&plan_of(&role(policy)), &["**Cannot be checked**", "`assume_role_policy_document` is secret"]);
}

#[test]
fn an_error_does_not_quote_a_password() {
    let namespace = "let part = 'hush'\nawscc.redshiftserverless.Namespace {\n  namespace_name = 'abc'\n\n\n  \
                     admin_user_password = \"${part}${part}\"\n}\n";
    let plan = plan_of(namespace);
    assert_says(&plan, &["`admin_user_password` must"]);
    assert_omits(&plan, &["hushhush"]);
}

#[test]
fn a_renamed_password_stays_masked_and_a_changed_one_shows_as_changed() {
    let named = |name: &str, value: &str| {
        let url = parameter("url", &format!("pg://app:{value}@db"));
        format!("let p = awscc.ssm.Parameter {{ name = '{name}'  type = 'String'  value = '{value}' }}\n{url}")
    };
    let world = World::with(&[("app", &named("/db/password", "hush1"))]);
    let plan = world.open(&stack("app", &named("/db/password_prod", "hush2"))).plan();
    assert_says(&plan, &["/db/password_prod", "pg://app:(changed secret)@db"]);
    assert_omits(&plan, &["hush"]);
}

#[test]
fn a_masked_value_is_masked_wherever_it_is_used() {
    let first = parameter("db_password", "hush-hush")
        + &computed("copy", "\"is ${db_password.value}\"")
        + "exports { out = db_password.value }\n";
    let second = "let up = upstream_state { source = '../first' }\n".to_owned() + &computed("far", "up.out");
    let plan = World::unapplied(&stack("app", "")).open(&stack("first", &first).stack("second", &second)).plan();
    assert_says(&plan, &["3 to add", "is (secret)"]);
    assert_omits(&plan, &["hush"]);
}

#[test]
fn settings_about_secrets_are_shown_and_so_is_where_a_change_lands() {
    let plan = plan_of(
        "let s = awscc.secretsmanager.Secret { generate_secret_string = { password_length = 4 } }
         let c = awscc.cognito.UserPoolClient {
           user_pool_id = 'eu-west-1_abc'
           token_validity_units = { access_token = 'days' }
         }\n",
    );
    assert_says(&plan, &["password_length = 4", "access_token = \"days\"", " eu-west-1</code></summary>"]);
}

#[test]
fn settings_that_protect_nothing_are_pointed_out() {
    let world = one_stack();
    let with = |settings: &str| world.open(&set_a("2").write("carina-bot.toml", settings));
    for (settings, error) in [
        ("[[rule]]\nstate = 's3://state/'", "carina-bot.toml:2: no state's key ends in"),
        ("[data_types]\nadd = ['sns.topic']", "carina-bot.toml:2: \"sns.topic\" matches no type; did you mean"),
    ] {
        let pull = with(settings);
        assert_says(&pull.plan(), &[error]);
        assert_eq!(pull.conclusion(), "failure");
    }
    let pull = with("[[rule]]\nstate = 's3://state/app'\n[[rule]]\nstate = 's3://state/app*'");
    assert_says(&pull.plan(), &["no stack has its state at `s3://state/app`."]);
    assert_eq!(pull.conclusion(), "success");
}

#[test]
fn a_loop_of_unknown_size_says_that_its_resources_may_go() {
    let looping =
        |items: &str| format!("let each = for item in {items} {{\n  awscc.sns.Topic {{ display_name = item }}\n}}\n");
    let world = World::with(&[("app", &looping("['a', 'b']"))]);
    let vpc = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n".to_owned();
    let plan = world.open(&stack("app", &(vpc + &looping("vpc.cidr_block_associations")))).plan();
    assert_says(&plan, &["its 2 existing resources may be changed or deleted"]);
}

#[test]
fn every_type_that_is_named_like_storage_holds_data() {
    let endings = ["Bucket", "Database", "FileSystem", "Datastore", "DataStore", "Snapshot", "Disk", "Volume"];
    let mut types = Catalog::bundled().names();
    types.retain(|ty| endings.iter().any(|ending| ty.resource().ends_with(ending)));
    assert!(types.len() > 20);
    types.retain(|ty| !carina_bot::gate::holds_data(ty, &Default::default()));
    assert!(types.is_empty(), "{types:?}");
}

#[test]
fn history_holds_no_digest_against_which_a_guess_can_be_tried() {
    use sha2::Digest;
    let world =
        World::with(&[("app", &(parameter("db_password", "hunter2hunter2") + &computed("s", "secret('opal')")))]);
    let mut pending = vec![world.in_bucket("carina-bot/stacks")];
    let mut history = String::new();
    while let Some(path) = pending.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => history += &std::fs::read_to_string(path).unwrap(),
        }
    }
    let state = std::fs::read_to_string(world.in_bucket("app.json")).unwrap();
    let in_state = state.split('"').find(|text| text.starts_with("_secret:")).unwrap();
    assert_says(&history, &["db_password", "_secret:"]);
    assert_omits(&history, &["hunter2", &hex::encode(sha2::Sha256::digest("hunter2hunter2")), in_state]);
}
