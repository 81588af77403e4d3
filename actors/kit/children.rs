//! A supervisor's permanent children, and the one policy by which they are restarted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use ractor::{Actor, ActorCell, SpawnErr, SupervisionEvent};

use super::child;
use super::exit::{Exit, Fatal};
use crate::model::time::{Time, back_off};

/// A child that fails more often than this within [`WINDOW`] is given up.
const RESTARTS: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
const FIRST_WAIT: Duration = Duration::from_millis(10);
/// How long a child has to stop before it is killed.
const STOP_DEADLINE: Duration = Duration::from_secs(10);

type Started = Result<ActorCell, SpawnErr>;

/// How to start a child, as often as needed.
#[derive(Clone)]
pub struct Recipe {
    name: &'static str,
    start: Arc<dyn Fn(ActorCell) -> BoxFuture<'static, Started> + Send + Sync>,
}

pub struct Children {
    supervisor: ActorCell,
    /// In the order of starting.
    recipes: Vec<Recipe>,
    running: HashMap<&'static str, ActorCell>,
    failures: Vec<(&'static str, Time)>,
}

/// A child that is not running, and should be.
pub struct Loss {
    pub name: &'static str,
    pub exit: Exit,
}

impl Recipe {
    pub fn of<A: Actor<Arguments = ()> + Clone>(name: &'static str, actor: A) -> Self {
        Self::new(name, move |supervisor| {
            let actor = actor.clone();
            async move { Ok(child::spawn(actor, (), supervisor).await?.get_cell()) }
        })
    }

    /// For an actor that is started in a way of its own. `start` is given the supervisor.
    pub fn new<F: Future<Output = Started> + Send + 'static>(
        name: &'static str,
        start: impl Fn(ActorCell) -> F + Send + Sync + 'static,
    ) -> Self {
        let start = Arc::new(move |supervisor| start(supervisor).boxed());
        Self { name, start }
    }
}

impl Children {
    pub fn of(supervisor: ActorCell) -> Self {
        Self {
            supervisor,
            recipes: Vec::new(),
            running: HashMap::new(),
            failures: Vec::new(),
        }
    }

    /// Starts these children, in order, and keeps them running from now on.
    pub async fn add(&mut self, recipes: Vec<Recipe>) -> Result<(), Loss> {
        self.recipes.extend(recipes);
        self.start_missing().await
    }

    pub async fn start_missing(&mut self) -> Result<(), Loss> {
        for Recipe { name, start } in &self.recipes {
            if self.running.contains_key(name) {
                continue;
            }
            match start(self.supervisor.clone()).await {
                Ok(child) => self.running.insert(name, child),
                Err(error) => {
                    return Err(Loss {
                        name,
                        exit: Exit::Failed(error.to_string()),
                    });
                }
            };
        }
        Ok(())
    }

    /// The loss that an event reports. The end of a child that was stopped or killed from here is none.
    pub fn loss(&mut self, event: SupervisionEvent) -> Option<Loss> {
        let id = event.actor_id()?;
        let exit = Exit::of(event)?;
        let (name, _) = self.running.extract_if(|_, child| child.get_id() == id).next()?;
        Some(Loss { name, exit })
    }

    /// When to call [`Self::start_missing`] after a loss, or why not to.
    pub fn restart_time(&mut self, loss: &Loss) -> Result<Time, Fatal> {
        let now = Time::now();
        self.failures.retain(|(_, at)| *at + WINDOW > now);
        self.failures.push((loss.name, now));
        let failures = self
            .failures
            .iter()
            .filter(|(name, _)| *name == loss.name)
            .count();
        let wait = wait_before_restart(loss, failures)?;
        tracing::error!("the {} failed, and will restart: {}", loss.name, loss.exit);
        Ok(now + wait)
    }

    /// Stops these children for good, each after the one before it has ended.
    pub async fn stop(&mut self, names: &[&'static str]) {
        self.recipes.retain(|recipe| !names.contains(&recipe.name));
        for name in names {
            let Some(child) = self.running.remove(name) else {
                continue;
            };
            child.stop(None);
            if child.wait(Some(STOP_DEADLINE)).await.is_err() {
                tracing::warn!("the {name} did not stop in time");
                child.kill();
            }
        }
    }

    /// Kills every child but those named. [`Self::start_missing`] starts them again.
    pub fn kill_all_but(&mut self, spared: &[&str]) {
        for (_, child) in self.running.extract_if(|name, _| !spared.contains(name)) {
            child.kill();
        }
    }

    #[cfg(feature = "crash-requests")]
    pub fn get(&self, name: &str) -> Option<ActorCell> {
        self.running.get(name).cloned()
    }
}

/// The restart policy. `failures` counts the child's recent ones, this one included.
fn wait_before_restart(loss: &Loss, failures: usize) -> Result<Duration, Fatal> {
    match &loss.exit {
        Exit::Fatal(fatal) => Err(fatal.clone()),
        exit if failures > RESTARTS => Err(Fatal::KeepsFailing {
            actor: loss.name,
            why: exit.to_string(),
        }),
        // A permanent child has no reason to finish or stop by itself, so that is a failure too.
        Exit::Finished | Exit::Stopped | Exit::Failed(_) => Ok(back_off(FIRST_WAIT, failures as u32)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_restarts_ever_later_until_that_cannot_help() {
        let given_up = Fatal::KeepsFailing {
            actor: "outbox",
            why: "it panicked".into(),
        };
        for (exit, failures, decision) in [
            (Exit::Failed("it panicked".into()), 1, Ok(FIRST_WAIT)),
            (Exit::Stopped, 3, Ok(FIRST_WAIT * 4)),
            (Exit::Failed("it panicked".into()), RESTARTS + 1, Err(given_up)),
            (Exit::Fatal(Fatal::LeaseLost), 1, Err(Fatal::LeaseLost)),
        ] {
            let loss = Loss { name: "outbox", exit };
            assert_eq!(wait_before_restart(&loss, failures), decision);
        }
    }
}
