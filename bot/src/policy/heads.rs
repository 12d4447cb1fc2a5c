//! Moves what a rule's head computes into its body.
//!
//! Take `deny contains {"message": change.after.description} if { some change in input.changes }`. OPA passes over a
//! change that has no description. Regorus 0.15 drops all that the rule has found until then, and so would let a denied
//! change through. In a body, an undefined value only ends that one try.

use std::ops::Range;

use regorus::unstable::{Expr, Module, Query, Rule, RuleBody, RuleHead, Span};

/// `module` is what `text` parses to. Every rule still starts on its own line.
pub(super) fn with_plain_heads(text: &str, module: &Module) -> String {
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for rule in &module.policy {
        let Rule::Spec { head, bodies, .. } = &**rule else { continue };
        let mut bindings = Vec::new();
        for (position, range) in computed_parts(text, head).into_iter().enumerate() {
            bindings.push(format!("carina_head_{position} := {}", text[range.clone()].trim_start()));
            edits.push((range, format!(" carina_head_{position}")));
        }
        if !bindings.is_empty() {
            edits.extend(additions(text, head, bodies, &bindings.join("; ")));
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut edited = text.to_owned();
    edits.into_iter().rev().for_each(|(range, new)| edited.replace_range(range, &new));
    edited
}

/// A span that starts or ends with a string lacks that quote.
fn range_of(text: &str, span: &Span) -> Range<usize> {
    const QUOTES: [char; 2] = ['"', '`'];
    let (start, end) = (span.start as usize, span.end as usize);
    start - usize::from(text[..start].ends_with(QUOTES))..end + usize::from(text[end..].starts_with(QUOTES))
}

/// The keys and the value, unless they are mere names or literals. A function has one value, and is left alone.
fn computed_parts(text: &str, head: &RuleHead) -> Vec<Range<usize>> {
    let is_computed =
        |part: &Expr| !matches!(part, Expr::Var { .. } | Expr::String { .. } | Expr::Number { .. } | Expr::Bool { .. });
    // An expression's own span may lack its parentheses, so a part is found by what stands before it.
    let after = |word: &str, within: Range<usize>| {
        Some(within.start + text.get(within.clone())?.find(word)? + word.len()..within.end)
    };
    let (mut path, value) = match head {
        RuleHead::Set { span, refr, key } => {
            let rest = refr.span().end as usize..range_of(text, span).end;
            (refr, key.as_ref().filter(|key| is_computed(key)).and_then(|_| after("contains", rest)))
        }
        RuleHead::Compr { refr, assign, .. } => {
            let computed = assign.as_ref().filter(|assign| is_computed(&assign.value));
            (refr, computed.and_then(|assign| after("=", range_of(text, &assign.span))))
        }
        RuleHead::Func { .. } => return Vec::new(),
    };
    let mut parts = Vec::from_iter(value);
    while let Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } = &**path {
        if let Expr::RefBrack { span, index, .. } = &**path
            && is_computed(index)
        {
            // This span ends before its `]`.
            parts.extend(after("[", refr.span().end as usize..range_of(text, span).end));
        }
        path = refr;
    }
    parts
}

/// The statement goes at the end of each body that gives the head's value.
fn additions(text: &str, head: &RuleHead, bodies: &[RuleBody], statement: &str) -> Vec<(Range<usize>, String)> {
    let at = |offset: usize, new: String| (offset..offset, new);
    let end = |span: &Span| range_of(text, span).end;
    if bodies.is_empty() {
        let (RuleHead::Set { span, .. } | RuleHead::Compr { span, .. } | RuleHead::Func { span, .. }) = head;
        return vec![at(end(span), format!(" if {{ {statement} }}"))];
    }
    let in_body = |Query { span, stmts, .. }: &Query| match (stmts.first(), stmts.last()) {
        (Some(first), Some(last)) if first.span.start == span.start => {
            vec![at(range_of(text, span).start, "{ ".to_owned()), at(end(&last.span), format!("; {statement} }}"))]
        }
        (_, last) => Vec::from_iter(last.map(|last| at(end(&last.span), format!("; {statement}")))),
    };
    bodies.iter().filter(|body| !body.is_else).flat_map(|body| in_body(&body.query)).collect()
}
