//! Parses `.crn` text into a lossless tree.
//!
//! [`parse`] always gives a tree and a list of errors. The tree holds every byte of the input, comments
//! and mistakes included, so that validation, formatting and editing can share it. This crate knows
//! nothing of schemas or of what a name means.

pub mod ast;
mod format;
mod grammar;
mod kind;
mod lexer;
mod parser;

pub use format::{FormatError, format};
pub use kind::{Crn, SyntaxElement, SyntaxKind, SyntaxNode, SyntaxToken};
pub use lexer::{Token, tokenize};
pub use rowan::{TextRange, TextSize};

/// The greatest height of a tree, so that code may walk one recursively. A nested block or map takes
/// two levels; a list, a call, an access or an operator takes one.
pub const MAX_DEPTH: usize = 256;

/// The most tokens in one file, white space included.
pub const MAX_TOKENS: usize = 3_000_000;

/// The most errors reported for one file. Later ones are mostly echoes of earlier ones.
const MAX_ERRORS: usize = 100;

/// Parses one file, which must be shorter than 4 GiB.
pub fn parse(text: &str) -> Parse {
    let mut parser = parser::Parser::new(text, tokenize(text));
    grammar::file(&mut parser);
    let (green, errors) = parser.finish();
    Parse { green, errors }
}

/// Parses what `template_file` reads: any text, with values in `${ }`. [`ast::File::template_parts`] gives its pieces.
pub fn parse_template(text: &str) -> Parse {
    let mut parser = parser::Parser::new(text, lexer::tokenize_template(text));
    grammar::template(&mut parser);
    let (green, errors) = parser.finish();
    Parse { green, errors }
}

#[derive(Clone)]
pub struct Parse {
    green: rowan::GreenNode,
    errors: Vec<SyntaxError>,
}

impl Parse {
    pub fn file(&self) -> ast::File {
        ast::File::new(self.syntax())
    }

    pub fn syntax(&self) -> SyntaxNode {
        SyntaxNode::new_root(self.green.clone())
    }

    /// In the order of the text.
    pub fn errors(&self) -> &[SyntaxError] {
        &self.errors
    }
}

/// A mistake in the text. The message never quotes the text, which may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub range: TextRange,
    pub message: String,
    pub help: Option<&'static str>,
}
