//! Lowers a file that `template_file` reads.

use std::sync::Arc;

use carina_syntax::ast::TextPart;

use super::expressions::Lowering;
use super::{Expression, Form};
use crate::{Diagnostic, SourceFile, Span, codes};

pub(crate) struct Template {
    pub pieces: Vec<Expression>,
    pub diagnostics: Vec<Diagnostic>,
}

pub(crate) fn lower_template(file: &Arc<SourceFile>) -> Template {
    let parse = carina_syntax::parse_template(&file.text);
    let start = Span { file: Arc::clone(file), range: 0..0 };
    // It is most likely a shell's `${A:-b}` or IAM's `${aws:username}`, and what follows is then an echo.
    let escape = "`${` begins a value; write `$${` to keep it as text";
    if let Some(error) = parse.errors().first() {
        let diagnostics = vec![Diagnostic::syntax(error, file).help(escape)];
        return Template { pieces: vec![Expression { form: Form::Missing, span: start }], diagnostics };
    }
    let mut lowering = Lowering::new(file);
    let piece = |part| match part {
        TextPart::Literal(text) => Expression { form: Form::String(text.into()), span: start.clone() },
        TextPart::Interpolation(hole) => lowering.interpolation(&hole),
    };
    let pieces = parse.file().template_parts().map(piece).collect();
    let reword = |found: Diagnostic| if found.code == codes::INTERPOLATION { found.help(escape) } else { found };
    Template { pieces, diagnostics: lowering.diagnostics.into_iter().map(reword).collect() }
}
