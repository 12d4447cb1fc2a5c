//! Security group rules that let the whole internet in.

use std::ops::RangeInclusive;

use carina_core::plan::{Object, PlanValue};
use carina_lang::{AttrPath, Step};

use super::Check;
use super::subject::{HOLE, Subject, is_everyone, known, outline, values_at};
use crate::statements::below;

const ALL_PORTS: RangeInclusive<i64> = 0..=65535;

/// What one rule lets in from everywhere.
struct Opening {
    path: AttrPath,
    source: String,
    /// `None` for all.
    protocol: Option<String>,
    ports: RangeInclusive<i64>,
}

pub(super) fn check(subject: &Subject) {
    for rules in &subject.stakes.ingress_rules {
        let old = subject.before.map(|before| openings(before, rules, &mut |_, _| {})).unwrap_or_default();
        let mut hidden = |path: &AttrPath, value: &PlanValue| _ = subject.is_hidden(Check::OpenIngress, path, value);
        for new in openings(&subject.after, rules, &mut hidden) {
            if !old.iter().any(|old| old.covers(&new)) {
                let check = if new.is_for_the_public() { Check::InternetFacing } else { Check::OpenIngress };
                let message = format!("lets in {} from {}", subject.code(new.traffic()), subject.code(&new.source));
                subject.report(check, &new.path, message);
            }
        }
    }
}

/// `hidden` is told of each value that would decide it and cannot be seen.
fn openings(object: &Object, rules: &str, hidden: &mut dyn FnMut(&AttrPath, &PlanValue)) -> Vec<Opening> {
    if rules.is_empty() {
        return Vec::from_iter(opening(object, &[], hidden));
    }
    let mut found = Vec::new();
    for (path, rule) in values_at(object, rules) {
        match rule {
            PlanValue::Map(rule) => found.extend(opening(rule, &path.0, hidden)),
            other => hidden(&path, other),
        }
    }
    found
}

fn opening(rule: &Object, at: &[Step], hidden: &mut dyn FnMut(&AttrPath, &PlanValue)) -> Option<Opening> {
    let path = |name: &str| AttrPath(below(at, Step::Key(name.to_owned())));
    let mut source = None;
    for (name, value) in ["cidr_ip", "cidr_ipv6"].into_iter().filter_map(|name| rule.get_key_value(name)) {
        let text = outline(value);
        let is_narrow = text.rsplit_once('/').is_some_and(|(_, bits)| bits.parse::<u8>().is_ok_and(|bits| bits >= 8));
        if is_everyone(&text) {
            source = Some((path(name), text));
        } else if text.contains(HOLE) && !is_narrow {
            hidden(&path(name), value);
        }
    }
    let (at_source, source) = source?;
    let mut field = |name: &str| match rule.get(name) {
        Some(value) => known(value).or_else(|| {
            hidden(&path(name), value);
            None
        }),
        None => Some("-1".to_owned()),
    };
    let protocol = match field("ip_protocol")?.to_ascii_lowercase().as_str() {
        "-1" | "all" => None,
        "1" => Some("icmp".to_owned()),
        "6" => Some("tcp".to_owned()),
        "17" => Some("udp".to_owned()),
        "58" => Some("icmpv6".to_owned()),
        other => Some(other.to_owned()),
    };
    let mut ports = ALL_PORTS;
    if matches!(protocol.as_deref(), Some("tcp" | "udp")) {
        let port = |text: String| text.parse().ok().filter(|port| ALL_PORTS.contains(port));
        ports = port(field("from_port")?).unwrap_or(0)..=port(field("to_port")?).unwrap_or(65535);
    }
    Some(Opening { path: at_source, source, protocol, ports })
}

impl Opening {
    fn covers(&self, other: &Self) -> bool {
        (self.source == other.source || self.source.ends_with("/0") && self.is_ipv6() == other.is_ipv6())
            && (self.protocol.is_none() || self.protocol == other.protocol)
            && self.ports.contains(other.ports.start())
            && self.ports.contains(other.ports.end())
    }

    fn is_ipv6(&self) -> bool {
        self.source.contains(':')
    }

    /// The web's two ports, and pings.
    fn is_for_the_public(&self) -> bool {
        [80..=80, 443..=443].contains(&self.ports) || matches!(self.protocol.as_deref(), Some("icmp" | "icmpv6"))
    }

    fn traffic(&self) -> String {
        match (&self.protocol, self.ports.start(), self.ports.end()) {
            (None, ..) => "all traffic".to_owned(),
            (Some(protocol), ..) if self.ports == ALL_PORTS => format!("all {protocol}"),
            (Some(protocol), from, to) if from == to => format!("{protocol} {from}"),
            (Some(protocol), from, to) => format!("{protocol} {from}-{to}"),
        }
    }
}
