//! A loaded configuration: the resource graph and what surrounds it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use carina_schema::{ProviderKind, ResourceType, TypeName};

use crate::conform::{Conformer, secret_input};
use crate::eval::{Purpose, settings_of};
use crate::expr::data;
use crate::sources::Sources;
use crate::term::Kind;
use crate::{
    Address, AttrPath, CommitId, Diagnostic, Diagnostics, Expr, Facts, Fields, Loader, RemoteSource, ResourceName,
    Severity, Span, Step, Upload, Value,
};

pub struct Config {
    pub loader: Loader,
    pub dir: PathBuf,
    pub backend: BackendConfig,
    pub providers: Vec<ProviderConfig>,
    pub upstreams: Vec<Upstream>,
    pub resources: Vec<Resource>,
    pub waits: Vec<Wait>,
    pub loops: Vec<DeferredLoop>,
    /// Every node, after all that it depends on. The same files always give the same order.
    pub order: Vec<Node>,
    pub exports: Vec<Export>,
    pub imports: Vec<Import>,
    /// It has imports, or a loop that will have once its collection is known.
    pub may_import: bool,
    pub moves: Vec<Moved>,
    pub removals: Vec<Removed>,
    /// Each secret as it was before anything was built from it, since a message may quote it alone.
    pub secrets: Arc<[Value]>,
    pub warnings: Vec<Diagnostic>,
    pub(crate) sources: Sources,
    /// Those that [`Config::expand`] has been given so far.
    pub(crate) collections: BTreeMap<String, Value>,
}

impl Config {
    /// Evaluates again with the collections of some deferred loops, by loop name, on top of those given
    /// before. Their instances become ordinary resources that depend on what the loop depended on. A
    /// collection's own shape is known; its elements may hold Unknowns.
    pub fn expand(&self, collections: BTreeMap<String, Value>) -> Result<Config, Diagnostics> {
        debug_assert!(!self.loops.is_empty(), "without a deferred loop, the files would be read again");
        let collections: BTreeMap<_, _> = self.collections.clone().into_iter().chain(collections).collect();
        let holds_secret = collections.values().any(Value::holds_secret);
        let mut sources = self.sources.clone();
        sources.data.is_closed = true;
        let expanded = crate::evaluate(sources, &self.dir, Purpose::Load, collections);
        expanded.map_err(|found| if holds_secret { found.first_error() } else { found })
    }

    /// Changes with any file that loading read as data. It is a plain hash, and such a file may hold a secret.
    pub fn data_digest(&self) -> Option<String> {
        self.sources.data.digest()
    }

    /// The same providers, upstreams and backend with nothing declared: the plan for a deleted stack.
    pub fn emptied(&self) -> Config {
        Config {
            loader: self.loader.clone(),
            dir: self.dir.clone(),
            backend: self.backend.clone(),
            providers: self.providers.clone(),
            upstreams: self.upstreams.clone(),
            resources: Vec::new(),
            waits: Vec::new(),
            loops: Vec::new(),
            order: Vec::new(),
            exports: Vec::new(),
            imports: Vec::new(),
            may_import: false,
            moves: Vec::new(),
            removals: Vec::new(),
            secrets: Arc::clone(&self.secrets),
            warnings: Vec::new(),
            sources: self.sources.clone(),
            collections: BTreeMap::new(),
        }
    }
}

/// What a directory is and what it reads.
#[derive(Clone, Debug, Default)]
pub struct StackSummary {
    /// It has a `provider` or `backend` block.
    pub is_stack: bool,
    /// No such block was found, and one may be in what could not be read or parsed.
    pub may_be_stack: bool,
    /// `None` if it could not be evaluated.
    pub backend: Option<BackendConfig>,
    /// The directories of the modules that it uses, at any depth, in its own repository.
    pub modules: Vec<PathBuf>,
    /// Those of other repositories, each with its commit if the lock file has one.
    pub remote_modules: BTreeMap<RemoteSource, Option<CommitId>>,
    /// A file or a `source` could not be read, so it may use other modules too.
    pub may_use_more: bool,
    /// The directories of the stacks whose exports it reads.
    pub upstreams: Vec<PathBuf>,
    /// The states whose exports it reads by bucket and key.
    pub upstream_states: Vec<BackendConfig>,
    /// What it reads as data, or tries to, with links and `..` as written. A folder stands for all that is in it.
    pub files: Vec<PathBuf>,
}

/// Positions in the lists of one [`Config`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId(pub usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaitId(pub usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId(pub usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderId(pub usize);
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UpstreamId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Resource(ResourceId),
    Wait(WaitId),
    Loop(LoopId),
}

pub struct Resource {
    /// Today's type name, and the name that a new row gets: `web`, `s[0].vpc`, `awscc_ec2_vpc_c0b8d6b9`.
    pub address: Address,
    pub naming: Naming,
    /// Other names that its row may have, which it then keeps. One keyed by value (`s.dev`) comes first
    /// and wins over `address.name`; an older spelling (`billing_group`) is tried after it.
    pub aliases: Vec<Alias>,
    /// The module instances around it, outermost first. `address.name` starts with the last one's name and a dot.
    pub modules: Vec<ModuleInstance>,
    pub mode: Mode,
    pub schema: Arc<ResourceType>,
    pub provider: ProviderId,
    /// What the user wrote, with blocks gathered and default tags merged, without prefixes and directives.
    /// Each is boxed, since a map takes room for eleven however few it has.
    pub attributes: BTreeMap<String, Box<Attribute>>,
    /// Attribute to prefix, from `<attribute>_prefix`.
    pub prefixes: BTreeMap<String, String>,
    pub directives: Directives,
    /// From references at any depth, `depends_on` and loop collections. No repeats. A reference through a
    /// wait depends on the wait, and one into a deferred loop on the loop.
    pub depends_on: Vec<Node>,
    /// Set on the stand-in (`s[*]`) for the instances of a deferred loop, on which it depends.
    pub placeholder_for_loop: Option<LoopId>,
    /// The files of an object's `source` or `archive`.
    pub upload: Option<Arc<Upload>>,
    pub span: Span,
    /// The stack's own call of the module that declares it.
    pub call: Option<Span>,
}

impl Resource {
    /// Where the value at `path` is written, or as much of that path as is. If a module has the value from an
    /// argument, that is in its caller.
    pub fn written_at(&self, path: &[Step]) -> &Span {
        self.nearest_written(path).0
    }

    /// Whether [`Self::written_at`] is that very value's place, and not that of something around it.
    pub fn is_written_apart(&self, path: &[Step]) -> bool {
        self.nearest_written(path).1
    }

    fn nearest_written(&self, path: &[Step]) -> (&Span, bool) {
        let [Step::Key(name), rest @ ..] = path else { return (&self.span, path.is_empty()) };
        let Some(attribute) = self.attributes.get(name) else { return (&self.span, false) };
        let mut term = &attribute.value.term;
        for step in rest {
            let inner = match (&term.kind, step) {
                (Kind::Map(fields), Step::Key(key)) => {
                    fields.iter().find(|field| *field.key == **key).map(|field| &field.value)
                }
                (Kind::List(items), Step::Index(index)) => items.get(*index),
                _ => None,
            };
            let Some(inner) = inner else { return (term.origin(), false) };
            term = inner;
        }
        (term.origin(), true)
    }

    /// Finishes the attributes, puts them in the schema's shape, and checks what has become known.
    pub fn resolve(&self, facts: &dyn Facts) -> Result<Fields, Diagnostics> {
        let (mut fields, mut errors) = (Fields::new(), Vec::new());
        for (name, attribute) in &self.attributes {
            match self.resolve_attribute(name, &attribute.value, facts) {
                Ok(value) => fields.extend(value.map(|value| (name.clone(), value))),
                Err(found) => errors.extend(found.0),
            }
        }
        for (name, _) in fields.iter().filter(|(_, value)| self.mode == Mode::Read && value.holds_secret()) {
            let is_given = |name: &str| self.attributes.contains_key(name);
            errors.extend(secret_input(&self.schema, name, is_given, &self.attributes[name].span));
        }
        if errors.is_empty() { Ok(fields) } else { Err(Diagnostics(errors)) }
    }

    /// `None` if it turns out to be absent.
    fn resolve_attribute(&self, name: &str, value: &Expr, facts: &dyn Facts) -> Result<Option<Value>, Diagnostics> {
        let finished = value.finish(facts)?;
        if finished.is_absent() {
            return Ok(None);
        }
        let Some((meter, field)) = value.meter.as_ref().and_then(|meter| Some((meter, self.schema.attribute(name)?)))
        else {
            return Ok(Some(data(&finished)?));
        };
        let mut budget = meter.budget_apart();
        let mut conformer = Conformer::new(&self.schema, &mut budget, None);
        conformer.is_search = self.mode == Mode::Read;
        conformer.ignored = &self.directives.ignore_changes;
        let conformed = conformer.attribute(name, &field.shape, &finished);
        let mut errors = conformer.diagnostics;
        errors.retain(|found| found.severity == Severity::Error);
        if errors.is_empty() { Ok(Some(data(&conformed)?)) } else { Err(Diagnostics(errors)) }
    }
}

pub struct Attribute {
    pub value: Expr,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// By `let`, a loop or an `if`.
    Bound,
    /// By a hash of its values.
    Anonymous,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alias {
    ByValue(ResourceName),
    Older(ResourceName),
}

impl Alias {
    pub fn by_value(&self) -> Option<&ResourceName> {
        if let Alias::ByValue(name) = self { Some(name) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleInstance {
    /// In full: `outer.inner`. An anonymous one ends in `_` and the 16 hex digits of its SimHash.
    pub name: String,
    pub naming: Naming,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Managed,
    Read,
}

#[derive(Clone, Debug, Default)]
pub struct Directives {
    pub prevent_destroy: bool,
    pub create_before_destroy: bool,
    pub delete_before_create: bool,
    pub force_delete: bool,
    /// `on_delete = retain`: an object that is removed or replaced only leaves state.
    pub retain: bool,
    /// The names as state records them. The edges are in [`Resource::depends_on`].
    pub depends_on: Vec<String>,
    pub ignore_changes: Vec<AttrPath>,
    /// Required values that are not written, which `ignore_changes` allows of an object that exists.
    pub left_out: Vec<AttrPath>,
}

pub struct Wait {
    pub name: String,
    pub target: ResourceId,
    pub path: Vec<Step>,
    pub expected: Value,
    pub timeout: Duration,
    /// Includes the target.
    pub depends_on: Vec<Node>,
    pub span: Span,
}

/// A loop whose collection is not known at load time.
pub struct DeferredLoop {
    /// In full. Its instances' names start with it and go on with `[` or `.`.
    pub name: String,
    pub collection: Expr,
    /// As written: `cert.options`.
    pub collection_text: String,
    pub depends_on: Vec<Node>,
    pub span: Span,
}

pub struct Export {
    pub name: String,
    pub value: Expr,
    pub span: Span,
}

pub struct Import {
    pub to: Address,
    /// May read upstream exports, and no resource.
    pub identifier: Expr,
    pub span: Span,
}

#[derive(Clone)]
pub struct Moved {
    /// Without one it moves all that has the name or lies below it: a whole loop or module call.
    pub ty: Option<TypeName>,
    pub from: ResourceName,
    pub to: ResourceName,
    /// The module call whose files hold the block. Both names then lie below it.
    pub module: Option<ResourceName>,
    pub span: Span,
}

pub struct Removed {
    pub from: Address,
    pub span: Span,
}

#[derive(Clone)]
pub struct Upstream {
    pub binding: String,
    pub dir: PathBuf,
    /// It is named by bucket and key, so `dir` is the directory of the configuration that reads it.
    pub is_named_by_state: bool,
    pub backend: BackendConfig,
    /// The exports that the upstream's source declares.
    pub declared: Vec<String>,
    pub exposes: Exposes,
    pub span: Span,
}

/// What [`Facts::exports`] gives for an upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exposes {
    Exports,
    /// The older `remote_state`: a map from each row's name to its attributes. It names a state and no
    /// source, so `dir` is the directory of the configuration that reads it.
    Resources,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BackendConfig {
    /// `path` is already joined to the configuration's directory.
    Local {
        path: PathBuf,
    },
    S3(S3Config),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3Config {
    pub bucket: String,
    pub key: String,
    pub region: Option<String>,
    pub encryption: Encryption,
    pub auto_create: bool,
}

/// What a write to a bucket asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Encryption {
    /// The bucket's default applies, if it has one.
    NotRequested,
    /// The bucket's default, or else what its policy accepts.
    #[default]
    AsTheBucketDemands,
    /// An ID, an alias or an ARN.
    KmsKey(String),
}

#[derive(Clone)]
pub struct ProviderConfig {
    pub kind: ProviderKind,
    /// `None` for the kind's default instance.
    pub instance: Option<String>,
    pub span: Span,
    pub(crate) settings: Expr,
}

impl ProviderConfig {
    /// Its attributes may read upstream exports, and no resource. One that is Unknown is an error.
    pub fn resolve(&self, facts: &dyn Facts) -> Result<ProviderSettings, Diagnostics> {
        settings_of(self.kind, &self.settings.finish(facts)?).map_err(Diagnostics)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProviderSettings {
    pub kind: ProviderKind,
    /// As the API spells it: `eu-west-1`.
    pub region: String,
    pub allowed_account_ids: Vec<String>,
    pub forbidden_account_ids: Vec<String>,
    pub assume_role: Option<AssumeRole>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AssumeRole {
    pub role_arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
    pub duration: Option<Duration>,
}
