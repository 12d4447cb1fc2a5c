//! Values and their differences, as lines of text.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use carina_core::plan::{Action, AttrDiff, Change, Object, PlanValue};
use carina_lang::{AttrPath, FileChange, Step, changed_files};
use carina_schema::object;
use similar::{Algorithm, DiffTag};

use super::text::one_line;
use crate::inline::{inline_text, inline_value, quoted};
use crate::json_text::json_in;

/// Longer values are taken apart, so that what changes in them can be found.
const SHORT_VALUE: usize = 72;
const LONG_VALUE: usize = 2 * SHORT_VALUE;
const CONTEXT_CHARS: usize = 24;
const NAMED_FILES: usize = 50;
/// After this, the rest of a text counts as rewritten.
const PATIENCE: Duration = Duration::from_secs(1);
/// Comparing two texts takes time in line with the square of the lines that differ. So a part counts as rewritten at once
/// if it grows or shrinks by more lines than this, and to many times its size.
const MANY_LINES: usize = 500;
/// The fields by which an element of a list is known again after an edit, in either spelling.
const LABELS: [&str; 7] = ["name", "key", "sid", "id", "policy_name", "device_name", "attribute_name"];

/// One line below a resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// `+`, `-` or `!`.
    pub sign: char,
    pub path: String,
    pub value: String,
    /// The position of the diff that it comes from.
    pub diff: Option<usize>,
    /// Where the new value starts in `value`, if an old one gives way to an Unknown.
    pub unknown_at: Option<usize>,
}

/// What a change sets or alters. Nothing invisible is left in the lines.
pub fn change_lines(change: &Change) -> Vec<Line> {
    let mut lines = Lines { lines: Vec::new(), diff: None };
    if let (Action::Create { .. } | Action::Read, Some(after)) = (&change.action, &change.after) {
        for (name, value) in after {
            let path = AttrPath(vec![Step::Key(name.clone())]);
            if !is_manifest(change, &path) || !lines.files(None, Some(value)) {
                lines.value('+', &path, value);
            }
        }
    }
    for (position, diff) in change.diffs.iter().enumerate() {
        lines.diff = Some(position);
        if is_manifest(change, &diff.path) && lines.files(diff.before.as_ref(), diff.after.as_ref()) {
            continue;
        }
        let first = lines.lines.len();
        lines.difference(&diff.path, diff.before.as_ref(), diff.after.as_ref());
        if diff.after.is_some() && !is_written(change, &diff.path) {
            lines.lines[first..].iter_mut().for_each(|line| line.value.push_str(" (the default)"));
        }
    }
    lines.diff = None;
    for path in &change.sent_again {
        lines.push('!', path, "(unchanged, and sent again)");
    }
    for AttrDiff { path, before, after, .. } in &change.directives {
        let path = AttrPath([&[Step::Key("directives".to_owned())], path.0.as_slice()].concat());
        lines.difference(&path, before.as_ref(), after.as_ref());
    }
    lines.lines
}

fn is_manifest(change: &Change, path: &AttrPath) -> bool {
    object::is_object(&change.address.ty) && matches!(path.0.as_slice(), [Step::Key(name)] if name == object::MANIFEST)
}

fn is_written(change: &Change, path: &AttrPath) -> bool {
    let (Some(after), [Step::Key(name), rest @ ..]) = (&change.after, path.0.as_slice()) else { return true };
    after.get(name).is_some_and(|value| value.at(rest).is_some())
}

/// `name is "a" in AWS and "b" in the files`, for a difference that the plan may not be able to explain.
pub fn both_values(diff: &AttrDiff) -> String {
    let (held, written) = sides(diff);
    format!("{} is {held} in AWS and {written} in the files", one_line(&diff.path.to_string(), LONG_VALUE))
}

/// For [`carina_core::apply::TaskResult::stored_otherwise`].
pub fn sent_and_stored(diff: &AttrDiff) -> String {
    let (sent, stored) = sides(diff);
    let ending = if diff.after.is_some() { format!("stored as {stored}") } else { "AWS does not show it".to_owned() };
    format!("{} was sent as {sent} and {ending}", one_line(&diff.path.to_string(), LONG_VALUE))
}

fn sides(diff: &AttrDiff) -> (String, String) {
    let [before, after] =
        [&diff.before, &diff.after].map(|side| side.as_ref().map_or("not set".to_owned(), inline_value));
    let is_long = before.len().max(after.len()) > SHORT_VALUE;
    let (before, after) = if is_long { without_shared_ends(&before, &after) } else { (before, after) };
    (one_line(&before, LONG_VALUE), one_line(&after, LONG_VALUE))
}

pub fn difference_lines(name: &str, before: Option<&PlanValue>, after: Option<&PlanValue>) -> Vec<Line> {
    let mut lines = Lines { lines: Vec::new(), diff: None };
    lines.difference(&AttrPath(vec![Step::Key(name.to_owned())]), before, after);
    lines.lines
}

struct Lines {
    lines: Vec<Line>,
    diff: Option<usize>,
}

impl Lines {
    fn push(&mut self, sign: char, path: &AttrPath, value: &str) {
        let (path, value) = (one_line(&path.to_string(), usize::MAX), one_line(value, usize::MAX));
        self.lines.push(Line { sign, path, value, diff: self.diff, unknown_at: None });
    }

    /// One line of a text, by its number.
    fn push_line(&mut self, sign: char, path: &AttrPath, index: usize, text: &str) {
        let (path, value) =
            (one_line(&format!("{path}:{}", index + 1), usize::MAX), one_line(&quoted(text), usize::MAX));
        self.lines.push(Line { sign, path, value, diff: self.diff, unknown_at: None });
    }

    /// Names the files in which two manifests differ. `false` if one of them is not known.
    fn files(&mut self, before: Option<&PlanValue>, after: Option<&PlanValue>) -> bool {
        let [Some(before), Some(after)] = [before, after].map(|side| match side {
            Some(PlanValue::String(manifest)) => Some(manifest.as_str()),
            side => side.is_none().then_some(""),
        }) else {
            return false;
        };
        let mut changed = Vec::from_iter(changed_files(before, after));
        // A new dependency's thousand files must not hide the one that was edited.
        changed.sort_by_key(|(name, change)| {
            (matches!(change, FileChange::Added | FileChange::Removed), name.matches('/').count())
        });
        let path = AttrPath(vec![Step::Key("file".to_owned())]);
        for (name, change) in changed.iter().take(NAMED_FILES) {
            let (sign, what) = match change {
                FileChange::Added => ('+', "added"),
                FileChange::Edited => ('!', "changed"),
                FileChange::MadeExecutable => ('!', "now executable"),
                FileChange::NoLongerExecutable => ('!', "no longer executable"),
                FileChange::Removed => ('-', "removed"),
            };
            let name = inline_value(&PlanValue::String(one_line(name, LONG_VALUE)));
            self.push(sign, &path, &format!("{name} ({what})"));
        }
        if changed.len() > NAMED_FILES {
            self.push('!', &path, &format!("(and {} more)", changed.len() - NAMED_FILES));
        }
        true
    }

    fn object(&mut self, sign: char, path: &AttrPath, fields: &Object) {
        for (key, value) in fields {
            self.value(sign, &below(path, Step::Key(key.clone())), value);
        }
    }

    fn value(&mut self, sign: char, path: &AttrPath, value: &PlanValue) {
        // Writing out a long map or list at each of its levels would take time in line with its depth squared.
        let is_long =
            matches!(value, PlanValue::Map(_) | PlanValue::List(_)) && room_after(value, SHORT_VALUE).is_none();
        let text = if is_long { String::new() } else { inline_value(value) };
        match value {
            _ if !is_long && text.len() <= SHORT_VALUE => self.push(sign, path, &text),
            PlanValue::Map(fields) => self.object(sign, path, fields),
            PlanValue::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.value(sign, &below(path, Step::Index(index)), item);
                }
            }
            _ => match (json_in(value).filter(|_| text.len() > LONG_VALUE), text_of(value)) {
                (Some(document), _) => self.value(sign, path, &document),
                (_, Some(text)) if text.trim_end().contains('\n') => {
                    text.split_terminator('\n').enumerate().for_each(|(at, line)| self.push_line(sign, path, at, line));
                }
                _ => self.push(sign, path, &text),
            },
        }
    }

    fn difference(&mut self, path: &AttrPath, before: Option<&PlanValue>, after: Option<&PlanValue>) {
        let (before, after) = match (before, after) {
            (Some(before), Some(after)) => (before, after),
            (Some(before), None) => return self.value('-', path, before),
            (None, Some(after)) => return self.value('+', path, after),
            (None, None) => return,
        };
        let (old, new) = (inline_value(before), inline_value(after));
        let count = self.lines.len();
        if old.len() + new.len() > SHORT_VALUE || matches!((before, after), (PlanValue::Map(_), PlanValue::Map(_))) {
            self.parts(path, before, after);
        }
        if self.lines.len() > count {
            return;
        }
        if text_of(before).and(text_of(after)).is_some() && old.len().max(new.len()) > LONG_VALUE {
            let (old, new) = without_shared_ends(&old, &new);
            self.push('-', path, &old);
            return self.push('+', path, &new);
        }
        self.push('!', path, &format!("{old} -> {new}"));
        if let (PlanValue::Unknown(_), Some(line)) = (after, self.lines.last_mut()) {
            line.unknown_at = Some(line.value.len() - one_line(&new, usize::MAX).len());
        }
    }

    /// Adds nothing if the two cannot be taken apart, or differ only in order or layout.
    fn parts(&mut self, path: &AttrPath, before: &PlanValue, after: &PlanValue) {
        let documents = (json_in(before), json_in(after));
        match (documents.0.as_ref().unwrap_or(before), documents.1.as_ref().unwrap_or(after)) {
            (PlanValue::List(before), PlanValue::List(after)) => self.lists(path, before, after),
            (PlanValue::Map(before), PlanValue::Map(after)) => {
                let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
                for key in keys.into_iter().filter(|key| before.get(*key) != after.get(*key)) {
                    self.difference(&below(path, Step::Key(key.clone())), before.get(key), after.get(key));
                }
            }
            _ => {
                let texts = text_of(before).zip(text_of(after));
                if let Some((old, new)) = texts.filter(|(old, new)| old.contains('\n') || new.contains('\n')) {
                    self.texts(path, &old, &new);
                }
            }
        }
    }

    fn texts(&mut self, path: &AttrPath, old: &str, new: &str) {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.split('\n')));
        for (removed, added) in edits(&old, &new) {
            removed.for_each(|index| self.push_line('-', path, index, old[index]));
            added.for_each(|index| self.push_line('+', path, index, new[index]));
        }
    }

    /// Shows the elements that only one side has. Two are taken for one that was edited if they have one label, or no
    /// label and one position, or are all that is left.
    fn lists(&mut self, path: &AttrPath, before: &[PlanValue], after: &[PlanValue]) {
        let (removed, mut added) = (only_in(before, after), only_in(after, before));
        let identity = |items: &[PlanValue], index: usize| label(&items[index]).ok_or(index);
        let records = removed.iter().rev().filter(|old| matches!(before[**old], PlanValue::Map(_)));
        let mut candidates: HashMap<_, _> = records.map(|old| (identity(before, *old), *old)).collect();
        let (mut removed, mut edited) = (BTreeSet::from_iter(removed), Vec::new());
        added.retain(|new| {
            let Some(old) = candidates.remove(&identity(after, *new)) else { return true };
            removed.remove(&old);
            edited.push((old, *new));
            false
        });
        if removed.len() == 1 && added.len() == 1 {
            edited.extend(removed.pop_first().zip(added.pop()));
        }
        for (old, new) in edited {
            self.difference(&below(path, Step::Index(new)), before.get(old), after.get(new));
        }
        for (sign, positions, items) in [('-', Vec::from_iter(removed), before), ('+', added, after)] {
            for index in positions {
                self.value(sign, &below(path, Step::Index(index)), &items[index]);
            }
        }
    }
}

/// What is at most left of `room` once the value is written on one line. It looks no further than that.
fn room_after(value: &PlanValue, room: usize) -> Option<usize> {
    let room = room.checked_sub(1)?;
    match value {
        PlanValue::String(text) => room.checked_sub(text.len()),
        PlanValue::Unknown(_) => room.checked_sub(inline_text(value).len().saturating_sub(1)),
        PlanValue::List(items) => items.iter().try_fold(room, |room, item| room_after(item, room)),
        PlanValue::Map(fields) => {
            fields.iter().try_fold(room, |room, (key, field)| room_after(field, room.checked_sub(key.len())?))
        }
        _ => Some(room),
    }
}

/// The lines that are removed, each run with those that are added in its place.
fn edits(old: &[&str], new: &[&str]) -> Vec<(Range<usize>, Range<usize>)> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (removed, added) = (start..old.len() - end, start..new.len() - end);
    if removed.len().max(added.len()) > 4 * removed.len().min(added.len()) + MANY_LINES {
        return vec![(removed, added)];
    }
    let steps = similar::capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(Instant::now() + PATIENCE));
    let steps = steps.iter().map(|step| step.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal);
    steps.map(|(_, removed, added)| (removed, added)).collect()
}

/// A string, also one that is only partly known.
fn text_of(value: &PlanValue) -> Option<String> {
    match value {
        PlanValue::String(text) => Some(text.clone()),
        PlanValue::Unknown(unknown) if unknown.parts().len() > 1 => Some(inline_text(value)),
        _ => None,
    }
}

fn label(element: &PlanValue) -> Option<String> {
    let PlanValue::Map(fields) = element else { return None };
    let named = |label: &&str| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(label));
    LABELS.iter().find_map(named).and_then(|(_, value)| text_of(value))
}

fn below(path: &AttrPath, step: Step) -> AttrPath {
    AttrPath(path.0.iter().cloned().chain([step]).collect())
}

/// The positions of the items that `other` lacks. Secrets are told apart by their digests.
fn only_in(items: &[PlanValue], other: &[PlanValue]) -> Vec<usize> {
    let key = |item| serde_json::to_string::<PlanValue>(item).unwrap_or_default();
    let mut unmatched: HashMap<String, usize> = HashMap::new();
    for item in other {
        *unmatched.entry(key(item)).or_default() += 1;
    }
    let mut is_matched =
        |item| unmatched.get_mut(&key(item)).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    (0..items.len()).filter(|index| !is_matched(&items[*index])).collect()
}

fn without_shared_ends(old: &str, new: &str) -> (String, String) {
    let (old, new): (Vec<char>, Vec<char>) = (old.chars().collect(), new.chars().collect());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (start, end) = (start.saturating_sub(CONTEXT_CHARS), end.saturating_sub(CONTEXT_CHARS));
    let middle = |chars: &[char]| {
        let dots = |cut| if cut > 0 { "…" } else { "" };
        format!("{}{}{}", dots(start), String::from_iter(&chars[start..chars.len() - end]), dots(end))
    };
    (middle(&old), middle(&new))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_grows_many_times_over_is_rewritten_and_far_apart_edits_are_found() {
        let grown = [&["top"][..], &["a", "b"].repeat(10_000)[..], &["end"][..]].concat();
        assert_eq!(edits(&["top", "b", "a", "end"], &grown), [(1..3, 1..20_001)]);
        let lines = Vec::from_iter((0..5000).map(|number| number.to_string()));
        let old = Vec::from_iter(lines.iter().map(String::as_str));
        let mut new = old.clone();
        (new[1], new[4998]) = ("x", "y");
        assert_eq!(edits(&old, &new), [(1..2, 1..2), (4998..4999, 4998..4999)]);
    }
}
