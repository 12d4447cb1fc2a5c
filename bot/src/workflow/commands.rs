//! Answers commands. Each ends in one comment, which also marks it as done.

use std::collections::BTreeSet;

use carina_core::plan::ReplaceRequest;

use super::authority::Rules;
use super::planning::{Posted, Request};
use super::posting::final_comment;
use super::turn::{Turn, location_of};
use super::{Command, Happening, Mistake, Origin};
use crate::forge::{Comment, Conclusion, Login, PullNumber, PullRequest, PullState};
use crate::render::{CommentKey, Content, Notice, PlanStamp, Refusal};
use crate::repo::{ObjectId, StackPath};
use crate::review::Access;

/// The words after `/carina apply`, or the inputs of a confirmation.
pub(super) struct ApplyWish<'a> {
    pub by: &'a Login,
    pub stacks: &'a [String],
    pub allow_destroy: bool,
}

/// `None` when an apply's result is the answer.
pub(super) type Answer = Option<Notice>;

pub(super) fn refused(reason: Refusal) -> Answer {
    Some(Notice::Refused { reasons: vec![reason] })
}

impl Turn<'_> {
    pub async fn commented(&self, origin: &Origin, request: &Result<Command, Mistake>) -> anyhow::Result<()> {
        if let Err(error) = self.forge.acknowledge(origin.comment).await {
            tracing::info!("the command got no reaction: {error}");
        }
        match request {
            Ok(command) => self.follow_with(Happening::Commanded { origin: origin.clone(), command: command.clone() }),
            Err(mistake) => self.answer(origin, &Notice::Mistake { mistake: mistake.clone() }).await?,
        }
        Ok(())
    }

    pub async fn commanded(&self, origin: &Origin, command: &Command) -> anyhow::Result<()> {
        let key = CommentKey::Answer(origin.comment);
        let comments = self.forge.comments(origin.pull).await?;
        if final_comment(&comments, &key).is_some() {
            return Ok(());
        }
        match self.obey(origin, command, &comments).await {
            Ok(Some(notice)) => self.answer(origin, &notice).await,
            Ok(None) => Ok(()),
            Err(error) => {
                self.tell_trouble(origin.pull, &key, &error).await;
                Err(error)
            }
        }
    }

    async fn obey(&self, origin: &Origin, command: &Command, comments: &[Comment]) -> anyhow::Result<Answer> {
        if *command != Command::Help && !self.forge.may_write(&origin.by).await? {
            return Ok(refused(Refusal::NoWriteAccess { who: origin.by.clone() }));
        }
        let pull = self.forge.pull_request(origin.pull).await?;
        match (command, &pull.state) {
            (Command::Help, _) => Ok(Some(Notice::Help)),
            (Command::Unlock { stacks }, _) => self.unlock(&pull, &origin.by, stacks).await,
            (_, PullState::Closed) => Ok(refused(Refusal::Closed)),
            (Command::Plan { .. }, PullState::Merged(_)) => Ok(refused(Refusal::Merged)),
            (Command::Plan { stacks, replace }, PullState::Open) => {
                self.plan_on_request(pull, origin, stacks, replace, comments).await
            }
            (Command::Apply { stacks, allow_destroy }, _) => {
                let wish = ApplyWish { by: &origin.by, stacks, allow_destroy: *allow_destroy };
                self.apply_on_request(pull, origin, &wish).await
            }
        }
    }

    pub async fn is_answered(&self, origin: &Origin) -> anyhow::Result<bool> {
        Ok(final_comment(&self.forge.comments(origin.pull).await?, &CommentKey::Answer(origin.comment)).is_some())
    }

    async fn answer(&self, origin: &Origin, notice: &Notice) -> anyhow::Result<()> {
        self.note_answer(notice);
        let key = CommentKey::Answer(origin.comment);
        Ok(self.put_unless_final(origin.pull, &key, &notice.comment(&key)).await?)
    }

    pub fn note_answer(&self, notice: &Notice) {
        let mut handled = self.handled();
        handled.summary.insert_str(0, &format!("{}\n", notice.body()));
        let is_refusal = matches!(notice, Notice::Refused { .. } | Notice::Mistake { .. });
        handled.conclusion =
            if is_refusal { Some(Conclusion::Failure) } else { handled.conclusion.or(Some(Conclusion::Success)) };
    }

    pub async fn rerun(&self, number: PullNumber, head: &ObjectId, by: &Login) -> anyhow::Result<()> {
        let pull = self.forge.pull_request(number).await?;
        if pull.state == PullState::Open {
            let is_asked_for = pull.head == *head && self.forge.may_write(by).await?;
            self.plan(pull, is_asked_for.then(Request::default).as_ref()).await?;
        }
        Ok(())
    }

    async fn plan_on_request(
        &self,
        pull: PullRequest,
        origin: &Origin,
        stacks: &[String],
        replace: &[String],
        comments: &[Comment],
    ) -> anyhow::Result<Answer> {
        if !replace.is_empty() && stacks.len() != 1 {
            return Ok(refused(Refusal::ReplaceNeedsOneStack));
        }
        // Only a preview that was there before the command shows which commit its author meant.
        let vouched_for = PlanStamp::among(comments).is_some_and(|stamp| match stamp.content {
            Content::Preview { last_comment } => stamp.head == pull.head && last_comment < Some(origin.comment),
            Content::Plan { .. } | Content::Notice => false,
        });
        let mut request = Request { vouched_for, ..Request::default() };
        let change = self.change(pull.clone(), Some(&request)).await?;
        if let Ok(head) = &change.head {
            if change.access == Access::Offline {
                self.plan(pull, Some(&Request { always_comments: true, ..request })).await?;
                return Ok(refused(Refusal::PushedSince));
            }
            let known = change.base.stacks.keys().chain(head.stacks.keys()).cloned().collect();
            let replace = replace.iter().map(|name| ReplaceRequest { address: name.clone(), identifier: None });
            match named(stacks, &known) {
                Ok(paths) => request.stacks = paths.into_iter().map(|path| (path, replace.clone().collect())).collect(),
                Err(refusal) => return Ok(refused(refusal)),
            }
        }
        let head = pull.head.clone();
        Ok(Some(match self.plan(pull, Some(&request)).await? {
            _ if change.head.is_err() => Notice::Refused { reasons: vec![Refusal::Conflict] },
            Posted::Comment(url) => Notice::Planned { head, url },
            Posted::Nothing => Notice::NoStackAffected,
            Posted::Superseded => Notice::Superseded,
        }))
    }

    /// With no stack named, it releases only the pull request's own holds.
    async fn unlock(&self, pull: &PullRequest, by: &Login, names: &[String]) -> anyhow::Result<Answer> {
        let trunk = self.trunk(&[&pull.head]).await?;
        if let Some(error) = &trunk.settings_error {
            return Ok(refused(Refusal::BadSettings { error: error.clone() }));
        }
        let tip = self.survey(&trunk, &trunk.tip, Access::Full).await?;
        let branch = if pull.from_fork { tip.clone() } else { self.survey(&trunk, &pull.head, Access::Full).await? };
        let mut candidates = Vec::new();
        if names.is_empty() {
            let proposals = self.proposals(&self.shelves(&[&tip, &branch]).await?, pull.number).await;
            candidates
                .extend(proposals.into_iter().map(|filed| (filed.record.path, filed.record.location, filed.shelf)));
        }
        let paths = match named(names, &tip.stacks.keys().chain(branch.stacks.keys()).cloned().collect()) {
            Ok(paths) => paths,
            Err(refusal) => return Ok(refused(refusal)),
        };
        for path in paths {
            if let Some(carina_lang::BackendConfig::S3(state)) = tip.backend(&path).or(branch.backend(&path)) {
                candidates.push((path, location_of(state), self.shelf(state).await?));
            }
        }

        let mut held = Vec::new();
        for (stack, location, shelf) in candidates {
            let hold = shelf.ledger(&location).await?.hold;
            if hold.is_some_and(|hold| !names.is_empty() || hold.is_by(self.repo, pull.number)) {
                let rules = Rules::of([&trunk.settings], &location);
                if let Some(appliers) = self.unmet_appliers(&rules, &BTreeSet::from([by.clone()])).await? {
                    return Ok(refused(Refusal::NotAnApplier { stack, appliers }));
                }
                held.push((stack, location, shelf));
            }
        }
        let mut stacks = Vec::new();
        for (stack, location, shelf) in held {
            shelf.update_ledger(&location, |ledger| ledger.hold = None).await?;
            for pull in shelf.proposers(self.repo, &[location]).await? {
                self.follow_with(Happening::PlanOutdated { pull });
            }
            stacks.push(stack);
        }
        Ok(if stacks.is_empty() { refused(Refusal::NothingHeld) } else { Some(Notice::Unlocked { stacks }) })
    }
}

/// The stacks that `names` mean: each is a directory, or the end of exactly one.
pub(super) fn named(names: &[String], known: &BTreeSet<StackPath>) -> Result<BTreeSet<StackPath>, Refusal> {
    let find = |name: &String| {
        let wanted = name.trim_start_matches("./").trim_matches('/');
        if let Some(exact) = known.iter().find(|path| path.as_str() == wanted) {
            return Ok(exact.clone());
        }
        let ending = format!("/{}", wanted.to_lowercase());
        let ends_so = |path: &&StackPath| format!("/{}", path.as_str().to_lowercase()).ends_with(&ending);
        match known.iter().filter(ends_so).cloned().collect::<Vec<_>>() {
            alike if alike.len() == 1 => Ok(alike[0].clone()),
            alike if alike.is_empty() => {
                Err(Refusal::UnknownStack { name: name.clone(), known: Vec::from_iter(known.clone()) })
            }
            alike => Err(Refusal::UnknownStack { name: name.clone(), known: alike }),
        }
    };
    names.iter().map(find).collect()
}
