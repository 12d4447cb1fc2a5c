//! One stack: how it stands, its resources, exports and history. Also its progress, and one resource's history.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query};
use axum::response::Html;
use carina_core::apply::Outcome;
use carina_core::backend::StateLocation;
use jiff::Timestamp;
use serde::Deserialize;

use crate::dashboard::changes::{self, ApplyView, ChangeView, Trouble};
use crate::dashboard::library::inventory;
use crate::dashboard::parts::{Frame, GitHubLinks, Link, Moment, Standing, plain, plain_lines};
use crate::dashboard::visit::{Message, Page, Visit};
use crate::dashboard_url;
use crate::forge::url_segment;
use crate::masking::mask;
use crate::problem::Problem;
use crate::records::{ApplyState, HistoryFilter, InventoryItem, ProgressNote, RecordError, RecordStore};
use crate::render::{Subject, count, inline_value, problem_text, verb};
use crate::repo::StackPath;
use crate::status::{Overview, ServedRepo, StackOverview, Status};

const APPLIES_ON_A_PAGE: usize = 10;
/// In looking for one resource. A link goes on from there.
const MOST_APPLIES_READ: usize = 300;
const MOST_CHANGES: usize = 200;
const MOST_RESOURCES: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Which {
    path: String,
    /// A resource's type and name.
    address: String,
    /// Narrows the resources.
    filter: String,
    /// The history goes on before this time.
    before: String,
}

/// A stack that the visitor may see.
struct Found<'a> {
    repo: &'a ServedRepo,
    overview: Arc<Overview>,
    stack: StackOverview,
    location: StateLocation,
    store: RecordStore,
    github: GitHubLinks,
}

#[derive(Template)]
#[template(path = "dashboard/stack.html")]
struct Stack {
    frame: Frame,
    standing: Standing,
    path: StackPath,
    location: String,
    commit: Option<Link>,
    is_unlisted: bool,
    /// The stacks that it reads, and those that read it.
    neighbours: [Vec<Link>; 2],
    progress_url: Option<String>,
    /// What failed, and in whose words.
    causes: Vec<(String, String)>,
    waiting: Vec<ChangeView>,
    waiting_left_out: usize,
    problems: Vec<String>,
    filter: String,
    resources: Vec<ResourceRow>,
    matching: usize,
    in_all: usize,
    is_from_history: bool,
    exports: Vec<(String, String)>,
    history: HistoryView,
}

pub(super) struct ResourceRow {
    pub ty: String,
    pub name: String,
    pub identifier: String,
    pub url: String,
}

#[derive(Default)]
struct HistoryView {
    applies: Vec<ApplyView>,
    problems: Vec<String>,
    older_url: Option<String>,
}

#[derive(Template)]
#[template(path = "dashboard/progress.html")]
struct Progress<'a> {
    frame: Frame,
    status: Status,
    note: Option<&'a ProgressNote>,
    stack_url: String,
}

#[derive(Template)]
#[template(path = "dashboard/resource.html")]
struct Resource {
    frame: Frame,
    ty: String,
    /// `None` if the stack does not have it now.
    now: Option<InventoryItem>,
    problems: Vec<String>,
    history: HistoryView,
}

pub async fn page(visit: Visit, Path((owner, name)): Path<(String, String)>, Query(which): Query<Which>) -> Page {
    let found = Found::new(&visit, &owner, &name, &which).await?;
    let Found { repo, overview, stack, location, store, github } = &found;
    let url = dashboard_url::stack(&repo.name, &stack.path);
    let (read, history) = tokio::join!(inventory(store, location), found.history(&which, None, &url));
    let mut problems = Vec::new();
    let (inventory, is_from_history) = read.unwrap_or_else(|error| {
        problems.push(text(error));
        Default::default()
    });
    let wanted = which.filter.trim().to_lowercase();
    let mut matching = Vec::from_iter(inventory.resources.iter().filter(|item| item.mentions(&wanted)));
    matching.sort_by_key(|item| &item.address.name);
    let link = |path: &StackPath| Link {
        text: plain(path),
        url: overview.stack(path).map(|_| dashboard_url::stack(&repo.name, path)),
    };
    let readers = overview.stacks.iter().filter(|other| other.reads.contains(&stack.path));
    let mut waiting = waiting_changes(stack);
    let page = Stack {
        frame: visit.frame(plain(&stack.path)).in_repository(&repo.name),
        standing: Standing::new(stack, github),
        path: stack.path.clone(),
        location: plain(location),
        commit: stack.commit().map(|commit| github.to(&Subject::Commit(commit.clone()))),
        is_unlisted: stack.is_unlisted && !overview.is_from_history,
        neighbours: [stack.reads.iter().map(link).collect(), readers.map(|other| link(&other.path)).collect()],
        progress_url: (stack.status() == Status::Applying).then(|| dashboard_url::progress(&repo.name, &stack.path)),
        causes: causes(stack),
        waiting_left_out: waiting.split_off(MOST_CHANGES.min(waiting.len())).len(),
        waiting,
        problems,
        filter: which.filter.clone(),
        resources: matching.iter().take(MOST_RESOURCES).map(|item| ResourceRow::new(repo, &stack.path, item)).collect(),
        matching: matching.len(),
        in_all: inventory.resources.len(),
        is_from_history: is_from_history && !inventory.resources.is_empty(),
        exports: inventory
            .exports
            .iter()
            .map(|(name, value)| (plain(name), plain_lines(&inline_value(value))))
            .collect(),
        history,
    };
    Ok(Html(page.to_string()))
}

/// A small page that loads itself again, inside the stack's. So that one keeps its scroll and its folds, with no script.
pub async fn progress(visit: Visit, Path((owner, name)): Path<(String, String)>, Query(which): Query<Which>) -> Page {
    let Found { repo, stack, .. } = Found::new(&visit, &owner, &name, &which).await?;
    let stack_url = dashboard_url::stack(&repo.name, &stack.path);
    let page =
        Progress { frame: visit.frame("Progress"), status: stack.status(), note: stack.live_progress(), stack_url };
    Ok(Html(page.to_string()))
}

pub async fn resource(visit: Visit, Path((owner, name)): Path<(String, String)>, Query(which): Query<Which>) -> Page {
    let found = Found::new(&visit, &owner, &name, &which).await?;
    let Found { repo, stack, location, store, .. } = &found;
    let Some((ty, resource_name)) = which.address.split_once(' ') else {
        return Err(visit.not_found("No such resource", "Find it by its name or ID with the search box."));
    };
    let stack_url = dashboard_url::stack(&repo.name, &stack.path);
    let url = stack_url.replacen("/stack?", "/resource?", 1) + "&address=" + &url_segment(&which.address);
    let (read, mut history) =
        tokio::join!(inventory(store, location), found.history(&which, Some(&which.address), &url));
    for change in history.applies.iter_mut().flat_map(|apply| &mut apply.changes) {
        (change.is_open, change.history_url) = (true, None);
    }
    let (now, problems) = match read {
        Ok((all, _)) => (all.resources.into_iter().find(|item| item.address.to_string() == which.address), Vec::new()),
        Err(error) => (None, vec![text(error)]),
    };
    let frame = visit.frame(plain(resource_name)).in_repository(&repo.name).below(&stack.path, stack_url);
    Ok(Html(Resource { frame, ty: plain(ty), now, problems, history }.to_string()))
}

impl<'a> Found<'a> {
    async fn new(visit: &'a Visit, owner: &str, name: &str, which: &Which) -> Result<Self, Box<Message>> {
        let (repo, path) = (visit.repository(owner, name)?, StackPath::new(which.path.as_ref()));
        let overview = visit.library().around(repo, &path).await;
        if let Some(StackOverview { location: None, unreadable, .. }) = overview.stack(&path) {
            let text = "The bot can neither plan it nor find its records. Merge a change that puts this right.";
            let message = visit.not_found("This stack has no usable state", text);
            let message = message.with_button("See the stacks", &dashboard_url::repository(&repo.name));
            return Err(message.with_details(unreadable.iter().map(plain).collect()));
        }
        let parts = overview.stack(&path).and_then(|stack| {
            let location = stack.location.clone()?;
            Some((stack.clone(), overview.store_of(&location)?.clone(), location))
        });
        match parts {
            Some((stack, store, location)) => {
                Ok(Self { repo, overview, stack, location, store, github: visit.github(repo) })
            }
            None if overview.problems.is_empty() => {
                let text =
                    "It may have been moved or removed, or not be merged yet. The repository's page lists the stacks.";
                Err(visit
                    .not_found("No such stack", text)
                    .with_button("See the stacks", &dashboard_url::repository(&repo.name)))
            }
            None => Err(visit.unreadable(overview.problems.iter().map(plain).collect())),
        }
    }

    /// `url` is that of the page's start.
    async fn history(&self, which: &Which, resource: Option<&str>, url: &str) -> HistoryView {
        let until = which.before.parse::<Timestamp>().ok();
        let filter = HistoryFilter { resource: resource.map(str::to_owned), until, ..HistoryFilter::default() };
        let history = match self.store.history(&self.location, &filter, APPLIES_ON_A_PAGE, MOST_APPLIES_READ).await {
            Ok(history) => history,
            Err(error) => return HistoryView { problems: vec![text(error)], ..HistoryView::default() },
        };
        let view = |entry| ApplyView::new(entry, &self.stack.path, &self.github, MOST_CHANGES);
        HistoryView {
            applies: history.entries.iter().map(view).collect(),
            problems: history.damaged.iter().map(plain).collect(),
            older_url: history
                .goes_on_before
                .map(|at| format!("{url}&before={}#history", url_segment(&at.to_string()))),
        }
    }
}

impl ResourceRow {
    pub(super) fn new(repo: &ServedRepo, stack: &StackPath, item: &InventoryItem) -> Self {
        Self {
            ty: plain(&item.address.ty),
            name: plain(&item.address.name),
            identifier: item.identifier.as_ref().map(plain).unwrap_or_default(),
            url: dashboard_url::resource(&repo.name, stack, &item.address),
        }
    }
}

/// Of the newest failure, since each apply takes in the changes before it.
fn causes(stack: &StackOverview) -> Vec<(String, String)> {
    let mut pending = stack.pending.iter().rev().filter(|_| stack.status() == Status::Failed);
    let failed = pending.find_map(|one| {
        if let ApplyState::Failed { problems, .. } = &one.state { Some((one, problems)) } else { None }
    });
    let Some((pending, problems)) = failed else { return Vec::new() };
    let tasks = pending
        .work
        .tasks
        .iter()
        .filter(|one| matches!(one.outcome, Outcome::Failed { .. } | Outcome::Unsettled { .. }));
    let of_tasks = tasks.filter_map(|record| {
        Some((
            plain(format_args!("Could not {} {}", verb(record.task.operation), record.task.address)),
            Trouble::of(record)?.text,
        ))
    });
    let of_problems = problems.iter().map(|problem| match problem {
        Problem::Error { text, .. } => ("Error".to_owned(), plain_lines(text)),
        other => ("Error".to_owned(), plain_lines(&problem_text(other))),
    });
    of_tasks.chain(of_problems).take(MOST_CHANGES).collect()
}

/// A plan that waits is stored as it is, since an apply is held to it. So it is masked here.
fn waiting_changes(stack: &StackOverview) -> Vec<ChangeView> {
    let Some(mut plan) = stack.pending.iter().rev().find_map(|one| one.state.plan_to_confirm()).cloned() else {
        return Vec::new();
    };
    mask(&mut plan);
    changes::of_plan(&plan, &[])
}

fn text(error: RecordError) -> String {
    plain(error.with_causes())
}
