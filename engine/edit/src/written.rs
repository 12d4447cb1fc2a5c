//! Finds the expression that a value is written as, through the names that stand for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use carina_lang::{Config, SourceFile, Span, is_source, path_in, read_file};
use carina_syntax::ast::{self, AstNode};
use carina_syntax::{SyntaxKind, SyntaxNode};

use crate::key_text;

/// The files have been evaluated, so no name leads back to itself. This only bounds the work.
const MAX_NAMES: usize = 64;

#[derive(Clone)]
pub(crate) struct Written {
    pub file: Arc<SourceFile>,
    pub node: SyntaxNode,
}

impl Written {
    /// The innermost expression or block that holds all of the span.
    pub fn at(span: &Span) -> Option<Self> {
        let range = carina_syntax::TextRange::new(span.range.start.try_into().ok()?, span.range.end.try_into().ok()?);
        let root = carina_syntax::parse(&span.file.text).syntax();
        let covering = root.text_range().contains_range(range).then(|| root.covering_element(range))?;
        let is_value = |node: &SyntaxNode| {
            ast::Expr::can_cast(node.kind()) || matches!(node.kind(), SyntaxKind::Block | SyntaxKind::Let)
        };
        let node = covering.ancestors().find(is_value)?;
        let node =
            ast::Let::cast(node.clone()).and_then(|named| named.value()).map_or(node, |one| one.syntax().clone());
        Some(Self { file: span.file.clone(), node })
    }

    /// For `size` or `settings.size`, what the `let` has there.
    pub fn followed(self, config: &Config) -> Self {
        self.follow(config, MAX_NAMES)
    }

    fn follow(self, config: &Config, room: usize) -> Self {
        let Some(room) = room.checked_sub(1) else { return self };
        self.step(config, room).map_or(self, |next| next.follow(config, room))
    }

    fn step(&self, config: &Config, room: usize) -> Option<Self> {
        let inside = |base: ast::Expr, key: String| {
            let map = self.with(base.syntax()).follow(config, room);
            let entries = ast::Map::cast(map.node.clone())?.syntax().children();
            let entry = entries.filter(|entry| key_text(entry).as_ref() == Some(&key)).last()?;
            Some(map.with(ast::Assign::cast(entry)?.value()?.syntax()))
        };
        match ast::Expr::cast(self.node.clone())? {
            ast::Expr::Paren(paren) => Some(self.with(paren.inner()?.syntax())),
            ast::Expr::NameRef(name) => self.binding(config, &name.syntax().to_string()),
            ast::Expr::Field(field) => inside(field.base()?, field.name()?.text().to_owned()),
            ast::Expr::Index(index) => {
                let ast::Expr::Text(key) = index.index()? else { return None };
                inside(index.base()?, key.constant()?)
            }
            _ => None,
        }
    }

    fn binding(&self, config: &Config, name: &str) -> Option<Self> {
        for scope in self.node.ancestors() {
            if is_variable_of(&scope, name) {
                return None;
            }
            if let Some(value) = defined_in(&scope, name).filter(|value| !self.node.ancestors().any(|up| up == *value))
            {
                return Some(self.with(&value));
            }
        }
        let files = &*config.loader.files;
        files.list(&config.dir).ok()?.into_iter().filter(|other| is_source(other)).find_map(|other| {
            let file = read_file(files, path_in(&config.dir, other)).ok()?;
            let node = defined_in(&carina_syntax::parse(&file.text).syntax(), name)?;
            Some(Self { file: Arc::new(file), node })
        })
    }

    fn with(&self, node: &SyntaxNode) -> Self {
        Self { file: self.file.clone(), node: node.clone() }
    }
}

fn defined_in(scope: &SyntaxNode, name: &str) -> Option<SyntaxNode> {
    let named = scope.children().filter_map(ast::Let::cast).find(|one| key_text(one.syntax()).as_deref() == Some(name));
    Some(named?.value()?.syntax().clone())
}

/// A loop's variable, or a function's parameter.
fn is_variable_of(scope: &SyntaxNode, name: &str) -> bool {
    let variables = ast::For::cast(scope.clone()).into_iter().flat_map(|each| each.variables());
    let parameters = ast::Function::cast(scope.clone()).into_iter().flat_map(|function| function.parameters());
    variables.chain(parameters.filter_map(|one| one.name())).any(|one| one.syntax().text() == name)
}

/// Whether it is made of literals alone. A word that nothing defines is an enum's value.
pub(crate) fn is_constant(node: &SyntaxNode, bound: &BTreeSet<String>) -> bool {
    node.descendants().all(|part| match part.kind() {
        SyntaxKind::NameRef => {
            let name = part.to_string();
            !bound.contains(&name) && !part.ancestors().any(|scope| is_variable_of(&scope, &name))
        }
        kind => {
            use SyntaxKind::*;
            matches!(kind, Literal | Text | List | Map | Assign | Name | Field | Unary | Paren)
        }
    })
}
