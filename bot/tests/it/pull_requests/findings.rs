//! Findings and costs in the comment, the check and the JSON, and the lines that they point at.

use carina_bot::checks::{self, CheckLevels};
use carina_bot::cost::{Cost, Dollars, Priced, Unpriced};
use carina_bot::finding::{Acceptance, Finding, FindingId, Level, Source};
use carina_bot::forge::Login;
use carina_bot::render::{PlanPage, Size};
use carina_bot::repo::{AffectedStack, Settings, StackPath};
use carina_bot::review::{AnnotatedPlan, Basis, MergeEffect, Review, StackReview};
use carina_core::plan::{Action, Object, PlanValue};
use carina_testkit::github::{Edits, Pull};
use serde_json::{Value, json};

use super::made_up::*;
use super::world::*;

const FIREWALL: &str = "arguments { sources: list(String) }
let group = awscc.ec2.SecurityGroup {
  group_description = 'ssh'
  security_group_ingress = for source in sources {
    { ip_protocol = 'tcp', from_port = 22, to_port = 22, cidr_ip = source }
  }
}
";
const HOST: &str = "arguments {
  admins: String
  days: Int
}
let firewall = use { source = '../firewall' }
let ssh = firewall { sources = ['10.0.0.0/8', admins] }
let logs = awscc.logs.LogGroup { retention_in_days = days * 1 }
";

/// `admins` is on line 5.
fn host(admins: &str, days: u32) -> String {
    format!(
        "let host = use {{ source = '../modules/host' }}\nlet bastion = host {{\n  admins = '{admins}'\n  days = {days}\n}}\n"
    )
}

fn with_host(settings: &str) -> World {
    let modules = Edits::new().write("modules/firewall/main.crn", FIREWALL).write("modules/host/main.crn", HOST);
    World::applied(&modules.stack("app", &host("192.0.2.0/24", 30)).write("carina-bot.toml", settings))
}

fn annotations(pull: &Pull) -> Value {
    let brief = |note: &Value| json!([note["title"], note["annotation_level"], note["path"], note["start_line"]]);
    pull.plan_check().annotations.iter().map(brief).collect()
}

#[test]
fn a_finding_is_at_the_outermost_callers_argument_and_only_warns() {
    let world = with_host("");
    let pull = world.open(&stack("app", &host("0.0.0.0/0", 7)));
    let expected =
        json!([["open-ingress", "warning", "app/main.crn", 5], ["shorter-retention", "warning", "app/main.crn", 6]]);
    assert_eq!((pull.conclusion().as_str(), annotations(&pull)), ("success", expected));
    assert_says(
        &pull.plan(),
        &[
            "[!CAUTION]\n> - **Opens to the world** (`open-ingress`). ",
            "lets in `tcp 22` from `0.0.0.0/0` ([`main.crn:5`]",
        ],
    );
}

#[test]
fn settings_raise_a_check_or_turn_it_off() {
    let world =
        with_host("[checks]\nopen-ingress = 'deny'\nshorter-retention = 'off'\nfrom-a-later-release = 'deny'\n");
    let pull = world.open(&stack("app", &host("0.0.0.0/0", 7)).write("carina-bot.toml", ""));
    assert_eq!(annotations(&pull), json!([["open-ingress", "failure", "app/main.crn", 5]]));
    assert_eq!((pull.conclusion().as_str(), pull.plan_check().title.as_str()), ("failure", "1 denial; 2 to change"));
    assert_says(
        &pull.plan(),
        &["[!CAUTION]\n> - **Denied** by `open-ingress`.", "What expires meanwhile in `bastion.logs`"],
    );

    let checkout = world.checkout();
    let output = world.run(checkout.path(), "review --base main --head pull/2 --json");
    let review: Value = serde_json::from_slice(&output.stdout).unwrap();
    let finding = json!({
        "id": "open-ingress", "level": "deny", "message": "lets in `tcp 22` from `0.0.0.0/0`",
        "type": "awscc.ec2.SecurityGroup", "name": "bastion.ssh.group", "path": "security_group_ingress[1].cidr_ip",
        "location": { "path": "app/main.crn", "line": 5, "column": 12 },
    });
    assert_eq!((output.status.code(), &review["stacks"][0]["findings"]), (Some(1), &json!([finding])));

    std::fs::write(checkout.path().join("app/main.crn"), source("app", &host("0.0.0.0/0", 7))).unwrap();
    let text = String::from_utf8(world.run(checkout.path(), "plan app").stdout).unwrap();
    assert_says(&text, &["from `0.0.0.0/0` (denied)\n    --> app/main.crn:5:12"]);
    assert_omits(&text, &["shorter-retention"]);
}

#[test]
fn one_change_alone_gives_the_same_finding_with_no_secret_in_it() {
    let text = |text: &str| PlanValue::String(text.to_owned());
    let attributes = Object::from([("password".to_owned(), text("long-hush")), ("note".to_owned(), text("new"))]);
    let mut drifted = change("a", Action::Update, attributes);
    (drifted.diffs[0].undoes_drift, drifted.diffs[0].before) = (true, Some(text("it is long-hush")));
    let whole = plan(vec![change("b", CREATE, Object::new()), drifted.clone()]);
    let alone = checks::run(&plan(vec![drifted]), &CheckLevels::default());
    assert_eq!(alone, AnnotatedPlan::new(whole, Vec::new(), &Settings::default()).findings);
    assert_eq!(alone[0].message, "`note` was set to `it is (secret)` in AWS");
}

#[test]
fn a_misspelt_check_fails_the_pull_request_that_writes_it() {
    let pull = one_stack().open(&Edits::new().write("carina-bot.toml", "[checks]\n\nopen-ingres = 'deny'\n"));
    assert_says(
        &pull.plan(),
        &["carina-bot.toml:3: \"open-ingres\" is no built-in check; did you mean \"open-ingress\"?"],
    );
    assert_eq!(pull.conclusion(), "failure");
}

#[test]
fn links_and_annotations_have_the_heads_lines_when_the_base_has_grown() {
    let world = with_host("");
    let pull = world.repo.open("writer", &stack("app", &host("0.0.0.0/0", 30)));
    let grown = "# A note.\n".repeat(20) + &source("app", &host("192.0.2.0/24", 30));
    world.repo.push("main", "writer", &Edits::new().write("app/main.crn", &grown));
    world.deliver();
    assert_eq!(annotations(&pull), json!([["open-ingress", "warning", "app/main.crn", 5]]));
    assert_says(&pull.plan(), &[&format!("/blob/{}/app/main.crn#L5)", pull.plan_check().head_sha)]);
}

/// The comment on a plan that creates the queues `q0` to `q11`.
fn comment_with(edit: impl FnOnce(&mut AnnotatedPlan)) -> String {
    let changes = (0..12).map(|n| change(&format!("q{n}"), CREATE, Object::new())).collect();
    let mut annotated = AnnotatedPlan::new(plan(changes), Vec::new(), &Settings::default());
    edit(&mut annotated);
    let affected = AffectedStack::alone(StackPath::new("app".as_ref()), None);
    let stack = StackReview::new(affected, Basis::Cloud, Ok(annotated), &Settings::default());
    let review = Review { stacks: vec![stack], ..Review::default() };
    PlanPage::new(&review, None, MergeEffect::MergeApplies).body(Size::Comment)
}

fn by_policy(annotated: &AnnotatedPlan, id: &str, level: Level, resource: Option<usize>) -> Finding {
    Finding {
        id: FindingId(id.to_owned()),
        level,
        source: Source::Repository,
        message: "ask @ops".to_owned(),
        resource: resource.map(|position| annotated.shown.changes[position].address.clone()),
        path: None,
        location: None,
        acceptance: None,
    }
}

#[test]
fn each_level_says_what_it_asks_for() {
    let comment = comment_with(|annotated| {
        let acceptance = Some(Acceptance { by: Login::new("bob"), reason: "for a week".to_owned() });
        annotated.add_findings(vec![
            by_policy(annotated, "untagged", Level::Warn, None),
            Finding { acceptance, ..by_policy(annotated, "large", Level::Confirm, Some(0)) },
            by_policy(annotated, "large", Level::Confirm, Some(1)),
            by_policy(annotated, "large", Level::Confirm, Some(2)),
            by_policy(annotated, "banned", Level::Deny, Some(3)),
        ]);
    });
    let boxes = "> [!CAUTION]
> - **Denied** by `banned`. `awscc.sqs.Queue` `q3` in `app`: `ask @ops`.
> - **Needs accepting**: `large`. `q1` and `q2` in `app`: `ask @ops`. To accept it, comment `/carina accept large REASON`.

> [!WARNING]
> - **Accepted**: `large`. `awscc.sqs.Queue` `q0` in `app`: `ask @ops`. `bob` accepted it: `for a week`.
> - **A policy warns** (`untagged`). In `app`: `ask @ops`.
";
    assert_says(&comment, &[boxes]);
}

#[test]
fn findings_that_the_boxes_have_no_room_for_are_folded_below_them() {
    let comment = comment_with(|annotated| {
        let each = (0..12).map(|n| by_policy(annotated, &format!("rule-{n}"), Level::Confirm, Some(n)));
        annotated.add_findings(each.collect());
    });
    assert_says(&comment, &["<summary>4 more findings</summary>"]);
    assert_eq!(comment.matches("`/carina accept rule-").count(), 12);
}

#[test]
fn cost_is_shown_in_total_and_by_resource_and_only_if_it_changes() {
    let with_cost = |prices: &[(f64, f64)], is_all_priced: bool| {
        comment_with(|annotated| {
            let resource = |position: usize| annotated.shown.changes[position].address.clone();
            let priced = |(position, (before, after)): (usize, &(f64, f64))| Priced {
                resource: resource(position),
                before: Dollars(*before),
                after: Dollars(*after),
            };
            let unpriced =
                (!is_all_priced).then(|| Unpriced { resource: resource(11), reason: "no price matches".to_owned() });
            annotated.cost = Some(Cost {
                priced: prices.iter().enumerate().map(priced).collect(),
                unpriced: Vec::from_iter(unpriced),
            });
        })
    };
    assert_says(
        &with_cost(&[(0.0, 1250.499), (20.0, 10.0)], false),
        &[
            "\n**Cost: +$1,240.50 a month** in fixed charges. Not priced: `q11` (`no price matches`).\n",
            "+ awscc.sqs.Queue q0  # +$1,250.50 a month\n+ awscc.sqs.Queue q1  # -$10.00 a month\n",
        ],
    );
    assert_says(&with_cost(&[], false), &["\n**Cost** is not priced for `q11` (`no price matches`).\n"]);
    assert_omits(&with_cost(&[(5.0, 5.0)], true), &["Cost", "$"]);
}
