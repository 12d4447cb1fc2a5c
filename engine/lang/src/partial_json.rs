//! Reads a partly known string as JSON, so that a review sees inside a policy that `json_encode` made.

use crate::{Part, Reason, Unknown};

/// JSON in which each hole is written as a marked number, inside a string.
pub struct PartialJson {
    pub text: String,
    holes: Vec<Reason>,
}

/// A noncharacter, which no text has a use for.
const MARK: char = '\u{fdd0}';

impl PartialJson {
    /// `None` unless it starts as a JSON object or list does. Whether it parses is left to the caller.
    pub fn of(unknown: &Unknown) -> Option<PartialJson> {
        if !matches!(unknown.parts().first()?, Part::Text(first) if first.trim_start().starts_with(['{', '['])) {
            return None;
        }
        let mut json = PartialJson { text: String::new(), holes: Vec::new() };
        let (mut in_string, mut is_escaped) = (false, false);
        for part in unknown.parts() {
            match part {
                Part::Text(text) => {
                    for character in text.chars() {
                        in_string ^= character == '"' && !is_escaped;
                        is_escaped = character == '\\' && !is_escaped;
                        json.text.push(if character == MARK { char::REPLACEMENT_CHARACTER } else { character });
                    }
                }
                Part::Hole(reason) => {
                    let quote = if in_string { "" } else { "\"" };
                    json.text += &format!("{quote}{MARK}{}{MARK}{quote}", json.holes.len());
                    json.holes.push(reason.clone());
                }
            }
        }
        Some(json)
    }

    /// Puts the holes back into text that was taken from [`PartialJson::text`]. `None` if it has none.
    pub fn restore(&self, marked: &str) -> Option<Unknown> {
        let part = |(position, piece): (usize, &str)| {
            let hole = piece.parse().ok().filter(|_| position % 2 == 1).and_then(|hole: usize| self.holes.get(hole));
            hole.map_or_else(|| Part::Text(piece.to_owned()), |reason| Part::Hole(reason.clone()))
        };
        let pieces = marked.split(MARK).enumerate().filter(|(_, piece)| !piece.is_empty());
        let parts: Vec<Part> = pieces.map(part).collect();
        parts.iter().any(|part| matches!(part, Part::Hole(_))).then(|| Unknown::from_parts(parts))
    }
}
