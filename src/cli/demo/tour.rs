//! The tour's story. It plays the maintainer, and checks each claim against GitHub, the model's requests or Braid.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::narrator::{Narrator, Voice};
use crate::cli::Failure;
use crate::cli::output::{self, FAINT, GOOD, STRONG};
use crate::context::marker::{Marker, Purpose};
use crate::demo::agents::Agent;
use crate::demo::daemon::POLL;
use crate::demo::shop::{self, BASHISM, CHECK, GREETER};
use crate::demo::stage::Stage;
use crate::demo::standin::{Comment, DEFAULT_BRANCH, On, Outcome, Person, State};
use crate::group::{GroupState, TurnState};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::State as ItemState;
use crate::status;

/// Only a tour that has gone wrong waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const LOG_TAIL: usize = 20;

struct Tour<'a> {
    stage: &'a mut Stage,
    tell: Narrator,
    maintainer: Person,
    issue: ItemNumber,
}

pub async fn run(stage: &mut Stage, agent: Agent) -> Result<()> {
    stage.start_braid().await?;
    let (maintainer, issue) = (stage.github.by("maintainer"), shop::open_issue(&stage.github));
    let mut tour = Tour {
        stage,
        tell: Narrator::default(),
        maintainer,
        issue,
    };
    tour.play(agent).await.map_err(|error| {
        // A closed output ends other commands with 0, which here would say that every check held.
        if error.is::<output::Closed>() {
            return Failure::failed("the output was closed before the tour's end").into();
        }
        let log = tour.stage.daemon.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n");
        output::note(format_args!("\nThe end of Braid's log:\n{FAINT}{tail}{FAINT:#}"));
        Failure::failed(error)
            .next("report it with this output; BRAID_LOG=braid=debug adds detail")
            .into()
    })
}

impl Tour<'_> {
    async fn play(&mut self, agent: Agent) -> Result<()> {
        let cast = match agent {
            Agent::Scripted => "the agent is scripted".to_owned(),
            _ => format!("{} has a scripted model", agent.title()),
        };
        output::line(format_args!(
            "{STRONG}A tour of Braid{STRONG:#}\n\
             {FAINT}Braid and git are real. GitHub is a stand-in, and {cast}.{FAINT:#}"
        ))?;
        self.mention().await?;
        self.forget().await?;
        self.crash().await?;
        let pull = self.implement().await?;
        self.second_opinion(pull).await?;
        self.review(pull).await?;
        self.merge(pull).await?;
        output::line(format_args!(
            "\n{GOOD}All {} checks held.{GOOD:#}\n\n  \
             {STRONG}braid demo{STRONG:#}                      try it yourself, in a browser\n  \
             {STRONG}braid serve --repo owner/name{STRONG:#}   put it to work",
            self.tell.held
        ))
    }

    async fn mention(&mut self) -> Result<()> {
        self.tell.chapter("Mention Braid, and an agent answers").await?;
        let title = self.stage.github.item(self.issue).title;
        self.tell
            .does(
                Voice::Maintainer,
                &format!("opens Issue #{}: {title}", self.issue),
            )
            .await?;
        let mention = self.comment("@braid what do you think?").await?;
        let replies = self.replies_to(mention).await?;
        self.tell
            .check(
                replies.len() == 1,
                "One mention got one reply, and a 👍 when the turn ended.",
            )
            .await
    }

    async fn forget(&mut self) -> Result<()> {
        const REGRETTED: &str = "cheapskate";
        self.tell
            .chapter("Delete a comment, and the agent forgets it")
            .await?;
        let regretted = self
            .comment(&format!("@braid call them \"{REGRETTED}\"."))
            .await?;
        let replies = self.replies_to(regretted).await?;
        let mention = self.comment("@braid so what will it say?").await?;
        let mut turn = patiently("a turn", self.stage.director.model.next_turn()).await?;
        let has_spread = replies.concat().contains(REGRETTED) && turn.transcript().contains(REGRETTED);
        let claim =
            format!("The agent has quoted \"{REGRETTED}\" in a reply, and is at work again with it in mind.");
        self.tell.check(has_spread, &claim).await?;

        self.tell
            .does(
                Voice::Maintainer,
                "thinks better of it, and deletes the first comment",
            )
            .await?;
        self.maintainer.delete_comment(regretted);
        let interrupted = patiently("the turn to be interrupted", turn.abandoned()).await;
        let earlier = self.stage.director.model.requests().len();
        self.tell
            .check(interrupted.is_ok(), "Braid interrupted the turn.")
            .await?;
        self.replies_to(mention).await?;
        let later = self.stage.director.model.requests_from_next_turn(earlier);
        let forgotten = !later.is_empty() && !later.iter().any(|request| request.contains(REGRETTED));
        let claim = format!(
            "From the next turn on, nothing sent to the model holds \"{REGRETTED}\", not even its reply."
        );
        self.tell.check(forgotten, &claim).await?;

        let comments = self.stage.github.comments(self.issue);
        let quote = comments.iter().find(|comment| comment.body.contains(REGRETTED));
        let link = format!("#{})", quote.context("the agent's reply is gone")?.id);
        let is_status =
            |comment: &&Comment| Marker::find(&comment.body).is_some_and(|it| it.purpose == Purpose::Status);
        let status = comments.iter().find(is_status);
        let is_told =
            status.is_some_and(|status| status.body.contains(&link) && !status.body.contains(REGRETTED));
        self.tell
            .check(
                is_told,
                "The status comment links to that reply, which people can still read.",
            )
            .await
    }

    async fn crash(&mut self) -> Result<()> {
        self.tell
            .chapter("Kill Braid in the middle of a write, and nothing is doubled")
            .await?;
        let write = On::rest("POST", &format!("/issues/{}/comments", self.issue));
        let gate = self.stage.github.hold_after(write.once());
        let mention = self.comment("@braid call them \"friend\".").await?;
        self.stage
            .director
            .during(patiently("the reply to reach GitHub", gate.arrived()))
            .await?;
        let pid = self.stage.daemon.kill().await?;
        gate.release();
        self.tell
            .does(
                Voice::GitHub,
                "has stored the agent's reply, but has not yet said so",
            )
            .await?;
        self.tell.does(Voice::Tour, &format!("kill -9 {pid}")).await?;
        let service = patiently("Braid to start again", self.stage.start_braid()).await??;
        self.tell
            .does(
                Voice::Tour,
                &format!("starts Braid again, as process {}", service.pid),
            )
            .await?;
        let replies = self.replies_to(mention).await?;
        let turns = self.stage.daemon.item(self.issue).await?.recent_turns;
        let reran = matches!(&turns[..], [.., lost, _] if lost.state == TurnState::Unknown);
        self.tell
            .check(
                reran && replies.len() == 1,
                "The lost turn ran again, and GitHub has the reply exactly once.",
            )
            .await
    }

    async fn implement(&mut self) -> Result<ItemNumber> {
        self.tell
            .chapter("Ask for the change, and the agent fixes its own failing check")
            .await?;
        let mention = self.comment("@braid implement it.").await?;
        self.replies_to(mention).await?;
        let linked = self.stage.github.item(self.issue).linked_prs;
        let is_one = linked.len() == 1 && self.stage.github.pulls().len() == 1;
        self.tell
            .check(is_one, "There is one pull request, linked to the Issue.")
            .await?;
        let pull = *linked.first().context("no pull request is linked")?;

        self.until_github("the pull request to be ready, with its check passing", |state| {
            let pull = state.pull(pull)?;
            (!pull.draft && state.checks(&pull.head_sha).first()?.outcome == Outcome::Success).then_some(())
        })
        .await?;
        self.until_at_rest(pull, GroupState::Idle).await?;
        let mut outcomes = Vec::new();
        // The first commit is the empty one that lets a pull request open.
        for commit in self.stage.github.pull(pull).commits.into_iter().skip(1) {
            self.tell
                .does(
                    Voice::Agent,
                    &format!("pushes {}: {}", &commit.sha[..7], commit.message),
                )
                .await?;
            let check = self
                .stage
                .github
                .read(|state| state.checks(&commit.sha).pop().cloned());
            let check = check.context("a commit was not checked")?;
            let verdict = if check.outcome == Outcome::Success {
                "passes"
            } else {
                "fails"
            };
            self.tell
                .does(Voice::GitHub, &format!("{CHECK} {verdict}"))
                .await?;
            outcomes.push(check.outcome);
        }
        let said = self.show_replies(self.stage.github.comments(pull)).await?;
        let mended = outcomes == [Outcome::Failure, Outcome::Success] && said.concat().contains(BASHISM);
        self.tell
            .check(
                mended,
                "The failure woke the agent, which read the log and pushed a fix.",
            )
            .await?;
        Ok(pull)
    }

    async fn second_opinion(&mut self, pull: ItemNumber) -> Result<()> {
        const REQUEST: &str = "@braid review";
        self.tell.chapter("Have a second agent review it").await?;
        let head = self.stage.github.pull(pull).head_sha;
        self.tell.says(Voice::Maintainer, REQUEST).await?;
        let request = self.maintainer.comment(pull, REQUEST);
        self.until_served(request).await?;

        let reviewed = self.stage.github.pull(pull);
        let summaries = reviewed.reviews.iter().map(|review| review.comment.clone());
        let summaries = self.show_replies(summaries.collect()).await?;
        let finding = reviewed.threads.first().context("the review has no finding")?;
        self.show_replies(finding.comments.clone()).await?;
        let is_only_a_review = summaries.len() == 1 && reviewed.head_sha == head;
        let claim = "The reviewer left one review, with a finding on a line, and changed nothing.";
        self.tell.check(is_only_a_review, claim).await?;

        self.tell
            .does(Voice::Maintainer, "disagrees, and resolves the thread")
            .await?;
        self.maintainer.resolve(finding.comments[0].id);
        Ok(())
    }

    async fn review(&mut self, pull: ItemNumber) -> Result<()> {
        const REQUEST: &str = "Warmer, please: \"dear friend\".";
        self.tell.chapter("Review it yourself, and merge").await?;
        self.tell
            .says(Voice::Maintainer, &format!("On {GREETER}, line 2: {REQUEST}"))
            .await?;
        let first = self.maintainer.comment_on_line(pull, GREETER, 2, REQUEST);
        let resolved = |state: &State| {
            state
                .thread_of(first)
                .filter(|it| it.resolved_by.is_some())
                .cloned()
        };
        let thread = self.until_github("the thread to be resolved", resolved).await?;
        let replies = self.show_replies(thread.comments).await?;
        self.tell
            .check(
                replies.len() == 1,
                "The agent answered in the thread, and resolved it.",
            )
            .await?;
        self.until_at_rest(pull, GroupState::Idle).await
    }

    async fn merge(&mut self, pull: ItemNumber) -> Result<()> {
        self.tell
            .does(Voice::Maintainer, &format!("merges #{pull}"))
            .await?;
        self.maintainer.merge(pull);
        let greeter = self
            .stage
            .github
            .file(DEFAULT_BRANCH, GREETER)
            .unwrap_or_default();
        let done =
            greeter.contains("dear friend") && self.stage.github.item(self.issue).state == ItemState::Closed;
        let claim = format!(
            "The Issue is closed, and {DEFAULT_BRANCH} has: {}",
            greeter.lines().last().unwrap_or("")
        );
        self.tell.check(done, &claim).await?;
        self.until_at_rest(self.issue, GroupState::Sleeping).await?;
        let is_gone =
            |item: &status::Item| item.group.state == GroupState::Retired && item.worktrees.is_empty();
        let cleared = self.until_item(pull, "the clean-up", is_gone).await;
        self.tell
            .check(
                cleared.is_ok(),
                "The pull request's agent retired, and its worktree was removed.",
            )
            .await
    }

    async fn comment(&self, text: &str) -> Result<CommentId> {
        self.tell.says(Voice::Maintainer, text).await?;
        Ok(self.maintainer.comment(self.issue, text))
    }

    /// Waits until the mention has been served and Braid has nothing left to send, and shows what followed it.
    async fn replies_to(&mut self, mention: CommentId) -> Result<Vec<String>> {
        self.until_served(mention).await?;
        self.until_at_rest(self.issue, GroupState::Idle).await?;
        let mut comments = self.stage.github.comments(self.issue);
        comments.retain(|comment| comment.id > mention);
        self.show_replies(comments).await
    }

    async fn until_served(&mut self, mention: CommentId) -> Result<()> {
        let served = |state: &State| {
            state
                .comment(mention)?
                .reaction_names()
                .contains(&"+1")
                .then_some(())
        };
        self.until_github("the mention's 👍", served).await
    }

    async fn show_replies(&self, comments: Vec<Comment>) -> Result<Vec<String>> {
        let mut replies = Vec::new();
        for Comment { body, .. } in comments {
            if Marker::find(&body).is_some_and(|marker| marker.purpose == Purpose::Write) {
                let text = body.split_once('\n').map_or("", |(_attribution, text)| text);
                self.tell.says(Voice::Agent, text).await?;
                replies.push(text.to_owned());
            }
        }
        Ok(replies)
    }

    async fn until_github<T>(&mut self, what: &str, look: impl FnMut(&State) -> Option<T>) -> Result<T> {
        self.stage
            .director
            .during(patiently(what, self.stage.github.until(look)))
            .await
    }

    async fn until_at_rest(&mut self, item: ItemNumber, state: GroupState) -> Result<()> {
        self.until_item(item, &format!("#{item} to be {state}"), |report| {
            report.group.state == state
        })
        .await
    }

    /// Also waits for every write to have been sent.
    async fn until_item(
        &mut self,
        item: ItemNumber,
        what: &str,
        holds: impl Fn(&status::Item) -> bool,
    ) -> Result<()> {
        let daemon = &self.stage.daemon;
        let asking = async {
            while !(holds(&daemon.item(item).await?) && daemon.status().await?.outbox.is_empty()) {
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };
        self.stage.director.during(patiently(what, asking)).await?
    }
}

async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(PATIENCE, future)
        .await
        .map_err(|_| anyhow!("the tour gave up waiting for {what}"))
}
