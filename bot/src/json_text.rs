//! Reads the JSON in a string of a plan, also where parts of it are not known yet.

use carina_core::plan::PlanValue;
use carina_lang::PartialJson;
use serde_json::Value as Json;

use crate::inline::inline_text;

/// `None` unless it is a text that holds a JSON object or list. A plan has no null, so that becomes the text `(null)`.
pub fn json_in(value: &PlanValue) -> Option<PlanValue> {
    let parse = |text: &str| text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok())?;
    match value {
        PlanValue::String(text) => Some(with_holes(parse(text)?, None)),
        PlanValue::Unknown(unknown) => {
            let partial = PartialJson::of(unknown)?;
            Some(with_holes(parse(&partial.text)?, Some(&partial)))
        }
        _ => None,
    }
}

fn with_holes(json: Json, partial: Option<&PartialJson>) -> PlanValue {
    match json {
        Json::Null => PlanValue::String("(null)".to_owned()),
        Json::Bool(value) => PlanValue::Bool(value),
        Json::Number(number) => match (number.as_i64(), number.as_f64().filter(|_| number.is_f64())) {
            (Some(whole), _) => PlanValue::Int(whole),
            (_, Some(float)) => PlanValue::Float(float),
            _ => PlanValue::String(number.to_string()),
        },
        Json::String(text) => {
            partial.and_then(|partial| partial.restore(&text)).map_or(PlanValue::String(text), PlanValue::Unknown)
        }
        Json::Array(items) => PlanValue::List(items.into_iter().map(|item| with_holes(item, partial)).collect()),
        Json::Object(fields) => {
            let key = |key| inline_text(&with_holes(Json::String(key), partial));
            PlanValue::Map(fields.into_iter().map(|(name, value)| (key(name), with_holes(value, partial))).collect())
        }
    }
}
