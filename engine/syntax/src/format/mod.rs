//! The formatter: two-space indents, aligned `=`, and every comment kept.
//!
//! The author decides what fits on a line. Brackets that were written on one line stay on it, and those
//! that were not get a line for each entry. Strings and heredocs are never touched.

mod gap;
mod layout;

use crate::{SyntaxElement, SyntaxError, SyntaxKind, SyntaxNode, parse};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FormatError {
    Syntax(Vec<SyntaxError>),
    /// Moving white space would change how the text is read, as in `1 .5`.
    WouldChangeMeaning,
}

pub fn format(text: &str) -> Result<String, FormatError> {
    let parsed = parse(text);
    if !parsed.errors().is_empty() {
        return Err(FormatError::Syntax(parsed.errors().to_vec()));
    }
    let uses_crlf = text.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r'));
    let mut formatted = layout::Layout { newline: if uses_crlf { "\r\n" } else { "\n" } }.file(&parsed.syntax());
    if text.starts_with('\u{feff}') {
        formatted.insert(0, '\u{feff}');
    }
    if formatted == text {
        return Ok(formatted);
    }
    let again = parse(&formatted);
    let is_same = again.errors().is_empty() && meaning(&again.syntax()).eq(meaning(&parsed.syntax()));
    if is_same { Ok(formatted) } else { Err(FormatError::WouldChangeMeaning) }
}

/// The tree without what the formatter may change. `None` closes a node.
fn meaning(root: &SyntaxNode) -> impl Iterator<Item = Option<(SyntaxKind, String)>> + use<> {
    root.preorder_with_tokens().filter_map(|event| match event {
        rowan::WalkEvent::Enter(SyntaxElement::Node(node)) => Some(Some((node.kind(), String::new()))),
        rowan::WalkEvent::Leave(SyntaxElement::Node(_)) => Some(None),
        rowan::WalkEvent::Enter(SyntaxElement::Token(token)) => {
            let matters = !token.kind().is_trivia() && token.kind() != SyntaxKind::Comma;
            matters.then(|| Some((token.kind(), token.text().to_owned())))
        }
        rowan::WalkEvent::Leave(SyntaxElement::Token(_)) => None,
    })
}
