//! Where in a resource's schema a piece of text stands. It is read from the tree alone, so that it works
//! on a file that is half typed.

use std::sync::Arc;

use carina_schema::{Catalog, Field, Lookup, PathCursor, PathSet, PathStep, ResourceType, Shape, Struct, StructId};
use carina_syntax::ast::{self, AstNode};
use carina_syntax::{SyntaxKind, SyntaxNode};

#[derive(Clone)]
pub struct Place {
    pub ty: Arc<ResourceType>,
    pub shape: Shape,
    path: Vec<PathStep>,
}

impl Place {
    pub fn root(ty: Arc<ResourceType>) -> Place {
        Place { ty, shape: Shape::Struct(StructId::ROOT), path: Vec::new() }
    }

    /// The place of a value or a body that is written directly in a resource, at any depth.
    pub fn of(node: &SyntaxNode, catalog: &Catalog) -> Option<Place> {
        let parent = node.parent()?;
        let is_condition = parent.kind() == SyntaxKind::If && node.prev_sibling().is_none();
        match parent.kind() {
            SyntaxKind::Resource => Some(Place::root(resource_type(&ast::Resource::cast(parent)?, catalog)?)),
            SyntaxKind::Assign => Place::of(&parent.parent()?, catalog)?.inside(&key_text(&parent)?),
            SyntaxKind::Block => Place::of(&parent.parent()?, catalog)?.inside(&key_text(&parent)?)?.element(),
            SyntaxKind::List => Place::of(&parent, catalog)?.element(),
            SyntaxKind::Paren | SyntaxKind::Branch | SyntaxKind::If if !is_condition => Place::of(&parent, catalog),
            _ => None,
        }
    }

    /// The struct that a map written here is.
    pub fn structure(&self) -> Option<&Struct> {
        self.forms().into_iter().find_map(|shape| match shape {
            Shape::Struct(id) => Some(self.ty.structure(*id)),
            _ => None,
        })
    }

    /// A field of the struct here, under any name that may be written for it.
    pub fn field(&self, written: &str) -> Option<&Field> {
        Some(self.structure()?.lookup(written)?.0)
    }

    /// Steps to a struct's field or a map's key.
    pub fn inside(&self, key: &str) -> Option<Place> {
        if let Some(field) = self.field(key) {
            return Some(self.step(PathStep::Field(field.name.clone()), &field.shape));
        }
        self.forms().into_iter().find_map(|shape| match shape {
            Shape::Map(map) => Some(self.step(PathStep::Each, &map.value)),
            _ => None,
        })
    }

    pub fn element(&self) -> Option<Place> {
        self.forms().into_iter().find_map(|shape| match shape {
            Shape::List(list) => Some(self.step(PathStep::Each, &list.element)),
            Shape::OneOrMany(element) => Some(self.step(PathStep::Each, element)),
            _ => None,
        })
    }

    /// Every shape that a value here may be written in.
    pub fn forms(&self) -> Vec<&Shape> {
        let mut forms = vec![&self.shape];
        let mut next = 0;
        while let Some(&shape) = forms.get(next) {
            match shape {
                Shape::Union(members) => forms.extend(members),
                Shape::OneOrMany(element) => forms.push(element),
                Shape::Document(document) => forms.push(&document.content),
                _ => {}
            }
            next += 1;
        }
        forms
    }

    /// This place as one of the type's sets of paths sees it.
    pub fn cursor<'a>(&self, set: &'a PathSet) -> PathCursor<'a> {
        self.path.iter().fold(set.cursor(), |cursor, step| match step {
            PathStep::Field(name) => cursor.field(name),
            PathStep::Each => cursor.element(),
        })
    }

    fn step(&self, step: PathStep, shape: &Shape) -> Place {
        let path = self.path.iter().cloned().chain([step]).collect();
        Place { ty: Arc::clone(&self.ty), shape: shape.clone(), path }
    }
}

pub fn resource_type(resource: &ast::Resource, catalog: &Catalog) -> Option<Arc<ResourceType>> {
    match catalog.lookup(&resource.ty()?.text()) {
        Lookup::Found(ty) | Lookup::Older(ty) => Some(ty),
        _ => None,
    }
}

/// The name or quoted key that an assignment, a block, a `let` or the like begins with.
pub fn key_text(entry: &SyntaxNode) -> Option<String> {
    match ast::Key::cast(entry.first_child()?)? {
        ast::Key::Name(name) => Some(name.syntax().to_string()),
        ast::Key::Text(text) => text.constant(),
    }
}
