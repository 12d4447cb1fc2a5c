//! A value on one line. Policy statements are compared in this form, as well as shown.

use carina_core::plan::PlanValue;
use carina_lang::{Part, Reason, is_plain_key};

/// A value much as it would be written.
pub fn inline_value(value: &PlanValue) -> String {
    match value {
        PlanValue::String(text) => quoted(text),
        PlanValue::Unknown(unknown) if unknown.parts().len() > 1 => quoted(&inline_text(value)),
        _ => inline_text(value),
    }
}

/// As [`inline_value`], but a string has no quotes.
pub fn inline_text(value: &PlanValue) -> String {
    match value {
        PlanValue::Bool(value) => value.to_string(),
        PlanValue::Int(value) => value.to_string(),
        PlanValue::Float(value) => value.to_string(),
        PlanValue::String(text) => text.clone(),
        PlanValue::Secret(_) => "(secret)".to_owned(),
        PlanValue::List(items) => format!("[{}]", items.iter().map(inline_value).collect::<Vec<_>>().join(", ")),
        PlanValue::Map(fields) if fields.is_empty() => "{}".to_owned(),
        PlanValue::Map(fields) => {
            let key = |key: &String| if is_plain_key(key) { key.clone() } else { quoted(key) };
            let fields = fields.iter().map(|(name, value)| format!("{} = {}", key(name), inline_value(value)));
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        PlanValue::Unknown(unknown) => {
            let part = |part: &Part| match part {
                Part::Text(text) => text.clone(),
                Part::Hole(reason) => hole(reason),
            };
            unknown.parts().iter().map(part).collect()
        }
    }
}

fn hole(reason: &Reason) -> String {
    match reason {
        Reason::GeneratedName => "(generated)".to_owned(),
        Reason::AfterApply { reference } => format!("(known after apply: {reference})"),
        Reason::LoopElement { collection, .. } => format!("(known with {collection})"),
        Reason::UpstreamRef { reference, .. } => format!("(known after upstream apply: {reference})"),
        Reason::PostCreateReadIncomplete { reference, .. } => format!("(known after the next read: {reference})"),
        Reason::Withheld { source } => format!("(not read: {source})"),
    }
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
