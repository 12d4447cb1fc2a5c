//! Top-level `let`s and statements, and the `if`s among them.

use std::sync::Arc;

use carina_syntax::SyntaxKind;

use super::instances::{Group, ungrouped};
use super::scope::{Scope, Site};
use super::values::{Choice, Fallback, misplaced};
use super::{Evaluator, Handle, InstanceId, ROOT};
use crate::term::{Field, Kind, Term};
use crate::tree::{Assignment, Branch, Expression, For, Form, If, Statement};
use crate::{Diagnostic, Node, Span, codes, limits};

impl Evaluator<'_> {
    pub(super) fn binding(&mut self, instance: InstanceId, binding: &Assignment) -> Result<Term, Diagnostic> {
        let (name, expression, scope) = (&binding.name, &*binding.value, self.scope(instance));
        let span = &expression.span;
        let handle = match &expression.form {
            Form::Binary(SyntaxKind::Coalesce, left, right) => {
                return self.fallback(left, right, span, &scope, Fallback::WhenAbsent);
            }
            // A module that holds one has been refused.
            Form::Provider { .. } | Form::Upstream(_) | Form::RemoteState { .. } if instance != ROOT => None,
            Form::Upstream(body) => return self.upstream(name, body, span, &scope),
            Form::RemoteState { backend, body } => return self.remote_state(name, backend, body, span, &scope),
            Form::Provider { kind, body } => Some(self.declare_provider(kind, body, Some(name), span)?),
            Form::Use(body) => self.use_module(body, span, &scope)?,
            _ if expression.is_declaration() => {
                let around = self.instances[instance.0].site.clone();
                return self.named_declaration(binding, &scope, &around);
            }
            _ => return self.attempt(expression, &scope),
        };
        Ok(handle_term(handle, span).called(&name.text))
    }

    fn named_declaration(&mut self, binding: &Assignment, scope: &Scope, around: &Site) -> Result<Term, Diagnostic> {
        let (expression, site) = (&*binding.value, around.binding(&binding.name.text));
        let declared = match &expression.form {
            Form::Wait { target, body } => {
                handle_term(self.declare_wait(target, body, &expression.span, scope, &site)?, &expression.span)
            }
            _ => self.declare(expression, scope, &site),
        };
        Ok(declared.called(&binding.name.text))
    }

    pub(super) fn bare(
        &mut self,
        expression: &Expression,
        number: usize,
        scope: &Scope,
        around: &Site,
    ) -> Result<Term, Diagnostic> {
        let span = &expression.span;
        let site = match &expression.form {
            Form::Provider { kind, body } if scope.instance == ROOT => {
                return Ok(handle_term(Some(self.declare_provider(kind, body, None, span)?), span));
            }
            Form::Provider { .. } | Form::Missing => return Ok(Term::invalid(span)),
            _ if expression.is_only_state_blocks() => around.binding(&format!("_blocks{number}")),
            Form::For(repetition) if expression.is_declaration() => around.binding(&loop_name(repetition, number)),
            Form::If(_) if expression.is_declaration() => around.binding(&format!("_if{number}")),
            Form::Resource { is_read: false, .. } | Form::ModuleCall { .. } => {
                Site { is_anonymous: true, ..around.clone() }
            }
            _ => {
                let error = Diagnostic::error(codes::MISPLACED, "nothing can refer to this, because it has no name");
                return Err(error.at(span).help("write `let NAME =` before it"));
            }
        };
        Ok(self.declare(expression, scope, &site))
    }

    pub(super) fn declare(&mut self, expression: &Expression, scope: &Scope, site: &Site) -> Term {
        let span = &expression.span;
        let declared = self.nested(span, |this| {
            this.spend(1 + site.name.bytes() / limits::ELEMENT_BYTES, span)?;
            let handle = match &expression.form {
                Form::Resource { ty, is_read, body } => {
                    Some(this.declare_resource(ty, *is_read, body, span, scope, site)?)
                }
                Form::ModuleCall { module, body } => this.call_module(module, body, span, scope, site)?,
                Form::For(repetition) if repetition.body.declares => this.repeat(repetition, span, scope, site)?,
                Form::If(choice) if expression.is_declaration() => return this.declare_if(choice, span, scope, site),
                _ if expression.is_declaration() => return Err(misplaced(expression)),
                _ => return this.attempt(expression, scope),
            };
            Ok(handle_term(handle, span))
        });
        self.recover(declared.and_then(limits::check_nesting), span)
    }

    fn declare_if(&mut self, choice: &If, span: &Span, scope: &Scope, site: &Site) -> Result<Term, Diagnostic> {
        Ok(match self.choose(choice, scope)? {
            Choice::Taken { is_secret: true, .. } => {
                let error = Diagnostic::error(codes::TYPE, "a secret cannot decide whether something is declared");
                return Err(error.at(&choice.condition.span).help("the plan would give it away"));
            }
            Choice::Taken { branch: Some(branch), .. } => self.declare_branch(branch, scope.clone(), site),
            Choice::Taken { branch: None, .. } => handle_term(Some(Handle::Nothing), span),
            Choice::Undecided(_) => {
                if let Some(otherwise) = &choice.otherwise {
                    self.declare_branch(otherwise, scope.clone(), &site.named(site.name.entry("else")));
                }
                self.declare_branch(&choice.then, scope.clone(), site)
            }
            Choice::Invalid => Term::invalid(span),
        })
    }

    /// The result takes the site's name, and any other declaration a name below it.
    pub(super) fn declare_branch(&mut self, branch: &Branch, mut scope: Scope, site: &Site) -> Term {
        let (mut declared, mut named) = (Vec::new(), Vec::new());
        for statement in &branch.statements {
            match statement {
                Statement::Let(local) => {
                    let term = if local.value.is_declaration() {
                        let term = self.named_declaration(local, &scope, site);
                        declared.push(self.recover(term, &local.value.span));
                        declared[declared.len() - 1].clone()
                    } else {
                        self.value(&local.value, &scope)
                    };
                    named.push(Field::new(Arc::clone(&local.name.text), ungrouped(term.clone())));
                    scope = scope.with(&local.name, term);
                }
                Statement::Bare(expression, number) => {
                    let term = match expression.form {
                        Form::Provider { .. } => Err(misplaced(expression)),
                        _ => self.bare(expression, *number, &scope, site),
                    };
                    let term = self.recover(term, &expression.span);
                    if !expression.is_only_state_blocks() {
                        declared.push(term);
                    }
                }
                Statement::StateBlock(block) => self.declare_state_block(block, &scope, site),
            }
        }
        let value = match &branch.result {
            Some(result) if declared.is_empty() => return self.declare(result, &scope, site),
            Some(result) => self.declare(result, &scope, site),
            None => {
                let map = Term::map(named, &branch.span).within_limits();
                self.recover(map, &branch.span)
            }
        };
        declared.push(value.clone());
        handle_term(Some(Handle::Group(Arc::new(Group { declared, value }))), &branch.span)
    }

    pub(super) fn count_declaration(&mut self, span: &Span) -> Result<(), Diagnostic> {
        self.declarations += 1;
        self.shared.sources.loader.allowance.charge(crate::allowance::DECLARATION)?;
        if self.declarations > limits::DECLARATIONS {
            let message = format!("this is more than the limit of {} resources and module calls", limits::DECLARATIONS);
            return Err(limits::exceeded(message, span).help("split the configuration into stacks"));
        }
        Ok(())
    }

    /// Counts a node, and makes it a member of the module instances around it.
    pub(super) fn enrol(&mut self, node: Node, mut instance: InstanceId, span: &Span) -> Result<(), Diagnostic> {
        self.count_declaration(span)?;
        while let Some(caller) = self.instances[instance.0].call.as_ref().map(|call| call.scope.instance) {
            self.instances[instance.0].members.push(node);
            instance = caller;
        }
        Ok(())
    }
}

/// `None` stands for a mistake that has been reported.
fn handle_term(handle: Option<Handle>, span: &Span) -> Term {
    Term::new(handle.map_or(Kind::Invalid, |handle| Kind::Handle(Arc::from("_"), handle)), span)
}

/// A loop over a path is named for the path's end, and any other for its number in the file.
fn loop_name(repetition: &For, number: usize) -> String {
    let collection = &repetition.collection;
    let root = if let Form::Access(root, _) = &collection.form { root } else { collection };
    let text = collection.span.text();
    match root.form {
        Form::Name(_) if !text.starts_with('(') => format!("_{}", text.rsplit('.').next().unwrap_or(text).trim()),
        _ => format!("_for{number}"),
    }
}
