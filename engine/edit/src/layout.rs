//! Puts an entry into a list, a map or a body, or takes one out, in the layout that its neighbours have.

use std::ops::Range;

use carina_syntax::{SyntaxElement, SyntaxKind, SyntaxNode};

type Edits = Vec<(Range<usize>, String)>;

const INDENT: &str = "  ";

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Before,
    After,
}

pub(crate) fn replacement(text: &str, node: &SyntaxNode, source: &str) -> Edits {
    let range = range_of(node);
    vec![(range.clone(), laid_out(text, indent_at(text, range.start), source))]
}

/// With its comma, and with its line if nothing else is on that.
pub(crate) fn removal(text: &str, entry: &SyntaxNode) -> Edits {
    let Range { start, end } = with_comma(entry);
    let (line_start, line_end) = (line_start(text, start), line_end(text, end));
    let range = if text[line_start..start].trim().is_empty() && text[end..line_end].trim().is_empty() {
        line_start..text[line_end..].find('\n').map_or(text.len(), |at| line_end + at + 1)
    } else {
        start..text.len() - text[end..].trim_start_matches(' ').len()
    };
    vec![(range, String::new())]
}

/// As the last thing between the brackets of `holder`.
pub(crate) fn appended(text: &str, holder: &SyntaxNode, source: &str) -> Edits {
    if let Some(last) = holder.last_child() {
        return beside(text, &last, Side::After, source);
    }
    let Range { start, .. } = range_of(holder);
    let (indent, inside) = (indent_at(text, start), start + 1);
    let on_its_line =
        format!("{}{indent}{INDENT}{}", newline(text), laid_out(text, &format!("{indent}{INDENT}"), source));
    let addition = match holder.kind() {
        _ if line_end(text, inside) < range_of(holder).end => on_its_line,
        _ if source.contains('\n') => format!("{on_its_line}{}{indent}", newline(text)),
        SyntaxKind::List => source.to_owned(),
        _ => format!(" {source} "),
    };
    vec![(inside..inside, addition)]
}

pub(crate) fn beside(text: &str, neighbour: &SyntaxNode, side: Side, source: &str) -> Edits {
    let (range, whole) = (range_of(neighbour), with_comma(neighbour));
    let indent = indent_at(text, range.start);
    let source = laid_out(text, indent, source);
    let is_in_list = neighbour.parent().is_some_and(|parent| parent.kind() == SyntaxKind::List);
    let comma = if is_in_list || whole != range { "," } else { "" };
    let starts_line = line_start(text, range.start) + indent.len() == range.start;
    let gap = match comma {
        _ if starts_line => format!("{}{indent}", newline(text)),
        "" => "  ".to_owned(),
        _ => " ".to_owned(),
    };
    let end = line_end(text, whole.end);
    let rest = text[whole.end..end].trim_start();
    let has_comment = starts_line && (rest.starts_with('#') || rest.starts_with("//"));
    match side {
        Side::Before => vec![(range.start..range.start, format!("{source}{comma}{gap}"))],
        // The comment at the end of the neighbour's line stays with it.
        Side::After if has_comment => {
            let missing = if whole == range { comma } else { "" };
            vec![(range.end..range.end, missing.to_owned()), (end..end, format!("{gap}{source}{comma}"))]
        }
        Side::After => vec![(range.end..range.end, format!("{comma}{gap}{source}"))],
    }
}

/// Indents the lines after the first by their depth in brackets. A heredoc's lines are its value, so they stay.
fn laid_out(text: &str, indent: &str, source: &str) -> String {
    if source.contains("<<") {
        return source.replace('\n', newline(text));
    }
    let (mut lines, mut depth) = (Vec::new(), 0_usize);
    for (number, line) in source.lines().enumerate() {
        depth = depth.saturating_sub(usize::from(line.starts_with(['}', ']'])));
        lines.push(if number == 0 { line.to_owned() } else { format!("{indent}{}{line}", INDENT.repeat(depth)) });
        depth += usize::from(line.ends_with(['{', '[']));
    }
    lines.join(newline(text))
}

pub fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

fn range_of(node: &SyntaxNode) -> Range<usize> {
    node.text_range().into()
}

fn with_comma(entry: &SyntaxNode) -> Range<usize> {
    let mut after = std::iter::successors(entry.next_sibling_or_token(), SyntaxElement::next_sibling_or_token);
    let comma = after.find(|next| !next.kind().is_trivia()).filter(|next| next.kind() == SyntaxKind::Comma);
    comma.map_or(entry.text_range(), |comma| entry.text_range().cover(comma.text_range())).into()
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |at| at + 1)
}

fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |at| offset + at)
}

fn indent_at(text: &str, offset: usize) -> &str {
    let line = &text[line_start(text, offset)..offset];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
