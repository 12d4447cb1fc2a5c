//! The App itself: its manifest, its permissions and its one installation, which has every repository.

use axum::response::Response;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::FakeGitHub;
use super::api::{error, reply};
use super::auth::{self, APP_ID, APP_LOGIN, INSTALLATION_ID, TokenKind, private_key_pem};
use super::events::WEBHOOK_SECRET;
use super::state::{State, now};
use super::users::{CLIENT_ID, CLIENT_SECRET};

pub(super) struct App {
    pub permissions: Value,
    events: Value,
    /// Handed out for a manifest, and good once.
    code: Option<String>,
}

impl Default for App {
    fn default() -> Self {
        let permissions = json!({
            "checks": "write", "contents": "read", "issues": "write", "members": "read",
            "merge_queues": "read", "metadata": "read", "pull_requests": "write",
        });
        Self { permissions, events: json!(["issue_comment", "merge_group", "pull_request", "push"]), code: None }
    }
}

impl FakeGitHub {
    /// What the owner's click does with a manifest. Returns the code with which GitHub redirects the browser.
    pub fn accept_manifest(&self, manifest: &Value) -> String {
        let mut state = self.shared.state();
        let code = format!("code{}", state.next_id());
        let (permissions, events) = (manifest["default_permissions"].clone(), manifest["default_events"].clone());
        state.users.callback_urls = serde_json::from_value(manifest["callback_urls"].clone()).unwrap_or_default();
        state.app = App { permissions, events, code: Some(code.clone()) };
        code
    }

    pub fn install_on_a_personal_account(&self) {
        self.shared.state().is_on_personal_account = true;
    }

    /// Changes what the App may do. The fake enforces only the writing of contents.
    pub fn set_app_permission(&self, name: &str, level: &str) {
        self.shared.state().app.permissions[name] = level.into();
    }
}

pub(super) fn profile(state: &State) -> Value {
    let slug = APP_LOGIN.trim_end_matches("[bot]");
    json!({
        "id": APP_ID,
        "slug": slug,
        "html_url": format!("https://github.test/apps/{slug}"),
        "permissions": state.app.permissions,
        "events": state.app.events,
    })
}

pub(super) fn installations(state: &State) -> Value {
    let mut permissions = state.app.permissions.clone();
    if state.is_on_personal_account {
        permissions.as_object_mut().expect("an object").remove("members");
    }
    json!([{
        "id": INSTALLATION_ID,
        "target_type": if state.is_on_personal_account { "User" } else { "Organization" },
        "html_url": format!("https://github.test/settings/installations/{INSTALLATION_ID}"),
        "permissions": permissions,
        "events": state.app.events,
        "suspended_at": null,
    }])
}

/// A token has the permissions that are asked for, or else all of the App's.
pub(super) fn access_token(state: &mut State, request: &Value) -> Response {
    let permissions = request.get("permissions").unwrap_or(&state.app.permissions).clone();
    let is_granted =
        |(name, level): (&String, &Value)| [level, &json!("write")].contains(&&state.app.permissions[name]);
    if !permissions.as_object().is_some_and(|asked| asked.iter().all(is_granted)) {
        return error(422, "The permissions requested are not granted to this installation.");
    }
    let token = auth::issue(state, TokenKind::Installation);
    state.writing_tokens.extend((permissions["contents"] == "write").then(|| token.clone()));
    let expires_at = now() + SignedDuration::from_hours(1);
    reply(201, json!({ "token": token, "expires_at": expires_at, "permissions": permissions }))
}

pub(super) fn convert_manifest(state: &mut State, code: &str) -> Option<Response> {
    state.app.code.take_if(|issued| issued == code)?;
    let mut app = profile(state);
    app["pem"] = private_key_pem().into();
    app["webhook_secret"] = WEBHOOK_SECRET.into();
    app["client_id"] = CLIENT_ID.into();
    app["client_secret"] = CLIENT_SECRET.into();
    Some(reply(201, app))
}
