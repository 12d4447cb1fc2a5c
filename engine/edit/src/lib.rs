//! Works on `.crn` text with the help of the schemas, for `fmt`, the editor and the pull request check.

mod blocks;
mod edits;
mod overlay;
mod place;
mod upgrade;

use std::path::Path;
use std::sync::Arc;

use carina_lang::{Code, Diagnostic, Diagnostics, SourceFile, Span};
use carina_schema::Catalog;
use carina_syntax::FormatError;

pub use overlay::Overlay;
pub use place::{Place, key_text, resource_type};
pub use upgrade::upgrade;

/// The text in the standard style, with each list of maps as blocks where the schema allows it.
pub fn format(path: &Path, text: &str, catalog: &Catalog) -> Result<String, Diagnostics> {
    let with_blocks = blocks::rewrite(text, catalog).and_then(|text| carina_syntax::format(&text).ok());
    with_blocks.map_or_else(|| carina_syntax::format(text), Ok).map_err(|error| refusal(path, text, error))
}

fn refusal(path: &Path, text: &str, error: FormatError) -> Diagnostics {
    const SYNTAX: Code = Code("syntax");
    let file = Arc::new(SourceFile::new(path.to_owned(), text.to_owned()));
    let at = |range| Span { file: Arc::clone(&file), range };
    match error {
        FormatError::Syntax(errors) => {
            let diagnostic = |error: carina_syntax::SyntaxError| Diagnostic {
                help: error.help.map(str::to_owned),
                ..Diagnostic::error(SYNTAX, error.message).at(&at(error.range.into()))
            };
            Diagnostics(errors.into_iter().map(diagnostic).collect())
        }
        FormatError::WouldChangeMeaning => {
            let error = Diagnostic::error(SYNTAX, "formatting this file would change how it is read");
            error.at(&at(0..0)).help("look for a space before a `.`, or a keyword used as a bare word").into()
        }
    }
}
