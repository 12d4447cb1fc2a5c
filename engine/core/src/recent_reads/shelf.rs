//! Holds reads up to an age and a size. The oldest go first.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use carina_schema::{Attributes, Data};

use crate::moment::Moment;

/// A slot with its key, and one node of a map. These are estimates on the high side.
const BYTES_OF_SLOT: usize = 1024;
const BYTES_OF_MAP: usize = 768;
const BYTES_OF_VALUE: usize = 128;

pub(super) struct Shelf<Key> {
    longest_kept: Duration,
    most_bytes: usize,
    /// With each one's size.
    slots: HashMap<Arc<Key>, (Arc<Slot>, usize)>,
    by_age: VecDeque<Arc<Key>>,
    bytes: usize,
}

/// It is made before its read is sent. So a read that was under way when it was forgotten is not kept.
pub(super) struct Slot {
    pub asked: Moment,
    pub attributes: tokio::sync::Mutex<Option<Arc<Attributes>>>,
}

impl<Key: Eq + Hash> Shelf<Key> {
    pub fn new(longest_kept: Duration, most_bytes: usize) -> Self {
        Self { longest_kept, most_bytes, slots: HashMap::new(), by_age: VecDeque::new(), bytes: 0 }
    }

    pub fn slot(&mut self, key: &Arc<Key>) -> Arc<Slot> {
        self.trim();
        let (slot, _) = self.slots.entry(Arc::clone(key)).or_insert_with(|| {
            self.by_age.push_back(Arc::clone(key));
            self.bytes += BYTES_OF_SLOT;
            (Arc::new(Slot { asked: Moment::now(), attributes: Default::default() }), BYTES_OF_SLOT)
        });
        Arc::clone(slot)
    }

    /// For a slot that has been filled.
    pub fn weigh(&mut self, key: &Key, slot: &Arc<Slot>, attributes: &Attributes) {
        if let Some((_, bytes)) = self.slots.get_mut(key).filter(|(held, _)| Arc::ptr_eq(held, slot)) {
            let more = size_of_map(attributes);
            *bytes += more;
            self.bytes += more;
            self.trim();
        }
    }

    pub fn forget(&mut self, is_meant: impl Fn(&Key) -> bool) {
        self.by_age.retain(|key| !is_meant(key));
        self.bytes -= self.slots.extract_if(|key, _| is_meant(key)).map(|(_, (_, bytes))| bytes).sum::<usize>();
    }

    pub fn trim(&mut self) {
        while let Some(oldest) = self.by_age.pop_front_if(|key| {
            self.bytes > self.most_bytes || self.slots[&*key].0.asked.elapsed() >= self.longest_kept
        }) {
            self.bytes -= self.slots.remove(&oldest).map_or(0, |(_, bytes)| bytes);
        }
    }
}

fn size_of_map(fields: &Attributes) -> usize {
    BYTES_OF_MAP + fields.iter().map(|(name, value)| name.len() + size_of(value)).sum::<usize>()
}

fn size_of(data: &Data) -> usize {
    let held = match data {
        Data::String(text) => text.len(),
        Data::List(items) => items.iter().map(size_of).sum(),
        Data::Map(fields) => size_of_map(fields),
        Data::Bool(_) | Data::Int(_) | Data::Float(_) => 0,
    };
    BYTES_OF_VALUE + held
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(shelf: &mut Shelf<u32>, key: u32, slot: &Arc<Slot>) {
        shelf.weigh(&key, slot, &Attributes::from([("policy".to_owned(), "x".repeat(100_000).into())]));
    }

    #[test]
    fn the_oldest_make_room() {
        let mut shelf = Shelf::new(Duration::MAX, 350_000);
        for key in 0..10 {
            let slot = shelf.slot(&Arc::new(key));
            fill(&mut shelf, key, &slot);
        }
        assert_eq!(Vec::from_iter(shelf.by_age.iter().map(|key| **key)), [7, 8, 9]);
        shelf.forget(|_| true);
        assert_eq!((shelf.bytes, shelf.slots.len()), (0, 0));
    }

    #[test]
    fn a_read_that_was_under_way_when_it_was_forgotten_is_not_kept() {
        let mut shelf = Shelf::new(Duration::MAX, usize::MAX);
        let earlier = shelf.slot(&Arc::new(1));
        shelf.forget(|_| true);
        let later = shelf.slot(&Arc::new(1));
        fill(&mut shelf, 1, &earlier);
        assert!(!Arc::ptr_eq(&earlier, &later) && shelf.bytes == BYTES_OF_SLOT);
    }
}
