//! Which stack reads which, laid out from left to right for an SVG.

use std::collections::BTreeMap;

use super::parts::plain;
use crate::dashboard_url;
use crate::forge::RepoName;
use crate::status::{StackOverview, Status};

/// More than this cannot be taken in, and each stack's page names its neighbours.
const MOST_NODES: usize = 80;
pub(super) const NODE_WIDTH: usize = 200;
pub(super) const NODE_HEIGHT: usize = 48;
const COLUMN_GAP: usize = 64;
const ROW_GAP: usize = 16;
const MARGIN: usize = 4;
const LABEL_CHARS: usize = 22;

pub(super) struct Graph {
    pub width: usize,
    pub height: usize,
    pub nodes: Vec<Node>,
    /// Each is the `d` of a path.
    pub edges: Vec<String>,
}

pub(super) struct Node {
    pub x: usize,
    pub y: usize,
    pub label: String,
    pub path: String,
    pub url: String,
    pub status: Status,
}

pub(super) enum NoGraph {
    NoLinks,
    TooLarge(usize),
}

impl Graph {
    /// It has only the stacks that read another or are read.
    pub fn new(repo: &RepoName, stacks: &[StackOverview]) -> Result<Self, NoGraph> {
        let positions: BTreeMap<_, _> =
            stacks.iter().enumerate().map(|(position, stack)| (&stack.path, position)).collect();
        let reads = |position: usize| stacks[position].reads.iter().filter_map(|path| positions.get(path).copied());
        let links = Vec::from_iter((0..stacks.len()).flat_map(|reader| reads(reader).map(move |read| (read, reader))));
        let mut columns: BTreeMap<_, usize> =
            links.iter().flat_map(|(read, reader)| [(*read, 0), (*reader, 0)]).collect();
        match columns.len() {
            0 => return Err(NoGraph::NoLinks),
            number if number > MOST_NODES => return Err(NoGraph::TooLarge(number)),
            _ => {}
        }
        // Stacks that read each other in a ring would be pushed to the right for ever.
        let last = columns.len() - 1;
        for _ in 0..last {
            for (read, reader) in &links {
                columns.insert(*reader, columns[reader].max(columns[read] + 1).min(last));
            }
        }
        let mut by_column: BTreeMap<_, Vec<_>> = BTreeMap::new();
        columns.iter().for_each(|(stack, column)| by_column.entry(*column).or_default().push(*stack));
        let tallest = by_column.values().map(Vec::len).max().unwrap_or_default();
        let mut places: BTreeMap<usize, (usize, usize)> = BTreeMap::new();
        for (column, members) in by_column.values_mut().enumerate() {
            // Near what it reads, so that few lines cross.
            members.sort_by_cached_key(|stack| {
                let heights = Vec::from_iter(reads(*stack).filter_map(|read| Some(places.get(&read)?.1)));
                heights.iter().sum::<usize>().checked_div(heights.len())
            });
            let top = MARGIN + (tallest - members.len()) * (NODE_HEIGHT + ROW_GAP) / 2;
            let x = MARGIN + column * (NODE_WIDTH + COLUMN_GAP);
            places.extend(
                members.iter().enumerate().map(|(row, stack)| (*stack, (x, top + row * (NODE_HEIGHT + ROW_GAP)))),
            );
        }
        let node = |(stack, (x, y)): (&usize, &(usize, usize))| {
            let (stack, path) = (&stacks[*stack], plain(&stacks[*stack].path));
            let url = dashboard_url::stack(repo, &stack.path);
            Node { x: *x, y: *y, label: label(&path), path, url, status: stack.status() }
        };
        Ok(Self {
            width: 2 * MARGIN + by_column.len() * (NODE_WIDTH + COLUMN_GAP) - COLUMN_GAP,
            height: 2 * MARGIN + tallest * (NODE_HEIGHT + ROW_GAP) - ROW_GAP,
            nodes: places.iter().map(node).collect(),
            edges: links.iter().map(|(read, reader)| edge(places[read], places[reader])).collect(),
        })
    }
}

/// The end of a path says most.
fn label(path: &str) -> String {
    match path.chars().count().saturating_sub(LABEL_CHARS) {
        0 => path.to_owned(),
        extra => String::from_iter(['…'].into_iter().chain(path.chars().skip(extra + 1))),
    }
}

fn edge(from: (usize, usize), to: (usize, usize)) -> String {
    let (start, end) = ((from.0 + NODE_WIDTH, from.1 + NODE_HEIGHT / 2), (to.0, to.1 + NODE_HEIGHT / 2));
    let (out, back) = (start.0 + COLUMN_GAP / 2, end.0.saturating_sub(COLUMN_GAP / 2));
    format!("M{} {} C{out} {} {back} {} {} {}", start.0, start.1, start.1, end.1, end.0, end.1)
}
