//! One stack on the model, for tests that follow it through a few edits.

use carina_core::apply::{ApplyReport, Outcome, Status};
use carina_core::plan::{Action, Plan};
use carina_schema::{Attributes, Data};
use serde_json::Value as Json;

use crate::model::{Quirks, STATE_KEY, World, load};

pub const NOTHING: [&str; 0] = [];

pub struct Stack {
    pub world: World,
    pub source: String,
}

impl Stack {
    pub fn new(quirks: Quirks, source: &str) -> Self {
        let world = World::default();
        world.get().cloud.quirks = quirks;
        Self { world, source: source.to_owned() }
    }

    pub async fn applied(quirks: Quirks, source: &str) -> Self {
        let stack = Self::new(quirks, source);
        stack.converge().await;
        stack
    }

    pub fn edit(&mut self, old: &str, new: &str) -> &Self {
        assert!(self.source.contains(old), "{old:?} is not in {}", self.source);
        self.source = self.source.replace(old, new);
        self
    }

    pub async fn plan(&self) -> Plan {
        self.world.plan(&load(&self.source)).await.unwrap()
    }

    /// Each change as its action, its name and what differs: `update logs: tags`.
    pub async fn changes(&self) -> Vec<String> {
        let plan = self.plan().await;
        let lines = plan.changes.iter().map(|change| {
            let verb = match change.action {
                Action::Create { .. } => "create",
                Action::Update => "update",
                Action::Replace { .. } => "replace",
                Action::Delete { .. } => "delete",
                Action::Read => "read",
                Action::Forget | Action::Record => "record",
            };
            let paths: String = change.diffs.iter().map(|diff| format!(" {}", diff.path)).collect();
            format!("{verb} {}:{paths}", change.address.name)
        });
        lines.collect()
    }

    pub async fn apply(&self) -> ApplyReport {
        self.world.apply(&load(&self.source)).await.unwrap()
    }

    /// Applies, and checks that nothing is left to do or to say.
    pub async fn converge(&self) -> ApplyReport {
        let report = self.apply().await;
        assert_eq!(report.status, Status::Applied, "{:?}\n{}", report.results, self.source);
        assert_eq!(self.changes().await, NOTHING, "{}", self.source);
        assert!(self.plan().await.kept_drift.is_empty(), "{}", self.source);
        report
    }

    /// Applies, and gives the one warning.
    pub async fn apply_in_part(&self) -> String {
        let report = self.apply().await;
        match (report.status, &report.results[0].outcome) {
            (Status::Partial, Outcome::Partial { detail }) => detail.clone(),
            other => panic!("{other:?}"),
        }
    }

    /// Changes the objects of a type behind the engine's back.
    pub fn tamper(&self, path: &str, change: impl Fn(&mut Attributes)) {
        self.world.get().cloud.objects.iter_mut().filter(|(key, _)| key.0 == path).for_each(|(_, held)| change(held));
    }

    pub fn held(&self, path: &str, attribute: &str) -> Json {
        let world = self.world.get();
        let (_, held) = world.cloud.objects.iter().find(|(key, _)| key.0 == path).unwrap();
        held.get(attribute).map_or(Json::Null, Data::to_json)
    }

    pub fn state(&self) -> String {
        String::from_utf8(self.world.get().store.objects[STATE_KEY].body.clone()).unwrap()
    }

    /// Makes the rows what Carina or the first release would have written.
    pub fn forget_last_writes(&self) {
        let mut state: Json = serde_json::from_str(&self.state()).unwrap();
        for row in state["resources"].as_array_mut().unwrap() {
            row.as_object_mut().unwrap().remove("last_write").unwrap();
        }
        self.world.get().store.write(STATE_KEY, state.to_string().into_bytes());
    }
}

pub fn data(json: Json) -> Data {
    Data::from_json(&json).unwrap()
}
