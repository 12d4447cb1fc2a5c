//! What the facts say of an object that somebody else has made: whether to import it, and which of its values to write.

use crate::facts::{Facts, FieldPath, Likeness};
use crate::wire::{fits, holds_all};
use crate::{Attributes, Data, Origin, ProviderKind, ResourceType, Shape, TypeName};

impl TypeName {
    /// Its objects are what a service stores or logs, and may be millions, so they are imported only when asked for.
    pub fn is_content(&self) -> bool {
        Facts::of(self).any(|facts| facts.is_content)
    }
}

impl ResourceType {
    /// AWS has made the object, for every account or for another object. What is absent from `object` counts as unset.
    pub fn is_made_by_aws(&self, object: &Attributes) -> bool {
        Facts::of(&self.name).all(|facts| &facts.made_by_aws).any(|likeness| likeness.fits(object))
    }

    /// The same, as far as the identifier alone tells.
    pub fn is_identifier_of_aws(&self, identifier: &str) -> bool {
        let parts = self.attributes_in(identifier);
        let is_told = |likeness: &&Likeness| likeness.0.keys().all(|path| parts.contains_key(&path.0));
        Facts::of(&self.name).all(|facts| &facts.made_by_aws).filter(is_told).any(|likeness| likeness.fits(&parts))
    }

    /// Another type under which AWS lists the same object, with the attribute that shows that it does.
    pub fn same_as(&self) -> Option<(TypeName, &'static str)> {
        let (path, attribute) = Facts::of(&self.name).first(|facts| facts.same_as.first_key_value())?;
        Some((TypeName::new(ProviderKind::Awscc, path), attribute))
    }

    /// The attributes that are secret in this object, although their names do not say so.
    pub fn secret_attributes(&self, object: &Attributes) -> Vec<&'static str> {
        let facts = Facts::of(&self.name);
        let secret = facts.all(|facts| &facts.secret_when).filter(|(_, likeness)| likeness.fits(object));
        secret.map(|(name, _)| name.as_str()).collect()
    }

    /// What reads hold at a path, as in `rules.status`, where nothing was set.
    pub fn usual_values(&self) -> Vec<(&'static str, &'static Data)> {
        Facts::of(&self.name).all(|facts| &facts.usual_values).map(|(path, value)| (path.0.as_str(), value)).collect()
    }

    /// Paths whose value follows from any of these other fields of their struct. AWS refuses to be given both.
    pub fn implied_values(&self) -> Vec<(&'static str, &'static [String])> {
        let facts = Facts::of(&self.name);
        facts.all(|facts| &facts.implied_by).map(|(path, others)| (path.0.as_str(), others.as_slice())).collect()
    }

    /// The member of a union that a value is of.
    pub fn member_for<'a>(&self, members: &'a [Shape], value: &Data) -> Option<&'a Shape> {
        let whole = members.iter().find(|member| holds_all(&self.structs, member, value));
        whole.or_else(|| members.iter().find(|member| fits(&self.structs, member, value)))
    }
}

impl Origin {
    /// Whether AWS made the object when it made the parent, as it does a zone's own name servers.
    pub fn is_made_with(&self, parent: &Attributes, object: &Attributes) -> bool {
        let Some(mut likeness) = self.made_with_parent.clone() else { return false };
        for pattern in likeness.0.values_mut().flatten() {
            let name = pattern.strip_prefix('{').and_then(|name| name.strip_suffix('}'));
            if let Some(value) = name.and_then(|name| parent.get(name)?.scalar_text()) {
                *pattern = value;
            }
        }
        likeness.fits(object)
    }
}

impl Likeness {
    fn fits(&self, object: &Attributes) -> bool {
        self.0.iter().all(|(path, patterns)| {
            let texts = texts_at(object, path);
            let is_listed = |text: &String| patterns.iter().any(|pattern| matches(pattern, text));
            texts.is_empty() == patterns.is_empty() && texts.iter().all(is_listed)
        })
    }
}

fn texts_at(object: &Attributes, path: &FieldPath) -> Vec<String> {
    fn members(value: &Data) -> &[Data] {
        value.as_list().unwrap_or(std::slice::from_ref(value))
    }
    let mut steps = path.steps();
    let mut values = Vec::from_iter(steps.next().and_then(|first| object.get(first)).into_iter().flat_map(members));
    for step in steps {
        values = values.into_iter().filter_map(|value| value.as_map()?.get(step)).flat_map(members).collect();
    }
    values.into_iter().filter_map(Data::scalar_text).filter(|text| !text.is_empty()).collect()
}

/// A `*` at either end of the pattern, or at both, stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(rest), Some(_)) => text.contains(rest.trim_end_matches('*')),
        (Some(ending), None) => text.ends_with(ending),
        (None, Some(start)) => text.starts_with(start),
        (None, None) => pattern == text,
    }
}
