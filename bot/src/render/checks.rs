//! The plan as a check, with annotations at source lines.

use std::collections::BTreeSet;

use askama::Template;
use carina_core::plan::{Action, Effect};
use carina_lang::{Location, Revision};
use carina_schema::Remaking;

use super::conflict::conflict_text;
use super::findings::finding_text;
use super::plan::{Part, PlanPage};
use super::section::problem_text;
use super::text::{Code, Named, Truncated, one_line};
use crate::finding::Level;
use crate::forge::{Annotation, AnnotationLevel, CheckReport, Conclusion};

#[derive(Template)]
#[template(path = "plan/replacement.md")]
struct Replacement {
    what: Named,
    attributes: Truncated<Code>,
    holds_data: bool,
}

pub fn plan_check(page: &PlanPage<'_>) -> CheckReport {
    CheckReport {
        conclusion: if page.has_failed() { Conclusion::Failure } else { Conclusion::Success },
        title: page.title().to_string(),
        summary: page.part(Part::Overview),
        details: Some(page.part(Part::Details)).filter(|details| !details.is_empty()),
        annotations: plan_annotations(page),
        button: None,
    }
}

/// Errors first, since only the first few are sent.
pub fn plan_annotations(page: &PlanPage<'_>) -> Vec<Annotation> {
    let mut found: Vec<_> = Vec::new();
    if let Some(error) = &page.review.settings_error {
        let (path, message) = (error.file.to_string_lossy().into_owned(), error.message.clone());
        found.push(Annotation {
            title: path.clone(),
            path,
            line: error.line,
            level: AnnotationLevel::Failure,
            message,
        });
    }
    found.extend(page.review.unformatted.iter().map(|location| Annotation {
        path: location.path.to_string_lossy().into_owned(),
        line: location.line,
        level: AnnotationLevel::Failure,
        title: "Not formatted".to_owned(),
        message: "Run `carina-bot fmt -r`.".to_owned(),
    }));
    found.extend(page.review.conflicts.iter().filter_map(|one| {
        let location = one.location.as_ref()?;
        Some(Annotation {
            path: location.path.to_string_lossy().into_owned(),
            line: location.line.max(1),
            level: if one.is_new { AnnotationLevel::Failure } else { AnnotationLevel::Warning },
            title: one.stack.to_string(),
            message: conflict_text(&one.stack, &one.conflict),
        })
    }));
    for stack in &page.review.stacks {
        let at = |location: &Location, level, message| Annotation {
            path: location.path.to_string_lossy().into_owned(),
            line: location.line.max(1),
            level,
            title: stack.affected.path.to_string(),
            message,
        };
        for problem in stack.outcome.as_ref().err().into_iter().flatten() {
            found.extend(
                problem.location().map(|location| at(location, AnnotationLevel::Failure, problem_text(problem))),
            );
        }
        for finding in stack.outcome.iter().flat_map(|annotated| &annotated.findings) {
            let level = if finding.level == Level::Deny { AnnotationLevel::Failure } else { AnnotationLevel::Warning };
            let title = one_line(&finding.id.0, 200);
            let annotation = finding.location.as_ref().map(|location| at(location, level, finding_text(finding)));
            found.extend(annotation.map(|annotation| Annotation { title, ..annotation }));
        }
        let changes = stack.outcome.iter().flat_map(|annotated| annotated.changes());
        let changes =
            changes.filter(|(change, note)| note.loses_data || change.address.ty.remaking() != Some(Remaking::Routine));
        for (change, note) in changes.filter(|(change, _)| matches!(change.action, Action::Replace { .. })) {
            let forcing = || change.diffs.iter().filter(|diff| diff.effect == Effect::ForcesReplacement);
            let attributes = Truncated::codes(forcing().map(|diff| &diff.path), 6);
            let message = Replacement { what: Named::new(&change.address), attributes, holds_data: note.loses_data };
            let location = forcing().find_map(|diff| diff.location.as_ref()).or(change.location.as_ref());
            found.extend(location.map(|location| at(location, AnnotationLevel::Warning, message.to_string())));
        }
    }
    // A line of another repository has no place in this pull request.
    found.retain(|annotation| Revision::holding(annotation.path.as_ref()).is_none());
    // Each stack that uses a module finds the same on its lines.
    let mut said = BTreeSet::new();
    found.retain(|one| said.insert((one.path.clone(), one.line, one.title.clone(), one.message.clone())));
    found.iter_mut().for_each(|one| one.line = page.review.lines.in_head(one.path.as_ref(), one.line));
    found.sort_by_key(|annotation| annotation.level);
    found
}
