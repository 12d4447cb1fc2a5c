//! A schema's regular expression.

use std::fmt;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Regex, RegexBuilder};

/// A counted repeat is compiled as that many copies, which takes long for one such as `{1,2048}`.
const LONG_REPEAT: usize = 32;
const BACKTRACK_LIMIT: usize = 200_000;

/// Compiled on first use.
#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    source: String,
    /// With its long repeats unbounded, and the length of text up to which that changes nothing.
    quick: OnceLock<(Option<Regex>, usize)>,
    exact: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub fn new(source: &str) -> Pattern {
        Pattern(Arc::new(Compiled { source: source.to_owned(), quick: OnceLock::new(), exact: OnceLock::new() }))
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The same pattern in the dialect of Rust's regex crates.
    pub fn portable(&self) -> String {
        const SAME_MEANING: [(&str, &str); 12] = [
            (r"\w", "[0-9A-Za-z_]"),
            (r"\d", "[0-9]"),
            (r"\Z", "$"),
            (r"\<", "<"),
            (r"\>", ">"),
            (r"\p{Alnum}", "[[:alnum:]]"),
            (r"\p{Alpha}", "[[:alpha:]]"),
            (r"\p{Digit}", "[0-9]"),
            (r"\p{Graph}", "[[:graph:]]"),
            (r"\p{Print}", "[[:print:]]"),
            (r"\p{Punct}", "[[:punct:]]"),
            // Java and JavaScript match a character beyond U+FFFF as a pair of surrogates.
            (r"\uD800\uDC00-\uDBFF\uDFFF", r"\x{10000}-\x{10FFFF}"),
        ];
        let mut portable = String::new();
        let mut rest = self.source();
        while let Some((plain, _)) = rest.split_once('\\') {
            portable.push_str(plain);
            rest = &rest[plain.len()..];
            let escape_length = rest.chars().take(2).map(char::len_utf8).sum();
            let known = SAME_MEANING.iter().find(|(theirs, _)| rest.starts_with(theirs));
            let (theirs, ours) = known.copied().unwrap_or((&rest[..escape_length], &rest[..escape_length]));
            portable.push_str(ours);
            rest = &rest[theirs.len()..];
        }
        portable + rest
    }

    /// True only for a definite mismatch. Schemas mix regex dialects, so a pattern that does not
    /// compile, or gives up backtracking, leaves the verdict to AWS.
    pub fn refuses(&self, text: &str) -> bool {
        let (quick, valid_up_to) = self.0.quick.get_or_init(|| {
            let (source, valid_up_to) = unbound_long_repeats(&self.portable());
            (compile(&source), valid_up_to)
        });
        let regex =
            if text.len() <= *valid_up_to { quick } else { self.0.exact.get_or_init(|| compile(&self.portable())) };
        regex.as_ref().is_some_and(|regex| matches!(regex.is_match(text), Ok(false)))
    }
}

fn compile(source: &str) -> Option<Regex> {
    RegexBuilder::new(source).backtrack_limit(BACKTRACK_LIMIT).build().ok()
}

/// Turns `{1,2048}` into `{1,}`, and gives the smallest maximum that it dropped.
fn unbound_long_repeats(source: &str) -> (String, usize) {
    let mut smallest = usize::MAX;
    let pieces = source.split_inclusive('}').map(|piece| {
        let repeat = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once(',')).filter(|(head, _)| {
            head.rsplit_once('{').is_some_and(|(before, min)| !before.ends_with('\\') && min.parse::<usize>().is_ok())
        });
        match repeat.and_then(|(head, max)| Some((head, max.parse::<usize>().ok()?))) {
            Some((head, max)) if max >= LONG_REPEAT => {
                smallest = smallest.min(max);
                format!("{head},}}")
            }
            _ => piece.to_owned(),
        }
    });
    (pieces.collect(), smallest)
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.source() == other.source()
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "/{}/", self.source())
    }
}
