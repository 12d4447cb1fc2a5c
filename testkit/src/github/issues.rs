//! Issues that are not pull requests.

use serde_json::{Value, json};

use super::auth::{APP_ID, APP_LOGIN};
use super::state::RepoState;
use super::{json, limits};

/// Keeps their numbers apart from those of pull requests.
const FIRST_NUMBER: u64 = 10_001;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub open: bool,
}

impl Issue {
    pub(super) fn update(&mut self, change: &Value) -> Result<Value, String> {
        if let Some(title) = change["title"].as_str() {
            if title.chars().count() > 256 {
                return Err("title is too long (maximum is 256 characters)".to_owned());
            }
            title.clone_into(&mut self.title);
        }
        if change.get("body").is_some() {
            limits::check_comment(change)?.clone_into(&mut self.body);
        }
        self.open = change["state"].as_str().map_or(self.open, |state| state == "open");
        Ok(self.json())
    }

    fn json(&self) -> Value {
        json!({
            "number": self.number,
            "title": self.title,
            "body": self.body,
            "state": if self.open { "open" } else { "closed" },
            "user": json::user(&self.author),
            "performed_via_github_app": (self.author == APP_LOGIN).then(|| json!({ "id": APP_ID })),
        })
    }
}

pub(super) fn open(repo: &mut RepoState, author: &str, fields: &Value) -> Result<Value, String> {
    fields["title"].as_str().ok_or("title is required")?;
    let number = FIRST_NUMBER + repo.issues.len() as u64;
    let mut issue = Issue { number, author: author.to_owned(), title: String::new(), body: String::new(), open: true };
    let answer = issue.update(fields)?;
    repo.issues.push(issue);
    Ok(answer)
}

/// The open ones, newest first. As on GitHub, pull requests are among them.
pub(super) fn list(repo: &RepoState) -> impl Iterator<Item = Value> {
    let pulls = repo.pulls.values().rev().filter(|pull| pull.open).map(|pull| {
        let link = json!({ "url": format!("https://github.test/{}/pull/{}", repo.full_name, pull.number) });
        json!({ "number": pull.number, "title": "A change", "user": json::user(&pull.author), "pull_request": link })
    });
    repo.issues.iter().rev().filter(|issue| issue.open).map(Issue::json).chain(pulls)
}
