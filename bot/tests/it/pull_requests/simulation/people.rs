//! What people do on GitHub and in the console. Each consent is told to the judge, with the pages that it rests on.

use std::collections::BTreeSet;

use carina_bot::workflow::APPLY_CHECK;
use carina_testkit::github::{Edits, MergeStyle, Pull};

use super::files::{Change, Item, Repository, Stack};
use super::focus::Deed;
use super::judge::{Judge, Page};
use crate::pull_requests::world::World;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Open,
    Merged,
    Closed,
}

struct Proposal {
    pull: Pull,
    change: Change,
    status: Status,
    /// Those that it edits, or asks to have planned.
    stacks: BTreeSet<Stack>,
    /// Those in which its merge wrote a file.
    written: Vec<Stack>,
    /// The plan comment as it was at each approval.
    approved: Vec<Page>,
    was_applied_early: bool,
    replaces: bool,
}

#[derive(Default)]
pub struct People {
    proposals: Vec<Proposal>,
    pushes: Vec<String>,
    merge_commits: Vec<String>,
    drifted: BTreeSet<Stack>,
    /// What has landed, oldest first.
    landed: Vec<Item>,
}

impl People {
    /// Gives a new pull request whose check has to fail, if that is what they made.
    pub fn act(
        &mut self,
        world: &World,
        repository: &mut Repository,
        judge: &mut Judge,
        random: &mut fastrand::Rng,
    ) -> Option<Pull> {
        let [open, merged] = [Status::Open, Status::Merged].map(|status| {
            let newest = (0..self.proposals.len()).rev().filter(|at| self.proposals[*at].status == status).take(2);
            random.choice(Vec::from_iter(newest))
        });
        let is_possible = |deed: &Deed| match deed {
            Deed::Propose | Deed::Push | Deed::Drift => true,
            Deed::Confirm => merged.is_some(),
            Deed::AskToReplace => open.is_some_and(|at| !self.proposals[at].replaces),
            _ => open.is_some(),
        };
        match (random.choice(Vec::from_iter(repository.focus.deeds().into_iter().filter(is_possible)))?, open, merged) {
            (Deed::Merge, Some(at), _) => self.merge(at, repository, judge, random),
            (Deed::AskToReplace, Some(at), _) => self.proposals[at].ask_to_replace(repository, judge, random),
            (Deed::ApplyEarly, Some(at), _) => self.proposals[at].apply_early(judge),
            (Deed::Approve, Some(at), _) => self.proposals[at].approve(),
            (Deed::Amend, Some(at), _) => {
                let proposal = &mut self.proposals[at];
                proposal.change = repository.edit(proposal.change.item.clone(), random);
                println!("#{} gets {:?}", proposal.pull.number, proposal.change);
                proposal.stacks.extend(proposal.change.version.keys());
                proposal.pull.push(&proposal.change.added_to(Edits::new(), &repository.stacks));
            }
            (Deed::Confirm, _, Some(at)) => {
                self.confirm(world, &format!("merge-{}", self.proposals[at].pull.number), "admin", judge)
            }
            (Deed::Drift, ..) => {
                // Undoing the bot's last update brings back a plan that was once reviewed.
                let edit = || (format!("twin_{}", repository.stacks[0]), "edited".to_owned());
                let (name, value) = judge.overwritten.clone().unwrap_or_else(edit);
                println!("{name} drifts to {value}");
                world.drift(&name, &value);
                self.drifted.extend(repository.stacks.iter().find(|stack| name.ends_with(*stack)));
            }
            (Deed::Push, ..) => {
                let change = self.think_up(repository, random)?;
                println!("push of {change:?}");
                self.push(world, &change.added_to(Edits::new(), &repository.stacks));
                repository.land(&change);
                self.landed.push(change.item);
            }
            _ => return self.propose(world, repository, judge, random),
        }
        None
    }

    /// Often about what was last changed, since that is where old authorizations lie about.
    fn think_up(&self, repository: &mut Repository, random: &mut fastrand::Rng) -> Option<Change> {
        let is_free =
            |item: &Item| !self.proposals.iter().any(|one| one.status == Status::Open && one.change.item == *item);
        let recent = self.landed.iter().rev().take(2).filter(|item| is_free(item)).cloned();
        let change = match (random.choice(Vec::from_iter(recent)), random.u8(..6)) {
            (Some(item), 0 | 1) => repository.revert(item),
            (Some(item), 2) => repository.edit(item, random),
            _ => {
                let item = random.choice(Vec::from_iter(repository.items().into_iter().filter(is_free)))?;
                repository.edit(item, random)
            }
        };
        (change.version != repository.current(&change.item)).then_some(change)
    }

    fn propose(
        &mut self,
        world: &World,
        repository: &mut Repository,
        judge: &Judge,
        random: &mut fastrand::Rng,
    ) -> Option<Pull> {
        let change = self.think_up(repository, random)?;
        let pull = world.repo.open("writer", &change.added_to(Edits::new(), &repository.stacks));
        println!("#{} proposes {change:?}", pull.number);
        let is_untouched =
            !self.landed.contains(&change.item) && self.proposals.iter().all(|other| other.change.item != change.item);
        let is_wrong = is_untouched && change.wrongs.is_some_and(|owner| judge.holders(&change.item.name()) == [owner]);
        let stacks = change.version.keys().chain(repository.current(&change.item).keys()).copied().collect();
        let (status, approved) = (Status::Open, Vec::new());
        self.proposals.push(Proposal {
            pull: pull.clone(),
            change,
            status,
            stacks,
            written: Vec::new(),
            approved,
            was_applied_early: false,
            replaces: false,
        });
        is_wrong.then_some(pull)
    }

    /// Whatever the check says, as an administrator can.
    fn merge(&mut self, at: usize, repository: &mut Repository, judge: &mut Judge, random: &mut fastrand::Rng) {
        let proposal = &mut self.proposals[at];
        println!("#{} is merged", proposal.pull.number);
        let head = proposal.pull.head();
        let is_accepted = |page: &Page| page.text.contains(&head) && !page.text.contains("Not accepted yet");
        judge.consent(proposal.plans().into_iter().filter(is_accepted).chain(proposal.approved.clone()));
        let style = [MergeStyle::Commit, MergeStyle::Squash, MergeStyle::Rebase][random.usize(..3)];
        let commit = proposal.pull.merge("maintainer", style);
        // A later push to the pull request can undo all that it did.
        self.merge_commits
            .extend((proposal.change.version != repository.current(&proposal.change.item)).then_some(commit));
        let before = repository.current(&proposal.change.item);
        let written = proposal.change.version.iter().filter(|(stack, text)| before.get(*stack) != Some(text));
        proposal.written = written.map(|(stack, _)| *stack).collect();
        proposal.status = Status::Merged;
        judge.no_longer_imported.remove(&proposal.change.item.name());
        repository.land(&proposal.change);
        self.landed.push(proposal.change.item.clone());
    }

    pub fn push(&mut self, world: &World, edits: &Edits) {
        self.pushes.push(world.repo.push("main", "writer", edits));
    }

    /// `what` is `merge-NUMBER` or `push-COMMIT`. They have read its results.
    pub fn confirm(&self, world: &World, what: &str, by: &str, judge: &mut Judge) {
        println!("{what} is confirmed by {by}");
        if let Some(commit) = what.strip_prefix("push-") {
            judge.consent(check_page(world, commit));
            if let Some(check) = world.repo.check(commit, APPLY_CHECK).filter(|check| !check.actions.is_empty()) {
                world.repo.click(&check, by);
            }
        } else if let Some(proposal) = self.proposals.iter().find(|one| what == format!("merge-{}", one.pull.number)) {
            judge.consent(proposal.pages().into_iter().filter(|page| page.text.contains("### Carina apply")));
            proposal.pull.comment(by, "/carina apply --allow-destroy");
        }
    }

    /// Closes what is open. Gives the stacks in which the cloud may differ from the files with no merge to blame.
    pub fn give_up(&mut self) -> BTreeSet<Stack> {
        let mut stale = self.drifted.clone();
        for proposal in self.proposals.iter_mut().filter(|one| one.status == Status::Open) {
            proposal.pull.close();
            proposal.status = Status::Closed;
            if proposal.was_applied_early {
                proposal.pull.comment("admin", "/carina unlock");
                stale.extend(&proposal.stacks);
            }
        }
        stale
    }

    pub fn handed_over(&self) -> BTreeSet<Item> {
        let early = self.proposals.iter().filter(|one| one.was_applied_early).map(|one| &one.change.item);
        self.landed.iter().chain(early).filter(|item| matches!(item, Item::Flag(_))).cloned().collect()
    }

    pub fn pages(&self, world: &World) -> Vec<Page> {
        let checks = self.pushes.iter().filter_map(|commit| check_page(world, commit));
        self.proposals.iter().flat_map(Proposal::pages).chain(checks).collect()
    }

    pub fn assert_no_merge_is_taken_for_a_push(&self, world: &World) {
        for page in self.merge_commits.iter().filter_map(|commit| check_page(world, commit)) {
            assert!(!page.text.contains("A direct push is never applied"), "{page:?}");
        }
    }

    pub fn assert_each_merge_has_a_result(&self, world: &World) {
        for commit in &self.merge_commits {
            assert!(world.repo.check(commit, APPLY_CHECK).is_some_and(|check| check.conclusion.is_some()), "{commit}");
        }
        for proposal in self.proposals.iter().filter(|one| one.status == Status::Merged) {
            let said: String = proposal.pull.bot_comments().into_iter().map(|comment| comment.body).collect();
            let is_told = said.contains("### Carina apply")
                && proposal.written.iter().all(|stack| said.contains(&format!("#### `{stack}`: ")));
            assert!(is_told, "#{} was merged, and told only this:\n{said}", proposal.pull.number);
        }
    }

    pub fn last_words(&self, world: &World) -> String {
        let comments = self.proposals.iter().filter_map(|one| one.pages().pop());
        let pages = comments.chain(self.pushes.iter().filter_map(|commit| check_page(world, commit)));
        pages.map(|page| format!("On {}:\n{}\n", page.place, page.text)).collect()
    }
}

impl Proposal {
    /// Every version of every comment by the bot, oldest first.
    fn pages(&self) -> Vec<Page> {
        let mut pages = Vec::new();
        for comment in self.pull.bot_comments() {
            let page = |(version, text)| Page { place: self.pull.number.to_string(), id: (comment.id, version), text };
            pages.extend(comment.history.into_iter().chain([comment.body]).enumerate().map(page));
        }
        pages
    }

    fn plans(&self) -> Vec<Page> {
        self.pages().into_iter().filter(|page| page.text.starts_with("<!-- carina-bot:plan")).collect()
    }

    fn approve(&mut self) {
        println!("#{} is approved", self.pull.number);
        self.approved.extend(self.plans().pop());
        self.pull.approve("reviewer");
    }

    fn apply_early(&mut self, judge: &mut Judge) {
        self.approve();
        println!("#{} is applied before its merge", self.pull.number);
        judge.consent(self.approved.clone());
        self.pull.comment("admin", "/carina apply --allow-destroy");
        self.was_applied_early = true;
        if !self.change.version.values().any(|text| text.contains("import {")) {
            judge.no_longer_imported.insert(self.change.item.name());
        }
    }

    fn ask_to_replace(&mut self, repository: &Repository, judge: &mut Judge, random: &mut fastrand::Rng) {
        let stack = repository.stacks[random.usize(..2)];
        let items = [Item::Network(stack), Item::Logs(repository.stacks[1]), Item::Flag(0)];
        let item = &items[random.usize(..3)];
        let Some(stack) = repository.owner(item) else { return };
        println!("#{} replaces {}", self.pull.number, item.name());
        self.pull.comment("writer", &format!("/carina plan {stack} --replace {}", item.name()));
        self.stacks.insert(stack);
        self.replaces = true;
        judge.replaced_on_request.insert(item.name());
    }
}

fn check_page(world: &World, commit: &str) -> Option<Page> {
    let check = world.repo.check(commit, APPLY_CHECK)?;
    Some(Page { place: commit.to_owned(), id: (check.id, 0), text: check.summary })
}
