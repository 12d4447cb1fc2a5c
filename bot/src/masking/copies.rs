//! Finds any of many secrets in a text, in time that grows with the text and hardly with their number.

use std::collections::{BTreeSet, HashSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

/// A shorter value turns up in other text by chance.
const SHORTEST: usize = 8;
/// For each byte of a text, so many may be compared. Only secrets that repeat themselves come near it.
const EFFORT: usize = 256;

#[derive(Default)]
pub(super) struct Secrets {
    sorted: BTreeSet<Arc<[u8]>>,
    starts: HashSet<[u8; SHORTEST]>,
}

impl Secrets {
    pub fn insert(&mut self, secret: &str) {
        if let Some(start) = secret.as_bytes().first_chunk() {
            self.starts.insert(*start);
            self.sorted.insert(secret.as_bytes().into());
        }
    }

    pub fn include(&mut self, other: &Self) {
        self.starts.extend(&other.starts);
        self.sorted.extend(other.sorted.iter().cloned());
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.sorted.iter().filter_map(|secret| str::from_utf8(secret).ok())
    }

    /// Puts `mask` in the place of each. Secrets that overlap, or of which one holds another, get one mask together.
    pub fn replace(&self, text: &str, mask: &str) -> String {
        self.replace_counting(text, mask, &mut 0)
    }

    fn replace_counting(&self, text: &str, mask: &str, compared: &mut usize) -> String {
        let (mut shown, mut done) = (String::new(), 0);
        let windows = text.as_bytes().array_windows().enumerate().take_while(|_| !self.is_empty());
        for (at, _) in windows.filter(|(_, start)| self.starts.contains(*start)) {
            let rest = &text.as_bytes()[at..];
            // Masking too much is the safe way to give up.
            let found = if *compared > EFFORT * text.len() { Some(rest.len()) } else { self.longest(rest, compared) };
            let Some(length) = found else { continue };
            if at >= done {
                shown.push_str(&text[done..at]);
                shown.push_str(mask);
            }
            done = done.max(at + length);
            if done == text.len() {
                break;
            }
        }
        shown + &text[done..]
    }

    /// The length of the longest secret that `text` starts with. That is the one which sorts just before the text, or
    /// else is a start of what those two have in common.
    fn longest(&self, mut text: &[u8], compared: &mut usize) -> Option<usize> {
        let shared =
            |secret: &[u8], text: &[u8]| secret.iter().zip(text).take_while(|(one, other)| one == other).count();
        let next = self.sorted.range::<[u8], _>((Excluded(text), Unbounded)).next();
        *compared += next.map_or(0, |secret| shared(secret, text));
        while text.len() >= SHORTEST {
            let secret = self.sorted.range::<[u8], _>((Unbounded, Included(text))).next_back()?;
            text = &text[..shared(secret, text)];
            *compared += text.len();
            if text.len() == secret.len() {
                return Some(text.len());
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets<T: AsRef<str>>(all: impl IntoIterator<Item = T>) -> Secrets {
        let mut secrets = Secrets::default();
        all.into_iter().for_each(|secret| secrets.insert(secret.as_ref()));
        secrets
    }

    #[test]
    fn exactly_the_bytes_of_some_secret_are_hidden() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            |length| String::from_iter((0..random.usize(length)).map(|_| ['a', 'a', 'é'][random.usize(..3)]));
        for _ in 0..500 {
            let (all, text) = (Vec::from_iter((0..6).map(|_| text(8..11))), text(0..60));
            let covers =
                |at: usize, start: usize| all.iter().any(|it| text[start..].starts_with(it) && at < start + it.len());
            let is_hidden = |at: usize| text.char_indices().any(|(start, _)| start <= at && covers(at, start));
            let left: String =
                text.char_indices().filter(|(at, _)| !is_hidden(*at)).map(|(_, letter)| letter).collect();
            assert_eq!(secrets(&all).replace(&text, ""), left, "{all:?} in {text}");
        }
    }

    #[test]
    fn the_work_does_not_grow_with_the_number_of_secrets() {
        let work = |count: usize| {
            let (secrets, mut compared) = (secrets((0..count).map(|number| format!("value-number-{number}"))), 0);
            assert_eq!(
                secrets.replace_counting("a value-number-77, value-number-x", "*", &mut compared),
                "a *, value-number-x"
            );
            compared
        };
        assert!(work(10_000) <= work(100) + 4);
    }

    #[test]
    fn a_secret_that_nearly_matches_everywhere_takes_linear_work() {
        let (text, mut compared) = ("a".repeat(20_000), 0);
        let shown = secrets([format!("{text}b")]).replace_counting(&text, "*", &mut compared);
        assert!(shown.ends_with('*') && compared < 2 * EFFORT * text.len(), "{compared}");
    }
}
