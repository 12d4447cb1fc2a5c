//! The gate, on mutations of arbitrary reviewed plans.

use carina_core::plan::{Action, Object, Plan, PlanValue, uncovered};
use carina_core::provider::AccountId;
use carina_lang::{Reason, Unknown};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::made_up::*;

type Sketch = Vec<(Action, Object)>;

const KNOWN_START: &str = "known-";

fn value() -> impl Strategy<Value = PlanValue> {
    let reason = || Reason::AfterApply { reference: "other.arn".to_owned() };
    let leaf = prop_oneof![
        any::<bool>().prop_map(PlanValue::Bool),
        (0..100i64).prop_map(PlanValue::Int),
        "[a-c]{0,3}".prop_map(PlanValue::String),
        "[0-9]{4}".prop_map(|digits| secret(&digits)),
        Just(PlanValue::Unknown(Unknown::new(reason()))),
        Just(PlanValue::Unknown(Unknown::after(KNOWN_START, reason()))),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 1..3).prop_map(PlanValue::List),
            btree_map("[a-d]", inner, 1..3).prop_map(PlanValue::Map)
        ]
    })
}

fn secret(digits: &str) -> PlanValue {
    PlanValue::Secret(carina_core::Digest::parse(&format!("_secret:argon2:{:0>64}", hex::encode(digits))).unwrap())
}

fn one_change() -> impl Strategy<Value = (Action, Object)> {
    (select(vec![CREATE, Action::Update, REPLACE, DELETE]), btree_map("[a-e]", value(), 1..4))
}

fn built(sketch: &Sketch) -> Plan {
    let named =
        sketch.iter().enumerate().map(|(n, (action, object))| change(&format!("r{n}"), action.clone(), object.clone()));
    plan(named.collect())
}

fn is_accepted(fresh: &Plan, reviewed: &Sketch) -> bool {
    uncovered(fresh, &[&built(reviewed)]).is_empty()
}

fn leaves<'a>(values: impl Iterator<Item = &'a mut PlanValue>) -> Vec<&'a mut PlanValue> {
    let below = |value: &'a mut PlanValue| match value {
        PlanValue::List(items) => leaves(items.iter_mut().collect::<Vec<_>>().into_iter()),
        PlanValue::Map(fields) => leaves(fields.values_mut().collect::<Vec<_>>().into_iter()),
        leaf => vec![leaf],
    };
    values.flat_map(below).collect()
}

fn written(sketch: &mut Sketch) -> Vec<&mut PlanValue> {
    leaves(sketch.iter_mut().filter(|(action, _)| *action != DELETE).flat_map(|(_, object)| object.values_mut()))
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn filling_in_unknowns_and_dropping_changes_is_accepted(
        reviewed in vec(one_change(), 1..5),
        filling in value(),
        dice in any::<u64>(),
    ) {
        let (mut fresh, mut random) = (reviewed.clone(), fastrand::Rng::with_seed(dice));
        for leaf in written(&mut fresh) {
            match leaf {
                PlanValue::Unknown(_) if random.bool() => {}
                PlanValue::Unknown(unknown) if unknown.parts().len() == 1 => *leaf = filling.clone(),
                PlanValue::Unknown(_) => *leaf = PlanValue::String(format!("{KNOWN_START}{}", random.u32(..))),
                _ => {}
            }
        }
        let mut fresh = built(&fresh);
        fresh.changes.retain(|_| random.u8(..) > 50);
        prop_assert!(is_accepted(&fresh, &reviewed));
    }

    #[test]
    fn a_changed_known_value_is_refused(reviewed in vec(one_change(), 1..5), which in any::<Index>()) {
        let mut fresh = reviewed.clone();
        let mut known = written(&mut fresh);
        known.retain(|leaf| !matches!(leaf, PlanValue::Unknown(unknown) if unknown.parts().len() == 1));
        prop_assume!(!known.is_empty());
        let leaf = which.get_mut(&mut known);
        **leaf = match &**leaf {
            PlanValue::Bool(value) => PlanValue::Bool(!value),
            PlanValue::Int(value) => PlanValue::Int(value + 1),
            PlanValue::Secret(_) => secret("other"),
            PlanValue::String(_) if which.index(2) == 0 => PlanValue::Unknown(Unknown::new(Reason::GeneratedName)),
            _ => PlanValue::String("other".to_owned()),
        };
        prop_assert!(!is_accepted(&built(&fresh), &reviewed));
    }

    #[test]
    fn an_added_change_or_attribute_is_refused(
        reviewed in vec(one_change(), 1..5),
        added in one_change(),
        which in any::<Index>(),
    ) {
        prop_assert!(!is_accepted(&built(&[reviewed.clone(), vec![added]].concat()), &reviewed));
        let mut fresh = reviewed.clone();
        let (action, object) = which.get_mut(&mut fresh);
        prop_assume!(*action != DELETE);
        object.insert("added".to_owned(), PlanValue::Bool(true));
        prop_assert!(!is_accepted(&built(&fresh), &reviewed));
    }

    #[test]
    fn an_escalated_action_is_refused(reviewed in vec(one_change(), 1..5), which in any::<Index>(), is_delete: bool) {
        let mut fresh = reviewed.clone();
        let (action, _) = which.get_mut(&mut fresh);
        *action = if *action != DELETE && (is_delete || *action == REPLACE) { DELETE } else { REPLACE };
        prop_assert!(!is_accepted(&built(&fresh), &reviewed));
    }

    #[test]
    fn a_review_counts_only_for_its_own_place(reviewed in vec(one_change(), 1..5), which in any::<Index>()) {
        let moves: [fn(&mut Plan, usize); 3] = [
            |plan, at| plan.changes[at].target.region = "us-east-1".to_owned(),
            |plan, at| plan.changes[at].target.account = Some(AccountId("210987654321".to_owned())),
            |plan, _| plan.location = carina_core::backend::StateLocation::Local { path: "other".into() },
        ];
        for relocate in moves {
            let mut fresh = built(&reviewed);
            relocate(&mut fresh, which.index(reviewed.len()));
            prop_assert!(!is_accepted(&fresh, &reviewed));
        }
    }
}
