//! Takes any bytes through everything that a pull request's files go through before they are planned.
//!
//! Lines of `---` divide the input into a stack, its module `./m`, its upstream `../up`, its template `t` and the lock file.

#![no_main]

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use carina_lang::*;
use carina_schema::Catalog;

const PATHS: [&str; 5] = ["stack/main.crn", "stack/m/main.crn", "up/main.crn", "stack/t", LOCK_FILE];
const ROUNDS_OF_EXPANSION: usize = 4;

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| Arc::new(Catalog::bundled()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let files = match std::str::from_utf8(bytes) {
        Ok(text) => {
            assert_eq!(carina_syntax::parse(text).syntax().to_string(), text, "the tree must hold every byte");
            MemoryFiles::from_iter(PATHS.into_iter().zip(text.split("\n---\n")))
        }
        Err(_) => MemoryFiles::from_iter([(PATHS[0], bytes)]),
    };
    let host = FixedHost {
        variables: BTreeMap::from([("STAGE".to_owned(), "dev".to_owned())]),
        plaintexts: BTreeMap::from([(b"sealed".to_vec(), "plain".to_owned())]),
    };
    let loader = Loader::new(Arc::new(files), Arc::new(host), Arc::clone(&CATALOG));
    summarise(&loader, Path::new("stack"));
    checked(validate(&loader, Path::new("stack/m")));
    let mut config = checked(load(&loader, Path::new("stack")));
    for _ in 0..ROUNDS_OF_EXPANSION {
        config = config.and_then(|config| resolve_and_expand(&config));
    }
});

/// A failure must say why, and each diagnostic must be fit to show and to apply.
fn checked<T>(result: Result<T, Diagnostics>) -> Option<T> {
    let complain = |Diagnostics(found)| {
        assert!(found.iter().any(|found| found.severity == Severity::Error), "a failure without an error");
        show(&found);
    };
    result.map_err(complain).ok()
}

fn show(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        diagnostic.render(Colour::Plain);
        for span in diagnostic.span.iter().chain(diagnostic.fix.iter().map(|fix| &fix.span)) {
            assert!(span.file.text.get(span.range.clone()).is_some(), "{span:?} is not in its file");
        }
    }
}

fn resolve_and_expand(config: &Config) -> Option<Config> {
    show(&config.warnings);
    assert_eq!(config.order.len(), config.resources.len() + config.waits.len() + config.loops.len());
    let text = || Value::String("10.0.0.0/16".to_owned());
    let map = Fields::from([("a".to_owned(), text()), ("b".to_owned(), Value::List(vec![text(), Value::Int(1)]))]);
    let answers = [
        None,
        Some(Value::Unknown(Unknown::new(Reason::GeneratedName))),
        Some(text()),
        Some(Value::secret(text())),
        Some(Value::Int(2)),
        Some(Value::Map(map.clone())),
        Some(Value::List(vec![text(), text()])),
    ];
    let mut collections = BTreeMap::new();
    for attribute in answers {
        let facts = SameAnswer { exports: attribute.as_ref().map(|_| &map), attribute };
        config.providers.iter().for_each(|provider| drop(checked(provider.resolve(&facts))));
        config.resources.iter().for_each(|resource| drop(checked(resource.resolve(&facts))));
        config.exports.iter().for_each(|export| drop(checked(export.value.resolve(&facts))));
        config.imports.iter().for_each(|import| drop(checked(import.identifier.resolve(&facts))));
        for deferred in &config.loops {
            let known = checked(deferred.collection.resolve(&facts)).filter(|value| value.find_unknown().is_none());
            collections.extend(known.map(|collection| (deferred.name.clone(), collection)));
        }
    }
    if collections.is_empty() { None } else { checked(config.expand(collections)) }
}

/// Answers every reference alike, whatever its type.
struct SameAnswer<'a> {
    attribute: Option<Value>,
    exports: Option<&'a Fields>,
}

impl Facts for SameAnswer<'_> {
    fn attribute(&self, _: ResourceId, _: &[Step]) -> Option<Value> {
        self.attribute.clone()
    }

    fn exports(&self, _: UpstreamId) -> Option<&Fields> {
        self.exports
    }
}
