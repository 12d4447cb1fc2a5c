//! `import`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{IsTerminal, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use carina_lang::{Config, directory_of};
use carina_schema::{Catalog, Lookup, ResourceType};
use indicatif::{ProgressBar, ProgressStyle};

use super::terminal::{self, count, inert};
use super::workspace::{Reach, Workspace};
use super::{Exit, Global, sources};
use crate::import::{Import, Omission, Outcome, Progress, Reason, Selection, StackHoldings, TerraformState};

const DEFAULT_FILE: &str = "imported.crn";

const RELEASE_FROM_CLOUDFORMATION: &str = "\
Before you apply, have CloudFormation let go of them: give each `DeletionPolicy: Retain` in the template and update the \
stack, then take them out of the template or delete the stack. Without that policy, CloudFormation deletes them";

const RELEASE_FROM_TERRAFORM: &str = "\
Terraform still manages these objects. Before you apply, run `terraform state rm ADDRESS` for each address in the \
file's comments, and take them out of Terraform's files. Taking them out alone makes Terraform delete them";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    /// The stack's directory. Its provider says where to look
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Every object of this type, such as awscc.s3.Bucket
    #[arg(long = "type", value_name = "TYPE", group = "what")]
    ty: Option<String>,
    /// Only the one with this identifier, ARN or name
    #[arg(long, requires = "ty", conflicts_with = "tags", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Every object with this tag. May be repeated, and be narrowed by --type
    #[arg(long = "tag", value_name = "KEY=VALUE", group = "what", value_parser = tag)]
    tags: Vec<(String, String)>,
    /// Everything in the provider's region, and what is global
    #[arg(long, group = "what", conflicts_with_all = ["ty", "tags", "from_terraform", "from_cloudformation"])]
    all: bool,
    /// The objects that a Terraform state names
    #[arg(long, value_name = "FILE", group = "what", conflicts_with_all = ["ty", "tags", "from_cloudformation"])]
    from_terraform: Option<PathBuf>,
    /// The objects of a CloudFormation stack, by its name or ARN
    #[arg(long, value_name = "STACK", group = "what", conflicts_with_all = ["ty", "tags"])]
    from_cloudformation: Option<String>,
    /// The new file to write, in place of DIR/imported.crn
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Do not read the state of this other stack, which has nothing in this account. May be repeated
    #[arg(long = "skip-stack", value_name = "DIR")]
    skipped: Vec<PathBuf>,
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let out = args.out.clone().unwrap_or_else(|| carina_lang::normalised(&args.dir.join(DEFAULT_FILE)));
    if out.symlink_metadata().is_ok() {
        bail!("{} exists, and is never overwritten. Name a new file with --out", out.display());
    }
    let workspace = Workspace::open(&args.dir, global, Reach::Cloud)?;
    let selection = selection(&args, &workspace.loader.catalog)?;
    if !workspace.loader.files.list(&args.dir).is_ok_and(|names| names.iter().any(|name| carina_lang::is_source(name)))
    {
        bail!(
            "{} has no stack to import into. Give it a .crn file with `provider awscc {{ region = aws.Region.eu_west_1 }}`, \
             in your region",
            args.dir.display()
        );
    }
    let config = workspace.load()?;
    if !directory_of(&out).is_dir() {
        bail!("cannot write {}: there is no such directory", out.display());
    }
    workspace.check_state_has_not_been_left_behind(&config.backend).await?;
    let bar = Bar::default();
    let import = Import {
        selection: &selection,
        stack: workspace.stack(&config.backend).await?,
        other_stacks: other_stacks(&workspace, &args.skipped).await?,
        file: free_name(&config, &out),
        config,
        progress: &bar,
    };
    let outcome = import.run().await?;
    drop(bar);
    if outcome.resources > 0 {
        let mut file = std::fs::File::create_new(&out).with_context(|| format!("cannot write {}", out.display()))?;
        file.write_all(outcome.text.as_bytes()).with_context(|| format!("cannot write {}", out.display()))?;
    }
    warn(&outcome, &selection);
    terminal::print(&inert(&(omissions_text(&outcome.omissions) + &result_text(&outcome, &out, &args.dir))))?;
    Ok(match selection {
        Selection::One { .. } if outcome.resources == 0 => Exit::Failure,
        _ if !outcome.side_effects.is_empty() => Exit::Attention,
        _ => Exit::Success,
    })
}

fn selection(args: &Args, catalog: &Catalog) -> anyhow::Result<Selection> {
    let ty = args.ty.as_deref().map(|written| resource_type(written, catalog)).transpose()?;
    Ok(match (ty, &args.id, &args.from_terraform, &args.from_cloudformation) {
        (Some(ty), Some(id), ..) => Selection::One { ty, id: id.clone() },
        (_, _, Some(file), _) => Selection::Terraform(TerraformState::read(file)?),
        (_, _, _, Some(stack)) => Selection::CloudFormation(stack.clone()),
        (ty, ..) => Selection::Listed { ty, tags: args.tags.clone() },
    })
}

fn resource_type(written: &str, catalog: &Catalog) -> anyhow::Result<Arc<ResourceType>> {
    let instead = |cause: String, other: Option<_>| match other {
        Some(other) => anyhow!("{cause}. Did you mean {other}?"),
        None => anyhow!("{cause}. `carina-bot schema list` prints the types"),
    };
    match catalog.by_cloud_name(written).map_or_else(|| catalog.lookup(written), Lookup::Found) {
        Lookup::Found(ty) | Lookup::Older(ty) if !ty.managed => {
            bail!("{} is a data source, and has no objects", ty.name)
        }
        Lookup::Found(ty) | Lookup::Older(ty) => Ok(ty),
        Lookup::NotProvisionable { name, alternative } => {
            Err(instead(format!("Cloud Control cannot manage {name}"), alternative))
        }
        Lookup::NotServed { equivalent } => Err(instead(format!("there is no type {written}"), Some(equivalent))),
        Lookup::Unknown { suggestion } => Err(instead(format!("there is no type {written}"), suggestion)),
    }
}

/// The code is planned as a file of the stack, wherever it is then written.
fn free_name(config: &Config, out: &Path) -> PathBuf {
    let own =
        out.file_name().map(|name| name.to_string_lossy().into_owned()).filter(|name| carina_lang::is_source(name));
    let names = own.into_iter().chain((1..).map(|number| format!("imported-{number}.crn")));
    let dir = config.loader.files.locate(&config.dir, ".").unwrap_or_else(|_| config.dir.clone());
    names.map(|name| dir.join(name)).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

/// Those of the git repository. One whose state cannot be read may have any object, so that is an error.
/// An excluded one counts too, as the bot's own roles must, but it may be a mere example and so gets only a warning.
async fn other_stacks(workspace: &Workspace, skipped: &[PathBuf]) -> anyhow::Result<Vec<StackHoldings>> {
    let own = workspace.dir.canonicalize()?;
    let Some(root) = carina_lang::repository_root(&own) else { return Ok(Vec::new()) };
    let mut passed_over = vec![own.clone()];
    for dir in skipped {
        passed_over.push(dir.canonicalize().with_context(|| format!("cannot find the stack {}", dir.display()))?);
    }
    let (mut stacks, included) = (Vec::new(), sources::source_dirs(root)?);
    for dir in sources::all_stack_dirs(&workspace.loader, root)? {
        let real = dir.canonicalize()?;
        if passed_over.contains(&real) {
            continue;
        }
        let (other, name) = (workspace.at(&dir), real.strip_prefix(root).unwrap_or(&real).display().to_string());
        let unread = |cause: String| {
            anyhow!(
                "there is no telling what the stack {name} manages: {cause}. Mend that or, if it has nothing in this \
                 account, pass --skip-stack {}",
                dir.display()
            )
        };
        let opening = async {
            let backend = carina_lang::summarise(&other.loader, &dir).backend;
            let backend = backend.ok_or_else(|| unread("its `backend` block cannot be evaluated".to_owned()))?;
            anyhow::Ok((other.stack(&backend).await.map_err(|error| unread(format!("{error:#}")))?, backend))
        };
        let (stack, backend) = match opening.await {
            Err(error) if !included.contains(&dir) => {
                terminal::warn(&error.to_string());
                continue;
            }
            opened => opened?,
        };
        let (state, config) = (stack.snapshot().with_open_requests(), other.load_without_unset_variables().ok());
        let name = if name.is_empty() { "the stack at the repository's top".to_owned() } else { name };
        stacks.push(StackHoldings { name, backend, state, config });
    }
    Ok(stacks)
}

fn warn(outcome: &Outcome, selection: &Selection) {
    outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
    for (stack, names) in &outcome.cloudformation {
        terminal::warn(&format!("the CloudFormation stack {stack} owns {}", names.join(", ")));
    }
    if !outcome.cloudformation.is_empty() {
        terminal::say(&format!("  = help: {RELEASE_FROM_CLOUDFORMATION}"));
    }
    if matches!(selection, Selection::Terraform(_)) && outcome.resources > 0 {
        terminal::warn(RELEASE_FROM_TERRAFORM);
    }
}

fn omissions_text(omissions: &[Omission]) -> String {
    let (mut sections, mut of_aws) = (BTreeMap::<_, Vec<String>>::new(), BTreeMap::<_, usize>::new());
    let mut unlisted = BTreeMap::<_, Vec<&str>>::new();
    for Omission { subject, reason } in omissions {
        let (heading, line) = match reason {
            Reason::MadeByAws(ty) => {
                *of_aws.entry(ty).or_default() += 1;
                continue;
            }
            Reason::Managed(stack) => ((1, "Managed already"), format!("{subject}, by {stack}")),
            Reason::HoldsState => ((2, "Left out, since it holds a stack's state"), subject.clone()),
            Reason::Covered(whole) => ((3, "Not declared twice"), format!("{subject}: see {whole}")),
            Reason::NotListed(why) => {
                unlisted.entry(why).or_default().push(subject);
                continue;
            }
            Reason::NotRead(why) => ((5, "Could not be read"), format!("{subject}: {why}")),
            Reason::NotMapped(why) => ((6, "Not mapped"), format!("{subject}: {why}")),
            Reason::NotWritten(why) => {
                ((7, "Left out, since no code plans to its import alone"), format!("{subject}: {why}"))
            }
        };
        sections.entry(heading).or_default().push(line);
    }
    // Dozens of types have the same reason.
    for (why, mut subjects) in unlisted {
        subjects.sort_unstable();
        sections.entry((4, "Could not be listed")).or_default().push(format!("{}: {why}", subjects.join(", ")));
    }
    for (ty, number) in of_aws {
        sections.entry((0, "Left out, since AWS made them")).or_default().push(format!("{ty}: {number}"));
    }
    let section = |((_, heading), mut lines): ((u8, &str), Vec<String>)| {
        lines.sort();
        format!("{heading}:\n  {}\n\n", lines.join("\n  "))
    };
    sections.into_iter().map(section).collect()
}

fn result_text(outcome: &Outcome, out: &Path, dir: &Path) -> String {
    if outcome.resources == 0 {
        return "Nothing to import, so no file was written.\n".to_owned();
    }
    let mut text = String::new();
    if !outcome.remarks.is_empty() {
        let lines = Vec::from_iter(outcome.remarks.iter().map(|(name, remark)| format!("{name}: {remark}")));
        _ = write!(text, "To finish by hand:\n  {}\n\n", lines.join("\n  "));
    }
    _ = write!(text, "Wrote {} to {}. ", count(outcome.resources, "resource"), out.display());
    let imports = count(outcome.resources, "import");
    _ = match (&outcome.side_effects[..], outcome.earlier_changes) {
        ([], 0) => writeln!(text, "It plans to {imports} and nothing else."),
        ([], earlier) => {
            writeln!(text, "It adds {imports} and nothing else to the {} that the stack has.", count(earlier, "change"))
        }
        (changed, _) => writeln!(text, "Beside its {imports}, it changes what is planned for {}.", changed.join(", ")),
    };
    let is_in_stack = carina_lang::is_source(&out.to_string_lossy())
        && directory_of(out).canonicalize().ok() == dir.canonicalize().ok();
    let first = if is_in_stack { "Read it" } else { "Move it into the stack as a .crn file" };
    text + &format!("{first}, and then apply it.\n")
}

/// A bar on a terminal, and a line for each phase anywhere else.
#[derive(Default)]
struct Bar(RefCell<Option<ProgressBar>>);

impl Progress for Bar {
    fn begin(&self, doing: &str, steps: usize) {
        // A bar clears itself when it is dropped.
        self.0.take();
        if steps > 0 && std::io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len} {elapsed}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(steps as u64).with_style(style).with_message(doing.to_owned());
            bar.tick();
            self.0.replace(Some(bar));
        } else if steps > 0 {
            terminal::say(&format!("{doing}: {steps}"));
        }
    }

    fn step(&self) {
        self.0.borrow().iter().for_each(|bar| bar.inc(1));
    }
}
