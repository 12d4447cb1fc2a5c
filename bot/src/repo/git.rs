//! Runs git on a bare cache or on the user's own repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use carina_lang::{Allowance, RefName};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::blobs::Blobs;
use super::command::{checked, failure, finish, git, is_plain_no, text};
use super::dirs::Dirs;
use super::partial::{self, Filter, Source};
use super::{Ancestry, GitError, ObjectId, Tree};
use crate::blocking::blocking;

const MIRRORED: &str = "refs/mirrored";

/// Where to fetch from.
#[derive(Clone)]
pub struct Remote {
    pub url: String,
    /// With none, git finds credentials as it is configured to.
    pub token: Option<SecretString>,
}

impl Remote {
    /// Sets up a git command that may ask it for objects.
    pub(super) fn connect(&self, command: &mut std::process::Command) {
        command.args(["-c", "http.lowSpeedLimit=1000", "-c", "http.lowSpeedTime=60"]).env("GIT_TERMINAL_PROMPT", "0");
        if let Some(token) = &self.token {
            command.args(["-c", "credential.helper="]);
            // Only this process's environment holds the token: no argument and no file does.
            let basic = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
            command.env("GIT_CONFIG_COUNT", "1");
            command.env("GIT_CONFIG_KEY_0", format!("http.{}.extraHeader", self.url));
            command.env("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {basic}"));
        }
    }
}

pub enum Merged {
    Clean(ObjectId),
    /// The paths in conflict. There are none when the histories are unrelated.
    Conflict(Vec<String>),
}

/// A branch moving from one commit to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitRange {
    pub before: ObjectId,
    pub after: ObjectId,
}

pub struct Repository {
    git_dir: PathBuf,
    blobs: Arc<Blobs>,
    dirs: Arc<Dirs>,
    /// Two fetches at once would fight over references.
    fetching: tokio::sync::Mutex<()>,
}

impl Repository {
    /// The repository that holds `dir`.
    pub async fn containing(dir: &Path) -> Result<Self, GitError> {
        let args = ["rev-parse", "--absolute-git-dir"];
        let output = finish(Command::new("git").current_dir(dir).args(args)).await?;
        Ok(Self::at(text(checked(&args, output)?).into()))
    }

    /// The bare repository in `dir`, created if absent.
    pub async fn bare(dir: &Path) -> Result<Self, GitError> {
        std::fs::create_dir_all(dir).map_err(|error| GitError::CannotCreate(dir.to_owned(), error))?;
        let repository = Self::at(dir.to_owned());
        repository.run(&["init", "--quiet", "--bare", "--template="]).await?;
        Ok(repository)
    }

    /// The same, for a cache that serves one run. A fetch brings only commits, and the rest comes when it is read.
    pub async fn partial(dir: &Path) -> Result<Self, GitError> {
        let blobs = Arc::new(Blobs::new(dir.to_owned(), Some(Source::new(dir))));
        Ok(Self { blobs, ..Self::bare(dir).await? })
    }

    pub(super) fn at(git_dir: PathBuf) -> Self {
        let (dirs, fetching) = Default::default();
        Self { blobs: Arc::new(Blobs::new(git_dir.clone(), None)), git_dir, dirs, fetching }
    }

    /// Fetches `reference` with its history, and those of `commits` that are missing. Returns the commit
    /// that `reference` names.
    pub async fn fetch(&self, remote: &Remote, reference: &str, commits: &[&ObjectId]) -> Result<ObjectId, GitError> {
        // A hashed name cannot clash with a deleted branch whose name is a prefix of this one's.
        let local = format!("refs/fetched/{}", hex::encode(&Sha256::digest(reference)[..16]));
        let mut refspecs = vec![format!("+{reference}:{local}")];
        refspecs.extend(commits.iter().map(ToString::to_string));
        let _fetching = self.fetching.lock().await;
        self.repair(remote, &refspecs).await?;
        self.fetch_with(&[], remote, &refspecs).await?;
        self.resolve(&local).await
    }

    /// Fetches every branch and tag, and forgets those that are gone. It never asks for a commit by its name, since
    /// GitHub would serve any fork's.
    pub(super) async fn mirror(&self, remote: &Remote) -> Result<(), GitError> {
        let refspecs = ["heads", "tags"].map(|kind| format!("+refs/{kind}/*:{MIRRORED}/{kind}/*"));
        let _fetching = self.fetching.lock().await;
        self.repair(remote, &refspecs).await?;
        self.fetch_with(&["-c", "fetch.prune=true"], remote, &refspecs).await
    }

    /// Whether it is a commit on one of the branches or tags that were last mirrored.
    pub(super) async fn mirrors(&self, commit: &ObjectId) -> Result<bool, GitError> {
        if !self.has(commit).await? || text(self.run(&["cat-file", "-t", commit.as_str()]).await?) != "commit" {
            return Ok(false);
        }
        Ok(!self.run(&["for-each-ref", "--count=1", "--contains", commit.as_str(), MIRRORED]).await?.is_empty())
    }

    /// The commit of the mirrored tag with that name, or else of the branch.
    pub(super) async fn mirrored(&self, name: &RefName) -> Result<Option<ObjectId>, GitError> {
        for reference in ["tags", "heads"].map(|kind| format!("{MIRRORED}/{kind}/{name}")) {
            if self.output(&["show-ref", "--verify", "--quiet", &reference]).await?.status.success() {
                return self.resolve(&reference).await.map(Some);
            }
        }
        Ok(None)
    }

    /// git never asks again for an object that it believes it has. So all is fetched into an empty repository, whose pack
    /// then joins ours: git reads another copy of an object where one is damaged. Other jobs can go on meanwhile.
    async fn repair(&self, remote: &Remote, refspecs: &[String]) -> Result<(), GitError> {
        let damaged = &self.blobs.damaged();
        if damaged.is_empty() {
            return Ok(());
        }
        tracing::warn!("the git cache has a damaged object, so the repository is fetched afresh");
        let failed = |error| GitError::CannotRepair(self.git_dir.clone(), error);
        let scratch = tempfile::tempdir_in(&self.git_dir).map_err(failed)?;
        let as_one_pack = ["-c", "fetch.unpackLimit=1", "-c", "maintenance.auto=false"];
        Self::bare(scratch.path()).await?.fetch_with(&as_one_pack, remote, refspecs).await?;
        let objects = self.git_dir.join("objects");
        move_packs(&scratch.path().join("objects/pack"), &objects.join("pack")).map_err(failed)?;
        for id in damaged {
            // It has no file of its own if it was packed, or missing.
            let _ = std::fs::remove_file(objects.join(&id.as_str()[..2]).join(&id.as_str()[2..]));
        }
        self.blobs.note_repaired(damaged);
        Ok(())
    }

    async fn fetch_with(&self, settings: &[&str], remote: &Remote, refspecs: &[String]) -> Result<(), GitError> {
        let (mut command, from) = match &self.blobs.source {
            Some(source) => {
                source.set_remote(remote);
                (source.git(), vec![Filter::NoTrees.option(), "--", partial::NAME])
            }
            None => {
                let mut command = git(&self.git_dir);
                remote.connect(&mut command);
                (command, vec!["--", &remote.url])
            }
        };
        command.args(settings).args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"]);
        command.arg("--no-recurse-submodules").args(from).args(refspecs);
        let mut command = Command::from(command);
        checked(&["fetch"], finish(&mut command).await?).map(drop)
    }

    pub async fn origin_url(&self) -> Result<String, GitError> {
        Ok(text(self.run(&["config", "--get", "remote.origin.url"]).await?))
    }

    /// The commit that a revision such as `main` or `HEAD~2` names.
    pub async fn resolve(&self, revision: &str) -> Result<ObjectId, GitError> {
        let commit = format!("{revision}^{{commit}}");
        text(self.run(&["rev-parse", "--verify", "--end-of-options", &commit]).await?).try_into()
    }

    /// Whether `descendant` is `ancestor` or comes after it. A fetch brings a commit's whole history, so one that is not
    /// here is no ancestor. Any other failure of git is an error.
    pub async fn contains(&self, descendant: &ObjectId, ancestor: &ObjectId) -> Result<bool, GitError> {
        if descendant == ancestor {
            return Ok(true);
        }
        let args = ["merge-base", "--is-ancestor", ancestor.as_str(), descendant.as_str()];
        match self.output(&args).await? {
            output if output.status.success() => Ok(true),
            output if is_plain_no(&output) => Ok(false),
            _ if !self.has(ancestor).await? || !self.has(descendant).await? => Ok(false),
            output => Err(failure(&args, &output)),
        }
    }

    /// For asking [`Self::contains`] of many pairs among `commits`.
    pub async fn ancestry(&self, commits: BTreeSet<&ObjectId>) -> Result<Ancestry, GitError> {
        let mut here = BTreeSet::new();
        for commit in commits {
            here.extend(self.has(commit).await?.then_some(commit));
        }
        if here.len() < 2 {
            return Ok(Ancestry::default());
        }
        let names = || here.iter().map(|commit| commit.as_str());
        // Nothing before what they all have lies between two of them. Wrong dates can only make git list more.
        let args = Vec::from_iter(["merge-base", "--octopus"].into_iter().chain(names()));
        let before_all = match self.output(&args).await? {
            output if is_plain_no(&output) => None,
            output => Some(format!("^{}^@", text(checked(&args, output)?))),
        };
        let args = Vec::from_iter(["rev-list", "--parents"].into_iter().chain(names()).chain(before_all.as_deref()));
        Ancestry::new(&here, &text(self.run(&args).await?))
    }

    pub async fn branch_point(&self, base: &ObjectId, head: &ObjectId) -> Result<Option<ObjectId>, GitError> {
        let args = ["merge-base", base.as_str(), head.as_str()];
        match self.output(&args).await? {
            output if output.status.code() == Some(1) => Ok(None),
            output => text(checked(&args, output)?).try_into().map(Some),
        }
    }

    pub async fn has(&self, commit: &ObjectId) -> Result<bool, GitError> {
        let args = ["cat-file", "-e", commit.as_str()];
        match self.output(&args).await? {
            output if is_plain_no(&output) => Ok(false),
            output => checked(&args, output).map(|_| true),
        }
    }

    /// The newest `limit` steps that the branch itself took up to `to`, and after `from`. Newest first.
    pub async fn line(
        &self,
        from: Option<&ObjectId>,
        to: &ObjectId,
        limit: usize,
    ) -> Result<Vec<CommitRange>, GitError> {
        let range = from.map_or_else(|| to.to_string(), |from| format!("{from}..{to}"));
        let limit = format!("--max-count={limit}");
        ranges(&text(self.run(&["rev-list", "--first-parent", "--parents", &limit, &range]).await?))
    }

    /// The commits up to `tip` with which the branch itself changed `path`, which is in the top directory. Newest first.
    pub async fn changes_to(&self, path: &str, tip: &ObjectId) -> Result<Vec<ObjectId>, GitError> {
        if self.blobs.source.is_some() {
            let args = ["rev-list", "--first-parent", "--no-commit-header", "--format=%T", tip.as_str()];
            let (tops, blobs) = (ids(&text(self.run(&args).await?))?, self.blobs.clone());
            blocking(move || blobs.source.iter().try_for_each(|source| source.fetch(Filter::NoTrees, &tops))).await?;
        }
        ids(&text(self.run(&["rev-list", "--first-parent", tip.as_str(), "--", path]).await?))
    }

    /// The tree that merging `head` into `base` would give.
    pub async fn merge(&self, base: &ObjectId, head: &ObjectId) -> Result<Merged, GitError> {
        let args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base.as_str(), head.as_str()];
        let output = match &self.blobs.source {
            Some(source) => {
                self.fetch_trees_of_merge(base, head).await?;
                finish(Command::from(source.git()).args(args)).await?
            }
            None => self.output(&args).await?,
        };
        let listing = String::from_utf8_lossy(&output.stdout).into_owned();
        let mut fields = listing.split_terminator('\0').map(str::to_owned);
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => Ok(Merged::Clean(tree.try_into()?)),
            (Some(1), Some(_)) => Ok(Merged::Conflict(fields.collect())),
            _ if self.branch_point(base, head).await?.is_none() => Ok(Merged::Conflict(Vec::new())),
            _ => Err(failure(&args, &output)),
        }
    }

    /// Git would ask for each directory by itself. It is left only the files that both sides have changed.
    async fn fetch_trees_of_merge(&self, base: &ObjectId, head: &ObjectId) -> Result<(), GitError> {
        let starts = ids(&text(self.output(&["merge-base", "--all", base.as_str(), head.as_str()]).await?.stdout))?;
        for commit in starts.iter().chain([head, base]) {
            self.tree(commit).await?;
        }
        Ok(())
    }

    /// The values of a trailer in these commits, and in those that `range` adds. One that is not here is passed over.
    pub async fn trailers(
        &self,
        key: &str,
        range: &CommitRange,
        commits: &[&ObjectId],
    ) -> Result<Vec<String>, GitError> {
        let (format, base) = (format!("--format=%(trailers:key={key},valueonly)"), format!("^{}", range.before));
        let mut args = vec!["rev-list", "--no-commit-header", "--ignore-missing", &format, &base, range.after.as_str()];
        args.extend(commits.iter().map(|commit| commit.as_str()));
        Ok(text(self.run(&args).await?).split_whitespace().map(str::to_owned).collect())
    }

    pub async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId, GitError> {
        text(self.run(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await?).try_into()
    }

    /// The files of a commit or tree.
    pub async fn tree(&self, id: &ObjectId) -> Result<Arc<Tree>, GitError> {
        self.tree_within(id, &Allowance::default()).await
    }

    /// The directories that no other tree in use has are charged to `allowance`.
    pub async fn tree_within(&self, id: &ObjectId, allowance: &Allowance) -> Result<Arc<Tree>, GitError> {
        let (dirs, blobs, id, allowance) = (self.dirs.clone(), self.blobs.clone(), id.clone(), allowance.clone());
        blocking(move || Ok(Arc::new(Tree::new(dirs.top(&blobs, &id, &allowance)?, blobs)))).await
    }

    async fn run(&self, args: &[&str]) -> Result<Vec<u8>, GitError> {
        checked(args, self.output(args).await?)
    }

    async fn output(&self, args: &[&str]) -> Result<Output, GitError> {
        finish(Command::from(git(&self.git_dir)).args(args)).await
    }
}

fn ids(listing: &str) -> Result<Vec<ObjectId>, GitError> {
    listing.lines().map(|id| id.to_owned().try_into()).collect()
}

/// git finds a pack by its index, so that comes last.
fn move_packs(from: &Path, to: &Path) -> std::io::Result<()> {
    let mut names =
        std::fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>()?;
    names.sort_by_key(|name| Path::new(name).extension().is_some_and(|ending| ending == "idx"));
    std::fs::create_dir_all(to)?;
    names.iter().try_for_each(|name| std::fs::rename(from.join(name), to.join(name)))
}

/// From lines of a commit and its parents. The very first commit is no step.
fn ranges(listing: &str) -> Result<Vec<CommitRange>, GitError> {
    let mut found = Vec::new();
    for line in listing.lines() {
        let mut commits = line.split_whitespace().map(str::to_owned);
        if let (Some(after), Some(before)) = (commits.next(), commits.next()) {
            found.push(CommitRange { before: before.try_into()?, after: after.try_into()? });
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use super::*;

    /// A bare repository with three commits in a row.
    async fn history(dir: &Path) -> (Repository, Vec<ObjectId>) {
        let repository = Repository::bare(dir).await.unwrap();
        let tree = text(repository.run(&["mktree"]).await.unwrap());
        let mut commits: Vec<ObjectId> = Vec::new();
        for _ in 0..3 {
            let mut args = vec!["-c", "user.name=t", "-c", "user.email=t@example.com", "commit-tree", &tree, "-m", "m"];
            args.extend(commits.last().into_iter().flat_map(|parent| ["-p", parent.as_str()]));
            let commit = text(repository.run(&args).await.unwrap());
            commits.push(commit.try_into().unwrap());
        }
        (repository, commits)
    }

    fn object_file(dir: &Path, id: &ObjectId) -> PathBuf {
        dir.join("objects").join(&id.as_str()[..2]).join(&id.as_str()[2..])
    }

    #[tokio::test]
    async fn a_commit_that_is_not_here_is_no_ancestor() {
        let dir = tempfile::tempdir().unwrap();
        let (repository, commits) = history(dir.path()).await;
        let absent = ObjectId::try_from("a".repeat(40)).unwrap();
        assert!(repository.contains(&commits[2], &commits[0]).await.unwrap());
        assert!(!repository.contains(&commits[0], &commits[2]).await.unwrap());
        assert!(!repository.contains(&commits[2], &absent).await.unwrap());
    }

    #[tokio::test]
    async fn an_ancestry_says_of_each_pair_what_git_does() {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::bare(dir.path()).await.unwrap();
        let (tree, mut random) = (text(repository.run(&["mktree"]).await.unwrap()), fastrand::Rng::with_seed(7));
        // Merges, dates in any order, and a second root.
        let mut commits: Vec<ObjectId> = Vec::new();
        for number in 0..24 {
            let mut command = Command::from(git(dir.path()));
            command.args(["-c", "user.name=t", "-c", "user.email=t@example.com", "commit-tree", &tree, "-m"]);
            command
                .arg(number.to_string())
                .env("GIT_COMMITTER_DATE", format!("{} +0000", random.u32(1 << 30..1 << 31)));
            let recent = &commits[commits.len().saturating_sub(3)..];
            for parent in random.choose_multiple(recent, if number == 20 { 0 } else { 1 + number % 2 }) {
                command.args(["-p", parent.as_str()]);
            }
            commits.push(text(finish(&mut command).await.unwrap().stdout).try_into().unwrap());
        }
        commits.push(ObjectId::try_from("a".repeat(40)).unwrap());
        for asked in [&commits[..4], &commits[10..17], &commits[18..]] {
            let ancestry = repository.ancestry(asked.iter().collect()).await.unwrap();
            for (one, other) in asked.iter().flat_map(|one| asked.iter().map(move |other| (one, other))) {
                assert_eq!(ancestry.contains(one, other), repository.contains(one, other).await.unwrap());
            }
        }
    }

    /// A tree with these lines of `git mktree`.
    fn make_tree(dir: &Path, lines: &str) -> ObjectId {
        let mut git =
            git(dir).args(["mktree", "--missing"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        std::io::Write::write_all(&mut git.stdin.take().unwrap(), lines.as_bytes()).unwrap();
        text(git.wait_with_output().unwrap().stdout).try_into().unwrap()
    }

    #[tokio::test]
    async fn only_the_directories_that_no_other_tree_has_are_read() {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::bare(dir.path()).await.unwrap();
        let files: String = (0..1000).map(|number| format!("100644 blob {}\t{number}\n", "a".repeat(40))).collect();
        let large = make_tree(dir.path(), &files);
        let mut used = Vec::new();
        for name in ["one", "two"] {
            let (top, allowance) = (format!("040000 tree {large}\t{name}\n"), Allowance::new(usize::MAX, || false));
            repository.tree_within(&make_tree(dir.path(), &top), &allowance).await.unwrap();
            used.push(allowance.used());
        }
        assert!(used[0] > 100 * used[1], "{used:?}");
    }

    #[tokio::test]
    async fn a_tree_that_repeats_itself_is_read_at_once_and_weighs_what_it_would_unfold_to() {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::bare(dir.path()).await.unwrap();
        let mut id = make_tree(dir.path(), &format!("100644 blob {}\tmain.crn\n", "a".repeat(40)));
        for _ in 0..12 {
            id = make_tree(dir.path(), &(0..10).map(|name| format!("040000 tree {id}\t{name}\n")).collect::<String>());
        }
        let tree = repository.tree_within(&id, &Allowance::new(1 << 20, || false)).await.unwrap();
        assert!(tree.weight() > 10_usize.pow(12));
    }

    #[tokio::test]
    async fn a_missing_directory_is_an_error_and_not_an_empty_one() {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::bare(dir.path()).await.unwrap();
        let top = make_tree(dir.path(), &format!("040000 tree {}\tapp\n", "a".repeat(40)));
        assert!(matches!(repository.tree(&top).await, Err(GitError::Damaged(id)) if id.as_str() == "a".repeat(40)));
    }

    #[tokio::test]
    async fn a_damaged_repository_is_an_error_and_not_an_answer() {
        let damages: [fn(&Path, &[ObjectId]); 4] = [
            |dir, _| std::fs::remove_file(dir.join("HEAD")).unwrap(),
            |dir, commits| std::fs::remove_file(object_file(dir, &commits[1])).unwrap(),
            |dir, commits| garble(&object_file(dir, &commits[1])),
            |dir, commits| garble(&object_file(dir, &commits[0])),
        ];
        fn garble(file: &Path) {
            std::fs::remove_file(file).unwrap();
            std::fs::write(file, "no object").unwrap();
        }
        for (case, damage) in damages.iter().enumerate() {
            let dir = tempfile::tempdir().unwrap();
            let (repository, commits) = history(dir.path()).await;
            damage(dir.path(), &commits);
            assert!(repository.contains(&commits[2], &commits[0]).await.is_err(), "case {case}");
        }
    }
}
