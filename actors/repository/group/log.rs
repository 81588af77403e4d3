//! Turns what an agent says and runs into the lines of its turn's log.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::{Needs, State};
use crate::actors::kit::Handled;
use crate::agent_session::{Activity, CommandEnd, TurnEvent};
use crate::model::ids::{GroupId, SessionId, TurnId};
use crate::model::time::Time;
use crate::runner::Runner;
use crate::status::{LogKind, LogLine, holds_token};
use crate::telemetry::PAYLOAD;

const WITHHELD: &str = "(not kept, because it holds a credential)";

pub struct TurnLog {
    turn: TurnId,
    lines: u32,
    /// Set if the last line is a command.
    last_command: Option<String>,
}

pub struct Entry {
    kind: LogKind,
    text: String,
    exit_code: Option<i32>,
    command: Option<String>,
}

/// Takes credentials out of a session's activity. It may have to ask a worker, so it runs in a task.
#[derive(Clone)]
pub struct Censor {
    pub runner: Arc<dyn Runner>,
    pub session: SessionId,
    pub token: SecretString,
}

impl State {
    pub(super) async fn log_turn(&mut self, what: &str) -> Handled {
        self.log(Entry::new(LogKind::Turn, what)).await
    }

    pub(super) async fn log_activity(&mut self, activity: Activity) -> Handled {
        let entry = match activity {
            Activity::Progress => return Ok(()),
            Activity::Message(text) => Entry::new(LogKind::Message, &text),
            Activity::Command(text) => Entry::new(LogKind::Command, &text),
            Activity::CommandEnded(CommandEnd {
                command,
                exit_code,
                output,
            }) => Entry {
                exit_code,
                command: Some(LogKind::Command.shorten(&command)),
                ..Entry::new(LogKind::Result, &output)
            },
        };
        if let Some(turn) = &self.turn
            && entry.kind != LogKind::Result
        {
            let Entry { kind, text, .. } = &entry;
            turn.span
                .in_scope(|| tracing::info!(target: PAYLOAD, %kind, text, "agent activity"));
        }
        self.log(entry).await
    }

    async fn log(&mut self, entry: Entry) -> Handled {
        match &mut self.turn {
            Some(turn) => turn.log.add(&self.needs, self.id, entry).await,
            None => Ok(()),
        }
    }
}

impl Entry {
    pub fn new(kind: LogKind, text: &str) -> Self {
        Self {
            kind,
            text: kind.shorten(text),
            exit_code: None,
            command: None,
        }
    }
}

impl TurnLog {
    pub fn new(turn: TurnId) -> Self {
        Self {
            turn,
            lines: 0,
            last_command: None,
        }
    }

    pub async fn add(&mut self, needs: &Needs, group: GroupId, entry: Entry) -> Handled {
        let Entry {
            kind,
            text,
            exit_code,
            mut command,
        } = entry;
        if command == self.last_command.take() {
            command = None;
        }
        if kind == LogKind::Command {
            self.last_command = Some(text.clone());
        }
        self.lines += 1;
        let line = LogLine {
            at: Time::now(),
            repository: needs.config.get().github.repository.clone(),
            item: group.item,
            turn: self.turn,
            number: self.lines,
            kind,
            text,
            exit_code,
            command,
        };
        // The Store passes the line on itself, so that it cannot overtake a retraction.
        let activity = needs.activity.clone();
        let kept = needs.store.write(move |tx| {
            if tx.log(&line)? {
                activity.log(line);
            }
            Ok(())
        });
        Ok(kept.await?)
    }
}

impl Censor {
    pub async fn pass(&self, mut event: TurnEvent) -> TurnEvent {
        let texts = match &mut event {
            TurnEvent::Activity(Activity::Message(text) | Activity::Command(text)) => vec![text],
            TurnEvent::Activity(Activity::CommandEnded(end)) => vec![&mut end.command, &mut end.output],
            _ => Vec::new(),
        };
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            if holds_token(text, self.token.expose_secret())
                || self.runner.holds_login_secret(self.session, text).await
            {
                *text = WITHHELD.into();
            }
        }
        event
    }
}
