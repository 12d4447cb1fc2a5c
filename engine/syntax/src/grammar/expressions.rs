//! Values, operators and the declarations that can follow `let`.

use super::blocks::{Entries, body, body_entries, branch};
use super::{module_import, name, named_block, resource};
use crate::SyntaxKind::{self, *};
use crate::parser::Parser;

/// Where an expression stands, which settles what a `{` or a new line after it means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// Where a resource or a module call is allowed.
    Declaration,
    Value,
    /// An `if`'s condition or a loop's collection: a `{` after it begins the branch.
    BeforeBranch,
    /// A `let` in a branch or function: a `{`, or a `[`, `(` or `-` on a new line, begins the result.
    BeforeResult,
}

/// How tightly operators bind, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Power {
    Any,
    Or,
    And,
    Not,
    Comparison,
    Coalesce,
    Pipe,
    Compose,
    Sum,
    Product,
    Negation,
}

/// An operator's own power, and the power that its right side is read at.
fn powers(operator: SyntaxKind) -> Option<(Power, Power)> {
    let same = |power| Some((power, power));
    match operator {
        Or => same(Power::Or),
        And => same(Power::And),
        Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => same(Power::Comparison),
        Coalesce => Some((Power::Coalesce, Power::Comparison)),
        Pipe => same(Power::Pipe),
        Compose => same(Power::Compose),
        Plus | Minus => same(Power::Sum),
        Star | Slash | Percent => same(Power::Product),
        _ => None,
    }
}

pub(super) fn expression(p: &mut Parser, place: Place) {
    operation(p, place, Power::Any);
}

/// Reads an operand and every operator that binds tighter than `floor`.
fn operation(p: &mut Parser, place: Place, floor: Power) {
    if !at_value(p, 0) || (place == Place::Value && p.starts_line(0) && at_block(p)) {
        return missing_value(p);
    }
    p.wrappable(|p, start| {
        if term(p, place) == Term::Declaration {
            return;
        }
        let place = if place == Place::Declaration { Place::Value } else { place };
        let mut compared = false;
        loop {
            match p.nth(0) {
                OpenBracket | Minus if place == Place::BeforeResult && p.starts_line(0) => break,
                Dot => p.wrap(start, Field, field),
                OpenBracket => p.wrap(start, Index, |p| {
                    p.bump();
                    expression(p, Place::Value);
                    p.expect(CloseBracket, "`]`");
                }),
                operator => {
                    let Some((power, right)) = powers(operator).filter(|(power, _)| *power > floor) else { break };
                    if power == Power::Comparison && compared {
                        p.error("comparisons do not chain", "join two comparisons with `&&`");
                    }
                    compared = power == Power::Comparison;
                    p.wrap(start, Binary, |p| {
                        p.bump();
                        if operator == Pipe { piped_call(p) } else { operation(p, place, right) }
                    });
                }
            }
        }
    });
}

/// Whether a value begins here. `name =` begins the next entry of a block whose value is yet to be typed.
fn at_value(p: &Parser, ahead: usize) -> bool {
    match p.nth(ahead) {
        Ident if p.word(ahead) == "let" && p.nth(ahead + 1) == Ident && p.nth(ahead + 2) == Equals => false,
        Ident => !matches!(p.nth(ahead + 1), Equals | Colon) || (ahead == 0 && !p.starts_line(0)),
        Int | Float | Duration | BadNumber | TextStart | OpenBrace | OpenBracket | OpenParen | Minus | Not => true,
        _ => false,
    }
}

fn at_block(p: &Parser) -> bool {
    p.at(Ident) && p.nth(1) == OpenBrace
}

fn missing_value(p: &mut Parser) {
    if p.at(Less) && p.nth(1) == Less {
        p.error("this heredoc does not begin properly", "`<<TAG` must be the last thing on its line");
    } else {
        p.expected("a value");
    }
    let at_end = |p: &Parser| {
        p.starts_line(0) || matches!(p.nth(0), CloseBrace | CloseBracket | CloseParen | Comma | InterpolationEnd)
    };
    if !at_end(p) {
        p.skip_until(at_end);
    }
}

#[derive(PartialEq)]
enum Term {
    Value,
    /// No operator can follow it.
    Declaration,
}

fn term(p: &mut Parser, place: Place) -> Term {
    match p.nth(0) {
        Ident => return word(p, place),
        TextStart => text(p),
        OpenBrace => p.node(Map, |p| body_entries(p, Entries::Separated)),
        OpenBracket => p.node(List, |p| sequence(p, CloseBracket, "`,` or `]`")),
        OpenParen => p.node(Paren, |p| {
            p.bump();
            expression(p, Place::Value);
            p.expect(CloseParen, "`)`");
        }),
        Minus if matches!(p.nth(1), Int | Float) && p.is_glued(1) => p.node(Literal, |p| {
            p.bump();
            p.bump();
        }),
        operator @ (Minus | Not) => p.node(Unary, |p| {
            p.bump();
            operation(p, place, if operator == Not { Power::Not } else { Power::Negation });
        }),
        _ => p.node(Literal, Parser::bump),
    }
    Term::Value
}

fn word(p: &mut Parser, place: Place) -> Term {
    if matches!(place, Place::Declaration | Place::Value) && declaration(p, place) {
        return Term::Declaration;
    }
    match p.word(0) {
        "true" | "false" => p.node(Literal, Parser::keyword),
        "if" if at_value(p, 1) && (place == Place::Declaration || !p.starts_line(1)) => conditional(p),
        "for" if p.nth(1) == OpenParen || p.word(2) == "in" || (p.nth(1), p.nth(2)) == (Ident, Comma) => repetition(p),
        _ if p.nth(1) == OpenParen && !(place == Place::BeforeResult && p.starts_line(1)) => call(p),
        _ => p.node(NameRef, Parser::bump),
    }
    Term::Value
}

/// Reads a declaration if one begins here. In a value's place it is still read as one, for the sake of
/// the evaluator's message, unless it can be a bare word followed by a nested block.
fn declaration(p: &mut Parser, place: Place) -> bool {
    let allowed = place == Place::Declaration;
    let named = p.nth(1) == Ident && p.nth(2) == OpenBrace;
    match (p.word(0), p.nth(1)) {
        ("read", Ident) if p.nth(2) == Dot => resource(p),
        ("wait", _) if allowed && named => named_block(p, Wait),
        ("provider", _) if allowed && named => named_block(p, Provider),
        ("import", TextStart) if allowed => module_import(p),
        ("use", OpenBrace) => p.node(Use, |p| {
            p.keyword();
            body(p, Entries::Plain);
        }),
        ("upstream_state" | "remote_state", OpenBrace) => p.node(Upstream, upstream),
        ("remote_state", TextStart) if allowed => p.node(Upstream, upstream),
        ("true" | "false", _) => return false,
        (_, OpenBrace) => p.node(ModuleCall, |p| {
            p.node(NameRef, Parser::bump);
            body(p, Entries::Plain);
        }),
        (_, Dot) if at_resource(p) => resource(p),
        _ => return false,
    }
    true
}

fn at_resource(p: &Parser) -> bool {
    let mut ahead = 1;
    while p.nth(ahead) == Dot && p.nth(ahead + 1) == Ident && !p.starts_line(ahead + 1) {
        ahead += 2;
    }
    p.nth(ahead) == OpenBrace
}

fn upstream(p: &mut Parser) {
    p.keyword();
    if p.at(TextStart) {
        text(p);
    }
    body(p, Entries::Plain);
}

fn field(p: &mut Parser) {
    p.bump();
    if p.starts_line(0) || !p.eat(Ident) {
        p.expected("a name after `.`");
    }
}

fn call(p: &mut Parser) {
    p.node(Call, |p| {
        p.node(NameRef, Parser::bump);
        sequence(p, CloseParen, "`,` or `)`");
    });
}

fn piped_call(p: &mut Parser) {
    if p.at(Ident) && p.nth(1) == OpenParen {
        return call(p);
    }
    p.error("expected a call after `|>`", "the parentheses are needed: `value |> upper()`");
    if p.at(Ident) && !p.starts_line(0) {
        p.skip_until(|_| true);
    }
}

/// Values with commas between them, inside brackets.
fn sequence(p: &mut Parser, close: SyntaxKind, what: &str) {
    p.bump();
    while (at_value(p, 0) && !p.at_outdent()) || p.at(Comma) || p.at(Stray) {
        let before = p.position();
        expression(p, Place::Value);
        if p.position() == before && !p.at(Comma) {
            break;
        }
        if !p.eat(Comma) && !p.at(close) {
            p.expected(what);
        }
    }
    p.expect(close, what);
}

pub(super) fn text(p: &mut Parser) {
    p.node(Text, |p| {
        p.bump();
        // The pieces of a string touch each other. A gap means that the lexer gave up on it.
        while p.is_glued(0) && matches!(p.nth(0), TextContent | InterpolationStart) {
            if !p.eat(TextContent) {
                p.node(Interpolation, interpolation);
            }
        }
        p.eat(TextEnd);
    });
}

pub(super) fn interpolation(p: &mut Parser) {
    p.bump();
    if !p.at(InterpolationEnd) {
        expression(p, Place::Value);
    }
    let at_end = |p: &Parser| p.starts_line(0) || matches!(p.nth(0), InterpolationEnd | TextEnd);
    if !at_end(p) {
        p.expected("`}`");
        p.skip_until(at_end);
    }
    p.expect(InterpolationEnd, "`}`");
}

fn conditional(p: &mut Parser) {
    p.node(If, |p| {
        p.keyword();
        if p.at(OpenBrace) {
            p.expected("a condition")
        } else {
            expression(p, Place::BeforeBranch)
        }
        branch(p);
        if p.word(0) == "else" && p.nth(1) != Equals {
            p.keyword();
            if p.word(0) == "if" { conditional(p) } else { branch(p) }
        }
    });
}

fn repetition(p: &mut Parser) {
    p.node(For, |p| {
        p.keyword();
        let parenthesised = p.eat(OpenParen);
        name(p);
        if p.eat(Comma) {
            name(p);
        } else if parenthesised {
            p.error("expected `,`", "write `for x in list`, `for (i, x) in list` or `for k, v in map`");
        }
        if parenthesised {
            p.expect(CloseParen, "`)`");
        }
        if p.word(0) == "in" {
            p.keyword()
        } else {
            p.expected("`in`")
        }
        expression(p, Place::BeforeBranch);
        if p.at(Colon) {
            p.error("expected `{`", "write `for x in list { VALUE }`, which is a list with no brackets around it");
        }
        branch(p);
    });
}
