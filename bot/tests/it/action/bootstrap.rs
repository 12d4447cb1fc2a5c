//! `bootstrap`, and the guide that starts with it.

use std::path::Path;

use carina_testkit::aws::{MINISTACK_ACCOUNT, REGION, unique_name};
use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::process::Ran;
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::{Value as Json, json};

use crate::service::world::{LOG_GROUP, World, plan_comment};
use crate::stack::Project;

const BOOTSTRAP: &str = "bootstrap --repository acme/My.Infra --region eu-west-1";
const PROVIDER: &str = "AWS::IAM::OIDCProvider";

fn empty_clone() -> Project {
    let project = Project::new();
    project.write_file("app/README.md", "");
    project
}

fn text(project: &Project, file: &str) -> String {
    std::fs::read_to_string(project.path("app").join(file)).unwrap()
}

#[test]
fn the_workflow_names_the_roles_that_the_stack_makes_and_all_is_formatted() {
    let project = empty_clone();
    let flags = "--default-branch live --subject repo:acme@1/infra@2 --uses tools/carina-bot@abc --stack prod/";
    project.run(&format!("{BOOTSTRAP} {flags}")).exits(0).says(&["in account 123456789012, and changes nothing"]);
    assert_eq!(project.writes(), []);
    project.run("fmt -r --check").exits(0);
    project.run("apply --auto-approve bootstrap").exits(0);
    project.run("plan --detailed-exitcode bootstrap").exits(0);
    let exports: Json = serde_json::from_str(&project.run("export ./bootstrap --json").succeeds()).unwrap();
    let [plan, apply, bucket] = ["plan_role", "apply_role", "bucket"].map(|name| exports[name].as_str().unwrap());
    let workflow = text(&project, ".github/workflows/carina.yml");
    assert_says(&workflow, &[&format!("PLAN_ROLE: {plan}\n"), &format!("APPLY_ROLE: {apply}\n"), "REGION: eu-west-1"]);
    assert_says(&workflow, &["branches: ['live']", "uses: tools/carina-bot@abc\n"]);
    assert_omits(&workflow, &["vars.", "OWNER"]);
    assert_says(&text(&project, "prod/main.crn"), &[bucket, "'state/prod.json'"]);
    assert_says(&json!(project.existing("AWS::IAM::Role")).to_string(), &["repo:acme@1/infra@2:ref:refs/heads/live"]);
    assert_eq!(project.existing(PROVIDER).len(), 1);
    project.run("plan -r").exits(0).says(&["Changes in 0 of 1 stack"]);
}

#[test]
fn an_oidc_provider_that_exists_is_used_and_left_alone() {
    let project = empty_clone();
    let existing = json!({ "Url": "https://token.actions.githubusercontent.com", "ClientIdList": ["other"] });
    let arn = project.cloud.plant("eu-west-1", PROVIDER, existing).unwrap();
    project.run(BOOTSTRAP).exits(0).says(&["the OIDC provider that is there", "lacks the audience sts.amazonaws.com"]);
    project.run("apply --auto-approve bootstrap").exits(0);
    assert!(project.writes().iter().all(|write| write.type_name != PROVIDER));
    for role in project.existing("AWS::IAM::Role") {
        assert_says(&role["AssumeRolePolicyDocument"].to_string(), &[&arn]);
    }
}

#[test]
fn nothing_is_overwritten_and_a_refusal_writes_nothing() {
    for taken in [".github/workflows/carina.yml", "bootstrap/notes.txt", "stacks/main/queue.crn", ".github"] {
        let project = empty_clone();
        project.write_file(&format!("app/{taken}"), "mine").run(BOOTSTRAP).exits(1);
        assert_eq!(files_in(&project.path("app"), "").len(), 2, "{taken}");
        assert_eq!(text(&project, taken), "mine");
    }
    let project = empty_clone();
    project.write_file("app/carina-bot.toml", "# mine").run(BOOTSTRAP).ends(0, &["Add \"bootstrap\" to its `exclude`"]);
    assert_eq!(text(&project, "carina-bot.toml"), "# mine");
    project.run("apply --auto-approve bootstrap").exits(0);
    project.write_file("second/README.md", "").run(&format!("{BOOTSTRAP} ../second")).fails(&["--name"]);
    for flag in ["--subject=a'b", "--stack=../up", "--stack=bootstrap/a", "--name=Upper", "--default-branch=${{x}}"] {
        project.run(&format!("{BOOTSTRAP} ../second {flag}")).exits(2);
    }
    project.run("bootstrap ../second --repository a/b --region ireland").fails(&["such as eu-west-1"]);
    assert_eq!(files_in(&project.path("second"), "").len(), 1);
}

/// Each file below `root`'s `inside`, by its path from `root`.
fn files_in(root: &Path, inside: &str) -> Vec<(String, String)> {
    let below = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        let name = path.strip_prefix(root).unwrap().to_str().unwrap().to_owned();
        if path.is_dir() { files_in(root, &name) } else { vec![(name, std::fs::read_to_string(path).unwrap())] }
    };
    std::fs::read_dir(root.join(inside)).unwrap().flat_map(below).collect()
}

/// The guide's own lines are run. Those for git and `gh` are played on the fake GitHub.
#[test]
fn the_guides_five_steps_take_an_account_to_its_first_applied_pull_request() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/getting-started.md")).unwrap();
    let steps = Vec::from_iter(page.split("\n## ").filter(|part| part.starts_with(|c: char| c.is_ascii_digit())));
    assert_eq!(steps.len(), 5);

    let (world, name) = (World::new(), unique_name("c")[..24].to_owned());
    world.repo.push("main", "writer", &Edits::new().remove("app/provider.crn").remove("app/backend.crn"));
    let sandbox = &world.cloud.sandbox;
    sandbox.plant(REGION, LOG_GROUP, json!({ "LogGroupName": "audit", "RetentionInDays": 30 })).unwrap();
    sandbox.plant(REGION, "AWS::SQS::Queue", json!({ "QueueName": "jobs" })).unwrap();
    let clone = world.write("clone/README.md", "").with_file_name("");
    let (mut added, mut pull) = (Edits::new(), None);
    let blocks = steps.iter().flat_map(|step| step.split("```sh\n").skip(1));
    for line in blocks.flat_map(|block| block.split("```").next().unwrap().lines()) {
        let words = Vec::from_iter(line.split(' ').map(|word| if word == "eu-west-1" { REGION } else { word }));
        match words[..] {
            // MiniStack's buckets are shared by all tests, and nobody is there to answer a prompt.
            ["carina-bot", command, ..] => {
                let more: &[&str] = match command {
                    "bootstrap" => &["--name", &name],
                    "apply" => &["--auto-approve"],
                    _ => &[],
                };
                let mut command = world.binary(&words[1..]);
                command.args(more).current_dir(&clone).env("AWS_ENDPOINT_URL_CLOUDFORMATION", world.cloud.url());
                Ran::of(&mut command).exits(0);
            }
            ["git", "add", ref paths @ ..] => {
                let files = files_in(&clone, "").into_iter();
                let chosen = files.filter(|(file, _)| paths.iter().any(|path| Path::new(file).starts_with(path)));
                added = chosen.fold(Edits::new(), |edits, (file, text)| edits.write(&file, &text));
            }
            ["git", "push", "origin", "main"] => {
                world.repo.push("main", "writer", &added);
                world.job("push").exits(0);
            }
            ["gh", "pr", "create", ..] => pull = Some(world.repo.open("writer", &added)),
            ["git", "commit" | "switch" | "push", ..] => {}
            _ => panic!("the guide has a line that this test cannot follow: {line}"),
        }
    }

    let (pull, before) = (pull.unwrap(), sandbox.writes().unwrap().len());
    world.job("pull_request").exits(0);
    assert_says(&plan_comment(&pull), &["stacks/main", "audit", "jobs"]);
    pull.merge("writer", MergeStyle::Commit);
    let plan_role = format!("arn:aws:iam::{MINISTACK_ACCOUNT}:role/{name}-plan");
    assert_eq!(world.job("push").with("CARINA_PLAN_ROLE", &plan_role).exits(0).output(["result"]), ["success"]);
    assert_eq!(sandbox.writes().unwrap().len(), before, "an import changes nothing in AWS");
    let run = |arguments: &[&str]| Ran::of(world.binary(arguments).current_dir(&clone)).succeeds();
    assert_says(&run(&["state", "list", "stacks/main"]), &["awscc.logs.LogGroup", "awscc.sqs.Queue"]);
    assert_says(&run(&["plan", "stacks/main"]), &["No changes"]);
    let policies = sandbox.resources().unwrap().into_iter().filter(|one| one.type_name == "AWS::IAM::ManagedPolicy");
    assert_says(&json!(Vec::from_iter(policies.map(|one| one.properties))).to_string(), &["sqs:CreateQueue"]);
}
