//! Works on `.crn` text with the help of the schemas, for `fmt`, `import`, `drift --keep`, the editor and the pull request check.

mod blocks;
mod declaration;
mod edits;
mod essentials;
mod layout;
mod literal;
mod overlay;
mod place;
mod source;
mod upgrade;
mod written;

use std::path::Path;
use std::sync::Arc;

use carina_lang::{Diagnostic, Diagnostics, SourceFile};
use carina_schema::Catalog;
use carina_syntax::{FormatError, SyntaxError, TextRange};

pub use declaration::{ImportedResource, attribute_at, bound_names};
pub use essentials::{Essentials, Gap, GapCause, essentials};
pub use layout::newline;
pub use literal::{Obstacle, Rewrite, rewrite_value};
pub use overlay::Overlay;
pub use place::{Place, key_text, resource_type};
pub use source::{Piece, References, ValueWriter, string_source};
pub use upgrade::upgrade;

/// The text in the standard style, with each list of maps as blocks where the schema allows it.
pub fn format(path: &Path, text: &str, catalog: &Catalog) -> Result<String, Diagnostics> {
    let with_blocks = blocks::rewrite(text, catalog).and_then(|text| carina_syntax::format(&text).ok());
    with_blocks.map_or_else(|| carina_syntax::format(text), Ok).map_err(|error| refusal(path, text, error))
}

fn refusal(path: &Path, text: &str, error: FormatError) -> Diagnostics {
    let errors = match error {
        FormatError::Syntax(errors) => errors,
        FormatError::WouldChangeMeaning => vec![SyntaxError {
            range: TextRange::default(),
            message: "formatting this file would change how it is read".to_owned(),
            help: Some("look for a space before a `.`, or a keyword used as a bare word"),
        }],
    };
    let file = Arc::new(SourceFile::new(path.to_owned(), text.to_owned()));
    Diagnostics(errors.iter().map(|error| Diagnostic::syntax(error, &file)).collect())
}
