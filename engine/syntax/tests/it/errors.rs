//! One mistake gives one error, and what follows it is still read.

use carina_syntax::parse;
use insta::assert_snapshot;

use crate::shapes::outline;

/// The errors as `line:column message`, then the items.
fn recovered(text: &str) -> String {
    let parsed = parse(text);
    let errors = parsed.errors().iter().map(|error| {
        let before = &text[..usize::from(error.range.start())];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("{}:{column} {}", before.matches('\n').count() + 1, error.message)
    });
    errors.chain(parsed.syntax().children().map(|item| outline(&item))).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_half_typed_entry_costs_one_line() {
    assert_snapshot!(recovered("a.b.C {\n  x =\n  y = vpc.\n  z\n  w =\n  rule { k = 1 }\n}"), @r"
    2:6 expected a value
    3:11 expected a name after `.`
    4:4 expected `=`
    5:6 expected a value
    Resource(a.b.C Body(Assign(x) Assign(y (vpc .)) Assign(z) Assign(w) Block(rule Body(Assign(k 1)))))
    ");
}

#[test]
fn a_missing_brace_is_reported_where_it_opens() {
    assert_snapshot!(recovered("let a = p.s.T {\n  x = 1\n\nlet b = p.s.T {\n}"), @r"
    1:15 this `{` is never closed
    Let(a Resource(p.s.T Body(Assign(x 1))))
    Let(b Resource(p.s.T Body()))
    ");
}

#[test]
fn a_missing_quote_is_reported_on_its_own_line() {
    assert_snapshot!(recovered("let a = 'one\nlet b = 'two'\nlet c = \"${b\"\nlet d = 4"), @r#"
    1:9 this string is never closed
    3:10 this `${` is never closed
    Let(a 'one)
    Let(b 'two')
    Let(c "${b")
    Let(d 4)
    "#);
}

#[test]
fn habits_from_other_languages() {
    assert_snapshot!(recovered("p.s.T { a = 1, b: 2 }\nlet my-vpc = 1\nx = 2\nlet l = [1 2]\nlet d = 1h30m\nlet s = “a”"), @r"
    1:14 a block takes no commas
    1:17 expected `=`
    2:7 a name cannot hold `-`
    3:1 expected a declaration
    4:12 expected `,` or `]`
    5:9 this is neither a number nor a duration
    6:9 the character U+201C has no meaning here
    6:11 the character U+201D has no meaning here
    Resource(p.s.T Body(Assign(a 1) Error() Assign(b 2)))
    Let(my Error() 1)
    Error()
    Let(l List(1 2))
    Let(d 1h30m)
    Let(s Error())
    ");
}

#[test]
fn unfinished_comments_heredocs_and_escapes() {
    let first = |text| recovered(text).lines().next().unwrap_or_default().to_owned();
    assert_eq!(first("/* /* */"), "1:1 this comment is never closed");
    assert_eq!(first("let a = <<EOT\ntext"), "1:9 this heredoc is never closed");
    assert_eq!(first("let a = <<EOT text\nEOT"), "1:9 this heredoc does not begin properly");
    assert_eq!(first(r"let a = '\n'"), "1:10 this backslash begins no known escape");
    assert_eq!(first("let a = 1 < 2 < 3"), "1:15 comparisons do not chain");
}

#[test]
fn every_kind_of_depth_meets_the_limit() {
    for unit in ["[", "(", "{ a = ", "\"${", "!", "1 + ", "a ?? ", "a.", "if a { ", "f(", "if a { 1 } else "] {
        let text = format!("let a = {}", unit.repeat(20_000));
        let parsed = parse(&text);
        assert!(parsed.errors().iter().any(|error| error.message.contains("limit of 256 levels")), "{unit}");
        assert_eq!(parsed.syntax().to_string(), text);
    }
}
