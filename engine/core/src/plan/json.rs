//! The plan as `--format json` prints it. Programs rely on this shape, so it only ever grows.

use std::collections::BTreeMap;

use carina_lang::{AttrPath, Reason, ResourceName, Unknown};
use serde::{Serialize, Serializer};

use super::model::{Action, Change, DeleteReason, Effect, Plan, ReplaceOrder, Summary, Warning};
use super::value::{Object, PlanValue};

#[derive(Serialize)]
pub struct JsonPlan<'a> {
    format_version: u32,
    summary: Summary,
    has_changes: bool,
    /// In the order of [`Plan::changes`], without the stand-ins for loops.
    pub changes: Vec<JsonChange<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept_drift: Vec<JsonDrift<'a>>,
    loops: Vec<JsonLoop<'a>>,
    exports: Vec<JsonExport<'a>>,
    warnings: &'a [Warning],
}

#[derive(Serialize)]
pub struct JsonChange<'a> {
    #[serde(skip)]
    pub source: &'a Change,
    action: &'static str,
    #[serde(rename = "type")]
    ty: String,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    identifier: Option<&'a str>,
    #[serde(skip_serializing_if = "is_false")]
    orphan: bool,
    #[serde(skip_serializing_if = "is_false")]
    deposed: bool,
    #[serde(skip_serializing_if = "is_false")]
    imported: bool,
    #[serde(skip_serializing_if = "is_false")]
    taken_back: bool,
    #[serde(skip_serializing_if = "is_false")]
    retained: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved_from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    create_before_destroy: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    renamed_for_good: Option<&'a str>,
    before: Option<Fields<'a>>,
    after: Option<After<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    forced_by: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    may_need_replacing: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sent_again: Vec<String>,
    #[serde(skip_serializing_if = "is_false")]
    may_be_respelling: bool,
    unknowns: Vec<JsonUnknown<'a>>,
    /// Why it changes. Only a review, which also plans the base, can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum After<'a> {
    Plain(Fields<'a>),
    Marked(BTreeMap<&'a str, Marked<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    PullRequest,
    Base,
    Drift,
}

#[derive(Serialize)]
struct JsonDrift<'a> {
    #[serde(rename = "type")]
    ty: String,
    name: &'a str,
    path: String,
    written: Option<Plain<'a>>,
    held: Option<Plain<'a>>,
}

#[derive(Serialize)]
struct JsonUnknown<'a> {
    path: String,
    reason: &'static str,
    waits_for: Option<&'a str>,
}

#[derive(Serialize)]
struct JsonLoop<'a> {
    name: &'a str,
    waits_for: &'a str,
    template: Vec<JsonChange<'a>>,
}

#[derive(Serialize)]
struct JsonExport<'a> {
    name: &'a str,
    before: Option<Plain<'a>>,
    after: Option<Plain<'a>>,
    unknowns: Vec<JsonUnknown<'a>>,
}

impl<'a> From<&'a Plan> for JsonPlan<'a> {
    fn from(plan: &'a Plan) -> Self {
        let changes_of = |owner: Option<&str>| {
            plan.changes
                .iter()
                .filter(|change| change.placeholder_for_loop.as_deref() == owner)
                .map(JsonChange::from)
                .collect()
        };
        let loops = plan.loops.iter().map(|pending| JsonLoop {
            name: &pending.name,
            waits_for: &pending.collection,
            template: changes_of(Some(&pending.name)),
        });
        let exports = plan.changed_exports().map(|(name, export)| JsonExport {
            name,
            before: export.before.as_ref().map(Plain),
            after: export.after.as_ref().map(Plain),
            unknowns: json_unknowns(export.after.as_ref().map(PlanValue::unknowns).unwrap_or_default()),
        });
        let kept_drift = plan.kept_drift.iter().flat_map(|change| {
            change.diffs.iter().map(|diff| JsonDrift {
                ty: change.address.ty.to_string(),
                name: change.address.name.as_str(),
                path: diff.path.to_string(),
                written: diff.after.as_ref().map(Plain),
                held: diff.before.as_ref().map(Plain),
            })
        });
        Self {
            format_version: 1,
            summary: plan.summary(),
            has_changes: plan.has_changes(),
            changes: changes_of(None),
            kept_drift: kept_drift.collect(),
            loops: loops.collect(),
            exports: exports.collect(),
            warnings: &plan.warnings,
        }
    }
}

impl<'a> From<&'a Change> for JsonChange<'a> {
    fn from(change: &'a Change) -> Self {
        let paths = |wanted: fn(Effect) -> bool| {
            change.diffs.iter().filter(|diff| wanted(diff.effect)).map(|diff| diff.path.to_string()).collect()
        };
        Self {
            source: change,
            action: match change.action {
                Action::Create { .. } => "create",
                Action::Update => "update",
                Action::Replace { .. } => "replace",
                Action::Delete { .. } => "delete",
                Action::Forget => "forget",
                Action::Read => "read",
                Action::Record if change.imported.is_some() => "import",
                Action::Record if change.taken_back => "take_back",
                Action::Record if change.moved_from.is_some() => "move",
                Action::Record => "directives",
            },
            ty: change.address.ty.to_string(),
            name: change.address.name.as_str(),
            identifier: change.identifier.as_ref().map(|identifier| identifier.0.as_str()),
            orphan: change.action == Action::Delete { reason: DeleteReason::Orphan },
            deposed: change.action == Action::Delete { reason: DeleteReason::Deposed },
            imported: change.imported.is_some(),
            taken_back: change.taken_back,
            retained: change.retained,
            moved_from: change.moved_from.as_ref().map(ResourceName::as_str),
            create_before_destroy: match &change.action {
                Action::Replace { order, .. } => Some(*order != ReplaceOrder::DeleteFirst),
                _ => None,
            },
            renamed_for_good: change.renamed_for_good(),
            before: change.before.as_ref().map(Fields),
            after: change.after.as_ref().map(|after| After::Plain(Fields(after))),
            changed: paths(|_| true),
            forced_by: paths(|effect| effect == Effect::ForcesReplacement),
            may_need_replacing: paths(|effect| effect == Effect::MayNeedReplacing),
            sent_again: change.sent_again.iter().map(ToString::to_string).collect(),
            may_be_respelling: change.may_be_respelling,
            unknowns: json_unknowns(change.unknowns()),
            cause: None,
        }
    }
}

impl<'a> JsonChange<'a> {
    /// For a policy, which would take a value that is left out for one that is not set.
    pub fn marking_unknowns(change: &'a Change) -> Self {
        Self { after: change.after.as_ref().map(|after| After::Marked(marked(after))), ..Self::from(change) }
    }
}

fn json_unknowns(unknowns: Vec<(AttrPath, &Unknown)>) -> Vec<JsonUnknown<'_>> {
    let mut listed = Vec::new();
    for (path, unknown) in unknowns {
        for reason in unknown.reasons() {
            let (path, waits_for) = (path.to_string(), super::waits_for(reason));
            listed.push(JsonUnknown { path, reason: reason_name(reason), waits_for });
        }
    }
    listed
}

fn reason_name(reason: &Reason) -> &'static str {
    match reason {
        Reason::GeneratedName => "generated_name",
        Reason::AfterApply { .. } => "after_apply",
        Reason::LoopElement { .. } => "loop_element",
        Reason::UpstreamRef { .. } => "upstream_ref",
        Reason::PostCreateReadIncomplete { .. } => "post_create_read_incomplete",
        Reason::Withheld { .. } => "withheld",
    }
}

/// As [`Plain`], except that an Unknown is `{"unknown": REASON}`.
struct Marked<'a>(&'a PlanValue);

fn marked(fields: &Object) -> BTreeMap<&str, Marked<'_>> {
    fields.iter().map(|(key, value)| (key.as_str(), Marked(value))).collect()
}

impl Serialize for Marked<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            PlanValue::List(items) => serializer.collect_seq(items.iter().map(Marked)),
            PlanValue::Map(fields) => marked(fields).serialize(serializer),
            PlanValue::Unknown(unknown) => {
                serializer.collect_map([("unknown", unknown.reasons().max().map(reason_name))])
            }
            known => Plain(known).serialize(serializer),
        }
    }
}

/// Plain JSON: a secret is the text `(secret)`, and an Unknown is left out of a map and null in a list.
pub struct Plain<'a>(pub &'a PlanValue);

pub struct Fields<'a>(pub &'a Object);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            PlanValue::Bool(value) => value.serialize(serializer),
            PlanValue::Int(value) => value.serialize(serializer),
            PlanValue::Float(value) => value.serialize(serializer),
            PlanValue::String(value) => value.serialize(serializer),
            PlanValue::List(items) => serializer.collect_seq(items.iter().map(Plain)),
            PlanValue::Map(fields) => Fields(fields).serialize(serializer),
            PlanValue::Secret(_) => serializer.serialize_str("(secret)"),
            PlanValue::Unknown(_) => serializer.serialize_none(),
        }
    }
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let known = self.0.iter().filter(|(_, value)| !matches!(value, PlanValue::Unknown(_)));
        known.map(|(key, value)| (key, Plain(value))).collect::<BTreeMap<_, _>>().serialize(serializer)
    }
}

fn is_false(value: &bool) -> bool {
    !value
}
