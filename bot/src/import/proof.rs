//! Plans the stack with the draft in it, and mends the draft until that plan has its imports and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use carina_core::Stack;
use carina_core::plan::{Action, Change, Plan, PlanOptions};
use carina_edit::{GapCause, Overlay, attribute_at};
use carina_lang::{AttrPath, Config, Diagnostic, Diagnostics, FILE_BYTES, Loader, Severity, Step};

use super::draft::{Draft, Entry, Section, Surroundings};
use super::object::{Omission, Progress, Reason};

/// An attribute takes three rounds at most, and a mistake can hide those of what refers to it.
const MAX_ROUNDS: usize = 24;

pub struct Prover<'a> {
    pub stack: &'a mut Stack,
    /// Without the draft.
    pub config: &'a Config,
    pub baseline: &'a Plan,
    pub around: &'a Surroundings,
    /// Where the draft is taken to lie.
    pub file: PathBuf,
    pub progress: &'a dyn Progress,
}

pub struct Proof {
    pub draft: Draft,
    pub entries: Vec<Entry>,
    /// What the draft does to the plan of the stack's own resources, which ought to be nothing.
    pub side_effects: Vec<String>,
}

enum Fault {
    /// With the attribute, if it is in one.
    Error(Option<String>, String),
    Difference(AttrPath),
}

/// By entry.
type Faults = BTreeMap<usize, Vec<Fault>>;

impl Prover<'_> {
    pub async fn prove(mut self, mut entries: Vec<Entry>, omissions: &mut Vec<Omission>) -> anyhow::Result<Proof> {
        for _ in 0..MAX_ROUNDS {
            let draft = Draft::of(&entries, self.around, &self.config.loader.catalog)?;
            if draft.text.len() > FILE_BYTES {
                bail!("the code is longer than one file may be. Import it in parts, with --type or --tag");
            }
            self.progress.begin("Resources to plan", entries.len());
            let mut faults = match self.plan(&draft).await {
                Ok(plan) => match faults_in_plan(&plan, &draft, &entries) {
                    faults if faults.is_empty() => {
                        return Ok(Proof { side_effects: self.side_effects(&plan, &draft), draft, entries });
                    }
                    faults => faults,
                },
                Err(carina_core::Error::Config(diagnostics)) => {
                    faults_in_errors(diagnostics, &draft, &self.file, &entries)?
                }
                Err(error) => return Err(error.into()),
            };
            keep_first_causes(&mut faults, &draft.sections);
            for (position, faults) in faults.into_iter().rev() {
                if let Err(why) = mend(&mut entries[position], faults) {
                    omissions.push(entries.remove(position).object.omitted(Reason::NotWritten(why)));
                }
            }
        }
        bail!("no code was found in {MAX_ROUNDS} rounds that plans to imports alone. Import less at once, with --type")
    }

    async fn plan(&mut self, draft: &Draft) -> Result<Plan, carina_core::Error> {
        let config = load_with(&self.config.loader, &self.config.dir, &self.file, &draft.text)?;
        self.stack.plan(&Arc::new(config), &PlanOptions::default()).await
    }

    fn side_effects(&self, plan: &Plan, draft: &Draft) -> Vec<String> {
        let ours = BTreeSet::from_iter(draft.sections.iter().map(|section| section.name.as_str()));
        let outline = |change: &Change| {
            let paths = Vec::from_iter(change.diffs.iter().map(|diff| diff.path.clone()));
            (change.address.clone(), (change.action.clone(), change.moved_from.clone(), paths))
        };
        let is_import = |change: &&Change| change.imported.is_some() && ours.contains(change.address.name.as_str());
        let before = BTreeMap::from_iter(self.baseline.changes.iter().map(outline));
        let after = BTreeMap::from_iter(plan.changes.iter().filter(|change| !is_import(change)).map(outline));
        let changed = after.iter().filter(|(address, outline)| before.get(*address) != Some(outline));
        changed.map(|(address, _)| address.to_string()).collect()
    }
}

/// The configuration as it would be with one more file.
fn load_with(loader: &Loader, dir: &Path, file: &Path, text: &str) -> Result<Config, Diagnostics> {
    let mut overlay = Overlay::new(Arc::clone(&loader.files));
    overlay.unsaved.insert(file.to_owned(), text.into());
    // The loader lists `.`, and reads its files by their bare names.
    overlay.unsaved.insert(carina_lang::normalised(file), text.into());
    carina_lang::load(&Loader { files: Arc::new(overlay), ..loader.clone() }, dir)
}

fn faults_in_plan(plan: &Plan, draft: &Draft, entries: &[Entry]) -> Faults {
    let changes = BTreeMap::from_iter(
        plan.changes.iter().map(|change| ((&change.address.ty, change.address.name.as_str()), change)),
    );
    let mut faults = Faults::new();
    for Section { entry, name, .. } in &draft.sections {
        let found = match changes.get(&(&entries[*entry].object.ty.name, name.as_str())) {
            Some(Change { imported: Some(_), action: Action::Record, .. }) => continue,
            Some(Change { imported: Some(_), diffs, .. }) if !diffs.is_empty() => {
                diffs.iter().map(|diff| Fault::Difference(diff.path.clone())).collect()
            }
            _ => vec![Fault::Error(None, "the plan takes it for a resource that state has already".to_owned())],
        };
        faults.insert(*entry, found);
    }
    faults
}

/// An error anywhere else is the user's to see.
fn faults_in_errors(
    diagnostics: Diagnostics,
    draft: &Draft,
    file: &Path,
    entries: &[Entry],
) -> Result<Faults, Diagnostics> {
    let mut faults = Faults::new();
    for Diagnostic { span, message, .. } in diagnostics.0.iter().filter(|found| found.severity == Severity::Error) {
        let span = span.as_ref().filter(|span| span.file.path == carina_lang::normalised(file));
        let Some(offset) = span.map(|span| span.range.start) else { continue };
        let section = draft.sections.get(draft.sections.partition_point(|section| section.range.end <= offset));
        let Some(section) = section.filter(|section| section.range.contains(&offset)) else { continue };
        let key = attribute_at(&draft.text[section.range.clone()], offset - section.range.start);
        let attribute = key.and_then(|key| Some(entries[section.entry].object.ty.root().lookup(&key)?.0.name.clone()));
        faults.entry(section.entry).or_default().push(Fault::Error(attribute, message.clone()));
    }
    if faults.is_empty() { Err(diagnostics) } else { Ok(faults) }
}

/// What refers to a resource with a fault gets unknown values, and so seems to have faults of its own.
fn keep_first_causes(faults: &mut Faults, sections: &[Section]) {
    let mut affected = BTreeSet::new();
    for section in sections {
        let follows = section.uses.iter().any(|used| affected.contains(used));
        if follows || faults.contains_key(&section.entry) {
            affected.insert(section.entry);
        }
        if follows {
            faults.remove(&section.entry);
        }
    }
}

/// An attribute is first written as it was read. If that will not do either, an error leaves it out and a difference
/// has it ignored. The error is why the whole resource must go.
fn mend(entry: &mut Entry, faults: Vec<Fault>) -> Result<(), String> {
    let mut mended = BTreeSet::new();
    for fault in faults {
        match fault {
            Fault::Error(None, message) => return Err(message),
            Fault::Error(Some(name), _) if !mended.insert(name.clone()) || entry.verbatim.insert(name.clone()) => {}
            Fault::Error(Some(name), message) => {
                let withheld = (AttrPath(vec![Step::Key(name.clone())]), GapCause::Refused);
                if entry.withheld.contains(&withheld) || entry.object.ty.identifier_inputs().contains(&name) {
                    return Err(message);
                }
                entry.withheld.push(withheld);
            }
            Fault::Difference(path) => {
                let Some(Step::Key(name)) = path.0.first().cloned() else { continue };
                // It lacks one of the provider's default tags.
                if entry.object.ty.holds_tags(&name) && entry.differing.insert(path.clone()) {
                    continue;
                }
                if !mended.insert(name.clone()) || entry.verbatim.insert(name.clone()) {
                    continue;
                }
                entry.verbatim.remove(&name);
                if !entry.differing.insert(AttrPath(vec![Step::Key(name)])) {
                    return Err(format!("its plan would change {path}"));
                }
            }
        }
    }
    Ok(())
}
