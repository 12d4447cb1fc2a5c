//! One reading of a stack's state and of the cloud. It gathers what the planner asks for.
//!
//! A pull request is planned several times, for its head and for its base. All of those share one `Stack`, so each
//! resource is read once and the plans differ only by their files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use carina_lang::{
    Address, BackendConfig, Code, Config, Diagnostic, Exposes, Fields, ProviderId, ProviderSettings, Resource,
    Upstream, Value,
};
use carina_schema::Catalog;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use crate::backend::{StateLocation, StateStore, get_with_retry};
use crate::cloud::Cloud;
use crate::context::PlanContext;
use crate::error::Error;
use crate::identity::{Matching, match_rows};
use crate::plan::{AccountRegion, Drift, Object, Plan, PlanOptions, Refresh, StateStamp, Warning};
use crate::planner::lookups::LOOKUP;
use crate::planner::reads::{Answer, NOT_SHOWN, Observations, ReadInput, ReadKey, ReadRequest, ReadSubject};
use crate::planner::{Attempt, Decision, ExecutablePlan, Inputs, drift, plan};
use crate::provider::{CloudError, Connector, ErrorKind};
use crate::recent_reads::{RecentReads, Reuse, ReusedReads, Secrecy, Sharing};
use crate::schedule::{put_off, unknown_at_delete};
use crate::secrets::{Agreement, Digests, Redactor, mark_secrets};
use crate::state::{LockInfo, Snapshot, Stored, read_exports};
use crate::survey::Survey;

/// The pacer sets the real bound. This one only keeps the waiting calls few.
const MAX_READS_UNDER_WAY: usize = 256;

/// Plans any number of configurations against one reading: each resource is read once. It takes no lock.
pub struct Stack {
    connector: Arc<dyn Connector>,
    pub(crate) store: StateStore,
    pub(crate) snapshot: Snapshot,
    pub(crate) observations: Observations,
    pub(crate) digests: Digests,
    clouds: HashMap<ProviderSettings, Arc<Cloud>>,
    upstreams: HashMap<(StateLocation, Exposes), Option<Fields>>,
    reuse: Option<Reuse>,
}

/// A configuration's surroundings, and the clouds behind its providers.
pub(crate) struct Connected {
    pub context: PlanContext,
    /// By provider. Empty if the cloud is not to be asked.
    pub clouds: Vec<Arc<Cloud>>,
}

/// A stack's drift, with the plan that goes with it.
pub struct Drifted {
    pub plan: Plan,
    pub drift: Drift,
    /// With the loops that could be expanded.
    pub config: Arc<Config>,
    matching: Arc<Matching>,
}

impl Drifted {
    /// `address` is as state has it.
    pub fn declaration(&self, address: &Address) -> Option<&Resource> {
        self.config.resources.get(self.matching.addresses.iter().position(|one| one == address)?)
    }
}

impl Stack {
    pub async fn open(
        connector: Arc<dyn Connector>,
        backend: &BackendConfig,
        catalog: &Catalog,
    ) -> Result<Self, Error> {
        let store = open_store(&*connector, backend).await?;
        Self::at(connector, store, catalog).await
    }

    pub(crate) async fn at(connector: Arc<dyn Connector>, store: StateStore, catalog: &Catalog) -> Result<Self, Error> {
        Ok(Self {
            snapshot: Snapshot::read(&store, catalog).await?,
            connector,
            store,
            observations: Observations::default(),
            digests: Digests::default(),
            clouds: HashMap::new(),
            upstreams: HashMap::new(),
            reuse: None,
        })
    }

    /// From now on it takes what it may from `reads`, and adds to them.
    pub fn share_reads(&mut self, reads: &RecentReads, sharing: &Sharing) {
        self.reuse = reads.reuse(&self.store.location, &self.snapshot, sharing);
    }

    /// `None` if all that it has was read since [`Stack::share_reads`].
    pub fn reused_reads(&self) -> Option<ReusedReads> {
        self.reuse.as_ref()?.reused()
    }

    /// Whether a state is stored there at all.
    pub fn exists(&self) -> bool {
        self.snapshot.exists()
    }

    /// See [`has_moved_on`].
    pub async fn has_moved_on(&self, catalog: &Catalog) -> Result<bool, Error> {
        Ok(self.exists() && has_moved_on(&self.store, stamp_of(&self.snapshot).as_ref(), catalog).await?)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub async fn plan(&mut self, config: &Arc<Config>, options: &PlanOptions) -> Result<Plan, Error> {
        Ok(self.prepare(config, options).await?.0.plan)
    }

    pub async fn drift(&mut self, config: &Arc<Config>, options: &PlanOptions) -> Result<Drifted, Error> {
        let (executable, _) = self.prepare(config, options).await?;
        let ExecutablePlan { config, context, matching, .. } = &executable;
        let (observations, digests) = (&self.observations, &self.digests);
        let inputs = Inputs {
            config,
            context,
            matching,
            observations,
            options,
            digests,
            stamp: None,
            is_offline_preview: false,
        };
        let drift = drift::find(&inputs, &executable, &self.snapshot.intents);
        digests.allowance.check().map_err(Diagnostic::from)?;
        Ok(Drifted { drift, plan: executable.plan, config: executable.config, matching: executable.matching })
    }

    /// The account and region of one of the providers, once its account guards have passed.
    pub async fn survey(&mut self, config: &Config, provider: ProviderId) -> Result<Survey, Error> {
        let Connected { mut context, mut clouds } = self.connect(config, &PlanOptions::default()).await?;
        Ok(Survey { cloud: clouds.swap_remove(provider.0), region: context.targets.swap_remove(provider.0).region })
    }

    /// By row, the stored attributes with whatever `config` marks as secret masked, although Carina, or an apply
    /// from before it was marked, stored it in clear. It asks the cloud nothing.
    pub async fn masked_attributes(&mut self, config: &Arc<Config>) -> Result<BTreeMap<Address, Object>, Error> {
        let offline = PlanOptions { refresh: Refresh::Off, ..PlanOptions::default() };
        let (executable, _) = self.prepare(config, &offline).await?;
        let Matching { addresses, moves, .. } = &*executable.matching;
        let masked = |(address, decision): (&Address, &Decision)| {
            let address = moves.get(address).unwrap_or(address);
            let stored = &self.snapshot.state.rows.get(address)?.attributes;
            let marked = mark_secrets(stored, &decision.desired, stored, Agreement::Unsure);
            Some((address.clone(), self.digests.for_row(address).show_all(&marked)))
        };
        Ok(addresses.iter().zip(&executable.decisions).filter_map(masked).collect())
    }

    pub(crate) async fn prepare(
        &mut self,
        config: &Arc<Config>,
        options: &PlanOptions,
    ) -> Result<(ExecutablePlan, Connected), Error> {
        let mut config = Arc::clone(config);
        self.digests.allowance = config.loader.allowance.clone();
        loop {
            let connected = self.connect(&config, options).await?;
            let matching = Arc::new(match_rows(&config, &self.snapshot.state, &connected.context)?);
            if options.refresh == Refresh::Live {
                self.observe(&config, row_reads(&config, &matching, &connected.context), &connected.clouds).await?;
            }
            let collections = loop {
                let stamp = stamp_of(&self.snapshot);
                let (context, observations, digests) = (&connected.context, &self.observations, &self.digests);
                let inputs = Inputs {
                    config: &config,
                    context,
                    matching: &matching,
                    observations,
                    options,
                    digests,
                    stamp,
                    is_offline_preview: false,
                };
                match plan(&inputs)? {
                    Attempt::Ask(reads) => self.observe(&config, reads, &connected.clouds).await?,
                    Attempt::Expand(collections) => break collections,
                    Attempt::Done(mut executable) => {
                        executable.plan.warnings.extend(self.warnings(&config, context).iter().map(Warning::from));
                        executable.plan.put_off = put_off(&executable, options);
                        executable.plan.unknown_at_delete = unknown_at_delete(&executable);
                        return Ok((*executable, connected));
                    }
                }
            };
            // A loop's instances may read a file that has yet to be fetched, which waits for this runtime.
            let expanded = tokio::task::spawn_blocking(move || config.expand(collections)).await;
            config = Arc::new(match expanded.map_err(tokio::task::JoinError::try_into_panic) {
                Ok(expanded) => expanded?,
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                Err(Err(_)) => return Err(Error::Interrupted),
            });
        }
    }

    pub(crate) async fn connect(&mut self, config: &Config, options: &PlanOptions) -> Result<Connected, Error> {
        let mut context =
            PlanContext { location: (&config.backend).into(), targets: Vec::new(), upstreams: Vec::new() };
        for upstream in &config.upstreams {
            context.upstreams.push(self.upstream_values(upstream, &config.loader.catalog, options).await?);
        }
        let mut clouds = Vec::new();
        for provider in &config.providers {
            let settings = provider.resolve(&context)?;
            let cloud = match self.clouds.get(&settings) {
                _ if options.refresh == Refresh::Off => None,
                Some(cloud) => Some(Arc::clone(cloud)),
                None => Some(Arc::new(Cloud::connect(&*self.connector, &settings, &provider.span).await?)),
            };
            context.targets.push(AccountRegion {
                account: cloud.as_ref().map(|cloud| cloud.account.clone()),
                region: settings.region.clone(),
            });
            self.clouds.extend(cloud.clone().map(|cloud| (settings, cloud)));
            clouds.extend(cloud);
        }
        Ok(Connected { context, clouds })
    }

    /// What references to `upstream` yield, or `None` if it has no state.
    async fn upstream_values(
        &mut self,
        upstream: &Upstream,
        catalog: &Catalog,
        options: &PlanOptions,
    ) -> Result<Option<Fields>, Error> {
        let location = StateLocation::from(&upstream.backend);
        let known = options.upstream_exports.get(&location).filter(|_| upstream.exposes == Exposes::Exports);
        if let Some(planned) = known {
            return Ok(Some(planned.clone()));
        }
        let key = (location, upstream.exposes);
        if let Some(read) = self.upstreams.get(&key) {
            return Ok(read.clone());
        }
        let store = open_store(&*self.connector, &upstream.backend).await?;
        let saved = match upstream.exposes {
            Exposes::Exports => read_exports(&store).await?,
            Exposes::Resources => Snapshot::read(&store, catalog).await?.attributes_by_name(),
        };
        let values = saved.map(|saved| saved.iter().map(|(name, data)| (name.clone(), data.into())).collect());
        Ok(self.upstreams.entry(key).or_insert(values).clone())
    }

    pub(crate) async fn observe(
        &mut self,
        config: &Config,
        mut reads: Vec<ReadRequest>,
        clouds: &[Arc<Cloud>],
    ) -> Result<(), Error> {
        let mut asked = HashSet::new();
        reads.retain(|request| !self.observations.0.contains_key(&request.key) && asked.insert(request.key.clone()));
        let reuse = self.reuse.as_ref().map(|reuse| (reuse, Secrecy::of(config)));
        let start = |request: ReadRequest| {
            let inputs = if let ReadInput::Inputs(inputs, _) = &request.input { Some(inputs) } else { None };
            let redactor = Redactor::of(config, inputs);
            let cloud = Arc::clone(&clouds[request.provider.0]);
            // Each is begun only in its turn, since thousands of them would take much room.
            (cloud, request, redactor)
        };
        let asking: Vec<_> = reads.into_iter().map(start).collect();
        let asking = futures::stream::iter(asking).map(|(cloud, request, redactor)| match &reuse {
            Some((reuse, secrecy)) => ask_unless_recent(reuse, secrecy, cloud, request, redactor).boxed(),
            None => ask(cloud, request, redactor).boxed(),
        });
        let answers: Vec<_> = asking.buffer_unordered(MAX_READS_UNDER_WAY).try_collect().boxed().await?;
        self.observations.0.extend(answers);
        Ok(())
    }

    fn warnings(&self, config: &Config, context: &PlanContext) -> Vec<Diagnostic> {
        let warning = |message: String| Diagnostic::warning(Code("state"), message);
        let Snapshot { state, intents, stored, .. } = &self.snapshot;
        let unapplied = config.upstreams.iter().zip(&context.upstreams).filter(|(_, exports)| exports.is_none());
        let mut warnings: Vec<_> = unapplied
            .map(|(upstream, _)| {
                warning(format!("{} has no state yet", upstream.binding))
                    .at(&upstream.span)
                    .help("apply that stack first")
            })
            .collect();
        let foreign = state
            .foreign
            .iter()
            .map(|row| format!("{} is in state with a type that is unknown here, and is left alone", row.label));
        warnings.extend(foreign.map(warning));
        warnings.extend(intents.values().map(|intent| {
            warning(format!("a request for {} is open: an apply is running, or was interrupted", intent.address))
                .help("the next apply settles it before it plans")
        }));
        if let Stored::NoBucket = stored {
            warnings.push(warning(format!(
                "the bucket of {} does not exist, so the apply will create it",
                self.store.location
            )));
        }
        if let Some(format) = self.snapshot.later_format() {
            let message =
                format!("the state has Carina's version {format}, which can be planned from and not applied to");
            warnings.push(warning(message).help("`carina-bot state convert` converts it, one way"));
        }
        warnings
    }
}

pub async fn open_store(connector: &dyn Connector, backend: &BackendConfig) -> Result<StateStore, Error> {
    connector.backend(backend).await.map_err(|source| Error::Backend {
        doing: "open",
        location: backend.into(),
        source,
    })
}

/// Whether an apply is running, or has run since that state was read. What it wrote would pass for drift.
pub async fn has_moved_on(store: &StateStore, read: Option<&StateStamp>, catalog: &Catalog) -> Result<bool, Error> {
    // The lock comes first: an apply saves the state before it lets go, so one of the two shows it.
    let lock = get_with_retry(&*store.backend, &store.lock_key)
        .await
        .map_err(|error| store.failed("read the lock of", error))?;
    let is_locked =
        lock.is_some_and(|lock| serde_json::from_slice(&lock.body).as_ref().ok().is_none_or(LockInfo::is_live));
    Ok(is_locked || stamp_of(&Snapshot::read(store, catalog).await?).as_ref() != read)
}

fn stamp_of(snapshot: &Snapshot) -> Option<StateStamp> {
    let state = &snapshot.state;
    snapshot.exists().then(|| StateStamp { lineage: state.lineage.clone(), serial: state.serial })
}

pub(crate) fn row_reads(config: &Config, matching: &Matching, context: &PlanContext) -> Vec<ReadRequest> {
    let request = |(address, row): (&Address, &Arc<crate::state::ResourceState>)| {
        let provider = *matching.routes.get(address)?;
        let about = ReadSubject::Object(row.identifier.clone()?);
        Some(ReadRequest {
            key: ReadKey { target: context.targets[provider.0].clone(), ty: address.ty.clone(), about },
            provider,
            schema: config.loader.catalog.get(&address.ty)?,
            address: address.clone(),
            input: ReadInput::Row(Arc::clone(row)),
        })
    };
    matching.state.rows.iter().filter_map(request).collect()
}

async fn ask_unless_recent(
    reuse: &Reuse,
    secrecy: &Secrecy,
    cloud: Arc<Cloud>,
    request: ReadRequest,
    redactor: Redactor,
) -> Result<(ReadKey, Answer), Error> {
    if !matches!(&request.input, ReadInput::Row(row) if !secrecy.covers_row(&request.key.ty, row)) {
        return ask(cloud, request, redactor).await;
    }
    let (role, key) = (cloud.role.clone(), request.key.clone());
    let asking = ask(cloud, request, redactor).map_ok(|(_, answer)| answer);
    let answer = reuse.read(role, key.clone(), |found| !secrecy.covers(found), asking).await?;
    Ok((key, answer))
}

async fn ask(cloud: Arc<Cloud>, request: ReadRequest, redactor: Redactor) -> Result<(ReadKey, Answer), Error> {
    let found = |attributes| Answer::Found(Arc::new(attributes));
    let answer = match (&request.key.about, &request.input) {
        (ReadSubject::Object(identifier), ReadInput::Row(row)) => {
            let read = cloud.read(&request.schema, identifier, &row.attributes).await;
            match read.map_err(|error| redacted(error, &redactor)) {
                Ok(None) if row.may_never_have_been_read() => Ok(Answer::Unreadable(NOT_SHOWN.to_owned())),
                Ok(attributes) => Ok(attributes.map_or(Answer::Gone, found)),
                Err(error) if row.partial_read.is_some() => Ok(Answer::Unreadable(error.to_string())),
                Err(error) => Err(error),
            }
        }
        (ReadSubject::Object(identifier), ReadInput::Import) => {
            match cloud
                .read(&request.schema, identifier, &Default::default())
                .await
                .map_err(|error| redacted(error, &redactor))
            {
                Ok(attributes) => Ok(attributes.map_or(Answer::Gone, found)),
                Err(error) if error.kind == ErrorKind::Rejected => Ok(Answer::Unreadable(error.to_string())),
                Err(error) => Err(error),
            }
        }
        (_, ReadInput::Inputs(inputs, span)) => match query(&cloud, &request.schema, inputs, &redactor).await {
            Err(error) if !error.kind.may_pass() => {
                let message = format!("cannot read {}: {error}", request.address);
                return Err(Diagnostic::error(LOOKUP, message).at(span).into());
            }
            answer => answer.map(found),
        },
        (ReadSubject::Query(_), ReadInput::Row(_) | ReadInput::Import) => Ok(Answer::Gone),
    };
    let answer = answer.map_err(|source| Error::Cloud { doing: format!("read {}", request.address), source })?;
    Ok((request.key, answer))
}

/// Reads a data source whose inputs are all known.
pub(crate) async fn query(
    cloud: &Cloud,
    schema: &carina_schema::ResourceType,
    inputs: &Fields,
    redactor: &Redactor,
) -> Result<carina_schema::Attributes, CloudError> {
    let known = inputs.iter().filter_map(|(name, value)| Some((name.clone(), Value::expose(value).ok()?))).collect();
    cloud.query(schema, &known).await.map_err(|error| {
        // Masking will not do: an input may be one letter of a secret, and the gaps in the message would show which.
        if inputs.values().any(Value::holds_secret) {
            return CloudError { message: "no more is said, since an input is secret".to_owned(), ..error };
        }
        redacted(error, redactor)
    })
}

fn redacted(error: CloudError, redactor: &Redactor) -> CloudError {
    CloudError { message: redactor.redact(&error.message), ..error }
}
