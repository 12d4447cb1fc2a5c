//! Lookups and generated secrets, from a pull request to its merge.

use std::path::Path;

use super::world::*;

const GENERATED: &str = "
let login = awscc.secretsmanager.Secret { name = 'login'  generate_secret_string = { exclude_punctuation = true } }
let v = read aws.secretsmanager.SecretValue { secret_id = login.id }
";

fn files_in(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    }
}

#[test]
fn a_generated_secret_is_handed_on_in_one_merge_and_is_in_no_comment_or_record() {
    let world = one_stack();
    let with = |value: &str| stack("app", &format!("{GENERATED}{}", computed("a", value)));
    let first = world.open(&with("v.value"));
    world.merge(&first);
    let value = world.value("a").unwrap();
    assert_eq!(value.len(), 32);

    let second = world.open(&with("\"is ${v.value}\""));
    assert_says(&second.plan(), &["1 to change", "secret"]);
    world.merge(&second);
    assert_eq!(world.value("a"), Some(format!("is {value}")));

    world.sandbox().take_calls().unwrap();
    let region = "let here = read aws.meta.Region {}\n".to_owned() + &computed("b", "\"at ${here.url_suffix}\"");
    let fork = world.repo.open_from_fork("stranger", &with("upper(v.value)").write("app/more.crn", &region));
    world.deliver();
    assert_says(&fork.plan(), &["### Carina preview", "at amazonaws.com"]);
    assert_eq!(world.sandbox().take_calls().unwrap(), []);

    let said = [first, second, fork].map(|pull| format!("{:?} {:?}", pull.bot_comments(), pull.plan_check()));
    let stored = files_in(&world.sandbox_dir().join("s3"));
    assert_says(&stored, &["_secret:"]);
    assert_omits(&(said.concat() + &stored), &[&value[..8]]);
}

#[test]
fn a_pull_request_can_mend_a_lookup_that_no_longer_finds_anything() {
    let world =
        World::with(&[("app", &parameter("a", "1")), ("other", &(parameter("b", "old") + &parameter("c", "new")))]);
    let by = |value: &str| {
        stack(
            "app",
            &format!("let found = read awscc.ssm.Parameter {{ value = '{value}' }}\n{}", computed("a", "found.name")),
        )
    };
    world.merge(&world.open(&by("old")));
    assert_eq!(world.value("a").as_deref(), Some("b"));
    world.drift("b", "gone");
    let broken = world.open(&by("none"));
    assert_says(&broken.plan(), &["no awscc.ssm.Parameter in", "app/main.crn"]);
    assert_eq!(broken.conclusion(), "failure");
    world.merge(&world.open(&by("new")));
    assert_eq!(world.value("a").as_deref(), Some("c"));
}
