//! What an import finds, and what it passes over.

use std::sync::Arc;

use carina_core::provider::Identifier;
use carina_schema::{Attributes, ResourceType, TypeName};

#[derive(Clone)]
pub struct Object {
    pub ty: Arc<ResourceType>,
    pub identifier: Identifier,
    pub attributes: Attributes,
    /// Those of `attributes` that the read lacks, and that are known from the parent or the identifier.
    pub assumed: Vec<String>,
    pub is_made_by_aws: bool,
    /// Somebody named it, by its ID or in Terraform or CloudFormation, so it is wanted even if AWS made it.
    pub is_asked_for: bool,
    /// From Terraform or CloudFormation.
    pub name: Option<String>,
    /// Its addresses in Terraform, or its logical ID in CloudFormation.
    pub sources: Vec<String>,
}

impl Object {
    /// `known` are the inputs of the listing that found it.
    pub fn new(ty: &Arc<ResourceType>, identifier: Identifier, mut attributes: Attributes, known: &Attributes) -> Self {
        let (is_made_by_aws, mut assumed) = (ty.is_made_by_aws(&attributes), Vec::new());
        for (name, value) in known.clone().into_iter().chain(ty.attributes_in(&identifier.0)) {
            let is_needed =
                ty.attribute(&name).is_some_and(|field| field.required) || ty.write_only.has_attribute(&name);
            if is_needed && !attributes.contains_key(&name) {
                assumed.push(name.clone());
                attributes.insert(name, value);
            }
        }
        let ty = Arc::clone(ty);
        Self {
            ty,
            identifier,
            attributes,
            assumed,
            is_made_by_aws,
            is_asked_for: false,
            name: None,
            sources: Vec::new(),
        }
    }

    pub fn omitted(&self, reason: Reason) -> Omission {
        let known_as = if self.sources.is_empty() { String::new() } else { format!(" ({})", self.sources.join(", ")) };
        Omission { subject: format!("{} {}{known_as}", self.ty.name, self.identifier), reason }
    }
}

/// An object, a whole type or another tool's resource that the code lacks.
pub struct Omission {
    pub subject: String,
    pub reason: Reason,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    MadeByAws(TypeName),
    /// By the stack in this directory.
    Managed(String),
    HoldsState,
    /// Another declaration has it.
    Covered(String),
    NotListed(String),
    NotRead(String),
    NotMapped(String),
    /// No code was found that plans to its import alone.
    NotWritten(String),
}

/// Hears how a long import is getting on.
pub trait Progress {
    fn begin(&self, doing: &str, steps: usize);
    fn step(&self);
}
