//! The `Policy` attribute of a queue, through SQS's own calls.

use serde_json::{Value as Json, json};

use crate::Action;
use crate::cloud_control::Session;
use crate::direct::{Direct, Protocol, detail, refuse, set_detail};
use crate::protocol::Reply;
use crate::store::{Store, Stored};

pub(crate) const QUEUE: &str = "AWS::SQS::Queue";

pub(crate) fn serve(session: &Session, operation: &str, input: &Json) -> rusqlite::Result<Option<Reply>> {
    let (action, document) = match operation {
        "GetQueueAttributes" => (Action::Read, None),
        "SetQueueAttributes" => (Action::Update, Some(input["Attributes"].clone())),
        _ => return Ok(None),
    };
    let identifier = input["QueueUrl"].as_str();
    let call = Direct { protocol: Protocol::Json, action, type_name: "AWS::SQS::QueuePolicy", identifier, document };
    let reply = call.run(session, || {
        let Some(queue) = session.store.resource(session.caller, QUEUE, identifier.unwrap_or_default())? else {
            return refuse(400, "QueueDoesNotExist", "The specified queue does not exist.");
        };
        if action == Action::Read {
            let policy = policy_of(session.store, &queue)?;
            return Ok(policy.map_or(json!({}), |policy| json!({"Attributes": {"Policy": policy}})).to_string());
        }
        let Some(policy) = input["Attributes"]["Policy"].as_str() else {
            return refuse(400, "InvalidAttributeName", "The sandbox sets only the attribute Policy this way");
        };
        if !policy.is_empty() && !is_policy(policy) {
            return refuse(400, "InvalidAttributeValue", "Invalid value for the parameter Policy.");
        }
        set_detail(session.store, queue.id, "policy", policy)?;
        Ok("{}".to_owned())
    });
    reply.map(Some)
}

/// Whether it was set here or by a resource of Cloud Control's.
pub(crate) fn policy_of(store: Store, queue: &Stored) -> rusqlite::Result<Option<String>> {
    let set = detail(store, queue.id, "policy")?.filter(|policy| !policy.is_empty());
    let inline = store.resource(&queue.resource.place, "AWS::SQS::QueueInlinePolicy", &queue.resource.identifier)?;
    Ok(set.or(inline.map(|inline| inline.resource.properties["PolicyDocument"].to_string())))
}

fn is_policy(text: &str) -> bool {
    let has_effect = |statement: &Json| matches!(statement["Effect"].as_str(), Some("Allow" | "Deny"));
    serde_json::from_str::<Json>(text).is_ok_and(|policy| match &policy["Statement"] {
        Json::Array(statements) => statements.iter().all(has_effect),
        Json::Null => policy.is_object(),
        statement => has_effect(statement),
    })
}
