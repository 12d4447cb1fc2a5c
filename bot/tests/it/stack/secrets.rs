//! A secret reaches AWS, and nothing else.

use std::path::Path;

use carina_sandbox::{Action, Effect, Fault};

use super::project::{Project, Ran, steps, wait_until};

const SECRET: &str = "opal-9f41-hush";
const STACK: &str = "
let token = awscc.ssm.Parameter { name = 'token'  type = string  value = secret(env('TOKEN')) }
let copy = awscc.ssm.Parameter { name = 'copy'  type = string  value = \"Bearer ${token.value}\"  description = token.value }
exports { name = token.name }
";

fn run_with(project: &Project, words: &str, secret: &str) -> Ran {
    let ran = Ran::from(project.command(words).env("TOKEN", secret).spawn().unwrap());
    assert!(!ran.stdout.contains(SECRET) && !ran.stderr.contains(SECRET), "{words}: {}{}", ran.stdout, ran.stderr);
    assert_nowhere_in(&project.path("app"));
    assert_nowhere_in(&project.path("sandbox/s3"));
    ran
}

fn assert_nowhere_in(path: &Path) {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| assert_nowhere_in(&entry.unwrap().path())),
        Err(_) => assert!(!std::fs::read_to_string(path).unwrap_or_default().contains(SECRET), "{}", path.display()),
    }
}

#[test]
fn through_a_whole_life() {
    let project = Project::new();
    project.write(STACK);
    for words in [
        "validate",
        "plan",
        "plan --format json",
        "plan --format markdown",
        "plan --out saved.json",
        "apply saved.json",
    ] {
        run_with(&project, words, SECRET).succeeds();
    }
    let held = project.existing("AWS::SSM::Parameter");
    assert_eq!([&held[0]["Value"], &held[1]["Value"]], [SECRET, &format!("Bearer {SECRET}")]);
    for words in [
        "plan --detailed-exitcode",
        "state show",
        "state refresh",
        "state show --json",
        "plan --detailed-exitcode",
        "export",
    ] {
        run_with(&project, words, SECRET).succeeds();
    }

    project.writes();
    run_with(&project, "plan --format json", "another-value").succeeds();
    run_with(&project, "apply --auto-approve", "another-value").succeeds();
    assert_eq!(steps(&project.writes()), ["Update Parameter", "Update Parameter"]);
    run_with(&project, "apply --auto-approve", SECRET).succeeds();
    run_with(project.write(""), "plan --format json", "").succeeds();
    run_with(&project, "apply --auto-approve", "").succeeds();
}

#[test]
fn a_saved_plan_is_stale_once_a_secret_has_changed() {
    let project = Project::new();
    run_with(project.write(STACK), "plan --out saved.json", "the-reviewed-value").succeeds();
    run_with(&project, "apply saved.json", SECRET).fails(&["stale", "value of awscc.ssm.Parameter token"]);
    assert_eq!(project.writes(), []);
}

#[test]
fn a_move_does_not_make_a_secret_look_changed() {
    let project = Project::new();
    run_with(project.write(STACK), "apply --auto-approve", SECRET).succeeds();
    project.writes();
    project.edit("let copy", "moved { from = awscc.ssm.Parameter 'copy'  to = awscc.ssm.Parameter 'twin' }\nlet twin");
    run_with(&project, "apply --auto-approve", SECRET).succeeds();
    run_with(&project, "plan --detailed-exitcode", SECRET).succeeds();
    assert_eq!(project.writes(), []);
}

#[test]
fn a_killed_create_is_settled_although_the_journal_has_only_a_digest() {
    let project = Project::new();
    project.write(STACK).cloud.set_faults([Fault::on(Action::Create, Effect::Hang).after(1).times(1)]).unwrap();
    let mut victim = project.command("apply --auto-approve --lock=false").env("TOKEN", SECRET).spawn().unwrap();
    wait_until(|| project.existing("AWS::SSM::Parameter").len() == 2);
    victim.kill().unwrap();
    victim.wait().unwrap();
    run_with(&project, "plan", SECRET).succeeds();
    run_with(&project, "apply --auto-approve", SECRET).ends(0, &["an earlier run left it creating"]);
    run_with(&project, "plan --detailed-exitcode", SECRET).succeeds();
}

#[test]
fn state_show_masks_what_was_stored_in_clear_before_the_files_marked_it() {
    let project = Project::with("let note = awscc.ssm.Parameter { name = 'note'  type = string  value = 'opal' }");
    assert!(project.run("state show").succeeds().contains("opal"));
    project.edit("'opal'", "secret(env('NOT_SET'))");
    for words in ["state show", "state show note --json"] {
        let shown = project.run(words).succeeds();
        assert!(shown.contains("note") && !shown.contains("opal"), "{shown}");
    }
    project.edit("type = string", "").run("state show").ends(0, &["masked only where state"]);
}

#[test]
fn a_secret_that_an_unfinished_update_added_stays_hidden_once_the_files_drop_it() {
    const FUNCTION: &str = "let worker = awscc.lambda.Function {
      role = 'arn:aws:iam::123456789012:role/worker'  code = { zip_file = 'pass' }
      environment = { variables = { AA = '1' } }  image_config = { command = ['run'] }
    }";
    for effect in [Effect::FailAfterwards("NotStabilized".into()), Effect::Hang] {
        let project = Project::with(FUNCTION);
        project.cloud.set_faults([Fault::on(Action::Update, effect.clone()).times(1)]).unwrap();
        project.edit("'1'", "'1'  BB = secret(env('TOKEN'))").edit("'run'", "'run', secret(env('TOKEN'))");
        let mut victim = project.command("apply --auto-approve --lock=false").env("TOKEN", SECRET).spawn().unwrap();
        wait_until(|| project.existing("AWS::Lambda::Function")[0].to_string().contains(SECRET));
        if effect == Effect::Hang {
            victim.kill().unwrap();
        }
        victim.wait().unwrap();
        project.write(FUNCTION);
        for words in ["plan --format json --out saved.json", "state refresh", "state show", "apply --auto-approve"] {
            run_with(&project, words, "").succeeds();
        }
        assert!(!project.existing("AWS::Lambda::Function")[0].to_string().contains(SECRET));
        assert_eq!(project.apply(), []);
    }
}

#[test]
fn a_secret_cannot_be_an_identifier() {
    let project = Project::new();
    project.write("let logs = awscc.logs.LogGroup { log_group_name = secret(env('TOKEN')) }");
    run_with(&project, "plan", SECRET).fails(&["log_group_name is secret", "main.crn:1"]);
}

#[test]
fn a_data_source_does_not_reveal_what_the_stack_keeps_secret() {
    let project = Project::with(
        "let own = awscc.ssm.Parameter { name = '/a'  type = string  value = secret('first-opal') }
         let seen = read awscc.ssm.Parameter { name = own.name }
         let copy = awscc.ssm.Parameter { name = '/c'  type = string  value = seen.value }
         exports { value = seen.value }",
    );
    assert!(!project.state().to_string().contains("opal"));
    project.edit("first", "second").run("apply --auto-approve").succeeds();
    assert!(!format!("{}{}", project.state(), project.plan()).contains("opal"));
}

#[test]
fn a_secret_decides_neither_a_name_nor_the_size_of_a_loop() {
    let project = Project::new();
    project.write("awscc.sqs.Queue { queue_name = secret('opal') }").run("plan").fails(&["queue_name is secret"]);
    for list in ["split('p', secret('opal'))", "flatten([split('p', secret('opal'))])"] {
        project.write(&format!("for _ in {list} {{ awscc.ec2.Eip {{}} }}")).run("plan").fails(&["a secret list"]);
    }
}
