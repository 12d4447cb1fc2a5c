//! Plans that no configuration made, for property tests.

use carina_core::backend::StateLocation;
use carina_core::plan::{
    AccountRegion, Action, AttrDiff, Change, DeleteReason, Effect, Object, Plan, PlanValue, ReplaceOrder, ReplaceReason,
};
use carina_lang::{Address, AttrPath, Step};
use proptest::test_runner::{Config, RngSeed};

pub const CREATE: Action = Action::Create { vanished: false };
pub const DELETE: Action = Action::Delete { reason: DeleteReason::Orphan };
pub const REPLACE: Action =
    Action::Replace { reason: ReplaceReason::Attributes, order: ReplaceOrder::DeleteFirst, follows: Vec::new() };

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn plan(changes: Vec<Change>) -> Plan {
    let location = StateLocation::S3 { bucket: "state".to_owned(), key: "app.json".to_owned() };
    Plan { changes, ..Plan::empty(location) }
}

/// For an update or a replacement, every attribute differs.
pub fn change(name: &str, action: Action, attributes: Object) -> Change {
    let effect = if action == REPLACE { Effect::ForcesReplacement } else { Effect::InPlace };
    let diff = |(name, value): (&String, &PlanValue)| AttrDiff {
        path: AttrPath(vec![Step::Key(name.clone())]),
        before: Some(PlanValue::String("before".to_owned())),
        after: Some(value.clone()),
        effect,
        undoes_drift: false,
        location: None,
    };
    let has_diffs = action == Action::Update || action == REPLACE;
    Change {
        sent_again: Vec::new(),
        may_be_respelling: false,
        address: Address { ty: serde_json::from_str("\"awscc.sqs.Queue\"").unwrap(), name: name.to_owned().into() },
        target: AccountRegion { account: None, region: "eu-west-1".to_owned() },
        identifier: (action != CREATE).then(|| carina_core::provider::Identifier(name.to_owned())),
        creation: None,
        moved_from: None,
        imported: None,
        taken_back: false,
        retained: false,
        placeholder_for_loop: None,
        before: (action != CREATE).then(Object::new),
        diffs: attributes.iter().filter(|_| has_diffs).map(diff).collect(),
        after: (action != DELETE).then_some(attributes),
        directives: Vec::new(),
        location: None,
        action,
    }
}
