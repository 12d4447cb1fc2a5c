//! Type annotations.

use super::expressions::text;
use super::{dotted, name};
use crate::SyntaxKind::*;
use crate::parser::Parser;

pub(super) fn type_expression(p: &mut Parser) {
    if !at_type(p) {
        return p.expected("a type");
    }
    p.wrappable(|p, start| {
        member(p);
        if p.at(Bar) {
            p.wrap(start, UnionType, |p| {
                while p.eat(Bar) {
                    if at_type(p) { member(p) } else { p.expected("a type") }
                }
            });
        }
    });
}

fn at_type(p: &Parser) -> bool {
    p.at(TextStart) || (p.at(Ident) && p.nth(1) != Colon)
}

fn member(p: &mut Parser) {
    match (p.word(0), p.nth(1)) {
        ("", _) => p.node(LiteralType, text),
        ("struct", OpenBrace) => p.node(StructType, fields),
        (_, OpenParen) if !p.starts_line(1) => p.node(AppliedType, |p| {
            p.keyword();
            p.bump();
            type_expression(p);
            p.expect(CloseParen, "`)`");
        }),
        _ => p.node(NamedType, dotted),
    }
}

fn fields(p: &mut Parser) {
    p.keyword();
    p.bump();
    while p.at(Ident) && !p.at_outdent() {
        p.node(StructField, |p| {
            name(p);
            if p.expect(Colon, "`:` and the field's type") {
                type_expression(p);
            }
        });
        if !p.eat(Comma) && !p.at(CloseBrace) {
            p.expected("`,` or `}`");
        }
    }
    p.expect(CloseBrace, "`}`");
}
