//! The last step of an input on its way to the session: fetching what is attached to it.

use std::sync::Arc;

use super::{Message, State};
use crate::agent_session::TurnInput;
use crate::group::attachments::{self, Images};
use crate::model::attachment::Attachment;
use crate::model::ids::EventId;
use crate::model::snapshot::Snapshot;

pub enum Outgoing {
    Start(TurnInput),
    /// With the newest event in it.
    Steer(TurnInput, EventId),
}

impl State {
    /// Sends the input at once if nothing is attached. A turn that is fenced during the download never gets it.
    pub(super) fn attach_and_send(
        &mut self,
        mut outgoing: Outgoing,
        wanted: Vec<Attachment>,
        snapshot: Arc<Snapshot>,
    ) {
        let Some(session) = self.session.as_ref().map(|session| session.open.id) else {
            return;
        };
        if wanted.is_empty() {
            return self.send(outgoing);
        }
        let source = self.needs.attachments.clone();
        self.start_task(|epoch| async move {
            let fetched = source.fetch(session, &snapshot.repository, wanted).await;
            let (list, images) = attachments::describe(&fetched, Images::Inline);
            let (Outgoing::Start(input) | Outgoing::Steer(input, _)) = &mut outgoing;
            input.context += &list;
            input.images = images;
            Message::Fetched(epoch, outgoing)
        });
    }

    pub(super) fn send(&mut self, outgoing: Outgoing) {
        self.drop_task();
        let (Some(turn), Some(session)) = (&mut self.turn, &mut self.session) else {
            return;
        };
        match outgoing {
            Outgoing::Start(input) => {
                turn.is_with_agent = true;
                turn.following.heard_at = self.stopwatch.read();
                session.start_turn(input);
            }
            Outgoing::Steer(input, through) => {
                if let Some(agent) = session.agent() {
                    agent.steer(through.0.cast_unsigned(), input);
                }
            }
        }
    }
}
