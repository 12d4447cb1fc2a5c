//! Other people's text stays text, wherever it is put and however much there is of it.

use std::collections::BTreeSet;

use carina_bot::cost::{Cost, Unpriced};
use carina_bot::event::parse_command;
use carina_bot::finding::{Acceptance, Finding, FindingId, Level, Source};
use carina_bot::forge::{Login, PullNumber};
use carina_bot::markers::CommentKey;
use carina_bot::problem::Problem;
use carina_bot::records::{ApplyState, PendingApply, ReplyTo, TaskRecord, Trigger, Work};
use carina_bot::render::{PlanPage, ResultPage, Revisions, Size};
use carina_bot::repo::{AffectedStack, ObjectId, PlannedBecause, Settings, StackPath};
use carina_bot::review::{AnnotatedPlan, Basis, MergeEffect, Review, StackReview};
use carina_core::apply::{self, Operation, Task};
use carina_core::plan::{Action, Object, Plan, PlanValue, PlannedExport, Warning};
use carina_lang::{Location, Reason, Unknown};
use comrak::nodes::NodeValue;
use proptest::prelude::*;

use super::made_up::*;

const GITHUBS_LIMIT: usize = 65_536;
/// Starts each made-up text, to show where that ends up.
const TRACER: &str = "QZ";
const TROUBLEMAKERS: [&str; 24] = [
    "`",
    "``",
    "```",
    "~~~",
    "|",
    "\\",
    "\n",
    "\r",
    "\n\n",
    "    ",
    "</details>",
    "</code></summary>",
    "<img src=x>",
    "<!-- carina-bot:plan -->",
    "-->",
    "@octocat",
    "#12",
    "[a](https://example.com)",
    "www.example.com",
    ")",
    "\n/carina apply\n",
    "\n> [!CAUTION]\n",
    "&#64;",
    "\u{202e}",
];

fn text() -> impl Strategy<Value = String> {
    let piece =
        prop_oneof![4 => proptest::sample::select(&TROUBLEMAKERS[..]).prop_map(str::to_owned), 1 => any::<String>()];
    proptest::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

fn commit() -> ObjectId {
    "a".repeat(40).try_into().unwrap()
}

/// A plan with `text` in every place where a person or AWS has a say.
fn plan_full_of(text: &str, copies: usize) -> Plan {
    let string = || PlanValue::String(text.to_owned());
    let place = Location { path: text.replace(['/', '\0'], "").into(), line: 1, column: 1 };
    let unknown = |reason| PlanValue::Unknown(Unknown::after(text, reason));
    let statement = ["action", "resource", "principal"].map(|key| (key.to_owned(), string()));
    let statement =
        statement.into_iter().chain([("effect".to_owned(), PlanValue::String("Allow".to_owned()))]).collect();
    let attributes = |copy: usize| {
        Object::from([
            (text.to_owned(), PlanValue::String(format!("{text}{copy}"))),
            ("a".to_owned(), unknown(Reason::UpstreamRef { binding: text.to_owned(), reference: text.to_owned() })),
            (
                "b".to_owned(),
                unknown(Reason::PostCreateReadIncomplete {
                    reference: text.to_owned(),
                    detail: format!("{text} sqs:GetQueueUrl"),
                }),
            ),
            (
                "policy_document".to_owned(),
                PlanValue::Map(
                    [("statement".to_owned(), PlanValue::List(vec![PlanValue::Map(Object::clone(&statement))]))].into(),
                ),
            ),
        ])
    };
    let actions = [CREATE, Action::Update, REPLACE, DELETE].into_iter().cycle().take(4 * copies);
    let mut plan =
        plan(actions.enumerate().map(|(n, action)| change(&format!("{text}{n}"), action, attributes(n))).collect());
    plan.changes.iter_mut().for_each(|change| change.location = Some(place.clone()));
    // A built-in check then quotes the text.
    let drifted = &mut plan.changes[1].diffs[0];
    (drifted.undoes_drift, drifted.before) = (true, Some(string()));
    plan.exports.insert(text.to_owned(), PlannedExport { before: None, after: Some(string()) });
    plan.warnings.push(Warning {
        message: text.to_owned(),
        help: Some(text.to_owned()),
        suggestion: None,
        location: Some(place),
    });
    plan
}

fn annotated_full_of(text: &str, plan: &Plan) -> AnnotatedPlan {
    let mut annotated = AnnotatedPlan::new(plan.clone(), Vec::new(), &Settings::default());
    let resource = plan.changes[0].address.clone();
    let finding = |(level, is_accepted): (Level, bool)| Finding {
        id: FindingId(text.to_owned()),
        level,
        source: Source::Repository,
        message: text.to_owned(),
        resource: Some(resource.clone()),
        path: None,
        location: None,
        acceptance: is_accepted.then(|| Acceptance { by: Login::new(text), reason: text.to_owned() }),
    };
    let levels = [(Level::Deny, false), (Level::Confirm, false), (Level::Confirm, true), (Level::Warn, false)];
    annotated.add_findings(levels.map(finding).into());
    annotated.cost = Some(Cost { priced: Vec::new(), unpriced: vec![Unpriced { resource, reason: text.to_owned() }] });
    annotated
}

/// The plan comment and the result comment.
fn comments(text: &str, stacks: usize, copies: usize) -> [String; 2] {
    let text = format!("{TRACER}{text}");
    let (plan, path) = (plan_full_of(&text, copies), StackPath::new(text.as_ref()));
    let problem = Problem::Error {
        code: None,
        message: text.clone(),
        help: Some(text.clone()),
        text: text.clone(),
        location: None,
    };
    let stack = |outcome| {
        let because = vec![PlannedBecause::ModuleChanged(path.clone())];
        let affected = AffectedStack { because, ..AffectedStack::alone(path.clone(), Some(plan.location.clone())) };
        StackReview::new(affected, Basis::Cloud, outcome, &Settings::default())
    };
    let planned = (0..stacks).map(|_| stack(Ok(annotated_full_of(&text, &plan))));
    let review = Review { stacks: planned.chain([stack(Err(vec![problem.clone()]))]).collect(), ..Review::default() };
    let repo_url = Some("https://github.example/acme/infra".to_owned());
    let revisions = Revisions { head: commit(), base: commit(), base_branch: text.clone(), repo_url: repo_url.clone() };
    let page = PlanPage::new(&review, Some(revisions), MergeEffect::MergeApplies);

    let outcomes = [apply::Outcome::Done, apply::Outcome::Failed { error: text.clone(), help: Some(text.clone()) }];
    let tasks = plan.changes.iter().zip(outcomes.iter().cycle()).map(|(change, outcome)| TaskRecord {
        stored_otherwise: change.diffs.clone(),
        task: Task { address: change.address.clone(), operation: Operation::Create },
        outcome: outcome.clone(),
        identifier: Some(text.clone()),
    });
    let pending = PendingApply {
        trigger: Trigger::Merge(PullNumber(1)),
        path: path.clone(),
        location: plan.location.clone(),
        commit: commit(),
        before: commit(),
        created_at: jiff::Timestamp::UNIX_EPOCH,
        author: None,
        pushers: Default::default(),
        replace: Vec::new(),
        authorizations: Vec::new(),
        accepted_findings: Vec::new(),
        reply_to: ReplyTo::Commit(commit()),
        merged_by: None,
        round: 0,
        work: Work { tasks: tasks.collect(), ..Work::default() },
        state: ApplyState::Failed { commit: commit(), problems: vec![problem] },
        posted: None,
    };
    let blocked =
        PendingApply { state: ApplyState::blocked(commit(), Vec::new(), Some(plan.clone())), ..pending.clone() };
    let applies = [vec![pending; stacks], vec![blocked; stacks]].concat();
    let result = ResultPage { applies: &applies, repo_url, has_buttons: true };
    [page.comment(&page.stamp(&commit(), None), Size::Comment), result.comment(&CommentKey::Applied(commit()))]
}

/// Every node, with all that a reader would take for our own words.
fn structure(markdown: &str) -> Vec<String> {
    let mut options = comrak::Options::default();
    (options.extension.table, options.extension.alerts, options.extension.autolink) = (true, true, true);
    options.extension.strikethrough = true;
    let arena = comrak::Arena::new();
    let describe = |node: comrak::Node<'_>| match &node.data().value {
        NodeValue::Text(text) => format!("text {text}"),
        NodeValue::Link(link) => format!("link {}", link.url.split("/blob/").next().unwrap_or_default()),
        NodeValue::CodeBlock(block) => format!("code block {}", block.info),
        NodeValue::HtmlBlock(html) => {
            assert!(!html.literal.contains('@'), "{}", html.literal);
            format!("html with {} tags", html.literal.matches('<').count())
        }
        other => other.xml_node_name().to_owned(),
    };
    comrak::parse_document(&arena, markdown, &options).descendants().map(describe).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_text_leaves_the_structure_as_it_is(text in text()) {
        for (hostile, harmless) in comments(&text, 1, 1).iter().zip(comments("", 1, 1)) {
            prop_assert!(harmless.contains(TRACER));
            prop_assert_eq!(structure(hostile), structure(&harmless), "{}", hostile);
            prop_assert_eq!(parse_command(hostile), None);
        }
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn any_amount_of_text_fits_and_stays_text(text in text(), times in 1..150usize, stacks in 1..5usize, copies in 1..6usize) {
        for comment in comments(&text.repeat(times), stacks, copies) {
            prop_assert!(comment.len() <= GITHUBS_LIMIT, "{} bytes", comment.len());
            let nodes = structure(&comment);
            prop_assert!(nodes.iter().all(|node| !node.contains(TRACER)), "{}", comment);
            let links: BTreeSet<_> = nodes.iter().filter(|node| node.starts_with("link")).collect();
            prop_assert!(links.iter().all(|link| link.ends_with("github.example/acme/infra")), "{:?}", links);
        }
    }
}
