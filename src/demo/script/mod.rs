//! The script that stands in for a model in the demo.
//!
//! It is told nothing on the side. It reads Context out of each request, and acts only by having the agent program
//! run commands, so whatever it knows or forgets is Braid's doing.

mod issue;
mod memory;
mod pull;
mod review;

use std::collections::VecDeque;
use std::time::Duration;

use self::memory::{Memory, News};
use super::model::ModelTurn;

/// What a nameless customer is called until someone says otherwise.
const DEFAULT_NAME: &str = "customer";
/// Long enough for a person to delete a comment in the middle of a turn.
const LONG_THOUGHT: Duration = Duration::from_secs(15);

struct Hands {
    turn: ModelTurn,
    /// The turn's request, and then each mention that has steered it.
    unanswered: VecDeque<News>,
}

enum Halt {
    Interrupted,
    Failed(String),
}

/// Plays one turn to its end, pausing for `thought` before it acts on each request.
pub async fn play(turn: ModelTurn, thought: Duration) {
    let mut hands = Hands {
        unanswered: News::read(turn.input()).into_iter().collect(),
        turn,
    };
    match hands.work(thought).await {
        Ok(()) => hands.turn.finish("Done."),
        Err(Halt::Failed(why)) => hands.turn.finish(&format!("I gave up: {why}")),
        Err(Halt::Interrupted) => {}
    }
}

impl Hands {
    async fn work(&mut self, thought: Duration) -> Result<(), Halt> {
        while let Some(news) = self.unanswered.pop_front().filter(|news| !news.is_last_turn) {
            let memory = Memory::read(self.turn.transcript());
            let is_slow = news
                .notes(&memory)
                .iter()
                .any(|note| note.says(&["take your time"]));
            let thought = if is_slow { LONG_THOUGHT } else { thought };
            if tokio::time::timeout(thought, self.turn.abandoned()).await.is_ok() {
                return Err(Halt::Interrupted);
            }
            if self.turn.instructions().contains("You are the reviewer of") {
                review::act(self).await?;
            } else if memory.is_pull {
                pull::act(self, &memory, &news).await?;
            } else {
                issue::act(self, &memory, &news).await?;
            }
        }
        Ok(())
    }

    /// Commands keep to git, `braid` and what is built into a shell, so that the demo needs nothing else.
    async fn run(&mut self, command: &str) -> Result<String, Halt> {
        let output = self.turn.run(command).await.ok_or(Halt::Interrupted)?;
        self.unanswered.extend(News::read(self.turn.input()));
        if output.code == 0 {
            Ok(output.text)
        } else {
            Err(Halt::Failed(output.text))
        }
    }

    async fn comment(&mut self, text: &str) -> Result<(), Halt> {
        self.run(&format!("braid gh comment create --body {}", quote(text)))
            .await
            .map(drop)
    }
}

fn quote(text: &str) -> String {
    let text = text.replace('\0', "");
    shlex::try_quote(&text)
        .expect("only a NUL cannot be quoted")
        .into_owned()
}
