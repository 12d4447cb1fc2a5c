//! The endpoints of one repository.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::FutureExt;
use http::Method;
use serde::de::IgnoredAny;

use super::client::{Client, Repeat};
use super::{Credentials, Transport, activity, wire};
use crate::forge::{
    BranchMove, Check, CheckId, CheckReport, Comment, CommentId, Forge, ForgeError, Issues, ListedMerge, Login,
    OtherRepository, PullNumber, PullRequest, PullReview, PullState, PushLog, RepoId, RepoName, Server, Team, Writer,
    url_segment,
};
use crate::repo::{ObjectId, Remote};

/// GitHub may name it as having merged what went through a merge queue.
const MERGE_QUEUE: &str = "github-merge-queue[bot]";

#[derive(Clone)]
pub struct GitHub {
    pub transport: Arc<Transport>,
    pub credentials: Credentials,
    /// Where the pages are, and where git fetches: `https://github.com`.
    pub server_url: String,
    pub repo: RepoName,
    /// Learnt from the first answer that has it. Another repository can take the name, so it lasts for one job.
    pub id: OnceLock<Option<RepoId>>,
}

/// What a list says of a pull request: enough to tell whether it has changed.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct OpenPull {
    pub number: PullNumber,
    head: ObjectId,
    base_branch: String,
}

impl GitHub {
    pub async fn open_pulls(&self) -> Result<Vec<OpenPull>, ForgeError> {
        let pulls: Vec<wire::PullRequest> = self.client().list(&self.path("pulls")).await?;
        let open = |pull: PullRequest| OpenPull { number: pull.number, head: pull.head, base_branch: pull.base_branch };
        Ok(pulls.into_iter().map(PullRequest::from).map(open).collect())
    }

    pub async fn default_branch(&self) -> Result<String, ForgeError> {
        #[derive(serde::Deserialize)]
        struct Repository {
            default_branch: String,
        }
        Ok(self.client().get::<Repository>(&format!("/repos/{}", self.repo)).await?.default_branch)
    }

    pub(super) fn client(&self) -> Client<'_> {
        Client::new(&self.transport, &self.credentials)
    }

    pub(super) fn path(&self, rest: &str) -> String {
        format!("/repos/{}/{rest}", self.repo)
    }

    fn repo_url(&self) -> String {
        format!("{}/{}", self.server_url.trim_end_matches('/'), self.repo)
    }

    async fn is_ours(&self, repo: &wire::Repository) -> Result<bool, ForgeError> {
        Ok(repo.full_name.is_same(&self.repo) || (repo.id.is_some() && repo.id == self.id().await?))
    }

    /// Who last added a pull request to the merge queue.
    async fn queued_by(&self, number: PullNumber) -> Result<Option<Login>, ForgeError> {
        let timeline = self.client().list(&self.path(&format!("issues/{number}/timeline"))).await;
        let events: Vec<wire::TimelineEvent> = withheld_as_none(timeline)?.unwrap_or_default();
        let added = events.into_iter().rfind(|one| one.event.as_deref() == Some("added_to_merge_queue"));
        Ok(added.and_then(|one| one.actor).map(|actor| actor.login))
    }

    async fn wire_comments(&self, number: PullNumber) -> Result<Vec<(wire::Comment, bool)>, ForgeError> {
        let mut comments = Vec::new();
        for comment in self.client().list::<wire::Comment>(&self.path(&format!("issues/{number}/comments"))).await? {
            let is_ours = self.credentials.wrote(&self.transport, &comment.author).await?;
            comments.push((comment, is_ours));
        }
        Ok(comments)
    }
}

#[async_trait]
impl Server for GitHub {
    fn url(&self) -> String {
        self.server_url.trim_end_matches('/').to_owned()
    }

    async fn repository(&self, name: &RepoName) -> Result<OtherRepository, ForgeError> {
        #[derive(serde::Deserialize)]
        struct Repository {
            id: RepoId,
            full_name: RepoName,
            /// An enterprise's internal repositories count as private.
            private: Option<bool>,
        }
        let Repository { id, full_name, private } = self.client().get(&format!("/repos/{name}")).await?;
        let remote = Self { repo: full_name.clone(), ..self.clone() }.remote().await?;
        Ok(OtherRepository { id, name: full_name, is_private: private != Some(false), remote })
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn remote(&self) -> Result<Remote, ForgeError> {
        Ok(Remote {
            url: format!("{}.git", self.repo_url()),
            token: Some(self.credentials.token(&self.transport).await?),
        })
    }

    fn server(&self) -> Option<Arc<dyn Server>> {
        Some(Arc::new(self.clone()))
    }

    fn issues(&self) -> Option<&dyn Issues> {
        Some(self)
    }

    async fn writer(&self) -> Result<Box<dyn Writer>, ForgeError> {
        let credentials = self.credentials.for_writing(&self.transport, &self.repo).await?;
        Ok(Box::new(Self { credentials, ..self.clone() }))
    }

    async fn is_us(&self, login: &Login) -> Result<bool, ForgeError> {
        Ok(*login == self.credentials.login(&self.transport).await?)
    }

    fn web_url(&self) -> Option<String> {
        Some(self.repo_url())
    }

    async fn pull_request(&self, number: PullNumber) -> Result<PullRequest, ForgeError> {
        let pull: wire::PullRequest = self.client().get(&self.path(&format!("pulls/{number}"))).await?;
        if let Some(repo) = &pull.base.repo {
            self.id.get_or_init(|| repo.id);
        }
        let mut pull = PullRequest::from(pull);
        if let PullState::Merged(merge) = &mut pull.state
            && merge.by == Login::new(MERGE_QUEUE)
            && let Some(person) = self.queued_by(number).await?
        {
            merge.by = person;
        }
        Ok(pull)
    }

    async fn id(&self) -> Result<Option<RepoId>, ForgeError> {
        if let Some(known) = self.id.get() {
            return Ok(*known);
        }
        let repo: wire::Repository = self.client().get(&format!("/repos/{}", self.repo)).await?;
        Ok(*self.id.get_or_init(|| repo.id))
    }

    async fn answers_to(&self, name: &RepoName) -> Result<bool, ForgeError> {
        match withheld_as_none(self.client().get(&format!("/repos/{name}")).await)? {
            Some(repo) => self.is_ours(&repo).await,
            None => Ok(false),
        }
    }

    async fn pull_requests_that_merged(&self, commit: &ObjectId) -> Result<Vec<PullNumber>, ForgeError> {
        let path = self.path(&format!("commits/{commit}/pulls"));
        let pulls: Vec<wire::PullSummary> = match self.client().list(&path).await {
            // Until its index has the commit, GitHub can answer 404 or 422.
            Err(ForgeError::NotFound(_) | ForgeError::Rejected(_)) => Vec::new(),
            answer => answer?,
        };
        let mut numbers = Vec::new();
        for pull in pulls.into_iter().filter(|pull| pull.merged_at.is_some()) {
            // In a fork, a commit that came from the parent names the parent's pull request.
            match pull.base.and_then(|base| base.repo) {
                Some(repo) if !self.is_ours(&repo).await? => {}
                _ => numbers.push(pull.number),
            }
        }
        Ok(numbers)
    }

    async fn recent_merges(&self) -> Result<Vec<ListedMerge>, ForgeError> {
        let path = self.path("pulls?state=closed&sort=updated&direction=desc&per_page=100");
        let pulls: Vec<wire::PullSummary> = self.client().get(&path).await?;
        Ok(pulls.into_iter().filter_map(wire::PullSummary::into_merge).collect())
    }

    async fn open_pull_numbers(&self) -> Result<Vec<PullNumber>, ForgeError> {
        Ok(self.open_pulls().await?.iter().map(|pull| pull.number).collect())
    }

    async fn open_pulls_at(&self, head: &ObjectId) -> Result<Vec<PullNumber>, ForgeError> {
        Ok(self.open_pulls().await?.iter().filter(|pull| pull.head == *head).map(|pull| pull.number).collect())
    }

    async fn branch_log(&self, branch: &str) -> Result<Option<Vec<BranchMove>>, ForgeError> {
        let path = self.path(&format!("activity?ref={}&per_page=100", url_segment(&format!("refs/heads/{branch}"))));
        let log: Option<Vec<activity::Activity>> = withheld_as_none(self.client().get(&path).await)?;
        Ok(log.map(|log| log.into_iter().map(BranchMove::from).collect()))
    }

    async fn reviews(&self, number: PullNumber) -> Result<Vec<PullReview>, ForgeError> {
        let reviews = self.client().list(&self.path(&format!("pulls/{number}/reviews"))).await?;
        Ok(reviews.into_iter().filter_map(wire::Review::into_model).collect())
    }

    async fn pushes(&self, number: PullNumber) -> Result<PushLog, ForgeError> {
        self.pushes_to_head(number).await
    }

    async fn may_write(&self, login: &Login) -> Result<bool, ForgeError> {
        let path = self.path(&format!("collaborators/{}/permission", url_segment(login.as_str())));
        let answer: Option<wire::Permission> = absent_as_none(self.client().get(&path).await)?;
        Ok(answer.is_some_and(|answer| matches!(answer.permission.as_str(), "admin" | "maintain" | "write")))
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, ForgeError> {
        let (org, slug, login) = (url_segment(&team.org), url_segment(&team.slug), url_segment(login.as_str()));
        match self.client().get::<wire::Membership>(&format!("/orgs/{org}/teams/{slug}/memberships/{login}")).await {
            Ok(membership) => Ok(membership.state == "active"),
            // A token that may not see teams vouches for nobody.
            Err(ForgeError::NotFound(_) | ForgeError::Forbidden(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn comments(&self, number: PullNumber) -> Result<Vec<Comment>, ForgeError> {
        let comments = self.wire_comments(number).await?;
        Ok(comments.into_iter().map(|(comment, is_ours)| comment.into_model(is_ours)).collect())
    }

    async fn post_comment(&self, number: PullNumber, body: &str) -> Result<Comment, ForgeError> {
        let is_it = |comment: &wire::Comment| {
            comment.body.as_deref().and_then(|text| text.lines().next()) == body.lines().next()
        };
        let find = || {
            async move {
                let ours = self.wire_comments(number).await?.into_iter().filter(|(_, is_ours)| *is_ours);
                Ok(ours.map(|(comment, _)| comment).find(is_it))
            }
            .boxed()
        };
        let path = self.path(&format!("issues/{number}/comments"));
        let posted =
            self.client().send(Method::POST, &path, &wire::CommentBody { body }, Repeat::Unless(&find)).await?;
        if let (Credentials::Token { login, .. }, Some(user)) = (&self.credentials, &posted.author.user)
            && user.login != *login
        {
            tracing::warn!("the token posts as {}; set `token-login` to that, or each run adds a comment", user.login);
        }
        Ok(posted.into_model(true))
    }

    async fn edit_comment(&self, id: CommentId, body: &str) -> Result<Comment, ForgeError> {
        let path = self.path(&format!("issues/comments/{id}"));
        let edited: wire::Comment =
            self.client().send(Method::PATCH, &path, &wire::CommentBody { body }, Repeat::Harmless).await?;
        Ok(edited.into_model(true))
    }

    async fn delete_comment(&self, id: CommentId) -> Result<(), ForgeError> {
        self.client().delete(&self.path(&format!("issues/comments/{id}"))).await
    }

    async fn acknowledge(&self, id: CommentId) -> Result<(), ForgeError> {
        let path = self.path(&format!("issues/comments/{id}/reactions"));
        let body = serde_json::json!({ "content": "eyes" });
        self.client().send::<IgnoredAny>(Method::POST, &path, &body, Repeat::Harmless).await.map(drop)
    }

    async fn start_check(&self, check: &Check) -> Result<CheckId, ForgeError> {
        let find = || {
            async move {
                let path =
                    self.path(&format!("commits/{}/check-runs?check_name={}", check.commit, url_segment(check.name)));
                let runs = self.client().get::<wire::CheckRuns>(&path).await?.check_runs;
                Ok(runs.into_iter().find(|run| {
                    run.status.as_deref() == Some("in_progress") && run.external_id.as_ref() == Some(&check.external_id)
                }))
            }
            .boxed()
        };
        let Check { name, commit: head_sha, external_id } = check;
        let body = wire::NewCheckRun { name, head_sha, external_id, status: "in_progress" };
        let path = self.path("check-runs");
        Ok(self.client().send(Method::POST, &path, &body, Repeat::Unless(&find)).await?.id)
    }

    async fn has_concluded(&self, check: &str, commit: &ObjectId) -> Result<bool, ForgeError> {
        let path = self.path(&format!("commits/{commit}/check-runs?check_name={}", url_segment(check)));
        let newest = self.client().get::<wire::CheckRuns>(&path).await?.check_runs.into_iter().max_by_key(|run| run.id);
        Ok(newest.and_then(|run| run.conclusion).is_some_and(|conclusion| conclusion != "cancelled"))
    }

    async fn finish_check(&self, id: CheckId, report: &CheckReport) -> Result<(), ForgeError> {
        let path = &self.path(&format!("check-runs/{id}"));
        // An update appends its annotations, so sending it twice would show them twice.
        let find = || {
            async move {
                let run: wire::CheckRun = self.client().get(path).await?;
                Ok((run.status.as_deref() == Some("completed")).then_some(run))
            }
            .boxed()
        };
        let body = wire::FinishedCheckRun::from(report);
        self.client().send(Method::PATCH, path, &body, Repeat::Unless(&find)).await.map(drop)
    }
}

fn withheld_as_none<T>(answer: Result<T, ForgeError>) -> Result<Option<T>, ForgeError> {
    match answer {
        Err(ForgeError::Forbidden(_)) => Ok(None),
        other => absent_as_none(other),
    }
}

fn absent_as_none<T>(answer: Result<T, ForgeError>) -> Result<Option<T>, ForgeError> {
    match answer {
        Err(ForgeError::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}
