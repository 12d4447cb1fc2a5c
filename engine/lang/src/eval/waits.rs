//! `wait`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use carina_schema::{ResourceType, Shape, StructId};
use carina_syntax::SyntaxKind;

use super::scope::{Scope, Site};
use super::settings::missing_setting;
use super::{Evaluator, Handle};
use crate::conform::Conformer;
use crate::ops::miss;
use crate::term::{Kind, Term};
use crate::tree::{Accessor, Body, Expression, Form, Name};
use crate::ty::Ty;
use crate::vocabulary::WAIT_SETTINGS;
use crate::{Diagnostic, Node, ResourceId, Span, Step, Value, Wait, WaitId, codes, expr};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// A deadline must be a time that the clock can hold.
const LONGEST_TIMEOUT_HOURS: i64 = 24 * 365;

pub(super) struct Declared {
    pub name: Arc<str>,
    pub target: ResourceId,
    target_name: Arc<str>,
    body: Arc<Body>,
    scope: Scope,
    after: Rc<[Node]>,
    span: Span,
}

impl Evaluator<'_> {
    pub(super) fn declare_wait(
        &mut self,
        target: &Name,
        body: &Arc<Body>,
        span: &Span,
        scope: &Scope,
        site: &Site,
    ) -> Result<Option<Handle>, Diagnostic> {
        let error = |code, message: String| Diagnostic::error(code, message).at(&target.span);
        let undefined = || error(codes::UNDEFINED, format!("`{}` is not defined", target.text));
        let found = self.lookup(&target.text, &target.span, scope)?.ok_or_else(undefined)?;
        let resource = match found.kind {
            Kind::Handle(_, Handle::Resource(resource)) => resource,
            Kind::Handle(_, Handle::Nothing) => return Ok(Some(Handle::Nothing)),
            Kind::Invalid => return Ok(None),
            _ => {
                let error = error(codes::WAIT, format!("`{}` is not a resource or a data source", target.text));
                return Err(error.help("to wait for something in a module, write the `wait` in that module"));
            }
        };
        let id = WaitId(self.waits.len());
        self.enrol(Node::Wait(id), scope.instance, span)?;
        self.shared.budget.spend_bytes(site.name.bytes(), span)?;
        self.waits.push(Rc::new(Declared {
            name: site.name.current.as_str().into(),
            target: resource,
            target_name: Arc::clone(&target.text),
            body: Arc::clone(body),
            scope: scope.clone(),
            after: Rc::clone(&site.after),
            span: span.clone(),
        }));
        Ok(Some(Handle::Wait(id)))
    }

    pub(super) fn finish_wait(&mut self, id: WaitId) -> Wait {
        let declared = Rc::clone(&self.waits[id.0]);
        let mut wait = Wait {
            name: declared.name.to_string(),
            target: declared.target,
            path: Vec::new(),
            expected: Value::Bool(true),
            timeout: DEFAULT_TIMEOUT,
            depends_on: declared.after.iter().copied().chain([Node::Resource(declared.target)]).collect(),
            span: declared.span.clone(),
        };
        let settings = self.written_settings("`wait`", &declared.body, WAIT_SETTINGS);
        if !settings.iter().any(|(key, _)| *key == "until") {
            self.report.add(missing_setting("`wait`", "until", &declared.span));
        }
        for (key, expression) in settings {
            match key {
                "until" => {
                    let read = self.until(expression, &declared, &mut wait);
                    self.check(read);
                }
                "timeout" => wait.timeout = self.timeout(expression, &declared.scope).unwrap_or(DEFAULT_TIMEOUT),
                _ => wait
                    .depends_on
                    .extend(self.depends_on(expression, &declared.scope).1.into_iter().flat_map(|(_, nodes)| nodes)),
            }
        }
        let edges = self.edges(wait.depends_on, &declared.span);
        Wait { depends_on: self.check(edges).unwrap_or_default(), ..wait }
    }

    fn timeout(&mut self, expression: &Expression, scope: &Scope) -> Option<Duration> {
        let value = self.value(expression, scope);
        match value.kind {
            Kind::Duration(seconds) if seconds <= LONGEST_TIMEOUT_HOURS * 3600 => {
                Some(Duration::from_secs(seconds.unsigned_abs()))
            }
            Kind::Duration(_) => {
                let error =
                    Diagnostic::error(codes::WAIT, format!("`timeout` must be at most {LONGEST_TIMEOUT_HOURS}h"));
                self.check(Err(error.at(&value.span)))
            }
            _ if value.is_absent() || (scope.is_tentative && value.is_provisional()) => None,
            _ => self.refuse_setting("`timeout`", "a Duration such as `20min`", &value),
        }
    }

    fn until(&mut self, condition: &Expression, declared: &Declared, wait: &mut Wait) -> Result<(), Diagnostic> {
        let target = &declared.target_name;
        let malformed = |span: &Span| {
            let error =
                Diagnostic::error(codes::WAIT, "`until` takes one `==`, with an attribute of the target on its left");
            error.at(span).help(format!("write `until = {target}.ATTRIBUTE == 'VALUE'`"))
        };
        let Form::Binary(SyntaxKind::Equal, left, right) = &condition.form else {
            return Err(malformed(&condition.span));
        };
        let Form::Access(root, accessors) = &left.form else { return Err(malformed(&left.span)) };

        let is_target = matches!(&root.form, Form::Name(name) if name == target);
        let names: Vec<&Name> = accessors
            .iter()
            .map(Accessor::field)
            .collect::<Option<_>>()
            .filter(|_| is_target)
            .ok_or_else(|| malformed(&left.span))?;

        let schema = Arc::clone(&self.resources[declared.target.0].schema);
        let shape = shape_at(&schema, &names, &mut wait.path)?;
        let expected = match &right.form {
            Form::Name(word) => Term::string(Arc::clone(word), &right.span),
            _ => self.value(right, &declared.scope),
        };
        let expected = match &expected.kind {
            Kind::Invalid => return Ok(()),
            _ if declared.scope.is_tentative && expected.is_provisional() => return Ok(()),
            _ if expected.holds_pending() || expected.latest_unknown().is_some() => {
                return Err(super::values::not_known("the right side of `until`", &expected));
            }
            _ => expected,
        };
        let mut conformer = Conformer::new(&schema, &mut self.shared.budget, None);
        let expected = conformer.attribute(&names[0].text, shape, &expected);
        self.report.extend(conformer.diagnostics);
        if !expected.holds_invalid() {
            wait.expected = expr::data(&expected)?;
        }
        Ok(())
    }
}

/// Adds each step to `path`, under its proper name.
fn shape_at<'s>(schema: &'s Arc<ResourceType>, names: &[&Name], path: &mut Vec<Step>) -> Result<&'s Shape, Diagnostic> {
    names.iter().try_fold(&Shape::Struct(StructId::ROOT), |shape, name| {
        let (key, inner) = match shape {
            Shape::Struct(id) => {
                let (field, _) = schema.structure(*id).lookup(&name.text).ok_or_else(|| {
                    let owner = Ty::Schema(Arc::clone(schema), *id);
                    miss(&schema.structure(*id).name, &owner, &Step::Key(name.text.to_string()), &name.span)
                })?;
                (field.name.as_str(), &field.shape)
            }
            Shape::Map(map) => (&*name.text, &*map.value),
            Shape::Json | Shape::Document(_) => (&*name.text, &Shape::Json),
            _ => {
                let message = format!("what is before `.{}` has no fields", name.text);
                return Err(Diagnostic::error(codes::TYPE, message).at(&name.span));
            }
        };
        path.push(Step::Key(key.to_owned()));
        Ok(inner)
    })
}
