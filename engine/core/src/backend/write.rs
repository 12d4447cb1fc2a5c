//! Conditional writes that survive a lost response.

use super::{Backend, BackendError, Condition, Object, Version};
use crate::retry::Backoff;

/// Writes `body`, which must be unique to this write. A write that landed can still be answered with
/// an error, and its retry then fails its own condition, so any doubt is settled by reading back.
pub async fn put_confirmed(
    backend: &dyn Backend,
    key: &str,
    body: &[u8],
    condition: &Condition,
) -> Result<Version, BackendError> {
    let mut backoff = Backoff::for_storage();
    loop {
        let error = match backend.put(key, body.to_vec(), condition.clone()).await {
            Err(error @ (BackendError::ConditionFailed | BackendError::Transient(_))) => error,
            answer => return answer,
        };
        let stored = get_with_retry(backend, key).await?;
        match (stored, condition) {
            (Some(object), _) if object.body == body => return Ok(object.version),
            (None, Condition::Absent) => {}
            (Some(object), Condition::Matches(version)) if object.version == *version => {}
            _ => return Err(BackendError::ConditionFailed),
        }
        if !backoff.wait().await {
            return Err(error);
        }
    }
}

pub async fn get_with_retry(backend: &dyn Backend, key: &str) -> Result<Option<Object>, BackendError> {
    with_retry(|| backend.get(key)).await
}

/// Repeats a call that is safe to repeat, while its failure is transient.
pub async fn with_retry<T, F>(call: impl FnMut() -> F) -> Result<T, BackendError>
where
    F: Future<Output = Result<T, BackendError>>,
{
    Backoff::for_storage().retry(call, |error| matches!(error, BackendError::Transient(_))).await
}
