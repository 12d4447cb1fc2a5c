//! What a resource is called in state, in plans and in state blocks.
//!
//! A name is a path through loops and module calls, such as `s[0].vpc`. Where the files give no name, a part ends in a
//! hash: `awscc_ec2_vpc_c0b8d6b9` for a resource, and `network_5f0e6d3c9b8a7f10.vpc` inside a module call. These forms
//! are Carina's and are stored, so only this module takes one apart.

use std::fmt;

use carina_schema::TypeName;
use serde::{Deserialize, Serialize};

use crate::is_plain_key;

const CALL_HASH_DIGITS: usize = 16;

/// What state knows a resource by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    #[serde(rename = "type")]
    pub ty: TypeName,
    pub name: ResourceName,
}

impl Address {
    /// The same type under another name.
    pub fn with_name(&self, name: ResourceName) -> Self {
        Self { ty: self.ty.clone(), name }
    }

    /// Whether a person who typed `text` means this address, by its name or by its type and name.
    pub fn is_called(&self, text: &str) -> bool {
        let after_type = text.strip_prefix(&self.ty.to_string()).and_then(|rest| rest.strip_prefix([' ', '.']));
        let name = after_type.unwrap_or(text).trim();
        let unquoted = name.strip_prefix('\'').and_then(|name| name.strip_suffix('\''));
        name == self.name.as_str() || unquoted == Some(self.name.as_str())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ResourceName(String);

/// A module call with no `let`, as it stands in the name of a resource inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AnonymousCall<'a> {
    /// The name up to the hash: `outer.network_`.
    pub stem: &'a str,
    /// The SimHash of the call's arguments.
    pub hash: u64,
    rest: &'a str,
}

impl AnonymousCall<'_> {
    /// The call's own name, in full.
    pub(crate) fn instance(&self) -> String {
        format!("{}{:016x}", self.stem, self.hash)
    }

    /// The resource's name if the call had another hash.
    pub fn name_with(&self, hash: u64) -> ResourceName {
        ResourceName(format!("{}{hash:016x}{}", self.stem, self.rest))
    }
}

impl ResourceName {
    /// Carina may store `loop["key"]`. That is `loop.key`, or `loop['the-key']` if the key is not plain.
    pub fn from_stored(name: &str) -> Self {
        let brackets = [("[\"", "\"]"), ("['", "']")];
        Self(match brackets.into_iter().find_map(|(open, close)| name.strip_suffix(close)?.rsplit_once(open)) {
            Some((base, key)) if is_plain_key(key) => format!("{base}.{key}"),
            Some((base, key)) => format!("{base}['{key}']"),
            None => name.to_owned(),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The loops and module calls around it: `s[0]` of `s[0].vpc`.
    pub fn scope(&self) -> &str {
        self.0[..self.0.len() - self.last_segment().len()].trim_end_matches('.')
    }

    /// `vpc` of `s[0].vpc`. A dot inside a loop's key does not start a segment.
    pub fn last_segment(&self) -> &str {
        let name = self.as_str();
        let before_key = if name.ends_with(']') { name.rfind('[').unwrap_or_default() } else { name.len() };
        name[..before_key].rfind('.').map_or(name, |dot| &name[dot + 1..])
    }

    /// What follows the outermost name: `[0].vpc` of `s[0].vpc`.
    pub fn below_root(&self) -> Option<&str> {
        self.0.find(['[', '.']).map(|start| &self.0[start..])
    }

    /// Whether it is an instance of the loop `owner`, or lies inside one. A loop inside a loop of unknown size has
    /// `[*]` in its name, which stands for any instance.
    pub fn is_instance_of(&self, owner: &str) -> bool {
        let mut pieces = owner.split("[*]");
        let first = pieces.next().and_then(|first| self.0.strip_prefix(first));
        let rest = first.and_then(|rest| pieces.try_fold(rest, |rest, piece| after_key(rest)?.strip_prefix(piece)));
        rest.or_else(|| self.0.strip_prefix(owner)).is_some_and(|rest| rest.starts_with(['[', '.']))
    }

    /// The name itself, and then the name of each loop and module call around it, innermost first.
    pub fn and_owners(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.as_str()).chain(self.0.rmatch_indices(['[', '.']).map(|(end, _)| &self.0[..end]))
    }

    /// Whether it is `owner` or lies below it.
    pub fn is_within(&self, owner: &Self) -> bool {
        self.rest_after(owner).is_some()
    }

    /// What it is called once `from` is called `to`. `None` if it does not lie within `from`.
    pub fn rebased(&self, from: &Self, to: &Self) -> Option<Self> {
        Some(Self(format!("{to}{}", self.rest_after(from)?)))
    }

    fn rest_after(&self, owner: &Self) -> Option<&str> {
        self.0.strip_prefix(&owner.0).filter(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
    }

    /// Whether it lies in a `for`, an `if` or a module call that has no `let`.
    pub fn has_generated_scope(&self) -> bool {
        let is_anonymous_call = |segment: &str| {
            segment.rsplit_once('_').is_some_and(|(_, digits)| digits.len() == CALL_HASH_DIGITS && is_hex(digits))
        };
        self.0.split('.').any(|segment| segment.starts_with('_')) || self.scope().split('.').any(is_anonymous_call)
    }

    /// What comes before the hash, if it ends in one as the name of an anonymous resource does.
    pub fn stem_before_hash(&self) -> Option<&str> {
        let (stem, digits) = self.0.rsplit_once('_')?;
        (matches!(digits.len(), 8 | 16) && is_hex(digits)).then_some(stem)
    }

    /// An anonymous name with its hash counted up by one.
    pub fn next(&self) -> Self {
        let (stem, digits) = self.0.rsplit_once('_').unwrap_or((&self.0, ""));
        Self(match u64::from_str_radix(digits, 16) {
            Ok(hash) => format!("{stem}_{:0width$x}", hash.wrapping_add(1), width = digits.len()),
            Err(_) => format!("{self}_00000000"),
        })
    }

    /// The calls around it that end in a hash, outermost first.
    pub fn anonymous_calls(&self) -> impl Iterator<Item = AnonymousCall<'_>> {
        self.0.match_indices('.').filter_map(|(dot, _)| self.call_ending_at(dot))
    }

    /// The call that stands where `call` does in another name. A hash has a fixed length, so the calls further out may
    /// have other hashes.
    pub fn call_in_place_of(&self, call: &AnonymousCall<'_>) -> Option<AnonymousCall<'_>> {
        self.call_ending_at(call.stem.len() + CALL_HASH_DIGITS)
    }

    /// The same for a call by its full name, such as `outer.network_5f0e6d3c9b8a7f10`.
    pub fn call_in_place_of_instance(&self, instance: &str) -> Option<AnonymousCall<'_>> {
        self.call_ending_at(instance.len())
    }

    fn call_ending_at(&self, end: usize) -> Option<AnonymousCall<'_>> {
        let start = end.checked_sub(CALL_HASH_DIGITS)?;
        let digits = self.0.get(start..end).filter(|digits| is_hex(digits))?;
        Some(AnonymousCall {
            stem: &self.0[..start],
            hash: u64::from_str_radix(digits, 16).ok()?,
            rest: &self.0[end..],
        })
    }
}

/// What follows the `[0]`, `.key` or `['the-key']` that `rest` starts with.
fn after_key(rest: &str) -> Option<&str> {
    match rest.strip_prefix('.') {
        Some(key) => Some(key.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_')),
        None if rest.starts_with("['") => Some(rest.split_once("']")?.1),
        None => Some(rest.strip_prefix('[')?.split_once(']')?.1),
    }
}

fn is_hex(digits: &str) -> bool {
    digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<String> for ResourceName {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl From<&str> for ResourceName {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl PartialEq<&str> for ResourceName {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_its_scope_and_its_last_segment() {
        for (name, scope, last) in
            [("web", "", "web"), ("s[0].vpc", "s[0]", "vpc"), ("net.zones['a.b']", "net", "zones['a.b']")]
        {
            let name = ResourceName::from(name);
            assert_eq!((name.scope(), name.last_segment()), (scope, last));
        }
    }

    #[test]
    fn a_star_in_a_loops_name_is_any_instance() {
        for name in ["s[0].inner[1]", "s.blue.inner.a", "s['a.b'].inner[0].vpc", "s[*].inner[*]"] {
            assert!(ResourceName::from(name).is_instance_of("s[*].inner"), "{name}");
        }
        for name in ["s[0].inner", "s[0].other[1]", "st[0].inner[1]", "s[0].m.inner[1]"] {
            assert!(!ResourceName::from(name).is_instance_of("s[*].inner"), "{name}");
        }
    }

    #[test]
    fn a_call_is_renamed_without_touching_the_others() {
        let name = ResourceName::from("a_00000000000000ff.b_0000000000000001.vpc");
        let calls: Vec<_> = name.anonymous_calls().collect();
        assert_eq!(Vec::from_iter(calls.iter().map(|call| call.hash)), [255, 1]);
        assert_eq!(calls[1].name_with(2), "a_00000000000000ff.b_0000000000000002.vpc");
        assert!(name.has_generated_scope() && !ResourceName::from("net.vpc_0000000000000001").has_generated_scope());
    }
}
