//! Turns Carina's state version 21 into version 10. It stops at anything that it cannot carry over safely.

use std::collections::BTreeMap;

use carina_lang::ResourceName;
use carina_schema::{Attributes, Data, deserialize_attributes};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{FormatError, WRITTEN_VERSION};
use crate::provider::Identifier;
use crate::state::{Deposed, Explicit, NameOverride, PartialRead, ResourceState, StoredDirectives};

#[derive(Serialize, Deserialize)]
struct Document<R> {
    version: u32,
    #[serde(skip_serializing)]
    exports_version: u32,
    serial: u64,
    lineage: String,
    carina_version: String,
    resources: Vec<R>,
    #[serde(default, deserialize_with = "deserialize_attributes")]
    exports: Attributes,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Key {
    provider: String,
    resource_type: String,
    #[serde(alias = "name")]
    identity: String,
}

#[derive(Deserialize)]
struct Named {
    #[serde(flatten)]
    key: Key,
    binding: Option<String>,
}

#[derive(Serialize)]
struct Converted {
    #[serde(flatten)]
    key: Key,
    #[serde(flatten)]
    row: ResourceState,
}

#[derive(Deserialize)]
struct V21Resource {
    current: Current,
    #[serde(default)]
    dependency_bindings: Vec<Key>,
    #[serde(default)]
    directives: Directives,
    explicit: Option<V21Explicit>,
    #[serde(default)]
    prefixes: BTreeMap<String, String>,
    #[serde(default)]
    name_overrides: BTreeMap<String, NameOverride>,
    #[serde(default)]
    protected: bool,
    #[serde(default)]
    deposed: Vec<V21Deposed>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Current {
    Applied(Applied),
    None,
    CreateInFlight {},
    CreateOutcomeUnknown {},
    MissingIdentifier {},
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Applied {
    identifier: Identifier,
    #[serde(deserialize_with = "deserialize_attributes")]
    attributes: Attributes,
    nested_write_only: BTreeMap<String, Vec<(Vec<PathStep>, Data)>>,
    #[serde(default)]
    write_only_attributes: Vec<String>,
    partial_read: Option<V21PartialRead>,
}

#[derive(Deserialize)]
struct V21PartialRead {
    missing_attributes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
enum PathStep {
    StructField(String),
    MapKey(String),
    ListIndex(usize),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Directives {
    force_delete: bool,
    create_before_destroy: bool,
    prevent_destroy: Protection,
    depends_on: Vec<Key>,
    provider_instance: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Protection {
    #[default]
    Unspecified,
    Explicit {
        value: bool,
    },
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum V21Explicit {
    Leaf,
    Struct { children: BTreeMap<String, V21Explicit> },
    ListElements { elements: Vec<V21Explicit> },
    List { element: Box<V21Explicit> },
    Unrecorded,
    WholeValue { pending: Vec<Vec<String>> },
}

#[derive(Deserialize)]
struct V21Deposed {
    key: String,
    identifier: Identifier,
    #[serde(deserialize_with = "deserialize_attributes")]
    attributes: Attributes,
    #[serde(default)]
    dependency_bindings: Vec<Key>,
    provider_instance: Option<String>,
}

pub(super) fn as_version_10(body: &[u8]) -> Result<String, FormatError> {
    let document: Document<&RawValue> = serde_json::from_slice(body)?;
    if document.exports_version != 1 {
        return Err(FormatError::Damaged(format!("its exports_version is {}, not 1", document.exports_version)));
    }
    let named: Vec<Named> =
        document.resources.iter().map(|raw| serde_json::from_str(raw.get())).collect::<Result<_, _>>()?;
    let bindings: BTreeMap<&Key, &String> =
        named.iter().filter_map(|row| Some((&row.key, row.binding.as_ref()?))).collect();
    let name_of = |key: &Key| bindings.get(key).map_or(&key.identity, |binding| *binding).clone();
    let convert = |(raw, Named { key, binding }): (&&RawValue, &Named)| {
        let row =
            serde_json::from_str(raw.get()).map_err(|error| error.to_string()).and_then(|row| convert(row, &name_of));
        let address = format!("{}.{} {}", key.provider, key.resource_type, key.identity);
        let row = row.map_err(|why| FormatError::Unsafe { address, why })?;
        Ok(Converted {
            key: key.clone(),
            row: ResourceState { binding: binding.as_deref().map(ResourceName::from), ..row },
        })
    };
    Ok(serde_json::to_string(&Document {
        version: WRITTEN_VERSION,
        exports_version: 1,
        serial: document.serial,
        lineage: document.lineage,
        carina_version: document.carina_version,
        resources: document.resources.iter().zip(&named).map(convert).collect::<Result<_, FormatError>>()?,
        exports: exports(body)?,
    })?)
}

pub(super) fn exports(body: &[u8]) -> Result<Attributes, FormatError> {
    let exports = decode_all(serde_json::from_slice::<Document<IgnoredAny>>(body)?.exports);
    let exports = exports.map_err(|why| FormatError::Damaged(format!("in its exports, {why}")))?;
    match exports.iter().find(|(_, value)| crate::digest::holds_digest(value)) {
        Some((name, _)) => Err(FormatError::Damaged(format!("the export {name} holds a secret"))),
        None => Ok(exports),
    }
}

fn convert(v21: V21Resource, name_of: &dyn Fn(&Key) -> String) -> Result<ResourceState, String> {
    let names = |keys: &[Key]| keys.iter().map(name_of).collect::<std::collections::BTreeSet<_>>().into_iter();
    let deposed = v21.deposed.into_iter().map(|old| {
        Ok(Deposed {
            memory: None,
            key: old.key,
            identifier: old.identifier,
            attributes: decode_all(old.attributes)?,
            dependency_bindings: names(&old.dependency_bindings).map(ResourceName::from).collect(),
            provider_instance: old.provider_instance,
            creation: None,
        })
    });
    let directives = v21.directives;
    let mut row = ResourceState {
        dependency_bindings: names(&[v21.dependency_bindings, directives.depends_on.clone()].concat())
            .map(ResourceName::from)
            .collect(),
        directives: StoredDirectives {
            force_delete: directives.force_delete,
            create_before_destroy: directives.create_before_destroy,
            prevent_destroy: matches!(directives.prevent_destroy, Protection::Explicit { value: true }),
            depends_on: names(&directives.depends_on).collect(),
            provider_instance: directives.provider_instance,
            retain: false,
        },
        explicit: v21.explicit.map(Explicit::from).unwrap_or_default(),
        prefixes: v21.prefixes,
        name_overrides: v21.name_overrides,
        protected: v21.protected,
        deposed: deposed.collect::<Result<_, String>>()?,
        ..ResourceState::default()
    };
    let applied = match v21.current {
        Current::Applied(applied) if !applied.identifier.0.is_empty() => applied,
        Current::None => return Ok(row),
        Current::CreateInFlight {} => return Err("its create has not ended. Let Carina's `apply` finish it".into()),
        Current::CreateOutcomeUnknown {} => {
            return Err("its create may have reached AWS. Look there, then import it with Carina or run Carina's \
                        `state forget`"
                .into());
        }
        Current::Applied(_) | Current::MissingIdentifier {} => {
            return Err("it has no identifier. Look it up in AWS and import it with Carina".into());
        }
    };
    row.identifier = Some(applied.identifier);
    row.attributes = decode_all(applied.attributes)?;
    row.write_only_attributes = applied.write_only_attributes;
    row.partial_read = applied.partial_read.map(|partial| PartialRead {
        detail: "Carina could not read it back".to_owned(),
        missing_attributes: partial.missing_attributes,
    });
    for (attribute, values) in applied.nested_write_only {
        for (path, value) in values {
            let holder = row.attributes.entry(attribute.clone()).or_insert_with(|| Data::Map(BTreeMap::new()));
            // A value whose list element is gone has no place, and is sent again by the next update.
            if let Some(place) = path.iter().try_fold(holder, descend) {
                *place = decode(value)?;
            }
        }
    }
    Ok(row)
}

fn descend<'a>(data: &'a mut Data, step: &PathStep) -> Option<&'a mut Data> {
    match (data, step) {
        (Data::List(items), PathStep::ListIndex(index)) => items.get_mut(*index),
        (Data::Map(fields), PathStep::StructField(key) | PathStep::MapKey(key)) => {
            Some(fields.entry(key.clone()).or_insert_with(|| Data::Map(BTreeMap::new())))
        }
        _ => None,
    }
}

fn decode_all(attributes: Attributes) -> Result<Attributes, String> {
    attributes.into_iter().map(|(name, value)| Ok((name, decode(value)?))).collect()
}

fn decode(data: Data) -> Result<Data, String> {
    let fields = match data {
        Data::List(items) => return Ok(Data::List(items.into_iter().map(decode).collect::<Result<_, _>>()?)),
        Data::Map(fields) => fields,
        scalar => return Ok(scalar),
    };
    let Some((tag, inner)) = fields.iter().find(|(key, _)| key.starts_with('$') && !key.starts_with("$$")) else {
        let unescaped =
            fields.into_iter().map(|(key, value)| (key.strip_prefix('$').unwrap_or(&key).to_owned(), value));
        return decode_all(unescaped.collect()).map(Data::Map);
    };
    let decoded = match (tag.as_str(), inner) {
        _ if fields.len() > 1 => None,
        ("$enum", Data::Map(parts)) => parts.get("api_value").cloned(),
        ("$secret", Data::String(digest)) => Some(crate::digest::Digest::from_tagged(digest)),
        _ => None,
    };
    decoded.ok_or_else(|| format!("a value has the tag {tag:?}, which is unknown or malformed"))
}

impl From<V21Explicit> for Explicit {
    fn from(v21: V21Explicit) -> Self {
        match v21 {
            V21Explicit::Leaf => Self::Leaf,
            V21Explicit::Unrecorded => Self::Unrecorded,
            V21Explicit::Struct { children } => {
                Self::with_children(children.into_iter().map(|(key, child)| (key, child.into())))
            }
            V21Explicit::ListElements { elements } => {
                Self::ListElements { elements: elements.into_iter().map(Self::from).collect() }
            }
            V21Explicit::List { element } => Self::List { element: Box::new((*element).into()) },
            // Counting the removed fields as written in every element makes the next plan remove them.
            V21Explicit::WholeValue { pending } => {
                let nest = |child, key| Self::with_children([(key, child)]);
                let paths = pending.into_iter().map(|path| path.into_iter().rev().fold(Self::Leaf, nest));
                Self::List { element: Box::new(paths.fold(Self::Unrecorded, |all, path| all.union(&path))) }
            }
        }
    }
}
