//! Tells apart the module calls with no `let` that hash to one name.
//!
//! Such a call is named by a SimHash of its arguments, so two that share twenty and differ in one may well get the same.
//! If their resources then clash, the configuration is evaluated again, and all of those calls take their exact hashes.
//! None keeps the usual name, since the order of the files would then decide which one gets its rows.

use hashbrown::{HashMap, HashSet};

use super::scope::Site;
use crate::hashing::HashedName;
use crate::{ResourceName, Span};

#[derive(Default)]
pub(crate) struct CallNames {
    /// The usual names, in full, that no call may take.
    crowded: HashSet<String>,
    /// By full name: the calls that have it in this evaluation.
    calls: HashMap<String, Vec<Call>>,
    is_outdated: bool,
}

struct Call {
    exact: String,
    span: Span,
}

impl CallNames {
    /// The site of a call at `span` that is declared in `site`.
    pub(super) fn choose(&mut self, site: &Site, name: HashedName, span: &Span) -> Site {
        let usual = site.name.binding(&name.usual);
        let chosen = if self.crowded.contains(&usual.current) { site.name.binding(&name.exact) } else { usual };
        self.calls.entry(chosen.current.clone()).or_default().push(Call { exact: name.exact, span: span.clone() });
        site.named(chosen)
    }

    /// Notes that two declarations are both called `name`. If two calls around them share a name, gives their places.
    pub(super) fn note_clash(&mut self, name: &ResourceName) -> Option<(Span, Span)> {
        let mut around = name.anonymous_calls().filter_map(|call| self.calls.get_key_value(&call.instance()));
        let (instance, calls) = around.find(|(_, calls)| calls.len() > 1)?;
        if calls.iter().any(|call| call.exact != calls[0].exact) {
            self.is_outdated |= self.crowded.insert(instance.clone());
        }
        Some((calls[0].span.clone(), calls[1].span.clone()))
    }

    /// Whether another evaluation would name some calls otherwise. It forgets those of the last one.
    pub fn start_over(&mut self) -> bool {
        self.calls.clear();
        std::mem::take(&mut self.is_outdated)
    }
}
