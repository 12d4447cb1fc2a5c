//! The job's log. The runner obeys commands that it finds there, so all text is made harmless on its way out.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start() {
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Harmless).with_ansi(false);
    let lines = lines.with_target(false).with_level(false).without_time();
    let _ =
        tracing_subscriber::registry().with(lines).with(Targets::new().with_target("carina", Level::INFO)).try_init();
    std::panic::set_hook(Box::new(|panic| text(&format!("this is a fault in carina-bot; please report it: {panic}"))));
}

/// The subscriber writes each entry whole.
struct Harmless;

impl Write for Harmless {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        text(&String::from_utf8_lossy(entry));
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Losing the log must not stop an apply half way.
pub(super) fn text(text: &str) {
    let _ = io::stdout().write_all(harmless(text).as_bytes());
}

/// An annotation on the run's page. `level` is `error` or `warning`.
pub(super) fn annotate(level: &'static str, message: &str) {
    let data = harmless(message).trim_end().replace('%', "%25").replace('\n', "%0A");
    let _ = writeln!(io::stdout(), "::{level} title=carina-bot::{data}");
}

/// The runner takes `::` for a command after any white space, and `##[` anywhere.
fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for line in text.lines() {
        if line.trim_start_matches(|c: char| !c.is_ascii_graphic()).starts_with("::") {
            safe.push('\\');
        }
        for c in line.replace("##[", "##\\[").chars() {
            match c {
                c if c.is_control() && c != '\t' => safe.extend(c.escape_default()),
                c => safe.push(c),
            }
        }
        safe.push('\n');
    }
    safe
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn plain_text_is_left_alone() {
        assert_eq!(harmless("AWS::SQS::Queue\n\tarn:aws:iam::1 ## [x]"), "AWS::SQS::Queue\n\tarn:aws:iam::1 ## [x]\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn no_text_is_a_command(pieces in prop::collection::vec("::|:|#|##\\[|\\[|\r|\n| |\t|\u{a0}|\u{85}|error", 0..12)) {
            for line in harmless(&pieces.concat()).split(['\r', '\n']) {
                prop_assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{line:?}");
            }
        }
    }
}
