//! Finds types by name.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{ResourceType, TypeName};

/// Every known type. Making one costs nothing; each type is decoded on first use.
#[derive(Debug)]
pub struct Catalog {}

/// What a written type name turns out to be.
#[derive(Clone, Debug)]
pub enum Lookup {
    Found(Arc<ResourceType>),
    /// Found under an older spelling, such as `awscc.ec2.vpc`. Its `name` is today's.
    Older(Arc<ResourceType>),
    /// AWS has the type, but Cloud Control cannot create it.
    NotProvisionable {
        name: TypeName,
        alternative: Option<TypeName>,
    },
    /// The `aws` provider does not serve it. `attribute` is where the equivalent has the setting, if it is only a part.
    NotServed {
        equivalent: TypeName,
        attribute: Option<&'static str>,
    },
    Unknown {
        suggestion: Option<TypeName>,
    },
}

impl Catalog {
    pub fn bundled() -> Catalog {
        Catalog {}
    }

    /// The bundle, overlaid by what `schema update` has saved in `folder`.
    pub fn with_cache(_folder: PathBuf) -> Catalog {
        Catalog {}
    }

    /// Takes a full name in any of its three spellings.
    pub fn lookup(&self, _written: &str) -> Lookup {
        Lookup::Unknown { suggestion: None }
    }

    pub fn get(&self, _name: &TypeName) -> Option<Arc<ResourceType>> {
        None
    }

    /// Every name that [`Catalog::get`] knows, sorted.
    pub fn names(&self) -> Vec<TypeName> {
        Vec::new()
    }
}
