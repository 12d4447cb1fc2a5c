//! Finds the secrets that any text may hold: the password of a URL, the body of a private key, and one that a script sets.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use carina_lang::is_sensitive;

const KEY_HEADER_END: &str = "PRIVATE KEY-----";
/// A word of base64 this long is part of a key, whatever stands before it.
const LONG_WORD: usize = 16;

/// In the order in which they start. They may overlap.
pub(super) fn secrets(text: &str) -> Vec<Range<usize>> {
    let after = |marker: &'static str| text.match_indices(marker).map(move |(at, _)| at + marker.len());
    let mut found: Vec<_> = after("://").filter_map(|start| password(text, start)).collect();
    let is_header = |end: &usize| {
        let label = text[..end - KEY_HEADER_END.len()].rsplit("-----").next();
        !label.is_some_and(|label| label.starts_with("END"))
    };
    found.extend(after(KEY_HEADER_END).filter(is_header).flat_map(|start| key_body(text, start)));
    found.sort_by_key(|range| range.start);
    found
}

fn password(text: &str, start: usize) -> Option<Range<usize>> {
    let authority = text[start..].split(|c: char| c.is_whitespace() || matches!(c, '/' | '"')).next()?;
    let (credentials, _) = authority.rsplit_once('@')?;
    let (user, password) = credentials.split_once(':')?;
    (!password.is_empty()).then(|| start + user.len() + 1..start + credentials.len())
}

/// The words of base64 up to the footer. Those with only space or an escape between them are one range.
fn key_body(text: &str, start: usize) -> Vec<Range<usize>> {
    let body = text[start..].split("-----").next().unwrap_or_default();
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '=');
    let mut found: Vec<Range<usize>> = Vec::new();
    let (mut at, mut follows_key) = (start, true);
    for piece in body.split_inclusive(|c| !is_base64(c)) {
        let word = piece.trim_end_matches(|c| !is_base64(c));
        match found.last_mut() {
            _ if word.is_empty() => {}
            Some(last) if follows_key => last.end = at + word.len(),
            _ if follows_key || word.len() >= LONG_WORD => {
                found.push(at..at + word.len());
                follows_key = true;
            }
            _ => {}
        }
        follows_key &= piece[word.len()..].chars().all(|c| c.is_whitespace() || c == '\\');
        at += piece.len();
    }
    found
}

/// `DB_PASSWORD=hunter2` or `--password=hunter2`, and not `TOKEN=$(fetch)`.
pub fn sets_a_secret(text: &str) -> bool {
    let mut assignments =
        text.split(|c: char| c.is_whitespace() || matches!(c, ';' | '&' | '?')).filter_map(|word| word.split_once('='));
    assignments.any(|(name, value)| {
        let is_literal = value
            .trim_start_matches(['"', '\''])
            .starts_with(|c: char| !matches!(c, '$' | '`' | '=' | '{' | '"' | '\''));
        is_literal && is_sensitive(name)
    })
}

/// An instance's `user_data` may be in base64.
pub fn script_in(text: &str) -> String {
    STANDARD.decode(text).map_or_else(|_| text.to_owned(), |script| String::from_utf8_lossy(&script).into_owned())
}
