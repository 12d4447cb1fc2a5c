//! The REST endpoints.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::auth::{self, INSTALLATION_ID, TokenKind};
use super::server::{API_PATH, Incoming};
use super::state::{CheckRun, Comment, Merge, State};
use super::{Shared, Visibility, events, installation, issues, json, limits, users, writing};

pub(super) fn error(status: u16, message: &str) -> Response {
    reply(status, json!({ "message": message }))
}

pub(super) fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).expect("a valid status"), Json(body)).into_response()
}

pub(super) fn answer(shared: &Shared, request: &Incoming, path: &str) -> Response {
    if request.header("user-agent").is_empty() {
        return error(403, "Request forbidden by administrative rules");
    }
    if request.header("x-github-api-version") != "2022-11-28" {
        return error(400, "The fake speaks API version 2022-11-28 only");
    }
    let path = path.replace("%5B", "[").replace("%5D", "]");
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let mut state = shared.state();
    let authorization = request.header("authorization");
    let found = if let ("POST", ["app-manifests", code, "conversions"]) = (request.method.as_str(), &segments[..]) {
        installation::convert_manifest(&mut state, code)
    } else if let ["user" | "applications", ..] = segments[..] {
        users::api(&mut state, request, &segments)
    } else if segments.first() == Some(&"app") {
        if !auth::is_app_jwt(authorization) {
            return error(401, "A JSON web token could not be decoded");
        }
        app(&mut state, request, &segments[1..])
    } else {
        let Some(token) = auth::token_kind(&state, authorization) else {
            return error(401, "Bad credentials");
        };
        if token == TokenKind::ReadOnlyWorkflow && request.method != "GET" {
            return error(403, "Resource not accessible by integration");
        }
        Call { state: &mut state, request, token, url: shared.url() }.route(&segments)
    };
    found.unwrap_or_else(|| error(404, "Not Found"))
}

fn app(state: &mut State, request: &Incoming, segments: &[&str]) -> Option<Response> {
    match (request.method.as_str(), segments) {
        ("GET", []) => Some(reply(200, installation::profile(state))),
        ("GET", ["installations"]) => Some(reply(200, installation::installations(state))),
        ("POST", ["installations", id, "access_tokens"]) if id.parse() == Ok(INSTALLATION_ID) => {
            Some(installation::access_token(state, &serde_json::from_slice(&request.body).unwrap_or_default()))
        }
        _ => None,
    }
}

/// One authenticated request. A method that returns `None` gives a 404.
struct Call<'a> {
    state: &'a mut State,
    request: &'a Incoming,
    token: TokenKind,
    url: String,
}

impl Call<'_> {
    fn route(&mut self, segments: &[&str]) -> Option<Response> {
        match segments {
            ["orgs", org, "teams", team, "memberships", login] => {
                // A workflow's token cannot see teams.
                let member = self.token == TokenKind::Installation
                    && self.state.teams.contains(&(format!("{org}/{team}"), (*login).to_owned()));
                member.then(|| reply(200, json!({ "state": "active", "role": "member" })))
            }
            ["installation", "repositories"] if self.token == TokenKind::Installation => {
                let (total, repositories) = (self.state.repos.len(), self.state.repos.keys());
                let wrap = |page| json!({ "total_count": total, "repositories": page });
                Some(self.page_within(repositories.map(|name| json::repository(self.state, name)), wrap))
            }
            ["repos", owner, name, rest @ ..] => {
                let repo = format!("{owner}/{name}");
                match self.state.visibility(&repo) {
                    Some(Visibility::Hidden) => None,
                    Some(_) => self.in_repo(&repo, rest),
                    None => self.redirect(&repo, rest),
                }
            }
            ["repositories", id, rest @ ..] => {
                let repo = self.state.repos.values().find(|repo| id.parse() == Ok(repo.id))?.full_name.clone();
                self.in_repo(&repo, rest)
            }
            _ => None,
        }
    }

    fn in_repo(&mut self, repo: &str, segments: &[&str]) -> Option<Response> {
        match self.request.method.as_str() {
            "GET" => self.read(repo, segments),
            "DELETE" => self.delete(repo, segments),
            method => self.write(repo, method, segments),
        }
    }

    fn redirect(&self, former_name: &str, rest: &[&str]) -> Option<Response> {
        let id = self.state.former_names.get(former_name)?;
        let rest: String = rest.iter().flat_map(|segment| ["/", segment]).collect();
        let query = self.request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let location = format!("{}{API_PATH}/repositories/{id}{rest}{query}", self.url);
        let status = if self.request.method == "GET" { 301 } else { 307 };
        Some(([("location", location)], error(status, "Moved Permanently")).into_response())
    }

    fn read(&self, name: &str, segments: &[&str]) -> Option<Response> {
        let repo = &self.state.repos[name];
        let listed = |number| json::pull_in_list(self.state, name, number);
        Some(match segments {
            [] => reply(200, json::repository(self.state, name)),
            ["pulls"] if self.request.query("state") == Some("closed") => {
                let is_hidden = |merge: &Merge| self.state.lagging.of(merge.serial).list;
                let mut closed: Vec<_> = repo.pulls.values().filter(|p| !p.open).collect();
                closed.retain(|p| !p.merge.as_ref().is_some_and(is_hidden));
                closed.sort_by_key(|p| p.updated_at);
                self.page(closed.iter().rev().map(|p| listed(p.number)))
            }
            ["pulls"] => {
                let head = self.request.query("head").map(|head| head.replace("%2F", "/"));
                let is_from = |branch: &str| head.as_ref().is_none_or(|head| head.ends_with(&format!("%3A{branch}")));
                self.page(repo.pulls.values().rev().filter(|p| p.open && is_from(&p.branch)).map(|p| listed(p.number)))
            }
            ["git", "ref", "heads", branch @ ..] => reply(200, writing::reference(repo, &branch.join("/"))?),
            ["pulls", number] => {
                let pull = repo.pulls.get(&number.parse().ok()?)?;
                reply(200, json::pull(self.state, name, pull.number))
            }
            ["pulls", number, "reviews"] => {
                self.page(repo.pulls.get(&number.parse().ok()?)?.reviews.iter().map(json::review))
            }
            ["commits", sha, "pulls"] => self.pulls_of_commit(name, sha),
            ["activity"] if self.request.query("ref") == Some("refs%2Fheads%2Fmain") => {
                let moves = repo.moves.iter().rev().filter(|moved| moved.branch == "main");
                self.page(moves.filter(|moved| !self.state.lagging.of(moved.serial).log).map(json::branch_activity))
            }
            ["issues", number, "timeline"] => {
                let queued_by = repo.pulls.get(&number.parse().ok()?)?.queued_by.iter();
                self.page(queued_by.map(|by| json!({ "event": "added_to_merge_queue", "actor": json::user(by) })))
            }
            ["activity"] => {
                let branch = self.request.query("ref")?.strip_prefix("refs%2Fheads%2F")?.replace("%2F", "/");
                let pull = repo.pulls.values().rfind(|pull| pull.branch == branch)?;
                let lag = pull.log_lag.replace(pull.log_lag.get().saturating_sub(1));
                self.page(pull.pushes.iter().rev().skip(lag.min(1)).map(json::activity))
            }
            ["issues"] => self.page(issues::list(repo)),
            ["issues", number, "comments"] => {
                let number: u64 = number.parse().ok()?;
                self.page(repo.comments.iter().filter(|c| c.issue == number).map(|c| json::comment(name, c)))
            }
            ["check-runs", id] => reply(200, json::check_run(repo.checks.iter().find(|c| id.parse() == Ok(c.id))?)),
            ["commits", sha, "check-runs"] => {
                let runs: Vec<_> =
                    repo.checks.iter().rev().filter(|c| c.head_sha == *sha).map(json::check_run).collect();
                reply(200, json!({ "total_count": runs.len(), "check_runs": runs }))
            }
            ["collaborators", login, "permission"] => {
                if login.ends_with("[bot]") {
                    return None;
                }
                let role = repo.roles.get(*login).map_or("read", String::as_str);
                let permission = match role {
                    "maintain" => "write",
                    "triage" => "read",
                    other => other,
                };
                reply(200, json!({ "permission": permission, "role_name": role, "user": json::user(login) }))
            }
            _ => return None,
        })
    }

    fn pulls_of_commit(&self, name: &str, sha: &str) -> Response {
        let repo = &self.state.repos[name];
        let mut found = Vec::from_iter(repo.synced.get(sha).map(|number| json::parents_pull(self.state, *number, sha)));
        for pull in repo.pulls.values() {
            let Some(merge) = pull.merge.as_ref().filter(|merge| merge.commits.iter().any(|one| one == sha)) else {
                continue;
            };
            match self.state.lagging.of(merge.serial).index {
                None => found.push(json::pull_in_list(self.state, name, pull.number)),
                Some(200) => {}
                Some(status) => return error(status, &format!("No commit found for SHA: {sha}")),
            }
        }
        self.page(found.into_iter())
    }

    fn write(&mut self, repo: &str, method: &str, segments: &[&str]) -> Option<Response> {
        let Ok(body) = serde_json::from_slice::<Value>(&self.request.body) else {
            return Some(error(400, "Problems parsing JSON"));
        };
        if segments.first() == Some(&"git") && !self.may_write_contents() {
            return Some(error(403, "Resource not accessible by integration"));
        }
        let result = match (method, segments) {
            (_, ["git", ..]) | ("POST", ["pulls"]) => {
                let answer = writing::write(self.state, repo, self.token, method, segments, &body)?;
                answer.map(|answer| reply(if method == "POST" { 201 } else { 200 }, answer))
            }
            ("POST", ["issues", number, "comments"]) => self.post_comment(repo, number.parse().ok()?, &body),
            ("PATCH", ["issues", "comments", id]) => {
                let comment = self.comment(repo, id)?;
                limits::check_comment(&body).map(|text| {
                    comment.edit(text);
                    reply(200, json::comment(repo, comment))
                })
            }
            ("POST", ["issues", "comments", id, "reactions"]) => {
                let is_new = self.comment(repo, id)?.reactions.insert(body["content"].as_str()?.to_owned());
                Ok(reply(if is_new { 201 } else { 200 }, json!({ "content": body["content"] })))
            }
            ("POST", ["issues"]) if !self.state.repo(repo).has_issues => {
                Ok(error(410, "Issues are disabled for this repo"))
            }
            ("POST", ["issues"]) => {
                issues::open(self.state.repo(repo), self.token.login(), &body).map(|issue| reply(201, issue))
            }
            ("PATCH", ["issues", number]) => {
                let issue = self.state.repo(repo).issues.iter_mut().find(|issue| number.parse() == Ok(issue.number))?;
                issue.update(&body).map(|issue| reply(200, issue))
            }
            ("POST", ["check-runs"]) => self.create_check(repo, &body),
            ("PATCH", ["check-runs", id]) => {
                let check = self.state.repo(repo).checks.iter_mut().find(|c| id.parse() == Ok(c.id))?;
                update_check(check, &body).map(|()| reply(200, json::check_run(check)))
            }
            _ => return None,
        };
        Some(result.unwrap_or_else(|problem| {
            reply(422, json!({ "message": "Validation Failed", "errors": [{ "message": problem }] }))
        }))
    }

    fn may_write_contents(&self) -> bool {
        let token = self.request.header("authorization").rsplit(' ').next().unwrap_or_default();
        self.state.writing_tokens.contains(token) || self.token == TokenKind::Workflow && self.state.workflows_may_write
    }

    fn delete(&mut self, repo: &str, segments: &[&str]) -> Option<Response> {
        let ["issues", "comments", id] = segments else { return None };
        let id = self.comment(repo, id)?.id;
        self.state.repo(repo).comments.retain(|comment| comment.id != id);
        Some(StatusCode::NO_CONTENT.into_response())
    }

    fn comment(&mut self, repo: &str, id: &str) -> Option<&mut Comment> {
        self.state.repo(repo).comments.iter_mut().find(|comment| id.parse() == Ok(comment.id))
    }

    fn post_comment(&mut self, repo: &str, issue: u64, body: &Value) -> Result<Response, String> {
        let id = self.state.next_id();
        let comment = Comment::new(id, issue, self.token.login(), limits::check_comment(body)?);
        let response = reply(201, json::comment(repo, &comment));
        self.state.repo(repo).comments.push(comment);
        // What a workflow's token does starts no event.
        if self.token == TokenKind::Installation {
            events::emit_comment(self.state, repo, id, "created");
        }
        Ok(response)
    }

    fn create_check(&mut self, repo: &str, body: &Value) -> Result<Response, String> {
        let mut check = CheckRun {
            id: self.state.next_id(),
            name: body["name"].as_str().ok_or("name is required")?.to_owned(),
            head_sha: body["head_sha"].as_str().ok_or("head_sha is required")?.to_owned(),
            ..CheckRun::default()
        };
        let repo = self.state.repo(repo);
        if !repo.git.has_commit(&check.head_sha) {
            return Err(format!("No commit found for SHA: {}", check.head_sha));
        }
        update_check(&mut check, body)?;
        let response = reply(201, json::check_run(&check));
        repo.checks.push(check);
        Ok(response)
    }

    fn page(&self, items: impl Iterator<Item = Value>) -> Response {
        self.page_within(items, |page| page)
    }

    fn page_within(&self, items: impl Iterator<Item = Value>, wrap: impl Fn(Value) -> Value) -> Response {
        let number = |name, default: usize| {
            self.request.query(name).and_then(|text| text.parse().ok()).unwrap_or(default).max(1)
        };
        let (size, page) = (number("per_page", 30).min(100), number("page", 1));
        let mut rest = items.skip((page - 1) * size);
        let response = reply(200, wrap(rest.by_ref().take(size).collect()));
        if rest.next().is_none() {
            return response;
        }
        let query = self.request.uri.query().unwrap_or_default().split('&');
        let kept: String = query.filter(|pair| !pair.starts_with("page=")).flat_map(|pair| [pair, "&"]).collect();
        let next = format!("{}{}?{kept}page={}", self.url, self.request.uri.path(), page + 1);
        ([("link", format!("<{next}>; rel=\"next\""))], response).into_response()
    }
}

fn update_check(check: &mut CheckRun, body: &Value) -> Result<(), String> {
    limits::check_run(body)?;
    let output = &body["output"];
    for (field, value) in [
        (&mut check.external_id, &body["external_id"]),
        (&mut check.title, &output["title"]),
        (&mut check.summary, &output["summary"]),
        (&mut check.text, &output["text"]),
    ] {
        if let Some(text) = value.as_str() {
            text.clone_into(field);
        }
    }
    if let Some(conclusion) = body["conclusion"].as_str() {
        check.conclusion = Some(conclusion.to_owned());
    }
    if let Some(actions) = body["actions"].as_array() {
        check.actions.clone_from(actions);
    }
    // GitHub appends annotations, so a repeated update shows them twice.
    check.annotations.extend(output["annotations"].as_array().into_iter().flatten().cloned());
    Ok(())
}
