//! Commits, branches and pull requests that are made through the API.

use serde_json::{Value, json};

use super::events::emit_pull;
use super::state::{PullState, Push, RepoState, State};
use super::{FakeGitHub, TokenKind};

impl FakeGitHub {
    /// As `contents: write` in a workflow does.
    pub fn let_workflows_write(&self) {
        self.shared.state().workflows_may_write = true;
    }

    /// How many tokens that may write contents have been minted.
    pub fn writing_tokens(&self) -> usize {
        self.shared.state().writing_tokens.len()
    }
}

pub(super) fn reference(repo: &RepoState, branch: &str) -> Option<Value> {
    Some(json!({ "ref": format!("refs/heads/{branch}"), "object": { "sha": repo.git.find_branch(branch)? } }))
}

/// `None` for a path that is not there, and an `Err` for a request that fails validation.
pub(super) fn write(
    state: &mut State,
    name: &str,
    token: TokenKind,
    method: &str,
    segments: &[&str],
    body: &Value,
) -> Option<Result<Value, String>> {
    let repo = state.repo(name);
    let (answer, event) = match (method, segments) {
        ("POST", ["git", "trees"]) => {
            let file = |entry: &'_ Value| {
                ["mode", "path", "content"].map(|key| entry[key].as_str().unwrap_or_default().to_owned())
            };
            let files = Vec::from_iter(body["tree"].as_array()?.iter().map(file));
            let files = Vec::from_iter(files.iter().map(|file| file.each_ref().map(String::as_str)));
            (Ok(json!({ "sha": repo.git.write_tree(body["base_tree"].as_str(), &files) })), None)
        }
        ("POST", ["git", "commits"]) => {
            let parents = Vec::from_iter(body["parents"].as_array().into_iter().flatten().filter_map(Value::as_str));
            (
                Ok(json!({ "sha": repo.git.commit_tree(body["tree"].as_str()?, body["message"].as_str()?, &parents) })),
                None,
            )
        }
        ("POST", ["git", "refs"]) => {
            let branch = body["ref"].as_str()?.strip_prefix("refs/heads/")?;
            if repo.git.find_branch(branch).is_some() {
                return Some(Err("Reference already exists".to_owned()));
            }
            repo.git.point(body["ref"].as_str()?, body["sha"].as_str()?);
            (Ok(reference(repo, branch)?), None)
        }
        ("PATCH", ["git", "refs", "heads", branch @ ..]) => {
            let (branch, sha) = (branch.join("/"), body["sha"].as_str()?);
            let pull = repo.pulls.values_mut().rfind(|pull| pull.branch == branch && !pull.from_fork)?;
            if body["force"] != true && repo.git.run(&["merge-base", &pull.head_sha, sha]) != pull.head_sha {
                return Some(Err("Update is not a fast forward".to_owned()));
            }
            repo.git.point(&format!("refs/pull/{}/head", pull.number), sha);
            let before = Some(std::mem::replace(&mut pull.head_sha, sha.to_owned()));
            pull.pushes.push(Push { by: token.login().to_owned(), before, after: sha.to_owned() });
            pull.commits += 1;
            (
                Ok(json!({ "ref": format!("refs/heads/{branch}"), "object": { "sha": sha } })),
                Some((pull.number, "synchronize")),
            )
        }
        ("POST", ["pulls"]) => match open_pull(repo, token.login(), body["head"].as_str()?, body["base"].as_str()?) {
            Ok(number) => (Ok(super::json::pull(state, name, number)), Some((number, "opened"))),
            Err(problem) => (Err(problem), None),
        },
        _ => return None,
    };
    // What a workflow's token does starts no run by itself.
    if let (Some((number, action)), TokenKind::Installation) = (event, token) {
        emit_pull(state, name, number, action, token.login());
    }
    Some(answer)
}

fn open_pull(repo: &mut RepoState, author: &str, branch: &str, base: &str) -> Result<u64, String> {
    if repo.pulls.values().any(|pull| pull.open && pull.branch == branch) {
        return Err(format!("A pull request already exists for {branch}."));
    }
    let (number, head) = (repo.pulls.len() as u64 + 1, repo.git.find_branch(branch).ok_or("head is invalid")?);
    repo.git.point(&format!("refs/pull/{number}/head"), &head);
    let pull =
        PullState { branch: branch.to_owned(), ..PullState::new(number, author, base, repo.git.tip(base), head) };
    repo.pulls.insert(number, pull);
    Ok(number)
}
