//! `aws.acm.Certificate`, through ACM's own calls: Cloud Control's has no status, and its create ends only once the
//! certificate is issued, too late to declare the records that issuing waits for.
//!
//! One that is written with `domain_validation_options` is still made by Cloud Control, which writes those records.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_sdk_acm::Client;
use aws_sdk_acm::types::{
    CertificateDetail, CertificateOptions, CertificateStatus, DomainValidation, Tag, ValidationMethod,
};
use carina_core::provider::{
    ClientToken, CloudError, ErrorKind, Identifier, Progress, RepeatedCreate, Request, RequestHandle,
};
use carina_schema::{Attributes, Data, ResourceType};
use serde_json::{Value as Json, json};

use super::Implementation;
use super::generic::Generic;
use super::given::{Given, attributes_of, list, word};
use crate::connector::without_retries;
use crate::errors::{from_sdk, rejected};
use crate::session::Session;

/// ACM forgets an idempotency token after an hour.
const TOKEN_LIFE: Duration = Duration::from_secs(55 * 60);
const TOKEN_LENGTH: usize = 32;
/// They usually come within seconds.
const RECORDS_DUE: Duration = Duration::from_secs(10 * 60);
/// A handle is this, the second of the request, a space and the ARN.
const AWAITING_RECORDS: &str = "acm-records ";

const VALIDATIONS: &str = "domain_validation_options";
const LOGGING: &str = "certificate_transparency_logging_preference";
/// Each field of `options`, and the attribute that says the same.
const OPTIONS: [(&str, &str); 2] = [(LOGGING, LOGGING), ("export", "certificate_export")];

pub(super) struct Certificate;

#[async_trait]
impl Implementation for Certificate {
    fn repeated_create(&self) -> RepeatedCreate {
        RepeatedCreate::KnownByToken(TOKEN_LIFE)
    }

    async fn read(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<Option<Attributes>, CloudError> {
        let acm = client(session);
        let Some(detail) = describe(&acm, arn_in(identifier, session)?).await? else { return Ok(None) };
        let tags = acm.list_tags_for_certificate().certificate_arn(&identifier.0).send().await.map_err(from_sdk)?;
        let mut attributes = attributes_of(&as_attributes(&detail, tags.tags(), Given(known)));
        if has_written_validations(Given(known)) {
            // ACM lists every domain, which beside the written list would look like a reason to replace it.
            let mut as_written = Generic.read(session, ty, identifier, known).await?.unwrap_or_default();
            attributes.remove(VALIDATIONS);
            attributes.extend(as_written.remove_entry(VALIDATIONS));
        }
        Ok(Some(attributes))
    }

    async fn submit(
        &self,
        session: &Session,
        ty: &ResourceType,
        request: &Request,
        token: &ClientToken,
    ) -> Result<Progress, CloudError> {
        let acm = client(session);
        match request {
            Request::Create { attributes } => {
                let attributes = with_options_at_the_top(attributes)?;
                if attributes.contains_key(VALIDATIONS) {
                    return Generic.submit(session, ty, &Request::Create { attributes }, token).await;
                }
                return create(&acm, Given(&attributes), token).await;
            }
            Request::Update { identifier, before, after } => {
                update(&acm, arn_in(identifier, session)?, Given(before), Given(after)).await?;
            }
            Request::Delete { identifier, .. } => {
                let deleted = acm.delete_certificate().certificate_arn(arn_in(identifier, session)?).send().await;
                deleted.map_err(from_sdk).map_err(|error| match error.code.as_str() {
                    "ResourceInUseException" => CloudError { kind: ErrorKind::InUse, ..error },
                    _ => error,
                })?;
            }
        }
        Ok(Progress::Succeeded { identifier: None })
    }

    async fn poll(&self, session: &Session, handle: &RequestHandle) -> Result<Progress, CloudError> {
        let awaited = handle.0.strip_prefix(AWAITING_RECORDS).and_then(|rest| rest.split_once(' '));
        let Some((requested, arn)) = awaited else { return Generic.poll(session, handle).await };
        let identifier = Some(Identifier(arn.to_owned()));
        let age = since_1970().saturating_sub(Duration::from_secs(requested.parse().unwrap_or(0)));
        let failure = match describe(&client(session), arn).await? {
            Some(detail) if detail.status == Some(CertificateStatus::Failed) => {
                format!(
                    "ACM will not issue it: {}",
                    detail.failure_reason().map_or("no reason given", |why| why.as_str())
                )
            }
            Some(detail) if has_its_records(&detail) => return Ok(Progress::Succeeded { identifier }),
            _ if age < RECORDS_DUE => {
                return Ok(Progress::Running { handle: handle.clone(), identifier, retry_after: None });
            }
            _ => "ACM has not given its validation records".to_owned(),
        };
        Ok(Progress::Failed { identifier, error: rejected("CertificateFailed", failure) })
    }

    async fn is_busy(
        &self,
        session: &Session,
        ty: &ResourceType,
        identifier: &Identifier,
        known: &Attributes,
    ) -> Result<bool, CloudError> {
        Ok(has_written_validations(Given(known)) && Generic.is_busy(session, ty, identifier, known).await?)
    }
}

fn client(session: &Session) -> Client {
    Client::new(&without_retries(&session.config))
}

/// ACM answers "not found" to another region's ARN, which would pass for a vanished certificate.
fn arn_in<'a>(identifier: &'a Identifier, session: &Session) -> Result<&'a str, CloudError> {
    match identifier.0.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "acm", region, _, _] if region == session.region => Ok(&identifier.0),
        _ => Err(rejected(
            "UnknownIdentifier",
            format!("`{identifier}` is not the ARN of a certificate in {}", session.region),
        )),
    }
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A list that ACM gave has a status in each element, and one that was written has none.
fn has_written_validations(known: Given) -> bool {
    known.0.contains_key(VALIDATIONS) && known.parts(VALIDATIONS).all(|one| !one.0.contains_key("validation_status"))
}

fn with_options_at_the_top(attributes: &Attributes) -> Result<Attributes, CloudError> {
    let mut flat = attributes.clone();
    for (field, attribute) in OPTIONS {
        if let Some(value) = Given(attributes).part_or_empty("options").0.get(field)
            && flat.insert(attribute.to_owned(), value.clone()).is_some_and(|other| other != *value)
        {
            return Err(rejected("InvalidRequest", format!("`options.{field}` and `{attribute}` differ: keep one")));
        }
    }
    Ok(flat)
}

#[expect(deprecated, reason = "files can still set the logging preference")]
async fn create(acm: &Client, given: Given<'_>, token: &ClientToken) -> Result<Progress, CloudError> {
    let options = CertificateOptions::builder()
        .set_certificate_transparency_logging_preference(given.text(LOGGING))
        .set_export(given.text("certificate_export"))
        .build();
    // The written `idempotency_token` is never sent: a replacement within the hour would get the old certificate back,
    // and then delete it.
    let token: String = token.0.chars().rev().filter(char::is_ascii_alphanumeric).take(TOKEN_LENGTH).collect();
    let method: Option<ValidationMethod> = given.text("validation_method");
    let request = acm
        .request_certificate()
        .set_domain_name(given.text("domain_name"))
        .set_subject_alternative_names(given.texts("subject_alternative_names").filter(|names| !names.is_empty()))
        .set_validation_method(method.clone())
        .set_key_algorithm(given.text("key_algorithm"))
        .set_certificate_authority_arn(given.text("certificate_authority_arn"))
        .set_options(Some(options).filter(|options| *options != CertificateOptions::builder().build()))
        .set_tags(tags(given.part_or_empty("tags").0.iter())?)
        .idempotency_token(token);
    let Some(arn) = request.send().await.map_err(from_sdk)?.certificate_arn else {
        return Err(CloudError::new(ErrorKind::Transient, "UnusableAnswer", "ACM answered with no ARN"));
    };
    let handle = RequestHandle(format!("{AWAITING_RECORDS}{} {arn}", since_1970().as_secs()));
    let identifier = Some(Identifier(arn));
    Ok(if method == Some(ValidationMethod::Dns) && !given.0.contains_key("certificate_authority_arn") {
        Progress::Running { handle, identifier, retry_after: None }
    } else {
        Progress::Succeeded { identifier }
    })
}

#[expect(deprecated, reason = "files can still set the logging preference")]
async fn update(acm: &Client, arn: &str, before: Given<'_>, after: Given<'_>) -> Result<(), CloudError> {
    let (old, new) = (before.part_or_empty("tags").0, after.part_or_empty("tags").0);
    if let Some(gone) = tags(old.iter().filter(|(key, _)| !new.contains_key(*key)))? {
        // With no value, a tag goes whatever its value is by now.
        let gone = gone.into_iter().map(|mut tag| {
            tag.value = None;
            tag
        });
        let request = acm.remove_tags_from_certificate().certificate_arn(arn).set_tags(Some(gone.collect()));
        request.send().await.map_err(from_sdk)?;
    }
    if let Some(changed) = tags(new.iter().filter(|(key, value)| old.get(*key) != Some(value)))? {
        acm.add_tags_to_certificate().certificate_arn(arn).set_tags(Some(changed)).send().await.map_err(from_sdk)?;
    }
    let [was, wanted] = [before, after].map(|side| side.text(LOGGING).unwrap_or("ENABLED"));
    if was != wanted {
        let options = CertificateOptions::builder().certificate_transparency_logging_preference(wanted.into()).build();
        acm.update_certificate_options().certificate_arn(arn).options(options).send().await.map_err(from_sdk)?;
    }
    Ok(())
}

/// `None` for no tags, since ACM refuses an empty list.
fn tags<'a>(entries: impl Iterator<Item = (&'a String, &'a Data)>) -> Result<Option<Vec<Tag>>, CloudError> {
    let tags = entries.map(|(key, value)| Tag::builder().key(key).set_value(value.scalar_text()).build());
    let tags: Vec<Tag> =
        tags.collect::<Result<_, _>>().map_err(|error| rejected("InvalidRequest", error.to_string()))?;
    Ok(Some(tags).filter(|tags| !tags.is_empty()))
}

async fn describe(acm: &Client, arn: &str) -> Result<Option<CertificateDetail>, CloudError> {
    match acm.describe_certificate().certificate_arn(arn).send().await.map_err(from_sdk) {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        answer => answer?.certificate.map(Some).ok_or_else(|| rejected("UnusableAnswer", "ACM described nothing")),
    }
}

fn has_its_records(detail: &CertificateDetail) -> bool {
    let validations = detail.domain_validation_options();
    validations.len() >= detail.subject_alternative_names().len().max(1)
        && validations.iter().all(|validation| validation.resource_record.is_some())
}

#[expect(deprecated, reason = "files can still set the logging preference")]
fn as_attributes(detail: &CertificateDetail, tags: &[Tag], known: Given) -> Json {
    let domain = detail.domain_name().unwrap_or_default();
    // ACM adds the domain to its alternative names, which would look like drift in a row that Cloud Control read.
    let recorded = known.texts::<&str>("subject_alternative_names");
    let keeps_domain = recorded.is_none_or(|names| names.iter().any(|name| name.eq_ignore_ascii_case(domain)));
    let names: Vec<_> =
        detail.subject_alternative_names().iter().filter(|name| keeps_domain || *name != domain).collect();
    // It promises no order, and a loop's instances go by their place.
    let mut validations: Vec<&DomainValidation> = detail.domain_validation_options().iter().collect();
    validations.sort_by_key(|validation| (validation.domain_name() != domain, validation.domain_name()));
    // A private certificate has none to show, whatever it was requested with.
    let method = validations.first().and_then(|validation| validation.validation_method());
    let logging = word(detail.options().and_then(|options| options.certificate_transparency_logging_preference()));
    let export = word(detail.options().and_then(|options| options.export()));
    let tags: BTreeMap<&str, &str> = tags.iter().map(|tag| (tag.key(), tag.value().unwrap_or_default())).collect();
    json!({
        "certificate_arn": detail.certificate_arn(),
        "domain_name": domain,
        "subject_alternative_names": list(&names, |name| json!(name)),
        "validation_method": method.map(ValidationMethod::as_str).or(known.text("validation_method")),
        // It takes `RSA_2048`, and gives back `RSA-2048`.
        "key_algorithm": detail.key_algorithm().map(|algorithm| algorithm.as_str().replace('-', "_")),
        "certificate_authority_arn": detail.certificate_authority_arn(),
        "options": detail.options().map(|_| json!({LOGGING: logging, "export": export})),
        LOGGING: logging,
        "certificate_export": export,
        "tags": Some(tags).filter(|tags| !tags.is_empty()),
        "status": word(detail.status()),
        "type": word(detail.r#type()),
        "renewal_eligibility": word(detail.renewal_eligibility()),
        "renewal_summary": detail.renewal_summary().map(|renewal| json!({
            "renewal_status": renewal.renewal_status().as_str(),
            "renewal_status_reason": word(renewal.renewal_status_reason()),
        })),
        "validation_records": validations.iter().map(|one| (one.domain_name(), record_of(one))).collect::<Json>(),
        VALIDATIONS: list(&validations, |validation| validation_of(validation)),
    })
}

fn validation_of(validation: &DomainValidation) -> Json {
    json!({
        "domain_name": validation.domain_name(),
        "validation_domain": validation.validation_domain(),
        "validation_status": validation.validation_status().map_or("PENDING_VALIDATION", |status| status.as_str()),
        "validation_method": word(validation.validation_method()),
        "validation_emails": list(validation.validation_emails(), |address| json!(address)),
        "resource_record": record_of(validation),
        "http_redirect": validation.http_redirect().map(|redirect| json!({
            "redirect_from": redirect.redirect_from(),
            "redirect_to": redirect.redirect_to(),
        })),
    })
}

fn record_of(validation: &DomainValidation) -> Option<Json> {
    let record = validation.resource_record()?;
    Some(json!({"name": record.name(), "type": record.r#type().as_str(), "value": record.value()}))
}
