//! `bootstrap`: writes a repository's workflow, the stack for its bucket and roles, and a first stack.
//!
//! The files are drafted in a temporary folder and planned there, so the repository gets all of them or none.

mod files;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use carina_core::plan::{Action, PlanOptions};
use carina_core::provider::{Identifier, Provider};
use carina_lang::ProviderSettings;
use carina_schema::{Attributes, Data, ProviderKind, TypeName};

use self::files::{AUDIENCE, DIR, Installation, SETTINGS, WORKFLOW_FILE};
use super::workspace::{Reach, Workspace};
use super::{Exit, Global, format, terminal};
use crate::access::Purpose;
use crate::forge::RepoName;
use crate::iam_policy::{Foresight, Policy, Request};
use crate::repo::SETTINGS_FILE;

/// With an account and the longest region after it, a name must fit into a bucket's 63 characters.
const LONGEST_NAME: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// The root of the repository's clone
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The repository on GitHub
    #[arg(long, value_name = "OWNER/REPO", value_parser = repository)]
    repository: RepoName,
    /// Where the bucket and the first stack are, such as eu-west-1
    #[arg(long, value_parser = made_of("-"))]
    region: String,
    /// The first stack's directory
    #[arg(long, value_name = "DIR", default_value = "stacks/main", value_parser = stack_dir)]
    stack: String,
    /// The branch that is applied
    #[arg(long, value_name = "BRANCH", default_value = "main", value_parser = made_of("-_./"))]
    default_branch: String,
    /// How the names of the bucket and the roles start [default: carina- and the repository's name]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// How the subject of the repository's OIDC tokens starts [default: repo:OWNER/REPO]
    #[arg(long, value_parser = made_of("-_./:@"))]
    subject: Option<String>,
    /// The issuer of those tokens, which GitHub Enterprise has its own of
    #[arg(long, value_name = "HOST", default_value = "token.actions.githubusercontent.com", value_parser = made_of("-_./"))]
    issuer: String,
    /// The Action for the workflow to use [default: carina-bot of the same owner, at this version's tag]
    #[arg(long, value_name = "OWNER/REPO@REF", value_parser = made_of("-_./@"))]
    uses: Option<String>,
}

fn made_of(others: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone + Send + Sync {
    move |text| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
        if is_plain && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            Ok(text.to_owned())
        } else {
            Err(format!("start with a letter or a digit, and use only those and any of {others}"))
        }
    }
}

fn repository(text: &str) -> Result<RepoName, String> {
    made_of("-_./")(text)?.try_into()
}

fn name(text: &str) -> Result<String, String> {
    ensure_that(text.len() <= LONGEST_NAME && text == text.to_lowercase(), "use at most 32 characters, in lower case")?;
    made_of("-")(text)
}

fn stack_dir(text: &str) -> Result<String, String> {
    let text = text.trim_start_matches("./").trim_end_matches('/');
    let is_inside = text.split('/').all(|part| !matches!(part, "" | "." | "..")) && !Path::new(text).starts_with(DIR);
    ensure_that(is_inside, "name a directory below the repository's root, and outside bootstrap/")?;
    made_of("-_./")(text)
}

fn ensure_that(holds: bool, advice: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| advice.to_owned())
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let root = &args.dir;
    ensure!(root.is_dir(), "{} is not a directory. Name the root of the repository's clone", root.display());
    for taken in [WORKFLOW_FILE, DIR].map(|path| root.join(path)) {
        ensure!(
            taken.symlink_metadata().is_err(),
            "{} exists, and is never overwritten. Move it away",
            taken.display()
        );
    }
    let stack = root.join(&args.stack);
    let is_free = !stack.exists() || stack.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} is not empty. Choose another directory with --stack", stack.display());

    let draft = tempfile::tempdir().context("cannot make a temporary folder")?;
    let workspace = Workspace::open(draft.path(), global, Reach::Offline)?;
    let installation = survey(&args, &workspace).await?;
    let mut files = installation.files()?;
    for (path, text) in files.iter_mut().filter(|(path, _)| path.extension().is_some_and(|ending| ending == "crn")) {
        *text = carina_edit::format(path, text, &workspace.loader.catalog)?;
    }
    write_new(draft.path(), &files)?;
    let policies = first_policies(&workspace.at(&draft.path().join(&installation.stack)))?;
    write_new(draft.path(), &policies)?;
    let creates = prove(&workspace.at(&draft.path().join(DIR)), &installation).await?;

    files.extend(policies);
    if root.join(SETTINGS_FILE).symlink_metadata().is_ok() {
        terminal::warn(&format!("{SETTINGS_FILE} is left as it is. Add \"{DIR}\" to its `exclude`"));
    } else {
        files.push((SETTINGS_FILE.into(), SETTINGS.to_owned()));
    }
    write_new(root, &files)?;
    terminal::print(&terminal::inert(&summary(&installation, &files, creates)))?;
    Ok(Exit::Success)
}

/// Asks AWS whose account this is, and what it has already.
async fn survey(args: &Args, workspace: &Workspace) -> anyhow::Result<Installation> {
    let region = &args.region;
    ensure!(carina_schema::REGIONS.contains(&region.as_str()), "--region is {region:?}; write one such as eu-west-1");
    let settings = ProviderSettings {
        kind: ProviderKind::Awscc,
        region: region.clone(),
        allowed_account_ids: Vec::new(),
        forbidden_account_ids: Vec::new(),
        assume_role: None,
    };
    let aws = workspace.connector.provider(&settings).await?;
    let (owner, repo) = args.repository.as_str().split_once('/').unwrap_or_default();
    let mut usual_name = format!("carina-{}", repo.to_ascii_lowercase().replace(['.', '_'], "-"));
    usual_name.truncate(LONGEST_NAME);
    let mut installation = Installation {
        name: args.name.clone().unwrap_or(usual_name),
        account: aws.account().await.context("cannot tell which AWS account this is")?.0,
        region: region.clone(),
        default_branch: args.default_branch.clone(),
        subject: args.subject.clone().unwrap_or_else(|| format!("repo:{}", args.repository)),
        issuer: args.issuer.clone(),
        has_oidc_provider: false,
        action: args.uses.clone().unwrap_or_else(|| format!("{owner}/carina-bot@v{}", env!("CARGO_PKG_VERSION"))),
        stack: args.stack.clone(),
    };
    for role in ["plan", "apply"].map(|purpose| installation.role_name(purpose)) {
        let is_free = read(workspace, &*aws, "iam.Role", &role).await?.is_none();
        ensure!(is_free, "the account has a role {role} already. Choose another start for the names with --name");
    }
    if let Some(existing) = read(workspace, &*aws, "iam.OidcProvider", &installation.oidc_provider()).await? {
        installation.has_oidc_provider = true;
        if !matches!(existing.get("client_id_list"), Some(Data::List(ids)) if ids.contains(&Data::from(AUDIENCE))) {
            terminal::warn(&format!(
                "the account's OIDC provider lacks the audience {AUDIENCE}. Add it, or no job can sign in"
            ));
        }
    }
    Ok(installation)
}

async fn read(workspace: &Workspace, aws: &dyn Provider, path: &str, id: &str) -> anyhow::Result<Option<Attributes>> {
    let name = TypeName::new(ProviderKind::Awscc, path);
    let ty = workspace.loader.catalog.get(&name).with_context(|| format!("there is no type {name}"))?;
    let (identifier, known) = (Identifier(id.to_owned()), Attributes::new());
    let found = carina_core::retry::retry_cloud_call(|| aws.read(&ty, &identifier, &known)).await;
    found.with_context(|| format!("cannot tell whether {id} exists"))
}

/// Those of the stack while it is empty, so that the roles start with nothing that they do not need.
fn first_policies(stack: &Workspace) -> anyhow::Result<Vec<(PathBuf, String)>> {
    let config = stack.load()?;
    let file = |(word, purpose): (&str, Purpose)| {
        let mut policy = Policy::default();
        let request = Request { purpose, role: None, plan_instead: Default::default(), records: None };
        request.add(&mut policy, &config, &mut Foresight::default(), &[]);
        Ok((format!("{DIR}/{word}-policy.json").into(), format::json(&policy.finish()?.0[0])?))
    };
    [("plan", Purpose::Plan), ("apply", Purpose::Apply)].into_iter().map(file).collect()
}

/// Plans the draft, and gives the number of resources that it would create. It must do nothing else.
async fn prove(draft: &Workspace, installation: &Installation) -> anyhow::Result<usize> {
    let (config, bucket) = (draft.load()?, installation.bucket());
    let taken = || format!("the bucket {bucket} is in use. Choose another start for the names with --name");
    let mut stack = draft.stack(&config.backend).await.with_context(|| format!("cannot use the bucket {bucket}"))?;
    ensure!(!stack.exists(), taken());
    let plan = stack.plan(&config, &PlanOptions::default()).await?;
    if let Some(other) = plan.changes.iter().find(|change| !matches!(change.action, Action::Create { .. })) {
        bail!("the stack would not only create things: {} exists. Choose other names with --name", other.address);
    }
    Ok(plan.summary().create)
}

/// If one cannot be written, those before it are taken away again.
fn write_new(root: &Path, files: &[(PathBuf, String)]) -> anyhow::Result<()> {
    let mut written = Vec::new();
    for (path, text) in files {
        let path = root.join(path);
        let file =
            std::fs::create_dir_all(carina_lang::directory_of(&path)).and_then(|()| std::fs::File::create_new(&path));
        written.extend(file.is_ok().then(|| path.clone()));
        if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
            written.iter().for_each(|path| drop(std::fs::remove_file(path)));
            return Err(error).with_context(|| format!("cannot write {}", path.display()));
        }
    }
    Ok(())
}

fn summary(installation: &Installation, files: &[(PathBuf, String)], creates: usize) -> String {
    let Installation { account, stack, action, subject, default_branch, .. } = installation;
    let written = String::from_iter(files.iter().map(|(path, _)| format!("Wrote {}\n", path.display())));
    let provider = if installation.has_oidc_provider { " It uses the OIDC provider that is there." } else { "" };
    format!(
        "{written}\n\
         The plan of {DIR}/ creates {creates} resources in account {account}, and changes nothing.{provider}\n\
         Its roles trust {subject}, and the workflow uses {action}. Next, in the repository's root:\n\n  \
         carina-bot import {stack} --all\n  \
         carina-bot iam-policy -r --for plan --out {DIR}/plan-policy.json\n  \
         carina-bot iam-policy -r --for apply --out {DIR}/apply-policy.json\n  \
         carina-bot apply {DIR}\n\n\
         Then push all but {stack} to {default_branch}, and open a pull request that adds {stack}.\n"
    )
}
