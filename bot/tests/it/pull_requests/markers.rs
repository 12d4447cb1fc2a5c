//! What an earlier version left on GitHub must keep its meaning.

use carina_bot::event::CheckSubject;
use carina_bot::forge::{Comment, CommentId, Issue, IssueNumber, IssueText, PullNumber};
use carina_bot::markers::{AppliedStamp, CommentKey, Content, PlanStamp, is_final};
use carina_bot::render::DriftKey;
use carina_bot::repo::{ObjectId, StackPath};
use carina_core::backend::StateLocation;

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
    ];
    let stored = stored();
    for (line, key) in stored.comment_keys.iter().zip(&keys) {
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
