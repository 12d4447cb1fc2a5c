//! A sentence in which our words and other people's text stay apart, so that a comment, a terminal and a web page can
//! each keep the latter from doing anything.

use std::fmt::{self, Display};

use super::text::{Code, one_line};
use crate::forge::{IssueNumber, PullNumber, RepoName};
use crate::repo::ObjectId;

const MOST_LISTED: usize = 5;
const LONGEST_TEXT: usize = 600;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sentence(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Words(String),
    /// A name or a command, on one line and with nothing invisible in it.
    Code(String),
    /// A message that is not ours, as tame as `Code`.
    Quote(String),
    Link(Subject),
}

/// Something on GitHub.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// With its repository, unless that is known to be the stack's own.
    Pull(Option<RepoName>, PullNumber),
    Issue(IssueNumber),
    Commit(ObjectId),
}

impl Sentence {
    pub(super) fn of(words: &str) -> Self {
        Self::default().words(words)
    }

    pub(super) fn words(self, words: &str) -> Self {
        self.with(Piece::Words(words.to_owned()))
    }

    pub(super) fn code(self, text: impl Display) -> Self {
        self.with(Piece::Code(one_line(&text.to_string(), LONGEST_TEXT)))
    }

    pub(super) fn quote(self, text: &str) -> Self {
        self.with(Piece::Quote(one_line(&Vec::from_iter(text.split_whitespace()).join(" "), LONGEST_TEXT)))
    }

    pub(super) fn link(self, subject: Subject) -> Self {
        self.with(Piece::Link(subject))
    }

    /// `a, b and 3 more`
    pub(super) fn codes(mut self, items: &[impl Display]) -> Self {
        for (position, item) in items.iter().take(MOST_LISTED).enumerate() {
            self = match position {
                0 => self,
                _ if position + 1 == items.len() => self.words(" and "),
                _ => self.words(", "),
            }
            .code(item);
        }
        match items.len().saturating_sub(MOST_LISTED) {
            0 => self,
            more => self.words(&format!(" and {more} more")),
        }
    }

    fn with(mut self, piece: Piece) -> Self {
        self.0.push(piece);
        self
    }

    pub(super) fn markdown(&self) -> String {
        let piece = |piece: &Piece| match piece {
            Piece::Words(words) => words.clone(),
            Piece::Code(text) | Piece::Quote(text) => Code::long(text).to_string(),
            Piece::Link(Subject::Commit(commit)) => commit.to_string(),
            Piece::Link(subject) => subject.to_string(),
        };
        self.0.iter().map(piece).collect()
    }
}

impl Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Words(text) | Piece::Quote(text) => f.write_str(text),
            Piece::Code(text) => write!(f, "`{text}`"),
            Piece::Link(subject) => subject.fmt(f),
        })
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pull(Some(repo), number) => write!(f, "{repo}#{number}"),
            Self::Pull(None, number) => write!(f, "#{number}"),
            Self::Issue(number) => write!(f, "#{}", number.0),
            Self::Commit(commit) => f.write_str(commit.short()),
        }
    }
}
