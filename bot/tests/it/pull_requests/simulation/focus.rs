//! What one seed dwells on. The hard cases take several steps on the same thing, which an even mixture seldom gives.

use carina_sandbox::Action;

use super::files::Item;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Focus {
    Anything,
    Networks,
    Exports,
    Replacing,
    Handovers,
    Leaving,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deed {
    Propose,
    Amend,
    AskToReplace,
    Approve,
    ApplyEarly,
    Merge,
    Confirm,
    Push,
    Drift,
}

impl Focus {
    pub fn of(seed: u64) -> Self {
        use Focus::*;
        [Anything, Networks, Exports, Replacing, Handovers, Leaving][seed as usize % 6]
    }

    pub fn includes(self, item: &Item) -> bool {
        match self {
            Self::Anything => true,
            Self::Leaving => matches!(item, Item::Lease | Item::Logs(_)),
            Self::Networks => matches!(item, Item::Network(_) | Item::Link(..)),
            Self::Exports => matches!(item, Item::Stamps(_)),
            Self::Replacing => matches!(item, Item::Logs(_) | Item::Stamps(_)),
            Self::Handovers => matches!(item, Item::Flag(_)),
        }
    }

    /// Each as often as it is likely.
    pub fn deeds(self) -> Vec<Deed> {
        let weights = [
            (Deed::Propose, 4),
            (Deed::Amend, 1),
            (Deed::AskToReplace, if self == Self::Replacing { 16 } else { 1 }),
            (Deed::Approve, 1),
            (Deed::ApplyEarly, if self == Self::Replacing { 4 } else { 2 }),
            (Deed::Merge, 14),
            (Deed::Confirm, 4),
            (Deed::Push, 1),
            (Deed::Drift, if self == Self::Exports { 4 } else { 1 }),
        ];
        weights.into_iter().flat_map(|(deed, weight)| std::iter::repeat_n(deed, weight)).collect()
    }

    pub fn failing_actions(self) -> &'static [Action] {
        match self {
            Self::Exports => &[Action::Update],
            Self::Networks => &[Action::Create, Action::Delete],
            _ => &[Action::Create, Action::Update, Action::Delete],
        }
    }
}
