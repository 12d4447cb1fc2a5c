//! The language's page says what the language does.

use std::path::Path;

use carina_lang::vocabulary;

use crate::harness::*;

const PAGE: &str = include_str!("../../../../docs/language.md");

/// In an example, a comment that is only a path starts that file.
fn files_of(example: &str) -> Vec<(String, Vec<u8>)> {
    let mut files = vec![(format!("{STACK}/main.crn"), Vec::new())];
    for line in example.split_inclusive('\n') {
        match line.trim_end().strip_prefix("# ").filter(|path| path.ends_with("/main.crn") || path.ends_with(".sh")) {
            Some(path) => files.push((format!("{STACK}/{path}"), Vec::new())),
            None => files.last_mut().unwrap().1.extend(line.as_bytes()),
        }
    }
    files
}

#[test]
fn every_example_validates_without_a_warning() {
    let examples: Vec<&str> = PAGE.split("```crn\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(examples.len() >= 6);
    for example in examples {
        let validated = carina_lang::validate(&loader_of(files_of(example)), Path::new(STACK));
        assert_found(&validated.map_or_else(|errors| errors.0, |validated| validated.warnings), &[], example);
    }
}

#[test]
fn every_function_and_setting_is_described() {
    for (_, signature) in vocabulary::functions() {
        assert!(PAGE.contains(&format!("`{signature}`")), "the page lacks {signature}");
    }
    let settings = [
        vocabulary::PROVIDER_SETTINGS,
        vocabulary::ASSUME_ROLE_SETTINGS,
        vocabulary::WAIT_SETTINGS,
        vocabulary::DIRECTIVES,
    ];
    for name in settings.into_iter().chain(vocabulary::BACKENDS.iter().map(|(_, settings)| *settings)).flatten() {
        assert!(PAGE.contains(&format!("`{name}")), "the page lacks {name}");
    }
}
