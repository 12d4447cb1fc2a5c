//! What holds for any input.

use carina_syntax::{MAX_DEPTH, SyntaxKind, parse};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PIECES: &str = "let fn if else for in read wait use provider backend arguments exports import moved require \
    struct to as a b.c a.b.C _ 1 -2 1.5 5min 3x { } [ ] ( ) , : . = == < << | |> >> ?? ! && + - * / ' \" ${ \\ # /* */ \
    <<E\n <<-'E'\n \nE\n \n \r\n \t é \u{feff} \0";

fn soup() -> impl Strategy<Value = String> {
    let piece = (proptest::sample::select(PIECES.split(' ').collect::<Vec<_>>()), any::<bool>());
    let spaced = piece.prop_map(|(piece, space)| format!("{piece}{}", if space { " " } else { "" }));
    proptest::collection::vec(spaced, 0..60).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_input_prints_back_and_no_mistake_is_silent(text in prop_oneof![4 => soup(), 1 => any::<String>()]) {
        let parsed = parse(&text);
        prop_assert_eq!(parsed.syntax().to_string(), text.as_str());
        for error in parsed.errors() {
            prop_assert!(text.get(std::ops::Range::<usize>::from(error.range)).is_some());
        }
        for element in parsed.syntax().descendants_with_tokens() {
            prop_assert!(element.ancestors().count() <= MAX_DEPTH);
            let broken = matches!(element.kind(), SyntaxKind::Error | SyntaxKind::Stray | SyntaxKind::BadNumber);
            prop_assert!(!broken || !parsed.errors().is_empty());
        }
    }
}
