//! The gate's rules, as a table of cases.

use carina_core::backend::StateLocation;
use carina_core::plan::{AccountRegion, Action, Change, DeleteReason, PlanValue};
use carina_lang::{AttrPath, Reason, Step, Unknown};

use super::*;
use crate::forge::{PostedAt, Team};
use crate::repo::{ObjectId, Settings};

const ONE_APPROVAL: &str = "[[rule]]\napprovals = 1";
const TWO_APPROVALS: &str = "[[rule]]\napprovals = 2";
/// `olga` is in that team.
const OPS_APPLY: &str = "[[rule]]\nappliers = ['acme/ops']";

/// One stack. By default `author`'s merge of the plan `[set("a", "1")]` is queued, and nothing has changed since.
struct Case {
    settings: &'static [&'static str],
    plan: Option<Vec<Change>>,
    removes_stack: bool,
    waiting_upstreams: Vec<StackPath>,
    conflicts: Vec<Conflict>,
    hold: Option<Hold>,
    pending: Vec<Pending>,
    authority: Authority,
}

struct Pending {
    authorizations: Vec<Authorization>,
    change: PendingChange<'static>,
    is_in_confirmed_plan: bool,
}

fn usual() -> Case {
    Case {
        settings: &[""],
        plan: Some(vec![set("a", "1")]),
        removes_stack: false,
        waiting_upstreams: Vec::new(),
        conflicts: Vec::new(),
        hold: None,
        pending: vec![merge([set("a", "1")], "maintainer", &[])],
        authority: Authority::Recorded { is_first_plan: true },
    }
}

#[test]
fn what_an_authorized_plan_covers() {
    let unknown = || Case { pending: vec![merge([set_unknown("a")], "maintainer", &[])], ..usual() };
    let both = || Some(vec![set("a", "1"), set("b", "1")]);
    check([
        ("the reviewed plan", usual(), vec![]),
        ("less than was reviewed", Case { plan: Some(vec![]), ..usual() }, vec![]),
        ("more than was reviewed", Case { plan: both(), ..usual() }, vec![unreviewed("b")]),
        ("another value", Case { plan: Some(vec![set("a", "2")]), ..usual() }, vec![other_value("a")]),
        ("an Unknown that is now known", unknown(), vec![]),
        ("a direct push", Case { pending: vec![push("pat")], ..usual() }, vec![unreviewed("a")]),
        (
            "a direct push that changes nothing",
            Case { plan: Some(vec![]), pending: vec![push("pat")], ..usual() },
            vec![],
        ),
        (
            "two merges together",
            Case {
                plan: both(),
                pending: vec![waiting(merge([set("b", "1")], "m", &[])), merge([set("a", "1")], "m", &[])],
                ..usual()
            },
            vec![],
        ),
        (
            "a direct push does not set off a merge that waits",
            Case { pending: vec![waiting(merge([set("a", "1")], "m", &[])), push("pat")], ..usual() },
            vec![unreviewed("a")],
        ),
        (
            "an apply before the merge cannot use the authorization of what has landed",
            Case {
                plan: both(),
                pending: vec![
                    waiting(merge([set("b", "1")], "m", &[])),
                    before_merge(merge([set("a", "1")], "m", &["rita"])),
                ],
                ..usual()
            },
            vec![unreviewed("b")],
        ),
    ]);
}

#[test]
fn an_unauthorized_change_does_not_fill_in_anothers_unknowns() {
    let after = |earlier| Case { pending: vec![waiting(earlier), merge([set_unknown("a")], "m", &[])], ..usual() };
    let upstream_only = Pending { change: PendingChange { edits_stack: false, ..push("pat").change }, ..push("pat") };
    let mut confirmed = after(Pending { is_in_confirmed_plan: true, ..push("pat") });
    confirmed.pending[1].authorizations[0].planned_commit = Some(commit());
    check([
        ("after a direct push", after(push("pat")), vec![unreviewed("a")]),
        ("while it is still unknown", Case { plan: Some(vec![set_unknown("a")]), ..after(push("pat")) }, vec![]),
        ("after an authorized merge", after(merge([], "m", &[])), vec![]),
        ("after a push to an upstream stack", after(upstream_only), vec![]),
        ("when the confirmed plan already had the push", confirmed, vec![]),
        (
            "when the apply itself has filled it in",
            Case { authority: Authority::Recorded { is_first_plan: false }, ..after(push("pat")) },
            vec![],
        ),
    ]);
}

#[test]
fn who_must_apply_and_approve() {
    let merged =
        |settings, by, approvers| Case { settings, pending: vec![merge([set("a", "1")], by, approvers)], ..usual() };
    let after = |earlier, approvers| {
        let pending = vec![waiting(earlier), merge([set("a", "1")], "m", approvers)];
        Case { settings: &[ONE_APPROVAL], pending, ..usual() }
    };
    let lost_push = || Pending { change: PendingChange { has_unknown_author: true, ..push("").change }, ..push("") };
    let unmerged = |approvers| Case { pending: vec![before_merge(merge([set("a", "1")], "m", approvers))], ..usual() };
    let not_needed = vec![waiting(merge([set("b", "1")], "m", &[])), merge([set("a", "1")], "m", &["rita"])];
    check([
        ("no approval", merged(&[ONE_APPROVAL], "m", &[]), vec![approvals(1)]),
        ("one approval", merged(&[ONE_APPROVAL], "m", &["rita"]), vec![]),
        ("a change cannot loosen its own rules", merged(&["", TWO_APPROVALS], "m", &["rita"]), vec![approvals(1)]),
        ("a rule for another state", merged(&["[[rule]]\nstate = 's3://prod/*'\napprovals = 1"], "m", &[]), vec![]),
        ("merged by no applier", merged(&[OPS_APPLY], "m", &[]), vec![ops()]),
        ("merged by one of the team", merged(&[OPS_APPLY], "Olga", &[]), vec![]),
        ("each list of appliers counts", merged(&["[[rule]]\nappliers = ['m']", OPS_APPLY], "m", &[]), vec![ops()]),
        ("both are missing", merged(&[OPS_APPLY, ONE_APPROVAL], "m", &[]), vec![ops(), approvals(1)]),
        (
            "an unapproved merge that the plan does not need",
            Case { pending: not_needed, ..after(push("pat"), &[]) },
            vec![],
        ),
        ("approved by the pusher of what waits", after(push("pat"), &["pat"]), vec![approvals(1)]),
        ("approved by someone else", after(push("pat"), &["rita"]), vec![]),
        ("approved by one who may have pushed", after(lost_push(), &["rita"]), vec![approvals(1)]),
        ("approved by two, of whom one may have pushed", after(lost_push(), &["pat", "rita"]), vec![]),
        ("approved by the author of an approved merge", after(merge([], "m", &["rita"]), &["author"]), vec![]),
        ("before the merge, with no rule and no approval", unmerged(&[]), vec![approvals(1)]),
        ("before the merge, with an approval", unmerged(&["rita"]), vec![]),
    ]);
}

#[test]
fn what_needs_allow_destroy() {
    let deleting =
        |change: Change| Case { plan: Some(vec![change.clone()]), pending: vec![merge([change], "m", &[])], ..usual() };
    let allowed = |mut pending: Pending| {
        pending.authorizations[0].allow_destroy = true;
        pending
    };
    let (logs, other_logs, parameter) =
        (delete("logs.LogGroup", "l"), delete("logs.LogGroup", "m"), delete("ssm.Parameter", "p"));
    let protected = |change: &Change| Blocker::NeedsAllowDestroy(vec![change.address.clone()]);
    const NO_DATA: &str = "data_types = { remove = ['logs.LogGroup'] }";
    check([
        ("a type that holds no data", deleting(parameter.clone()), vec![]),
        ("a type that holds data", deleting(logs.clone()), vec![protected(&logs)]),
        ("a whole stack", Case { removes_stack: true, ..deleting(parameter.clone()) }, vec![protected(&parameter)]),
        ("a type that the settings exempt", Case { settings: &[NO_DATA], ..deleting(logs.clone()) }, vec![]),
        (
            "exempted by the change itself",
            Case { settings: &[NO_DATA, ""], ..deleting(logs.clone()) },
            vec![protected(&logs)],
        ),
        ("allowed", Case { pending: vec![allowed(merge([logs.clone()], "m", &[]))], ..deleting(logs.clone()) }, vec![]),
        (
            "allowed for another resource",
            Case {
                pending: vec![allowed(merge([other_logs], "m", &[])), merge([logs.clone()], "m", &[])],
                ..deleting(logs.clone())
            },
            vec![protected(&logs)],
        ),
    ]);
}

#[test]
fn holds_and_upstream_stacks() {
    let network = || StackPath::new("network".as_ref());
    let conflict = || Conflict::SecretExport { name: "key".to_owned(), other: network() };
    let follows = || Case { waiting_upstreams: vec![network()], ..usual() };
    check([
        ("held", Case { hold: Some(hold()), ..usual() }, vec![Blocker::Held(hold())]),
        (
            "held, and not reviewed either",
            Case { hold: Some(hold()), pending: vec![push("pat")], ..usual() },
            vec![Blocker::Held(hold())],
        ),
        ("held, with nothing to change", Case { hold: Some(hold()), plan: Some(vec![]), ..usual() }, vec![]),
        ("another stack objects", Case { conflicts: vec![conflict()], ..usual() }, vec![Blocker::Conflict(conflict())]),
        ("an upstream waits", follows(), vec![Blocker::Follows(network())]),
        (
            "an upstream has failed",
            Case { plan: None, settings: &[ONE_APPROVAL], ..follows() },
            vec![Blocker::Follows(network())],
        ),
    ]);
}

#[test]
fn a_request_hears_all_that_is_missing_in_order() {
    let asked = |request| Case { pending: vec![], authority: Authority::Requested(request), ..usual() };
    let unmerged = |approvers| Request { approvers: people(approvers), is_before_merge: true, ..Request::default() };
    let (network, logs) = (StackPath::new("network".as_ref()), delete("logs.LogGroup", "l"));
    let everything = Case {
        settings: &[OPS_APPLY],
        plan: Some(vec![logs.clone()]),
        waiting_upstreams: vec![network.clone()],
        hold: Some(hold()),
        ..asked(unmerged(&[]))
    };
    let destroy = Blocker::NeedsAllowDestroy(vec![logs.address.clone()]);
    check([
        ("a merge needs no approval", asked(Request::default()), vec![]),
        ("an apply before the merge needs one", asked(unmerged(&[])), vec![approvals(1)]),
        ("and it has one", asked(unmerged(&["rita"])), vec![]),
        (
            "but not from the pusher of what waits",
            Case { settings: &[ONE_APPROVAL], pending: vec![waiting(push("rita"))], ..asked(unmerged(&["rita"])) },
            vec![approvals(1)],
        ),
        (
            "the rules hold with no plan",
            Case { settings: &[OPS_APPLY], plan: None, ..asked(Request::default()) },
            vec![ops()],
        ),
        (
            "--allow-destroy",
            Case { plan: Some(vec![logs]), ..asked(Request { allow_destroy: true, ..Request::default() }) },
            vec![],
        ),
        (
            "everything",
            everything,
            vec![Blocker::Follows(network), ops(), approvals(1), destroy, Blocker::Held(hold())],
        ),
    ]);
}

#[track_caller]
fn check<const N: usize>(cases: [(&str, Case, Vec<Blocker>); N]) {
    let (location, commit) = (location(), commit());
    for (name, case, expected) in cases {
        let mut memberships = Memberships::default();
        memberships.add(&team(), &Login::new("olga"));
        let settings: Vec<_> = case.settings.iter().map(|text| Settings::parse(text).unwrap()).collect();
        let pending = case.pending.iter().map(|one| PendingChange {
            authorizations: &one.authorizations,
            included_in: one.is_in_confirmed_plan.then_some(&commit).into_iter().collect(),
            ..one.change.clone()
        });
        let blockers = decide(&Facts {
            plan: case.plan.map(plan).as_ref(),
            removes_stack: case.removes_stack,
            waiting_upstreams: &case.waiting_upstreams,
            conflicts: &case.conflicts,
            hold: case.hold.as_ref(),
            pending: pending.collect(),
            ..Facts::new(&Rules::of(&settings, Some(&location)), memberships, case.authority)
        });
        assert_eq!(blockers, expected, "{name}");
    }
}

fn push(by: &str) -> Pending {
    let change =
        PendingChange { contributors: people(&[by]), is_queued: true, edits_stack: true, ..PendingChange::default() };
    Pending { authorizations: Vec::new(), change, is_in_confirmed_plan: false }
}

fn merge<const N: usize>(reviewed: [Change; N], by: &str, approvers: &[&str]) -> Pending {
    let authorization = Authorization {
        plan: plan(reviewed.into()),
        posted_at: PostedAt::default(),
        is_confirmation: false,
        planned_commit: None,
        appliers: people(&[by]),
        approvers: people(approvers),
        allow_destroy: false,
        is_released: false,
        freeze_overriders: BTreeSet::new(),
    };
    Pending { authorizations: vec![authorization], ..push("author") }
}

fn waiting(pending: Pending) -> Pending {
    Pending { change: PendingChange { is_queued: false, ..pending.change }, ..pending }
}

fn before_merge(pending: Pending) -> Pending {
    Pending { change: PendingChange { is_before_merge: true, edits_stack: false, ..pending.change }, ..pending }
}

fn plan(changes: Vec<Change>) -> Plan {
    Plan { changes, ..Plan::empty(location()) }
}

fn delete(ty: &str, name: &str) -> Change {
    Change {
        address: Address { ty: format!("awscc.{ty}").parse().unwrap(), name: name.into() },
        action: Action::Delete { reason: DeleteReason::Orphan },
        target: AccountRegion { account: None, region: "eu-west-1".to_owned() },
        identifier: None,
        creation: None,
        moved_from: None,
        imported: None,
        taken_back: false,
        retained: false,
        placeholder_for_loop: None,
        before: None,
        after: None,
        diffs: Vec::new(),
        directives: Vec::new(),
        sent_again: Vec::new(),
        may_be_respelling: false,
        location: None,
    }
}

fn create(name: &str, value: PlanValue) -> Change {
    let after = Some([("value".to_owned(), value)].into());
    Change { action: Action::Create { vanished: false }, after, ..delete("ssm.Parameter", name) }
}

fn set(name: &str, value: &str) -> Change {
    create(name, PlanValue::String(value.to_owned()))
}

fn set_unknown(name: &str) -> Change {
    create(name, PlanValue::Unknown(Unknown::new(Reason::AfterApply { reference: "other.arn".to_owned() })))
}

fn unreviewed(name: &str) -> Blocker {
    Blocker::Differs(vec![Uncovered::Action { address: set(name, "").address }])
}

fn other_value(name: &str) -> Blocker {
    let path = AttrPath(vec![Step::Key("value".to_owned())]);
    Blocker::Differs(vec![Uncovered::Attribute { address: set(name, "").address, path }])
}

fn approvals(missing: usize) -> Blocker {
    Blocker::NeedsApprovals { missing }
}

fn ops() -> Blocker {
    Blocker::NeedsApplier(vec![Applier::Team(team())])
}

fn team() -> Team {
    Team { org: "acme".to_owned(), slug: "ops".to_owned() }
}

fn hold() -> Hold {
    Hold { repo: "acme/infra".to_owned().try_into().unwrap(), pull: PullNumber(7), created: BTreeSet::new() }
}

fn people(logins: &[&str]) -> BTreeSet<Login> {
    logins.iter().map(|login| Login::new(login)).collect()
}

fn location() -> StateLocation {
    StateLocation::S3 { bucket: "state".to_owned(), key: "app.json".to_owned() }
}

fn commit() -> ObjectId {
    "a".repeat(40).try_into().unwrap()
}
