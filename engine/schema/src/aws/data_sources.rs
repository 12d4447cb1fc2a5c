//! The `aws` provider's types that can only be read.

use crate::{ListShape, ReadInputs, ResourceType, Shape, StringKind, TypeName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataSource {
    CallerIdentity,
    IamRoles,
    IdentityStoreUser,
}

pub(super) const DATA_SOURCES: [(&str, DataSource); 3] = [
    ("sts.CallerIdentity", DataSource::CallerIdentity),
    ("iam.Roles", DataSource::IamRoles),
    ("identitystore.User", DataSource::IdentityStoreUser),
];

pub(super) fn build(name: &TypeName, source: DataSource) -> ResourceType {
    let kind = |name: &str| Shape::of_kind(StringKind::by_name(name));
    let list = |element| Shape::List(ListShape::of(element));
    let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>();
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
    };
    let mut ty = ResourceType {
        data_source: Some(source),
        docs_url: format!("https://docs.aws.amazon.com/{docs}.html"),
        ..ResourceType::empty(name)
    };
    for input in inputs.required.iter().chain(&inputs.optional) {
        ty.add_attribute(input, Shape::string()).required = inputs.required.contains(input);
    }
    for (name, shape) in outputs {
        ty.add_output(name, shape);
    }
    ResourceType { read: Some(inputs), ..ty }
}
