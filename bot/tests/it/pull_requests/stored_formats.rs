//! Records that an earlier version wrote must stay readable.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use carina_bot::cloud::Cloud;
use carina_bot::conflicts::Conflict;
use carina_bot::finding::{Level, Source};
use carina_bot::forge::{PullNumber, RepoName};
use carina_bot::gate::Blocker;
use carina_bot::problem::Problem;
use carina_bot::records::{
    Announced, ApplyState, Cursor, Delivery, HistoryEntry, PendingApply, PullPlans, Records, ReplyTo, StackStatus,
    StateEdit, Topic,
};
use carina_bot::repo::StackPath;
use carina_bot::stored::Storable;
use carina_core::apply::{Operation, Outcome, Status};
use carina_core::backend::StateLocation;
use carina_core::plan::{Action, DeleteReason, Effect, Import, ReplaceOrder, ReplaceReason, TemporaryName, Uncovered};
use carina_lang::{Address, AttrPath, Reason, S3Config, Step};
use serde_json::{Value as Json, json};

use super::world::*;

const FIXTURES: &str = "tests/fixtures/records-1";
/// Records from many pull requests, by kind, which between them have most of what a record can hold.
const VARIED: &str = "tests/fixtures/records-1-varied";
/// What version 1 has gained since its first release.
const OPTIONAL: &str = "tests/fixtures/records-1-optional";

pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

pub fn all_records(world: &World) -> Vec<String> {
    files_below(&world.in_bucket("carina-bot")).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

#[tokio::test]
async fn version_1_of_each_record_is_read() {
    let (folder, fixtures) = (tempfile::tempdir().unwrap(), Path::new(FIXTURES));
    for file in files_below(fixtures) {
        let copy = folder.path().join("s3/state/carina-bot").join(file.strip_prefix(fixtures).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(&file, copy).unwrap();
    }
    let cloud = Cloud::open(Some(folder.path()), carina_bot::cloud::catalog()).unwrap();
    let (bucket, key) = ("state".to_owned(), "app.json".to_owned());
    let state = S3Config {
        bucket: bucket.clone(),
        key: key.clone(),
        region: None,
        encryption: Default::default(),
        auto_create: false,
    };
    let store = Records::new(std::sync::Arc::new(cloud), None).store(&state).await.unwrap();
    let (repo, location) = (RepoName::try_from(REPO.to_owned()).unwrap(), StateLocation::S3 { bucket, key });

    assert!(store.cursor(&repo).await.unwrap().is_some());
    assert_eq!(store.status(&location).await.unwrap().hold.unwrap().pull, PullNumber(2));
    let plans = store.pull_plans(&repo, PullNumber(2)).await.unwrap().records.remove(0);
    assert_eq!(plans.state.accepted().unwrap().plan.summary().create, 1);
    let pending = store.pending_applies(&repo).await.unwrap().records.remove(0);
    assert_eq!(pending.authorizations.len(), 1);
    assert!(matches!(pending.state.blockers(), [Blocker::Held(_)]));
    assert!(store.history(&location, &Default::default(), 1, 1).await.unwrap().entries[0].before_merge);
}

fn again<T: Storable>(stored: &Json) -> Json {
    json!(T::from_stored(serde_json::from_value(stored.clone()).unwrap()).to_stored())
}

/// One fixture packs every part of an outcome into one, which no release writes: it is failed, blocked and dropped at
/// once. Each of those three must go through the model by itself, and the whole through the stored form.
fn pending_apply_again(stored: &Json) -> Json {
    let outcome = &stored["outcome"];
    if outcome["ending"] != "failed" || outcome["obstacles"] == json!([]) {
        return again::<PendingApply>(stored);
    }
    let (gone, blockers) = outcome["obstacles"].as_array().unwrap().split_last().unwrap();
    for (ending, obstacles, problems, offer) in [
        ("failed", json!([]), &outcome["problems"], &Json::Null),
        ("waiting", json!(blockers), &json!([]), &outcome["offer"]),
        ("waiting", json!([gone]), &json!([]), &Json::Null),
    ] {
        let mut part = stored.clone();
        part["outcome"] = json!({
            "ending": ending, "obstacles": obstacles, "problems": problems, "offer": offer,
            "commit": outcome["commit"], "shown": outcome["shown"],
        });
        assert_eq!(again::<PendingApply>(&part), part);
    }
    json!(serde_json::from_value::<<PendingApply as Storable>::Stored>(stored.clone()).unwrap())
}

/// A field that was renamed could otherwise be read as absent, with no error.
#[test]
fn version_1_of_each_record_loses_nothing_when_it_is_written_again() {
    for (folder, count) in [(FIXTURES, 7), (VARIED, 8)] {
        let files = files_below(Path::new(folder));
        assert_eq!(files.len(), count);
        for file in files {
            let stored = serde_json::from_slice::<Json>(&std::fs::read(&file).unwrap()).unwrap()["record"].take();
            let written = match file.strip_prefix(folder).unwrap() {
                key if key.starts_with("branches") => again::<Cursor>(&stored),
                key if key.starts_with("reviews") => again::<PullPlans>(&stored),
                key if key.starts_with("runs") => pending_apply_again(&stored),
                key if key.ends_with("ledger.json") => again::<StackStatus>(&stored),
                _ => again::<HistoryEntry>(&stored),
            };
            assert_eq!(written, stored, "{}", file.display());
        }
    }
}

#[test]
fn version_1_of_a_review_keeps_what_its_comment_shows() {
    let file = std::fs::read(Path::new(OPTIONAL).join("review-shown.json")).unwrap();
    let stored = serde_json::from_slice::<Json>(&file).unwrap()["record"].take();
    assert!(stored["shown"].is_string() && again::<PullPlans>(&stored) == stored);
}

#[test]
fn version_1_of_what_notifications_store_is_read_and_written_alike() {
    fn read<T: Storable>(name: &str) -> T {
        let file = std::fs::read(format!("tests/fixtures/records-1-notifications/{name}.json")).unwrap();
        let stored = serde_json::from_slice::<Json>(&file).unwrap()["record"].take();
        assert_eq!(again::<T>(&stored), stored, "{name}");
        T::from_stored(serde_json::from_value(stored).unwrap())
    }
    // The ID is a part of the key, and of what marks it as sent.
    assert_eq!(read::<Delivery>("delivery").id().to_string(), "fcb6c0707eabda8dca002344e256e800");
    assert_eq!(read::<Announced>("announced").drifts, 3);
    assert_eq!(read::<PendingApply>("pending").round, 2);
}

/// Version 1 has a pending apply's state in its list of obstacles.
fn obstacle_of(state: ApplyState) -> Json {
    let file = files_below(&Path::new(FIXTURES).join("runs")).remove(0);
    let stored = serde_json::from_slice::<Json>(&std::fs::read(file).unwrap()).unwrap()["record"].take();
    let pending = PendingApply { state, ..PendingApply::from_stored(serde_json::from_value(stored).unwrap()) };
    let written = json!(pending.to_stored());
    assert_eq!(again::<PendingApply>(&written), written);
    assert_eq!(written["outcome"]["ending"], "waiting");
    written["outcome"]["obstacles"][0].clone()
}

fn both_ways<T: Storable>(values: impl IntoIterator<Item = T>) -> Json {
    let written = json!(Vec::from_iter(values).to_stored());
    assert_eq!(again::<Vec<T>>(&written), written);
    written
}

#[test]
fn version_1_keeps_its_words_for_findings_and_notifications() {
    let written = json!({
        "levels": both_ways([Level::Deny, Level::Confirm, Level::Warn]),
        "sources": both_ways([Source::BuiltIn, Source::Repository, Source::Operator]),
        "topics": both_ways([Topic::Applied, Topic::Failed, Topic::Waiting, Topic::Drifted]),
    });
    let stored = std::fs::read("tests/fixtures/record-parts-1-words.json").unwrap();
    assert_eq!(written, serde_json::from_slice::<Json>(&stored).unwrap());
}

#[test]
fn version_1_of_a_history_entry_keeps_what_aws_stored_otherwise() {
    let file = std::fs::read(Path::new(OPTIONAL).join("history-stored-otherwise.json")).unwrap();
    let stored = serde_json::from_slice::<Json>(&file).unwrap()["record"].take();
    assert!(stored["steps"][0]["stored_otherwise"].is_array());
    assert_eq!(again::<HistoryEntry>(&stored), stored);
}

#[test]
fn version_1_of_what_records_seldom_hold_is_written_and_read_alike() {
    let text = str::to_owned;
    let commit = || "a".repeat(40).try_into().unwrap();
    let address = Address { ty: serde_json::from_value(json!("awscc.sqs.Queue")).unwrap(), name: text("jobs").into() };
    let path = AttrPath(vec![Step::Key(text("tags")), Step::Index(0)]);
    let temporary_name = Some(TemporaryName { attribute: text("queue_name"), renamed_back: true });
    let written = json!({
            "unknowns": both_ways([
                Reason::LoopElement { name: text("each"), collection: text("net.blocks") },
                Reason::Withheld { source: text("env('TOKEN')") },
            ]),
            "actions": both_ways([Action::Create { vanished: true }, Action::Read, Action::Record]),
            "replace_reasons": both_ways([ReplaceReason::Immutable, ReplaceReason::Dependency]),
            "replace_orders": both_ways([ReplaceOrder::CreateFirst { temporary_name }]),
            "delete_reasons": both_ways([DeleteReason::Deposed, DeleteReason::Destroy]),
            "imports": both_ways([Import::StateBucket]),
            "effects": both_ways([Effect::MayNeedReplacing]),
            "operations": both_ways([Operation::Read]),
            "outcomes": both_ways([Outcome::Unsettled { detail: text("it is still running") }]),
            "statuses": both_ways([Status::Declined, Status::Interrupted]),
            "uncovered": both_ways([Uncovered::Directive { address, path }, Uncovered::Export { name: text("id") }]),
            "obstacles": [
     obstacle_of(ApplyState::blocked(commit(), vec![Blocker::Follows(StackPath::new(Path::new("network")))], None)), obstacle_of(ApplyState::Dropped { commit: commit() }),
    ],
            "replies": both_ways([ReplyTo::OtherJob(uuid::Uuid::from_u128(1))]),
            "problems": both_ways([
                Problem::SharedState { with: StackPath::new(Path::new("copy")) },
                Problem::NotMigrated { from: StateLocation::Local { path: "app/carina.state.json".into() } },
                Problem::NoLongerAStack,
            ]),
        });
    let stored = std::fs::read("tests/fixtures/record-parts-1.json").unwrap();
    assert_eq!(written, serde_json::from_slice::<Json>(&stored).unwrap());
}

#[test]
fn the_optional_parts_of_version_1_are_read_and_written_alike() {
    let read = |name: &str| {
        let file = Path::new(OPTIONAL).join(format!("runs/{name}.json"));
        let stored = serde_json::from_slice::<Json>(&std::fs::read(file).unwrap()).unwrap()["record"].take();
        assert_eq!(again::<PendingApply>(&stored), stored, "{name}");
        PendingApply::from_stored(serde_json::from_value(stored).unwrap())
    };
    let put_off = read("put-off");
    let ApplyState::PutOff { deletes, waits_for, kept_by, .. } = &put_off.state else { panic!("{put_off:?}") };
    assert_eq!(format!("{} {} {}", deletes[0].name, waits_for[0], kept_by[0]), "audit web batch");
    assert!(matches!(
        put_off.work.state_edits[..],
        [StateEdit::Imported { .. }, StateEdit::Moved { .. }, StateEdit::Forgotten { .. }]
    ));

    let conflicts = read("conflicts");
    let clashes = conflicts.state.blockers().iter().filter_map(|blocker| match blocker {
        Blocker::Conflict(Conflict::Object { clash, .. }) => Some(*clash),
        _ => None,
    });
    assert_eq!(BTreeSet::from_iter(clashes).len(), 8);
    assert!(matches!(conflicts.state.blockers().last(), Some(Blocker::Conflict(Conflict::SecretExport { .. }))));
    let replaced = &conflicts.authorizations[0].plan.changes[0];
    assert!(replaced.creation.is_some() && replaced.creation == conflicts.replace[0].creation);
}

#[test]
fn what_guardrails_add_to_version_1_is_read_and_written_alike() {
    fn read<T: Storable>(name: &str) -> T {
        let file = Path::new("tests/fixtures/records-1-guardrails").join(name);
        let stored = serde_json::from_slice::<Json>(&std::fs::read(file).unwrap()).unwrap()["record"].take();
        assert_eq!(again::<T>(&stored), stored, "{name}");
        T::from_stored(serde_json::from_value(stored).unwrap())
    }
    let plans: PullPlans = read("review.json");
    assert_eq!((plans.findings.len(), plans.accepted_findings[0].acceptance.reason.as_str()), (2, "agreed"));
    let pending: PendingApply = read("pending.json");
    assert!(matches!(
        pending.state.blockers(),
        [Blocker::Findings(_), Blocker::After(_), Blocker::Manual, Blocker::Frozen(_)]
    ));
    assert!(pending.authorizations[0].is_released && pending.authorizations[0].freeze_overriders.len() == 1);
    assert_eq!(read::<PendingApply>("drift.json").trigger.to_string(), "drift-7");
    let entry: HistoryEntry = read("history.json");
    assert!(entry.accepted_findings[0].acceptance.is_some() && entry.freeze_overriders.len() == 1);
}

#[test]
fn a_folder_is_claimed_by_an_empty_object_that_has_the_repositorys_id_in_its_key() {
    let claims = |root: &Path| {
        let mut files = files_below(&root.join("branches"));
        files.retain(|file| !file.ends_with("cursor.json"));
        Vec::from_iter(
            files.iter().map(|file| (file.strip_prefix(root).unwrap().to_owned(), std::fs::read(file).unwrap())),
        )
    };
    assert_eq!(claims(&one_stack().in_bucket("carina-bot")), claims(Path::new(OPTIONAL)));
}

#[test]
fn a_record_of_a_later_version_is_neither_believed_nor_overwritten() {
    let world = one_stack();
    let pull = world.open(&set_a("2"));
    let file = files_below(&world.in_bucket("carina-bot/reviews")).remove(0);
    let later = r#"{"format_version":2,"laid_out":"otherwise"}"#;
    std::fs::write(&file, later).unwrap();
    world.ask(&pull, "writer", "/carina plan");
    assert_says(&pull.plan(), &["could not be recorded", "upgrade carina-bot"]);
    world.merge(&pull);
    assert_says(&format!("{:?}", pull.bot_comments()), &["a reviewed plan cannot be read", "1 stack waiting"]);
    assert_omits(&format!("{:?}", pull.bot_comments()), &["delete it"]);
    assert_eq!(world.writes(), NOTHING);
    assert_eq!(std::fs::read_to_string(file).unwrap(), later);
}

#[test]
fn a_plan_with_most_kinds_of_change_is_applied_from_its_record() {
    let network = |cidr: &str| {
        format!(
            "let vpc = awscc.ec2.Vpc {{ cidr_block = '{cidr}'  enable_dns_support = true }}
             let routes = awscc.ec2.RouteTable {{ vpc_id = vpc.vpc_id }}
             exports {{ id = vpc.vpc_id  ratio = 0.5 }}\n"
        )
    };
    let before = [&network("10.0.0.0/16"), &log_group("audit"), &parameter("old", "1"), &parameter("kept", "1")];
    let world = World::with(&[("app", &(before.map(String::as_str).concat() + &parameter("a", "1")))]);
    let found = json!({ "LogGroupName": "found" });
    world.sandbox().plant("eu-west-1", "AWS::Logs::LogGroup", found).unwrap();
    let more = "let new = awscc.ssm.Parameter { name = 'old'  type = 'String'  value = '1'  directives { prevent_destroy = true } }
        moved { from = awscc.ssm.Parameter 'old'  to = awscc.ssm.Parameter 'new' }
        removed { from = awscc.ssm.Parameter 'kept' }
        import { to = awscc.logs.LogGroup 'found'  id = 'found' }
        let logs = awscc.logs.LogGroup { log_group_name_prefix = 'app-'  retention_in_days = 30 }
        let mail = awscc.ec2.Eip { domain = 'vpc' }
        let ready = wait mail { until = mail.domain == 'vpc'  timeout = 20min }
        let each = for block in vpc.cidr_block_associations { awscc.ssm.Parameter { type = 'String'  value = block } }\n";
    let values = computed("hidden", "secret('hush-hush')") + &computed("address", "\"at ${ready.public_ip}\"");
    let pull = world.open(&set_a("2"));
    let after = [&network("10.1.0.0/16"), more, &values, &log_group("found"), &parameter("a", "1")].concat();
    pull.push_as("second-reviewer", &stack("app", &after));
    world.deliver();
    pull.comment("writer", "/carina plan app --replace a");
    world.deliver();
    assert_says(&pull.plan(), &["to replace", "to import", "to move"]);
    pull.approve("reviewer");
    world.merge(&pull);
    assert_says(&world.ask(&pull, "writer", "/carina apply --allow-destroy"), &["1 stack applied"]);
    assert_omits(&all_records(&world).concat(), &["hush"]);
}

#[test]
fn version_1_of_what_is_only_shown_loses_nothing_either() {
    let check = |name: &str, again: fn(&Json) -> Json| {
        let file = std::fs::read(format!("tests/fixtures/records-1-display/{name}.json")).unwrap();
        let stored = serde_json::from_slice::<Json>(&file).unwrap()["record"].take();
        assert_eq!(again(&stored), stored, "{name}");
    };
    check("stacks", again::<carina_bot::records::StackList>);
    check("removals", again::<carina_bot::records::Removals>);
    check("resources", again::<carina_bot::records::Inventory>);
    check("drift", again::<carina_bot::records::DriftNote>);
    check("progress", again::<carina_bot::records::ProgressNote>);
    check("plan", again::<carina_bot::records::FullPlan>);
    check("history-of-the-command-line", again::<HistoryEntry>);
}
