//! Runs the passes, and checks what only the whole can show.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::providers::Provider;
use super::{Evaluator, ROOT};
use crate::graph::{self, Vertex};
use crate::substitution::substitute;
use crate::term::{Pending, Source, Term};
use crate::{
    Address, Config, Diagnostic, Diagnostics, LoopId, Mode, Naming, Node, Resource, ResourceId, ResourceName, Span,
    Value, Wait, WaitId, allowance, codes, hashing,
};

impl Evaluator<'_> {
    pub fn run(mut self, collections: BTreeMap<String, Value>) -> Result<Config, Diagnostics> {
        self.collections = collections;
        let config = self.evaluate().filter(|_| !self.report.has_errors());
        let diagnostics = self.report.finish(&self.shared.sources);
        self.shared
            .sources
            .loader
            .allowance
            .charge(diagnostics.len() * allowance::DIAGNOSTIC)
            .map_err(Diagnostic::from)?;
        match config {
            Some(config) => Ok(Config { warnings: diagnostics, ..config }),
            None => Err(Diagnostics(diagnostics)),
        }
    }

    /// `None` if a mistake has been reported that leaves nothing to go on with.
    fn evaluate(&mut self) -> Option<Config> {
        let root = self.directory(ROOT);
        if let Some(keyword) = root.arguments_block.as_ref().filter(|_| root.is_module() && !self.is_lone_module()) {
            let error = Diagnostic::error(codes::MODULE, "this directory is a module, so it has no plan of its own");
            return self.check(Err(error.at(keyword).help("plan a stack that calls it; `validate` checks it alone")));
        }
        self.declare_all();
        let backend = self.backend();
        self.check_own_state_is_no_upstream(backend.as_ref());
        let providers = self.finish_providers();
        let mut finished = (Vec::with_capacity(self.resources.len()), Vec::with_capacity(self.resources.len()));
        for id in (0..self.resources.len()).map(ResourceId) {
            if !self.report.is_closed() {
                let resource = self.finish_resource(id, &providers);
                finished.extend(self.check(resource));
            }
        }
        let (mut resources, own): (Vec<Resource>, Vec<Term>) = finished;
        let waits: Vec<Wait> = (0..self.waits.len()).map(|id| self.finish_wait(WaitId(id))).collect();
        let exports = self.exports();
        let blocks = self.state_blocks(&resources);
        if self.report.is_closed() || resources.len() < self.resources.len() {
            return None;
        }

        let linked = super::object_users::link(self, &mut resources, &exports);
        self.check(linked)?;
        self.check_write_only_references(&resources, &waits, &exports);
        let order = self.order(&resources, &waits)?;
        let named = self.name_anonymous(&mut resources, own, &order, &providers);
        self.check(named)?;
        self.check_names(&resources);
        let sources = &self.shared.sources;
        let sources = if self.loops.is_empty() { sources.without_directories() } else { sources.clone() };
        Some(Config {
            loader: self.shared.sources.loader.clone(),
            dir: root.path.clone(),
            backend: backend?,
            providers: providers.into_iter().map(|provider| provider.config).collect(),
            upstreams: std::mem::take(&mut self.upstreams),
            resources,
            waits,
            loops: std::mem::take(&mut self.loops),
            order,
            exports,
            may_import: blocks.has_waiting_imports || !blocks.imports.is_empty(),
            imports: blocks.imports,
            moves: blocks.moves,
            removals: blocks.removals,
            secrets: std::mem::take(&mut self.secrets).into(),
            warnings: Vec::new(),
            sources,
            collections: std::mem::take(&mut self.collections),
        })
    }

    fn order(&mut self, resources: &[Resource], waits: &[Wait]) -> Option<Vec<Node>> {
        let mut vertices = Vec::new();
        for (id, Resource { address, depends_on, span, .. }) in resources.iter().enumerate() {
            vertices.push(Vertex {
                node: Node::Resource(ResourceId(id)),
                name: address.name.as_str(),
                depends_on,
                span,
            });
        }
        for (id, Wait { name, depends_on, span, .. }) in waits.iter().enumerate() {
            vertices.push(Vertex { node: Node::Wait(WaitId(id)), name, depends_on, span });
        }
        for (id, crate::DeferredLoop { name, depends_on, span, .. }) in self.loops.iter().enumerate() {
            vertices.push(Vertex { node: Node::Loop(LoopId(id)), name, depends_on, span });
        }
        graph::order(&vertices).map_err(|cycles| self.report.extend(cycles)).ok()
    }

    /// A reference to an attribute that is written counts as what is written there.
    fn name_anonymous(
        &mut self,
        resources: &mut [Resource],
        mut own: Vec<Term>,
        order: &[Node],
        providers: &[Provider],
    ) -> Result<(), Diagnostic> {
        if resources.iter().all(|resource| resource.naming == Naming::Bound) {
            return Ok(());
        }
        let mut exact_names: HashMap<Address, Vec<(usize, String)>> = HashMap::new();
        for node in order {
            let &Node::Resource(ResourceId(id)) = node else { continue };
            let mut configured = |pending: &Pending, _: &Span| Ok(written_value(&pending.source, &own));
            match substitute(&own[id], &mut configured, &mut self.shared.budget) {
                Ok(substituted) => own[id] = substituted,
                Err(error) if error.code == codes::LIMIT => return Err(error),
                // The planner meets it too, and reports it with all that it knows.
                Err(_) => {}
            }
            let resource = &mut resources[id];
            if resource.naming == Naming::Anonymous {
                self.shared.budget.spend_bytes(own[id].bytes(), &resource.span)?;
                let first = providers.iter().find(|provider| provider.config.kind == resource.address.ty.provider());
                let region = first.and_then(|provider| provider.region.as_ref());
                let name = hashing::resource_name(&resource.schema, &own[id], &resource.prefixes, region);
                resource.address.name = self.resources[id].site.name.binding(&name.usual).current.into();
                if resource.mode == Mode::Managed {
                    exact_names.entry(resource.address.clone()).or_default().push((id, name.exact));
                }
            }
        }
        // Their rows are found by value, so it costs nothing that a name depends on what else is declared.
        let differ = |namesakes: &Vec<(usize, String)>| namesakes.iter().any(|(_, exact)| *exact != namesakes[0].1);
        for (id, exact) in exact_names.into_values().filter(differ).flatten() {
            resources[id].address.name = self.resources[id].site.name.binding(&exact).current.into();
        }
        Ok(())
    }

    /// Two resources under one name would share a row, and one would be lost.
    fn check_names(&mut self, resources: &[Resource]) {
        let is_hashed = |resource: &Resource| {
            resource.naming == Naming::Anonymous
                || resource.modules.iter().any(|module| module.naming == Naming::Anonymous)
        };
        // The hash of a resource with a mistake in it means nothing, and a template's is not final.
        let is_sound = !self.report.has_errors() && !self.is_lone_module();
        let mut seen = HashMap::new();
        for resource in resources.iter().filter(|resource| resource.mode == Mode::Managed) {
            let is_final = !is_hashed(resource) || (is_sound && resource.placeholder_for_loop.is_none());
            if let Some(first) = seen.insert(&resource.address, &resource.span).filter(|_| is_final) {
                if self.report_twin_calls(&resource.address.name) {
                    continue;
                }
                let error = Diagnostic::error(
                    codes::DUPLICATE,
                    format!("two resources are both {} in state", resource.address),
                );
                let help = format!(
                    "the other is at {}; give each, or its loop or module call, a name with `let`",
                    first.location()
                );
                self.report.add(error.at(&resource.span).help(help));
            }
        }
        let loops: Vec<_> = self.loops.iter().map(|deferred| (deferred.name.clone(), deferred.span.clone())).collect();
        let mut seen = HashMap::new();
        for (name, span) in &loops {
            if let Some(first) = seen.insert(name, span)
                && !self.report_twin_calls(&name.as_str().into())
            {
                let error = Diagnostic::error(codes::DUPLICATE, format!("two loops are both `{name}` in state"));
                let help = format!("the other is at {}; name each with `let`", first.location());
                self.report.add(error.at(span).help(help));
            }
        }
    }

    /// Whether `name` is declared twice because two module calls have one name. Calls that differ get other names in
    /// the next evaluation, so this error is shown only for those that do not.
    fn report_twin_calls(&mut self, name: &ResourceName) -> bool {
        let Some((first, second)) = self.shared.call_names.note_clash(name) else { return false };
        let message = "two module calls have the same arguments, apart from secrets, and so the same name in state";
        let help = format!("the other is at {}; give each a name with `let`", first.location());
        self.report.add(Diagnostic::error(codes::DUPLICATE, message).at(&second).help(help));
        true
    }
}

fn written_value(source: &Source, own: &[Term]) -> Option<Term> {
    let Source::Attribute(reference) = source else { return None };
    let found = reference.path.iter().try_fold(&own[reference.resource.0], |term, step| term.at_step(step));
    found.cloned()
}
