//! Failures that pass are waited out, each for a bounded time. The clock is the model's.

use std::time::Duration;

use carina_core::apply::{ApplyOptions, Delay, Event, Status};
use carina_core::plan::{Goal, ReplaceRequest};
use carina_core::provider::{ErrorKind, Request};
use tokio::time::Instant;

use crate::model::{Quirks, load, simulate};
use crate::stack::{NOTHING, Stack};

const LOGS: &str = "let logs = awscc.logs.LogGroup { log_group_name = 'logs' }";
const ROLE_AND_USER: &str = "let role = awscc.iam.Role { assume_role_policy_document = '{}' }
    let first = awscc.ssm.Parameter { name = 'first'  type = string  value = role.arn }
    let logs = awscc.logs.LogGroup { log_group_name = 'logs'  tags = { Uses = first.name } }";

struct Waited {
    status: Status,
    seconds: u64,
    delays: Vec<Delay>,
}

async fn run(stack: &Stack, goal: Goal) -> Waited {
    let (events, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let mut options = ApplyOptions { events: Some(events), ..ApplyOptions::new("tester") };
    options.plan.goal = goal;
    let started = Instant::now();
    let status = stack.world.apply_with(&load(&stack.source), &options).await.unwrap().status;
    let all = std::iter::from_fn(|| heard.try_recv().ok());
    let delays =
        all.filter_map(|event| if let Event::Delayed(_, delay) = event { Some(delay) } else { None }).collect();
    Waited { status, seconds: started.elapsed().as_secs(), delays }
}

fn refusing_logs_for(seconds: u64, kind: ErrorKind) -> Quirks {
    let until = Instant::now() + Duration::from_secs(seconds);
    Quirks::refusing(move |_, ty, _| (ty.name.path() == "logs.LogGroup" && Instant::now() < until).then_some(kind))
}

#[test]
fn each_passing_failure_is_waited_out_and_named_once_and_no_wait_is_endless() {
    for (kind, delay, passes, bound) in [
        (ErrorKind::AccessNotReady, Delay::Access, 100, 120),
        (ErrorKind::NameNotFree, Delay::Name, 300, 600),
        (ErrorKind::Busy, Delay::Busy, 200, 300),
    ] {
        simulate(0, async {
            let waited = run(&Stack::new(refusing_logs_for(passes, kind), LOGS), Goal::Converge).await;
            assert_eq!((waited.status, waited.delays), (Status::Applied, vec![delay]));
            let waited = run(&Stack::new(refusing_logs_for(100_000, kind), LOGS), Goal::Converge).await;
            assert_eq!(waited.status, Status::Failed);
            assert!((bound..bound + 20).contains(&waited.seconds), "{kind:?}: {} s", waited.seconds);
        });
    }
}

#[test]
fn a_refusal_in_other_words_is_waited_out_only_after_a_change_of_access_that_it_depends_on() {
    for (source, kind, status) in [
        (ROLE_AND_USER, ErrorKind::Rejected, Status::Applied),
        (ROLE_AND_USER, ErrorKind::AccessDenied, Status::Applied),
        (ROLE_AND_USER, ErrorKind::OverQuota, Status::Failed),
        (&ROLE_AND_USER.replace("first.name", "'nothing'"), ErrorKind::Rejected, Status::Failed),
    ] {
        simulate(0, async {
            let waited = run(&Stack::new(refusing_logs_for(30, kind), source), Goal::Converge).await;
            assert_eq!((waited.status, waited.delays.is_empty()), (status, status == Status::Failed), "{kind:?}");
        });
    }
}

#[test]
fn a_delete_waits_as_long_as_another_is_running_and_otherwise_a_minute() {
    let source = format!(
        "{LOGS}\n{}\nlet slow = awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16' }}",
        LOGS.replace("logs'", "b'").replace("let logs", "let b")
    );
    simulate(0, async {
        let stack = Stack::applied(Quirks::default(), &source).await;
        let durations = vec![("ec2.Vpc", Duration::from_secs(1800))];
        stack.world.get().cloud.quirks = Quirks { durations, ..refusing_logs_for(1830, ErrorKind::InUse) };
        let waited = run(&stack, Goal::Destroy).await;
        assert_eq!((waited.status, waited.delays), (Status::Applied, vec![Delay::InUse; 2]));

        // Two that are stuck do not keep each other waiting.
        let stack = Stack::applied(Quirks::default(), &source).await;
        stack.world.get().cloud.quirks = refusing_logs_for(100_000, ErrorKind::InUse);
        let waited = run(&stack, Goal::Destroy).await;
        assert_eq!(waited.status, Status::Failed);
        assert!((60..90).contains(&waited.seconds), "{} s", waited.seconds);
    });
}

#[test]
fn a_certificate_is_waited_for_much_longer_since_acm_hears_late_that_it_is_free() {
    simulate(0, async {
        let stack =
            Stack::applied(Quirks::default(), "awscc.certificatemanager.Certificate { domain_name = 'a.example.com' }")
                .await;
        let freed = Instant::now() + Duration::from_secs(600);
        stack.world.get().cloud.quirks =
            Quirks::refusing(move |_, _, _| (Instant::now() < freed).then_some(ErrorKind::InUse));
        let waited = run(&stack, Goal::Destroy).await;
        assert_eq!((waited.status, waited.delays), (Status::Applied, vec![Delay::InUse]));
    });
}

#[test]
fn what_was_created_and_never_found_is_not_created_again_unless_that_is_asked_for() {
    simulate(0, async {
        let stack = Stack::new(Quirks { hidden_for: Duration::MAX, ..Quirks::default() }, LOGS);
        stack.apply_in_part().await;
        for _ in 0..2 {
            assert_eq!(stack.changes().await, NOTHING);
            assert!(stack.plan().await.warnings[0].message.contains("AWS does not show it"));
            stack.apply().await;
        }
        stack.world.get().cloud.quirks = Quirks::default();
        stack.world.get().cloud.objects.clear();
        let mut options = ApplyOptions::new("tester");
        options.plan.replace = vec![ReplaceRequest::new("logs")];
        assert_eq!(stack.world.apply_with(&load(LOGS), &options).await.unwrap().status, Status::Applied);
        let creates = stack.world.get().cloud.requests().filter(|one| matches!(one, Request::Create { .. })).count();
        assert_eq!(creates, 2);

        // Once it has been seen, "not found" means deleted.
        stack.world.get().cloud.objects.clear();
        assert_eq!(stack.changes().await, ["create logs:"]);
    });
}

#[test]
fn a_first_read_that_comes_late_still_teaches_the_spelling() {
    simulate(0, async {
        let fold = Quirks::respelling(|_, read| read.extend([("log_group_name".into(), "LOGS".into())]));
        let stack = Stack::new(Quirks { hidden_for: Duration::from_secs(60), ..fold }, LOGS);
        stack.apply_in_part().await;
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert!(stack.converge().await.results.is_empty());
        assert!(!stack.state().contains("unread"));
    });
}

#[test]
fn a_refused_create_that_left_an_object_is_not_repeated_though_it_is_slow_to_show() {
    simulate(0, async {
        let quirks = Quirks {
            failure_after_create: Some(ErrorKind::AccessNotReady),
            hidden_for: Duration::from_secs(1),
            ..Quirks::default()
        };
        let stack = Stack::new(quirks, "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }");
        stack.apply_in_part().await;
        assert_eq!(stack.world.get().cloud.objects.len(), 1);
        assert_eq!(stack.changes().await, NOTHING);
    });
}
