//! Which of an object's values must not be written into a file.

use carina_core::plan::PlanValue;
use carina_lang::{AttrPath, Step};
use carina_schema::Data;

use super::object::Object;
use crate::masking;

/// How JSONPath, JSONata and API Gateway's mappings begin. Such a value says where a token will come from.
const EXPRESSIONS: [&str; 7] = ["$.", "$$.", "{% ", "$context.", "$input.", "$request.", "method.request."];

/// Whatever a plan would mask, and any script that sets a password, but for what the `import` block shows anyway.
pub fn secret_paths(object: &Object) -> Vec<AttrPath> {
    let mut inputs = object.attributes.clone();
    inputs.retain(|name, _| !object.ty.read_only.has_attribute(name));
    let plain = PlanValue::from(&as_judged("", &Data::Map(inputs)));
    let mut masked = plain.clone();
    masking::mask_value("", &mut masked);
    let mut paths = differences(&plain, &masked, Vec::new());
    let known = object.ty.secret_attributes(&object.attributes).into_iter();
    paths.extend(known.map(|name| AttrPath(vec![Step::Key(name.to_owned())])));
    paths.retain(|path| !matches!(&path.0[..], [Step::Key(name)] if object.ty.identifier_inputs().contains(name)));
    paths
}

/// The value with its scripts decoded, and without what only looks like a secret. A plan can afford to mask too much,
/// but here a state called `GetToken` would cost a state machine its whole definition.
fn as_judged(key: &str, value: &Data) -> Data {
    match value {
        Data::Map(states) if key == "States" => Data::List(states.values().map(|state| as_judged("", state)).collect()),
        Data::Map(entries) => {
            Data::Map(entries.iter().map(|(key, entry)| (key.clone(), as_judged(key, entry))).collect())
        }
        Data::List(items) => Data::List(items.iter().map(|item| as_judged(key, item)).collect()),
        Data::String(text) if EXPRESSIONS.iter().any(|start| text.starts_with(start)) => Data::from(""),
        Data::String(text) if key == "user_data" => masking::script_in(text).into(),
        Data::String(text) => match serde_json::from_str(text) {
            Ok(document @ Data::Map(_)) => as_judged("", &document).to_json().to_string().into(),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

fn differences(plain: &PlanValue, masked: &PlanValue, path: Vec<Step>) -> Vec<AttrPath> {
    let below = |step: Step| [&path[..], &[step]].concat();
    match (plain, masked) {
        (PlanValue::Map(plain), PlanValue::Map(masked)) => {
            let pairs = plain.iter().zip(masked.values());
            pairs.flat_map(|((key, plain), masked)| differences(plain, masked, below(Step::Key(key.clone())))).collect()
        }
        (PlanValue::List(plain), PlanValue::List(masked)) => {
            let pairs = plain.iter().zip(masked).enumerate();
            pairs.flat_map(|(index, (plain, masked))| differences(plain, masked, below(Step::Index(index)))).collect()
        }
        (PlanValue::String(text), _) if masking::sets_a_secret(text) => vec![AttrPath(path)],
        _ => Vec::from_iter((plain != masked).then_some(AttrPath(path))),
    }
}
