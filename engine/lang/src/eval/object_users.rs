//! Ties a function, or anything else that AWS copies from S3, to the object that it is made from.
//!
//! New code under the same key changes nothing in the function's own attributes, so it would keep running the old
//! code. It is therefore given the object's digest as its `object_digest`. State has that for each function, so one that
//! missed its update, as when an apply dies after the upload, still gets it.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_schema::object::{self, ARCHIVE, BUCKET, DIGEST, ETAG, KEY, OBJECT_DIGEST, SOURCE, VERSION_ID};
use hashbrown::HashMap;

use super::Evaluator;
use crate::ops::Operation;
use crate::term::{Kind, Reference, Source, Term};
use crate::ty::Ty;
use crate::{AttrPath, Attribute, Diagnostic, Export, Expr, Mode, Node, Resource, ResourceId, Step, codes};

pub(super) fn link(
    evaluator: &mut Evaluator,
    resources: &mut [Resource],
    exports: &[Export],
) -> Result<(), Diagnostic> {
    let objects: Vec<ResourceId> =
        (0..resources.len()).map(ResourceId).filter(|id| object::is_object(&resources[id.0].schema.name)).collect();
    if objects.is_empty() {
        return Ok(());
    }
    let mut by_key: HashMap<Spelling, Vec<ResourceId>> = HashMap::new();
    for id in objects {
        if let Some(key) = written(&resources[id.0], KEY).and_then(Spelling::of) {
            by_key.entry(key).or_default().push(id);
        }
    }
    let mut copies = HashMap::new();
    for id in 0..resources.len() {
        let copied = copied_objects(evaluator, &resources[id], resources, &by_key)?;
        if let Some(first) = copied.first() {
            copies.insert(ResourceId(id), *first);
            add_digest(evaluator, &mut resources[id], &copied)?;
        }
    }
    evaluator.report.extend(resources.iter().filter_map(|resource| frozen_code(resource, resources, &copies)));
    evaluator.report.extend(code_exported_without_digest(resources, exports));
    Ok(())
}

/// The objects that its key refers to or, if it has none, that are declared with the same bucket and key.
fn copied_objects(
    evaluator: &mut Evaluator,
    user: &Resource,
    resources: &[Resource],
    by_key: &HashMap<Spelling, Vec<ResourceId>>,
) -> Result<BTreeSet<ResourceId>, Diagnostic> {
    let copied = object::copied_by(&user.schema.name).filter(|_| user.mode == Mode::Managed);
    let Some((copied, place)) = copied.and_then(|it| Some((it, written(user, &it.attribute)?.exposed()))) else {
        return Ok(BTreeSet::new());
    };
    let part = |name: &str| place.field(name).map(|field| &field.value);
    let key = if place.is_open() { Some(place) } else { part(&copied.key) };
    let Some(key) = key else { return Ok(BTreeSet::new()) };
    let referred = references(key).into_iter().map(|reference| reference.resource);
    let referred: BTreeSet<_> = referred.filter(|id| object::is_object(&resources[id.0].schema.name)).collect();
    if !referred.is_empty() {
        return Ok(referred);
    }

    let namesakes = Spelling::of(key).and_then(|key| by_key.get(&key)).map_or(&[][..], Vec::as_slice);
    evaluator.spend(namesakes.len(), &user.span)?;
    let bucket = part(&copied.bucket);
    let through = bucket.map(references).unwrap_or_default();
    let bucket = bucket.and_then(Spelling::of);
    let bucket_of = |id: &ResourceId| written(&resources[id.0], BUCKET).and_then(Spelling::of);
    let is_same = |id: &ResourceId| {
        through.iter().any(|reference| reference.resource == *id) || bucket.is_some() && bucket_of(id) == bucket
    };
    // A name and a reference may be one bucket. An update too many is better than old code.
    let may_be_same = |id: &ResourceId| match (&bucket, bucket_of(id)) {
        (Some(one), Some(other)) => one.is_known != other.is_known,
        _ => true,
    };
    let same: BTreeSet<_> = namesakes.iter().copied().filter(is_same).collect();
    Ok(if same.is_empty() { namesakes.iter().copied().filter(may_be_same).collect() } else { same })
}

/// One that is written stays as it is.
fn add_digest(
    evaluator: &mut Evaluator,
    user: &mut Resource,
    objects: &BTreeSet<ResourceId>,
) -> Result<(), Diagnostic> {
    let nodes = user.depends_on.iter().copied().chain(objects.iter().copied().map(Node::Resource));
    user.depends_on = evaluator.edges(nodes.collect(), &user.span)?;
    let copied = object::copied_by(&user.schema.name).filter(|_| written(user, OBJECT_DIGEST).is_none());
    let Some((copied, span)) = copied.and_then(|it| Some((it, user.attributes.get(&it.attribute)?.span.clone())))
    else {
        return Ok(());
    };
    // Then something else deploys the code, and an update would undo that.
    let key = [Step::Key(copied.attribute.clone()), Step::Key(copied.key.clone())];
    if user.directives.ignore_changes.iter().any(|ignored| key.starts_with(&ignored.0)) {
        user.directives.ignore_changes.push(AttrPath(vec![Step::Key(OBJECT_DIGEST.to_owned())]));
    }
    let digest = |id: &ResourceId| {
        let (name, path) = (Arc::clone(&evaluator.resources[id.0].name), vec![Step::Key(DIGEST.to_owned())]);
        let reference = Reference { resource: *id, through: Node::Resource(*id), name, path };
        Term::pending(Source::Attribute(reference), Ty::STRING, &span)
    };
    let digests = objects.iter().map(digest).collect();
    let value = Expr::new(evaluator.operate(Operation::Interpolate, digests, &span)?, &evaluator.meter);
    user.attributes.insert(OBJECT_DIGEST.to_owned(), Box::new(Attribute { value, span }));
    Ok(())
}

/// Publishing a version with each change may not be what is wanted, so this only warns.
fn frozen_code(
    version: &Resource,
    resources: &[Resource],
    copies: &HashMap<ResourceId, ResourceId>,
) -> Option<Diagnostic> {
    let function = written(version, object::frozen_by(&version.schema.name)?)?;
    let function = references(function).into_iter().find(|reference| copies.contains_key(&reference.resource))?;
    let code = copies[&function.resource];
    let mut all = version.attributes.values().flat_map(|attribute| references(&attribute.value.term));
    if version.mode == Mode::Read
        || all.any(|it| is_to(&it, code, &CHANGING) || is_to(&it, function.resource, &[OBJECT_DIGEST]))
    {
        return None;
    }
    let message = format!(
        "this version keeps the code that `{}` had when it was published, whatever becomes of `{}`",
        function.name, resources[code.0].address.name
    );
    let help = format!("to publish one for each change, write `description = {}.{OBJECT_DIGEST}`", function.name);
    Some(Diagnostic::warning(codes::STALE_CODE, message).at(&version.span).help(help))
}

/// What another stack makes of an export cannot be seen from here.
fn code_exported_without_digest(resources: &[Resource], exports: &[Export]) -> Vec<Diagnostic> {
    let exported: Vec<(Reference, &Export)> = exports
        .iter()
        .flat_map(|export| references(&export.value.term).into_iter().map(move |it| (it, export)))
        .collect();
    let is_changing = |reference: &&Reference| is_to(reference, reference.resource, &CHANGING);
    let mut settled: BTreeSet<_> =
        exported.iter().map(|(it, _)| it).filter(is_changing).map(|it| it.resource).collect();
    let is_code = |object: &Resource| {
        let is_packed = |path: &Arc<str>| path.ends_with(".zip") || path.ends_with(".jar");
        object::is_object(&object.schema.name)
            && (written(object, ARCHIVE).is_some()
                || written(object, SOURCE).and_then(Term::text).is_some_and(is_packed))
    };
    let warning = |(Reference { name, .. }, export): &(Reference, &Export)| {
        let message =
            format!("a function that takes its code from `{}` is not updated when `{name}` changes", export.name);
        let help = format!("export `{name}.{DIGEST}` too, and give that to the function as its `{OBJECT_DIGEST}`");
        Diagnostic::warning(codes::STALE_CODE, message).at(&export.span).help(help)
    };
    let keys = exported.iter().filter(|(it, _)| is_to(it, it.resource, &[KEY]) && is_code(&resources[it.resource.0]));
    keys.filter(|(it, _)| settled.insert(it.resource)).map(warning).collect()
}

/// An object's attributes that change with its bytes.
const CHANGING: [&str; 3] = [DIGEST, ETAG, VERSION_ID];

fn is_to(reference: &Reference, resource: ResourceId, attributes: &[&str]) -> bool {
    reference.resource == resource
        && matches!(reference.path.first(), Some(Step::Key(name)) if attributes.contains(&name.as_str()))
}

fn written<'a>(resource: &'a Resource, attribute: &str) -> Option<&'a Term> {
    resource.attributes.get(attribute).map(|attribute| &attribute.value.term)
}

fn references(term: &Term) -> Vec<Reference> {
    let mut found = Vec::new();
    term.for_each_source(&mut |source, _| {
        if let Source::Attribute(reference) = source {
            found.push(reference.clone());
        }
    });
    found
}

/// A string with its references spelt out, so that two which are written alike can be matched before they are known.
#[derive(PartialEq, Eq, Hash)]
struct Spelling {
    text: String,
    is_known: bool,
}

impl Spelling {
    fn of(term: &Term) -> Option<Spelling> {
        Some(Spelling { text: spelt_out(term)?, is_known: !term.holds_pending() })
    }
}

fn spelt_out(term: &Term) -> Option<String> {
    match &term.kind {
        Kind::Pending(pending) => match &pending.source {
            Source::Operation(operation, operands) => {
                let operands = operands.iter().map(spelt_out).collect::<Option<Vec<_>>>()?;
                Some(match operation {
                    Operation::Interpolate => operands.concat(),
                    Operation::Call(builtin) => format!("{}({})", builtin.name(), operands.join(", ")),
                    Operation::Step(step) => format!("{}[{step:?}]", operands.concat()),
                    _ => return None,
                })
            }
            source => Some(format!("${{{}}}", source.text()?)),
        },
        _ => term.to_value()?.expose().ok()?.scalar_text(),
    }
}
