//! The kinds of tokens and nodes.

use logos::Logos;

macro_rules! kinds {
    ($($(#[$attribute:meta])* $name:ident,)*) => {
        /// Tokens, then nodes. The tokens without a pattern depend on context and are cut by the lexer.
        #[derive(Logos, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u16)]
        pub enum SyntaxKind {
            $($(#[$attribute])* $name,)*
        }

        const KINDS: &[SyntaxKind] = &[$(SyntaxKind::$name,)*];
    };
}

kinds! {
    /// Includes line breaks and byte order marks.
    #[regex(r"[ \t\r\n\u{feff}]+")] Whitespace,
    Comment,
    #[regex("[A-Za-z_][A-Za-z0-9_]*")] Ident,
    /// A word in a place where the grammar gives it a meaning. No word is reserved.
    Keyword,
    #[regex("[0-9]+")] Int,
    #[regex(r"[0-9]+\.[0-9]+")] Float,
    #[regex("[0-9]+(s|sec|seconds?|m|min|minutes?|h|hr|hours?)", priority = 20)] Duration,
    /// Digits glued to letters that are no unit.
    #[regex(r"[0-9]+(\.[0-9]+)?[A-Za-z_][A-Za-z0-9_]*", priority = 1)] BadNumber,
    #[token("{")] OpenBrace,
    #[token("}")] CloseBrace,
    #[token("[")] OpenBracket,
    #[token("]")] CloseBracket,
    #[token("(")] OpenParen,
    #[token(")")] CloseParen,
    #[token(",")] Comma,
    #[token(":")] Colon,
    #[token(".")] Dot,
    #[token("=")] Equals,
    #[token("|")] Bar,
    #[token("|>")] Pipe,
    #[token(">>")] Compose,
    #[token("??")] Coalesce,
    #[token("||")] Or,
    #[token("&&")] And,
    #[token("!")] Not,
    #[token("==")] Equal,
    #[token("!=")] NotEqual,
    #[token("<")] Less,
    #[token("<=")] LessOrEqual,
    #[token(">")] Greater,
    #[token(">=")] GreaterOrEqual,
    #[token("+")] Plus,
    #[token("-")] Minus,
    #[token("*")] Star,
    #[token("/")] Slash,
    #[token("%")] Percent,
    /// A quote, or a heredoc's `<<TAG` with its line break.
    TextStart,
    TextContent,
    /// A quote, or a heredoc's last line break and closing line.
    TextEnd,
    InterpolationStart,
    InterpolationEnd,
    /// Text that is no token, or all that follows the point where a limit was reached.
    Stray,
    /// Never in a tree.
    End,

    File,
    Backend,
    Provider,
    Arguments,
    Argument,
    Outputs,
    Output,
    StateBlock,
    Address,
    Require,
    Function,
    Parameter,
    Let,
    ModuleImport,
    Use,
    Upstream,
    Wait,
    Resource,
    ModuleCall,
    For,
    If,
    Branch,
    Body,
    Assign,
    Block,
    Name,
    Dotted,
    NameRef,
    Literal,
    Text,
    Interpolation,
    List,
    Map,
    Call,
    Field,
    Index,
    Paren,
    Unary,
    Binary,
    NamedType,
    AppliedType,
    StructType,
    StructField,
    LiteralType,
    UnionType,
    Error,
}

impl SyntaxKind {
    pub fn is_trivia(self) -> bool {
        matches!(self, Self::Whitespace | Self::Comment)
    }
}

impl From<SyntaxKind> for rowan::SyntaxKind {
    fn from(kind: SyntaxKind) -> Self {
        Self(kind as u16)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Crn {}

impl rowan::Language for Crn {
    type Kind = SyntaxKind;

    fn kind_from_raw(raw: rowan::SyntaxKind) -> SyntaxKind {
        KINDS[usize::from(raw.0)]
    }

    fn kind_to_raw(kind: SyntaxKind) -> rowan::SyntaxKind {
        kind.into()
    }
}

pub type SyntaxNode = rowan::SyntaxNode<Crn>;
pub type SyntaxToken = rowan::SyntaxToken<Crn>;
pub type SyntaxElement = rowan::SyntaxElement<Crn>;
