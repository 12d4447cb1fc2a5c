//! How what AWS returns may differ from what it was given, and still mean the same. No rule makes two values of
//! different meaning the same, which is why a schema's `propertyTransform` is not simply run: several match anything.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadBack {
    #[default]
    Exact,
    AnyCase,
    /// In any case, with or without a final dot.
    DnsName,
    Trimmed,
    /// `test-decoding` comes back as `test_decoding`.
    Underscores,
    /// With this text in front.
    Prefixed(String),
    /// One is an ARN, and the other its last part.
    NameOrArn,
    /// The same, and a name with no revision comes back with one: `web` as `arn:...:task-definition/web:7`.
    NameOrRevision,
    /// An account's number comes back as the ARN of its root.
    AccountOrRoot,
    /// `8.0` comes back as `8.0.35`.
    FullerVersion,
    /// `1.6.22` comes back as `1.6`.
    ShorterVersion,
    /// `1.x.x` comes back as `1.0.3`.
    VersionPattern,
    /// `10.0.1.7/24` comes back as `10.0.1.0/24`.
    Network,
    /// `80-80` comes back as `80`.
    PortRange,
    /// `5` comes back as `5.0`.
    Decimal,
    /// `rate(60 minutes)` comes back as `rate(1 hour)`.
    Rate,
    /// `01:30` comes back as `01:30:00Z`.
    TimeOfDay,
    /// The same instant in another notation.
    Timestamp,
    /// An OpenSSH public key comes back with another comment.
    PublicKey,
    /// JSON comes back laid out anew.
    Json,
    /// The same, with these members added to objects that lack them.
    JsonAdding(BTreeMap<String, String>),
}

impl ReadBack {
    /// Whether `read` is what AWS would return for `written`.
    pub(crate) fn same(&self, written: &str, read: &str) -> bool {
        written == read
            || match self {
                ReadBack::Exact => false,
                ReadBack::AnyCase => written.eq_ignore_ascii_case(read),
                ReadBack::DnsName => alike(written, read, |name| Some(dns_name(name))),
                ReadBack::Trimmed => written.trim_end() == read.trim_end(),
                ReadBack::Underscores => written.replace('-', "_") == read,
                ReadBack::Prefixed(prefix) => read.strip_prefix(prefix) == Some(written),
                ReadBack::NameOrArn => ends_arn(read, written) || ends_arn(written, read),
                ReadBack::NameOrRevision => {
                    let unrevised = read.rsplit_once(':').filter(|(_, revision)| is_number(revision));
                    let names = |arn: &str| arn == written || ends_arn(arn, written) && !is_number(written);
                    names(read) || unrevised.is_some_and(|(arn, _)| names(arn))
                }
                ReadBack::AccountOrRoot => is_root_of(read, written),
                ReadBack::FullerVersion => completes(read, written),
                ReadBack::ShorterVersion => read.contains('.') && completes(written, read),
                ReadBack::VersionPattern => {
                    let (wanted, found) = (written.split('.'), read.split('.'));
                    wanted.clone().count() == found.clone().count()
                        && wanted.zip(found).all(|(wanted, found)| wanted == found || wanted == "x" && is_number(found))
                }
                ReadBack::Network => alike(written, read, |cidr| cidr.parse::<IpNet>().ok().map(|net| net.trunc())),
                ReadBack::PortRange => written.split_once('-') == Some((read, read)),
                ReadBack::Decimal => alike(written, read, |number| number.parse::<f64>().ok()),
                ReadBack::Rate => alike(written, read, minutes_of_rate),
                ReadBack::TimeOfDay => alike(written, read, time_of_day),
                ReadBack::Timestamp => alike(written, read, |time| time.parse::<jiff::Timestamp>().ok()),
                ReadBack::PublicKey => alike(written, read, public_key),
                ReadBack::Json => alike(written, read, |text| json_without(text, &BTreeMap::new())),
                ReadBack::JsonAdding(added) => alike(written, read, |text| json_without(text, added)),
            }
    }
}

/// Whether `read` is what AWS makes of the string `written` in an IAM policy.
pub fn same_in_policy(written: &str, read: &str) -> bool {
    // API Gateway spells out `execute-api:/stage/*` as an ARN of the API whose policy it is.
    let api_path = || match read.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, "execute-api", _, _, resource] => Some(resource.split_once('/')?.1),
        _ => None,
    };
    is_root_of(read, written) || written.strip_prefix("execute-api:/").is_some_and(|path| api_path() == Some(path))
}

/// Both have a meaning, and it is the same one.
fn alike<'a, T: PartialEq>(written: &'a str, read: &'a str, meaning: impl Fn(&'a str) -> Option<T>) -> bool {
    meaning(written).is_some_and(|written| Some(written) == meaning(read))
}

fn ends_arn(arn: &str, name: &str) -> bool {
    !name.is_empty() && arn.starts_with("arn:") && arn.strip_suffix(name).is_some_and(|head| head.ends_with(['/', ':']))
}

fn is_root_of(arn: &str, account: &str) -> bool {
    let named = arn.strip_prefix("arn:").and_then(|rest| rest.strip_suffix(":root")?.split_once(":iam::"));
    named.is_some_and(|(_, named)| named == account)
}

fn completes(fuller: &str, version: &str) -> bool {
    fuller.strip_prefix(version).is_some_and(|rest| rest.starts_with('.'))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Route 53 returns a wildcard as an octal escape.
fn dns_name(name: &str) -> String {
    name.trim_end_matches('.').replace(r"\052", "*").to_ascii_lowercase()
}

fn minutes_of_rate(expression: &str) -> Option<u64> {
    let (count, unit) = expression.strip_prefix("rate(")?.strip_suffix(')')?.split_once(' ')?;
    let minutes = match unit.strip_suffix('s').unwrap_or(unit) {
        "minute" => 1,
        "hour" => 60,
        "day" => 24 * 60,
        _ => return None,
    };
    count.parse::<u64>().ok()?.checked_mul(minutes)
}

/// A time in a zone other than UTC has no other spelling here.
fn time_of_day(text: &str) -> Option<jiff::civil::Time> {
    let time = text.strip_suffix('Z').or_else(|| text.strip_suffix("+00:00")).unwrap_or(text);
    time.parse().ok().filter(|_| !time.contains(['+', '-']))
}

/// Its algorithm and its data. A key in PEM has neither in its first two words.
fn public_key(text: &str) -> Option<(&str, &str)> {
    let mut words = text.split_whitespace();
    Some((words.next()?, words.next()?)).filter(|(_, data)| data.starts_with("AAAA"))
}

fn json_without(text: &str, added: &BTreeMap<String, String>) -> Option<Json> {
    fn strip(json: &mut Json, added: &BTreeMap<String, String>) {
        match json {
            Json::Object(members) => members.retain(|name, value| {
                strip(value, added);
                added.get(name).is_none_or(|default| value != default)
            }),
            Json::Array(items) => items.iter_mut().for_each(|item| strip(item, added)),
            _ => {}
        }
    }
    let mut json = serde_json::from_str(text).ok()?;
    strip(&mut json, added);
    Some(json)
}

/// The end of a sentence that starts "it reads back".
impl fmt::Display for ReadBack {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            ReadBack::Exact => "as written",
            ReadBack::AnyCase => "in any case",
            ReadBack::DnsName => "in any case, with or without a final dot",
            ReadBack::Trimmed => "without white space at its end",
            ReadBack::Underscores => "with underscores for hyphens",
            ReadBack::Prefixed(prefix) => return write!(out, "with or without `{prefix}` in front"),
            ReadBack::NameOrArn => "as a name or an ARN",
            ReadBack::NameOrRevision => "as the ARN of a revision",
            ReadBack::AccountOrRoot => "with an account as its root's ARN",
            ReadBack::FullerVersion => "as a fuller version",
            ReadBack::ShorterVersion => "as a shorter version",
            ReadBack::VersionPattern => "with a number for each x",
            ReadBack::Network => "as its network's address",
            ReadBack::PortRange => "with a range of one port as that port",
            ReadBack::Decimal => "as a decimal",
            ReadBack::Rate => "with a rate in any unit",
            ReadBack::TimeOfDay | ReadBack::Timestamp => "in any notation",
            ReadBack::PublicKey => "with another comment",
            ReadBack::Json => "as JSON in any layout",
            ReadBack::JsonAdding(_) => "as JSON in any layout, with defaults added",
        })
    }
}
