//! Posts outcomes. They are recorded first, so one that GitHub did not take is posted by a later job.

use std::collections::BTreeMap;

use super::posting::{APPLY_CHECK, final_comment};
use super::turn::{Filed, Turn};
use super::{CheckSubject, Door, Happening};
use crate::forge::{ForgeError, PullNumber};
use crate::records::{Reply, Run, Showing, Shown, Subject};
use crate::render::{CommentKey, ResultPage, Size};
use crate::repo::ObjectId;

impl Turn<'_> {
    pub async fn report(&self, runs: Vec<Filed<Run>>) -> anyhow::Result<()> {
        // A pull request has a comment for each reply, and a commit has one check.
        let mut pages: BTreeMap<(Subject, Option<Reply>), Vec<Filed<Run>>> = BTreeMap::new();
        for filed in runs {
            let Run { subject, reply, .. } = &filed.record;
            pages.entry((subject.clone(), subject.pull().map(|_| reply.clone()))).or_default().push(filed);
        }
        let mut first_failure = Ok(());
        for filed in pages.into_values() {
            if filed.iter().all(|one| !one.record.is_due()) && filed.iter().any(|one| !one.record.reported) {
                first_failure = first_failure.and(self.report_page(&filed).await);
            }
        }
        first_failure
    }

    async fn report_page(&self, filed: &[Filed<Run>]) -> anyhow::Result<()> {
        let runs: Vec<_> = filed.iter().map(|filed| filed.record.clone()).collect();
        let page = ResultPage { runs: &runs, repo_url: self.forge.web_url(), has_buttons: self.door == Door::Service };
        self.note_result(&page);
        let shown = match &runs[0].subject {
            Subject::Merge(pull) | Subject::Early(pull) => self.comment_result(*pull, &page).await?,
            Subject::Push(commit) => self.check_result(commit, &page).await?,
        };
        for Filed { shelf, record } in filed {
            if !record.work.steps.is_empty() || record.subject.is_early() {
                for pull in shelf.proposers(self.repo, std::slice::from_ref(&record.location)).await? {
                    self.follow_with(Happening::PlanOutdated { pull });
                }
            }
            let note_shown = |run: Option<Run>| {
                let mut run = run?;
                // A command may have made it due again meanwhile.
                let Some(outcome) = run.outcome.as_mut().filter(|_| run.reply == record.reply) else {
                    return Some(run);
                };
                (outcome.shown, run.reported) = (Some(shown.clone()), true);
                (!run.is_over()).then_some(run)
            };
            shelf.update_run(self.repo, &record.subject, &record.location, note_shown).await?;
        }
        Ok(())
    }

    async fn comment_result(&self, pull: PullNumber, page: &ResultPage<'_>) -> Result<Shown, ForgeError> {
        let mut key = CommentKey::from(&page.runs[0].reply);
        let comments = self.forge.comments(pull).await?;
        if let Some(posted) = final_comment(&comments, &key) {
            if page.is_told_by(&key, posted) {
                return Ok(Shown::Comment(Showing { last_comment: Some(posted.id), at: posted.updated_at }));
            }
            // These runs were filed late, and that comment has the result of others.
            key = CommentKey::Along(uuid::Uuid::new_v4());
        }
        let comment = self.put_comment(pull, &comments, &key, &page.comment(&key)).await?;
        let last_comment = comments.iter().chain([&comment]).map(|one| one.id).max();
        Ok(Shown::Comment(Showing { last_comment, at: comment.updated_at }))
    }

    async fn check_result(&self, commit: &ObjectId, page: &ResultPage<'_>) -> Result<Shown, ForgeError> {
        let token = self.offer_token();
        let check = self.start_check(APPLY_CHECK, commit, &CheckSubject::Apply { offer: token.clone() }).await?;
        self.finish_check(check, &page.check()).await?;
        Ok(Shown::Check { token })
    }

    /// Names what this job has offered.
    pub fn offer_token(&self) -> String {
        self.id.simple().to_string()
    }

    fn note_result(&self, page: &ResultPage<'_>) {
        let mut handled = self.handled();
        handled.summary.push_str(&page.body(Size::Comment));
        handled.summary.push('\n');
        for run in page.runs {
            handled.endings.retain(|(path, _)| *path != run.path);
            handled.endings.extend(run.outcome.as_ref().map(|outcome| (run.path.clone(), outcome.ending)));
        }
        handled.conclusion = handled.endings.iter().map(|(_, ending)| *ending).max().map(Into::into);
    }
}
