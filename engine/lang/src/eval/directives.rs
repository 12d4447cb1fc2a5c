//! A resource's `directives` block, and `depends_on` wherever it stands.

use std::sync::Arc;

use carina_schema::{ResourceType, Shape, StructId};
use hashbrown::HashSet;

use super::scope::Scope;
use super::{Evaluator, Handle, ROOT};
use crate::ops::miss;
use crate::term::{Kind, Term};
use crate::tree::{Accessor, Body, Expression, Form};
use crate::ty::Ty;
use crate::vocabulary::{DIRECTIVES, ON_DELETE_WORDS};
use crate::{AttrPath, Diagnostic, Directives, Mode, Node, ProviderId, Span, Step, codes};

#[derive(Default)]
pub(super) struct Directed {
    pub directives: Directives,
    pub provider: Option<(ProviderId, Span)>,
    /// Each entry of `depends_on`, with what it names.
    pub after: Vec<(Span, Vec<Node>)>,
    /// Of each of the paths that are ignored.
    ignored_spans: Vec<Span>,
}

fn error(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error(codes::DIRECTIVE, message).at(span)
}

impl Evaluator<'_> {
    pub(super) fn directives(&mut self, body: &Body, schema: &Arc<ResourceType>, scope: &Scope) -> Directed {
        let mut directed = Directed::default();
        let mut deletes_first_at = None;
        for (key, expression) in self.written_settings("`directives`", body, DIRECTIVES) {
            match key {
                "prevent_destroy" => directed.directives.prevent_destroy = self.switch(key, expression, scope),
                "create_before_destroy" => {
                    directed.directives.create_before_destroy = self.switch(key, expression, scope)
                }
                "delete_before_create" => {
                    directed.directives.delete_before_create = self.switch(key, expression, scope);
                    deletes_first_at = Some(&expression.span).filter(|_| directed.directives.delete_before_create);
                }
                "force_delete" => directed.directives.force_delete = self.switch(key, expression, scope),
                "on_delete" => directed.directives.retain = self.retains(expression, scope),
                "provider" => {
                    let chosen = self.named_provider(expression, scope);
                    directed.provider = self.check(chosen).flatten().map(|id| (id, expression.span.clone()));
                }
                "depends_on" => (directed.directives.depends_on, directed.after) = self.depends_on(expression, scope),
                _ => self.ignore_changes(expression, schema, &mut directed),
            }
        }
        if let Some(span) = deletes_first_at.filter(|_| directed.directives.create_before_destroy) {
            let conflict = error("`delete_before_create` and `create_before_destroy` ask for opposite orders", span);
            self.report.add(conflict.help("keep one"));
        }
        if let Some(span) = deletes_first_at.filter(|_| directed.directives.retain) {
            let conflict = error("`delete_before_create` deletes what `on_delete = retain` keeps", span);
            self.report.add(conflict.help("keep one"));
        }
        directed
    }

    fn switch(&mut self, key: &str, expression: &Expression, scope: &Scope) -> bool {
        let value = self.value(expression, scope);
        let is_to_come = scope.is_tentative && value.is_provisional() && Ty::of_term(&value).may_fit(&Ty::Bool);
        !is_to_come && !value.is_absent() && self.known_bool(&format!("`{key}`"), &value).unwrap_or_default()
    }

    fn retains(&mut self, expression: &Expression, scope: &Scope) -> bool {
        let value = self.value(expression, scope);
        match &value.kind {
            Kind::Word(word) | Kind::String(word) | Kind::Handle(word, _) => {
                if !ON_DELETE_WORDS.contains(&&**word) {
                    let unknown = error(format!("`on_delete` cannot be `{word}`"), &expression.span);
                    self.report.add(unknown.help("write `retain`, or `delete`, which is the default"));
                }
                &**word == "retain"
            }
            Kind::Absent => false,
            _ if scope.is_tentative && value.is_provisional() => false,
            _ => self.refuse_setting("`on_delete`", "`retain` or `delete`", &value).unwrap_or_default(),
        }
    }

    /// A module may name an instance that the root declares.
    fn named_provider(&mut self, expression: &Expression, scope: &Scope) -> Result<Option<ProviderId>, Diagnostic> {
        let span = &expression.span;
        let help = "declare one with `let NAME = provider KIND { ... }`, and write its name here without quotes";
        let Form::Name(name) = &expression.form else { return Err(error("`provider` takes a name", span).help(help)) };
        let provider =
            |term: &Term| if let Kind::Handle(_, Handle::Provider(id)) = term.kind { Some(id) } else { None };
        let near = self.lookup(name, span, scope)?;
        let found = match near.as_ref().and_then(provider) {
            Some(_) => near,
            None => self.lookup(name, span, &self.scope(ROOT))?.or(near),
        };
        match found {
            _ if self.is_lone_module() => Ok(None),
            Some(term) if term.holds_invalid() => Ok(None),
            Some(term) => {
                provider(&term).map(Some).ok_or_else(|| error(format!("`{name}` is not a provider"), span).help(help))
            }
            None => {
                Err(Diagnostic::error(codes::UNDEFINED, format!("there is no provider `{name}`")).at(span).help(help))
            }
        }
    }

    /// The names as state records them, and the nodes behind each entry.
    pub(super) fn depends_on(&mut self, list: &Expression, scope: &Scope) -> (Vec<String>, Vec<(Span, Vec<Node>)>) {
        let (mut names, mut after, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for item in self.written_list("`depends_on` takes a list of names", list) {
            let dependency = self.dependency(item, scope);
            let Some(nodes) = self.check(dependency) else { continue };
            if !seen.insert(item.span.text()) {
                let warning = Diagnostic::warning(codes::DIRECTIVE, format!("`{}` is listed twice", item.span.text()));
                self.report.add(warning.at(&item.span).help("keep one"));
                continue;
            }
            names.push(match nodes[..] {
                [Node::Resource(id)] if !self.resources[id.0].site.is_anonymous => {
                    self.resources[id.0].name.to_string()
                }
                _ => self.instances[scope.instance.0].site.name.binding(item.span.text()).current,
            });
            self.shared.budget.charge(names.last().map_or(0, String::len) / crate::limits::ELEMENT_BYTES);
            after.push((item.span.clone(), nodes));
        }
        (names, after)
    }

    fn written_list<'e>(&mut self, complaint: &str, list: &'e Expression) -> &'e [Expression] {
        match &list.form {
            Form::List(items)
                if self.spend(items.len(), &list.span).map_err(|error| self.report.add(error)).is_ok() =>
            {
                items
            }
            Form::List(_) | Form::Missing => &[],
            _ => {
                self.report.add(error(complaint, &list.span).help("write them out between `[` and `]`"));
                &[]
            }
        }
    }

    fn dependency(&mut self, item: &Expression, scope: &Scope) -> Result<Vec<Node>, Diagnostic> {
        let span = &item.span;
        let Form::Name(name) = &item.form else {
            return Err(error("`depends_on` takes only names", span)
                .help("write a resource's name, with no quotes and no attribute"));
        };
        let undefined = || Diagnostic::error(codes::UNDEFINED, format!("`{name}` is not defined")).at(span);
        let found = self.lookup_declaration(name, span, scope)?.ok_or_else(undefined)?;
        let mut nodes = Vec::new();
        match &found.kind {
            Kind::Invalid | Kind::Absent => {}
            // An instance that is several resources, as a loop's variable or a module's argument has it.
            Kind::Map(_) if found.members().any(|member| matches!(member.kind, Kind::Handle(..))) => {
                found.members().for_each(|member| self.gather(member, &mut nodes))
            }
            Kind::Pending(pending) if found.is_provisional() && pending.ty.may_fit(&Ty::STRING) => {}
            Kind::Handle(_, Handle::Resource(id)) if self.resources[id.0].mode == Mode::Read => {
                return Err(error(format!("`{name}` is a data source"), span)
                    .help("refer to one of its attributes, which orders it"));
            }
            Kind::Handle(_, handle) if !matches!(handle, Handle::Module(_) | Handle::Provider(_)) => {
                self.gather(&found, &mut nodes)
            }
            _ => {
                return Err(error(format!("`{name}` is not something that this stack creates"), span)
                    .help("name a resource, a wait, a loop or a module call"));
            }
        }
        self.spend(nodes.len(), span)?;
        Ok(nodes)
    }

    fn gather(&mut self, declaration: &Term, nodes: &mut Vec<Node>) {
        self.shared.budget.charge(1);
        let Kind::Handle(_, handle) = &declaration.kind else { return };
        match handle {
            _ if self.shared.budget.is_exhausted() => {}
            Handle::Resource(id) => nodes.push(Node::Resource(*id)),
            Handle::Wait(id) => nodes.push(Node::Wait(*id)),
            Handle::Deferred(id, _) | Handle::StandIn(id, _) => nodes.push(Node::Loop(*id)),
            Handle::Instance(id) => {
                self.shared.budget.charge(self.instances[id.0].members.len());
                nodes.extend(&self.instances[id.0].members);
            }
            Handle::Loop(instances) => instances.members.iter().for_each(|(_, member)| self.gather(member, nodes)),
            Handle::Group(group) => group.declared.iter().for_each(|member| self.gather(member, nodes)),
            Handle::Module(_) | Handle::Provider(_) | Handle::Nothing => {}
        }
    }

    fn ignore_changes(&mut self, list: &Expression, schema: &Arc<ResourceType>, directed: &mut Directed) {
        let mut seen = HashSet::new();
        for item in self.written_list("`ignore_changes` takes a list of paths", list) {
            self.shared.budget.charge(item.span.range.len());
            let Some(path) = self.check(ignored_path(item, schema)) else { continue };
            if !seen.insert(path.clone()) {
                self.report.add(error(format!("`{path}` is listed twice"), &item.span).help("keep one"));
            }
            directed.directives.ignore_changes.push(path);
            directed.ignored_spans.push(item.span.clone());
        }
    }

    /// What can be told only once the attributes are evaluated.
    pub(super) fn check_directives(
        &mut self,
        directed: &Directed,
        referred: &[Node],
        is_written: &dyn Fn(&str) -> bool,
    ) {
        let referred: HashSet<&Node> = referred.iter().filter(|_| !directed.after.is_empty()).collect();
        for (span, nodes) in &directed.after {
            if matches!(&nodes[..], [only] if referred.contains(only)) {
                let message = format!("a reference already puts this after `{}`", span.text());
                self.report.add(Diagnostic::warning(codes::DIRECTIVE, message).at(span).help("it can be removed"));
            }
        }
        for (path, span) in directed.directives.ignore_changes.iter().zip(&directed.ignored_spans) {
            if let Some(Step::Key(name)) = path.0.first()
                && !is_written(name)
                && !directed.directives.left_out.contains(path)
            {
                let absent = error(format!("`{name}` is not written on this resource"), span);
                self.report.add(absent.help("what is never written is never changed: remove it here"));
            }
        }
    }
}

fn ignored_path(item: &Expression, schema: &Arc<ResourceType>) -> Result<AttrPath, Diagnostic> {
    let span = &item.span;
    let malformed = || {
        error("this is not a path to ignore", span)
            .help("write it without quotes, as in `tags['Owner']` or `code.image_uri`")
    };
    let (root, accessors) =
        if let Form::Access(root, accessors) = &item.form { (&**root, &accessors[..]) } else { (item, &[][..]) };
    let Form::Name(root) = &root.form else { return Err(malformed()) };
    let through = || {
        error("an ignored path cannot pass through a list, a union or a plain value", span)
            .help("ignore the attribute above it")
    };
    let mut keys = vec![root];
    for accessor in accessors {
        keys.push(match accessor {
            Accessor::Field(name) => &name.text,
            Accessor::Index(Expression { form: Form::String(key), .. }) => key,
            Accessor::Index(_) => return Err(through()),
        });
    }
    let (mut shape, mut read_only, mut path) = (&Shape::Struct(StructId::ROOT), schema.read_only.cursor(), Vec::new());
    for key in keys {
        let outer = if let Shape::Document(document) = shape { &document.content } else { shape };
        let (name, inner) = match outer {
            Shape::Struct(id) => {
                let unknown = || {
                    miss(
                        &schema.structure(*id).name,
                        &Ty::Schema(Arc::clone(schema), *id),
                        &Step::Key(key.to_string()),
                        span,
                    )
                };
                let (field, _) = schema.structure(*id).lookup(key).ok_or_else(unknown)?;
                (field.name.as_str(), &field.shape)
            }
            Shape::Map(map) => (&**key, &*map.value),
            Shape::Json => (&**key, outer),
            _ => return Err(through()),
        };
        (shape, read_only) = (inner, read_only.field(name));
        path.push(Step::Key(name.to_owned()));
    }
    if read_only.is_covered() {
        return Err(error("this attribute is read-only, so it never causes a change", span).help("remove it"));
    }
    Ok(AttrPath(path))
}
