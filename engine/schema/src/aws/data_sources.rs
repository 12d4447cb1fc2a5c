//! The `aws` provider's types that can only be read.

use crate::{
    Bounds, Handler, ListShape, ReadInputs, ResourceType, Shape, StringKind, TypeName, partition_of, url_suffix_of,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataSource {
    AvailabilityZones,
    CallerIdentity,
    IamRoles,
    IdentityStoreUser,
    Image,
    Region,
    SecretValue,
}

pub(super) const DATA_SOURCES: [(&str, DataSource); 7] = [
    ("sts.CallerIdentity", DataSource::CallerIdentity),
    ("iam.Roles", DataSource::IamRoles),
    ("identitystore.User", DataSource::IdentityStoreUser),
    ("meta.Region", DataSource::Region),
    ("ec2.AvailabilityZones", DataSource::AvailabilityZones),
    ("ec2.Image", DataSource::Image),
    ("secretsmanager.SecretValue", DataSource::SecretValue),
];

impl DataSource {
    /// Its outputs, if they follow from the provider's region with no call.
    pub fn known_in(self, region: &str) -> Option<[(&'static str, &str); 3]> {
        (self == DataSource::Region)
            .then(|| [("name", region), ("partition", partition_of(region)), ("url_suffix", url_suffix_of(region))])
    }

    /// The output that is secret whatever the files say.
    pub fn secret_output(self) -> Option<&'static str> {
        (self == DataSource::SecretValue).then_some("value")
    }

    /// Whether an input is a pattern, so that the attribute of that name is what was found and not what was written.
    pub fn is_pattern(self, input: &str) -> bool {
        self == DataSource::Image && input == "name"
    }

    /// No resource of a stack can change its answer.
    pub fn is_constant(self) -> bool {
        matches!(self, DataSource::Region | DataSource::AvailabilityZones)
    }

    /// Whether its answer may change when an object of the type `updated` gets a new value for `attribute`.
    pub fn may_change_with(self, updated: &ResourceType, attribute: &str) -> bool {
        match self {
            DataSource::Region | DataSource::AvailabilityZones | DataSource::Image => false,
            DataSource::SecretValue if self.reads_from(updated) => updated.write_only.has_attribute(attribute),
            DataSource::SecretValue
            | DataSource::CallerIdentity
            | DataSource::IamRoles
            | DataSource::IdentityStoreUser => true,
        }
    }

    /// Whether its answer is what an object of that type holds.
    pub fn reads_from(self, ty: &ResourceType) -> bool {
        self == DataSource::SecretValue && ty.name.path() == "secretsmanager.Secret"
    }

    /// Carina has it too, and lets its inputs be secret.
    pub fn takes_secrets(self) -> bool {
        matches!(self, DataSource::CallerIdentity | DataSource::IamRoles | DataSource::IdentityStoreUser)
    }

    fn permissions(self) -> &'static [&'static str] {
        match self {
            DataSource::CallerIdentity | DataSource::Region => &[],
            DataSource::AvailabilityZones => &["ec2:DescribeAvailabilityZones"],
            DataSource::IamRoles => &["iam:GetRole", "iam:ListRoles"],
            DataSource::IdentityStoreUser => &["identitystore:DescribeUser"],
            DataSource::Image => &["ec2:DescribeImages"],
            DataSource::SecretValue => &["secretsmanager:GetSecretValue"],
        }
    }
}

pub(super) fn build(name: &TypeName, source: DataSource) -> ResourceType {
    let kind = |name: &str| Shape::of_kind(StringKind::by_name(name));
    let list = |element| Shape::List(ListShape::of(element));
    let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>();
    let required = |inputs: &[&str]| ReadInputs { required: names(inputs), ..ReadInputs::default() };
    let texts = |outputs: &[&'static str]| outputs.iter().map(|name| (*name, Shape::string())).collect();
    let (inputs, outputs, docs) = match source {
        DataSource::CallerIdentity => (
            ReadInputs::default(),
            vec![("account_id", kind("aws.AccountId")), ("arn", kind("aws.Arn")), ("user_id", Shape::string())],
            "STS/latest/APIReference/API_GetCallerIdentity",
        ),
        DataSource::IamRoles => (
            ReadInputs { optional: names(&["name_regex", "path_prefix"]), ..ReadInputs::default() },
            vec![("arns", list(kind("aws.iam.Role.Arn"))), ("names", list(Shape::string()))],
            "IAM/latest/APIReference/API_ListRoles",
        ),
        DataSource::IdentityStoreUser => (
            ReadInputs {
                required: names(&["identity_store_id"]),
                optional: names(&["user_id", "user_name"]),
                exactly_one_of: names(&["user_id", "user_name"]),
            },
            vec![("display_name", Shape::string()), ("emails", list(Shape::string()))],
            "singlesignon/latest/IdentityStoreAPIReference/API_DescribeUser",
        ),
        DataSource::Region => {
            (ReadInputs::default(), texts(&["name", "partition", "url_suffix"]), "general/latest/gr/rande")
        }
        DataSource::AvailabilityZones => (
            ReadInputs::default(),
            vec![("names", list(Shape::string()))],
            "AWSEC2/latest/APIReference/API_DescribeAvailabilityZones",
        ),
        DataSource::Image => {
            (required(&["owners", "name"]), texts(&["image_id"]), "AWSEC2/latest/APIReference/API_DescribeImages")
        }
        DataSource::SecretValue => {
            (required(&["secret_id"]), texts(&["value"]), "secretsmanager/latest/apireference/API_GetSecretValue")
        }
    };
    let mut ty = ResourceType {
        data_source: Some(source),
        docs_url: format!("https://docs.aws.amazon.com/{docs}.html"),
        ..ResourceType::empty(name)
    };
    ty.handlers.read = Handler { permissions: names(source.permissions()), ..Handler::default() };
    for input in inputs.required.iter().chain(&inputs.optional) {
        ty.add_attribute(input, input_shape(input)).required = inputs.required.contains(input);
    }
    for (name, shape) in outputs {
        ty.add_output(name, shape);
    }
    ResourceType { read: Some(inputs), ..ty }
}

fn input_shape(input: &str) -> Shape {
    match input {
        // With no owner, anybody could publish the newest image of that name.
        "owners" => {
            Shape::List(ListShape { count: Bounds { min: Some(1), max: None }, ..ListShape::of(Shape::string()) })
        }
        _ => Shape::string(),
    }
}
