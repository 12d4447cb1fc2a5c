//! `use`, module calls, their arguments and their attributes.

use std::sync::Arc;

use hashbrown::HashMap;

use super::annotations::Depth;
use super::scope::{Call, Instance, Scope, Site};
use super::values::not_known;
use super::{Evaluator, Handle, InstanceId, Purpose, locate};
use crate::directory::{Directory, shown};
use crate::hashing::HashedName;
use crate::ops::mismatch;
use crate::term::{Kind, Source, Term};
use crate::tree::{Argument, Body, Entry, Expression, Name, Output, Requirement};
use crate::ty::Ty;
use crate::{Diagnostic, ModuleInstance, Naming, Reason, Span, codes, graph, hashing, limits};

type Given = HashMap<Arc<str>, Arc<Expression>>;

impl Evaluator<'_> {
    pub(super) fn use_module(&mut self, body: &Body, span: &Span, scope: &Scope) -> Result<Option<Handle>, Diagnostic> {
        let Some(source) = locate::module(self, body, scope) else { return Ok(None) };
        let read = self.shared.sources.directory(source.directory()?, source.file.as_deref());
        let module = read.map_err(|error| if error.span.is_some() { error } else { error.at(&source.span) })?;
        self.check_ancestry(&module, scope.instance, span)?;
        self.spend(module.definitions.len() / 8 + module.root_only.len(), span)?;
        self.report_files(&module);
        if source.file.is_some() {
            let warning = Diagnostic::warning(codes::OLDER_SPELLING, "a module that is one file is an older form");
            self.report.add(warning.at(&source.span).help("move the file into a directory of its own, and name that"));
        }
        for (what, place) in &module.root_only {
            let error = Diagnostic::error(codes::MISPLACED, format!("a module cannot hold {what}")).at(place);
            self.report.add(
                error.help(format!("move it to the stack; this directory is used as a module at {}", span.location())),
            );
        }
        if !module.is_module() && module.root_only.is_empty() && module.broken.is_empty() && !module.is_incomplete {
            let error = Diagnostic::error(codes::MODULE, format!("{} is not a module", shown(&module.path)));
            return Err(error.at(&source.span).help("a module declares at least one of `arguments` or `attributes`"));
        }
        Ok(module.root_only.is_empty().then_some(Handle::Module(module)))
    }

    fn check_ancestry(&self, module: &Arc<Directory>, user: InstanceId, span: &Span) -> Result<(), Diagnostic> {
        let caller = |instance: &&Instance| instance.call.as_ref().map(|call| &self.instances[call.scope.instance.0]);
        let users: Vec<&Instance> = std::iter::successors(Some(&self.instances[user.0]), caller).collect();
        if let Some(position) = users.iter().position(|user| Arc::ptr_eq(&user.directory, module)) {
            let paths: Vec<String> = users[..=position].iter().rev().map(|user| shown(&user.directory.path)).collect();
            let error = graph::cycle(&paths.iter().map(String::as_str).collect::<Vec<_>>(), span);
            return Err(error.help("a module cannot use itself, directly or through others"));
        }
        if users.len() > limits::DIRECTORY_DEPTH {
            let message = format!("modules nest deeper than the limit of {} levels", limits::DIRECTORY_DEPTH);
            return Err(limits::exceeded(message, span));
        }
        Ok(())
    }

    pub(super) fn call_module(
        &mut self,
        name: &Name,
        body: &Body,
        span: &Span,
        scope: &Scope,
        site: &Site,
    ) -> Result<Option<Handle>, Diagnostic> {
        let Some(found) = self.lookup(&name.text, &name.span, scope)? else {
            let error =
                Diagnostic::error(codes::UNDEFINED, format!("there is no module `{}`", name.text)).at(&name.span);
            let error = error.help(format!("bring it in with `let {} = use {{ source = './DIRECTORY' }}`", name.text));
            // A name such as `vpc` is more likely a module's than Terraform's.
            return Err(if name.text.contains('_') {
                super::other_tools::advised(self, error, &name.text)
            } else {
                error
            });
        };
        let module = match &found.kind {
            Kind::Handle(_, Handle::Module(module)) => module,
            Kind::Invalid => {
                // A fork's preview cannot open a private module, and must still learn which files its arguments read.
                if self.purpose == Purpose::Trace {
                    self.fields(body, scope, &mut |_, _, _| false);
                }
                return Ok(None);
            }
            _ => return Err(mismatch("a call with braces", "a module", &found).help("a module comes from `use`")),
        };
        self.check_ancestry(module, scope.instance, span)?;
        self.count_declaration(span)?;
        let mut modules = self.instances[scope.instance.0].modules.clone();
        self.spend(2 * (module.definitions.len() + body.entries.len() + modules.len()), span)?;
        self.shared.budget.spend_bytes(modules.iter().map(|module| module.name.len()).sum(), span)?;
        let arguments = self.given_arguments(name, module, body);
        let naming = if site.is_anonymous { Naming::Anonymous } else { Naming::Bound };
        let site = match naming {
            Naming::Bound => site.clone(),
            Naming::Anonymous => {
                let hashed = self.instance_name(name, &arguments, scope)?;
                self.shared.call_names.choose(site, hashed, &name.span)
            }
        };
        modules.push(ModuleInstance { name: site.name.current.clone(), naming });
        let call = Call { scope: scope.clone(), arguments, span: name.span.clone() };
        self.instances.push(Instance { modules, ..Instance::new(module, site, Some(call)) });
        Ok(Some(Handle::Instance(InstanceId(self.instances.len() - 1))))
    }

    /// They are evaluated when the module first needs each, so two calls may feed one another.
    fn given_arguments(&mut self, name: &Name, module: &Directory, body: &Body) -> Given {
        let names: Vec<&str> = module.arguments().map(|argument| &*argument.name.text).collect();
        let mut given = Given::new();
        let mut misspelt = Vec::new();
        for entry in body.entries.iter().take_while(|_| !module.is_incomplete) {
            let key = entry.name();
            let error = |code, message: String| Diagnostic::error(code, message).at(&key.span);
            match entry {
                _ if self.report.is_closed() => break,
                Entry::Assign(assign) if module.argument(&key.text).is_some() => {
                    given.insert(Arc::clone(&key.text), Arc::clone(&assign.value));
                }
                Entry::Assign(_) => {
                    let unknown =
                        error(codes::MODULE, format!("the module `{}` has no argument `{}`", name.text, key.text));
                    let unknown = unknown.listing(&names).suggesting(&key.text, &key.span, names.iter().copied());
                    misspelt.extend(unknown.fix.iter().map(|fix| fix.replacement.clone()));
                    self.report.add(unknown);
                }
                _ => {
                    let misplaced = error(codes::MISPLACED, "a module call takes only `argument = value`".to_owned());
                    self.report.add(misplaced.help("blocks, `directives` and `let`s belong inside the module"));
                }
            }
        }
        let is_required =
            |argument: &&Argument| argument.default.is_none() && !argument.is_optional() && !module.is_incomplete;
        for argument in module.arguments().filter(is_required).map(|argument| &argument.name.text) {
            if !given.contains_key(argument) && !misspelt.iter().any(|meant| **meant == **argument) {
                let error = Diagnostic::error(
                    codes::MODULE,
                    format!("the module `{}` needs the argument `{argument}`", name.text),
                );
                self.report.add(error.at(&name.span).help(format!("add `{argument} = ...`")));
            }
        }
        given
    }

    fn instance_name(&mut self, alias: &Name, given: &Given, scope: &Scope) -> Result<HashedName, Diagnostic> {
        let mut given: Vec<_> = given.iter().collect();
        given.sort_by_key(|(_, value)| value.span.range.start);
        let values: Vec<(&str, Term)> =
            given.into_iter().map(|(name, value)| (&**name, self.value(value, scope))).collect();
        self.shared.budget.spend_bytes(values.iter().map(|(_, value)| value.bytes()).sum(), &alias.span)?;
        Ok(hashing::instance_name(&alias.text, &values))
    }

    pub(super) fn argument(&mut self, instance: InstanceId, argument: &Argument) -> Result<Term, Diagnostic> {
        let name = &argument.name;
        let subject = || format!("the argument `{}`", name.text);
        let call = self.instances[instance.0].call.as_ref();
        let is_called = call.is_some();
        let given = call.and_then(|call| Some((Arc::clone(call.arguments.get(&name.text)?), call.scope.clone())));
        let is_missing = given.is_none() && argument.default.is_none() && !argument.is_optional();
        let given = given.map_or(Term::absent(&name.span), |(expression, scope)| self.value(&expression, &scope));
        let default = |this: &mut Self| Some(this.value(argument.default.as_ref()?, &this.scope(instance)));
        // The call has been told what it lacks.
        let value = if is_missing { Term::invalid(&name.span) } else { self.or_default(given, default) };
        let value = self.annotated(value, argument.ty.as_ref(), Depth::Whole, &subject);
        if is_called {
            return Ok(value);
        }
        let ty = argument.ty.as_ref().map_or(Ty::Any, |annotation| self.annotation(annotation));
        let reason = Reason::Withheld { source: subject() };
        Ok(Term::pending(
            Source::Placeholder { written: Arc::clone(&name.text), reason, of_loop: None },
            ty,
            &name.span,
        ))
    }

    pub(super) fn output(&mut self, instance: InstanceId, output: &Output, what: &str) -> Term {
        let value = self.value(&output.value, &self.scope(instance));
        self.annotated(value, output.ty.as_ref(), Depth::Whole, &|| format!("{what} `{}`", output.name.text))
    }

    pub(super) fn check_requirements(&mut self, instance: InstanceId) {
        let directory = self.directory(instance);
        let call_span = self.instances[instance.0].call.as_ref().map(|call| call.span.clone());
        for argument in directory.arguments().filter(|argument| !argument.validations.is_empty()) {
            let call = self.instances[instance.0].call.as_ref();
            let given = call.and_then(|call| call.arguments.get(&argument.name.text)).map(|value| value.span.clone());
            if directory
                .names
                .get(&argument.name.text)
                .is_some_and(|position| self.force(instance, *position).is_absent())
            {
                continue;
            }
            let what = format!("the argument `{}` is refused", argument.name.text);
            for validation in &argument.validations {
                self.require(validation, &what, given.as_ref().or(call_span.as_ref()), instance);
            }
        }
        for requirement in &directory.requirements {
            self.require(requirement, "a requirement is not met", call_span.as_ref(), instance);
        }
    }

    fn require(&mut self, requirement: &Requirement, what: &str, blamed: Option<&Span>, instance: InstanceId) {
        let condition = self.value(&requirement.condition, &self.scope(instance));
        let error = match &condition.exposed().kind {
            Kind::Bool(false) => {
                let written = &requirement.condition.span;
                let why =
                    requirement.message.clone().unwrap_or_else(|| format!("`{}` is false", written.masked_text()));
                let error =
                    Diagnostic::error(codes::REQUIREMENT, format!("{what}: {why}")).at(blamed.unwrap_or(written));
                error.help(format!("the condition is at {}", written.location()))
            }
            Kind::Bool(true) | Kind::Invalid | Kind::Unknown(_) => return,
            Kind::Pending(_) if condition.is_provisional() => return,
            Kind::Pending(_) => not_known("what a condition checks", &condition),
            _ => mismatch("a condition", "a Bool", &condition),
        };
        self.report.add(error);
    }
}
