//! Finds a command in a comment. Quotes, code blocks, lists and HTML hold none.

use comrak::nodes::NodeValue;
use comrak::{Arena, Node, Options, parse_document};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "/carina";
const VERBS: [&str; 4] = ["plan", "apply", "unlock", "help"];
const ALLOW_DESTROY: &str = "--allow-destroy";
const REPLACE: &str = "--replace";

/// With no stacks named, a command is about all that the pull request affects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case")]
pub enum Command {
    Plan { stacks: Vec<String>, replace: Vec<String> },
    Apply { stacks: Vec<String>, allow_destroy: bool },
    Unlock { stacks: Vec<String> },
    Help,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Mistake {
    UnknownCommand { written: String, nearest: String },
    UnknownOption { written: String, nearest: Option<String> },
    MissingAddress,
    SeveralCommands,
}

/// `None` if the comment is not addressed to us.
pub fn parse(comment: &str) -> Option<Result<Command, Mistake>> {
    let text = comment.replace("\r\n", "\n").replace('\r', "\n");
    let mut requests = candidate_lines(&text).into_iter().filter_map(|line| parse_line(&line));
    let first = requests.next()?;
    Some(if requests.all(|other| other == first) { first } else { Err(Mistake::SeveralCommands) })
}

/// The lines that start with plain text in a paragraph at the top level, as they were typed.
fn candidate_lines(text: &str) -> Vec<String> {
    let arena = Arena::new();
    let root = parse_document(&arena, text, &Options::default());
    if let Some(code) = sole_code_span(root) {
        return vec![code];
    }
    let source: Vec<&str> = text.lines().collect();
    let mut lines = Vec::new();
    let mut open_tags = 0;
    for block in root.children() {
        match &block.data().value {
            NodeValue::HtmlBlock(html) => open_tags = still_open(open_tags, &html.literal),
            NodeValue::Paragraph => {
                let mut starts_line = true;
                for inline in block.children() {
                    let data = inline.data();
                    match &data.value {
                        NodeValue::HtmlInline(html) => open_tags = still_open(open_tags, html),
                        NodeValue::Text(_) if starts_line && open_tags == 0 => {
                            lines.extend(source.get(data.sourcepos.start.line - 1).map(|line| (*line).to_owned()));
                        }
                        _ => {}
                    }
                    starts_line = matches!(data.value, NodeValue::SoftBreak | NodeValue::LineBreak);
                }
            }
            _ => {}
        }
    }
    lines
}

/// A command copied from one of our comments often keeps its backticks.
fn sole_code_span(root: Node<'_>) -> Option<String> {
    let only_child = |node: Node<'_>| node.children().count() == 1;
    let paragraph = root.first_child().filter(|block| matches!(block.data().value, NodeValue::Paragraph))?;
    match &paragraph.first_child()?.data().value {
        NodeValue::Code(code) if only_child(root) && only_child(paragraph) => Some(code.literal.clone()),
        _ => None,
    }
}

/// How many HTML elements that quote or hide text are open after `html`.
fn still_open(open: usize, html: &str) -> usize {
    let html = html.to_ascii_lowercase();
    let count = |start: &str| -> usize {
        ["blockquote", "details", "pre", "code"].iter().map(|tag| html.matches(&format!("{start}{tag}")).count()).sum()
    };
    (open + count("<")).saturating_sub(count("</"))
}

fn parse_line(line: &str) -> Option<Result<Command, Mistake>> {
    let mut words = line.split_whitespace();
    let prefix = words.next().filter(|word| word.starts_with('/'))?.to_lowercase();
    let verb = words.next().map(str::to_lowercase);
    if prefix != PREFIX {
        let is_near = prefix == "/carina-bot" || strsim::damerau_levenshtein(&prefix, PREFIX) == 1;
        let verb = verb.filter(|verb| is_near && VERBS.contains(&verb.as_str()))?;
        return Some(Err(Mistake::UnknownCommand { written: format!("{prefix} {verb}"), nearest: verb }));
    }
    let mut command = match verb.as_deref().unwrap_or("help") {
        "plan" => Command::Plan { stacks: Vec::new(), replace: Vec::new() },
        "apply" => Command::Apply { stacks: Vec::new(), allow_destroy: false },
        "unlock" => Command::Unlock { stacks: Vec::new() },
        "help" => Command::Help,
        other => {
            let near = VERBS.into_iter().min_by_key(|verb| strsim::damerau_levenshtein(verb, other));
            let nearest = near.filter(|verb| strsim::damerau_levenshtein(verb, other) <= 3).unwrap_or("help");
            return Some(Err(Mistake::UnknownCommand {
                written: format!("{PREFIX} {other}"),
                nearest: nearest.to_owned(),
            }));
        }
    };
    Some(read_arguments(&mut command, words.map(|word| word.trim_matches('`'))).map(|()| command))
}

fn read_arguments<'a>(command: &mut Command, mut words: impl Iterator<Item = &'a str>) -> Result<(), Mistake> {
    while let Some(word) = words.next() {
        // Phones turn two hyphens into a dash.
        let option = word.to_lowercase().replacen(['—', '–'], "--", 1);
        match &mut *command {
            Command::Help => {}
            Command::Apply { allow_destroy, .. } if option == ALLOW_DESTROY => *allow_destroy = true,
            Command::Plan { replace, .. } if option == REPLACE => {
                let first = words.next().ok_or(Mistake::MissingAddress)?;
                let is_type = first.parse::<carina_schema::TypeName>().is_ok();
                let name = if is_type { words.next().ok_or(Mistake::MissingAddress)? } else { first };
                replace.push(if is_type { format!("{first} {name}") } else { name.to_owned() });
            }
            other if option.starts_with('-') => {
                let nearest = match other {
                    Command::Apply { .. } => Some(ALLOW_DESTROY.to_owned()),
                    Command::Plan { .. } => Some(REPLACE.to_owned()),
                    Command::Unlock { .. } | Command::Help => None,
                };
                return Err(Mistake::UnknownOption { written: word.to_owned(), nearest });
            }
            Command::Plan { stacks, .. } | Command::Apply { stacks, .. } | Command::Unlock { stacks } => {
                stacks.push(word.to_owned());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(stacks: &[&str], allow_destroy: bool) -> Option<Result<Command, Mistake>> {
        Some(Ok(Command::Apply { stacks: stacks.iter().map(ToString::to_string).collect(), allow_destroy }))
    }

    #[test]
    fn a_command_works_however_it_was_typed() {
        for comment in [
            "/carina apply",
            "/carina apply\r\n",
            "  /Carina \t APPLY  ",
            "`/carina apply`",
            "Looks right.\r\n/carina apply\r\nThanks!",
            "> Is it ready?\n\n/carina apply",
            "<details>notes</details>\n\n/carina apply",
            "/carina apply\n/carina apply",
        ] {
            assert_eq!(parse(comment), apply(&[], false), "{comment:?}");
        }
    }

    #[test]
    fn arguments_are_taken_as_typed() {
        assert_eq!(parse("/carina apply Stacks/_a_ `b` —allow-destroy"), apply(&["Stacks/_a_", "b"], true));
        let replace = vec!["s[0].web".to_owned(), "awscc.sqs.Queue jobs".to_owned()];
        assert_eq!(
            parse("/carina plan app --replace s[0].web --replace awscc.sqs.Queue jobs"),
            Some(Ok(Command::Plan { stacks: vec!["app".to_owned()], replace })),
        );
    }

    #[test]
    fn talk_about_a_command_is_not_one() {
        for comment in [
            "> /carina apply",
            "> Shall I?\n/carina apply",
            "```\n/carina apply\n```",
            "    /carina apply",
            "Please run /carina apply when ready",
            "Run `/carina apply`",
            "`/carina apply` is what you need",
            "`a\n/carina apply` b",
            "- /carina apply",
            "# /carina apply",
            "<!--\n/carina apply\n-->",
            "<blockquote>\n\n/carina apply\n\n</blockquote>",
            "See <code>\n/carina apply\n</code>",
            "/carina/apply",
            "/marina is a folder",
            "",
        ] {
            assert_eq!(parse(comment), None, "{comment:?}");
        }
    }

    #[test]
    fn a_mistake_names_the_nearest_command() {
        let nearest = |comment| match parse(comment) {
            Some(Err(Mistake::UnknownCommand { nearest, .. })) => nearest,
            other => panic!("{other:?}"),
        };
        assert_eq!(nearest("/carina aply"), "apply");
        assert_eq!(nearest("/carnia plan"), "plan");
        assert_eq!(nearest("/carina destroy-everything"), "help");
        assert_eq!(parse("/carina plan\n/carina apply"), Some(Err(Mistake::SeveralCommands)));
        assert_eq!(parse("/carina plan --replace"), Some(Err(Mistake::MissingAddress)));
        assert!(matches!(parse("/carina apply --force"), Some(Err(Mistake::UnknownOption { .. }))));
    }
}
