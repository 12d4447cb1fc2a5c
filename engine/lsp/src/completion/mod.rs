//! Completion. A stand-in word is put at the cursor, and its place in the tree says what may go there.

mod declarations;
mod keys;
mod values;

use std::rc::Rc;

use carina_lang::vocabulary;
use carina_schema::ProviderKind;
use carina_syntax::{SyntaxKind, SyntaxNode, SyntaxToken, TextSize};
use lsp_types::{CompletionItem, CompletionItemKind, CompletionList, Position, TextEdit};

use crate::document::Document;
use crate::scope::Scope;
use crate::workspace::Workspace;

const STAND_IN: &str = "x";

/// A longer list is cut, and the editor asks again as more is typed.
const MAX_OFFERS: usize = 300;

/// Where the cursor is.
struct Site<'a> {
    scope: Scope<'a>,
    /// The file with the stand-in.
    document: Rc<Document>,
    word: SyntaxToken,
    /// What the stand-in took the place of: `vpc.vp`.
    typed: &'a str,
}

impl Site<'_> {
    fn is_after_binding(&self, node: &SyntaxNode) -> bool {
        let root = self.typed.split_once(['.', '[']).map(|(root, _)| root);
        root.is_some_and(|root| self.scope.find(&self.document, node, root).is_some())
    }
}

struct Offer {
    label: String,
    kind: CompletionItemKind,
    detail: Option<String>,
    /// Inserted after the label.
    suffix: &'static str,
}

impl Offer {
    fn new(label: impl Into<String>, kind: CompletionItemKind) -> Offer {
        Offer { label: label.into(), kind, detail: None, suffix: "" }
    }

    fn all<T: Into<String>>(labels: impl IntoIterator<Item = T>, kind: CompletionItemKind) -> Vec<Offer> {
        labels.into_iter().map(|label| Offer::new(label, kind)).collect()
    }

    fn detail(self, detail: impl Into<Option<String>>) -> Offer {
        Offer { detail: detail.into(), ..self }
    }

    fn followed_by(self, suffix: &'static str) -> Offer {
        Offer { suffix, ..self }
    }
}

pub fn complete(workspace: &Workspace, document: &Document, position: Position) -> CompletionList {
    let cursor = document.lines.offset(position);
    let start = start_of_path(&document.text[..cursor]);
    let typed = &document.text[start..cursor];
    let rest = document.text[cursor..].trim_start_matches(is_in_path);
    let text = format!("{}{STAND_IN}{rest}", &document.text[..start]);
    let with_stand_in = Rc::new(Document::new(document.path.clone(), text.into()));
    let word = with_stand_in.parse.syntax().token_at_offset(TextSize::new(start as u32)).right_biased();
    let Some(word) = word.filter(|word| word.kind() == SyntaxKind::Ident) else { return CompletionList::default() };

    let site = Site { scope: Scope::new(workspace, document.dir()), document: with_stand_in, word, typed };
    let mut offers = offers(&site).unwrap_or_default();
    let is_incomplete = offers.len() > MAX_OFFERS || !typed.contains('.');
    if offers.len() > MAX_OFFERS {
        let typed = typed.to_lowercase();
        offers.retain(|offer| holds_in_order(&offer.label.to_lowercase(), &typed));
        offers.sort_by_cached_key(|offer| !offer.label.to_lowercase().contains(&typed));
        offers.truncate(MAX_OFFERS);
    }
    // What stands after the cursor may be the `=` or the `(` already.
    let line_is_done = rest.trim_start_matches([' ', '\t']).chars().next().is_none_or(|next| "\r\n}]),".contains(next));
    let range = document.lines.range(start..cursor);
    let item = |(rank, offer): (usize, Offer)| CompletionItem {
        text_edit: Some(
            TextEdit::new(range, offer.label.clone() + if line_is_done { offer.suffix } else { "" }).into(),
        ),
        label: offer.label,
        kind: Some(offer.kind),
        detail: offer.detail,
        sort_text: Some(format!("{rank:03}")),
        ..CompletionItem::default()
    };
    CompletionList { is_incomplete, items: offers.into_iter().enumerate().map(item).collect() }
}

fn offers(site: &Site) -> Option<Vec<Offer>> {
    use SyntaxKind::*;
    let node = site.word.parent()?;
    let parent = node.parent()?;
    let earlier = std::iter::successors(site.word.prev_token(), SyntaxToken::prev_token);
    let previous = earlier.into_iter().find(|token| token.kind() != Whitespace || token.text().contains('\n'));
    match previous.as_ref().map(SyntaxToken::text) {
        Some("read") => return Some(declarations::types(site)),
        Some("wait") => return Some(values::resources(site)),
        Some("provider") => {
            return Some(Offer::all(ProviderKind::ALL.map(ProviderKind::as_str), CompletionItemKind::MODULE));
        }
        _ => {}
    }
    match (node.kind(), parent.kind()) {
        (Name, Backend) => {
            Some(Offer::all(vocabulary::BACKENDS.iter().map(|(kind, _)| *kind), CompletionItemKind::MODULE))
        }
        (Name, Assign | Block) => keys::offers(site, &parent.parent()?),
        (Dotted, NamedType) => Some(Offer::all(vocabulary::type_names(), CompletionItemKind::CLASS)),
        (Error, File) => Some(declarations::items(site)),
        (NameRef, ModuleCall) | (Error, Assign) => Some(declarations::resources_and_calls(site)),
        (NameRef, Let | Branch) if declarations::is_allowed_in(&parent) && !site.is_after_binding(&node) => {
            let mut offers = values::offers(site, &node);
            offers.extend(declarations::after_let(site));
            Some(offers)
        }
        (NameRef, _) => Some(values::offers(site, &node)),
        _ => None,
    }
}

/// Where the dotted path that ends the text begins. It may hold indexes, as in `subnet['a'].`.
fn start_of_path(before: &str) -> usize {
    let mut rest = before;
    loop {
        rest = rest.trim_end_matches(is_in_path);
        let index = rest.strip_suffix(']').and_then(|inside| inside.rfind(['[', '\n']));
        match index.filter(|open| rest[*open..].starts_with('[') && before[rest.len()..].starts_with('.')) {
            Some(open) => rest = &rest[..open],
            None => return rest.len(),
        }
    }
}

fn is_in_path(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.')
}

fn holds_in_order(label: &str, typed: &str) -> bool {
    let mut letters = label.chars();
    typed.chars().all(|wanted| letters.any(|letter| letter == wanted))
}
