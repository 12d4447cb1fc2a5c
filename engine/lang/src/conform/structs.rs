//! Checks which attributes and fields are written.

use std::collections::BTreeMap;

use carina_schema::{PathCursor, ReadInputs, Search, Shape, Struct, StructId};

use super::{Conformer, MAX_DIAGNOSTICS, lookups};
use crate::term::{Field, Kind, Term};
use crate::{AttrPath, Diagnostic, Span, Step, codes};

/// How many random characters follow a prefix.
const GENERATED_ENDING: usize = 8;

impl Conformer<'_> {
    /// A managed resource's attributes, and the prefixes among them by the attribute that each names.
    /// `head` is where a missing attribute is reported. `supplied` names one that the provider fills in.
    pub fn resource(
        &mut self,
        written: &[Field],
        supplied: Option<&str>,
        head: &Span,
    ) -> (Vec<Field>, BTreeMap<String, String>) {
        let schema = self.schema;
        let (mut attributes, mut prefixes) = (Vec::new(), BTreeMap::new());
        for field in written {
            if field.key.starts_with('_') {
                let message = format!("`{}` starts with `_`, so it is neither checked nor sent", field.key);
                let warning = Diagnostic::warning(codes::UNKNOWN_ATTRIBUTE, message).at(&field.key_span);
                self.report(warning.help("write a note as a comment, and a local value with `let`"));
                continue;
            }
            let known = schema.root().lookup(&field.key).map(|(known, _)| known);
            if let Some(known) = known.filter(|known| schema.read_only.has_attribute(&known.name)) {
                let error = Diagnostic::error(codes::READ_ONLY, format!("`{}` is read-only", known.name));
                self.report(
                    error.at(&field.key_span).help("AWS sets it: remove it here, and refer to it where needed"),
                );
            } else if let Some(named) = self.prefixed(&field.key).filter(|_| known.is_none()) {
                prefixes.insert(named.name.clone(), self.prefix(field, named, written));
            } else {
                attributes.push(field.clone());
            }
        }
        let attributes = self.fields(&attributes, schema.root(), schema.read_only.cursor());
        let is_given = |name: &str| {
            supplied == Some(name) || prefixes.contains_key(name) || attributes.iter().any(|field| &*field.key == name)
        };
        self.presence(schema.root(), &is_given, written, head);
        (attributes, prefixes)
    }

    /// The inputs of a `read`.
    pub fn data_source(&mut self, written: &[Field], inputs: &ReadInputs, head: &Span) -> Vec<Field> {
        let schema = self.schema;
        let mut written = written.to_vec();
        written.retain(|field| !field.key.starts_with('_'));
        let attributes = if Search::is_offered_for(schema) {
            self.search(&written, head)
        } else {
            self.inputs(&written, inputs, head)
        };
        let is_given = |name: &str| attributes.iter().any(|field| &*field.key == name);
        for field in attributes.iter().filter(|field| field.value.holds_secret()) {
            let refusal = lookups::secret_input(schema, &field.key, is_given, &field.key_span);
            refusal.into_iter().for_each(|error| self.report(error));
        }
        attributes
    }

    fn search(&mut self, written: &[Field], head: &Span) -> Vec<Field> {
        let schema = self.schema;
        self.is_search = true;
        let attributes = self.fields(written, schema.root(), schema.read_only.cursor());
        // What is misspelt has been reported, and is not missing as well.
        if attributes.len() == written.len() {
            lookups::search_errors(schema, &attributes, head).into_iter().for_each(|error| self.report(error));
        }
        attributes
    }

    fn inputs(&mut self, written: &[Field], inputs: &ReadInputs, head: &Span) -> Vec<Field> {
        let schema = self.schema;
        let names: Vec<&str> = inputs.required.iter().chain(&inputs.optional).map(String::as_str).collect();
        let mut attributes = Vec::new();
        for field in written {
            match schema.root().lookup(&field.key).filter(|(known, _)| names.contains(&known.name.as_str())) {
                Some((known, _)) => {
                    let value = self.attribute(&known.name, &known.shape, &field.value);
                    attributes.push(Field { key: known.name.as_str().into(), ..field.holding(value) });
                }
                None => {
                    let message = format!("a `read` of {} takes no `{}`", schema.name, field.key);
                    let error = Diagnostic::error(codes::UNKNOWN_ATTRIBUTE, message).at(&field.key_span);
                    self.report(error.listing(&names).suggesting(&field.key, &field.key_span, names.iter().copied()));
                }
            }
        }
        let is_given = |name: &str| attributes.iter().any(|field| &*field.key == name);
        inputs.required.iter().filter(|name| !is_given(name)).for_each(|name| self.missing(name, head));
        self.exactly_one(&inputs.exactly_one_of, &is_given, head);
        attributes
    }

    fn prefixed<'s>(&self, key: &str) -> Option<&'s carina_schema::Field>
    where
        Self: 's,
    {
        let named = self.schema.attribute(key.strip_suffix("_prefix")?)?;
        (matches!(named.shape, Shape::String(_)) && !self.schema.read_only.has_attribute(&named.name)).then_some(named)
    }

    fn prefix(&mut self, field: &Field, named: &carina_schema::Field, written: &[Field]) -> String {
        let (key, value) = (&field.key, &field.value);
        let error = |code, message: String| Diagnostic::error(code, message).at(&value.span);
        if written.iter().any(|other| *other.key == *named.name) {
            let both = error(codes::DUPLICATE, format!("`{key}` and `{}` are both given", named.name));
            self.report(both.at(&field.key_span).help("keep one"));
        }
        match (&value.kind, &named.shape) {
            (Kind::String(prefix), _) if prefix.is_empty() => {
                self.report(
                    error(codes::INVALID_VALUE, format!("`{key}` is empty")).help("give it text, or remove it"),
                );
            }
            (Kind::String(prefix), Shape::String(rules)) => {
                // A pattern could turn on the random characters, so only what is wrong with any of them counts.
                let [letters, digits] =
                    ["a", "0"].map(|filler| rules.check(&format!("{prefix}{}", filler.repeat(GENERATED_ENDING))));
                for violation in letters.iter().filter(|violation| digits.contains(violation)) {
                    let message = format!("`{key}` with its {GENERATED_ENDING} random characters {violation}");
                    self.report(error(codes::INVALID_VALUE, message));
                }
                return prefix.to_string();
            }
            (Kind::Invalid, _) => {}
            _ if value.is_provisional() => return "*".to_owned(),
            _ if value.is_open() || value.is_secret() => {
                let late = error(codes::NOT_KNOWN, format!("`{key}` must be known while loading, and not secret"));
                self.report(late.help(format!("use plain text, or give the whole name as `{}`", named.name)));
            }
            _ => self.report(crate::ops::mismatch(&format!("`{key}`"), "a String", value)),
        }
        String::new()
    }

    pub(super) fn structure(&mut self, value: &Term, written: &[Field], id: StructId, read_only: PathCursor) -> Term {
        let structure = self.schema.structure(id);
        let fields = self.fields(written, structure, read_only);
        if !self.is_search {
            self.presence(structure, &|name| fields.iter().any(|field| &*field.key == name), written, &value.span);
        }
        Term::map(fields, &value.span)
    }

    fn fields(&mut self, written: &[Field], structure: &Struct, read_only: PathCursor) -> Vec<Field> {
        let mut fields: Vec<Field> = Vec::new();
        for field in written {
            if self.errors >= MAX_DIAGNOSTICS {
                break;
            }
            // A map is not the blocks of a list, so it is for the deprecated field that has their name.
            let named = structure.field(&field.key).filter(|_| matches!(field.value.kind, Kind::Map(_)));
            let Some(known) = named.or_else(|| Some(structure.lookup(&field.key)?.0)) else {
                self.unknown(field, structure);
                continue;
            };
            if fields.iter().any(|earlier| *earlier.key == *known.name) {
                let error = Diagnostic::error(codes::DUPLICATE, format!("`{}` is given under two names", known.name));
                self.report(error.at(&field.key_span).help("write all of it under one"));
            }
            let inner = read_only.field(&known.name);
            if inner.is_covered() && !read_only.is_covered() && !known.required && !self.is_search {
                let message = format!("`{}` is read-only, so it is not sent", known.name);
                self.report(Diagnostic::warning(codes::READ_ONLY, message).at(&field.key_span).help("remove it"));
            }
            if known.deprecated && !self.is_search {
                let warning = Diagnostic::warning(codes::DEPRECATED, format!("AWS has deprecated `{}`", known.name));
                self.report(
                    warning.at(&field.key_span).help(format!("see {} for its successor", self.schema.docs_url)),
                );
            }
            let value = self.inside(Step::Key(known.name.clone()), |this| this.member(field, &known.shape, inner));
            let key = if *field.key == *known.name { field.key.clone() } else { known.name.as_str().into() };
            fields.push(Field { key, key_span: field.key_span.clone(), value, is_blocks: false });
        }
        fields
    }

    /// A field's value, which may have been written as blocks.
    pub(super) fn member(&mut self, field: &Field, shape: &Shape, read_only: PathCursor) -> Term {
        match &field.value.kind {
            Kind::List(blocks) if field.is_blocks && are_plain_tags(shape, blocks) => {
                let tags = self.plain_tags(field, blocks);
                self.value(&tags, shape, read_only)
            }
            // Carina lets the parts of a bucket's setting be written as blocks.
            Kind::List(blocks)
                if field.is_blocks
                    && blocks.len() == 1
                    && matches!(shape, Shape::Struct(_))
                    && carina_schema::BucketSetting::of(&self.schema.name).is_some() =>
            {
                self.value(&blocks[0], shape, read_only)
            }
            Kind::List(blocks) if field.is_blocks && !takes_blocks(shape) => {
                let error =
                    Diagnostic::error(codes::TYPE, format!("{} is not a list, so it is no block", self.subject()));
                let assigned = format!("{} =", if self.secret.is_some() { "NAME" } else { &field.key });
                let error = error.at(&field.key_span).help(format!("write `{assigned} {{ ... }}`"));
                let is_mendable = blocks.len() == 1;
                self.refuse(if is_mendable { error.fix(&field.key_span, assigned) } else { error }, &field.value)
            }
            _ => self.value(&field.value, shape, read_only),
        }
    }

    /// `tag { Name = 'web' }`, which Carina's examples have.
    fn plain_tags(&mut self, field: &Field, blocks: &[Term]) -> Term {
        if let (Some(_), Some(Step::Key(name)), false) = (self.spelling, self.path.last(), self.secret.is_some()) {
            let warning = Diagnostic::older_spelling("a block of tags", &field.key_span, &format!("{name} ="));
            let fix = warning.fix.clone().filter(|_| blocks.len() == 1);
            self.report(Diagnostic { fix, ..warning.help(format!("write `{name} = {{ ... }}`")) });
        }
        let tags = blocks.iter().flat_map(|block| if let Kind::Map(tags) = &block.kind { &tags[..] } else { &[] });
        Term::map(tags.cloned(), &field.value.span)
    }

    fn unknown(&mut self, field: &Field, structure: &Struct) {
        let error = |message: String| Diagnostic::error(codes::UNKNOWN_ATTRIBUTE, message).at(&field.key_span);
        let unserved = self.schema.unserved.iter().find(|unserved| *unserved.attribute == *field.key);
        let error = match unserved.filter(|_| self.path.is_empty()) {
            Some(unserved) => {
                error(format!("`{}` of {} cannot be set through Cloud Control", field.key, self.schema.name))
                    .help(&unserved.advice)
            }
            None if self.secret.is_some() => {
                error(format!("{} has a field that it does not take", self.subject())).help(self.pointer())
            }
            None => {
                let plain: Vec<String> = structure.fields.iter().filter_map(carina_schema::Field::plain_name).collect();
                let names = writable_names(structure, field.is_blocks).chain(plain.iter().map(String::as_str));
                let error = error(format!("{} has no attribute `{}`", self.subject(), field.key));
                error.help(self.pointer()).suggesting(&field.key, &field.key_span, names)
            }
        };
        self.report(error);
    }

    fn presence(&mut self, structure: &Struct, is_given: &dyn Fn(&str) -> bool, written: &[Field], span: &Span) {
        if self.errors >= MAX_DIAGNOSTICS {
            return;
        }
        // What is misspelt has been reported, and is not missing as well.
        let meant = |field: &Field| crate::diagnostic::closest(&field.key, writable_names(structure, field.is_blocks));
        let misspelt = written.iter().filter(|field| structure.lookup(&field.key).is_none()).filter_map(meant);
        let misspelt: Vec<&str> = misspelt.filter_map(|name| Some(structure.lookup(name)?.0.name.as_str())).collect();
        let is_there = |name: &str| is_given(name) || misspelt.contains(&name);
        for field in structure.fields.iter().filter(|field| field.required && !is_there(&field.name)) {
            if !self.leave_out(&field.name) {
                self.missing(&field.name, span);
            }
        }
        let is_undecided =
            |name: &String| written.iter().any(|field| *field.key == **name && field.value.may_be_absent());
        for group in structure.exactly_one_of.iter().filter(|group| !group.iter().any(is_undecided)) {
            if group.iter().any(|name| is_there(name)) || !group.iter().any(|name| self.leave_out(name)) {
                self.exactly_one(group, &is_there, span);
            }
        }
    }

    /// Whether `ignore_changes` excuses a field's absence. An imported object may have a value that AWS never returns.
    fn leave_out(&mut self, name: &str) -> bool {
        let path = [&self.path[..], &[Step::Key(name.to_owned())]].concat();
        let is_excused = self.secret.is_none() && self.ignored.iter().any(|ignored| path.starts_with(&ignored.0));
        self.left_out.extend(is_excused.then_some(AttrPath(path)));
        is_excused
    }

    fn missing(&mut self, name: &str, span: &Span) {
        let error = Diagnostic::error(codes::MISSING_ATTRIBUTE, format!("{} needs `{name}`", self.subject()));
        self.report(error.at(span).help(format!("add `{name} = ...`")));
    }

    fn exactly_one(&mut self, group: &[String], is_given: &dyn Fn(&str) -> bool, span: &Span) {
        let count = group.iter().filter(|name| is_given(name)).count();
        if count != 1 && !group.is_empty() {
            let (code, help) =
                if count == 0 { (codes::MISSING_ATTRIBUTE, "add one") } else { (codes::INVALID_VALUE, "keep one") };
            let message = format!("{} needs exactly one of `{}`", self.subject(), group.join("`, `"));
            self.report(Diagnostic::error(code, message).at(span).help(help));
        }
    }
}

fn writable_names(structure: &Struct, as_block: bool) -> impl Iterator<Item = &str> {
    let blocks = structure.fields.iter().filter(move |_| as_block).filter_map(|field| field.block_name.as_deref());
    blocks.chain(structure.fields.iter().map(|field| field.name.as_str()))
}

fn are_plain_tags(shape: &Shape, blocks: &[Term]) -> bool {
    let is_pair = |block: &Term| block.field("key").or(block.field("value")).is_some() || block.holds_invalid();
    matches!(shape, Shape::Map(map) if map.pairs) && !blocks.iter().any(is_pair)
}

fn takes_blocks(shape: &Shape) -> bool {
    match shape {
        Shape::List(_) | Shape::OneOrMany(_) | Shape::Json => true,
        Shape::Map(map) => map.pairs,
        Shape::Union(members) => members.iter().any(takes_blocks),
        _ => false,
    }
}
