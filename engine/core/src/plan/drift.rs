//! What has changed in AWS since the last apply, whatever the files say by now.

use carina_lang::Address;

use super::Change;

/// In each diff, `before` is what the last apply left and `after` is what AWS has.
#[derive(Clone, Debug, Default)]
pub struct Drift {
    pub vanished: Vec<Address>,
    /// Values that the files set.
    pub changed: Vec<Change>,
    /// Values that the files do not set and that matter for access. No apply undoes these.
    pub unset: Vec<Change>,
}

impl Drift {
    /// How many resources have drifted.
    pub fn count(&self) -> usize {
        self.addresses().len()
    }

    pub fn addresses(&self) -> std::collections::BTreeSet<&Address> {
        self.changed.iter().chain(&self.unset).map(|change| &change.address).chain(&self.vanished).collect()
    }

    pub fn changes_mut(&mut self) -> impl Iterator<Item = &mut Change> {
        self.changed.iter_mut().chain(&mut self.unset)
    }
}
