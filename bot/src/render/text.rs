//! The only forms in which other people's text appears in a comment.
//!
//! A resource may be named `@everyone`, or hold a line that reads `/carina apply`. Each type here shows such text as
//! code, where it does nothing.

use std::fmt::{self, Write};

use carina_lang::{Address, Location};

use crate::forge::{Login, url_segment};
use crate::gate::Hold;
use crate::repo::ObjectId;
use carina_lang::Revision;

const LONGEST_NAME: usize = 240;
const LONGEST_URL: usize = 600;

/// One line with nothing invisible in it, of at most `width` bytes and an ellipsis.
pub fn one_line(text: &str, width: usize) -> String {
    if text.len() <= width && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut line = String::new();
    for c in text.chars() {
        if line.len() >= width {
            line.push('…');
            break;
        }
        match c {
            '\n' => line.push_str("\\n"),
            '\r' => line.push_str("\\r"),
            '\t' => line.push_str("\\t"),
            _ if is_invisible(c) => line.extend(c.escape_unicode()),
            _ => line.push(c),
        }
    }
    line
}

/// Controls, and the characters that hide or reorder text.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// An inline code span.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Code(String);

impl Code {
    pub fn new(text: impl fmt::Display) -> Self {
        Self::within(text, LONGEST_NAME)
    }

    /// For a sentence, or for something to paste.
    pub fn long(text: impl fmt::Display) -> Self {
        Self::within(text, 1000)
    }

    fn within(text: impl fmt::Display, width: usize) -> Self {
        Self(one_line(&text.to_string(), width))
    }

    /// In a table a pipe ends the cell, even inside code.
    pub fn cell(&self) -> Self {
        Self(self.0.replace('|', "\\|"))
    }

    /// For `<summary>`, where markdown is not read.
    pub fn html(&self) -> String {
        let escaped = self.0.chars().map(|c| match c {
            '/' | '.' | '-' | '_' => c.to_string(),
            _ if c.is_ascii_punctuation() => format!("&#{};", u32::from(c)),
            _ => c.to_string(),
        });
        format!("<code>{}</code>", escaped.collect::<String>())
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs: Vec<usize> = self.0.split(|c| c != '`').map(str::len).collect();
        let ticks = "`".repeat((1..).find(|length| !runs.contains(length)).unwrap_or(1));
        let text = if self.0.is_empty() { "\"\"" } else { &self.0 };
        let pad = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
        write!(f, "{ticks}{pad}{text}{pad}{ticks}")
    }
}

/// `@login`, which GitHub notifies.
pub(super) struct Mention(String);

impl Mention {
    /// `None` for a bot, a deleted account, and whatever else is no person's name.
    pub fn new(login: &Login) -> Option<Self> {
        let name = login.as_str();
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        (is_name && *login != Login::ghost()).then(|| Self(format!("@{name}")))
    }
}

impl fmt::Display for Mention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Lines for the inside of a fence of three backticks.
pub(super) struct Fenced(String);

impl Fenced {
    pub fn new(text: &str, most_lines: usize, width: usize) -> Self {
        let mut fenced = String::new();
        for (count, line) in text.trim_end().lines().enumerate() {
            if count == most_lines {
                fenced.push_str("…\n");
                break;
            }
            let line = one_line(&line.replace('\t', "    "), width);
            let guard = if line.trim_start().starts_with("```") { "\\" } else { "" };
            let _ = writeln!(fenced, "{guard}{line}");
        }
        fenced.pop();
        Self(fenced)
    }
}

impl fmt::Display for Fenced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A resource's type and name.
#[derive(Clone)]
pub(super) struct Named(Code, Code);

impl Named {
    pub fn new(address: &Address) -> Self {
        Self(Code::new(&address.ty), Code::new(&address.name))
    }

    pub fn cell(&self) -> Self {
        Self(self.0.cell(), self.1.cell())
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, self.1)
    }
}

/// A source line, linked where there is a page for it.
#[derive(Clone)]
pub(super) struct Place {
    label: Code,
    url: Option<String>,
}

impl Place {
    pub fn new(location: &Location, page: Option<(&str, &ObjectId)>) -> Self {
        let name = location.path.file_name().unwrap_or_default().to_string_lossy();
        let url = page.map(|(repo_url, commit)| {
            let (top, path) = match Revision::holding(&location.path) {
                Some((Revision { repository, commit }, path)) => {
                    let server_url = repo_url.rsplitn(3, '/').last().unwrap_or(repo_url);
                    (format!("{server_url}/{repository}/blob/{commit}"), path)
                }
                None => (format!("{repo_url}/blob/{commit}"), location.path.as_path()),
            };
            let steps = path.iter().map(|step| url_segment(&step.to_string_lossy()));
            format!("{top}/{}#L{}", steps.collect::<Vec<_>>().join("/"), location.line)
        });
        Self {
            label: Code::new(format_args!("{name}:{}", location.line)),
            url: url.filter(|url| url.len() <= LONGEST_URL),
        }
    }

    pub fn cell(&self) -> Self {
        Self { label: self.label.cell(), url: self.url.clone() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.url {
            Some(url) => write!(f, "[{}]({url})", self.label),
            None => self.label.fmt(f),
        }
    }
}

/// The first few of a list, and how many were left out.
#[derive(Clone)]
pub(super) struct Truncated<T> {
    pub items: Vec<T>,
    pub more: usize,
}

impl<T> Truncated<T> {
    pub fn of(all: impl IntoIterator<Item = T>, most: usize) -> Self {
        let mut all = all.into_iter();
        Self { items: all.by_ref().take(most).collect(), more: all.count() }
    }

    /// Makes only the items that are shown.
    pub fn map<U>(self, make: impl FnMut(T) -> U) -> Truncated<U> {
        Truncated { items: self.items.into_iter().map(make).collect(), more: self.more }
    }

    pub fn len(&self) -> usize {
        self.items.len() + self.more
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Truncated<Code> {
    pub fn codes<T: fmt::Display>(all: impl IntoIterator<Item = T>, most: usize) -> Self {
        Truncated::of(all, most).map(Code::new)
    }

    pub fn cell(&self) -> Self {
        self.clone().map(|code| code.cell())
    }
}

/// `a, b and 3 more`
impl<T: fmt::Display> fmt::Display for Truncated<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, item) in self.items.iter().enumerate() {
            let separator = match position {
                0 => "",
                _ if position + 1 == self.len() => " and ",
                _ => ", ",
            };
            write!(f, "{separator}{item}")?;
        }
        match self.more {
            0 => Ok(()),
            more if self.items.is_empty() => write!(f, "{more}"),
            more => write!(f, " and {more} more"),
        }
    }
}

/// `1 stack`, `2 stacks`
pub fn count(number: impl std::borrow::Borrow<usize>, noun: &str) -> String {
    let number = *number.borrow();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Rounded up, so that an age is never understated.
pub(super) fn seconds_up(time: std::time::Duration) -> u64 {
    time.as_secs() + u64::from(time.subsec_nanos() > 0)
}

/// `#12`, or `OWNER/REPO#12` in another repository. Both parts have been validated.
pub(super) struct PullLink(String);

impl PullLink {
    pub fn new(hold: &Hold, repo_url: Option<&str>) -> Self {
        let is_here = repo_url.is_none_or(|url| url.ends_with(&format!("/{}", hold.repo)));
        Self(format!("{}#{}", if is_here { "" } else { hold.repo.as_str() }, hold.pull))
    }
}

impl std::fmt::Display for PullLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
