//! Finds the files of a change that `fmt` would rewrite.

use carina_lang::{FILE_BYTES, Files, Location};
use carina_schema::Catalog;

use crate::repo::{Settings, Tree};

/// The first line that is out of shape in each `.crn` file that the change touches. A file that does not
/// parse is left to its stack's errors.
pub(in crate::review) fn unformatted(
    base: &Tree,
    head: &Tree,
    settings: &Settings,
    catalog: &Catalog,
) -> Vec<Location> {
    let mut found = Vec::new();
    for path in head.source_files().filter(|path| !settings.excludes(path) && !head.shares(base, path)) {
        let Some(text) = head.read(&path, FILE_BYTES).ok().and_then(|bytes| String::from_utf8(bytes).ok()) else {
            continue;
        };
        if let Some(formatted) = carina_edit::format(&path, &text, catalog).ok().filter(|formatted| *formatted != text)
        {
            let same = text.lines().zip(formatted.lines()).take_while(|(line, wanted)| line == wanted).count();
            let line = (same + 1).min(text.lines().count()).max(1);
            found.push(Location { path, line: u32::try_from(line).unwrap_or(u32::MAX), column: 1 });
        }
    }
    found.sort_by(|one, other| one.path.cmp(&other.path));
    found
}
