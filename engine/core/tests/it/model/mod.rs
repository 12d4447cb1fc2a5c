//! A cloud and a store that share one count of calls, so that a fault can strike any of them.

mod cloud;
mod quirks;
mod store;
mod write;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use async_trait::async_trait;
use carina_core::apply::{ApplyOptions, ApplyReport, Approver, apply};
use carina_core::backend::{BackendError, StateStore};
use carina_core::plan::{Plan, PlanOptions};
use carina_core::provider::{CloudError, Connector, ErrorKind, Provider};
use carina_core::{Error, Stack};
use carina_lang::{BackendConfig, Config, FixedHost, Loader, MemoryFiles, ProviderSettings};
use carina_schema::Catalog;
pub use cloud::Cloud;
pub use quirks::{Quirks, rewrite_texts};
pub use store::Store;
use tokio_util::sync::CancellationToken;
pub use write::Write;

pub const STATE_KEY: &str = "state.json";
pub const LOCK_KEY: &str = "state.json.lock";

const PREAMBLE: &str = "
provider awscc { region = aws.Region.eu_west_1 }
backend s3 { bucket = 'states'  key = 'state.json'  region = 'eu-west-1' }
";

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| Arc::new(Catalog::bundled()));

pub fn load(resources: &str) -> Arc<Config> {
    load_with_modules(resources, &[])
}

/// Each module is a name and a source, and is used as `../name`.
pub fn load_with_modules(resources: &str, modules: &[(&str, String)]) -> Arc<Config> {
    let modules = modules.iter().map(|(name, source)| (format!("{name}/main.crn"), source.clone()));
    let files = MemoryFiles::from_iter(modules.chain([("stack/main.crn".into(), format!("{PREAMBLE}{resources}"))]));
    let loader = Loader::new(Arc::new(files), Arc::new(FixedHost::default()), Arc::clone(&CATALOG));
    Arc::new(carina_lang::load(&loader, Path::new("stack")).unwrap_or_else(|errors| panic!("{errors}\n{resources}")))
}

/// Runs `test` on a clock that jumps ahead whenever everything waits. The seed decides the order of calls, how long
/// each request takes and the engine's jitter.
pub fn simulate<T>(seed: u64, test: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(test)
}

/// Runs `test` under several seeds, so that an order of requests which holds only by chance does not pass.
pub fn simulate_orders(test: impl AsyncFn()) {
    for seed in 0..8 {
        println!("seed {seed}");
        simulate(seed, test());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process dies before the call arrives.
    CrashBefore,
    /// The process dies once the call has taken effect.
    CrashAfter,
    /// The call takes effect, and its caller sees a timeout.
    LostResponse,
    /// The call is turned away.
    Throttling,
    /// The call takes effect, and from then on nothing is answered until the run has ended.
    Outage,
    /// A signal arrives with the call.
    Interruption,
}

#[derive(Clone, Default)]
pub struct World(Arc<Mutex<Inner>>);

#[derive(Clone, Default)]
pub struct Inner {
    pub cloud: Cloud,
    pub store: Store,
    /// Of the current or last run.
    pub calls: usize,
    fault: Option<(usize, Fault)>,
    crash: CancellationToken,
    interrupt: CancellationToken,
}

enum Mishap {
    TurnedAway,
    Unanswered,
}

pub struct Yes;

#[async_trait]
impl Approver for Yes {
    async fn approve(&self, _: &Plan) -> bool {
        true
    }
}

impl World {
    pub fn get(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap()
    }

    pub fn fork(&self) -> World {
        World(Arc::new(Mutex::new(self.get().clone())))
    }

    pub async fn plan(&self, config: &Arc<Config>) -> Result<Plan, Error> {
        self.stack(config).await?.plan(config, &PlanOptions::default()).await
    }

    pub async fn stack(&self, config: &Config) -> Result<Stack, Error> {
        Stack::open(Arc::new(self.clone()), &config.backend, &CATALOG).await
    }

    pub async fn apply(&self, config: &Arc<Config>) -> Result<ApplyReport, Error> {
        self.apply_with(config, &ApplyOptions::new("tester")).await
    }

    pub async fn apply_with(&self, config: &Arc<Config>, options: &ApplyOptions) -> Result<ApplyReport, Error> {
        self.get().calls = 0;
        apply(Arc::new(self.clone()), Arc::clone(config), options, &Yes).await
    }

    /// Applies with `fault` at the call numbered `call`. `None` if the process died.
    pub async fn apply_struck(
        &self,
        config: &Arc<Config>,
        call: usize,
        fault: Fault,
    ) -> Option<Result<ApplyReport, Error>> {
        // No such folder can be made, so recovery has only the journal to go by.
        let options = ApplyOptions { rescue_dir: PathBuf::from("/dev/null/nowhere"), ..ApplyOptions::new("victim") };
        let crash = CancellationToken::new();
        {
            let mut world = self.get();
            (world.fault, world.crash, world.interrupt) =
                (Some((call, fault)), crash.clone(), options.interrupt.clone());
        }
        let ended = crash.run_until_cancelled(self.apply_with(config, &options)).await;
        let mut world = self.get();
        (world.fault, world.crash) = (None, CancellationToken::new());
        ended
    }

    async fn call<T>(&self, effect: impl FnOnce(&mut Inner) -> T) -> Result<T, Mishap> {
        // Calls that are under way together arrive in a seeded order.
        for _ in 0..fastrand::u8(..3) {
            tokio::task::yield_now().await;
        }
        let answer = {
            let mut world = self.get();
            let number = world.calls;
            world.calls += 1;
            match world.fault {
                _ if world.crash.is_cancelled() => None,
                Some((call, Fault::Outage)) if number > call => Some(Err(Mishap::Unanswered)),
                Some((call, fault)) if number == call => world.strike(fault, effect),
                _ => Some(Ok(effect(&mut world))),
            }
        };
        match answer {
            Some(answer) => answer,
            None => std::future::pending().await,
        }
    }

    async fn call_cloud<T>(&self, effect: impl FnOnce(&mut Cloud) -> Result<T, CloudError>) -> Result<T, CloudError> {
        self.call(|world| effect(&mut world.cloud)).await.unwrap_or_else(|mishap| {
            Err(match mishap {
                Mishap::TurnedAway => CloudError::new(ErrorKind::Throttled, "Throttling", "slow down"),
                Mishap::Unanswered => CloudError::new(ErrorKind::Transient, "Timeout", "no answer"),
            })
        })
    }

    async fn call_store<T>(
        &self,
        effect: impl FnOnce(&mut Store) -> Result<T, BackendError>,
    ) -> Result<T, BackendError> {
        let answer = self.call(|world| effect(&mut world.store)).await;
        answer.unwrap_or_else(|_| Err(BackendError::Transient("no answer".to_owned())))
    }
}

impl Inner {
    fn strike<T>(&mut self, fault: Fault, effect: impl FnOnce(&mut Inner) -> T) -> Option<Result<T, Mishap>> {
        let result = (!matches!(fault, Fault::CrashBefore | Fault::Throttling)).then(|| effect(self));
        match fault {
            Fault::CrashBefore | Fault::CrashAfter => {
                self.crash.cancel();
                None
            }
            Fault::LostResponse | Fault::Outage => Some(Err(Mishap::Unanswered)),
            Fault::Throttling => Some(Err(Mishap::TurnedAway)),
            Fault::Interruption => {
                self.interrupt.cancel();
                result.map(Ok)
            }
        }
    }
}

#[async_trait]
impl Connector for World {
    async fn provider(&self, _: &ProviderSettings) -> Result<Arc<dyn Provider>, CloudError> {
        Ok(Arc::new(self.clone()))
    }

    async fn backend(&self, config: &BackendConfig) -> Result<StateStore, BackendError> {
        let BackendConfig::S3(s3) = config else { panic!("the model has no disk") };
        Ok(StateStore::in_bucket(Arc::new(self.clone()), s3))
    }

    async fn decrypt(&self, _: &[u8], _: Option<&str>) -> Result<Vec<u8>, CloudError> {
        panic!("the model has no KMS")
    }
}
