//! What a person would write of an object that was read: no outputs, defaults or empty values, and nothing that the
//! type's own rules refuse. What is not written is never changed, so leaving a value out plans nothing.

use std::collections::BTreeSet;

use carina_lang::{AttrPath, Step};
use carina_schema::{
    Attributes, Data, DocumentShape, Field, ListShape, PathCursor, ResourceType, Shape, Struct, StructId, Written,
};

pub struct Essentials {
    pub attributes: Attributes,
    pub gaps: Vec<Gap>,
}

/// A value that the object has, and that the code cannot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub path: AttrPath,
    pub cause: GapCause,
    /// What `ignore_changes` must name: the value itself if it is required, or the list that would be sent without it.
    pub ignored: Option<AttrPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapCause {
    NotReturned,
    Secret,
    /// The type's own rules refuse what AWS returned.
    Refused,
}

/// `withheld` are not to be written. The top-level attributes in `verbatim` keep their defaults and empty values.
pub fn essentials(
    ty: &ResourceType,
    read: &Attributes,
    withheld: &[(AttrPath, GapCause)],
    verbatim: &BTreeSet<String>,
) -> Essentials {
    let (usual, implied) = (ty.usual_values(), ty.implied_values());
    let mut pruner = Pruner { ty, withheld, verbatim, usual, implied, gaps: Vec::new() };
    let root = At {
        path: Vec::new(),
        ignorable: 0,
        fields: String::new(),
        read_only: ty.read_only.cursor(),
        write_only: ty.write_only.cursor(),
    };
    let attributes = pruner.structure(ty.structure(StructId::ROOT), read, &root);
    // `ignore_changes` may not name a part of an attribute that is not written.
    for gap in &mut pruner.gaps {
        let is_written = matches!(gap.path.0.first(), Some(Step::Key(name)) if attributes.contains_key(name));
        gap.ignored.take_if(|_| gap.path.0.len() > 1 && !is_written);
    }
    Essentials { attributes, gaps: pruner.gaps }
}

struct Pruner<'a> {
    ty: &'a ResourceType,
    withheld: &'a [(AttrPath, GapCause)],
    verbatim: &'a BTreeSet<String>,
    usual: Vec<(&'static str, &'static Data)>,
    implied: Vec<(&'static str, &'static [String])>,
    gaps: Vec<Gap>,
}

#[derive(Clone)]
struct At<'a> {
    path: Vec<Step>,
    /// How much of the path comes before the first list or union, which `ignore_changes` cannot enter.
    ignorable: usize,
    /// The path as the facts write it.
    fields: String,
    read_only: PathCursor<'a>,
    write_only: PathCursor<'a>,
}

impl At<'_> {
    fn key(&self, key: &str) -> Self {
        At {
            path: [&self.path[..], &[Step::Key(key.to_owned())]].concat(),
            ignorable: self.ignorable + usize::from(self.ignorable == self.path.len()),
            fields: self.fields.clone(),
            read_only: self.read_only.field(key),
            write_only: self.write_only.field(key),
        }
    }

    fn field(&self, name: &str) -> Self {
        let fields = if self.fields.is_empty() { name.to_owned() } else { format!("{}.{name}", self.fields) };
        At { fields, ..self.key(name) }
    }

    fn element(&self, index: usize) -> Self {
        let path = [&self.path[..], &[Step::Index(index)]].concat();
        At { path, read_only: self.read_only.element(), write_only: self.write_only.element(), ..self.clone() }
    }

    fn gap(&self, cause: GapCause, is_ignored: bool) -> Gap {
        let ignored = is_ignored.then(|| AttrPath(self.path[..self.ignorable].to_vec()));
        Gap { path: AttrPath(self.path.clone()), cause, ignored }
    }
}

impl Pruner<'_> {
    fn structure(&mut self, structure: &Struct, read: &Attributes, at: &At) -> Attributes {
        let (mut kept, first_gap) = (Attributes::new(), self.gaps.len());
        for field in &structure.fields {
            let at = at.field(&field.name);
            let is_alternative = structure.exactly_one_of.iter().flatten().any(|name| *name == field.name);
            let Some(value) = read.get(&field.name).filter(|_| field.required || !at.read_only.is_covered()) else {
                continue;
            };
            let is_exact = field.required || self.is_verbatim(&at);
            if !is_exact && (value.is_empty() && !is_empty_map(value) || self.is_beside_the_point(field, read, &at)) {
                continue;
            }
            let gaps = self.gaps.len();
            let Some(pruned) = self.value(&field.shape, value, &at) else { continue };
            let says_nothing = || {
                // `allow = {}` is a choice among its neighbours.
                let is_choice = !at.path[1..].is_empty() && is_empty_map(value) && read.values().all(Data::is_empty);
                let is_choice = is_choice && matches!(field.shape, Shape::Struct(_));
                pruned.is_empty() && !is_choice
                    || [value, &pruned].iter().any(|one| self.is_default(field, one, read, &at))
            };
            let has_needed_gap = self.gaps[gaps..].iter().any(|gap| gap.ignored.is_some());
            if is_exact || is_alternative || has_needed_gap || !says_nothing() {
                kept.insert(field.name.clone(), pruned);
            }
        }
        for group in &structure.exactly_one_of {
            let mut given = Vec::from_iter(group.iter().filter(|name| kept.contains_key(*name)));
            given.sort_by_key(|name| kept[*name].is_empty());
            given.iter().skip(1).for_each(|name| _ = kept.remove(*name));
            let mut absent = group.iter().filter(|_| given.is_empty());
            let unread = absent.clone().find(|name| at.write_only.field(name).is_covered());
            unread.or_else(|| absent.next()).into_iter().for_each(|name| self.need(&at.field(name), first_gap));
        }
        for field in structure.fields.iter().filter(|field| field.required) {
            let at = at.field(&field.name);
            match kept.get(&field.name) {
                None if matches!(field.shape, Shape::Struct(id) if is_all_optional(self.ty.structure(id)))
                    && at.write_only.is_touched()
                    && !at.write_only.is_covered() =>
                {
                    kept.insert(field.name.clone(), Data::Map(Attributes::new()));
                    self.gaps.push(at.gap(GapCause::NotReturned, false));
                }
                None => self.need(&at, first_gap),
                // A function's `code` is read as `{}`.
                Some(value) if is_empty_map(value) && at.write_only.is_touched() => {
                    self.gaps.push(at.gap(GapCause::NotReturned, false));
                }
                Some(_) => {}
            }
        }
        kept
    }

    /// For a value that must be there and is not.
    fn need(&mut self, at: &At, first_gap: usize) {
        let known = self.gaps[first_gap..].iter().position(|gap| gap.path.0 == at.path);
        let cause = known.map_or(GapCause::NotReturned, |position| self.gaps.remove(first_gap + position).cause);
        self.gaps.push(at.gap(cause, true));
    }

    /// `None` where that leaves a gap.
    fn value(&mut self, shape: &Shape, value: &Data, at: &At) -> Option<Data> {
        // A part of a document would mean something else than the whole.
        let is_whole = matches!(shape, Shape::Document(_) | Shape::Json | Shape::Union(_) | Shape::OneOrMany(_));
        let covers = |path: &AttrPath| path.0 == at.path || is_whole && path.0.starts_with(&at.path);
        if let Some((_, cause)) = self.withheld.iter().find(|(path, _)| covers(path)) {
            self.gaps.push(at.gap(*cause, at.ignorable < at.path.len()));
            return None;
        }
        let pruned = match (shape, value) {
            (Shape::Struct(id), Data::Map(entries)) => {
                Some(Data::Map(self.structure(self.ty.structure(*id), entries, at)))
            }
            (Shape::List(list), Data::List(items)) => Some(self.list(list, items, at)),
            (Shape::Map(map), Data::Map(entries)) => {
                let is_tags = matches!(&at.path[..], [Step::Key(name)] if self.ty.holds_tags(name));
                let entries = entries.iter().filter(|(key, _)| !(is_tags && is_tag_of_aws(key)));
                let entry =
                    |(key, value): (&String, &Data)| Some((key.clone(), self.value(&map.value, value, &at.key(key))?));
                Some(Data::Map(entries.filter_map(entry).collect()))
            }
            (Shape::Document(document), _) => Some(self.document(document, value, at)),
            (Shape::Union(members), _) => self.ty.member_for(members, value).map(|_| value.clone()),
            (Shape::Json | Shape::OneOrMany(_), _) => Some(value.clone()),
            _ => is_allowed(shape, value).then(|| value.clone()),
        };
        self.gaps.extend(pruned.is_none().then(|| at.gap(GapCause::Refused, false)));
        pruned
    }

    fn list(&mut self, list: &ListShape, items: &[Data], at: &At) -> Data {
        let is_verbatim = self.is_verbatim(at);
        let is_tags = matches!(&at.path[..], [Step::Key(name)] if self.ty.holds_tags(name));
        let is_of_aws = |item: &Data| {
            let key = item.as_map().and_then(|pair| pair.get("key")?.as_str());
            is_tags && key.is_some_and(is_tag_of_aws) || list.default_elements.contains(item)
        };
        let wanted = items.iter().enumerate().filter(|(_, item)| is_verbatim || !is_of_aws(item));
        let mut kept =
            Vec::from_iter(wanted.filter_map(|(index, item)| self.value(&list.element, item, &at.element(index))));
        if !list.ordered && kept.iter().all(|item| item.as_str().is_some()) {
            kept.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
        }
        Data::List(kept)
    }

    /// JSON in a string becomes a structure, unless it would lose something, such as a null. Kept verbatim, a policy
    /// becomes JSON in a string, which may have keys that this release does not know.
    fn document(&self, document: &DocumentShape, value: &Data, at: &At) -> Data {
        let is_policy = *document.content != Shape::Json;
        match value {
            Data::Map(_) if is_policy && self.is_verbatim(at) => {
                Data::from(format!("{:#}", self.ty.to_cloud(&document.content, value)))
            }
            Data::String(text) if !self.is_verbatim(at) => {
                let is_whole = |parsed: &Data| text.parse::<serde_json::Value>().ok() == Some(parsed.to_json());
                self.ty.parse_document(document, text).ok().filter(is_whole).unwrap_or_else(|| value.clone())
            }
            _ => value.clone(),
        }
    }

    fn is_verbatim(&self, at: &At) -> bool {
        matches!(at.path.first(), Some(Step::Key(name)) if self.verbatim.contains(name))
    }

    /// AWS would ignore it, or it repeats what a neighbour says.
    fn is_beside_the_point(&self, field: &Field, neighbours: &Attributes, at: &At) -> bool {
        let has = |name: &String| neighbours.get(name).is_some_and(|value| !value.is_empty());
        let is_ignored = field.ignored_unless.as_ref().is_some_and(|condition| {
            let other = neighbours.get(&condition.field).and_then(Data::scalar_text);
            other.is_some_and(|other| !condition.is.contains(&other))
        });
        is_ignored
            || self.ty.duplicates.iter().any(|pair| pair.copy == field.name && has(&pair.field))
            || self.implied.iter().any(|(path, others)| *path == at.fields && others.iter().any(has))
    }

    fn is_default(&self, field: &Field, value: &Data, neighbours: &Attributes, at: &At) -> bool {
        let usual = self.usual.iter().filter(|(path, _)| *path == at.fields).map(|(_, usual)| *usual);
        usual.chain(field.default_beside(neighbours)).any(|default| self.ty.same(&field.shape, default, value))
    }
}

fn is_allowed(shape: &Shape, value: &Data) -> bool {
    match (shape, value) {
        (Shape::String(rules), Data::String(text)) => rules.check(text).is_empty(),
        (Shape::Enum(choices), Data::String(text)) => choices.resolve(Written::Text(text)).is_ok(),
        (Shape::Int(rules), Data::Int(number)) => rules.check(*number).is_empty(),
        (Shape::Float(rules), Data::Int(number)) => rules.check(*number as f64).is_empty(),
        (Shape::Float(rules), Data::Float(number)) => rules.check(*number).is_empty(),
        (Shape::Bool, Data::Bool(_)) => true,
        _ => false,
    }
}

fn is_all_optional(structure: &Struct) -> bool {
    structure.exactly_one_of.is_empty() && structure.fields.iter().all(|field| !field.required)
}

/// Nobody else may set one.
fn is_tag_of_aws(key: &str) -> bool {
    key.starts_with("aws:")
}

fn is_empty_map(value: &Data) -> bool {
    value.as_map().is_some_and(Attributes::is_empty)
}
