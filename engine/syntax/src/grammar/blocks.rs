//! Everything between braces.

use super::expressions::{Place, expression, text};
use super::{binding, dotted, name, state_block};
use crate::SyntaxKind::*;
use crate::TextRange;
use crate::parser::Parser;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entries {
    Plain,
    /// A map's entries may have commas.
    Separated,
    /// `from` and `to` take a name in quotes, perhaps after a type.
    Addresses,
}

pub(super) fn body(p: &mut Parser, entries: Entries) {
    if p.at(OpenBrace) { p.node(Body, |p| body_entries(p, entries)) } else { p.expected("`{`") }
}

pub(super) fn body_entries(p: &mut Parser, entries: Entries) {
    braced(p, "`name = value` or a nested block", |p| {
        match (p.nth(0), p.nth(1)) {
            (Ident, Ident) if p.word(0) == "let" => binding(p, Place::Value),
            (Ident, OpenBrace) => p.node(Block, |p| {
                name(p);
                body(p, entries);
            }),
            (Ident, Dot) => return,
            (Ident | TextStart, _) => p.node(Assign, |p| assignment(p, entries)),
            _ => return,
        }
        if entries == Entries::Separated {
            p.eat(Comma);
        }
    });
}

fn assignment(p: &mut Parser, entries: Entries) {
    let takes_address = entries == Entries::Addresses && matches!(p.word(0), "from" | "to");
    let for_keyword = match p.word(0) {
        "if" => Some("a condition goes in the value: `name = if CONDITION { VALUE }`"),
        "for" => Some("a loop goes in the value: `rules = for x in list { { key = x } }`"),
        _ => None,
    };
    if p.at(TextStart) {
        text(p)
    } else {
        name(p)
    }
    if let Some(help) = for_keyword.filter(|_| !p.at(Equals) && !p.at(Colon)) {
        p.error("expected `=`", help);
        return p.skip_until(at_next_entry);
    }
    if p.at(Colon) {
        p.error("expected `=`", "write `name = value`");
        p.bump();
    } else if !p.expect(Equals, "`=`") && (p.starts_line(0) || p.at(CloseBrace)) {
        return;
    }
    if !takes_address {
        return expression(p, Place::Value);
    }
    if p.at(TextStart) {
        return p.node(Address, text);
    }
    if p.at(Ident) && p.nth(1) == Dot {
        return p.node(Address, |p| {
            dotted(p);
            if p.at(TextStart) { text(p) } else { p.expected("the resource's name in quotes") }
        });
    }
    p.error("expected an address", "write the name in quotes, after its type: `awscc.s3.Bucket 'logs'`");
    if !p.starts_line(0) && !p.at(CloseBrace) {
        p.skip_until(at_next_entry);
    }
}

/// Reads `{`, entries and `}`. When `entry` takes nothing, the rest of the line is skipped, so that a
/// mistake costs one line and not the block.
pub(super) fn braced(p: &mut Parser, what: &str, entry: impl Fn(&mut Parser)) {
    let open = p.range();
    p.bump();
    while !matches!(p.nth(0), CloseBrace | InterpolationEnd | End) && !p.at_outdent() {
        let before = p.position();
        entry(p);
        if p.position() != before {
            continue;
        }
        if p.at(Comma) {
            p.error("a block takes no commas", "remove it");
            p.skip_until(|_| true);
        } else {
            p.report(p.range(), format!("expected {what}"), None);
            p.skip_until(at_next_entry);
        }
    }
    close_brace(p, open);
}

fn at_next_entry(p: &Parser) -> bool {
    p.starts_line(0) || matches!(p.nth(0), CloseBrace | InterpolationEnd)
}

fn close_brace(p: &mut Parser, open: TextRange) {
    if !p.eat(CloseBrace) {
        p.report(open, "this `{` is never closed".to_owned(), Some("end the block with `}`"));
    }
}

/// A function's body: some `let`s and then one result.
pub(super) fn function_body(p: &mut Parser) {
    statements(p, |p| {
        while at_binding(p) {
            binding(p, Place::BeforeResult);
        }
        if !p.at_outdent() {
            expression(p, Place::Declaration);
        }
    });
}

/// The body of a loop or an `if`: `let`s, declarations and state blocks, and perhaps a value at the end.
pub(super) fn branch(p: &mut Parser) {
    statements(p, |p| {
        while !p.at_outdent() {
            let before = p.position();
            if at_binding(p) {
                binding(p, if binds_declaration(p) { Place::Declaration } else { Place::BeforeResult });
            } else if at_state_block(p) {
                state_block(p);
            } else {
                let may_declare = matches!(p.word(0), "if" | "for" | "read") || opening_brace(p, 0).is_some();
                expression(p, Place::Declaration);
                if !may_declare {
                    break;
                }
            }
            if p.position() == before || at_end_of_block(p) {
                break;
            }
        }
    });
}

fn statements(p: &mut Parser, content: impl FnOnce(&mut Parser)) {
    if !p.at(OpenBrace) {
        return p.expected("`{`");
    }
    p.node(Branch, |p| {
        let open = p.range();
        p.bump();
        content(p);
        if !at_end_of_block(p) && !p.at_outdent() {
            p.error("expected `}`", "a value is the last thing in its block");
            p.skip_until(|p| matches!(p.nth(0), CloseBrace | InterpolationEnd));
        }
        close_brace(p, open);
    });
}

fn at_end_of_block(p: &Parser) -> bool {
    matches!(p.nth(0), CloseBrace | InterpolationEnd | End)
}

fn at_binding(p: &Parser) -> bool {
    p.word(0) == "let" && p.nth(1) == Ident && !p.at_outdent()
}

/// A module may be called `import` too, and its call is told by its first argument.
fn at_state_block(p: &Parser) -> bool {
    let is_call = p.nth(3) == Equals && !matches!(p.word(2), "from" | "to" | "id");
    matches!(p.word(0), "import" | "moved" | "removed") && opening_brace(p, 0) == Some(1) && !is_call
}

/// How far ahead the `{` is that follows a name or a dotted path on the same line.
fn opening_brace(p: &Parser, start: usize) -> Option<usize> {
    let mut ahead = start;
    while p.nth(ahead) == Ident && p.nth(ahead + 1) == Dot {
        ahead += 2;
    }
    (p.nth(ahead) == Ident && p.nth(ahead + 1) == OpenBrace && !p.starts_line(ahead + 1)).then_some(ahead + 1)
}

/// Whether the `let` that begins here names a resource, a module call or a wait.
///
/// `let a = b { k = a }` may also be a value, and then a map that is the block's result. That is how it is read if the
/// braces end the block and use the name, which no declaration has a reason to do.
fn binds_declaration(p: &Parser) -> bool {
    const VALUE: usize = 3;
    /// Looking any further, in blocks inside blocks, would be slow.
    const LONGEST_MAP: usize = 5000;
    if matches!(p.word(VALUE), "read" | "wait") && !p.starts_line(VALUE + 1) && opening_brace(p, VALUE + 1).is_some() {
        return true;
    }
    let Some(brace) = opening_brace(p, VALUE) else { return false };
    if matches!(p.word(VALUE), "aws" | "awscc") && p.word(brace - 1).starts_with(char::is_uppercase) {
        return true;
    }
    let (mut depth, mut is_used) = (0, false);
    for ahead in brace..brace + LONGEST_MAP {
        match p.nth(ahead) {
            OpenBrace => depth += 1,
            CloseBrace if depth == 1 => return !(is_used && p.nth(ahead + 1) == CloseBrace),
            CloseBrace => depth -= 1,
            Ident => is_used |= p.word(ahead) == p.word(1) && p.nth(ahead - 1) != Dot && p.nth(ahead + 1) != Equals,
            End => break,
            _ => {}
        }
    }
    true
}
