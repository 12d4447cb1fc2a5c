//! What strings, heredocs and numbers say.

use carina_syntax::ast::{AstNode, BadLiteral, Literal, Scalar, Text, TextPart};
use carina_syntax::{Crn, parse};

#[track_caller]
fn first<N: AstNode<Language = Crn>>(value: &str) -> N {
    let parsed = parse(&format!("let a = {value}"));
    assert_eq!(parsed.errors(), []);
    parsed.syntax().descendants().find_map(N::cast).unwrap()
}

/// The decoded text, with each interpolated expression in angle brackets.
#[track_caller]
fn says(value: &str) -> String {
    let show = |part| match part {
        TextPart::Literal(text) => text,
        TextPart::Interpolation(hole) => {
            format!("<{}>", hole.value().map(|v| v.syntax().to_string()).unwrap_or_default())
        }
    };
    first::<Text>(value).parts().into_iter().map(show).collect()
}

#[test]
fn quotes() {
    assert_eq!(says(r"'it\'s \\ ${x}'"), r"it's \ ${x}");
    assert_eq!(says(r#""\"\t\n\${x} $5 é""#), "\"\t\n${x} $5 é");
    assert_eq!(says(r#""a${ join("-", [b, "}"]) }${}""#), r#"a<join("-", [b, "}"])><>"#);
    assert_eq!(says("'two\r\nlines'"), "two\nlines");
}

#[test]
fn heredocs() {
    assert_eq!(says("<<EOT\n a\\n \"${f(\"x\")}\"\n\n b\n  EOT\n"), " a\\n \"<f(\"x\")>\"\n\n b");
    assert_eq!(says("<<-EOT\n    a ${x} b\n\n  ${y}\n      c\n  EOT"), "  a <x> b\n\n<y>\n    c");
    assert_eq!(says("<<-'EOT' \r\n\t${x}\r\n\t\ty\r\n\tEOT\r\n"), "${x}\n\ty");
    assert_eq!(says("<<EOT\nEOT"), "");
    assert_eq!(says("<<EOT\nEOTX # kept\nEOT"), "EOTX # kept");
}

#[test]
fn numbers() {
    let value = |text| first::<Literal>(text).value();
    assert_eq!(value("-9223372036854775808"), Ok(Scalar::Int(i64::MIN)));
    assert_eq!(value("9223372036854775808"), Err(BadLiteral::TooLarge));
    assert_eq!(value("-0.25"), Ok(Scalar::Float(-0.25)));
    assert_eq!(value("2hours"), Ok(Scalar::Seconds(7200)));
    assert_eq!(value("5m"), Ok(Scalar::Seconds(300)));
    assert_eq!(value("9223372036854775807h"), Err(BadLiteral::TooLarge));
}
