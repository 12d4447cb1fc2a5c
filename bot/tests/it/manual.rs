//! The README and `docs/` against the binary.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use carina_testkit::aws::isolate;
use carina_testkit::process::{NOWHERE, Ran};
use comrak::nodes::NodeValue;
use comrak::{Anchorizer, Arena, Options, parse_document};
use serde_json::Value as Json;
use tempfile::TempDir;

/// In shown JSON: any value or, at the end of a list, the rest of it.
const ELIDED: &str = "…";
/// These need GitHub, so only their arguments are checked.
const NEED_GITHUB: [&str; 4] = ["setup", "doctor", "serve", "action"];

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

/// Each line that runs the binary, from its first argument to any comment.
fn command_lines(code: &str) -> Vec<String> {
    let arguments = |line: &str| {
        let arguments = line.strip_prefix("carina-bot ").or(line.strip_prefix("cargo run -- "))?;
        Some(arguments.split(" #").next()?.trim().to_owned())
    };
    code.replace("\\\n", "").lines().filter_map(arguments).collect()
}

/// Somebody in a fresh clone with an empty home, whose AWS is a sandbox.
struct Reader(TempDir);

impl Reader {
    fn new() -> Reader {
        let home = TempDir::new().unwrap();
        Ran::of(Command::new("cp").arg("-R").args(["examples", "deploy"]).arg(home.path()).current_dir(root()))
            .exits(0);
        Ran::of(Command::new("git").args(["init", "--quiet"]).arg(home.path())).exits(0);
        Reader(home)
    }

    /// The shell reads `arguments`. What they keep in `/tmp` is kept in the home.
    fn command(&self, arguments: &str) -> Command {
        let line = format!("exec \"$0\" {}", arguments.replace(" /tmp/", " ./"));
        let mut command = Command::new("sh");
        isolate(&mut command, NOWHERE).args(["-c", &line, env!("CARGO_BIN_EXE_carina-bot")]).current_dir(self.0.path());
        command.envs(["HOME", "TMPDIR", "XDG_CACHE_HOME"].map(|name| (name, self.0.path())));
        command.env("CARINA_SANDBOX", "aws").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Answers yes if asked, and gives standard output.
    fn run(&self, arguments: &str) -> String {
        let mut child = self.command(arguments).spawn().unwrap();
        // A command that asks nothing may have ended already.
        let _ = child.stdin.take().unwrap().write_all(b"yes\n");
        let ran = Ran::from(child);
        assert!(ran.code == Some(0) && !ran.stdout.is_empty(), "carina-bot {arguments}\n{}", ran.text());
        ran.stdout
    }

    fn follow(&self, arguments: &str) -> String {
        if NEED_GITHUB.iter().any(|command| arguments.split(' ').next() == Some(command)) {
            return self.run(&format!("{arguments} --help"));
        }
        if !arguments.starts_with("sandbox serve") && !arguments.starts_with("demo --serve") {
            return self.run(arguments);
        }
        // The demo needs an empty sandbox, and makes its own.
        let mut server = self.command(&format!("{arguments} --listen 127.0.0.1:0"));
        let mut server = server.env_remove("CARINA_SANDBOX").spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next();
        server.kill().and_then(|()| server.wait()).unwrap();
        url.expect("the address that it serves").unwrap()
    }

    fn write(&self, relative: &str, text: &str) {
        let path = self.0.path().join(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// The help of `command` and of each command below it.
    fn helps(&self, command: &str) -> Vec<(String, String)> {
        let help = self.run(&format!("{command} --help"));
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        let mut helps: Vec<_> = names.flat_map(|name| self.helps(format!("{command} {name}").trim())).collect();
        helps.push((command.to_owned(), help));
        helps
    }
}

fn is_shown_as(printed: &Json, shown: &Json) -> bool {
    match (printed, shown) {
        (_, shown) if shown == ELIDED => true,
        (Json::Object(printed), Json::Object(shown)) => {
            let is_shown = |(key, value)| shown.get(key).is_some_and(|shown| is_shown_as(value, shown));
            printed.len() == shown.len() && printed.iter().all(is_shown)
        }
        (Json::Array(printed), Json::Array(shown)) => {
            let is_cut = shown.last().is_some_and(|last| last == ELIDED) && printed.len() > shown.len();
            (is_cut || printed.len() == shown.len()) && printed.iter().zip(shown).all(|(a, b)| is_shown_as(a, b))
        }
        _ => printed == shown,
    }
}

/// For an example that needs more than a fresh clone: the first JSON under `heading` in the page on JSON.
#[track_caller]
pub fn assert_json_is_shown(heading: &str, printed: &str) {
    let page = std::fs::read_to_string(root().join("docs/json.md")).unwrap();
    let shown = page.split_once(heading).unwrap().1.split_once("```json").unwrap().1.split_once("```").unwrap().0;
    let [json, example] = [printed, shown].map(|text| serde_json::from_str(text).unwrap());
    assert!(is_shown_as(&json, &example), "the manual shows\n{shown}\nfor\n{printed}");
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.len() > 2 && word.starts_with("--") && !word.starts_with("---"))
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
fn the_manual_and_the_help_have_the_same_commands_and_flags() {
    let helps = Reader::new().helps("");
    let code: Vec<String> = pages().into_iter().flat_map(|page| page.code).map(|(_, code)| code).collect();
    let is_use_of = |line: &str, command: &str| format!("{line} ").starts_with(&format!("{command} "));

    for text in &code {
        let full = command_lines(text).into_iter().filter(|line| line.starts_with(char::is_lowercase));
        let short = helps.iter().any(|(command, _)| is_use_of(text, command)).then(|| text.clone());
        for line in full.chain(short) {
            let help = helps.iter().find(|(command, _)| is_use_of(&line, command));
            let (command, help) = help.unwrap_or_else(|| panic!("there is no command for `{line}`"));
            flags(&line).for_each(|flag| assert!(flags(help).any(|has| has == flag), "`{command}` has no {flag}"));
        }
    }

    let mut missing = BTreeSet::new();
    for (command, help) in &helps {
        if !code.iter().any(|text| text.contains(command)) {
            missing.insert(command.as_str());
        }
        // The service's flags are listed as the keys of its settings file.
        let is_named = |text: &String, flag: &str| {
            flags(text).any(|named| named == flag) || *text == flag.trim_start_matches('-').replace('-', "_")
        };
        missing.extend(flags(help).filter(|flag| !code.iter().any(|text| is_named(text, flag))));
    }
    assert!(missing.is_empty(), "the manual lacks {missing:?}");
}

/// A page's examples run in order, and a `json` block straight after one is what its last line prints.
#[test]
fn every_shell_example_runs_and_prints_the_json_shown() {
    let (mut lines, mut documents) = (0, 0);
    // That guide needs an account with something in it and a repository, and `action::bootstrap` follows it.
    for page in pages().into_iter().filter(|page| !page.path.ends_with("getting-started.md")) {
        let reader = Reader::new();
        let mut printed = None;
        for (language, code) in &page.code {
            match (language.as_str(), printed.take()) {
                ("sh", _) => command_lines(code).iter().for_each(|line| {
                    printed = Some(reader.follow(line));
                    lines += 1;
                }),
                ("json", Some(printed)) => {
                    let [json, shown] = [&printed, code].map(|text| serde_json::from_str(text).unwrap());
                    assert!(is_shown_as(&json, &shown), "{} shows\n{code}\nfor\n{printed}", page.path.display());
                    documents += 1;
                }
                _ => {}
            }
        }
    }
    assert!(lines >= 20 && documents >= 5, "only {lines} commands and {documents} documents were found");
}

/// The language's own page has examples of several files, which its crate checks. The guide quotes `examples/platform`.
#[test]
fn every_crn_example_validates_without_a_warning() {
    let pages = pages()
        .into_iter()
        .filter(|page| !["language.md", "writing-modules.md"].iter().any(|name| page.path.ends_with(name)));
    let examples: Vec<_> = pages.flat_map(|page| page.code).filter(|(language, _)| language == "crn").collect();
    assert!(!examples.is_empty());
    let reader = Reader::new();
    reader.write("example/src/index.mjs", "export const handler = async () => 'ok';\n");
    for (_, example) in examples {
        reader.write("example/main.crn", &example);
        assert_eq!(Ran::of(&mut reader.command("validate example")).exits(0).stderr, "", "{example}");
    }
}

#[test]
fn an_apply_gets_through_the_conditions_shown() {
    let (reader, page) = (Reader::new(), read(&root().join("docs/sandbox.md")));
    let (_, conditions) = page.code.iter().find(|(language, _)| language == "json").unwrap();
    reader.write("aws/conditions.json", conditions);
    assert!(reader.run("apply examples/shop/stacks/network").ends_with("Done: 4 created, 0 updated, 0 deleted.\n"));
}
