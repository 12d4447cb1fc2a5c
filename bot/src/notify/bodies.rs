//! A notification as each kind of receiver takes it.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::forge::{Login, PullNumber, RepoName};
use crate::records::{Fingerprint, Notification, Topic};
use crate::render::{notification_lines, notification_title};
use crate::repo::{ObjectId, StackPath};

/// Slack refuses a message with a longer section.
const LONGEST_SECTION: usize = 3000;

/// The public form. A key may be added to it, and none may change.
#[derive(Serialize)]
struct Webhook<'a> {
    format_version: u32,
    id: &'a Fingerprint,
    event: Topic,
    at: Timestamp,
    repository: &'a RepoName,
    stack: &'a StackPath,
    commit: &'a ObjectId,
    pull_request: Option<PullNumber>,
    by: Option<&'a Login>,
    url: &'a str,
    details: &'a [String],
}

pub(super) fn webhook(notification: &Notification) -> String {
    let Notification { id, topic, at, repo, path, commit, pull, by, url, details } = notification;
    let body = Webhook {
        format_version: 1,
        id,
        event: *topic,
        at: *at,
        repository: repo,
        stack: path,
        commit,
        pull_request: *pull,
        by: by.as_ref(),
        url,
        details,
    };
    json!(body).to_string()
}

/// Slack's markup has no escape for `*`, `_` or a backtick, so other people's text stands only in plain text.
pub(super) fn slack(notification: &Notification) -> String {
    let Notification { topic, repo, pull, url, .. } = notification;
    let emoji = match topic {
        Topic::Applied => ":white_check_mark:",
        Topic::Failed => ":x:",
        Topic::Waiting => ":hourglass_flowing_sand:",
        Topic::Drifted => ":warning:",
    };
    let title = notification_title(*topic);
    let place = pull.map_or_else(|| repo.to_string(), |pull| format!("{repo}#{pull}"));
    let heading = format!("{emoji} *{title}* in <{}|{place}>", escaped(url).replace('|', "%7C"));
    let lines = Vec::from_iter(notification_lines(notification).iter().map(|line| escaped(line)));
    let mut text = lines.join("\n");
    if text.len() > LONGEST_SECTION {
        let last_break = text[..text.floor_char_boundary(LONGEST_SECTION - 4)].rfind('\n');
        text.replace_range(last_break.unwrap_or_default().., "\n…");
    }
    let body = json!({
        "text": format!("{title} in {place}. {}", lines[0]),
        "mrkdwn": false,
        "parse": "none",
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [
            { "type": "section", "text": { "type": "mrkdwn", "text": heading, "verbatim": true } },
            { "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } },
        ],
    });
    body.to_string()
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value as Json;

    use super::*;
    use crate::records::Delivery;
    use crate::stored::Storable;

    fn sample() -> Notification {
        let stored = include_str!("../../tests/fixtures/records-1-notifications/delivery.json");
        let record = serde_json::from_str::<Json>(stored).unwrap()["record"].take();
        Delivery::from_stored(serde_json::from_value(record).unwrap()).notification
    }

    #[test]
    fn the_manual_shows_the_body() {
        let shown = include_str!("../../../docs/notifications.md").split("```json").nth(1).unwrap();
        let shown: Json = serde_json::from_str(shown.split("```").next().unwrap()).unwrap();
        assert_eq!(serde_json::from_str::<Json>(&webhook(&sample())).unwrap(), shown);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            cases: 64,
            ..Default::default()
        })]

        #[test]
        fn any_text_fits_slack_and_starts_nothing(
            path in "[<>&!@*é\n]{0,400}",
            details in prop::collection::vec("[<>&!@*é\n]{0,400}", 0..12),
        ) {
            let notification = Notification { path: StackPath::new(path.as_ref()), details, ..sample() };
            let body: Json = serde_json::from_str(&slack(&notification)).unwrap();
            for text in [&body["text"], &body["blocks"][1]["text"]["text"]].map(|text| text.as_str().unwrap()) {
                prop_assert!(text.contains("Stack") && text.chars().count() <= LONGEST_SECTION);
                let bare = text.replace("&amp;", "").replace("&lt;", "").replace("&gt;", "");
                prop_assert!(!bare.contains(['<', '>', '&']), "{text}");
            }
        }
    }
}
