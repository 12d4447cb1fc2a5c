//! Lowers a file's top-level items.

use std::ops::Range;
use std::sync::Arc;

use carina_syntax::Parse;
use carina_syntax::ast::{self, AstNode, Statement};
use hashbrown::{HashMap, HashSet};

use super::expressions::Lowering;
use super::*;
use crate::{Diagnostic, SourceFile, codes};

pub(crate) struct LoweredFile {
    pub items: Vec<Item>,
    pub diagnostics: Vec<Diagnostic>,
    pub mentions: HashMap<Arc<str>, usize>,
    pub bound: HashSet<Arc<str>>,
    /// Each `input.x`.
    pub input_uses: Vec<Span>,
    /// The items that have a syntax error, where any other diagnostic is likely an echo of it.
    pub broken: Vec<Range<usize>>,
}

pub(crate) fn lower_file(file: &Arc<SourceFile>) -> LoweredFile {
    let parse = carina_syntax::parse(&file.text);
    let mut lowering = Lowering::new(file);
    lowering.diagnostics.extend(parse.errors().iter().map(|error| Diagnostic::syntax(error, file)));
    let mut items = Vec::with_capacity(parse.file().items().count());
    let mut numbers = branches::Numbers::default();
    for item in parse.file().items() {
        match item {
            ast::Item::Statement(statement) => {
                let item = lowering.statement(&statement, &mut items);
                items.extend(item);
            }
            ast::Item::Bare(bare) => {
                let value = lowering.expression(&bare);
                let alias =
                    if let ast::Expr::ModuleImport(import) = &bare { lowering.name(import.alias()) } else { None };
                let number = numbers.next(&bare, &value);
                items.push(match alias {
                    Some(name) => Item::Let(Assignment { name, value: Arc::new(value) }),
                    None => Item::Bare(value, number),
                });
            }
        }
    }
    let Lowering { diagnostics, mentions, bound, input_uses, .. } = lowering;
    LoweredFile { items, diagnostics, mentions, bound, input_uses, broken: broken_items(&parse) }
}

/// What is missing at the end of an item is reported at the token after it.
fn broken_items(parse: &Parse) -> Vec<Range<usize>> {
    if parse.errors().is_empty() {
        return Vec::new();
    }
    let items: Vec<Range<usize>> = parse.syntax().children().map(|item| item.text_range().into()).collect();
    let item_before = |offset: usize| items[..items.partition_point(|item| item.start < offset)].last().cloned();
    parse.errors().iter().filter_map(|error| item_before(error.range.start().into())).collect()
}

impl Lowering<'_> {
    /// The `require`s inside an `arguments` block go straight to `items`.
    fn statement(&mut self, statement: &Statement, items: &mut Vec<Item>) -> Option<Item> {
        Some(match statement {
            Statement::Let(binding) => Item::Let(self.binding(binding)?),
            Statement::Backend(backend) => Item::Backend(self.name(backend.kind())?, self.body(&backend.body()?)),
            Statement::StateBlock(block) => Item::StateBlock(self.state_block(block)?),
            Statement::Require(require) => Item::Require(self.requirement(require)?),
            Statement::Function(function) => Item::Function(self.function(function)?),
            Statement::Arguments(block) => {
                let keyword = self.keyword(block, "input", "arguments")?;
                items.extend(block.requirements().filter_map(|require| self.requirement(&require)).map(Item::Require));
                Item::Arguments(
                    keyword.span,
                    block.arguments().filter_map(|argument| self.argument(&argument)).collect(),
                )
            }
            Statement::Outputs(block) => {
                let keyword = self.keyword(block, "output", "attributes")?;
                let outputs = block.outputs().filter_map(|output| self.output(&output)).collect();
                match &*keyword.text {
                    "exports" => Item::Exports(keyword.span, outputs),
                    _ => Item::Attributes(outputs),
                }
            }
        })
    }

    pub fn state_block(&mut self, block: &ast::StateBlock) -> Option<StateBlock> {
        Some(StateBlock { keyword: self.token(&ast::keyword(block)?), body: self.body(&block.body()?) })
    }

    fn keyword(
        &mut self,
        block: &impl AstNode<Language = carina_syntax::Crn>,
        older: &str,
        modern: &str,
    ) -> Option<Name> {
        let keyword = self.token(&ast::keyword(block)?);
        if &*keyword.text == older {
            self.diagnostics.push(Diagnostic::older_spelling(&format!("`{older}`"), &keyword.span, modern));
        }
        Some(keyword)
    }

    fn requirement(&mut self, require: &ast::Require) -> Option<Requirement> {
        let condition = Arc::new(self.expression(&require.condition()?));
        Some(Requirement { condition, message: require.message().map(|message| message.raw()) })
    }

    fn output(&mut self, output: &ast::Output) -> Option<Output> {
        let ty = output.ty().map(|ty| self.annotation(&ty));
        Some(Output { name: self.name(output.name())?, ty, value: self.optional(output.value(), output.syntax()) })
    }

    fn function(&mut self, function: &ast::Function) -> Option<Function> {
        let parameter =
            |parameter: ast::Parameter| self.typed_name(parameter.name(), parameter.ty(), parameter.default());
        Some(Function {
            parameters: function.parameters().filter_map(parameter).collect(),
            name: self.name(function.name())?,
            returns: function.returns().map(|ty| self.annotation(&ty)),
            body: branches::lower(self, &function.body()?),
        })
    }

    fn typed_name(
        &mut self,
        name: Option<ast::Name>,
        ty: Option<ast::Type>,
        default: Option<ast::Expr>,
    ) -> Option<Argument> {
        let name = self.name(name)?;
        self.bound.insert(Arc::clone(&name.text));
        Some(Argument {
            name,
            ty: ty.map(|ty| self.annotation(&ty)),
            default: default.map(|default| Arc::new(self.expression(&default))),
            description: None,
            validations: Vec::new(),
        })
    }

    fn argument(&mut self, written: &ast::Argument) -> Option<Argument> {
        let mut argument = self.typed_name(written.name(), written.ty(), written.default())?;
        let options = written.options().map(|options| self.body(&options));
        for entry in options.iter().flat_map(|options| &options.entries) {
            match (entry, &*entry.name().text) {
                (Entry::Assign(option), "default") => argument.default = Some(Arc::clone(&option.value)),
                (Entry::Assign(option), "description") => argument.description = Some(plain_text(&option.value).into()),
                (Entry::Block(_, body), "validation") => argument.validations.extend(self.validation(body)),
                _ => self.unknown_option(entry.name(), "`description = ...`, `default = ...` and `validation { ... }`"),
            }
        }
        Some(argument)
    }

    fn validation(&mut self, body: &Body) -> Option<Requirement> {
        let (mut condition, mut message) = (None, None);
        for entry in &body.entries {
            match (entry, &*entry.name().text) {
                (Entry::Assign(option), "condition") => condition = Some(Arc::clone(&option.value)),
                (Entry::Assign(option), "error_message") => message = Some(plain_text(&option.value)),
                _ => self.unknown_option(entry.name(), "`condition = ...` and `error_message = ...`"),
            }
        }
        if condition.is_none() {
            let error = Diagnostic::error(codes::MISSING_ATTRIBUTE, "this validation has no `condition`");
            self.diagnostics.push(error.at(&body.span).help("add one, such as `condition = days >= 7`"));
        }
        Some(Requirement { condition: condition?, message })
    }

    fn unknown_option(&mut self, name: &Name, known: &str) {
        let error = Diagnostic::error(codes::UNKNOWN_ATTRIBUTE, format!("`{}` means nothing here", name.text));
        self.diagnostics.push(error.at(&name.span).help(format!("this block takes {known}")));
    }

    fn annotation(&mut self, ty: &ast::Type) -> Annotation {
        Annotation { form: self.type_form(ty).unwrap_or(TypeForm::Missing), span: self.span(ty.syntax()) }
    }

    fn type_form(&mut self, ty: &ast::Type) -> Option<TypeForm> {
        Some(match ty {
            ast::Type::NamedType(named) => TypeForm::Named(named.name()?.text()),
            ast::Type::LiteralType(literal) => TypeForm::Literal(self.constant(&literal.text()?, "a type")?),
            ast::Type::UnionType(union) => TypeForm::Union(union.members().map(|ty| self.annotation(&ty)).collect()),
            ast::Type::AppliedType(applied) => {
                let argument = Box::new(self.annotation(&applied.argument()?));
                TypeForm::Applied(ast::keyword(applied)?.text().to_owned(), argument)
            }
            ast::Type::StructType(structure) => {
                let field = |field: ast::StructField| Some((self.name(field.name())?, self.annotation(&field.ty()?)));
                TypeForm::Struct(structure.fields().filter_map(field).collect())
            }
        })
    }
}

/// A message is never evaluated, so it cannot give a value away.
fn plain_text(expression: &Expression) -> String {
    match &expression.form {
        Form::String(text) => text.to_string(),
        _ => expression.span.masked_text().trim_matches('"').to_owned(),
    }
}
