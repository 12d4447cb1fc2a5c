//! Keeps the states that jobs have read of their neighbours. One is used again only once a listing of its bucket has
//! shown it unchanged, so a job sees what it would have read.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use carina_core::backend::StateLocation;
use carina_core::claims::Claims;
use carina_core::state::{Edition, State};
use parking_lot::Mutex;

/// For all repositories together. A state that does not fit is read each time.
const MOST_ROWS: usize = 100_000;
static ROWS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub(crate) struct StateCache(Mutex<HashMap<StateLocation, Arc<Kept>>>);

pub(crate) struct Kept {
    pub edition: Edition,
    pub state: Arc<State>,
    pub held: Arc<Claims>,
}

impl StateCache {
    pub fn get(&self, location: &StateLocation) -> Option<Arc<Kept>> {
        self.0.lock().get(location).cloned()
    }

    /// With no `edition`, it only forgets what it had.
    pub fn put(&self, location: &StateLocation, edition: Option<Edition>, state: &Arc<State>, held: &Arc<Claims>) {
        let mut states = self.0.lock();
        states.remove(location);
        let fits = || ROWS.try_update(Relaxed, Relaxed, |all| Some(all + rows(state)).filter(|all| *all <= MOST_ROWS));
        if let Some(edition) = edition.filter(|_| fits().is_ok()) {
            states.insert(location.clone(), Arc::new(Kept { edition, state: state.clone(), held: held.clone() }));
        }
    }

    pub fn retain(&self, is_wanted: impl Fn(&StateLocation) -> bool) {
        self.0.lock().retain(|location, _| is_wanted(location));
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        ROWS.fetch_sub(rows(&self.state), Relaxed);
    }
}

fn rows(state: &State) -> usize {
    1 + state.rows.len() + state.foreign.len()
}
