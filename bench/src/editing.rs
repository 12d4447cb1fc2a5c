//! The language server.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use carina_testkit::editor::{Editor, cursor_in};

use crate::measure::{percentile, shown};
use crate::stack::Stack;
use crate::{Row, workloads};

/// The worst case: all thousand resources are in the file that is being typed in.
pub fn latency(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let resources = workloads::half_with_references(1_000);
    let stack = Stack::new(binary, &resources)?;
    let file = stack.path("main.crn").canonicalize()?;
    let mut editor = Editor::start(stack.command("lsp"));
    editor.open(&file, &resources);
    editor.diagnostics(&file);

    let (mut completions, mut diagnostics) = (Vec::new(), Vec::new());
    let half_typed = ["awscc.sqs.Queue {\n  vi‸", "awscc.sqs.Queue {\n  queue_name = gr‸", "awscc.ec‸"];
    for typed in half_typed.iter().cycle().take(60) {
        let (text, cursor) = cursor_in(&format!("{resources}{typed}"));
        let started = Instant::now();
        editor.change(&file, &text);
        ensure!(!editor.diagnostics(&file).is_empty(), "no diagnostics for {typed}");
        diagnostics.push(started.elapsed());

        let started = Instant::now();
        editor.change(&file, &format!("{text}\n"));
        ensure!(editor.ask("completion", &file, cursor)["items"][0].is_object(), "no completions for {typed}");
        completions.push(started.elapsed());
        editor.diagnostics(&file);
    }
    let row = |work, times: Vec<Duration>| {
        let (median, slow) = (percentile(50, times.clone()), percentile(95, times));
        let measured = format!("{}; {} at the 95th percentile", shown(median), shown(slow));
        Row { work, target: "50 ms", measured, is_met: slow <= Duration::from_millis(50) }
    };
    Ok(vec![
        row("Completion after a change, among 1,000 resources", completions),
        row("Diagnostics after a change, among 1,000 resources", diagnostics),
    ])
}
