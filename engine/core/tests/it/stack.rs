//! One stack on the model, for tests that follow it through a few edits.

use std::sync::Arc;

use carina_core::Error;
use carina_core::apply::{ApplyOptions, ApplyReport, Outcome, Status};
use carina_core::plan::{Action, JsonPlan, Plan, ReplaceRequest};
use carina_lang::Config;
use carina_schema::{Attributes, Data};
use serde_json::Value as Json;

use crate::model::{Quirks, STATE_KEY, World, Write, load_with_modules};

pub const NOTHING: [&str; 0] = [];

pub struct Stack {
    pub world: World,
    pub source: String,
    /// Each as its name and its source.
    pub modules: Vec<(&'static str, String)>,
}

impl Stack {
    pub fn new(quirks: Quirks, source: &str) -> Self {
        let world = World::default();
        world.get().cloud.quirks = quirks;
        Self { world, source: source.to_owned(), modules: Vec::new() }
    }

    pub async fn applied(quirks: Quirks, source: &str) -> Self {
        let stack = Self::new(quirks, source);
        stack.converge().await;
        stack
    }

    /// Applied, on a cloud with no quirks.
    pub async fn with(source: &str) -> Self {
        Self::applied(Quirks::default(), source).await
    }

    pub async fn with_module(name: &'static str, module: &str, source: &str) -> Self {
        let stack = Self { modules: vec![(name, module.to_owned())], ..Self::new(Quirks::default(), source) };
        stack.converge().await;
        stack
    }

    pub fn fork(&self) -> Self {
        Self { world: self.world.fork(), source: self.source.clone(), modules: self.modules.clone() }
    }

    pub fn set_quirks(&self, quirks: Quirks) {
        self.world.get().cloud.quirks = quirks;
    }

    pub fn write(&mut self, source: &str) -> &mut Self {
        source.clone_into(&mut self.source);
        self
    }

    pub fn append(&mut self, more: &str) -> &mut Self {
        self.write(&format!("{}\n{more}", self.source))
    }

    pub fn edit(&mut self, old: &str, new: &str) -> &mut Self {
        assert!(self.source.contains(old), "{old:?} is not in {}", self.source);
        self.source = self.source.replace(old, new);
        self
    }

    pub fn config(&self) -> Arc<Config> {
        load_with_modules(&self.source, &self.modules)
    }

    pub async fn plan(&self) -> Plan {
        self.world.plan(&self.config()).await.unwrap()
    }

    pub async fn json_plan(&self) -> Json {
        serde_json::to_value(JsonPlan::from(&self.plan().await)).unwrap()
    }

    /// The plan's warnings, each with its help.
    pub async fn warnings(&self) -> String {
        let warnings = self.plan().await.warnings.into_iter();
        warnings.map(|warning| format!("{}\n{}\n", warning.message, warning.help.unwrap_or_default())).collect()
    }

    /// Checks that a plan and an apply are both refused and that nothing is sent, and gives the reason.
    pub async fn refusal(&self) -> String {
        let (config, earlier) = (self.config(), self.requests());
        let (planned, applied) = (self.world.plan(&config).await, self.world.apply(&config).await);
        let (Err(Error::Config(planned)), Err(Error::Config(applied))) = (&planned, &applied) else {
            panic!("{planned:?}\n{applied:?}")
        };
        assert_eq!((planned.to_string(), self.requests()), (applied.to_string(), earlier));
        applied.to_string()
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
        self.world.apply(&self.config()).await.unwrap()
    }

    /// Applies, and checks that nothing is left to do or to say.
    pub async fn converge(&self) -> ApplyReport {
        self.converge_with(&ApplyOptions::new("tester")).await
    }

    async fn converge_with(&self, options: &ApplyOptions) -> ApplyReport {
        let report = self.world.apply_with(&self.config(), options).await.unwrap();
        assert_eq!(report.status, Status::Applied, "{:?}\n{}", report.results, self.source);
        assert_eq!(self.changes().await, NOTHING, "{}", self.source);
        let plan = self.plan().await;
        assert!(!plan.has_changes() && plan.kept_drift.is_empty(), "{}", self.source);
        report
    }

    /// Converges, and gives what the cloud was sent.
    pub async fn writes(&self) -> Vec<Write> {
        self.writes_with(&ApplyOptions::new("tester")).await
    }

    async fn writes_with(&self, options: &ApplyOptions) -> Vec<Write> {
        let earlier = self.requests();
        self.converge_with(options).await;
        self.world.get().cloud.writes_after(earlier)
    }

    /// Converges, and gives the step of each write.
    pub async fn steps(&self) -> Vec<String> {
        self.writes().await.into_iter().map(|write| write.step).collect()
    }

    /// The same, with a request to replace `name`.
    pub async fn steps_replacing(&self, name: &str) -> Vec<String> {
        let mut options = ApplyOptions::new("tester");
        options.plan.replace.push(ReplaceRequest::new(name));
        self.writes_with(&options).await.into_iter().map(|write| write.step).collect()
    }

    /// Converges, and gives the patch of the one update that was sent.
    pub async fn patch(&self) -> Json {
        match &self.writes().await[..] {
            [Write { patch: Some(patch), .. }] => patch.clone(),
            other => panic!("{other:?}"),
        }
    }

    fn requests(&self) -> usize {
        self.world.get().cloud.requests().count()
    }

    /// Applies, and gives the one error.
    pub async fn apply_and_fail(&self) -> String {
        let report = self.apply().await;
        let failed = |outcome: &&Outcome| matches!(outcome, Outcome::Failed { .. });
        let failures: Vec<_> = report.results.iter().map(|result| &result.outcome).filter(failed).collect();
        match (report.status, &failures[..]) {
            (Status::Failed, [Outcome::Failed { error, .. }]) => error.clone(),
            _ => panic!("{report:?}"),
        }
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

    /// Sets an attribute of the objects of a type behind the engine's back.
    pub fn set_held(&self, path: &str, attribute: &str, value: Json) {
        self.tamper(path, |held| held.extend([(attribute.to_owned(), data(value.clone()))]));
    }

    /// Of the objects of a type that exist.
    pub fn identifiers(&self, path: &str) -> Vec<String> {
        self.world.get().cloud.objects.keys().filter(|key| key.0 == path).map(|key| key.1.clone()).collect()
    }

    pub fn held(&self, path: &str, attribute: &str) -> Json {
        let world = self.world.get();
        let (_, held) = world.cloud.objects.iter().find(|(key, _)| key.0 == path).unwrap();
        held.get(attribute).map_or(Json::Null, Data::to_json)
    }

    pub fn state(&self) -> String {
        String::from_utf8(self.world.get().store.objects[STATE_KEY].body.clone()).unwrap()
    }

    /// Of everything in state.
    pub async fn addresses(&self) -> Vec<String> {
        let stack = self.world.stack(&self.config()).await.unwrap();
        stack.snapshot().state.rows.keys().map(ToString::to_string).collect()
    }

    pub fn set_state(&self, text: String) {
        self.world.get().store.write(STATE_KEY, text.into_bytes());
    }

    /// Makes the rows what Carina or the first release would have written.
    pub fn forget_last_writes(&self) {
        let mut state: Json = serde_json::from_str(&self.state()).unwrap();
        for row in state["resources"].as_array_mut().unwrap() {
            row.as_object_mut().unwrap().remove("last_write").unwrap();
        }
        self.set_state(state.to_string());
    }
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

pub fn sorted(mut steps: Vec<String>) -> Vec<String> {
    steps.sort();
    steps
}

pub fn data(json: Json) -> Data {
    Data::from_json(&json).unwrap()
}
