//! A position in a resource: what the schema says about it, and what state remembers there.

use carina_schema::{Data, Field, PathCursor, ResourceType, Shape, Struct};

use crate::state::Explicit;

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub attribute: &'a str,
    pub shape: &'a Shape,
    pub field: Option<&'a Field>,
    pub depth: usize,
    pub in_policy: bool,
    pub read_only: PathCursor<'a>,
    pub create_only: PathCursor<'a>,
    pub write_only: PathCursor<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct Past<'a> {
    pub written: Written<'a>,
    /// What the row's attributes hold.
    pub stored: Option<&'a Data>,
    pub last: Option<Last<'a>>,
}

/// Whether the position was written last time.
#[derive(Clone, Copy)]
pub(super) enum Written<'a> {
    No,
    Unsure,
    As(&'a Explicit),
    /// The value is owned as a whole, so whatever else the cloud has in it is a difference.
    Everything,
}

/// The row's [`crate::state::LastWrite`] at one position.
#[derive(Clone, Copy)]
pub(super) struct Last<'a> {
    /// `None` for what AWS added.
    pub written: Option<&'a Data>,
    /// `None` for what AWS left out.
    pub read: Option<&'a Data>,
    pub attempted: Option<&'a Data>,
}

impl<'a> Place<'a> {
    pub fn root(ty: &'a ResourceType) -> Self {
        Self {
            attribute: "",
            shape: &Shape::Json,
            field: None,
            depth: 0,
            in_policy: false,
            read_only: ty.read_only.cursor(),
            create_only: ty.create_only.cursor(),
            write_only: ty.write_only.cursor(),
        }
    }

    pub fn field(self, structure: Option<&'a Struct>, key: &'a str) -> Self {
        let field = structure.and_then(|structure| structure.field(key));
        let unnamed = if let Shape::Map(map) = self.shape { &map.value } else { &Shape::Json };
        Self {
            attribute: if self.depth == 0 { key } else { self.attribute },
            shape: field.map_or(unnamed, |field| &field.shape),
            field,
            depth: self.depth + 1,
            in_policy: self.in_policy,
            read_only: self.read_only.field(key),
            create_only: self.create_only.field(key),
            write_only: self.write_only.field(key),
        }
    }

    pub fn element(self, shape: &'a Shape) -> Self {
        Self {
            shape,
            field: None,
            read_only: self.read_only.element(),
            create_only: self.create_only.element(),
            write_only: self.write_only.element(),
            ..self
        }
    }
}

impl Past<'_> {
    /// For comparing two values as they stand.
    pub const WHOLE: Self = Self { written: Written::Everything, stored: None, last: None };
    /// For asking whether a value has all that another has.
    pub const NONE: Self = Self { written: Written::Unsure, stored: None, last: None };
}

impl<'a> Written<'a> {
    pub fn child(self, key: &str) -> Self {
        match self {
            Self::As(Explicit::Struct { children }) => children.get(key).map_or(Self::No, Self::As),
            Self::As(_) => Self::Unsure,
            other => other,
        }
    }

    pub fn element(self, stored_at: Option<usize>) -> Self {
        match self {
            Self::As(explicit) => explicit.element(stored_at).map_or(Self::Unsure, Self::As),
            other => other,
        }
    }
}

impl Last<'_> {
    /// `None` if either side is no map, as when a digest stands for all of it.
    pub fn child(self, key: &str) -> Option<Self> {
        let (written, read) = (self.written?.as_map()?, self.read?.as_map()?);
        let attempted = self.attempted.and_then(|attempted| attempted.as_map()?.get(key));
        Some(Self { written: written.get(key), read: read.get(key), attempted })
    }
}
