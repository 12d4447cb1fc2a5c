//! What a change's sign leaves unsaid, as plain text for the terminal and the dashboard.

use carina_core::plan::{Action, Change, DeleteReason, Plan, ReplaceOrder, ReplaceReason};

pub fn change_notes(plan: &Plan, change: &Change) -> Vec<String> {
    let identifier = change.identifier.as_ref().map_or("", |identifier| &identifier.0);
    let mut notes = Vec::new();
    match &change.action {
        Action::Create { vanished: true } => notes.push("deleted outside Carina".to_owned()),
        Action::Delete { reason: DeleteReason::Orphan } => notes.push(format!("orphan {identifier}")),
        Action::Delete { reason: DeleteReason::Deposed } => notes.push(format!("deposed {identifier}")),
        Action::Delete { reason: DeleteReason::Destroy } => notes.push(identifier.to_owned()),
        Action::Forget => notes.push("remove from state".to_owned()),
        Action::Read => notes.push("read during apply".to_owned()),
        Action::Replace { reason, order, .. } => {
            notes.extend(match reason {
                ReplaceReason::Attributes => None,
                ReplaceReason::Immutable => Some("its type cannot be updated".to_owned()),
                ReplaceReason::Dependency => Some("it uses a resource that is deleted first".to_owned()),
                ReplaceReason::Requested => Some("replaced on request".to_owned()),
            });
            if let ReplaceOrder::CreateFirst { temporary_name: Some(name) } = order {
                let fate = if name.renamed_back { "until the old one is gone" } else { "and keeps it" };
                notes.push(format!("{} gets a random ending, {fate}", name.attribute));
            }
        }
        Action::Create { .. } | Action::Update | Action::Record => {}
    }
    if change.retained {
        notes.push(format!("{identifier} is retained in AWS"));
    }
    notes.extend(change.moved_from.as_ref().map(|from| format!("moved from: {from}")));
    notes.extend(change.imported.map(|_| format!("imported from {identifier}")));
    if change.taken_back {
        notes.push(format!("takes back {identifier}, which was deposed"));
    }
    let owner = plan.loops.iter().find(|pending| Some(&pending.name) == change.placeholder_for_loop.as_ref());
    notes.extend(owner.map(|pending| format!("one for each of {}, which is not known yet", pending.collection)));
    notes
}
