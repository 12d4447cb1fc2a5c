//! The structs of an IAM policy document, which schemas leave as free-form JSON.

use super::shapes::Site;
use crate::{
    Bounds, EnumShape, Field, ListShape, MapShape, Openness, Shape, StringShape, Struct, StructId, singular, snake,
};

/// Whether this property holds an IAM policy, given that it is free-form.
pub(super) fn is_policy(site: &Site) -> bool {
    site.is_among(|facts| &facts.policies) && !site.facts.any(|facts| facts.has_no_iam_policies)
}

/// Adds the structs to `structs`, and returns the document's.
pub(crate) fn add_structs(structs: &mut Vec<Struct>) -> StructId {
    let mut add = |name: &str, fields: Vec<(&str, Shape)>| {
        let mut fields: Vec<Field> = fields.into_iter().map(|(cloud_name, shape)| field(cloud_name, shape)).collect();
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        structs.push(Struct { name: name.to_owned(), fields, is_policy: true, ..Struct::default() });
        StructId(structs.len() - 1)
    };
    let strings = || Shape::OneOrMany(Box::new(Shape::string()));
    let closed = |name: &str, values: [&str; 2]| {
        Shape::Enum(EnumShape::new(&format!("aws.iam.PolicyDocument.{name}"), values, Openness::Closed))
    };

    let principal =
        add("Principal", ["Service", "AWS", "Federated", "CanonicalUser"].map(|name| (name, strings())).into());
    let principal = Shape::Union(vec![Shape::string(), Shape::Struct(principal)]);
    let keys =
        MapShape { value: Box::new(strings()), key: StringShape::default(), count: Bounds::default(), pairs: false };
    let operators = operators();
    let condition = add("Condition", operators.iter().map(|name| (name.as_str(), Shape::Map(keys.clone()))).collect());
    let statement = add(
        "Statement",
        vec![
            ("Sid", Shape::string()),
            ("Effect", closed("Statement.Effect", ["Allow", "Deny"])),
            ("Action", strings()),
            ("NotAction", strings()),
            ("Resource", strings()),
            ("NotResource", strings()),
            ("Principal", principal.clone()),
            ("NotPrincipal", principal),
            ("Condition", Shape::Struct(condition)),
        ],
    );
    let statements = ListShape { ordered: false, ..ListShape::of(Shape::Struct(statement)) };
    add(
        "PolicyDocument",
        vec![
            ("Version", closed("Version", ["2012-10-17", "2008-10-17"])),
            ("Id", Shape::string()),
            ("Statement", Shape::List(statements)),
        ],
    )
}

fn field(cloud_name: &str, shape: Shape) -> Field {
    let name = snake(cloud_name);
    let block_name = matches!(shape, Shape::List(_)).then(|| singular(&name));
    Field { block_name, ..Field::new(&name, cloud_name, shape) }
}

fn operators() -> Vec<String> {
    const ORDERINGS: [&str; 6] =
        ["Equals", "NotEquals", "LessThan", "LessThanEquals", "GreaterThan", "GreaterThanEquals"];
    const FAMILIES: [(&str, &[&str]); 5] = [
        ("String", &["Equals", "NotEquals", "EqualsIgnoreCase", "NotEqualsIgnoreCase", "Like", "NotLike"]),
        ("Numeric", &ORDERINGS),
        ("Date", &ORDERINGS),
        ("Arn", &["Equals", "NotEquals", "Like", "NotLike"]),
        ("", &["Bool", "BinaryEquals", "IpAddress", "NotIpAddress", "Null"]),
    ];
    let mut operators = Vec::new();
    for (family, tests) in FAMILIES {
        for test in tests {
            for quantifier in ["", "ForAllValues:", "ForAnyValue:"] {
                operators.extend(["", "IfExists"].map(|suffix| format!("{quantifier}{family}{test}{suffix}")));
            }
        }
    }
    operators
}
