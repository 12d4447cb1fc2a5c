//! `iam-policy`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use carina_lang::{Answer, Host, Loader};
use parking_lot::Mutex;

use super::{Exit, format, sources, terminal, workspace};
use crate::access::{PlanInstead, Purpose, RoleArn};
use crate::iam_policy::{Foresight, Policy, Records, Request};
use crate::records::RecordsHome;

#[derive(clap::Args)]
pub struct Args {
    /// The stack's directory
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Cover every stack below DIR
    #[arg(short, long)]
    recursive: bool,
    /// What the role is to do. One that applies can plan too
    #[arg(long = "for", value_name = "WORK")]
    work: Work,
    /// Print the policy for the resources of the providers whose assume_role names this role
    #[arg(long, value_name = "ARN", conflicts_with_all = ["records", "plan_instead"])]
    role: Option<RoleArn>,
    /// Let plans assume the second role in place of the first. May be repeated
    #[arg(long, value_name = "ARN=ARN")]
    plan_instead: Vec<PlanInstead>,
    /// Add the bot's records, which the Action's roles keep [default: under carina-bot/ in each state's bucket]
    #[arg(long, value_name = "s3://BUCKET/PREFIX", num_args = 0..=1, require_equals = true)]
    records: Option<Option<RecordsHome>>,
    /// Write the policy to this file, in place of what it holds
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Work {
    Plan,
    Apply,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let request = Request {
        purpose: if matches!(args.work, Work::Plan) { Purpose::Plan } else { Purpose::Apply },
        role: args.role,
        plan_instead: args.plan_instead.into_iter().map(|pair| (pair.named, pair.read_only)).collect(),
        records: args.records.map(|home| home.map_or(Records::BesideEachState, Records::At)),
    };
    let offline = workspace::offline_loader();
    let host = Arc::new(Listening { inner: Arc::clone(&offline.host), keys: Mutex::default() });
    let loader = Loader { host: host.clone(), ..offline };
    let dirs = if args.recursive { sources::stack_dirs(&loader, &args.dir)? } else { vec![args.dir] };
    let (mut policy, mut foresight) = (Policy::default(), Foresight::default());
    for dir in dirs {
        host.keys.lock().clear();
        let config = carina_lang::load(&loader, &dir)?;
        let keys = host.keys.lock().clone();
        request.add(&mut policy, &config, &mut foresight, &keys);
    }
    ensure!(!policy.is_empty(), "no provider of these stacks has an assume_role that names that role");

    let (documents, notes) = policy.finish()?;
    notes.iter().for_each(|note| terminal::warn(note));
    let text = if let [only] = &documents[..] { format::json(only)? } else { format::json(&documents)? };
    match args.out {
        None => terminal::print(&text)?,
        Some(file) => {
            std::fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
            terminal::print(&terminal::inert(&format!("Wrote {}\n", file.display())))?;
        }
    }
    Ok(Exit::Success)
}

/// Notes the key of each `decrypt()`, and decrypts nothing. A variable that only an apply is given is unknown.
struct Listening {
    inner: Arc<dyn Host>,
    keys: Mutex<Vec<Option<String>>>,
}

impl Host for Listening {
    fn env(&self, name: &str) -> Answer {
        match self.inner.env(name) {
            Answer::Refused(_) => Answer::Withheld,
            answer => answer,
        }
    }

    fn decrypt(&self, _: &[u8], key: Option<&str>) -> Answer {
        self.keys.lock().push(key.map(str::to_owned));
        Answer::Withheld
    }
}
