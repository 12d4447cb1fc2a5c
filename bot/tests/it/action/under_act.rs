//! The documented workflow and `action.yml`, run by act.

use carina_testkit::github::{MergeStyle, TokenKind};
use carina_testkit::process::{NOWHERE, Ran};
use carina_testkit::text::assert_says;

use crate::service::world::{World, is_signed_as_itself, plan_comment};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const PLAN_ROLE: &str = "arn:aws:iam::000000000000:role/plan";
const APPLY_ROLE: &str = "arn:aws:iam::000000000000:role/apply";

const CREDENTIALS_STAND_IN: &str = "
inputs: { role-to-assume: {}, aws-region: {}, role-duration-seconds: {} }
runs:
  using: composite
  steps:
    - { shell: bash, env: { ROLE: '${{ inputs.role-to-assume }}' }, run: 'echo \"assumed [$ROLE]\"' }
";
const CACHE_STAND_IN: &str = "runs: { using: composite, steps: [{ shell: bash, run: 'exit 1' }] }";

fn install(world: &World) {
    let read = |path: &str| std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let more = format!(
        "          binary: {}\n        id: carina\n      - run: echo \"it creates ${{{{ steps.carina.outputs.create }}}}\"\n",
        env!("CARGO_BIN_EXE_carina-bot")
    );
    world.write("job/.github/workflows/carina.yml", &(read("deploy/action/carina.yml") + &more));
    world.write("action/action.yml", &read("action.yml"));
    let script = world.write("action/scripts/action-binary", "");
    std::fs::copy(format!("{ROOT}/scripts/action-binary"), script).unwrap();
    world.write("credentials/action.yml", CREDENTIALS_STAND_IN);
    world.write("cache/restore/action.yml", CACHE_STAND_IN);
    world.write("cache/save/action.yml", CACHE_STAND_IN);
}

#[track_caller]
fn act(world: &World, event: &str) -> Ran {
    let delivery = world.github.take_events().into_iter().rfind(|delivery| delivery.event == event).unwrap();
    let mut act = world.program(&std::env::var("CARINA_TEST_ACT").expect("CARINA_TEST_ACT to name act"));
    // With that proxy, act cannot reach for an action that it was not given.
    act.current_dir(world.path("job")).envs([("ACT_DISABLE_VERSION_CHECK", "1"), ("HTTPS_PROXY", NOWHERE)]);
    act.arg(event).arg("--eventpath").arg(world.write("event.json", &delivery.payload.to_string()));
    act.args(["-P", "ubuntu-latest=-self-hosted", "--no-cache-server", "--container-daemon-socket", "-"]);
    act.args([
        "--action-offline-mode",
        "--secret",
        &format!("GITHUB_TOKEN={}", world.github.issue_token(TokenKind::Workflow)),
    ]);
    for (action, folder) in [
        (concat!("OWNER/carina-bot@v", env!("CARGO_PKG_VERSION")), "action"),
        ("aws-actions/configure-aws-credentials@v6", "credentials"),
        ("actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9", "cache"),
    ] {
        act.args(["--local-repository", &format!("{action}={}", world.path(folder).display())]);
    }
    for (flag, name, value) in [
        ("--env", "GITHUB_API_URL", world.github.api_url().as_str()),
        ("--env", "GITHUB_SERVER_URL", &world.github.url()),
        ("--env", "GITHUB_REPOSITORY", world.repo.name()),
        ("--var", "CARINA_PLAN_ROLE", PLAN_ROLE),
        ("--var", "CARINA_APPLY_ROLE", APPLY_ROLE),
    ] {
        act.args([flag, &format!("{name}={value}")]);
    }
    Ran::of(&mut act).exits(0)
}

#[test]
#[ignore = "needs act; scripts/test-peers installs it"]
fn a_pull_request_a_command_and_a_merge() {
    let world = World::new();
    install(&world);
    let pull = world.propose("audit");
    act(&world, "pull_request").says(&[&format!("assumed [{PLAN_ROLE}]"), "it creates 1"]);
    assert_says(&plan_comment(&pull), &["1 to add"]);

    pull.comment("writer", "/carina help");
    act(&world, "issue_comment");
    assert_says(&pull.bot_comments()[1].body, &["Carina: commands"]);

    world.proxy.take_requests();
    pull.comment("writer", "/carina plan");
    act(&world, "issue_comment");
    assert!(world.proxy.take_requests().iter().any(|request| !is_signed_as_itself(request)));

    pull.merge("writer", MergeStyle::Commit);
    act(&world, "push").says(&[&format!("assumed [{APPLY_ROLE}]")]);
    world.assert_applied(&["audit"]);

    world.repo.open_from_fork("stranger", &crate::service::world::log_group("app", "other"));
    let fork = act(&world, "pull_request").says(&["Carina preview"]);
    assert!(!fork.text().contains("assumed ["), "{}", fork.text());
}
