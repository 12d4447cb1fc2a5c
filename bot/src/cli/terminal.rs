//! Writing to a terminal, a pipe or a log.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use carina_core::plan::Warning;
use carina_lang::{Colour, Diagnostic, Diagnostics};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// More than this and the first, which is often the cause of the rest, has scrolled away.
const MAX_DIAGNOSTICS: usize = 200;

pub fn colour_of(stream: &impl IsTerminal) -> Colour {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if stream.is_terminal() && !is_refused { Colour::Ansi } else { Colour::Plain }
}

pub fn paint(colour: Colour, tint: AnsiColor, text: &str) -> String {
    let style = Style::new().fg_color(Some(tint.into()));
    match colour {
        Colour::Ansi => format!("{style}{text}{style:#}"),
        Colour::Plain => text.to_owned(),
    }
}

/// Text from a file or from AWS must not be able to move the cursor or rewrite a line.
pub fn inert(text: &str) -> String {
    let shown =
        |c: char| if c.is_control() && c != '\n' && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(shown).collect()
}

/// Writes a result. A reader that has seen enough and gone is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Writes a line to standard error. Losing it must not stop an apply half way.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn warn(message: &str) {
    say(&format!("{}: {}", paint(colour_of(&std::io::stderr()), AnsiColor::Yellow, "warning"), inert(message)));
}

pub fn show_warnings(warnings: &[Warning]) {
    for Warning { message, help, location, .. } in warnings {
        let place = location.iter().map(|at| format!("\n --> {}:{}:{}", at.path.display(), at.line, at.column));
        let lines: String = place.chain(help.iter().map(|help| format!("\n  = help: {help}"))).collect();
        warn(&format!("{message}{lines}"));
    }
}

pub fn show_diagnostics(diagnostics: &[Diagnostic]) {
    let colour = colour_of(&std::io::stderr());
    let mut ordered: Vec<&Diagnostic> = diagnostics.iter().collect();
    if ordered.len() > MAX_DIAGNOSTICS {
        ordered.sort_by_key(|diagnostic| diagnostic.severity != carina_lang::Severity::Error);
    }
    ordered
        .iter()
        .take(MAX_DIAGNOSTICS)
        .for_each(|diagnostic| say(&format!("{}\n", diagnostic.render(colour).trim_end())));
    if let Some(more @ 1..) = ordered.len().checked_sub(MAX_DIAGNOSTICS) {
        say(&format!("... and {more} more"));
    }
}

pub fn show_error(error: &anyhow::Error) {
    match (error.downcast_ref::<Diagnostics>(), error.downcast_ref()) {
        (Some(diagnostics), _) | (_, Some(carina_core::Error::Config(diagnostics))) => show_diagnostics(&diagnostics.0),
        _ => fail(&format!("{error:#}")),
    }
}

pub fn fail(message: &str) {
    say(&format!("{}: {}", paint(colour_of(&std::io::stderr()), AnsiColor::Red, "error"), inert(message)));
}

/// The engine logs what it carries on after, such as a lock that it could not renew.
pub fn show_engine_warnings() {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false)
        .without_time();
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("carina", tracing::Level::WARN))
        .try_init();
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
