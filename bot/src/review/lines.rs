//! Where the head and the base have a line of the merged tree.
//!
//! What is planned is the merge, which is no commit. If the base has grown above a line, a link or an annotation with
//! the merge's number would point past it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use carina_lang::{FILE_BYTES, Files, Location};
use similar::{Algorithm, DiffOp, DiffTag};

use super::Review;
use crate::engine::blocking;
use crate::problem::Problem;
use crate::repo::{SETTINGS_FILE, Tree};

/// After this, what is left of all files counts as rewritten.
const PATIENCE: Duration = Duration::from_secs(1);

/// Only the files in which the merge differs from the head.
#[derive(Debug, Default)]
pub struct SourceLines(BTreeMap<PathBuf, Sides>);

/// Each is the diff from the merged file to that commit's.
#[derive(Debug)]
struct Sides {
    head: Vec<DiffOp>,
    base: Vec<DiffOp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    Head(u32),
    /// The head lacks it.
    Base(u32),
}

impl SourceLines {
    /// For the files that `review` points at.
    pub async fn of(review: &Review, merged: &Arc<Tree>, head: &Arc<Tree>, base: &Arc<Tree>) -> Self {
        let files = locations(review).map(|location| location.path.as_path()).chain([Path::new(SETTINGS_FILE)]);
        let files = BTreeSet::from_iter(files).into_iter().filter(|file| !merged.shares(head, file));
        let files = Vec::from_iter(files.map(Path::to_owned));
        let (merged, head, base) = (merged.clone(), head.clone(), base.clone());
        let deadline = Instant::now() + PATIENCE;
        let sides = move |file: PathBuf| {
            let text = merged.read(&file, FILE_BYTES).ok()?;
            let diff = |tree: &Tree| diff(&text, &tree.read(&file, FILE_BYTES).unwrap_or_default(), deadline);
            let sides = Sides { head: diff(&head), base: diff(&base) };
            Some((file, sides))
        };
        blocking(move || Self(files.into_iter().filter_map(sides).collect())).await
    }

    pub fn find(&self, location: &Location) -> Line {
        let Some(Sides { head, base }) = self.0.get(&location.path) else { return Line::Head(location.line) };
        match (follow(head, location.line), follow(base, location.line)) {
            (Err(_), Ok(line)) => Line::Base(line),
            (Ok(line) | Err(line), _) => Line::Head(line),
        }
    }

    /// If the head lacks the line, the one before the place where it would be.
    pub fn in_head(&self, path: &Path, line: u32) -> u32 {
        self.0.get(path).map_or(line, |sides| follow(&sides.head, line).unwrap_or_else(|near| near))
    }
}

fn locations(review: &Review) -> impl Iterator<Item = &Location> {
    let problems = review.stacks.iter().flat_map(|stack| stack.outcome.as_ref().err()).flatten();
    let in_plans = review.planned().flat_map(|(_, annotated)| {
        let plan = &annotated.shown;
        let changes = plan.changes.iter().chain(&plan.kept_drift);
        let diffs = changes.clone().flat_map(|change| &change.diffs).map(|diff| &diff.location);
        (changes.map(|change| &change.location).chain(diffs))
            .chain(plan.warnings.iter().map(|warning| &warning.location))
            .chain(annotated.findings.iter().map(|finding| &finding.location))
    });
    let conflicts = review.conflicts.iter().map(|conflict| &conflict.location);
    in_plans.chain(conflicts).flatten().chain(problems.filter_map(Problem::location)).chain(&review.unformatted)
}

fn diff(old: &[u8], new: &[u8], deadline: Instant) -> Vec<DiffOp> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split(|byte| *byte == b'\n')));
    similar::capture_diff_slices_deadline(Algorithm::Patience, &old, &new, Some(deadline))
}

/// The same line on the other side, or else the nearest.
fn follow(diff: &[DiffOp], line: u32) -> Result<u32, u32> {
    let index = line.saturating_sub(1) as usize;
    let number = |count: usize| u32::try_from(count).unwrap_or(u32::MAX).max(1);
    match diff.iter().map(DiffOp::as_tag_tuple).find(|(_, old, _)| old.contains(&index)) {
        Some((DiffTag::Equal, old, new)) => Ok(number(new.start + index - old.start + 1)),
        Some((_, old, new)) => Err(number(new.end.min(new.start + index - old.start + 1))),
        None => Err(line),
    }
}
