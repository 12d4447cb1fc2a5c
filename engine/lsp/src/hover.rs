//! What a type, an attribute, a function or a name is.

use std::rc::Rc;

use carina_edit::{Place, resource_type};
use carina_lang::vocabulary;
use carina_schema::{ResourceType, rules_of, type_of};
use carina_syntax::ast::{self, AstNode};
use carina_syntax::{SyntaxKind, SyntaxToken};
use lsp_types::{Hover, HoverContents, MarkupContent, MarkupKind, Position};

use crate::definition;
use crate::document::Document;
use crate::scope::{Definition, Meaning, Scope};
use crate::workspace::Workspace;

pub fn hover(workspace: &Workspace, document: &Rc<Document>, position: Position) -> Option<Hover> {
    let word = document.word_at(position).filter(|word| word.kind() == SyntaxKind::Ident)?;
    let scope = Scope::new(workspace, document.dir());
    let paragraphs = from_schema(&scope, document, &word)
        .or_else(|| Some(of_definition(&scope, &definition::of_word(&scope, document, &word)?)))
        .or_else(|| built_in(&word))?;
    let contents = MarkupContent { kind: MarkupKind::Markdown, value: paragraphs.join("\n\n") };
    Some(Hover { contents: HoverContents::Markup(contents), range: Some(document.lines.range(word.text_range())) })
}

fn from_schema(scope: &Scope, document: &Rc<Document>, word: &SyntaxToken) -> Option<Vec<String>> {
    let (node, catalog) = (word.parent()?, &scope.workspace.catalog);
    let parent = node.parent()?;
    match (node.kind(), parent.kind()) {
        (SyntaxKind::Dotted, _) => Some(of_type(&*resource_type(&ast::Resource::cast(parent)?, catalog)?)),
        (SyntaxKind::Name, SyntaxKind::Assign | SyntaxKind::Block) => {
            of_field(&Place::of(&parent.parent()?, catalog)?, word.text())
        }
        (SyntaxKind::Field, _) => match scope.meaning_of(document, &ast::Field::cast(node)?.base()?)? {
            Meaning::Schema(place) => of_field(&place, word.text()),
            Meaning::Members(_) | Meaning::Instances(_) => None,
        },
        _ => None,
    }
}

fn of_type(ty: &ResourceType) -> Vec<String> {
    let immutable = ty.immutable.then(|| "Any change forces replacement.".to_owned());
    [Some(code(&ty.name.to_string())), ty.description.clone(), immutable, Some(link(ty))]
        .into_iter()
        .flatten()
        .collect()
}

fn of_field(owner: &Place, written: &str) -> Option<Vec<String>> {
    let (ty, field, place) = (&owner.ty, owner.field(written)?, owner.inside(written)?);
    let effect = if place.cursor(&ty.read_only).is_covered() {
        "Read-only."
    } else if !ty.managed {
        "An input of the read."
    } else if ty.immutable || place.cursor(&ty.create_only).is_covered() {
        "A change forces replacement."
    } else if place.cursor(&ty.conditional_create_only).is_touched() {
        "A change may force replacement."
    } else if place.cursor(&ty.create_only).is_touched() {
        "A change to some of its parts forces replacement."
    } else {
        "A change is made in place."
    };
    let write_only = place.cursor(&ty.write_only).is_covered().then_some("write-only");
    let flags = field.required.then_some("required").into_iter().chain(write_only).map(str::to_owned);
    let rules = flags.chain(rules_of(field)).map(|rule| format!("\n# {rule}"));
    let summary = rules.fold(format!("{}: {}", field.name, type_of(ty, &field.shape)), |summary, rule| summary + &rule);
    Some(
        [Some(code(&summary)), Some(effect.to_owned()), field.description.clone(), Some(link(ty))]
            .into_iter()
            .flatten()
            .collect(),
    )
}

/// A value is never shown, since it may be a secret.
fn of_definition(scope: &Scope, definition: &Definition) -> Vec<String> {
    if let (Some(ast::Expr::Resource(_)), Some(Meaning::Schema(place))) =
        (definition.value(), scope.meaning(definition))
    {
        return of_type(&place.ty);
    }
    let name = definition.name_node().to_string();
    let summary = code(&definition.annotation().iter().fold(name, |name, ty| format!("{name}: {ty}")));
    let options = definition.node.children().filter(|child| child.kind() == SyntaxKind::Body);
    let description = options.flat_map(|options| options.children()).find_map(|option| {
        let is_description = carina_edit::key_text(&option)? == "description";
        ast::Text::cast(option.last_child().filter(|_| is_description)?)?.constant()
    });
    [summary].into_iter().chain(description.as_deref().map(code)).collect()
}

fn built_in(word: &SyntaxToken) -> Option<Vec<String>> {
    let node = word.parent().filter(|node| node.prev_sibling().is_none())?;
    ast::Call::cast(node.parent()?)?;
    let (_, signature) = vocabulary::functions().find(|(name, _)| *name == word.text())?;
    Some(vec![code(signature)])
}

fn link(ty: &ResourceType) -> String {
    format!("[Reference]({})", ty.docs_url)
}

/// Indented and not fenced, so that nothing in the text can end it.
fn code(text: &str) -> String {
    text.split(['\n', '\r']).map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}
