//! Reads the files of one directory and merges them into one scope.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use crate::ops::Builtin;
use crate::tree::{
    Argument, Assignment, Body, Expression, Form, Function, Item, Name, Output, Requirement, StateBlock, lower_file,
};
use crate::{Diagnostic, Files, SourceFile, Span, codes, limits};

#[derive(Default)]
pub(crate) struct Directory {
    /// What its `source`s are relative to.
    pub path: PathBuf,
    pub bytes: usize,
    /// In the order of the files.
    pub definitions: Vec<Definition>,
    /// Positions in `definitions`, of `let`s and arguments.
    pub names: HashMap<Arc<str>, usize>,
    /// Positions in `definitions`, of a module's attributes.
    pub attributes: HashMap<Arc<str>, usize>,
    pub functions: HashMap<Arc<str>, Function>,
    pub exports: Vec<Output>,
    pub backend: Option<(Name, Arc<Body>)>,
    pub state_blocks: Vec<StateBlock>,
    pub requirements: Vec<Requirement>,
    /// Every name that is used anywhere, in a branch that is taken or not.
    pub mentions: HashSet<Arc<str>>,
    /// Every name that is defined anywhere, in any scope.
    pub bound: HashSet<Arc<str>>,
    pub files: Vec<Arc<SourceFile>>,
    /// It has a `provider` or a `backend`.
    pub is_stack: bool,
    /// The first `arguments` keyword.
    pub arguments_block: Option<Span>,
    /// What a module may not hold, with its keyword.
    pub root_only: Vec<(&'static str, Span)>,
    pub diagnostics: Vec<Diagnostic>,
    /// A file could not be read, so a name that seems undefined may not be.
    pub is_incomplete: bool,
    /// By file: the items that have a syntax error.
    pub broken: HashMap<PathBuf, Vec<Range<usize>>>,
}

pub(crate) enum Definition {
    Let(Assignment),
    Bare(Expression, usize),
    Argument(Argument),
    Attribute(Output),
}

impl Definition {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Definition::Let(Assignment { name, .. })
            | Definition::Argument(Argument { name, .. })
            | Definition::Attribute(Output { name, .. }) => Some(name),
            Definition::Bare(..) => None,
        }
    }

    pub fn span(&self) -> &Span {
        match self {
            Definition::Let(Assignment { name, .. })
            | Definition::Argument(Argument { name, .. })
            | Definition::Attribute(Output { name, .. }) => &name.span,
            Definition::Bare(value, _) => &value.span,
        }
    }

    pub fn value(&self) -> Option<&Expression> {
        match self {
            Definition::Let(binding) => Some(&binding.value),
            Definition::Bare(value, _) => Some(value),
            Definition::Argument(_) | Definition::Attribute(_) => None,
        }
    }
}

impl Directory {
    /// Reads every `.crn` file in `path`, or the one named by `only`, taking at most `room` bytes.
    pub fn read(files: &dyn Files, path: &Path, only: Option<&str>, room: usize) -> Result<Directory, Diagnostic> {
        let mut names = files.list(path).map_err(|error| unreadable_directory(path, &error))?;
        names.retain(|name| is_source(name) && only.is_none_or(|only| only == name));
        names.sort();
        if names.is_empty() {
            let place = if path == Path::new(".") { "the current directory".to_owned() } else { shown(path) };
            let error = Diagnostic::error(codes::FILE, format!("{place} has no {} file", only.unwrap_or(".crn")));
            return Err(error.help("name the directory that holds the files; subdirectories are not read"));
        }
        let mut directory = Directory { path: path.to_owned(), ..Directory::default() };
        let mut input_uses = Vec::new();
        for name in names {
            let path = crate::path_in(path, name);
            match read_file(files, path) {
                Ok(file) if directory.bytes + file.text.len() > room => return Err(too_much_source(&file)),
                Ok(file) => input_uses.extend(directory.add_file(&Arc::new(file))),
                Err(error) => {
                    directory.diagnostics.push(error);
                    directory.is_incomplete = true;
                }
            }
        }
        directory.check(&input_uses);
        Ok(directory)
    }

    pub fn is_broken_at(&self, span: &Span) -> bool {
        self.broken.get(&span.file.path).is_some_and(|items| items.iter().any(|item| item.contains(&span.range.start)))
    }

    pub fn is_module(&self) -> bool {
        !self.is_stack && (self.arguments().next().is_some() || !self.attributes.is_empty())
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Argument> {
        self.definitions.iter().filter_map(|definition| match definition {
            Definition::Argument(argument) => Some(argument),
            _ => None,
        })
    }

    pub fn argument(&self, name: &str) -> Option<&Argument> {
        match &self.definitions[*self.names.get(name)?] {
            Definition::Argument(argument) => Some(argument),
            _ => None,
        }
    }

    fn add_file(&mut self, file: &Arc<SourceFile>) -> Vec<Span> {
        let lowered = lower_file(file);
        self.bytes += file.text.len();
        self.diagnostics.extend(lowered.diagnostics);
        self.mentions.extend(lowered.mentions.into_keys());
        self.bound.extend(lowered.bound);
        self.files.push(Arc::clone(file));
        self.broken.extend((!lowered.broken.is_empty()).then(|| (file.path.clone(), lowered.broken)));
        self.definitions.reserve(lowered.items.len());
        lowered.items.into_iter().for_each(|item| self.add_item(item));
        lowered.input_uses
    }

    fn add_item(&mut self, item: Item) {
        match item {
            Item::Let(binding) => self.define(Definition::Let(binding)),
            Item::Bare(value, number) => self.define(Definition::Bare(value, number)),
            Item::Require(requirement) => self.requirements.push(requirement),
            Item::Function(function) => self.add_function(function),
            Item::Attributes(outputs) => {
                outputs.into_iter().for_each(|output| self.define(Definition::Attribute(output)))
            }
            Item::Arguments(keyword, arguments) => {
                self.arguments_block.get_or_insert(keyword);
                arguments.into_iter().for_each(|argument| self.define(Definition::Argument(argument)));
            }
            Item::Exports(keyword, outputs) => {
                self.root_only.push(("`exports`", keyword));
                self.exports.extend(outputs);
            }
            Item::StateBlock(block) => {
                if &*block.keyword.text != "moved" {
                    self.root_only.push(("`import` or `removed`", block.keyword.span.clone()));
                }
                self.state_blocks.push(block);
            }
            Item::Backend(kind, body) => {
                self.is_stack = true;
                self.root_only.push(("a `backend`", kind.span.clone()));
                match &self.backend {
                    Some((first, _)) => self.diagnostics.push(duplicate("the backend", &kind.span, &first.span)),
                    None => self.backend = Some((kind, body)),
                }
            }
        }
    }

    fn define(&mut self, definition: Definition) {
        match definition.value().map(|value| (&value.form, &value.span)) {
            Some((Form::Provider { .. }, span)) => {
                self.is_stack = true;
                self.root_only.push(("a `provider`", span.clone()));
            }
            Some((Form::Upstream(_) | Form::RemoteState { .. }, span)) => {
                self.root_only.push(("`upstream_state`", span.clone()));
            }
            _ => {}
        }
        if let Some(name) = definition.name().filter(|name| &*name.text != "_") {
            let names =
                if matches!(definition, Definition::Attribute(_)) { &mut self.attributes } else { &mut self.names };
            if let Some(first) = names.get(&name.text).and_then(|first| self.definitions[*first].name()) {
                return self.diagnostics.push(duplicate(&format!("`{}`", name.text), &name.span, &first.span));
            }
            names.insert(Arc::clone(&name.text), self.definitions.len());
        }
        self.definitions.push(definition);
    }

    fn add_function(&mut self, function: Function) {
        let name = &function.name;
        self.diagnostics
            .extend(duplicates("the parameter", function.parameters.iter().map(|parameter| &parameter.name)));
        let mut from_first_default = function.parameters.iter().skip_while(|parameter| parameter.default.is_none());
        if let Some(late) = from_first_default.find(|parameter| parameter.default.is_none()) {
            let message = format!("the required parameter `{}` follows an optional one", late.name.text);
            self.diagnostics.push(Diagnostic::error(codes::CALL, message).at(&late.name.span).help("put it first"));
        }
        if Builtin::named(&name.text).is_some_and(Builtin::is_reserved) {
            let error = Diagnostic::error(codes::DUPLICATE, format!("`{}` is a built-in function", name.text));
            self.diagnostics.push(error.at(&name.span).help("give yours another name"));
        } else if let Some(first) = self.functions.get(&name.text) {
            self.diagnostics.push(duplicate(&format!("the function `{}`", name.text), &name.span, &first.name.span));
        } else {
            self.functions.insert(Arc::clone(&name.text), function);
        }
    }

    fn check(&mut self, input_uses: &[Span]) {
        self.diagnostics.extend(duplicates("the export", self.exports.iter().map(|export| &export.name)));
        if let Some(keyword) = self.arguments_block.as_ref().filter(|_| self.is_stack) {
            let error =
                Diagnostic::error(codes::MISPLACED, "a directory with a provider or a backend takes no arguments");
            self.diagnostics
                .push(error.at(keyword).help("use `let` here, or move this part into a module's directory"));
        }
        for span in input_uses.iter().filter(|_| !self.names.contains_key("input")) {
            if let Some(name) = span.text().strip_prefix("input.").filter(|name| self.argument(name).is_some()) {
                self.diagnostics.push(Diagnostic::older_spelling(&format!("`input.{name}`"), span, name));
            }
        }
    }
}

pub(crate) fn duplicates<'a>(what: &str, names: impl Iterator<Item = &'a Name>) -> Vec<Diagnostic> {
    let mut seen: HashMap<&str, &Name> = HashMap::new();
    let repeat = |name: &'a Name| {
        let first = *seen.entry(&name.text).or_insert(name);
        (!std::ptr::eq(first, name)).then(|| duplicate(&format!("{what} `{}`", name.text), &name.span, &first.span))
    };
    names.filter_map(repeat).collect()
}

pub(crate) fn duplicate(what: &str, again: &Span, first: &Span) -> Diagnostic {
    let error = Diagnostic::error(codes::DUPLICATE, format!("duplicate: {what} is defined twice")).at(again);
    error.help(format!("the first is at {}; rename or remove one", first.location()))
}

pub(crate) fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
}

fn unreadable_directory(path: &Path, error: &io::Error) -> Diagnostic {
    let message = match error.kind() {
        io::ErrorKind::NotADirectory => format!("{} is a file, and a configuration is a directory", shown(path)),
        io::ErrorKind::NotFound => format!("the directory {} does not exist", shown(path)),
        _ => format!("cannot read the directory {}: {error}", shown(path)),
    };
    Diagnostic::error(codes::FILE, message).help("name the directory that holds the .crn files")
}

fn too_much_source(file: &SourceFile) -> Diagnostic {
    let message = format!("the files together are larger than the limit of {} MiB", limits::SOURCE_BYTES >> 20);
    limits::exceeded(message, &Span::start_of(&file.path)).help("split the configuration into stacks")
}

/// Whether a file of this name belongs to its directory's configuration. Editors leave lock files such
/// as `.#main.crn` about.
pub fn is_source(file_name: &str) -> bool {
    file_name.ends_with(".crn") && !file_name.starts_with(".#")
}

pub fn read_file(files: &dyn Files, path: PathBuf) -> Result<SourceFile, Diagnostic> {
    let bytes = files.read(&path, limits::FILE_BYTES).map_err(|error| unreadable_file(&path, &error))?;
    let text = decode(&path, bytes)?;
    // Lines that end in a carriage return alone are lines too. No offset changes.
    Ok(SourceFile::new(path, if text.contains('\n') { text } else { text.replace('\r', "\n") }))
}

pub(crate) fn unreadable_file(path: &Path, error: &io::Error) -> Diagnostic {
    if error.kind() == io::ErrorKind::FileTooLarge {
        let message = format!("this file is larger than the limit of {} MiB", limits::FILE_BYTES >> 20);
        return limits::exceeded(message, &Span::start_of(path)).help("split it into several files");
    }
    Diagnostic::error(codes::FILE, format!("cannot read this file: {error}")).at(&Span::start_of(path))
}

pub(crate) fn wide_encoding(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Some("UTF-32"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=0xff, 0, _, 0, ..] | [0, 1..=0xff, 0, ..] => Some("UTF-16"),
        _ => None,
    }
}

pub(crate) fn decode(path: &Path, bytes: Vec<u8>) -> Result<String, Diagnostic> {
    let refusal =
        |message: String, span: Span| Diagnostic::error(codes::FILE, message).at(&span).help("save it as UTF-8");
    if let Some(encoding) = wide_encoding(&bytes) {
        return Err(refusal(format!("this file is in {encoding}, not UTF-8"), Span::start_of(path)));
    }
    String::from_utf8(bytes).map_err(|error| {
        let offset = error.utf8_error().valid_up_to();
        let file = SourceFile::new(path.to_owned(), String::from_utf8_lossy(error.as_bytes()).into_owned());
        let span = Span { file: Arc::new(file), range: offset..offset + char::REPLACEMENT_CHARACTER.len_utf8() };
        refusal("this file is not UTF-8: it is in another encoding, or is not text".to_owned(), span)
    })
}
