//! Whether a resource that was not found is gone, or was looked for in the wrong place. Our rows say where they
//! are. Carina's do not, but their values may.

use carina_lang::{Address, Diagnostic};
use carina_schema::{ResourceType, Whereabouts};

use super::Target;
use super::surroundings::WRONG_TARGET;
use crate::secrets::holds_digest;
use crate::state::Row;

/// Whether `target` is certainly where the resource was.
pub(crate) fn was_in(schema: &ResourceType, row: &Row, target: &Target) -> bool {
    matches!(doubt(schema, row, target), Doubt::None)
}

/// An error if the resource is elsewhere, and a warning if it may be.
pub(super) fn doubt_vanishing(
    address: &Address,
    schema: &ResourceType,
    row: &Row,
    target: &Target,
) -> Result<Option<Diagnostic>, Diagnostic> {
    match doubt(schema, row, target) {
        Doubt::None => Ok(None),
        Doubt::NoSign => {
            let message = format!("{address} was not found in {target}, and state does not say where it was");
            let help = "if it was not deleted, check the region and the credentials";
            Ok(Some(Diagnostic::warning(WRONG_TARGET, message).help(help)))
        }
        Doubt::Elsewhere { attribute, value } => {
            let message = format!("{address} has the {attribute} {value}, but its provider points at {target}");
            Err(Diagnostic::error(WRONG_TARGET, message).help("check the region and the credentials"))
        }
    }
}

enum Doubt<'r> {
    None,
    NoSign,
    Elsewhere { attribute: &'r str, value: &'r str },
}

fn doubt<'r>(schema: &ResourceType, row: &'r Row, target: &Target) -> Doubt<'r> {
    if row.account.is_some() {
        return Doubt::None;
    }
    let account = target.account.as_ref().map(|account| account.0.as_str());
    let mut doubt = Doubt::NoSign;
    for (attribute, data) in row.attributes.iter().filter(|(_, data)| !holds_digest(data)) {
        let Some(value) = data.as_str() else { continue };
        match schema.whereabouts(attribute, value, &target.region, account) {
            Whereabouts::Elsewhere => return Doubt::Elsewhere { attribute, value },
            Whereabouts::Here => doubt = Doubt::None,
            Whereabouts::NoSign => {}
        }
    }
    doubt
}
