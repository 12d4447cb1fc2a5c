//! Lowers expressions and bodies from the syntax tree.

use std::sync::Arc;

use carina_syntax::ast::{self, AstNode, BadLiteral, Else, Quoting, TextPart};
use carina_syntax::{SyntaxKind, SyntaxNode, SyntaxToken, TextRange};
use hashbrown::{HashMap, HashSet};

use super::*;
use crate::{Diagnostic, SourceFile, codes};

pub(super) struct Lowering<'a> {
    pub file: &'a Arc<SourceFile>,
    pub diagnostics: Vec<Diagnostic>,
    /// Where each name was last used.
    pub mentions: HashMap<Arc<str>, usize>,
    /// Every name that a `let`, a loop, an argument or a parameter defines.
    pub bound: HashSet<Arc<str>>,
    /// The file's directory may have the older `input` block, whose arguments are read as `input.x`.
    pub input_uses: Vec<Span>,
}

impl<'a> Lowering<'a> {
    pub fn new(file: &'a Arc<SourceFile>) -> Self {
        let (diagnostics, mentions, bound, input_uses) = Default::default();
        Self { file, diagnostics, mentions, bound, input_uses }
    }

    pub fn span_of(&self, range: TextRange) -> Span {
        Span { file: Arc::clone(self.file), range: range.into() }
    }

    pub fn span(&self, node: &SyntaxNode) -> Span {
        self.span_of(node.text_range())
    }

    pub fn token(&self, token: &SyntaxToken) -> Name {
        Name { text: token.text().into(), span: self.span_of(token.text_range()) }
    }

    pub fn name(&self, name: Option<ast::Name>) -> Option<Name> {
        let span = self.span(name?.syntax());
        Some(Name { text: span.text().into(), span })
    }

    fn mention(&mut self, name: Name) -> Name {
        self.mentions.insert(Arc::clone(&name.text), name.span.range.start);
        name
    }

    fn name_ref(&mut self, name: &ast::NameRef) -> Name {
        let span = self.span(name.syntax());
        self.mention(Name { text: span.text().into(), span })
    }

    fn dotted(&self, dotted: &ast::Dotted) -> Name {
        Name { text: dotted.text().into(), span: self.span(dotted.syntax()) }
    }

    pub fn optional(&mut self, expression: Option<ast::Expr>, parent: &SyntaxNode) -> Expression {
        match expression {
            Some(expression) => self.expression(&expression),
            None => Expression { form: Form::Missing, span: self.span(parent) },
        }
    }

    pub fn expression(&mut self, expression: &ast::Expr) -> Expression {
        let span = self.span(expression.syntax());
        Expression { form: self.form(expression, &span).unwrap_or(Form::Missing), span }
    }

    fn form(&mut self, expression: &ast::Expr, span: &Span) -> Option<Form> {
        let node = expression.syntax();
        Some(match expression {
            ast::Expr::Literal(literal) => self.literal(literal, span)?,
            ast::Expr::Text(text) => self.text(text, span),
            ast::Expr::NameRef(name) => Form::Name(self.name_ref(name).text),
            ast::Expr::List(list) => Form::List(list.items().map(|item| self.expression(&item)).collect()),
            ast::Expr::Map(map) => Form::Map(self.entries(map.entries(), span.clone())),
            ast::Expr::Call(call) => self.call(call, None)?,
            ast::Expr::Field(field) => {
                let (base, name) = (self.expression(&field.base()?), self.token(&field.name()?));
                if matches!(&base.form, Form::Name(root) if &**root == "input") {
                    self.input_uses.push(span.clone());
                }
                access(base, Accessor::Field(name))
            }
            ast::Expr::Index(index) => {
                access(self.expression(&index.base()?), Accessor::Index(self.optional(index.index(), node)))
            }
            ast::Expr::Paren(paren) => self.expression(&paren.inner()?).form,
            ast::Expr::Unary(unary) => {
                Form::Unary(unary.operator()?.kind(), Box::new(self.expression(&unary.operand()?)))
            }
            ast::Expr::Binary(binary) => self.binary(binary)?,
            ast::Expr::If(choice) => self.choice(choice)?,
            ast::Expr::For(repetition) => self.repetition(repetition)?,
            ast::Expr::Resource(resource) => Form::Resource {
                ty: self.mention(self.dotted(&resource.ty()?)),
                is_read: resource.is_read(),
                body: self.body(&resource.body()?),
            },
            ast::Expr::ModuleCall(call) => {
                Form::ModuleCall { module: self.name_ref(&call.module()?), body: self.body(&call.body()?) }
            }
            ast::Expr::Use(import) => Form::Use(self.body(&import.body()?)),
            ast::Expr::ModuleImport(import) => self.module_import(import, span)?,
            ast::Expr::Upstream(upstream) => self.upstream(upstream)?,
            ast::Expr::Provider(provider) => {
                Form::Provider { kind: self.name(provider.kind())?, body: self.body(&provider.body()?) }
            }
            ast::Expr::Wait(wait) => {
                let target = self.name(wait.target())?;
                Form::Wait { target: self.mention(target), body: self.body(&wait.body()?) }
            }
            ast::Expr::Address(address) => self.address(address)?,
        })
    }

    fn literal(&mut self, literal: &ast::Literal, span: &Span) -> Option<Form> {
        if literal.value() == Err(BadLiteral::TooLarge) {
            let error = Diagnostic::error(codes::SYNTAX, "this number is too large").at(span);
            self.diagnostics.push(error.help("an integer has 64 bits; put a longer one in quotes"));
        }
        literal.value().ok().map(Form::Scalar)
    }

    fn text(&mut self, text: &ast::Text, span: &Span) -> Form {
        if let Some((_, reference)) = text.raw().split_once("{{resolve:") {
            let message =
                "`{{resolve:...}}` is CloudFormation's: it is sent as text, and Cloud Control may not resolve it";
            let help = match reference.split(':').next() {
                Some("ssm") => "write `let p = read awscc.ssm.Parameter { name = ... }`, and use `p.value`",
                Some("ssm-secure") => {
                    "a SecureString cannot be read: use `decrypt`, or move it to Secrets Manager and write \
                     `let v = read aws.secretsmanager.SecretValue { secret_id = ... }`"
                }
                _ => {
                    "write `let v = read aws.secretsmanager.SecretValue { secret_id = ... }`, and use `v.value` or, for \
                     one key, `json_decode(v.value).KEY`"
                }
            };
            self.diagnostics.push(Diagnostic::warning(codes::DYNAMIC_REFERENCE, message).at(span).help(help));
        }
        if let Some(constant) = text.constant() {
            if looks_interpolated(&constant) && text.quoting() == Quoting::Single {
                let warning = Diagnostic::warning(codes::INTERPOLATION, "`${...}` is plain text in single quotes");
                let help =
                    "use double quotes to interpolate, or write \"\\${...}\" to keep the text without this warning";
                self.diagnostics.push(warning.at(span).help(help));
            }
            return Form::String(constant.into());
        }
        let part = |part| match part {
            TextPart::Literal(text) => Expression { form: Form::String(text.into()), span: span.clone() },
            TextPart::Interpolation(hole) => self.interpolation(&hole),
        };
        Form::Interpolated(text.parts().into_iter().map(part).collect())
    }

    pub fn interpolation(&mut self, hole: &ast::Interpolation) -> Expression {
        let value = self.optional(hole.value(), hole.syntax());
        if hole.value().is_none() {
            let error = Diagnostic::error(codes::INTERPOLATION, "empty interpolation").at(&value.span);
            self.diagnostics.push(error.help("put a value inside `${}`, or write `\\${}` for the text itself"));
        }
        value
    }

    fn call(&mut self, call: &ast::Call, piped: Option<Expression>) -> Option<Form> {
        let function = self.name_ref(&call.function()?);
        Some(Form::Call(function, call.arguments().map(|argument| self.expression(&argument)).chain(piped).collect()))
    }

    fn binary(&mut self, binary: &ast::Binary) -> Option<Form> {
        let left = self.expression(&binary.left()?);
        match (binary.operator()?.kind(), binary.right()?) {
            (SyntaxKind::Pipe, ast::Expr::Call(call)) => self.call(&call, Some(left)),
            (operator, right) => Some(Form::Binary(operator, Box::new(left), Box::new(self.expression(&right)))),
        }
    }

    fn choice(&mut self, choice: &ast::If) -> Option<Form> {
        let condition = self.optional(choice.condition(), choice.syntax());
        let then = branches::lower(self, &choice.then_branch()?);
        let otherwise = choice.else_branch().map(|otherwise| match otherwise {
            Else::Branch(branch) => branches::lower(self, &branch),
            Else::If(next) => branches::of_result(self.expression(&ast::Expr::If(next))),
        });
        Some(Form::If(Box::new(If { condition, then, otherwise })))
    }

    fn repetition(&mut self, repetition: &ast::For) -> Option<Form> {
        let names: Vec<Name> = repetition.variables().filter_map(|name| self.name(Some(name))).collect();
        self.bound.extend(names.iter().map(|name| Arc::clone(&name.text)));
        let collection = self.expression(&repetition.collection()?);
        let branch = repetition.body()?;
        let body = branches::lower(self, &branch);
        let start = usize::from(branch.syntax().text_range().start());
        for name in names.iter().filter(|name| &*name.text != "_") {
            if self.mentions.get(&name.text).is_none_or(|last| *last < start) {
                let warning =
                    Diagnostic::warning(codes::UNUSED, format!("the loop variable `{}` is unused", name.text));
                self.diagnostics.push(warning.at(&name.span).help("write `_` in its place").fix(&name.span, "_"));
            }
        }
        let variables = match names.as_slice() {
            [element] => Variables::Element(element.clone()),
            [first, second] if first.text == second.text && &*first.text != "_" => {
                let error = Diagnostic::error(codes::DUPLICATE, format!("both loop variables are `{}`", first.text));
                self.diagnostics.push(error.at(&second.span).help("rename one"));
                return None;
            }
            [index, element] if repetition.is_indexed() => Variables::Indexed(index.clone(), element.clone()),
            [key, element] => Variables::Keyed(key.clone(), element.clone()),
            _ => return None,
        };
        Some(Form::For(Box::new(For { variables, collection, body })))
    }

    pub fn binding(&mut self, binding: &ast::Let) -> Option<Assignment> {
        let name = self.name(binding.name())?;
        self.bound.insert(Arc::clone(&name.text));
        Some(Assignment { name, value: Arc::new(self.optional(binding.value(), binding.syntax())) })
    }

    pub fn body(&mut self, body: &ast::Body) -> Arc<Body> {
        self.entries(body.entries(), self.span(body.syntax()))
    }

    fn entries(&mut self, entries: impl Iterator<Item = ast::Entry>, span: Span) -> Arc<Body> {
        let entries: Box<[Entry]> = entries.filter_map(|entry| self.entry(&entry)).collect();
        self.warn_of_repeats(&entries);
        Arc::new(Body { entries, span })
    }

    fn warn_of_repeats(&mut self, entries: &[Entry]) {
        let (mut assigned, mut blocks) = (HashSet::new(), HashSet::new());
        for entry in entries {
            let name = entry.name();
            let is_repeated = match entry {
                Entry::Local(_) => false,
                Entry::Assign(_) => !assigned.insert(&name.text) || blocks.contains(&name.text),
                Entry::Block(..) => blocks.insert(&name.text) && assigned.contains(&name.text),
            };
            if is_repeated {
                let warning = Diagnostic::warning(codes::DUPLICATE, format!("`{}` is given more than once", name.text));
                self.diagnostics
                    .push(warning.at(&name.span).help("blocks win over `=`, and the last `=` wins: keep one"));
            }
        }
    }

    fn entry(&mut self, entry: &ast::Entry) -> Option<Entry> {
        Some(match entry {
            ast::Entry::Let(local) => Entry::Local(self.binding(local)?),
            ast::Entry::Block(block) => Entry::Block(self.name(block.name())?, self.body(&block.body()?)),
            ast::Entry::Assign(assign) => {
                let name = match assign.key()? {
                    ast::Key::Name(name) => self.name(Some(name))?,
                    ast::Key::Text(text) => self.quoted(&text, "a key")?,
                };
                Entry::Assign(Assignment { name, value: Arc::new(self.optional(assign.value(), assign.syntax())) })
            }
        })
    }

    fn quoted(&mut self, text: &ast::Text, what: &str) -> Option<Name> {
        Some(Name { text: self.constant(text, what)?.into(), span: self.span(text.syntax()) })
    }

    pub fn constant(&mut self, text: &ast::Text, what: &str) -> Option<String> {
        let constant = text.constant();
        if constant.is_none() {
            let error = Diagnostic::error(codes::INTERPOLATION, format!("{what} cannot interpolate"));
            self.diagnostics.push(error.at(&self.span(text.syntax())).help("write the text out"));
        }
        constant
    }

    fn address(&mut self, address: &ast::Address) -> Option<Form> {
        let name = Box::new(self.expression(&ast::Expr::Text(address.name()?)));
        Some(Form::Address { ty: address.ty().map(|ty| self.dotted(&ty)), name })
    }

    fn module_import(&mut self, import: &ast::ModuleImport, span: &Span) -> Option<Form> {
        let source = self.expression(&ast::Expr::Text(import.source()?));
        let binding = self.name(import.alias()).map(|alias| format!("let {} = ", alias.text)).unwrap_or_default();
        let modern = format!("{binding}use {{ source = {} }}", source.span.text());
        self.diagnostics.push(Diagnostic::older_spelling("`import` of a module", span, &modern));
        let name = Name { text: "source".into(), span: source.span.clone() };
        let entries = [Entry::Assign(Assignment { name, value: Arc::new(source) })].into();
        Some(Form::Use(Arc::new(Body { entries, span: span.clone() })))
    }

    fn upstream(&mut self, upstream: &ast::Upstream) -> Option<Form> {
        let keyword = self.token(&ast::keyword(upstream)?);
        let body = self.body(&upstream.body()?);
        if &*keyword.text == "upstream_state" {
            return Some(Form::Upstream(body));
        }
        let warning =
            Diagnostic::warning(codes::OLDER_SPELLING, "`remote_state` is an older spelling").at(&keyword.span);
        let help = "declare `exports` in the other stack, and read them with `upstream_state { source = '../stack' }`";
        self.diagnostics.push(warning.help(help));
        let backend = match upstream.backend_kind() {
            Some(kind) => self.quoted(&kind, "a backend's kind")?,
            None => Name { text: "local".into(), span: keyword.span },
        };
        Some(Form::RemoteState { backend, body })
    }
}

fn access(base: Expression, accessor: Accessor) -> Form {
    match base.form {
        Form::Access(root, mut accessors) => {
            accessors.push(accessor);
            Form::Access(root, accessors)
        }
        _ => Form::Access(Box::new(base), vec![accessor]),
    }
}

/// `${aws:username}` and the like are AWS's own variables, which single quotes are right for.
fn looks_interpolated(text: &str) -> bool {
    let mut insides = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    insides.any(|inside| !inside.contains(':'))
}
