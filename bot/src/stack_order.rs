//! Runs work on stacks in parallel, each after those that it follows.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;

use crate::repo::{AffectedStack, StackPath};

const STACKS_AT_ONCE: usize = 8;

/// `work` gets a stack and the results of the stacks that it follows. The results come back in the order of
/// `stacks`, in which no stack may follow a later one.
pub async fn in_dependency_order<'a, T: Send + Sync + 'a>(
    stacks: &'a [AffectedStack],
    work: impl Fn(&'a AffectedStack, Vec<Arc<T>>) -> BoxFuture<'a, T>,
) -> Vec<T> {
    let position: BTreeMap<&StackPath, usize> = stacks.iter().enumerate().map(|(at, t)| (&t.path, at)).collect();
    let mut results: Vec<Option<Arc<T>>> = stacks.iter().map(|_| None).collect();
    let mut waiting: Vec<usize> = (0..stacks.len()).collect();
    let mut running = FuturesUnordered::new();
    loop {
        waiting.retain(|&at| {
            if running.len() == STACKS_AT_ONCE {
                return true;
            }
            let earlier = stacks[at].after.iter().filter_map(|path| position.get(path)).filter(|first| **first < at);
            let Some(inputs) = earlier.map(|first| results[*first].clone()).collect() else { return true };
            let job = work(&stacks[at], inputs);
            running.push(async move { (at, job.await) });
            false
        });
        let Some((at, result)) = running.next().await else { break };
        results[at] = Some(Arc::new(result));
    }
    // Every job has ended, and has dropped its inputs.
    results.into_iter().flatten().filter_map(Arc::into_inner).collect()
}
