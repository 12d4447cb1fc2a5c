//! What a help line tells people to write can be written. The harness asks this of every diagnostic that a test meets.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use carina_lang::Diagnostic;
use carina_schema::{Catalog, EnumShape, ResourceType, Shape, StructId, Written};
use carina_syntax::ast::{AstNode, Expr, Let};

use crate::harness::*;

/// Where a piece of code may belong, with `@` in its place.
const PLACES: [&str; 12] = [
    "@",
    "let a = @",
    "a { @ }",
    "@ awscc.sqs.Queue {}",
    "let a = b @",
    "let a = b @ c",
    "let a = \"@\"",
    "@ { a }",
    "@ {}",
    "arguments { a: @ }",
    "arguments { a: Int { @ } }",
    "moved { from = @ }",
];
/// These are named, and are not offered as something to write.
const MENTIONS: [&str; 11] =
    ["init --migrate-state", "|>", "=", "[", "]", "}", "${}", "${...}", "<<TAG", "!TAG", "decrypt(ciphertext[, key])"];

#[track_caller]
pub fn assert_help_parses(diagnostic: &Diagnostic) {
    let help = diagnostic.help.as_deref().unwrap_or_default();
    let pieces = help.split('`').skip(1).step_by(2);
    for piece in pieces.filter(|piece| !piece.starts_with("carina-bot ") && !MENTIONS.contains(piece)) {
        let code = piece.replace("{ ... }", "{ }").replace("in ...", "in b").replace("...", "b");
        // `${...}` in a string parses whatever else is in it, so only an interpolation is tried there.
        let places = PLACES.iter().filter(|place| !place.contains('"') || code.contains("${"));
        let mut texts = places.map(|place| place.replace('@', &code));
        let is_keyword = code.chars().all(|letter| letter.is_ascii_lowercase() || letter == '_');
        assert!(
            is_keyword || texts.any(|text| carina_syntax::parse(&text).errors().is_empty()),
            "`{piece}` in: {help}"
        );
    }
}

/// Once the fix is made the mistake is gone, and no other of its kind has taken its place.
#[track_caller]
pub fn assert_fix_mends(input: &str, diagnostic: &Diagnostic) {
    let main = Path::new(STACK).join("main.crn");
    let Some(fix) = diagnostic.fix.as_ref().filter(|fix| fix.span.file.path == main) else { return };
    let mut mended = input.to_owned();
    mended.replace_range(fix.span.range.clone(), &fix.replacement);
    let written = fix.span.range.start..fix.span.range.start + fix.replacement.len();
    for found in diagnostics(&mended) {
        let is_there = found.span.as_ref().is_some_and(|span| span.file.path == main && span.range == written);
        let is_alike = found.code == diagnostic.code || ["undefined", "older-spelling"].contains(&found.code.0);
        assert!(!(is_there && is_alike), "{found} after the fix in\n{mended}");
    }
    let syntax_errors = |text: &str| diagnostics(text).iter().filter(|found| found.code.0 == "syntax").count();
    assert!(syntax_errors(&mended) <= syntax_errors(input), "{mended}");
}

fn collect_enums(ty: &ResourceType, shape: &Shape, seen: &mut HashSet<StructId>, found: &mut Vec<EnumShape>) {
    match shape {
        Shape::Enum(shape) => found.push(shape.clone()),
        Shape::List(list) => collect_enums(ty, &list.element, seen, found),
        Shape::Map(map) => collect_enums(ty, &map.value, seen, found),
        Shape::OneOrMany(inner) => collect_enums(ty, inner, seen, found),
        Shape::Document(document) => collect_enums(ty, &document.content, seen, found),
        Shape::Union(members) => members.iter().for_each(|member| collect_enums(ty, member, seen, found)),
        Shape::Struct(id) if seen.insert(*id) => {
            ty.structure(*id).fields.iter().for_each(|field| collect_enums(ty, &field.shape, seen, found));
        }
        _ => {}
    }
}

/// The API value that `source` stands for, as the parser reads it.
fn meaning(shape: &EnumShape, source: &str) -> Option<String> {
    let parse = carina_syntax::parse(&format!("let a = {source}"));
    let value = parse.syntax().children().find_map(Let::cast).filter(|_| parse.errors().is_empty())?.value()?;
    let resolved = match value {
        Expr::Text(text) => shape.resolve(Written::Text(&text.constant()?)),
        Expr::NameRef(_) => shape.resolve(Written::Word(source)),
        Expr::Field(_) if source.starts_with(char::is_uppercase) || source.starts_with("aws") => {
            shape.resolve(Written::Word(source))
        }
        _ => return None,
    };
    resolved.ok().filter(|resolved| resolved.modern.is_none()).map(|resolved| resolved.api)
}

#[test]
fn every_value_of_every_enum_can_be_written_as_it_is_offered_and_as_aws_spells_it() {
    let (catalog, mut enums) = (Catalog::bundled(), Vec::new());
    for ty in catalog.names().iter().filter_map(|name| catalog.get(name)) {
        collect_enums(&ty, &Shape::Struct(StructId::ROOT), &mut HashSet::new(), &mut enums);
    }
    let mut distinct = BTreeMap::new();
    for shape in &enums {
        distinct.extend(shape.values.iter().map(|value| ((shape.short_name(), value.api.as_str()), shape)));
    }
    assert!(distinct.len() > 5000);
    let mut wrong = Vec::new();
    for ((_, api), shape) in distinct {
        let older = shape.resolve(Written::Word(&format!("awscc.a.b.{}.{api}", shape.short_name())));
        let quoted = format!("'{}'", api.replace('\\', "\\\\").replace('\'', "\\'"));
        let sources = [shape.source_for(api), quoted].into_iter().chain(older.ok().and_then(|older| older.modern));
        let is_wrong = |source: &String| meaning(shape, source).as_deref() != Some(api);
        wrong.extend(sources.filter(is_wrong).map(|source| format!("{source} for {api} of {}", shape.name)));
    }
    assert!(wrong.is_empty(), "{} such as {:#?}", wrong.len(), &wrong[..wrong.len().min(40)]);
}

#[test]
fn the_choices_of_an_enum_are_listed_as_they_are_written() {
    let policy = "awscc.iam.Role { assume_role_policy_document = { version = newest } }";
    reports(policy, &["`Version.2012_10_17`"]);
    reports("let vpc = 1  awscc.ec2.Eip { domain = vpcc }", &["did you mean `'vpc'`?"]);
}

#[test]
fn a_declaration_is_offered_only_what_its_kind_can_do() {
    each_fails(
        "let m = use { source = './m' }  let edge = provider awscc {}  provider awscc {}
         let no = if false { awscc.sqs.Queue {} }
         --- m/main.crn
         attributes { a = 1 }",
        &[("upper(m)", "call it first"), ("upper(edge)", "provider = edge"), ("upper(no)", "under the same `if`")],
    );
}

#[test]
fn terraforms_idioms_are_answered_with_ours() {
    for (input, advice) in [
        ("let a = [for x in [1] : x]", "`for x in list { VALUE }`"),
        ("let a = true ? 1 : 2", "`if CONDITION { A } else { B }`"),
        ("awscc.sqs.Queue {\n  if true { delay_seconds = 1 }\n}", "a condition goes in the value"),
        ("awscc.sqs.Queue {\n  for x in [1] { tag { } }\n}", "a loop goes in the value"),
        ("let a = contains(['a'], 'a')", "`contains(item, collection)`"),
        ("let a = try(1)", "`VALUE ?? FALLBACK`"),
        ("let a = format(1)", "${a}"),
        ("let a = formatlist(1)", "for x in LIST"),
        ("let a = compact(1)", "x != ''"),
        ("let a = element(1)", "LIST[i"),
    ] {
        assert_found(&diagnostics(input)[..1], &[advice], input);
    }
}
