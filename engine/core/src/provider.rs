//! The cloud, as the engine sees it. Retries, polling and pacing are the engine's, so each method is one attempt.
//! Only where a method makes several calls does the provider repeat them, one by one, with the engine's helper.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use carina_lang::{BackendConfig, ProviderSettings};
use carina_schema::{Attributes, ResourceType};
use serde::{Deserialize, Serialize};

use crate::backend::{BackendError, StateStore};
use crate::prices::{PriceQuery, Product};

/// Opens providers and backends: AWS's, or the sandbox's.
#[async_trait]
pub trait Connector: Send + Sync {
    /// Makes no call. The engine checks the account guards.
    async fn provider(&self, settings: &ProviderSettings) -> Result<Arc<dyn Provider>, CloudError>;

    /// Makes no call and creates nothing.
    async fn backend(&self, config: &BackendConfig) -> Result<StateStore, BackendError>;

    /// Decrypts with KMS, under the ambient credentials and region.
    async fn decrypt(&self, ciphertext: &[u8], key: Option<&str>) -> Result<Vec<u8>, CloudError>;

    /// Every product that matches, under the ambient credentials. The answer may come from a cache.
    async fn prices(&self, _query: &PriceQuery) -> Result<Arc<[Product]>, CloudError> {
        Err(CloudError::new(ErrorKind::Rejected, "Unsupported", "this cloud has no price list"))
    }
}

/// One account and region. Attributes are in the user's shape, with secrets in clear.
#[async_trait]
pub trait Provider: Send + Sync {
    async fn account(&self) -> Result<AccountId, CloudError>;

    /// `None` only when the cloud says that the resource does not exist. An identifier that cannot be
    /// understood is an error. `known` is what state holds, for a type whose identifier alone does not
    /// say where to look.
    async fn read(
        &self,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError>;

    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }

    /// Reads a data source. Finding nothing is an error.
    async fn query(&self, ty: &ResourceType, inputs: &Attributes) -> Result<Attributes, CloudError>;

    /// The same token and request name the same operation, as far as `repeated_create` says.
    async fn submit(&self, ty: &ResourceType, request: &Request, token: &ClientToken) -> Result<Progress, CloudError>;

    /// [`Provider::submit`], for a create or update that sends bytes.
    async fn upload(
        &self,
        ty: &ResourceType,
        request: &Request,
        _body: &Body,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        self.submit(ty, request, token).await
    }

    fn repeated_create(&self, ty: &ResourceType) -> RepeatedCreate;

    async fn poll(&self, ty: &ResourceType, handle: &RequestHandle) -> Result<Progress, CloudError>;

    /// Whether polling may send the next step of an operation that has several.
    fn sends_when_polled(&self, _ty: &ResourceType, _handle: &RequestHandle) -> bool {
        false
    }

    /// A failure's kind can rest on words in its message, which may also quote what was sent. This gives the kind
    /// that it has with those quotations left out.
    fn kind_apart_from(&self, error: &CloudError, _sent: &Attributes) -> ErrorKind {
        error.kind
    }

    /// Whether any request on the object, ours or not, has yet to end.
    async fn is_busy(&self, ty: &ResourceType, identifier: &Identifier, known: &Attributes)
    -> Result<bool, CloudError>;

    /// Those of `actions` that IAM's simulator denies to the principal, by default the caller. With no
    /// `resources` they are tried on `*`.
    async fn denied_actions(
        &self,
        _principal_arn: Option<&str>,
        _actions: &[String],
        _resources: &[String],
    ) -> Result<Vec<Denial>, CloudError> {
        Err(CloudError::new(ErrorKind::Rejected, "Unsupported", "this provider cannot simulate permissions"))
    }
}

/// What an account and region hold, for an import. Only `page` is a single attempt.
#[async_trait]
pub trait Inventory: Sync {
    /// The type and the inputs are in the cloud's spelling, so that listing needs no schema.
    async fn page(
        &self,
        cloud_name: &str,
        inputs: Option<&serde_json::Value>,
        token: Option<&str>,
    ) -> Result<Page, CloudError>;

    /// The IDs of what the cloud has put into networks by itself, such as the default VPC, which reads do not tell apart.
    async fn default_network_ids(&self) -> Result<BTreeSet<String>, CloudError>;

    /// Those of CloudFormation.
    async fn stack_names(&self) -> Result<Vec<String>, CloudError>;

    async fn stack_members(&self, stack: &str) -> Result<Vec<StackMember>, CloudError>;
}

pub struct Page {
    pub identifiers: Vec<Identifier>,
    pub next: Option<String>,
}

/// One resource of a CloudFormation stack.
pub struct StackMember {
    pub logical_id: String,
    pub cloud_name: String,
    /// It may be the identifier, a part of that, or another name. `None` if the object does not exist.
    pub physical_id: Option<Identifier>,
}

/// What comes of sending a create again, when nobody knows whether the first one arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepeatedCreate {
    /// For this long after the first, the service knows the client token and answers with the first request.
    KnownByToken(Duration),
    /// The request names its object and sets all of it, as a bucket's setting does, so twice is the same as once.
    Harmless,
    /// It makes a second object.
    Duplicates,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    pub action: String,
    /// A policy forbids it, as opposed to none allowing it.
    pub explicit: bool,
    /// A condition needs a value that the simulation lacked, so the real call may be allowed.
    pub missing_context: bool,
}

/// It has no `Debug`, because it holds secrets in clear.
#[derive(Clone)]
pub enum Request {
    Create {
        attributes: Attributes,
    },
    /// `before` is as read, so it lacks write-only values. `after` is `before` with the change laid over
    /// it, and has them.
    Update {
        identifier: Identifier,
        before: Attributes,
        after: Attributes,
    },
    /// With `force`, what the resource holds is deleted first.
    Delete {
        identifier: Identifier,
        before: Attributes,
        force: bool,
    },
}

/// The bytes of an object. They are no attribute, so that nothing which stores or shows attributes can come by them.
pub struct Body {
    pub bytes: bytes::Bytes,
    /// Then nothing by which they could be guessed may be left beside them.
    pub is_secret: bool,
}

impl Request {
    /// The values that an answer to it might quote.
    pub fn attributes(&self) -> &Attributes {
        match self {
            Self::Create { attributes }
            | Self::Update { after: attributes, .. }
            | Self::Delete { before: attributes, .. } => attributes,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Progress {
    /// The handle may differ from one answer to the next; the newest is the one to poll.
    Running {
        handle: RequestHandle,
        identifier: Option<Identifier>,
        retry_after: Option<Duration>,
    },
    /// A create always has an identifier.
    Succeeded {
        identifier: Option<Identifier>,
    },
    Failed {
        identifier: Option<Identifier>,
        error: CloudError,
    },
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct CloudError {
    pub kind: ErrorKind,
    /// The service's own name for it.
    pub code: String,
    pub message: String,
    /// It is transient, and has outlasted every attempt: see `retry_cloud_call`.
    pub was_retried: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Throttled,
    /// A timeout, a broken connection or a server error: the call may or may not have taken effect.
    Transient,
    /// Another operation holds the resource.
    Busy,
    /// Something still uses the resource, so it cannot be deleted yet.
    InUse,
    /// A service cannot use the role or principal that the request names, as happens while that is new.
    AccessNotReady,
    /// The name was freed a moment ago, and cannot be taken yet.
    NameNotFree,
    /// The account has as many as it may.
    OverQuota,
    NotFound,
    AlreadyExists,
    NotUpdatable,
    AccessDenied,
    /// The handle is too old, or was never issued.
    UnknownRequest,
    /// The client token was used for another request.
    TokenConflict,
    /// The engine did not make the call, or broke it off, since the state's lock is no longer its own.
    LockLost,
    /// Refused for any other reason that trying again will not change.
    Rejected,
}

impl ErrorKind {
    /// Whether the same call may succeed later, with nothing put right by anyone.
    pub fn may_pass(self) -> bool {
        use ErrorKind::*;
        matches!(self, Throttled | Transient | Busy | AccessNotReady | NameNotFree | LockLost)
    }
}

impl CloudError {
    pub fn new(kind: ErrorKind, code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, code: code.into(), message: message.into(), was_retried: false }
    }
}

macro_rules! text_newtype {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

text_newtype!(AccountId);
text_newtype!(
    /// The cloud's name for a resource, exactly as state holds it.
    Identifier
);
text_newtype!(
    /// Names one create. A name can come back, and with it the identifier, so only this tells an object from its
    /// successor. An object that was imported, or that Carina or an earlier release made, has none.
    Creation
);
text_newtype!(
    /// A UUID, so that a provider can derive further tokens by adding to it.
    ClientToken
);
text_newtype!(
    /// What a provider needs to follow an operation. It is stored, so it holds no secret.
    RequestHandle
);
