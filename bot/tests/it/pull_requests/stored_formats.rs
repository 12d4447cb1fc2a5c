//! Records that an earlier version wrote must stay readable.

use std::path::{Path, PathBuf};

use carina_bot::cloud::Cloud;
use carina_bot::forge::{PullNumber, RepoName};
use carina_bot::records::{ApplyRecord, Cursor, Ending, Ledger, Obstacle, Proposal, Records, Run};
use carina_core::backend::StateLocation;
use carina_lang::S3Config;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::world::*;

const FIXTURES: &str = "tests/fixtures/records-1";

fn files_below(dir: &Path) -> Vec<PathBuf> {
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
    let state = S3Config { bucket: bucket.clone(), key: key.clone(), region: None, encrypt: true, auto_create: false };
    let shelf = Records::new(std::sync::Arc::new(cloud), None).shelf(&state).await.unwrap();
    let (repo, location) = (RepoName::try_from(REPO.to_owned()).unwrap(), StateLocation::S3 { bucket, key });

    assert!(shelf.cursor(&repo).await.unwrap().is_some());
    assert_eq!(shelf.ledger(&location).await.unwrap().hold.unwrap().pull, PullNumber(2));
    let proposal = shelf.proposals(&repo, PullNumber(2)).await.unwrap().remove(0);
    assert_eq!(proposal.accepted.unwrap().plan.summary().create, 1);
    let run = shelf.runs(&repo).await.unwrap().remove(0);
    let outcome = run.outcome.unwrap();
    assert_eq!((run.grants.len(), outcome.ending), (1, Ending::Waiting));
    assert!(matches!(outcome.obstacles[..], [Obstacle::Held(_)]));
    assert!(shelf.history(&location, 1).await.unwrap()[0].before_merge);
}

/// A field that was renamed could otherwise be read as absent, with no error.
#[test]
fn version_1_of_each_record_loses_nothing_when_it_is_written_again() {
    fn again<T: Serialize + DeserializeOwned>(record: &Json) -> Json {
        serde_json::to_value(serde_json::from_value::<T>(record.clone()).unwrap()).unwrap()
    }
    let files = files_below(Path::new(FIXTURES));
    assert_eq!(files.len(), 7);
    for file in files {
        let stored = serde_json::from_slice::<Json>(&std::fs::read(&file).unwrap()).unwrap()["record"].take();
        let written = match file.strip_prefix(FIXTURES).unwrap() {
            key if key.starts_with("branches") => again::<Cursor>(&stored),
            key if key.starts_with("reviews") => again::<Proposal>(&stored),
            key if key.starts_with("runs") => again::<Run>(&stored),
            key if key.ends_with("ledger.json") => again::<Ledger>(&stored),
            _ => again::<ApplyRecord>(&stored),
        };
        assert_eq!(written, stored, "{}", file.display());
    }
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
    pull.merge("maintainer", carina_testkit::github::MergeStyle::Squash);
    world.bot.handle(&world.events()[0]).unwrap_err();
    assert_says(&pull.last_said(), &["could not finish", "upgrade carina-bot"]);
    assert_eq!(world.writes(), NOTHING);
    assert_eq!(std::fs::read_to_string(file).unwrap(), later);
}
