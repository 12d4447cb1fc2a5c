//! Makes a resource's value another one by editing the literals that it is written with, and nothing else.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use carina_lang::{Config, Location, Resource, SourceFile, Span, Step};
use carina_schema::{Data, Shape};
use carina_syntax::SyntaxKind;
use carina_syntax::ast::{self, AstNode};

use crate::edits::{self, Edit};
use crate::layout::{self, Side};
use crate::source::{References, ValueWriter, double_quoted, key_source, string_source};
use crate::written::{Written, is_constant};
use crate::{Place, bound_names};

/// Why a value cannot be edited.
#[derive(Debug)]
pub enum Obstacle {
    Computed(Location),
    /// It is written in a module, which others may call too.
    InModule(Location),
}

/// The edits to one file.
pub struct Rewrite {
    pub file: Arc<SourceFile>,
    edits: Vec<Edit>,
}

impl Rewrite {
    /// `text` is the file as it is stored.
    pub fn apply(self, text: &str) -> String {
        edits::apply(text, self.edits)
    }
}

/// `written` is what the files give at `path`, and `wanted` what they are to give. Whether other values are made from
/// the same literals is for a plan to show.
pub fn rewrite_value(
    config: &Config,
    resource: &Resource,
    path: &[Step],
    written: Option<&Data>,
    wanted: Option<&Data>,
) -> Result<Vec<Rewrite>, Obstacle> {
    let bound = bound_names(&*config.loader.files, &config.dir).unwrap_or_default();
    let mut rewriter = Rewriter { config, resource, bound, rewrites: Vec::new() };
    rewriter.value(path, written, wanted)?;
    Ok(rewriter.rewrites)
}

struct Rewriter<'a> {
    config: &'a Config,
    resource: &'a Resource,
    bound: BTreeSet<String>,
    rewrites: Vec<Rewrite>,
}

fn below(path: &[Step], step: Step) -> Vec<Step> {
    [path, &[step]].concat()
}

fn fields_in_common(one: &Data, other: &Data) -> usize {
    let Some((one, other)) = one.as_map().zip(other.as_map()) else { return 0 };
    one.iter().filter(|(key, value)| other.get(*key) == Some(value)).count()
}

impl Rewriter<'_> {
    fn value(&mut self, path: &[Step], written: Option<&Data>, wanted: Option<&Data>) -> Result<(), Obstacle> {
        match (written, wanted) {
            _ if written == wanted => Ok(()),
            (Some(Data::Map(written)), Some(Data::Map(wanted))) => {
                let keys = BTreeSet::from_iter(written.keys().chain(wanted.keys()));
                keys.into_iter().try_for_each(|key| {
                    self.value(&below(path, Step::Key(key.clone())), written.get(key), wanted.get(key))
                })
            }
            (Some(Data::List(written)), Some(Data::List(wanted))) => self.list(path, written, wanted),
            (Some(Data::List(written)), None) => self.list(path, written, &[]),
            (Some(_), Some(wanted)) => self.replace(path, wanted),
            (Some(_), None) => self.remove(path),
            (None, wanted) => wanted.map_or(Ok(()), |wanted| self.add_entry(path, wanted)),
        }
    }

    /// Elements that both sides have stay as they are written, so a reference among them stays a reference.
    fn list(&mut self, path: &[Step], written: &[Data], wanted: &[Data]) -> Result<(), Obstacle> {
        let mut unmatched = Vec::from_iter(wanted.iter().enumerate());
        let (mut leaving, mut stays_at) = (Vec::new(), vec![None; wanted.len()]);
        for (index, element) in written.iter().enumerate() {
            match unmatched.iter().position(|(_, other)| *other == element) {
                Some(found) => stays_at[unmatched.remove(found).0] = Some(index),
                None => leaving.push(index),
            }
        }
        // The most alike go together, so that a comment stays with the rule that it is about.
        let pairs = leaving.iter().flat_map(|index| unmatched.iter().map(|(position, _)| (*index, *position)));
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_by_cached_key(|(index, position)| Reverse(fields_in_common(&written[*index], &wanted[*position])));
        for (index, position) in pairs {
            if stays_at[position].is_none() && leaving.contains(&index) {
                stays_at[position] = Some(index);
                leaving.retain(|other| *other != index);
                self.value(&below(path, Step::Index(index)), Some(&written[index]), Some(&wanted[position]))?;
            }
        }
        leaving.into_iter().try_for_each(|index| self.remove(&below(path, Step::Index(index))))?;
        for (position, element) in unmatched.into_iter().filter(|(position, _)| stays_at[*position].is_none()) {
            let previous = stays_at[..position].iter().rev().find_map(|index| *index);
            let neighbour = previous.map(|index| (index, Side::After)).or(written.first().map(|_| (0, Side::Before)));
            self.add_element(path, neighbour, element)?;
        }
        Ok(())
    }

    fn replace(&mut self, path: &[Step], wanted: &Data) -> Result<(), Obstacle> {
        let Written { file, node } = self.definition(path)?;
        if !is_constant(&node, &self.bound) {
            return Err(Obstacle::Computed(self.span(path).location()));
        }
        let old = node.to_string();
        let new = match (wanted, node.kind()) {
            (Data::String(text), SyntaxKind::Text) if old.starts_with('"') => double_quoted(text),
            (Data::String(text), SyntaxKind::Text) if old.starts_with('\'') => string_source(text),
            (Data::Int(seconds), SyntaxKind::Literal) if old.ends_with(['s', 'n', 'm', 'h', 'r']) => {
                format!("{seconds}s")
            }
            _ => self.source(path, wanted),
        };
        self.edit(&file, layout::replacement(&file.text, &node, &new));
        Ok(())
    }

    fn remove(&mut self, path: &[Step]) -> Result<(), Obstacle> {
        let Written { file, node } = self.written(path)?;
        let entry = match (path.last(), node.parent()) {
            _ if node.kind() == SyntaxKind::Block => node,
            (Some(Step::Index(_)), Some(list)) if list.kind() == SyntaxKind::List => node,
            (Some(Step::Key(_)), Some(assign)) if assign.kind() == SyntaxKind::Assign => assign,
            _ => return Err(Obstacle::Computed(self.span(path).location())),
        };
        self.edit(&file, layout::removal(&file.text, &entry));
        Ok(())
    }

    fn add_entry(&mut self, path: &[Step], wanted: &Data) -> Result<(), Obstacle> {
        let computed = || Obstacle::Computed(self.span(path).location());
        let Some((Step::Key(key), parent)) = path.split_last() else { return Err(computed()) };
        // AWS has a key in a map that the files do not write at all.
        if matches!(parent, [Step::Key(name)] if !self.resource.attributes.contains_key(name)) {
            return self.add_entry(parent, &Data::Map([(key.clone(), wanted.clone())].into()));
        }
        let Written { file, node } = self.definition(parent)?;
        let holder = match node.kind() {
            SyntaxKind::Map => Some(node),
            SyntaxKind::Resource if parent.is_empty() => node.children().find(|one| one.kind() == SyntaxKind::Body),
            SyntaxKind::Block => node.children().find(|one| one.kind() == SyntaxKind::Body),
            _ => None,
        };
        let entry = format!("{} = {}", key_source(key), self.source(path, wanted));
        self.edit(&file, layout::appended(&file.text, &holder.ok_or_else(computed)?, &entry));
        Ok(())
    }

    fn add_element(&mut self, path: &[Step], neighbour: Option<(usize, Side)>, wanted: &Data) -> Result<(), Obstacle> {
        let computed = || Obstacle::Computed(self.span(path).location());
        let source = self.source(&below(path, Step::Index(0)), wanted);
        let Some((index, side)) = neighbour else {
            let Written { file, node } = self.definition(path)?;
            let list = Some(node).filter(|node| node.kind() == SyntaxKind::List).ok_or_else(computed)?;
            self.edit(&file, layout::appended(&file.text, &list, &source));
            return Ok(());
        };
        let Written { file, node } = self.written(&below(path, Step::Index(index)))?;
        let source = match ast::Block::cast(node.clone()).and_then(|block| block.name()) {
            Some(name) => format!("{} {source}", name.syntax()),
            None if node.parent().is_some_and(|list| list.kind() == SyntaxKind::List) => source,
            None => return Err(computed()),
        };
        self.edit(&file, layout::beside(&file.text, &node, side, &source));
        Ok(())
    }

    fn span(&self, path: &[Step]) -> &Span {
        self.resource.written_at(path)
    }

    /// What stands in the value's place, which may be a name.
    fn written(&self, path: &[Step]) -> Result<Written, Obstacle> {
        let span = self.span(path);
        if !crate::overlay::is_in(&span.file.path, &self.config.dir) {
            return Err(Obstacle::InModule(span.location()));
        }
        let found = Written::at(span).filter(|_| self.resource.is_written_apart(path));
        found.ok_or_else(|| Obstacle::Computed(span.location()))
    }

    fn definition(&self, path: &[Step]) -> Result<Written, Obstacle> {
        Ok(self.written(path)?.followed(self.config))
    }

    fn source(&self, path: &[Step], value: &Data) -> String {
        let place = path.iter().try_fold(Place::root(self.resource.schema.clone()), |place, step| match step {
            Step::Key(key) => place.inside(key),
            Step::Index(_) => place.element(),
        });
        let writer = ValueWriter { ty: &self.resource.schema, bound: &self.bound, references: &References::new() };
        writer.value(&place.map_or(Shape::Json, |place| place.shape), value, path)
    }

    fn edit(&mut self, file: &Arc<SourceFile>, edits: Vec<(Range<usize>, String)>) {
        let position = self.rewrites.iter().position(|one| one.file.path == file.path).unwrap_or_else(|| {
            self.rewrites.push(Rewrite { file: file.clone(), edits: Vec::new() });
            self.rewrites.len() - 1
        });
        self.rewrites[position].edits.extend(edits.into_iter().map(|(range, replacement)| Edit { range, replacement }));
    }
}
