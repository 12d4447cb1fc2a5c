//! An apply's progress: live on a terminal, and as plain lines anywhere else.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use anstyle::AnsiColor;
use carina_core::apply::{Event, Operation, Outcome, Task, TaskResult};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::terminal::{colour_of, inert, paint, say};
use crate::masking::stored_otherwise;
use crate::render::sent_and_stored;

const MAX_RUNNING_SHOWN: usize = 8;
const REDRAW_EVERY: Duration = Duration::from_millis(250);
/// A log that stays silent looks hung.
const REMIND_EVERY: Duration = Duration::from_secs(30);

/// Returns when the apply drops its end of the channel.
pub async fn show(mut events: UnboundedReceiver<Event>) {
    let is_live = std::io::stderr().is_terminal();
    let mut display = Display { is_live, bar: None, running: HashMap::new() };
    let period = if is_live { REDRAW_EVERY } else { REMIND_EVERY };
    let mut ticks = tokio::time::interval_at(Instant::now() + period, period);
    loop {
        tokio::select! {
            event = events.recv() => match event {
                Some(event) => display.handle(event),
                None => return display.bar.into_iter().for_each(|bar| bar.finish_and_clear()),
            },
            _ = ticks.tick() => display.show_running(),
        }
    }
}

struct Display {
    is_live: bool,
    bar: Option<ProgressBar>,
    running: HashMap<Task, Instant>,
}

impl Display {
    fn handle(&mut self, event: Event) {
        match event {
            Event::WaitingForLock(holder) => {
                self.line(&inert(&format!("Waiting for the lock, which is held by {holder}")))
            }
            Event::Recovering(task) => {
                self.line(&inert(&format!("{}: an earlier run left it {}", task.address, words(task.operation).0)))
            }
            Event::Applying { tasks } => {
                let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed}\n{msg}")
                    .unwrap_or_else(|_| ProgressStyle::default_bar());
                self.bar = (self.is_live && tasks > 0).then(|| ProgressBar::new(tasks as u64).with_style(style));
            }
            Event::Started(task) => {
                if !self.is_live {
                    say(&inert(&format!("{}: {}", task.address, words(task.operation).0)));
                }
                self.running.insert(task, Instant::now());
            }
            Event::Delayed(task, delay) => {
                self.line(&inert(&format!("{}: refused for now, waiting for {delay}", task.address)))
            }
            Event::Finished(result) => {
                self.running.remove(&result.task);
                self.line(&ending(&result));
                for diff in stored_otherwise(&result) {
                    self.line(&inert(&format!("{}: note: {}", result.task.address, sent_and_stored(&diff))));
                }
                self.bar.iter().for_each(|bar| bar.inc(1));
                // A prompt may follow, and must not be drawn over.
                self.bar
                    .take_if(|bar| Some(bar.position()) == bar.length())
                    .into_iter()
                    .for_each(|bar| bar.finish_and_clear());
            }
        }
    }

    fn show_running(&self) {
        let mut running: Vec<_> = self.running.iter().collect();
        running.sort_by_key(|(_, started)| **started);
        let line = |(task, started): &(&Task, &Instant)| {
            inert(&format!("{}: still {} ({} s)", task.address, words(task.operation).0, started.elapsed().as_secs()))
        };
        let mut lines: Vec<String> = running.iter().take(MAX_RUNNING_SHOWN).map(line).collect();
        lines.extend(running.get(MAX_RUNNING_SHOWN).map(|_| format!("and {} more", running.len() - MAX_RUNNING_SHOWN)));
        match &self.bar {
            Some(bar) => bar.set_message(lines.join("\n")),
            None if self.is_live => {}
            None => lines.iter().for_each(|line| say(line)),
        }
    }

    fn line(&self, line: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| say(line)),
            None => say(line),
        }
    }
}

fn ending(result: &TaskResult) -> String {
    let (doing, done) = words(result.task.operation);
    let object = result.identifier.as_ref().map(|identifier| format!(" {identifier}")).unwrap_or_default();
    let (word, tint, rest) = match &result.outcome {
        Outcome::Done => (done, AnsiColor::Green, format!("{object} ({:.1} s)", result.elapsed.as_secs_f64())),
        Outcome::Partial { detail } => (done, AnsiColor::Yellow, format!("{object}, with a warning: {detail}")),
        Outcome::Failed { error, help } => {
            let help = help.as_ref().map(|help| format!("\n  = help: {help}")).unwrap_or_default();
            ("failed", AnsiColor::Red, format!(" while {doing}: {error}{help}"))
        }
        Outcome::Unsettled { detail } => {
            ("left", AnsiColor::Yellow, format!(" {doing}: {detail}. The next apply takes it up"))
        }
        Outcome::Skipped { after: Some(cause) } => {
            ("skipped", AnsiColor::Yellow, format!(" {doing}, because of {cause}"))
        }
        Outcome::Skipped { after: None } => {
            ("skipped", AnsiColor::Yellow, format!(" {doing}, because the run was stopping"))
        }
    };
    format!(
        "{}: {}{}",
        inert(&result.task.address.to_string()),
        paint(colour_of(&std::io::stderr()), tint, word),
        inert(&rest)
    )
}

fn words(operation: Operation) -> (&'static str, &'static str) {
    match operation {
        Operation::Create => ("creating", "created"),
        Operation::Update => ("updating", "updated"),
        Operation::Delete => ("deleting", "deleted"),
        Operation::Read => ("reading", "read"),
        Operation::Wait => ("waiting", "ready"),
    }
}
