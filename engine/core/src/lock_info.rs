//! What a lock file says: who holds a state, for what and until when.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockInfo {
    pub id: String,
    pub operation: String,
    pub who: String,
    pub created: Timestamp,
    pub expires: Timestamp,
}

impl LockInfo {
    pub(crate) fn lasting(&self, life: Duration) -> Self {
        let created = Timestamp::now();
        Self { created, expires: created + life, ..self.clone() }
    }

    pub fn is_live(&self) -> bool {
        self.expires > Timestamp::now()
    }
}

impl fmt::Display for LockInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, until {:.0} unless renewed)", self.who, self.operation, self.expires)
    }
}
