//! Writes a resource's declaration, and the `import` block that goes with it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use carina_lang::{AttrPath, Diagnostics, Files, is_source};
use carina_schema::{Attributes, Catalog, Shape, StructId};
use carina_syntax::SyntaxKind;

use crate::key_text;
use crate::source::{ValueWriter, path_source, string_source};

pub struct ImportedResource<'a> {
    pub writer: ValueWriter<'a>,
    pub name: &'a str,
    pub identifier: &'a str,
    pub attributes: &'a Attributes,
    /// They go above it, a line each.
    pub comments: Vec<String>,
    pub ignored: BTreeSet<AttrPath>,
    pub prevent_destroy: bool,
}

impl ImportedResource<'_> {
    /// Formatted.
    pub fn source(&self, catalog: &Catalog) -> Result<String, Diagnostics> {
        let (ty, name, mut text) = (&self.writer.ty.name, self.name, String::new());
        for comment in &self.comments {
            _ = writeln!(text, "# {}", comment.replace(char::is_control, " "));
        }
        let mut lines = self.writer.entries(&Shape::Struct(StructId::ROOT), self.attributes, &[]);
        let ignored = Vec::from_iter(self.ignored.iter().map(path_source)).join(", ");
        let mut directives = Vec::from_iter((!ignored.is_empty()).then(|| format!("ignore_changes = [{ignored}]")));
        directives.extend(self.prevent_destroy.then(|| "prevent_destroy = true".to_owned()));
        lines.extend((!directives.is_empty()).then(|| format!("\ndirectives {{\n{}\n}}", directives.join("\n"))));
        let body = if lines.is_empty() { String::new() } else { format!("\n{}\n", lines.join("\n")) };
        let id = string_source(self.identifier);
        _ = write!(text, "let {name} = {ty} {{{body}}}\n\nimport {{\nto = {ty} '{name}'\nid = {id}\n}}\n");
        crate::format(Path::new(name), &text, catalog)
    }
}

/// The key of the top-level attribute or block that holds a byte of a resource's text.
pub fn attribute_at(text: &str, offset: usize) -> Option<String> {
    let root = carina_syntax::parse(text).syntax();
    let body = root.descendants().find(|node| node.kind() == SyntaxKind::Body)?;
    key_text(&body.children().find(|entry| std::ops::Range::<usize>::from(entry.text_range()).contains(&offset))?)
}

/// The names that a directory's files define, in any scope.
pub fn bound_names(files: &dyn Files, dir: &Path) -> std::io::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for name in files.list(dir)?.into_iter().filter(|name| is_source(name)) {
        let text = files.read(&dir.join(name), carina_lang::FILE_BYTES)?;
        let root = carina_syntax::parse(&String::from_utf8_lossy(&text)).syntax();
        let definitions =
            root.descendants().filter(|node| matches!(node.kind(), SyntaxKind::Let | SyntaxKind::Function));
        names.extend(definitions.filter_map(|definition| key_text(&definition)));
    }
    Ok(names)
}
