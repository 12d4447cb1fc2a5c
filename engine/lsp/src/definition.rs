//! Go to definition.

use std::rc::Rc;

use carina_schema::object;
use carina_syntax::ast::{self, AstNode};
use carina_syntax::{SyntaxKind, SyntaxToken};
use lsp_types::{Location, Position, Range};

use crate::document::Document;
use crate::scope::{Definition, Meaning, Scope};
use crate::workspace::Workspace;

pub fn find(workspace: &Workspace, document: &Rc<Document>, position: Position) -> Option<Location> {
    let word = document.word_at(position)?;
    let scope = Scope::new(workspace, document.dir());
    if word.kind() == SyntaxKind::TextContent {
        return data_file(&scope, document, &word).or_else(|| directory(&scope, &word));
    }
    // An attribute is defined by AWS, so its resource is the nearest thing to go to.
    let mut before = word.parent()?.first_token().into_iter().filter(|first| first.kind() == SyntaxKind::Ident);
    let found =
        of_word(&scope, document, &word).or_else(|| before.find_map(|root| of_word(&scope, document, &root)))?;
    let range = found.document.lines.range(found.name_node().text_range());
    Some(Location::new(workspace.uri(&found.document.path)?, range))
}

pub fn of_word(scope: &Scope, document: &Rc<Document>, word: &SyntaxToken) -> Option<Definition> {
    let (node, name) = (word.parent()?, word.text());
    let parent = node.parent()?;
    match (node.kind(), parent.kind()) {
        (SyntaxKind::NameRef, SyntaxKind::Call) if node.prev_sibling().is_none() => {
            scope.functions.get(name).cloned().or_else(|| scope.find(document, &node, name))
        }
        (SyntaxKind::NameRef, _) | (SyntaxKind::Name, SyntaxKind::Wait) => scope.find(document, &node, name),
        (SyntaxKind::Field, _) => match scope.meaning_of(document, &ast::Field::cast(node)?.base()?)? {
            Meaning::Members(mut members) => members.remove(name),
            Meaning::Schema(_) | Meaning::Instances(_) => None,
        },
        (SyntaxKind::Name, SyntaxKind::Assign) => {
            let call = ast::ModuleCall::cast(parent.parent()?.parent()?)?;
            scope.module(&call)?.arguments.remove(name)
        }
        _ => None,
    }
}

/// From the path in a call of `file` or `template_file`, or an object's `source`, to that file.
fn data_file(scope: &Scope, document: &Document, word: &SyntaxToken) -> Option<Location> {
    let path = ast::Text::cast(word.parent()?)?;
    let around = path.syntax().parent()?;
    let is_read = match ast::Call::cast(around.clone()) {
        Some(call) => matches!(call.function()?.syntax().to_string().as_str(), "file" | "template_file"),
        None => {
            let ty = around.ancestors().find_map(ast::Resource::cast)?.ty()?.syntax().to_string();
            around.first_token()?.text() == object::SOURCE && object::is_object(&ty.parse().ok()?)
        }
    };
    let path = path.constant().filter(|_| is_read)?;
    Some(Location::new(scope.workspace.uri(&scope.workspace.find(document.dir(), &path)?)?, Range::default()))
}

/// From a module's or an upstream's `source` to its first file.
fn directory(scope: &Scope, word: &SyntaxToken) -> Option<Location> {
    let takes_source = |kind| matches!(kind, SyntaxKind::Use | SyntaxKind::Upstream | SyntaxKind::ModuleImport);
    word.parent_ancestors().find(|around| takes_source(around.kind()))?;
    let dir = scope.directory(&ast::Text::cast(word.parent()?)?)?.dir;
    let first = scope.workspace.documents(&dir).into_iter().next()?;
    Some(Location::new(scope.workspace.uri(&first.path)?, Range::default()))
}
