//! Who is looking, and the page that they get in place of the one that they asked for.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use super::library::Library;
use super::parts::{Frame, GitHubLinks};
use super::{Dashboard, Entrance};
use crate::forge::{Login, url_segment};
use crate::status::ServedRepo;

pub struct Viewer {
    /// `None` in the demo.
    login: Option<Login>,
    repositories: Vec<ServedRepo>,
}

/// A request of someone who is signed in.
pub(super) struct Visit {
    dashboard: Arc<Dashboard>,
    viewer: Arc<Viewer>,
}

#[derive(Template)]
#[template(path = "dashboard/message.html")]
pub(super) struct Message {
    frame: Frame,
    status: StatusCode,
    text: String,
    /// What was said by someone else, such as AWS.
    details: Vec<String>,
    /// Its words and its address.
    button: (&'static str, String),
}

pub(super) type Page = Result<Html<String>, Box<Message>>;

impl Viewer {
    pub fn new(login: Option<Login>, mut repositories: Vec<ServedRepo>) -> Self {
        repositories.sort_by_key(|repo| repo.name.as_str().to_ascii_lowercase());
        Self { login, repositories }
    }
}

impl FromRequestParts<Arc<Dashboard>> for Visit {
    type Rejection = Box<Message>;

    async fn from_request_parts(request: &mut Parts, dashboard: &Arc<Dashboard>) -> Result<Self, Box<Message>> {
        let here = request.uri.path_and_query().map_or("/", |here| here.as_str());
        let viewer = match &dashboard.entrance {
            Entrance::Open(viewer) if is_for_loopback(request) => Arc::clone(viewer),
            Entrance::Open(_) => {
                let text = "The demo has no sign-in, so it answers only at the address that it printed.";
                return Err(Message::new(StatusCode::FORBIDDEN, "Not at this address", text));
            }
            Entrance::GitHub(sign_in) => match sign_in.viewer(&request.headers).await {
                Ok(Some(viewer)) => viewer,
                Ok(None) => {
                    let text = "See what is waiting, failed or drifted in the repositories that you have been given.";
                    return Err(Message::new(StatusCode::UNAUTHORIZED, "Sign in to carina-bot", text).to_sign_in(here));
                }
                Err(error) => {
                    tracing::warn!("cannot ask what a visitor may see: {error}");
                    let text = "GitHub cannot say just now which repositories you may see, so none is shown. \
                                With AWS credentials, carina-bot status tells the same from a terminal.";
                    let message = Message::new(StatusCode::SERVICE_UNAVAILABLE, "GitHub is not answering", text);
                    return Err(message.with_button("Try again", here));
                }
            },
        };
        Ok(Self { dashboard: Arc::clone(dashboard), viewer })
    }
}

/// A site can point its own name at this machine, and then read what answers to that name.
fn is_for_loopback(request: &Parts) -> bool {
    let host =
        request.headers.get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<http::uri::Authority>().ok());
    host.is_some_and(|host| {
        let address = host.host().trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        host.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
    })
}

impl Visit {
    pub fn repositories(&self) -> &[ServedRepo] {
        &self.viewer.repositories
    }

    /// One that is not there and one that is withheld get the same answer.
    pub fn repository(&self, owner: &str, name: &str) -> Result<&ServedRepo, Box<Message>> {
        let wanted = format!("{owner}/{name}");
        self.repositories().iter().find(|repo| repo.name.as_str().eq_ignore_ascii_case(&wanted)).ok_or_else(|| {
            self.not_found(
                "No such repository here",
                "Either this service does not serve it, or you have not been given access to it on GitHub. \
                 That it is public is not enough. New access shows within two minutes.",
            )
        })
    }

    pub fn library(&self) -> &Library {
        &self.dashboard.library
    }

    pub fn github(&self, repo: &ServedRepo) -> GitHubLinks {
        GitHubLinks { url: self.dashboard.github_url.clone(), repo: repo.name.clone() }
    }

    pub fn frame(&self, title: impl Into<String>) -> Frame {
        Frame { login: self.viewer.login.clone(), is_signed_in: true, ..Frame::new(title) }
    }

    pub fn not_found(&self, title: &str, text: &str) -> Box<Message> {
        Box::new(Message { frame: self.frame(title), ..*Message::new(StatusCode::NOT_FOUND, title, text) })
    }

    /// What cannot be read is not said to be absent.
    pub fn unreadable(&self, details: Vec<String>) -> Box<Message> {
        let title = "The records cannot be read";
        let text =
            "Try again in a moment. If it goes on, whoever runs the service can find the cause with carina-bot doctor.";
        Box::new(Message { frame: self.frame(title), details, ..*Message::new(StatusCode::BAD_GATEWAY, title, text) })
    }
}

impl Message {
    pub fn new(status: StatusCode, title: &str, text: &str) -> Box<Self> {
        let button = ("See what needs attention", "/".to_owned());
        Box::new(Self { frame: Frame::new(title), status, text: text.to_owned(), details: Vec::new(), button })
    }

    pub fn with_details(mut self: Box<Self>, details: Vec<String>) -> Box<Self> {
        self.details = details;
        self
    }

    pub fn with_button(mut self: Box<Self>, words: &'static str, url: &str) -> Box<Self> {
        self.button = (words, url.to_owned());
        self
    }

    pub fn to_sign_in(self: Box<Self>, return_to: &str) -> Box<Self> {
        self.with_button("Sign in with GitHub", &format!("/sign-in?return_to={}", url_segment(return_to)))
    }
}

impl IntoResponse for Box<Message> {
    fn into_response(self) -> Response {
        (self.status, Html(self.to_string())).into_response()
    }
}
