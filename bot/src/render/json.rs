//! A review as `--format json` prints it. Programs rely on this shape, so it only ever grows.

use carina_core::plan::JsonPlan;
use carina_lang::{Diagnostic, Location, Span};
use jiff::Timestamp;
use serde::Serialize;

use super::text::seconds_up;
use super::{conflict_text, problem_text};
use crate::cost::JsonCost;
use crate::finding::{Finding, FindingId, Level};
use crate::problem::Problem;
use crate::repo::SettingsError;
use crate::review::{AnnotatedPlan, Basis, FoundConflict, Review, StackReview};

#[derive(Serialize)]
struct JsonReview<'a> {
    format_version: u32,
    /// Those that belong to no stack, or to several.
    errors: Vec<JsonDiagnostic<'a>>,
    /// The conflicts between stacks that were there before the change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<JsonDiagnostic<'a>>,
    stacks: Vec<JsonStack<'a>>,
}

#[derive(Serialize)]
struct JsonStack<'a> {
    path: &'a str,
    /// The head was compared with the base's files only.
    preview: bool,
    /// Null if there are errors.
    plan: Option<JsonPlan<'a>>,
    /// Null if no prices were asked for.
    cost: Option<JsonCost<'a>>,
    errors: Vec<JsonDiagnostic<'a>>,
    findings: Vec<JsonFinding<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reused_reads: Option<JsonReusedReads>,
}

#[derive(Serialize)]
struct JsonReusedReads {
    count: usize,
    oldest_at: Timestamp,
    age_seconds: u64,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    id: &'a FindingId,
    level: Level,
    message: &'a str,
    #[serde(rename = "type")]
    ty: Option<String>,
    name: Option<&'a str>,
    path: Option<String>,
    location: Option<&'a Location>,
}

/// `validate` prints these too.
#[derive(Serialize)]
pub struct JsonDiagnostic<'a> {
    code: &'a str,
    message: String,
    help: Option<&'a str>,
    location: Option<Location>,
}

impl<'a> From<&'a Diagnostic> for JsonDiagnostic<'a> {
    fn from(diagnostic: &'a Diagnostic) -> Self {
        Self {
            code: diagnostic.code.0,
            message: diagnostic.message.clone(),
            help: diagnostic.help.as_deref(),
            location: diagnostic.span.as_ref().map(Span::location),
        }
    }
}

impl Review {
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(&self.as_json())
    }

    /// The same for the same plans, whenever AWS was read for them.
    pub(super) fn to_timeless_json(&self) -> serde_json::Result<String> {
        let mut review = self.as_json();
        review.stacks.iter_mut().for_each(|stack| stack.reused_reads = None);
        serde_json::to_string_pretty(&review)
    }

    fn as_json(&self) -> JsonReview<'_> {
        let errors = self.settings_error.iter().map(bad_settings).chain(self.unformatted.iter().map(unformatted));
        let errors = errors.chain(self.new_conflicts().map(JsonDiagnostic::from)).collect();
        let warnings = self.conflicts.iter().filter(|found| !found.is_new).map(JsonDiagnostic::from).collect();
        let stacks = self.stacks.iter().map(stack).collect();
        JsonReview { format_version: 1, errors, warnings, stacks }
    }
}

impl From<&FoundConflict> for JsonDiagnostic<'_> {
    fn from(found: &FoundConflict) -> Self {
        let message = conflict_text(&found.stack, &found.conflict);
        Self { code: "stack-conflict", message, help: None, location: found.location.clone() }
    }
}

fn bad_settings(error: &SettingsError) -> JsonDiagnostic<'_> {
    let location = Location { path: error.file.clone(), line: error.line, column: error.column };
    JsonDiagnostic { code: "settings", message: error.message.clone(), help: None, location: Some(location) }
}

fn unformatted(location: &Location) -> JsonDiagnostic<'_> {
    JsonDiagnostic {
        code: "unformatted",
        message: format!("{} is not formatted", location.path.display()),
        help: Some("run `carina-bot fmt -r`"),
        location: Some(location.clone()),
    }
}

fn problem(problem: &Problem) -> JsonDiagnostic<'_> {
    let (code, message, help) = match problem {
        Problem::Error { code, message, help, .. } => {
            (code.as_deref().unwrap_or("other"), message.clone(), help.as_deref())
        }
        Problem::SharedState { .. } => ("shared-state", problem_text(problem), None),
        Problem::NotMigrated { .. } => ("not-migrated", problem_text(problem), None),
        Problem::NoLongerAStack => ("no-longer-a-stack", problem_text(problem), None),
    };
    JsonDiagnostic { code, message, help, location: problem.location().cloned() }
}

fn stack(stack: &StackReview) -> JsonStack<'_> {
    let problems = stack.outcome.as_ref().err().into_iter().flatten();
    JsonStack {
        path: stack.affected.path.as_str(),
        preview: stack.basis != Basis::Cloud,
        plan: stack.outcome.as_ref().ok().map(plan),
        cost: stack.outcome.as_ref().ok().and_then(|annotated| annotated.cost.as_ref()).map(JsonCost::from),
        errors: problems.map(problem).collect(),
        findings: stack.outcome.iter().flat_map(|annotated| &annotated.findings).map(finding).collect(),
        reused_reads: stack.outcome.iter().find_map(|annotated| annotated.reused_reads).map(|reused| JsonReusedReads {
            count: reused.count,
            oldest_at: reused.oldest_at,
            age_seconds: seconds_up(reused.age),
        }),
    }
}

fn finding(finding: &Finding) -> JsonFinding<'_> {
    JsonFinding {
        id: &finding.id,
        level: finding.level,
        message: &finding.message,
        ty: finding.resource.as_ref().map(|resource| resource.ty.to_string()),
        name: finding.resource.as_ref().map(|resource| resource.name.as_str()),
        path: finding.path.as_ref().map(ToString::to_string),
        location: finding.location.as_ref(),
    }
}

fn plan(annotated: &AnnotatedPlan) -> JsonPlan<'_> {
    let mut plan = JsonPlan::from(&annotated.shown);
    let listed = annotated.changes().filter(|(change, _)| change.placeholder_for_loop.is_none());
    for (json, (_, note)) in plan.changes.iter_mut().zip(listed) {
        json.cause = note.cause;
    }
    plan
}
