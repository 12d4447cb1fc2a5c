//! Failures that a test switches on.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone)]
pub enum Effect {
    /// The request is served. A fault that is injected after this one then strikes a later request.
    None,
    /// The request is refused with this status and has no effect.
    Status(u16),
    /// The request takes effect, and its sender gets a 502.
    LoseResponse,
    /// 403 with the hourly quota used up until a second from now.
    PrimaryRateLimit,
    /// 403 with `retry-after: 1`.
    SecondaryRateLimit,
    /// Made by [`super::FakeGitHub::pause`].
    Wait(Arc<Waiter>),
}

pub(super) struct Fault {
    method: String,
    path: String,
    times: usize,
    effect: Effect,
}

impl Fault {
    pub fn new(method: &str, path: &str, times: usize, effect: Effect) -> Self {
        Self { method: method.to_owned(), path: path.to_owned(), times, effect }
    }
}

pub(super) fn next_effect(faults: &mut [Fault], method: &str, path: &str) -> Option<Effect> {
    let fault = faults
        .iter_mut()
        .find(|fault| fault.times > 0 && method.starts_with(&fault.method) && path.contains(&fault.path))?;
    fault.times -= 1;
    Some(fault.effect.clone())
}

/// Holds one request, so that a test can act at an exact point of the bot's work.
pub struct Gate {
    reached: Receiver<()>,
    _release: Sender<()>,
}

pub struct Waiter {
    reached: Sender<()>,
    released: Mutex<Receiver<()>>,
}

impl Gate {
    pub(super) fn new() -> (Self, Effect) {
        let (tell_reached, reached) = channel();
        let (release, released) = channel();
        let waiter = Waiter { reached: tell_reached, released: Mutex::new(released) };
        (Self { reached, _release: release }, Effect::Wait(Arc::new(waiter)))
    }

    pub fn wait_until_reached(&self) {
        self.reached.recv_timeout(Duration::from_secs(120)).expect("the request to arrive");
    }
}

impl Waiter {
    pub(super) fn wait(&self) {
        if self.reached.send(()).is_ok() {
            // Nothing is ever sent: this returns when the gate is dropped.
            let _ = self.released.lock().expect("one waiter").recv();
        }
    }
}
