//! Sources in other repositories, the lock file, and other repositories' states.

use std::path::Path;

use carina_lang::{Diagnostics, MemoryFiles, ModuleLock};

use crate::harness::*;

const RELEASED: &str = include_str!("../../../../bot/tests/fixtures/modules-1.lock");
const V2: &str = "9a9e17c3375f43938421a3c9842ee1e2c0b8d6b9";

fn loaded(source: &str, lock: &str) -> String {
    let files = [
        (
            format!("{STACK}/main.crn"),
            format!("let m = use {{ source = '{source}' }}  let it = m {{}}  exports {{ it = it.at }}"),
        ),
        (format!("{STACK}/github.com/local/main.crn"), "attributes { at = 'local' }".to_owned()),
        (format!("/github.com/acme/modules@{V2}/main.crn"), "attributes { at = 'top' }".to_owned()),
        (format!("/github.com/acme/modules@{V2}/a/b/main.crn"), "attributes { at = 'inside' }".to_owned()),
        ("carina-modules.lock".to_owned(), lock.to_owned()),
    ];
    match carina_lang::load(&loader_of(files.map(|(path, text)| (path, text.into()))), Path::new(STACK)) {
        Ok(config) => World::default().export(&config, "it"),
        Err(Diagnostics(errors)) => summary(&errors[0]),
    }
}

#[test]
fn the_released_lock_file_is_read_and_written_as_it_was() {
    let lock = ModuleLock::read(&MemoryFiles::from_iter([("lock", RELEASED)]), "lock".into()).unwrap();
    assert_eq!(lock.to_string(), RELEASED);
    assert_eq!(
        Vec::from_iter(lock.0.keys().map(ToString::to_string)),
        ["acme/modules network/v1.2.0", "acme/modules v2"]
    );
}

#[test]
fn a_source_names_a_repository_a_directory_and_a_tag() {
    for (source, expected) in [
        ("github.com/acme/modules//a/b?ref=v2", "'inside'"),
        ("github.com/Acme/Modules.git?ref=v2", "'top'"),
        ("github.com/local", "'local'"),
        ("github.com/acme/modules//gone?ref=v2", "there is no such directory"),
        ("github.com/acme/modules?ref=V2", "it does not pin acme/modules V2 (run `carina-bot modules update`"),
        ("github.com/acme/modules//a/b", "it names no tag"),
        ("github.com/acme/modules/a/b?ref=v2", "the repository is not OWNER/REPO"),
        ("github.com/acme/modules//a/../..?ref=v2", "not a plain path"),
        ("github.com/acme/modules///etc?ref=v2", "not a plain path"),
        ("github.com/acme/modules?ref=v2^{tree}", "not a tag's name"),
        ("git::https://github.com/acme/modules.git?ref=v2", "write `github.com/OWNER/REPO//DIRECTORY?ref=TAG`"),
    ] {
        let found = loaded(source, RELEASED);
        assert!(found.contains(expected), "{source}: {found}");
    }
}

#[test]
fn a_lock_file_is_read_however_it_was_saved_and_its_mistakes_have_a_place() {
    for (lock, expected) in [
        (format!("\u{feff}{}", RELEASED.replace('\n', "\r\n")), "'top'"),
        (RELEASED.replace(V2, &V2.to_uppercase()), "'top'"),
        (RELEASED.replace(V2, "main"), "at `\"main\"`: the lock file is damaged: the commit is not 40"),
        (RELEASED.replace("network/v1.2.0", "v2"), "it gives this ref two commits"),
        (RELEASED.replace("version = 1", "version = 2"), "use a later carina-bot"),
        (String::new(), "damaged: missing field `version`"),
    ] {
        let found = loaded("github.com/acme/modules?ref=v2", &lock);
        assert!(found.contains(expected), "{lock}: {found}");
    }
}

#[test]
fn another_repositorys_state_is_named_by_bucket_and_key() {
    let config = load("let net = upstream_state { bucket = 'b'  key = 'k' }  exports { it = \"in ${net.ids[0]}\" }");
    assert_eq!(World::default().export(&config, "it"), "in <upstream net.ids[0]>");
    assert_eq!(World::default().with_exports("net", json(r#"{"ids": ["a"]}"#)).export(&config, "it"), "'in a'");
    each_reports(
        "backend s3 { bucket = 'b'  key = 'own' }",
        &[
            ("let net = upstream_state { bucket = 'b' }", "needs `key`"),
            ("let net = upstream_state { }", "needs `source`"),
            ("let net = upstream_state { source = '../net'  key = 'k' }", "`key` cannot stand beside `source`"),
            ("let net = upstream_state { bucket = 'b'  key = secret('k') }", "cannot be a secret"),
            ("let net = upstream_state { bucket = 'b'  key = 'own' }", "the stack's own state"),
        ],
    );
}
