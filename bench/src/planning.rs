//! `validate` and `plan`.

use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use carina_sandbox::Conditions;

use crate::measure::{self, Cost, medians_in_turns, shown};
use crate::stack::Stack;
use crate::{Row, opentofu, workloads};

const ROUNDS: usize = 15;
const NO_CHANGES: i32 = 0;
const CHANGES: i32 = 2;

pub fn validate(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let stack = Stack::new(binary, "awscc.s3.Bucket {\n  bucket_name = 'example'\n}\n")?;
    let [Cost { wall, .. }] = medians_in_turns(21, [&|| measure::run(&mut stack.command("validate"), 0)])?;
    let is_met = wall <= Duration::from_millis(20);
    Ok(vec![Row { work: "`validate` on one resource", target: "20 ms", measured: shown(wall), is_met }])
}

pub fn no_change(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let stack = |size| Stack::applied(binary, &workloads::half_with_references(size));
    let (small, large, theirs) = (stack(1_000)?, stack(10_000)?, opentofu::applied(1_000)?);
    let [small, large, their_small] = medians_in_turns(
        ROUNDS,
        [&|| offline_plan(&small, NO_CHANGES), &|| offline_plan(&large, NO_CHANGES), &|| {
            opentofu::no_change_plan(&theirs)
        }],
    )?;
    let their_large = opentofu::no_change_plan(&opentofu::applied(10_000)?)?;
    let (lead, growth) = (their_small.cpu.div_duration_f64(small.cpu), large.cpu.div_duration_f64(small.cpu));
    let both = |cost: Cost| format!("{} and {} MiB", shown(cost.cpu), cost.peak_mib);
    Ok(vec![
        Row {
            work: "No-change `plan --refresh=false`, 1,000 resources, half with references",
            target: "60 times less CPU than OpenTofu",
            measured: format!("{} against {}: {lead:.0} times less", shown(small.cpu), shown(their_small.cpu)),
            is_met: lead >= 60.0,
        },
        Row {
            work: "The same at 10,000",
            target: "12 times the CPU of 1,000, and 150 MiB",
            measured: format!("{growth:.1} times: {}. OpenTofu: {}", both(large), both(their_large)),
            is_met: growth <= 12.0 && large.peak_mib <= 150,
        },
    ])
}

pub fn tagged(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let stack = Stack::applied(binary, &workloads::tagged(10_000))?;
    let [Cost { cpu, peak_mib, .. }] = medians_in_turns(3, [&|| offline_plan(&stack, NO_CHANGES)])?;
    Ok(vec![Row {
        work: "No-change `plan --refresh=false`, 10,000 log groups with two tags",
        target: "120 MiB",
        measured: format!("{peak_mib} MiB; {}", shown(cpu)),
        is_met: peak_mib <= 120,
    }])
}

pub fn growth(binary: &Path) -> anyhow::Result<Vec<Row>> {
    let all_changed = |size| {
        let stack = Stack::applied(binary, &workloads::anonymous(size, 30))?;
        std::fs::write(stack.path("main.crn"), workloads::anonymous(size, 60))?;
        let plan: serde_json::Value =
            serde_json::from_slice(&stack.command("plan --refresh=false --format json").output()?.stdout)?;
        ensure!(plan["summary"]["update"] == size, "not every resource was matched: {}", plan["summary"]);
        Ok(stack)
    };
    let chain = |size| Stack::applied(binary, &workloads::chain(size));
    let row = |work, small: Stack, large: Stack, code| {
        let [small, large] =
            medians_in_turns(ROUNDS, [&|| offline_plan(&small, code), &|| offline_plan(&large, code)])?;
        let growth = large.cpu.div_duration_f64(small.cpu);
        let measured = format!("{growth:.1} times: {} to {}", shown(small.cpu), shown(large.cpu));
        anyhow::Ok(Row { work, target: "Near linear: 15 times the CPU of 1,000", measured, is_met: growth <= 15.0 })
    };
    Ok(vec![
        row("Plan of 10,000 anonymous resources that all change", all_changed(1_000)?, all_changed(10_000)?, CHANGES)?,
        row("Plan of a chain 10,000 deep", chain(1_000)?, chain(10_000)?, NO_CHANGES)?,
    ])
}

pub fn refresh(binary: &Path) -> anyhow::Result<Vec<Row>> {
    const SIZE: u32 = 500;
    const RATE: u32 = 30;
    let stack = Stack::applied(binary, &workloads::half_with_references(SIZE as usize))?;
    stack.set_conditions(&Conditions { call_ms: 600, calls_per_second: Some(RATE), ..Conditions::default() })?;
    let wall = measure::run(&mut stack.command("plan --detailed-exitcode"), NO_CHANGES)?.wall;
    let ratio = wall.div_duration_f64(Duration::from_secs(SIZE.into()) / RATE);
    Ok(vec![Row {
        work: "Refresh of 500 resources at 600 ms a read and 30 requests a second",
        target: "1.2 times what the rate allows",
        measured: format!("{ratio:.2} times: {}", shown(wall)),
        is_met: ratio <= 1.2,
    }])
}

fn offline_plan(stack: &Stack, code: i32) -> anyhow::Result<Cost> {
    measure::run(&mut stack.command("plan --refresh=false --detailed-exitcode"), code)
}
