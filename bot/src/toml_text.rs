//! Reads both settings files, and words their mistakes for people.

use serde::de::DeserializeOwned;

/// Serde's names for what it expected, and ours.
const EXPECTED: [(&str, &str); 5] = [
    ("usize", "a whole number"),
    ("u32", "a whole number"),
    ("a nonzero u16", "a whole number from 1 to 65535"),
    ("a sequence", "a list in [ ]"),
    ("struct Rule", "a table under [[ ]]"),
];

/// It never quotes the line, which may hold a secret.
#[derive(Debug)]
pub struct Mistake {
    pub line: u32,
    pub column: u32,
    pub message: String,
}

impl Mistake {
    pub fn at(text: &str, offset: usize, message: String) -> Self {
        let before = text.get(..offset).unwrap_or_default();
        let in_line = before.rsplit('\n').next().unwrap_or_default();
        let ordinal = |count: usize| u32::try_from(count + 1).unwrap_or(u32::MAX);
        Self { line: ordinal(before.matches('\n').count()), column: ordinal(in_line.chars().count()), message }
    }
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    toml::from_str(text).map_err(|error| false_space(text).unwrap_or_else(|| reworded(text, &error)))
}

fn reworded(text: &str, error: &toml::de::Error) -> Mistake {
    let ours = error.message().rsplit_once(", expected ").and_then(|(found, expected)| {
        let (_, plain) = EXPECTED.iter().find(|(name, _)| *name == expected)?;
        Some(format!("{found}, expected {plain}"))
    });
    let message = ours.unwrap_or_else(|| error.message().to_owned());
    // A webhook's URL is a credential, also when it stands in the wrong place.
    let is_serdes = ["invalid ", "unknown "].iter().any(|start| message.starts_with(start));
    let message = match message.rsplit_once(", expected ") {
        Some((found, expected)) if is_serdes && found.contains("://") => format!("found a URL, expected {expected}"),
        _ => message,
    };
    Mistake::at(text, error.span().map_or(0, |span| span.start), message)
}

/// A character that passes for a space, if plain spaces would mend its line. In a string or a comment it does no harm.
fn false_space(text: &str) -> Option<Mistake> {
    let broken_line = |text: &str| Some(reworded(text, &text.parse::<toml::Table>().err()?).line);
    let is_false = |c: char| !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{2060}'));
    let line = broken_line(text)?;
    if broken_line(&text.replace(is_false, " ")) == Some(line) {
        return None;
    }
    let start: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
    let (offset, found) = text[start..].lines().next()?.char_indices().find(|(_, c)| is_false(*c))?;
    let name = match found {
        '\u{a0}' | '\u{202f}' => "a no-break space",
        '\u{3000}' => "a full-width space",
        '\u{200b}' | '\u{2060}' => "an invisible character",
        _ => "a special space",
    };
    let message = format!("this line has {name} (U+{:04X}); replace it with a plain space", u32::from(found));
    Some(Mistake::at(text, start + offset, message))
}
