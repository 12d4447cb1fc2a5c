//! Rewrites older spellings, by making the fixes that their warnings carry.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_lang::{Diagnostics, Loader, OLDER_SPELLING, SourceFile, directory_of};

use crate::Overlay;
use crate::edits::{self, Edit};

/// One older spelling can hold another, whose fix has to wait for the next round.
const MAX_ROUNDS: usize = 8;

/// The new text of each file directly in `dir` that has an older spelling, by file name.
pub fn upgrade(loader: &Loader, dir: &Path) -> BTreeMap<PathBuf, String> {
    let mut overlay = Overlay::new(Arc::clone(&loader.files));
    for _ in 0..MAX_ROUNDS {
        let fixes = fixes(&Loader { files: Arc::new(overlay.clone()), ..loader.clone() }, dir);
        if fixes.is_empty() {
            break;
        }
        for (path, (file, edits)) in fixes {
            overlay.unsaved.insert(path, edits::apply(&file.text, edits).into());
        }
    }
    let by_name = |(path, text): (PathBuf, Arc<str>)| Some((path.file_name()?.into(), text.to_string()));
    overlay.unsaved.into_iter().filter_map(by_name).collect()
}

fn fixes(loader: &Loader, dir: &Path) -> BTreeMap<PathBuf, (Arc<SourceFile>, Vec<Edit>)> {
    let diagnostics = carina_lang::validate(loader, dir).map_or_else(|Diagnostics(all)| all, |valid| valid.warnings);
    let older = diagnostics.into_iter().filter(|diagnostic| diagnostic.code == OLDER_SPELLING);
    let mut by_file = BTreeMap::new();
    for fix in older.filter_map(|diagnostic| diagnostic.fix) {
        let file = fix.span.file;
        if directory_of(&file.path) == dir {
            let (_, edits) = by_file.entry(file.path.clone()).or_insert((file, Vec::new()));
            edits.push(Edit { range: fix.span.range, replacement: fix.replacement });
        }
    }
    by_file
}
