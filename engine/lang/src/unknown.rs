//! A value that is not known yet.

use std::sync::Arc;

use serde::Serialize;

/// Equals nothing, itself included. A string that is partly known keeps its known parts; any other
/// Unknown is a single hole.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Unknown {
    parts: Arc<[Part]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Hole(Reason),
}

/// Who fills a value in, and when.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Reason {
    /// This apply invents the random end of a name.
    GeneratedName,
    /// This apply creates or reads the thing that `reference` (`vpc.vpc_id`) names.
    AfterApply { reference: String },
    /// The key, index or element of the loop `name`, whose `collection` is not known yet.
    LoopElement { name: String, collection: String },
    /// Applying the stack that `binding` reads. `reference` is as written: `net.vpc_id`, or `net`.
    UpstreamRef { binding: String, reference: String },
    /// The create worked and the read after it did not. A later read fills it in.
    PostCreateReadIncomplete { reference: String, detail: String },
    /// This run may not look at `source`, such as `env('TOKEN')`.
    Withheld { source: String },
}

impl Unknown {
    pub fn new(reason: Reason) -> Self {
        Self { parts: Arc::new([Part::Hole(reason)]) }
    }

    /// A string with a known start.
    pub fn after(text: &str, reason: Reason) -> Self {
        Self { parts: Arc::new([Part::Text(text.to_owned()), Part::Hole(reason)]) }
    }

    /// The same holes, between other text.
    pub fn map_text(&self, mut rewrite: impl FnMut(&str) -> String) -> Self {
        let part = |part: &Part| match part {
            Part::Text(text) => Part::Text(rewrite(text)),
            Part::Hole(_) => part.clone(),
        };
        Self { parts: self.parts.iter().map(part).collect() }
    }

    /// At least one of `parts` must be a hole.
    pub fn from_parts(parts: Vec<Part>) -> Self {
        Self { parts: parts.into() }
    }

    /// Then it is sure to be a string.
    pub(crate) fn is_partly_known(&self) -> bool {
        self.parts.len() > 1
    }

    pub(crate) fn bytes(&self) -> usize {
        let bytes = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Hole(reason) => reason.bytes(),
        };
        self.parts.iter().map(bytes).sum()
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Never empty.
    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        self.parts.iter().filter_map(|part| match part {
            Part::Hole(reason) => Some(reason),
            Part::Text(_) => None,
        })
    }
}

impl Reason {
    pub(crate) fn bytes(&self) -> usize {
        let text = match self {
            Reason::GeneratedName => 0,
            Reason::AfterApply { reference: text } | Reason::Withheld { source: text } => text.len(),
            Reason::LoopElement { name: first, collection: second }
            | Reason::UpstreamRef { binding: first, reference: second }
            | Reason::PostCreateReadIncomplete { reference: first, detail: second } => first.len() + second.len(),
        };
        size_of::<Reason>() + text
    }
}

impl PartialEq for Unknown {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}
