//! Puts each change before the approver once more, as it is about to be sent.
//!
//! A plan may be approved while a rule's range is unknown, since another resource gives it. Only now does it show that
//! the range is `0.0.0.0/0`.

use std::collections::HashMap;

use carina_lang::{Address, Fields, Step};

use super::{Approver, Outcome};
use crate::plan::{Change, Plan};
use crate::secrets::Digests;

pub(super) struct LastWord<'a> {
    approver: &'a dyn Approver,
    digests: &'a Digests,
    /// Those of declared resources. An address can also have the delete of a deposed object.
    changes: HashMap<&'a Address, &'a Change>,
}

impl<'a> LastWord<'a> {
    pub fn new(approver: &'a dyn Approver, digests: &'a Digests, plan: &'a Plan) -> Self {
        let declared = plan.changes.iter().filter(|change| change.after.is_some());
        Self { approver, digests, changes: declared.map(|change| (&change.address, change)).collect() }
    }

    pub async fn ask(&self, address: &Address, desired: &Fields) -> Result<(), Outcome> {
        let Some(planned) = self.changes.get(address) else { return Ok(()) };
        let answer = self.approver.approve_request(&self.filled_in(planned, desired)).await;
        answer.map_err(|error| Outcome::Failed { error, help: None })
    }

    fn filled_in(&self, planned: &Change, desired: &Fields) -> Change {
        let mut change = planned.clone();
        let (hasher, after) = (self.digests.for_row(&planned.address), change.after.get_or_insert_default());
        // An attribute that was not known can turn out to be absent.
        after.retain(|name, value| {
            if value.unknowns().is_empty() {
                return true;
            }
            desired.get(name).map(|now| *value = hasher.show(name, now)).is_some()
        });
        for diff in &mut change.diffs {
            if let [Step::Key(name), rest @ ..] = diff.path.0.as_slice()
                && diff.after.as_ref().is_some_and(|value| !value.unknowns().is_empty())
            {
                diff.after = after.get(name).and_then(|value| value.at(rest)).cloned();
            }
        }
        change
    }
}
