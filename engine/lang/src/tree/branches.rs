//! Lowers the body of a function, a loop or an `if`, and finds which part of it is its result.
//!
//! The one declaration that has no `let` is the result, and takes the name of the loop's instance. So a resource keeps
//! its name in state when others are added beside it with `let`.

use carina_syntax::ast::{self, AstNode};

use super::expressions::Lowering;
use super::{Branch, Expression, Form, Statement};
use crate::directory::duplicates;
use crate::{Diagnostic, codes};

pub(super) fn lower(lowering: &mut Lowering, branch: &ast::Branch) -> Branch {
    let span = lowering.span(branch.syntax());
    let (mut loops, mut choices) = (0.., 0..);
    let mut statements: Vec<Statement> = Vec::new();
    for item in branch.items() {
        match item {
            ast::Item::Statement(ast::Statement::Let(local)) => {
                statements.extend(lowering.binding(&local).map(Statement::Let));
            }
            ast::Item::Statement(_) => {}
            ast::Item::Bare(bare) => {
                let number = match bare {
                    ast::Expr::For(_) => loops.next(),
                    ast::Expr::If(_) => choices.next(),
                    _ => None,
                };
                statements.push(Statement::Bare(lowering.expression(&bare), number.unwrap_or_default()));
            }
        }
    }
    let result = take_result(&mut statements);
    let named = statements.iter().filter_map(|statement| match statement {
        Statement::Let(local) if local.value.is_declaration() => Some(&local.name),
        _ => None,
    });
    lowering.diagnostics.extend(duplicates("the declaration", named));
    let declares = result.iter().any(Expression::is_declaration) || statements.iter().any(declares);
    if declares || result.is_some() {
        return Branch { statements, result, declares, span };
    }
    // The parser has reported a block that is empty.
    if !statements.is_empty() {
        let error = Diagnostic::error(codes::SYNTAX, "this block gives no value and declares nothing").at(&span);
        lowering.diagnostics.push(error.help("end it with a value, a resource or a module call"));
    }
    Branch { statements, result: Some(Expression { form: Form::Missing, span: span.clone() }), declares, span }
}

/// The branch that `else if` stands for.
pub(super) fn of_result(result: Expression) -> Branch {
    Branch {
        statements: Vec::new(),
        declares: result.is_declaration(),
        span: result.span.clone(),
        result: Some(result),
    }
}

fn take_result(statements: &mut Vec<Statement>) -> Option<Expression> {
    let is_bare = |statement: &Statement| matches!(statement, Statement::Bare(..));
    let position = statements.iter().rposition(is_bare)?;
    let is_result = match &statements[position] {
        Statement::Bare(value, _) if value.is_declaration() => !statements[..position].iter().any(is_bare),
        _ => position + 1 == statements.len(),
    };
    match is_result.then(|| statements.remove(position))? {
        Statement::Bare(result, _) => Some(result),
        _ => None,
    }
}

/// A value that is not last counts too, so that it is reported as one that nothing can refer to.
fn declares(statement: &Statement) -> bool {
    match statement {
        Statement::Let(local) => local.value.is_declaration(),
        Statement::Bare(..) => true,
    }
}
