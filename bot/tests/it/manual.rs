//! The README and `docs/` against the binary.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use comrak::nodes::NodeValue;
use comrak::{Anchorizer, Arena, Options, parse_document};

use crate::stack::Project;

#[derive(Default)]
struct Page {
    path: PathBuf,
    links: Vec<String>,
    anchors: BTreeSet<String>,
    /// Each piece of code, with its fence's language if it has one.
    code: Vec<(String, String)>,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(path: &Path) -> Page {
    let (arena, mut anchorizer) = (Arena::new(), Anchorizer::new());
    let mut page = Page { path: path.to_owned(), ..Page::default() };
    for node in parse_document(&arena, &std::fs::read_to_string(path).unwrap(), &Options::default()).descendants() {
        match &node.data.borrow().value {
            NodeValue::Link(link) | NodeValue::Image(link) => page.links.push(link.url.to_string()),
            NodeValue::Heading(_) => drop(page.anchors.insert(anchorizer.anchorize(&node.collect_text()))),
            NodeValue::Code(code) => page.code.push((String::new(), code.literal.to_string())),
            NodeValue::CodeBlock(block) => page.code.push((block.info.to_string(), block.literal.to_string())),
            _ => {}
        }
    }
    page
}

fn pages() -> Vec<Page> {
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain([root().join("README.md")]).map(|path| read(&path)).collect()
}

/// Each line of code that runs the binary, from its first argument to any comment.
fn command_lines() -> Vec<String> {
    let code = pages().into_iter().flat_map(|page| page.code).map(|(_, code)| code.replace("\\\n", ""));
    let arguments = |line: &str| Some(line.strip_prefix("carina-bot ")?.split(" #").next()?.trim().to_owned());
    code.flat_map(|code| code.lines().filter_map(arguments).collect::<Vec<_>>()).collect()
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let is_there = target.exists() && (anchor.is_empty() || read(&target).anchors.contains(anchor));
            assert!(is_there, "{link} in {}", page.path.display());
        }
    }
}

#[test]
fn every_command_and_flag_exists() {
    let project = Project::new();
    project.write("");
    let lines = command_lines();
    assert!(lines.len() > 5);
    for line in lines.iter().filter(|line| line.starts_with(char::is_lowercase)) {
        let depth = if ["state ", "schema ", "sandbox "].iter().any(|group| line.starts_with(group)) { 2 } else { 1 };
        let command = line.split(' ').take(depth).collect::<Vec<_>>().join(" ");
        let help = project.run(&format!("{command} --help")).succeeds();
        for flag in line.split([' ', '=', '[', ']']).filter(|word| word.starts_with("--")) {
            assert!(help.contains(flag), "`{command}` has no {flag}");
        }
    }
}

#[test]
fn the_examples_on_the_sandbox_run_under_the_conditions_shown() {
    let (project, page) = (Project::new(), read(&root().join("docs/sandbox.md")));
    let (_, conditions) = page.code.iter().find(|(language, _)| language == "json").unwrap();
    project.write_file("sandbox/conditions.json", conditions);
    let lines: Vec<String> =
        command_lines().into_iter().filter(|line| line.ends_with("--sandbox /tmp/cloud")).collect();
    assert!(lines.len() > 1);
    for line in lines {
        let mut command = project.command(line.trim_end_matches(" /tmp/cloud"));
        let ran = command.arg(project.path("sandbox")).current_dir(root()).output().unwrap();
        assert!(ran.status.success() && String::from_utf8_lossy(&ran.stdout).contains("to add"), "{line}: {ran:?}");
    }
}
