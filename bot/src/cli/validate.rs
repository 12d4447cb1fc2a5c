//! `validate`.

use std::path::PathBuf;

use carina_lang::{Diagnostics, Severity};
use serde::Serialize;

use super::format::{FormatArgs, TextOrJson, versioned_json};
use super::{Exit, terminal, workspace};
use crate::render::JsonDiagnostic;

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
            let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| {
                found.iter().filter(|one| one.severity == severity).map(JsonDiagnostic::from).collect()
            });
            terminal::print(&versioned_json(JsonValidation { valid: resources.is_some(), errors, warnings })?)?;
        }
    }
    Ok(if resources.is_some() { Exit::Success } else { Exit::Failure })
}
