//! Chooses the names of the `let`s.

use std::collections::BTreeSet;

use carina_schema::snake;

use super::object::Object;

const LONGEST: usize = 48;
/// The language's own words, and the providers, with which a type's name begins.
const RESERVED: [&str; 27] = [
    "arguments",
    "attributes",
    "aws",
    "awscc",
    "backend",
    "directives",
    "else",
    "exports",
    "false",
    "fn",
    "for",
    "if",
    "import",
    "in",
    "input",
    "let",
    "moved",
    "output",
    "provider",
    "read",
    "remote_state",
    "removed",
    "require",
    "true",
    "upstream_state",
    "use",
    "wait",
];

pub struct Names(BTreeSet<String>);

impl Names {
    pub fn beside(bound: &BTreeSet<String>) -> Self {
        let functions = carina_lang::vocabulary::functions().map(|(name, _)| name);
        Self(RESERVED.into_iter().chain(functions).map(str::to_owned).chain(bound.iter().cloned()).collect())
    }

    /// `main`, then `main_subnet`, then `main_subnet_2`. One with no name of its own is called after `parent`.
    pub fn choose(&mut self, object: &Object, parent: Option<&str>) -> String {
        let noun = snake(object.ty.name.resource());
        let own = object.name.as_deref().or_else(|| object.ty.label_of(&object.attributes));
        let own = own.map(words).filter(|own| !own.is_empty());
        let with_noun = |stem: &str| if stem.ends_with(&noun) { stem.to_owned() } else { joined(stem, &noun) };
        let (first, second) = match (own, parent) {
            (Some(own), _) if own.starts_with(|c: char| c.is_ascii_digit()) => {
                (format!("{noun}_{own}"), format!("{noun}_{own}"))
            }
            (Some(own), _) => (own.clone(), with_noun(&own)),
            (None, Some(parent)) => (with_noun(parent), with_noun(parent)),
            (None, None) => (noun.clone(), noun.clone()),
        };
        let numbered = (2_usize..).map(|number| format!("{second}_{number}"));
        let name =
            [first, second.clone()].into_iter().chain(numbered).find(|name| !self.0.contains(name)).unwrap_or_default();
        self.0.insert(name.clone());
        name
    }
}

/// In snake case, and cut at a word.
fn words(text: &str) -> String {
    let words = snake(&text.replace(|c: char| !c.is_ascii_alphanumeric(), " "));
    match words.get(..=LONGEST) {
        None => words,
        Some(start) => start.rsplit_once('_').map_or(start, |(whole, _)| whole).to_owned(),
    }
}

/// `app_bucket` and `bucket_policy` make `app_bucket_policy`.
fn joined(stem: &str, noun: &str) -> String {
    let last = stem.rsplit('_').next().unwrap_or(stem);
    format!("{stem}_{}", noun.strip_prefix(&format!("{last}_")).unwrap_or(noun))
}
