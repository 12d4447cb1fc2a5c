//! The names and signatures of the built-in functions, and where each is computed.

use super::call::{Call, Called};
use super::{Outcome, collections, json, networks, numbers, operands, strings, yaml};
use crate::Span;
use crate::limits::Budget;
use crate::term::Term;
use crate::ty::Ty;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Builtin {
    Base64Encode,
    CidrHost,
    CidrSubnet,
    Concat,
    Contains,
    Decrypt,
    Distinct,
    EndsWith,
    Env,
    File,
    Flatten,
    Join,
    JsonDecode,
    JsonEncode,
    Keys,
    Length,
    Lookup,
    Lower,
    Map,
    Max,
    Merge,
    Min,
    Range,
    Replace,
    Secret,
    Sha256,
    Slice,
    Sort,
    Split,
    StartsWith,
    Substr,
    TemplateFile,
    ToInt,
    ToString,
    Trim,
    Upper,
    Values,
    YamlDecode,
    ZipMap,
}

/// In the order of the variants: the name, the signature, and the most arguments.
const SIGNATURES: &[(Builtin, &str, &str, usize)] = &[
    (Builtin::Base64Encode, "base64_encode", "base64_encode(text)", 1),
    (Builtin::CidrHost, "cidr_host", "cidr_host(cidr, number)", 2),
    (Builtin::CidrSubnet, "cidr_subnet", "cidr_subnet(cidr, bits, number)", 3),
    (Builtin::Concat, "concat", "concat(extra, base)", 2),
    (Builtin::Contains, "contains", "contains(item, collection)", 2),
    (Builtin::Decrypt, "decrypt", "decrypt(ciphertext[, key])", 2),
    (Builtin::Distinct, "distinct", "distinct(list)", 1),
    (Builtin::EndsWith, "ends_with", "ends_with(suffix, text)", 2),
    (Builtin::Env, "env", "env(name)", 1),
    (Builtin::File, "file", "file(path)", 1),
    (Builtin::Flatten, "flatten", "flatten(list)", 1),
    (Builtin::Join, "join", "join(separator, list)", 2),
    (Builtin::JsonDecode, "json_decode", "json_decode(text)", 1),
    (Builtin::JsonEncode, "json_encode", "json_encode(value)", 1),
    (Builtin::Keys, "keys", "keys(map)", 1),
    (Builtin::Length, "length", "length(value)", 1),
    (Builtin::Lookup, "lookup", "lookup(map, key, default)", 3),
    (Builtin::Lower, "lower", "lower(text)", 1),
    (Builtin::Map, "map", "map(field, collection)", 2),
    (Builtin::Max, "max", "max(a, b)", 2),
    (Builtin::Merge, "merge", "merge(extra, base)", 2),
    (Builtin::Min, "min", "min(a, b)", 2),
    (Builtin::Range, "range", "range(start, end)", 2),
    (Builtin::Replace, "replace", "replace(old, new, text)", 3),
    (Builtin::Secret, "secret", "secret(value)", 1),
    (Builtin::Sha256, "sha256", "sha256(text)", 1),
    (Builtin::Slice, "slice", "slice(start, end, list)", 3),
    (Builtin::Sort, "sort", "sort(list)", 1),
    (Builtin::Split, "split", "split(separator, text)", 2),
    (Builtin::StartsWith, "starts_with", "starts_with(prefix, text)", 2),
    (Builtin::Substr, "substr", "substr(start, length, text)", 3),
    (Builtin::TemplateFile, "template_file", "template_file(path, values)", 2),
    (Builtin::ToInt, "to_int", "to_int(text)", 1),
    (Builtin::ToString, "to_string", "to_string(value)", 1),
    (Builtin::Trim, "trim", "trim(text)", 1),
    (Builtin::Upper, "upper", "upper(text)", 1),
    (Builtin::Values, "values", "values(map)", 1),
    (Builtin::YamlDecode, "yaml_decode", "yaml_decode(text)", 1),
    (Builtin::ZipMap, "zip_map", "zip_map(keys, values)", 2),
];

/// Terraform's names for them, where those differ. The arguments are often in another order, so none is accepted.
const TERRAFORM_NAMES: &[(&str, Builtin)] = &[
    ("base64encode", Builtin::Base64Encode),
    ("cidrhost", Builtin::CidrHost),
    ("cidrsubnet", Builtin::CidrSubnet),
    ("endswith", Builtin::EndsWith),
    ("jsondecode", Builtin::JsonDecode),
    ("jsonencode", Builtin::JsonEncode),
    ("parseint", Builtin::ToInt),
    ("sensitive", Builtin::Secret),
    ("startswith", Builtin::StartsWith),
    ("strcontains", Builtin::Contains),
    ("templatefile", Builtin::TemplateFile),
    ("tonumber", Builtin::ToInt),
    ("toset", Builtin::Distinct),
    ("tostring", Builtin::ToString),
    ("trimspace", Builtin::Trim),
    ("yamldecode", Builtin::YamlDecode),
    ("zipmap", Builtin::ZipMap),
];

impl Builtin {
    pub fn all() -> impl Iterator<Item = Builtin> {
        SIGNATURES.iter().map(|(builtin, ..)| *builtin)
    }

    pub fn named(name: &str) -> Option<Builtin> {
        Builtin::all().find(|builtin| builtin.name() == name)
    }

    pub fn named_in_terraform(name: &str) -> Option<Builtin> {
        TERRAFORM_NAMES.iter().find(|(theirs, _)| *theirs == name).map(|(_, builtin)| *builtin)
    }

    pub fn name(self) -> &'static str {
        SIGNATURES[self as usize].1
    }

    pub fn signature(self) -> &'static str {
        SIGNATURES[self as usize].2
    }

    /// The fewest and the most arguments.
    pub fn arity(self) -> (usize, usize) {
        let most = SIGNATURES[self as usize].3;
        (if self == Builtin::Decrypt { 1 } else { most }, most)
    }

    /// Carina has it, so no file can define its name. Any other gives way to a file's own function of that name.
    pub fn is_reserved(self) -> bool {
        use Builtin::*;
        matches!(
            self,
            CidrSubnet
                | Concat
                | Decrypt
                | Env
                | Flatten
                | Join
                | Keys
                | Length
                | Lookup
                | Lower
                | Map
                | Max
                | Min
                | Replace
                | Secret
                | Split
                | Trim
                | Upper
                | Values
        )
    }

    /// Its result tells of every part of its arguments, so a secret at any depth makes it secret.
    pub(super) fn reads_every_part(self) -> bool {
        matches!(
            self,
            Builtin::Contains | Builtin::Distinct | Builtin::JsonEncode | Builtin::Sort | Builtin::TemplateFile
        )
    }

    /// A template only arranges its values. So it cannot call itself, and no secret is written where nothing masks it.
    pub fn is_allowed_in_template(self) -> bool {
        !matches!(self, Builtin::File | Builtin::TemplateFile | Builtin::Env | Builtin::Decrypt | Builtin::Secret)
    }

    /// The caller has counted the arguments.
    pub(super) fn call(self, arguments: &[Term], span: &Span, budget: &mut Budget) -> Called {
        let call = &Call { subject: format!("`{}`", self.name()), arguments, span };
        match self {
            Builtin::Upper => strings::transform(call, str::to_uppercase),
            Builtin::Lower => strings::transform(call, str::to_lowercase),
            Builtin::Trim => strings::transform(call, |text| text.trim().to_owned()),
            Builtin::Base64Encode => strings::transform(call, strings::base64),
            Builtin::Sha256 => strings::transform(call, strings::sha256),
            Builtin::Replace => strings::replace(call),
            Builtin::Split => strings::split(call),
            Builtin::Join => strings::join(call),
            Builtin::StartsWith => strings::starts_with(call),
            Builtin::EndsWith => strings::ends_with(call),
            Builtin::Substr => strings::substr(call),
            Builtin::ToString => strings::to_string(call),
            Builtin::Concat => collections::concat(call),
            Builtin::Flatten => collections::flatten(call),
            Builtin::Length => collections::length(call),
            Builtin::Keys => collections::keys(call),
            Builtin::Values => collections::values(call),
            Builtin::Lookup => collections::lookup(call),
            Builtin::Map => collections::pick(call),
            Builtin::Merge => collections::merge(call),
            Builtin::ZipMap => collections::zip_map(call),
            Builtin::Contains => collections::contains(call),
            Builtin::Slice => collections::slice(call),
            Builtin::Sort => collections::sort(call),
            Builtin::Distinct => collections::distinct(call),
            Builtin::Min => numbers::choose(call, i64::min, f64::min),
            Builtin::Max => numbers::choose(call, i64::max, f64::max),
            Builtin::Range => numbers::range(call),
            Builtin::ToInt => numbers::to_int(call),
            Builtin::CidrSubnet => networks::subnet(call),
            Builtin::CidrHost => networks::host(call),
            Builtin::JsonEncode => json::encode(call),
            Builtin::JsonDecode => json::decode(call, budget),
            Builtin::YamlDecode => yaml::decode(call, budget),
            Builtin::Secret => Ok(Outcome::Done(arguments[0].clone().secret())),
            // The evaluator reads a file whose path it knows. The planner reads none.
            Builtin::File | Builtin::TemplateFile => match call.text(0)? {
                Some(_) => Err(call.refusal(0, "takes a path that is known while loading")),
                None => Ok(Outcome::Waits(Ty::STRING)),
            },
            // The evaluator asks the host when the arguments are known, so here they are not.
            Builtin::Env | Builtin::Decrypt => {
                arguments.iter().try_for_each(|argument| operands::text(&call.subject, argument).map(drop))?;
                Ok(Outcome::Waits(Ty::STRING))
            }
        }
    }
}
