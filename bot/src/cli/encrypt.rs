//! `encrypt`.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::terminal::{print, warn};
use super::{Exit, Global};
use crate::cloud::{self, Cloud};

/// KMS encrypts no more.
const MAX_BYTES: usize = 4096;
const USAGE: &str = "pipe it in, as with `read -rs VALUE; printf %s \"$VALUE\" | carina-bot encrypt --key KEY`";

#[derive(clap::Args)]
pub struct Args {
    /// The KMS key: an ID, an alias such as alias/carina, or an ARN. Any but an ARN is in the ambient region
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: String,
    /// Taken only to be refused, since the usual error would repeat a secret that was given here.
    #[arg(hide = true)]
    stray: Vec<OsString>,
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    ensure!(
        args.stray.is_empty(),
        "the value cannot be an argument, which other users and the shell's history see: {USAGE}"
    );
    ensure!(
        !std::io::stdin().is_terminal(),
        "the value is read from standard input, and a terminal would show it: {USAGE}"
    );
    let mut input = Vec::new();
    // Enough for the longest value with its line's end, and one byte more.
    let limit = MAX_BYTES as u64 + 3;
    std::io::stdin().take(limit).read_to_end(&mut input).context("cannot read standard input")?;
    let value = without_line_end(&input);
    ensure!(!value.is_empty(), "standard input is empty: {USAGE}");
    ensure!(value.len() <= MAX_BYTES, "KMS encrypts at most {MAX_BYTES} bytes: keep a longer value in Secrets Manager");
    ensure!(
        str::from_utf8(value).is_ok(),
        "the value is not UTF-8, and `decrypt()` gives only text: encode it as base64"
    );

    let cloud = Cloud::open(global.sandbox.as_deref(), cloud::catalog())?;
    let ciphertext =
        cloud.encrypt(value, &args.key).await.with_context(|| format!("cannot encrypt with {}", args.key))?;
    if global.sandbox.is_some() {
        warn("the sandbox has no keys: anyone can read this, and AWS cannot decrypt it");
    }
    print(&format!("{}\n", STANDARD.encode(ciphertext)))?;
    Ok(Exit::Success)
}

/// `echo` adds one to a password. A text of several lines, such as a private key, keeps its own.
fn without_line_end(input: &[u8]) -> &[u8] {
    let line = input.strip_suffix(b"\r\n").or_else(|| input.strip_suffix(b"\n"));
    line.filter(|line| !line.contains(&b'\n')).unwrap_or(input)
}
