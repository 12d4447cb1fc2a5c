//! What stands between two parts of a node: line breaks and comments.

use crate::{SyntaxElement, SyntaxKind, SyntaxNode};

/// A child of a node, with the gap before it.
pub(super) struct Part {
    pub gap: Gap,
    pub element: SyntaxElement,
}

#[derive(Default)]
pub(super) struct Gap {
    pub comments: Vec<Comment>,
    /// After the last comment.
    pub end: Break,
}

pub(super) struct Comment {
    pub before: Break,
    pub text: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Break {
    #[default]
    None,
    Line,
    BlankLine,
}

/// A node's children, and the gap after the last. Commas that separate entries are part of a gap.
pub(super) fn parts(node: &SyntaxNode) -> (Vec<Part>, Gap) {
    let keeps_commas = matches!(node.kind(), SyntaxKind::For | SyntaxKind::Require);
    let (mut parts, mut gap) = (Vec::new(), Gap::default());
    for element in node.children_with_tokens() {
        match element.kind() {
            SyntaxKind::Whitespace => gap.end = gap.end.max(Break::of(&element.to_string())),
            SyntaxKind::Comment => {
                let text = element.to_string().trim_end().to_owned();
                gap.comments.push(Comment { before: std::mem::take(&mut gap.end), text });
            }
            SyntaxKind::Comma if !keeps_commas => {}
            _ => parts.push(Part { gap: std::mem::take(&mut gap), element }),
        }
    }
    (parts, gap)
}

impl Break {
    fn of(space: &str) -> Break {
        match space.matches('\n').count().max(space.matches('\r').count()) {
            0 => Break::None,
            1 => Break::Line,
            _ => Break::BlankLine,
        }
    }
}

impl Gap {
    pub fn widest(&self) -> Break {
        self.comments.iter().map(|comment| comment.before).fold(self.end, Break::max)
    }

    pub fn spans_lines(&self) -> bool {
        self.widest() != Break::None || self.comments.iter().any(|comment| comment.text.contains(['\n', '\r']))
    }

    /// Where the gap first leaves its line, or else its end.
    pub fn first_break(&mut self) -> &mut Break {
        let breaks = self.comments.iter_mut().map(|comment| &mut comment.before);
        breaks.into_iter().find(|before| **before != Break::None).unwrap_or(&mut self.end)
    }
}
