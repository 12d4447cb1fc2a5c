//! Version 1 of the records that are only shown. See [`crate::stored`] for how to change one.

use std::collections::BTreeMap;

use carina_core::plan;
use jiff::Timestamp;

use super::format::Task;
use crate::forge::IssueNumber;
use crate::records;
use crate::repo::{ObjectId, StackPath};
use crate::stored::plan::{Address, Plan, StateLocation, StateStamp, Value};
use crate::stored::{Storable, stored_form};

stored_form! { struct StackList for records::StackList { stacks: Vec<ListedStack>, unusable: Vec<UnusableStack>, } }

stored_form! { struct UnusableStack for records::UnusableStack { path: StackPath, problem: String, } }

stored_form! { struct Removals for records::Removals { stacks: Vec<ListedStack>, } }

stored_form! {
    struct ListedStack for records::ListedStack { path: StackPath, location: StateLocation, region: Option<String>, reads: Vec<StackPath>, }
}

stored_form! {
    struct Inventory for records::Inventory {
        state: Option<StateStamp>,
        resources: Vec<InventoryItem>,
        exports: BTreeMap<String, Value>,
    }
}

stored_form! {
    struct InventoryItem for records::InventoryItem {
        address: Address,
        identifier: Option<String>,
        labels: Vec<String>,
    }
}

stored_form! {
    struct DriftNote for records::DriftNote {
        issue: Option<IssueNumber>,
        since: Timestamp,
        resources: Vec<Address>,
        outlasts_apply: bool,
        is_plan_only: bool,
    }
}

stored_form! {
    struct ProgressNote for records::ProgressNote {
        started_at: Timestamp,
        updated_at: Timestamp,
        tasks: Option<usize>,
        finished: usize,
        running: Vec<RunningTask>,
    }
}

stored_form! { struct RunningTask for records::RunningTask { task: Task, delay: Option<String>, } }

stored_form! {
    struct FullPlan for records::FullPlan {
        at: Timestamp,
        head: ObjectId,
        title: String,
        overview: String,
        stacks: Vec<FullStackPlan>,
    }
}

stored_form! {
    struct FullStackPlan for records::FullStackPlan {
        path: StackPath,
        remarks: String,
        plan: Option<Plan>,
        causes: Vec<Option<Cause>>,
    }
}

stored_form! { enum Cause for plan::Cause { PullRequest, Base, Drift, } }
