//! `--format` and `--json`, which are alike in every command that has them.

use clap::ValueEnum;
use serde::Serialize;

/// The version of every JSON document that a command defines. It changes only if a field goes or changes its meaning.
const FORMAT_VERSION: u32 = 1;

/// The forms that a command can print its result in.
pub trait Formats: ValueEnum + Copy + Send + Sync + 'static {
    const DEFAULT: &'static str;
    const JSON: Self;
}

#[derive(clap::Args)]
pub struct FormatArgs<F: Formats> {
    /// How to print the result
    #[arg(long, value_enum, default_value = F::DEFAULT)]
    format: F,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl<F: Formats> FormatArgs<F> {
    pub fn chosen(&self) -> F {
        if self.json { F::JSON } else { self.format }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

impl Formats for TextOrJson {
    const DEFAULT: &'static str = "text";
    const JSON: Self = Self::Json;
}

pub fn json(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// The fields of `body`, after a `format_version`.
pub fn versioned_json(body: impl Serialize) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Versioned<T> {
        format_version: u32,
        #[serde(flatten)]
        body: T,
    }
    json(&Versioned { format_version: FORMAT_VERSION, body })
}
