//! Turns `rules = [{ ... }, { ... }]` into `rule { ... }` blocks.

use carina_schema::{Catalog, Shape};
use carina_syntax::ast::{self, AstNode};
use carina_syntax::{SyntaxElement, SyntaxKind, SyntaxNode, TextRange};

use crate::edits::{self, Edit};
use crate::{Place, key_text};

/// The text with its blocks, to be laid out. `None` if it has a mistake or nothing to rewrite.
pub(crate) fn rewrite(text: &str, catalog: &Catalog) -> Option<String> {
    let parsed = carina_syntax::parse(text);
    let mut edits = Vec::new();
    let holders =
        parsed.syntax().descendants().filter(|node| matches!(node.kind(), SyntaxKind::Body | SyntaxKind::Map));
    for holder in holders {
        let lists: Vec<_> = holder.children().filter_map(list_of_maps).collect();
        let Some(place) = lists.first().and_then(|_| Place::of(&holder, catalog)) else { continue };
        let keys: Vec<String> = holder.children().filter_map(|entry| key_text(&entry)).collect();
        for (assign, list) in lists {
            if let Some(name) = block_name(&place, &assign, &keys) {
                edits.extend(as_blocks(&assign, &list, name));
            }
        }
    }
    (parsed.errors().is_empty() && !edits.is_empty()).then(|| edits::apply(text, edits))
}

fn list_of_maps(entry: SyntaxNode) -> Option<(SyntaxNode, ast::List)> {
    let ast::Expr::List(list) = ast::Assign::cast(entry.clone())?.value()? else { return None };
    // No blocks would mean no attribute, which is not an empty list.
    let has_only_maps = list.items().next().is_some() && list.items().all(|item| matches!(item, ast::Expr::Map(_)));
    has_only_maps.then_some((entry, list))
}

fn block_name<'a>(place: &'a Place, assign: &SyntaxNode, keys: &[String]) -> Option<&'a str> {
    let field = place.field(&key_text(assign)?)?;
    let is_field = |key: &str| place.field(key).is_some_and(|other| other.name == field.name);
    // A second assignment replaces the first, where more blocks would add to it.
    let is_alone = keys.iter().filter(|key| is_field(key)).count() == 1;
    let is_list = matches!(field.shape, Shape::List(_) | Shape::OneOrMany(_));
    field.block_name.as_deref().filter(|name| is_alone && is_list && is_field(name))
}

/// Only tokens are touched, so that every comment stays and edits of nested lists never overlap.
fn as_blocks(assign: &SyntaxNode, list: &ast::List, name: &str) -> Vec<Edit> {
    let list = list.syntax();
    let around = assign.children_with_tokens().filter(|child| child.as_node() != Some(list));
    let brackets = list.children_with_tokens().filter(|child| child.as_token().is_some());
    let after = std::iter::successors(assign.next_sibling_or_token(), SyntaxElement::next_sibling_or_token);
    let comma = after.into_iter().find(|next| !next.kind().is_trivia()).filter(|next| next.kind() == SyntaxKind::Comma);
    let removed = around.chain(brackets).chain(comma).chain(list.children().flat_map(|map| commas(&map)));
    let removed = removed.filter(|element| !element.kind().is_trivia());
    let mut edits: Vec<Edit> = removed.map(|element| replace(element.text_range(), " ")).collect();
    edits.extend(list.children().map(|map| replace(TextRange::empty(map.text_range().start()), name)));
    edits
}

/// The commas that a map may have and a block may not, in the blocks inside it too.
fn commas(entries: &SyntaxNode) -> Vec<SyntaxElement> {
    let own = entries.children_with_tokens().filter(|child| child.kind() == SyntaxKind::Comma);
    let bodies = entries.children().filter_map(|entry| ast::Block::cast(entry)?.body());
    own.chain(bodies.flat_map(|body| commas(body.syntax()))).collect()
}

fn replace(range: TextRange, replacement: &str) -> Edit {
    Edit { range: range.into(), replacement: replacement.to_owned() }
}
