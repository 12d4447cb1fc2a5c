//! The machinery under the grammar: looking ahead, building the tree, reporting and limits.

use rowan::{Checkpoint, GreenNode, GreenNodeBuilder};

use crate::SyntaxKind::{self, *};
use crate::{MAX_DEPTH, MAX_ERRORS, SyntaxError, TextRange, TextSize, Token};

pub(crate) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    /// The positions in `tokens` of all but white space and comments.
    significant: Vec<u32>,
    /// The next of `significant`, and the next of `tokens` that the tree lacks.
    next: usize,
    emitted: usize,
    builder: GreenNodeBuilder<'static>,
    errors: Vec<SyntaxError>,
    /// Where the lexer has complained, in order. The parser adds nothing there.
    lexer_errors: Vec<TextSize>,
    last_error_at: Option<usize>,
    depth: usize,
    /// The level of the deepest node in the expression that is being read.
    deepest: usize,
    too_deep: bool,
    lacks_close_brace: bool,
}

/// The start of an expression, which an operator after it can wrap in a new node.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    checkpoint: Checkpoint,
    deepest_before: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, (tokens, errors): (Vec<Token>, Vec<SyntaxError>)) -> Self {
        let significant = (0..).zip(&tokens).filter(|(_, token)| !token.kind.is_trivia()).map(|(at, _)| at).collect();
        let count = |kind| tokens.iter().filter(|token| token.kind == kind).count();
        let mut lexer_errors: Vec<_> = errors.iter().map(|error| error.range.start()).collect();
        lexer_errors.sort();
        let mut builder = GreenNodeBuilder::new();
        builder.start_node(File.into());
        Self {
            text,
            lacks_close_brace: count(OpenBrace) > count(CloseBrace),
            tokens,
            significant,
            next: 0,
            emitted: 0,
            builder,
            errors,
            lexer_errors,
            last_error_at: None,
            depth: 1,
            deepest: 1,
            too_deep: false,
        }
    }

    pub fn finish(mut self) -> (GreenNode, Vec<SyntaxError>) {
        self.emit_trivia();
        if let Some(token) = self.tokens.get(self.emitted) {
            self.builder.token(Stray.into(), &self.text[usize::from(token.range.start())..]);
        }
        self.builder.finish_node();
        self.errors.sort_by_key(|error| error.range.start());
        (self.builder.finish(), self.errors)
    }

    fn token(&self, ahead: usize) -> Option<Token> {
        let position = self.significant.get(self.next + ahead).filter(|_| !self.too_deep)?;
        Some(self.tokens[*position as usize])
    }

    pub fn nth(&self, ahead: usize) -> SyntaxKind {
        self.token(ahead).map_or(End, |token| token.kind)
    }

    pub fn at(&self, kind: SyntaxKind) -> bool {
        self.nth(0) == kind
    }

    /// The text of an identifier, and nothing for any other token.
    pub fn word(&self, ahead: usize) -> &'a str {
        self.token(ahead).filter(|token| token.kind == Ident).map_or("", |token| &self.text[token.range])
    }

    /// The white space and comments before a token.
    fn gap(&self, ahead: usize) -> &'a str {
        let previous = (self.next + ahead).checked_sub(1).and_then(|previous| self.significant.get(previous));
        let start = previous.map_or(0.into(), |position| self.tokens[*position as usize].range.end());
        self.token(ahead).map_or("\n", |token| &self.text[TextRange::new(start, token.range.start())])
    }

    pub fn starts_line(&self, ahead: usize) -> bool {
        self.gap(ahead).contains(['\n', '\r'])
    }

    pub fn is_glued(&self, ahead: usize) -> bool {
        self.gap(ahead).is_empty()
    }

    /// Whether the file lacks a `}` and the next token is in the first column, where it most likely
    /// begins a new item.
    pub fn at_outdent(&self) -> bool {
        self.lacks_close_brace && self.at(Ident) && self.gap(0).ends_with('\n')
    }

    /// Grows whenever a token is taken.
    pub fn position(&self) -> usize {
        self.next
    }

    pub fn range(&self) -> TextRange {
        self.token(0).map_or_else(|| self.after_previous(), |token| token.range)
    }

    fn after_previous(&self) -> TextRange {
        let previous = self.next.checked_sub(1).map(|previous| self.tokens[self.significant[previous] as usize]);
        TextRange::empty(previous.map_or(0.into(), |token| token.range.end()))
    }

    pub fn bump(&mut self) {
        self.bump_as(self.nth(0));
    }

    pub fn keyword(&mut self) {
        self.bump_as(Keyword);
    }

    fn bump_as(&mut self, kind: SyntaxKind) {
        if let Some(token) = self.token(0) {
            self.emit_trivia();
            self.builder.token(kind.into(), &self.text[token.range]);
            self.emitted += 1;
            self.next += 1;
        }
    }

    fn emit_trivia(&mut self) {
        while let Some(token) = self.tokens.get(self.emitted).filter(|token| token.kind.is_trivia()) {
            self.builder.token(token.kind.into(), &self.text[token.range]);
            self.emitted += 1;
        }
    }

    pub fn eat(&mut self, kind: SyntaxKind) -> bool {
        let found = self.at(kind);
        if found {
            self.bump();
        }
        found
    }

    pub fn expect(&mut self, kind: SyntaxKind, what: &str) -> bool {
        let found = self.eat(kind);
        if !found {
            self.expected(what);
        }
        found
    }

    /// Builds a node around what `content` takes. Trivia before and after it stays outside.
    pub fn node(&mut self, kind: SyntaxKind, content: impl FnOnce(&mut Self)) {
        self.emit_trivia();
        self.builder.start_node(kind.into());
        self.inside(content);
    }

    /// Builds a node around everything since `start` and what `content` takes.
    pub fn wrap(&mut self, start: Start, kind: SyntaxKind, content: impl FnOnce(&mut Self)) {
        self.builder.start_node_at(start.checkpoint, kind.into());
        self.deepest += 1;
        self.inside(content);
    }

    fn inside(&mut self, content: impl FnOnce(&mut Self)) {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        if self.deepest >= MAX_DEPTH && !self.too_deep {
            let message = format!("this is nested past the limit of {MAX_DEPTH} levels");
            let help = Some("give the inner parts names with `let`");
            self.errors.push(SyntaxError { range: self.range(), message, help });
            self.too_deep = true;
        }
        if !self.too_deep {
            content(self);
        }
        self.depth -= 1;
        self.builder.finish_node();
    }

    /// Reads something whose first part may be wrapped later.
    pub fn wrappable(&mut self, content: impl FnOnce(&mut Self, Start)) {
        self.emit_trivia();
        let start = Start { checkpoint: self.builder.checkpoint(), deepest_before: self.deepest };
        self.deepest = self.depth;
        content(self, start);
        self.deepest = self.deepest.max(start.deepest_before);
    }

    /// Reports something missing: at the next token if it is on this line, or else at the end of the line.
    pub fn expected(&mut self, what: &str) {
        let range = if self.starts_line(0) { self.after_previous() } else { self.range() };
        self.report(range, format!("expected {what}"), None);
    }

    pub fn error(&mut self, message: &str, help: &'static str) {
        self.report(self.range(), message.to_owned(), Some(help));
    }

    /// Keeps one error for each place, and none on a line where the lexer has already lost its way.
    pub fn report(&mut self, range: TextRange, message: String, help: Option<&'static str>) {
        if self.too_deep || self.errors.len() >= MAX_ERRORS || self.last_error_at == Some(self.next) {
            return;
        }
        self.last_error_at = Some(self.next);
        let earlier = self.lexer_errors.partition_point(|start| *start <= range.start());
        let explained = earlier.checked_sub(1).is_some_and(|earlier| {
            let between = &self.text[TextRange::new(self.lexer_errors[earlier], range.start())];
            between.len() < 500 && !between.contains('\n')
        });
        if !explained && !self.at(Stray) {
            self.errors.push(SyntaxError { range, message, help });
        }
    }

    /// Puts tokens in an error node until `stop` holds outside any brackets that they open. Takes at least one.
    pub fn skip_until(&mut self, stop: impl Fn(&Self) -> bool) {
        self.node(Error, |p| {
            let mut open = 0usize;
            loop {
                match p.nth(0) {
                    OpenBrace | OpenBracket | OpenParen | InterpolationStart => open += 1,
                    CloseBrace | CloseBracket | CloseParen | InterpolationEnd => open = open.saturating_sub(1),
                    _ => {}
                }
                p.bump();
                if p.at(End) || p.at_outdent() || (open == 0 && stop(p)) {
                    break;
                }
            }
        });
        self.last_error_at = Some(self.next).filter(|_| !self.starts_line(0));
    }
}
