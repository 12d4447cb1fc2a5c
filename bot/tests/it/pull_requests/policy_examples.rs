//! The policies that the manual shows, on a change that each has something against.

use std::collections::BTreeSet;
use std::process::Command;

use carina_testkit::github::Edits;
use serde_json::{Value as Json, json};

use super::policies::{SETTINGS, govern};
use super::world::*;

const CHANGE: &str = "\
let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  tags = { Owner = 'platform' } }
let group = awscc.ec2.SecurityGroup { group_description = 'web'  vpc_id = vpc.vpc_id  tags = { Owner = 'web' } }
let ssh = awscc.ec2.SecurityGroupIngress {
  group_id = group.group_id  ip_protocol = 'tcp'  from_port = 22  to_port = 22  cidr_ip = '0.0.0.0/0'
}
let https = awscc.ec2.SecurityGroupIngress {
  group_id = group.group_id  ip_protocol = 'tcp'  from_port = 443  to_port = 443  cidr_ip = '0.0.0.0/0'
}
let ip = awscc.ec2.Eip { domain = 'vpc' }
let office = awscc.ec2.SecurityGroupIngress {
  group_id = group.group_id  ip_protocol = 'tcp'  from_port = 22  to_port = 22  cidr_ip = \"${ip.public_ip}/32\"
}
let files = awscc.s3.Bucket { bucket_name = 'acme-files' }
";

const GUIDE: &str = include_str!("../../../../docs/guardrails.md");

/// Each head is undefined for some changes, before and after those that it finds.
const UNDEFINED_HEADS: &str = r#"```rego
package carina

deny contains {
	"id": "set", # a comment
	"name": c.name,
	"message": sprintf("port %v", [c.after.from_port]),
} if {
	some c in input.changes
	c.after.cidr_ip != "::/0" # and another
}

deny contains {"id": "bare", "name": c.name, "message": c.after.domain} if some c in input.changes

ports[c.after.bucket_name] := (1 + 2) * 3 if {
	some c in input.changes
}

domains contains input.changes[_].after.domain

owner := c.after.tags.Owner if {
	some c in input.changes
	c.name != "group"
} else := "nobody"

warn contains {"id": "helpers", "message": sprintf("%v %v %v", [ports["acme-files"], count(domains), owner])}

texts contains sprintf("%s", [c.after.domain]) == `vpc` if {
	some c in input.changes
	"x" != `y`
}

always := concat("", ["a"]) if "a" == "a"

confirm contains {"id": "never", "message": c.after.nothing} if some c in input.changes
```"#;

/// Level, ID, resource and message.
type Found = BTreeSet<[String; 4]>;

fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// What `review` finds with a page's policies, the input that it gave them, and a clone that has them.
fn reviewed(page: &str) -> (Found, Json, tempfile::TempDir) {
    let examples = page.split("```rego\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let settings = Edits::new().write("carina-bot.toml", SETTINGS);
    let world = World::with(&[("prod/app", &log_group("audit"))]);
    govern(
        &world,
        &examples.enumerate().fold(settings, |edits, (at, text)| edits.write(&format!("policy/{at}.rego"), text)),
    );
    let pull = world.repo.open("writer", &stack("prod/app", CHANGE));
    let checkout = world.checkout();
    let review = |more: &str| {
        let ran = world.run(checkout.path(), &format!("review --base main --head pull/{} {more}", pull.number));
        serde_json::from_slice::<Json>(&ran.stdout).unwrap()
    };
    let printed = review("--format json");
    let findings = printed["stacks"][0]["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|one| page.contains(&format!("\"id\": {}", one["id"])));
    let found = findings.map(|one| ["level", "id", "name", "message"].map(|key| text(&one[key]))).collect();
    (found, review("--policy-input prod/app"), checkout)
}

#[test]
fn the_manuals_policies_find_what_it_says() {
    let found =
        Vec::from_iter(reviewed(GUIDE).0.into_iter().map(|[level, id, name, _]| format!("{level} {id} {name}")));
    let expected = [
        "confirm deletes-in-production audit",
        "confirm not-priced ip",
        "deny ssh-from-anywhere ssh",
        "warn no-owner files",
        "warn ssh-range-unknown office",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_head_that_is_undefined_for_one_change_keeps_what_was_found_in_the_others() {
    let found = Vec::from_iter(reviewed(UNDEFINED_HEADS).0.into_iter().map(|finding| finding[1..].join(" ")));
    let expected =
        ["bare ip vpc", "set https port 443", "set office port 22", "set ssh port 22", "helpers  9 1 platform"];
    assert_eq!(found, expected);
}

fn asked_of_opa(checkout: &tempfile::TempDir, input: &Json) -> Found {
    std::fs::write(checkout.path().join("input.json"), input.to_string()).unwrap();
    let mut opa = Command::new(std::env::var("CARINA_TEST_OPA").unwrap());
    opa.args("eval --strict-builtin-errors --format raw -d policy -i input.json data.carina".split(' '));
    let ran = opa.current_dir(checkout.path()).output().unwrap();
    let package: Json = serde_json::from_slice(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let of_level = |level: &'static str| {
        let each = package[level].as_array().unwrap().iter();
        each.map(move |one| [level.to_owned(), text(&one["id"]), text(&one["name"]), text(&one["message"])])
    };
    ["deny", "confirm", "warn"].into_iter().flat_map(of_level).collect()
}

#[test]
#[ignore = "needs opa; scripts/test-peers runs it"]
fn the_manuals_policies_give_the_same_under_opa() {
    let (ours, input, checkout) = reviewed(UNDEFINED_HEADS);
    assert_eq!(asked_of_opa(&checkout, &input), ours);
    let (ours, mut input, checkout) = reviewed(GUIDE);
    assert_eq!(asked_of_opa(&checkout, &input), ours);
    input["cost"] = json!({"monthly_before": 10, "monthly_after": 900.5, "unpriced": []});
    assert!(asked_of_opa(&checkout, &input).iter().any(|[_, id, ..]| id == "over-budget"));
}
