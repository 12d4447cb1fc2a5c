//! A secret that AWS generates reaches the resource that needs it, and nothing else.

use std::path::Path;

use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::aws::REGION;
use serde_json::{Value as Json, json};

use super::project::{Project, Ran, steps, wait_until};

const SECRET: &str = "AWS::SecretsManager::Secret";
const DATABASE: &str = "AWS::RDS::DBInstance";
const STACK: &str = r#"
let login = awscc.secretsmanager.Secret {
  description = 'first'
  generate_secret_string = {
    secret_string_template = '{"username":"app"}'  generate_string_key = 'password'  exclude_punctuation = true
  }
}
let v = read aws.secretsmanager.SecretValue { secret_id = login.id }
let password = json_decode(v.value).password
let db = awscc.rds.DbInstance { engine = 'postgres'  master_username = 'app'  master_user_password = password }
let url = awscc.ssm.Parameter { name = 'url'  type = string  value = "pg://app:${password}@${db.endpoint.address}" }
exports { whole = v.value  part = password  copy = url.value  size = length(v.value)  plain = url.name }
"#;

fn password(project: &Project) -> String {
    let held: Json = serde_json::from_str(project.existing(SECRET)[0]["SecretString"].as_str().unwrap()).unwrap();
    held["password"].as_str().unwrap().to_owned()
}

fn files_in(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned(),
    }
}

/// Runs a command, and searches what it printed and every file outside the cloud itself.
#[track_caller]
fn run(project: &Project, words: &str) -> Ran {
    let ran = project.run(words);
    let all = [ran.text(), files_in(&project.path("app")), files_in(&project.path("sandbox/s3"))].concat();
    assert!(!all.contains(&password(project)[..8]), "{words}: {all}");
    ran
}

#[test]
fn through_a_whole_life() {
    let project = Project::new();
    project.write(STACK).run("plan --out saved.json").succeeds();
    run(&project, "apply saved.json").succeeds();
    let first = password(&project);
    assert_eq!(project.existing(DATABASE)[0]["MasterUserPassword"], first);
    assert!(
        project.existing("AWS::SSM::Parameter")[0]["Value"]
            .as_str()
            .unwrap()
            .starts_with(&format!("pg://app:{first}@"))
    );
    assert_eq!(project.state()["exports"], json!({"plain": "url"}));
    for words in ["plan --detailed-exitcode", "plan --refresh=false", "state refresh", "state show --json", "export"] {
        run(&project, words).succeeds();
    }

    assert_eq!(project.edit("'first'", "'second'").changes(), ["update login"]);
    run(&project, "apply --auto-approve").succeeds();
    assert_eq!(password(&project), first);

    let id = project.existing(SECRET)[0]["Id"].as_str().unwrap().to_owned();
    let rotate = |secret: &mut Json| secret["SecretString"] = json!(r#"{"password":"Rotated0pal9f41"}"#);
    project.cloud.tamper(SECRET, &id, rotate).unwrap();
    assert_eq!(project.changes(), ["update db", "update url"]);
    for words in ["plan", "plan --format json", "plan --format markdown", "plan --out saved.json", "apply saved.json"] {
        assert!(!run(&project, words).exits(0).text().contains(&first), "{words}");
    }
    assert_eq!(project.existing(DATABASE)[0]["MasterUserPassword"], "Rotated0pal9f41");

    project.edit("exclude_punctuation = true", "exclude_punctuation = true  password_length = 40");
    run(&project, "apply --auto-approve").succeeds();
    assert_eq!(
        (password(&project).len(), &project.existing(DATABASE)[0]["MasterUserPassword"]),
        (40, &json!(password(&project)))
    );
    run(&project, "plan --detailed-exitcode").succeeds();
    let last = password(&project);
    assert!(!project.run("destroy --auto-approve").exits(0).text().contains(&last));
}

#[test]
fn a_killed_create_that_holds_it_is_settled() {
    let project = Project::new();
    project
        .write(STACK)
        .cloud
        .set_faults([Fault::on(Action::Create, Effect::Hang).of_type(DATABASE).times(1)])
        .unwrap();
    let mut victim = project.command("apply --auto-approve --lock=false").spawn().unwrap();
    wait_until(|| project.existing(DATABASE).len() == 1);
    victim.kill().unwrap();
    victim.wait().unwrap();
    run(&project, "plan").succeeds();
    run(&project, "apply --auto-approve").ends(0, &["an earlier run left it creating"]);
    run(&project, "plan --detailed-exitcode").succeeds();
    assert_eq!(project.existing(DATABASE).len(), 1);
}

#[test]
fn a_role_that_may_not_read_it_is_told_what_it_needs() {
    let project = Project::new();
    project.write(STACK).run("apply --auto-approve").succeeds();
    let denied = Fault::on(Action::Read, Effect::AccessDenied).of_type("AWS::SecretsManager::SecretValue");
    project.cloud.set_faults([denied]).unwrap();
    run(&project, "plan").fails(&["main.crn:8", "the role that plans", "secretsmanager:GetSecretValue"]);
}

fn with_secret(value: &str) -> Project {
    let project = Project::new();
    let held = json!({"password": value, value: 1}).to_string();
    project.cloud.plant(REGION, SECRET, json!({"Name": "db", "SecretString": held})).unwrap();
    project
}

const READ: &str =
    "let v = read aws.secretsmanager.SecretValue { secret_id = 'db' }\nlet p = json_decode(v.value).password\n";

#[test]
fn an_error_from_aws_does_not_quote_it() {
    let project = with_secret("Zq9opalHush");
    project.cloud.plant(REGION, "AWS::Logs::LogGroup", json!({"LogGroupName": "Zq9opalHush"})).unwrap();
    // The name is taken, and AWS says so by quoting it.
    project.write(&format!("{READ}let g = awscc.logs.LogGroup {{ log_group_name = env('NAME') }}"));
    let ran = Ran::from(project.command("apply --auto-approve").env("NAME", "Zq9opalHush").spawn().unwrap());
    assert!(ran.exits(1).text().contains("identifier '(secret)' already exists"));
    assert_eq!(steps(&project.writes()), ["Create LogGroup"]);
}

/// Whatever a plan prints must be the same for two secrets that differ in every letter, and in length.
#[test]
fn the_language_cannot_print_it() {
    let projects = ["Zq9opalHush", "amber7Whisper42"].map(with_secret);
    projects[0]
        .cloud
        .plant(REGION, "AWS::SSM::Parameter", json!({"Name": "Z", "Type": "String", "Value": "z"}))
        .unwrap();
    projects[1]
        .cloud
        .plant(REGION, "AWS::SSM::Parameter", json!({"Name": "a", "Type": "String", "Value": "a"}))
        .unwrap();
    for project in &projects {
        project
            .cloud
            .plant(REGION, "AWS::SSM::Parameter", json!({"Name": "t", "Type": "String", "Value": "true"}))
            .unwrap();
    }
    let shown = |value: &str| format!("let a = awscc.ssm.Parameter {{ name = 'out'  type = string  value = {value} }}");
    let values = [
        "upper(p)",
        "to_string(length(p))",
        "to_string(starts_with('Z', p))",
        "\"${p == 'Zq9opalHush'}\"",
        "sha256(p)",
        "join(',', keys(json_decode(v.value)))",
        "join(',', for k, _ in json_decode(v.value) { k })",
        "join(',', for c in [p] { if starts_with('Z', c) { 'yes' } else { 'no' } })",
        "to_string(json_decode(v.value).Zq9opalHush ?? 2)",
        "lookup({ Z = 'yes' }, substr(0, 1, p), 'no')",
        "json_encode(zip_map([p], [1]))",
        "to_string(to_int(p))",
        "json_decode(p)",
        "yaml_decode(\"[${p}\")",
        "cidr_host(p, 1)",
        "{ a = 'b' }[p]",
        "split('Z', p)[5]",
        "env(p)",
        "file(p)",
    ];
    let mut attempts = values.map(shown).to_vec();
    attempts.extend(
        [
            "awscc.sqs.Queue { queue_name = p }",
            "awscc.sqs.Queue { queue_name_prefix = p }",
            "awscc.sqs.Queue { tags = [{ key = p  value = 'a' }] }",
            "awscc.sqs.Queue { tags = zip_map([p], ['a']) }",
            "awscc.sqs.Queue { delay_seconds = length(p) }",
            "awscc.ec2.Vpc { cidr_block = p }",
            "awscc.ec2.Vpc { instance_tenancy = p }",
            "awscc.ec2.Subnet { vpc_id = 'vpc-12345678'  availability_zone = p }",
            "awscc.iam.Role { assume_role_policy_document = \"{${p}\" }",
            "let q = for c in [p] { awscc.sqs.Queue { tags = { A = c } } }",
            "let q = for _, _ in json_decode(v.value) { awscc.sqs.Queue {} }",
            "let q = for _ in range(0, length(p)) { awscc.sqs.Queue {} }",
            "let q = for _ in distinct([substr(0, 1, p), 'Z']) { awscc.sqs.Queue {} }",
            "let q = if starts_with('Z', p) { awscc.sqs.Queue {} }",
            "import { to = awscc.sqs.Queue 'q'  id = p }\nlet q = awscc.sqs.Queue {}",
            "let f = read awscc.ec2.Vpc { tags = { Name = p } }",
            "let f = read awscc.ssm.Parameter { name = substr(1, 1, p) }",
            "let f = read awscc.ssm.Parameter { name = substr(0, 1, p) }\nawscc.sqs.Queue { tags = { A = f.value  B = f.arn } }",
            "let f = read awscc.ssm.Parameter { value = 'true' }
             let a = awscc.ssm.Parameter { name = 'b'  type = string  value = to_string(starts_with('Z', p)) }",
            "let r = read aws.iam.Roles { name_regex = \"(${p}\" }",
            "exports { a = p  b = length(p)  c = sort([p, 'b']) }",
        ]
        .map(str::to_owned),
    );
    for attempt in attempts {
        let [one, other] = projects.each_ref().map(|project| {
            let ran = project.write(&format!("{READ}{attempt}")).run("plan");
            ran.text().replace(project.path("").to_str().unwrap(), "")
        });
        assert_eq!(one, other, "{attempt}");
        assert!(!other.contains("amber7") && !other.contains("error[syntax]"), "{attempt}: {other}");
    }
}

#[test]
fn errors_cannot_spell_it_out() {
    let project = with_secret("a1b2c3d4");
    let probe = |at: usize| format!("let q{at} = awscc.sqs.Queue {{ delay_seconds = to_int(substr({at}, 1, p)) }}\n");
    let ran = project.write(&format!("{READ}{}", (0..8).map(probe).collect::<String>())).run("plan").exits(1);
    assert_eq!(ran.stderr.matches("error[").count(), 1, "{}", ran.stderr);
}

#[test]
fn a_new_password_never_replaces_a_database_whose_user_is_in_the_same_secret() {
    let project =
        Project::with(&STACK.replace("master_username = 'app'", "master_username = json_decode(v.value).username"));
    project.edit("exclude_punctuation = true", "password_length = 40");
    project.run("plan").fails(&["awscc.rds.DbInstance db would be replaced", "master_username", "ignore_changes"]);
    project.edit("= password }", "= password  directives { ignore_changes = [master_username] } }");
    assert!(project.changes().contains(&"update db".to_owned()));
}

#[test]
fn reading_by_name_a_secret_that_the_plan_changes_is_a_warning() {
    let project = Project::with(&STACK.replace("description = 'first'", "description = 'first'  name = 'shop'"));
    let warnings = |project: &Project| project.plan()["warnings"].to_string();
    assert!(!warnings(project.edit("login.id", "'shop'").edit("first", "second")).contains("from before"));
    let edited = warnings(project.edit("exclude_punctuation = true", "password_length = 40"));
    assert!(edited.contains("finds awscc.secretsmanager.Secret login, which this plan updates"), "{edited}");
}

#[test]
fn what_is_found_by_a_secret_is_secret_only_if_that_was_read_from_aws() {
    let project = with_secret("found");
    project
        .cloud
        .plant(REGION, "AWS::SSM::Parameter", json!({"Name": "found", "Type": "String", "Value": "v1"}))
        .unwrap();
    for (name, exported) in [("p", Json::Null), ("secret('found')", json!("v1"))] {
        let read =
            format!("let a = read awscc.ssm.Parameter {{ name = {name} }}\nexports {{ value = a.value  n = 1 }}");
        project.write(&(READ.to_owned() + &read)).apply();
        assert_eq!(project.state()["exports"]["value"], exported, "{name}");
    }
}
