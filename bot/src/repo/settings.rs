//! A repository's `carina-bot.toml`.

use std::io;
use std::path::{Path, PathBuf};

use carina_core::backend::StateLocation;
use carina_lang::Files;
use carina_schema::TypeName;
use globset::GlobMatcher;
use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::freeze::{Freeze, FreezePeriod};
use crate::checks::CheckLevels;
use crate::people::{Applier, Login};
use crate::state_pattern::StatePatterns;
use crate::toml_text::{self, Mistake};

pub const SETTINGS_FILE: &str = "carina-bot.toml";
const LARGEST_FILE: usize = 256 * 1024;
/// A pattern of one letter is compiled to many kilobytes.
const MOST_STRINGS: usize = 2000;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    exclude: Vec<Pattern>,
    trusted_authors: Vec<Login>,
    pub plan_only: bool,
    pub apply_before_merge: bool,
    pub check_format: bool,
    /// Whether `/carina fix` and `/carina keep` write to the repository.
    pub commit_fixes: bool,
    data_types: DataTypes,
    pub checks: CheckLevels,
    /// Folders of `.rego` files.
    pub policies: Vec<String>,
    #[serde(deserialize_with = "at_least_one")]
    pub accepters: Option<Vec<Applier>>,
    #[serde(rename = "rule")]
    rules: Vec<ApplyRule>,
    #[serde(rename = "freeze")]
    freezes: Vec<Freeze>,
    /// For the line of a mistake that is found after parsing.
    #[serde(skip)]
    text: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            exclude: Vec::new(),
            trusted_authors: Vec::new(),
            plan_only: false,
            apply_before_merge: true,
            check_format: false,
            commit_fixes: false,
            data_types: DataTypes::default(),
            checks: CheckLevels::default(),
            policies: Vec::new(),
            accepters: None,
            rules: Vec::new(),
            freezes: Vec::new(),
            text: String::new(),
        }
    }
}

/// Changes to the built-in list of types that hold data.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DataTypes {
    add: Vec<Spanned<Pattern>>,
    remove: Vec<Spanned<Pattern>>,
}

/// Who may apply, with how many approvals, and when. Every rule that matches a stack must be met.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApplyRule {
    /// Matches the state's location and not the directory, so that moving a stack escapes no rule.
    state: Option<StatePatterns>,
    #[serde(default, deserialize_with = "at_least_one")]
    pub appliers: Option<Vec<Applier>>,
    #[serde(default)]
    pub approvals: usize,
    after: Option<Spanned<StatePatterns>>,
    #[serde(default)]
    pub apply: ApplyMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyMode {
    #[default]
    OnMerge,
    Manual,
}

fn at_least_one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Applier>>, D::Error> {
    match Vec::deserialize(deserializer)? {
        none if none.is_empty() => Err(D::Error::custom("name a user or a team, or leave the list out for any writer")),
        some => Ok(Some(some)),
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}:{line}: {message}", file.display())]
pub struct SettingsError {
    /// The settings file, or a policy that it names.
    pub file: PathBuf,
    pub line: u32,
    pub column: u32,
    pub message: String,
}

impl From<Mistake> for SettingsError {
    fn from(Mistake { line, column, message }: Mistake) -> Self {
        Self { file: SETTINGS_FILE.into(), line, column, message }
    }
}

impl Settings {
    /// The defaults if there is no file.
    pub fn read(files: &dyn Files) -> Result<Self, SettingsError> {
        let unreadable = |message| SettingsError::from(Mistake { line: 1, column: 1, message });
        match files.read(Path::new(SETTINGS_FILE), LARGEST_FILE) {
            Ok(bytes) => Self::parse(str::from_utf8(&bytes).map_err(|_| unreadable("save it as UTF-8".to_owned()))?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(unreadable(format!("cannot read it: {error}"))),
        }
    }

    /// `None` if the file has a mistake, and no line of it sets `plan_only`.
    pub fn read_plan_only(files: &dyn Files) -> Option<bool> {
        if let Ok(settings) = Self::read(files) {
            return Some(settings.plan_only);
        }
        let bytes = files.read(Path::new(SETTINGS_FILE), LARGEST_FILE).ok()?;
        let sets_it = |line: &str| Self::parse(line).is_ok_and(|settings| settings.plan_only);
        String::from_utf8_lossy(&bytes).lines().any(sets_it).then_some(true)
    }

    pub fn parse(text: &str) -> Result<Self, SettingsError> {
        if text.parse::<toml::Table>().is_ok_and(|table| strings_in(&table.into()) > MOST_STRINGS) {
            let message = format!("it has over {MOST_STRINGS} patterns and names; use `*` to write fewer");
            return Err(Mistake::at(text, 0, message).into());
        }
        Ok(Self { text: text.to_owned(), ..toml_text::parse(text)? })
    }

    /// Refuses a pattern under `data_types` that matches none of these, and an ID under `checks` that names no check,
    /// since they would protect nothing.
    pub fn check_types(&self, known: &[TypeName]) -> Result<(), SettingsError> {
        if let Some((offset, message)) = self.checks.mistake() {
            return Err(Mistake::at(&self.text, offset, message).into());
        }
        let mut patterns = self.data_types.add.iter().chain(&self.data_types.remove);
        // Matching thousands of names can fill megabytes of a pattern's cache, which goes with the copy.
        let is_idle = |copy: Pattern| !known.iter().any(|ty| copy.matches_type(ty));
        let Some(idle) = patterns.find(|pattern| is_idle(pattern.get_ref().clone())) else { return Ok(()) };
        let written = idle.get_ref().0.glob().glob();
        let way_out = match carina_schema::nearest(written, known.iter().map(TypeName::path)) {
            Some(near) => format!("did you mean {near:?}?"),
            None => "`carina-bot schema list` names them all".to_owned(),
        };
        Err(Mistake::at(&self.text, idle.span().start, format!("{written:?} matches no type; {way_out}")).into())
    }

    /// Each pattern of a rule or a freeze that matches none of these.
    pub fn idle_rules(&self, locations: &[StateLocation]) -> Vec<String> {
        let of_rules =
            self.rules.iter().flat_map(|rule| rule.state.iter().chain(rule.after.iter().map(Spanned::get_ref)));
        let states = of_rules.chain(self.freezes.iter().flat_map(|freeze| &freeze.state)).flat_map(StatePatterns::iter);
        let idle = states.filter(|state| !locations.iter().any(|location| state.may_match(location)));
        idle.map(ToString::to_string).collect()
    }

    /// A pattern excludes the directories that it matches and all below them.
    pub fn excludes(&self, dir: &Path) -> bool {
        dir.ancestors().any(|dir| {
            // `examples/**` is meant to cover `examples` itself.
            self.exclude.iter().any(|pattern| pattern.0.is_match(dir) || pattern.0.is_match(dir.join("")))
        })
    }

    pub fn trusts(&self, author: &Login) -> bool {
        self.trusted_authors.contains(author)
    }

    /// Whether destroying a resource of this type needs leave, given the built-in answer.
    pub fn holds_data(&self, ty: &TypeName, built_in: bool) -> bool {
        let listed = |patterns: &[Spanned<Pattern>]| patterns.iter().any(|pattern| pattern.get_ref().matches_type(ty));
        listed(&self.data_types.add) || (built_in && !listed(&self.data_types.remove))
    }

    pub fn rules_for(&self, location: &StateLocation) -> impl Iterator<Item = &ApplyRule> {
        self.rules.iter().filter(|rule| rule.state.as_ref().is_none_or(|states| states.may_match(location)))
    }

    pub fn has_order(&self) -> bool {
        self.rules.iter().any(|rule| rule.after.is_some())
    }

    /// Whether a rule lets the stack at `location` be applied only after the one at `first`.
    pub fn goes_after(&self, location: &StateLocation, first: &StateLocation) -> bool {
        self.after(location, first).is_some()
    }

    /// A mistake at the rule by which [`Settings::goes_after`] holds.
    pub fn order_mistake(&self, location: &StateLocation, first: &StateLocation, message: String) -> SettingsError {
        Mistake::at(&self.text, self.after(location, first).map_or(0, |after| after.span().start), message).into()
    }

    /// The stacks that `after` names are not bound by it, or a rule for every state would have them wait for each other.
    fn after(&self, location: &StateLocation, first: &StateLocation) -> Option<&Spanned<StatePatterns>> {
        let mut patterns = self.rules_for(location).filter_map(|rule| rule.after.as_ref());
        patterns.find(|after| after.get_ref().may_match(first) && !after.get_ref().may_match(location))
    }

    /// A mistake in the policies that has no line of its own, at the line that names them.
    pub fn policies_mistake(&self, message: String) -> SettingsError {
        #[derive(Deserialize)]
        struct Key {
            policies: Spanned<Vec<String>>,
        }
        let offset = toml_text::parse(&self.text).map_or(0, |key: Key| key.policies.span().start);
        Mistake::at(&self.text, offset, message).into()
    }

    /// Of each freeze of that stack, the period that has begun by `now` or else comes next.
    pub fn freezes(&self, location: &StateLocation, now: Timestamp) -> impl Iterator<Item = FreezePeriod> {
        let own = self.freezes.iter().filter(|one| one.state.as_ref().is_none_or(|states| states.may_match(location)));
        own.filter_map(move |freeze| freeze.period_from(now))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

fn strings_in(value: &toml::Value) -> usize {
    match value {
        toml::Value::Array(items) => items.iter().map(strings_in).sum(),
        toml::Value::Table(table) => table.values().map(strings_in).sum(),
        other => other.is_str().into(),
    }
}

/// A glob in which `*` stops at `/`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(GlobMatcher);

impl Pattern {
    /// A name without its provider, such as `sqs.Queue`, stands for both providers' types.
    fn matches_type(&self, ty: &TypeName) -> bool {
        self.0.is_match(ty.to_string()) || self.0.is_match(ty.path())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim_start_matches("./").trim_matches('/');
        crate::glob::of_paths(text).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        Settings::parse(text).unwrap_err().to_string()
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        assert!(error("plan_only = true\n\nexclud = []").starts_with("carina-bot.toml:3: unknown field `exclud`"));
        assert!(error("\nexclude = ['a[']").starts_with("carina-bot.toml:2: error parsing glob"));
        assert!(error("[[rule]]\nappliers = []").starts_with("carina-bot.toml:2: name a user"));
        assert!(error("[[rule]]\napprovals = -1").starts_with("carina-bot.toml:2:"));
        assert!(error("[[rule]]\nstate = 'stacks/prod'").starts_with("carina-bot.toml:2: \"stacks/prod\" matches no"));
    }

    #[test]
    fn a_pattern_excludes_a_directory_and_all_below_it() {
        let settings = Settings::parse("exclude = ['examples/**', './old/', 'stacks/*/tests']").unwrap();
        for dir in ["examples", "examples/a/b", "old", "old/a", "stacks/app/tests/one"] {
            assert!(settings.excludes(Path::new(dir)), "{dir}");
        }
        for dir in ["", "older", "stacks/app", "stacks/a/b/tests", "stacks/examples"] {
            assert!(!settings.excludes(Path::new(dir)), "{dir}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_is_read() {
        assert!(Settings::parse("\u{feff}plan_only = true\r\nexclude = []\r\n").unwrap().plan_only);
    }

    #[test]
    fn rules_attach_to_the_state() {
        let settings =
            Settings::parse("[[rule]]\napprovals = 1\n[[rule]]\nstate = 's3://b/prod/*'\napprovals = 2").unwrap();
        let approvals = |key: &str| {
            let location = StateLocation::S3 { bucket: "b".to_owned(), key: key.to_owned() };
            settings.rules_for(&location).map(|rule| rule.approvals).collect::<Vec<_>>()
        };
        assert_eq!(approvals("prod/eu/app.json"), [1, 2]);
        assert_eq!(approvals("dev/app.json"), [1]);
    }
}
