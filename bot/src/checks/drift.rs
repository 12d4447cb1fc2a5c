//! Changes that overwrite what somebody did in the console.

use std::collections::BTreeSet;

use carina_core::plan::{Action, PlanValue};
use carina_lang::AttrPath;

use super::Check;
use super::subject::Subject;
use crate::inline::inline_text;
use crate::json_text::json_in;
use crate::statements::leaves;

pub(super) fn check(subject: &Subject) {
    if subject.change.action == (Action::Create { vanished: true }) {
        subject.report(Check::UndoesDrift, &AttrPath::default(), "it was deleted in AWS, and is made again".to_owned());
    }
    for diff in subject.change.diffs.iter().filter(|diff| diff.undoes_drift) {
        let name = subject.code(&diff.path);
        let message = match diff.before.as_ref().map(opened) {
            None => format!("{name} was removed in AWS"),
            Some(held @ (PlanValue::List(_) | PlanValue::Map(_))) => {
                let texts = |value: &PlanValue| leaves(value, &[]).into_iter().map(|leaf| inline_text(&leaf.value));
                let kept = BTreeSet::from_iter(diff.after.iter().map(opened).flat_map(|after| texts(&after)));
                match subject.codes(texts(&held).filter(|text| !kept.contains(text))) {
                    lost if lost.is_empty() => format!("{name} was changed in AWS"),
                    lost => format!("{name} was changed in AWS, and loses {lost}"),
                }
            }
            Some(held) => format!("{name} was set to {} in AWS", subject.code(inline_text(&held))),
        };
        subject.report(Check::UndoesDrift, &diff.path, message);
    }
}

fn opened(value: &PlanValue) -> PlanValue {
    json_in(value).unwrap_or_else(|| value.clone())
}
