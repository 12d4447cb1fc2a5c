//! The values of Secrets Manager's secrets. A secret holds its own as `SecretString`, which no read returns.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::Resource;
use crate::cloud_control::Session;
use crate::sample::seed_of;
use crate::store::Failure;

const SECRET: &str = "AWS::SecretsManager::Secret";
/// What a fault names to strike `GetSecretValue`.
const VALUE: &str = "AWS::SecretsManager::SecretValue";
const DEFAULT_LENGTH: u64 = 32;
const MAX_LENGTH: u64 = 4096;

pub(crate) fn get_value(session: &Session, body: &[u8]) -> rusqlite::Result<Result<Json, Failure>> {
    let request: Json = serde_json::from_slice(body).unwrap_or_default();
    let id = request["SecretId"].as_str().unwrap_or_default();
    if let Some(failure) = session.direct_read(VALUE, Some(id), "secretsmanager:GetSecretValue")? {
        return Ok(Err(failure));
    }
    // An ARN may lack the random ending.
    let is_it = |secret: &Resource| {
        secret.identifier == id
            || secret.properties["Name"] == id
            || secret.identifier.rsplit_once('-').is_some_and(|(partial, _)| partial == id)
    };
    let all = session.store.page(session.caller, SECRET, "", u32::MAX)?;
    let missing = |what: &str| {
        Failure::new("ResourceNotFoundException", format!("Secrets Manager can't find the specified {what}"))
    };
    let Some(secret) = all.into_iter().map(|stored| stored.resource).find(is_it) else {
        return Ok(Err(missing("secret.")));
    };
    let answer = |value| json!({"ARN": secret.identifier, "Name": secret.properties["Name"], "SecretString": value});
    Ok(value_of(&secret).map(answer).ok_or_else(|| missing("secret value for staging label: AWSCURRENT")))
}

/// Gives a secret that is being written its value: the one that was sent, a new one if it is told to generate, or else
/// the one that it had.
pub(crate) fn settle_value(type_name: &str, before: Option<&Resource>, properties: &mut Json) -> Result<(), Failure> {
    if type_name != SECRET {
        return Ok(());
    }
    let invalid = |message: &str| Failure::new("InvalidRequest", message);
    let value = match (properties.get("SecretString"), properties.get("GenerateSecretString")) {
        (Some(_), Some(_)) => return Err(invalid("Can only specify either SecretString or GenerateSecretString.")),
        (Some(_), None) => None,
        (None, Some(recipe)) => Some(generate(recipe, &mut Rng::new()).map_err(invalid)?),
        (None, None) => before.and_then(value_of),
    };
    if let Some(value) = value {
        properties["SecretString"] = json!(value);
    }
    Ok(())
}

/// An earlier release kept only the recipe.
fn value_of(secret: &Resource) -> Option<String> {
    let generated = || {
        generate(secret.properties.get("GenerateSecretString")?, &mut Rng::with_seed(seed_of(&secret.identifier))).ok()
    };
    secret.properties["SecretString"].as_str().map(str::to_owned).or_else(generated)
}

fn generate(recipe: &Json, rng: &mut Rng) -> Result<String, &'static str> {
    let password = password(recipe, rng)?;
    match (recipe["SecretStringTemplate"].as_str(), recipe["GenerateStringKey"].as_str()) {
        (None, None) => Ok(password),
        (Some(template), Some(key)) => match serde_json::from_str(template) {
            Ok(Json::Object(mut members)) => {
                members.insert(key.to_owned(), json!(password));
                Ok(Json::Object(members).to_string())
            }
            _ => Err("Failed to parse SecretStringTemplate as JSON."),
        },
        _ => Err("SecretStringTemplate and GenerateStringKey must both be set or removed."),
    }
}

fn password(recipe: &Json, rng: &mut Rng) -> Result<String, &'static str> {
    let excluded = recipe["ExcludeCharacters"].as_str().unwrap_or_default();
    let class = |switch: &str, is_in: fn(&char) -> bool| -> Vec<char> {
        ('!'..='~').filter(|c| recipe[switch] != true && is_in(c) && !excluded.contains(*c)).collect()
    };
    let mut classes = vec![
        class("ExcludeLowercase", char::is_ascii_lowercase),
        class("ExcludeUppercase", char::is_ascii_uppercase),
        class("ExcludeNumbers", char::is_ascii_digit),
        class("ExcludePunctuation", char::is_ascii_punctuation),
    ];
    classes.retain(|class| !class.is_empty());
    let mut all = classes.concat();
    all.extend((recipe["IncludeSpace"] == true).then_some(' '));
    if recipe["RequireEachIncludedType"] == false {
        classes.clear();
    }
    let length = recipe.get("PasswordLength").map_or(Some(DEFAULT_LENGTH), Json::as_u64);
    let length = length.filter(|length| (classes.len().max(1) as u64..=MAX_LENGTH).contains(length));
    let length = length.ok_or("The password length is too short for the required types, or over 4096.")?;
    let pools = classes.iter().chain(std::iter::repeat(&all)).take(length as usize);
    let drawn: Option<Vec<char>> = pools.map(|pool| rng.choice(pool).copied()).collect();
    let mut drawn = drawn.ok_or("All characters have been excluded from selection.")?;
    rng.shuffle(&mut drawn);
    Ok(drawn.into_iter().collect())
}
