//! The endpoints that make a commit, move a branch and open a pull request.
//!
//! Commits go through the API and name no author, since only then does GitHub sign them.

use async_trait::async_trait;
use futures::FutureExt;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::GitHub;
use super::client::Repeat;
use crate::forge::{ForgeError, NewCommit, NewFile, NewPull, PullNumber, Writer, url_segment};
use crate::repo::ObjectId;

#[derive(Deserialize)]
struct Made {
    sha: ObjectId,
}

#[derive(Deserialize)]
struct Opened {
    number: PullNumber,
}

#[async_trait]
impl Writer for GitHub {
    async fn commit(&self, commit: &NewCommit) -> Result<ObjectId, ForgeError> {
        let entry = |NewFile { path, text, is_executable }: &NewFile| json!({ "path": path, "mode": if *is_executable { "100755" } else { "100644" }, "type": "blob", "content": text });
        let tree = json!({ "base_tree": commit.parent_tree, "tree": Vec::from_iter(commit.files.iter().map(entry)) });
        let tree: Made = self.client().send(Method::POST, &self.path("git/trees"), &tree, Repeat::Harmless).await?;
        let commit = json!({ "message": commit.message, "tree": tree.sha, "parents": [commit.parent] });
        Ok(self.client().send::<Made>(Method::POST, &self.path("git/commits"), &commit, Repeat::Harmless).await?.sha)
    }

    async fn advance_branch(&self, branch: &str, commit: &ObjectId) -> Result<(), ForgeError> {
        let (path, body) =
            (self.path(&format!("git/refs/{}", reference(branch))), json!({ "sha": commit, "force": false }));
        self.client().send::<IgnoredAny>(Method::PATCH, &path, &body, Repeat::Harmless).await.map(drop)
    }

    async fn create_branch(&self, branch: &str, commit: &ObjectId) -> Result<(), ForgeError> {
        let body = json!({ "ref": format!("refs/heads/{branch}"), "sha": commit });
        match self.client().send::<IgnoredAny>(Method::POST, &self.path("git/refs"), &body, Repeat::Harmless).await {
            Err(refusal @ ForgeError::Rejected(_)) => {
                let path = self.path(&format!("git/ref/{}", reference(branch)));
                self.client().get::<IgnoredAny>(&path).await.map(drop).map_err(|_| refusal)
            }
            created => created.map(drop),
        }
    }

    async fn open_pull(&self, pull: &NewPull<'_>) -> Result<PullNumber, ForgeError> {
        let owner = self.repo.as_str().split('/').next().unwrap_or_default();
        let listed = &self.path(&format!("pulls?head={}", url_segment(&format!("{owner}:{}", pull.branch))));
        let find = || async move { Ok(self.client().list::<Opened>(listed).await?.pop()) }.boxed();
        if let Some(open) = find().await? {
            return Ok(open.number);
        }
        let body = json!({ "head": pull.branch, "base": pull.base_branch, "title": pull.title, "body": pull.body });
        Ok(self.client().send(Method::POST, &self.path("pulls"), &body, Repeat::Unless(&find)).await?.number)
    }
}

fn reference(branch: &str) -> String {
    format!("heads/{}", Vec::from_iter(branch.split('/').map(url_segment)).join("/"))
}
