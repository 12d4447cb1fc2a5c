//! What the names in a directory stand for, as far as the trees tell.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use carina_edit::{Place, key_text, resource_type};
use carina_syntax::ast::{self, AstNode, Expr};
use carina_syntax::{SyntaxKind, SyntaxNode};

use crate::document::Document;
use crate::workspace::Workspace;

/// How many `let a = b` are followed. A cycle ends here too.
const MAX_HOPS: usize = 16;

/// A `let`, an argument, a parameter, a loop's variable, a function, an output or a map's entry.
#[derive(Clone)]
pub struct Definition {
    pub document: Rc<Document>,
    pub node: SyntaxNode,
}

impl Definition {
    pub fn name_node(&self) -> SyntaxNode {
        self.node.first_child().unwrap_or_else(|| self.node.clone())
    }

    pub fn value(&self) -> Option<Expr> {
        self.node.children().skip(1).find_map(Expr::cast)
    }

    pub fn annotation(&self) -> Option<String> {
        self.node.children().find_map(ast::Type::cast).map(|ty| ty.syntax().to_string())
    }
}

pub type Definitions = BTreeMap<String, Definition>;

/// What can follow a name and a dot.
pub enum Meaning {
    /// A resource, or a part of one.
    Schema(Place),
    /// A module call's attributes, an upstream's exports or a map's keys.
    Members(Definitions),
    /// What a loop declares, to be picked with an index.
    Instances(Box<Meaning>),
}

impl Meaning {
    pub fn element(self) -> Option<Meaning> {
        match self {
            Meaning::Schema(place) => place.element().map(Meaning::Schema),
            Meaning::Instances(instance) => Some(*instance),
            Meaning::Members(_) => None,
        }
    }
}

pub struct Scope<'a> {
    pub workspace: &'a Workspace,
    pub dir: PathBuf,
    pub names: Definitions,
    pub functions: Definitions,
    pub arguments: Definitions,
    /// A module's attributes, or a stack's exports.
    pub outputs: Definitions,
}

impl<'a> Scope<'a> {
    pub fn new(workspace: &'a Workspace, dir: &Path) -> Scope<'a> {
        let [names, functions, arguments, outputs] = std::array::from_fn(|_| Definitions::new());
        let mut scope = Scope { workspace, dir: dir.to_owned(), names, functions, arguments, outputs };
        for document in workspace.documents(dir) {
            for item in document.parse.syntax().children() {
                match item.kind() {
                    SyntaxKind::Let => scope.names.extend(defined(&document, item)),
                    SyntaxKind::Function => scope.functions.extend(defined(&document, item)),
                    SyntaxKind::Arguments => scope.arguments.extend(children(&document, &item, SyntaxKind::Argument)),
                    SyntaxKind::Outputs => scope.outputs.extend(children(&document, &item, SyntaxKind::Output)),
                    _ => {}
                }
            }
        }
        scope.names.extend(scope.arguments.clone());
        scope
    }

    /// Every name that can be used at `node`. A function sees none of the directory's.
    pub fn visible(&self, document: &Rc<Document>, node: &SyntaxNode) -> Definitions {
        let mut visible = if is_in_function(node) { Definitions::new() } else { self.names.clone() };
        visible.extend(locals(document, node));
        visible
    }

    pub fn find(&self, document: &Rc<Document>, node: &SyntaxNode, name: &str) -> Option<Definition> {
        locals(document, node).remove(name).or_else(|| self.names.get(name).filter(|_| !is_in_function(node)).cloned())
    }

    pub fn meaning(&self, definition: &Definition) -> Option<Meaning> {
        self.behind(definition, MAX_HOPS)
    }

    fn behind(&self, definition: &Definition, hops: usize) -> Option<Meaning> {
        let Some(repeated) = definition.node.parent().and_then(ast::For::cast) else {
            return self.follow(&definition.document, &definition.value()?, hops);
        };
        let is_element = repeated.variables().last()?.syntax() == &definition.node;
        self.follow(&definition.document, &repeated.collection().filter(|_| is_element)?, hops)?.element()
    }

    pub fn meaning_of(&self, document: &Rc<Document>, value: &Expr) -> Option<Meaning> {
        self.follow(document, value, MAX_HOPS)
    }

    fn follow(&self, document: &Rc<Document>, value: &Expr, hops: usize) -> Option<Meaning> {
        let inner = |value: Option<Expr>| self.follow(document, &value?, hops);
        // A module's attribute is written in the module's scope, not in this one.
        let behind = |found: Definition| {
            self.behind(Some(&found).filter(|found| found.document.dir() == self.dir)?, hops.checked_sub(1)?)
        };
        let given = |branch: ast::Branch| match branch.result() {
            Some(result) => inner(Some(result)),
            None => Some(Meaning::Members(children(document, branch.syntax(), SyntaxKind::Let).collect())),
        };
        let named = |name: &SyntaxNode| behind(self.find(document, name, &name.to_string())?);
        match value {
            Expr::Resource(resource) => {
                Some(Meaning::Schema(Place::root(resource_type(resource, &self.workspace.catalog)?)))
            }
            Expr::ModuleCall(call) => Some(Meaning::Members(self.module(call)?.outputs)),
            Expr::Upstream(upstream) => Some(Meaning::Members(self.source(&upstream.body()?)?.outputs)),
            Expr::Map(map) => Some(Meaning::Members(children(document, map.syntax(), SyntaxKind::Assign).collect())),
            Expr::For(repeated) => Some(Meaning::Instances(Box::new(given(repeated.body()?)?))),
            Expr::If(choice) => given(choice.then_branch()?),
            Expr::Paren(paren) => inner(paren.inner()),
            Expr::Wait(wait) => named(wait.target()?.syntax()),
            Expr::NameRef(name) => named(name.syntax()),
            Expr::Index(index) => inner(index.base())?.element(),
            Expr::Field(field) => match inner(field.base())? {
                Meaning::Schema(place) => place.inside(field.name()?.text()).map(Meaning::Schema),
                Meaning::Members(mut members) => behind(members.remove(field.name()?.text())?),
                Meaning::Instances(instance) => Some(*instance),
            },
            _ => None,
        }
    }

    pub fn module(&self, call: &ast::ModuleCall) -> Option<Scope<'a>> {
        match self.names.get(&call.module()?.syntax().to_string())?.value()? {
            Expr::Use(used) => self.source(&used.body()?),
            Expr::ModuleImport(import) => self.directory(&import.source()?),
            _ => None,
        }
    }

    pub fn directory(&self, source: &ast::Text) -> Option<Scope<'a>> {
        Some(Scope::new(self.workspace, &self.workspace.locate(&self.dir, &source.constant()?)?))
    }

    fn source(&self, body: &ast::Body) -> Option<Scope<'a>> {
        let entry = body.syntax().children().find(|entry| key_text(entry).as_deref() == Some("source"))?;
        let Expr::Text(source) = ast::Assign::cast(entry)?.value()? else { return None };
        self.directory(&source)
    }
}

fn defined(document: &Rc<Document>, node: SyntaxNode) -> Option<(String, Definition)> {
    let name = if node.kind() == SyntaxKind::Name { node.to_string() } else { key_text(&node)? };
    (name != "_").then(|| (name, Definition { document: Rc::clone(document), node }))
}

fn children(
    document: &Rc<Document>,
    parent: &SyntaxNode,
    kind: SyntaxKind,
) -> impl Iterator<Item = (String, Definition)> {
    parent.children().filter(move |child| child.kind() == kind).filter_map(|child| defined(document, child))
}

/// The names that the blocks around `node` have given before it. The innermost wins.
fn locals(document: &Rc<Document>, node: &SyntaxNode) -> Definitions {
    let mut locals = Definitions::new();
    for around in node.ancestors() {
        let kind = match around.kind() {
            SyntaxKind::Body | SyntaxKind::Map | SyntaxKind::Branch => SyntaxKind::Let,
            SyntaxKind::Function => SyntaxKind::Parameter,
            SyntaxKind::For if is_in_body(&around, node) => SyntaxKind::Name,
            _ => continue,
        };
        let is_earlier = |(_, local): &(String, Definition)| local.node.text_range().end() <= node.text_range().start();
        let mut outer: Definitions = children(document, &around, kind).filter(is_earlier).collect();
        outer.append(&mut locals);
        locals = outer;
    }
    locals
}

/// A loop's variables mean nothing in its own collection.
fn is_in_body(repeated: &SyntaxNode, node: &SyntaxNode) -> bool {
    let body = repeated.children().find(|child| child.kind() == SyntaxKind::Branch);
    body.is_some_and(|body| body.text_range().contains_range(node.text_range()))
}

fn is_in_function(node: &SyntaxNode) -> bool {
    node.ancestors().any(|around| around.kind() == SyntaxKind::Function)
}
