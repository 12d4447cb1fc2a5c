//! Finds a secret where the cloud repeats it, as when an error message quotes the password that it refuses.
//!
//! AWS seldom quotes a value as it was sent. It picks one ARN out of a policy, cuts a long text short, folds its case or
//! escapes it. So a message is searched for the secrets that the value was built from, and for any long piece of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use carina_lang::{Config, Fields, Value};
use carina_schema::Data;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const MASK: &str = "(secret)";
/// A shorter secret turns up inside unrelated values by chance.
const SHORTEST_ECHO: usize = 6;
/// A shorter piece of a secret is as likely to be a word of the message.
const SHORTEST_PIECE: usize = 8;
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn collect_secrets(value: &Value, found: &mut Vec<Data>) {
    match value {
        Value::Secret(_) => found.extend(value.expose().ok()),
        Value::List(items) => items.iter().for_each(|item| collect_secrets(item, found)),
        Value::Map(fields) => fields.values().for_each(|field| collect_secrets(field, found)),
        _ => {}
    }
}

/// The texts of some secrets, to find wherever the cloud repeats them.
#[derive(Default)]
pub(crate) struct Redactor {
    /// Those that one resource holds.
    own: Vec<String>,
    /// Those of the whole configuration, before anything was built from them.
    origins: Arc<[Value]>,
}

impl Redactor {
    pub fn of<'a>(config: &Config, all: impl IntoIterator<Item = &'a Fields>) -> Self {
        Self { origins: Arc::clone(&config.secrets), ..Self::of_values(all) }
    }

    /// Also finds secrets that were read from the cloud, and each value in those that are JSON.
    pub fn knowing(self, read: &[Value]) -> Self {
        if read.is_empty() {
            return self;
        }
        let documents =
            secret_texts(read.iter()).into_iter().filter_map(|text| serde_json::from_str::<Data>(&text).ok());
        let parts = documents.map(|document| Value::secret(Value::from(&document)));
        Self { origins: self.origins.iter().chain(read).cloned().chain(parts).collect(), ..self }
    }

    pub(super) fn of_values<'a>(all: impl IntoIterator<Item = &'a Fields>) -> Self {
        Self { own: secret_texts(all.into_iter().flat_map(Fields::values)), origins: Arc::default() }
    }

    pub fn redact(&self, message: &str) -> String {
        let mut search = Search::new(message);
        for text in &self.own {
            search.hide(text);
            // The keys of a document are words such as `Principal`, without which the message could not be understood.
            match serde_json::from_str(text) {
                Ok(document @ (Data::Map(_) | Data::List(_))) => {
                    leaves(vec![document]).iter().for_each(|leaf| search.hide_pieces(leaf));
                }
                _ => search.hide_pieces(text),
            }
        }
        let own: Vec<String> = self.own.iter().flat_map(|text| spellings(text)).collect();
        let is_built_in = |origin: &str| spellings(origin).any(|part| own.iter().any(|text| text.contains(&part)));
        for origin in HashSet::<String>::from_iter(secret_texts(self.origins.iter())) {
            if origin.len() >= SHORTEST_ECHO || is_built_in(&origin) {
                search.hide(&origin);
            }
        }
        search.finish()
    }

    pub(super) fn occur_in(&self, data: &Data) -> bool {
        let repeats = |text: &str| self.own.iter().any(|secret| secret.len() >= SHORTEST_ECHO && text.contains(secret));
        data.as_str().is_some_and(repeats)
    }
}

fn secret_texts<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let mut secrets = Vec::new();
    values.for_each(|value| collect_secrets(value, &mut secrets));
    leaves(secrets)
}

fn leaves(mut pending: Vec<Data>) -> Vec<String> {
    let mut texts = Vec::new();
    while let Some(data) = pending.pop() {
        match data {
            Data::List(items) => pending.extend(items),
            Data::Map(fields) => pending.extend(fields.into_values()),
            Data::Bool(_) => {}
            scalar => texts.extend(scalar.scalar_text().filter(|text| !text.is_empty())),
        }
    }
    texts
}

/// As it is, in a JSON string and in a URL, each in lower case.
fn spellings(text: &str) -> impl Iterator<Item = String> {
    let quoted = Data::from(text).to_json().to_string();
    let in_url = utf8_percent_encode(text, ESCAPED_IN_URLS).to_string();
    [text.to_owned(), quoted[1..quoted.len() - 1].to_owned(), in_url].into_iter().map(|one| one.to_ascii_lowercase())
}

/// Marks bytes and masks them at the end, so that secrets which overlap leave nothing between them.
struct Search<'a> {
    message: &'a str,
    folded: String,
    /// Where each piece of `folded` starts.
    pieces: HashMap<Vec<u8>, Vec<usize>>,
    is_hidden: Vec<bool>,
}

impl<'a> Search<'a> {
    fn new(message: &'a str) -> Self {
        let folded = message.to_ascii_lowercase();
        let mut pieces: HashMap<_, Vec<_>> = HashMap::new();
        for (start, piece) in folded.as_bytes().windows(SHORTEST_PIECE).enumerate() {
            pieces.entry(piece.to_vec()).or_default().push(start);
        }
        Self { message, folded, pieces, is_hidden: vec![false; message.len()] }
    }

    fn hide(&mut self, secret: &str) {
        for spelling in spellings(secret) {
            for (start, _) in self.folded.match_indices(&spelling) {
                self.is_hidden[start..start + spelling.len()].fill(true);
            }
        }
    }

    fn hide_pieces(&mut self, secret: &str) {
        for spelling in spellings(secret) {
            for piece in spelling.as_bytes().windows(SHORTEST_PIECE) {
                for start in self.pieces.remove(piece).into_iter().flatten() {
                    self.is_hidden[start..start + SHORTEST_PIECE].fill(true);
                }
            }
        }
    }

    fn finish(self) -> String {
        let (mut shown, mut was_hidden) = (String::new(), false);
        for (start, character) in self.message.char_indices() {
            let is_hidden = self.is_hidden[start..start + character.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => shown.push(character),
                (true, false) => shown.push_str(MASK),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(sent: &str, origin: &str, message: &str) -> String {
        let secret = |text: &str| Value::secret(Value::String(text.to_owned()));
        Redactor { own: vec![sent.to_owned()], origins: [secret(origin)].into() }.redact(message)
    }

    #[test]
    fn a_short_value_of_a_secret_that_was_read_is_masked_by_itself() {
        let secret = |text: &str| Value::secret(Value::String(text.to_owned()));
        let sent = Fields::from([("url".to_owned(), secret("pg://app:Zq9x@db"))]);
        let redactor = Redactor::of_values([&sent]).knowing(&[secret(r#"{"password":"Zq9x"}"#)]);
        assert_eq!(redactor.redact("the password Zq9x is too short"), "the password (secret) is too short");
    }

    #[test]
    fn a_secret_is_masked_however_the_message_quotes_what_it_was_built_into() {
        let policy = r#"{"Principal":{"AWS":"arn:aws:iam::1:role/Zq9-x"}}"#;
        for (sent, origin, message, shown) in [
            (policy, "Zq9", "Invalid principal near Zq9.", "Invalid principal near (secret)."),
            (policy, "Zq9", "no arn:aws:iam::1:role/Zq9-x here", "no (secret) here"),
            ("pg://app:p@ss/1@db", "p@ss/1", "bad: p%40ss%2F1", "bad: (secret)"),
            ("key=a\"b\\c", "a\"b\\c", r#"bad: a\"b\\c"#, "bad: (secret)"),
            ("Bearer OpalHushHush42", "OpalHushHush42", "got 'opalhushh...'", "got '(secret)...'"),
            ("ünï-çödé-ünï", "ünï-çödé-ünï", "ä 'çödé-ün' ö", "ä '(secret)' ö"),
            ("its own", "of-another", "in use by of-another", "in use by (secret)"),
            ("its own", "use", "in use by another", "in use by another"),
        ] {
            assert_eq!(redacted(sent, origin, message), shown);
        }
    }
}
