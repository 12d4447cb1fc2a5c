//! `state list`, `state show` and `export`: the commands that only read a state.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use carina_core::Stack;
use carina_core::backend::StateLocation;
use carina_core::plan::{Object, Plain, PlanValue, object};
use carina_core::provider::Identifier;
use carina_core::state::{ResourceState, read_exports};
use carina_lang::{DiskFiles, Files, is_source};
use serde::Serialize;

use super::format::{self, FormatArgs, TextOrJson, versioned_json};
use super::terminal::{self, inert};
use super::workspace::{Reach, Workspace};
use super::{Exit, Global};
use crate::masking::mask_value;
use crate::render::inline_value;

#[derive(clap::Args)]
pub struct ShowArgs {
    /// One resource: its name, or its type and name. A path alone, such as ./app, is taken for DIR
    address: Option<String>,
    /// The stack's directory [default: .]
    dir: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs<TextOrJson>,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// One export. A path alone, such as ./app, is taken for DIR
    name: Option<String>,
    /// The stack's directory [default: .]
    dir: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs<TextOrJson>,
    /// Print one string, number or boolean bare, with no final newline
    #[arg(long, conflicts_with_all = ["format", "json"])]
    raw: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    resources: Vec<ShownResource<'a>>,
}

#[derive(Serialize)]
struct ShownResource<'a> {
    #[serde(flatten)]
    address: &'a carina_lang::Address,
    identifier: Option<&'a Identifier>,
    attributes: BTreeMap<&'a String, Plain<'a>>,
    deposed: Vec<&'a Identifier>,
}

pub async fn list(dir: &Path, global: &Global) -> anyhow::Result<Exit> {
    let workspace = Workspace::open(dir, global, Reach::Cloud)?;
    let stack = open_stack(&workspace).await?;
    let state = &stack.snapshot().state;
    let rows = state.rows.iter().flat_map(|(address, row)| {
        let deposed = row.deposed.iter().map(move |old| format!("{address} (deposed {})", old.identifier));
        std::iter::once(address.to_string()).chain(deposed)
    });
    let lines = rows.chain(state.foreign.iter().map(|row| row.label.clone()));
    terminal::print(&inert(&lines.map(|line| line + "\n").collect::<String>()))?;
    Ok(Exit::Success)
}

pub async fn show(args: ShowArgs, global: &Global) -> anyhow::Result<Exit> {
    let (wanted, dir) = name_and_dir(args.address.as_deref(), args.dir.as_deref());
    let workspace = Workspace::open(dir, global, Reach::Cloud)?;
    let mut stack = open_stack(&workspace).await?;
    let by_files = async { anyhow::Ok(stack.masked_attributes(&workspace.load_without_unset_variables()?).await?) };
    let mut declared = by_files.await.unwrap_or_else(|_| {
        terminal::warn(
            "the files cannot be planned, so a value is masked only where state or its name says that it is secret. \
             `carina-bot plan --refresh=false` gives the cause",
        );
        BTreeMap::new()
    });
    let mut attributes =
        |address, row: &ResourceState| declared.remove(address).unwrap_or_else(|| object(&row.attributes));
    let state = &stack.snapshot().state;
    let rows = state.rows.iter().filter(|(address, _)| wanted.is_none_or(|wanted| address.is_called(wanted)));
    let rows: Vec<_> = rows.map(|(address, row)| (address, row, masked(attributes(address, row)))).collect();
    if let (Some(wanted), true) = (wanted, rows.is_empty()) {
        bail!("state has no {wanted}. `carina-bot state list` gives the names");
    }
    let resources = rows.iter().map(|(address, row, attributes)| ShownResource {
        address,
        identifier: row.identifier.as_ref(),
        attributes: attributes.iter().map(|(name, value)| (name, Plain(value))).collect(),
        deposed: row.deposed.iter().map(|old| &old.identifier).collect(),
    });
    let text = if args.format.chosen() == TextOrJson::Json {
        versioned_json(Shown { resources: resources.collect() })?
    } else {
        let paragraph = |resource: ShownResource| {
            let identifier = resource.identifier.map(|identifier| format!(" ({identifier})")).unwrap_or_default();
            let deposed: String = resource.deposed.iter().map(|old| format!("  (deposed {old})\n")).collect();
            format!(
                "{}{identifier}\n{}{deposed}",
                resource.address,
                assignments("  ", resource.attributes.iter().map(|(name, value)| (*name, value.0)))
            )
        };
        inert(&resources.map(paragraph).collect::<Vec<_>>().join("\n"))
    };
    terminal::print(&text)?;
    Ok(Exit::Success)
}

pub async fn export(args: ExportArgs, global: &Global) -> anyhow::Result<Exit> {
    let (name, dir) = name_and_dir(args.name.as_deref(), args.dir.as_deref());
    let workspace = Workspace::open(dir, global, Reach::Cloud)?;
    let store = carina_core::open_store(&*workspace.connector, &workspace.backend()?).await?;
    let exports =
        read_exports(&store).await?.with_context(|| format!("there is no state at {}. Apply first", store.location))?;
    let known = || match exports.keys().map(String::as_str).collect::<Vec<_>>() {
        names if names.is_empty() => "None is saved".to_owned(),
        names => format!("There are: {}", names.join(", ")),
    };
    let one = name
        .map(|name| exports.get(name).with_context(|| format!("there is no export {name}. {}", known())))
        .transpose()?;
    let is_json = args.format.chosen() == TextOrJson::Json;
    terminal::print(&match one {
        Some(value) if args.raw => {
            value.scalar_text().context("--raw takes a string, a number or a boolean. Use --json")?
        }
        None if args.raw => bail!("--raw needs the name of an export"),
        Some(value) if is_json => format::json(value)?,
        None if is_json => format::json(&exports)?,
        Some(value) => inert(&inline_value(&value.into())) + "\n",
        None => inert(&assignments("", object(&exports).iter())),
    })?;
    Ok(Exit::Success)
}

async fn open_stack(workspace: &Workspace) -> anyhow::Result<Stack> {
    let backend = workspace.backend()?;
    let stack = workspace.stack(&backend).await?;
    if !stack.exists() {
        terminal::warn(&format!("there is no state at {} yet", StateLocation::from(&backend)));
    }
    Ok(stack)
}

/// A single word is a name, unless it is written as a path, or is a directory while this one is no stack.
/// A subdirectory of a stack therefore never hides a name.
fn name_and_dir<'a>(first: Option<&'a str>, dir: Option<&'a Path>) -> (Option<&'a str>, &'a Path) {
    let here = Path::new(".");
    let is_stack_here = || DiskFiles.list(here).is_ok_and(|names| names.iter().any(|name| is_source(name)));
    let is_dir = |word: &str| {
        // A loop's key may hold a slash.
        let is_path = word.starts_with('.') || word.split('[').next().is_some_and(|start| start.contains('/'));
        is_path || (Path::new(word).is_dir() && !is_stack_here())
    };
    match (first, dir) {
        (Some(word), None) if is_dir(word) => (None, Path::new(word)),
        _ => (first, dir.unwrap_or(here)),
    }
}

fn masked(mut attributes: Object) -> Object {
    attributes.iter_mut().for_each(|(name, value)| mask_value(name, value));
    attributes
}

fn assignments<'a>(indent: &str, values: impl Iterator<Item = (&'a String, &'a PlanValue)>) -> String {
    values.map(|(name, value)| format!("{indent}{name} = {}\n", inline_value(value).replace('\n', "\\n"))).collect()
}
