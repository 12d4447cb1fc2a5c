//! One file's text, with the protocol's positions and addresses.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_syntax::{Parse, SyntaxKind, SyntaxToken, TextSize};
use lsp_types::{Position, Uri};

pub struct Document {
    pub path: PathBuf,
    pub text: Arc<str>,
    pub parse: Parse,
    pub lines: Lines,
}

impl Document {
    pub fn new(path: PathBuf, text: Arc<str>) -> Document {
        Document { path, parse: carina_syntax::parse(&text), lines: Lines::new(Arc::clone(&text)), text }
    }

    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The name or the text that the cursor is in or beside.
    pub fn word_at(&self, position: Position) -> Option<SyntaxToken> {
        let offset = TextSize::try_from(self.lines.offset(position)).ok()?;
        let mut beside = self.parse.syntax().token_at_offset(offset);
        beside.find(|token| matches!(token.kind(), SyntaxKind::Ident | SyntaxKind::TextContent))
    }
}

/// Converts between bytes and the protocol's lines and UTF-16 columns.
pub struct Lines {
    text: Arc<str>,
    starts: Vec<usize>,
}

impl Lines {
    pub fn new(text: Arc<str>) -> Lines {
        // An editor does not count a byte order mark, and does count a lone carriage return.
        let first = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        let ends = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        let starts = std::iter::once(first).chain(ends.map(|(at, _)| at + 1)).collect();
        Lines { text, starts }
    }

    /// A position past the end of its line, or of the file, is at that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.starts.get(position.line as usize) else { return self.text.len() };
        let mut column = 0;
        for (at, character) in self.text[start..].char_indices() {
            if column >= position.character as usize || matches!(character, '\n' | '\r') {
                return start + at;
            }
            column += character.len_utf16();
        }
        self.text.len()
    }

    pub fn position(&self, offset: usize) -> Position {
        let line = self.starts.partition_point(|start| *start <= offset).saturating_sub(1);
        let before = self.text.get(self.starts[line]..offset).unwrap_or_default();
        Position::new(line as u32, before.encode_utf16().count() as u32)
    }

    pub fn range(&self, range: impl Into<Range<usize>>) -> lsp_types::Range {
        let range = range.into();
        lsp_types::Range::new(self.position(range.start), self.position(range.end))
    }
}

/// The real path, so that a file has one name however an editor or a `source` reaches it.
pub fn path_of(uri: &Uri) -> Option<PathBuf> {
    let path = url::Url::parse(uri.as_str()).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    Some(carina_lang::real_path(&path))
}

pub fn uri_of(path: &Path) -> Option<Uri> {
    // A URL may hold these in its path, and a URI may not.
    let url = url::Url::from_file_path(path).ok()?.to_string();
    url.replace('[', "%5B").replace(']', "%5D").replace('|', "%7C").replace('^', "%5E").parse().ok()
}
