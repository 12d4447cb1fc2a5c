//! Accessors of expressions.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
    Seconds(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadLiteral {
    /// The parser has reported it.
    Malformed,
    TooLarge,
}

impl Literal {
    pub fn value(&self) -> Result<Scalar, BadLiteral> {
        let kind = self.0.last_token().ok_or(BadLiteral::Malformed)?.kind();
        let text = self.0.to_string();
        let value = match kind {
            SyntaxKind::Keyword => Some(Scalar::Bool(text == "true")),
            SyntaxKind::Int => text.parse().ok().map(Scalar::Int),
            SyntaxKind::Float => text.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Float),
            SyntaxKind::Duration => seconds(&text).map(Scalar::Seconds),
            _ => return Err(BadLiteral::Malformed),
        };
        value.ok_or(BadLiteral::TooLarge)
    }
}

fn seconds(duration: &str) -> Option<i64> {
    let (digits, unit) = duration.split_at(duration.find(|c: char| !c.is_ascii_digit())?);
    let factor = match unit.as_bytes()[0] {
        b'h' => 3600,
        b'm' => 60,
        _ => 1,
    };
    digits.parse::<i64>().ok()?.checked_mul(factor)
}

impl NameRef {
    pub fn token(&self) -> Option<SyntaxToken> {
        self.0.first_token()
    }
}

impl Call {
    pub fn arguments(&self) -> impl Iterator<Item = Expr> + use<> {
        support::children(&self.0).skip(1)
    }
}

impl Field {
    pub fn name(&self) -> Option<SyntaxToken> {
        support::token(&self.0, SyntaxKind::Ident)
    }
}

impl Index {
    pub fn index(&self) -> Option<Expr> {
        nth_child(&self.0, 1)
    }
}

impl Unary {
    pub fn operator(&self) -> Option<SyntaxToken> {
        tokens(&self.0).next()
    }
}

impl Binary {
    pub fn operator(&self) -> Option<SyntaxToken> {
        tokens(&self.0).next()
    }

    pub fn right(&self) -> Option<Expr> {
        nth_child(&self.0, 1)
    }
}

#[derive(Clone, Debug)]
pub enum Else {
    Branch(Branch),
    If(If),
}

impl If {
    pub fn condition(&self) -> Option<Expr> {
        self.0.children().next().and_then(Expr::cast)
    }

    pub fn else_branch(&self) -> Option<Else> {
        let otherwise = tokens(&self.0).find(|token| token.text() == "else")?;
        let node = otherwise.siblings_with_tokens(rowan::Direction::Next).find_map(|next| next.into_node())?;
        Branch::cast(node.clone()).map(Else::Branch).or_else(|| If::cast(node).map(Else::If))
    }
}

impl For {
    /// `for (i, x)` walks a list with its index; `for k, v` walks a map.
    pub fn is_indexed(&self) -> bool {
        support::token(&self.0, SyntaxKind::OpenParen).is_some()
    }
}
