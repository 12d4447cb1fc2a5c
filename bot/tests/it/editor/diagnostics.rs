//! Diagnostics while typing, and their quick fixes.

use carina_testkit::editor::uri;
use serde_json::json;

use super::desk::{Desk, MODULE, USES};

/// Each diagnostic as its code and the text that it marks.
fn marked(desk: &mut Desk, text: &str) -> Vec<String> {
    desk.editor.change(&desk.main, text);
    let diagnostics = desk.editor.diagnostics(&desk.main);
    let show = |diagnostic: &lsp_types::Diagnostic| {
        let line: Vec<u16> = text.lines().nth(diagnostic.range.start.line as usize).unwrap().encode_utf16().collect();
        let units = &line[diagnostic.range.start.character as usize..diagnostic.range.end.character as usize];
        format!("{} {}", json!(diagnostic.code).as_str().unwrap(), String::from_utf16(units).unwrap())
    };
    diagnostics.iter().map(show).collect()
}

#[test]
fn each_kind_of_mistake_is_marked_where_it_is_and_goes_when_mended() {
    let desk = &mut Desk::new();
    assert_eq!(marked(desk, "exports { a = 'é😀'  b = vcp.vpc_id }"), ["undefined vcp"]);
    assert_eq!(marked(desk, "let a = 1\r\nlet a = 2\r\n"), ["duplicate a"]);
    assert_eq!(marked(desk, "for spare in [1] { awscc.sqs.Queue {} }"), ["unused spare"]);
    assert_eq!(marked(desk, "exports { a = \"x${}\" }"), ["interpolation ${}"]);
    let nested = "awscc.s3.Bucket { lifecycle_configuration = { rule { status = enabled  transition { \
                  storage_class = glacier  dayz = 1 } } } }";
    assert_eq!(marked(desk, nested), ["unknown-attribute dayz"]);
    assert!(marked(desk, "let a = b\nlet b = a")[0].starts_with("cycle "));
    assert_eq!(marked(desk, "exports { id = vpc.vpc_id }"), [] as [&str; 0]);
}

#[test]
fn a_half_typed_line_does_not_hide_the_other_mistakes() {
    let text = "awscc.sqs.Queue {\n  queue_name =\n}\nawscc.sqs.Queue {\n  delay_second = 1\n}\n";
    assert_eq!(marked(&mut Desk::new(), text), ["syntax ", "unknown-attribute delay_second"]);
}

#[test]
fn the_editor_says_what_validate_says() {
    let (mut desk, text) = (Desk::new(), "awscc.ec2.Subnet { vpc_id = subnet.subnet_id  cidr_block = 'wide' }");
    desk.editor.change(&desk.main, text);
    let diagnostics = desk.editor.diagnostics(&desk.main);
    let said: Vec<&str> = diagnostics.iter().flat_map(|diagnostic| diagnostic.message.lines()).collect();
    assert_eq!(diagnostics.len(), 2);
    desk.project.write_file("app/main.crn", text).run("validate").fails(&said);
}

#[test]
fn an_unsaved_edit_of_a_module_reaches_its_caller_until_it_is_closed() {
    let mut desk = Desk::new();
    assert_eq!(marked(&mut desk, &format!("{USES}logs {{ app = 'a'  days = 7 }}")), [] as [&str; 0]);
    desk.editor.open(&desk.module, &MODULE.replace("days: ", "keep: ").replace("= days", "= keep"));
    assert!(desk.editor.diagnostics(&desk.main)[0].message.contains("`days`"));
    desk.editor.close(&desk.module);
    assert_eq!(desk.editor.diagnostics(&desk.main), []);
}

#[test]
fn each_did_you_mean_has_a_quick_fix() {
    let mut desk = Desk::new();
    let cases = [
        ("exports { a = '😀'  b = vp‸x.vpc_id }", "exports { a = '😀'  b = vpc.vpc_id }"),
        ("exports { b = vpc.vpc_‸di }", "exports { b = vpc.vpc_id }"),
        ("exports { b = up‸er('a') }", "exports { b = upper('a') }"),
        ("awscc.sqs.Qu‸ue {}", "awscc.sqs.Queue {}"),
        ("awscc.sqs.Queue { queue_‸nam = 'a' }", "awscc.sqs.Queue { queue_name = 'a' }"),
        ("awscc.ec2.Eip { domain = st‸andrd }", "awscc.ec2.Eip { domain = standard }"),
    ];
    for (marked, mended) in cases {
        let actions = desk.ask("codeAction", marked);
        let edit = &actions[0]["edit"]["changes"][uri(&desk.main)][0];
        let column = |end: &str| edit["range"][end]["character"].as_u64().expect(marked) as usize;
        let mut text: Vec<u16> = marked.replace('‸', "").encode_utf16().collect();
        text.splice(column("start")..column("end"), edit["newText"].as_str().unwrap().encode_utf16());
        assert_eq!(String::from_utf16(&text).unwrap(), mended);
    }
}

#[test]
fn an_odd_request_is_refused_and_the_server_goes_on_without_calling_aws() {
    let mut desk = Desk::new();
    assert_eq!(desk.editor.request("textDocument/rename", json!({})), Err(-32601));
    assert_eq!(desk.editor.request("textDocument/hover", json!({ "position": 1 })), Err(-32602));
    assert!(desk.editor.ask("hover", &desk.main, lsp_types::Position::new(u32::MAX, u32::MAX)).is_null());
    let text = "let me = read aws.sts.CallerIdentity {}\nawscc.sqs.Queue { queue_name = env('NOT_SET_HERE')  \
                tags = { a = decrypt('AAAA') } }";
    assert!(marked(&mut desk, text).iter().all(|found| found.starts_with("provider ")));
    assert_eq!(desk.project.cloud.take_calls().unwrap(), []);
    assert!(desk.editor.quit().success());
}
