//! `import`, `moved` and `removed`.

use std::collections::HashMap;

use carina_schema::Lookup;

use super::settings::missing_setting;
use super::{Evaluator, ROOT};
use crate::ops::mismatch;
use crate::tree::{Expression, Form, Name};
use crate::ty::Ty;
use crate::{Address, Alias, Diagnostic, Expr, Import, Moved, Removed, Resource, Span, codes, naming};

#[derive(Default)]
pub(super) struct StateBlocks {
    pub imports: Vec<Import>,
    pub moves: Vec<Moved>,
    pub removals: Vec<Removed>,
}

fn error(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error(codes::STATE_BLOCK, message).at(span)
}

impl Evaluator<'_> {
    pub(super) fn state_blocks(&mut self, resources: &[Resource]) -> StateBlocks {
        let mut blocks = StateBlocks::default();
        for (keyword, body) in &self.directory(ROOT).state_blocks {
            let keys: &[&str] = match &*keyword.text {
                "import" => &["to", "id"],
                "moved" => &["from", "to"],
                _ => &["from"],
            };
            let (what, span) = (format!("`{}`", keyword.text), keyword.span.through(&body.span));
            let written = self.written_settings(&what, body, keys);
            let find = |key: &&str| {
                written
                    .iter()
                    .find(|(name, _)| name == key)
                    .map(|(_, value)| *value)
                    .ok_or_else(|| missing_setting(&what, key, &span))
            };
            let values: Result<Vec<&Expression>, Diagnostic> = keys.iter().map(find).collect();
            match (&*keyword.text, self.check(values).as_deref()) {
                ("import", Some([to, id])) => blocks.imports.extend(self.import(to, id, span)),
                ("moved", Some([from, to])) => blocks.moves.extend(self.moved(from, to, span)),
                (_, Some([from])) => blocks.removals.extend(self.address(from).map(|from| Removed { from, span })),
                _ => {}
            }
        }
        name_by_index(&mut blocks.imports, resources);
        self.check_ends(&blocks);
        blocks
    }

    fn address(&mut self, written: &Expression) -> Option<Address> {
        let Form::Address { ty, name } = &written.form else { return None };
        if name.is_empty() {
            return self.check(Err(
                error("this name is empty", &written.span).help("`carina-bot state list` gives the names")
            ));
        }
        Some(Address { ty: self.stored_type(ty)?, name: naming::normalised(name).into() })
    }

    /// State may hold a type that cannot be declared.
    fn stored_type(&mut self, ty: &Name) -> Option<carina_schema::TypeName> {
        if let Lookup::NotServed { .. } | Lookup::NotProvisionable { .. } = self.lookup_type(&ty.text) {
            return ty.text.parse().ok();
        }
        let schema = self.schema(ty);
        self.check(schema).map(|schema| schema.name.clone())
    }

    fn import(&mut self, to: &Expression, id: &Expression, span: Span) -> Option<Import> {
        let (to, identifier) = (self.address(to), self.value(id, &self.scope(ROOT)));
        let spent = self.shared.budget.spend_bytes(identifier.bytes(), &span);
        self.check(spent)?;
        if !identifier.dependencies().is_empty() {
            let late = error("`id` cannot depend on a resource", &id.span);
            self.report.add(late.help("it may use `let` values, functions and `upstream_state`"));
        } else if identifier.is_open() && !identifier.is_secret() {
            self.report.extend(
                (!Ty::of_term(&identifier).may_fit(&Ty::STRING)).then(|| mismatch("`id`", "a String", &identifier)),
            );
        } else if self.known_text("`id`", &identifier)?.is_empty() {
            self.report.add(error("`id` is empty", &id.span).help("give the identifier that AWS knows the object by"));
        }
        Some(Import { to: to?, identifier: Expr::new(identifier, &self.meter), span })
    }

    fn moved(&mut self, from: &Expression, to: &Expression, span: Span) -> Option<Moved> {
        let (from, to) = (self.address(from), self.address(to));
        let (from, to) = (from?, to?);
        if from.ty != to.ty {
            let differing = error(format!("a move cannot turn {} into {}", from.ty, to.ty), &span);
            return self
                .check(Err(differing.help("forget the one with `removed`, and adopt it as the other with `import`")));
        }
        if from == to {
            return self
                .check(Err(error("this moves a resource to the name that it has", &span).help("remove the block")));
        }
        Some(Moved { from, to, span })
    }

    fn check_ends(&mut self, blocks: &StateBlocks) {
        let arrivals = blocks.imports.iter().map(|import| (&import.to, &import.span));
        let departures = blocks.removals.iter().map(|removed| (&removed.from, &removed.span));
        let ends: [(&str, Vec<(&Address, &Span)>); 3] = [
            ("imported", arrivals.collect()),
            ("the target of a move", blocks.moves.iter().map(|moved| (&moved.to, &moved.span)).collect()),
            (
                "moved or removed",
                blocks.moves.iter().map(|moved| (&moved.from, &moved.span)).chain(departures).collect(),
            ),
        ];
        for (role, addresses) in ends {
            let mut seen = HashMap::new();
            for (address, span) in addresses {
                if let Some(first) = seen.insert(address, span) {
                    let help = format!("the other block is at {}; keep one", first.location());
                    self.report.add(error(format!("{address} is {role} twice"), span).help(help));
                }
            }
        }
    }
}

/// An import may name a loop's instance by its value.
fn name_by_index(imports: &mut [Import], resources: &[Resource]) {
    let mut by_value = HashMap::new();
    for resource in resources.iter().filter(|_| !imports.is_empty()) {
        if let Some(Alias::ByValue(name)) = resource.aliases.first() {
            by_value.insert(Address { ty: resource.address.ty.clone(), name: name.clone() }, &resource.address);
        }
    }
    for import in imports {
        if let Some(address) = by_value.get(&import.to) {
            import.to = (*address).clone();
        }
    }
}
