//! The demo's stand-in for GitHub: a git repository in a folder, with its pull requests in memory.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};

use crate::event::Origin;
use crate::forge::{
    Check, CheckId, CheckReport, Comment, CommentId, Forge, ForgeError, Issue, IssueNumber, IssueText, Issues,
    ListedMerge, Login, Merge, PullNumber, PullRequest, PullReview, PullState, ReviewId, ReviewState, Team,
};
use crate::repo::{ObjectId, Remote};

pub const BRANCH: &str = "main";
const USER: &str = "you";
const REVIEWER: &str = "reviewer";

pub struct DemoRepository {
    pub dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    pulls: Vec<PullRequest>,
    comments: Vec<(PullNumber, Comment)>,
    reviews: Vec<(PullNumber, PullReview)>,
    open_issues: Vec<Issue>,
    last_number: u64,
    last_id: u64,
}

impl DemoRepository {
    pub fn create(dir: PathBuf) -> anyhow::Result<Self> {
        std::fs::create_dir_all(&dir)?;
        let repository = Self { dir, state: Mutex::default() };
        repository.git(&["init", "--quiet", "--template=", "--initial-branch", BRANCH])?;
        repository.git(&["commit", "--quiet", "--allow-empty", "--message", "Start"])?;
        Ok(repository)
    }

    pub fn write(&self, path: &str, text: &str) -> anyhow::Result<()> {
        let file = self.dir.join(path);
        std::fs::create_dir_all(file.parent().unwrap_or(&self.dir))?;
        Ok(std::fs::write(file, text)?)
    }

    pub fn commit(&self, message: &str) -> anyhow::Result<()> {
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--quiet", "--message", message]).map(drop)
    }

    /// Of the branch that is checked out.
    pub fn approve(&self, pull: PullNumber) -> anyhow::Result<()> {
        let (commit, mut state) = (Some(self.head()?), self.state());
        let (id, by) = (ReviewId(state.next_id()), Login::new(REVIEWER));
        state.reviews.push((pull, PullReview { id, by, state: ReviewState::Approves, commit, at: None }));
        Ok(())
    }

    /// A comment that is written now.
    pub fn command(&self, pull: PullNumber) -> Origin {
        Origin { pull, comment: CommentId(self.state().next_id()), by: Login::new(USER), at: None, is_on_issue: false }
    }

    /// Opens a pull request with whatever has changed in the folder.
    pub fn open_pull(&self, title: &str) -> anyhow::Result<PullNumber> {
        let base = self.head()?;
        let number = PullNumber(self.state().next_number());
        self.git(&["switch", "--quiet", "--create", &format!("pull-{number}")])?;
        self.commit(title)?;
        let head = self.head()?;
        self.state().pulls.push(PullRequest {
            number,
            author: Login::new(USER),
            state: PullState::Open,
            draft: false,
            from_fork: false,
            head,
            head_branch: format!("pull-{number}"),
            base_branch: BRANCH.to_owned(),
            base,
            is_stacked: false,
            commits: Some(1),
        });
        Ok(number)
    }

    pub fn merge(&self, number: PullNumber) -> anyhow::Result<()> {
        self.git(&["switch", "--quiet", BRANCH])?;
        self.git(&["merge", "--quiet", "--no-ff", "--no-edit", &format!("pull-{number}")])?;
        let merge = Merge { by: Login::new(USER), at: None, commit: Some(self.head()?) };
        let mut state = self.state();
        let pull = state.pulls.iter_mut().find(|pull| pull.number == number).context("no such pull request")?;
        pull.state = PullState::Merged(merge);
        Ok(())
    }

    fn head(&self) -> anyhow::Result<ObjectId> {
        Ok(self.git(&["rev-parse", "HEAD"])?.trim().to_owned().try_into()?)
    }

    /// The user's own git settings, such as signing and hooks, are left out.
    pub fn git(&self, args: &[&str]) -> anyhow::Result<String> {
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
        command.current_dir(&self.dir).args(["-c", "user.name=demo", "-c", "user.email=demo@example.com"]);
        let output = command.args(args).output().context("cannot run git; install git 2.38 or later")?;
        ensure!(output.status.success(), "git {} failed: {}", args[0], String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    /// Pull requests and issues share them.
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// It has one author and one reviewer, who may do anything, and it shows no reactions or checks.
#[async_trait]
impl Forge for DemoRepository {
    async fn remote(&self) -> Result<Remote, ForgeError> {
        Ok(Remote { url: self.dir.to_string_lossy().into_owned(), token: None })
    }

    fn web_url(&self) -> Option<String> {
        None
    }

    async fn pull_request(&self, number: PullNumber) -> Result<PullRequest, ForgeError> {
        let found = self.state().pulls.iter().find(|pull| pull.number == number).cloned();
        found.ok_or_else(|| ForgeError::NotFound(format!("pull request {number}")))
    }

    async fn pull_requests_that_merged(&self, commit: &ObjectId) -> Result<Vec<PullNumber>, ForgeError> {
        let made_it = |pull: &&PullRequest| matches!(&pull.state, PullState::Merged(merge) if merge.commit.as_ref() == Some(commit));
        Ok(self.state().pulls.iter().filter(made_it).map(|pull| pull.number).collect())
    }

    /// The answer above never lags, so there is nothing to add to it.
    async fn recent_merges(&self) -> Result<Vec<ListedMerge>, ForgeError> {
        Ok(Vec::new())
    }

    async fn open_pull_numbers(&self) -> Result<Vec<PullNumber>, ForgeError> {
        Ok(self.state().pulls.iter().filter(|pull| pull.state == PullState::Open).map(|pull| pull.number).collect())
    }

    async fn reviews(&self, number: PullNumber) -> Result<Vec<PullReview>, ForgeError> {
        Ok(self.state().reviews.iter().filter(|(on, _)| *on == number).map(|(_, review)| review.clone()).collect())
    }

    async fn may_write(&self, login: &Login) -> Result<bool, ForgeError> {
        Ok([USER, REVIEWER].contains(&login.as_str()))
    }

    async fn is_member(&self, _: &Team, _: &Login) -> Result<bool, ForgeError> {
        Ok(false)
    }

    async fn comments(&self, number: PullNumber) -> Result<Vec<Comment>, ForgeError> {
        Ok(self.state().comments.iter().filter(|(on, _)| *on == number).map(|(_, comment)| comment.clone()).collect())
    }

    async fn post_comment(&self, number: PullNumber, body: &str) -> Result<Comment, ForgeError> {
        let mut state = self.state();
        let id = CommentId(state.next_id());
        let comment = Comment { id, is_ours: true, body: body.to_owned(), url: None, updated_at: None };
        state.comments.push((number, comment.clone()));
        Ok(comment)
    }

    async fn edit_comment(&self, id: CommentId, body: &str) -> Result<Comment, ForgeError> {
        let mut state = self.state();
        let found = state.comments.iter_mut().find(|(_, comment)| comment.id == id);
        let (_, comment) = found.ok_or_else(|| ForgeError::NotFound(format!("comment {id}")))?;
        body.clone_into(&mut comment.body);
        Ok(comment.clone())
    }

    async fn delete_comment(&self, id: CommentId) -> Result<(), ForgeError> {
        self.state().comments.retain(|(_, comment)| comment.id != id);
        Ok(())
    }

    async fn acknowledge(&self, _: CommentId) -> Result<(), ForgeError> {
        Ok(())
    }

    async fn start_check(&self, _: &Check) -> Result<CheckId, ForgeError> {
        Ok(CheckId(self.state().next_id()))
    }

    async fn finish_check(&self, _: CheckId, _: &CheckReport) -> Result<(), ForgeError> {
        Ok(())
    }

    async fn has_concluded(&self, _: &str, _: &ObjectId) -> Result<bool, ForgeError> {
        Ok(false)
    }
}

#[async_trait]
impl Issues for DemoRepository {
    async fn our_open_issues(&self) -> Result<Vec<Issue>, ForgeError> {
        Ok(self.state().open_issues.clone())
    }

    async fn open_issue(&self, text: &IssueText) -> Result<IssueNumber, ForgeError> {
        let mut state = self.state();
        let number = IssueNumber(state.next_number());
        state.open_issues.push(Issue { number, text: text.clone() });
        Ok(number)
    }

    async fn edit_issue(&self, number: IssueNumber, text: &IssueText) -> Result<(), ForgeError> {
        self.state()
            .open_issues
            .iter_mut()
            .filter(|issue| issue.number == number)
            .for_each(|issue| issue.text = text.clone());
        Ok(())
    }

    async fn close_issue(&self, number: IssueNumber, _: &str) -> Result<(), ForgeError> {
        self.state().open_issues.retain(|issue| issue.number != number);
        Ok(())
    }
}
