//! What a value must look like.

use serde::Deserialize;

use crate::names::{plain_snake, singular};
use crate::{Attributes, Bounds, Condition, Data, EnumShape, FloatShape, IntShape, StringKind, StringShape};

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    String(StringShape),
    Enum(EnumShape),
    Int(IntShape),
    /// Takes an integer too.
    Float(FloatShape),
    Bool,
    List(ListShape),
    Map(MapShape),
    /// See [`crate::ResourceType::structure`].
    Struct(StructId),
    /// One element or an unordered list of them; `x` equals `[x]`.
    OneOrMany(Box<Shape>),
    /// Any of these, the first that fits being preferred. Never nested in another union.
    Union(Vec<Shape>),
    /// Any value, with its keys untouched.
    Json,
    /// A JSON document, which may be written as a structure or as JSON in a string.
    Document(DocumentShape),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListShape {
    pub element: Box<Shape>,
    pub ordered: bool,
    pub unique: bool,
    pub count: Bounds<usize>,
    pub additions: Additions,
    /// For [`Additions::ByKey`], what AWS holds under each key that nobody has set, where that is known.
    pub default_elements: Vec<Data>,
}

/// Whether AWS adds elements of its own to a list. If it does, it keeps no order either.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Additions {
    #[default]
    None,
    /// This field of the elements tells them apart.
    ByKey(String),
    Any,
}

impl ListShape {
    /// An ordered list with no rules.
    pub fn of(element: Shape) -> ListShape {
        ListShape {
            element: Box::new(element),
            ordered: true,
            unique: false,
            count: Bounds::default(),
            additions: Additions::None,
            default_elements: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MapShape {
    pub value: Box<Shape>,
    /// The rules for each key.
    pub key: StringShape,
    pub count: Bounds<usize>,
    /// AWS holds this map as a list of `Key`/`Value` pairs, as it does most tags. A written list of
    /// `key`/`value` maps means the same map.
    pub pairs: bool,
}

/// Two values are equal if they are after [`crate::ResourceType::parse_document`] has turned each
/// string into a `content`.
#[derive(Clone, Debug, PartialEq)]
pub struct DocumentShape {
    /// [`Shape::Json`], or the [`Shape::Struct`] of an IAM policy.
    pub content: Box<Shape>,
    /// AWS takes the document as a string, not as an object.
    pub sent_as_text: bool,
}

/// A struct's place in its type's arena, which is how a definition can contain itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StructId(pub(crate) usize);

impl StructId {
    /// The struct of the top-level attributes.
    pub const ROOT: StructId = StructId(0);
}

#[derive(Clone, Debug, Default)]
pub struct Struct {
    /// The definition's name, for messages: `VersioningConfiguration`.
    pub name: String,
    /// Sorted by name.
    pub fields: Vec<Field>,
    /// Groups of field names, of each of which exactly one must be written.
    pub exactly_one_of: Vec<Vec<String>>,
    /// AWS refuses it with no field at all, though it may require none in particular.
    pub needs_a_field: bool,
    /// Part of an IAM policy, where AWS's own spellings (`Statement`) may be written too.
    pub is_policy: bool,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub cloud_name: String,
    pub shape: Shape,
    /// It must be written. Never true with a default, or for a top-level read-only attribute.
    pub required: bool,
    /// What AWS uses if it is not written. A create does not send it.
    pub default: Option<Data>,
    /// The default holds only while this other field of the struct is not set. See [`Field::default_beside`].
    pub default_unless: Option<String>,
    /// The exception: AWS requires the property, so its default is sent for it.
    pub default_is_sent: bool,
    /// A read has the value under this other field of the struct.
    pub read_as: Option<String>,
    /// AWS takes no notice of the value, and reads back another or none, unless this holds.
    pub ignored_unless: Option<Condition>,
    /// AWS still takes it, and advises against it.
    pub deprecated: bool,
    /// For a list of structs or of tags, the singular under which its elements may be written as blocks.
    pub block_name: Option<String>,
    /// Only in schemas fetched by `schema update`.
    pub description: Option<String>,
}

/// Which of its names a field was written under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldSpelling {
    Name,
    Block,
    /// AWS's spelling, inside a policy. It is as good as the name.
    Cloud,
}

impl Struct {
    pub fn field(&self, name: &str) -> Option<&Field> {
        let position = self.fields.binary_search_by(|field| field.name.as_str().cmp(name));
        position.ok().map(|position| &self.fields[position])
    }

    pub fn field_by_cloud_name(&self, cloud_name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.cloud_name == cloud_name)
    }

    /// Finds a field under any name that a user may write for it. A deprecated `transition` gives way to the blocks
    /// of the `transitions` that succeeded it.
    pub fn lookup(&self, written: &str) -> Option<(&Field, FieldSpelling)> {
        let named = self.field(written).map(|field| (field, FieldSpelling::Name));
        if named.is_some_and(|(field, _)| !field.deprecated) {
            return named;
        }
        let otherwise = self.fields.iter().find_map(|field| {
            if field.block_name.as_deref() == Some(written) {
                Some((field, FieldSpelling::Block))
            } else {
                (self.is_policy && field.cloud_name == written).then_some((field, FieldSpelling::Cloud))
            }
        });
        otherwise.or(named).or_else(|| self.by_plain_name(written))
    }

    fn by_plain_name(&self, written: &str) -> Option<(&Field, FieldSpelling)> {
        let is_near =
            |name: &str| name.bytes().filter(|byte| *byte != b'_').eq(written.bytes().filter(|byte| *byte != b'_'));
        self.fields.iter().find_map(|field| {
            if is_near(&field.name) && field.plain_name()? == written {
                return Some((field, FieldSpelling::Name));
            }
            let is_block = is_near(field.block_name.as_ref()?) && singular(&field.plain_name()?) == written;
            is_block.then_some((field, FieldSpelling::Block))
        })
    }
}

impl Field {
    /// An optional field.
    pub fn new(name: &str, cloud_name: &str, shape: Shape) -> Field {
        Field {
            name: name.to_owned(),
            cloud_name: cloud_name.to_owned(),
            shape,
            required: false,
            default: None,
            default_unless: None,
            default_is_sent: false,
            read_as: None,
            ignored_unless: None,
            deprecated: false,
            block_name: None,
            description: None,
        }
    }

    /// Whether Cloud Control has it. One that it lacks is only compared.
    pub(crate) fn is_sent(&self) -> bool {
        !self.cloud_name.is_empty()
    }

    /// Another name that may be written for it, if its own has a word cut in two.
    pub fn plain_name(&self) -> Option<String> {
        let plain = plain_snake(&self.cloud_name);
        (plain != self.name && plain.replace('_', "") == self.name.replace('_', "")).then_some(plain)
    }

    /// The default, if it holds in a struct that has these values.
    pub fn default_beside(&self, neighbours: &Attributes) -> Option<&Data> {
        self.default
            .as_ref()
            .filter(|_| self.default_unless.as_ref().is_none_or(|other| !neighbours.contains_key(other)))
    }
}

impl Shape {
    /// Any string.
    pub fn string() -> Shape {
        Shape::String(StringShape::default())
    }

    /// The rules of a string, or of the strings in a list.
    pub(crate) fn string_mut(&mut self) -> Option<&mut StringShape> {
        match self {
            Shape::String(string) => Some(string),
            Shape::List(list) => list.element.string_mut(),
            _ => None,
        }
    }

    pub(crate) fn of_kind(kind: Option<StringKind>) -> Shape {
        Shape::String(StringShape { kind, ..StringShape::default() })
    }
}
