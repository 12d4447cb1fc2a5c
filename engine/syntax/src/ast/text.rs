//! What a string or a heredoc says.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Single,
    Double,
    Heredoc,
    /// `<<-TAG`, which removes the common indent.
    IndentedHeredoc,
}

#[derive(Clone, Debug)]
pub enum TextPart {
    Literal(String),
    Interpolation(Interpolation),
}

impl Text {
    pub fn quoting(&self) -> Quoting {
        match self.0.first_token().as_ref().map(SyntaxToken::text) {
            Some("'") => Quoting::Single,
            Some(opener) if opener.starts_with("<<-") => Quoting::IndentedHeredoc,
            Some(opener) if opener.starts_with("<<") => Quoting::Heredoc,
            _ => Quoting::Double,
        }
    }

    /// What stands between the quotes, with nothing decoded.
    pub fn raw(&self) -> String {
        let inner = self.0.children_with_tokens();
        let inner = inner.filter(|child| !matches!(child.kind(), SyntaxKind::TextStart | SyntaxKind::TextEnd));
        inner.map(|child| child.to_string()).collect()
    }

    /// The pieces with escapes decoded and indents removed. A CRLF in the source is one `\n`, so that a
    /// value does not depend on how the file was checked out.
    pub fn parts(&self) -> Vec<TextPart> {
        let quoting = self.quoting();
        let indent = if quoting == Quoting::IndentedHeredoc { common_indent(&self.raw()) } else { 0 };
        let mut parts = Vec::new();
        for child in self.0.children_with_tokens() {
            match child {
                rowan::NodeOrToken::Node(node) => parts.extend(Interpolation::cast(node).map(TextPart::Interpolation)),
                rowan::NodeOrToken::Token(token) if token.kind() == SyntaxKind::TextContent => {
                    let text = token.text().replace("\r\n", "\n");
                    parts.push(TextPart::Literal(match quoting {
                        Quoting::Single | Quoting::Double => unescape(text),
                        Quoting::Heredoc => text,
                        Quoting::IndentedHeredoc => dedent(&text, indent, usize::from(!parts.is_empty())),
                    }));
                }
                rowan::NodeOrToken::Token(_) => {}
            }
        }
        parts
    }

    /// The text, unless it interpolates.
    pub fn constant(&self) -> Option<String> {
        let literal = |part| match part {
            TextPart::Literal(text) => Some(text),
            TextPart::Interpolation(_) => None,
        };
        self.parts().into_iter().map(literal).collect()
    }
}

impl File {
    /// The pieces of a template. Its only escape is `$${`, since backslashes belong to the language that it is in.
    pub fn template_parts(&self) -> impl Iterator<Item = TextPart> + use<> {
        self.0.children_with_tokens().filter_map(|child| match child {
            rowan::NodeOrToken::Node(node) => Interpolation::cast(node).map(TextPart::Interpolation),
            rowan::NodeOrToken::Token(token) => Some(TextPart::Literal(token.text().replace("$${", "${"))),
        })
    }
}

fn unescape(text: String) -> String {
    if !text.contains('\\') {
        return text;
    }
    let mut decoded = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        decoded.push(match character {
            '\\' => match characters.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                other => other.unwrap_or('\\'),
            },
            _ => character,
        });
    }
    decoded
}

fn indent_of(line: &str) -> usize {
    line.bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

fn common_indent(body: &str) -> usize {
    body.lines().filter(|line| !line.trim().is_empty()).map(indent_of).min().unwrap_or(0)
}

/// Removes the indent from each line from `first` on. After an interpolation, line 0 is the rest of a line.
fn dedent(text: &str, indent: usize, first: usize) -> String {
    let lines = text.split_inclusive('\n').enumerate();
    lines.map(|(number, line)| if number < first { line } else { &line[indent.min(indent_of(line))..] }).collect()
}
