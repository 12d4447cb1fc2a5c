//! A repository's stacks, as a graph and a table.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::{Path, Query};
use axum::response::Html;
use serde::Deserialize;

use crate::dashboard::graph::{Graph, NODE_HEIGHT, NODE_WIDTH, NoGraph};
use crate::dashboard::parts::{Frame, Link, Standing, plain};
use crate::dashboard::visit::{Page, Visit};
use crate::dashboard_url;
use crate::forge::PullNumber;
use crate::render::Subject;
use crate::status::{StackOverview, Status};

const MOST_PULLS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    status: String,
}

#[derive(Template)]
#[template(path = "dashboard/repository.html")]
struct Repository {
    frame: Frame,
    url: String,
    github_url: Option<String>,
    in_all: usize,
    counts: Vec<(usize, Status)>,
    chosen: Option<Status>,
    problems: Vec<String>,
    is_from_history: bool,
    graph: Result<Graph, NoGraph>,
    rows: Vec<Row>,
    /// Those that have a plan, newest first.
    pulls: Vec<(PullNumber, String)>,
}

struct Row {
    standing: Standing,
    commit: Option<Link>,
}

pub async fn page(visit: Visit, Path((owner, name)): Path<(String, String)>, Query(filter): Query<Filter>) -> Page {
    let repo = visit.repository(&owner, &name)?;
    let (overview, github) = (visit.library().whole(repo).await, visit.github(repo));
    let (mut problems, mut pulls) = (Vec::from_iter(overview.problems.iter().map(plain)), BTreeSet::new());
    for store in &overview.stores {
        match store.pulls_with_plans(&repo.name).await {
            Ok(found) => pulls.extend(found),
            Err(error) => problems.push(plain(error.with_causes())),
        }
    }
    let chosen = Status::ALL.into_iter().find(|status| status.name() == filter.status);
    let mut stacks =
        Vec::from_iter(overview.stacks.iter().filter(|stack| chosen.is_none_or(|one| one == stack.status())));
    stacks.sort_by_key(|stack| stack.status());
    let row = |stack: &StackOverview| Row {
        standing: Standing::new(stack, &github),
        commit: stack.commit().map(|commit| github.to(&Subject::Commit(commit.clone()))),
    };
    let counts = Status::ALL.into_iter().map(|status| (overview.count(status), status));
    let page = Repository {
        frame: visit.frame(repo.name.as_str()),
        url: dashboard_url::repository(&repo.name),
        github_url: github.home(),
        in_all: overview.stacks.len(),
        counts: counts.filter(|(number, _)| *number > 0).collect(),
        chosen,
        problems,
        is_from_history: overview.is_from_history,
        graph: Graph::new(&repo.name, &overview.stacks),
        rows: stacks.into_iter().map(row).collect(),
        pulls: pulls
            .into_iter()
            .rev()
            .take(MOST_PULLS)
            .map(|pull| (pull, dashboard_url::pull(&repo.name, pull)))
            .collect(),
    };
    Ok(Html(page.to_string()))
}
