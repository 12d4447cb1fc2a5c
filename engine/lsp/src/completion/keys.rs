//! What can begin an entry of a block or a map.

use std::collections::HashSet;

use carina_edit::{Place, key_text};
use carina_lang::vocabulary;
use carina_schema::{Search, type_of};
use carina_syntax::ast::{self, AstNode};
use carina_syntax::{SyntaxKind, SyntaxNode};
use lsp_types::CompletionItemKind;

use super::{Offer, Site};

const ASSIGNED: &str = " = ";
const BLOCK: &str = " {";

/// The keys that `entries`, a body or a map, does not have yet.
pub fn offers(site: &Site, entries: &SyntaxNode) -> Option<Vec<Offer>> {
    let owner = entries.parent()?;
    let mut offers = match Place::of(entries, &site.scope.workspace.catalog) {
        Some(place) => attributes(&place, ast::Resource::cast(owner)),
        None if owner.kind() == SyntaxKind::ModuleCall => {
            let arguments = site.scope.module(&ast::ModuleCall::cast(owner)?)?.arguments;
            arguments.iter().map(|(name, argument)| key(name).detail(argument.annotation())).collect()
        }
        None => settings(&owner)?.iter().map(|name| key(name)).collect(),
    };
    let assignments = entries.children().filter(|entry| entry.kind() == SyntaxKind::Assign);
    let others = assignments.filter(|entry| entry.first_token().as_ref() != Some(&site.word));
    let written: HashSet<String> = others.filter_map(|entry| key_text(&entry)).collect();
    offers.retain(|offer| !written.contains(&offer.label));
    Some(offers)
}

/// Required attributes come first. `resource` is given at a resource's top level.
fn attributes(place: &Place, resource: Option<ast::Resource>) -> Vec<Offer> {
    let ty = &place.ty;
    let inputs = ty.read.as_ref().filter(|_| resource.as_ref().is_some_and(ast::Resource::is_read));
    let is_writable = |name: &String| match inputs {
        Some(_) if Search::is_offered_for(ty) => !ty.write_only.has_attribute(name) || ty.list_inputs.includes(name),
        Some(read) => [&read.required, &read.optional, &read.exactly_one_of].iter().any(|names| names.contains(name)),
        None => !place.cursor(&ty.read_only).field(name).is_covered(),
    };
    let all = place.structure().into_iter().flat_map(|structure| &structure.fields);
    let mut fields: Vec<_> = all.filter(|field| is_writable(&field.name)).collect();
    let is_required = |field: &carina_schema::Field| match inputs {
        Some(_) if Search::is_offered_for(ty) => {
            matches!(&ty.list_inputs.needs[..], [only] if only.contains(&field.name))
        }
        _ => field.required,
    };
    fields.sort_by_key(|field| !is_required(field));
    let mut offers = Vec::new();
    for field in fields {
        let detail = type_of(ty, &field.shape) + if is_required(field) { ", required" } else { "" };
        offers.extend(field.block_name.iter().map(|name| block(name).detail(detail.clone())));
        if field.block_name.as_ref() != Some(&field.name) {
            offers.push(key(&field.name).detail(detail));
        }
    }
    offers.extend(resource.map(|_| block(vocabulary::DIRECTIVES_BLOCK)));
    offers
}

/// The keys of the blocks that belong to the language and not to a schema.
fn settings(owner: &SyntaxNode) -> Option<&'static [&'static str]> {
    let name = key_text(owner).unwrap_or_default();
    Some(match (owner.kind(), name.as_str()) {
        (SyntaxKind::Provider, _) => vocabulary::PROVIDER_SETTINGS,
        (SyntaxKind::Backend, kind) => vocabulary::BACKENDS.iter().find(|(known, _)| *known == kind)?.1,
        (SyntaxKind::Wait, _) => vocabulary::WAIT_SETTINGS,
        (SyntaxKind::Use, _) => &["source"],
        (SyntaxKind::Upstream, _) => vocabulary::UPSTREAM_SETTINGS,
        (SyntaxKind::Argument, _) => &["description", "default"],
        (SyntaxKind::Block, vocabulary::DIRECTIVES_BLOCK) => vocabulary::DIRECTIVES,
        (SyntaxKind::Block, "validation") => &["condition", "error_message"],
        (SyntaxKind::Assign, "assume_role") => vocabulary::ASSUME_ROLE_SETTINGS,
        (SyntaxKind::StateBlock, _) => match owner.first_token()?.text() {
            "import" => &["to", "id"],
            "moved" => &["from", "to"],
            _ => &["from"],
        },
        _ => return None,
    })
}

fn key(name: &str) -> Offer {
    Offer::new(name, CompletionItemKind::PROPERTY).followed_by(ASSIGNED)
}

fn block(name: &str) -> Offer {
    Offer::new(name, CompletionItemKind::STRUCT).followed_by(BLOCK)
}
