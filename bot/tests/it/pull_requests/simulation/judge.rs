//! Holds each write to the cloud against what people had before them when they merged, approved or confirmed.
//!
//! It knows nothing of the bot's records. A plan that someone has consented to allows each of its writes once.

use std::collections::{BTreeMap, BTreeSet};

use carina_core::state::State;
use carina_sandbox::{Action, Write};
use serde_json::Value as Json;

use super::files::Repository;
use super::shown::{Shown, shown_in};
use crate::pull_requests::world::World;

/// One version of a comment or a check.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Page {
    /// The pull request or the commit that it is on.
    pub place: String,
    pub id: (u64, usize),
    pub text: String,
}

struct Read {
    unspent: Vec<Shown>,
    has_consent: bool,
}

#[derive(Default)]
pub struct Judge {
    pages: BTreeMap<Page, Read>,
    /// What each object was created with, by its identifier.
    objects: BTreeMap<String, Json>,
    /// The stacks whose states had each resource before the job.
    holders: BTreeMap<String, Vec<String>>,
    /// The resources for which someone has asked `--replace`.
    pub replaced_on_request: BTreeSet<String>,
    /// The flags whose `import` an open pull request takes out, and which is applied before its merge.
    pub no_longer_imported: BTreeSet<String>,
    /// The exported parameter that was last updated, with the value that it had before.
    pub overwritten: Option<(String, String)>,
    pub judged: usize,
}

impl Judge {
    /// What has been written so far is taken as it is.
    pub fn new(world: &World) -> Self {
        let writes = world.sandbox().writes().unwrap();
        let objects = writes.iter().filter(|write| write.action == Action::Create);
        let objects = objects.map(|write| (write.identifier.clone().unwrap(), write.document.clone())).collect();
        Self { objects, judged: writes.len(), ..Self::default() }
    }

    pub fn read(&mut self, pages: impl IntoIterator<Item = Page>) {
        for page in pages {
            self.pages
                .entry(page)
                .or_insert_with_key(|page| Read { unspent: shown_in(&page.text), has_consent: false });
        }
    }

    pub fn consent(&mut self, pages: impl IntoIterator<Item = Page>) {
        for page in pages {
            self.read([page.clone()]);
            self.pages.get_mut(&page).unwrap().has_consent = true;
        }
    }

    pub fn has(&self, identifier: &str) -> bool {
        self.objects.contains_key(identifier)
    }

    pub fn holders(&self, name: &str) -> &[String] {
        self.holders.get(name).map_or(&[], Vec::as_slice)
    }

    /// After each job, also one that crashed.
    pub fn check(&mut self, world: &World, repository: &Repository) {
        for write in world.sandbox().writes().unwrap().split_off(self.judged) {
            let identifier = write.identifier.clone().unwrap_or_default();
            self.judged += 1;
            // A delete whose answer was lost in a crash is sent again, and finds nothing.
            if write.action == Action::Delete && !write.has_succeeded && !self.has(&identifier) {
                continue;
            }
            let created =
                if write.action == Action::Create { Some(&write.document) } else { self.objects.get(&identifier) };
            let name = name_of(created.unwrap_or_else(|| panic!("this is to an object that is gone: {write:?}")));
            self.spend(&write, &name);
            match write.action {
                Action::Create => self.check_create(&write, &name),
                Action::Delete => self.check_delete(&identifier, &name, repository),
                _ => {}
            }
            match (write.has_succeeded, write.action) {
                (true, Action::Create) => drop(self.objects.insert(identifier, write.document)),
                (true, Action::Update) => self.note_update(&identifier, &write),
                (true, Action::Delete) => drop(self.objects.remove(&identifier)),
                _ => {}
            }
        }
        self.holders.clear();
        for stack in &repository.stacks {
            let State { exports, rows, .. } = world.state(stack);
            assert_eq!(exports["stamp"], exports["twin"], "{stack} exports a mixture of old and new");
            for address in rows.keys() {
                self.holders.entry(address.name.to_string()).or_default().push((*stack).to_owned());
            }
        }
    }

    /// A pull request that has allowed a write cannot allow it again with another plan from before it was done.
    fn spend(&mut self, write: &Write, name: &str) {
        let position = |read: &Read| {
            let matching = read.unspent.iter().enumerate().filter(|(_, shown)| covers(shown, write, name));
            matching.max_by_key(|(_, shown)| shown.identifier.is_some()).map(|(position, _)| position)
        };
        let allowing = self.pages.iter().filter(|(_, read)| read.has_consent && position(read).is_some());
        let places: BTreeSet<_> = allowing.map(|(page, _)| page.place.clone()).collect();
        assert!(!places.is_empty(), "nobody was shown this write to {name}, or it was done already: {write:?}");
        for (_, read) in self.pages.iter_mut().filter(|(page, _)| write.has_succeeded && places.contains(&page.place)) {
            if let Some(position) = position(read) {
                read.unspent.remove(position);
            }
        }
    }

    fn note_update(&mut self, name: &str, write: &Write) {
        if let Some(new) = value_of(write).filter(|_| name.starts_with("stamp_") || name.starts_with("twin_")) {
            let old = std::mem::replace(&mut self.objects.get_mut(name).unwrap()["Value"], new.clone());
            self.overwritten = Some((name.to_owned(), old.as_str().unwrap().to_owned()));
        }
    }

    fn check_create(&self, write: &Write, name: &str) {
        let is_there =
            write.document["CidrBlock"].is_string() && self.objects.values().any(|one| *one == write.document);
        assert!(!is_there || self.replaced_on_request.contains(name), "{name} is made anew and not taken back");
    }

    fn check_delete(&self, identifier: &str, name: &str, repository: &Repository) {
        let user = self.objects.values().find(|other| other["VpcId"] == identifier);
        assert!(user.is_none(), "{name} ({identifier}) is deleted while {user:?} is in it");
        // A stack may delete what it alone has, and stacks that have all dropped a flag claim it no longer.
        let holders = self.holders(name);
        let is_claimed = repository.claimant(name).is_some_and(|(owner, imports)| {
            let imports = imports && !self.no_longer_imported.contains(name);
            holders.iter().any(|holder| holder != owner) && (imports || holders.iter().any(|holder| holder == owner))
        });
        assert!(!is_claimed, "{name} is deleted while another stack has or imports it; {holders:?} have it");
    }
}

fn name_of(created: &Json) -> String {
    let names =
        [&created["Name"], &created["LogGroupName"], &created["GroupDescription"], &created["Tags"][0]["Value"]];
    names.into_iter().find_map(Json::as_str).unwrap_or_else(|| panic!("no name in {created}")).to_owned()
}

/// The one attribute that varies.
fn value_of(write: &Write) -> Option<&Json> {
    match write.action {
        Action::Create => ["Value", "CidrBlock", "VpcId"].iter().find_map(|key| write.document.get(key)),
        _ => {
            write.document.as_array().and_then(|patch| patch.iter().find(|edit| edit["path"] == "/Value")?.get("value"))
        }
    }
}

fn covers(shown: &Shown, write: &Write, name: &str) -> bool {
    // A replacement shows only what changes.
    let is_value_shown = |value: &Json| {
        let is_told = [" value ", " cidr_block ", " vpc_id "].iter().any(|attribute| shown.details.contains(attribute));
        let mut new_values = shown.details.lines().filter_map(|line| line.rsplit(['>', '=']).next());
        !is_told && write.action == Action::Create
            || new_values.any(|new| new.contains(&value.to_string()) || new.contains("(known after"))
    };
    (shown.action, shown.name.as_str()) == (write.action, name)
        && shown.identifier.as_ref().is_none_or(|identifier| write.identifier.as_ref() == Some(identifier))
        && value_of(write).is_none_or(is_value_shown)
}
