//! What can begin a declaration.

use carina_syntax::ast::Expr;
use carina_syntax::{SyntaxKind, SyntaxNode};
use lsp_types::CompletionItemKind;

use super::{Offer, Site};

const ITEMS: [&str; 12] = [
    "let",
    "provider",
    "backend",
    "arguments",
    "attributes",
    "exports",
    "import",
    "moved",
    "removed",
    "for",
    "if",
    "fn",
];
const AFTER_LET: [&str; 7] = ["read", "use", "upstream_state", "wait", "provider", "for", "if"];

pub fn items(site: &Site) -> Vec<Offer> {
    Offer::all(ITEMS, CompletionItemKind::KEYWORD).into_iter().chain(resources_and_calls(site)).collect()
}

pub fn after_let(site: &Site) -> Vec<Offer> {
    Offer::all(AFTER_LET, CompletionItemKind::KEYWORD).into_iter().chain(resources_and_calls(site)).collect()
}

pub fn resources_and_calls(site: &Site) -> Vec<Offer> {
    let modules = site.scope.names.iter().filter(|(_, name)| matches!(name.value(), Some(Expr::Use(_))));
    let modules = modules.map(|(name, _)| Offer::new(name, CompletionItemKind::MODULE));
    modules.chain(types(site)).collect()
}

pub fn types(site: &Site) -> Vec<Offer> {
    Offer::all(site.scope.workspace.catalog.names().iter().map(ToString::to_string), CompletionItemKind::CLASS)
}

/// Whether the value of this `let` or branch may be a resource: only outside every block and function.
pub fn is_allowed_in(holder: &SyntaxNode) -> bool {
    use SyntaxKind::*;
    holder.ancestors().all(|around| matches!(around.kind(), File | Let | Branch | For | If))
}
