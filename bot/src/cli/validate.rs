//! `validate`.

use std::path::PathBuf;

use carina_lang::{Diagnostic, Diagnostics, Location, Severity, Span};
use serde::Serialize;

use super::format::{FormatArgs, TextOrJson, versioned_json};
use super::{Exit, terminal, workspace};

#[derive(clap::Args)]
pub struct Args {
    /// A stack's or a module's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    format: FormatArgs<TextOrJson>,
}

#[derive(Serialize)]
struct JsonValidation<'a> {
    valid: bool,
    errors: Vec<JsonDiagnostic<'a>>,
    warnings: Vec<JsonDiagnostic<'a>>,
}

#[derive(Serialize)]
struct JsonDiagnostic<'a> {
    code: &'static str,
    message: &'a str,
    help: Option<&'a str>,
    location: Option<Location>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let (resources, found) = match carina_lang::validate(&workspace::offline_loader(), &args.dir) {
        Ok(validated) => (Some(validated.resources), validated.warnings),
        Err(Diagnostics(found)) => (None, found),
    };
    match args.format.chosen() {
        TextOrJson::Text => {
            terminal::show_diagnostics(&found);
            if let Some(resources) = resources {
                terminal::print(&format!("The configuration is valid: {}.\n", terminal::count(resources, "resource")))?;
            }
        }
        TextOrJson::Json => {
            let [errors, warnings] = [Severity::Error, Severity::Warning]
                .map(|severity| found.iter().filter(|one| one.severity == severity).map(json).collect());
            terminal::print(&versioned_json(JsonValidation { valid: resources.is_some(), errors, warnings })?)?;
        }
    }
    Ok(if resources.is_some() { Exit::Success } else { Exit::Failure })
}

fn json(diagnostic: &Diagnostic) -> JsonDiagnostic<'_> {
    JsonDiagnostic {
        code: diagnostic.code.0,
        message: &diagnostic.message,
        help: diagnostic.help.as_deref(),
        location: diagnostic.span.as_ref().map(Span::location),
    }
}
