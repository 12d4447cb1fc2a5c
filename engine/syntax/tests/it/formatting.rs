//! The formatter's style, and what it promises for any input.

use carina_syntax::{FormatError, SyntaxKind, format, tokenize};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[track_caller]
fn check(written: &str, expected: &str) {
    assert_eq!(format(written).unwrap(), expected);
    assert_eq!(format(expected).unwrap(), expected);
}

#[test]
fn a_run_of_one_line_entries_is_aligned() {
    check(
        "a.b.C{\nx=1\n# why\nlonger=2 // so\n\n\n\nyy=3\ntags={\nName='n','é:k'=1,}\nz=4\n\n}",
        "a.b.C {\n  x      = 1\n  # why\n  longer = 2 // so\n\n  yy = 3\n  tags = {\n    Name  = 'n'\n    'é:k' = 1\n  }\n  z = 4\n}\n",
    );
    check(
        "arguments {\naz:String\ncidr : list( String )= [ ]\n}\nattributes{id:a.b.C=v.id\nlonger=1}",
        "arguments {\n  az  : String\n  cidr: list(String) = []\n}\n\nattributes {\n  id    : a.b.C = v.id\n  longer = 1\n}\n",
    );
}

#[test]
fn what_was_on_one_line_stays_there() {
    check(
        "let m=use{source='./m'}  let t={a=1 b=[1,2,]}\nlet c=if !x{f( -1,y [0] )}else{- 2*-z}",
        "let m = use { source = './m' }\nlet t = { a = 1, b = [1, 2] }\nlet c = if !x { f(-1, y[0]) } else { - 2 * -z }\n",
    );
    check("a.b.C { x = 1  y = 2 }", "a.b.C {\n  x = 1\n  y = 2\n}\n");
}

#[test]
fn broken_lists_calls_and_pipes_are_indented() {
    check("let l = [1,\n2 # two\n]", "let l = [\n  1,\n  2, # two\n]\n");
    check("let l = f(\n1,2,)", "let l = f(\n  1,\n  2\n)\n");
    check("let l = [{\na=1}]", "let l = [{\n  a = 1\n}]\n");
    check("let l = a\n|> f()\n      |> g()", "let l = a\n  |> f()\n  |> g()\n");
    check(
        "fn f(a:Int,b=1):Int{let c=a c}for(i,x)in l{a.b.C{}}",
        "fn f(a: Int, b = 1): Int {\n  let c = a\n  c\n}\n\nfor (i, x) in l { a.b.C {} }\n",
    );
}

#[test]
fn loops_that_give_a_list_or_declare_several_things() {
    check(
        "let l=for k,v in m{if v>1{{a=k b=v}}}|>f()",
        "let l = for k, v in m { if v > 1 { { a = k, b = v } } } |> f()\n",
    );
    check("for x in l{let a=p.s.T{} m{b=a}}", "for x in l {\n  let a = p.s.T {}\n  m { b = a }\n}\n");
    check("arguments{a:optional( Int )}", "arguments { a: optional(Int) }\n");
}

#[test]
fn text_and_line_endings_are_kept() {
    check(
        "a.b.C {\n      x = <<E\n  a  ${ b }\n E\ny = \"${ 1+1 }\"}",
        "a.b.C {\n  x = <<E\n  a  ${ b }\n E\n  y = \"${ 1+1 }\"\n}\n",
    );
    check("\u{feff}# c\r\na.b.C {\r\nx=1}", "\u{feff}# c\r\na.b.C {\r\n  x = 1\r\n}\r\n");
    check("\n\n", "");
}

#[test]
fn a_mistake_is_refused() {
    assert!(matches!(format("let a = {"), Err(FormatError::Syntax(errors)) if errors.len() == 1));
    assert_eq!(format("let a = 1 .5"), Err(FormatError::WouldChangeMeaning));
}

/// Tokens, with `~` wherever any white space or comment may stand.
fn value() -> impl Strategy<Value = String> {
    let leaves = ["1", "-2.5", "5min", "a~.b~[~0~]", "'x  y'", "\"${ a }\"", "true", "<<E\n  t\n  E\n", "[~]", "{~}"];
    proptest::sample::select(leaves.to_vec()).prop_map(str::to_owned).prop_recursive(4, 24, 2, |inner| {
        let forms = [
            "[~A~,~B~]",
            "[~A~,~]",
            "f(~A~,~B~)",
            "{~k~=~A~,~'long key'~=~B~}",
            "{~k~=~A~inner~{~j~=~B~}~}",
            "(~A~??~B~)",
            "(~A~|>~f(~B~)~)",
            "(~!~A~&&~-~B~)",
            "if c~{~A~}~else~{~let v~=~1~(~B~)~}",
        ];
        (proptest::sample::select(forms.to_vec()), inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}

fn file() -> impl Strategy<Value = String> {
    let forms = [
        "let a~=~V",
        "p.s.T~{~name~=~V~rule~{~port~=~1~}~}",
        "arguments~{~n~:~struct~{~a~:~Int~,~b~:~'x'~|~'y'~}~=~V~other~:~Int~{~default~=~1~}~}",
        "exports~{~e~=~V~}",
        "fn f(~a~,~b~:~Int~=~V~)~{~a~}",
        "for k~,~v~in~m~{~m~{~a~=~V~}~}",
        "require a~,~'no'",
        "moved~{~from~=~p.s.T~'a'~to~=~p.s.T~'b'~}",
        "moved~{~from~=~'a'~to~=~'b'~}",
        "for~x~in~xs~{~import {~to~=~p.s.T~\"a.${x}\"~id~=~V~}~}",
    ];
    let item = (proptest::sample::select(forms.to_vec()), value()).prop_map(|(form, value)| form.replace('V', &value));
    let gaps =
        [" ", " ", " ", " ", " ", "  \t", "\n", "\n\n\n", " # c#\n", "\n// c#\n\n", " /* c# */ ", " /* c#\n */ "];
    let gaps = proptest::collection::vec(proptest::sample::select(gaps.to_vec()), 1..40);
    (proptest::collection::vec(item, 1..4), gaps).prop_map(|(items, gaps)| {
        let text = format!("~{}~", items.join("~"));
        let spaced =
            |(number, (piece, gap)): (usize, (&str, &&str))| piece.to_owned() + &gap.replace("c#", &number.to_string());
        text.split('~').zip(gaps.iter().cycle()).enumerate().map(spaced).collect()
    })
}

fn comments(text: &str) -> Vec<&str> {
    let tokens = tokenize(text).0.into_iter().filter(|token| token.kind == SyntaxKind::Comment);
    tokens.map(|token| &text[token.range]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn formatting_keeps_the_tree_and_every_comment_and_is_idempotent(text in file()) {
        let once = format(&text);
        prop_assert!(once.is_ok(), "{once:?}");
        let once = once.unwrap();
        prop_assert_eq!(comments(&once), comments(&text));
        prop_assert_eq!(format(&once), Ok(once));
    }
}
