//! What the handlers of commands and confirmations share: their answer, and the stacks that a person names.

use std::collections::BTreeSet;
use std::path::Path;

use crate::forge::{Conclusion, Login};
use crate::render::{Notice, Refusal};
use crate::repo::StackPath;
use crate::workflow::Handled;

/// The words after `/carina apply`, or the inputs of a confirmation.
pub(super) struct ApplyRequest<'a> {
    pub by: &'a Login,
    pub stacks: &'a [String],
    pub allow_destroy: bool,
    pub overrides_freeze: bool,
}

/// `None` when an apply's result is the answer.
pub(super) type Answer = Option<Notice>;

pub(super) fn refused(reason: Refusal) -> Answer {
    Some(Notice::Refused { reasons: vec![reason] })
}

pub(super) fn add_to_job_result(handled: &mut Handled, notice: &Notice) {
    handled.summary.insert_str(0, &format!("{}\n", notice.body()));
    let is_refusal = matches!(notice, Notice::Refused { .. } | Notice::Mistake { .. });
    handled.conclusion =
        if is_refusal { Some(Conclusion::Failure) } else { handled.conclusion.or(Some(Conclusion::Success)) };
}

/// The stacks that `names` mean.
pub(super) fn named_stacks(names: &[String], known: &BTreeSet<StackPath>) -> Result<BTreeSet<StackPath>, Refusal> {
    let mut named = BTreeSet::new();
    for name in names {
        let unknown = |known| Refusal::UnknownStack { name: name.clone(), known };
        named.extend(meant_by(name.trim_start_matches("./").trim_matches('/'), known).map_err(unknown)?);
    }
    Ok(named)
}

/// The first reading of `name` that fits: a stack's directory, the end of exactly one, a glob or a folder, or the end of
/// exactly one folder. If none does, it gives the stacks to choose from.
fn meant_by(name: &str, known: &BTreeSet<StackPath>) -> Result<Vec<StackPath>, Vec<StackPath>> {
    let those = |fits: &dyn Fn(&StackPath) -> bool| Vec::from_iter(known.iter().filter(|path| fits(path)).cloned());
    if let exact @ [_] = those(&|path| path.as_str() == name).as_slice() {
        return Ok(exact.to_vec());
    }
    let ending = format!("/{}", name.to_lowercase());
    let ends_so = |dir: &Path| format!("/{}", dir.to_string_lossy().to_lowercase()).ends_with(&ending);
    match those(&|path| ends_so(path.dir())) {
        alike if alike.len() == 1 => return Ok(alike),
        alike if alike.len() > 1 => return Err(alike),
        _ => {}
    }
    let glob = crate::glob::of_paths(name);
    let matches = |dir: &Path| !dir.as_os_str().is_empty() && glob.as_ref().is_ok_and(|glob| glob.is_match(dir));
    let below = those(&|path| path.dir().ancestors().any(matches));
    if !below.is_empty() {
        return Ok(below);
    }
    let folders: BTreeSet<_> =
        known.iter().flat_map(|path| path.dir().ancestors().skip(1)).filter(|dir| ends_so(dir)).collect();
    let below = those(&|path| folders.iter().any(|folder| path.dir().starts_with(folder)));
    match folders.len() {
        1 if !name.is_empty() => Ok(below),
        0 | 1 => Err(those(&|_| true)),
        _ => Err(below),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_stack_a_folder_or_a_glob() {
        let all =
            ["envs/dev/app", "envs/dev/db", "envs/prod/app", "envs/prod/eu/app", "dns", "dns/records", "old/eu/x"];
        let known = all.iter().map(|path| StackPath::new(path.as_ref())).collect();
        let text = |paths: Vec<StackPath>| Vec::from_iter(paths.iter().map(StackPath::as_str)).join(" ");
        let meant = |name| meant_by(name, &known).map(text).map_err(text);
        assert_eq!(meant("dns").unwrap(), "dns");
        assert_eq!(meant("DB").unwrap(), "envs/dev/db");
        assert_eq!(meant("envs/dev").unwrap(), "envs/dev/app envs/dev/db");
        assert_eq!(meant("prod").unwrap(), "envs/prod/app envs/prod/eu/app");
        assert_eq!(meant("envs/*/app").unwrap(), "envs/dev/app envs/prod/app");
        assert_eq!(meant("**/app").unwrap(), "envs/dev/app envs/prod/app envs/prod/eu/app");
        assert_eq!(meant("envs/p*").unwrap(), "envs/prod/app envs/prod/eu/app");
        assert_eq!(meant("app").unwrap_err(), "envs/dev/app envs/prod/app envs/prod/eu/app");
        assert_eq!(meant("eu").unwrap_err(), "envs/prod/eu/app old/eu/x");
        for nothing in ["", "env", "envs/x*", "["] {
            assert_eq!(meant(nothing).unwrap_err().split(' ').count(), all.len(), "{nothing}");
        }
    }
}
