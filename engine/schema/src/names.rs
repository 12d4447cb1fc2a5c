//! The names of providers, types and fields, and how they follow from CloudFormation's.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use heck::{ToSnakeCase, ToUpperCamelCase};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProviderKind {
    Awscc,
    Aws,
}

impl ProviderKind {
    pub const ALL: [ProviderKind; 2] = [ProviderKind::Awscc, ProviderKind::Aws];

    pub fn from_name(name: &str) -> Option<ProviderKind> {
        ProviderKind::ALL.into_iter().find(|kind| kind.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            ProviderKind::Awscc => "awscc",
            ProviderKind::Aws => "aws",
        }
    }
}

impl fmt::Display for ProviderKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

/// `awscc.ec2.Vpc`. It is only a name: [`crate::Catalog::lookup`] says whether such a type exists.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TypeName {
    provider: ProviderKind,
    path: Arc<str>,
}

impl Ord for TypeName {
    /// Each look into a state compares a dozen of these, and most are clones of one.
    fn cmp(&self, other: &Self) -> Ordering {
        let by_path =
            || if Arc::ptr_eq(&self.path, &other.path) { Ordering::Equal } else { self.path.cmp(&other.path) };
        self.provider.cmp(&other.provider).then_with(by_path)
    }
}

impl PartialOrd for TypeName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a type name such as `awscc.ec2.Vpc`")]
pub struct TypeNameError(String);

impl TypeName {
    /// `path` is the part after the provider: `ec2.Vpc`.
    pub fn new(provider: ProviderKind, path: &str) -> TypeName {
        TypeName { provider, path: path.into() }
    }

    /// The `awscc` type for `AWS::EC2::VPC`.
    pub fn from_cloud_name(cloud_name: &str) -> Option<TypeName> {
        let (service, resource) = cloud_name.strip_prefix("AWS::")?.split_once("::")?;
        let path = format!("{}.{}", service.to_lowercase(), resource.to_upper_camel_case());
        Some(TypeName::new(ProviderKind::Awscc, &path))
    }

    pub fn provider(&self) -> ProviderKind {
        self.provider
    }

    /// The kinds of `provider` block that can manage it, the best first. An object goes with `awscc` functions, and
    /// Carina, which would ask for the block of its own kind, has no such type.
    pub fn managing_providers(&self) -> &[ProviderKind] {
        if crate::object::is_object(self) {
            &[ProviderKind::Aws, ProviderKind::Awscc]
        } else {
            std::slice::from_ref(&self.provider)
        }
    }

    /// `ec2.Vpc`
    pub fn path(&self) -> &str {
        &self.path
    }

    /// `ec2`
    pub fn service(&self) -> &str {
        self.path.split_once('.').map_or("", |(service, _)| service)
    }

    /// `Vpc`
    pub fn resource(&self) -> &str {
        self.path.split_once('.').map_or(&self.path, |(_, resource)| resource)
    }
}

impl FromStr for TypeName {
    type Err = TypeNameError;

    fn from_str(text: &str) -> Result<TypeName, TypeNameError> {
        text.split_once('.')
            .filter(|(_, path)| !path.is_empty())
            .and_then(|(provider, path)| Some(TypeName::new(ProviderKind::from_name(provider)?, path)))
            .ok_or_else(|| TypeNameError(text.to_owned()))
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.provider, self.path)
    }
}

impl fmt::Debug for TypeName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Serialize for TypeName {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TypeName {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<TypeName, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The user's name for a CloudFormation property. It cannot be inverted.
pub fn snake(cloud_name: &str) -> String {
    cloud_name.to_snake_case()
}

/// The name as a person would divide it, where [`snake`] cuts a word in two: `callback_urls` for `callback_ur_ls`.
pub(crate) fn plain_snake(cloud_name: &str) -> String {
    const WORDS: [&str; 28] = [
        "ARNs",
        "AZs",
        "CNAMEs",
        "DBv2",
        "DDoS",
        "ETag",
        "FSx",
        "GiB",
        "IDs",
        "IPs",
        "IPv4",
        "IPv6",
        "IdC",
        "IoT",
        "IpV4",
        "IpV6",
        "KiB",
        "LoRaWAN",
        "MiB",
        "MySQL",
        "OAuth",
        "PostgreSQL",
        "QnA",
        "RStudio",
        "URLs",
        "VCpu",
        "VPCs",
        "XRay",
    ];
    let as_one_word = |name: String, word: &&str| {
        let ends_word = |(start, _): &(usize, &str)| !name[start + word.len()..].starts_with(char::is_lowercase);
        match name.match_indices(word).find(ends_word) {
            Some((start, _)) => format!("{}_{}{}", &name[..start], word.to_lowercase(), &name[start + word.len()..]),
            None => name,
        }
    };
    snake(&WORDS.iter().fold(cloud_name.to_owned(), as_one_word))
}

/// The block name for a list attribute. These are Carina's rules, accidents included
/// (`custom_error_respons`), since existing files depend on them.
pub fn singular(name: &str) -> String {
    const ENDINGS: [(&str, &str); 7] =
        [("ies", "y"), ("sses", "ss"), ("xes", "x"), ("ses", "s"), ("ss", "ss"), ("us", "us"), ("s", "")];
    ENDINGS
        .iter()
        .find_map(|(plural, one)| Some(format!("{}{one}", name.strip_suffix(plural)?)))
        .unwrap_or_else(|| name.to_owned())
}

/// The candidate that `written` is most likely a typo of, if any is close.
pub fn nearest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = written.to_lowercase();
    let allowed = (written.len() / 3).clamp(1, 6);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(written.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&written, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}
