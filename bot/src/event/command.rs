//! Finds a command in a comment. Quotes, code blocks, lists and HTML hold none.

use comrak::nodes::NodeValue;
use comrak::{Arena, Node, Options, parse_document};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "/carina";
const VERBS: [&str; 8] = ["plan", "apply", "accept", "fix", "keep", "unlock", "status", "help"];
const ALLOW_DESTROY: &str = "--allow-destroy";
const OVERRIDE_FREEZE: &str = "--override-freeze";
const REPLACE: &str = "--replace";
const ON: &str = "--on";
const IN: &str = "--in";
const LONGEST_REASON: usize = 1000;

/// With no stacks named, a command is about all that the pull request affects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case")]
pub enum Command {
    Plan {
        stacks: Vec<String>,
        replace: Vec<String>,
    },
    Apply {
        stacks: Vec<String>,
        allow_destroy: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        override_freeze: bool,
    },
    Accept(Accept),
    Fix,
    Keep,
    Unlock {
        stacks: Vec<String>,
    },
    /// With no stacks named, it is about all of the default branch.
    Status {
        stacks: Vec<String>,
    },
    Help,
}

/// The findings with that ID: all of them, or those on the named resources and in the named stacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accept {
    pub id: String,
    pub resources: Vec<String>,
    pub stacks: Vec<String>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Mistake {
    UnknownCommand { written: String, nearest: String },
    UnknownOption { written: String, nearest: Option<String> },
    MissingAddress,
    MissingReason,
    OptionAfterReason { written: String },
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
        "apply" => Command::Apply { stacks: Vec::new(), allow_destroy: false, override_freeze: false },
        "accept" => return Some(read_acceptance(words).map(Command::Accept)),
        "unlock" => Command::Unlock { stacks: Vec::new() },
        "status" => Command::Status { stacks: Vec::new() },
        "fix" => Command::Fix,
        "keep" => Command::Keep,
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
        let option = as_option(word);
        match &mut *command {
            Command::Help | Command::Accept(_) => {}
            Command::Fix | Command::Keep => return Err(unknown_option(word, &[])),
            Command::Apply { allow_destroy, .. } if option == ALLOW_DESTROY => *allow_destroy = true,
            Command::Apply { override_freeze, .. } if option == OVERRIDE_FREEZE => *override_freeze = true,
            Command::Plan { replace, .. } if option == REPLACE => {
                replace.push(read_address(&mut words).ok_or(Mistake::MissingAddress)?);
            }
            Command::Apply { .. } if option.starts_with('-') => {
                return Err(unknown_option(word, &[ALLOW_DESTROY, OVERRIDE_FREEZE]));
            }
            Command::Plan { .. } if option.starts_with('-') => return Err(unknown_option(word, &[REPLACE])),
            Command::Unlock { .. } | Command::Status { .. } if option.starts_with('-') => {
                return Err(unknown_option(word, &[]));
            }
            Command::Plan { stacks, .. }
            | Command::Apply { stacks, .. }
            | Command::Unlock { stacks }
            | Command::Status { stacks } => {
                stacks.push(word.to_owned());
            }
        }
    }
    Ok(())
}

/// The first word that is neither the ID nor part of an option begins the reason, which is the rest of the line.
fn read_acceptance<'a>(words: impl Iterator<Item = &'a str>) -> Result<Accept, Mistake> {
    let (mut accept, mut words) = (Accept::default(), words.peekable());
    let is_option = |word: &str| word.chars().any(char::is_alphabetic) && as_option(word).starts_with("--");
    while let Some(word) = words.next_if(|word| accept.id.is_empty() || is_option(word)) {
        let mut values = words.by_ref().map(|word| word.trim_matches('`'));
        match as_option(word).as_str() {
            ON => accept.resources.push(read_address(&mut values).ok_or(Mistake::MissingReason)?),
            IN => accept.stacks.push(values.next().ok_or(Mistake::MissingReason)?.to_owned()),
            _ if is_option(word) => return Err(unknown_option(word, &[ON, IN])),
            _ => word.trim_end_matches([':', ',']).trim_matches('`').clone_into(&mut accept.id),
        }
    }
    let reason = Vec::from_iter(words);
    // An option that was taken for words would accept more than was meant.
    if let Some(late) = reason.iter().find(|word| [ON, IN].contains(&as_option(word).as_str())) {
        return Err(Mistake::OptionAfterReason { written: (*late).to_owned() });
    }
    accept.reason = reason.join(" ").chars().take(LONGEST_REASON).collect();
    // The comment shows the command with that word in the reason's place.
    let is_given = accept.reason.chars().any(char::is_alphanumeric) && accept.reason != "REASON";
    if is_given { Ok(accept) } else { Err(Mistake::MissingReason) }
}

/// A resource's name, perhaps after its type.
fn read_address<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<String> {
    let first = words.next()?;
    let is_type = first.parse::<carina_schema::TypeName>().is_ok();
    Some(if is_type { format!("{first} {}", words.next()?) } else { first.to_owned() })
}

/// Phones turn two hyphens into a dash.
fn as_option(word: &str) -> String {
    word.to_lowercase().replacen(['—', '–'], "--", 1)
}

fn unknown_option(word: &str, known: &[&str]) -> Mistake {
    let nearest = known.iter().min_by_key(|option| strsim::damerau_levenshtein(option, word));
    Mistake::UnknownOption { written: word.to_owned(), nearest: nearest.map(ToString::to_string) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(stacks: &[&str], allow_destroy: bool) -> Option<Result<Command, Mistake>> {
        let stacks = stacks.iter().map(ToString::to_string).collect();
        Some(Ok(Command::Apply { stacks, allow_destroy, override_freeze: false }))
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
    fn an_acceptance_needs_an_id_and_a_reason() {
        let accept = Accept {
            id: "open-ssh".to_owned(),
            resources: vec!["bastion".to_owned()],
            stacks: vec!["dev".to_owned()],
            reason: "— it has no `key` -- see 12".to_owned(),
        };
        let typed = "/carina accept `open-ssh`: --on bastion —in dev — it has no `key` -- see 12";
        assert_eq!(parse(typed), Some(Ok(Command::Accept(accept))));
        for lacking in ["", "open-ssh", "open-ssh REASON", "open-ssh --on bastion", "open-ssh --in", "open-ssh ..."] {
            assert_eq!(parse(&format!("/carina accept {lacking}")), Some(Err(Mistake::MissingReason)), "{lacking}");
        }
        let late = parse("/carina accept open-ssh fine --on bastion");
        assert_eq!(late, Some(Err(Mistake::OptionAfterReason { written: "--on".to_owned() })));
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
