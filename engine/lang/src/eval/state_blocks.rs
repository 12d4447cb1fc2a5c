//! `import`, `moved` and `removed`. Their names are relative to their own directory, wherever in it they stand.

use carina_schema::{Lookup, TypeName};
use hashbrown::{HashMap, HashSet};

use super::scope::{Scope, Site};
use super::settings::missing_setting;
use super::values::not_known;
use super::{Evaluator, InstanceId, ROOT};
use crate::ops::mismatch;
use crate::term::Term;
use crate::tree::{Expression, Form, Name, StateBlock};
use crate::ty::Ty;
use crate::{
    Address, Alias, Diagnostic, Expr, Import, Moved, Node, Removed, Resource, ResourceName, Span, codes, limits, naming,
};

/// A block that is yet to be evaluated.
pub(super) struct Declared {
    block: StateBlock,
    scope: Scope,
    site: Site,
}

#[derive(Default)]
pub(super) struct StateBlocks {
    pub imports: Vec<Import>,
    /// One stands in a loop whose collection is still to come.
    pub has_waiting_imports: bool,
    pub moves: Vec<Moved>,
    pub removals: Vec<Removed>,
}

fn error(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error(codes::STATE_BLOCK, message).at(span)
}

impl Evaluator<'_> {
    pub(super) fn declare_state_block(&mut self, block: &StateBlock, scope: &Scope, site: &Site) {
        let counted = self.count_declaration(&block.keyword.span);
        if self.check(counted).is_some() {
            self.state_blocks.push(Declared { block: block.clone(), scope: scope.clone(), site: site.clone() });
        }
    }

    pub(super) fn state_blocks(&mut self, resources: &[Resource]) -> StateBlocks {
        let mut blocks = StateBlocks::default();
        for instance in (0..self.instances.len()).map(InstanceId) {
            for block in &self.directory(instance).state_blocks {
                let site = self.instances[instance.0].site.clone();
                self.state_block(&Declared { block: block.clone(), scope: self.scope(instance), site }, &mut blocks);
            }
        }
        for declared in std::mem::take(&mut self.state_blocks) {
            self.state_block(&declared, &mut blocks);
        }
        name_by_index(&mut blocks.imports, resources);
        self.check_ends(&blocks);
        blocks
    }

    fn state_block(&mut self, declared: &Declared, blocks: &mut StateBlocks) {
        let Declared { block: StateBlock { keyword, body }, scope, .. } = declared;
        let (what, span) = (format!("`{}`", keyword.text), keyword.span.through(&body.span));
        let allowed = self.spend(1 + body.entries.len(), &span).and_then(|()| self.check_place(declared));
        if self.check(allowed).is_none() || self.report.is_closed() {
            return;
        }
        let keys: &[&str] = match &*keyword.text {
            "import" => &["to", "id"],
            "moved" => &["from", "to"],
            _ => &["from"],
        };
        let written = self.written_settings(&what, body, keys);
        let find = |key: &&str| {
            let value = written.iter().find(|(name, _)| name == key).map(|(_, value)| *value);
            value.ok_or_else(|| missing_setting(&what, key, &span))
        };
        let values: Result<Vec<&Expression>, Diagnostic> = keys.iter().map(find).collect();
        let is_final = !scope.is_tentative;
        match (&*keyword.text, self.check(values).as_deref()) {
            ("import", Some([to, id])) => {
                blocks.has_waiting_imports |= !is_final;
                blocks.imports.extend(self.import(to, id, span, scope).filter(|_| is_final));
            }
            ("moved", Some([from, to])) => blocks.moves.extend(self.moved(from, to, span, scope).filter(|_| is_final)),
            (_, Some([from])) => {
                let from = self.address(from, scope).filter(|_| is_final);
                blocks.removals.extend(from.map(|from| Removed { from, span }));
            }
            _ => {}
        }
    }

    /// A block that came to light during the apply would be too late: what it names would have been created or
    /// deleted by then.
    fn check_place(&self, Declared { block, scope, site }: &Declared) -> Result<(), Diagnostic> {
        let keyword = &block.keyword;
        if scope.instance != ROOT && &*keyword.text != "moved" {
            let error = Diagnostic::error(codes::MISPLACED, "a module cannot hold `import` or `removed`");
            return Err(error.at(&keyword.span).help("move it to the stack"));
        }
        if &*keyword.text == "import" {
            let late = error("a loop around `import` cannot depend on a resource", &keyword.span);
            let late = late.help("its collection may use `let` values, functions and `upstream_state`");
            return if self.waits_for_resource(&site.after) { Err(late) } else { Ok(()) };
        }
        let around_call = self.instances[scope.instance.0].site.placeholder_for_loop;
        let own_loop = site.placeholder_for_loop.filter(|id| Some(*id) != around_call);
        match own_loop.map(|id| &self.loops[id.0].collection.term) {
            Some(collection) if collection.holds_pending() && !collection.is_provisional() => {
                Err(not_known(&format!("the collection of a loop around `{}`", keyword.text), collection))
            }
            _ => Ok(()),
        }
    }

    fn waits_for_resource(&self, after: &[Node]) -> bool {
        let (mut pending, mut seen) = (after.to_vec(), HashSet::new());
        while let Some(node) = pending.pop() {
            let Node::Loop(id) = node else { return true };
            if seen.insert(id) {
                pending.extend(&self.loops[id.0].depends_on);
            }
        }
        false
    }

    /// The type, if one is written, and the full name. `None` after a mistake, or where the name is yet to come.
    fn end(&mut self, written: &Expression, scope: &Scope) -> Option<(Option<TypeName>, ResourceName)> {
        let Form::Address { ty, name } = &written.form else { return None };
        let ty = match ty {
            Some(ty) => Some(self.stored_type(ty)?),
            None => None,
        };
        let name = self.value(name, scope);
        if is_awaited(&name, scope) {
            return None;
        }
        let name = self.known_text("a name in state", &name)?;
        if name.is_empty() {
            let empty = error("this name is empty", &written.span);
            return self.check(Err(empty.help("`carina-bot state list` gives the names")));
        }
        let full = self.instances[scope.instance.0].site.name.binding(&naming::normalised(&name)).current;
        let spent = self.spend(full.len() / limits::ELEMENT_BYTES, &written.span);
        self.check(spent).map(|()| (ty, full.into()))
    }

    fn address(&mut self, written: &Expression, scope: &Scope) -> Option<Address> {
        if let Form::Address { ty: None, .. } = written.form {
            let untyped = error("this needs the resource's type", &written.span);
            return self.check(Err(untyped.help("write it before the name: `awscc.s3.Bucket 'logs'`")));
        }
        let (ty, name) = self.end(written, scope)?;
        Some(Address { ty: ty?, name })
    }

    /// State may hold a type that cannot be declared.
    fn stored_type(&mut self, ty: &Name) -> Option<TypeName> {
        if let Lookup::NotServed { .. } | Lookup::NotProvisionable { .. } = self.lookup_type(&ty.text) {
            return ty.text.parse().ok();
        }
        let schema = self.schema(ty);
        self.check(schema).map(|schema| schema.name.clone())
    }

    fn import(&mut self, to: &Expression, id: &Expression, span: Span, scope: &Scope) -> Option<Import> {
        let (to, identifier) = (self.address(to, scope), self.value(id, scope));
        let spent = self.shared.budget.spend_bytes(identifier.bytes(), &span);
        self.check(spent)?;
        if self.waits_for_resource(&identifier.dependencies()) {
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

    fn moved(&mut self, from: &Expression, to: &Expression, span: Span, scope: &Scope) -> Option<Moved> {
        let (from, to) = (self.end(from, scope), self.end(to, scope));
        let ((ty, from), (new_ty, to)) = (from?, to?);
        let refusal = match (&ty, &new_ty) {
            (Some(old), Some(new)) if old != new => error(format!("a move cannot turn {old} into {new}"), &span)
                .help("forget the one with `removed`, and adopt it as the other with `import`"),
            (Some(_), None) | (None, Some(_)) => error("only one end of this move has a type", &span)
                .help("give both a type to move one resource, or neither to move a loop or a module call"),
            _ if from == to => error("this moves a resource to the name that it has", &span).help("remove the block"),
            _ => {
                let call = &self.instances[scope.instance.0].site.name.current;
                let module = (scope.instance != ROOT).then(|| call.as_str().into());
                return Some(Moved { ty, from, to, module, span });
            }
        };
        self.check(Err(refusal))
    }

    fn check_ends(&mut self, blocks: &StateBlocks) {
        let imported = blocks.imports.iter().map(|Import { to, span, .. }| (Some(&to.ty), &to.name, span));
        let removed = blocks.removals.iter().map(|Removed { from, span }| (Some(&from.ty), &from.name, span));
        let left = blocks.moves.iter().map(|moved| (moved.ty.as_ref(), &moved.from, &moved.span));
        let reached = blocks.moves.iter().map(|moved| (moved.ty.as_ref(), &moved.to, &moved.span));
        let roles: [(&str, Vec<_>); 3] = [
            ("imported", imported.collect()),
            ("the target of a move", reached.collect()),
            ("moved or removed", left.chain(removed).collect()),
        ];
        for (role, ends) in roles {
            let mut seen = HashMap::new();
            for (ty, name, span) in ends {
                let Some(first) = seen.insert((ty, name), span) else { continue };
                let help = match first.location() == span.location() {
                    true => "use the loop's variable in the name".to_owned(),
                    false => format!("the other block is at {}; keep one", first.location()),
                };
                let named = ty.map_or_else(|| name.to_string(), |ty| format!("{ty} {name}"));
                self.report.add(error(format!("{named} is {role} twice"), span).help(help));
            }
        }
    }
}

/// Whether it comes from a loop's template, a lone module's argument, or what this run may not read.
fn is_awaited(name: &Term, scope: &Scope) -> bool {
    scope.is_tentative && !name.is_secret() && (name.is_provisional() || name.latest_unknown().is_some())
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
