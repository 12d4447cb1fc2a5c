//! What a message that was sent again remembers. It is an attribute, so that the body stays as the job's author wrote it.

use serde::{Deserialize, Serialize};

use crate::versioned;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Note {
    format_version: u32,
    /// Those that were made before this message was sent.
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
}

/// The message waits for its retry, in a group of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pause {
    pub seconds: u64,
    /// Where it goes afterwards.
    pub group: String,
}

impl Note {
    pub fn new(attempts: u32, pause: Option<Pause>) -> Self {
        Self { format_version: FORMAT_VERSION, attempts, pause }
    }

    pub fn encode(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }

    /// A job whose note cannot be read is only tried sooner and more often.
    pub fn decode(text: &str) -> Option<Self> {
        let note = versioned::decode(text.as_bytes(), FORMAT_VERSION);
        note.inspect_err(|error| tracing::warn!("cannot read a job's count of attempts: {error}")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_of_version_1_are_read_and_written_alike() {
        let notes = [Note::new(2, Some(Pause { seconds: 6, group: "5d41402a".to_owned() })), Note::new(2, None)];
        let lines = Vec::from_iter(include_str!("../../../../tests/fixtures/sqs-notes-v1.jsonl").lines());
        assert_eq!(notes.each_ref().map(|note| note.encode().unwrap()), *lines);
        assert_eq!(Vec::from_iter(lines.into_iter().filter_map(Note::decode)), notes);
    }
}
