//! A type, shown as a user writes it.

use std::collections::HashSet;

use crate::facts::Facts;
use crate::{
    Additions, Bounds, Data, Field, Hazard, Openness, PathCursor, ReadBack, ResourceType, Search, Shape, StringShape,
    StructId, object,
};

const INDENT: &str = "  ";
/// An enum with more values than this has them in its comment, so that the other lines stay narrow.
const INLINE_VALUES: usize = 3;
/// Longer names and values are not lined up with the rest.
const MAX_COLUMN: usize = 40;

/// A declaration with every attribute's type in place of its value, and its rules in a comment.
pub fn outline(ty: &ResourceType) -> String {
    let mut writer = Writer { ty, lines: Vec::new(), shown: HashSet::new() };
    let sets =
        [&ty.read_only, &ty.create_only, &ty.conditional_create_only, &ty.write_only, &ty.sent_only_when_changed];
    writer.fields(StructId::ROOT, 1, Flags(sets.map(|set| set.cursor())));

    let mut header: Vec<String> = ty.description.iter().flat_map(|text| text.lines()).map(str::to_owned).collect();
    header.push(ty.docs_url.clone());
    if ty.managed {
        let parts: Vec<String> = ty.primary_identifier.iter().map(ToString::to_string).collect();
        let lead =
            if ty.cloud_name.is_empty() { "Identified".to_owned() } else { format!("{}, identified", ty.cloud_name) };
        header.push(format!("{lead} by {}", parts.join("|")));
    }
    header.extend(ty.immutable.then(|| "Any change replaces it.".to_owned()));
    header.extend(facts_of(ty));
    header
        .extend(ty.unserved.iter().map(|unserved| format!("Not served: {}; {}.", unserved.attribute, unserved.advice)));
    let header: String = header.iter().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
    let keyword = if ty.managed { "" } else { "read " };
    format!("{header}{keyword}{} {{\n{}}}\n", ty.name, align(&writer.lines))
}

/// What is known of the type as a whole, in sentences.
fn facts_of(ty: &ResourceType) -> Vec<String> {
    if !ty.managed {
        return Vec::new();
    }
    let replacement = match (ty.can_coexist, &ty.unique_name, ty.name.address_range()) {
        (true, Some(name), _) => format!("A replacement can exist beside it, under another {name}."),
        (true, None, _) => "A replacement can exist beside it.".to_owned(),
        (false, _, Some(network)) => format!("A replacement can exist beside it only with a free {}.", network.range),
        _ if object::is_object(&ty.name) => {
            "A replacement can exist beside it, in another bucket or under another key.".to_owned()
        }
        (false, _, None) => "A replacement cannot exist beside it.".to_owned(),
    };
    let flags = [
        (ty.holds_data, "It holds data."),
        (ty.can_hold_state(), "A backend can keep state in it."),
        (ty.grants_access, "Other services take a while to see a change to it."),
        (ty.only_lists_others(), "What it lists can be deleted while it does."),
        (!ty.can_be_held(), "It can be deleted while others refer to it."),
        (ty.is_global(), "Its names are unique across all regions."),
    ];
    let mut facts = vec![replacement];
    facts.extend(flags.iter().filter(|(holds, _)| *holds).map(|(_, fact)| (*fact).to_owned()));
    let known = Facts::of(&ty.name);
    facts
        .extend(known.all(|facts| &facts.part_of).map(|(whole, name)| format!("It is part of the {whole} in {name}.")));
    facts.extend(match (Search::is_offered_for(ty), &ty.handlers.list) {
        (true, None) => Some("It cannot be listed, so a `read` needs its identifier.".to_owned()),
        (true, Some(_)) if !ty.list_inputs.needs.is_empty() => {
            Some(format!("A `read` without its identifier needs {}.", ty.list_inputs))
        }
        _ => None,
    });
    facts.extend(ty.inline_lists.iter().map(|list| format!("Each {} adds to {}.", list.sibling, list.attribute)));
    facts.extend(object::copied_by(&ty.name).map(|copied| {
        format!("AWS copies the object in {}. Its digest becomes object_digest, which is never sent.", copied.attribute)
    }));
    facts.extend(ty.duplicates.iter().map(|pair| format!("A read repeats {} as {}.", pair.field, pair.copy)));
    facts
}

/// What is known of a top-level attribute beyond its field.
fn facts_of_attribute(ty: &ResourceType, name: &str) -> Vec<String> {
    let switches = ty.name.stakes().switches.into_iter().filter(|(_, path, _)| *path == name);
    let moves = ty.read_only.has_attribute(name) && !ty.immutable && ty.changes_on_every_update(name);
    let public = switches.filter(|(hazard, ..)| matches!(hazard, Hazard::Public | Hazard::InternetFacing));
    let public = public.map(|(.., switch)| format!("public if {}", switch.is.join(" or ")));
    public.chain(moves.then(|| "changes with every update".to_owned())).collect()
}

struct Writer<'a> {
    ty: &'a ResourceType,
    lines: Vec<Line>,
    /// A struct is spelt out once, since some contain themselves and others appear hundreds of times.
    shown: HashSet<StructId>,
}

#[derive(Default)]
struct Line {
    depth: usize,
    text: String,
    /// What follows `=`, if this is a one-line attribute.
    value: Option<String>,
    notes: Vec<String>,
}

#[derive(Clone, Copy)]
struct Flags<'a>([PathCursor<'a>; 5]);

const FLAG_NAMES: [&str; 5] =
    ["read-only", "a change replaces", "a change may replace", "write-only", "sent only when changed"];

impl Writer<'_> {
    fn fields(&mut self, id: StructId, depth: usize, flags: Flags) {
        let structure = self.ty.structure(id);
        for group in &structure.exactly_one_of {
            self.push(depth, format!("# Exactly one of {}", group.join(", ")));
        }
        let is_output = |field: &Field| flags.0[0].field(&field.name).is_covered();
        let mut fields: Vec<&Field> = structure.fields.iter().collect();
        fields.sort_by_key(|field| (is_output(field), field.deprecated, !field.required));
        for field in fields {
            for line in field.description.iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()) {
                self.push(depth, format!("# {}", line.trim()));
            }
            let inner = Flags(flags.0.map(|cursor| cursor.field(&field.name)));
            let newly_covered =
                (0..FLAG_NAMES.len()).filter(|&flag| inner.0[flag].is_covered() && !flags.0[flag].is_covered());
            let mut notes: Vec<String> = field
                .required
                .then_some("required")
                .into_iter()
                .chain(newly_covered.map(|flag| FLAG_NAMES[flag]))
                .map(str::to_owned)
                .collect();
            notes.extend(field.plain_name().map(|name| format!("or {name}")));
            notes.extend(rules_of(field));
            if depth == 1 {
                notes.extend(facts_of_attribute(self.ty, &field.name));
            }
            self.field(field, depth, inner, notes);
            if let Shape::List(list) = &field.shape {
                for element in &list.default_elements {
                    self.push(depth, format!("# Default: {}", element.to_json()));
                }
            }
        }
    }

    fn field(&mut self, field: &Field, depth: usize, flags: Flags, mut notes: Vec<String>) {
        let element = if let Shape::List(list) = &field.shape { &*list.element } else { &field.shape };
        let Shape::Struct(id) = *element else {
            let value = Some(type_of(self.ty, &field.shape));
            return self.lines.push(Line { depth, text: field.name.clone(), value, notes });
        };
        let (opening, flags) = match &field.block_name {
            Some(block) => {
                notes.insert(0, format!("repeatable, or {} = [...]", field.name));
                (format!("{block} {{"), Flags(flags.0.map(PathCursor::element)))
            }
            None => (format!("{} = {{", field.name), flags),
        };
        let structure = self.ty.structure(id);
        if structure.fields.is_empty() {
            self.lines.push(Line { depth, text: format!("{opening}}}"), value: None, notes });
        } else if self.shown.insert(id) {
            notes.insert(0, structure.name.clone());
            self.lines.push(Line { depth, text: opening, value: None, notes });
            self.fields(id, depth + 1, flags);
            self.push(depth, "}".to_owned());
        } else {
            notes.insert(0, format!("{}, as above", structure.name));
            self.lines.push(Line { depth, text: format!("{opening} ... }}"), value: None, notes });
        }
    }

    fn push(&mut self, depth: usize, text: String) {
        self.lines.push(Line { depth, text, ..Line::default() });
    }
}

/// As an annotation would give it: `list(aws.ec2.Subnet.Id)`.
pub fn type_of(ty: &ResourceType, shape: &Shape) -> String {
    match shape {
        Shape::String(string) => string.kind.map_or("String", |kind| kind.name()).to_owned(),
        Shape::Enum(values) if values.openness == Openness::Place => values.name.clone(),
        Shape::Enum(values) if values.openness == Openness::Closed && values.values.len() <= INLINE_VALUES => {
            values.values.iter().map(|value| values.source_for(&value.api)).collect::<Vec<_>>().join(" | ")
        }
        Shape::Enum(values) => values.short_name().to_owned(),
        Shape::Int(_) => "Int".to_owned(),
        Shape::Float(_) => "Float".to_owned(),
        Shape::Bool => "Bool".to_owned(),
        Shape::List(list) => format!("list({})", type_of(ty, &list.element)),
        Shape::Map(map) => format!("map({})", type_of(ty, &map.value)),
        Shape::Struct(id) => {
            let names: Vec<&str> = ty.structure(*id).fields.iter().map(|field| field.name.as_str()).collect();
            format!("{{ {} }}", names.join(", "))
        }
        Shape::OneOrMany(element) => format!("{0} | list({0})", type_of(ty, element)),
        Shape::Union(members) => members.iter().map(|member| type_of(ty, member)).collect::<Vec<_>>().join(" | "),
        Shape::Json => "any value".to_owned(),
        Shape::Document(document) if *document.content == Shape::Json => "JSON".to_owned(),
        Shape::Document(_) => "IAM policy".to_owned(),
    }
}

/// A field's default, its limits and how it reads back, in words.
pub fn rules_of(field: &Field) -> Vec<String> {
    let unless = field.default_unless.as_ref().map(|other| format!(" unless {other} is set")).unwrap_or_default();
    let default = field.default.as_ref().map(|default| format!("default {}{unless}", source(&field.shape, default)));
    let mut rules = Vec::from_iter(field.deprecated.then(|| "deprecated".to_owned()).into_iter().chain(default));
    add_rules(&field.shape, &mut rules);
    rules.extend(field.read_as.as_ref().map(|other| format!("reads back as {other}")));
    let condition = field.ignored_unless.as_ref();
    rules.extend(condition.map(|only| format!("ignored unless {} is {}", only.field, only.is.join(" or "))));
    rules
}

fn add_rules(shape: &Shape, notes: &mut Vec<String>) {
    match shape {
        Shape::String(StringShape { length, pattern, format, read_back, .. }) => {
            notes.extend(range(length).map(|range| format!("{range} characters")));
            notes.extend(format.map(|format| format.to_string()));
            notes.extend(
                pattern.as_ref().map(|pattern| format!("matches {}", pattern.source().replace(['\n', '\r'], " "))),
            );
            notes.extend((*read_back != ReadBack::Exact).then(|| format!("reads back {read_back}")));
        }
        Shape::Enum(values)
            if values.openness == Openness::Open
                || values.openness == Openness::Closed && values.values.len() > INLINE_VALUES =>
        {
            let words: Vec<String> = values.values.iter().map(|value| values.source_for(&value.api)).collect();
            notes.push(format!(
                "one of {}{}",
                words.join(", "),
                if values.openness == Openness::Open { ", or any string" } else { "" }
            ));
        }
        Shape::Int(int) if !int.allowed.is_empty() => {
            notes.push(format!("one of {}", int.allowed.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")));
        }
        Shape::Int(int) => notes
            .extend(range(&int.range).into_iter().chain(int.multiple_of.map(|step| format!("a multiple of {step}")))),
        Shape::Float(float) => {
            notes.extend(range(&float.range));
            notes.extend(float.read_in_milliseconds.then(|| "reads back in milliseconds".to_owned()));
        }
        Shape::List(list) => {
            notes.extend(range(&list.count).map(|range| format!("{range} items")));
            notes.extend((!list.ordered).then(|| "any order".to_owned()));
            notes.extend(match &list.additions {
                Additions::None => None,
                Additions::ByKey(key) => Some(format!("AWS adds an element for each other {key}")),
                Additions::Any => Some("AWS adds elements".to_owned()),
            });
            add_rules(&list.element, notes);
        }
        Shape::Map(map) => notes.extend(range(&map.count).map(|range| format!("{range} entries"))),
        Shape::Document(_) => notes.push("a map, or JSON in a string".to_owned()),
        _ => {}
    }
}

fn range<T: std::fmt::Display + PartialEq>(bounds: &Bounds<T>) -> Option<String> {
    Some(match (&bounds.min, &bounds.max) {
        (Some(min), Some(max)) if min == max => min.to_string(),
        (Some(min), Some(max)) => format!("{min} to {max}"),
        (Some(min), None) => format!("at least {min}"),
        (None, max) => format!("at most {}", max.as_ref()?),
    })
}

fn source(shape: &Shape, value: &Data) -> String {
    match (shape, value) {
        (Shape::Enum(values), Data::String(api)) => values.source_for(api),
        _ => value.to_json().to_string(),
    }
}

/// Lines up `=` and `#` within each run of one-line attributes.
fn align(lines: &[Line]) -> String {
    let mut text = String::new();
    for run in lines.chunk_by(|a, b| a.depth == b.depth && a.value.is_some() && b.value.is_some()) {
        let widest =
            |widths: &mut dyn Iterator<Item = usize>| widths.filter(|width| *width <= MAX_COLUMN).max().unwrap_or(0);
        let name_width = widest(&mut run.iter().map(|line| line.text.len()));
        let value_width = widest(&mut run.iter().filter_map(|line| Some(line.value.as_ref()?.len())));
        for line in run {
            let code = line
                .value
                .as_ref()
                .map_or_else(|| line.text.clone(), |value| format!("{:name_width$} = {value:value_width$}", line.text));
            let comment = if line.notes.is_empty() { String::new() } else { format!("  # {}", line.notes.join("; ")) };
            text.push_str(format!("{}{code}{comment}", INDENT.repeat(line.depth)).trim_end());
            text.push('\n');
        }
    }
    text
}
