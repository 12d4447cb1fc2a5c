//! Turns values that were read from AWS into source text that means the same.

use std::collections::{BTreeMap, BTreeSet};

use carina_lang::{AttrPath, Step, is_plain_key};
use carina_schema::{Attributes, Data, ResourceType, Shape, Struct};

/// A list of plain values that is longer gets a line for each.
const WIDEST_LIST: usize = 70;
/// As keys, these would start something else.
const QUOTED_KEYS: [&str; 5] = ["let", "if", "for", "true", "false"];
/// The order in which people write a policy.
const POLICY_ORDER: [&str; 12] = [
    "version",
    "id",
    "statement",
    "sid",
    "effect",
    "principal",
    "not_principal",
    "action",
    "not_action",
    "resource",
    "not_resource",
    "condition",
];

/// A part of a string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// Source text, such as `vpc.vpc_id`.
    Reference(String),
}

/// What the strings at some paths are to be written as.
pub type References = BTreeMap<AttrPath, Vec<Piece>>;

/// Writes the values of one type. A value of several lines is not indented: `format` does that, and makes the blocks.
#[derive(Clone, Copy)]
pub struct ValueWriter<'a> {
    pub ty: &'a ResourceType,
    /// The names that the directory's `let`s have taken, and that an enum's word would be mistaken for.
    pub bound: &'a BTreeSet<String>,
    pub references: &'a References,
}

impl ValueWriter<'_> {
    /// The source of what stands right of `=`, for a value of this shape. `path` leads to it, for the references.
    pub fn value(self, shape: &Shape, value: &Data, path: &[Step]) -> String {
        match (shape, value) {
            (Shape::Union(members), _) => {
                self.value(self.ty.member_for(members, value).unwrap_or(&Shape::Json), value, path)
            }
            (Shape::Document(document), Data::Map(_) | Data::List(_)) => self.value(&document.content, value, path),
            (Shape::List(list), Data::List(items)) => self.list(&list.element, items, path),
            (Shape::OneOrMany(element), Data::List(items)) => self.list(element, items, path),
            (Shape::OneOrMany(element), _) => self.value(element, value, path),
            (_, Data::List(items)) => self.list(&Shape::Json, items, path),
            (_, Data::Map(entries)) => match &self.entries(shape, entries, path)[..] {
                [] => "{}".to_owned(),
                [only] if !only.contains('\n') && only.len() <= WIDEST_LIST && !is_element(path) => {
                    format!("{{ {only} }}")
                }
                lines => format!("{{\n{}\n}}", lines.join("\n")),
            },
            (Shape::Enum(choices), Data::String(text)) => {
                let word = choices.source_for(text);
                if is_plain_key(&word) && !self.bound.contains(&word) { word } else { string_source(text) }
            }
            (_, Data::String(text)) => self.string(text, path),
            (_, Data::Float(number)) if number.fract() == 0.0 => format!("{number:.1}"),
            (_, scalar) => scalar.scalar_text().unwrap_or_default(),
        }
    }

    /// Each as `key = value`: names first, then plain values, then lists and maps, and tags last.
    pub(crate) fn entries(self, shape: &Shape, entries: &Attributes, path: &[Step]) -> Vec<String> {
        let structure = if let Shape::Struct(id) = shape { Some(self.ty.structure(*id)) } else { None };
        let mut entries = Vec::from_iter(entries);
        if let Some(structure) = structure {
            entries.sort_by_key(|(key, value)| self.rank(structure, key, value));
        }
        let line = |(key, value): (&String, &Data)| {
            let shape = self.ty.shape_of_entry(shape, key).unwrap_or(&Shape::Json);
            let value = self.value(shape, value, &[path, &[Step::Key(key.clone())]].concat());
            format!("{} = {value}", key_source(key))
        };
        entries.into_iter().map(line).collect()
    }

    fn rank(self, structure: &Struct, key: &str, value: &Data) -> usize {
        match value {
            _ if structure.is_policy => POLICY_ORDER.iter().position(|known| *known == key).unwrap_or(usize::MAX),
            _ if self.ty.unique_name.as_deref() == Some(key) || matches!(key, "name" | "key") => 0,
            _ if self.ty.holds_tags(key) => 3,
            Data::List(_) | Data::Map(_) => 2,
            _ => 1,
        }
    }

    fn list(self, element: &Shape, items: &[Data], path: &[Step]) -> String {
        let item = |(index, item)| self.value(element, item, &[path, &[Step::Index(index)]].concat());
        let items = Vec::from_iter(items.iter().enumerate().map(item));
        let in_line = items.join(", ");
        let is_tall = in_line.contains('\n') || in_line.len() > WIDEST_LIST && items.len() > 1;
        if is_tall { format!("[\n{},\n]", items.join(",\n")) } else { format!("[{in_line}]") }
    }

    fn string(self, text: &str, path: &[Step]) -> String {
        // A heredoc has no escapes, and reads a CRLF as a bare line feed.
        let is_heredoc = text.trim_end().contains('\n') && !text.contains('\r') && !is_element(path);
        match self.references.get(&AttrPath(path.to_vec())).map(Vec::as_slice) {
            Some([Piece::Reference(whole)]) => whole.clone(),
            Some(pieces) if is_heredoc && !text.contains("${") => heredoc(&interpolated(pieces, str::to_owned), ""),
            _ if is_heredoc => heredoc(text, "'"),
            Some(pieces) => format!("\"{}\"", interpolated(pieces, escaped)),
            None => string_source(text),
        }
    }
}

/// A string on one line, which stays text whatever is in it.
pub fn string_source(text: &str) -> String {
    if text.contains(['\n', '\r', '\t']) || text.contains('\'') && !text.contains('"') {
        double_quoted(text)
    } else {
        format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
    }
}

pub(crate) fn double_quoted(text: &str) -> String {
    format!("\"{}\"", escaped(text))
}

pub(crate) fn key_source(key: &str) -> String {
    if is_bare_key(key) { key.to_owned() } else { string_source(key) }
}

/// As `ignore_changes` takes it: `tags['Cost centre']`.
pub(crate) fn path_source(path: &AttrPath) -> String {
    let step = |(position, step): (usize, &Step)| match step {
        Step::Key(key) if position == 0 => key.clone(),
        Step::Key(key) if is_bare_key(key) => format!(".{key}"),
        Step::Key(key) => format!("[{}]", string_source(key)),
        Step::Index(index) => format!("[{index}]"),
    };
    path.0.iter().enumerate().map(step).collect()
}

fn is_bare_key(key: &str) -> bool {
    is_plain_key(key) && !key.starts_with('_') && !QUOTED_KEYS.contains(&key)
}

fn is_element(path: &[Step]) -> bool {
    matches!(path.last(), Some(Step::Index(_)))
}

/// For double quotes.
fn escaped(text: &str) -> String {
    const ESCAPES: [(&str, &str); 6] =
        [("\\", "\\\\"), ("\"", "\\\""), ("${", "\\${"), ("\n", "\\n"), ("\r", "\\r"), ("\t", "\\t")];
    ESCAPES.iter().fold(text.to_owned(), |text, (plain, escape)| text.replace(plain, escape))
}

fn interpolated(pieces: &[Piece], write_text: fn(&str) -> String) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => write_text(text),
        Piece::Reference(reference) => format!("${{{reference}}}"),
    };
    pieces.iter().map(piece).collect()
}

fn heredoc(body: &str, quote: &str) -> String {
    let mut tag = "TEXT".to_owned();
    while body.contains(&tag) {
        tag.push('_');
    }
    format!("<<{quote}{tag}{quote}\n{body}\n{tag}")
}
