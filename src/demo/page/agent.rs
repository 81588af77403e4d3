//! What Braid says of the items on a page. GitHub would show none of this, so it comes from `braid status`.

use std::collections::HashMap;

use crate::config::Config;
use crate::demo::daemon;
use crate::events::text_name;
use crate::group::GroupState;
use crate::model::ids::ItemNumber;
use crate::model::part::Part;
use crate::status;

#[derive(Default)]
pub(super) struct Agents(HashMap<ItemNumber, status::Item>);

impl Agents {
    /// The page is shown without these while Braid does not answer.
    pub async fn ask(braid: Option<&Config>, items: Vec<ItemNumber>) -> Self {
        let mut agents = Self::default();
        let Some(config) = braid else { return agents };
        for item in items {
            match daemon::item_report(config, item).await {
                Ok(report) => drop(agents.0.insert(item, report)),
                Err(error) => tracing::debug!(%error, "the demo's page cannot ask Braid"),
            }
        }
        agents
    }

    pub fn activity(&self, item: ItemNumber) -> Option<&'static str> {
        match self.0.get(&item)?.group.state {
            GroupState::Debouncing => Some("The agent will start in a moment."),
            GroupState::Materializing | GroupState::Running => Some("The agent is working."),
            GroupState::ResetPending => Some("The agent is starting over, without what was taken back."),
            _ => None,
        }
    }

    /// Why the mention in this text started nothing, if there is one and it did not.
    pub fn why_ignored(&self, item: ItemNumber, text: Part) -> Option<&str> {
        let mention = format!("mention in {} ", text_name(item, text));
        let events = &self.0.get(&item)?.events;
        let latest = events
            .iter()
            .rfind(|event| event.reference.starts_with(&mention))?;
        latest.outcome.strip_prefix("no turn: ")
    }
}
