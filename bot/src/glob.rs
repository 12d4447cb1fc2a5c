//! Compiles the patterns that people write, in settings and in commands.

use globset::{GlobBuilder, GlobMatcher};

/// The longest key in S3, which is the longest thing that is matched.
const LONGEST: usize = 1024;
const MOST_BRACES: usize = 32;

/// globset panics on a pattern whose regular expression is too large or too deep, so such a one never reaches it.
pub fn compile(text: &str, configure: impl FnOnce(&mut GlobBuilder<'_>)) -> Result<GlobMatcher, String> {
    if text.len() > LONGEST || text.matches('{').count() > MOST_BRACES {
        return Err(format!("a pattern may have {LONGEST} bytes and {MOST_BRACES} braces; write several shorter ones"));
    }
    let mut builder = GlobBuilder::new(text);
    configure(&mut builder);
    builder.build().map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
}

/// One in which `*` stops at `/`.
pub fn of_paths(text: &str) -> Result<GlobMatcher, String> {
    compile(text, |builder| _ = builder.literal_separator(true))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_largest_and_the_deepest_that_are_let_through_compile() {
        let deep = format!("{}x{}", "{a*,b".repeat(MOST_BRACES), "}".repeat(MOST_BRACES));
        for text in ["?".repeat(LONGEST), "*a".repeat(LONGEST / 2), "/**/".repeat(LONGEST / 4), deep] {
            of_paths(&text).unwrap();
            assert!(of_paths(&format!("{{{text}}}")).unwrap_err().contains("write several shorter ones"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 2000, ..Default::default() })]

        #[test]
        fn no_pattern_panics(text in r"[a!^,é語/*?{}\[\]\\-]{0,12}", ignores_case: bool) {
            if let Ok(glob) = compile(&text, |builder| _ = builder.case_insensitive(ignores_case)) {
                prop_assert_eq!(glob.glob().glob(), text);
            }
        }
    }
}
