//! The tree that valid text gives.

use carina_syntax::{SyntaxKind, SyntaxNode, parse};
use insta::assert_snapshot;

/// Each item as `Kind(children)`, with leaves as their text.
#[track_caller]
fn shape(text: &str) -> String {
    let parsed = parse(text);
    assert_eq!(parsed.errors(), []);
    parsed.syntax().children().map(|item| outline(&item)).collect::<Vec<_>>().join("\n")
}

pub fn outline(node: &SyntaxNode) -> String {
    use SyntaxKind::*;
    if matches!(node.kind(), Name | NameRef | Literal | Dotted | NamedType | Text) {
        return node.to_string();
    }
    let operator = matches!(node.kind(), Binary | Unary | Field);
    let children = node.children_with_tokens().filter_map(|child| match child.as_node() {
        Some(node) => Some(outline(node)),
        None => (operator && !child.kind().is_trivia()).then(|| child.to_string()),
    });
    let children = children.collect::<Vec<_>>().join(" ");
    if operator { format!("({children})") } else { format!("{:?}({children})", node.kind()) }
}

#[test]
fn operators_bind_in_order() {
    assert_snapshot!(shape("let a = 1 + 2 * 3 - -4 % x.y"), @"Let(a ((1 + (2 * 3)) - (-4 % (x . y))))");
    assert_snapshot!(shape("let a = x ?? y ?? z |> f()"), @"Let(a (x ?? (y ?? (z |> Call(f)))))");
    assert_snapshot!(shape("let a = f(1) >> g(2) |> h()"), @"Let(a ((Call(f 1) >> Call(g 2)) |> Call(h)))");
    assert_snapshot!(shape("require !a == b || c && d < 1, 'm'"), @"Require(((! (a == b)) || (c && (d < 1))) 'm')");
    assert_snapshot!(shape("let a = split('/', r.arn)[1].b"), @"Let(a (Index(Call(split '/' (r . arn)) 1) . b))");
    assert_snapshot!(shape("let a = n-1"), @"Let(a (n - 1))");
}

#[test]
fn keywords_are_ordinary_words_elsewhere() {
    assert_snapshot!(
        shape("a.b.C { letter = true_x provider = read source = wait rule { if = for } let = 1 let x = 2 }"),
        @"Resource(a.b.C Body(Assign(letter true_x) Assign(provider read) Assign(source wait) Block(rule Body(Assign(if for))) Assign(let 1) Let(x 2)))"
    );
}

#[test]
fn a_brace_after_a_condition_or_a_local_is_not_a_body() {
    assert_snapshot!(shape("if cfg.on { m { a = 1 } }"), @"If((cfg . on) Branch(ModuleCall(m Body(Assign(a 1)))))");
    assert_snapshot!(shape("fn f(b) { let a = b { k = a } }"), @"Function(f Parameter(b) Branch(Let(a b) Map(Assign(k a))))");
    assert_snapshot!(shape("fn f(b) { let a = b\n [a] }"), @"Function(f Parameter(b) Branch(Let(a b) List(a)))");
    assert_snapshot!(shape("fn f(b) { let a = b[0]\n (a) }"), @"Function(f Parameter(b) Branch(Let(a Index(b 0)) Paren(a)))");
}

#[test]
fn a_branch_holds_declarations_and_then_perhaps_a_value() {
    assert_snapshot!(shape("for x in l { let a = p.s.T {} let b = m { a = a } }"), @"For(x l Branch(Let(a Resource(p.s.T Body())) Let(b ModuleCall(m Body(Assign(a a))))))");
    assert_snapshot!(shape("if c { p.s.T {} m {} [1] }"), @"If(c Branch(Resource(p.s.T Body()) ModuleCall(m Body()) List(1)))");
    assert_snapshot!(shape("if c { let a = b { k = a } }"), @"If(c Branch(Let(a b) Map(Assign(k a))))");
    assert_snapshot!(shape("if c { let a = b\n { k = 1 } }"), @"If(c Branch(Let(a b) Map(Assign(k 1))))");
}

#[test]
fn segments_may_start_with_a_digit() {
    assert_snapshot!(shape("let v = [Version.2012_10_17, T.ipsec.1, T.1.5s]"), @"Let(v List((Version . 2012_10_17) ((T . ipsec) . 1) ((T . 1) . 5s)))");
}

#[test]
fn every_item() {
    let text = "\u{feff}backend s3 { key = 'k' } /* a /* nested */ comment */\r
        provider p { region = r } // to the end
        let q = provider p {} # likewise
        arguments { a: list(String) = [] b: 'x' | struct { n: Int, } { default = 'x' } require a, 'm' }
        exports { e: p.s.T = 1.5 f = 5min }
        moved { from = p.s.T 'a' to = p.s.T 'b' }
        let m = use { source = './m' }
        let u = upstream_state { source = '../u' }
        let w = wait r { until = r.s == 'OK' }
        let d = read p.s.T {}
        for (i, _) in xs { let n = i p.s.T {} }
        let c = if a { 1 } else if b { 2 } else { 3 }";
    assert_snapshot!(shape(text), @r"
    Backend(s3 Body(Assign(key 'k')))
    Provider(p Body(Assign(region r)))
    Let(q Provider(p Body()))
    Arguments(Argument(a AppliedType(String) List()) Argument(b UnionType(LiteralType('x') StructType(StructField(n Int))) Body(Assign(default 'x'))) Require(a 'm'))
    Outputs(Output(e p.s.T 1.5) Output(f 5min))
    StateBlock(Body(Assign(from Address(p.s.T 'a')) Assign(to Address(p.s.T 'b'))))
    Let(m Use(Body(Assign(source './m'))))
    Let(u Upstream(Body(Assign(source '../u'))))
    Let(w Wait(r Body(Assign(until ((r . s) == 'OK')))))
    Let(d Resource(p.s.T Body()))
    For(i _ xs Branch(Let(n i) Resource(p.s.T Body())))
    Let(c If(a Branch(1) If(b Branch(2) Branch(3))))
    ");
}

#[test]
fn older_items() {
    let text = r#"import "./m.crn" as m  let n = import "./n"  input { a: ref(p.vpc) }  output { b: string = input.a }
        let r = remote_state "s3" { key = "k" }"#;
    assert_snapshot!(shape(text), @r#"
    ModuleImport("./m.crn" m)
    Let(n ModuleImport("./n"))
    Arguments(Argument(a AppliedType(p.vpc)))
    Outputs(Output(b string (input . a)))
    Let(r Upstream("s3" Body(Assign(key "k"))))
    "#);
}

#[test]
fn a_lone_carriage_return_ends_a_comment() {
    assert_snapshot!(shape("# note\rlet a = 1\r"), @"Let(a 1)");
}
