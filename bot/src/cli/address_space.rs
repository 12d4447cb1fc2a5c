//! Keeps the allocators within a limit on address space, such as `ulimit -v` or systemd's `LimitAS`.
//!
//! Left alone, mimalloc reserves a gibibyte at a time and glibc 64 MiB for each thread, until no thread's stack fits. Both
//! read their settings from the environment before `main` begins, so the program has to start itself again.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rlimit::{INFINITY, Resource};

const SETTINGS: [(&str, &str); 2] = [("MALLOC_ARENA_MAX", "1"), ("MIMALLOC_ARENA_RESERVE", "64MiB")];

/// It returns if there is no limit, if the settings have been made, or if the program cannot be started.
pub(super) fn restart_if_limited() {
    let lacking = Vec::from_iter(SETTINGS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    if !lacking.is_empty()
        && Resource::AS.get_soft().is_ok_and(|limit| limit != INFINITY)
        && let Ok(program) = env::current_exe()
    {
        let mut arguments = env::args_os();
        let _ = Command::new(program).arg0(arguments.next().unwrap_or_default()).args(arguments).envs(lacking).exec();
    }
}
