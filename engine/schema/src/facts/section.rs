//! The facts that one section of the file can state.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{FieldName, FieldPath, Remaking, Switch};
use crate::object::CopiedObject;
use crate::{Additions, AddressRange, ArnTemplate, Data, ReadBack, StringKind};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Section {
    // What is at stake.
    pub holds_data: bool,
    pub can_hold_state: bool,
    pub grants_access: bool,
    pub remaking: Option<Remaking>,

    // What a review watches. `Stakes` says what each means.
    pub public_when: BTreeMap<FieldPath, Switch>,
    pub internet_facing_when: BTreeMap<FieldPath, Switch>,
    pub administrator_when: BTreeMap<FieldPath, Switch>,
    pub unprotected_when: BTreeMap<FieldPath, Switch>,
    pub unencrypted_when: BTreeMap<FieldPath, Switch>,
    pub no_backups_when: BTreeMap<FieldPath, Switch>,
    pub sizes: Vec<FieldPath>,
    pub retentions: Vec<FieldPath>,
    pub keeps_all_by_default: bool,
    pub only_rises: Vec<FieldPath>,
    pub shared_with: Vec<FieldPath>,
    pub applies_to: Vec<FieldPath>,
    pub is_ingress_rule: bool,
    pub ingress_rules: Vec<FieldPath>,
    pub policy_only_limits: bool,
    pub grants: Vec<FieldPath>,
    pub access_settings: Vec<FieldPath>,

    // How it stands to other resources.
    /// The type that does the job of one that Cloud Control cannot provision.
    pub use_instead: Option<String>,
    /// Whether a replacement can exist beside the original, where the identifier would mislead.
    pub can_coexist: Option<bool>,
    /// Its `name` is a DNS name, so that a temporary one would be another thing altogether.
    pub named_by_dns: bool,
    pub address_range: Option<AddressRange>,
    /// The attribute that names the object within which its name or range is unique.
    pub unique_within: Option<String>,
    /// Two objects can have one name, although it cannot be changed.
    pub names_can_repeat: bool,
    pub identifying: Vec<String>,
    /// By the type of the whole, the attribute that names it, where that is optional or not called after the whole.
    pub part_of: BTreeMap<String, String>,
    /// By the type of the whole, the attribute of that which sets the same thing.
    pub overwrites: BTreeMap<String, String>,
    /// AWS goes on calling it used for minutes after its last user has let go.
    pub is_let_go_slowly: bool,
    /// It is made from another resource in order to outlive it.
    pub outlives_its_source: bool,
    pub only_lists_others: bool,
    /// AWS deletes it although others still refer to it.
    pub deleted_while_named: bool,
    pub global: bool,
    pub inline_lists: Vec<InlineList>,
    pub copies_object: Option<CopiedObject>,
    /// The attribute that names the resource whose code it keeps for good.
    pub freezes_code_of: Option<String>,

    // How it is written.
    /// Users' names, by AWS's.
    pub renamed: BTreeMap<String, String>,
    pub exactly_one_of: Vec<Vec<String>>,
    pub enums: BTreeMap<FieldName, Vec<String>>,
    /// These take any quoted string too, such as a protocol's number.
    pub open_enums: BTreeMap<FieldName, Vec<String>>,
    pub int_enums: BTreeMap<FieldName, Vec<i64>>,
    pub regions: Vec<FieldName>,
    pub zones: Vec<FieldName>,
    pub kinds: BTreeMap<FieldName, StringKind>,
    /// Its `..._role_arn` fields take a role's name as well.
    pub takes_role_names: bool,
    /// Strings that hold JSON.
    pub json_text: Vec<FieldName>,
    /// Free-form documents that are IAM policies.
    pub policies: Vec<FieldName>,
    /// Its documents are in a language other than IAM's, whatever they are called.
    pub has_no_iam_policies: bool,
    /// Lists of tags that are written as lists, not as maps.
    pub tag_lists: Vec<FieldName>,

    // How it reads back.
    pub unordered: Vec<FieldPath>,
    pub additions: BTreeMap<FieldPath, Additions>,
    pub read_back: BTreeMap<FieldPath, ReadBack>,
    pub read_as: BTreeMap<FieldPath, String>,
    pub read_in_milliseconds: Vec<FieldPath>,
    pub ignored_unless: BTreeMap<FieldPath, Condition>,
    pub duplicates: Vec<Duplicate>,
    pub arn: Option<ArnTemplate>,

    // How it is updated.
    pub defaults: BTreeMap<FieldPath, Data>,
    /// Fields whose default holds only while this other field of their struct is not set.
    pub default_unless: BTreeMap<FieldPath, String>,
    /// Defaults that a create must send.
    pub sent_defaults: BTreeMap<FieldPath, Data>,
    /// For a list of keys and values, the default value of each key.
    pub default_elements: BTreeMap<FieldPath, BTreeMap<String, String>>,
    pub sent_only_when_changed: Vec<FieldPath>,
    pub changed_by_updates: Vec<FieldName>,

    // How it is imported.
    pub found_under: Vec<Origin>,
    pub is_content: bool,
    pub made_by_aws: Vec<Likeness>,
    /// By a type that lists the same objects, an attribute that it has if it does.
    pub same_as: BTreeMap<String, String>,
    /// With `{name}`, `{region}`, `{account}`, `{partition}` and `{url_suffix}`.
    pub identifier_from_name: Option<String>,
    pub secret_when: BTreeMap<String, Likeness>,
    /// Unlike a default, such a value is never sent.
    pub usual_values: BTreeMap<FieldPath, Data>,
    pub implied_by: BTreeMap<FieldPath, Vec<String>>,
}

/// For each path, patterns of which every value there fits one. With no pattern, there is no value.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Likeness(pub BTreeMap<FieldPath, Vec<String>>);

/// One way to come by the inputs of a type's listings. Where no listing can be made, they are its identifier.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Origin {
    /// The type under each of whose objects it is listed, as `ec2.RouteTable`.
    pub(crate) parent: Option<String>,
    /// By input, the parent's attribute that has its value.
    pub(crate) inputs: BTreeMap<String, String>,
    /// By input, the values that are tried in turn.
    pub(crate) each: BTreeMap<String, Vec<String>>,
    /// The inputs that take the account's number.
    pub(crate) account_inputs: Vec<String>,
    /// What AWS makes along with the parent. The pattern `{name}` is that attribute of the parent.
    pub(crate) made_with_parent: Option<Likeness>,
}

/// Another field of the same struct has one of these values.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub field: String,
    pub is: Vec<String>,
}

/// A value that a read gives under two names, of which a request may have only one. It holds in every struct of
/// the type that has both fields, at any depth.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Duplicate {
    /// The one to keep if the files set neither.
    pub field: String,
    pub copy: String,
}

/// A list whose elements can also be declared as resources of their own, which then show in its reads.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InlineList {
    /// The top-level list.
    pub attribute: String,
    /// The type of those resources, as `ec2.SecurityGroupIngress`.
    pub sibling: String,
    /// The sibling's attribute that holds this resource's identifier, or a list of identifiers.
    pub naming: String,
    #[serde(default)]
    pub element: InlineElement,
    /// An element with one of these fields is usually a resource of its own, since it may refer back to this one. An
    /// import leaves such an element to its owner, who may be in another stack.
    #[serde(default)]
    pub usually_separate: Vec<String>,
    /// Code that is written for both leaves every such element to its sibling.
    #[serde(default)]
    pub prefers_sibling: bool,
}

/// What a sibling adds to an [`InlineList`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InlineElement {
    /// A struct, whose fields are the sibling's attributes of the same names.
    #[default]
    SameFields,
    /// The value of this attribute of the sibling.
    Attribute(String),
}
