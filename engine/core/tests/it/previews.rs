//! Plans from two configurations alone.

use std::sync::Arc;

use carina_core::preview;
use carina_lang::{Allowance, Config};

use crate::model::load;

fn within(allowance: &Allowance, source: &str) -> Arc<Config> {
    let mut config = Arc::into_inner(load(source)).unwrap();
    config.loader.allowance = allowance.clone();
    Arc::new(config)
}

#[test]
fn of_many_loops_of_unknown_size_only_the_changed_one_is_shown() {
    let loops = |changed: usize| {
        let one = |number| {
            let value = u8::from(number == changed);
            format!(
                "let l{number} = for c in v.cidr_block_associations {{
                   awscc.ssm.Parameter {{ name = \"/p{number}/${{c}}\"  type = string  value = '{value}' }}
                 }}\n"
            )
        };
        load(
            &(0..2000)
                .map(one)
                .fold("let v = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }\n".to_owned(), |all, one| all + &one),
        )
    };
    let plan = preview(Some(&loops(usize::MAX)), &loops(7)).unwrap();
    assert_eq!(Vec::from_iter(plan.loops.iter().map(|one| one.name.as_str())), ["l7"]);
    assert_eq!(Vec::from_iter(plan.changes.iter().map(|one| one.address.name.as_str())), ["l7[*]"]);
}

#[test]
fn a_changed_secret_is_told_from_an_unchanged_one() {
    let secrets = |first: &str| {
        let one =
            |name, value| format!("let {name} = awscc.ssm.Parameter {{ type = string  value = secret('{value}') }}\n");
        load(&(one("a", first) + &one("b", "same")))
    };
    let plan = preview(Some(&secrets("old")), &secrets("new")).unwrap();
    assert_eq!(Vec::from_iter(plan.changes.iter().map(|one| one.address.name.as_str())), ["a"]);
}

#[test]
fn planning_ends_at_the_resource_that_uses_up_the_allowance() {
    const LIMIT: usize = 1 << 20;
    let (allowance, list) = (Allowance::new(LIMIT, || false), Vec::from_iter(0..1000));
    let source = format!("let all = for _ in {list:?} {{ awscc.sqs.Queue {{ tags = {{ a = 'b' }} }} }}");
    let error = preview(None, &within(&allowance, &source)).unwrap_err().to_string();
    assert!(error.contains("more than the limit of 1 MiB"), "{error}");
    assert!(allowance.used() < LIMIT + (1 << 14), "{}", allowance.used());
}
