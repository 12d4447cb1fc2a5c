//! ACM. A certificate is a resource like those of Cloud Control, so what names its ARN keeps it from being deleted.
//!
//! One that is requested here is issued once Route 53 has its records. One that Cloud Control made is issued already.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::cloud_control::Session;
use crate::direct::{Direct, Protocol, Stop, detail, refuse, set_detail};
use crate::protocol::Reply;
use crate::store::{Failure, Request, Store, Stored};
use crate::{Action, Place, Quirks, Resource, handlers};

const CERTIFICATE: &str = "AWS::CertificateManager::Certificate";
const TOKEN_LIFE_MS: i64 = 3_600_000;
const LOGGING: &str = "CertificateTransparencyLoggingPreference";

#[derive(Serialize, Deserialize)]
struct Requested {
    token: Option<String>,
    at: i64,
    /// ACM takes a moment to work out the records, so the first description lacks them.
    was_described: bool,
    is_issued: bool,
}

pub(crate) fn serve(session: &Session, operation: &str, input: &Json) -> rusqlite::Result<Option<Reply>> {
    let action = match operation {
        "RequestCertificate" => Action::Create,
        "DescribeCertificate" | "ListTagsForCertificate" => Action::Read,
        "AddTagsToCertificate" | "RemoveTagsFromCertificate" | "UpdateCertificateOptions" => Action::Update,
        "DeleteCertificate" => Action::Delete,
        _ => return Ok(None),
    };
    let identifier = input["CertificateArn"].as_str();
    let document = matches!(action, Action::Create | Action::Update).then(|| input.clone());
    let call = Direct { protocol: Protocol::Json, action, type_name: CERTIFICATE, identifier, document };
    let reply = call.run(session, || {
        if input.get("Tags").is_some_and(|tags| tags.as_array().is_none_or(Vec::is_empty)) {
            return refuse(400, "ValidationException", "Value at 'tags' must have length greater than or equal to 1");
        }
        if action == Action::Create {
            return Ok(json!({"CertificateArn": request(session, input)?}).to_string());
        }
        let arn = identifier.unwrap_or_default();
        let Some(stored) = session.store.resource(session.caller, CERTIFICATE, arn)? else {
            return refuse(400, "ResourceNotFoundException", format!("Could not find certificate {arn}."));
        };
        Ok(answer(session.store, operation, stored, input)?.to_string())
    });
    reply.map(Some)
}

fn answer(store: Store, operation: &str, stored: Stored, input: &Json) -> Result<Json, Stop> {
    let mut properties = stored.resource.properties.clone();
    let mut tags = properties["Tags"].as_array().cloned().unwrap_or_default();
    let given = input["Tags"].as_array().map_or(&[][..], Vec::as_slice);
    match operation {
        "DescribeCertificate" => return Ok(json!({"Certificate": describe(store, &stored)?})),
        "ListTagsForCertificate" => return Ok(json!({"Tags": tags})),
        "DeleteCertificate" => {
            if store.user_of(stored.id)?.is_some() {
                let message = format!("Certificate {} is in use.", stored.resource.identifier);
                return refuse(400, "ResourceInUseException", message);
            }
            store.remove(stored.id)?;
            return Ok(json!({}));
        }
        "UpdateCertificateOptions" => properties[LOGGING] = input["Options"][LOGGING].clone(),
        _ => {
            tags.retain(|tag| given.iter().all(|other| other["Key"] != tag["Key"]));
            tags.extend(given.iter().filter(|_| operation == "AddTagsToCertificate").cloned());
            properties["Tags"] = tags.into();
        }
    }
    store.set_properties(stored.id, &properties)?;
    Ok(json!({}))
}

fn request(session: &Session, input: &Json) -> Result<String, Stop> {
    let Session { store, caller, now, .. } = *session;
    let token = input["IdempotencyToken"].as_str();
    let is_token =
        |token: &str| (1..=32).contains(&token.len()) && token.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !token.is_none_or(is_token) {
        return refuse(400, "ValidationException", "Value at 'idempotencyToken' must be 1 to 32 word characters");
    }
    let names = names_of(input);
    if names.is_empty() || !names.iter().all(|name| is_domain(name)) || input["SubjectAlternativeNames"] == json!([]) {
        return refuse(400, "ValidationException", "A domain name failed to satisfy its constraint");
    }
    for earlier in store.page(caller, CERTIFICATE, "", u32::MAX)? {
        let is_repeated = |made: Requested| made.token.as_deref() == token && now < made.at + TOKEN_LIFE_MS;
        if token.is_some()
            && names_of(&earlier.resource.properties).first() == names.first()
            && requested(store, &earlier)?.is_some_and(is_repeated)
        {
            return Ok(earlier.resource.identifier);
        }
    }
    let mut document = json!({LOGGING: input["Options"][LOGGING], "CertificateExport": input["Options"]["Export"]});
    for name in
        ["DomainName", "SubjectAlternativeNames", "ValidationMethod", "KeyAlgorithm", "CertificateAuthorityArn", "Tags"]
    {
        document[name] = input[name].clone();
    }
    document.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let is_issued = document.get("CertificateAuthorityArn").is_some();
    let type_name = CERTIFICATE.to_owned();
    let request = Request { action: Action::Create, place: caller.clone(), type_name, identifier: None, document };
    let Some(ty) = session.catalog.by_cloud_name(CERTIFICATE) else { return refuse(500, "InternalError", "No schema") };
    let outcome = handlers::create(store, &ty, &Quirks::default(), &request)?;
    if let Some(failure) = outcome.failure {
        return refuse(400, "InvalidParameterException", failure.message);
    }
    let arn = outcome.identifier.unwrap_or_default();
    if let Some(stored) = store.resource(caller, CERTIFICATE, &arn)? {
        save(store, &stored, &Requested { token: token.map(str::to_owned), at: now, was_described: false, is_issued })?;
    }
    Ok(arn)
}

fn describe(store: Store, stored: &Stored) -> rusqlite::Result<Json> {
    let Resource { place, identifier, properties, .. } = &stored.resource;
    let is_issued = is_issued(store, stored)?;
    let requested = requested(store, stored)?;
    let method = properties["ValidationMethod"].as_str().unwrap_or("EMAIL");
    let has_records = method == "DNS" && requested.as_ref().is_none_or(|requested| requested.was_described);
    if let Some(requested) = requested {
        save(store, stored, &Requested { was_described: true, ..requested })?;
    }
    let names = names_of(properties);
    let validation = |name: &String| {
        let (record, value) = record_for(place, name);
        json!({
            "DomainName": name,
            "ValidationDomain": name,
            "ValidationMethod": method,
            "ValidationStatus": if is_issued { "SUCCESS" } else { "PENDING_VALIDATION" },
            "ResourceRecord": has_records.then(|| json!({"Name": record, "Type": "CNAME", "Value": value})),
        })
    };
    let mut validations: Vec<Json> = names.iter().map(validation).collect();
    fastrand::shuffle(&mut validations);
    let or = |name: &str, default: &str| properties[name].as_str().unwrap_or(default).to_owned();
    let authority = &properties["CertificateAuthorityArn"];
    Ok(json!({
        "CertificateArn": identifier,
        "DomainName": names.first(),
        "SubjectAlternativeNames": names,
        "DomainValidationOptions": authority.is_null().then_some(validations),
        "Status": if is_issued { "ISSUED" } else { "PENDING_VALIDATION" },
        "Type": if authority.is_null() { "AMAZON_ISSUED" } else { "PRIVATE" },
        "CertificateAuthorityArn": authority,
        "KeyAlgorithm": or("KeyAlgorithm", "RSA_2048").replace('_', "-"),
        "RenewalEligibility": if store.user_of(stored.id)?.is_some() { "ELIGIBLE" } else { "INELIGIBLE" },
        "Options": {LOGGING: or(LOGGING, "ENABLED"), "Export": or("CertificateExport", "DISABLED")},
    }))
}

/// How a service refuses to use `handle`, if that is the ARN of a certificate that has not been issued.
pub(crate) fn refusal_to_use(store: Store, handle: &str) -> rusqlite::Result<Option<Failure>> {
    let ["arn", _, "acm", region, account, _] = handle.split(':').collect::<Vec<_>>()[..] else { return Ok(None) };
    let place = Place { account: account.to_owned(), region: region.to_owned() };
    let Some(stored) = store.resource(&place, CERTIFICATE, handle)? else { return Ok(None) };
    let message = format!("The certificate '{handle}' isn't valid: it has not been issued");
    Ok((!is_issued(store, &stored)?).then(|| Failure::new("InvalidRequest", message)))
}

/// It stays so when its records go.
fn is_issued(store: Store, stored: &Stored) -> rusqlite::Result<bool> {
    let Some(requested) = requested(store, stored)?.filter(|requested| !requested.is_issued) else { return Ok(true) };
    let Resource { place, properties, .. } = &stored.resource;
    let global = Place { account: place.account.clone(), region: String::new() };
    let records = store.page(&global, "AWS::Route53::RecordSet", "", u32::MAX)?;
    let is_name = |held: &Json, name: &str| {
        held.as_str().is_some_and(|held| held.trim_end_matches('.').eq_ignore_ascii_case(name.trim_end_matches('.')))
    };
    let is_proved = |domain: &String| {
        let (name, value) = record_for(place, domain);
        records.iter().map(|record| &record.resource.properties).any(|record| {
            record["Type"] == "CNAME"
                && is_name(&record["Name"], &name)
                && is_name(&record["ResourceRecords"][0], &value)
        })
    };
    let is_issued = properties["ValidationMethod"] == "DNS" && names_of(properties).iter().all(is_proved);
    if is_issued {
        save(store, stored, &Requested { is_issued, ..requested })?;
    }
    Ok(is_issued)
}

/// As in ACM, it is the same for every certificate of an account, and for a domain and its wildcard.
fn record_for(place: &Place, domain: &str) -> (String, String) {
    let domain = domain.trim_start_matches("*.");
    let hash = |seed: u128| {
        let bytes = place.account.bytes().chain(domain.bytes());
        bytes.fold(seed, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(0x0100_0000_0000_0000_0000_013b))
    };
    (format!("_{:032x}.{domain}.", hash(1)), format!("_{:032x}.sandbox.acm-validations.aws.", hash(2)))
}

/// The domain first, and each name once.
fn names_of(certificate: &Json) -> Vec<String> {
    let others = certificate["SubjectAlternativeNames"].as_array().into_iter().flatten();
    let mut names = Vec::new();
    for name in [&certificate["DomainName"]].into_iter().chain(others).filter_map(Json::as_str).map(str::to_lowercase) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

fn is_domain(name: &str) -> bool {
    let name = name.strip_prefix("*.").unwrap_or(name);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    name.len() <= 253 && name.contains('.') && name.split('.').all(is_label)
}

fn requested(store: Store, stored: &Stored) -> rusqlite::Result<Option<Requested>> {
    Ok(detail(store, stored.id, "requested")?.and_then(|text| serde_json::from_str(&text).ok()))
}

fn save(store: Store, stored: &Stored, requested: &Requested) -> rusqlite::Result<()> {
    set_detail(store, stored.id, "requested", &json!(requested).to_string())
}
