//! Large inputs work, and inputs past a limit are refused by its name.

use std::fmt::Write;
use std::path::Path;

use carina_lang::{Allowance, CutShort, Loader, limits};

use crate::harness::*;

/// A line for each number from 1, with `#` for the number and `@` for the one before it.
fn lines(count: usize, template: &str) -> String {
    (1..=count).fold(String::new(), |mut text, number| {
        writeln!(text, "{}", template.replace('#', &number.to_string()).replace('@', &(number - 1).to_string()))
            .unwrap();
        text
    })
}

#[test]
fn a_chain_of_ten_thousand_resources_is_ordered() {
    let config = load(
        &(lines(10_000, "let q@ = awscc.sqs.Queue { queue_name = q#.queue_name }") + "let q10000 = awscc.sqs.Queue {}"),
    );
    let found = World::default().resources(&config);
    assert_eq!([&found[0], &found[10_000]], ["q10000 {}", "q0 {queue_name = <q1.queue_name>} after q1"]);
}

#[test]
fn a_chain_of_ten_thousand_values_is_followed_forwards() {
    each_gives(&(lines(10_000, "let v@ = v# + 1") + "let v10000 = 0"), &[("v0", "10000")]);
}

/// Each form takes its own amount of stack for a level.
#[test]
fn the_deepest_evaluation_fits_the_stack() {
    const NESTING: usize = 20;
    let forms = [
        ("{ a { b = ", " } }"),
        ("\"${", "}\""),
        ("f(", ")"),
        ("if true { ", " }"),
        ("[1][", "]"),
        ("for _ in [1] { ", " }"),
        ("[][0] ?? (", ")"),
    ];
    for (open, close) in forms {
        let template = format!("let v@ = {}v#{}", open.repeat(NESTING), close.repeat(NESTING));
        let found = diagnostics(&(lines(limits::EVALUATION_DEPTH / NESTING, &template) + "fn f(a) { a }"));
        assert!(found.iter().any(|found| found.message.contains("nests deeper than the limit")), "for {open}");
    }
    reports(
        &lines(limits::EVALUATION_DEPTH, "fn f@() { f#() }").replacen("fn", "let a = f0()  fn", 1),
        &["error[limit]"],
    );
}

#[test]
fn values_that_double_are_refused() {
    for (first, doubling) in [
        ("'x'", "\"${v@}${v@}\""),
        ("[1]", "[v@, v@]"),
        ("[1]", "concat(v@, v@)"),
        ("'xx'", "replace('', v@, v@)"),
        ("q.arn", "\"${v@}${v@}\""),
    ] {
        let input =
            format!("let q = awscc.sqs.Queue {{}}  let v0 = {first}\n{}", lines(40, &format!("let v# = {doubling}")));
        reports(&input, &["larger than the limit of 4 MiB"]);
    }
    reports(&format!("let v0 = 1\n{}", lines(100, "let v# = [v@]")), &["nested deeper than the limit"]);
}

#[test]
fn a_value_that_grows_only_when_it_is_resolved_is_refused_then() {
    let config = load(&format!(
        "let q = awscc.sqs.Queue {{}}  let v0 = q.arn\n{} exports {{ it = v5 }}",
        lines(5, "let v# = replace('', v@, v@)")
    ));
    assert!(
        World::default().with_resource("q", r#"{"arn": "arn:aws:sqs"}"#).export(&config, "it").contains("error[limit]")
    );
}

#[test]
fn work_that_multiplies_is_refused() {
    let big = format!("let v0 = 'x'\n{}", lines(21, "let v# = \"${v@}${v@}\""));
    let calls = lines(40, "fn f#(s) { f@(s) + f@(s) }");
    reports(
        &format!("{big} fn f0(s) {{ length(replace('y', '', s)) }}\n{calls} let a = f40(v21)"),
        &["more than the limit of 10000000 steps"],
    );

    let modules = lines(
        6,
        "--- ../m#/main.crn\nattributes { a = 1 }  let m = use { source = '../m@' }  for _ in split('', 'abcdefgh') { m {} }",
    );
    let input = format!(
        "let m = use {{ source = '../m6' }}  let a = m {{}}\n--- ../m0/main.crn\nattributes {{ a = 1 }}\n{modules}"
    );
    reports(&input, &["error[limit]"]);
}

#[test]
fn files_and_directories_have_limits() {
    reports(&" ".repeat(limits::FILE_BYTES + 1), &["larger than the limit of 8 MiB"]);
    let modules = lines(40, "--- ../m@/main.crn\nattributes { a = 1 }  let m = use { source = '../m#' }  let a = m {}");
    reports(
        &format!("let m = use {{ source = '../m0' }}  let a = m {{}}\n{modules}"),
        &["modules nest deeper than the limit of 32"],
    );
    let stacks = lines(40, "--- ../s@/main.crn\nlet up = upstream_state { source = '../s#' }");
    reports(
        &format!("let up = upstream_state {{ source = '../s0' }}\n{stacks}"),
        &["upstreams nest deeper than the limit of 32"],
    );
}

#[test]
fn many_fallbacks_over_a_large_map_are_within_the_limits() {
    let input = format!("let sizes = {{ {} }}\n{}", lines(2000, "key# = #"), lines(2000, "let v# = sizes.other# ?? 1"));
    each_gives(&input, &[("v2000", "1")]);
}

#[test]
fn errors_have_a_limit() {
    let found = diagnostics(&lines(2 * limits::ERRORS, "let v# = 1 / 0"));
    assert_eq!(found.len(), limits::ERRORS + 1);
    assert!(found[limits::ERRORS].message.contains("stopped at the limit"));
}

#[test]
fn what_is_long_and_not_deep_takes_no_stack() {
    let block = format!("let q = awscc.sqs.Queue {{\n{}}}", lines(300_000, "let a = 1"));
    assert!(try_load(&block).is_ok());
    let chain = lines(limits::DECLARATION_DEPTH + 1, "let l# = for _ in [1] { let q = awscc.sqs.Queue {}\n l@ }");
    reports(&format!("let l0 = awscc.sqs.Queue {{}}\n{chain}"), &["hold one another deeper than the limit of 512"]);
}

fn load_within(allowance: &Allowance, input: &str) -> Result<(), String> {
    let loader = Loader { allowance: allowance.clone(), ..loader(input) };
    carina_lang::load(&loader, Path::new(STACK)).map(drop).map_err(|errors| errors.to_string())
}

#[test]
fn whatever_grows_is_charged_and_ends_soon_after_the_allowance_does() {
    const LIMIT: usize = 1 << 20;
    let numbers = format!("let v0 = split('', '{}')\n", "x".repeat(300));
    for (what, input) in [
        ("tokens", format!("fn unused() {{ [{}] }}", "1,".repeat(6000))),
        ("declarations", format!("{numbers}let a = for _ in v0 {{ for _ in v0 {{ awscc.sqs.Queue {{}} }} }}")),
        ("steps", format!("fn f0() {{ 1 }}\n{}let a = f30()", lines(30, "fn f#() { f@() + f@() }"))),
        ("depth", lines(200, "let v@ = v#") + "let v200 = 1"),
        ("data", format!("let a = file('big')\n--- big\n{}", "x".repeat(2 * LIMIT))),
        ("templates", format!("let a = template_file('t', {{}})\n--- t\n{}", "${1}".repeat(3000))),
    ] {
        let allowance = Allowance::new(LIMIT, || false);
        let error = load_within(&allowance, &input).expect_err(what);
        assert!(error.contains("together take more than the limit of 1 MiB"), "{what}: {error}");
        assert!(what == "data" || allowance.used() < 2 * LIMIT, "{what}: {}", allowance.used());
    }
}

#[test]
fn stacks_share_an_allowance() {
    let (allowance, input) = (Allowance::new(1 << 20, || false), lines(20, "let q# = awscc.sqs.Queue {}"));
    let loaded = (0..100).take_while(|_| load_within(&allowance, &input).is_ok()).count();
    assert!((5..30).contains(&loaded), "{loaded}");
}

#[test]
fn an_evaluation_that_is_no_longer_wanted_stops_within_a_few_steps() {
    let allowance = Allowance::new(usize::MAX, || true);
    let input = format!("fn f0() {{ 1 }}\n{}let a = f30()", lines(30, "fn f#() { f@() + f@() }"));
    assert!(load_within(&allowance, &input).is_err());
    assert_eq!(allowance.check(), Err(CutShort::Stopped));
    assert!(allowance.used() < 1 << 18, "{}", allowance.used());
}
