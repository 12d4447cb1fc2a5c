//! Refuses a reference to a value that the files do not set and AWS never returns.
//!
//! A plan would promise it as known after the apply, and the apply would then stop halfway.

use carina_schema::{PathCursor, PathSet};

use super::Evaluator;
use crate::term::{Kind, Source, Term, path_text};
use crate::{AttrPath, Diagnostic, Export, Mode, Resource, Span, Step, Wait, codes};

impl Evaluator<'_> {
    pub(super) fn check_write_only_references(&mut self, resources: &[Resource], waits: &[Wait], exports: &[Export]) {
        let attributes = resources.iter().flat_map(|resource| resource.attributes.values()).map(|one| &one.value);
        let collections = self.loops.iter().map(|deferred| &deferred.collection);
        for value in attributes.chain(collections).chain(exports.iter().map(|export| &export.value)) {
            value.term.for_each_required_source(&mut |source, span| {
                if let Source::Attribute(reference) = source {
                    self.report.extend(refusal(&resources[reference.resource.0], &reference.path, span));
                }
            });
        }
        for wait in waits {
            self.report.extend(refusal(&resources[wait.target.0], &wait.path, &wait.span));
        }
    }
}

fn refusal(resource: &Resource, path: &[Step], span: &Span) -> Option<Diagnostic> {
    let schema = &resource.schema;
    if !covers(&schema.write_only, path) || may_be_set(resource, path) {
        return None;
    }
    let (name, attribute) = (&resource.address.name, AttrPath(path.to_vec()));
    let message = format!(
        "`{}` never has a value: it is write-only, so AWS does not return it, and the files do not set it",
        path_text(name.as_str(), path)
    );
    let help = if resource.mode == Mode::Read || covers(&schema.read_only, path) {
        "use another attribute, or get the value another way, as with `env` or `decrypt`".to_owned()
    } else {
        format!("set `{attribute}` on `{name}` at {}, or use another attribute", resource.span.location())
    };
    Some(Diagnostic::error(codes::NO_VALUE, message).at(span).help(help))
}

fn covers(set: &PathSet, path: &[Step]) -> bool {
    let descend = |cursor, step: &Step| match step {
        Step::Key(key) => PathCursor::field(cursor, key),
        Step::Index(_) => cursor.element(),
    };
    path.iter().fold(set.cursor(), descend).is_covered()
}

fn may_be_set(resource: &Resource, path: &[Step]) -> bool {
    let [Step::Key(name), rest @ ..] = path else { return true };
    resource.prefixes.contains_key(name)
        || resource.attributes.get(name).is_some_and(|attribute| may_hold(&attribute.value.term, rest))
}

fn may_hold(term: &Term, path: &[Step]) -> bool {
    let Some((step, rest)) = path.split_first() else { return true };
    term.is_open()
        || matches!(term.kind, Kind::Invalid)
        || term.exposed().at_step(step).is_some_and(|inner| may_hold(inner, rest))
}
