//! One resource type.

use std::time::Duration;

use crate::{
    Data, DocumentShape, Field, PathPattern, PathSet, Struct, StructId, TypeName, Violation,
};

#[derive(Clone, Debug)]
pub struct ResourceType {
    pub name: TypeName,
    /// `AWS::EC2::VPC`. Empty for a data source that Cloud Control does not serve.
    pub cloud_name: String,
    /// It can be declared as a resource. If not, it is a data source only.
    pub managed: bool,
    /// What a `read` of it takes, unless it cannot be read that way. Inputs may be read-only attributes.
    pub read: Option<ReadInputs>,
    pub read_only: PathSet,
    pub create_only: PathSet,
    /// A change here may or may not be possible in place; only AWS can tell.
    pub conditional_create_only: PathSet,
    /// Reads never return these.
    pub write_only: PathSet,
    /// The attributes that make up the identifier, in its order.
    pub primary_identifier: Vec<PathPattern>,
    /// A string attribute that users choose and no two instances can share. With different values
    /// for it, two instances can exist side by side.
    pub unique_name: Option<String>,
    /// A replacement can exist beside the original, given another `unique_name` if there is one.
    pub can_coexist: bool,
    /// It has no update handler, so every change replaces it.
    pub immutable: bool,
    /// The top-level attribute, always a [`crate::Shape::Map`], that takes `default_tags`.
    pub tags: Option<String>,
    /// Attributes that tell instances apart although they are not create-only.
    pub identifying: Vec<String>,
    /// Attributes that have their final value only some time after the create, so that a reference
    /// to one needs a `wait`.
    pub late_attributes: Vec<String>,
    /// Attributes of Carina's `aws` provider that Cloud Control has no way to set.
    pub unserved: Vec<Unserved>,
    pub handlers: Handlers,
    pub docs_url: String,
    /// Only in schemas fetched by `schema update`.
    pub description: Option<String>,
    pub(crate) structs: Vec<Struct>,
}

#[derive(Clone, Debug, Default)]
pub struct ReadInputs {
    pub required: Vec<String>,
    pub optional: Vec<String>,
    /// Exactly one of these must be given, unless there are none.
    pub exactly_one_of: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Unserved {
    pub attribute: String,
    /// A sentence that names the `awscc` way to do it.
    pub advice: String,
}

#[derive(Clone, Debug, Default)]
pub struct Handlers {
    pub create: Handler,
    pub read: Handler,
    pub update: Option<Handler>,
    pub delete: Handler,
    pub list: Option<Handler>,
}

#[derive(Clone, Debug)]
pub struct Handler {
    /// How long AWS lets a request run.
    pub timeout: Duration,
    /// The IAM actions that it may call.
    pub permissions: Vec<String>,
}

impl Default for Handler {
    fn default() -> Handler {
        Handler {
            timeout: Duration::from_secs(120 * 60),
            permissions: Vec::new(),
        }
    }
}

impl ResourceType {
    /// The top-level attributes.
    pub fn root(&self) -> &Struct {
        &self.structs[0]
    }

    /// `id` must come from one of this type's own shapes.
    pub fn structure(&self, id: StructId) -> &Struct {
        &self.structs[id.0]
    }

    pub fn attribute(&self, name: &str) -> Option<&Field> {
        self.root().field(name)
    }

    /// Reads a document that was given as JSON in a string, into the shape `document.content`.
    pub fn parse_document(&self, _document: &DocumentShape, text: &str) -> Result<Data, Violation> {
        serde_json::from_str(text).map_err(|error| Violation::NotJson {
            line: error.line(),
            column: error.column(),
        })
    }
}
