//! One resource type.

use std::time::Duration;

use crate::facts::{Facts, FieldName};
use crate::{
    ArnTemplate, Attributes, DataSource, Duplicate, Field, InlineList, ListInputs, PathPattern, PathSet, PathStep,
    Shape, Struct, StructId, Translation, TypeName,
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
    pub list_inputs: ListInputs,
    pub read_only: PathSet,
    pub create_only: PathSet,
    /// A change here may or may not be possible in place; only AWS can tell.
    pub conditional_create_only: PathSet,
    /// Reads never return these.
    pub write_only: PathSet,
    /// Write-only values that act each time they are sent, and that an update can safely leave out.
    pub sent_only_when_changed: PathSet,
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
    /// No apply can bring back what is in it.
    pub holds_data: bool,
    /// It says who may do what, and other services take a while to see a change to it.
    pub grants_access: bool,
    pub duplicates: Vec<Duplicate>,
    pub inline_lists: Vec<InlineList>,
    /// Attributes of Carina's `aws` provider that Cloud Control has no way to set.
    pub unserved: Vec<Unserved>,
    pub handlers: Handlers,
    pub docs_url: String,
    /// Only in schemas fetched by `schema update`.
    pub description: Option<String>,
    /// Set for a managed type of the `aws` provider.
    pub translation: Option<Translation>,
    /// Set for a type that is not `managed`.
    pub data_source: Option<DataSource>,
    pub(crate) changed_by_updates: Vec<&'static FieldName>,
    pub(crate) arn: Option<ArnTemplate>,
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
        Handler { timeout: Duration::from_secs(120 * 60), permissions: Vec::new() }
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

    /// It names other resources without keeping them in use, so AWS lets them be deleted.
    pub fn only_lists_others(&self) -> bool {
        Facts::of(&self.name).any(|facts| facts.only_lists_others)
    }

    /// AWS refuses to delete it while others refer to it by its ID or ARN.
    pub fn can_be_held(&self) -> bool {
        !Facts::of(&self.name).any(|facts| facts.deleted_while_named)
    }

    /// AWS goes on calling it used for minutes after its last user has let go.
    pub fn is_let_go_slowly(&self) -> bool {
        Facts::of(&self.name).any(|facts| facts.is_let_go_slowly)
    }

    /// The type of what it is a part of, and the attribute of that which sets the same thing.
    pub fn overwrites(&self) -> Option<(&'static String, &'static String)> {
        Facts::of(&self.name).first(|facts| facts.overwrites.first_key_value())
    }

    /// The attributes that hold its identifier, for a `read`.
    pub fn identifier_inputs(&self) -> &[String] {
        self.read.as_ref().map_or(&[], |read| &read.required)
    }

    /// The attribute that names the object, such as a VPC, outside which another of its type is never in its way.
    pub fn unique_within(&self) -> Option<&'static str> {
        Facts::of(&self.name).first(|facts| facts.unique_within.as_deref())
    }

    pub fn names_can_repeat(&self) -> bool {
        Facts::of(&self.name).any(|facts| facts.names_can_repeat)
    }

    /// Its names are unique across all regions.
    pub fn is_global(&self) -> bool {
        Facts::of(&self.name).any(|facts| facts.global)
    }

    /// AWS chooses its identifier, or a part of it.
    pub fn is_identified_by_aws(&self) -> bool {
        let mut parts = self.primary_identifier.iter().filter_map(PathPattern::as_attribute);
        parts.any(|name| self.read_only.has_attribute(name))
    }

    /// Whether a field of that name holds a text that means nothing to AWS, whatever ID is written there.
    pub fn is_free_text(&self, field: &str) -> bool {
        ["value", "description", "comment"].iter().any(|ending| field.ends_with(ending))
    }

    /// Whether an attribute may say within what other object it exists.
    pub fn may_name_parent(&self, attribute: &str) -> bool {
        let identifies = self.primary_identifier.iter().any(|part| part.as_attribute() == Some(attribute));
        let refers = ["_id", "_arn", "_name", "_identifier"].iter().any(|ending| attribute.ends_with(ending));
        self.unique_within() == Some(attribute)
            || !self.read_only.has_attribute(attribute)
                && (identifies || refers && self.create_only.has_attribute(attribute))
    }

    /// A backend can keep state in it.
    pub fn can_hold_state(&self) -> bool {
        self.name.can_hold_state()
    }

    /// Whether any update gives this output a new value, as one of a launch template makes a new version.
    pub fn changes_on_every_update(&self, attribute: &str) -> bool {
        self.changed_by_updates.iter().any(|name| name.matches(&self.root().name, attribute))
    }

    /// Cloud Control's identifier for a resource with these attributes, if all its parts are there.
    pub fn identifier_of(&self, attributes: &Attributes) -> Option<String> {
        let part = |pattern: &PathPattern| {
            let mut names = pattern.0.iter().map(|step| match step {
                PathStep::Field(name) => Some(name),
                PathStep::Each => None,
            });
            let top = attributes.get(names.next()??)?;
            names.try_fold(top, |value, name| value.as_map()?.get(name?))?.scalar_text()
        };
        Some(self.primary_identifier.iter().map(part).collect::<Option<Vec<_>>>()?.join("|"))
    }

    /// A type with no attributes, that can be neither declared nor read.
    pub(crate) fn empty(name: &TypeName) -> ResourceType {
        ResourceType {
            name: name.clone(),
            cloud_name: String::new(),
            managed: false,
            read: None,
            list_inputs: ListInputs::default(),
            read_only: PathSet::default(),
            create_only: PathSet::default(),
            conditional_create_only: PathSet::default(),
            write_only: PathSet::default(),
            sent_only_when_changed: PathSet::default(),
            primary_identifier: Vec::new(),
            unique_name: None,
            can_coexist: false,
            immutable: false,
            tags: None,
            identifying: Vec::new(),
            holds_data: false,
            grants_access: false,
            duplicates: Vec::new(),
            inline_lists: Vec::new(),
            unserved: Vec::new(),
            handlers: Handlers::default(),
            docs_url: String::new(),
            description: None,
            translation: None,
            data_source: None,
            changed_by_updates: Vec::new(),
            arn: None,
            structs: vec![Struct { name: name.resource().to_owned(), ..Struct::default() }],
        }
    }

    /// Adds an optional attribute that Cloud Control does not know under this name.
    pub(crate) fn add_attribute(&mut self, name: &str, shape: Shape) -> &mut Field {
        let fields = &mut self.structs[0].fields;
        fields.retain(|field| field.name != name);
        let position = fields.partition_point(|field| field.name.as_str() < name);
        fields.insert(position, Field::new(name, "", shape));
        &mut fields[position]
    }

    pub(crate) fn add_output(&mut self, name: &str, shape: Shape) {
        self.add_attribute(name, shape);
        self.read_only.insert(&PathPattern::attribute(name));
    }
}
