//! What one pull request can cost, and what it leaves for others.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use carina_testkit::github::{Edits, FakeGitHub, Repo};

use crate::measure::{self, medians_in_turns, shown};
use crate::service::{Service, backend, is_checked, wait_for};
use crate::stack::Stack;
use crate::workloads::PROVIDER;
use crate::{Row, workloads};

/// A repository with one stack, `app`, and a service for it.
pub struct Scene {
    pub service: Service,
    pub repo: Repo,
    pub github: FakeGitHub,
    /// The service runs in its folder.
    _stack: Stack,
}

impl Scene {
    pub fn new(binary: &Path, files: Edits, variables: &[(&str, &str)]) -> anyhow::Result<Self> {
        let (github, kept) = (FakeGitHub::start(), backend(0) + &workloads::chain(1));
        let repo = github.create_repo("acme/infra", &files.write("app/main.crn", &format!("{PROVIDER}{kept}")));
        let stack = Stack::applied(binary, &kept)?;
        Ok(Self { service: Service::start_with(&stack, &github, variables)?, repo, github, _stack: stack })
    }

    pub fn send(&self) {
        self.github.take_events().iter().for_each(|delivery| _ = delivery.send(&self.service.address));
    }

    /// Waits until the service has used next to no CPU for half a second, and says when that began.
    pub fn wait_until_quiet(&self) -> anyhow::Result<Instant> {
        loop {
            let (before, began) = (self.service.cpu()?, Instant::now());
            std::thread::sleep(Duration::from_millis(500));
            if self.service.cpu()? - before <= Duration::from_millis(10) {
                return Ok(began);
            }
        }
    }

    fn wait_until_busy(&self) -> anyhow::Result<()> {
        let enough = self.service.cpu()? + Duration::from_secs(1);
        wait_for("the work", || self.service.cpu().is_ok_and(|cpu| cpu > enough))
    }
}

/// Each kind of growth, far past the limit, on a service of its own.
pub fn fork(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let doubled = |first: &str, times: usize, twice: &dyn Fn(String) -> String| {
        (1..=times).fold(format!("let v0 = {first}\n"), |text, n| {
            text + &format!("let v{n} = {}\n", twice(format!("v{}", n - 1)))
        })
    };
    let many = |count: usize, body: &str| format!("let all = for i in range(0, {count}) {{ {body} }}\n");
    let group = |value: &str| format!("awscc.ec2.SecurityGroup {{ group_description = {value} }}");
    let bodies = [
        many(9000, &group("'x'")),
        many(9000, &group("secret('x')")),
        doubled("'x'", 20, &|v| format!("\"${{{v}}}${{{v}}}\"")) + &many(5, &group("v20")),
        doubled("1", 12, &|v| format!("{{ a = {v}  b = {v} }}"))
            + &many(5, "awscc.events.Rule { event_pattern = v12 }"),
        format!("let a = [{}]", "1,".repeat(100_000)),
    ];
    let (mut peak_mib, mut cpu) = (0, Duration::ZERO);
    for body in bodies {
        let scene = Scene::new(binary, Edits::new(), &[])?;
        let stacks =
            (0..100).fold(Edits::new(), |all, n| all.write(&format!("{n}/main.crn"), &format!("{PROVIDER}{body}")));
        let pull = scene.repo.open_from_fork("stranger", &stacks);
        scene.send();
        wait_for("the check", || is_checked(&pull))?;
        ensure!(pull.bot_comments()[0].body.contains("too large to preview"), "it was not refused: {body:.200}");
        (peak_mib, cpu) = (peak_mib.max(scene.service.memory_mib("VmHWM:")?), cpu.max(scene.service.cpu()?));
    }
    let refused = Row {
        work: "A fork's pull request of 100 huge stacks: the worst of five kinds",
        target: "A quick refusal; 512 MiB",
        measured: format!("Refused after {} of CPU; {peak_mib} MiB", shown(cpu)),
        is_met: peak_mib <= 512 && cpu <= Duration::from_secs(5),
    };
    Ok(vec![refused, policies(binary)?])
}

/// These cost little to evaluate, and much to check and to show. In the second kind each action is a finding.
fn policies(binary: &Path) -> anyhow::Result<Row> {
    let (mut endings, mut is_met) = (Vec::new(), true);
    for action in [|n: usize| format!("s3:Get{n}"), |n: usize| format!("s{n}:*")] {
        let scene = Scene::new(binary, Edits::new(), &[])?;
        let files = Edits::new().write("app/policies.crn", &workloads::policies(100, action));
        let pull = scene.repo.open_from_fork("stranger", &files);
        scene.send();
        wait_for("the check", || is_checked(&pull))?;
        let comment = &pull.bot_comments()[0].body;
        let is_refused = comment.contains("too large to preview");
        ensure!(is_refused || comment.contains("100 to add"), "it was not previewed: {comment:.500}");
        let (peak_mib, cpu) = (scene.service.memory_mib("VmHWM:")?, scene.service.cpu()?);
        let ending = if is_refused { "refused" } else { "previewed" };
        endings.push(format!("{ending} in {} of CPU and {peak_mib} MiB", shown(cpu)));
        is_met &= peak_mib <= 512 && cpu <= Duration::from_secs(5);
    }
    Ok(Row {
        work: "A fork's 100 IAM policies of 2,000 actions each: plain actions; wildcards",
        target: "An answer within 5 s of CPU; 512 MiB",
        measured: format!("First {}", endings.join("; then ")),
        is_met,
    })
}

pub fn heavy_plans(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let scene = Scene::new(binary, Edits::new(), &[])?;
    let asking = scene.repo.open("writer", &Edits::new().write("README", "More."));
    scene.send();
    wait_for("the check", || is_checked(&asking))?;
    let secrets = "let all = for i in range(0, 2000) { awscc.ssm.Parameter { type = string  value = secret('x') } }";
    let heavy = [(); 4].map(|()| scene.repo.open("writer", &Edits::new().write("app/secrets.crn", secrets)));
    scene.send();
    scene.wait_until_busy()?;

    let mut times = Vec::new();
    for answers in 1..=9 {
        asking.comment("writer", "/carina help");
        let started = Instant::now();
        scene.send();
        wait_for("the answer", || asking.bot_comments().len() == answers)?;
        times.push(started.elapsed());
    }
    ensure!(!heavy.iter().any(is_checked), "a plan ended before the answers");
    heavy.iter().for_each(|pull| pull.close());
    let closed = Instant::now();
    scene.send();
    wait_for("the plans to stop", || heavy.iter().all(is_checked))?;
    let (answered, stopped) = (measure::percentile(50, times), scene.wait_until_quiet()? - closed);
    Ok(vec![
        Row {
            work: "`/carina help` behind four plans of 2,000 secrets",
            target: "200 ms at the median",
            measured: shown(answered),
            is_met: answered <= Duration::from_millis(200),
        },
        Row {
            work: "From closing those four until the service is idle",
            target: "1 s",
            measured: shown(stopped),
            is_met: stopped <= Duration::from_secs(1),
        },
    ])
}

pub fn previews(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let loops = |n| {
        format!(
            "let l{n} = for c in v.cidr_block_associations {{\n  \
             awscc.ssm.Parameter {{ name = \"/p{n}/${{c}}\"  type = string  value = 'x' }}\n}}\n"
        )
    };
    let named = |n| {
        format!(
            "let p{n} = awscc.ssm.Parameter {{ name = '/{n}/password'  type = string  value = 'value-number-{n}' }}\n"
        )
    };
    let row = |work, size: usize, line: &dyn Fn(usize) -> String| {
        let github = FakeGitHub::start();
        let base = format!("{PROVIDER}let v = awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16' }}\n");
        let repo = github.create_repo("acme/infra", &Edits::new().write("app/main.crn", &base));
        for count in [size / 10, size] {
            repo.open("writer", &Edits::new().write("app/more.crn", &(0..count).map(line).collect::<String>()));
        }
        let (stack, clone) = (Stack::new(binary, "")?, tempfile::tempdir()?);
        repo.full_checkout(clone.path());
        let review = |pull: u8| {
            measure::run(
                stack.command(&format!("review --offline --base main --head pull/{pull}")).current_dir(&clone),
                0,
            )
        };
        let [small, large] = medians_in_turns(3, [&|| review(1), &|| review(2)])?;
        let growth = large.cpu.div_duration_f64(small.cpu);
        let measured = format!("{growth:.1} times: {} to {}", shown(small.cpu), shown(large.cpu));
        anyhow::Ok(Row { work, target: "Near linear: 15 times the CPU of a tenth", measured, is_met: growth <= 15.0 })
    };
    Ok(vec![
        row("Preview of 4,000 loops of unknown size", 4000, &loops)?,
        row("Preview of 10,000 values named like passwords", 10_000, &named)?,
    ])
}
