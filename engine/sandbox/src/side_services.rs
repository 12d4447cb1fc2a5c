//! The little of STS and IAM that planning and applying need beside Cloud Control.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cloud_control::Session;
use crate::conditions::is_account;
use crate::protocol::ASSUMED_KEY_PREFIX;
use crate::store::Failure;

/// STS and IAM, which share the query protocol.
pub(crate) fn query(session: &Session, body: &[u8]) -> Result<String, Failure> {
    let form: BTreeMap<String, String> = form_urlencoded::parse(body).into_owned().collect();
    let action = form.get("Action").map_or("", String::as_str);
    let result = match action {
        "GetCallerIdentity" => {
            let caller = session.caller;
            format!(
                "<Account>{}</Account><Arn>{}</Arn><UserId>AIDASANDBOX</UserId>",
                escape(&caller.account),
                escape(&caller.user_arn())
            )
        }
        "AssumeRole" => assume_role(session, &form)?,
        "SimulatePrincipalPolicy" => {
            let results = form.iter().filter(|(key, _)| key.starts_with("ActionNames.")).map(|(_, action)| {
                let decision =
                    if session.conditions.denied_actions.contains(action) { "implicitDeny" } else { "allowed" };
                format!(
                    "<member><EvalActionName>{}</EvalActionName><EvalDecision>{decision}</EvalDecision></member>",
                    escape(action)
                )
            });
            format!(
                "<EvaluationResults>{}</EvaluationResults><IsTruncated>false</IsTruncated>",
                results.collect::<String>()
            )
        }
        _ => return Err(Failure::new("InvalidAction", format!("The sandbox does not simulate the action '{action}'"))),
    };
    Ok(format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"))
}

/// Any role can be assumed, and leads to the account in its ARN.
fn assume_role(session: &Session, form: &BTreeMap<String, String>) -> Result<String, Failure> {
    let account = form.get("RoleArn").and_then(|arn| arn.split(':').nth(4));
    let account = account.filter(|account| is_account(account));
    let account = account.ok_or_else(|| Failure::new("ValidationError", "The role's ARN is not valid"))?;
    let life =
        Duration::from_secs(form.get("DurationSeconds").and_then(|seconds| seconds.parse().ok()).unwrap_or(3_600));
    let expiry = jiff::Timestamp::from_millisecond(session.now).and_then(|now| now.checked_add(life));
    let expiry = expiry.map_err(|_| Failure::new("ValidationError", "The duration is too long"))?;
    Ok(format!(
        "<Credentials><AccessKeyId>{ASSUMED_KEY_PREFIX}{account}</AccessKeyId><SecretAccessKey>sandbox</SecretAccessKey>\
         <SessionToken>sandbox</SessionToken><Expiration>{expiry}</Expiration></Credentials>"
    ))
}

const ESCAPES: [(&str, &str); 5] = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&apos;")];

pub(crate) fn escape(text: &str) -> String {
    ESCAPES.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

pub(crate) fn unescape(text: &str) -> String {
    ESCAPES.iter().rev().fold(text.to_owned(), |text, (plain, escaped)| text.replace(escaped, plain))
}
