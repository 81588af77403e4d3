//! The latest read of each item that has a running turn. It lets a write be recorded while GitHub cannot be read.

use std::sync::Arc;

use quick_cache::sync::Cache;

use crate::model::ids::{GroupId, ItemNumber};
use crate::model::snapshot::Snapshot;

#[derive(Clone)]
pub struct TurnSnapshots(Arc<Cache<GroupId, Arc<Snapshot>>>);

impl TurnSnapshots {
    pub fn new(concurrent_turns: u32) -> Self {
        Self(Arc::new(Cache::new(64 + 8 * concurrent_turns as usize)))
    }

    pub fn turn_started(&self, group: GroupId, snapshot: Arc<Snapshot>) {
        self.0.insert(group, snapshot);
    }

    pub fn turn_ended(&self, group: GroupId) {
        self.0.remove(&group);
    }

    /// A steer may tell a running turn of anything in a later read, so that read replaces the one it began with.
    pub fn item_read(&self, item: ItemNumber, snapshot: &Arc<Snapshot>) {
        for group in [GroupId::main(item), GroupId::reviewer(item)] {
            // Replacing fails if the group has no running turn, as it should.
            self.0.replace(group, snapshot.clone(), false).ok();
        }
    }

    pub fn get(&self, group: GroupId) -> Option<Arc<Snapshot>> {
        self.0.get(&group)
    }
}
