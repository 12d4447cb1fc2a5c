//! Earlier answers, with which a read is made conditional. A 304 does not count against the rate limit.
//!
//! Nothing is ever answered from here without asking GitHub.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::response::{PAGE_SIZE, Response};

/// For each of two generations.
const MOST_BYTES: usize = 8 << 20;
/// Stands for an answer's headers.
const OVERHEAD: usize = 2048;

/// No token gets what another was told.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Question([u8; 32]);

#[derive(Default)]
pub(super) struct EarlierAnswers(Mutex<Generations>);

/// When `newer` is full, what has not been asked for since the last time is forgotten.
#[derive(Default)]
struct Generations {
    newer: HashMap<Question, Arc<Response>>,
    older: HashMap<Question, Arc<Response>>,
    bytes: usize,
}

impl Question {
    pub fn new(token: &SecretString, path: &str) -> Self {
        Self(Sha256::new().chain_update(token.expose_secret()).chain_update(" ").chain_update(path).finalize().into())
    }
}

impl EarlierAnswers {
    pub fn get(&self, question: Question) -> Option<Arc<Response>> {
        let all = self.0.lock();
        all.newer.get(&question).or(all.older.get(&question)).cloned()
    }

    pub fn keep(&self, question: Question, answer: &Arc<Response>) {
        let size = |answer: &Response| answer.body.len() + OVERHEAD;
        if answer.header("etag").is_none() || size(answer) > MOST_BYTES || may_gain_a_page(answer) {
            return;
        }
        let mut all = self.0.lock();
        all.bytes -= all.newer.remove(&question).map_or(0, |old| size(&old));
        if all.bytes + size(answer) > MOST_BYTES {
            (all.older, all.bytes) = (std::mem::take(&mut all.newer), 0);
        }
        all.bytes += size(answer);
        all.newer.insert(question, Arc::clone(answer));
    }
}

/// A last page that is full stays the same when the list grows, and its old headers would hide the next page.
fn may_gain_a_page(answer: &Response) -> bool {
    !answer.header("link").is_some_and(|link| link.contains("rel=\"next\""))
        && serde_json::from_str::<Vec<IgnoredAny>>(&answer.body).is_ok_and(|items| items.len() >= PAGE_SIZE)
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, StatusCode, header};

    use super::*;

    #[test]
    fn memory_is_bounded_and_what_is_in_use_stays() {
        let headers = HeaderMap::from_iter([(header::ETAG, "\"1\"".parse().unwrap())]);
        let answer = Arc::new(Response { status: StatusCode::OK, headers, body: "x".repeat(1 << 20) });
        let (earlier, question) =
            (EarlierAnswers::default(), |path: usize| Question::new(&"t".into(), &path.to_string()));
        for path in 1..100 {
            earlier.keep(question(0), &answer);
            earlier.keep(question(path), &answer);
        }
        assert!((0..100).filter(|path| earlier.get(question(*path)).is_some()).count() < 16);
        assert!(earlier.get(question(0)).is_some() && earlier.get(Question::new(&"other".into(), "0")).is_none());
    }
}
