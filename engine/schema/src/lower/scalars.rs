//! Strings, enums and numbers.

use heck::ToUpperCamelCase;
use serde_json::{Number, Value as Json};

use super::shapes::Site;
use super::{known_enums, known_kinds};
use crate::source::Node;
use crate::{Bounds, EnumShape, FloatShape, Format, IntShape, Openness, Pattern, Shape, StringShape};

/// `variants` are the node's `oneOf` and `anyOf`; `definition` is its name, if it was a `$ref`.
pub(super) fn string(node: &Node, variants: &[Node], definition: Option<&str>, site: &Site) -> Shape {
    let property = site.property.to_upper_camel_case();
    let named = |short_name: &str| format!("{}.{short_name}", site.enum_prefix);
    let values: Vec<String> = variants.iter().chain([node]).flat_map(listed_values).collect();
    if !values.is_empty() {
        let closed =
            !listed_values(node).is_empty() || variants.iter().all(|variant| !listed_values(variant).is_empty());
        let openness = if closed { Openness::Closed } else { Openness::Open };
        let name = named(&definition.map_or_else(|| property.clone(), |name| name.to_upper_camel_case()));
        let shape = EnumShape::new(&name, values.iter().map(String::as_str), openness);
        return Shape::Enum(EnumShape { other_names: vec![property], ..shape });
    }
    if let Some(known) = known_enums::listed(site, &named(&property)) {
        return Shape::Enum(known);
    }
    if let Some(words) = node.pattern.as_deref().and_then(literal_alternatives) {
        return Shape::Enum(EnumShape::new(&named(&property), words, Openness::Closed));
    }
    if let Some(place) = known_enums::place(site).filter(|_| node.pattern.is_none()) {
        return Shape::Enum(place);
    }
    let rules = string_rules(node, variants);
    // A pattern with alternatives may admit a name or an empty string beside the kind.
    let admits_more = rules.pattern.as_ref().is_some_and(|pattern| has_alternatives(pattern.source()));
    Shape::String(StringShape { kind: known_kinds::kind_of(site).filter(|_| site.is_output || !admits_more), ..rules })
}

pub(super) fn string_rules(node: &Node, variants: &[Node]) -> StringShape {
    let variant_patterns: Option<Vec<String>> =
        variants.iter().map(|variant| Some(format!("(?:{})", variant.pattern.as_ref()?))).collect();
    let joined = variant_patterns.filter(|patterns| !patterns.is_empty()).map(|patterns| patterns.join("|"));
    StringShape {
        length: counts(&node.min_length, &node.max_length),
        pattern: node.pattern.as_deref().or(joined.as_deref()).map(Pattern::new),
        format: match node.format.as_deref() {
            Some("date-time") if node.pattern.is_none() => Some(Format::DateTime),
            Some("uri") => Some(Format::Uri),
            _ => None,
        },
        ..StringShape::default()
    }
}

pub(super) fn integer(node: &Node) -> Shape {
    let whole =
        |number: &Option<Number>| number.as_ref().and_then(|n| n.as_i64().or(n.as_f64().map(|float| float as i64)));
    Shape::Int(IntShape {
        range: Bounds {
            min: whole(&node.minimum).or(whole(&node.exclusive_minimum).map(|min| min.saturating_add(1))),
            max: whole(&node.maximum).or(whole(&node.exclusive_maximum).map(|max| max.saturating_sub(1))),
        },
        multiple_of: whole(&node.multiple_of).filter(|step| *step > 1),
        allowed: node.values.iter().chain(&node.constant).filter_map(Json::as_i64).collect(),
    })
}

pub(super) fn float(node: &Node) -> Shape {
    let value = |number: &Option<Number>| number.as_ref().and_then(Number::as_f64);
    let min = value(&node.minimum).or(value(&node.exclusive_minimum).map(f64::next_up));
    let max = value(&node.maximum).or(value(&node.exclusive_maximum).map(f64::next_down));
    Shape::Float(FloatShape { range: Bounds { min, max }, ..FloatShape::default() })
}

pub(super) fn counts(min: &Option<Number>, max: &Option<Number>) -> Bounds<usize> {
    let count = |number: &Option<Number>| number.as_ref().and_then(Number::as_f64).map(|count| count as usize);
    Bounds { min: count(min).filter(|min| *min > 0), max: count(max) }
}

fn listed_values(node: &Node) -> Vec<String> {
    node.values.iter().chain(&node.constant).filter_map(|value| value.as_str().map(str::to_owned)).collect()
}

/// The words of `^(a|b|c)$`.
fn literal_alternatives(pattern: &str) -> Option<Vec<&str>> {
    let inner = pattern.strip_prefix("^(")?.strip_suffix(")$")?;
    let words: Vec<&str> = inner.trim_start_matches("?:").split('|').collect();
    let is_word =
        |word: &&str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    words.iter().all(is_word).then_some(words)
}

/// Whether the pattern has a `|` outside the part that lists partitions (`aws|aws-cn`), or is optional as a whole.
fn has_alternatives(pattern: &str) -> bool {
    let mut depth = 0_usize;
    let top_level_bar = pattern.chars().any(|c| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == '|' && depth == 0
    });
    top_level_bar || pattern.trim_start_matches('^').starts_with('(')
}
