//! Accessors of items, blocks and types.

use super::*;

#[derive(Clone, Debug)]
pub enum Item {
    Statement(Statement),
    /// A provider, resource, module call, `for` or `if` without a `let`.
    Bare(Expr),
}

fn items(parent: &SyntaxNode) -> impl Iterator<Item = Item> + use<> {
    parent.children().filter_map(|node| match Statement::cast(node.clone()) {
        Some(statement) => Some(Item::Statement(statement)),
        None => Expr::cast(node).map(Item::Bare),
    })
}

impl File {
    pub fn items(&self) -> impl Iterator<Item = Item> + use<> {
        items(&self.0)
    }
}

impl Branch {
    pub fn items(&self) -> impl Iterator<Item = Item> + use<> {
        items(&self.0)
    }

    /// The last thing in it that has no `let`.
    pub fn result(&self) -> Option<Expr> {
        support::children(&self.0).last()
    }
}

/// Declares accessors that return all children of some type.
macro_rules! lists {
    ($($name:ident.$field:ident: $child:ty;)*) => {$(
        impl $name {
            pub fn $field(&self) -> impl Iterator<Item = $child> + use<> {
                support::children(&self.0)
            }
        }
    )*};
}

lists! {
    Arguments.arguments: Argument;
    Arguments.requirements: Require;
    Outputs.outputs: Output;
    Function.parameters: Parameter;
    Body.entries: Entry;
    Map.entries: Entry;
    List.items: Expr;
    For.variables: Name;
    StructType.fields: StructField;
    UnionType.members: Type;
}

impl Require {
    pub fn condition(&self) -> Option<Expr> {
        let mut before_comma = self.0.children_with_tokens().take_while(|child| child.kind() != SyntaxKind::Comma);
        before_comma.find_map(|child| Expr::cast(child.into_node()?))
    }

    pub fn message(&self) -> Option<Text> {
        child_after(&self.0, SyntaxKind::Comma)
    }
}

impl Assign {
    pub fn key(&self) -> Option<Key> {
        support::child(&self.0)
    }

    pub fn value(&self) -> Option<Expr> {
        self.0.children().skip(1).find_map(Expr::cast)
    }
}

impl Name {
    pub fn token(&self) -> Option<SyntaxToken> {
        self.0.first_token()
    }
}

impl Dotted {
    /// The segments joined by dots, without any space or comment between them.
    pub fn text(&self) -> String {
        tokens(&self.0).fold(String::new(), |text, token| text + token.text())
    }
}

impl Resource {
    pub fn is_read(&self) -> bool {
        keyword(self).is_some()
    }
}
