//! What a policy sees as `input`. Policies rely on this shape, so it only ever grows.

use carina_core::plan::{JsonChange, Plan};
use carina_core::provider::AccountId;
use serde::Serialize;

use crate::cost::{Cost, JsonCost};
use crate::forge::{Login, PullNumber, RepoName};
use crate::masking::Masked;
use crate::repo::StackPath;

/// One stack's plan, with what a policy may know about it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub repo: &'a RepoName,
    pub stack: &'a StackPath,
    /// As the engine made it.
    pub plan: &'a Plan,
    pub cost: Option<&'a Cost>,
    /// `None` for a direct push, a merge queue's commit and the command line.
    pub pull_request: Option<&'a PullFacts>,
}

/// Only what is the same at the review and at the apply.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PullFacts {
    pub number: PullNumber,
    pub author: Login,
}

#[derive(Serialize)]
pub(super) struct Input<'a> {
    changes: Vec<InputChange<'a>>,
    stack: InputStack<'a>,
    cost: Option<JsonCost<'a>>,
    pull_request: Option<&'a PullFacts>,
    repository: &'a RepoName,
}

#[derive(Serialize)]
struct InputChange<'a> {
    #[serde(flatten)]
    change: JsonChange<'a>,
    account: Option<&'a AccountId>,
    region: &'a str,
    /// The loop of unknown size for whose instances this stands.
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    owner: Option<&'a str>,
}

#[derive(Serialize)]
struct InputStack<'a> {
    path: &'a StackPath,
    state: String,
}

impl<'a> Subject<'a> {
    /// The plan with what is named like a secret masked, and its copies, which a message could spell otherwise. A range or
    /// an ARN stays, or a password of `0.0.0.0/0` would hide an open port. So what is made of it must be redacted.
    pub(super) fn masked_plan(&self) -> (Plan, Masked) {
        let mut plan = self.plan.clone();
        let masked = Masked::by_name(&mut plan);
        masked.without_addresses().hide_copies(&mut plan);
        (plan, masked)
    }

    pub(super) fn input<'p>(&self, masked: &'p Plan) -> Input<'p>
    where
        'a: 'p,
    {
        let changes = masked.changes.iter().map(|change| InputChange {
            change: JsonChange::marking_unknowns(change),
            account: change.target.account.as_ref(),
            region: &change.target.region,
            owner: change.placeholder_for_loop.as_deref(),
        });
        Input {
            changes: changes.collect(),
            stack: InputStack { path: self.stack, state: masked.location.to_string() },
            cost: self.cost.map(JsonCost::from),
            pull_request: self.pull_request,
            repository: self.repo,
        }
    }

    /// The input as a person may see it: `plan` must be masked already.
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(&self.input(self.plan))
    }
}
