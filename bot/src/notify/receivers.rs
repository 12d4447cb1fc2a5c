//! Who is told what, by the operator's settings. No message here quotes a URL.

use anyhow::{Context, ensure};
use http::Uri;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};

use crate::access::RepoPattern;
use crate::forge::RepoName;
use crate::records::{Fingerprint, Topic};
use crate::secret_setting::Secret;

/// One `[[notify]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    url: Url,
    format: Option<Format>,
    secret: Option<Secret>,
    #[serde(default, deserialize_with = "not_empty")]
    repositories: Option<Vec<RepoPattern>>,
    #[serde(default, deserialize_with = "not_empty")]
    events: Option<Vec<Topic>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Slack,
}

/// It prints as nothing.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Secret")]
struct Url {
    text: SecretString,
    is_slacks: bool,
}

/// One for each URL, however many rules name it.
#[derive(Default)]
pub struct Receivers(pub(super) Vec<Receiver>);

pub(super) struct Receiver {
    pub id: Fingerprint,
    /// What the log calls it.
    pub name: String,
    pub url: SecretString,
    pub format: Format,
    pub secret: Option<SecretString>,
    rules: Vec<Rule>,
}

impl Rule {
    /// For every event of every repository. An empty variable counts as none.
    pub fn for_all(
        url: Option<Secret>,
        format: Option<Format>,
        secret: Option<Secret>,
    ) -> anyhow::Result<Option<Self>> {
        let is_set = |given: &Secret| !given.0.expose_secret().trim().is_empty();
        let Some(url) = url.filter(is_set) else { return Ok(None) };
        Ok(Some(Self { url: url.try_into()?, format, secret: secret.filter(is_set), repositories: None, events: None }))
    }

    fn wants(&self, repo: &RepoName, topic: Topic) -> bool {
        self.repositories.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(repo)))
            && self.events.as_ref().is_none_or(|topics| topics.contains(&topic))
    }
}

fn not_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<Vec<T>>, D::Error> {
    let list = Vec::deserialize(deserializer)?;
    if list.is_empty() {
        return Err(serde::de::Error::custom("an empty list matches nothing; leave the key out to match all"));
    }
    Ok(Some(list))
}

impl TryFrom<Secret> for Url {
    type Error = anyhow::Error;

    fn try_from(Secret(text): Secret) -> anyhow::Result<Self> {
        let text = text.expose_secret().trim();
        let is_web = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
        };
        let uri = text.parse().ok().filter(|uri| text.is_ascii() && is_web(uri));
        let uri = uri.context("this is not a URL such as \"https://hooks.example.com/carina\", with no space in it")?;
        ensure!(
            uri.authority().is_none_or(|authority| !authority.as_str().contains('@')),
            "the URL must hold no user name or password; have the receiver check the signature instead"
        );
        let host = uri.host().unwrap_or_default().to_ascii_lowercase();
        let is_slacks = ["hooks.slack.com", "hooks.slack-gov.com"].contains(&host.as_str());
        ensure!(
            !is_slacks || uri.path().starts_with("/services/"),
            "Slack's URL must be that of an incoming webhook, under /services/; a workflow's trigger takes another body"
        );
        Ok(Self { text: text.into(), is_slacks })
    }
}

impl Receivers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A sentence for each rule.
    pub fn describe(&self) -> Vec<String> {
        let describe = |(receiver, rule): (&Receiver, &Rule)| {
            let how = match (receiver.format, &receiver.secret) {
                (Format::Slack, _) => "Slack's messages",
                (Format::Json, Some(_)) => "signed JSON",
                (Format::Json, None) => "JSON with no signature",
            };
            let topics = Vec::from_iter(rule.events.as_deref().unwrap_or(&Topic::ALL).iter().map(|topic| topic.word()));
            let patterns = rule.repositories.as_ref().map(|all| Vec::from_iter(all.iter().map(ToString::to_string)));
            let place = patterns.map_or_else(|| "every repository".to_owned(), |all| all.join(", "));
            format!("{} gets {how} for {} in {place}", receiver.name, topics.join(", "))
        };
        self.0.iter().flat_map(|one| one.rules.iter().map(move |rule| (one, rule))).map(describe).collect()
    }

    /// Two rules may have one URL. It then gets what either matches, once.
    pub fn add(&mut self, name: &str, rule: Rule) -> anyhow::Result<()> {
        let format = rule.format.unwrap_or(if rule.url.is_slacks { Format::Slack } else { Format::Json });
        let secret = rule.secret.as_ref().map(|secret| secret.0.expose_secret());
        ensure!(secret != Some(""), "{name}: the secret is empty; leave it out to send with no signature");
        ensure!(format == Format::Slack || !rule.url.is_slacks, "{name}: Slack refuses the format \"json\"");
        ensure!(format == Format::Json || secret.is_none(), "{name}: Slack checks no signature; leave the secret out");
        let id = Fingerprint::of(rule.url.text.expose_secret());
        if let Some(known) = self.0.iter_mut().find(|known| known.id == id) {
            let is_alike = known.format == format && known.secret.as_ref().map(ExposeSecret::expose_secret) == secret;
            ensure!(is_alike, "{name} has the URL of {}, so it needs the same format and secret", known.name);
            known.rules.push(rule);
        } else {
            let (name, url, secret) = (name.to_owned(), rule.url.text.clone(), secret.map(SecretString::from));
            self.0.push(Receiver { id, name, url, format, secret, rules: vec![rule] });
        }
        Ok(())
    }
}

impl Receiver {
    pub fn wants(&self, repo: &RepoName, topic: Topic) -> bool {
        self.rules.iter().any(|rule| rule.wants(repo, topic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slacks_own_hosts_get_its_format_unasked() {
        for (url, format) in [
            ("https://hooks.slack.com/services/T/B/x", Format::Slack),
            (" https://HOOKS.slack-gov.com/services/T/B/x\n", Format::Slack),
            ("https://hooks.slack.com.example.test/services/T/B/x", Format::Json),
            ("https://example.test/hooks.slack.com/services/x", Format::Json),
        ] {
            let mut receivers = Receivers::default();
            receivers.add("it", Rule::for_all(url.parse().ok(), None, None).unwrap().unwrap()).unwrap();
            assert_eq!(receivers.0[0].format, format, "{url}");
        }
    }
}
