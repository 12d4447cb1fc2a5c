//! `sandbox serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use carina_sandbox::Sandbox;
use tokio::net::TcpListener;

use super::Exit;
use super::terminal::{print, say};
use crate::cloud;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the simulated Cloud Control on a port, for AWS_ENDPOINT_URL_CLOUDCONTROL
    Serve {
        /// Where the simulated cloud is kept. It is created if absent
        dir: PathBuf,
        /// The address to listen on. It checks no signatures, so keep it on loopback. Port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4599")]
        listen: SocketAddr,
    },
}

pub async fn run(command: Command) -> anyhow::Result<Exit> {
    let Command::Serve { dir, listen } = command;
    let sandbox = Sandbox::open(&dir, cloud::catalog())
        .with_context(|| format!("cannot open the sandbox in {}", dir.display()))?;
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    print(&format!("http://{}\n", listener.local_addr()?))?;
    say(&format!("Serving the sandbox in {}. Stop with Ctrl-C.", dir.display()));
    // A signal may end the process at any point, since each call is one transaction.
    sandbox.serve(listener).await.context("the sandbox stopped serving")?;
    Ok(Exit::Success)
}
