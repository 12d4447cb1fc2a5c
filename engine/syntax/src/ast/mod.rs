//! Typed views of the tree. A part is `None` where the text lacks it, which the parser has then reported.

mod expressions;
mod items;
mod text;

pub use expressions::*;
pub use items::*;
pub use rowan::ast::AstNode;
use rowan::ast::support;
pub use text::*;

use crate::{Crn, SyntaxKind, SyntaxNode, SyntaxToken};

/// Declares a view for each kind of node, with the accessors that return its first child of some type.
macro_rules! nodes {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $child:ty),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct $name(SyntaxNode);

        impl AstNode for $name {
            type Language = Crn;

            fn can_cast(kind: SyntaxKind) -> bool {
                kind == SyntaxKind::$name
            }

            fn cast(node: SyntaxNode) -> Option<Self> {
                Self::can_cast(node.kind()).then_some(Self(node))
            }

            fn syntax(&self) -> &SyntaxNode {
                &self.0
            }
        }

        impl $name {$(
            pub fn $field(&self) -> Option<$child> {
                support::child(&self.0)
            }
        )*}
    )*};
}

/// Declares a view that is one of several kinds of node.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($variant($variant),)*
        }

        impl AstNode for $name {
            type Language = Crn;

            fn can_cast(kind: SyntaxKind) -> bool {
                matches!(kind, $(SyntaxKind::$variant)|*)
            }

            fn cast(node: SyntaxNode) -> Option<Self> {
                match node.kind() {
                    $(SyntaxKind::$variant => Some(Self::$variant($variant(node))),)*
                    _ => None,
                }
            }

            fn syntax(&self) -> &SyntaxNode {
                match self {
                    $(Self::$variant(node) => &node.0,)*
                }
            }
        }
    )*};
}

nodes! {
    File {}
    Backend { kind: Name, body: Body }
    Provider { kind: Name, body: Body }
    /// `arguments`, or the older `input`.
    Arguments {}
    Argument { name: Name, ty: Type, default: Expr, options: Body }
    /// `attributes`, `exports`, or the older `output`.
    Outputs {}
    Output { name: Name, ty: Type, value: Expr }
    /// `import`, `moved` or `removed`.
    StateBlock { body: Body }
    Address { ty: Dotted, name: Text }
    Require {}
    Function { name: Name, returns: Type, body: Branch }
    Parameter { name: Name, ty: Type, default: Expr }
    Let { name: Name, value: Expr }
    /// The older `import './m' as m` and `let m = import './m'`.
    ModuleImport { source: Text, alias: Name }
    Use { body: Body }
    /// `upstream_state`, or the older `remote_state` with an optional backend kind.
    Upstream { backend_kind: Text, body: Body }
    Wait { target: Name, body: Body }
    /// A managed resource, or a data source after `read`.
    Resource { ty: Dotted, body: Body }
    ModuleCall { module: NameRef, body: Body }
    For { collection: Expr, body: Branch }
    If { then_branch: Branch }
    /// The body of a function, a loop or an `if`.
    Branch {}
    Body {}
    Assign {}
    Block { name: Name, body: Body }
    /// A name where it is given to something, or a key.
    Name {}
    Dotted {}
    /// A name where it is used.
    NameRef {}
    Literal {}
    /// A quoted string or a heredoc.
    Text {}
    Interpolation { value: Expr }
    List {}
    Map {}
    Call { function: NameRef }
    Field { base: Expr }
    Index { base: Expr }
    Paren { inner: Expr }
    Unary { operand: Expr }
    Binary { left: Expr }
    NamedType { name: Dotted }
    /// `list(T)`, `map(T)`, or the older `ref(T)`.
    AppliedType { argument: Type }
    StructType {}
    StructField { name: Name, ty: Type }
    LiteralType { text: Text }
    UnionType {}
}

choices! {
    /// What a file holds beside bare declarations, which are [`Expr`]s.
    Statement { Backend, Arguments, Outputs, StateBlock, Require, Function, Let }
    Expr {
        Literal, Text, NameRef, List, Map, Call, Field, Index, Paren, Unary, Binary, If, For,
        Resource, ModuleCall, Use, ModuleImport, Upstream, Provider, Wait, Address
    }
    Entry { Let, Assign, Block }
    Key { Name, Text }
    Type { NamedType, AppliedType, StructType, LiteralType, UnionType }
}

impl File {
    pub(crate) fn new(root: SyntaxNode) -> Self {
        Self(root)
    }
}

fn tokens(node: &SyntaxNode) -> impl Iterator<Item = SyntaxToken> + use<> {
    node.children_with_tokens().filter_map(|child| child.into_token()).filter(|token| !token.kind().is_trivia())
}

fn nth_child<N: AstNode<Language = Crn>>(node: &SyntaxNode, position: usize) -> Option<N> {
    support::children(node).nth(position)
}

/// The first child of a type after the first token of a kind.
fn child_after<N: AstNode<Language = Crn>>(node: &SyntaxNode, token: SyntaxKind) -> Option<N> {
    node.children_with_tokens().skip_while(|child| child.kind() != token).find_map(|child| N::cast(child.into_node()?))
}

/// The keyword that begins a node.
pub fn keyword(node: &impl AstNode<Language = Crn>) -> Option<SyntaxToken> {
    support::token(node.syntax(), SyntaxKind::Keyword)
}
