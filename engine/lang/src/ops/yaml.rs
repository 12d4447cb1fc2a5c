//! `yaml_decode`: one document, by the core schema of YAML 1.2, with aliases and `<<`.
//!
//! It builds values from the parser's events. An alias shares what it names, and counts with its whole size, so a
//! document that doubles itself is refused before it takes any memory.

use hashbrown::{HashMap, HashSet};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::Outcome;
use super::call::{Call, Called, waits};
use super::json::no_value;
use crate::Diagnostic;
use crate::limits::{self, Budget, Size};
use crate::term::{Field, Kind, Term};
use crate::ty::Ty;

pub(super) fn decode(call: &Call, budget: &mut Budget) -> Called {
    let Some(text) = call.text(0)? else { return waits(Ty::Any) };
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut reader = Reader { call, budget, parser, line: 1, anchors: HashMap::new() };
    let mut document = None;
    loop {
        match reader.next()? {
            Event::StreamEnd => return document.flatten().map(Outcome::Done).ok_or_else(|| no_value(call)),
            Event::DocumentStart(_) if document.is_some() => {
                return Err(reader.refusal("a second document").help("give each a text of its own"));
            }
            Event::DocumentStart(_) => {
                let first = reader.next()?;
                document = Some(reader.node(first, 0)?);
            }
            _ => {}
        }
    }
}

struct Reader<'a> {
    call: &'a Call<'a>,
    budget: &'a mut Budget,
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Option<Term>>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, Diagnostic> {
        self.budget.spend(1, self.call.span)?;
        match self.parser.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                let refusal = self.refusal("text that is not YAML");
                // The parser's message may quote a character.
                Err(refusal.help(if self.call.arguments[0].is_secret() { "mend the text" } else { error.info() }))
            }
            None => Ok(Event::StreamEnd),
        }
    }

    fn refusal(&self, found: &str) -> Diagnostic {
        let place = if self.call.arguments[0].is_secret() { String::new() } else { format!(" on line {}", self.line) };
        self.call.refusal(0, &format!("found {found}{place}"))
    }

    /// `None` for null.
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Option<Term>, Diagnostic> {
        limits::check_depth(depth, self.call.span)?;
        let (kind, anchor) = match event {
            Event::Alias(anchor) => {
                let inside = || self.refusal("an alias inside what it names").help("a value cannot hold itself");
                return self.anchors.get(&anchor).cloned().ok_or_else(inside);
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = match self.tag(tag.as_deref())? {
                    Some(name) => name != "str",
                    None => style == ScalarStyle::Plain,
                };
                (if is_plain { self.plain(&text)? } else { Some(Kind::String((*text).into())) }, anchor)
            }
            Event::SequenceStart(anchor, tag) => {
                self.tag(tag.as_deref())?;
                (Some(self.sequence(depth)?), anchor)
            }
            Event::MappingStart(anchor, tag) => {
                self.tag(tag.as_deref())?;
                (Some(self.mapping(depth)?), anchor)
            }
            _ => return Err(self.refusal("text that is not YAML").help("mend the text")),
        };
        let value = kind.map(|kind| Term::new(kind, self.call.span).within_limits()).transpose()?;
        // What has no anchor has the number 0.
        if anchor > 0 {
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    /// Dropping a tag such as CloudFormation's `!Ref` would change what the document says.
    fn tag<'t>(&self, tag: Option<&'t Tag>) -> Result<Option<&'t str>, Diagnostic> {
        const KNOWN: [&str; 7] = ["str", "int", "float", "bool", "null", "seq", "map"];
        match tag {
            None => Ok(None),
            Some(tag) if tag.is_yaml_core_schema() && KNOWN.contains(&tag.suffix.as_str()) => Ok(Some(&tag.suffix)),
            Some(_) => Err(self.refusal("a tag that it does not know").help("write the value without its `!TAG`")),
        }
    }

    fn plain(&self, text: &str) -> Result<Option<Kind>, Diagnostic> {
        let too_large = || self.refusal("a number beyond 64 bits").help("put it in quotes");
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (digits, radix) = match (text.strip_prefix("0x"), text.strip_prefix("0o")) {
            (Some(digits), _) => (digits, 16),
            (_, Some(digits)) => (digits, 8),
            _ => (unsigned, 10),
        };
        Ok(Some(match text {
            "" | "~" | "null" | "Null" | "NULL" => return Ok(None),
            "true" | "True" | "TRUE" => Kind::Bool(true),
            "false" | "False" | "FALSE" => Kind::Bool(false),
            // An account's ID may start with a zero, which a number would lose.
            _ if radix == 10 && digits.len() > 1 && digits.starts_with('0') && !digits.contains('.') => {
                Kind::String(text.into())
            }
            _ if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) => {
                Kind::Int(i64::from_str_radix(if radix == 10 { text } else { digits }, radix).map_err(|_| too_large())?)
            }
            _ => match text.parse::<f64>().ok().filter(|_| !unsigned.starts_with(char::is_alphabetic)) {
                Some(number) if number.is_finite() => Kind::Float(number),
                Some(_) => return Err(too_large()),
                None => Kind::String(text.into()),
            },
        }))
    }

    fn sequence(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let (mut items, mut size) = (Vec::new(), Size::default());
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Kind::List(items.into())),
                event => items.extend(self.node(event, depth + 1)?.map(|item| size.add(item)).transpose()?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let (mut fields, mut merged, mut keys, mut size) = (Vec::new(), Vec::new(), HashSet::new(), Size::default());
        loop {
            let (key, style) = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(key, style, ..) => (key, style),
                _ => return Err(self.refusal("a key that is not text").help("put it in quotes")),
            };
            let is_merge = key == "<<" && style == ScalarStyle::Plain;
            if !is_merge && !keys.insert(key.to_string()) {
                return Err(self.refusal("a key for the second time").help("keep one"));
            }
            let event = self.next()?;
            let Some(value) = self.node(event, depth + 1)?.map(|value| size.add(value)).transpose()? else { continue };
            match &value.kind {
                Kind::List(maps) if is_merge => merged.extend(maps.iter().cloned()),
                _ if is_merge => merged.push(value),
                _ => fields.push(Field::new(&*key, value)),
            }
        }
        // The map's own keys win, and then those that were merged first.
        for map in merged {
            let Kind::Map(inherited) = &map.kind else {
                return Err(self.refusal("a `<<` that is given no map").help("give it an alias of a map"));
            };
            self.budget.spend_bytes(map.bytes(), self.call.span)?;
            fields.extend(inherited.iter().filter(|field| keys.insert(field.key.to_string())).cloned());
        }
        Ok(Term::map(fields, self.call.span).kind)
    }
}
