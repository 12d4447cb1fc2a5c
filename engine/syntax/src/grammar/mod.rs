//! The grammar, one function for each production. This file has the top-level items.
//!
//! No word is reserved, so a keyword is recognised by what follows it. The grammar is wider than the
//! language: which attributes a block takes and where a declaration may stand are left to the evaluator,
//! which can say more about the mistake.

mod blocks;
mod expressions;
mod types;

use self::blocks::{Entries, body, braced, function_body};
use self::expressions::{Place, expression, interpolation, text};
use self::types::type_expression;
use crate::SyntaxKind::{self, *};
use crate::parser::Parser;

pub(crate) fn file(p: &mut Parser) {
    while !p.at(End) {
        let before = p.position();
        item(p);
        if p.position() == before {
            not_an_item(p);
        }
    }
}

pub(crate) fn template(p: &mut Parser) {
    while !p.at(End) {
        if p.at(InterpolationStart) {
            p.node(Interpolation, interpolation);
        } else if !p.eat(TextContent) {
            // What is left of an interpolation whose mistake has been reported.
            p.skip_until(|p| matches!(p.nth(0), TextContent | InterpolationStart));
        }
    }
}

fn item(p: &mut Parser) {
    match (p.word(0), p.nth(1)) {
        ("let", next) if !matches!(next, OpenBrace | Dot) => binding(p, Place::Declaration),
        ("backend", Ident) => named_block(p, Backend),
        ("provider", Ident) => named_block(p, Provider),
        ("arguments", OpenBrace) => arguments(p),
        ("input", OpenBrace) if p.nth(3) == Colon => arguments(p),
        ("attributes" | "exports", OpenBrace) => outputs(p),
        ("output", OpenBrace) if p.nth(3) == Colon => outputs(p),
        ("import" | "moved" | "removed", OpenBrace) => state_block(p),
        ("import", TextStart) => module_import(p),
        ("require", next) if !matches!(next, OpenBrace | Dot) => require(p),
        ("fn", Ident) => function(p),
        ("if" | "for", next) if !matches!(next, OpenBrace | Dot | Equals | Colon) => expression(p, Place::Declaration),
        ("read" | "wait", Ident) => expression(p, Place::Declaration),
        (word, OpenBrace) if !word.is_empty() => expression(p, Place::Declaration),
        (word, Dot) if !word.is_empty() => resource(p),
        _ => {}
    }
}

fn not_an_item(p: &mut Parser) {
    let help = match (p.nth(0), p.word(0), p.nth(1)) {
        (CloseBrace, ..) => "this `}` closes nothing",
        (Ident, _, Equals) => "write `let name = value` to name a value",
        (Ident, "resource" | "module" | "variable" | "data", TextStart) => {
            "a resource is written `let name = awscc.s3.Bucket { ... }`"
        }
        _ => "a file holds `let`, resources, module calls and blocks such as `provider` and `exports`",
    };
    p.error("expected a declaration", help);
    p.skip_until(|p| p.starts_line(0) && p.at(Ident));
}

fn binding(p: &mut Parser, place: Place) {
    p.node(Let, |p| {
        p.keyword();
        name(p);
        if p.expect(Equals, "`=`") {
            expression(p, place);
        }
    });
}

/// A name that is being given to something.
fn name(p: &mut Parser) {
    if !p.at(Ident) {
        return p.expected("a name");
    }
    if p.word(0).starts_with('_') && p.word(0) != "_" {
        p.error("a name cannot start with `_`", "start it with a letter");
    }
    p.node(Name, Parser::bump);
    if p.at(Minus) && p.is_glued(0) {
        p.error("a name cannot hold `-`", "use `_`; a key of a map may be put in quotes");
        p.skip_until(|p| !p.is_glued(0) || !matches!(p.nth(0), Minus | Ident | Int | BadNumber));
    }
}

/// `backend`, `provider` or `wait`, a name and a body.
fn named_block(p: &mut Parser, kind: SyntaxKind) {
    p.node(kind, |p| {
        p.keyword();
        name(p);
        body(p, Entries::Plain);
    });
}

fn state_block(p: &mut Parser) {
    p.node(StateBlock, |p| {
        p.keyword();
        body(p, Entries::Addresses);
    });
}

fn resource(p: &mut Parser) {
    p.node(Resource, |p| {
        if p.word(0) == "read" && p.nth(1) == Ident {
            p.keyword();
        }
        dotted(p);
        body(p, Entries::Plain);
    });
}

fn dotted(p: &mut Parser) {
    p.node(Dotted, |p| {
        p.bump();
        while p.eat(Dot) {
            if p.starts_line(0) || !p.eat(Ident) {
                return p.expected("a name after `.`");
            }
        }
    });
}

/// The older `import './m' as m`. After `let m =` it has no `as`.
fn module_import(p: &mut Parser) {
    p.node(ModuleImport, |p| {
        p.keyword();
        text(p);
        if p.word(0) == "as" && p.nth(1) == Ident {
            p.keyword();
            name(p);
        }
    });
}

fn arguments(p: &mut Parser) {
    p.node(Arguments, |p| {
        p.keyword();
        braced(p, "an argument such as `name: String`", |p| match (p.word(0), p.nth(1)) {
            ("", _) => {}
            ("require", next) if next != Colon => require(p),
            _ => p.node(Argument, |p| {
                name(p);
                if p.expect(Colon, "`:` and the argument's type") {
                    type_expression(p);
                }
                if p.at(OpenBrace) {
                    body(p, Entries::Plain);
                } else if p.eat(Equals) {
                    expression(p, Place::Value);
                }
            }),
        });
    });
}

fn outputs(p: &mut Parser) {
    p.node(Outputs, |p| {
        p.keyword();
        braced(p, "`name = value`", |p| {
            if p.at(Ident) {
                p.node(Output, output);
            }
        });
    });
}

fn output(p: &mut Parser) {
    name(p);
    if p.eat(Colon) {
        type_expression(p);
    }
    if p.expect(Equals, "`=` and a value") {
        expression(p, Place::Value);
    }
}

fn require(p: &mut Parser) {
    p.node(Require, |p| {
        p.keyword();
        expression(p, Place::Value);
        if p.expect(Comma, "`,` and a message") {
            if p.at(TextStart) { text(p) } else { p.expected("a message in quotes") }
        }
    });
}

fn function(p: &mut Parser) {
    p.node(Function, |p| {
        p.keyword();
        name(p);
        if p.expect(OpenParen, "`(`") {
            while p.at(Ident) {
                p.node(Parameter, parameter);
                if !p.eat(Comma) {
                    break;
                }
            }
            p.expect(CloseParen, "`,` or `)`");
        }
        if p.eat(Colon) {
            type_expression(p);
        }
        function_body(p);
    });
}

fn parameter(p: &mut Parser) {
    name(p);
    if p.eat(Colon) {
        type_expression(p);
    }
    if p.eat(Equals) {
        expression(p, Place::Value);
    }
}
