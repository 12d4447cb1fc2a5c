//! How `carina-bot.toml` is read, and the state patterns that it shares with `[[access]]`.

use carina_bot::access::AccessRule;
use carina_bot::repo::Settings;
use carina_core::backend::StateLocation;
use carina_testkit::github::Edits;

use super::world::*;

fn rule(state: &str) -> Result<Settings, String> {
    Settings::parse(&format!("[[rule]]\nstate = {state}")).map_err(|error| error.to_string())
}

fn access(state: &str) -> Result<AccessRule, String> {
    let rest = "repositories = ['acme/*']\nplan_role = 'arn:aws:iam::123456789012:role/plan'";
    toml::from_str(&format!("state = {state}\n{rest}")).map_err(|error| error.message().to_owned())
}

fn at(place: &str) -> StateLocation {
    let (bucket, key) = place.split_once('/').unwrap();
    StateLocation::S3 { bucket: bucket.to_owned(), key: key.to_owned() }
}

#[test]
fn a_rule_and_an_access_table_take_the_same_patterns_and_each_errs_on_its_safe_side() {
    for (state, place, is_governed, is_granted) in [
        ("'s3://b/prod/*'", "b/prod/eu/app.json", true, true),
        ("'s3://b/prod/*'", "b/dev/app.json", false, false),
        ("['s3://a/*', 's3://b/prod/*']", "b/prod/app.json", true, true),
        ("['s3://a/*', 's3://b/prod/*']", "c/prod/app.json", false, false),
        ("'s3://*/*'", "b/prod/app.json", true, true),
        ("'s3://acme-*/web/*'", "acme-dev/web/eu/app.json", true, true),
        ("'s3://acme-*/web/*'", "acme-dev/billing/web/app.json", true, false),
        ("'s3://acme-*/web/*'", "other/web/app.json", false, false),
    ] {
        let governed = rule(state).unwrap().rules_for(&at(place)).count() == 1;
        let connected = access(state).unwrap().state.iter().any(|pattern| pattern.surely_matches(&at(place)));
        assert_eq!((governed, connected), (is_governed, is_granted), "{state} on {place}");
    }
}

#[test]
fn a_pattern_that_would_match_less_than_it_seems_to_is_refused_in_both() {
    for (state, saying) in [
        ("[]", "an empty list matches no state"),
        ("'stacks/prod'", "write a bucket and a key"),
        ("'s3://*prod*'", "write a bucket and a key"),
        ("['s3://b/*', 's3://c']", "\"s3://c\" matches no state"),
        ("'s3://b/prod/'", "write \"s3://b/prod/*\""),
        ("'s3://a/*, s3://b/*'", "as a list"),
        ("'s3://{a/x,b/y}'", "error parsing glob"),
        ("1", "or a list of them"),
    ] {
        assert_says(&rule(state).unwrap_err(), &["carina-bot.toml:2: ", saying]);
        assert_says(&access(state).unwrap_err(), &[saying]);
    }
}

#[test]
fn each_idle_pattern_of_a_list_is_pointed_out() {
    let settings = rule("['s3://b/prod/*', 's3://b/porduction/*']").unwrap();
    assert_eq!(settings.idle_rules(&[at("b/prod/app.json")]), ["s3://b/porduction/*"]);
}

#[test]
fn a_mistake_is_told_in_plain_words() {
    let error = |line: &str| Settings::parse(&format!("[[rule]] # \u{a0}\r\n{line}\n")).unwrap_err().to_string();
    for line in ["approvals =~2", "approvals~= 2", "~~approvals = 2", "approvals = 2~", "~", "appliers = [~'a']"] {
        let said = error(&line.replace('~', "\u{a0}"));
        assert_says(&said, &["carina-bot.toml:2: this line has a no-break space (U+00A0)"]);
    }
    assert_says(&error("approvals\u{3000}= 2"), &["a full-width space (U+3000)"]);
    assert_omits(&error("approvals = two # \u{a0}"), &["U+00A0"]);
    assert_says(&error("approvals = \"2\" # \u{a0}"), &["carina-bot.toml:2: ", "expected a whole number"]);
    assert_says(&error("appliers = 'alice'"), &["expected a list"]);
}

#[test]
fn a_pattern_that_is_too_large_to_compile_is_a_mistake_wherever_it_stands() {
    let world = one_stack();
    let (long, deep) = ("?".repeat(250_000), "{a,".repeat(300) + &"}".repeat(300));
    for (settings, saying) in [
        (format!("\nexclude = ['{long}']"), "carina-bot.toml:2: a pattern may have 1024 bytes"),
        (format!("[data_types]\nadd = ['{deep}']"), "carina-bot.toml:2: a pattern may have 1024 bytes and 32 braces"),
        (format!("[[rule]]\nstate = 's3://b/{long}'"), "carina-bot.toml:2: a pattern may have"),
        (format!("exclude = [{}]", "'*',".repeat(60_000)), "carina-bot.toml:1: it has over 2000 patterns"),
    ] {
        let pull = world.repo.open_from_fork("reader", &Edits::new().write("carina-bot.toml", &settings));
        world.deliver();
        assert_says(&pull.plan(), &[saying]);
        assert_eq!(pull.conclusion(), "failure");
    }
    let pull = world.open(&set_a("2"));
    assert_says(&world.ask(&pull, "writer", &format!("/carina plan {deep}")), &["`app`"]);
}
