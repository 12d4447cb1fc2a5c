//! `validate`'s findings for each directory that has an open file, and the quick fixes that they carry.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use carina_lang::{Diagnostics, Revision, Severity, directory_of, is_source, normalised};
use lsp_types::{
    CodeAction, CodeActionKind, CodeActionOrCommand, Diagnostic, DiagnosticSeverity, NumberOrString,
    PublishDiagnosticsParams, Range, TextEdit, Uri, WorkspaceEdit,
};

use crate::document::Lines;
use crate::workspace::Workspace;

/// No editor shows more than this usefully, and each one costs time on every key.
const MAX_IN_A_FILE: usize = 500;

#[derive(Default)]
pub struct Findings {
    by_dir: BTreeMap<PathBuf, Checked>,
    published: BTreeMap<PathBuf, (Uri, Vec<Diagnostic>)>,
    changed: BTreeSet<PathBuf>,
}

struct Checked {
    by_file: BTreeMap<PathBuf, Vec<Finding>>,
    /// The other directories that it reads, found when first needed.
    reads: Option<Vec<PathBuf>>,
}

struct Finding {
    diagnostic: Diagnostic,
    fix: Option<TextEdit>,
}

impl Findings {
    pub fn note_change(&mut self, file: PathBuf) {
        self.changed.insert(file);
    }

    /// Checks what the changes since the last call can affect, and returns what the editor has to be told.
    pub fn refresh(&mut self, workspace: &Workspace) -> Vec<PublishDiagnosticsParams> {
        let changed = std::mem::take(&mut self.changed);
        if changed.is_empty() {
            return Vec::new();
        }
        // An editor may send a template too, and its directory is no configuration.
        let is_crn = |file: &&Path| file.file_name().is_some_and(|name| is_source(&name.to_string_lossy()));
        let open: BTreeMap<&Path, &Path> =
            workspace.open_files().filter(is_crn).filter_map(|file| Some((file.parent()?, file))).collect();
        let changed_dirs: BTreeSet<&Path> = changed.iter().filter_map(|file| file.parent()).collect();
        self.by_dir.retain(|dir, checked| {
            let is_kept = open.contains_key(dir.as_path()) && !changed_dirs.contains(dir.as_path());
            is_kept && !checked.reads(workspace, dir).iter().any(|read| changed_dirs.contains(read.as_path()))
        });
        for (dir, file) in open {
            self.by_dir.entry(dir.to_owned()).or_insert_with(|| check(workspace, dir, file));
        }
        self.news(workspace, &changed)
    }

    fn news(&mut self, workspace: &Workspace, changed: &BTreeSet<PathBuf>) -> Vec<PublishDiagnosticsParams> {
        let found = self.by_dir.values().flat_map(|checked| checked.by_file.keys());
        let files: BTreeSet<PathBuf> = found.chain(self.published.keys()).chain(changed).cloned().collect();
        let mut news = Vec::new();
        for file in files {
            let diagnostics: Vec<Diagnostic> = self.of(&file).map(|finding| finding.diagnostic.clone()).collect();
            let (uri, shown) = self.published.remove(&file).unzip();
            let Some(uri) = uri.or_else(|| workspace.uri(&file)) else { continue };
            let current = workspace.uri(&file).filter(|_| !diagnostics.is_empty()).unwrap_or_else(|| uri.clone());
            if shown.is_some() && current != uri {
                news.push(PublishDiagnosticsParams::new(uri, Vec::new(), None));
            }
            if changed.contains(&file) || shown.as_ref() != Some(&diagnostics) {
                news.push(PublishDiagnosticsParams::new(current.clone(), diagnostics.clone(), None));
            }
            if !diagnostics.is_empty() {
                self.published.insert(file, (current, diagnostics));
            }
        }
        news
    }

    /// A module's mistake is found once for the module and once for each caller, and shown once.
    fn of(&self, file: &Path) -> impl Iterator<Item = &Finding> {
        let mut seen = BTreeSet::new();
        let all = self.by_dir.values().filter_map(move |checked| checked.by_file.get(file)).flatten();
        all.filter(move |finding| seen.insert((finding.diagnostic.range.start, &finding.diagnostic.message)))
    }

    pub fn quick_fixes(&self, file: &Path, uri: &Uri, range: Range) -> Vec<CodeActionOrCommand> {
        let touches = |other: Range| other.start <= range.end && range.start <= other.end;
        let action = |finding: &Finding| {
            let fix = finding.fix.clone()?;
            Some(CodeActionOrCommand::CodeAction(CodeAction {
                title: format!("Change to `{}`", fix.new_text),
                kind: Some(CodeActionKind::QUICKFIX),
                diagnostics: Some(vec![finding.diagnostic.clone()]),
                edit: Some(WorkspaceEdit::new(HashMap::from([(uri.clone(), vec![fix])]))),
                is_preferred: Some(true),
                ..CodeAction::default()
            }))
        };
        self.of(file).filter(|finding| touches(finding.diagnostic.range)).filter_map(action).collect()
    }
}

impl Checked {
    fn reads(&mut self, workspace: &Workspace, dir: &Path) -> &[PathBuf] {
        self.reads.get_or_insert_with(|| {
            let summary = carina_lang::summarise(&workspace.loader(), dir);
            let with_files = summary.files.iter().map(|file| normalised(directory_of(file)));
            summary.modules.into_iter().chain(summary.upstreams).chain(with_files).collect()
        })
    }
}

/// What has no place of its own, or one in another repository, is shown at the top of `open_file`.
fn check(workspace: &Workspace, dir: &Path, open_file: &Path) -> Checked {
    let validated = carina_lang::validate(&workspace.loader(), dir);
    let mut found = validated.map_or_else(|Diagnostics(all)| all, |valid| valid.warnings);
    found.sort_by_key(|diagnostic| diagnostic.severity != Severity::Error);
    let mut by_file: BTreeMap<PathBuf, Vec<Finding>> = BTreeMap::new();
    let mut lines: HashMap<PathBuf, Lines> = HashMap::new();
    for mut found in found {
        if let Some(span) = found.span.take_if(|span| Revision::holding(&span.file.path).is_some()) {
            found.message = format!("{}: {}", span.location(), found.message);
        }
        let file = found.span.as_ref().map_or(open_file, |span| &span.file.path).to_owned();
        let findings = by_file.entry(file.clone()).or_default();
        if findings.len() >= MAX_IN_A_FILE {
            continue;
        }
        let mut range_of = |span: &carina_lang::Span| {
            let lines =
                lines.entry(span.file.path.clone()).or_insert_with(|| Lines::new(span.file.text.as_str().into()));
            lines.range(span.range.clone())
        };
        let diagnostic = Diagnostic {
            range: found.span.as_ref().map(&mut range_of).unwrap_or_default(),
            severity: Some(match found.severity {
                Severity::Error => DiagnosticSeverity::ERROR,
                Severity::Warning => DiagnosticSeverity::WARNING,
            }),
            code: Some(NumberOrString::String(found.code.0.to_owned())),
            source: Some("carina".to_owned()),
            message: found.help.iter().fold(found.message, |message, help| format!("{message}\n{help}")),
            ..Diagnostic::default()
        };
        let fix = found.fix.filter(|fix| fix.span.file.path == file);
        findings.push(Finding { diagnostic, fix: fix.map(|fix| TextEdit::new(range_of(&fix.span), fix.replacement)) });
    }
    Checked { by_file, reads: None }
}
