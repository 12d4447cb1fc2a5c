//! Who has a state locked. That is no record, but an object beside the state.

use std::sync::Arc;

use carina_core::Error;
use carina_core::backend::StateLocation;
use carina_core::provider::Connector;
use carina_core::state::live_lock;
use carina_lang::BackendConfig;
use futures::StreamExt;

use super::StackOverview;
use super::gather::READS_AT_ONCE;
use crate::records::state_in;

/// Begins the name under which the bot holds a lock.
pub const BOT_LOCK_HOLDER: &str = "carina-bot@";

/// Looks only at the stacks whose applied commit was asked for, and for which `cloud` gives a connection. A lock that
/// cannot be read changes no stack's status, so the first such problem is given instead.
pub async fn add_locks(
    stacks: &mut [StackOverview],
    cloud: impl Fn(&StateLocation) -> Option<Arc<dyn Connector>>,
) -> Option<String> {
    let mut reads = Vec::new();
    for stack in stacks.iter_mut().filter(|stack| stack.applied.is_some()) {
        if let Some(location @ StateLocation::S3 { bucket, key }) = &stack.location
            && let Some(cloud) = cloud(location)
        {
            let backend = BackendConfig::S3(state_in(bucket, key, stack.region.clone()));
            reads.push(add_lock(stack, cloud, backend));
        }
    }
    let read: Vec<_> = futures::stream::iter(reads).buffered(READS_AT_ONCE).collect().await;
    let first = read.into_iter().find_map(Result::err)?;
    Some(format!("a stack may be locked: {:#}", anyhow::Error::from(first)))
}

async fn add_lock(stack: &mut StackOverview, cloud: Arc<dyn Connector>, backend: BackendConfig) -> Result<(), Error> {
    let lock = live_lock(&carina_core::open_store(&*cloud, &backend).await?).await?;
    stack.lock = lock.filter(|lock| !lock.who.starts_with(BOT_LOCK_HOLDER));
    Ok(())
}
