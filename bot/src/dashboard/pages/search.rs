//! Finds a resource by its name, its ID or its ARN, in every repository.

use askama::Template;
use axum::extract::Query;
use axum::response::Html;
use futures::StreamExt;
use serde::Deserialize;

use super::stack::ResourceRow;
use crate::dashboard::library::Library;
use crate::dashboard::parts::{Frame, Standing, plain};
use crate::dashboard::visit::{Page, Visit};
use crate::dashboard_url;
use crate::forge::RepoName;
use crate::render::count;
use crate::status::{Overview, ServedRepo, StackOverview};

const MOST_FOUND: usize = 100;
const MOST_PROBLEMS: usize = 5;
const STACKS_AT_ONCE: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    q: String,
}

#[derive(Template)]
#[template(path = "dashboard/search.html")]
struct Search<'a> {
    frame: Frame,
    stacks: Vec<Standing>,
    hits: Vec<Hit<'a>>,
    in_all: usize,
    problems: Vec<String>,
}

struct Hit<'a> {
    /// It has exactly that name or ID.
    is_exact: bool,
    resource: ResourceRow,
    repo: &'a RepoName,
    stack: String,
    stack_url: String,
}

pub async fn page(visit: Visit, Query(Wanted { q }): Query<Wanted>) -> Page {
    let wanted = q.trim().to_lowercase();
    let frame = Frame { query: q.trim().to_owned(), ..visit.frame("Search") };
    let mut page = Search { frame, stacks: Vec::new(), hits: Vec::new(), in_all: 0, problems: Vec::new() };
    let overviews = if wanted.is_empty() { Vec::new() } else { super::overviews(&visit).await };
    let mut searches = Vec::new();
    for (repo, overview) in &overviews {
        page.problems.extend(overview.problems.iter().map(|problem| plain(format_args!("{}: {problem}", repo.name))));
        let named = overview.stacks.iter().filter(|stack| stack.path.as_str().to_lowercase().contains(&wanted));
        page.stacks
            .extend(named.take(MOST_FOUND - page.stacks.len()).map(|stack| Standing::new(stack, &visit.github(repo))));
        searches.extend(overview.stacks.iter().map(|stack| search(visit.library(), repo, overview, stack, &wanted)));
    }
    let mut searches = futures::stream::iter(searches).buffered(STACKS_AT_ONCE);
    while let Some(found) = searches.next().await {
        match found {
            Ok((hits, in_all)) => {
                page.hits.extend(hits);
                page.hits.sort_by_key(|hit| !hit.is_exact);
                page.hits.truncate(MOST_FOUND);
                page.in_all += in_all;
            }
            Err(problem) => page.problems.push(problem),
        }
    }
    page.problems.truncate(MOST_PROBLEMS);
    Ok(Html(page.to_string()))
}

/// Gives the best, and how many there are.
async fn search<'a>(
    library: &Library,
    repo: &'a ServedRepo,
    overview: &Overview,
    stack: &StackOverview,
    wanted: &str,
) -> Result<(Vec<Hit<'a>>, usize), String> {
    let Some((location, store)) = stack.location.as_ref().and_then(|at| Some((at, overview.store_of(at)?))) else {
        return Ok(Default::default());
    };
    let inventory = library.recent_inventory(store, location).await;
    let inventory =
        inventory.map_err(|error| plain(format_args!("{}: {:#}", stack.path, anyhow::Error::from(error))))?;
    let found = inventory.resources.iter().filter(|item| item.mentions(wanted)).map(|item| {
        let names = [item.address.name.as_str()]
            .into_iter()
            .chain(item.identifier.iter().chain(&item.labels).map(String::as_str));
        (names.into_iter().any(|name| name.to_lowercase() == wanted), item)
    });
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|(is_exact, _)| !is_exact);
    let hits = found.iter().take(MOST_FOUND).map(|(is_exact, item)| Hit {
        is_exact: *is_exact,
        resource: ResourceRow::new(repo, &stack.path, item),
        repo: &repo.name,
        stack: plain(&stack.path),
        stack_url: dashboard_url::stack(&repo.name, &stack.path),
    });
    Ok((hits.collect(), found.len()))
}
