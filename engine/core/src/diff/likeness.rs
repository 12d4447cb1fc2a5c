//! How close two values are, with no help from their type.

use carina_schema::Data;

use super::holds_unknown;
use super::pairing::{best_matching, pair};
use crate::digest::is_digest;
use crate::secrets::SecretHasher;

/// Equal, where either side may have a digest in the place of a value.
pub(super) fn identical(hasher: SecretHasher, attribute: &str, one: &Data, other: &Data) -> bool {
    let same = |(one, other)| identical(hasher, attribute, one, other);
    match (one, other) {
        _ if one == other => true,
        (digest @ Data::String(text), value) | (value, digest @ Data::String(text)) if is_digest(digest) => {
            !is_digest(value) && !holds_unknown(value) && hasher.matches(attribute, text, value)
        }
        (Data::List(one), Data::List(other)) => one.len() == other.len() && one.iter().zip(other).all(same),
        (Data::Map(one), Data::Map(other)) => one.keys().eq(other.keys()) && one.values().zip(other.values()).all(same),
        _ => false,
    }
}

/// Whether `read` says what `written` does, in another spelling or order, or with something added. It is a guess,
/// so it never decides alone that a resource has no change.
pub(super) fn resembles(written: &Data, read: &Data) -> bool {
    match (written, read) {
        _ if written == read => true,
        (Data::Map(written), Data::Map(read)) => {
            written.iter().all(|(key, field)| read.get(key).is_some_and(|read| resembles(field, read)))
        }
        (Data::List(written), Data::List(read)) => {
            let partners = best_matching(&pair(written, read), read.len(), |a, b| resembles(&written[a], &read[b]));
            partners.iter().all(Option::is_some)
        }
        (Data::List(written), read) => matches!(written.as_slice(), [only] if resembles(only, read)),
        (written, Data::List(read)) => matches!(read.as_slice(), [only] if resembles(written, only)),
        _ => match (as_document(written), as_document(read)) {
            (None, None) => written.scalar_text().zip(read.scalar_text()).is_some_and(|(a, b)| text_resembles(&a, &b)),
            (one, other) => resembles(one.as_ref().unwrap_or(written), other.as_ref().unwrap_or(read)),
        },
    }
}

fn as_document(data: &Data) -> Option<Data> {
    serde_json::from_str(data.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))?).ok()
}

/// `Main` and `main`, `a.example.` and `a.example`, a path and its last part, `8.0` and `8.0.35`.
pub(super) fn text_resembles(written: &str, read: &str) -> bool {
    let [written, read] = [written, read].map(|text| text.trim().trim_end_matches(['.', '/']).as_bytes());
    let ends = |long: &[u8], short: &[u8]| {
        let Some((start, end)) = long.len().checked_sub(short.len()).map(|at| long.split_at(at)) else { return false };
        matches!(start.last(), Some(b':' | b'/')) && !short.is_empty() && end.eq_ignore_ascii_case(short)
    };
    let is_completed = written.first().is_some_and(u8::is_ascii_digit) && read.get(written.len()) == Some(&b'.');
    written.eq_ignore_ascii_case(read)
        || ends(written, read)
        || ends(read, written)
        || is_completed && read.starts_with(written)
}
