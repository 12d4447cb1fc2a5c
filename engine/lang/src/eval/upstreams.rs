//! `upstream_state` and `exports`: the two ends of what one stack tells another.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::locate::{self, OtherStack};
use super::scope::Scope;
use super::{Evaluator, Purpose, ROOT};
use crate::conform::place_of;
use crate::directory::{Directory, shown};
use crate::ops::mismatch;
use crate::term::{Field, Kind, Source, Term};
use crate::tree::{Body, Form, Name};
use crate::ty::Ty;
use crate::{
    BackendConfig, Diagnostic, Export, Exposes, Expr, Severity, Span, Upstream, UpstreamId, codes, graph, limits,
};

/// What a stack's source says of it.
#[derive(Clone)]
pub(super) struct Offer {
    backend: BackendConfig,
    exports: Arc<BTreeMap<Arc<str>, Ty>>,
}

impl Evaluator<'_> {
    pub(super) fn upstream(
        &mut self,
        name: &Name,
        body: &Body,
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        let source = match locate::other_stack(self, body, scope) {
            None => return Ok(Term::invalid(span)),
            Some(OtherStack::Source(source)) => source,
            Some(OtherStack::State(backend)) => return self.state_only(name, backend, Exposes::Exports, span, scope),
        };
        if source.file.is_some() {
            let error = Diagnostic::error(codes::UPSTREAM, "`source` names a file").at(&source.span);
            return Err(error.help("name the other stack's directory"));
        }
        let dir = source.directory()?;
        let stacks = &self.shared.stacks;
        if let Some(position) = stacks.iter().position(|stack| stack == dir) {
            let paths: Vec<String> = stacks[position..].iter().map(|stack| shown(stack)).collect();
            let error = graph::cycle(&paths.iter().map(String::as_str).collect::<Vec<_>>(), &source.span);
            return Err(error.help("each reads the exports of the one after it, so none can be applied first"));
        }
        if stacks.len() > limits::DIRECTORY_DEPTH {
            let message = format!("upstreams nest deeper than the limit of {} levels", limits::DIRECTORY_DEPTH);
            return Err(limits::exceeded(message, span));
        }
        if !self.shared.upstreams.contains_key(dir) {
            let read = self.shared.sources.directory(dir, None);
            let stack = read.map_err(|error| if error.span.is_some() { error } else { error.at(&source.span) })?;
            let offer = Evaluator::new(self.shared, &stack, Purpose::Survey).offer(&stack);
            self.shared.upstreams.insert(dir.to_owned(), offer);
        }
        let Offer { backend, exports } = match self.shared.upstreams[dir].clone() {
            Ok(offer) => offer,
            Err(errors) => {
                self.report.extend(errors);
                return Ok(Term::invalid(span));
            }
        };
        self.spend(exports.keys().map(|name| 2 + name.len() / limits::ELEMENT_BYTES).sum(), span)?;
        let declared = exports.keys().map(|name| name.to_string()).collect();
        let (binding, dir) = (name.text.to_string(), dir.to_owned());
        let (exposes, span) = (Exposes::Exports, span.clone());
        let upstream = Upstream { binding, dir, is_named_by_state: false, backend, declared, exposes, span };
        self.add_upstream(upstream, Ty::Struct(exports))
    }

    pub(super) fn remote_state(
        &mut self,
        name: &Name,
        kind: &Name,
        body: &Body,
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        let Some(backend) = self.backend_of(kind, body) else { return Ok(Term::invalid(span)) };
        self.state_only(name, backend, Exposes::Resources, span, scope)
    }

    /// With no source to look at, what is read is checked only when it comes.
    fn state_only(
        &mut self,
        name: &Name,
        backend: BackendConfig,
        exposes: Exposes,
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        let upstream = Upstream {
            binding: name.text.to_string(),
            dir: self.directory(scope.instance).path.clone(),
            is_named_by_state: exposes == Exposes::Exports,
            backend,
            declared: Vec::new(),
            exposes,
            span: span.clone(),
        };
        self.add_upstream(upstream, Ty::Any)
    }

    pub(super) fn check_own_state_is_no_upstream(&mut self, own: Option<&BackendConfig>) {
        let Some(BackendConfig::S3(own)) = own else { return };
        for upstream in self.upstreams.iter().filter(|upstream| upstream.is_named_by_state) {
            if matches!(&upstream.backend, BackendConfig::S3(it) if (&it.bucket, &it.key) == (&own.bucket, &own.key)) {
                let error = Diagnostic::error(codes::UPSTREAM, "this is the stack's own state").at(&upstream.span);
                self.report.add(error.help("give the other stack's `bucket` and `key`, as in its `backend` block"));
            }
        }
    }

    fn add_upstream(&mut self, upstream: Upstream, ty: Ty) -> Result<Term, Diagnostic> {
        self.count_declaration(&upstream.span)?;
        let binding = upstream.binding.as_str().into();
        let source = Source::Export { upstream: UpstreamId(self.upstreams.len()), binding, path: Vec::new() };
        let term = Term::pending(source, ty, &upstream.span);
        self.upstreams.push(upstream);
        Ok(term)
    }

    /// A mistake in the other stack is its own affair, unless it hides where the state is or what is exported.
    fn offer(mut self, stack: &Arc<Directory>) -> Result<Offer, Vec<Diagnostic>> {
        let unreadable = |error: &&Diagnostic| [codes::SYNTAX, codes::FILE, codes::LIMIT].contains(&error.code);
        let mut errors: Vec<Diagnostic> = stack.diagnostics.iter().filter(unreadable).cloned().collect();
        let backend = self.backend();
        errors.extend(self.report.take().into_iter().filter(|found| found.severity == Severity::Error));

        for (position, definition) in stack.definitions.iter().enumerate() {
            if definition.value().is_some_and(|value| matches!(value.form, Form::Upstream(_))) {
                self.force(ROOT, position);
            }
        }
        errors
            .extend(self.report.take().into_iter().filter(|found| [codes::CYCLE, codes::LIMIT].contains(&found.code)));

        let mut exports = BTreeMap::new();
        for export in &stack.exports {
            let ty = match &export.ty {
                Some(annotation) if !annotation.is_optional() => self.annotation(annotation),
                annotation => match self.value(&export.value, &self.scope(ROOT)) {
                    value if value.is_absent() => continue,
                    value => {
                        annotation.as_ref().map_or(Ty::of_term(&value), |ty| self.annotation(ty)).present().clone()
                    }
                },
            };
            exports.insert(Arc::clone(&export.name.text), ty);
        }
        backend.filter(|_| errors.is_empty()).map(|backend| Offer { backend, exports: Arc::new(exports) }).ok_or(errors)
    }

    pub(super) fn exports(&mut self) -> Vec<Export> {
        let mut exports = Vec::new();
        for export in &self.directory(ROOT).exports {
            let value = self.output(ROOT, export, "the export");
            if value.is_absent() {
                continue;
            }
            let value = self.shared.budget.spend_bytes(value.bytes(), &value.span).and_then(|()| exported(&value));
            let value = self.recover(value, &export.value.span);
            let span = export.name.span.through(&export.value.span);
            exports.push(Export { name: export.name.text.to_string(), value: Expr::new(value, &self.meter), span });
        }
        exports
    }
}

/// A region or zone is saved as AWS spells it. Any other qualified word is saved as it is written, and
/// the enum that it ends up in reads it.
fn exported(value: &Term) -> Result<Term, Diagnostic> {
    let span = &value.span;
    match &value.kind {
        Kind::Word(word) if word.contains('.') => {
            Ok(Term::string(place_of(word).unwrap_or_else(|| word.to_string()), span))
        }
        Kind::List(items) => Ok(Term::list(items.iter().map(exported).collect::<Result<Vec<_>, _>>()?, span)),
        Kind::Map(fields) => {
            let entry = |field: &Field| Ok(field.holding(exported(&field.value)?));
            Ok(Term::map(fields.iter().map(entry).collect::<Result<Vec<_>, Diagnostic>>()?, span))
        }
        _ => {
            value.first_non_data().map_or_else(|| Ok(value.clone()), |other| Err(mismatch("an export", "data", &other)))
        }
    }
}
