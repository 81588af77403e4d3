//! The steps of a story that wait for Braid: for a turn, for a state, or until it has nothing left to do.

use braid::demo::standin::State;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;
use braid::status;

use super::{Mode, Turn, World, eventually, patiently};

impl World {
    /// Waits until that many repositories are being served.
    pub async fn until_serving(&self, count: usize) {
        eventually("the repositories to be served", async || {
            let lines = self.summary().await.repositories;
            let serving = lines
                .iter()
                .filter(|line| line.state == status::RepositoryState::Serving);
            (serving.count() == count).then_some(())
        })
        .await
    }

    /// Opens an Issue, mentions Braid on it, and returns it with the turn that follows.
    pub async fn mention_new_issue(&self, description: &str) -> (ItemNumber, Turn) {
        let issue = self.maintainer.open_issue("A widget wobbles", description);
        self.maintainer.comment(issue, "@braid what do you think?");
        (issue, self.next_turn().await)
    }

    /// An Issue whose agent has had one turn and is idle, with its session still open.
    pub async fn idle_issue(&self, description: &str) -> ItemNumber {
        let (issue, turn) = self.mention_new_issue(description).await;
        turn.reply("I have looked.").await;
        self.until_state(issue, GroupState::Idle).await;
        self.settle().await;
        issue
    }

    pub async fn next_turn(&self) -> Turn {
        Turn(patiently("a turn", self.model.next_turn()).await)
    }

    /// Waits until Braid has read all that it has been told of, has sent every write, and is about to start no turn.
    /// Silent changes are found only by a reconciliation or a turn.
    pub async fn settle(&self) {
        let mut written = usize::MAX;
        // Braid's own writes come back as news, so it takes a round with none.
        while std::mem::replace(&mut written, self.github.writes().len()) != written {
            patiently("the webhooks", self.github.webhooks_settled()).await;
            if self.mode == Mode::Token {
                self.polled().await;
            }
            eventually("Braid to settle", async || {
                let status = self.status().await;
                let moving = |group: &status::GroupLine| match group.state {
                    GroupState::Materializing | GroupState::ResetPending => true,
                    GroupState::Debouncing => !group.waiting_for.contains("free slot"),
                    _ => false,
                };
                (status.unread == 0 && status.outbox.is_empty() && !status.groups.iter().any(moving))
                    .then_some(())
            })
            .await;
        }
    }

    /// Settles, and fails if any turn has begun that the test has not taken or finished.
    pub async fn assert_quiet(&self) {
        self.settle().await;
        let running = || async {
            self.status()
                .await
                .groups
                .iter()
                .any(|group| group.state == GroupState::Running)
        };
        let unexpected = eventually("the turns to end", async || match self.model.try_next_turn() {
            Some(turn) => Some(Some(turn)),
            None => (!running().await).then_some(None),
        });
        if let Some(turn) = unexpected.await {
            panic!("an unexpected turn began:\n{}", turn.input());
        }
        self.settle().await;
        assert!(!running().await, "an unexpected turn is starting");
    }

    pub async fn until_item(
        &self,
        item: ItemNumber,
        what: &str,
        holds: impl Fn(&status::Item) -> bool,
    ) -> status::Item {
        eventually(what, async || Some(self.item(item).await).filter(&holds)).await
    }

    pub async fn until_state(&self, item: ItemNumber, state: GroupState) -> status::Item {
        self.until_item(item, &format!("#{item} to be {state}"), |report| {
            report.group.state == state
        })
        .await
    }

    pub async fn until_github<T>(&self, what: &str, look: impl FnMut(&State) -> Option<T>) -> T {
        patiently(what, self.github.until(look)).await
    }

    /// Waits for a whole poll that began after now.
    async fn polled(&self) {
        let from = self.github.read(|state| state.requests.len());
        let is_poll = |request: &&braid::demo::standin::Request| {
            request.path.contains("/pulls/comments?") || request.path.starts_with("/issues?")
        };
        self.until_github("a poll", |state| {
            (state.requests[from..].iter().filter(is_poll).count() >= 3).then_some(())
        })
        .await;
    }
}
