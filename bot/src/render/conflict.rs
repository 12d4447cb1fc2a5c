//! Words a conflict between two stacks, with its way out.

use askama::Template;
use carina_lang::{Address, Suggestion};

use super::text::{Code, Named};
use crate::conflicts::{Clash, Conflict};
use crate::repo::StackPath;

#[derive(Template)]
#[template(path = "plan/conflict.md")]
pub(super) struct ConflictView {
    stack: Code,
    conflict: Conflict,
}

impl ConflictView {
    pub fn new(stack: &Code, conflict: &Conflict) -> Self {
        Self { stack: stack.clone(), conflict: conflict.clone() }
    }
}

/// As plain text, for an annotation, JSON or a terminal.
pub fn conflict_text(stack: &StackPath, conflict: &Conflict) -> String {
    super::markdown(&ConflictView::new(&Code::new(stack), conflict)).trim_end().replacen("**", "", 2)
}

fn removed(address: &Address) -> Code {
    Code::long(Suggestion::removed(address))
}

fn import(address: &Address, identifier: &str) -> Code {
    Code::long(Suggestion::import(address, identifier))
}
