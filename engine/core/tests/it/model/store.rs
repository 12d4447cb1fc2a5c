//! A bucket with S3's conditional requests.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use carina_core::backend::{Backend, BackendError, Condition, Object, Page, Version};
use carina_core::state::LockInfo;

use super::{LOCK_KEY, World};

#[derive(Clone, Default)]
pub struct Store {
    pub objects: BTreeMap<String, Object>,
    pub bytes_written: usize,
    pub writes: usize,
    /// How long a write takes to arrive.
    pub slowness: Duration,
}

impl Store {
    pub fn lock(&self) -> Option<LockInfo> {
        self.objects.get(LOCK_KEY).map(|object| serde_json::from_slice(&object.body).unwrap())
    }

    /// Locks go by the wall clock, which a test cannot wind on.
    pub fn let_lock_expire(&mut self) {
        if let Some(lock) = self.lock() {
            self.write(LOCK_KEY, serde_json::to_vec(&LockInfo { expires: lock.created, ..lock }).unwrap());
        }
    }

    pub fn write(&mut self, key: &str, body: Vec<u8>) -> Version {
        self.writes += 1;
        self.bytes_written += body.len();
        let version = Version(self.writes.to_string());
        self.objects.insert(key.to_owned(), Object { body, version: version.clone() });
        version
    }

    fn check(&self, key: &str, expected: Option<&Version>) -> Result<(), BackendError> {
        let holds = self.objects.get(key).map(|object| &object.version) == expected;
        if holds { Ok(()) } else { Err(BackendError::ConditionFailed) }
    }
}

#[async_trait]
impl Backend for World {
    async fn get(&self, key: &str) -> Result<Option<Object>, BackendError> {
        self.call_store(|store| Ok(store.objects.get(key).cloned())).await
    }

    async fn put(&self, key: &str, body: Vec<u8>, condition: Condition) -> Result<Version, BackendError> {
        let slowness = self.get().store.slowness;
        if !slowness.is_zero() {
            tokio::time::sleep(slowness).await;
        }
        let expected = if let Condition::Matches(version) = &condition { Some(version) } else { None };
        self.call_store(|store| store.check(key, expected).map(|()| store.write(key, body))).await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), BackendError> {
        self.call_store(|store| {
            version.map_or(Ok(()), |_| store.check(key, version))?;
            store.objects.remove(key);
            Ok(())
        })
        .await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, BackendError> {
        self.call_store(|store| Ok(store.objects.keys().filter(|key| key.starts_with(prefix)).cloned().collect())).await
    }

    async fn list_page(&self, prefix: &str, after: &str) -> Result<Page, BackendError> {
        const PAGE: usize = 4;
        self.call_store(|store| {
            let mut listed = store.objects.iter().filter(|(key, _)| key.starts_with(prefix) && key.as_str() > after);
            let objects =
                listed.by_ref().take(PAGE).map(|(key, object)| (key.clone(), object.version.clone())).collect();
            Ok(Page { objects, is_last: listed.next().is_none() })
        })
        .await
    }

    async fn create(&self) -> Result<(), BackendError> {
        panic!("the model's bucket always exists")
    }
}
