//! Lays a tree out as text.

use super::gap::{Break, Gap, Part, parts};
use crate::SyntaxKind::{self, *};
use crate::{SyntaxElement, SyntaxNode};

const INDENT: &str = "  ";
/// One freak key must not pad all its neighbours.
const WIDEST_ALIGNED: usize = 80;

pub(super) struct Layout {
    pub newline: &'static str,
}

/// One entry between brackets, already laid out.
struct Entry {
    gap: Gap,
    kind: SyntaxKind,
    text: String,
    /// The length of its name, after which it can be padded. Only an entry of one line has one.
    name_length: Option<usize>,
    ends_in_heredoc: bool,
}

impl Layout {
    pub fn file(&self, file: &SyntaxNode) -> String {
        let (items, mut end) = parts(file);
        let mut out = String::new();
        let mut follows_block = false;
        for mut item in self.entries(items, 0) {
            let is_block = item.text.contains('\n');
            if (is_block || follows_block) && !out.is_empty() && item.gap.widest() != Break::BlankLine {
                *item.gap.first_break() = Break::BlankLine;
            }
            self.start_entry(&mut out, &mut item.gap, 0);
            out.push_str(&item.text);
            follows_block = is_block;
        }
        end.end = Break::Line;
        self.gap(&mut out, &end, 0, 0);
        out.trim_start().to_owned()
    }

    fn element(&self, element: &SyntaxElement, depth: usize) -> String {
        match element.as_node().filter(|node| !matches!(node.kind(), Text | Literal)) {
            Some(node) => self.node(node, depth),
            None => element.to_string(),
        }
    }

    fn node(&self, node: &SyntaxNode, depth: usize) -> String {
        let mut out = String::new();
        let mut parts = parts(node).0.into_iter();
        let mut previous: Option<SyntaxElement> = None;
        let mut inner_depth = depth;
        while let Some(Part { mut gap, mut element }) = parts.next() {
            if let Some(previous) = &previous {
                // A long chain of operators may be broken anywhere.
                let keeps_break = node.kind() == Binary || !gap.comments.is_empty() || ends_in_heredoc(previous);
                gap.end = gap.end.min(if keeps_break { Break::Line } else { Break::None });
                if gap.widest() != Break::None {
                    inner_depth = depth + 1;
                }
                let is_closer = matches!(element.kind(), CloseParen | CloseBracket);
                self.gap(&mut out, &gap, inner_depth, if is_closer { depth } else { inner_depth });
                if gap.end == Break::None && (!gap.comments.is_empty() || is_spaced(node.kind(), previous, &element)) {
                    out.push(' ');
                }
            }
            out.push_str(&self.element(&element, inner_depth));
            if let Some(closer) = closer_of(node.kind(), element.kind()) {
                let mut inside = Vec::new();
                for part in parts.by_ref() {
                    if part.element.kind() == closer {
                        self.bracketed(&mut out, node.kind(), inside, part.gap, inner_depth);
                        out.push_str(&part.element.to_string());
                        element = part.element;
                        break;
                    }
                    inside.push(part);
                }
            }
            previous = Some(element);
        }
        out
    }

    /// What stands between a pair of brackets.
    fn bracketed(&self, out: &mut String, kind: SyntaxKind, inside: Vec<Part>, end: Gap, depth: usize) {
        if inside.is_empty() && end.comments.is_empty() {
            return;
        }
        let was_broken = end.spans_lines() || inside.iter().any(|part| part.gap.spans_lines());
        // Square and round brackets hug a tall entry, as in `[{`.
        let hugs = matches!(kind, List | Call | Function);
        let entries = self.entries(inside, if hugs && !was_broken { depth } else { depth + 1 });
        let takes_commas =
            hugs || kind == StructType || (kind == Map && entries.iter().all(|entry| entry.kind == Assign));
        let is_tall = !hugs && entries.iter().any(|entry| entry.text.contains('\n'));
        if was_broken || is_tall || (entries.len() > 1 && !takes_commas) {
            self.one_a_line(out, kind, entries, end, depth);
        } else {
            self.in_line(out, &entries, &end, if hugs { "" } else { " " });
        }
    }

    fn in_line(&self, out: &mut String, entries: &[Entry], end: &Gap, padding: &str) {
        for (position, entry) in entries.iter().enumerate() {
            out.push_str(if position == 0 { "" } else { "," });
            self.gap(out, &entry.gap, 0, 0);
            out.push_str(if position == 0 && entry.gap.comments.is_empty() { padding } else { " " });
            out.push_str(&entry.text);
        }
        self.gap(out, end, 0, 0);
        out.push_str(if end.comments.is_empty() { padding } else { " " });
    }

    fn one_a_line(&self, out: &mut String, kind: SyntaxKind, mut entries: Vec<Entry>, mut end: Gap, depth: usize) {
        align(&mut entries);
        let opening = entries.first_mut().map_or(&mut end, |first| &mut first.gap).first_break();
        *opening = (*opening).min(Break::Line);
        let count = entries.len();
        for (position, mut entry) in entries.into_iter().enumerate() {
            self.start_entry(out, &mut entry.gap, depth + 1);
            out.push_str(&entry.text);
            // Carina takes a last comma in a list and not in a call.
            let is_last = position + 1 == count;
            let has_comma = match kind {
                List | StructType => !(is_last && entry.ends_in_heredoc),
                Call | Function => !is_last,
                _ => false,
            };
            if has_comma {
                if entry.ends_in_heredoc {
                    self.line_break(out, Break::Line, depth + 1);
                }
                out.push(',');
            }
        }
        end.end = Break::Line;
        self.gap(out, &end, depth + 1, depth);
    }

    fn entries(&self, parts: Vec<Part>, depth: usize) -> Vec<Entry> {
        let entry = |Part { gap, element }| {
            let text = self.element(&element, depth);
            let is_aligned = matches!(element.kind(), Assign | Argument | Output) && !text.contains(['\n', '\r']);
            let name = element.as_node().and_then(SyntaxNode::first_child).filter(|_| is_aligned);
            let name_length = name.map(|name| name.text_range().len().into());
            Entry { gap, kind: element.kind(), text, name_length, ends_in_heredoc: ends_in_heredoc(&element) }
        };
        parts.into_iter().map(entry).collect()
    }

    fn start_entry(&self, out: &mut String, gap: &mut Gap, depth: usize) {
        gap.end = gap.end.max(Break::Line);
        self.gap(out, gap, depth, depth);
    }

    fn gap(&self, out: &mut String, gap: &Gap, comment_depth: usize, end_depth: usize) {
        for comment in &gap.comments {
            match comment.before {
                Break::None => out.push(' '),
                before => self.line_break(out, before, comment_depth),
            }
            out.push_str(&comment.text);
        }
        if gap.end != Break::None {
            self.line_break(out, gap.end, end_depth);
        }
    }

    fn line_break(&self, out: &mut String, width: Break, depth: usize) {
        out.push_str(&self.newline.repeat(if width == Break::BlankLine { 2 } else { 1 }));
        out.push_str(&INDENT.repeat(depth));
    }
}

/// Pads the names in each run of one-line entries. A blank line or any other entry ends a run.
fn align(entries: &mut [Entry]) {
    let continues = |one: &Entry, next: &Entry| {
        one.name_length.is_some() && next.name_length.is_some() && next.gap.widest() != Break::BlankLine
    };
    let width = |entry: &Entry| entry.name_length.map_or(0, |length| entry.text[..length].chars().count());
    for run in entries.chunk_by_mut(continues) {
        let widest = run.iter().map(width).filter(|width| *width <= WIDEST_ALIGNED).max().unwrap_or(0);
        for entry in run {
            if let Some(length) = entry.name_length {
                let padding = " ".repeat(widest.saturating_sub(width(entry)));
                entry.text.insert_str(length, &padding);
            }
        }
    }
}

/// The token that ends a list of entries, if `token` begins one in a node of this kind.
fn closer_of(node: SyntaxKind, token: SyntaxKind) -> Option<SyntaxKind> {
    match (node, token) {
        (_, OpenBrace) => Some(CloseBrace),
        (List, OpenBracket) => Some(CloseBracket),
        (Call | Function, OpenParen) => Some(CloseParen),
        _ => None,
    }
}

fn is_spaced(node: SyntaxKind, left: &SyntaxElement, right: &SyntaxElement) -> bool {
    match (left.kind(), right.kind()) {
        (Dot | OpenParen | OpenBracket, _) | (_, Dot | CloseParen | OpenBracket | CloseBracket | Comma | Colon) => {
            false
        }
        (_, OpenParen) => node == For,
        // Glued to digits, the sign would be part of the number.
        (Minus, _) if node == Unary => right.to_string().starts_with(|first: char| first.is_ascii_digit()),
        _ => node != Unary,
    }
}

/// Nothing may follow a heredoc's tag on its line.
fn ends_in_heredoc(element: &SyntaxElement) -> bool {
    let last = element.as_node().and_then(SyntaxNode::last_token);
    last.is_some_and(|last| last.kind() == TextEnd && !matches!(last.text(), "'" | "\""))
}
