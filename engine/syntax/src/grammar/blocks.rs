//! Everything between braces.

use super::expressions::{Place, expression, text};
use super::{binding, dotted, name};
use crate::SyntaxKind::*;
use crate::TextRange;
use crate::parser::Parser;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entries {
    Plain,
    /// A map's entries may have commas.
    Separated,
    /// `from` and `to` take a type and a name.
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
    if p.at(TextStart) {
        text(p)
    } else {
        name(p)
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
    if p.at(Ident) && p.nth(1) == Dot {
        return p.node(Address, |p| {
            dotted(p);
            if p.at(TextStart) { text(p) } else { p.expected("the resource's name in quotes") }
        });
    }
    p.error("expected an address", "write the type and then the name in quotes: `provider.service.Type 'name'`");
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

/// The body of a function, a loop or an `if`: some `let`s and then one result.
pub(super) fn branch(p: &mut Parser) {
    if !p.at(OpenBrace) {
        return p.expected("`{`");
    }
    p.node(Branch, |p| {
        let open = p.range();
        p.bump();
        while p.word(0) == "let" && p.nth(1) == Ident && !p.at_outdent() {
            binding(p, Place::BeforeResult);
        }
        if !p.at_outdent() {
            expression(p, Place::Declaration);
        }
        if !matches!(p.nth(0), CloseBrace | InterpolationEnd | End) && !p.at_outdent() {
            p.error(
                "expected `}`",
                "this block holds any number of `let`s and then one value, resource or module call",
            );
            p.skip_until(|p| matches!(p.nth(0), CloseBrace | InterpolationEnd));
        }
        close_brace(p, open);
    });
}
