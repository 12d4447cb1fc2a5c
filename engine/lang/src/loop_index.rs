//! Finds the loops that a name is an instance of, without trying each loop.

use hashbrown::HashMap;

use crate::ResourceName;

/// Something for each loop, by the part of the loop's name before any `[*]`. An instance's name starts with that.
pub struct LoopIndex<'a, T>(HashMap<&'a str, Vec<(&'a str, T)>>);

impl<'a, T> FromIterator<(&'a str, T)> for LoopIndex<'a, T> {
    fn from_iter<I: IntoIterator<Item = (&'a str, T)>>(loops: I) -> Self {
        let mut by_start: HashMap<_, Vec<_>> = HashMap::new();
        for (name, item) in loops {
            by_start.entry(name.split_once("[*]").map_or(name, |(start, _)| start)).or_default().push((name, item));
        }
        Self(by_start)
    }
}

impl<T> LoopIndex<'_, T> {
    /// What is held for each loop of which [`ResourceName::is_instance_of`] is true.
    pub fn around<'s>(&'s self, name: &'s ResourceName) -> impl Iterator<Item = &'s T> {
        self.candidates(name).filter(|(owner, _)| name.is_instance_of(owner)).map(|(_, item)| item)
    }

    fn candidates<'s>(&'s self, name: &'s ResourceName) -> impl Iterator<Item = &'s (&'s str, T)> {
        let owners = (!self.0.is_empty()).then(|| name.and_owners()).into_iter().flatten();
        owners.filter_map(|start| self.0.get(start)).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_trying_each_loop_would() {
        let loops = ["s", "st", "s[*].inner", "s[0].inner", "m.s", "s['a.b'].inner", "s[*].inner[*].deep"];
        let index = LoopIndex::from_iter(loops.map(|name| (name, name)));
        for name in ["s", "s[0]", "s[0].inner[1]", "s.a.inner.b.deep[2]", "s['a.b'].inner[0]", "s[*].inner[*]", "m.s.k"]
        {
            let name = ResourceName::from(name);
            let mut found = Vec::from_iter(index.around(&name).copied());
            found.sort_by_key(|found| loops.iter().position(|one| one == found));
            assert_eq!(found, Vec::from_iter(loops.into_iter().filter(|one| name.is_instance_of(one))), "{name}");
        }
    }

    #[test]
    fn one_loop_of_thousands_is_tried() {
        let names = Vec::from_iter((0..4000).map(|number| format!("l{number}")));
        let index = LoopIndex::from_iter(names.iter().map(|name| (name.as_str(), ())));
        assert_eq!(index.candidates(&"l7[*].part".into()).count(), 1);
    }
}
