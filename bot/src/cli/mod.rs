//! Arguments and terminal output. Results go to standard output, and everything else to standard error.

mod action;
mod address_space;
mod apply;
mod bootstrap;
mod checkout;
mod demo;
mod doctor;
mod encrypt;
mod fix;
mod fmt;
mod folder;
mod format;
mod history;
mod iam_policy;
mod import;
mod inspect;
mod modules;
mod plan;
mod plan_text;
mod progress;
mod review;
mod sandbox;
mod saved_plan;
mod schema;
mod serve;
mod setup;
mod signals;
mod sources;
mod state;
mod status;
mod terminal;
mod validate;
mod workspace;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

pub use signals::on_interrupt;

use crate::policy;
use crate::repo::{Fetch, RepositoryFiles};

const FIRST_STEPS: &str = "\
There is no `init`. To look around with no AWS account, run `carina-bot demo`, or add `--sandbox DIR` to a command.";

#[derive(Parser)]
#[command(name = "carina-bot", version, about, after_help = FIRST_STEPS)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

/// The options that every command takes.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Global {
    /// Use the simulated cloud kept in DIR in place of AWS, with no credentials. State lives there too
    #[arg(long, global = true, env = "CARINA_SANDBOX", value_name = "DIR", help_heading = "Global options")]
    #[arg(value_parser = OsStringValueParser::new().try_map(sandbox_dir))]
    pub sandbox: Option<PathBuf>,
}

/// An empty value is likely a slip in a script, and must not lead to the real AWS.
fn sandbox_dir(value: OsString) -> Result<PathBuf, &'static str> {
    if value.is_empty() { Err("name a directory or, to use AWS, unset CARINA_SANDBOX") } else { Ok(value.into()) }
}

#[derive(Subcommand)]
enum Command {
    /// Check a directory's files, offline
    Validate(validate::Args),
    /// Show what an apply would change
    Plan(plan::Args),
    /// Make AWS match a directory's files
    Apply(apply::ApplyArgs),
    /// Delete everything in a stack's state
    Destroy(apply::DestroyArgs),
    /// Write the code for objects that exist already, and the blocks that import them
    Import(import::Args),
    /// Show what has changed in AWS since the last apply, or write it into the files
    Drift(fix::DriftArgs),
    /// Write the blocks that keep an object whose declaration was renamed or moved
    Fix(fix::FixArgs),
    /// Look at, refresh, move or repair a stack's state
    #[command(subcommand)]
    State(state::Command),
    /// Print a stack's saved exports
    Export(inspect::ExportArgs),
    /// Remove the lock that a dead run has left
    ForceUnlock(state::UnlockArgs),
    /// Show the plan comment that a pull request between two git revisions would get
    Review(review::Args),
    /// Say how each stack of the repository stands, and what lets it go on
    Status(status::Args),
    /// List the applies of stacks, with what each changed
    History(history::Args),
    /// Run the webhook service for a GitHub App
    Serve(crate::server::Options),
    /// Handle the event of a GitHub Actions run, from the runner's GITHUB_* variables
    Action,
    /// Write a repository's workflow, the stack for its bucket and roles, and a first stack
    Bootstrap(bootstrap::Args),
    /// Print the IAM policy that planning or applying stacks takes
    IamPolicy(iam_policy::Args),
    /// Create the GitHub App, and write the service's settings
    Setup(setup::Args),
    /// Check everything that the service needs, and say how to mend what fails
    Doctor(crate::server::Options),
    /// Play a whole pull request on a simulated cloud, with no account or network
    Demo(demo::Args),
    /// Pin the modules that come from other repositories
    #[command(subcommand)]
    Modules(modules::Command),
    /// Encrypt standard input with a KMS key, and print what decrypt() takes
    Encrypt(encrypt::Args),
    /// Format .crn files
    Fmt(fmt::Args),
    /// Run the language server for an editor, on standard input and output
    Lsp,
    /// Look up resource types, or fetch newer ones from AWS
    #[command(subcommand)]
    Schema(schema::Command),
    /// Run the simulated cloud for other programs
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Print a completion script for a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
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
    if std::env::args_os().nth(1).is_some_and(|argument| argument == policy::CHILD_COMMAND) {
        return policy::child_main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    address_space::restart_if_limited();
    let (cli, sandbox_source) = match parse() {
        Ok(parsed) => parsed,
        Err(error) => {
            let _ = error.print();
            // A mistake's code is 2, as in Carina, unless a script would take that for a plan with changes.
            let two_means_changes = std::env::args_os().any(|argument| argument == "--detailed-exitcode");
            let code = if error.use_stderr() && two_means_changes { Exit::Failure as i32 } else { error.exit_code() };
            return u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from);
        }
    };
    mention_sandbox(&cli, sandbox_source);
    let ended = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let ended = runtime.block_on(run(cli.command, &cli.global));
        // A prompt may still be reading standard input.
        runtime.shutdown_background();
        ended
    });
    let exit = ended.unwrap_or_else(|error| {
        terminal::show_error(&error);
        Exit::Failure
    });
    ExitCode::from(exit as u8)
}

fn parse() -> Result<(Cli, Option<ValueSource>), clap::Error> {
    let matches = Cli::command().try_get_matches()?;
    Ok((Cli::from_arg_matches(&matches)?, matches.value_source("sandbox")))
}

/// A variable that was left exported must not let a simulation pass for the real thing.
fn mention_sandbox(cli: &Cli, source: Option<ValueSource>) {
    let Some(dir) = &cli.global.sandbox else { return };
    let is_from_variable = source == Some(ValueSource::EnvVariable);
    let is_due = match cli.command {
        Command::Doctor(_) => true,
        Command::Plan(_)
        | Command::Apply(_)
        | Command::Destroy(_)
        | Command::Import(_)
        | Command::Drift(_)
        | Command::Fix(_)
        | Command::State(_)
        | Command::Export(_)
        | Command::ForceUnlock(_)
        | Command::Review(_)
        | Command::Status(_)
        | Command::History(_)
        | Command::Bootstrap(_)
        | Command::Action => is_from_variable,
        // It says so in its log, where each line may have to be JSON.
        Command::Serve(_) => false,
        // It has a warning of its own.
        Command::Encrypt(_) => false,
        Command::Validate(_)
        | Command::Setup(_)
        | Command::IamPolicy(_)
        | Command::Demo(_)
        | Command::Modules(_)
        | Command::Fmt(_)
        | Command::Lsp
        | Command::Schema(_)
        | Command::Sandbox(_)
        | Command::Completions { .. } => false,
    };
    if is_due {
        let why = if is_from_variable { ", because CARINA_SANDBOX is set" } else { "" };
        terminal::say(&terminal::inert(&format!("Using the sandbox in {}, not AWS{why}.", dir.display())));
    }
}

async fn run(command: Command, global: &Global) -> anyhow::Result<Exit> {
    match command {
        Command::Validate(args) => validate::run(args),
        Command::Plan(args) => plan::run(args, global).await,
        Command::Apply(args) => apply::apply(args, global).await,
        Command::Destroy(args) => apply::destroy(args, global).await,
        Command::Import(args) => import::run(args, global).await,
        Command::Drift(args) => fix::drift(args, global).await,
        Command::Fix(args) => fix::fix(args, global).await,
        Command::State(command) => state::run(command, global).await,
        Command::Export(args) => inspect::export(args, global).await,
        Command::ForceUnlock(args) => state::force_unlock(args, global).await,
        Command::Serve(options) => serve::run(options, global).await,
        Command::Action => action::run(global).await,
        Command::Bootstrap(args) => bootstrap::run(args, global).await,
        Command::IamPolicy(args) => iam_policy::run(args),
        Command::Setup(args) => setup::run(args).await,
        Command::Doctor(options) => doctor::run(options, global).await,
        Command::Review(args) => review::run(args, global).await,
        Command::Status(args) => status::run(args, global).await,
        Command::History(args) => history::run(args, global).await,
        Command::Demo(args) => demo::run(args, global).await,
        Command::Modules(command) => modules::run(&command),
        Command::Encrypt(args) => encrypt::run(args, global).await,
        Command::Fmt(args) => fmt::run(args),
        Command::Lsp => {
            let files = RepositoryFiles::of_disk(workspace::other_repositories(Fetch::Never));
            carina_lsp::serve(crate::cloud::catalog(), Arc::new(files))?;
            Ok(Exit::Success)
        }
        Command::Schema(command) => schema::run(command, global).await,
        Command::Sandbox(command) => sandbox::run(command).await,
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "carina-bot", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
            Ok(Exit::Success)
        }
    }
}
