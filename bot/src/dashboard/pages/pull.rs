//! A pull request's plan in full, with folds and a filter.

use askama::Template;
use axum::extract::{Path, Query};
use axum::response::Html;
use carina_core::backend::StateLocation;
use carina_core::plan::Plan;
use jiff::Timestamp;
use serde::Deserialize;

use crate::dashboard::changes::{self, ChangeView, Kind, TO_DO};
use crate::dashboard::parts::{Frame, GitHubLinks, Link, Moment, plain};
use crate::dashboard::prose::Prose;
use crate::dashboard::visit::{Page, Visit};
use crate::dashboard_url;
use crate::engine::blocking;
use crate::forge::{PullNumber, url_segment};
use crate::masking::mask;
use crate::records::{FullPlan, FullStackPlan, PullPlans, RecordError, RecordStore};
use crate::render::Subject;
use crate::status::{Reader, ServedRepo};

/// Proxies limit the size of an answer: API Gateway to 10 MB.
const CHANGES_ON_A_PAGE: usize = 500;
/// With more than this, only what destroys starts unfolded.
const MOST_UNFOLDED: usize = 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    filter: String,
    kind: String,
    /// `all`, `none`, or nothing for the usual.
    unfold: String,
    page: String,
}

#[derive(Template)]
#[template(path = "dashboard/pull.html")]
struct Pull {
    frame: Frame,
    url: String,
    title: String,
    pull: Link,
    head: Link,
    /// `None` for a plan of which only the review's record is there.
    at: Option<Moment>,
    overview: Prose,
    problems: Vec<String>,
    filter: Filter,
    kind: Option<Kind>,
    stacks: Vec<StackView>,
    matching: usize,
    in_all: usize,
    page: usize,
    pages: usize,
}

struct StackView {
    path: String,
    url: String,
    /// `None` if it could not be planned.
    totals: Option<String>,
    changes: Vec<ChangeView>,
    remarks: Prose,
}

pub async fn page(
    visit: Visit,
    Path((owner, name, number)): Path<(String, String, String)>,
    Query(filter): Query<Filter>,
) -> Page {
    let repo = visit.repository(&owner, &name)?;
    let no_plan = || {
        let text = "A plan is kept here once it has been made with the dashboard on. If the pull request is open, \
                    comment /carina plan on it. If it was merged earlier, its stacks' history has what it changed.";
        visit
            .not_found("No plan of that pull request", text)
            .with_button("See the stacks", &dashboard_url::repository(&repo.name))
    };
    let number = PullNumber(number.parse().map_err(|_| no_plan())?);
    let reader = &visit.library().reader;
    let (stores, mut problems) = reader.stores(repo).await;
    let mut found = Vec::new();
    for store in &stores {
        match read(reader, store, repo, number, &mut problems).await {
            Ok(plan) => found.extend(plan),
            Err(error) => problems.push(error.with_causes()),
        }
    }
    let problems = Vec::from_iter(problems.iter().map(plain));
    let Some(plan) = newest(found) else {
        return Err(if problems.is_empty() { no_plan() } else { visit.unreadable(problems) });
    };
    let (frame, github) = (visit.frame(format!("Plan of #{number}")).in_repository(&repo.name), visit.github(repo));
    Ok(Html(blocking(move || Pull { problems, ..Pull::new(frame, &github, number, &plan, filter) }.to_string()).await))
}

/// A plan from before the dashboard was on is made from the review's records, and has no time.
async fn read(
    reader: &Reader,
    store: &RecordStore,
    repo: &ServedRepo,
    pull: PullNumber,
    problems: &mut Vec<String>,
) -> Result<Option<FullPlan>, RecordError> {
    if let Some(mut plan) = store.full_plan(&repo.name, pull).await? {
        // The operator may since have taken a state away from the repository, and the overview may speak of it.
        let is_withheld =
            |plan: &Plan| matches!(plan.location, StateLocation::S3 { .. }) && !reader.allows(repo, &plan.location);
        if plan.stacks.extract_if(.., |stack| stack.plan.as_ref().is_some_and(is_withheld)).count() > 0 {
            plan.overview = "Stacks whose state this repository may no longer use are left out.".to_owned();
        }
        return Ok(Some(plan));
    }
    let mut listing = store.pull_plans(&repo.name, pull).await?;
    problems.extend(listing.damaged.iter().map(ToString::to_string));
    listing.records.retain(|plans| reader.allows(repo, &plans.location));
    let Some(head) = listing.records.iter().find_map(|plans| plans.head.clone()) else { return Ok(None) };
    let stack = |plans: PullPlans| {
        let mut plan = plans.state.latest()?.plan.clone();
        mask(&mut plan);
        Some(FullStackPlan { path: plans.path, remarks: String::new(), plan: Some(plan), causes: Vec::new() })
    };
    let (title, overview, stacks) =
        (String::new(), String::new(), Vec::from_iter(listing.records.into_iter().filter_map(stack)));
    Ok((!stacks.is_empty()).then_some(FullPlan { at: Timestamp::MIN, head, title, overview, stacks }))
}

/// A whole plan is in one bucket, while the review's records are spread over several.
fn newest(mut found: Vec<FullPlan>) -> Option<FullPlan> {
    found.sort_by_key(|plan| plan.at);
    let mut newest = found.pop()?;
    if newest.at == Timestamp::MIN {
        newest.stacks.extend(found.into_iter().flat_map(|plan| plan.stacks));
        newest.stacks.sort_by(|one, other| one.path.cmp(&other.path));
    }
    Some(newest)
}

impl Pull {
    fn new(frame: Frame, github: &GitHubLinks, number: PullNumber, plan: &FullPlan, filter: Filter) -> Self {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == filter.kind);
        let wanted = filter.filter.trim().to_lowercase();
        let is_narrowed = kind.is_some() || !wanted.is_empty();
        let mut stacks = Vec::from_iter(plan.stacks.iter().map(|stack| StackView {
            path: plain(&stack.path),
            url: dashboard_url::stack(&github.repo, &stack.path),
            totals: stack.plan.as_ref().map(|plan| changes::totals(plan, TO_DO)),
            changes: stack.plan.as_ref().map(|plan| changes::of_plan(plan, &stack.causes)).unwrap_or_default(),
            remarks: Prose::new(if is_narrowed { "" } else { &stack.remarks }),
        }));
        let number_of_changes = |stacks: &[StackView]| stacks.iter().map(|stack| stack.changes.len()).sum::<usize>();
        let in_all = number_of_changes(&stacks);
        for StackView { path, changes, .. } in &mut stacks {
            let is_named = path.to_lowercase().contains(&wanted);
            changes
                .retain(|change| kind.is_none_or(|kind| kind == change.kind) && (is_named || change.mentions(&wanted)));
        }
        let matching = number_of_changes(&stacks);
        let pages = matching.div_ceil(CHANGES_ON_A_PAGE).max(1);
        let page = filter.page.parse().unwrap_or(1).clamp(1, pages);
        let mut position = 0;
        stacks.retain_mut(|stack| {
            let has_only_remarks = stack.changes.is_empty() && !stack.remarks.is_empty();
            stack.changes.retain_mut(|change| {
                position += 1;
                change.is_open = match filter.unfold.as_str() {
                    "all" => true,
                    "none" => false,
                    _ => matching <= MOST_UNFOLDED || change.kind <= Kind::Replace,
                };
                (position - 1) / CHANGES_ON_A_PAGE + 1 == page
            });
            !stack.changes.is_empty() || has_only_remarks && page == 1
        });
        Self {
            frame,
            url: dashboard_url::pull(&github.repo, number),
            title: plain(&plan.title),
            pull: github.to(&Subject::Pull(None, number)),
            head: github.to(&Subject::Commit(plan.head.clone())),
            at: (plan.at != Timestamp::MIN).then_some(Moment(plan.at)),
            overview: Prose::new(&plan.overview),
            problems: Vec::new(),
            filter,
            kind,
            stacks,
            matching,
            in_all,
            page,
            pages,
        }
    }

    /// With the same filter.
    fn link(&self, page: usize, unfold: &str) -> String {
        let [filter, kind, unfold] = [&self.filter.filter, &self.filter.kind, unfold].map(url_segment);
        format!("{}?filter={filter}&kind={kind}&unfold={unfold}&page={page}#changes", self.url)
    }
}
