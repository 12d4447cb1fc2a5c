//! Cuts text into tokens. Strings are cut into pieces, so that `${...}` holds ordinary tokens.

use std::ops::Range;

use logos::Logos;

use crate::SyntaxKind::{self, *};
use crate::{MAX_ERRORS, MAX_TOKENS, SyntaxError, TextRange, TextSize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: SyntaxKind,
    pub range: TextRange,
}

/// The tokens cover the whole text, in order, and none is empty.
pub fn tokenize(text: &str) -> (Vec<Token>, Vec<SyntaxError>) {
    let mut lexer = Lexer::run(text, Quotes::SpanLines);
    if lexer.left_quote_open {
        // One missing quote turns every later string inside out. Reading line by line finds the real one.
        lexer = Lexer::run(text, Quotes::EndWithLine);
    }
    (lexer.tokens, lexer.errors)
}

/// The same for a template, which is text from its first byte.
pub(crate) fn tokenize_template(text: &str) -> (Vec<Token>, Vec<SyntaxError>) {
    let mut lexer = Lexer::new(text, Quotes::SpanLines);
    while lexer.at < text.len() && !lexer.is_full() {
        let (start, rest) = (lexer.at, &text[lexer.at..]);
        match rest.find("${") {
            Some(0) => {
                lexer.push(InterpolationStart, 2);
                lexer.nested(Open::Interpolation { start, braces: 0 }, text.len());
            }
            Some(length) if rest[..length].ends_with('$') => lexer.push(TextContent, length + 2),
            length => lexer.push(TextContent, length.unwrap_or(rest.len())),
        }
    }
    lexer.finish();
    (lexer.tokens, lexer.errors)
}

#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    SpanLines,
    EndWithLine,
}

/// A double-quoted string or an interpolation that has begun and not ended.
#[derive(Clone, Copy)]
enum Open {
    Quote { start: usize },
    Interpolation { start: usize, braces: usize },
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    quotes: Quotes,
    left_quote_open: bool,
    tokens: Vec<Token>,
    errors: Vec<SyntaxError>,
}

impl<'a> Lexer<'a> {
    fn new(text: &'a str, quotes: Quotes) -> Self {
        // Files have about one token in four bytes. A list that grows leaves its earlier copies in memory.
        let tokens = Vec::with_capacity((text.len() / 3).min(MAX_TOKENS));
        Self { text, at: 0, quotes, left_quote_open: false, tokens, errors: Vec::new() }
    }

    fn run(text: &'a str, quotes: Quotes) -> Self {
        let mut lexer = Self::new(text, quotes);
        while lexer.at < text.len() && !lexer.is_full() {
            if let Some(opener) = HeredocOpener::read(&text[lexer.at..]) {
                lexer.heredoc(&opener);
            } else if text[lexer.at..].starts_with('"') {
                let start = lexer.at;
                lexer.push(TextStart, 1);
                lexer.nested(Open::Quote { start }, text.len());
            } else {
                lexer.code(text.len());
            }
        }
        lexer.finish();
        lexer
    }

    fn finish(&mut self) {
        if self.is_full() {
            self.errors.clear();
            let message = format!("the file is past the limit of {MAX_TOKENS} tokens");
            self.error(self.at..self.at, message, "split it into several files");
            self.push(Stray, self.text.len() - self.at);
        }
    }

    fn is_full(&self) -> bool {
        self.tokens.len() >= MAX_TOKENS
    }

    /// Reads to the end of `outermost`. An explicit stack keeps deep nesting off the call stack.
    fn nested(&mut self, outermost: Open, end: usize) {
        let mut stack = vec![outermost];
        while let Some(open) = stack.last_mut() {
            let rest = &self.text[self.at..end];
            let line_ends = self.quotes == Quotes::EndWithLine && rest.starts_with(['\r', '\n']);
            if rest.is_empty() || line_ends || self.is_full() {
                return self.abandon(&stack);
            }
            let start = self.at;
            match open {
                Open::Quote { .. } if rest.starts_with('"') => {
                    self.push(TextEnd, 1);
                    stack.pop();
                }
                Open::Quote { .. } if rest.starts_with("${") => {
                    self.push(InterpolationStart, 2);
                    stack.push(Open::Interpolation { start, braces: 0 });
                }
                Open::Quote { .. } => self.content(b'"', end),
                Open::Interpolation { braces: 0, .. } if rest.starts_with('}') => {
                    self.push(InterpolationEnd, 1);
                    stack.pop();
                }
                Open::Interpolation { .. } if rest.starts_with('"') => {
                    self.push(TextStart, 1);
                    stack.push(Open::Quote { start });
                }
                Open::Interpolation { braces, .. } => match self.code(end) {
                    OpenBrace => *braces += 1,
                    CloseBrace => *braces -= 1,
                    _ => {}
                },
            }
        }
    }

    fn abandon(&mut self, stack: &[Open]) {
        self.left_quote_open |= matches!(stack.first(), Some(Open::Quote { .. }));
        // In `"${a"` the second quote opens a string, but what is missing is the brace.
        match stack.iter().find(|open| matches!(open, Open::Interpolation { .. })).or(stack.first()) {
            Some(&Open::Interpolation { start, .. }) => {
                self.error(start..start + 2, "this `${` is never closed", "end it with `}`");
            }
            Some(&Open::Quote { start }) => self.unclosed_quote(start),
            None => {}
        }
    }

    fn unclosed_quote(&mut self, start: usize) {
        self.error(start..start + 1, "this string is never closed", "end it with the quote that begins it");
    }

    /// The text of a string up to its quote or its next interpolation.
    fn content(&mut self, quote: u8, end: usize) {
        let bytes = &self.text.as_bytes()[..end];
        let (escapes, help): (&[u8], _) = match quote {
            b'"' => (b"\"\\nrt$", r#"the escapes are \" \\ \n \r \t and \$; write \\ for a backslash"#),
            _ => (b"'\\", r"single quotes have only \' and \\; write \\ for a backslash, or use double quotes for \n"),
        };
        let mut at = self.at;
        while let Some(&byte) = bytes.get(at) {
            let next = bytes.get(at + 1);
            match byte {
                _ if byte == quote => break,
                b'$' if quote == b'"' && next == Some(&b'{') => break,
                b'\r' | b'\n' if self.quotes == Quotes::EndWithLine => break,
                b'\\' if next.is_some_and(|next| escapes.contains(next)) => at += 1,
                b'\\' => self.error(at..at + 1, "this backslash begins no known escape", help),
                _ => {}
            }
            at += 1;
        }
        self.push(TextContent, at - self.at);
    }

    /// One token outside double quotes, or a whole single-quoted string.
    fn code(&mut self, end: usize) -> SyntaxKind {
        let start = self.at;
        let rest = &self.text[start..end];
        if rest.starts_with('\'') {
            self.push(TextStart, 1);
            self.content(b'\'', end);
            if self.text[self.at..end].starts_with('\'') {
                self.push(TextEnd, 1);
            } else {
                self.left_quote_open = true;
                self.unclosed_quote(start);
            }
            return TextEnd;
        }
        let after_dot = self.tokens.last().is_some_and(|token| token.kind == Dot);
        let (kind, length) = if rest.starts_with('#') || rest.starts_with("//") {
            (Comment, rest.find(['\r', '\n']).unwrap_or(rest.len()))
        } else if rest.starts_with("/*") {
            (Comment, self.block_comment(rest))
        } else if after_dot && rest.starts_with(|c: char| c.is_ascii_digit()) {
            (Ident, word_length(rest))
        } else {
            let mut logos = SyntaxKind::lexer(rest);
            match logos.next() {
                Some(Ok(kind)) => (kind, logos.span().end),
                _ => (Stray, self.stray(rest)),
            }
        };
        if kind == BadNumber {
            let help = "a duration is whole digits and one unit (s, min or h); put any other text in quotes";
            self.error(start..start + length, "this is neither a number nor a duration", help);
        }
        self.push(kind, length);
        kind
    }

    fn block_comment(&mut self, rest: &str) -> usize {
        let (mut depth, mut at) = (0usize, 0);
        while let Some(pair) = rest.as_bytes().get(at..at + 2) {
            match pair {
                b"/*" => (depth, at) = (depth + 1, at + 2),
                b"*/" if depth == 1 => return at + 2,
                b"*/" => (depth, at) = (depth - 1, at + 2),
                _ => at += 1,
            }
        }
        self.error(self.at..self.at + 2, "this comment is never closed", "each `/*` needs its own `*/`");
        rest.len()
    }

    fn stray(&mut self, rest: &str) -> usize {
        let first = rest.chars().next().unwrap_or_default();
        let mut length = first.len_utf8();
        let help = match first {
            '‘' | '’' | '“' | '”' | '`' => "strings take straight quotes: ' or \"",
            '?' => "a choice is written `if CONDITION { A } else { B }`",
            ';' => "statements need no separator",
            '$' => "`${...}` works inside double quotes only",
            _ if first.is_whitespace() || first == '\u{200b}' => "replace it with an ordinary space",
            _ if first.is_alphabetic() => {
                length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
                "a name has only ASCII letters, digits and `_`; put other text in quotes"
            }
            _ => "remove it, or put it in quotes",
        };
        let message = if first.is_ascii_graphic() {
            format!("`{first}` has no meaning here")
        } else {
            format!("the character U+{:04X} has no meaning here", u32::from(first))
        };
        self.error(self.at..self.at + length, message, help);
        length
    }

    fn heredoc(&mut self, opener: &HeredocOpener) {
        let start = self.at;
        self.push(TextStart, opener.length);
        let closing = closing_line(self.text, self.at, opener.tag);
        let end = closing.as_ref().map_or(self.text.len(), |closing| closing.start);
        while self.at < end && !self.is_full() {
            let rest = &self.text[self.at..end];
            match if opener.interpolates { rest.find("${") } else { None } {
                Some(0) => {
                    let start = self.at;
                    self.push(InterpolationStart, 2);
                    self.nested(Open::Interpolation { start, braces: 0 }, end);
                }
                length => self.push(TextContent, length.unwrap_or(rest.len())),
            }
        }
        match closing {
            Some(closing) => self.push(TextEnd, closing.end - self.at),
            None => {
                self.error(start..start + 2, "this heredoc is never closed", "end it with its tag, alone on a line")
            }
        }
    }

    fn push(&mut self, kind: SyntaxKind, length: usize) {
        if length > 0 {
            self.tokens.push(Token { kind, range: text_range(self.at..self.at + length) });
            self.at += length;
        }
    }

    fn error(&mut self, range: Range<usize>, message: impl Into<String>, help: &'static str) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(SyntaxError { range: text_range(range), message: message.into(), help: Some(help) });
        }
    }
}

/// `<<TAG`, `<<-TAG` or either with the tag in single quotes, at the end of a line.
struct HeredocOpener<'a> {
    tag: &'a str,
    interpolates: bool,
    length: usize,
}

impl<'a> HeredocOpener<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let rest = text.strip_prefix("<<")?;
        let rest = rest.strip_prefix('-').unwrap_or(rest);
        let quoted = rest.strip_prefix('\'');
        let rest = quoted.unwrap_or(rest);
        let (tag, rest) = rest.split_at(word_length(rest));
        let rest = if quoted.is_some() { rest.strip_prefix('\'')? } else { rest };
        let rest = rest.trim_start_matches([' ', '\t', '\r']).strip_prefix('\n')?;
        (!tag.is_empty()).then_some(Self { tag, interpolates: quoted.is_none(), length: text.len() - rest.len() })
    }
}

/// From the line break before a heredoc's closing line to the end of its tag.
fn closing_line(text: &str, body: usize, tag: &str) -> Option<Range<usize>> {
    let mut at = body;
    for line in text[body..].split_inclusive('\n') {
        if line.trim() == tag {
            let before = &text[body..at];
            let before = before.strip_suffix("\r\n").or(before.strip_suffix('\n')).unwrap_or(before);
            return Some(body + before.len()..at + line.trim_end().len());
        }
        at += line.len();
    }
    None
}

fn word_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

fn text_range(range: Range<usize>) -> TextRange {
    let size = |offset| TextSize::try_from(offset).expect("a file is shorter than 4 GiB");
    TextRange::new(size(range.start), size(range.end))
}
