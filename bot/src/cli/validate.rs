//! `validate`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use carina_core::backend::StateLocation;
use carina_lang::{Code, Diagnostic, Diagnostics, Loader, Severity, Span};
use serde::Serialize;

use super::format::{FormatArgs, TextOrJson, versioned_json};
use super::{Exit, sources, terminal, workspace};
use crate::render::JsonDiagnostic;

#[derive(clap::Args)]
pub struct Args {
    /// A stack's or a module's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Check every stack and module below DIR
    #[arg(short, long)]
    recursive: bool,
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
    let loader = workspace::offline_loader();
    let (contents, found) =
        if args.recursive { validate_folder(&loader, &args.dir)? } else { validate(&loader, &args.dir) };
    match args.format.chosen() {
        TextOrJson::Text => {
            terminal::show_diagnostics(&found);
            if let Some(contents) = &contents {
                terminal::print(&format!("The configuration is valid: {contents}.\n"))?;
            }
        }
        TextOrJson::Json => {
            let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| {
                found.iter().filter(|one| one.severity == severity).map(JsonDiagnostic::from).collect()
            });
            terminal::print(&versioned_json(JsonValidation { valid: contents.is_some(), errors, warnings })?)?;
        }
    }
    Ok(if contents.is_some() { Exit::Success } else { Exit::Failure })
}

/// What it has, in words, if it is valid.
fn validate(loader: &Loader, dir: &Path) -> (Option<String>, Vec<Diagnostic>) {
    match carina_lang::validate(loader, dir) {
        Ok(validated) => (Some(terminal::count(validated.resources, "resource")), validated.warnings),
        Err(Diagnostics(found)) => (None, found),
    }
}

fn validate_folder(loader: &Loader, top: &Path) -> anyhow::Result<(Option<String>, Vec<Diagnostic>)> {
    let (mut found, mut states, mut stacks) = (Vec::new(), BTreeMap::new(), 0);
    let dirs = sources::source_dirs(top)?;
    for dir in &dirs {
        found.extend(validate(loader, dir).1);
        let summary = carina_lang::summarise(loader, dir);
        stacks += usize::from(summary.is_stack);
        let Some(state) = summary.backend.as_ref().filter(|_| summary.is_stack).map(StateLocation::from) else {
            continue;
        };
        if let Some(other) = states.insert(state.clone(), dir) {
            let message = format!("{} and {} both keep their state in {state}", other.display(), dir.display());
            found.push(Diagnostic::error(Code("shared-state"), message).help("give each stack a state of its own"));
        }
    }
    // A module's mistake is found again through each stack that uses it.
    let mut told = BTreeSet::new();
    found.retain(|one| {
        told.insert((
            one.message.clone(),
            one.span.as_ref().map(Span::location).map(|at| (at.path, at.line, at.column)),
        ))
    });
    let is_valid = found.iter().all(|one| one.severity != Severity::Error);
    let contents =
        format!("{} and {}", terminal::count(stacks, "stack"), terminal::count(dirs.len() - stacks, "module"));
    Ok((is_valid.then_some(contents), found))
}
