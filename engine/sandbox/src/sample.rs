//! Makes up values that satisfy a schema's rules.

use carina_schema::{FloatShape, Format, IntShape, StringKind, StringShape};
use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};

const ATTEMPTS: usize = 400;

/// A string that breaks none of `rules`, if one can be found. `preferred` is tried first.
pub fn string(rules: &StringShape, preferred: &str, rng: &mut Rng) -> Option<String> {
    let fits = |text: &String| rules.check(text).is_empty();
    let typical = match (rules.kind, rules.format) {
        (Some(kind), _) => of_kind(kind, rng),
        (_, Some(Format::DateTime)) => "2030-01-31T12:00:00Z".to_owned(),
        (_, Some(Format::Uri)) => "https://example.com/".to_owned(),
        _ => letters(rules.length.min.unwrap_or(0).max(12).min(rules.length.max.unwrap_or(usize::MAX)), rng),
    };
    [preferred.to_owned(), typical].into_iter().find(fits).or_else(|| {
        let pattern = without_lookaround(&rules.pattern.as_ref()?.portable());
        let hir = regex_syntax::parse(&pattern).ok()?;
        // Repeats start long, so that identifiers differ, and then vary until the length fits.
        let lengths = [12, 8, 4, 2, 1, 0, rules.length.min.unwrap_or(20), rules.length.min.unwrap_or(2) / 2];
        let attempt = |repeat: usize| {
            let mut text = String::new();
            write_match(&hir, u32::try_from(repeat).unwrap_or(0), rng, &mut text);
            if rules.kind.is_some_and(|kind| kind.arn_parts().is_some()) { with_six_parts(text) } else { text }
        };
        lengths.into_iter().cycle().take(ATTEMPTS).map(attempt).find(|text| !text.is_empty() && fits(text))
    })
}

pub fn int(rules: &IntShape, preferred: i64) -> i64 {
    let step = rules.multiple_of.unwrap_or(1);
    let within = preferred.min(rules.range.max.unwrap_or(i64::MAX)).max(rules.range.min.unwrap_or(i64::MIN));
    let below = within - within.rem_euclid(step);
    let candidates = [preferred, below, below.saturating_add(step)].into_iter().chain(rules.allowed.iter().copied());
    candidates.into_iter().find(|candidate| rules.check(*candidate).is_empty()).unwrap_or(within)
}

pub fn float(rules: &FloatShape, preferred: f64) -> f64 {
    preferred.min(rules.range.max.unwrap_or(f64::MAX)).max(rules.range.min.unwrap_or(f64::MIN))
}

pub(crate) fn hex(digits: usize, rng: &mut Rng) -> String {
    std::iter::repeat_with(|| rng.digit(16)).take(digits).collect()
}

pub(crate) fn uuid(rng: &mut Rng) -> String {
    [8, 4, 4, 4, 12].map(|digits| hex(digits, rng)).join("-")
}

pub(crate) fn letters(length: usize, rng: &mut Rng) -> String {
    std::iter::repeat_with(|| rng.lowercase()).take(length).collect()
}

fn of_kind(kind: StringKind, rng: &mut Rng) -> String {
    if let Some(prefix) = kind.id_prefix() {
        return format!("{prefix}-0{}", hex(16, rng));
    }
    if let Some((service, resource)) = kind.arn_parts() {
        let (service, region) =
            if service.is_empty() { ("s3", "") } else { (service, if service == "iam" { "" } else { "us-east-1" }) };
        return format!("arn:aws:{service}:{region}:{}:{resource}{}", crate::DEFAULT_ACCOUNT, letters(12, rng));
    }
    let candidates = [
        format!("10.{}.{}.0/24", rng.u8(..), rng.u8(..)),
        format!("2001:db8:{:x}::/56", rng.u16(..)),
        // From the block that is set aside for testing, which is large enough for addresses to differ.
        format!("198.{}.{}.{}", rng.u8(18..20), rng.u8(..), rng.u8(..)),
        format!("2001:db8::{:x}", rng.u16(..)),
        rng.u64(100_000_000_000..1_000_000_000_000).to_string(),
    ];
    let fixed = ["200", "/", "HTTPS"].map(str::to_owned);
    candidates.into_iter().chain(fixed).find(|text| kind.check(text).is_ok()).unwrap_or_default()
}

/// In a pattern such as `arn:.*:script/.+`, one wildcard stands for several of an ARN's parts.
fn with_six_parts(arn: String) -> String {
    let missing = 5_usize.saturating_sub(arn.matches(':').count());
    match arn.rsplit_once(':') {
        Some((head, resource)) => format!("{head}:{}{resource}", "any:".repeat(missing)),
        None => arn,
    }
}

fn write_match(hir: &Hir, repeat: u32, rng: &mut Rng, text: &mut String) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(class) => text.extend(member_of(class, rng)),
        HirKind::Capture(capture) => write_match(&capture.sub, repeat, rng, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write_match(part, repeat, rng, text)),
        HirKind::Alternation(choices) => write_match(&choices[rng.usize(..choices.len())], repeat, rng, text),
        HirKind::Repetition(repetition) => {
            let wanted = if matches!(repetition.sub.kind(), HirKind::Class(_)) {
                rng.u32(repeat / 2..=repeat).max(repeat * u32::from(rng.bool()))
            } else {
                rng.u32(0..=2)
            };
            for _ in 0..wanted.min(repetition.max.unwrap_or(u32::MAX)).max(repetition.min) {
                write_match(&repetition.sub, repeat, rng, text);
            }
        }
    }
}

/// A letter or digit if the class has one, since those pass the most other rules.
fn member_of(class: &Class, rng: &mut Rng) -> Option<char> {
    let ranges: Vec<(char, char)> = match class {
        Class::Unicode(class) => class.iter().map(|range| (range.start(), range.end())).collect(),
        Class::Bytes(class) => class.iter().map(|range| (range.start().into(), range.end().into())).collect(),
    };
    let has = |c: &char| ranges.iter().take_while(|(start, _)| start <= c).any(|(_, end)| c <= end);
    let groups = ['a'..='z', '0'..='9', 'A'..='Z', ' '..='~'];
    let members =
        groups.into_iter().map(|group| group.filter(has).collect::<Vec<char>>()).find(|members| !members.is_empty());
    members.map_or_else(|| ranges.first().map(|(start, _)| *start), |members| rng.choice(members))
}

/// Drops `(?=...)` and its kin. What is made from the rest is checked against the whole pattern.
fn without_lookaround(pattern: &str) -> String {
    let mut kept = String::new();
    let (mut skipping, mut escaped, mut class_depth) = (0_usize, false, 0_usize);
    for (position, c) in pattern.char_indices() {
        let is_syntax = !escaped && class_depth == 0;
        match c {
            '[' if !escaped => class_depth += 1,
            ']' if !escaped => class_depth = class_depth.saturating_sub(1),
            _ => {}
        }
        escaped = !escaped && c == '\\';
        let opens_lookaround =
            ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern[position..].starts_with(start));
        match c {
            '(' if is_syntax && (skipping > 0 || opens_lookaround) => skipping += 1,
            ')' if is_syntax && skipping > 0 => skipping -= 1,
            _ if skipping == 0 => kept.push(c),
            _ => {}
        }
    }
    kept
}

/// The same for the same text in every release, for what must be invented the same way each time. It is FNV-1a.
pub(crate) fn seed_of(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
