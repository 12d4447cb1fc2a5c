//! What an earlier version left on GitHub must keep its meaning.

use carina_bot::event::CheckSubject;
use carina_bot::forge::{Comment, CommentId, Issue, IssueNumber, IssueText, PullNumber};
use carina_bot::markers::{AppliedStamp, CommentKey, Content, PlanStamp, is_final};
use carina_bot::render::{DriftKey, last_comment_before, with_last_comment};
use carina_bot::repo::{ObjectId, StackPath};
use carina_core::backend::StateLocation;

use super::world::{World, assert_says, log_group, parameter, stack};

const DIGEST: &str = "0fce4faa15d9f833";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    comment_keys: [String; 7],
    plan_stamps: [String; 4],
    pending: String,
    drift_key: String,
    external_ids: [String; 3],
    buttons: [String; 2],
}

fn stored() -> Stored {
    serde_json::from_str(include_str!("../../fixtures/github-1.json")).unwrap()
}

/// The forms that came after the first release.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Later {
    unreadable_key: String,
    edited_after: String,
    trailer: String,
}

fn later() -> Later {
    serde_json::from_str(include_str!("../../fixtures/github-1-later.json")).unwrap()
}

fn commit() -> ObjectId {
    "50378c32250daed5961c65f62ce791fe22ab1a26".to_owned().try_into().unwrap()
}

fn comment(first: &str, second: &str) -> Comment {
    Comment { id: CommentId(1), is_ours: true, body: format!("{first}\n{second}\nText"), url: None, updated_at: None }
}

#[test]
fn each_comment_is_found_by_its_own_key_alone() {
    let keys = [
        CommentKey::Plan,
        CommentKey::Answer(CommentId(42)),
        CommentKey::Applied(commit()),
        CommentKey::OtherJob("9a9e17c3-375f-4393-8421-a3c9842ee1e2".parse().unwrap()),
        CommentKey::NotQueued(commit()),
        CommentKey::Closed(commit()),
        CommentKey::AbandonedStates(commit()),
        CommentKey::UnreadableReviews(commit()),
    ];
    let stored = stored();
    for (line, key) in stored.comment_keys.iter().chain([&later().unreadable_key]).zip(&keys) {
        assert_eq!(Vec::from_iter(keys.iter().filter(|key| key.marks(&comment(line, "")))), [key]);
        assert!(is_final(&comment(line, "")) && !is_final(&comment(line, &stored.pending)));
    }
}

#[test]
fn each_plan_stamp_is_read_and_written_alike() {
    let contents = [
        Content::Plan { digest: DIGEST.to_owned() },
        Content::Preview { last_comment: Some(CommentId(42)) },
        Content::Preview { last_comment: None },
        Content::Notice,
    ];
    let stored = stored();
    let read = |line: &str| PlanStamp::among(&[comment(&stored.comment_keys[0], line)]).unwrap();
    for (line, content) in stored.plan_stamps.iter().zip(contents) {
        assert_eq!(read(line), PlanStamp { head: commit(), content });
        assert_eq!(read(line).to_string(), *line);
    }
    assert_eq!(read(&stored.plan_stamps[0].replace("plan", "later")).content, Content::Notice);
}

#[test]
fn each_check_is_read_and_written_alike() {
    let subjects = [
        CheckSubject::Pull(PullNumber(7)),
        CheckSubject::MergeGroup { base: commit() },
        CheckSubject::Apply { token: DIGEST.to_owned() },
    ];
    for (id, subject) in stored().external_ids.iter().zip(subjects) {
        assert_eq!(subject.to_string(), *id);
        assert_eq!(CheckSubject::parse(id), Some(subject));
    }
    assert_eq!(CheckSubject::parse("later:7"), None);
    assert_eq!(stored().buttons, [CheckSubject::APPLY_BUTTON, CheckSubject::DESTROY_BUTTON]);
}

#[test]
fn a_result_says_which_stacks_it_applied_whatever_its_words() {
    let stamp = |stacks: &[(&str, bool)]| {
        let mut stamp = AppliedStamp::default();
        for (path, has_worked) in stacks {
            stamp.add(&StackPath::new(path.as_ref()), &commit(), *has_worked);
        }
        stamp
    };
    let line = include_str!("../../fixtures/github-applied-1.txt");
    assert_eq!(stamp(&[("app", true), ("network", false)]).to_string(), format!("\n{line}"));
    let posted = AppliedStamp::on(&Comment { body: format!("Text\n\n{line}"), ..comment("", "") });
    assert!(posted.includes(&stamp(&[("app", true)])));
    assert!(!posted.includes(&stamp(&[("network", true)])) && !posted.includes(&stamp(&[("other", true)])));
    assert!(!AppliedStamp::on(&comment("key", "#### `app`: applied at `50378c3`")).includes(&stamp(&[("app", true)])));
}

#[test]
fn a_drift_issue_is_found_by_its_state() {
    let text = IssueText { title: String::new(), body: stored().drift_key + "\nText" };
    let location = StateLocation::S3 { bucket: "state".to_owned(), key: "app.json".to_owned() };
    assert_eq!(DriftKey::on(&Issue { number: IssueNumber(1), text }), Some(DriftKey::of(&location)));
}

#[test]
fn an_edited_drift_issue_names_the_last_comment_before_the_edit() {
    let text = |body: String| IssueText { title: String::new(), body };
    let edited = format!("{}\n{}\nText", stored().drift_key, later().edited_after);
    assert_eq!(with_last_comment(text(stored().drift_key + "\nText"), Some(CommentId(42))).body, edited);
    assert_eq!(last_comment_before(&Issue { number: IssueNumber(1), text: text(edited) }), Some(CommentId(42)));
}

/// Under another name, whoever had asked an earlier release for a commit could approve it.
#[test]
fn a_commit_of_the_bot_has_the_trailer_that_keeps_whoever_asked_from_approving() {
    let world = World::with(&[("app", &log_group("audit")), ("logs", &parameter("a", "1"))]);
    world.configure("commit_fixes = true\n[[rule]]\napprovals = 1\n");
    world.github.set_app_permission("contents", "write");
    let pull = world.open(&stack("app", "").write("logs/audit.crn", &log_group("audit")));
    world.ask(&pull, "reviewer", "/carina fix");
    let checkout = world.checkout();
    let mut git = std::process::Command::new("git");
    let shown = git.args(["log", "-1", "--format=%(trailers)", &pull.head()]).current_dir(checkout.path()).output();
    assert_eq!(String::from_utf8(shown.unwrap().stdout).unwrap().trim(), later().trailer);

    pull.approve("reviewer");
    world.merge(&pull);
    assert_says(&world.ask(&pull, "reviewer", "/carina apply"), &["needs 1 more approval"]);
}
