//! Arguments and terminal output. Results go to standard output, and everything else to standard error.

mod signals;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use signals::on_interrupt;

#[derive(Parser)]
#[command(name = "carina-bot", version, about)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

/// The options that every command takes.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Global {
    /// Use the simulated cloud kept in DIR, with no credentials and no network. State lives there too
    #[arg(long, global = true, env = "CARINA_SANDBOX", value_name = "DIR")]
    pub sandbox: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// A plan with changes under `--detailed-exitcode`, or an apply that was partial.
    Attention = 2,
    Interrupted = 130,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let ended = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let ended = runtime.block_on(run(cli.command, &cli.global));
        // A prompt may still be reading standard input.
        runtime.shutdown_background();
        ended
    });
    let exit = ended.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Exit::Failure
    });
    ExitCode::from(exit as u8)
}

async fn run(command: Command, _global: &Global) -> anyhow::Result<Exit> {
    match command {
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "carina-bot", &mut std::io::stdout());
            Ok(Exit::Success)
        }
    }
}
