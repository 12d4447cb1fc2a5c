//! Measures a `carina-bot` binary on generated workloads, and prints a table. Run it through `scripts/bench`.

mod applying;
mod dashboard;
mod editing;
mod github_budget;
mod histories;
mod measure;
mod opentofu;
mod planning;
mod pull_requests;
mod rereading;
mod service;
mod stack;
mod workloads;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// One line of the table.
struct Row {
    work: &'static str,
    target: &'static str,
    measured: String,
    is_met: bool,
}

type Benchmark = fn(&Path) -> anyhow::Result<Vec<Row>>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("validate", planning::validate),
    ("plan", planning::no_change),
    ("tags", planning::tagged),
    ("growth", planning::growth),
    ("refresh", planning::refresh),
    ("graph", applying::slow_graph),
    ("apply", applying::many),
    ("comment", service::comment),
    ("second-push", rereading::second_push),
    ("load", service::load),
    ("dashboard", dashboard::first_page),
    ("open-pulls", github_budget::open_pulls),
    ("first-install", github_budget::first_install),
    ("fork", pull_requests::fork),
    ("heavy", pull_requests::heavy_plans),
    ("preview", pull_requests::previews),
    ("waiting", histories::waiting_merges),
    ("catch-up", histories::catching_up),
    ("action", histories::action),
    ("editor", editing::latency),
];

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let binary =
        PathBuf::from(arguments.next().context("usage: carina-bench BINARY [BENCHMARK...]")?).canonicalize()?;
    let chosen: Vec<String> = arguments.collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    ensure!(chosen.iter().all(|name| names.contains(&name.as_str())), "the benchmarks are {}", names.join(", "));

    println!("| Work | Target | Measured | Met |\n|---|---|---|---|");
    for (name, benchmark) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            for Row { work, target, measured, is_met } in benchmark(&binary).with_context(|| format!("in `{name}`"))? {
                println!("| {work} | {target} | {measured} | {} |", if is_met { "yes" } else { "no" });
            }
        }
    }
    Ok(())
}
