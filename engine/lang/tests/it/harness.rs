//! Turns input text into output text, so that no test knows how the evaluator is called.
//!
//! An input is `stack/main.crn`, and then other files, each after a line `--- PATH`. Unless it has a
//! provider of its own it gets one.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use carina_lang::*;
use carina_schema::{Catalog, Data};

pub const STACK: &str = "stack";
/// The plain text of `decrypt('c2VhbGVk')`.
pub const DECRYPTED: &str = "unsealed-4711";

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| Arc::new(Catalog::bundled()));

struct TestHost;

impl Host for TestHost {
    fn env(&self, name: &str) -> Answer {
        match name {
            "STAGE" => Answer::Plain("dev".to_owned()),
            "EMPTY" => Answer::Plain(String::new()),
            "WITHHELD" => Answer::Withheld,
            _ => Answer::Refused("the variable is not set".to_owned()),
        }
    }

    fn decrypt(&self, ciphertext: &[u8], _: Option<&str>) -> Answer {
        match ciphertext {
            b"sealed" => Answer::Plain(DECRYPTED.to_owned()),
            _ => Answer::Refused("no key decrypts it".to_owned()),
        }
    }
}

pub fn loader_of(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Loader {
    Loader::new(Arc::new(MemoryFiles::from_iter(files)), Arc::new(TestHost), Arc::clone(&CATALOG))
}

pub fn loader(input: &str) -> Loader {
    let mut files = vec![(format!("{STACK}/main.crn"), Vec::new())];
    for line in input.split_inclusive('\n') {
        match line.trim().strip_prefix("--- ") {
            Some(path) => files.push((format!("{STACK}/{path}"), Vec::new())),
            None => files.last_mut().unwrap().1.extend(line.as_bytes()),
        }
    }
    if !String::from_utf8_lossy(&files[0].1).contains("provider aws") {
        files.push((format!("{STACK}/provider.crn"), "provider awscc { region = aws.Region.eu_west_1 }".into()));
    }
    loader_of(files)
}

pub fn try_load(input: &str) -> Result<Config, Diagnostics> {
    carina_lang::load(&loader(input), Path::new(STACK))
}

#[track_caller]
pub fn load(input: &str) -> Config {
    try_load(input).unwrap_or_else(|errors| panic!("{errors}"))
}

pub fn diagnostics(input: &str) -> Vec<Diagnostic> {
    try_load(input).map_or_else(|errors| errors.0, |config| config.warnings)
}

/// ``error[type] at `SOURCE`: MESSAGE (HELP)``
pub fn summary(diagnostic: &Diagnostic) -> String {
    let severity = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
    let source: String = diagnostic.span.as_ref().map_or("", Span::text).chars().take(60).collect();
    let help = diagnostic.help.as_deref().unwrap_or_default();
    format!("{severity}[{}] at `{source}`: {} ({help})", diagnostic.code.0, diagnostic.message)
}

/// There must be one diagnostic for each fragment, whose [`summary`] holds it.
#[track_caller]
pub fn assert_found(found: &[Diagnostic], fragments: &[&str], input: &str) {
    found.iter().for_each(crate::help::assert_help_parses);
    let found: Vec<String> = found.iter().map(summary).collect();
    let is_match =
        found.len() == fragments.len() && found.iter().zip(fragments).all(|(line, part)| line.contains(part));
    assert!(is_match, "for\n{input:.2000}\nwanted {fragments:#?}\nfound {found:#?}");
}

#[track_caller]
pub fn reports(input: &str, fragments: &[&str]) {
    let found = diagnostics(input);
    assert_found(&found, fragments, input);
    found.iter().for_each(|diagnostic| crate::help::assert_fix_mends(input, diagnostic));
}

/// Each case follows `prelude`, and has one diagnostic.
#[track_caller]
pub fn each_reports(prelude: &str, cases: &[(&str, &str)]) {
    cases.iter().for_each(|(input, fragment)| reports(&format!("{input}\n{prelude}"), &[fragment]));
}

/// Each expression, beside `prelude`, has this value while nothing exists yet.
#[track_caller]
pub fn each_gives(prelude: &str, cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let config = load(&format!("exports {{ it = {expression}\n}}\n{prelude}"));
        assert_eq!(World::default().export(&config, "it"), *expected, "for {expression}");
    }
}

/// Each expression, beside `prelude`, has one diagnostic.
#[track_caller]
pub fn each_fails(prelude: &str, cases: &[(&str, &str)]) {
    for (expression, fragment) in cases {
        reports(&format!("exports {{ it = {expression}\n}}\n{prelude}"), &[fragment]);
    }
}

/// A line for each resource in dependency order, while nothing exists yet.
#[track_caller]
pub fn declares(input: &str, expected: &[&str]) {
    assert_eq!(World::default().resources(&load(input)), expected);
}

#[track_caller]
pub fn names(input: &str) -> Vec<String> {
    load(input).resources.iter().map(|resource| resource.address.name.to_string()).collect()
}

/// The text of a single file, with every fix applied.
pub fn fixed(input: &str) -> String {
    let mut fixes: Vec<Fix> = diagnostics(input).into_iter().filter_map(|found| found.fix.map(|fix| *fix)).collect();
    fixes.retain(|fix| fix.span.file.path == Path::new(STACK).join("main.crn"));
    fixes.sort_by_key(|fix| std::cmp::Reverse(fix.span.range.start));
    let mut text = input.to_owned();
    fixes.iter().for_each(|fix| text.replace_range(fix.span.range.clone(), &fix.replacement));
    text
}

pub fn json(text: &str) -> Value {
    Value::from(&Data::from_json(&serde_json::from_str(text).unwrap()).unwrap())
}

/// What exists. Any other resource is still to be created, and any other stack has no state.
#[derive(Default)]
pub struct World {
    pub existing: HashMap<String, Value>,
    pub exports: HashMap<String, Fields>,
}

impl World {
    pub fn with_resource(mut self, name: &str, attributes: &str) -> World {
        self.existing.insert(name.to_owned(), json(attributes));
        self
    }

    pub fn with_exports(mut self, binding: &str, exports: Value) -> World {
        let Value::Map(exports) = exports else { panic!("exports are a map") };
        self.exports.insert(binding.to_owned(), exports);
        self
    }

    pub fn facts<'a>(&'a self, config: &'a Config) -> impl Facts + 'a {
        View { world: self, config }
    }

    pub fn export(&self, config: &Config, name: &str) -> String {
        let export = config.exports.iter().find(|export| export.name == name).unwrap();
        export.value.resolve(&self.facts(config)).map_or_else(|errors| summary(&errors.0[0]), |value| shown(&value))
    }

    /// `NAME {ATTRIBUTES} after DEPENDENCIES`
    pub fn resources(&self, config: &Config) -> Vec<String> {
        let name = |node: &Node| match node {
            Node::Resource(id) => config.resources[id.0].address.name.as_str(),
            Node::Wait(id) => config.waits[id.0].name.as_str(),
            Node::Loop(id) => config.loops[id.0].name.as_str(),
        };
        let line = |node: &Node| {
            let Node::Resource(id) = node else { return None };
            let resource = &config.resources[id.0];
            let resolved = resource.resolve(&self.facts(config));
            let attributes = resolved.map_or_else(|errors| summary(&errors.0[0]), |fields| shown(&Value::Map(fields)));
            let after: Vec<&str> = resource.depends_on.iter().map(name).collect();
            let after = if after.is_empty() { String::new() } else { format!(" after {}", after.join(", ")) };
            Some(format!("{} {attributes}{after}", name(node)))
        };
        config.order.iter().filter_map(line).collect()
    }

    /// Expands each loop whose collection is known, as the planner does.
    pub fn expanded(&self, config: Config) -> Result<Config, Diagnostics> {
        let mut known = BTreeMap::new();
        for deferred in &config.loops {
            let collection = deferred.collection.resolve(&self.facts(&config))?;
            known.extend(collection.find_unknown().is_none().then(|| (deferred.name.clone(), collection.clone())));
        }
        if known.is_empty() { Ok(config) } else { self.expanded(config.expand(known)?) }
    }
}

struct View<'a> {
    world: &'a World,
    config: &'a Config,
}

impl Facts for View<'_> {
    fn attribute(&self, resource: ResourceId, path: &[Step]) -> Option<Value> {
        let name = &self.config.resources[resource.0].address.name;
        let Some(attributes) = self.world.existing.get(name.as_str()) else {
            let reference = format!("{name}.{}", AttrPath(path.to_vec()));
            return Some(Value::Unknown(Unknown::new(Reason::AfterApply { reference })));
        };
        let found = path.iter().try_fold(attributes, |value, step| match (value, step) {
            (Value::Map(fields), Step::Key(key)) => fields.get(key),
            (Value::List(items), Step::Index(index)) => items.get(*index),
            _ => None,
        });
        found.cloned()
    }

    fn exports(&self, upstream: UpstreamId) -> Option<&Fields> {
        self.world.exports.get(&self.config.upstreams[upstream.0].binding)
    }
}

/// Like source text, with secrets in clear and each hole as `<WHAT IT WAITS FOR>`.
pub fn shown(value: &Value) -> String {
    let part = |part: &Part| match part {
        Part::Text(text) => text.clone(),
        Part::Hole(Reason::AfterApply { reference }) => format!("<{reference}>"),
        Part::Hole(Reason::UpstreamRef { reference, .. }) => format!("<upstream {reference}>"),
        Part::Hole(Reason::LoopElement { collection, .. }) => format!("<one of {collection}>"),
        Part::Hole(Reason::Withheld { source }) => format!("<withheld {source}>"),
        Part::Hole(other) => format!("<{other:?}>"),
    };
    match value {
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}"),
        Value::String(text) => format!("'{text}'"),
        Value::List(items) => format!("[{}]", items.iter().map(shown).collect::<Vec<_>>().join(", ")),
        Value::Map(fields) => {
            let entries: Vec<String> = fields.iter().map(|(key, value)| format!("{key} = {}", shown(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Secret(secret) => format!("secret({})", shown(secret.expose())),
        Value::Unknown(unknown) => unknown.parts().iter().map(part).collect(),
    }
}
