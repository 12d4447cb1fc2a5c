//! A schema's `propertyTransform` is a JSONata program that says how a value reads back. A few idioms make up most of
//! them, and the facts name a rule for the rest.

use crate::ReadBack;

pub(super) fn rule_of(transform: &str) -> Option<ReadBack> {
    let has = |idiom: &str| transform.contains(idiom);
    Some(if has(r#", "."])"#) || has(r"/(.*)\.$/") {
        ReadBack::DnsName
    } else if has("$join") && has("arn:") || has("$substringAfter") || has("$split") && has(")[-1]") {
        ReadBack::NameOrArn
    } else if has(r#"), ".*"])"#) {
        ReadBack::FullerVersion
    } else if has("$lowercase") || has("$uppercase") || has(r#""prefix", "Prefix""#) {
        ReadBack::AnyCase
    } else if has(r"/\s+$/") {
        ReadBack::Trimmed
    } else {
        return None;
    })
}
