//! Checks an IAM policy that is written as JSON in a string. The string is sent as it is.
//!
//! A key that is not known here gets only a warning, since a string is also the way to write what IAM has
//! learnt since this release.

use std::collections::BTreeMap;

use carina_schema::{Data, DocumentShape, Shape, Struct};

use super::{Conformer, MAX_DIAGNOSTICS, wanted};
use crate::diagnostic::closest;
use crate::limits::{self, VALUE_DEPTH};
use crate::term::Term;
use crate::{Diagnostic, Span, Step, codes};

impl Conformer<'_> {
    pub(super) fn document_text(&mut self, value: &Term, text: &str, document: &DocumentShape) -> Term {
        let parsed = match self.schema.parse_document(document, text) {
            Ok(parsed) => parsed,
            Err(violation) => return self.checked(value, [violation]),
        };
        let is_read_as_data = !document.sent_as_text || *document.content != Shape::Json;
        if is_read_as_data && self.path.len().saturating_sub(1) + parsed.depth() > VALUE_DEPTH {
            let message =
                format!("the JSON of {} is nested deeper than the limit of {VALUE_DEPTH} levels", self.subject());
            return self.refuse(limits::exceeded(message, &value.span).help("make it flatter"), value);
        }
        if !document.sent_as_text {
            self.check_parsed_text(value, text);
        }
        // Read as free-form, so that the keys stay as they were written.
        let free_form = DocumentShape { content: Box::new(Shape::Json), ..*document };
        if *document.content != Shape::Json
            && let Ok(policy @ Data::Map(_)) = self.schema.parse_document(&free_form, text)
        {
            self.policy_part(&policy, &document.content, &value.span);
        }
        value.clone()
    }

    fn policy_part(&mut self, part: &Data, shape: &Shape, span: &Span) {
        if self.errors >= MAX_DIAGNOSTICS {
            return;
        }
        let schema = self.schema;
        match (part, shape) {
            (Data::Map(entries), Shape::Struct(id)) => self.policy_fields(entries, schema.structure(*id), span),
            (Data::Map(entries), Shape::Map(map)) => {
                for (key, entry) in entries {
                    self.inside(Step::Key(key.clone()), |this| this.policy_part(entry, &map.value, span));
                }
            }
            (Data::List(items), Shape::List(list)) => self.policy_elements(items, &list.element, span),
            (Data::List(items), Shape::OneOrMany(element)) => self.policy_elements(items, element, span),
            // One statement may stand for a list of them.
            (Data::Map(_), Shape::List(list)) => self.policy_part(part, &list.element, span),
            (_, Shape::OneOrMany(element)) => self.policy_part(part, element, span),
            (_, Shape::Union(members)) if let Some(member) = members.iter().find(|member| is_form_of(part, member)) => {
                self.policy_part(part, member, span);
            }
            (_, Shape::String(_)) if is_form_of(part, shape) => {}
            (_, Shape::Enum(values)) => {
                let choices: Vec<&str> = values.values.iter().map(|value| value.api.as_str()).collect();
                // Some services take `allow`.
                if !matches!(part, Data::String(text) if choices.iter().any(|api| api.eq_ignore_ascii_case(text))) {
                    let message = format!("{} has a value that IAM does not take", self.subject());
                    self.report(Diagnostic::error(codes::INVALID_VALUE, message).at(span).listing(&choices));
                }
            }
            _ => {
                let error = Diagnostic::error(codes::TYPE, format!("{} takes {}", self.subject(), wanted(shape)));
                self.report(error.at(span).help("mend that part of the JSON"));
            }
        }
    }

    fn policy_elements(&mut self, items: &[Data], shape: &Shape, span: &Span) {
        for (index, item) in items.iter().enumerate() {
            self.inside(Step::Index(index), |this| this.policy_part(item, shape, span));
        }
    }

    fn policy_fields(&mut self, entries: &BTreeMap<String, Data>, structure: &Struct, span: &Span) {
        for (key, entry) in entries {
            match structure.field_by_cloud_name(key) {
                Some(field) => self.inside(Step::Key(key.clone()), |this| this.policy_part(entry, &field.shape, span)),
                None if self.diagnostics.len() >= MAX_DIAGNOSTICS => {}
                None => self.unknown_policy_key(key, structure, span),
            }
        }
    }

    fn unknown_policy_key(&mut self, key: &str, structure: &Struct, span: &Span) {
        let is_shown = self.secret.is_none();
        let named = if is_shown { format!("`{key}`") } else { "a key".to_owned() };
        let message = format!("{} has {named}, which is no known part of a policy", self.subject());
        let warning = Diagnostic::warning(codes::UNKNOWN_ATTRIBUTE, message).at(span);
        let names = structure.fields.iter().map(|field| field.cloud_name.as_str());
        let meant = structure.field(key).map(|field| field.cloud_name.as_str()).or_else(|| closest(key, names));
        self.report(match meant.filter(|_| is_shown) {
            Some(meant) => warning.help(format!("did you mean `{meant}`?")),
            None => warning.help("it is sent as written, and AWS may refuse it"),
        });
    }
}

/// IAM reads a number or a boolean as text.
fn is_form_of(part: &Data, shape: &Shape) -> bool {
    match part {
        Data::Map(_) => matches!(shape, Shape::Struct(_)),
        Data::List(_) => false,
        _ => matches!(shape, Shape::String(_)),
    }
}
