//! Resources and data sources.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use carina_schema::{Lookup, ResourceType, Search};

use super::directives::Directed;
use super::providers::Provider;
use super::scope::{Scope, Site};
use super::{Evaluator, Handle};
use crate::conform::{Conformer, Spelling};
use crate::ops::Operation;
use crate::term::{Field, Kind, Term};
use crate::tree::{Body, Entry, Name};
use crate::vocabulary::DIRECTIVES_BLOCK;
use crate::{Address, Attribute, Diagnostic, Expr, Mode, Naming, Node, Resource, ResourceId, Span, codes};

/// A resource whose body is yet to be evaluated.
pub(super) struct Declared {
    /// In full. For an anonymous one, its type.
    pub name: Arc<str>,
    pub schema: Arc<ResourceType>,
    pub mode: Mode,
    pub site: Site,
    body: Arc<Body>,
    scope: Scope,
    type_span: Span,
    span: Span,
}

impl Evaluator<'_> {
    pub(super) fn lookup_type(&mut self, written: &str) -> Lookup {
        if let Some(known) = self.shared.types.get(written) {
            return known.clone();
        }
        let found = self.shared.sources.loader.catalog.lookup(written);
        if !matches!(found, Lookup::Found(_) | Lookup::Older(_)) {
            // It has been compared with every type's name. Exhaustion is reported at the next step.
            self.shared.budget.charge(5000);
        }
        self.shared.types.insert(written.into(), found.clone());
        found
    }

    pub(super) fn schema(&mut self, ty: &Name) -> Result<Arc<ResourceType>, Diagnostic> {
        let error = |message: String| Diagnostic::error(codes::UNKNOWN_TYPE, message).at(&ty.span);
        let found = match self.lookup_type(&ty.text) {
            Lookup::Found(schema) => Ok(schema),
            Lookup::Older(schema) => {
                self.report.add(Diagnostic::older_spelling(
                    &format!("`{}`", ty.text),
                    &ty.span,
                    &schema.name.to_string(),
                ));
                Ok(schema)
            }
            Lookup::NotProvisionable { name, alternative } => {
                let help =
                    alternative.map_or("manage it with another tool".to_owned(), |other| format!("use `{other}`"));
                Err(error(format!("AWS has {name}, but Cloud Control cannot provision it")).help(help))
            }
            Lookup::NotServed { equivalent } => {
                Err(error(format!("the `aws` provider has no `{}`", ty.text)).help(format!("use `{equivalent}`")))
            }
            Lookup::Unknown { suggestion } => {
                let error = error(format!("there is no resource type `{}`", ty.text));
                Err(match suggestion {
                    Some(meant) => error.help(format!("did you mean `{meant}`?")).fix(&ty.span, meant.to_string()),
                    None => error.help("`carina-bot schema list` prints them all"),
                })
            }
        };
        found.map_err(|error| super::other_tools::advised(self, error, &ty.text))
    }

    pub(super) fn declare_resource(
        &mut self,
        ty: &Name,
        is_read: bool,
        body: &Arc<Body>,
        span: &Span,
        scope: &Scope,
        site: &Site,
    ) -> Result<Handle, Diagnostic> {
        let schema = self.schema(ty)?;
        let error = |message: String| Diagnostic::error(codes::MISPLACED, message).at(&ty.span);
        if is_read && schema.read.is_none() {
            return Err(error(format!("{} cannot be read", schema.name))
                .help("declare it without `read`, or read its `awscc` type"));
        }
        if !is_read && !schema.managed {
            let error = error(format!("{} is a data source", schema.name));
            return Err(match site.is_anonymous {
                true => error.help(format!("write `let NAME = read {} {{ ... }}`", ty.text)),
                false => error.help("write `read` before it").fix(&ty.span, format!("read {}", ty.text)),
            });
        }
        let id = ResourceId(self.resources.len());
        self.enrol(Node::Resource(id), scope.instance, span)?;
        self.resources.push(Rc::new(Declared {
            name: if site.is_anonymous { Arc::clone(&ty.text) } else { site.name.current.as_str().into() },
            schema,
            mode: if is_read { Mode::Read } else { Mode::Managed },
            site: site.clone(),
            body: Arc::clone(body),
            scope: scope.clone(),
            type_span: ty.span.clone(),
            span: span.clone(),
        }));
        Ok(Handle::Resource(id))
    }

    /// The resource, and its attributes as a map without the provider's tags.
    pub(super) fn finish_resource(
        &mut self,
        id: ResourceId,
        providers: &[Provider],
    ) -> Result<(Resource, Term), Diagnostic> {
        let declared = Rc::clone(&self.resources[id.0]);
        let Declared { schema, site, span, .. } = &*declared;
        let (written, mut directed) = self.body(&declared);
        let provider =
            self.choose_provider(&schema.name, declared.mode, directed.provider.as_ref(), &declared.type_span);
        if let Some(error) = looks_for_nothing(&declared, &written) {
            self.report.add(error);
        }
        let defaults = providers.get(provider.0).and_then(|provider| provider.default_tags.as_ref());
        let defaults = defaults.filter(|defaults| !matches!(&defaults.kind, Kind::Map(tags) if tags.is_empty()));
        // A module on its own cannot tell what tags its caller's provider has.
        let supplied = schema.tags.as_deref().filter(|_| defaults.is_some() || self.is_lone_module());
        let (mut fields, prefixes) = self.conform(&declared, &written, supplied, &mut directed.directives);
        let own = Term::map(fields.iter().cloned(), span).within_limits()?;

        if let Some(defaults) = defaults {
            self.add_default_tags(&declared, defaults, &mut fields)?;
        }
        let referred: Vec<Node> = fields.iter().flat_map(|field| field.value.dependencies()).collect();
        self.check_directives(&directed, &referred, &|name| {
            prefixes.contains_key(name) || fields.iter().any(|field| &*field.key == name)
        });
        let ordered = directed.after.iter().flat_map(|(_, nodes)| nodes);
        let depends_on = self.edges(ordered.chain(site.after.iter()).copied().chain(referred).collect(), span)?;

        let modules = self.instances[declared.scope.instance.0].modules.clone();
        self.shared.budget.spend_bytes(modules.iter().map(|module| 64 + module.name.len()).sum(), span)?;
        let attribute = |field: Field| {
            let span = if field.key_span.is_before(&field.value.span) {
                field.key_span.through(&field.value.span)
            } else {
                field.key_span
            };
            (field.key.to_string(), Box::new(Attribute { value: Expr::new(field.value, &self.meter), span }))
        };
        let call_of = |scope: &Scope| self.instances[scope.instance.0].call.as_ref();
        let calls = std::iter::successors(call_of(&declared.scope), |call| call_of(&call.scope));
        let mut resource = Resource {
            address: Address { ty: schema.name.clone(), name: declared.name.to_string().into() },
            naming: if site.is_anonymous { Naming::Anonymous } else { Naming::Bound },
            aliases: if site.is_anonymous { Vec::new() } else { site.name.aliases() },
            modules,
            mode: declared.mode,
            schema: Arc::clone(schema),
            provider,
            attributes: fields.into_iter().map(attribute).collect(),
            prefixes,
            directives: directed.directives,
            depends_on,
            placeholder_for_loop: site.placeholder_for_loop,
            upload: None,
            span: span.clone(),
            call: calls.last().map(|call| call.span.clone()),
        };
        if carina_schema::object::is_object(&schema.name) {
            let completed = super::objects::complete(self, &mut resource, declared.scope.is_tentative);
            self.check(completed);
        }
        Ok((resource, own))
    }

    pub(super) fn body(&mut self, declared: &Declared) -> (Vec<Field>, Directed) {
        let mut directed: Option<Directed> = None;
        let written = self.fields(&declared.body, &declared.scope, &mut |this, entry, scope| {
            let name = entry.name();
            let is_older = &*name.text == "lifecycle" && declared.schema.root().lookup("lifecycle").is_none();
            if &*name.text != DIRECTIVES_BLOCK && !is_older {
                return false;
            }
            let error = |message: String| Diagnostic::error(codes::DIRECTIVE, message).at(&name.span);
            match entry {
                Entry::Block(..) if directed.is_some() => {
                    this.report.add(error("a resource takes one `directives` block".to_owned()).help("merge them"));
                }
                Entry::Block(_, body) => {
                    this.report.extend(
                        is_older.then(|| Diagnostic::older_spelling("`lifecycle`", &name.span, DIRECTIVES_BLOCK)),
                    );
                    directed = Some(this.directives(body, &declared.schema, scope));
                }
                _ => this
                    .report
                    .add(error(format!("`{}` is a block", name.text)).help("write `directives { ... }`, without `=`")),
            }
            true
        });
        (written, directed.unwrap_or_default())
    }

    fn conform(
        &mut self,
        declared: &Declared,
        written: &[Field],
        supplied: Option<&str>,
        directives: &mut crate::Directives,
    ) -> (Vec<Field>, BTreeMap<String, String>) {
        let directory = self.directory(declared.scope.instance);
        let spelling = Spelling { block: &declared.body.span, bound: &directory.bound };
        let mut conformer = Conformer::new(&declared.schema, &mut self.shared.budget, Some(spelling));
        conformer.ignored = &directives.ignore_changes;
        let conformed = match declared.schema.read.as_ref().filter(|_| declared.mode == Mode::Read) {
            Some(inputs) => (conformer.data_source(written, inputs, &declared.type_span), BTreeMap::new()),
            None => conformer.resource(written, supplied, &declared.type_span),
        };
        self.report.extend(conformer.diagnostics);
        directives.left_out = conformer.left_out;
        conformed
    }

    fn add_default_tags(
        &mut self,
        declared: &Declared,
        defaults: &Term,
        fields: &mut Vec<Field>,
    ) -> Result<(), Diagnostic> {
        let schema = &declared.schema;
        let tags = schema.tags.as_deref().and_then(|name| schema.attribute(name));
        let Some(tags) = tags.filter(|_| declared.mode == Mode::Managed) else { return Ok(()) };
        let own = match fields.iter().position(|field| *field.key == *tags.name) {
            Some(position) => fields.remove(position),
            None => Field::new(tags.name.as_str(), Term::map([], &declared.type_span)),
        };
        let merged = self.operate(Operation::MergeTags, vec![defaults.clone(), own.value.clone()], &own.value.span)?;
        let mut conformer = Conformer::new(schema, &mut self.shared.budget, None);
        fields.push(own.holding(conformer.attribute(&tags.name, &tags.shape, &merged)));
        self.report.extend(conformer.diagnostics);
        Ok(())
    }

    /// Sorted, and without repeats.
    pub(super) fn edges(&mut self, mut nodes: Vec<Node>, span: &Span) -> Result<Vec<Node>, Diagnostic> {
        self.spend(nodes.len(), span)?;
        nodes.sort_unstable();
        nodes.dedup();
        Ok(nodes)
    }
}

/// With its optional argument not given, `read awscc.ec2.Vpc { vpc_id = wanted }` would find the default VPC.
fn looks_for_nothing(declared: &Declared, written: &[Field]) -> Option<Diagnostic> {
    let is_filter = |entry: &Entry| matches!(entry, Entry::Assign(_)) && !entry.name().text.starts_with('_');
    let is_blank = |field: &Field| matches!(&field.value.kind, Kind::Map(entries) if entries.is_empty());
    let matches_all = declared.mode == Mode::Read
        && Search::is_offered_for(&declared.schema)
        && declared.body.entries.iter().any(is_filter)
        && written.iter().all(is_blank)
        && Search::obstacle(&declared.schema, |name| written.iter().any(|field| &*field.key == name)).is_none();
    let error = Diagnostic::error(
        codes::MISSING_ATTRIBUTE,
        "all that this `read` looks for is left out, so anything would match",
    );
    matches_all.then(|| error.at(&declared.type_span).help("put the whole `read` in the `if`"))
}
