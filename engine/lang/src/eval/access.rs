//! Dots and brackets: on values, on declarations, and in enum words.

use std::sync::Arc;

use carina_schema::{DataSource, StructId};

use super::instances::ungrouped;
use super::own_region::region_of;
use super::scope::Scope;
use super::value_loops::index_later;
use super::values::not_known;
use super::{Evaluator, Handle, InstanceId};
use crate::ops::{Operation, miss, step_for};
use crate::term::{Kind, Reference, Source, Term, path_text};
use crate::tree::{Accessor, Expression, Form, Name};
use crate::ty::Ty;
use crate::{Diagnostic, LoopId, Node, Reason, ResourceId, Span, Step, codes};

/// Whether something that is not there will be reported, and so is worth the search for a suggestion.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Absence {
    Mistake,
    Expected,
}

impl Evaluator<'_> {
    pub(super) fn access(
        &mut self,
        whole: &Expression,
        base: &Expression,
        accessors: &[Accessor],
        scope: &Scope,
        absence: Absence,
    ) -> Result<Term, Diagnostic> {
        let (value, accessors) = match &base.form {
            Form::Name(name) => match self.lookup(name, &base.span, scope)? {
                Some(value) => (value, accessors),
                None => match self.older_input(name, &accessors[0], scope)? {
                    Some(argument) => (argument, &accessors[1..]),
                    None => return self.qualified_word(whole, base, scope),
                },
            },
            _ => (self.attempt(base, scope)?, accessors),
        };
        self.follow(value, accessors, whole, scope, absence)
    }

    /// Takes the last `accessors` of `whole`.
    pub(super) fn follow(
        &mut self,
        mut value: Term,
        accessors: &[Accessor],
        whole: &Expression,
        scope: &Scope,
        absence: Absence,
    ) -> Result<Term, Diagnostic> {
        for (position, accessor) in accessors.iter().enumerate() {
            let next = match accessor {
                Accessor::Field(name) => {
                    let stepped = self.step(&value, Step::Key(name.text.to_string()), &whole.span.through(&name.span));
                    stepped.map_err(|error| match absence {
                        Absence::Expected if error.code == codes::NO_VALUE => error,
                        _ => with_suggestion(error, &value, name),
                    })
                }
                Accessor::Index(index) => {
                    let index = self.value(index, scope);
                    if scope.is_in_value_loop && matches!(index.kind, Kind::Pending(_) | Kind::Unknown(_)) {
                        return index_later(self, &value, index, &accessors[position + 1..], whole, scope, absence);
                    }
                    self.index(&value, index, &whole.span, scope)
                }
            };
            value = match next {
                // What a secret lacks is a secret too, and so is the fallback that stands in for it.
                Err(error) if absence == Absence::Expected && error.code == codes::NO_VALUE && value.is_secret() => {
                    return Ok(Term::new(Kind::Secret(Arc::new(Term::absent(&whole.span))), &whole.span));
                }
                next => next?,
            };
        }
        Ok(value.at(&whole.span))
    }

    /// `input.x`, where `x` is an argument.
    fn older_input(&mut self, root: &str, first: &Accessor, scope: &Scope) -> Result<Option<Term>, Diagnostic> {
        match first {
            Accessor::Field(name)
                if root == "input" && self.directory(scope.instance).argument(&name.text).is_some() =>
            {
                self.lookup(&name.text, &name.span, &self.scope(scope.instance))
            }
            _ => Ok(None),
        }
    }

    fn qualified_word(&mut self, whole: &Expression, root: &Expression, scope: &Scope) -> Result<Term, Diagnostic> {
        if let Some(word) = whole.dotted().filter(|word| is_enum_word(word)) {
            self.shared.budget.spend_bytes(word.len(), &whole.span)?;
            return Ok(Term::new(Kind::Word(word.into()), &whole.span));
        }
        let name = root.span.text();
        let help = match self.directory(scope.instance).names.contains_key(name) {
            true => "a function sees only its parameters and its own `let`s: pass the value in",
            false => "define it with `let`",
        };
        let error = Diagnostic::error(codes::UNDEFINED, format!("`{name}` is not defined")).at(&root.span).help(help);
        // Terraform's `data.aws_region.current.name`.
        let source = whole.span.text().strip_prefix("data.").and_then(|rest| rest.split('.').next());
        Err(match source.filter(|source| source.contains('_')) {
            Some(source) => super::other_tools::advised(self, error, source),
            None => error,
        })
    }

    fn index(&mut self, base: &Term, index: Term, span: &Span, scope: &Scope) -> Result<Term, Diagnostic> {
        if matches!(index.kind, Kind::Invalid) {
            return Ok(index);
        }
        match step_for(&index)? {
            Some(step) => self.step(base, step, span),
            None if scope.is_tentative && index.is_provisional() => self.some_element(base, index, span),
            None => Err(not_known("an index", &index)),
        }
    }

    /// Which element it is cannot be known while a template is checked.
    fn some_element(&mut self, base: &Term, index: Term, span: &Span) -> Result<Term, Diagnostic> {
        match &base.kind {
            Kind::Handle(_, Handle::Deferred(..)) => self.step(base, Step::Index(0), span),
            _ => Ok(index.retyped(Ty::Any)),
        }
    }

    pub(super) fn step(&mut self, base: &Term, step: Step, span: &Span) -> Result<Term, Diagnostic> {
        if let Step::Key(key) = &step {
            self.shared.budget.spend_bytes(key.len(), span)?;
            if base.lacks(key) {
                return Ok(Term::absent(span));
            }
        }
        let Kind::Handle(name, handle) = &base.exposed().kind else {
            return self.operate(Operation::Step(step), vec![base.clone()], span);
        };
        let error = |code, message: String| Diagnostic::error(code, message).at(span);
        let found = match handle {
            Handle::Resource(id) => self.attribute(*id, Node::Resource(*id), name, &step, span)?,
            Handle::Wait(id) => self.attribute(self.waits[id.0].target, Node::Wait(*id), name, &step, span)?,
            Handle::Instance(id) => self.module_attribute(*id, name, &step, span)?,
            Handle::Loop(instances) => instances.find(name, &step, span)?,
            Handle::Deferred(id, template) => {
                let written = path_text(&self.loops[id.0].name, &[step]);
                self.stand_in(*id, written, ungrouped((**template).clone()), span)
            }
            Handle::StandIn(id, counterpart) => {
                let inner = self.step(&counterpart.1, step.clone(), span)?;
                self.stand_in(*id, path_text(&counterpart.0, &[step]), inner, span)
            }
            Handle::Group(group) => self.step(&group.value, step, span)?,
            Handle::Nothing => {
                let absent =
                    error(codes::NO_VALUE, format!("`{name}` is not declared, because its condition is false"));
                return Err(absent.help("put this under the same `if`, or bind it with a fallback at the top level: `let NAME = VALUE ?? FALLBACK`"));
            }
            Handle::Module(_) => {
                let uncalled =
                    error(codes::TYPE, format!("`{name}` is a module, and only a call of it has attributes"));
                return Err(uncalled.help(format!("call it first: `let instance = {name} {{ ... }}`")));
            }
            Handle::Provider(_) => {
                return Err(error(codes::TYPE, format!("`{name}` is a provider, which has no attributes")));
            }
        };
        found.at(span).secret_if(base.is_secret()).within_limits()
    }

    fn attribute(
        &mut self,
        id: ResourceId,
        through: Node,
        written: &str,
        step: &Step,
        span: &Span,
    ) -> Result<Term, Diagnostic> {
        let declared = &self.resources[id.0];
        let owner = Ty::Schema(Arc::clone(&declared.schema), StructId::ROOT);
        let (step, ty) = owner
            .step(step)
            .map_err(|_| miss(&format!("`{written}` ({})", declared.schema.name), &owner, step, span))?;
        let source = declared.schema.data_source;
        let is_output = |name: &str| matches!(&step, Step::Key(key) if key == name);
        if let Some(source @ DataSource::Region) = source
            && let Some(region) = region_of(self, id)
            && let Some((_, value)) = source.known_in(&region).into_iter().flatten().find(|(name, _)| is_output(name))
        {
            return Ok(Term::string(value, span));
        }
        let is_secret = source.and_then(DataSource::secret_output).is_some_and(is_output);
        let name = match through {
            Node::Wait(wait) => &self.waits[wait.0].name,
            _ => &self.resources[id.0].name,
        };
        let reference = Reference { resource: id, through, name: Arc::clone(name), path: vec![step] };
        Ok(Term::pending(Source::Attribute(reference), ty, span).secret_if(is_secret))
    }

    fn module_attribute(
        &mut self,
        id: InstanceId,
        written: &str,
        step: &Step,
        span: &Span,
    ) -> Result<Term, Diagnostic> {
        let directory = self.directory(id);
        let Step::Key(key) = step else { return Err(miss(&format!("`{written}`"), &Ty::Any, step, span)) };
        if let Some(position) = directory.attributes.get(key.as_str()) {
            return Ok(self.force(id, *position));
        }
        let mut names: Vec<&str> = directory.attributes.keys().map(|name| &**name).collect();
        names.sort_unstable();
        self.spend(names.len(), span)?;
        let error =
            Diagnostic::error(codes::UNKNOWN_ATTRIBUTE, format!("`{written}` has no attribute `{key}`")).at(span);
        Err(error.help("declare it in the module's `attributes` block").listing(&names).suggesting(key, span, names))
    }

    /// The template says what may be asked of an instance, and which type it has.
    pub(super) fn stand_in(&self, id: LoopId, written: String, counterpart: Term, span: &Span) -> Term {
        match &counterpart.kind {
            Kind::Invalid => counterpart,
            Kind::Handle(..) => {
                let name = written.as_str().into();
                Term::new(Kind::Handle(name, Handle::StandIn(id, Arc::new((written, counterpart)))), span)
            }
            _ => {
                self.loop_placeholder(id, &written, Ty::of_term(&counterpart), span).secret_if(counterpart.is_secret())
            }
        }
    }

    pub(super) fn loop_placeholder(&self, id: LoopId, written: &str, ty: Ty, span: &Span) -> Term {
        let deferred = &self.loops[id.0];
        let reason = Reason::LoopElement { name: deferred.name.clone(), collection: deferred.collection_text.clone() };
        Term::pending(Source::Placeholder { written: written.into(), reason, of_loop: Some(id) }, ty, span)
    }
}

fn with_suggestion(error: Diagnostic, owner: &Term, name: &Name) -> Diagnostic {
    match &owner.kind {
        Kind::Map(fields) => error.suggesting(&name.text, &name.span, fields.iter().map(|field| &*field.key)),
        Kind::Pending(pending) => {
            let names = pending.ty.field_names();
            error.listing(&names).suggesting(&name.text, &name.span, names)
        }
        _ => error,
    }
}

/// `Type.value`, or a provider's name and then a type anywhere before the value.
fn is_enum_word(word: &str) -> bool {
    let segments: Vec<&str> = word.split('.').collect();
    let is_type = |segment: &&str| segment.starts_with(|first: char| first.is_ascii_uppercase());
    let qualifier = &segments[..segments.len() - 1];
    qualifier
        .first()
        .is_some_and(|root| is_type(root) || (matches!(*root, "aws" | "awscc") && qualifier.iter().any(is_type)))
}
