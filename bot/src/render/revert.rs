//! Whether reverting the pull request would undo it.

use std::collections::BTreeMap;

use askama::Template;
use indexmap::IndexSet;

use super::text::{Code, Truncated};
use crate::review::{Lasting, Review};

#[derive(Template)]
#[template(path = "plan/revert.md")]
pub(super) struct RevertView<'a> {
    /// Each kind of thing that would stay, with its resources.
    lasting: Vec<(&'a Lasting, Truncated<Code>)>,
    /// The revert would destroy something new that holds data.
    makes_stores: bool,
}

impl<'a> RevertView<'a> {
    /// `None` if there is nothing to undo.
    pub fn new(review: &'a Review, in_sentence: usize) -> Option<Self> {
        let changing = Vec::from_iter(review.planned().filter(|(_, annotated)| !annotated.shown.changes.is_empty()));
        let mut kinds: BTreeMap<&Lasting, IndexSet<String>> = BTreeMap::new();
        let mut makes_stores = false;
        for (change, note) in changing.iter().flat_map(|(_, annotated)| annotated.changes()) {
            makes_stores |= note.makes_store && !note.lasting.contains(&Lasting::Retained);
            for lasting in &note.lasting {
                let name = &change.address.name;
                match lasting {
                    Lasting::Risen(path) => {
                        let first = kinds.keys().copied().find(|kind| matches!(kind, Lasting::Risen(_)));
                        kinds.entry(first.unwrap_or(lasting)).or_default().insert(format!("{name}.{path}"))
                    }
                    _ => kinds.entry(lasting).or_default().insert(name.to_string()),
                };
            }
        }
        let lasting = kinds.into_iter().map(|(kind, names)| (kind, Truncated::codes(names, in_sentence))).collect();
        (!changing.is_empty()).then_some(Self { lasting, makes_stores })
    }
}
