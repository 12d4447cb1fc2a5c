//! Regions that AWS has opened since this release.

use carina_schema::{EnumShape, Openness, REGIONS, UnlistedRegion, Written, unlisted_region};

use crate::term::Term;
use crate::{Diagnostic, codes};

/// The region that an enum of regions lacks only because it is newer.
pub(super) fn new_region(shape: &EnumShape, written: Written) -> Option<String> {
    let open = lists_regions(shape).then(|| EnumShape { openness: Openness::Place, ..shape.clone() })?;
    let name = match written {
        Written::Word(word) if let Some(place) = super::place_of(word).filter(|_| word.contains(".Region.")) => place,
        _ => open.resolve(written).ok()?.api,
    };
    matches!(unlisted_region(&name)?, UnlistedRegion::Plausible { .. }).then_some(name)
}

pub(super) fn lists_regions(shape: &EnumShape) -> bool {
    !shape.values.is_empty()
        && shape
            .values
            .iter()
            .all(|value| REGIONS.contains(&value.api.as_str()) || unlisted_region(&value.api).is_some())
}

/// For a `name` that looks like a region and is none that we know. `value` is where it is written.
pub(crate) fn region_warning(name: &str, value: &Term) -> Option<Diagnostic> {
    let unlisted = unlisted_region(name)?;
    let is_shown = !value.is_secret() && !value.span.may_show_secret(name);
    let named = if is_shown { format!("`{name}`") } else { "this".to_owned() };
    let help = match unlisted {
        UnlistedRegion::Misspelt { meant } if is_shown => format!("did you mean `'{meant}'`?"),
        UnlistedRegion::Plausible { nearest: Some(meant) } if is_shown => {
            format!("it is used as written, in case it is new; or did you mean `'{meant}'`?")
        }
        _ => "it is used as written, in case it is new".to_owned(),
    };
    let message = format!("{named} is not a region that this release knows");
    Some(Diagnostic::warning(codes::UNKNOWN_REGION, message).at(&value.span).help(help))
}
