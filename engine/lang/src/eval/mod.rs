//! Evaluates a directory and the modules that it calls.
//!
//! There are three passes. The first evaluates every top-level definition, each when it is first needed,
//! which makes order and files irrelevant. A resource is only noted then, so referring to one never
//! waits for its body. The second pass evaluates the bodies, and the third orders and names the results.

mod access;
mod annotations;
mod assembly;
mod backend;
mod call_names;
mod calls;
mod declarations;
mod directives;
mod files;
mod instances;
mod locate;
mod loops;
mod modules;
mod object_users;
mod objects;
mod other_tools;
mod own_region;
mod providers;
mod resources;
mod scope;
mod settings;
mod state_blocks;
mod summary;
mod upstreams;
mod value_loops;
mod values;
mod waits;
mod write_only;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use carina_schema::{Lookup, ProviderKind};
use hashbrown::{HashMap, HashSet};

pub(crate) use self::providers::settings_of;
use self::scope::{Instance, Scope, Site, Slot};
pub(crate) use self::summary::summarise;
use crate::directory::{Definition, Directory};
use crate::limits::{self, Budget, Meter};
use crate::report::Report;
use crate::sources::Sources;
use crate::term::Term;
use crate::tree::{Function, Template};
use crate::{
    DeferredLoop, Diagnostic, LoopId, ProviderId, ResourceId, Span, Upstream, Value, WaitId, allowance, graph,
};

/// What a declaration's name stands for.
#[derive(Clone)]
pub(crate) enum Handle {
    Resource(ResourceId),
    Wait(WaitId),
    Provider(ProviderId),
    Module(Arc<Directory>),
    Instance(InstanceId),
    Loop(Arc<instances::Instances>),
    /// The body of a loop or an `if` that declares more than its result.
    Group(Arc<instances::Group>),
    /// A loop of unknown size, and what its template declares.
    Deferred(LoopId, Arc<Term>),
    /// Some instance of such a loop, as it was named, and its counterpart in the template.
    StandIn(LoopId, Arc<(String, Term)>),
    /// An `if` whose condition is false.
    Nothing,
}

impl Handle {
    /// The greatest [`Term::nesting`] of what it holds.
    pub fn nesting(&self) -> u16 {
        match self {
            Self::Loop(instances) => instances.members.iter().map(|(_, member)| member.nesting()).max().unwrap_or(0),
            Self::Group(group) => group.declared.iter().map(Term::nesting).max().unwrap_or(0),
            Self::Deferred(_, template) => template.nesting(),
            Self::StandIn(_, counterpart) => counterpart.1.nesting(),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct InstanceId(usize);

const ROOT: InstanceId = InstanceId(0);

/// What the evaluations of a configuration and of its upstreams have in common.
pub(crate) struct Shared {
    pub sources: Sources,
    call_names: call_names::CallNames,
    budget: Budget,
    depth: usize,
    deepest: usize,
    types: HashMap<Arc<str>, Lookup>,
    /// The stacks that are being evaluated, each an upstream of the one before.
    stacks: Vec<PathBuf>,
    upstreams: HashMap<PathBuf, Result<upstreams::Offer, Vec<Diagnostic>>>,
    templates: HashMap<PathBuf, Rc<Template>>,
    /// Those of the first of `stacks`.
    modules: locate::UsedModules,
}

impl Shared {
    pub fn new(sources: Sources) -> Shared {
        Shared {
            budget: Budget::new(&sources.loader.allowance),
            sources,
            call_names: call_names::CallNames::default(),
            depth: 0,
            deepest: 0,
            types: HashMap::new(),
            stacks: Vec::new(),
            upstreams: HashMap::new(),
            templates: HashMap::new(),
            modules: locate::UsedModules::default(),
        }
    }

    /// Whether the evaluation that has just ended must be done again. All of them share one budget.
    pub fn start_over(&mut self) -> bool {
        self.stacks.clear();
        self.call_names.start_over()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Load,
    /// A module is checked on its own, with placeholders for its arguments.
    Validate,
    /// Only where the state is and what the directory reads or exports. Nothing is decrypted.
    Survey,
    /// Everything is evaluated, only to see which files are read. Nothing is decrypted, so both branches of an `if`
    /// that a secret decides are taken.
    Trace,
}

pub(crate) struct Evaluator<'a> {
    shared: &'a mut Shared,
    purpose: Purpose,
    /// Those of deferred loops that the planner has found out.
    collections: BTreeMap<String, Value>,
    report: Report,
    meter: Meter,
    instances: Vec<Instance>,
    resources: Vec<Rc<resources::Declared>>,
    waits: Vec<Rc<waits::Declared>>,
    providers: Vec<Rc<providers::Declared>>,
    loops: Vec<DeferredLoop>,
    /// Those in loops and `if`s.
    state_blocks: Vec<state_blocks::Declared>,
    upstreams: Vec<Upstream>,
    secrets: Vec<Value>,
    /// By each `read` of the region that has been referred to. `None` while that is being found, or if it cannot be yet.
    regions: HashMap<ResourceId, Option<Arc<str>>>,
    missing_providers: HashSet<ProviderKind>,
    declarations: usize,
    /// How many loops that give a list have had to wait for their collections.
    waiting_loops: usize,
    /// The definitions that are being evaluated, each waiting for the next.
    forcing: Vec<(InstanceId, usize)>,
    calling: Vec<*const Function>,
    reported_directories: HashSet<*const Directory>,
}

impl<'a> Evaluator<'a> {
    pub fn new(shared: &'a mut Shared, root: &Arc<Directory>, purpose: Purpose) -> Evaluator<'a> {
        shared.stacks.push(root.path.clone());
        let mut instance = Instance::new(root, Site::default(), None);
        instance.is_tentative = purpose == Purpose::Validate && root.is_module();
        Evaluator {
            meter: Meter::new(&shared.sources.loader.allowance),
            shared,
            purpose,
            collections: BTreeMap::new(),
            report: Report::default(),
            instances: vec![instance],
            resources: Vec::new(),
            waits: Vec::new(),
            providers: Vec::new(),
            loops: Vec::new(),
            state_blocks: Vec::new(),
            upstreams: Vec::new(),
            secrets: Vec::new(),
            regions: HashMap::new(),
            missing_providers: HashSet::new(),
            declarations: 0,
            waiting_loops: 0,
            forcing: Vec::new(),
            calling: Vec::new(),
            reported_directories: HashSet::new(),
        }
    }

    fn directory(&self, instance: InstanceId) -> Arc<Directory> {
        Arc::clone(&self.instances[instance.0].directory)
    }

    fn scope(&self, instance: InstanceId) -> Scope {
        Scope::top(instance, self.instances[instance.0].is_tentative)
    }

    /// Whether this is another stack, which is evaluated only for what it exports.
    fn is_upstream(&self) -> bool {
        self.shared.stacks.len() > 1
    }

    fn is_lone_module(&self) -> bool {
        self.instances[ROOT.0].is_tentative
    }

    fn report_files(&mut self, directory: &Arc<Directory>) {
        if self.reported_directories.insert(Arc::as_ptr(directory)) {
            for found in directory.diagnostics.iter().cloned() {
                let found = other_tools::with_advice_for_block(self, found);
                self.report.add(found);
            }
        }
    }

    /// Reports a failure, and goes on with a value that reports nothing more.
    fn recover(&mut self, result: Result<Term, Diagnostic>, span: &Span) -> Term {
        self.check(result).unwrap_or_else(|| Term::invalid(span))
    }

    fn check<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.report.add(error)).ok()
    }

    fn spend(&mut self, steps: usize, span: &Span) -> Result<(), Diagnostic> {
        self.shared.budget.spend(steps, span)
    }

    /// Every recursion of the evaluator goes through here.
    fn nested(
        &mut self,
        span: &Span,
        work: impl FnOnce(&mut Self) -> Result<Term, Diagnostic>,
    ) -> Result<Term, Diagnostic> {
        if self.report.is_closed() {
            return Ok(Term::invalid(span));
        }
        self.spend(1, span)?;
        if self.shared.depth >= limits::EVALUATION_DEPTH {
            let message = format!("evaluation nests deeper than the limit of {} levels", limits::EVALUATION_DEPTH);
            return Err(limits::exceeded(message, span).help("define each value before the one that uses it"));
        }
        if self.shared.depth == self.shared.deepest {
            self.shared.deepest += 1;
            self.shared.sources.loader.allowance.charge(allowance::LEVEL)?;
        }
        self.shared.depth += 1;
        let result = limits::with_stack(|| work(self));
        self.shared.depth -= 1;
        result
    }

    /// The first pass. It reaches the instances that are made on the way too.
    fn declare_all(&mut self) {
        let mut next = 0;
        while next < self.instances.len() && !self.report.is_closed() {
            let (instance, directory) = (InstanceId(next), self.directory(InstanceId(next)));
            self.report_files(&directory);
            for position in 0..directory.definitions.len() {
                self.force(instance, position);
            }
            self.check_requirements(instance);
            next += 1;
        }
    }

    /// The value of a top-level definition, evaluated at most once.
    fn force(&mut self, instance: InstanceId, position: usize) -> Term {
        let directory = self.directory(instance);
        let definition = &directory.definitions[position];
        match &self.instances[instance.0].slots[position] {
            Slot::Done(term) => return term.clone(),
            Slot::Evaluating(start) => {
                let error = self.cycle_from(*start, definition.span());
                return self.recover(Err(error), definition.span());
            }
            Slot::Unvisited => {}
        }
        self.instances[instance.0].slots[position] = Slot::Evaluating(self.forcing.len());
        self.forcing.push((instance, position));
        let result = self.nested(definition.span(), |this| match definition {
            Definition::Let(binding) => this.binding(instance, binding),
            Definition::Bare(value, number) => {
                let site = this.instances[instance.0].site.clone();
                this.bare(value, *number, &this.scope(instance), &site)
            }
            Definition::Argument(argument) => this.argument(instance, argument),
            Definition::Attribute(output) => Ok(this.output(instance, output, "the attribute")),
        });
        let term = self.recover(result, definition.span());
        self.forcing.pop();
        self.instances[instance.0].slots[position] = Slot::Done(term.clone());
        term
    }

    fn cycle_from(&mut self, start: usize, span: &Span) -> Diagnostic {
        if let Err(error) = self.spend(self.forcing.len() - start, span) {
            return error;
        }
        let name = |(instance, position): &(InstanceId, usize)| {
            let instance = &self.instances[instance.0];
            let own = instance.directory.definitions[*position].name().map_or("_", |name| &name.text);
            instance.site.name.binding(own).current
        };
        let names: Vec<String> = self.forcing[start..].iter().map(name).collect();
        graph::cycle(&names.iter().map(String::as_str).collect::<Vec<_>>(), span)
            .help("each is defined by the one after it: give one a value of its own")
    }
}

impl Drop for Evaluator<'_> {
    fn drop(&mut self) {
        self.shared.stacks.pop();
    }
}
