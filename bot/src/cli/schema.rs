//! `schema list`, `schema show` and `schema update`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, bail};
use carina_core::provider::ErrorKind;
use carina_schema::{Catalog, Lookup, ProviderKind, ResourceType, SchemaCache, outline};
use futures::{StreamExt, stream};

use super::terminal::{fail, inert, print, say, show_engine_warnings};
use super::{Exit, Global};
use crate::cloud::{self, Cloud};

/// The registry throttles hard, so more would only wait.
const CONCURRENT_FETCHES: usize = 4;
const REPORT_EVERY: usize = 100;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the resource types and data sources
    List {
        /// List only names that contain this, in any case
        filter: Option<String>,
    },
    /// Print a type as it is written, with the rules for each attribute
    Show {
        /// Such as awscc.s3.Bucket, or AWS::S3::Bucket
        #[arg(value_name = "TYPE")]
        name: String,
    },
    /// Fetch today's schemas from AWS, to be used in place of the built-in ones
    Update {
        /// Fetch only these. Name a type that is newer than this release as AWS::Service::Type
        #[arg(value_name = "TYPE")]
        names: Vec<String>,
        /// The region whose schemas to fetch [default: the ambient one, else us-east-1]
        #[arg(long)]
        region: Option<String>,
    },
}

pub async fn run(command: Command, global: &Global) -> anyhow::Result<Exit> {
    show_engine_warnings();
    let catalog = cloud::catalog();
    match command {
        Command::List { filter } => list(&catalog, &filter.unwrap_or_default())?,
        Command::Show { name } => print(&inert(&outline(&*find(&catalog, &name)?)))?,
        Command::Update { .. } if global.sandbox.is_some() => {
            bail!("the sandbox has no schemas of its own; run `schema update` without it")
        }
        Command::Update { names, region } => return update(catalog, &names, region.as_deref()).await,
    }
    Ok(Exit::Success)
}

fn list(catalog: &Catalog, filter: &str) -> anyhow::Result<()> {
    let lines: BTreeSet<String> = catalog.names().into_iter().map(|name| format!("{name}\n")).collect();
    let text: String = lines.into_iter().filter(|line| line.to_lowercase().contains(&filter.to_lowercase())).collect();
    if text.is_empty() {
        bail!("no type's name contains `{filter}`");
    }
    Ok(print(&text)?)
}

fn find(catalog: &Catalog, written: &str) -> anyhow::Result<Arc<ResourceType>> {
    let name =
        carina_schema::TypeName::from_cloud_name(written).map_or_else(|| written.to_owned(), |name| name.to_string());
    match catalog.lookup(&name) {
        Lookup::Found(ty) | Lookup::Older(ty) => Ok(ty),
        Lookup::NotProvisionable { name, .. } if let Some(advice) = carina_schema::advice(catalog, written) => {
            bail!("Cloud Control cannot provision {name}; {advice}")
        }
        _ if let Some(advice) = carina_schema::advice(catalog, written) => {
            bail!("there is no type `{written}`; {advice}")
        }
        Lookup::NotProvisionable { name, alternative: Some(other) } => {
            bail!("Cloud Control cannot provision {name}; use {other}")
        }
        Lookup::NotProvisionable { name, alternative: None } => bail!("Cloud Control cannot provision {name}"),
        Lookup::NotServed { equivalent } => {
            bail!("the {} provider has no {name}; use {equivalent}", ProviderKind::Aws)
        }
        Lookup::Unknown { suggestion: Some(other) } => bail!("there is no type `{written}`; did you mean {other}?"),
        Lookup::Unknown { suggestion: None } => bail!("there is no type `{written}`; `schema list` names them all"),
    }
}

async fn update(catalog: Arc<Catalog>, written: &[String], region: Option<&str>) -> anyhow::Result<Exit> {
    let folder =
        cloud::schema_cache_folder().context("there is nowhere to keep the schemas: set HOME or XDG_CACHE_HOME")?;
    let cloud_name = |written: &String| {
        let name =
            if written.starts_with("AWS::") { written.clone() } else { find(&catalog, written)?.cloud_name.clone() };
        anyhow::ensure!(!name.is_empty(), "{written} is built in, and has no schema in AWS");
        Ok(name)
    };
    let mut names = written.iter().map(cloud_name).collect::<anyhow::Result<Vec<String>>>()?;
    let registry = &Cloud::open(None, Arc::clone(&catalog))?.registry(region).await;
    if names.is_empty() {
        names = registry.type_names().await.context("cannot list AWS's resource types")?;
    }

    let (cache, total) = (SchemaCache::new(folder.clone()), names.len());
    let mut fetches = stream::iter(names)
        .map(|name| async move { (registry.schema(&name).await, name) })
        .buffered(CONCURRENT_FETCHES);
    let mut saved = 0;
    while let Some((schema, name)) = fetches.next().await {
        match schema {
            Ok(schema) => {
                cache.save(&schema).with_context(|| format!("cannot save {name} in {}", folder.display()))?;
                saved += 1;
                if saved % REPORT_EVERY == 0 {
                    say(&format!("Fetched {saved} of {total}"));
                }
            }
            // All the others would fail in the same way.
            Err(error) if error.kind == ErrorKind::AccessDenied || error.kind == ErrorKind::Transient => {
                return Err(error).with_context(|| format!("cannot fetch {name}"));
            }
            Err(error) => fail(&format!("cannot fetch {name}: {error}")),
        }
    }
    print(&format!("Saved {saved} of {total} schemas in {}\n", folder.display()))?;
    Ok(if saved == total { Exit::Success } else { Exit::Failure })
}
