//! What loading works out for an `aws.s3.Object`: the digest of its bytes, the files in it, and its content type.

use std::sync::Arc;

use carina_schema::object::{ARCHIVE, CONTENT, CONTENT_TYPE, DIGEST, KEY, MANIFEST, SOURCE};

use super::{Evaluator, Purpose, ROOT, files};
use crate::data_files::Unread;
use crate::limits::{ARCHIVE_ENTRIES, UPLOAD_BYTES, UPLOADS_BYTES, UPLOADS_ENTRIES};
use crate::ops::Operation;
use crate::term::Term;
use crate::upload::{Cause, Packing, Refusal};
use crate::{Attribute, Diagnostic, Expr, Resource, Span, Step, Upload, codes, directory_of};

pub(super) fn complete(evaluator: &mut Evaluator, object: &mut Resource, is_tentative: bool) -> Result<(), Diagnostic> {
    check_whole(object)?;
    let written =
        |name: &'static str| object.attributes.get(name).map(|it| (name, it.value.term.clone(), it.span.clone()));
    let bodies: Vec<_> = [CONTENT, SOURCE, ARCHIVE].into_iter().filter_map(written).collect();
    if let Some((name, _, span)) = bodies.iter().find(|(_, body, _)| bodies.len() > 1 && body.may_be_absent()) {
        let error =
            Diagnostic::error(codes::NOT_KNOWN, format!("whether `{name}` is given must be known while loading"));
        return Err(error.at(span).help("give exactly one of `content`, `source` and `archive`"));
    }
    // Any other number has been reported.
    let [(name, body, span)] = bodies.as_slice() else { return Ok(()) };
    let (key, has_content_type) = (written(KEY), written(CONTENT_TYPE).is_some());

    let mut derived = Vec::new();
    if *name != CONTENT {
        let packing = if *name == SOURCE { Packing::AsItIs } else { Packing::Zip };
        object.upload = read(evaluator, body, packing, is_tentative)?;
    }
    if let Some(upload) = &object.upload {
        let manifest = Term::string(upload.manifest(), span);
        evaluator.shared.budget.spend_bytes(manifest.bytes(), span)?;
        derived.extend([(DIGEST, Term::string(upload.digest(), span)), (MANIFEST, manifest)]);
    } else if *name == CONTENT || body.is_open() {
        // Secret if the content is. For a path that comes later, it stands for a value that comes with the path.
        let digest = evaluator.operate(Operation::ContentDigest, vec![body.clone()], span)?;
        derived.extend((*name != CONTENT).then(|| (MANIFEST, digest.clone())));
        derived.push((DIGEST, digest));
    }
    if !has_content_type {
        let key = key.map(|(_, key, _)| key);
        let (names, otherwise) = match *name {
            ARCHIVE => (Vec::new(), "application/zip"),
            SOURCE => (key.into_iter().chain([body.clone()]).collect(), "application/octet-stream"),
            _ => (key.into_iter().collect(), "text/plain"),
        };
        derived.push((CONTENT_TYPE, evaluator.operate(Operation::ContentType { otherwise }, names, span)?));
    }
    let attribute = |value| Box::new(Attribute { value: Expr::new(value, &evaluator.meter), span: span.clone() });
    object.attributes.extend(derived.into_iter().map(|(name, value)| (name.to_owned(), attribute(value))));
    Ok(())
}

/// S3 writes an object whole, so its bytes can be neither made up nor left to others.
fn check_whole(object: &Resource) -> Result<(), Diagnostic> {
    let is_body = |name: &&String| [CONTENT, SOURCE, ARCHIVE, DIGEST, MANIFEST].contains(&name.as_str());
    if let Some(name) = object.prefixes.keys().find(is_body) {
        let error = Diagnostic::error(codes::UNKNOWN_ATTRIBUTE, format!("`{name}` cannot be generated from a prefix"));
        return Err(error.at(&object.span).help(format!("write `{name}`")));
    }
    let ignored = object.directives.ignore_changes.iter().filter_map(|path| match path.0.first()? {
        Step::Key(name) => Some(name),
        Step::Index(_) => None,
    });
    if let Some(name) = { ignored }.find(is_body) {
        let error = Diagnostic::error(codes::DIRECTIVE, format!("changes to an object's `{name}` cannot be ignored"));
        return Err(error.at(&object.span).help("to leave the object to others, use a `removed` block"));
    }
    Ok(())
}

/// `None` if the path is still to come, or this evaluation has no use for the files.
fn read(
    evaluator: &mut Evaluator,
    path: &Term,
    packing: Packing,
    is_tentative: bool,
) -> Result<Option<Arc<Upload>>, Diagnostic> {
    let span = &path.span;
    let Some(path) = files::known_path(evaluator, path, span, is_tentative)? else { return Ok(None) };
    files::note_path(evaluator, path, span)?;
    if evaluator.is_upstream() || matches!(evaluator.purpose, Purpose::Survey | Purpose::Trace) {
        return Ok(None);
    }
    let (stack, from) = (evaluator.directory(ROOT), directory_of(&span.file.path));
    let sources = &mut evaluator.shared.sources;
    sources.data.check_use(&from.join(path)).map_err(|unread| files::unread_error(unread, path, 0, span))?;
    let read = sources.uploads.read(
        &sources.loader.charged(crate::allowance::Reading::Upload),
        &stack.path,
        from,
        path,
        packing,
    );
    read.map(Some).map_err(|refusal| refusal_error(refusal, path, span))
}

fn refusal_error(Refusal { name, cause }: Refusal, path: &str, span: &Span) -> Diagnostic {
    let inside = format!("{}/{}", path.trim_end_matches('/'), name.escape_debug());
    let entry = if name.is_empty() { path } else { &inside };
    let error =
        |code, what: &str, cause: &str| Diagnostic::error(code, format!("cannot upload `{what}`: {cause}")).at(span);
    let mistake = |cause: &str, help: &str| error(codes::FILE, entry, cause).help(help);
    let elsewhere = "upload it another way, and give its bucket and key as text";
    match cause {
        Cause::Missing if name.is_empty() => files::unread_error(Unread::Missing, path, 0, span),
        Cause::Missing => mistake("it is a link to nothing, or its name is not UTF-8", "mend it, or remove it"),
        Cause::Unreadable(cause) if name.is_empty() => files::unread_error(Unread::Other(cause), path, 0, span),
        Cause::Unreadable(cause) => {
            mistake(&cause, "a folder may hold files, and links that stay inside the repository")
        }
        Cause::IsFolder => mistake("it is a folder", "write `archive` to upload a folder as a zip"),
        Cause::IsFile => mistake("it is a file", "write `source` to upload a file as it is"),
        Cause::Empty => mistake("there is no file in it", "add the files, or check out its submodule"),
        Cause::HoldsTheStack => mistake("it is the stack's own directory", "put the files in a folder of their own"),
        Cause::LinkLoop => mistake("it is a link to a folder that holds it", "remove the link"),
        Cause::BadName => mistake("its name is too long, or has a backslash or a control character", "rename it"),
        Cause::LfsPointer => {
            mistake("it is a Git LFS pointer, and not the file", &format!("commit the file itself, or {elsewhere}"))
        }
        Cause::TooLarge => error(codes::LIMIT, path, "it is too large").help(format!(
            "the limit is {} MiB for one object before compression, and {} MiB for all of a stack's; {elsewhere}",
            UPLOAD_BYTES >> 20,
            UPLOADS_BYTES >> 20
        )),
        Cause::TooMany => error(codes::LIMIT, path, "there are too many files").help(format!(
            "the limit is {ARCHIVE_ENTRIES} files and folders in one archive, and {UPLOADS_ENTRIES} in all of a \
             stack's objects; {elsewhere}"
        )),
    }
}
