//! A secret's current value, which Cloud Control never returns.

use carina_core::provider::{CloudError, ErrorKind};

use crate::connector::without_retries;
use crate::errors::{from_sdk, rejected};
use crate::lookup::not_found;
use crate::session::Session;

pub(crate) async fn read(session: &Session, secret_id: &str) -> Result<String, CloudError> {
    let client = aws_sdk_secretsmanager::Client::new(&without_retries(&session.config));
    let answer = client.get_secret_value().secret_id(secret_id).send().await.map_err(from_sdk);
    let answer = answer.map_err(|error| match error.kind {
        ErrorKind::NotFound => {
            not_found(format!("there is no secret `{secret_id}` in {}, or it has no value yet. If this stack makes it, give that resource's `id`", session.region))
        }
        ErrorKind::AccessDenied => CloudError {
            message: format!(
                "{}. Both the role that plans and the one that applies need secretsmanager:GetSecretValue on \
                 `{secret_id}`, and kms:Decrypt if it has a key of your own",
                error.message.trim_end_matches('.')
            ),
            ..error
        },
        _ => error,
    })?;
    answer
        .secret_string
        .ok_or_else(|| rejected("NotText", format!("the secret `{secret_id}` is binary, and only text can be read")))
}
