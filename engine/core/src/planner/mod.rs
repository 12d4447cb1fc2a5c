//! Decides what to do: walks the resource graph in dependency order, and decides each node.
//!
//! Nothing here does I/O. When the planner needs a read of the cloud that it has not been given, such as that of an
//! import whose ID has just become known, it returns the request, and its caller reads and plans again.

mod bucket_settings;
mod current;
mod decision;
mod delete;
pub(crate) mod desired;
pub(crate) mod drift;
mod executable;
mod final_names;
pub(crate) mod location_check;
pub(crate) mod lookups;
mod mismatch;
pub(crate) mod objects;
mod overwriting;
mod preview;
pub(crate) mod reads;
mod replace;
pub(crate) mod resending;
mod resource;
mod retain;
mod siblings;
mod subnets;
mod take_back;
mod unique_names;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_lang::{
    AttrPath, Code, Config, Diagnostic, Diagnostics, Facts, Fields, LoopId, Mode, Node, Reason, ResourceId, Span, Step,
    Unknown, UpstreamId, Value, Wait, WaitId,
};
use carina_schema::Attributes;
use hashbrown::{HashMap, HashSet};

pub(crate) use decision::{Current, Decision, Existing, PlannedAction};
pub(crate) use delete::Deletion;
pub(crate) use executable::ExecutablePlan;
pub(crate) use final_names::FinalNames;
pub use preview::preview;
pub(crate) use subnets::takes_range_of;
pub(crate) use unique_names::UniqueName;

use self::delete::plan_deletions;
use self::lookups::{check_answers, decide_read};
use self::reads::{ObjectId, Observations, ReadRequest};
use self::resource::decide_managed;
use self::siblings::SiblingIndex;
use self::subnets::SubnetRange;
use self::unique_names::warn_of_names_made_again;
use crate::context::PlanContext;
use crate::identity::{Matching, has_row, loops_of};
use crate::plan::{
    Change, Goal, PendingLoop, Plan, PlanOptions, PlanValue, PlannedExport, PlannedWait, StateStamp, Warning,
};
use crate::secrets::Digests;
use crate::state::ResourceState;

pub(crate) struct Inputs<'a> {
    pub config: &'a Arc<Config>,
    pub context: &'a PlanContext,
    pub matching: &'a Arc<Matching>,
    pub observations: &'a Observations,
    pub options: &'a PlanOptions,
    pub digests: &'a Digests,
    pub stamp: Option<StateStamp>,
    /// The state is made up from another configuration, so it lacks whatever the cloud would have filled in.
    pub is_offline_preview: bool,
}

pub(crate) enum Attempt {
    Done(Box<ExecutablePlan>),
    /// Ask these, then plan again.
    Ask(Vec<ReadRequest>),
    /// Evaluate again with these loops' collections, then plan again.
    Expand(BTreeMap<String, Value>),
}

pub(crate) fn plan(inputs: &Inputs) -> Result<Attempt, Diagnostics> {
    let config = inputs.config;
    let mut planner = Planner {
        inputs,
        decisions: config.resources.iter().map(|_| None).collect(),
        origins: RefCell::default(),
        depended_on: dependencies(config).filter_map(as_resource).collect(),
        imports: config.imports.iter().map(|import| (&import.to, import)).collect(),
        owners: None,
        subnet_ranges: HashMap::new(),
        unsatisfied: HashSet::new(),
        requests_met: HashSet::new(),
        changes: Vec::new(),
        kept_drift: Vec::new(),
        secret_exports: Vec::new(),
        exported: exported_resources(config),
        siblings: SiblingIndex::default(),
        loops: Vec::new(),
        held: inputs.matching.held_by_loop(config),
        deletions: Vec::new(),
        retained: Vec::new(),
        vanished: Vec::new(),
        taken_back: HashMap::new(),
        reads: Vec::new(),
        collections: BTreeMap::new(),
        errors: Vec::new(),
        warnings: inputs.matching.warnings.clone(),
    };
    if inputs.options.goal == Goal::Converge {
        for node in &config.order {
            planner.visit(*node);
            config.loader.allowance.check().map_err(Diagnostic::from)?;
        }
        planner.check_requests();
        objects::check_keys(&mut planner);
    }
    plan_deletions(&mut planner);
    check_answers(&mut planner);
    if inputs.options.goal == Goal::Reread {
        return planner.finish();
    }
    warn_of_names_made_again(&mut planner);
    overwriting::check_overwriting(&mut planner);
    retain::check_what_is_retained(&mut planner);
    bucket_settings::check_bucket_settings(&mut planner);
    planner.finish()
}

struct Planner<'a> {
    pub inputs: &'a Inputs<'a>,
    /// `None` until it is visited, and afterwards if it has an error.
    pub decisions: Vec<Option<Decision>>,
    /// Whose value each reference that waits for the apply is.
    pub origins: RefCell<HashMap<String, ResourceId>>,
    pub depended_on: HashSet<ResourceId>,
    /// Those that an export refers to, and that other stacks may therefore use.
    pub exported: HashSet<ResourceId>,
    pub imports: HashMap<&'a carina_lang::Address, &'a carina_lang::Import>,
    /// Who has each object, imports so far included. It is made for the first import.
    pub owners: Option<HashMap<ObjectId, carina_lang::Address>>,
    /// By VPC, for those in which a subnet is replaced.
    pub subnet_ranges: HashMap<String, Vec<SubnetRange>>,
    pub unsatisfied: HashSet<WaitId>,
    /// Positions in the options' `replace` that name a resource.
    pub requests_met: HashSet<usize>,
    pub changes: Vec<Change>,
    pub kept_drift: Vec<Change>,
    pub secret_exports: Vec<String>,
    pub siblings: SiblingIndex,
    pub loops: Vec<PendingLoop>,
    /// The rows that may belong to each loop.
    pub held: Vec<Vec<carina_lang::Address>>,
    pub deletions: Vec<Deletion>,
    /// What would be among `deletions` but for `on_delete = retain`.
    pub retained: Vec<Deletion>,
    pub vanished: Vec<carina_lang::Address>,
    /// The rows that get a deposed object back, as they then are.
    pub taken_back: HashMap<carina_lang::Address, Arc<ResourceState>>,
    pub reads: Vec<ReadRequest>,
    pub collections: BTreeMap<String, Value>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Facts for Planner<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let declared = &self.inputs.config.resources[resource.0];
        let reference = || format!("{}.{}", declared.address.name, AttrPath(path.to_vec()));
        let withheld = || Value::Unknown(Unknown::new(Reason::Withheld { source: reference() }));
        let Some(decision) = &self.decisions[resource.0] else { return Some(withheld()) };
        let value = decision.lookup(declared, path).or_else(|| self.inputs.is_offline_preview.then(withheld))?;
        if let Value::Unknown(_) = value {
            self.origins.borrow_mut().insert(reference(), resource);
        }
        Some(value)
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.inputs.context.exports(upstream)
    }
}

impl Planner<'_> {
    fn visit(&mut self, node: Node) {
        let outcome = match node {
            Node::Resource(id) => self.visit_resource(id),
            Node::Wait(id) => {
                self.visit_wait(id);
                Ok(())
            }
            Node::Loop(id) => self.visit_loop(id),
        };
        self.errors.extend(outcome.err().into_iter().flat_map(|diagnostics| diagnostics.0));
    }

    /// For a value that goes into the plan, and for the places that are noted with it.
    fn charge(&self, value: &Value, span: &Span) -> Result<(), Diagnostic> {
        /// As it is wanted, as the plan has it, as it is shown, and as it was before.
        const COPIES: usize = 4;
        const CHANGE: usize = 1024;
        let allowance = &self.inputs.config.loader.allowance;
        allowance.charge(CHANGE + COPIES * span.file.path.as_os_str().len())?;
        Ok(allowance.charge_value(value, COPIES)?)
    }

    fn visit_resource(&mut self, id: ResourceId) -> Result<(), Diagnostics> {
        let resource = &self.inputs.config.resources[id.0];
        let written = Value::Map(resource.resolve(self)?);
        self.charge(&written, &resource.span)?;
        let Value::Map(written) = written else { unreachable!("it was made a map above") };
        self.decisions[id.0] = Some(match resource.mode {
            Mode::Managed => decide_managed(self, id, written)?,
            Mode::Read => decide_read(self, id, written),
        });
        Ok(())
    }

    fn visit_wait(&mut self, id: WaitId) {
        let wait = &self.inputs.config.waits[id.0];
        let is_met = |decision: &Decision| match (&decision.action, &decision.existing) {
            (PlannedAction::Keep, Some(existing)) => is_met(wait, &existing.current),
            (PlannedAction::Answered(answer), _) => Value::Map(answer.clone())
                .expose()
                .is_ok_and(|answer| answer.as_map().is_some_and(|answer| is_met(wait, answer))),
            _ => false,
        };
        if !self.decisions[wait.target.0].as_ref().is_some_and(is_met) {
            self.unsatisfied.insert(id);
        }
    }

    fn visit_loop(&mut self, id: LoopId) -> Result<(), Diagnostics> {
        let pending = &self.inputs.config.loops[id.0];
        let collection = pending.collection.resolve(self)?;
        self.charge(&collection, &pending.span)?;
        let Some(unknown) = collection.find_unknown() else {
            self.collections.insert(pending.name.clone(), collection);
            return Ok(());
        };
        let existing = std::mem::take(&mut self.held[id.0]);
        if !existing.is_empty() {
            let message = format!(
                "the size of the loop {} is not known yet, so what it has now may be changed or deleted: {} in state",
                pending.name,
                existing.len()
            );
            self.warnings.push(Diagnostic::warning(Code("open-loop"), message).at(&pending.span));
        }
        self.loops.push(PendingLoop {
            name: pending.name.clone(),
            collection: pending.collection_text.clone(),
            unknown: unknown.reasons().max().cloned().map_or_else(|| unknown.clone(), Unknown::new),
            existing,
            location: pending.span.location(),
        });
        Ok(())
    }

    /// A block or flag that names nothing is a mistake, and ignoring it could create a second copy.
    fn check_requests(&mut self) {
        let config = self.inputs.config;
        let declared: HashSet<_> =
            config.resources.iter().filter(|r| !config.imports.is_empty() && has_row(r)).map(|r| &r.address).collect();
        let loops = loops_of(config);
        for import in config.imports.iter().filter(|import| !declared.contains(&import.to)) {
            let in_state = self.inputs.matching.state.rows.contains_key(&import.to);
            if !in_state && loops.around(&import.to.name).next().is_none() {
                let error =
                    Diagnostic::error(Code("state-block"), format!("{} is imported and not declared", import.to));
                self.errors.push(error.at(&import.span).help("declare it under that name"));
            }
        }
        for (position, request) in self.inputs.options.replace.iter().enumerate() {
            if !self.requests_met.contains(&position) && request.identifier.is_none() {
                let error =
                    Diagnostic::error(Code("unknown-address"), format!("there is no {} to replace", request.address));
                self.errors.push(error.help("`carina-bot state list` gives the names"));
            }
        }
    }

    fn plan_exports(&mut self) -> BTreeMap<String, PlannedExport> {
        let Inputs { config, matching, digests, options, is_offline_preview, .. } = self.inputs;
        let saved = matching.state.exports.iter();
        let mut exports: BTreeMap<_, _> = saved
            .map(|(name, data)| (name.clone(), PlannedExport { before: Some(data.into()), after: None }))
            .collect();
        for export in config.exports.iter().filter(|_| options.goal == Goal::Converge) {
            let planned = |id: ResourceId| self.decisions[id.0].as_ref();
            let resolved = export.value.resolve(&FinalNames { facts: self, config, planned: &planned });
            match resolved.and_then(|value| Ok(self.charge(&value, &export.span).map(|()| value)?)) {
                Err(_) if config.loader.allowance.check().is_err() => break,
                Ok(value) if value.holds_secret() => {
                    let message = format!("the export {} is secret, so it is not saved", export.name);
                    self.warnings.push(Diagnostic::warning(Code("secret-export"), message).at(&export.span));
                    self.secret_exports.push(export.name.clone());
                }
                Ok(value) => {
                    let value = if *is_offline_preview {
                        preview::symbolic(&value, preview::Placeholders::Unchanged)
                    } else {
                        value
                    };
                    let entry =
                        exports.entry(export.name.clone()).or_insert(PlannedExport { before: None, after: None });
                    entry.after = Some(digests.without_row().show("", &value));
                }
                Err(diagnostics) => self.errors.extend(diagnostics.0),
            }
        }
        exports
    }

    /// Those that something which acts has to wait for.
    fn needed_waits(&self) -> BTreeSet<WaitId> {
        let config = self.inputs.config;
        let mut wanted = HashSet::new();
        for node in config.order.iter().rev() {
            let is_wanted = match node {
                Node::Resource(id) => self.decisions[id.0].as_ref().is_some_and(|decision| decision.action.acts()),
                Node::Wait(_) => wanted.contains(node),
                Node::Loop(_) => true,
            };
            wanted.extend(depends_on(config, *node).iter().copied().filter(|_| is_wanted));
        }
        self.unsatisfied.iter().copied().filter(|id| wanted.contains(&Node::Wait(*id))).collect()
    }

    fn finish(mut self) -> Result<Attempt, Diagnostics> {
        let exports = self.plan_exports();
        let allowance = &self.inputs.config.loader.allowance;
        allowance.check().map_err(Diagnostic::from)?;
        if !self.reads.is_empty() {
            return Ok(Attempt::Ask(self.reads));
        }
        if !self.collections.is_empty() {
            return Ok(Attempt::Expand(self.collections));
        }
        if !self.errors.is_empty() {
            let mut read = self.inputs.config.resources.iter().zip(self.decisions.iter());
            let has_read_secret = read.any(|(resource, decision)| {
                decision.as_ref().is_some_and(|decision| decision.read_secret(resource).is_some())
            });
            self.errors.truncate(carina_lang::limits::ERRORS);
            let errors = Diagnostics(self.errors);
            return Err(if has_read_secret { errors.first_error() } else { errors });
        }
        let Inputs { config, context, matching, digests, stamp, options, .. } = self.inputs;
        let waits = self.needed_waits();
        let shown_wait = |id: &WaitId| {
            let wait = &config.waits[id.0];
            let target = matching.addresses[wait.target.0].clone();
            let expected: PlanValue = digests.for_row(&target).show("", &wait.expected);
            PlannedWait {
                name: wait.name.clone(),
                path: AttrPath(wait.path.clone()),
                expected,
                timeout_seconds: wait.timeout.as_secs(),
                target,
            }
        };
        let plan = Plan {
            location: context.location.clone(),
            state: stamp.clone(),
            changes: self.changes,
            kept_drift: self.kept_drift,
            loops: self.loops,
            waits: waits.iter().map(shown_wait).collect(),
            exports,
            secret_exports: self.secret_exports,
            put_off: Vec::new(),
            unknown_at_delete: Vec::new(),
            warnings: self.warnings.iter().map(Warning::from).collect(),
        };
        // The digest of a wait's value may have been left unmade.
        allowance.check().map_err(Diagnostic::from)?;
        let mut matching = Arc::clone(matching);
        if !self.taken_back.is_empty() {
            Arc::make_mut(&mut matching).state.rows.extend(self.taken_back);
        }
        Ok(Attempt::Done(Box::new(ExecutablePlan {
            plan,
            goal: options.goal,
            config: Arc::clone(config),
            context: (*context).clone(),
            matching,
            decisions: self.decisions.into_iter().flatten().collect(),
            waits,
            deletions: self.deletions,
            vanished: self.vanished,
            retained: self.retained,
        })))
    }
}

pub(crate) fn depends_on(config: &Config, node: Node) -> &[Node] {
    match node {
        Node::Resource(id) => &config.resources[id.0].depends_on,
        Node::Wait(id) => &config.waits[id.0].depends_on,
        Node::Loop(id) => &config.loops[id.0].depends_on,
    }
}

fn dependencies(config: &Config) -> impl Iterator<Item = Node> {
    config.order.iter().flat_map(|node| depends_on(config, *node)).copied()
}

fn exported_resources(config: &Config) -> HashSet<ResourceId> {
    config.exports.iter().flat_map(|export| export.value.resources()).collect()
}

pub(crate) fn as_resource(node: Node) -> Option<ResourceId> {
    if let Node::Resource(id) = node { Some(id) } else { None }
}

/// Whether a wait's condition holds for its target's attributes.
pub(crate) fn is_met(wait: &Wait, attributes: &Attributes) -> bool {
    let text = |value: &Value| value.expose().ok()?.scalar_text();
    let [Step::Key(name), rest @ ..] = wait.path.as_slice() else { return false };
    let actual = attributes.get(name).and_then(|data| text(&Value::from(data).at(rest)?));
    actual.is_some() && actual == text(&wait.expected)
}
