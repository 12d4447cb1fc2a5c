//! Writes the `moved` blocks that a plan suggests, and the `removed` and `import` that hand an object to another stack.
//!
//! A `removed` is never written alone: that would leave in AWS, with no owner, what someone meant to delete.

use std::collections::BTreeMap;
use std::path::Path;

use carina_core::backend::StateLocation;
use carina_core::plan::{Action, Change, DeleteReason, Plan, PlanOptions, PlanValue};
use carina_core::provider::Identifier;
use carina_edit::newline;
use carina_lang::{Address, Suggestion, path_in};
use carina_schema::Catalog;

use super::{OpenStack, Patch, first_cause, patched};
use crate::problem::Problem;
use crate::review::lookalikes;

const FILE: &str = "moved.crn";
const CREATE: Action = Action::Create { vanished: false };
const ORPHAN: Action = Action::Delete { reason: DeleteReason::Orphan };

/// An object that a plan would destroy, and the declaration that probably means it. Stacks go by position.
#[derive(Clone, PartialEq)]
struct Rescue {
    identifier: Identifier,
    from: (usize, Address),
    to: (usize, Address),
}

/// Adds its edits to `patch`.
pub async fn write_blocks(stacks: Vec<OpenStack>, catalog: &Catalog, patch: &mut Patch) {
    let mut stacks = upstreams_first(stacks);
    let mut plans = loop {
        match plan_all(&mut stacks, patch).await {
            Ok(plans) => break plans,
            Err((position, problems)) => patch.note_unplanned(&stacks.remove(position).path, &problems),
        }
    };
    // A subnet is known again only once its VPC is, so there are rounds until one adds nothing.
    let mut written = Vec::new();
    loop {
        let mut found = rescues(&plans, catalog);
        found.retain(|rescue| !written.contains(rescue));
        let (mut batches, mut refused, earlier) = (vec![found.as_slice()], Vec::new(), written.len());
        // Moves along a loop only work together, and one wrong guess must not cost the others.
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            match (try_out(&mut stacks, patch, batch, catalog).await, batch) {
                (Ok(proven), _) => {
                    (*patch, plans) = proven;
                    written.extend_from_slice(batch);
                }
                (Err(why), [only]) => refused.push(format!("{} is not kept as {}: {why}", only.from.1, only.to.1.name)),
                (Err(_), _) => batches.extend(<[_; 2]>::from(batch.split_at(batch.len() / 2))),
            }
        }
        if written.len() == earlier {
            patch.left.extend(refused);
            return patch.left.extend(doubts(&stacks, &plans, &found));
        }
    }
}

fn upstreams_first(mut stacks: Vec<OpenStack>) -> Vec<OpenStack> {
    let mut ordered = Vec::new();
    while !stacks.is_empty() {
        let waiting = Vec::from_iter(stacks.iter().map(|stack| StateLocation::from(&stack.config.backend)));
        let is_ready =
            |stack: &OpenStack| !stack.config.upstreams.iter().any(|up| waiting.contains(&(&up.backend).into()));
        ordered.push(stacks.remove(stacks.iter().position(is_ready).unwrap_or(0)));
    }
    ordered
}

async fn plan_all(stacks: &mut [OpenStack], patch: &Patch) -> Result<Vec<Plan>, (usize, Vec<Problem>)> {
    let (mut plans, mut options) = (Vec::new(), PlanOptions::default());
    for (position, stack) in stacks.iter_mut().enumerate() {
        let planning = async {
            let is_edited = !stack.is_deleted && patch.files.contains_key(&path_in(&stack.config.dir, FILE));
            let config = if is_edited { patched(&stack.config, patch).await? } else { stack.config.clone() };
            stack.state.plan(&config, &options).await.map_err(Problem::from_engine)
        };
        let plan = planning.await.map_err(|problems| (position, problems))?;
        options.upstream_exports.insert(plan.location.clone(), plan.planned_exports());
        plans.push(plan);
    }
    Ok(plans)
}

/// The engine's own advice comes first, since it knows the new name better than a lookalike does.
fn rescues(plans: &[Plan], catalog: &Catalog) -> Vec<Rescue> {
    let mut found = BTreeMap::new();
    let mut add = |stack: usize, change: &Change, to: (usize, Address)| {
        if let Some(identifier) = change.identifier.clone() {
            let from = (stack, change.address.clone());
            found.entry(from.clone()).or_insert(Rescue { identifier, from, to });
        }
    };
    for (stack, plan) in plans.iter().enumerate() {
        for suggestion in plan.warnings.iter().filter_map(|warning| warning.suggestion.as_ref()) {
            if let Suggestion::Moved { from, to } = suggestion
                && let Some(change) = plan.changes.iter().find(|change| change.address == *from && change.destroys())
            {
                add(stack, change, (stack, to.clone()));
            }
        }
    }
    let (creates, orphans) = (with_action(plans, CREATE), with_action(plans, ORPHAN));
    for (stack, orphan) in &orphans {
        let is_namesake =
            |(_, other): &&(usize, &Change)| other.address == orphan.address && other.target == orphan.target;
        if let ([(to, _)], 1) =
            (&Vec::from_iter(creates.iter().filter(is_namesake))[..], orphans.iter().filter(is_namesake).count())
        {
            add(*stack, orphan, (*to, orphan.address.clone()));
        }
    }
    for ((stack, change), to) in lookalikes(plans.iter().enumerate(), catalog) {
        let (orphan, is_it) =
            (&plans[stack].changes[change], |(at, create): &&(usize, &Change)| (*at, &create.address) == (to.0, &to.1));
        if stack == to.0 || creates.iter().find(is_it).is_some_and(|(_, create)| share_a_name(orphan, create, catalog))
        {
            add(stack, orphan, to);
        }
    }
    found.into_values().collect()
}

fn with_action(plans: &[Plan], action: Action) -> Vec<(usize, &Change)> {
    let all = plans.iter().enumerate().flat_map(|(stack, plan)| plan.changes.iter().map(move |change| (stack, change)));
    all.filter(|(_, change)| change.action == action && change.placeholder_for_loop.is_none()).collect()
}

/// Likeness is not enough to hand production's queue to another stack. It takes a text that cannot change, such as a name or a range.
fn share_a_name(orphan: &Change, create: &Change, catalog: &Catalog) -> bool {
    let (Some(before), Some(ty)) = (&orphan.before, catalog.get(&create.address.ty)) else { return false };
    create.after.iter().flatten().any(|(name, value)| {
        matches!(value, PlanValue::String(_)) && before.get(name) == Some(value) && ty.create_only.has_attribute(name)
    })
}

/// The deletes that are left beside a create of their type, of which only a person can say whether they are meant.
fn doubts(stacks: &[OpenStack], plans: &[Plan], refused: &[Rescue]) -> Vec<String> {
    let creates = with_action(plans, CREATE);
    let doubt = |(stack, orphan): (usize, &Change)| {
        let (from, identifier) = ((stack, orphan.address.clone()), orphan.identifier.clone()?);
        let (to, create) =
            creates.iter().find(|(_, one)| one.address.ty == orphan.address.ty && one.target == orphan.target)?;
        let guess = Rescue { identifier, from, to: (*to, create.address.clone()) };
        let blocks =
            Vec::from_iter(guess.blocks().iter().map(|(at, block)| format!("`{block}` to {}", stacks[*at].path)));
        let advice = format!(
            "{} is deleted. If it is {} now, add {}",
            orphan.address,
            create.address.name,
            blocks.join(" and ")
        );
        refused.iter().all(|one| one.from != guess.from).then_some(advice)
    };
    with_action(plans, ORPHAN).into_iter().filter_map(doubt).collect()
}

/// Gives the patch with their blocks and the plans as they then are, if those keep each object.
async fn try_out(
    stacks: &mut [OpenStack],
    patch: &Patch,
    batch: &[Rescue],
    catalog: &Catalog,
) -> Result<(Patch, Vec<Plan>), String> {
    let mut edited = patch.clone();
    for (position, block) in batch.iter().flat_map(Rescue::blocks) {
        let OpenStack { path, config, is_deleted, .. } = &stacks[position];
        if *is_deleted {
            return Err(format!("{path} is deleted. Keep its `provider` and `backend` until it has let go"));
        }
        let file = path_in(&config.dir, FILE);
        let source =
            carina_edit::format(Path::new(FILE), &block.to_string(), catalog).map_err(|error| error.to_string())?;
        let editing = edited.edit(&*config.loader.files, &file, |text| appended(text, &source));
        editing.map_err(|error| format!("{} cannot be read: {error}", file.display()))?;
        edited.done.push(format!("{}: {block}", file.display()));
    }
    let plans = plan_all(stacks, &edited).await.map_err(|(_, problems)| first_cause(&problems))?;
    if batch.iter().all(|rescue| rescue.has_worked(&plans)) {
        Ok((edited, plans))
    } else {
        Err("it would be replaced all the same".to_owned())
    }
}

fn appended(text: &str, source: &str) -> String {
    let gap = match text {
        "" => "",
        _ if text.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    text.to_owned() + &format!("{gap}{source}").replace('\n', newline(text))
}

impl Rescue {
    fn blocks(&self) -> Vec<(usize, Suggestion)> {
        let ((source, from), (target, to)) = (&self.from, &self.to);
        if source == target {
            return vec![(*source, Suggestion::moved(from, to))];
        }
        vec![(*source, Suggestion::removed(from)), (*target, Suggestion::import(to, &self.identifier.0))]
    }

    fn has_worked(&self, plans: &[Plan]) -> bool {
        let is_its = |change: &&Change| {
            change.address.ty == self.from.1.ty && change.identifier.as_ref() == Some(&self.identifier)
        };
        let is_taken = |change: &Change| matches!(change.action, Action::Record | Action::Update);
        !plans[self.from.0].changes.iter().filter(is_its).any(Change::destroys)
            && plans[self.to.0].changes.iter().filter(is_its).any(is_taken)
    }
}
