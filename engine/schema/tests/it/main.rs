mod aws;
mod catalog;
mod facts;
mod rules;
mod search;
mod wire;

use std::sync::{Arc, LazyLock};

use carina_schema::{Attributes, Catalog, Data, ResourceType, Shape};
use serde_json::Value as Json;

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::bundled);

fn ty(name: &str) -> Arc<ResourceType> {
    CATALOG.get(&name.parse().unwrap()).unwrap_or_else(|| panic!("no type {name}"))
}

/// The shape at `a.b.c`, looking through lists and documents.
fn shape(type_name: &str, path: &str) -> Shape {
    let ty = ty(type_name);
    let mut names = path.split('.');
    let mut shape = &ty.attribute(names.next().unwrap()).unwrap().shape;
    for name in names {
        if let Shape::Document(document) = shape {
            shape = &document.content;
        }
        if let Shape::List(list) = shape {
            shape = &list.element;
        }
        shape = ty.shape_of_entry(shape, name).unwrap_or_else(|| panic!("no {name} in {path}"));
    }
    shape.clone()
}

fn attributes(json: Json) -> Attributes {
    Data::from_json(&json).unwrap().as_map().unwrap().clone()
}
