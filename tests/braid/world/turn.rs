//! A turn as the model sees it. The test decides what the agent does.

use std::ops::{Deref, DerefMut};

use braid::demo::model::{CommandOutput, ModelTurn};
use braid::model::ids::CommentId;

use super::patiently;

pub struct Turn(pub ModelTurn);

impl Turn {
    /// Runs a command that must succeed, and returns its output.
    pub async fn ok(&mut self, command: &str) -> String {
        let output = self.try_run(command).await;
        assert_eq!(output.code, 0, "`{command}` failed: {}", output.text);
        output.text
    }

    pub async fn try_run(&mut self, command: &str) -> CommandOutput {
        patiently(command, self.0.run(command))
            .await
            .expect("the turn was abandoned")
    }

    pub async fn comment(&mut self, text: &str) -> CommentId {
        let url = self
            .ok(&format!(
                "braid gh comment create --body {}",
                shlex::try_quote(text).unwrap()
            ))
            .await;
        braid::reference::comment(&url, CommentId::Conversation).unwrap()
    }

    /// Comments and ends the turn.
    pub async fn reply(mut self, text: &str) -> CommentId {
        let id = self.comment(text).await;
        self.end();
        id
    }

    pub fn end(self) {
        self.0.finish("Done.");
    }

    pub async fn interrupted(mut self) {
        patiently("the turn to be interrupted", self.0.abandoned()).await;
    }
}

impl Deref for Turn {
    type Target = ModelTurn;

    fn deref(&self) -> &ModelTurn {
        &self.0
    }
}

impl DerefMut for Turn {
    fn deref_mut(&mut self) -> &mut ModelTurn {
        &mut self.0
    }
}
