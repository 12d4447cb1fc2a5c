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
    let mut numbers = Numbers::default();
    let mut statements: Vec<Statement> = Vec::new();
    for item in branch.items() {
        match item {
            ast::Item::Statement(ast::Statement::Let(local)) => {
                statements.extend(lowering.binding(&local).map(Statement::Let));
            }
            ast::Item::Statement(ast::Statement::StateBlock(block)) => {
                statements.extend(lowering.state_block(&block).map(Statement::StateBlock));
            }
            ast::Item::Statement(_) => {}
            ast::Item::Bare(bare) => {
                let value = lowering.expression(&bare);
                let number = numbers.next(&bare, &value);
                statements.push(Statement::Bare(value, number));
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
        let is_only_state_blocks =
            result.is_none() && statements.iter().filter(|one| self::declares(one)).all(is_state_block);
        return Branch { statements, result, declares, is_only_state_blocks, span };
    }
    // The parser has reported a block that is empty.
    if !statements.is_empty() {
        let error = Diagnostic::error(codes::SYNTAX, "this block gives no value and declares nothing").at(&span);
        lowering.diagnostics.push(error.help("end it with a value, a resource or a module call"));
    }
    Branch { statements, ..of_result(Expression { form: Form::Missing, span }) }
}

/// Counts the `for`s and the `if`s that have no `let`, in a file or a branch.
#[derive(Default)]
pub(super) struct Numbers {
    loops: usize,
    choices: usize,
    of_state_blocks: usize,
}

impl Numbers {
    pub fn next(&mut self, written: &ast::Expr, lowered: &Expression) -> usize {
        let count = match written {
            _ if lowered.is_only_state_blocks() => &mut self.of_state_blocks,
            ast::Expr::For(_) => &mut self.loops,
            ast::Expr::If(_) => &mut self.choices,
            _ => return 0,
        };
        *count += 1;
        *count - 1
    }
}

/// The branch that `else if` stands for.
pub(super) fn of_result(result: Expression) -> Branch {
    Branch {
        statements: Vec::new(),
        declares: result.is_declaration(),
        is_only_state_blocks: result.is_only_state_blocks(),
        span: result.span.clone(),
        result: Some(result),
    }
}

fn take_result(statements: &mut Vec<Statement>) -> Option<Expression> {
    let is_bare = |statement: &Statement| matches!(statement, Statement::Bare(..)) && !is_state_block(statement);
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
        Statement::Bare(..) | Statement::StateBlock(_) => true,
    }
}

fn is_state_block(statement: &Statement) -> bool {
    match statement {
        Statement::Let(_) => false,
        Statement::Bare(value, _) => value.is_only_state_blocks(),
        Statement::StateBlock(_) => true,
    }
}
