//! Finds what a directory reads, without declaring anything.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::modules::Located;
use super::scope::{Instance, Site};
use super::{Evaluator, InstanceId, ROOT};
use crate::directory::Directory;
use crate::files::normalised;
use crate::tree::Form;
use crate::{StackSummary, codes};

impl Evaluator<'_> {
    pub fn summarise(mut self) -> StackSummary {
        let root = self.directory(ROOT);
        let is_damaged = root.is_incomplete || root.diagnostics.iter().any(|found| found.code == codes::SYNTAX);
        // The block that says where the state is may be the very part that could not be read.
        let is_sure = !is_damaged || root.backend.as_ref().is_some_and(|(kind, _)| !root.is_broken_at(&kind.span));
        let backend = self.backend().filter(|_| is_sure);

        let (mut modules, mut upstreams) = (BTreeSet::new(), BTreeSet::new());
        let mut visited = HashSet::from([Arc::as_ptr(&root)]);
        let mut pending = vec![ROOT];
        while let Some(instance) = pending.pop() {
            let directory = self.directory(instance);
            for value in directory.definitions.iter().filter_map(|definition| definition.value()) {
                let (Form::Use(body) | Form::Upstream(body)) = &value.form else { continue };
                self.report.take();
                let Some(source) = self.source("this block", body, &self.scope(instance)) else { continue };
                if matches!(value.form, Form::Upstream(_)) {
                    upstreams.insert(place(&directory, &source));
                    continue;
                }
                modules.insert(place(&directory, &source));
                let module =
                    source.directory().and_then(|dir| self.shared.sources.directory(dir, source.file.as_deref()));
                if let Some(module) = module.ok().filter(|module| visited.insert(Arc::as_ptr(module))) {
                    pending.push(InstanceId(self.instances.len()));
                    self.instances.push(Instance::new(&module, Site::default(), None));
                }
            }
        }
        StackSummary {
            is_stack: root.is_stack,
            may_be_stack: is_damaged && !root.is_stack && !root.is_module() && may_hide_a_stack(&root),
            backend,
            modules: modules.into_iter().collect(),
            upstreams: upstreams.into_iter().collect(),
        }
    }
}

/// An unclosed comment or string swallows the blocks that follow it, and their words are then all that shows.
fn may_hide_a_stack(root: &Directory) -> bool {
    root.is_incomplete
        || root.files.iter().any(|file| ["provider", "backend"].iter().any(|word| file.text.contains(word)))
}

/// A directory that is gone is still read from, so deleting it affects the stack.
fn place(from: &Directory, source: &Located) -> PathBuf {
    source.dir.as_ref().map_or_else(|_| normalised(&from.path.join(&*source.text)), PathBuf::clone)
}
