//! Reads the plans in a comment as a person would: which writes do they show?

use carina_sandbox::Action;

/// One write that a plan shows. A replacement is two.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown {
    pub action: Action,
    pub name: String,
    /// If the plan names the object.
    pub identifier: Option<String>,
    /// The lines of attributes.
    pub details: String,
}

pub fn shown_in(text: &str) -> Vec<Shown> {
    let mut changes: Vec<Vec<&str>> = Vec::new();
    for block in text.split("```diff\n").skip(1).filter_map(|rest| rest.split("```").next()) {
        for line in block.lines() {
            match changes.last_mut() {
                Some(lines) if line.contains("     ") && !line.contains(" awscc.") => lines.push(line),
                _ => changes.push(vec![line]),
            }
        }
    }
    changes.iter().filter(|lines| lines[0].contains(" awscc.")).flat_map(|lines| writes_of(lines)).collect()
}

fn writes_of(lines: &[&str]) -> Vec<Shown> {
    let (heading, words) = (lines[0], Vec::from_iter(lines[0].split(' ')));
    let actions: &[_] = match words[0] {
        _ if heading.contains("# dropped from state") => &[],
        "+" => &[Action::Create],
        "-" => &[Action::Delete],
        "-/+" => &[Action::Create, Action::Delete],
        _ => &[Action::Update],
    };
    let mut names = vec![words[2]];
    if words[2].starts_with('(') {
        let listed = lines[1..].iter().filter(|line| !line.contains('='));
        names = listed.flat_map(|line| line.split([' ', ',']).skip(1)).filter(|name| !name.is_empty()).collect();
    }
    let identifier = heading.split("# deposed: ").nth(1).and_then(|rest| rest.split(',').next()).map(str::to_owned);
    let shown = |action: Action, name: &str| Shown {
        action,
        name: name.to_owned(),
        identifier: identifier.clone(),
        details: lines[1..].join("\n"),
    };
    names
        .into_iter()
        .flat_map(|name| actions.iter().map(move |action| (*action, name)))
        .map(|(action, name)| shown(action, name))
        .collect()
}
