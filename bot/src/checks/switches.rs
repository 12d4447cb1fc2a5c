//! Settings that open a resource or take a safeguard away, as the type facts list them.

use carina_core::plan::{Object, PlanValue};
use carina_lang::{AttrPath, Step};
use carina_schema::{Hazard, Switch};

use super::Check;
use super::subject::{Held, Subject, held_at, is_everyone, known, values_at};

/// How one switch stands, in each element of the lists on its path.
#[derive(Default)]
struct Standing<'a> {
    safe: usize,
    /// With `None` where it is not set.
    risky: Vec<(AttrPath, Option<String>)>,
    hidden: Vec<(AttrPath, &'a PlanValue)>,
}

pub(super) fn check(subject: &Subject) {
    for (hazard, path, switch) in &subject.stakes.switches {
        let after = Standing::of(&subject.after, path, switch);
        if after.risky.is_empty() && after.hidden.is_empty() {
            continue;
        }
        let before = subject.before.map(|before| Standing::of(before, path, switch));
        let Some(check) = check_for(*hazard, switch, before.as_ref(), &after) else { continue };
        for (path, value) in &after.hidden {
            subject.is_hidden(check, path, value);
        }
        let meaning = |value: &Option<String>| value.clone().or_else(|| switch.is.first().cloned());
        let is_new = |value| {
            before.as_ref().is_none_or(|before| {
                let is_wider =
                    *hazard == Hazard::Public && before.risky.iter().all(|old| meaning(&old.1) != meaning(value));
                is_wider || after.risky.len() > before.risky.len()
            })
        };
        let name = subject.code(switch.key.as_deref().unwrap_or(path));
        for (at, value) in after.risky.iter().filter(|(_, value)| is_new(value)) {
            let message = match (value, switch.is.first()) {
                (Some(value), _) => format!("{name} is {}", subject.code(value)),
                (None, Some(default)) => format!("{name} is not set, which means {}", subject.code(default)),
                (None, None) => format!("{name} is not set"),
            };
            subject.report(check, at, message);
        }
    }
    directives(subject);
}

/// `None` if it is usual for a new resource, or is a safeguard that AWS leaves off and that nobody had turned on.
fn check_for(hazard: Hazard, switch: &Switch, before: Option<&Standing>, after: &Standing) -> Option<Check> {
    let was_on = !switch.by_default || before.is_some_and(|before| before.safe > after.safe);
    match hazard {
        _ if switch.is_usual && before.is_none() => None,
        Hazard::Public => Some(Check::PublicAccess),
        Hazard::InternetFacing => Some(Check::InternetFacing),
        Hazard::Administrator => Some(Check::AdminAccess),
        Hazard::Unencrypted if before.is_none() => Some(Check::Unencrypted),
        Hazard::Unencrypted => was_on.then_some(Check::EncryptionOff),
        Hazard::Unprotected => was_on.then_some(Check::ProtectionOff),
        Hazard::NoBackups => was_on.then_some(Check::BackupsOff),
    }
}

impl<'a> Standing<'a> {
    fn of(object: &'a Object, path: &str, switch: &Switch) -> Self {
        let is_set = |path: &&String| {
            let values = values_at(object, path);
            let is_void = |text: String| text == "default" || is_everyone(&text);
            !values.is_empty() && !values.iter().filter_map(|(_, value)| known(value)).any(is_void)
        };
        let has_default = || !switch.default_unless.iter().any(|path| is_set(&path));
        let is_hidden = |value: &PlanValue| matches!(value, PlanValue::Secret(_) | PlanValue::Unknown(_));
        let mut standing = Self::default();
        for (at, held) in held_at(object, path, switch.key.as_deref()) {
            match held {
                Held::Value(value) if is_hidden(value) && !switch.is.is_empty() => standing.hidden.push((at, value)),
                Held::Value(value) => match known(value).filter(|text| is_among(text, &switch.is)) {
                    Some(text) => standing.risky.push((at, Some(text))),
                    None => standing.safe += 1,
                },
                Held::LeftOut if switch.if_left_out => standing.risky.push((at, None)),
                _ if switch.by_default && has_default() => standing.risky.push((at, None)),
                _ => standing.safe += 1,
            }
        }
        if let Some(remedy) = switch.unless.iter().find(is_set) {
            // Addresses that cannot be seen may turn out to be everyone's.
            let is_needed = !standing.risky.is_empty() && remedy.contains("cidr");
            let hidden = values_at(object, remedy).into_iter().filter(|(_, value)| is_needed && is_hidden(value));
            let safe = standing.safe + standing.risky.len() + standing.hidden.len();
            return Self { safe, risky: Vec::new(), hidden: hidden.collect() };
        }
        standing
    }
}

fn is_among(text: &str, values: &[String]) -> bool {
    values.iter().any(|value| value.eq_ignore_ascii_case(text))
}

fn directives(subject: &Subject) {
    for diff in &subject.change.directives {
        let (name, value) = (diff.path.to_string(), diff.after.as_ref().and_then(known).unwrap_or_default());
        if matches!((name.as_str(), value.as_str()), ("prevent_destroy", "false") | ("on_delete", "delete")) {
            let message = format!("the directive {} is {}", subject.code(&name), subject.code(&value));
            let path = AttrPath(vec![Step::Key("directives".to_owned()), Step::Key(name)]);
            subject.report(Check::ProtectionOff, &path, message);
        }
    }
}
