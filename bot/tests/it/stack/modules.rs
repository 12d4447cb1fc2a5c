//! `modules update`, and the commands that then fetch what it has pinned.

use std::process::Command;

use carina_testkit::editor::{Editor, cursor_in};
use carina_testkit::github::{Edits, FakeGitHub, Repo, TokenKind, Visibility};
use carina_testkit::text::assert_says;

use super::project::{Project, Ran};

struct Team {
    project: Project,
    github: FakeGitHub,
    modules: Repo,
}

fn logs(days: u32) -> Edits {
    let group = format!("let group = awscc.logs.LogGroup {{ log_group_name = name  retention_in_days = {days} }}");
    Edits::new().write("logs/main.crn", &format!("arguments {{ name: String }}\n{group}\n"))
}

fn user(source: &str) -> String {
    format!("let logs = use {{ source = 'github.com/acme/{source}' }}\nlet it = logs {{ name = 'audit' }}\n")
}

impl Team {
    /// The stack `app` uses `v1` of the public `acme/modules`.
    fn new() -> Team {
        let (project, github) = (Project::new(), FakeGitHub::start());
        let modules = github.create_repo("acme/modules", &logs(7));
        modules.set_visibility(Visibility::Public);
        modules.tag("v1", &modules.tip("main"));
        project.write(&user("modules//logs?ref=v1")).write_file(".git/HEAD", "");
        Team { project, github, modules }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.project.command(words);
        command.env("CARINA_GITHUB_URL", self.github.url());
        command
    }

    fn run(&self, words: &str) -> Ran {
        Ran::of(&mut self.command(words))
    }

    fn lock(&self) -> String {
        std::fs::read_to_string(self.project.path("carina-modules.lock")).unwrap()
    }

    fn release(&self, tag: &str, edits: &Edits) -> String {
        let commit = self.modules.push("main", "writer", edits);
        self.modules.tag(tag, &commit);
        commit
    }
}

#[test]
fn a_tag_stays_at_its_commit_until_the_next_update() {
    let team = Team::new();
    let first = team.modules.tip("main");
    team.run("plan").fails(&["there is no carina-modules.lock", "carina-bot modules update", "main.crn:1"]);
    team.run("modules update").exits(0).says(&[&format!("acme/modules v1: pinned to {}", &first[..7])]);
    assert_says(&team.lock(), &[&format!("ref = \"v1\"\ncommit = \"{first}\"")]);

    let second = team.release("v1", &logs(30));
    std::fs::remove_dir_all(team.project.path("cache")).unwrap();
    team.run("plan --out saved.json").exits(0).says(&["retention_in_days = 7"]);
    team.run("modules update").exits(0).says(&[&format!("moved from {} to {}", &first[..7], &second[..7])]);
    team.run("apply saved.json").fails(&["stale"]);
    team.modules.set_visibility(Visibility::Hidden);
    team.run("plan").exits(0).says(&["retention_in_days = 30"]);
}

#[test]
fn it_pins_what_modules_use_and_drops_only_what_nothing_uses() {
    let team = Team::new();
    let wrapper = format!("arguments {{ name: String }}\n{}", user("modules//logs?ref=v2"));
    team.release("v2", &logs(30));
    team.release("v3", &Edits::new().write("main.crn", &wrapper));
    team.project.write_file("other/main.crn", &user("modules?ref=v3"));
    let tags =
        || Vec::from_iter(team.lock().lines().filter_map(|line| Some(line.strip_prefix("ref = ")?.replace('"', ""))));
    team.run("modules update ..").exits(0);
    assert_eq!(tags(), ["v1", "v2", "v3"]);

    team.project.write(&user("modules//logs?ref=v2"));
    team.run("modules update").exits(0);
    assert_eq!(tags(), ["v1", "v2", "v3"]);
    team.project.write_file("other/broken.crn", "let = ");
    team.run("modules update ..").ends(0, &["may use more modules"]);
    assert_eq!(tags(), ["v1", "v2", "v3"]);
    team.project.write_file("other/broken.crn", "");
    team.run("modules update ..").exits(0).says(&["acme/modules v1: no longer used"]);
    assert_eq!(tags(), ["v2", "v3"]);
}

#[test]
fn a_failure_leaves_the_lock_file_as_it_was() {
    let team = Team::new();
    team.run("modules update").exits(0);
    let before = team.lock();
    team.project.write(&user("modules//logs?ref=v9"));
    team.run("modules update").fails(&["acme/modules has no tag or branch v9"]);
    team.project.write(&user("missing//logs?ref=v1"));
    team.run("modules update").fails(&["cannot pin github.com/acme/missing//logs?ref=v1", "credentials"]);
    assert_eq!(team.lock(), before);

    team.project.write(&user("modules//logs?ref=v1")).write_file("carina-modules.lock", "version = 2\n");
    team.run("modules update ..").fails(&["version 2", "use a later carina-bot"]);
    team.project.write_file("carina-modules.lock", &format!("<<<<<<< ours\n{before}"));
    team.run("validate").fails(&["the lock file is damaged", "carina-modules.lock:1"]);
    team.run("modules update").fails(&["to write it afresh"]);
    team.run("modules update ..").ends(0, &["It is written afresh"]);
    assert_eq!(team.lock(), before);
}

#[test]
fn a_private_repository_is_read_with_gits_own_credentials() {
    let team = Team::new();
    team.modules.set_visibility(Visibility::Private);
    team.run("modules update").fails(&["git's credentials"]);
    let token = team.github.issue_token(TokenKind::Workflow);
    let helper = format!("!f() {{ echo username=x-access-token; echo password={token}; }}; f");
    team.project.write_file("gitconfig", &format!("[credential]\nhelper = \"{helper}\"\n"));
    Ran::of(team.command("modules update").env("GIT_CONFIG_GLOBAL", team.project.path("gitconfig"))).exits(0);
    team.run("validate").exits(0);
}

#[test]
fn the_editor_knows_a_module_once_it_has_been_fetched() {
    let team = Team::new();
    team.run("modules update").exits(0);
    std::fs::remove_dir_all(team.project.path("cache")).unwrap();
    let main = team.project.path("app/main.crn").canonicalize().unwrap();
    let mut editor = Editor::start(team.command("lsp"));
    editor.open(&main, &user("modules//logs?ref=v1"));
    assert_says(&format!("{:?}", editor.diagnostics(&main)), &["`carina-bot validate` fetches it"]);

    team.run("validate").exits(0);
    let (text, cursor) = cursor_in(&user("modules//logs?ref=v1").replace("name = 'audit'", "‸"));
    editor.change(&main, &text);
    assert_says(&format!("{:?}", editor.diagnostics(&main)), &["needs the argument `name`"]);
    assert_says(&editor.ask("completion", &main, cursor).to_string(), &["\"label\":\"name\""]);
}
