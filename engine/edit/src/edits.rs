//! Changes to a text.

use std::ops::Range;

pub(crate) struct Edit {
    pub range: Range<usize>,
    pub replacement: String,
}

/// Of two edits that overlap, only the first in the text is made.
pub(crate) fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    edits.dedup_by(|one, other| {
        one.range == other.range && (!one.range.is_empty() || one.replacement == other.replacement)
    });
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for Edit { range, replacement } in edits {
        if range.start >= done {
            edited.push_str(&text[done..range.start]);
            edited.push_str(&replacement);
            done = range.end;
        }
    }
    edited + &text[done..]
}
