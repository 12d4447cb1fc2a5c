//! Files as people save them.

use std::path::Path;

use carina_lang::{Colour, Config, Diagnostics};

use crate::harness::*;

const TEXT: &str = "provider awscc {}\n# 設定\nlet q = awscc.sqs.Queue {\n  tags = { Note = <<-END\n    café\n    two\n    END\n  }\n}\n";

fn load_bytes(bytes: Vec<u8>) -> Result<Config, Diagnostics> {
    carina_lang::load(&loader_of([("環境/é.crn".to_owned(), bytes)]), Path::new("環境"))
}

#[test]
fn line_endings_marks_and_tabs_change_nothing() {
    let saved = [
        TEXT.to_owned(),
        TEXT.replace('\n', "\r\n"),
        TEXT.replace('\n', "\r"),
        format!("\u{feff}{TEXT}"),
        TEXT.replace("  ", "\t"),
        TEXT.trim_end().to_owned(),
    ];
    for text in saved {
        let config = load_bytes(text.clone().into()).unwrap();
        assert_eq!(World::default().resources(&config), ["q {tags = {Note = 'café\ntwo'}}"], "for {text:?}");
    }
}

#[test]
fn another_encoding_is_named() {
    let utf16 = |order: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    let marked = format!("\u{feff}{TEXT}");
    for (bytes, fragment) in [
        (utf16(u16::to_le_bytes, &marked), "is in UTF-16"),
        (utf16(u16::to_be_bytes, &marked), "is in UTF-16"),
        (utf16(u16::to_le_bytes, TEXT), "is in UTF-16"),
        (b"# caf\xe9\n".to_vec(), "is not UTF-8"),
    ] {
        assert_found(&load_bytes(bytes).err().unwrap().0, &[fragment], fragment);
    }
}

#[test]
fn a_configuration_is_a_directory_with_files() {
    let loader = loader("--- empty/notes.txt\n");
    for (dir, fragment) in
        [("stack/main.crn", "is a file"), ("elsewhere", "does not exist"), ("stack/empty", "has no .crn file")]
    {
        assert_found(&carina_lang::load(&loader, Path::new(dir)).err().unwrap().0, &[fragment], dir);
    }
}

#[test]
fn a_column_counts_characters() {
    let found = diagnostics(&format!("\u{feff}let a = '{}' let b = 1 / 0", "é".repeat(1000)));
    assert_eq!(found[0].span.as_ref().unwrap().location().to_string(), "stack/main.crn:1:1020");
}

#[test]
fn a_diagnostic_shows_its_line_with_secrets_masked() {
    let found = diagnostics("\nawscc.sqs.Queue { queue_name = secret('hunter2')  delay_seconds = 'é' }");
    let expected = "\
error[type]: `delay_seconds` takes an Int, not a String
 --> stack/main.crn:2:67
  |
2 | awscc.sqs.Queue { queue_name = secret('*******')  delay_seconds = 'é' }
  |                                                                   ^^^
  |
  = help: write a number, without quotes";
    assert_eq!(found[0].render(Colour::Plain), expected);
}

#[test]
fn a_diagnostic_never_points_into_a_secret_that_another_file_spells_out() {
    let values = "\n--- values.crn\nlet login = { hunter2 = ['hunter2'] }\n--- m/main.crn\narguments { a: map(Int) = {}  b: struct { c: Int } = { c = 1 } }";
    for usage in [
        "awscc.sqs.Queue { tags = secret(login) }",
        "awscc.s3.Bucket { versioning_configuration = secret(login) }",
        "let a = join('-', values(secret(login)))",
        "let m = use { source = './m' }  let a = m { a = secret(login) }",
        "let m = use { source = './m' }  let a = m { b = secret(login) }",
        "provider awscc { default_tags = secret(login) }",
    ] {
        let told = try_load(&format!("{usage}{values}")).err().unwrap().to_string();
        assert!(!told.contains("hunter2"), "{told}");
    }
}
