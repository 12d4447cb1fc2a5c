//! Hover, go to definition and formatting.

use carina_testkit::editor::uri;
use serde_json::json;

use super::desk::{Desk, USES};

#[track_caller]
fn check_hover(desk: &mut Desk, marked: &str, saying: &[&str]) {
    let hover = desk.ask("hover", marked);
    let text = hover["contents"]["value"].as_str().expect(marked);
    assert!(saying.iter().all(|words| text.contains(words)), "{text}");
}

#[test]
fn hover_gives_the_type_the_rules_the_effect_of_a_change_and_a_link() {
    let desk = &mut Desk::new();
    let name = ["log_group_name: String", "1 to 512 characters", "A change forces replacement.", "](https://docs.aws."];
    check_hover(desk, "awscc.logs.LogGroup { log_gr‸oup_name = 'a' }", &name);
    check_hover(desk, "awscc.logs.LogGroup { ‸retention_in_days = 1 }", &["Int", "one of 1, 3, 5", "in place"]);
    check_hover(
        desk,
        "awscc.s3.Bucket { lifecycle_configuration = { rule { stat‸us = ",
        &["enabled | disabled", "required"],
    );
    check_hover(desk, "exports { a = vpc.vp‸c_id }", &["aws.ec2.Vpc.Id", "Read-only."]);
    check_hover(desk, "exports { a = v‸pc.vpc_id }", &["awscc.ec2.Vpc", "aws-resource-ec2-vpc.html"]);
    check_hover(desk, "let a = cidr_‸subnet('10.0.0.0/8', 8, 1)", &["cidr_subnet("]);
    check_hover(desk, &format!("{USES}logs {{ da‸ys = 1 }}"), &["days: Int", "How long to keep logs"]);
    assert!(!desk.ask("hover", "let key = secret('hunter2')\nlet b = k‸ey").to_string().contains("hunter2"));
}

#[test]
fn hover_has_the_description_once_it_has_been_fetched() {
    let schema = json!({
        "typeName": "AWS::Test::Thing",
        "properties": { "Name": { "type": "string", "description": "What it is called." } },
        "primaryIdentifier": ["/properties/Name"],
        "handlers": { "create": {}, "read": {}, "delete": {} },
    });
    let mut desk = Desk::new();
    let cache = carina_schema::SchemaCache::new(desk.project.path("cache/carina-bot/schemas"));
    cache.save(&serde_json::from_value(schema).unwrap()).unwrap();
    desk.editor = carina_testkit::editor::Editor::start(desk.project.command("lsp"));
    check_hover(&mut desk, "awscc.test.Thing { na‸me = 'a' }", &["What it is called."]);
}

#[test]
fn definitions_are_found_across_files_modules_and_stacks() {
    let mut desk = Desk::new();
    let cases = [
        ("exports { a = v‸pc.vpc_id }", "app/network.crn", 1, 4),
        ("exports { a = subnet.subn‸et_id }", "app/network.crn", 2, 4),
        ("/* é😀 */ fn f(vpc) { v‸pc }", "app/main.crn", 2, 15),
        ("let a = ‸f(1)\nfn f(x) { x }", "app/main.crn", 3, 3),
        ("for (i, vpc) in [] { logs { app = vp‸c } }", "app/main.crn", 2, 8),
        ("logs { da‸ys = 1 }", "löggs module/main.crn", 2, 2),
        ("let a = logs {}\nlet b = a.a‸rn", "löggs module/main.crn", 5, 13),
        ("let b = core.ow‸ner", "core/main.crn", 1, 22),
        ("let b = use { source = '../lög‸gs module' }", "löggs module/main.crn", 0, 0),
    ];
    for (marked, file, line, character) in cases {
        let found = desk.ask("definition", &format!("{USES}{marked}"));
        assert_eq!(found["uri"], uri(&desk.project.path(file).canonicalize().unwrap()), "{marked}");
        assert_eq!(found["range"]["start"], json!({ "line": line, "character": character }), "{marked}");
    }
}

#[test]
fn formatting_replaces_the_whole_text_unless_it_has_a_mistake() {
    let mut desk = Desk::new();
    let range = json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 1, "character": 10 } });
    let edits = desk.ask("formatting", "‸let a=1\nlet b='😀'");
    assert_eq!(edits, json!([{ "range": range, "newText": "let a = 1\nlet b = '😀'\n" }]));
    assert!(desk.ask("formatting", "let a=‸").is_null());
}

#[test]
fn a_path_leads_to_its_file() {
    let desk = &mut Desk::new();
    desk.project.write_file("texts/boot.sh", "echo ${name}");
    let found = desk.ask("definition", "let a = template_file('../texts/bo‸ot.sh', { name = 'a' })");
    assert_eq!(found["uri"], json!(uri(&desk.project.path("texts/boot.sh").canonicalize().unwrap())));
    assert_eq!(desk.ask("definition", "aws.s3.Object { source = '../texts/bo‸ot.sh' }"), found);
}
