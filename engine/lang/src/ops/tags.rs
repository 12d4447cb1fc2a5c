//! Tags: as pairs, and merged with a provider's defaults.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{Outcome, operands};
use crate::term::{Field, Kind, Term};
use crate::ty::Ty;
use crate::{Diagnostic, codes};

fn waits() -> Result<Outcome, Diagnostic> {
    Ok(Outcome::Waits(Ty::Map(Arc::new(Ty::Any))))
}

pub(super) fn from_pairs(pairs: &Term) -> Result<Outcome, Diagnostic> {
    let Some(items) = operands::list("a list of tags", pairs)? else { return waits() };
    let (mut fields, mut seen) = (Vec::new(), HashSet::new());
    let mut is_secret = false;
    for pair in items {
        let Some(parts) = operands::map("a list of tags", pair)? else { return waits() };
        let (key, value) = match parts {
            [key, value] if (&*key.key, &*value.key) == ("key", "value") => (&key.value, &value.value),
            _ => {
                let error = Diagnostic::error(codes::INVALID_VALUE, "a tag takes `key` and `value`, and nothing else");
                return Err(error.at(&pair.span).help("or write the tags as one map: `{ Name = 'web' }`"));
            }
        };
        let Some(text) = operands::text("a tag's `key`", key)? else { return waits() };
        if !seen.insert(text) {
            return Err(Diagnostic::error(codes::DUPLICATE, "two tags have this key").at(&key.span).help("keep one"));
        }
        is_secret |= pair.is_secret() || key.is_secret();
        fields.push(Field { key_span: key.span.clone(), ..Field::new(text, value.clone()) });
    }
    Ok(Outcome::Done(Term::map(fields, &pairs.span).secret_if(is_secret)))
}

pub(super) fn merge(defaults: &Term, own: &Term) -> Result<Outcome, Diagnostic> {
    if matches!(own.exposed().kind, Kind::List(_)) {
        return match from_pairs(own)? {
            Outcome::Done(own) => merge(defaults, &own),
            waiting => Ok(waiting),
        };
    }
    let (Some(under), Some(over)) = (operands::map("`default_tags`", defaults)?, operands::map("`tags`", own)?) else {
        return waits();
    };
    Ok(Outcome::Done(Term::map(under.iter().chain(over).cloned(), &own.span).secret_if(own.is_secret())))
}
