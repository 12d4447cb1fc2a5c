//! Why a stack stands as it does, and what lets it go on.

use carina_core::apply::{Operation, Outcome};
use carina_core::backend::StateLocation;
use carina_core::state::LockInfo;
use jiff::Timestamp;

use super::blocking::moment;
use super::conflict::conflict_text;
use super::findings::accept_command;
use super::section::problem_text;
use super::sentence::{Sentence, Subject};
use super::text::count;
use crate::finding::Level;
use crate::forge::RepoName;
use crate::gate::{Blocker, Hold};
use crate::problem::Problem;
use crate::records::{ApplyState, DriftNote, PendingApply, TaskRecord, Trigger};
use crate::repo::StackPath;
use crate::status::{StackOverview, Status};

/// Of one change's failures, or of its findings.
const MOST_CAUSES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub why: Vec<Sentence>,
    /// What a person can do about it.
    pub next: Option<Sentence>,
    /// The command that `next` has.
    pub command: Option<String>,
    /// Where a person acts, or can read more.
    pub place: Option<Subject>,
    pub since: Option<Timestamp>,
}

/// The worst first. `repo` is the stack's own, if that is known.
pub fn reasons(stack: &StackOverview, repo: Option<&RepoName>) -> Vec<Reason> {
    let wording = Wording { stack, repo };
    let mut reasons = Vec::from_iter(stack.unreadable.iter().map(|error| unreadable(error)));
    let is_applying = stack.status() == Status::Applying;
    let mut pending = Vec::from_iter(stack.pending.iter().filter(|one| !is_applying || one.is_queued()));
    pending.sort_by_key(|one| !matches!(one.state, ApplyState::Failed { .. }));
    reasons.extend(pending.into_iter().map(|one| wording.pending(one)));
    reasons.extend(stack.hold.as_ref().map(|hold| wording.hold(hold)));
    reasons.extend(stack.drift.as_ref().map(drift));
    reasons.extend(stack.lock.as_ref().map(|lock| wording.lock(lock)));
    if stack.status() == Status::NeverApplied {
        reasons.push(wording.never_applied());
    }
    reasons
}

pub fn verb(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "create",
        Operation::Update => "update",
        Operation::Delete => "delete",
        Operation::Read => "read",
        Operation::Wait => "wait for",
    }
}

impl Reason {
    fn new(why: Vec<Sentence>) -> Self {
        Self { why, next: None, command: None, place: None, since: None }
    }

    /// `before` ends in "comment ".
    fn comment(self, before: &str, command: String, place: Subject) -> Self {
        let next = Sentence::of(before).code(&command).words(" on ").link(place.clone()).words(".");
        Self { next: Some(next), command: Some(command), place: Some(place), ..self }
    }

    /// [`Reason::comment`] for a command that must reach no other stack. If it would, no program is given it to post.
    fn comment_for(self, before: &str, (verb, path, flag): (&str, &StackPath, &str), place: Subject) -> Self {
        match name_of(path) {
            Some(name) => self.comment(before, format!("{verb} {name}{flag}"), place),
            None => {
                let reason = self.comment(before, format!("{verb}{flag}"), place);
                let warning = " No command can name this directory, so that goes for every stack there.";
                Self { next: reason.next.map(|next| next.words(warning)), command: None, ..reason }
            }
        }
    }

    fn next(self, next: Sentence) -> Self {
        Self { next: Some(next), ..self }
    }
}

fn unreadable(error: &str) -> Reason {
    Reason::new(vec![Sentence::of("How it stands cannot be read: ").quote(error)])
}

fn drift(note: &DriftNote) -> Reason {
    let names = Vec::from_iter(note.resources.iter().map(|address| &address.name));
    let why = Sentence::of("Changed in AWS since the last apply: ").codes(&names).words(".");
    let Some(issue) = note.issue else {
        let next = Sentence::of("Issues are disabled, so run ").code("carina-bot drift").words(" for the values.");
        return Reason { since: Some(note.since), ..Reason::new(vec![why]).next(next) };
    };
    let (place, command) = (Subject::Issue(issue), "/carina apply");
    if note.is_plan_only {
        let next = Sentence::default().link(place.clone()).words(" has the values. Under ").code("plan_only");
        let next = Some(next.words(" the bot undoes nothing."));
        return Reason { next, place: Some(place), since: Some(note.since), ..Reason::new(vec![why]) };
    }
    let next = Sentence::of("Comment ").code(command).words(" on ").link(place.clone()).words(" to undo that, or ");
    Reason {
        why: vec![why],
        next: Some(next.code("/carina keep").words(" to write it into the files.")),
        command: Some(command.to_owned()),
        place: Some(place),
        since: Some(note.since),
    }
}

struct Wording<'a> {
    stack: &'a StackOverview,
    repo: Option<&'a RepoName>,
}

impl Wording<'_> {
    fn pending(&self, pending: &PendingApply) -> Reason {
        let place = match &pending.trigger {
            Trigger::Merge(pull) | Trigger::BeforeMerge(pull) => Subject::Pull(None, *pull),
            Trigger::Push(commit) => Subject::Commit(commit.clone()),
            Trigger::Drift(issue) => Subject::Issue(*issue),
        };
        let start = match &pending.trigger {
            Trigger::Merge(_) => "The merge of ",
            Trigger::Push(_) => "The direct push of ",
            Trigger::BeforeMerge(_) | Trigger::Drift(_) => "The command on ",
        };
        let about = Sentence::of(start).link(place.clone());
        let reason = |why| Reason { place: Some(place.clone()), since: Some(pending.created_at), ..Reason::new(why) };
        match &pending.state {
            ApplyState::Queued | ApplyState::Applied { .. } | ApplyState::Dropped { .. } => {
                reason(vec![about.words(" is being applied, or is next.")])
            }
            ApplyState::Failed { problems, .. } => {
                let why =
                    [about.words(" has failed.")].into_iter().chain(failures(&pending.work.tasks, problems)).collect();
                confirm(reason(why), pending, &place, "Put the cause right, then ", "")
            }
            ApplyState::Blocked { blockers, .. } => {
                let causes = blockers.iter().flat_map(|blocker| self.blocker(pending, blocker));
                self.unblock(reason([about.words(" waits.")].into_iter().chain(causes).collect()), pending, &place)
            }
            ApplyState::PutOff { deletes, waits_for, kept_by, .. } => {
                let names = Vec::from_iter(deletes.iter().map(|address| &address.name));
                let users = [waits_for.as_slice(), kept_by].concat();
                let why = about.words(" is applied but for deleting ").codes(&names);
                let reason = reason(vec![why.words(", which is still used by ").codes(&users).words(".")]);
                if kept_by.is_empty() {
                    reason.next(Sentence::of("It goes on by itself once they have let go."))
                } else {
                    reason.next(Sentence::of("Merge a change to ").codes(kept_by).words(" that lets go."))
                }
            }
        }
    }

    fn blocker(&self, pending: &PendingApply, blocker: &Blocker) -> Vec<Sentence> {
        vec![match blocker {
            Blocker::Differs(_) if pending.authorizations.is_empty() => Sentence::of("No plan of it was reviewed."),
            Blocker::Differs(_) => Sentence::of("The plan is no longer the one that was reviewed."),
            Blocker::NeedsAllowDestroy(addresses) => Sentence::of("It destroys ").codes(addresses).words("."),
            Blocker::NeedsApprovals { missing } => {
                Sentence::of(&format!("It needs {}.", count(missing, "more approval")))
            }
            Blocker::NeedsApplier(appliers) => Sentence::of("Only ").codes(appliers).words(" may apply it."),
            Blocker::Held(hold) if self.lasts(hold) => self.holder(hold).words(" holds the stack."),
            Blocker::Held(hold) => self.holder(hold).words(" held the stack, and no longer does."),
            Blocker::Follows(first) => Sentence::default().code(first).words(" goes first, and was not applied."),
            Blocker::After(first) => Sentence::of("It goes after ").codes(first).words(", where a change waits."),
            Blocker::Manual => Sentence::of("The stack is set to ").code("manual").words(", so no merge applies it."),
            Blocker::Frozen(period) => Sentence::of(&format!("The stack is frozen until {}.", moment(period.until))),
            Blocker::Conflict(conflict) => Sentence::default().quote(&conflict_text(&pending.path, conflict)),
            Blocker::Findings(findings) => {
                let finding = |one: &crate::finding::Finding| {
                    let level = if one.level == Level::Deny { " denies it: " } else { " must be accepted: " };
                    Sentence::default().code(&one.id).words(level).quote(&one.message)
                };
                return with_rest(findings.iter().map(finding).collect());
            }
        }]
    }

    /// What no command can lift comes first, since a command would only be refused.
    fn unblock(&self, reason: Reason, pending: &PendingApply, place: &Subject) -> Reason {
        let blockers = pending.state.blockers();
        let has = |is_it: fn(&Blocker) -> bool| blockers.iter().any(is_it);
        let findings =
            blockers.iter().flat_map(|one| if let Blocker::Findings(found) = one { &found[..] } else { &[] });
        let findings = Vec::from_iter(findings);
        let flag = if has(|one| matches!(one, Blocker::NeedsAllowDestroy(_))) { " --allow-destroy" } else { "" };
        let needs_a_word = |one: &Blocker| !one.lifts_by_itself() && *one != Blocker::Manual;
        if blockers.iter().any(|one| matches!(one, Blocker::Held(hold) if self.lasts(hold))) {
            reason.next(Sentence::of("It is applied with the holder's merge."))
        } else if findings.iter().any(|finding| finding.level == Level::Deny) {
            reason.next(Sentence::of("Merge a change that puts it right."))
        } else if has(|one| matches!(one, Blocker::Conflict(_))) {
            confirm(reason, pending, place, "Put the conflict right, then ", flag)
        } else if let Some(finding) = findings.first() {
            match place {
                Subject::Pull(..) => reason.comment("Comment ", accept_command(finding), place.clone()),
                _ => reason.next(
                    Sentence::of("Open a pull request, comment ")
                        .code(self.plan_command())
                        .words(" there, and accept it."),
                ),
            }
        } else if has(needs_a_word) || !has(Blocker::lifts_by_itself) {
            confirm(reason, pending, place, "Read the plan, then ", flag)
        } else if has(|one| *one == Blocker::Manual) {
            let first =
                if has(Blocker::awaits_turn) { "Once what goes first is applied, " } else { "Once the freeze ends, " };
            confirm(reason, pending, place, first, flag)
        } else if has(Blocker::awaits_turn) {
            reason.next(Sentence::of("Its turn comes by itself once what goes first is applied."))
        } else {
            let next = Sentence::of("Its turn comes by itself when the freeze ends, or sooner with ");
            reason.next(next.code("--override-freeze").words("."))
        }
    }

    /// `/carina unlock` ends a hold and leaves what it has blocked as it is.
    fn lasts(&self, hold: &Hold) -> bool {
        self.stack.hold.as_ref().is_some_and(|now| now.is_by(&hold.repo, hold.pull))
    }

    fn hold(&self, hold: &Hold) -> Reason {
        let (path, place) = (&self.stack.path, self.held_by(hold));
        if let Some(tasks) = &self.stack.holders_failure {
            let why = self.holder(hold).words(" has failed to apply before its merge, and holds the stack.");
            let reason = Reason::new([why].into_iter().chain(failures(tasks, &[])).collect());
            return reason.comment_for("Put the cause right, then comment ", ("/carina apply", path, ""), place);
        }
        let why = self.holder(hold).words(" was applied before its merge, so no other change is applied here.");
        Reason::new(vec![why]).comment_for("Merge it, or comment ", ("/carina unlock", path, ""), place)
    }

    fn holder(&self, hold: &Hold) -> Sentence {
        Sentence::default().link(self.held_by(hold))
    }

    fn held_by(&self, hold: &Hold) -> Subject {
        let is_own = self.repo.is_some_and(|repo| repo.is_same(&hold.repo));
        Subject::Pull(Some(hold.repo.clone()).filter(|_| !is_own), hold.pull)
    }

    fn lock(&self, lock: &LockInfo) -> Reason {
        let why = Sentence::default().code(&lock.who).words(" has the state locked, for ").code(&lock.operation);
        let next = Sentence::of(&format!("Unless it is renewed, the lock ends on {}.", moment(lock.expires)));
        let reason = Reason::new(vec![why.words(".")]);
        // Whoever can write the lock chooses its ID, and this command is for a shell.
        if !is_plain(&lock.id) || !is_plain(self.stack.path.as_str()) {
            return reason.next(next);
        }
        let command = format!("carina-bot force-unlock {} {}", lock.id, self.stack.path);
        let next = next.words(" If that run is dead, ").code(&command).words(" ends it now.");
        Reason { command: Some(command), ..reason.next(next) }
    }

    fn never_applied(&self) -> Reason {
        if let Some(StateLocation::Local { .. }) = self.stack.location {
            let why = Sentence::of("Its state is a local file, so the bot never applies it.");
            return Reason::new(vec![why]).next(Sentence::of("Give it a ").code("backend s3").words(" block."));
        }
        let next = Sentence::of("Unless ").code("plan_only").words(" is on, merge a change to it, ");
        let next = next.words("or a pull request on which you have commented ").code(self.plan_command());
        Reason::new(vec![Sentence::of("The bot has not applied it yet.")]).next(next.words("."))
    }

    fn plan_command(&self) -> String {
        name_of(&self.stack.path).map_or("/carina plan".to_owned(), |name| format!("/carina plan {name}"))
    }
}

/// A command on a pull request knows the stack by the directory that it had there, which may since have moved.
fn confirm(reason: Reason, pending: &PendingApply, place: &Subject, first: &str, flag: &str) -> Reason {
    if let Subject::Commit(_) = place {
        let next = Sentence::of(first).words("confirm it as the ").code("carina/apply").words(" check on ");
        return reason.next(next.link(place.clone()).words(" says."));
    }
    reason.comment_for(&format!("{first}comment "), ("/carina apply", &pending.path, flag), place.clone())
}

/// The stack's name in a comment's command, which is split at spaces and takes a leading dash for an option.
fn name_of(path: &StackPath) -> Option<String> {
    let is_one_word = path.as_str().chars().all(|c| c.is_alphanumeric() || c.is_ascii_graphic() && c != '`');
    is_one_word.then(|| format!("{}{path}", if path.as_str().starts_with('-') { "./" } else { "" }))
}

fn is_plain(word: &str) -> bool {
    !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c))
}

fn failures(tasks: &[TaskRecord], problems: &[Problem]) -> Vec<Sentence> {
    let of_tasks = tasks.iter().filter_map(|record| {
        let (Outcome::Failed { error, .. } | Outcome::Unsettled { detail: error }) = &record.outcome else {
            return None;
        };
        let could_not = Sentence::of(&format!("Could not {} ", verb(record.task.operation)));
        Some(could_not.code(&record.task.address).words(": ").quote(error))
    });
    let of_problems = problems.iter().map(|problem| Sentence::default().quote(&problem_text(problem)));
    with_rest(of_tasks.chain(of_problems).collect())
}

fn with_rest(mut causes: Vec<Sentence>) -> Vec<Sentence> {
    if causes.len() > MOST_CAUSES {
        let rest = causes.split_off(MOST_CAUSES).len();
        causes.push(Sentence::of(&format!("And {rest} more.")));
    }
    causes
}
