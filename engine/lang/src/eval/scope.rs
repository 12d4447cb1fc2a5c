//! What a name can mean at some place, and where a declaration stands.

use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use super::instances::ungrouped;
use super::{Evaluator, InstanceId, files};
use crate::directory::Directory;
use crate::naming::StateName;
use crate::term::Term;
use crate::tree::{Assignment, Expression, Form, Name};
use crate::{Diagnostic, LoopId, ModuleInstance, Node, Span};

/// The root directory, or one call of a module.
pub(super) struct Instance {
    pub directory: Arc<Directory>,
    pub site: Site,
    pub call: Option<Call>,
    /// Itself and those around it, outermost first. Empty for the root.
    pub modules: Vec<ModuleInstance>,
    /// By the position of the definition.
    pub slots: Vec<Slot>,
    /// All that it declares, at any depth. Not kept for the root.
    pub members: Vec<Node>,
    pub is_tentative: bool,
}

pub(super) struct Call {
    pub scope: Scope,
    pub arguments: HashMap<Arc<str>, Arc<Expression>>,
    pub span: Span,
}

#[derive(Clone)]
pub(super) enum Slot {
    Unvisited,
    /// Its position among those that are being evaluated.
    Evaluating(usize),
    Done(Term),
}

impl Instance {
    pub fn new(directory: &Arc<Directory>, site: Site, call: Option<Call>) -> Instance {
        Instance {
            slots: vec![Slot::Unvisited; directory.definitions.len()],
            directory: Arc::clone(directory),
            is_tentative: call.as_ref().is_some_and(|call| call.scope.is_tentative),
            site,
            call,
            modules: Vec::new(),
            members: Vec::new(),
        }
    }
}

/// What a declaration takes from the `let`, loops and module calls around it.
#[derive(Clone, Default)]
pub(super) struct Site {
    pub name: StateName,
    /// `name` is only that of the module instance, and a hash will complete it.
    pub is_anonymous: bool,
    /// What the collections of the loops around it wait for.
    pub after: Rc<[Node]>,
    pub placeholder_for_loop: Option<LoopId>,
}

impl Site {
    /// That of a `let` inside it.
    pub fn binding(&self, name: &str) -> Site {
        self.named(self.name.binding(name))
    }

    pub fn named(&self, name: StateName) -> Site {
        Site {
            name,
            is_anonymous: false,
            after: Rc::clone(&self.after),
            placeholder_for_loop: self.placeholder_for_loop,
        }
    }
}

#[derive(Clone)]
pub(super) struct Scope {
    pub instance: InstanceId,
    locals: Option<Rc<Local>>,
    /// A function sees no top-level values.
    pub in_function: bool,
    /// What is evaluated here is only checked: it is a loop's template, or a module without a caller.
    pub is_tentative: bool,
    /// Here a condition or an index may wait for the planner.
    pub is_in_value_loop: bool,
    /// In a template: the map that its names come from.
    pub template_values: Option<Rc<Term>>,
}

struct Local {
    name: Arc<str>,
    value: Term,
    outer: Option<Rc<Local>>,
}

/// One after the other, since a block can have more `let`s than the stack has room for calls.
impl Drop for Local {
    fn drop(&mut self) {
        while let Some(mut outer) = self.outer.take().and_then(Rc::into_inner) {
            self.outer = outer.outer.take();
        }
    }
}

impl Scope {
    pub fn top(instance: InstanceId, is_tentative: bool) -> Scope {
        Scope {
            instance,
            locals: None,
            in_function: false,
            is_tentative,
            is_in_value_loop: false,
            template_values: None,
        }
    }

    pub fn of_function(&self) -> Scope {
        Scope { locals: None, in_function: true, template_values: None, ..*self }
    }

    pub fn of_template(&self, values: Term) -> Scope {
        Scope { is_in_value_loop: true, template_values: Some(Rc::new(values)), ..self.of_function() }
    }

    #[must_use]
    pub fn with(mut self, name: &Name, value: Term) -> Scope {
        self.locals = Some(Rc::new(Local { name: Arc::clone(&name.text), value, outer: self.locals.take() }));
        self
    }

    /// The innermost local of that name, and how many were looked at.
    fn local(&self, name: &str) -> (Option<&Term>, usize) {
        let mut passed = 0;
        let locals = std::iter::successors(self.locals.as_deref(), |local| local.outer.as_deref());
        let found = locals.inspect(|_| passed += 1).find(|local| &*local.name == name);
        (found.map(|local| &local.value), passed)
    }

    #[must_use]
    pub fn in_value_loop(&self) -> Scope {
        Scope { is_in_value_loop: true, ..self.clone() }
    }

    #[must_use]
    pub fn tentative(&self) -> Scope {
        Scope { is_tentative: true, ..self.clone() }
    }
}

impl Evaluator<'_> {
    /// `None` if nothing defines `name`.
    pub(super) fn lookup(&mut self, name: &str, span: &Span, scope: &Scope) -> Result<Option<Term>, Diagnostic> {
        Ok(self.lookup_declaration(name, span, scope)?.map(ungrouped))
    }

    /// The same, with all that an `if` of that name declares beside its result.
    pub(super) fn lookup_declaration(
        &mut self,
        name: &str,
        span: &Span,
        scope: &Scope,
    ) -> Result<Option<Term>, Diagnostic> {
        const LOCALS_IN_A_STEP: usize = 8;
        let (local, passed) = scope.local(name);
        self.spend(passed / LOCALS_IN_A_STEP + name.len() / crate::limits::ELEMENT_BYTES, span)?;
        let position = self.instances[scope.instance.0].directory.names.get(name).copied();
        let found = match (local, position) {
            (Some(local), _) => local.clone(),
            (None, _) if let Some(values) = &scope.template_values => {
                return files::template_value(self, values, name, span);
            }
            (None, Some(position)) if !scope.in_function => self.force(scope.instance, position),
            (None, _) => return Ok(None),
        };
        Ok(Some(found.at(span)))
    }

    /// Whether `name` has to be evaluated, to tell if a call of it means a built-in. `let range = range(0, 3)` is no
    /// cycle.
    pub(super) fn may_name_a_function(&self, name: &str, scope: &Scope) -> bool {
        let instance = &self.instances[scope.instance.0];
        let Some(position) = instance.directory.names.get(name).filter(|_| scope.local(name).0.is_none()) else {
            return true;
        };
        let is_other = |value: &Expression| {
            value.is_declaration() || matches!(value.form, Form::Interpolated(_) | Form::List(_) | Form::Map(_))
        };
        !matches!(instance.slots[*position], Slot::Evaluating(_))
            && !instance.directory.definitions[*position].value().is_some_and(is_other)
    }

    pub(super) fn with_local(&mut self, local: &Assignment, scope: Scope) -> Scope {
        let value = self.value(&local.value, &scope);
        scope.with(&local.name, value)
    }
}
