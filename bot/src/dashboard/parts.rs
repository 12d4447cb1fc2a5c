//! What several pages have: the frame around them, times, links to GitHub, and a stack with its reasons.

use std::fmt::Display;
use std::sync::LazyLock;

use askama::Template;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::dashboard_url;
use crate::forge::{Login, RepoName};
use crate::render::{Piece, Reason, Sentence, Subject, count, one_line, reasons};
use crate::status::{StackOverview, Status};

pub(super) const STYLE: &str = include_str!("../../../templates/dashboard/style.css");
const LONGEST_NAME: usize = 1000;

static STYLE_DIGEST: LazyLock<String> = LazyLock::new(|| hex::encode(&Sha256::digest(STYLE)[..6]));

pub(super) struct Frame {
    pub title: String,
    pub is_signed_in: bool,
    pub login: Option<Login>,
    /// The pages above this one, each with its address.
    pub trail: Vec<(String, String)>,
    /// What the search box has.
    pub query: String,
}

impl Frame {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), is_signed_in: false, login: None, trail: Vec::new(), query: String::new() }
    }

    pub fn below(mut self, name: impl Display, url: String) -> Self {
        self.trail.push((plain(name), url));
        self
    }

    pub fn in_repository(self, repo: &RepoName) -> Self {
        self.below(repo, dashboard_url::repository(repo))
    }

    pub fn style_url(&self) -> String {
        format!("/assets/style.css?v={}", *STYLE_DIGEST)
    }
}

/// Other people's text on one line. Templates escape it, and this shows what would be invisible or turn the line round.
pub(super) fn plain(text: impl Display) -> String {
    one_line(&text.to_string(), LONGEST_NAME)
}

/// As [`plain`], for text of several lines.
pub(super) fn plain_lines(text: &str) -> String {
    Vec::from_iter(text.trim_end().lines().map(|line| one_line(&line.replace('\t', "    "), usize::MAX))).join("\n")
}

#[derive(Template)]
#[template(
    source = r#"<time datetime="{{ self.exact() }}" title="{{ self.date() }}">{{ self.ago() }}</time>"#,
    ext = "html"
)]
pub(super) struct Moment(pub Timestamp);

impl askama::filters::HtmlSafe for Moment {}

impl Moment {
    pub fn at(time: impl std::borrow::Borrow<Timestamp>) -> Self {
        Self(*time.borrow())
    }

    fn exact(&self) -> String {
        format!("{:.0}", self.0)
    }

    pub fn date(&self) -> String {
        self.0.strftime("%-d %b %Y, %H:%M UTC").to_string()
    }

    fn ago(&self) -> String {
        match usize::try_from(Timestamp::now().duration_since(self.0).as_mins()).unwrap_or_default() {
            0 => "just now".to_owned(),
            minutes @ 1..120 => format!("{} ago", count(minutes, "minute")),
            minutes @ 120..2880 => format!("{} ago", count(minutes / 60, "hour")),
            minutes => format!("{} ago", count(minutes / 1440, "day")),
        }
    }
}

#[derive(Clone)]
pub(super) struct GitHubLinks {
    pub url: Option<String>,
    pub repo: RepoName,
}

/// It is plain text where there is no GitHub.
#[derive(Template)]
#[template(
    source = r#"{% if let Some(url) = url %}<a href="{{ url }}">{{ text }}</a>{% else %}{{ text }}{% endif %}"#,
    ext = "html"
)]
pub(super) struct Link {
    pub text: String,
    pub url: Option<String>,
}

impl askama::filters::HtmlSafe for Link {}

impl GitHubLinks {
    pub fn home(&self) -> Option<String> {
        Some(format!("{}/{}", self.url.as_ref()?, self.repo))
    }

    pub fn to(&self, subject: &Subject) -> Link {
        let path = match subject {
            Subject::Pull(other, number) => format!("{}/pull/{number}", other.as_ref().unwrap_or(&self.repo)),
            Subject::Issue(number) => format!("{}/issues/{}", self.repo, number.0),
            Subject::Commit(commit) => format!("{}/commit/{commit}", self.repo),
        };
        Link { text: subject.to_string(), url: self.url.as_ref().map(|url| format!("{url}/{path}")) }
    }
}

#[derive(Template)]
#[template(path = "dashboard/sentence.html")]
pub(super) struct SentenceView<'a> {
    sentence: &'a Sentence,
    github: &'a GitHubLinks,
}

impl askama::filters::HtmlSafe for SentenceView<'_> {}

/// A stack's status, with why and what to do.
pub(super) struct Standing {
    pub path: String,
    pub url: String,
    pub status: Status,
    pub is_locked: bool,
    pub reasons: Vec<Reason>,
    pub github: GitHubLinks,
}

impl Standing {
    pub fn new(stack: &StackOverview, github: &GitHubLinks) -> Self {
        Self {
            path: plain(&stack.path),
            url: dashboard_url::stack(&github.repo, &stack.path),
            status: stack.status(),
            is_locked: stack.lock.is_some(),
            reasons: reasons(stack, Some(&github.repo)),
            github: github.clone(),
        }
    }

    pub fn say<'a>(&'a self, sentence: &'a Sentence) -> SentenceView<'a> {
        SentenceView { sentence, github: &self.github }
    }

    /// Where one acts.
    pub fn place(&self, reason: &Reason) -> Option<(String, String)> {
        let Link { text, url } = self.github.to(reason.place.as_ref()?);
        Some((text, url?))
    }

    pub fn since(&self, reason: &Reason) -> Option<Moment> {
        reason.since.map(Moment)
    }

    /// A lock says more than that nothing else is wrong.
    pub fn tone(&self) -> &'static str {
        if self.is_locked && self.status > Status::Drifted { "locked" } else { self.status.name() }
    }
}
