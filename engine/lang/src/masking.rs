//! Finds the literals in a file that become secrets, so that a diagnostic never shows one.

use std::ops::Range;

use carina_syntax::ast::{self, AstNode};
use carina_syntax::{SyntaxKind, SyntaxNode, Token};
use hashbrown::HashMap;

/// Those inside `secret(...)`, those piped into it, and those of the file's `let`s and arguments that
/// reach it by name. Sorted, and none overlaps another.
pub fn secret_literals(text: &str) -> Vec<Range<usize>> {
    if !text.contains("secret") {
        return Vec::new();
    }
    let mut found = between_parentheses(text);
    found.extend(flowing_in(&carina_syntax::parse(text).syntax()));
    found.sort_by_key(|range| range.start);
    found.dedup();
    found
}

fn is_literal(kind: SyntaxKind) -> bool {
    use SyntaxKind::*;
    matches!(kind, TextContent | Int | Float | Duration | BadNumber | Stray)
}

/// Goes by tokens, since the mistake being shown may have broken the tree. Bare words are masked too:
/// one may be a password that lacks its quotes.
fn between_parentheses(text: &str) -> Vec<Range<usize>> {
    let (tokens, _) = carina_syntax::tokenize(text);
    let (mut found, mut depth, mut previous) = (Vec::new(), 0_usize, "");
    for Token { kind, range } in tokens.into_iter().filter(|token| !token.kind.is_trivia()) {
        match kind {
            SyntaxKind::OpenParen if depth > 0 || previous == "secret" => depth += 1,
            SyntaxKind::CloseParen => depth = depth.saturating_sub(1),
            _ if depth > 0 && (is_literal(kind) || kind == SyntaxKind::Ident) => found.push(range.into()),
            _ => {}
        }
        previous = &text[range];
    }
    found
}

fn flowing_in(root: &SyntaxNode) -> Vec<Range<usize>> {
    let mut definitions: HashMap<String, Vec<SyntaxNode>> = HashMap::new();
    let mut pending = Vec::new();
    for node in root.descendants() {
        let function = ast::Call::cast(node.clone()).and_then(|call| call.function());
        if function.is_some_and(|function| function.syntax().text() == "secret") {
            let is_piped_into = |parent: &SyntaxNode| parent.kind() == SyntaxKind::Binary;
            pending.push(node.parent().filter(is_piped_into).unwrap_or(node));
        } else if matches!(node.kind(), SyntaxKind::Let | SyntaxKind::Argument | SyntaxKind::Parameter)
            && let Some(name) = node.children().find_map(ast::Name::cast)
        {
            definitions.entry(name.syntax().to_string()).or_default().push(node);
        }
    }
    let mut found = Vec::new();
    while let Some(node) = pending.pop() {
        for token in node.descendants_with_tokens().filter_map(|element| element.into_token()) {
            if is_literal(token.kind()) {
                found.push(token.text_range().into());
            } else if token.parent().is_some_and(|parent| parent.kind() == SyntaxKind::NameRef) {
                pending.extend(definitions.remove(token.text()).into_iter().flatten());
            }
        }
    }
    found
}
