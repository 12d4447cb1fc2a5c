//! Blocks with a fixed set of keys, whose values are needed while loading.

use std::sync::Arc;

use super::Evaluator;
use super::scope::Scope;
use super::values::not_known;
use crate::ops::mismatch;
use crate::term::{Field, Kind, Term};
use crate::tree::{Body, Entry, Expression};
use crate::{Diagnostic, Span, codes};

pub(super) struct Settings {
    what: String,
    pub fields: Vec<Field>,
    span: Span,
}

impl Settings {
    pub fn get(&self, key: &str) -> Option<&Term> {
        self.fields.iter().find(|field| &*field.key == key).map(|field| &field.value)
    }
}

pub(super) fn unknown_setting(what: &str, key: &str, span: &Span, known: &[&str]) -> Diagnostic {
    let error = Diagnostic::error(codes::UNKNOWN_ATTRIBUTE, format!("{what} has no setting `{key}`")).at(span);
    error.listing(known).suggesting(key, span, known.iter().copied())
}

impl Evaluator<'_> {
    pub(super) fn settings(&mut self, what: &str, body: &Body, known: &[&str], scope: &Scope) -> Settings {
        self.settings_with(what, body, known, scope, |error| error)
    }

    /// Carina ignores the settings of a provider or backend that it does not know.
    pub(super) fn lenient_settings(&mut self, what: &str, body: &Body, known: &[&str], scope: &Scope) -> Settings {
        self.settings_with(what, body, known, scope, |error| Diagnostic {
            severity: crate::Severity::Warning,
            message: format!("{}, so it is ignored", error.message),
            ..error
        })
    }

    fn settings_with(
        &mut self,
        what: &str,
        body: &Body,
        known: &[&str],
        scope: &Scope,
        weigh: fn(Diagnostic) -> Diagnostic,
    ) -> Settings {
        let fields = self.fields(body, scope, &mut |this, entry, _| {
            let name = entry.name();
            let complaint = match entry {
                _ if !known.contains(&&*name.text) => weigh(unknown_setting(what, &name.text, &name.span, known)),
                Entry::Block(..) => no_block(entry),
                _ => return false,
            };
            this.report.add(complaint);
            true
        });
        Settings { what: what.to_owned(), fields, span: body.span.clone() }
    }

    /// The entries of a block whose values are not all evaluated.
    pub(super) fn written_settings<'b>(
        &mut self,
        what: &str,
        body: &'b Body,
        known: &[&str],
    ) -> Vec<(&'b str, &'b Expression)> {
        let mut written: Vec<(&str, &Expression)> = Vec::new();
        for entry in &body.entries {
            let name = entry.name();
            match entry {
                Entry::Assign(assign) if known.contains(&&*name.text) => {
                    if written.iter().any(|(key, _)| **key == *name.text) {
                        let error =
                            Diagnostic::error(codes::DUPLICATE, format!("{what} takes `{}` only once", name.text));
                        self.report.add(error.at(&name.span).help("keep one"));
                    } else {
                        written.push((&name.text, &assign.value));
                    }
                }
                Entry::Block(..) if known.contains(&&*name.text) => self.report.add(no_block(entry)),
                _ => self.report.add(unknown_setting(what, &name.text, &name.span, known)),
            }
        }
        written
    }

    pub(super) fn required<'s>(&mut self, settings: &'s Settings, key: &str) -> Option<&'s Term> {
        let value = settings.get(key);
        if value.is_none() {
            self.report.add(missing_setting(&settings.what, key, &settings.span));
        }
        value
    }

    /// `None` if a mistake has been reported, here or earlier.
    pub(super) fn known_text(&mut self, subject: &str, value: &Term) -> Option<Arc<str>> {
        value.text().cloned().or_else(|| self.refuse_setting(subject, "a String", value))
    }

    pub(super) fn known_bool(&mut self, subject: &str, value: &Term) -> Option<bool> {
        if let Kind::Bool(value) = value.kind { Some(value) } else { self.refuse_setting(subject, "a Bool", value) }
    }

    pub(super) fn refuse_setting<T>(&mut self, subject: &str, wanted: &str, value: &Term) -> Option<T> {
        self.report.add(match &value.kind {
            Kind::Invalid => return None,
            Kind::Secret(_) => {
                let error = Diagnostic::error(codes::TYPE, format!("{subject} cannot be a secret")).at(&value.span);
                error.help("it is shown in plans and messages")
            }
            Kind::Pending(_) | Kind::Unknown(_) => not_known(subject, value),
            _ => mismatch(subject, wanted, value),
        });
        None
    }
}

pub(super) fn missing_setting(what: &str, key: &str, span: &Span) -> Diagnostic {
    Diagnostic::error(codes::MISSING_ATTRIBUTE, format!("{what} needs `{key}`"))
        .at(span)
        .help(format!("add `{key} = ...`"))
}

fn no_block(entry: &Entry) -> Diagnostic {
    let name = entry.name();
    let error =
        Diagnostic::error(codes::MISPLACED, format!("`{}` is a setting, not a block", name.text)).at(&name.span);
    error.help(format!("write `{} = ...`", name.text)).fix(&name.span, format!("{} =", name.text))
}
