//! One reading of a stack's state and of the cloud. It gathers what the planner asks for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use carina_lang::{
    Address, BackendConfig, Code, Config, Diagnostic, Exposes, Fields, ProviderSettings, Upstream, Value,
};
use carina_schema::Catalog;
use futures::{FutureExt, StreamExt, TryStreamExt};

use crate::backend::{StateLocation, StateSite};
use crate::cloud::Cloud;
use crate::error::Error;
use crate::identity::{Matching, match_rows};
use crate::plan::planner::{Attempt, Inputs, plan};
use crate::plan::surroundings::{Answer, Given, NOT_SHOWN, Need, Observations, Question, Subject};
use crate::plan::{Decision, Object, Plan, PlanOptions, Prepared, Refresh, StateStamp, Surroundings, Target, Warning};
use crate::provider::{CloudError, Connector};
use crate::secrets::{Agreement, Digests, Echoes, mark};
use crate::state::{Snapshot, Stored, read_exports};

/// The pacer sets the real bound. This one only keeps the waiting calls few.
const MOST_READS_UNDER_WAY: usize = 256;

/// Plans any number of configurations against one reading: each resource is read once. It takes no lock.
pub struct Stack {
    connector: Arc<dyn Connector>,
    pub(crate) site: StateSite,
    pub(crate) snapshot: Snapshot,
    pub(crate) observations: Observations,
    pub(crate) digests: Digests,
    clouds: HashMap<ProviderSettings, Arc<Cloud>>,
    upstreams: HashMap<(StateLocation, Exposes), Option<Fields>>,
}

/// A configuration's surroundings, and the clouds behind its providers.
pub(crate) struct Connected {
    pub around: Surroundings,
    /// By provider. Empty if the cloud is not to be asked.
    pub clouds: Vec<Arc<Cloud>>,
}

impl Stack {
    pub async fn open(
        connector: Arc<dyn Connector>,
        backend: &BackendConfig,
        catalog: &Catalog,
    ) -> Result<Self, Error> {
        let site = open_site(&*connector, backend).await?;
        Self::at(connector, site, catalog).await
    }

    pub(crate) async fn at(connector: Arc<dyn Connector>, site: StateSite, catalog: &Catalog) -> Result<Self, Error> {
        Ok(Self {
            snapshot: Snapshot::read(&site, catalog).await?,
            connector,
            site,
            observations: Observations::default(),
            digests: Digests::default(),
            clouds: HashMap::new(),
            upstreams: HashMap::new(),
        })
    }

    /// Whether a state is stored there at all.
    pub fn exists(&self) -> bool {
        self.snapshot.exists()
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub async fn plan(&mut self, config: &Arc<Config>, options: &PlanOptions) -> Result<Plan, Error> {
        Ok(self.prepare(config, options).await?.0.plan)
    }

    /// By row, the stored attributes with whatever `config` marks as secret masked, although Carina, or an apply
    /// from before it was marked, stored it in clear. It asks the cloud nothing.
    pub async fn masked_attributes(&mut self, config: &Arc<Config>) -> Result<BTreeMap<Address, Object>, Error> {
        let offline = PlanOptions { refresh: Refresh::Off, ..PlanOptions::default() };
        let (prepared, _) = self.prepare(config, &offline).await?;
        let Matching { addresses, moves, .. } = &*prepared.matching;
        let masked = |(address, decision): (&Address, &Decision)| {
            let address = moves.get(address).unwrap_or(address);
            let stored = &self.snapshot.state.rows.get(address)?.attributes;
            let marked = mark(stored, &decision.written, stored, Agreement::Unsure);
            Some((address.clone(), self.digests.for_row(address).show_all(&marked)))
        };
        Ok(addresses.iter().zip(&prepared.decisions).filter_map(masked).collect())
    }

    pub(crate) async fn prepare(
        &mut self,
        config: &Arc<Config>,
        options: &PlanOptions,
    ) -> Result<(Prepared, Connected), Error> {
        let mut config = Arc::clone(config);
        loop {
            let connected = self.connect(&config, options).await?;
            let matching = Arc::new(match_rows(&config, &self.snapshot.state, &connected.around)?);
            if options.refresh == Refresh::Live {
                self.observe(row_needs(&config, &matching, &connected.around), &connected.clouds).await?;
            }
            let collections = loop {
                let state = &self.snapshot.state;
                let stamp = self.exists().then(|| StateStamp { lineage: state.lineage.clone(), serial: state.serial });
                let (around, observations, digests) = (&connected.around, &self.observations, &self.digests);
                let inputs = Inputs {
                    config: &config,
                    around,
                    matching: &matching,
                    observations,
                    options,
                    digests,
                    stamp,
                    imagined: false,
                };
                match plan(&inputs)? {
                    Attempt::Ask(needs) => self.observe(needs, &connected.clouds).await?,
                    Attempt::Expand(collections) => break collections,
                    Attempt::Done(mut prepared) => {
                        prepared.plan.warnings.extend(self.warnings(&config, around).iter().map(Warning::from));
                        return Ok((*prepared, connected));
                    }
                }
            };
            config = Arc::new(config.expand(collections)?);
        }
    }

    pub(crate) async fn connect(&mut self, config: &Config, options: &PlanOptions) -> Result<Connected, Error> {
        let mut around =
            Surroundings { location: (&config.backend).into(), targets: Vec::new(), upstreams: Vec::new() };
        for upstream in &config.upstreams {
            around.upstreams.push(self.upstream_values(upstream, &config.loader.catalog, options).await?);
        }
        let mut clouds = Vec::new();
        for provider in &config.providers {
            let settings = provider.resolve(&around)?;
            let cloud = match self.clouds.get(&settings) {
                _ if options.refresh == Refresh::Off => None,
                Some(cloud) => Some(Arc::clone(cloud)),
                None => Some(Arc::new(Cloud::connect(&*self.connector, &settings, &provider.span).await?)),
            };
            around.targets.push(Target {
                account: cloud.as_ref().map(|cloud| cloud.account.clone()),
                region: settings.region.clone(),
            });
            self.clouds.extend(cloud.clone().map(|cloud| (settings, cloud)));
            clouds.extend(cloud);
        }
        Ok(Connected { around, clouds })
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
        let site = open_site(&*self.connector, &upstream.backend).await?;
        let saved = match upstream.exposes {
            Exposes::Exports => read_exports(&site).await?,
            Exposes::Resources => Snapshot::read(&site, catalog).await?.attributes_by_name(),
        };
        let values = saved.map(|saved| saved.iter().map(|(name, data)| (name.clone(), data.into())).collect());
        Ok(self.upstreams.entry(key).or_insert(values).clone())
    }

    pub(crate) async fn observe(&mut self, mut needs: Vec<Need>, clouds: &[Arc<Cloud>]) -> Result<(), Error> {
        let mut asked = HashSet::new();
        needs.retain(|need| !self.observations.0.contains_key(&need.question) && asked.insert(need.question.clone()));
        let asking: Vec<_> = needs.into_iter().map(|need| ask(Arc::clone(&clouds[need.provider.0]), need)).collect();
        let answers: Vec<_> =
            futures::stream::iter(asking).buffer_unordered(MOST_READS_UNDER_WAY).try_collect().boxed().await?;
        self.observations.0.extend(answers);
        Ok(())
    }

    fn warnings(&self, config: &Config, around: &Surroundings) -> Vec<Diagnostic> {
        let warning = |message: String| Diagnostic::warning(Code("state"), message);
        let Snapshot { state, intents, stored, .. } = &self.snapshot;
        let unapplied = config.upstreams.iter().zip(&around.upstreams).filter(|(_, exports)| exports.is_none());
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
                self.site.location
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

pub async fn open_site(connector: &dyn Connector, backend: &BackendConfig) -> Result<StateSite, Error> {
    connector.backend(backend).await.map_err(|source| Error::Backend {
        doing: "open",
        location: backend.into(),
        source,
    })
}

pub(crate) fn row_needs(config: &Config, matching: &Matching, around: &Surroundings) -> Vec<Need> {
    let need = |(address, row): (&Address, &Arc<crate::state::Row>)| {
        let provider = *matching.routes.get(address)?;
        let about = Subject::Object(row.identifier.clone()?);
        Some(Need {
            question: Question { target: around.targets[provider.0].clone(), ty: address.ty.clone(), about },
            provider,
            schema: config.loader.catalog.get(&address.ty)?,
            address: address.clone(),
            given: Given::Row(Arc::clone(row)),
        })
    };
    matching.state.rows.iter().filter_map(need).collect()
}

async fn ask(cloud: Arc<Cloud>, need: Need) -> Result<(Question, Answer), Error> {
    let found = |attributes| Answer::Found(Arc::new(attributes));
    let answer = match (&need.question.about, &need.given) {
        (Subject::Object(identifier), Given::Row(row)) => {
            match cloud.read(&need.schema, identifier, &row.attributes).await {
                Ok(None) if row.may_never_have_been_read() => Ok(Answer::Unreadable(NOT_SHOWN.to_owned())),
                Ok(attributes) => Ok(attributes.map_or(Answer::Gone, found)),
                Err(error) if row.partial_read.is_some() => Ok(Answer::Unreadable(error.to_string())),
                Err(error) => Err(error),
            }
        }
        (_, Given::Inputs(inputs)) => query(&cloud, &need.schema, inputs).await.map(found),
        (Subject::Query(_), Given::Row(_)) => Ok(Answer::Gone),
    };
    let answer = answer.map_err(|source| Error::Cloud { doing: format!("read {}", need.address), source })?;
    Ok((need.question, answer))
}

/// Reads a data source whose inputs are all known.
pub(crate) async fn query(
    cloud: &Cloud,
    schema: &carina_schema::ResourceType,
    inputs: &Fields,
) -> Result<carina_schema::Attributes, CloudError> {
    let known = inputs.iter().filter_map(|(name, value)| Some((name.clone(), Value::expose(value).ok()?))).collect();
    cloud
        .query(schema, &known)
        .await
        .map_err(|error| CloudError { message: Echoes::of([inputs]).redact(&error.message), ..error })
}
