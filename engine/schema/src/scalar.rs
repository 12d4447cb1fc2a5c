//! The rules for one string or number, and their checks.

use std::fmt;

use crate::{Pattern, ReadBack, StringKind};

/// A broken rule. It never holds the value, which may be a secret. It prints as the end of a
/// sentence about the value: "must be at most 64 characters long".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("must be at least {min} {} long", if *.min == 1 { "character" } else { "characters" })]
    TooShort { min: usize },
    #[error("must be at most {max} {} long", if *.max == 1 { "character" } else { "characters" })]
    TooLong { max: usize },
    #[error("must match the pattern `{pattern}`")]
    Pattern { pattern: String },
    #[error("must be {0}")]
    Format(Format),
    #[error("must be {}", .0.expectation())]
    Kind(StringKind),
    #[error("must be at least {min}")]
    TooSmall { min: f64 },
    #[error("must be at most {max}")]
    TooLarge { max: f64 },
    #[error("must be a multiple of {step}")]
    NotMultiple { step: i64 },
    #[error("must be one of {}", .allowed.iter().map(i64::to_string).collect::<Vec<_>>().join(", "))]
    NotListed { allowed: Vec<i64> },
    #[error("must be a JSON document; it goes wrong at line {line}, column {column} of the text")]
    NotJson { line: usize, column: usize },
}

/// Inclusive limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds<T> {
    pub min: Option<T>,
    pub max: Option<T>,
}

impl<T: PartialOrd + Copy> Bounds<T> {
    /// The minimum, if `value` is under it.
    pub fn under(&self, value: T) -> Option<T> {
        self.min.filter(|min| value < *min)
    }

    /// The maximum, if `value` is over it.
    pub fn over(&self, value: T) -> Option<T> {
        self.max.filter(|max| value > *max)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StringShape {
    /// In characters.
    pub length: Bounds<usize>,
    pub pattern: Option<Pattern>,
    pub format: Option<Format>,
    pub kind: Option<StringKind>,
    pub read_back: ReadBack,
}

impl StringShape {
    /// Whether `read` is what AWS would return for `written`.
    pub fn same(&self, written: &str, read: &str) -> bool {
        self.read_back.same(written, read)
            || self.format == Some(Format::DateTime) && ReadBack::Timestamp.same(written, read)
    }

    /// Whether values that act differently read back alike, so that an edit must be sent though no read will show it.
    pub fn loses_detail(&self) -> bool {
        matches!(self.read_back, ReadBack::ShorterVersion | ReadBack::NameOrRevision | ReadBack::NameOrArn)
    }

    /// Whether what AWS returns for one written value changes by itself, as a completed version does when AWS upgrades.
    pub fn moves(&self) -> bool {
        self.read_back == ReadBack::FullerVersion
    }

    /// Every rule that `text` breaks.
    pub fn check(&self, text: &str) -> Vec<Violation> {
        let length = text.chars().count();
        let wrong_kind = self.kind.and_then(|kind| kind.check(text).err());
        // A kind says in words what its pattern would say in symbols.
        let pattern = self.pattern.as_ref().filter(|pattern| wrong_kind.is_none() && pattern.refuses(text));
        [
            self.length.under(length).map(|min| Violation::TooShort { min }),
            self.length.over(length).map(|max| Violation::TooLong { max }),
            self.format.filter(|format| !format.accepts(text)).map(Violation::Format),
            pattern.map(|pattern| Violation::Pattern { pattern: pattern.source().to_owned() }),
            wrong_kind,
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IntShape {
    pub range: Bounds<i64>,
    pub multiple_of: Option<i64>,
    /// An integer enum, unless empty.
    pub allowed: Vec<i64>,
}

impl IntShape {
    pub fn check(&self, value: i64) -> Vec<Violation> {
        if !self.allowed.is_empty() && !self.allowed.contains(&value) {
            return vec![Violation::NotListed { allowed: self.allowed.clone() }];
        }
        let off_step = |step: &i64| value.checked_rem(*step).is_some_and(|rest| rest != 0);
        [
            self.range.under(value).map(|min| Violation::TooSmall { min: min as f64 }),
            self.range.over(value).map(|max| Violation::TooLarge { max: max as f64 }),
            self.multiple_of.filter(off_step).map(|step| Violation::NotMultiple { step }),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FloatShape {
    pub range: Bounds<f64>,
    /// It is written in seconds.
    pub read_in_milliseconds: bool,
}

impl FloatShape {
    pub fn check(&self, value: f64) -> Vec<Violation> {
        let under = self.range.under(value).map(|min| Violation::TooSmall { min });
        under.into_iter().chain(self.range.over(value).map(|max| Violation::TooLarge { max })).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    DateTime,
    Uri,
}

impl Format {
    pub fn accepts(self, text: &str) -> bool {
        match self {
            Format::DateTime => text.parse::<jiff::Timestamp>().is_ok(),
            Format::Uri => text.split_once(':').is_some_and(|(scheme, rest)| {
                scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                    && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
                    && !rest.contains(char::is_whitespace)
            }),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Format::DateTime => "a date and time such as 2030-01-31T12:00:00Z",
            Format::Uri => "a URI such as https://example.com/",
        })
    }
}
