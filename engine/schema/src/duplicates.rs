//! Values that AWS returns under two names, and takes under only one.

use crate::{Data, Duplicate};

impl Duplicate {
    /// Takes out of `after` the one that only AWS's read, `before`, put there.
    pub(crate) fn remove_from(&self, after: &mut Data, before: &Data) {
        let mut read = Vec::new();
        self.find_pairs(before, &mut read);
        if !read.is_empty() {
            self.remove_leftovers(after, &read);
        }
    }

    fn find_pairs<'a>(&self, data: &'a Data, pairs: &mut Vec<(&'a Data, &'a Data)>) {
        match data {
            Data::List(items) => items.iter().for_each(|item| self.find_pairs(item, pairs)),
            Data::Map(entries) => {
                pairs.extend(entries.get(&self.field).zip(entries.get(&self.copy)));
                entries.values().for_each(|entry| self.find_pairs(entry, pairs));
            }
            _ => {}
        }
    }

    /// Elements of lists move, so a pair is known by its values and not by its place.
    fn remove_leftovers(&self, data: &mut Data, read: &[(&Data, &Data)]) {
        match data {
            Data::List(items) => items.iter_mut().for_each(|item| self.remove_leftovers(item, read)),
            Data::Map(entries) => {
                if let Some(name) = self.leftover(entries.get(&self.field), entries.get(&self.copy), read) {
                    entries.remove(name);
                }
                entries.values_mut().for_each(|entry| self.remove_leftovers(entry, read));
            }
            _ => {}
        }
    }

    fn leftover(&self, field: Option<&Data>, copy: Option<&Data>, read: &[(&Data, &Data)]) -> Option<&str> {
        // Bytes that are not text survive only in the encoded copy.
        let is_garbled = |data: &Data| data.as_str().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER));
        match (field, copy) {
            (Some(field), Some(copy)) if read.contains(&(field, copy)) && is_garbled(field) => Some(&self.field),
            (Some(_), Some(copy)) if read.iter().any(|pair| pair.1 == copy) => Some(&self.copy),
            (Some(field), Some(_)) if read.iter().any(|pair| pair.0 == field) => Some(&self.field),
            // The one that was written is being removed, and its echo would keep it in force.
            (None, Some(copy)) if read.contains(&(copy, copy)) => Some(&self.copy),
            (Some(field), None) if read.contains(&(field, field)) => Some(&self.field),
            _ => None,
        }
    }
}
