//! The built-in functions.

use std::net::Ipv4Addr;
use std::sync::Arc;

use carina_schema::StringKind;

use super::{Outcome, mismatch, operands, text};
use crate::limits::{self, ELEMENT_BYTES};
use crate::term::{Kind, Term};
use crate::ty::Ty;
use crate::{Diagnostic, Span, codes};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Builtin {
    CidrSubnet,
    Concat,
    Decrypt,
    Env,
    Flatten,
    Join,
    Keys,
    Length,
    Lookup,
    Lower,
    Map,
    Max,
    Min,
    Replace,
    Secret,
    Split,
    Trim,
    Upper,
    Values,
}

/// In the order of the variants: the name, the signature, and the most arguments.
const SIGNATURES: [(Builtin, &str, &str, usize); 19] = [
    (Builtin::CidrSubnet, "cidr_subnet", "cidr_subnet(cidr, bits, number)", 3),
    (Builtin::Concat, "concat", "concat(extra, base)", 2),
    (Builtin::Decrypt, "decrypt", "decrypt(ciphertext[, key])", 2),
    (Builtin::Env, "env", "env(name)", 1),
    (Builtin::Flatten, "flatten", "flatten(list)", 1),
    (Builtin::Join, "join", "join(separator, list)", 2),
    (Builtin::Keys, "keys", "keys(map)", 1),
    (Builtin::Length, "length", "length(value)", 1),
    (Builtin::Lookup, "lookup", "lookup(map, key, default)", 3),
    (Builtin::Lower, "lower", "lower(text)", 1),
    (Builtin::Map, "map", "map(field, collection)", 2),
    (Builtin::Max, "max", "max(a, b)", 2),
    (Builtin::Min, "min", "min(a, b)", 2),
    (Builtin::Replace, "replace", "replace(old, new, text)", 3),
    (Builtin::Secret, "secret", "secret(value)", 1),
    (Builtin::Split, "split", "split(separator, text)", 2),
    (Builtin::Trim, "trim", "trim(text)", 1),
    (Builtin::Upper, "upper", "upper(text)", 1),
    (Builtin::Values, "values", "values(map)", 1),
];

type Called = Result<Outcome, Diagnostic>;

impl Builtin {
    pub fn all() -> impl Iterator<Item = Builtin> {
        SIGNATURES.iter().map(|(builtin, ..)| *builtin)
    }

    pub fn named(name: &str) -> Option<Builtin> {
        Builtin::all().find(|builtin| builtin.name() == name)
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

    /// The caller has counted the arguments.
    pub(super) fn call(self, arguments: &[Term], span: &Span) -> Called {
        let call = Call { subject: format!("`{}`", self.name()), arguments, span };
        match self {
            Builtin::Upper => call.transform(str::to_uppercase),
            Builtin::Lower => call.transform(str::to_lowercase),
            Builtin::Trim => call.transform(|text| text.trim().to_owned()),
            Builtin::Replace => call.replace(),
            Builtin::Split => call.split(),
            Builtin::Join => call.join(),
            Builtin::Concat => call.concat(),
            Builtin::Flatten => call.flatten(),
            Builtin::Length => call.length(),
            Builtin::Keys => call.keys(),
            Builtin::Values => call.values(),
            Builtin::Lookup => call.lookup(),
            Builtin::Map => call.pick(),
            Builtin::Min => call.choose(i64::min, f64::min),
            Builtin::Max => call.choose(i64::max, f64::max),
            Builtin::CidrSubnet => call.cidr_subnet(),
            Builtin::Secret => Ok(Outcome::Done(arguments[0].clone().secret())),
            // The evaluator asks the host when the arguments are known, so here they are not.
            Builtin::Env | Builtin::Decrypt => {
                arguments.iter().try_for_each(|argument| operands::text(&call.subject, argument).map(drop))?;
                Ok(Outcome::Waits(Ty::STRING))
            }
        }
    }
}

struct Call<'a> {
    subject: String,
    arguments: &'a [Term],
    span: &'a Span,
}

fn list_of(element: Ty) -> Called {
    Ok(Outcome::Waits(Ty::List(Arc::new(element))))
}

impl Call<'_> {
    fn text(&self, position: usize) -> Result<Option<&str>, Diagnostic> {
        operands::text(&self.subject, &self.arguments[position])
    }

    fn list(&self, position: usize) -> Result<Option<&[Term]>, Diagnostic> {
        operands::list(&self.subject, &self.arguments[position])
    }

    fn done(&self, kind: Kind) -> Called {
        Ok(Outcome::Done(Term::new(kind, self.span)))
    }

    fn refusal(&self, position: usize, complaint: &str) -> Diagnostic {
        Diagnostic::error(codes::CALL, format!("{} {complaint}", self.subject)).at(&self.arguments[position].span)
    }

    fn transform(&self, change: impl Fn(&str) -> String) -> Called {
        let Some(text) = self.text(0)? else { return Ok(Outcome::Waits(Ty::STRING)) };
        self.done(Kind::String(change(text).into()))
    }

    fn replace(&self) -> Called {
        let (Some(old), Some(new), Some(text)) = (self.text(0)?, self.text(1)?, self.text(2)?) else {
            return Ok(Outcome::Waits(Ty::STRING));
        };
        limits::check_size(text.matches(old).count().saturating_mul(new.len()), self.span)?;
        self.done(Kind::String(text.replace(old, new).into()))
    }

    fn split(&self) -> Called {
        let (Some(separator), Some(text)) = (self.text(0)?, self.text(1)?) else { return list_of(Ty::STRING) };
        limits::check_size(text.matches(separator).count().saturating_mul(ELEMENT_BYTES), self.span)?;
        self.done(Kind::List(text.split(separator).map(|piece| Term::string(piece, self.span)).collect()))
    }

    fn join(&self) -> Called {
        let (Some(separator), Some(items)) = (self.text(0)?, self.list(1)?) else {
            return Ok(Outcome::Waits(Ty::STRING));
        };
        if self.arguments[1].is_secret() {
            let hidden: Vec<Term> = items.iter().map(|item| item.clone().secret()).collect();
            return text::concatenate(&self.subject, &hidden, separator, self.span);
        }
        text::concatenate(&self.subject, items, separator, self.span)
    }

    fn concat(&self) -> Called {
        let (Some(extra), Some(base)) = (self.list(0)?, self.list(1)?) else { return list_of(Ty::Any) };
        self.done(Kind::List(base.iter().chain(extra).cloned().collect()))
    }

    fn flatten(&self) -> Called {
        let Some(items) = self.list(0)? else { return list_of(Ty::Any) };
        let mut flat = Vec::new();
        for item in items {
            match &item.exposed().kind {
                Kind::List(inner) => flat.extend(inner.iter().cloned()),
                Kind::Pending(pending) if pending.ty.element().is_some() => return list_of(Ty::Any),
                Kind::Unknown(unknown) if !unknown.is_partly_known() => return list_of(Ty::Any),
                _ => flat.push(item.clone()),
            }
        }
        // The length would tell of a secret list's.
        let hides_a_list = items.iter().any(|item| item.is_secret() && matches!(item.exposed().kind, Kind::List(_)));
        Ok(Outcome::Done(Term::list(flat, self.span).secret_if(hides_a_list)))
    }

    fn length(&self) -> Called {
        let value = &self.arguments[0];
        let length = match &value.exposed().kind {
            Kind::String(text) | Kind::Enum(text) => text.len(),
            Kind::List(items) => items.len(),
            Kind::Map(fields) => fields.len(),
            Kind::Pending(_) | Kind::Unknown(_) => return Ok(Outcome::Waits(Ty::Int)),
            _ => return Err(mismatch(&self.subject, "a list, a map or a String", value)),
        };
        self.done(Kind::Int(length as i64))
    }

    fn keys(&self) -> Called {
        let Some(fields) = operands::map(&self.subject, &self.arguments[0])? else { return list_of(Ty::STRING) };
        self.done(Kind::List(fields.iter().map(|field| Term::string(field.key.clone(), self.span)).collect()))
    }

    fn values(&self) -> Called {
        let Some(fields) = operands::map(&self.subject, &self.arguments[0])? else { return list_of(Ty::Any) };
        self.done(Kind::List(fields.iter().map(|field| field.value.clone()).collect()))
    }

    fn lookup(&self) -> Called {
        let map = &self.arguments[0];
        let (Some(_), Some(key)) = (operands::map(&self.subject, map)?, self.text(1)?) else {
            return Ok(Outcome::Waits(Ty::Any));
        };
        Ok(Outcome::Done(map.exposed().field(key).map_or(&self.arguments[2], |field| &field.value).clone()))
    }

    fn pick(&self) -> Called {
        let Some(selector) = self.text(0)? else { return Ok(Outcome::Waits(Ty::Any)) };
        let key = selector.strip_prefix('.').ok_or_else(|| {
            self.refusal(0, "takes a field's name with a dot before it").help("as in `map('.id', items)`")
        })?;
        let collection = &self.arguments[1];
        let field_of = |element: &Term| {
            let hidden = element.clone().secret_if(collection.is_secret());
            if operands::map(&self.subject, &hidden)?.is_none() {
                return Ok(None);
            }
            let lacking = || self.refusal(1, "needs the field in every element, and one lacks it");
            let field = element.exposed().field(key).ok_or_else(lacking)?;
            Ok::<_, Diagnostic>(Some(field.value.clone().secret_if(element.is_secret())))
        };
        let picked = match &collection.exposed().kind {
            Kind::List(items) => items.iter().map(field_of).collect::<Result<Option<_>, _>>()?.map(Kind::List),
            Kind::Map(fields) => {
                let picked = fields.iter().map(|field| Ok(field_of(&field.value)?.map(|value| field.holding(value))));
                picked.collect::<Result<Option<_>, Diagnostic>>()?.map(Kind::Map)
            }
            Kind::Pending(_) | Kind::Unknown(_) => None,
            _ => return Err(mismatch(&self.subject, "a list or a map", collection)),
        };
        picked.map_or(Ok(Outcome::Waits(Ty::Any)), |picked| self.done(picked))
    }

    fn choose(&self, of_ints: fn(i64, i64) -> i64, of_floats: fn(f64, f64) -> f64) -> Called {
        let (a, b) = (&self.arguments[0], &self.arguments[1]);
        let both = operands::number(&self.subject, a)?.zip(operands::number(&self.subject, b)?);
        match (&a.exposed().kind, &b.exposed().kind, both) {
            (Kind::Int(a), Kind::Int(b), _) => self.done(Kind::Int(of_ints(*a, *b))),
            (_, _, Some((a, b))) => self.done(Kind::Float(of_floats(a, b))),
            (_, _, None) => Ok(Outcome::Waits(Ty::Any)),
        }
    }

    fn cidr_subnet(&self) -> Called {
        let int = |position: usize| operands::int(&self.subject, &self.arguments[position]);
        let (Some(cidr), Some(bits), Some(number)) = (self.text(0)?, int(1)?, int(2)?) else {
            return Ok(Outcome::Waits(Ty::String(StringKind::by_name("Ipv4Cidr"))));
        };
        let (address, length) =
            parse_cidr(cidr).ok_or_else(|| self.refusal(0, "takes an IPv4 CIDR block such as 10.0.0.0/16"))?;
        if !(0..=32 - length).contains(&bits) {
            return Err(self.refusal(1, "cannot add this many bits: a prefix has from 0 to 32"));
        }
        if !(0..1 << bits).contains(&number) {
            let error = self.refusal(2, "has no subnet of this number");
            return Err(error.help("subnets count from 0, and each added bit doubles how many there are"));
        }
        let network = address >> (32 - length) << (32 - length);
        let subnet = Ipv4Addr::from((network | number << (32 - length - bits)) as u32);
        self.done(Kind::String(format!("{subnet}/{}", length + bits).into()))
    }
}

fn parse_cidr(cidr: &str) -> Option<(i64, i64)> {
    let (address, length) = cidr.split_once('/')?;
    let length = length.parse::<u8>().ok().filter(|length| *length <= 32)?;
    Some((u32::from(address.parse::<Ipv4Addr>().ok()?).into(), length.into()))
}
