//! A model may give its answer as its last message, which nobody sees. It is told so once, within the same turn.

use super::input::Outgoing;
use super::{Message, State};
use crate::actors::kit::Handled;
use crate::actors::repository::producer::Freshness;
use crate::agent_session::{TurnEnd, TurnInput};
use crate::group::prompts::REMINDER;
use crate::model::ids::ItemKind;
use crate::store;

impl State {
    pub(super) async fn agent_completed(&mut self) -> Handled {
        let Some(turn) = &mut self.turn else {
            return Ok(());
        };
        turn.is_with_agent = false;
        if turn.kind == ItemKind::Issue || !self.deserves_reminder().await? {
            return self.remind_or_complete().await;
        }
        // A push is an answer too, and only a read can show one. The Producer records why a read failed.
        let (producer, item) = (self.needs.producer.clone(), self.id.item);
        let patience = self.needs.config.get().limits.reread_wait();
        self.start_task(|epoch| async move {
            if tokio::time::timeout(patience, producer.read(item, Freshness::New))
                .await
                .is_err()
            {
                tracing::debug!(%item, "deciding on a reminder without a fresh read");
            }
            Message::ReadForReminder(epoch)
        });
        Ok(())
    }

    pub(super) async fn remind_or_complete(&mut self) -> Handled {
        if !self.deserves_reminder().await? {
            return self.end_turn(TurnEnd::Completed).await;
        }
        if let Some(turn) = &mut self.turn {
            turn.was_reminded = true;
        }
        let request = REMINDER.to_owned();
        self.send(Outgoing::Start(TurnInput {
            request,
            ..TurnInput::default()
        }));
        self.log_turn("reminded to answer").await
    }

    async fn deserves_reminder(&self) -> store::Result<bool> {
        if self.stopping || self.turn.as_ref().is_none_or(|turn| turn.was_reminded) {
            return Ok(false);
        }
        let id = self.id;
        self.needs.store.read(move |tx| tx.deserves_reminder(id)).await
    }
}
