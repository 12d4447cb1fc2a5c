//! Calls a provider as fast as it allows, and repeats a call whose failure is transient.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use carina_lang::{AssumeRole, Code, Diagnostic, ProviderSettings, Span};
use carina_schema::{Attributes, ResourceType};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;

use crate::error::Error;
use crate::provider::{
    AccountId, Body, ClientToken, CloudError, Connector, ErrorKind, Identifier, Inventory, Progress, Provider,
    RepeatedCreate, Request, RequestHandle,
};
use crate::retry::retry_cloud_call;
use crate::state::lock::Lease;

const FIRST_WINDOW: usize = 24;
const WIDEST_WINDOW: usize = 128;
/// For a first attempt, so that thousands of creates do not each read the lock. A retry always reads it.
const LOCK_TRUSTED_FOR: Duration = Duration::from_secs(1);
/// A call is given minutes in all, and whoever waits should hear why long before that.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);

/// One account and region.
pub(crate) struct Cloud {
    provider: Arc<dyn Provider>,
    pub account: AccountId,
    pub role: Option<AssumeRole>,
    pacer: Pacer,
}

/// A call that failed for good.
pub(crate) struct CallFailure {
    pub error: CloudError,
    /// Some attempt got no clear answer, so it may have taken effect all the same.
    pub in_doubt: bool,
}

impl Cloud {
    /// `span` is the provider's block.
    pub async fn connect(connector: &dyn Connector, settings: &ProviderSettings, span: &Span) -> Result<Self, Error> {
        let failed =
            |source| Error::Cloud { doing: format!("find out the AWS account for {}", settings.region), source };
        let provider = connector.provider(settings).await.map_err(failed)?;
        let pacer = Pacer::new();
        let account = pacer.call(|| provider.account()).await.map_err(|refusal| failed(refusal.error))?;
        let refusal = |why: &str| {
            let error = Diagnostic::error(
                Code("wrong-account"),
                format!("these credentials are for account {account}, which {why}"),
            );
            Err(error.at(span).help("check which credentials are in use").into())
        };
        if settings.forbidden_account_ids.contains(&account.0) {
            return refusal("is in forbidden_account_ids");
        }
        if !settings.allowed_account_ids.is_empty() && !settings.allowed_account_ids.contains(&account.0) {
            return refusal("is not in allowed_account_ids");
        }
        Ok(Self { provider, account, role: settings.assume_role.clone(), pacer })
    }

    pub async fn read(
        &self,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        self.pacer.call(|| self.provider.read(ty, identifier, known)).await.map_err(|refusal| refusal.error)
    }

    pub async fn query(&self, ty: &ResourceType, inputs: &Attributes) -> Result<Attributes, CloudError> {
        self.pacer.call(|| self.provider.query(ty, inputs)).await.map_err(|refusal| refusal.error)
    }

    pub fn inventory(&self) -> Option<&dyn Inventory> {
        self.provider.inventory()
    }

    /// For a call that changes nothing.
    pub async fn paced<T, F>(&self, call: impl FnMut() -> F) -> Result<T, CloudError>
    where
        F: Future<Output = Result<T, CloudError>>,
    {
        self.pacer.call(call).await.map_err(|refusal| refusal.error)
    }

    pub async fn submit(
        &self,
        ty: &ResourceType,
        request: &Request,
        body: Option<&Body>,
        token: &ClientToken,
        lease: &Lease,
    ) -> Result<Progress, CallFailure> {
        let is_risky =
            matches!(request, Request::Create { .. }) && self.repeated_create(ty) == RepeatedCreate::Duplicates;
        // A throttled call was not taken, so even such a create is repeated. One with no clear answer is not.
        let attempt = || async {
            let sending = match body {
                Some(body) => self.provider.upload(ty, request, body, token),
                None => self.provider.submit(ty, request, token),
            };
            sending.await.map_err(|error| CloudError {
                was_retried: error.was_retried || (is_risky && error.kind == ErrorKind::Transient),
                ..error
            })
        };
        self.send(lease, attempt).await
    }

    pub fn repeated_create(&self, ty: &ResourceType) -> RepeatedCreate {
        self.provider.repeated_create(ty)
    }

    pub async fn poll(&self, ty: &ResourceType, handle: &RequestHandle, lease: &Lease) -> Result<Progress, CloudError> {
        let poll = || self.provider.poll(ty, handle);
        let answer = if self.provider.sends_when_polled(ty, handle) {
            self.send(lease, poll).await
        } else {
            self.pacer.call(poll).await
        };
        answer.map_err(|refusal| refusal.error)
    }

    /// Makes a call that changes the cloud. The lock is checked after the wait for its turn and after each pause, since
    /// either can outlast it.
    async fn send<F>(&self, lease: &Lease, call: impl Fn() -> F) -> Result<Progress, CallFailure>
    where
        F: Future<Output = Result<Progress, CloudError>>,
    {
        let lost =
            || CloudError::new(ErrorKind::LockLost, "LockLost", "the state's lock was lost, so this run stopped");
        let (call, was_broken_off) = (&call, &AtomicBool::new(false));
        let mut max_age = LOCK_TRUSTED_FOR;
        let attempt = || {
            let max_age = std::mem::take(&mut max_age);
            async move {
                lease.verify(max_age).await;
                if !lease.is_kept().await {
                    return Err(lost());
                }
                lease.while_held(call()).await.unwrap_or_else(|| {
                    was_broken_off.store(true, Ordering::Relaxed);
                    Err(lost())
                })
            }
        };
        let answer = self.pacer.call(attempt).await;
        answer.map_err(|failure| CallFailure {
            in_doubt: failure.in_doubt || was_broken_off.load(Ordering::Relaxed),
            ..failure
        })
    }

    pub fn kind_apart_from(&self, error: &CloudError, sent: &Attributes) -> ErrorKind {
        self.provider.kind_apart_from(error, sent)
    }

    pub async fn is_busy(
        &self,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<bool, CloudError> {
        self.pacer.call(|| self.provider.is_busy(ty, identifier, known)).await.map_err(|refusal| refusal.error)
    }
}

/// Bounds the calls in flight. The bound grows slowly while calls succeed and shrinks at once when
/// they are throttled, as TCP's window does, because AWS publishes no rate.
struct Pacer {
    slots: Semaphore,
    window: Mutex<Window>,
    has_told_of_silence: AtomicBool,
}

struct Window {
    size: usize,
    /// Slots that are in use and will not be handed out again.
    owed: usize,
    successes: usize,
    /// Counts the shrinkings, so that one burst of refusals shrinks it once.
    generation: u64,
}

impl Pacer {
    fn new() -> Self {
        let window = Window { size: FIRST_WINDOW, owed: 0, successes: 0, generation: 0 };
        Self {
            slots: Semaphore::new(FIRST_WINDOW),
            window: Mutex::new(window),
            has_told_of_silence: AtomicBool::new(false),
        }
    }

    async fn call<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, CallFailure>
    where
        F: Future<Output = Result<T, CloudError>>,
    {
        let in_doubt = AtomicBool::new(false);
        let paced = || {
            let call = self.in_turn(attempt());
            async {
                call.await
                    .inspect_err(|error| _ = in_doubt.fetch_or(error.kind == ErrorKind::Transient, Ordering::Relaxed))
            }
        };
        retry_cloud_call(paced).await.map_err(|error| CallFailure { error, in_doubt: in_doubt.into_inner() })
    }

    async fn in_turn<T>(&self, call: impl Future<Output = Result<T, CloudError>>) -> Result<T, CloudError> {
        let slot = self.slots.acquire().await.ok();
        let generation = self.window().generation;
        let answer = tokio::select! {
            biased;
            answer = call => answer,
            never = self.tell_of_silence() => match never {},
        };
        let mut window = self.window();
        match &answer {
            Err(error) if error.kind == ErrorKind::Throttled && window.generation == generation => {
                let cut = window.size.div_ceil(4).min(window.size - 1);
                window.size -= cut;
                window.owed += cut - self.slots.forget_permits(cut);
                window.generation += 1;
                window.successes = 0;
            }
            Ok(_) if window.successes >= window.size && window.size < WIDEST_WINDOW => {
                window.size += 1;
                window.successes = 0;
                self.slots.add_permits(1);
            }
            Ok(_) => window.successes += 1,
            Err(_) => {}
        }
        if let (Some(slot), 1..) = (slot, window.owed) {
            window.owed -= 1;
            slot.forget();
        }
        answer
    }

    async fn tell_of_silence(&self) -> Infallible {
        tokio::time::sleep(LONGEST_SILENCE).await;
        if !self.has_told_of_silence.swap(true, Ordering::Relaxed) {
            tracing::warn!("AWS has not answered a call for {} seconds; still waiting", LONGEST_SILENCE.as_secs());
        }
        std::future::pending().await
    }

    fn window(&self) -> MutexGuard<'_, Window> {
        self.window.lock()
    }
}
