//! Names the repository in each line of the log, where an instance has several.
//!
//! A span would do it, but one that lasts as long as a repository is served would swallow every trace.

use std::sync::Arc;

tokio::task_local! {
    static LABEL: LogLabel;
}

/// Actors and their tasks take on the label of whoever starts them.
#[derive(Clone, Default)]
pub struct LogLabel(Option<Arc<str>>);

impl LogLabel {
    pub fn new(repository: &str) -> Self {
        Self(Some(repository.into()))
    }

    pub fn current() -> Self {
        LABEL.try_get().unwrap_or_default()
    }

    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        LABEL.scope(self.clone(), work)
    }

    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        LABEL.sync_scope(self.clone(), work)
    }

    pub(super) fn repository(&self) -> Option<&str> {
        self.0.as_deref()
    }
}
