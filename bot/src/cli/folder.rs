//! Plans the stacks below a directory as one change, and shows that plan.

use std::sync::Arc;

use carina_core::plan::Refresh;
use carina_lang::Config;

use super::workspace::Workspace;
use super::{plan_text, sources, terminal};
use crate::problem::Problem;
use crate::render::{conflict_text, problem_text};
use crate::repo::StackPath;
use crate::review::{Folder, LastDeletes, Review, review_folder};

pub struct PlannedFolder {
    pub configs: Folder,
    pub review: Review,
}

pub async fn plan(top: &Workspace, refresh: Refresh) -> anyhow::Result<PlannedFolder> {
    let mut configs = Folder::new();
    for dir in sources::stack_dirs(&top.loader, &top.dir)? {
        configs.insert(StackPath::new(&dir), load(&top.at(&dir)).await);
    }
    let review = review_folder(&configs, &top.connector, &top.loader.catalog, refresh, &top.settings()).await;
    Ok(PlannedFolder { configs, review })
}

pub async fn load(stack: &Workspace) -> Result<Arc<Config>, Vec<Problem>> {
    let config = carina_lang::load(&stack.loader, &stack.dir).map_err(|found| Problem::from_diagnostics(&found))?;
    terminal::show_diagnostics(&config.warnings);
    stack.check_state_has_not_been_left_behind(&config.backend).await.map_err(|error| vec![Problem::plain(&error)])?;
    Ok(Arc::new(config))
}

/// Whether every stack has a plan, and the plans can all be applied.
pub fn is_sound(review: &Review) -> bool {
    review.failures() == 0 && review.new_conflicts().next().is_none()
}

/// Each stack's plan in the order of applying, and then what concerns several.
pub fn show(review: &Review) -> std::io::Result<()> {
    for stack in &review.stacks {
        let after = Vec::from_iter(stack.affected.after.iter().map(StackPath::as_str)).join(", ");
        heading(&stack.affected.path, &if after.is_empty() { after } else { format!(" (after {after})") })?;
        match &stack.outcome {
            Ok(annotated) => {
                terminal::show_warnings(&annotated.shown.warnings);
                terminal::print(&plan_text::render_annotated(annotated, terminal::colour_of(&std::io::stdout())))?;
            }
            Err(problems) => problems.iter().for_each(show_problem),
        }
        terminal::print("\n")?;
    }
    for LastDeletes { stack, resources, users } in &review.last_deletes {
        let resources = Vec::from_iter(resources.iter().map(ToString::to_string)).join(", ");
        let users = Vec::from_iter(users.iter().map(StackPath::as_str)).join(", ");
        terminal::print(&terminal::inert(&format!("Deleted last, after {users}: {resources} in {stack}.\n")))?;
    }
    for found in &review.conflicts {
        let place = found.location.iter().map(|at| format!("\n --> {}:{}:{}", at.path.display(), at.line, at.column));
        let text = conflict_text(&found.stack, &found.conflict) + &String::from_iter(place);
        if found.is_new { terminal::fail(&text) } else { terminal::warn(&text) }
    }
    terminal::print(&totals(review))
}

pub fn heading(stack: &StackPath, remark: &str) -> std::io::Result<()> {
    terminal::print(&terminal::inert(&format!("== {stack}{remark} ==\n")))
}

fn show_problem(problem: &Problem) {
    match problem {
        Problem::Error { text, .. } => terminal::say(&terminal::inert(text.trim_end())),
        other => terminal::fail(&problem_text(other)),
    }
}

fn totals(review: &Review) -> String {
    let changing = review.planned().filter(|(_, annotated)| annotated.shown.has_changes()).count();
    let (sum, stacks) = (review.totals(), terminal::count(review.stacks.len(), "stack"));
    let failures = match review.failures() {
        0 => String::new(),
        failures => format!(" {failures} could not be planned."),
    };
    let in_state = [(sum.import, "to import"), (sum.forget, "to remove from state"), (sum.moved, "to move")];
    let in_state = in_state.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}"));
    let in_state = String::from_iter(in_state);
    format!(
        "Changes in {changing} of {stacks}: {} to add, {} to change, {} to replace, {} to destroy{in_state}.{failures}\n",
        sum.create, sum.update, sum.replace, sum.delete
    )
}
