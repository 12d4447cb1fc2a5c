//! Writes the code for objects that exist: finds them, decides which are to be imported, drafts their declarations, and
//! proves the draft by planning it.

mod cloudformation;
mod draft;
mod finder;
mod links;
mod managed;
mod names;
mod object;
mod proof;
mod secrets;
mod sifting;
mod terraform;
mod wanted;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use carina_core::Stack;
use carina_core::plan::{Action, Plan, PlanOptions};
use carina_lang::{Config, Mode, Naming, ProviderId};
use carina_schema::{ProviderKind, ResourceType};

use self::cloudformation::Ownership;
use self::draft::{Declared, Entry, Surroundings};
use self::finder::Finder;
pub use self::managed::StackHoldings;
use self::managed::{Managed, known_values};
use self::object::Object;
pub use self::object::{Omission, Progress, Reason};
use self::proof::{Proof, Prover};
use self::sifting::Sieve;
pub use self::terraform::State as TerraformState;
use self::wanted::Wanted;

pub enum Selection {
    One {
        ty: Arc<ResourceType>,
        id: String,
    },
    /// All that is of the type, if there is one, and has all the tags.
    Listed {
        ty: Option<Arc<ResourceType>>,
        tags: Vec<(String, String)>,
    },
    Terraform(TerraformState),
    CloudFormation(String),
}

pub struct Import<'a> {
    pub selection: &'a Selection,
    pub config: Arc<Config>,
    pub stack: Stack,
    pub other_stacks: Vec<StackHoldings>,
    /// A name that no file of the stack has, under which the code is planned.
    pub file: PathBuf,
    pub progress: &'a dyn Progress,
}

#[derive(Default)]
pub struct Outcome {
    pub text: String,
    pub resources: usize,
    /// By resource's name, what its code does not say.
    pub remarks: Vec<(String, String)>,
    pub omissions: Vec<Omission>,
    /// The names of the imported resources that each CloudFormation stack owns.
    pub cloudformation: BTreeMap<String, Vec<String>>,
    pub warnings: Vec<String>,
    /// The stack's resources whose plan the new file changes.
    pub side_effects: Vec<String>,
    /// How many changes the stack has without the new file.
    pub earlier_changes: usize,
}

impl Import<'_> {
    pub async fn run(mut self) -> anyhow::Result<Outcome> {
        let (catalog, mut outcome) = (Arc::clone(&self.config.loader.catalog), Outcome::default());
        let (provider, preamble) = self.provider()?;
        let survey = self.stack.survey(&self.config, provider).await?;
        let baseline = self.stack.plan(&self.config, &PlanOptions::default()).await?;
        outcome.earlier_changes = baseline.changes.len();

        let mut finder = Finder::new(&survey, &catalog, self.progress);
        let found = self.find(&mut finder, &mut outcome.omissions).await?;

        let mut managed = Managed::default();
        let own = StackHoldings {
            name: "this stack".to_owned(),
            backend: self.config.backend.clone(),
            state: self.stack.snapshot().with_open_requests(),
            config: None,
        };
        self.other_stacks.iter().chain([&own]).for_each(|stack| managed.add_stack(stack, &survey, &catalog));
        managed.add_imports(&own.name, &baseline, &survey, &catalog);
        let mut default_network_ids = BTreeSet::new();
        if found.iter().any(|object| !object.is_asked_for && object.ty.name.service() == "ec2") {
            match survey.inventory()?.default_network_ids().await {
                Ok(ids) => default_network_ids = ids,
                Err(error) => outcome.warnings.push(format!(
                    "EC2 did not say what it has made itself, so the code may have a default VPC and the like: {error}"
                )),
            }
        }
        let mut ownership = Ownership::default();
        if !found.is_empty() && !matches!(self.selection, Selection::CloudFormation(_)) {
            match Ownership::read(&survey).await {
                Ok(read) => ownership = read,
                Err(error) => outcome.warnings.push(format!("only tags could tell what CloudFormation owns: {error}")),
            }
        }
        let sieve = Sieve { managed: &managed, cloudformation: &ownership, default_network_ids: &default_network_ids };
        let entries = Vec::from_iter(sieve.sift(found, &mut outcome.omissions).into_iter().map(Entry::new));
        if entries.is_empty() {
            return Ok(outcome);
        }

        let bound = carina_edit::bound_names(&*self.config.loader.files, &self.config.dir)?;
        let mut around = Surroundings { bound, resources: self.declared(&baseline), preamble };
        // A row that nothing declares any more would be taken for the new resource of its name.
        around.bound.extend(own.state.rows.keys().map(|address| address.name.to_string()));
        let (stack, config, progress) = (&mut self.stack, &*self.config, self.progress);
        let prover = Prover { stack, config, baseline: &baseline, around: &around, file: self.file, progress };
        let Proof { draft, entries, side_effects } = prover.prove(entries, &mut outcome.omissions).await?;
        for section in &draft.sections {
            let owner = match self.selection {
                Selection::CloudFormation(stack) => Some(stack.as_str()),
                _ => ownership.owner_of(&entries[section.entry].object),
            };
            if let Some(stack) = owner {
                outcome.cloudformation.entry(stack.to_owned()).or_default().push(section.name.clone());
            }
            outcome.remarks.extend(section.remarks.iter().map(|remark| (section.name.clone(), remark.clone())));
        }
        Ok(Outcome { text: draft.text, resources: entries.len(), side_effects, ..outcome })
    }

    /// The unnamed provider that the objects are looked for through. If only the other kind is declared, the new file
    /// gets a copy of its block.
    fn provider(&self) -> anyhow::Result<(ProviderId, String)> {
        let kind = match self.selection {
            Selection::One { ty, .. } | Selection::Listed { ty: Some(ty), .. } => ty.name.provider(),
            _ => ProviderKind::Awscc,
        };
        let unnamed = || self.config.providers.iter().enumerate().filter(|(_, provider)| provider.instance.is_none());
        let (position, provider) = unnamed().find(|(_, provider)| provider.kind == kind).or_else(|| unnamed().next()).ok_or_else(|| {
            anyhow!(
                "{} has no unnamed provider to say where to look. Add `provider {kind} {{ region = aws.Region.eu_west_1 }}`, with your region",
                self.config.dir.display()
            )
        })?;
        if provider.kind == kind {
            return Ok((ProviderId(position), String::new()));
        }
        let block = provider.span.text().replacen(provider.kind.as_str(), kind.as_str(), 1);
        Ok((ProviderId(position), carina_edit::format(&self.file, &block, &self.config.loader.catalog)?))
    }

    async fn find(&self, finder: &mut Finder<'_>, omissions: &mut Vec<Omission>) -> anyhow::Result<Vec<Object>> {
        let base_of =
            |ty: &Arc<ResourceType>| Arc::clone(ty.translation.as_ref().map_or(ty, |translation| &translation.base));
        let (own_type, objects) = match self.selection {
            Selection::Terraform(state) => return Ok(state.objects(finder, omissions).await),
            Selection::CloudFormation(stack) => return cloudformation::objects(stack, finder, omissions).await,
            Selection::One { ty, id } => {
                let wanted = [Wanted { ty: base_of(ty), id: id.clone(), name: None, source: None, is_loose: true }];
                let found = wanted::find(finder, &wanted).await.into_iter().collect::<Result<_, _>>();
                (Some(ty), found.map_err(|why| anyhow!("{why}\n  = help: {}", ty.identifier_form()))?)
            }
            Selection::Listed { ty, tags } => {
                let mut objects = match ty.as_ref().map(base_of) {
                    Some(ty) if finder.catalog.origins(&ty).is_empty() => {
                        bail!("{} cannot be listed. Name each object with --id: {}", ty.name, ty.identifier_form())
                    }
                    Some(ty) => {
                        finder.load(vec![ty.name.clone()]).await;
                        finder.objects_of(&ty.name).to_vec()
                    }
                    None => finder.everything().await,
                };
                let refusal = finder.failures.first().filter(|_| !finder.has_listed);
                if let Some((name, Omission { reason: Reason::NotListed(why), .. })) = refusal {
                    bail!("nothing could be listed. For {name}: {why}");
                }
                omissions.extend(finder.failures.drain(..).map(|(_, failure)| failure));
                objects.retain(|object| {
                    tags.iter().all(|(key, value)| object.ty.tag_of(&object.attributes, key) == Some(value))
                });
                (ty.as_ref(), objects)
            }
        };
        Ok(objects.into_iter().map(|object| as_type(object, own_type)).collect())
    }

    /// The stack's resources that a reference can name, and that its plan keeps.
    fn declared(&self, baseline: &Plan) -> Vec<Declared> {
        let changes = BTreeMap::from_iter(baseline.changes.iter().map(|change| (&change.address, change)));
        let declared = |resource: &carina_lang::Resource| {
            let name = resource.address.name.as_str();
            let is_named = resource.naming == Naming::Bound && resource.modules.is_empty() && !name.starts_with('_');
            let attributes = match changes.get(&resource.address) {
                _ if !is_named || resource.mode != Mode::Managed => return None,
                Some(change) if matches!(change.action, Action::Record | Action::Update) => {
                    known_values(change.before.as_ref()?)
                }
                Some(_) => return None,
                None => self.stack.snapshot().state.rows.get(&resource.address)?.attributes.clone(),
            };
            Some(Declared { name: name.to_owned(), ty: Arc::clone(&resource.schema), attributes })
        };
        self.config.resources.iter().filter_map(declared).collect()
    }
}

/// A type of the `aws` provider is found through the `awscc` type that serves it.
fn as_type(object: Object, ty: Option<&Arc<ResourceType>>) -> Object {
    match ty.and_then(|ty| Some((ty, ty.translation.as_ref()?))) {
        Some((ty, translation)) => {
            Object { ty: Arc::clone(ty), attributes: translation.to_own(object.attributes.clone()), ..object }
        }
        None => object,
    }
}
