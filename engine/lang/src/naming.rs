//! The names under which state knows what a configuration declares.

use crate::{Alias, is_plain_key};

/// A full name, in each of the ways that some version of Carina spells it.
#[derive(Clone, Default)]
pub(crate) struct StateName {
    /// What a new row is called: `s[0].vpc`.
    pub current: String,
    /// With a list's instances keyed by value: `s.dev.vpc`.
    by_value: String,
    /// With each key in double quotes: `s["blue"].vpc`.
    quoted: String,
    /// With `_` after a module's instance: `billing_group`.
    flat: String,
}

impl StateName {
    /// A binding of the module instance that this names. The root's name is empty.
    pub fn binding(&self, name: &str) -> StateName {
        if self.current.is_empty() {
            return self.followed_by([name; 4]);
        }
        let dotted = format!(".{name}");
        self.followed_by([&dotted, &dotted, &dotted, &format!("_{name}")])
    }

    /// An instance of this loop over a list.
    pub fn element(&self, index: usize, value: Option<&str>) -> StateName {
        let indexed = format!("[{index}]");
        self.followed_by([&indexed, &value.map_or_else(|| indexed.clone(), key_suffix), &indexed, &indexed])
    }

    /// An instance of this loop over a map.
    pub fn entry(&self, key: &str) -> StateName {
        let (keyed, quoted) = (key_suffix(key), format!("[\"{key}\"]"));
        self.followed_by([&keyed, &keyed, &quoted, &quoted])
    }

    /// What stands in for all instances of this loop.
    pub fn template(&self) -> StateName {
        self.followed_by(["[*]"; 4])
    }

    fn followed_by(&self, [current, by_value, quoted, flat]: [&str; 4]) -> StateName {
        StateName {
            current: [&self.current, current].concat(),
            by_value: [&self.by_value, by_value].concat(),
            quoted: [&self.quoted, quoted].concat(),
            flat: [&self.flat, flat].concat(),
        }
    }

    pub fn aliases(&self) -> Vec<Alias> {
        let other = |name: &String| (*name != self.current).then(|| name.clone());
        let older = [&self.quoted, &self.flat].into_iter().filter_map(other).map(|name| Alias::Older(name.into()));
        let mut aliases: Vec<Alias> =
            other(&self.by_value).map(|name| Alias::ByValue(name.into())).into_iter().chain(older).collect();
        aliases.dedup();
        aliases
    }

    pub fn bytes(&self) -> usize {
        self.current.len() + self.by_value.len() + self.quoted.len() + self.flat.len()
    }
}

fn key_suffix(key: &str) -> String {
    if is_plain_key(key) { format!(".{key}") } else { format!("['{key}']") }
}

/// A name in a state block, with its final `["k"]`, `['k']` or `[k]` spelt as a loop spells it, and any other `['k']`.
/// Further in, `["k"]` stays, since older states have it there.
pub(crate) fn normalised(name: &str) -> String {
    let mut pieces = name.split("['");
    let first = pieces.next().unwrap_or_default().to_owned();
    let name = &pieces.fold(first, |name, piece| match piece.split_once("']") {
        Some((key, rest)) => name + &key_suffix(key) + rest,
        None => name + "['" + piece,
    });
    let quoted = |open: &str, close: &str| name.strip_suffix(close)?.rsplit_once(open);
    let bare = || quoted("[", "]").filter(|(_, key)| !key.bytes().all(|byte| byte.is_ascii_digit()));
    match quoted("[\"", "\"]").or_else(|| quoted("['", "']")).or_else(bare) {
        Some((base, key)) => format!("{base}{}", key_suffix(key)),
        None => name.to_owned(),
    }
}
