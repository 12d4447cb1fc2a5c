//! A repository, its cloud and the bot. The test decides when each event arrives.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_bot::access::{AccessControl, AccessOptions, AccessRule, AmbientAccess, ApplyRole, RuleBasedAccess};
use carina_bot::cloud::Cloud;
use carina_bot::event::{Event, EventKind};
use carina_bot::forge::{Login, RepoName};
use carina_bot::github::{App, Credentials, GitHub, Transport, parse_event};
use carina_bot::policy::{Evaluator, Limits};
use carina_bot::records::{PendingApply, Records};
use carina_bot::workflow::{Handled, Job, PLAN_CHECK, Runtime, Workflow};
use carina_core::state::State;
use carina_lang::{BackendConfig, S3Config};
use carina_sandbox::{Action, Call, Sandbox};
use carina_schema::Catalog;
use carina_testkit::github::{
    APP_ID, CheckRun, Edits, FakeGitHub, MergeStyle, Pull, Repo, TokenKind, WORKFLOW_LOGIN, private_key_pem,
};
pub use carina_testkit::text::{assert_omits, assert_says};
use tempfile::TempDir;

pub const REPO: &str = "acme/infra";
pub const PARAMETER: &str = "AWS::SSM::Parameter";
pub const NOTHING: [&str; 0] = [];

pub struct World {
    pub github: FakeGitHub,
    pub repo: Repo,
    pub bot: Bot,
    cloud: Cloud,
    folder: TempDir,
}

/// One installation of the bot, with its own git cache.
pub struct Bot {
    pub workflow: Workflow,
    pub forge: GitHub,
    pub runtime: tokio::runtime::Runtime,
    pub cache: TempDir,
}

impl World {
    /// These stacks are merged and applied, each with its resources in `main.crn`.
    pub fn with(stacks: &[(&str, &str)]) -> Self {
        Self::applied(&stacks.iter().fold(Edits::new(), |edits, (name, body)| edits.stack(name, body)))
    }

    pub fn applied(files: &Edits) -> Self {
        let world = Self::unapplied(&Edits::new().write("README.md", "Infrastructure\n"));
        let pull = world.open(files);
        world.merge(&pull);
        assert_says(&pull.last_said(), &["### Carina apply: ", " applied"]);
        world.writes();
        world
    }

    /// The bot has never seen this repository.
    pub fn unapplied(files: &Edits) -> Self {
        let (github, folder) = (FakeGitHub::start(), TempDir::new().unwrap());
        let cloud = Cloud::open(Some(&folder.path().join("cloud")), Arc::new(Catalog::bundled())).unwrap();
        let bot = Bot::new(&github, &cloud, None, None);
        Self { repo: github.create_repo(REPO, files), github, bot, cloud, folder }
    }

    /// The Action, with the token of one workflow run.
    pub fn action(&self, token: TokenKind) -> Bot {
        Bot::new(&self.github, &self.cloud, Some(token), None)
    }

    pub fn second_node(&self) -> Bot {
        Bot::new(&self.github, &self.cloud, None, None)
    }

    /// The service, under one `[[access]]` table of its operator's.
    pub fn confined(&self, access: &str) -> Bot {
        self.operated(vec![toml::from_str(access).unwrap()], &[])
    }

    /// The service, whose operator lets modules come from these repositories.
    pub fn taking_modules_from(&self, patterns: &[&str]) -> Bot {
        self.operated(Vec::new(), patterns)
    }

    fn operated(&self, rules: Vec<AccessRule>, module_repositories: &[&str]) -> Bot {
        let options = AccessOptions {
            rules,
            module_repositories: module_repositories.iter().map(|pattern| pattern.parse().unwrap()).collect(),
            records: None,
            allowed_env: Vec::new(),
            ambient_plan_role: None,
            ambient_plan_instead: Default::default(),
            ambient_apply_role: ApplyRole::Unknown,
        };
        Bot::new(&self.github, &self.cloud, None, Some(Arc::new(RuleBasedAccess::new(self.cloud.clone(), options))))
    }

    pub fn sandbox(&self) -> &Sandbox {
        self.cloud.sandbox().unwrap()
    }

    pub fn sandbox_dir(&self) -> PathBuf {
        self.folder.path().join("cloud")
    }

    /// A path in the state's bucket.
    pub fn in_bucket(&self, key: &str) -> PathBuf {
        self.sandbox_dir().join("s3/state").join(key)
    }

    /// A stack's state, with all that its journal has.
    pub fn state(&self, stack: &str) -> State {
        let backend = BackendConfig::S3(backend(stack));
        let opening = carina_core::Stack::open(Arc::new(self.cloud.clone()), &backend, self.cloud.catalog());
        self.bot.runtime.block_on(opening).unwrap().snapshot().state.clone()
    }

    /// The merges and pushes that some stack has yet to be brought up to.
    pub fn pending_applies(&self) -> Vec<PendingApply> {
        self.bot.runtime.block_on(async {
            let store = Records::new(Arc::new(self.cloud.clone()), None).store(&backend("any")).await.unwrap();
            store.pending_applies(&repo_name()).await.unwrap().records
        })
    }

    /// The events that have happened and not been handed out.
    pub fn events(&self) -> Vec<Event> {
        let parse = |delivery: carina_testkit::github::Delivery| {
            parse_event(&delivery.event, delivery.payload.to_string().as_bytes()).unwrap()
        };
        self.github.take_events().into_iter().filter_map(parse).collect()
    }

    /// Hands over every event, and all that follow from them.
    pub fn deliver(&self) {
        self.bot.work_off(self.events());
    }

    pub fn catch_up(&self) {
        self.bot.work_off(vec![event(EventKind::BranchMoved { push: None })]);
    }

    pub fn open(&self, edits: &Edits) -> Pull {
        let pull = self.repo.open("writer", edits);
        self.deliver();
        pull
    }

    pub fn merge(&self, pull: &Pull) -> String {
        let commit = pull.merge("maintainer", MergeStyle::Squash);
        self.deliver();
        commit
    }

    /// Comments, and returns the bot's answer.
    pub fn ask(&self, pull: &Pull, by: &str, text: &str) -> String {
        let id = pull.comment(by, text);
        self.deliver();
        pull.answer_to(id)
    }

    /// Changes the settings on the default branch.
    pub fn configure(&self, settings: &str) {
        self.repo.push("main", "admin", &Edits::new().write("carina-bot.toml", settings));
        self.deliver();
    }

    /// What has been written to the cloud since this was last asked, in order.
    pub fn writes(&self) -> Vec<String> {
        self.sandbox().take_calls().unwrap().iter().filter(|call| call.is_write()).map(describe).collect()
    }

    pub fn sorted_writes(&self) -> Vec<String> {
        let mut writes = self.writes();
        writes.sort();
        writes
    }

    /// What a parameter holds in the cloud.
    pub fn value(&self, name: &str) -> Option<String> {
        let found = self.sandbox().resources().unwrap().into_iter().find(|resource| resource.identifier == name)?;
        Some(found.properties["Value"].as_str()?.to_owned())
    }

    /// Someone changes a parameter in the console.
    pub fn drift(&self, name: &str, value: &str) {
        self.sandbox().tamper(PARAMETER, name, |properties| properties["Value"] = value.into()).unwrap();
    }

    /// A clone in which each pull request is the branch `pull/N`.
    pub fn checkout(&self) -> TempDir {
        let dir = TempDir::new().unwrap();
        self.repo.full_checkout(dir.path());
        dir
    }

    /// Runs the binary on this world's cloud.
    pub fn run(&self, dir: &Path, words: &str) -> std::process::Output {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_carina-bot"));
        command.args(words.split(' ')).current_dir(dir).env("CARINA_SANDBOX", self.sandbox_dir());
        command.env("CARINA_GITHUB_URL", self.github.url()).env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("XDG_CACHE_HOME", self.folder.path()).output().unwrap()
    }
}

impl Bot {
    fn new(
        github: &FakeGitHub,
        cloud: &Cloud,
        token: Option<TokenKind>,
        policy: Option<Arc<dyn AccessControl>>,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (cache, repo) = (TempDir::new().unwrap(), repo_name());
        let (credentials, runs_as) = match token {
            Some(kind) => {
                let login = Login::new(WORKFLOW_LOGIN);
                (Credentials::Token { token: github.issue_token(kind).into(), login }, Runtime::Action)
            }
            None => {
                let app = App::new(&APP_ID.to_string(), private_key_pem().as_bytes()).unwrap();
                let installation = carina_bot::forge::InstallationId(carina_testkit::github::INSTALLATION_ID);
                (Credentials::Installation(Arc::new(app), installation), Runtime::Service)
            }
        };
        let transport = Arc::new(runtime.block_on(async { Transport::new(&github.api_url()) }).unwrap());
        let forge =
            GitHub { transport, credentials, server_url: github.url(), repo: repo.clone(), id: Default::default() };
        let policy = policy.unwrap_or_else(|| Arc::new(AmbientAccess::new(Arc::new(cloud.clone()))));
        let opening = Workflow::open(repo, cache.path(), policy, cloud.catalog().clone(), runs_as);
        let mut workflow = runtime.block_on(opening).unwrap();
        workflow.set_evaluator(evaluator());
        Self { workflow, forge, runtime, cache }
    }

    /// Stops the clock by which freezes go.
    pub fn set_time(&mut self, now: &str) {
        let now: jiff::Timestamp = now.parse().unwrap();
        self.workflow.set_clock(Box::new(move || now));
    }

    pub fn handle(&self, event: &Event) -> anyhow::Result<Handled> {
        self.run(&Job::new(event, &self.forge))
    }

    pub fn run(&self, job: &Job<'_>) -> anyhow::Result<Handled> {
        self.runtime.block_on(self.workflow.handle(job))
    }

    pub fn work_off(&self, events: Vec<Event>) {
        let mut events = VecDeque::from(events);
        while let Some(next) = events.pop_front() {
            let handled = self.handle(&next).unwrap_or_else(|error| panic!("{next:?}: {error:#}"));
            events.extend(handled.follow_ups.into_iter().map(event));
        }
    }
}

/// Policies run in the built binary, and a loop is stopped sooner than in production.
pub fn evaluator() -> Evaluator {
    Evaluator::running(env!("CARGO_BIN_EXE_carina-bot").as_ref(), Limits { seconds: 2, mebibytes: 128 })
}

fn backend(stack: &str) -> S3Config {
    let (bucket, key, region) = ("state".to_owned(), format!("{stack}.json"), Some("eu-west-1".to_owned()));
    S3Config { bucket, key, region, encryption: Default::default(), auto_create: false }
}

fn repo_name() -> RepoName {
    REPO.to_owned().try_into().unwrap()
}

pub fn event(kind: EventKind) -> Event {
    Event { repo: repo_name(), default_branch: "main".to_owned(), installation: None, kind }
}

/// `create NAME`, `update NAME` or `delete NAME`.
pub fn describe(call: &Call) -> String {
    let named = || ["Name", "LogGroupName"].iter().find_map(|key| call.document.as_ref()?.get(key)?.as_str());
    let verb = match call.action {
        Action::Create => "create",
        Action::Update => "update",
        _ => "delete",
    };
    format!("{verb} {}", call.identifier.as_deref().or_else(named).unwrap_or(&call.type_name))
}

pub trait Stacks {
    fn stack(self, name: &str, body: &str) -> Edits;
}

impl Stacks for Edits {
    fn stack(self, name: &str, body: &str) -> Edits {
        self.write(&format!("{name}/main.crn"), &source(name, body))
    }
}

pub fn stack(name: &str, body: &str) -> Edits {
    Edits::new().stack(name, body)
}

/// Adds a file with one parameter to a stack. Such changes never conflict.
pub fn added(stack: &str, name: &str) -> Edits {
    Edits::new().write(&format!("{stack}/{name}.crn"), &parameter(name, "1"))
}

/// A stack's main file. `body` starts on line 3.
pub fn source(key: &str, body: &str) -> String {
    format!("provider awscc {{ region = 'eu-west-1' }}\nbackend s3 {{ bucket = 'state'  key = '{key}.json' }}\n{body}")
}

pub fn parameter(name: &str, value: &str) -> String {
    computed(name, &format!("'{value}'"))
}

pub fn computed(name: &str, expression: &str) -> String {
    format!("let {name} = awscc.ssm.Parameter {{\n  name = '{name}'\n  type = 'String'\n  value = {expression}\n}}\n")
}

/// A type that holds data.
pub fn log_group(name: &str) -> String {
    format!("let {name} = awscc.logs.LogGroup {{ log_group_name = '{name}' }}\n")
}

/// A stack that exports `id`, which only an apply can tell, and one that reads it.
pub fn network_and_app(cidr: &str) -> Edits {
    let network = format!("let vpc = awscc.ec2.Vpc {{ cidr_block = '{cidr}' }}\nexports {{ id = vpc.vpc_id }}\n");
    let app = format!("let net = upstream_state {{ source = '../network' }}\n{}", computed("vpc", "\"in ${net.id}\""));
    stack("network", &network).stack("app", &app)
}

pub trait Conversation {
    /// The one plan comment.
    fn plan(&self) -> String;
    /// The stacks in its table and those with no changes, by name. A stack whose own files changed has no table if it
    /// is alone.
    fn planned(&self) -> Vec<String>;
    fn last_said(&self) -> String;
    fn answer_to(&self, comment: u64) -> String;
    fn plan_check(&self) -> CheckRun;
    fn conclusion(&self) -> String;
}

impl Conversation for Pull {
    fn plan(&self) -> String {
        only_comment(self, "<!-- carina-bot:plan -->")
    }

    fn planned(&self) -> Vec<String> {
        let plan = self.bot_comments().into_iter().find(|comment| comment.body.starts_with("<!-- carina-bot:plan -->"));
        let text = plan.map(|plan| plan.body).unwrap_or_default();
        let rows = text.lines().skip_while(|line| !line.starts_with("| Order | Stack")).skip(2);
        let rows = rows.take_while(|line| line.starts_with('|'));
        let mut stacks = Vec::from_iter(rows.map(|row| row.split('`').nth(1).unwrap().to_owned()));
        let unchanged = text.lines().filter(|line| line.starts_with("No changes in "));
        stacks.extend(unchanged.flat_map(|line| line.split('`').skip(1).step_by(2)).map(str::to_owned));
        stacks.sort();
        stacks
    }

    fn last_said(&self) -> String {
        self.bot_comments().pop().expect("a comment by the bot").body
    }

    fn answer_to(&self, comment: u64) -> String {
        only_comment(self, &format!("<!-- carina-bot:answer {comment} -->"))
    }

    fn plan_check(&self) -> CheckRun {
        self.check(PLAN_CHECK).expect("a plan check")
    }

    fn conclusion(&self) -> String {
        self.plan_check().conclusion.expect("a check that has ended")
    }
}

fn only_comment(pull: &Pull, marker: &str) -> String {
    let all = pull.bot_comments();
    let found: Vec<_> = all.iter().filter(|comment| comment.body.starts_with(marker)).collect();
    assert_eq!(found.len(), 1, "comments that start with {marker} among {all:#?}");
    found[0].body.clone()
}

/// The stack `app`, whose parameter `a` is `1`.
pub fn one_stack() -> World {
    World::with(&[("app", &parameter("a", "1"))])
}

pub fn set_a(value: &str) -> Edits {
    stack("app", &parameter("a", value))
}
