//! The parts of a file that carry meaning, in a form that is cheap to evaluate many times.

mod branches;
mod expressions;
mod items;
mod template;

use std::sync::Arc;

use carina_syntax::SyntaxKind;
use carina_syntax::ast::Scalar;

use crate::Span;
pub(crate) use items::lower_file;
pub(crate) use template::{Template, lower_template};

#[derive(Clone)]
pub(crate) struct Name {
    pub text: Arc<str>,
    pub span: Span,
}

pub(crate) struct Expression {
    pub form: Form,
    pub span: Span,
}

pub(crate) enum Form {
    Scalar(Scalar),
    String(Arc<str>),
    Interpolated(Vec<Expression>),
    Name(Arc<str>),
    List(Vec<Expression>),
    Map(Arc<Body>),
    /// `x |> f(a)` is here as `f(a, x)`.
    Call(Name, Vec<Expression>),
    Access(Box<Expression>, Vec<Accessor>),
    Unary(SyntaxKind, Box<Expression>),
    Binary(SyntaxKind, Box<Expression>, Box<Expression>),
    If(Box<If>),
    For(Box<For>),
    Resource {
        ty: Name,
        is_read: bool,
        body: Arc<Body>,
    },
    ModuleCall {
        module: Name,
        body: Arc<Body>,
    },
    Use(Arc<Body>),
    Upstream(Arc<Body>),
    RemoteState {
        backend: Name,
        body: Arc<Body>,
    },
    Provider {
        kind: Name,
        body: Arc<Body>,
    },
    Wait {
        target: Name,
        body: Arc<Body>,
    },
    Address {
        ty: Option<Name>,
        name: Box<Expression>,
    },
    /// The mistake has been reported.
    Missing,
}

pub(crate) enum Accessor {
    Field(Name),
    Index(Expression),
}

pub(crate) struct If {
    pub condition: Expression,
    pub then: Branch,
    pub otherwise: Option<Branch>,
}

pub(crate) struct For {
    pub variables: Variables,
    pub collection: Expression,
    pub body: Branch,
}

pub(crate) enum Variables {
    Element(Name),
    Indexed(Name, Name),
    Keyed(Name, Name),
}

pub(crate) struct Branch {
    pub statements: Vec<Statement>,
    /// Only a branch that declares something can lack one.
    pub result: Option<Expression>,
    pub declares: bool,
    /// It has state blocks, and nothing else that gets a name in state.
    pub is_only_state_blocks: bool,
    pub span: Span,
}

pub(crate) enum Statement {
    Let(Assignment),
    /// One of several declarations without a `let`, and its number among the branch's bare `for`s or `if`s.
    Bare(Expression, usize),
    StateBlock(StateBlock),
}

/// `import`, `moved` or `removed`.
#[derive(Clone)]
pub(crate) struct StateBlock {
    pub keyword: Name,
    pub body: Arc<Body>,
}

#[derive(Clone)]
pub(crate) struct Assignment {
    pub name: Name,
    pub value: Arc<Expression>,
}

pub(crate) struct Body {
    pub entries: Box<[Entry]>,
    pub span: Span,
}

pub(crate) enum Entry {
    Local(Assignment),
    Assign(Assignment),
    Block(Name, Arc<Body>),
}

pub(crate) struct Annotation {
    pub form: TypeForm,
    pub span: Span,
}

pub(crate) enum TypeForm {
    Named(String),
    Applied(String, Box<Annotation>),
    Struct(Vec<(Name, Annotation)>),
    Literal(String),
    Union(Vec<Annotation>),
    Missing,
}

pub(crate) enum Item {
    Let(Assignment),
    /// A declaration without a `let`, and its number among the file's bare `for`s or `if`s.
    Bare(Expression, usize),
    Backend(Name, Arc<Body>),
    Arguments(Span, Vec<Argument>),
    Attributes(Vec<Output>),
    Exports(Span, Vec<Output>),
    StateBlock(StateBlock),
    Require(Requirement),
    Function(Function),
}

/// Of a module or of a function.
pub(crate) struct Argument {
    pub name: Name,
    pub ty: Option<Annotation>,
    pub default: Option<Arc<Expression>>,
    pub description: Option<Arc<str>>,
    pub validations: Vec<Requirement>,
}

pub(crate) struct Output {
    pub name: Name,
    pub ty: Option<Annotation>,
    pub value: Expression,
}

pub(crate) struct Requirement {
    pub condition: Arc<Expression>,
    pub message: Option<String>,
}

pub(crate) struct Function {
    pub name: Name,
    pub parameters: Vec<Argument>,
    pub returns: Option<Annotation>,
    pub body: Branch,
}

impl Expression {
    /// Whether it declares something rather than gives a value. An upstream's exports are a value.
    pub fn is_declaration(&self) -> bool {
        match &self.form {
            Form::If(choice) => std::iter::once(&choice.then).chain(&choice.otherwise).any(|branch| branch.declares),
            Form::For(repetition) => repetition.body.declares,
            Form::Resource { .. }
            | Form::ModuleCall { .. }
            | Form::Use(_)
            | Form::Provider { .. }
            | Form::Wait { .. } => true,
            _ => false,
        }
    }

    /// Whether it is a `for` or an `if` that only holds state blocks. Adding one must rename nothing beside it.
    pub fn is_only_state_blocks(&self) -> bool {
        match &self.form {
            Form::If(choice) => {
                std::iter::once(&choice.then).chain(&choice.otherwise).all(|branch| branch.is_only_state_blocks)
            }
            Form::For(repetition) => repetition.body.is_only_state_blocks,
            _ => false,
        }
    }

    /// `a.b.c`, if it is nothing but names and dots.
    pub fn dotted(&self) -> Option<String> {
        match &self.form {
            Form::Name(name) => Some(name.to_string()),
            Form::Access(base, accessors) => {
                accessors.iter().try_fold(base.dotted()?, |text, accessor| match accessor {
                    Accessor::Field(field) => Some(text + "." + &field.text),
                    Accessor::Index(_) => None,
                })
            }
            _ => None,
        }
    }
}

impl Argument {
    /// Whether it may have no value.
    pub fn is_optional(&self) -> bool {
        self.ty.as_ref().is_some_and(Annotation::is_optional)
    }
}

impl Annotation {
    pub fn is_optional(&self) -> bool {
        matches!(&self.form, TypeForm::Applied(function, _) if function == "optional")
    }
}

impl Accessor {
    pub fn field(&self) -> Option<&Name> {
        if let Accessor::Field(name) = self { Some(name) } else { None }
    }
}

impl Entry {
    pub fn name(&self) -> &Name {
        match self {
            Entry::Local(assignment) | Entry::Assign(assignment) => &assignment.name,
            Entry::Block(name, _) => name,
        }
    }
}
