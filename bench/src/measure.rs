//! What one run of a program costs.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use wait4::Wait4;

#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: Duration,
    /// User and system time.
    pub cpu: Duration,
    pub peak_mib: u64,
}

/// Any other exit code is an error, since a run that fails early would look fast.
pub fn run(command: &mut Command, code: i32) -> anyhow::Result<Cost> {
    let mut log = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?);
    let started = Instant::now();
    let ended = command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?.wait4()?;
    let wall = started.elapsed();
    let mut said = String::new();
    log.rewind()?;
    log.take(4000).read_to_string(&mut said)?;
    ensure!(ended.status.code() == Some(code), "{:?} ended with {}:\n{said}", command.get_args(), ended.status);
    Ok(Cost { wall, cpu: ended.rusage.utime + ended.rusage.stime, peak_mib: ended.rusage.maxrss >> 20 })
}

/// The median of each job, which take turns so that a slow spell of the machine falls on them all.
pub fn medians_in_turns<const JOBS: usize>(
    rounds: usize,
    jobs: [&dyn Fn() -> anyhow::Result<Cost>; JOBS],
) -> anyhow::Result<[Cost; JOBS]> {
    let mut costs = jobs.map(|_| Vec::new());
    for _ in 0..rounds {
        for (job, costs) in jobs.iter().zip(&mut costs) {
            costs.push(job()?);
        }
    }
    Ok(costs.map(|costs| median(&costs)))
}

fn median(costs: &[Cost]) -> Cost {
    Cost {
        wall: percentile(50, costs.iter().map(|cost| cost.wall)),
        cpu: percentile(50, costs.iter().map(|cost| cost.cpu)),
        peak_mib: percentile(50, costs.iter().map(|cost| cost.peak_mib)),
    }
}

pub fn percentile<T: Ord>(percent: usize, values: impl IntoIterator<Item = T>) -> T {
    let mut values = Vec::from_iter(values);
    values.sort();
    values.swap_remove(values.len() * percent / 100)
}

pub fn shown(time: Duration) -> String {
    if time.as_secs() == 0 {
        format!("{:.0} ms", time.as_secs_f64() * 1e3)
    } else {
        format!("{time:.1?}").replace('s', " s")
    }
}
