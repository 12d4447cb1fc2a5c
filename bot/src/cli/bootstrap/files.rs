//! The files that `bootstrap` writes. They are those of `deploy/`, with one repository's values filled in.

use std::path::PathBuf;

use anyhow::ensure;

const ROLES: &str = include_str!("../../../../deploy/action/main.crn");
const FOUNDATION: &str = include_str!("../../../../deploy/foundation/main.crn");
const WORKFLOW: &str = include_str!("../../../../deploy/action/carina.yml");

pub const DIR: &str = "bootstrap";
pub const WORKFLOW_FILE: &str = ".github/workflows/carina.yml";
pub const SETTINGS: &str = "# An administrator applies the bot's own roles, by hand.\nexclude = [\"bootstrap\"]\n";
pub const AUDIENCE: &str = "sts.amazonaws.com";

/// Each value has been checked to hold nothing that `.crn` or YAML would read as syntax.
pub struct Installation {
    pub name: String,
    pub account: String,
    pub region: String,
    pub default_branch: String,
    pub subject: String,
    pub issuer: String,
    pub has_oidc_provider: bool,
    pub action: String,
    pub stack: String,
}

impl Installation {
    /// The name is known beforehand, so that the first stack can name it.
    pub fn bucket(&self) -> String {
        format!("{}-{}-{}", self.name, self.account, self.region)
    }

    pub fn role_name(&self, purpose: &str) -> String {
        format!("{}-{purpose}", self.name)
    }

    pub fn oidc_provider(&self) -> String {
        self.iam_arn(&format!("oidc-provider/{}", self.issuer))
    }

    fn iam_arn(&self, resource: &str) -> String {
        format!("arn:{}:iam::{}:{resource}", carina_schema::partition_of(&self.region), self.account)
    }

    /// All but the policies and the settings, by their paths from the repository's root.
    pub fn files(&self) -> anyhow::Result<Vec<(PathBuf, String)>> {
        let state_key = format!("state/{}.json", self.stack);
        Ok(vec![
            (WORKFLOW_FILE.into(), self.workflow()?),
            (format!("{DIR}/main.crn").into(), self.roles()?),
            (format!("{DIR}/foundation/main.crn").into(), FOUNDATION.to_owned()),
            (format!("{}/main.crn", self.stack).into(), self.head(&state_key)),
        ])
    }

    fn head(&self, state_key: &str) -> String {
        let (Self { account, region, .. }, bucket) = (self, self.bucket());
        format!(
            "provider awscc {{\n  region = '{region}'\n  allowed_account_ids = ['{account}']\n}}\n\n\
             backend s3 {{\n  bucket = '{bucket}'\n  key = '{state_key}'\n  region = '{region}'\n}}\n"
        )
    }

    /// Its state is in the bucket that it makes, and outside `state/`, where the bot's roles may write.
    fn roles(&self) -> anyhow::Result<String> {
        let existing = if self.has_oidc_provider { self.oidc_provider() } else { String::new() };
        let binding =
            |name: &str, old: &str, new: &str| (format!("let {name} = '{old}'"), format!("let {name} = '{new}'"));
        filled(
            ROLES,
            [
                ("provider awscc {\n  region = aws.Region.us_east_1\n}\n".to_owned(), self.head("bootstrap.json")),
                ("'../foundation'".to_owned(), "'./foundation'".to_owned()),
                binding("name", "carina-action", &self.name),
                binding("default_branch", "main", &self.default_branch),
                binding("subject", "repo:acme/infra", &self.subject),
                binding("issuer", "token.actions.githubusercontent.com", &self.issuer),
                binding("existing_provider", "", &existing),
                binding("bucket_name", "", &self.bucket()),
            ],
        )
    }

    /// The values stand in the file, so that the repository needs no variables.
    fn workflow(&self) -> anyhow::Result<String> {
        let role = |purpose| self.iam_arn(&format!("role/{}", self.role_name(purpose)));
        let (plan, apply, region) = (role("plan"), role("apply"), &self.region);
        let variables =
            format!("    env:\n      REGION: {region}\n      PLAN_ROLE: {plan}\n      APPLY_ROLE: {apply}\n");
        let body = WORKFLOW.find("name: Carina").map_or(WORKFLOW, |start| &WORKFLOW[start..]);
        let edits = [
            ("    env:\n", variables),
            ("vars.CARINA_", "env.".to_owned()),
            ("branches: [main]", format!("branches: ['{}']", self.default_branch)),
            (concat!("OWNER/carina-bot@v", env!("CARGO_PKG_VERSION")), self.action.clone()),
        ];
        filled(body, edits.map(|(old, new)| (old.to_owned(), new)))
    }
}

fn filled(template: &str, edits: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<String> {
    edits.into_iter().try_fold(template.to_owned(), |text, (old, new)| {
        ensure!(text.contains(&old), "this build's copy of deploy/ lacks {old:?}");
        Ok(text.replace(&old, &new))
    })
}
