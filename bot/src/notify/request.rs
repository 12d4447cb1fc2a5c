//! One request to a receiver, and what its answer means.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use http::{Request, Response, StatusCode, header};
use secrecy::ExposeSecret;
use sha2::Sha256;

use super::bodies;
use super::receivers::{Format, Receiver};
use crate::network::Network;
use crate::records::Notification;

pub(super) const DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// No reason holds any part of the URL.
pub(super) enum Answer {
    Taken,
    /// The same request would be refused again.
    Refused {
        reason: String,
    },
    /// It may even have been taken. `wait` is what the receiver has asked for.
    Failed {
        reason: String,
        wait: Duration,
    },
}

pub(super) async fn send(network: &Network, receiver: &Receiver, notification: &Notification) -> Answer {
    let request = match request(receiver, notification) {
        Ok(request) => request,
        Err(error) => return Answer::Refused { reason: format!("the request cannot be made: {error}") },
    };
    // A certificate's error names the host, and some services have their token there.
    let host = request.uri().host().unwrap_or_default().to_ascii_lowercase();
    match network.send(request, DEADLINE).await {
        Ok(response) => meaning(&response),
        Err(error) => {
            let reason = error.to_string().to_ascii_lowercase().replace(&host, "its host");
            Answer::Failed { reason, wait: Duration::ZERO }
        }
    }
}

fn request(receiver: &Receiver, notification: &Notification) -> http::Result<Request<String>> {
    let mut request = Request::post(receiver.url.expose_secret()).header(header::CONTENT_TYPE, "application/json");
    if receiver.format == Format::Slack {
        return request.body(bodies::slack(notification));
    }
    let body = bodies::webhook(notification);
    if let Some(secret) = &receiver.secret {
        let mac = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes()).expect("HMAC takes any key");
        let signature = hex::encode(mac.chain_update(&body).finalize().into_bytes());
        request = request.header("x-carina-signature-256", format!("sha256={signature}"));
    }
    request.header("x-carina-delivery", notification.id.to_string()).body(body)
}

fn meaning(response: &Response<String>) -> Answer {
    let status = response.status();
    // Slack's errors are words like `channel_not_found`. Any other page may quote the URL.
    let is_word = |text: &&str| {
        text.len() <= 40 && text.contains('_') && text.chars().all(|c| c.is_ascii_lowercase() || c == '_')
    };
    let word = Some(response.body().trim()).filter(is_word).or(status.canonical_reason());
    let reason = format!("it answered {} {}", status.as_u16(), word.unwrap_or_default());
    if status.is_success() {
        Answer::Taken
    } else if status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status)
    {
        let seconds = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Answer::Failed { reason, wait: Duration::from_secs(seconds.unwrap_or_default()).min(LONGEST_WAIT) }
    } else {
        Answer::Refused { reason }
    }
}
