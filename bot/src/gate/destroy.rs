//! Which deletes wait for `--allow-destroy`: those of a type that holds data, and all of a stack that is removed.

use carina_core::plan::{Change, Plan};
use carina_lang::Address;
use carina_schema::TypeName;

use crate::repo::Settings;

pub fn holds_data(ty: &TypeName, settings: &Settings) -> bool {
    settings.holds_data(ty, ty.holds_data())
}

/// A type holds data if any of `settings` says so.
pub(super) fn protected_deletes(plan: &Plan, removes_stack: bool, settings: &[Settings]) -> Vec<Address> {
    let is_protected =
        |change: &Change| removes_stack || settings.iter().any(|settings| holds_data(&change.address.ty, settings));
    let deletes = plan.changes.iter().filter(|change| change.destroys() && is_protected(change));
    deletes.map(|change| change.address.clone()).collect()
}
