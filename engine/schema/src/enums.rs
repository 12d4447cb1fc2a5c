//! Enums: the values that AWS takes, and the many ways to write them.

use crate::names::{nearest, snake};

#[derive(Clone, Debug, PartialEq)]
pub struct EnumShape {
    /// The full name: `aws.s3.Bucket.VersioningConfiguration.Status`.
    pub name: String,
    /// Other last segments that qualify a value, when one enum serves several properties.
    pub other_names: Vec<String>,
    pub values: Vec<EnumValue>,
    pub openness: Openness,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EnumValue {
    /// What is sent, compared and shown: `aws:kms`.
    pub api: String,
    /// What is written: `aws_kms`.
    pub word: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Openness {
    Closed,
    /// Any quoted string will do, but a word must be one of the values.
    Open,
    /// A region or zone: any quoted string, or a word such as `eu_west_1a` with `_` for `-`.
    Place,
}

/// An enum value as it stands in the source.
#[derive(Clone, Copy, Debug)]
pub enum Written<'a> {
    /// `enabled`, `Status.enabled` or a full dotted name.
    Word(&'a str),
    /// A string, quoted or computed.
    Text(&'a str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub api: String,
    /// Today's form, if an older one was written. AWS's own spelling, in quotes, is not older.
    pub modern: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EnumMiss {
    UnknownValue {
        suggestion: Option<String>,
    },
    /// The qualifier names another enum, as in `Effect.enabled`.
    OtherEnum {
        qualifier: String,
    },
}

impl EnumShape {
    pub fn new<'a>(name: &str, values: impl IntoIterator<Item = &'a str>, openness: Openness) -> EnumShape {
        let short_name = last_segment(name);
        let values = values.into_iter().map(|api| EnumValue { api: api.to_owned(), word: word_for(short_name, api) });
        EnumShape { name: name.to_owned(), other_names: Vec::new(), values: values.collect(), openness }
    }

    /// `Status`
    pub fn short_name(&self) -> &str {
        last_segment(&self.name)
    }

    /// The API value for anything that a user may write.
    pub fn resolve(&self, written: Written) -> Result<Resolved, EnumMiss> {
        match written {
            Written::Text(text) => self.resolve_text(text),
            Written::Word(word) => self.resolve_word(word),
        }
    }

    /// The API value for a string from state or from AWS, which may be an alias, a dotted name or
    /// in another case. One that this enum lacks is returned as it is.
    pub fn api_value(&self, stored: &str) -> String {
        self.resolve_text(stored).map_or_else(|_| stored.to_owned(), |resolved| resolved.api)
    }

    /// The shortest source text for an API value: a word, else a qualified word, else a string.
    pub fn source_for(&self, api: &str) -> String {
        let word = self.values.iter().find(|value| value.api == api).map(|value| value.word.as_str());
        let spellable = |word: &&str| {
            word.split('.').all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
                && !word.starts_with('_')
                && self.find(word).is_some_and(|value| value.api == api)
        };
        match word.filter(spellable) {
            Some(word) if is_bare_word(word) => word.to_owned(),
            Some(word) => format!("{}.{word}", self.short_name()),
            None => format!("'{}'", api.replace('\\', "\\\\").replace('\'', "\\'")),
        }
    }

    fn resolve_text(&self, text: &str) -> Result<Resolved, EnumMiss> {
        if let Some(value) = self.find(text) {
            let modern = Some(self.source_for(&value.api))
                .filter(|source| self.openness == Openness::Closed && !source.starts_with('\'') && text != value.api);
            return Ok(Resolved { api: value.api.clone(), modern });
        }
        let dotted = (text.starts_with("aws.") || text.starts_with("awscc.")).then(|| self.resolve_word(text));
        match dotted {
            Some(Ok(Resolved { api, .. })) => Ok(Resolved { modern: Some(self.source_for(&api)), api }),
            _ if self.openness == Openness::Closed => Err(self.unknown(text)),
            _ => Ok(Resolved { api: text.to_owned(), modern: None }),
        }
    }

    fn resolve_word(&self, written: &str) -> Result<Resolved, EnumMiss> {
        if let Some(api) = self.value_of_word(written) {
            return Ok(Resolved { api, modern: None });
        }
        // A value may hold dots itself (`Type.ipsec.1`), so each dot is tried as the divide.
        let divides = written.match_indices('.').map(|(dot, _)| (&written[..dot], &written[dot + 1..]));
        let mut miss = self.unknown(last_segment(written));
        for (qualifier, word) in divides {
            let Some(api) = self.value_of_word(word) else {
                continue;
            };
            if self.is_named(qualifier) {
                let modern = self.is_older(qualifier).then(|| self.full_source_for(&api));
                return Ok(Resolved { api, modern });
            }
            miss = EnumMiss::OtherEnum { qualifier: qualifier.to_owned() };
        }
        Err(miss)
    }

    fn full_source_for(&self, api: &str) -> String {
        match self.find(api) {
            None => format!("{}.{}", self.name, api.replace('-', "_")),
            Some(value) => match self.source_for(&value.api) {
                quoted if quoted.starts_with('\'') => quoted,
                _ => format!("{}.{}", self.name, value.word),
            },
        }
    }

    fn value_of_word(&self, word: &str) -> Option<String> {
        let listed = self.find(word).map(|value| value.api.clone());
        listed.or_else(|| (self.openness == Openness::Place && is_place(word)).then(|| word.replace('_', "-")))
    }

    /// An exact match wins, since a few enums have values that differ only in case.
    fn find(&self, text: &str) -> Option<&EnumValue> {
        // EC2 takes these protocols by number, and returns them by name.
        const PROTOCOLS: [(&str, &str); 4] = [("1", "icmp"), ("6", "tcp"), ("17", "udp"), ("58", "icmpv6")];
        let protocol = PROTOCOLS.iter().find(|(number, _)| *number == text && self.short_name() == "IpProtocol");
        let text = protocol.map_or(text, |(_, name)| name);
        let values = || self.values.iter();
        values().find(|value| value.api == text).or_else(|| values().find(|value| value.word == text)).or_else(|| {
            values().find(|value| value.word.eq_ignore_ascii_case(text) || value.api.eq_ignore_ascii_case(text))
        })
    }

    /// Older names put the struct's name in front (`VersioningConfigurationStatus`).
    fn is_named(&self, qualifier: &str) -> bool {
        let written = last_segment(qualifier).to_ascii_lowercase();
        let known = self.other_names.iter().map(String::as_str).chain([self.short_name()]);
        known.map(str::to_ascii_lowercase).any(|name| written.ends_with(&name))
    }

    fn is_older(&self, qualifier: &str) -> bool {
        let segments: Vec<&str> = qualifier.split('.').collect();
        let lower_case_resource = segments.len() > 3 && segments[2].starts_with(|c: char| c.is_ascii_lowercase());
        segments[0] == "awscc" || lower_case_resource
    }

    fn unknown(&self, written: &str) -> EnumMiss {
        let word = nearest(written, self.values.iter().flat_map(|value| [value.word.as_str(), value.api.as_str()]));
        let value = word.and_then(|word| self.find(word));
        EnumMiss::UnknownValue { suggestion: value.map(|value| self.source_for(&value.api)) }
    }
}

fn last_segment(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Words that start an expression of their own cannot stand for a value.
fn is_bare_word(word: &str) -> bool {
    const KEYWORDS: [&str; 11] =
        ["true", "false", "if", "else", "for", "let", "read", "wait", "use", "provider", "upstream_state"];
    word.starts_with(|c: char| c.is_ascii_alphabetic()) && !word.contains('.') && !KEYWORDS.contains(&word)
}

/// `eu_west_1`, `eu_west_1a` or `us_west_2_lax_1a`.
fn is_place(word: &str) -> bool {
    let parts: Vec<&str> = word.split('_').collect();
    parts.len() >= 3
        && parts
            .iter()
            .all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit()))
        && parts[2..].iter().any(|part| part.starts_with(|c: char| c.is_ascii_digit()))
}

/// Carina's spelling of an API value.
fn word_for(enum_name: &str, api: &str) -> String {
    let lower_or_digit = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let after_capitals = api.trim_start_matches(|c: char| c.is_ascii_uppercase());
    if enum_name == "IpProtocol" && api == "-1" {
        "all".to_owned()
    } else if api.starts_with("TLSv") || api.starts_with("SSLv") {
        api.to_ascii_lowercase().replace('.', "_")
    } else if api.chars().all(|c| c.is_ascii_digit() || c == '.') {
        api.to_owned()
    } else if api.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') {
        api.to_ascii_lowercase()
    } else if !api.contains(|c: char| c.is_ascii_uppercase()) {
        api.replace(['-', '.', ':', '/'], "_")
    } else if after_capitals.starts_with(|c: char| c.is_ascii_lowercase()) && after_capitals.chars().all(lower_or_digit)
    {
        api.to_ascii_lowercase()
    } else {
        snake(api)
    }
}
