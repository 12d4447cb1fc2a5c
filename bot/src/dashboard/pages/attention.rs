//! The first page: what needs a person, in every repository.

use askama::Template;
use axum::response::Html;

use crate::dashboard::parts::{Frame, Standing, plain};
use crate::dashboard::visit::{Page, Visit};
use crate::dashboard_url;
use crate::forge::RepoName;
use crate::render::count;
use crate::status::{StackOverview, Status};

const MOST_LISTED: usize = 200;
const MOST_REASONS: usize = 3;

#[derive(Template)]
#[template(path = "dashboard/attention.html")]
struct Attention<'a> {
    frame: Frame,
    /// Each has a number and its word.
    tiles: Vec<(usize, &'static str)>,
    stacks: Vec<Standing>,
    in_all: usize,
    applying: Vec<Standing>,
    problems: Vec<(&'a RepoName, String)>,
    repositories: Vec<RepositoryRow<'a>>,
    /// How many the visitor may see, with or without stacks.
    given: usize,
}

struct RepositoryRow<'a> {
    name: &'a RepoName,
    url: String,
    stacks: usize,
    needy: usize,
}

pub async fn page(visit: Visit) -> Page {
    let overviews = super::overviews(&visit).await;
    let all = || overviews.iter().flat_map(|(repo, overview)| overview.stacks.iter().map(move |stack| (*repo, stack)));
    let standings = |is_wanted: fn(&StackOverview) -> bool| {
        let mut wanted = Vec::from_iter(all().filter(|(_, stack)| is_wanted(stack)));
        wanted.sort_by_key(|(_, stack)| stack.status());
        Vec::from_iter(wanted.into_iter().take(MOST_LISTED).map(|(repo, stack)| {
            let mut standing = Standing::new(stack, &visit.github(repo));
            // That it was never applied comes after the lock, and needs nobody.
            standing.reasons.truncate(if stack.status() == Status::NeverApplied { 1 } else { MOST_REASONS });
            standing
        }))
    };
    let number = |status: Status| (overviews.iter().map(|(_, overview)| overview.count(status)).sum(), status.name());
    let mut tiles = Vec::from([Status::Failed, Status::Waiting, Status::Held, Status::Drifted].map(number));
    tiles.push((all().filter(|(_, stack)| stack.lock.is_some()).count(), "locked"));
    let rows =
        overviews.iter().filter(|(_, overview)| !overview.stacks.is_empty()).map(|(repo, overview)| RepositoryRow {
            name: &repo.name,
            url: dashboard_url::repository(&repo.name),
            stacks: overview.stacks.len(),
            needy: overview.stacks.iter().filter(|stack| stack.needs_attention()).count(),
        });
    let problems =
        overviews.iter().flat_map(|(repo, overview)| overview.problems.iter().map(|one| (&repo.name, plain(one))));
    let page = Attention {
        frame: visit.frame("Needs attention"),
        tiles,
        stacks: standings(StackOverview::needs_attention),
        in_all: all().filter(|(_, stack)| stack.needs_attention()).count(),
        applying: standings(|stack| stack.status() == Status::Applying && !stack.needs_attention()),
        problems: problems.collect(),
        repositories: rows.collect(),
        given: overviews.len(),
    };
    Ok(Html(page.to_string()))
}
