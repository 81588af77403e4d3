//! What a repository's transactions need to know of the other repositories, with which it shares limits.
//!
//! Each database is the lasting record of its own part. These are copies in memory, made again at every start.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use crate::config::Storage;
use crate::model::time::Time;
use crate::queue::Load;

#[derive(Clone, Default)]
pub struct Neighbours {
    /// Their turns together. Slots keeps it current.
    load: Arc<ArcSwap<Load>>,
    pub(super) sendings: Sendings,
}

/// The past hour's writes of all repositories that use one installation or token.
#[derive(Clone, Default)]
pub struct Sendings {
    pub(super) all: Tally,
    /// Those that only tell of progress.
    pub(super) progress: Tally,
}

#[derive(Clone, Default)]
pub(super) struct Tally(watch::Sender<BTreeMap<Storage, Vec<Time>>>);

impl Neighbours {
    pub fn new(sendings: Sendings) -> Self {
        Self {
            load: Arc::default(),
            sendings,
        }
    }

    pub fn set_load(&self, load: Load) {
        self.load.store(Arc::new(load));
    }

    pub(super) fn load(&self) -> Arc<Load> {
        self.load.load_full()
    }
}

impl Tally {
    /// Replaces one repository's sendings with `own`, and shows everyone's to `decide`, newest first. That may add a
    /// sending to its second argument. No other repository decides meanwhile, so two cannot take the same place.
    pub(super) fn decide<T: Default>(
        &self,
        storage: &Storage,
        own: Vec<Time>,
        decide: impl FnOnce(Vec<Time>, &mut Vec<Time>) -> T,
    ) -> T {
        let mut decision = T::default();
        self.0.send_modify(|all| {
            all.insert(storage.clone(), own);
            let mut together: Vec<Time> = all.values().flatten().copied().collect();
            together.sort_unstable_by(|a, b| b.cmp(a));
            decision = decide(together, all.entry(storage.clone()).or_default());
        });
        decision
    }
}
