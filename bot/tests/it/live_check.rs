//! `scripts/live-check`, with a second sandbox in place of the account.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use carina_sandbox::{Action, Effect, Fault, Quirks, Sandbox};
use carina_testkit::aws::{ServedSandbox, isolate};
use carina_testkit::process::{NOWHERE, Ran, signal};
use carina_testkit::text::assert_says;
use tempfile::TempDir;

struct Trial {
    account: Sandbox,
    dir: TempDir,
}

impl Trial {
    fn new() -> Trial {
        let dir = TempDir::new().unwrap();
        std::fs::create_dir(dir.path().join("tmp")).unwrap();
        Trial { account: Sandbox::open(&dir.path().join("account"), Default::default()).unwrap(), dir }
    }

    fn script(&self, endpoint: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/live-check"));
        isolate(&mut command, endpoint).arg(env!("CARGO_BIN_EXE_carina-bot")).args(arguments);
        command.current_dir(self.dir.path()).env("TMPDIR", self.dir.path().join("tmp"));
        command
    }

    fn on_the_sandbox(&self) -> Command {
        self.script(NOWHERE, &["--sandbox", "account"])
    }

    #[track_caller]
    fn assert_cleaned_up(&self) {
        assert!(self.account.writes().unwrap().len() > 10);
        assert_eq!(self.account.resources().unwrap().len(), 0);
        assert_eq!(self.dir.path().join("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn it_touches_no_account_but_the_one_that_is_named() {
    let (trial, served) = (Trial::new(), ServedSandbox::start());
    for (arguments, saying) in [
        (&[][..], "--account --sandbox is required"),
        (&["--account", ""], "twelve digits"),
        (&["--account", "111122223333"], "is not in allowed_account_ids"),
    ] {
        Ran::of(trial.script(served.url(), arguments).env("CARINA_SANDBOX", "account")).fails(&[saying]);
    }
    assert_eq!(served.sandbox.take_calls().unwrap().len(), 0);
}

#[test]
fn a_cloud_that_behaves_as_the_sandbox_does_has_no_differences() {
    let trial = Trial::new();
    Ran::of(&mut trial.on_the_sandbox()).exits(0).says(&["Nothing differs from the sandbox, in 12 plans"]);
    trial.assert_cleaned_up();
}

#[test]
fn a_change_that_is_ignored_is_reported_and_all_is_deleted_after_the_failure() {
    let trial = Trial::new();
    trial
        .account
        .set_quirks(Quirks { ignore_changes: vec!["RetentionInDays".to_owned()], ..Quirks::default() })
        .unwrap();
    let saying = ["What differs", "cannot change the task, the code and the logs", "retention_in_days"];
    Ran::of(&mut trial.on_the_sandbox()).exits(2).says(&saying);
    trial.assert_cleaned_up();
}

#[test]
fn an_interrupted_run_cleans_up() {
    let trial = Trial::new();
    let mut script = trial.on_the_sandbox().stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(script.stderr.take().unwrap());
    log.by_ref()
        .lines()
        .find(|line| line.as_ref().unwrap().starts_with("the other sandbox: make the network"))
        .unwrap()
        .unwrap();
    signal(script.id(), "TERM");
    assert_says(&std::io::read_to_string(log).unwrap(), &["Interrupted."]);
    assert_eq!(script.wait().unwrap().code(), Some(1));
    trial.assert_cleaned_up();
}

#[test]
fn what_cannot_be_deleted_keeps_its_state_and_the_commands_given_finish_the_work() {
    let trial = Trial::new();
    let denied = |action, type_name| Fault::on(action, Effect::AccessDenied).of_type(type_name);
    trial
        .account
        .set_faults([denied(Action::Create, "AWS::EC2::EIP"), denied(Action::Delete, "AWS::EC2::VPC")])
        .unwrap();
    let ran = Ran::of(&mut trial.on_the_sandbox()).ends(3, &["RESOURCES ARE LEFT"]).says(&["cannot make the network"]);
    assert_eq!(trial.account.resources().unwrap().len(), 2, "the VPC, and the bucket with its state");

    trial.account.set_faults([]).unwrap();
    let commands = ran.stderr.split_once("and then run:\n").unwrap().1;
    Ran::of(isolate(&mut Command::new("sh"), NOWHERE).args(["-ec", commands])).exits(0);
    assert_eq!(trial.account.resources().unwrap().len(), 0);
}
