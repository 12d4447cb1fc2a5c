//! `state list`, `state show` and `export`: the commands that only read a state.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail};
use carina_core::plan::{Object, Plain, Planned, is_called, object};
use carina_core::provider::Identifier;
use carina_core::state::{Row, read_exports};
use serde::Serialize;

use super::terminal::{self, inert};
use super::workspace::{Reach, Workspace};
use super::{Exit, Global};
use crate::render::inline_value;
use crate::review::mask_value;

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A resource's name, the stack's directory, or both in that order
    #[arg(value_names = ["ADDRESS", "DIR"], num_args = 0..=2)]
    words: Vec<String>,
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// An export's name, the stack's directory, or both in that order
    #[arg(value_names = ["NAME", "DIR"], num_args = 0..=2)]
    words: Vec<String>,
    #[arg(long)]
    json: bool,
    /// Print one string, number or boolean bare, with no final newline
    #[arg(long, conflicts_with = "json")]
    raw: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    format_version: u32,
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
    let stack = workspace.stack(&workspace.backend()?).await?;
    let state = &stack.snapshot().state;
    let lines = state.rows.keys().map(ToString::to_string).chain(state.foreign.iter().map(|row| row.label.clone()));
    terminal::print(&inert(&lines.map(|line| line + "\n").collect::<String>()))?;
    Ok(Exit::Success)
}

pub async fn show(args: ShowArgs, global: &Global) -> anyhow::Result<Exit> {
    let (wanted, dir) = name_and_dir(&args.words);
    let workspace = Workspace::open(dir, global, Reach::Cloud)?;
    let mut stack = workspace.stack(&workspace.backend()?).await?;
    // A state can be shown while its files have mistakes in them.
    let mut declared = match carina_lang::load(&workspace.loader, dir) {
        Ok(config) => stack.masked_attributes(&config.into()).await.unwrap_or_default(),
        Err(_) => BTreeMap::new(),
    };
    let mut attributes = |address, row: &Row| declared.remove(address).unwrap_or_else(|| object(&row.attributes));
    let state = &stack.snapshot().state;
    let rows = state.rows.iter().filter(|(address, _)| wanted.is_none_or(|wanted| is_called(address, wanted)));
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
    let text = if args.json {
        serde_json::to_string_pretty(&Shown { format_version: 1, resources: resources.collect() })? + "\n"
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
    let (name, dir) = name_and_dir(&args.words);
    let workspace = Workspace::open(dir, global, Reach::Cloud)?;
    let site = carina_core::open_site(&*workspace.connector, &workspace.backend()?).await?;
    let exports =
        read_exports(&site).await?.with_context(|| format!("there is no state at {}. Apply first", site.location))?;
    let known = || exports.keys().cloned().collect::<Vec<_>>().join(", ");
    let one = name
        .map(|name| exports.get(name).with_context(|| format!("there is no export {name}. There are: {}", known())))
        .transpose()?;
    terminal::print(&match one {
        Some(value) if args.raw => {
            value.scalar_text().context("--raw takes a string, a number or a boolean. Use --json")?
        }
        None if args.raw => bail!("--raw needs the name of an export"),
        Some(value) if args.json => serde_json::to_string_pretty(value)? + "\n",
        None if args.json => serde_json::to_string_pretty(&exports)? + "\n",
        Some(value) => inert(&inline_value(&value.into())) + "\n",
        None => inert(&assignments("", object(&exports).iter())),
    })?;
    Ok(Exit::Success)
}

/// A single word is the directory if it is one that holds `.crn` files.
fn name_and_dir(words: &[String]) -> (Option<&str>, &Path) {
    let is_stack = |word: &String| {
        let mut entries = std::fs::read_dir(word).into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == "crn"))
    };
    match words {
        [name, dir, ..] => (Some(name), Path::new(dir)),
        [dir] if is_stack(dir) => (None, Path::new(dir)),
        _ => (words.first().map(String::as_str), Path::new(".")),
    }
}

fn masked(mut attributes: Object) -> Object {
    attributes.iter_mut().for_each(|(name, value)| mask_value(name, value));
    attributes
}

fn assignments<'a>(indent: &str, values: impl Iterator<Item = (&'a String, &'a Planned)>) -> String {
    values.map(|(name, value)| format!("{indent}{name} = {}\n", inline_value(value).replace('\n', "\\n"))).collect()
}
