//! One file for each page, with its template in `templates/dashboard/`.

pub(super) mod attention;
pub(super) mod pull;
pub(super) mod repository;
pub(super) mod search;
pub(super) mod stack;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::visit::Visit;
use crate::status::{Overview, ServedRepo};

const REPOSITORIES_AT_ONCE: usize = 16;
/// One bucket that does not answer must not hide what the others say.
const PATIENCE: Duration = Duration::from_secs(10);

/// Of each repository that the visitor may see.
async fn overviews(visit: &Visit) -> Vec<(&ServedRepo, Arc<Overview>)> {
    let (deadline, turns) = (Instant::now() + PATIENCE, Arc::new(Semaphore::new(REPOSITORIES_AT_ONCE)));
    let reads = visit.repositories().iter().map(|repo| {
        let (library, own, turns) = (visit.library().clone(), repo.clone(), Arc::clone(&turns));
        // One that has begun goes on, so that what it finds out is there for the next visit.
        let reading = tokio::spawn(async move {
            let _turn = timeout_at(deadline, turns.acquire()).await.ok()?;
            Some(library.notable(&own).await)
        });
        async move {
            let read = timeout_at(deadline, reading).await.ok().and_then(Result::ok).flatten();
            let problems = vec!["Its records were not read in time. Load this page again.".to_owned()];
            (repo, read.unwrap_or_else(|| Arc::new(Overview { problems, ..Overview::default() })))
        }
    });
    join_all(Vec::from_iter(reads)).await
}
