//! Finds what a directory reads.
//!
//! Most of that can be seen without declaring anything. A path may be computed anywhere, though, and a module's `source`
//! from its arguments. So a stack that may do either is then evaluated in full.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashSet;

use super::locate::{self, OtherStack};
use super::scope::{Instance, Site};
use super::{Evaluator, InstanceId, Purpose, ROOT, Shared};
use crate::directory::Directory;
use crate::ops::Builtin;
use crate::sources::Sources;
use crate::tree::Form;
use crate::{Revision, StackSummary, codes};

pub(crate) fn summarise(sources: Sources, root: &Arc<Directory>) -> StackSummary {
    let mut shared = Shared::new(sources);
    let (mut summary, may_read_more) = outline(&mut Evaluator::new(&mut shared, root, Purpose::Survey));
    if may_read_more && !root.is_module() {
        shared = Shared { modules: shared.modules, ..Shared::new(shared.sources) };
        // Its mistakes are for loading to report. What it has tried to read until then counts all the same.
        let _ = Evaluator::new(&mut shared, root, Purpose::Trace).run(BTreeMap::new());
    }
    summary.modules = shared.modules.local.into_iter().collect();
    summary.remote_modules = shared.modules.remote;
    summary.files = shared.sources.data.used.into_iter().filter(|file| Revision::holding(file).is_none()).collect();
    summary
}

/// Also says whether a full evaluation may read more.
fn outline(evaluator: &mut Evaluator) -> (StackSummary, bool) {
    let root = evaluator.directory(ROOT);
    let is_damaged = root.is_incomplete || root.diagnostics.iter().any(|found| found.code == codes::SYNTAX);
    // The block that says where the state is may be the very part that could not be read.
    let is_sure = !is_damaged || root.backend.as_ref().is_some_and(|(kind, _)| !root.is_broken_at(&kind.span));
    let backend = evaluator.backend().filter(|_| is_sure);

    let (mut upstreams, mut upstream_states) = (BTreeSet::new(), Vec::new());
    let (mut may_read_more, mut may_use_more) = (false, is_damaged);
    let mut visited: HashSet<_> = HashSet::from([Arc::as_ptr(&root)]);
    let mut pending = vec![ROOT];
    while let Some(instance) = pending.pop() {
        let directory = evaluator.directory(instance);
        may_read_more |= [Builtin::File, Builtin::TemplateFile].iter().any(|it| directory.mentions.contains(it.name()));
        may_read_more |= directory.mentions.iter().any(|name| may_name_an_object(name));
        for value in directory.definitions.iter().filter_map(|definition| definition.value()) {
            let scope = evaluator.scope(instance);
            evaluator.report.take();
            if let Form::Upstream(body) = &value.form {
                match locate::other_stack(evaluator, body, &scope) {
                    Some(OtherStack::Source(source)) => _ = upstreams.insert(source.place),
                    Some(OtherStack::State(state)) => upstream_states.push(state),
                    None => {}
                }
            }
            let Form::Use(body) = &value.form else { continue };
            let Some(source) = locate::module(evaluator, body, &scope) else {
                may_read_more |= instance != ROOT;
                may_use_more |= instance == ROOT && !root.is_module();
                continue;
            };
            let module =
                source.directory().and_then(|dir| evaluator.shared.sources.directory(dir, source.file.as_deref()));
            if let Some(module) = module.ok().filter(|module| visited.insert(Arc::as_ptr(module))) {
                pending.push(InstanceId(evaluator.instances.len()));
                evaluator.instances.push(Instance::new(&module, Site::default(), None));
            }
        }
    }
    let summary = StackSummary {
        is_stack: root.is_stack,
        may_be_stack: is_damaged && !root.is_stack && !root.is_module() && may_hide_a_stack(&root),
        backend,
        upstreams: upstreams.into_iter().collect(),
        upstream_states,
        may_use_more,
        ..StackSummary::default()
    };
    (summary, may_read_more)
}

/// In any of the type's spellings.
fn may_name_an_object(name: &str) -> bool {
    name.starts_with("aws.") && name.replace(['.', '_'], "").eq_ignore_ascii_case("awss3object")
}

/// An unclosed comment or string swallows the blocks that follow it, and their words are then all that shows.
fn may_hide_a_stack(root: &Directory) -> bool {
    root.is_incomplete
        || root.files.iter().any(|file| ["provider", "backend"].iter().any(|word| file.text.contains(word)))
}
