//! What the handlers of commands and confirmations share: their answer, and the stacks that a person names.

use std::collections::BTreeSet;

use crate::forge::{Conclusion, Login};
use crate::render::{Notice, Refusal};
use crate::repo::StackPath;
use crate::workflow::Handled;

/// The words after `/carina apply`, or the inputs of a confirmation.
pub(super) struct ApplyRequest<'a> {
    pub by: &'a Login,
    pub stacks: &'a [String],
    pub allow_destroy: bool,
}

/// `None` when an apply's result is the answer.
pub(super) type Answer = Option<Notice>;

pub(super) fn refused(reason: Refusal) -> Answer {
    Some(Notice::Refused { reasons: vec![reason] })
}

pub(super) fn add_to_job_result(handled: &mut Handled, notice: &Notice) {
    handled.summary.insert_str(0, &format!("{}\n", notice.body()));
    let is_refusal = matches!(notice, Notice::Refused { .. } | Notice::Mistake { .. });
    handled.conclusion =
        if is_refusal { Some(Conclusion::Failure) } else { handled.conclusion.or(Some(Conclusion::Success)) };
}

/// The stacks that `names` mean: each is a directory, or the end of exactly one.
pub(super) fn named_stacks(names: &[String], known: &BTreeSet<StackPath>) -> Result<BTreeSet<StackPath>, Refusal> {
    let find = |name: &String| {
        let wanted = name.trim_start_matches("./").trim_matches('/');
        if let Some(exact) = known.iter().find(|path| path.as_str() == wanted) {
            return Ok(exact.clone());
        }
        let ending = format!("/{}", wanted.to_lowercase());
        let ends_so = |path: &&StackPath| format!("/{}", path.as_str().to_lowercase()).ends_with(&ending);
        match known.iter().filter(ends_so).cloned().collect::<Vec<_>>() {
            alike if alike.len() == 1 => Ok(alike[0].clone()),
            alike if alike.is_empty() => {
                Err(Refusal::UnknownStack { name: name.clone(), known: Vec::from_iter(known.clone()) })
            }
            alike => Err(Refusal::UnknownStack { name: name.clone(), known: alike }),
        }
    };
    names.iter().map(find).collect()
}
