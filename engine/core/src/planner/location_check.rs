//! Whether a resource that was not found is gone, or was looked for in the wrong place. Our rows say where they
//! are. Carina's do not, but their values may.

use carina_lang::{Address, Diagnostic};
use carina_schema::{ResourceType, Whereabouts};

use crate::context::WRONG_TARGET;
use crate::digest::holds_digest;
use crate::plan::AccountRegion;
use crate::state::ResourceState;

/// Whether `target` is certainly where the resource was.
pub(crate) fn was_in(schema: &ResourceType, row: &ResourceState, target: &AccountRegion) -> bool {
    matches!(doubt(schema, row, target), UncertainLocation::None)
}

/// An error if the resource is elsewhere, and a warning if it may be.
pub(super) fn doubt_vanishing(
    address: &Address,
    schema: &ResourceType,
    row: &ResourceState,
    target: &AccountRegion,
) -> Result<Option<Diagnostic>, Diagnostic> {
    match doubt(schema, row, target) {
        UncertainLocation::None => Ok(None),
        UncertainLocation::NoSign => {
            let message = format!("{address} was not found in {target}, and state does not say where it was");
            let help = "if it was not deleted, check the region and the credentials";
            Ok(Some(Diagnostic::warning(WRONG_TARGET, message).help(help)))
        }
        UncertainLocation::Elsewhere { attribute, value } => {
            let message = format!("{address} has the {attribute} {value}, but its provider points at {target}");
            Err(Diagnostic::error(WRONG_TARGET, message).help("check the region and the credentials"))
        }
    }
}

enum UncertainLocation<'r> {
    None,
    NoSign,
    Elsewhere { attribute: &'r str, value: &'r str },
}

fn doubt<'r>(schema: &ResourceType, row: &'r ResourceState, target: &AccountRegion) -> UncertainLocation<'r> {
    if row.account.is_some() {
        return UncertainLocation::None;
    }
    let account = target.account.as_ref().map(|account| account.0.as_str());
    let mut doubt = UncertainLocation::NoSign;
    for (attribute, data) in row.attributes.iter().filter(|(_, data)| !holds_digest(data)) {
        let Some(value) = data.as_str() else { continue };
        match schema.whereabouts(attribute, value, &target.region, account) {
            Whereabouts::Elsewhere => return UncertainLocation::Elsewhere { attribute, value },
            Whereabouts::Here => doubt = UncertainLocation::None,
            Whereabouts::NoSign => {}
        }
    }
    doubt
}
