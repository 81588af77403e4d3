//! The journey from a mention to a merge. It plays both the person and the agent's model.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::scratch::{PATIENCE, Scratch};
use super::{REPORT_IT, assumptions};
use crate::cli::doctor::{Finding, Report};
use crate::demo::daemon::POLL;
use crate::demo::model::ModelTurn;
use crate::group::GroupState;
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::{Comment, Field, Item, Mergeable, State};
use crate::model::write::{LineComment, NewReview, Verdict};
use crate::status::Listing;
use crate::store::Database;

const CODE_WORD: &str = "ZEBRA-4711";
const FILE: &str = "braid-doctor.txt";
/// The least time that a request is given to leave, before Braid is killed.
const TIME_TO_LEAVE: Duration = Duration::from_millis(100);

struct Journey<'a> {
    report: &'a mut Report,
    scratch: &'a mut Scratch,
    issue: ItemNumber,
}

pub async fn play(report: &mut Report, scratch: &mut Scratch) -> Result<()> {
    let role = assumptions::role(scratch).await?;
    report.add("roles", role)?;
    report.add("polling", assumptions::conditional_polling(scratch).await?)?;

    scratch
        .person
        .create_branch(&scratch.base(), &scratch.braids_identity.default_branch)
        .await?;
    scratch.daemon.start().await?;
    let title = format!("{}: a check of Braid", scratch.name);
    let issue = scratch
        .person
        .open_issue(&title, "`braid doctor --live` made this, and closes it.")
        .await?;
    scratch.made.push(issue);
    let mut journey = Journey {
        report,
        scratch,
        issue,
    };

    let (comment, write_time) = journey.comment_and_edit().await.context("while commenting")?;
    journey.mention().await.context("at the first mention")?;
    journey.forgetting(comment).await.context("while forgetting")?;
    journey
        .lost_reply(write_time)
        .await
        .context("while losing a reply")?;
    let pull = journey
        .implement()
        .await
        .context("while opening a sub-issue and a pull request")?;
    journey.push(pull).await.context("while pushing")?;
    journey.review(pull).await.context("in the review")?;
    journey.merge(pull).await.context("while merging")
}

impl Journey<'_> {
    /// Returns the comment, and how long GitHub took to answer its creation.
    async fn comment_and_edit(&mut self) -> Result<(CommentId, Duration)> {
        let began = Instant::now();
        let comment = self
            .scratch
            .person
            .create_comment(self.issue, "A code word follows.")
            .await?
            .id;
        let write_time = began.elapsed();
        self.report.add(
            "list lag",
            assumptions::list_lag(self.scratch, self.issue, comment, Instant::now()).await?,
        )?;
        let text = format!("A code word follows. It is {CODE_WORD}.");
        self.report.add(
            "edits",
            assumptions::edits(self.scratch, self.issue, comment, &text).await?,
        )?;
        Ok((comment, write_time))
    }

    async fn mention(&mut self) -> Result<()> {
        const REPLY: &str = "I have read it.";
        let began = Instant::now();
        let mut turn = self.ask("please read this.").await?;
        let waited = began.elapsed();
        ensure!(
            turn.input().contains(CODE_WORD),
            "the agent was not given the earlier comment"
        );
        run(&mut turn, &comment(REPLY)).await?;
        self.finish(turn, self.issue).await?;
        let reply = self
            .scratch
            .until(self.issue, "the reply", |item| saying(item, REPLY).pop())
            .await?;
        self.report.add(
            "mention",
            Finding::ok(format!("it reached the agent in {waited:.1?}, and was answered")),
        )?;
        self.report
            .add("hidden marker", assumptions::marker(self.scratch, &reply))
    }

    async fn forgetting(&mut self, code_word: CommentId) -> Result<()> {
        const STALE: &str = "This turn is out of date, and must not be heard.";
        let mut turn = self.ask("what do you know?").await?;
        self.scratch.person.delete_comment(code_word).await?;
        // The write comes at once, so only its own reread of the Issue can stop it.
        let output = patiently("the write", turn.run(&comment(STALE))).await?;
        if output.is_some_and(|output| output.code == 0) {
            let detail =
                "a turn published just after a comment that it held was deleted: GitHub's read lagged";
            self.report.add("fence", Finding::failed(detail, REPORT_IT))?;
        } else {
            self.report.add(
                "fence",
                Finding::ok("a write just after the deletion was refused"),
            )?;
        }
        patiently("the turn to be interrupted", turn.abandoned()).await?;
        let mut turn = self.next_turn().await?;
        ensure!(
            !turn.transcript().contains(CODE_WORD),
            "the next turn still had the deleted text"
        );
        run(&mut turn, &comment("I know no code word.")).await?;
        self.finish(turn, self.issue).await?;
        self.report.add(
            "forgetting",
            Finding::ok("the next turn had none of the deleted text"),
        )
    }

    /// Braid is killed while GitHub works on its comment, so that it never hears the answer.
    async fn lost_reply(&mut self, write_time: Duration) -> Result<()> {
        const REPLY: &str = "This is said only once.";
        let mut turn = self.ask("say something once.").await?;
        let sent_before = self.comments_sent().await?;
        turn.start(&comment(REPLY));
        let sent = async {
            while self.comments_sent().await? == sent_before {
                tokio::time::sleep(POLL / 5).await;
            }
            anyhow::Ok(())
        };
        patiently("the write to be sent", sent).await??;
        tokio::time::sleep(TIME_TO_LEAVE.max(write_time / 2)).await;
        self.scratch.daemon.kill().await?;
        let was_unanswered = self.has_unsettled_comment()?;
        self.scratch.daemon.start().await?;

        let mut rerun = self.next_turn().await?;
        patiently("the repeated write", rerun.run(&comment(REPLY))).await?;
        self.finish(rerun, self.issue).await?;
        self.scratch
            .until(self.issue, "the reply", |item| saying(item, REPLY).pop())
            .await?;
        let count = saying(&self.scratch.braid.read(self.issue).await?.item, REPLY).len();
        self.report.add(
            "lost reply",
            match count {
                1 if was_unanswered => Finding::ok("Braid was killed before GitHub's answer, and the reply is there once"),
                1 => Finding::warning(
                    "GitHub answered before Braid was killed, so no answer was lost; the rerun doubled nothing",
                    "run this again",
                ),
                _ => Finding::failed(format!("the reply is there {count} times"), REPORT_IT),
            },
        )
    }

    async fn implement(&mut self) -> Result<ItemNumber> {
        let (name, issue) = (self.scratch.name.clone(), self.issue);
        let mut turn = self.ask("split the work, and open a pull request.").await?;
        let create = format!(
            "braid gh issue create --parent {issue} -t '{name}: a sub-issue' -b 'It starts nothing.'"
        );
        let sub_issue = self.make(&mut turn, &create).await?;
        let pull = self
            .make(
                &mut turn,
                &format!("braid gh pr ensure --head {}", self.scratch.head()),
            )
            .await?;
        turn.finish("Done.");
        self.report.add(
            "sub-issue",
            assumptions::relation(self.scratch, issue, Field::SubIssue, sub_issue).await?,
        )?;
        self.report.add(
            "link",
            assumptions::relation(self.scratch, issue, Field::LinkedPr, pull).await?,
        )?;
        Ok(pull)
    }

    async fn push(&mut self, pull: ItemNumber) -> Result<()> {
        let mut turn = self.next_turn().await?;
        let push = format!(
            "echo Checked. > {FILE} && git add {FILE} && git commit -qm 'chore: check Braid' && git push -q"
        );
        run(&mut turn, &push).await?;
        let commit = run(&mut turn, "git rev-parse HEAD").await?;
        run(&mut turn, "braid gh pr ready").await?;
        self.finish(turn, pull).await?;
        let has_it = |item: &Item| (item.pull.as_ref()?.head.commit.0 == commit.trim()).then_some(());
        self.scratch.until(pull, "the pushed commit", has_it).await?;
        self.report.add(
            "push",
            Finding::ok(format!("#{pull} has the agent's commit, and is ready for review")),
        )
    }

    async fn review(&mut self, pull: ItemNumber) -> Result<()> {
        let item = self.scratch.braid.read(pull).await?.item;
        let finding = LineComment {
            path: FILE.into(),
            line: 1,
            start_line: None,
            side: Default::default(),
            start_side: None,
            body: "Are you sure?".into(),
        };
        let review = NewReview {
            commit: item.pull.context("it is no pull request")?.head.commit,
            verdict: Verdict::Comment,
            body: "One question.".into(),
            comments: vec![finding],
        };
        self.scratch.person.create_review(pull, &review).await?;

        let mut turn = self.next_turn().await?;
        ensure!(
            turn.input().contains("Are you sure?"),
            "the agent was not given the review"
        );
        let first_comment = |item: &Item| Some(item.pull.as_ref()?.threads.first()?.comments.first()?.id);
        let thread = self.scratch.until(pull, "the thread", first_comment).await?;
        run(
            &mut turn,
            &format!("braid gh review reply {thread} -b Yes. && braid gh review resolve {thread}"),
        )
        .await?;
        self.finish(turn, pull).await?;
        let is_settled = |item: &Item| {
            item.pull
                .as_ref()?
                .threads
                .iter()
                .find(|it| it.resolved && it.comments.len() == 2)
                .map(drop)
        };
        self.scratch
            .until(pull, "the answered and resolved thread", is_settled)
            .await?;
        self.report.add(
            "review",
            Finding::ok("it woke the agent, which answered in the thread and resolved it"),
        )
    }

    async fn merge(&mut self, pull: ItemNumber) -> Result<()> {
        self.scratch.daemon.stop().await?;
        let known = |item: &Item| item.pull.clone().filter(|it| it.mergeable != Mergeable::Unknown);
        let base = self
            .scratch
            .until(pull, "whether it can be merged", known)
            .await?
            .base;
        ensure!(
            base == self.scratch.base(),
            "its base has become `{base}`, so it was not merged"
        );
        self.scratch.person.merge(pull).await?;
        self.scratch
            .until(pull, "the merge", |item| {
                (item.state == State::Merged).then_some(())
            })
            .await?;
        self.report
            .add("merge", Finding::ok(format!("#{pull} is merged into {base}")))
    }

    async fn ask(&self, request: &str) -> Result<ModelTurn> {
        self.scratch
            .person
            .create_comment(self.issue, &format!("@{} {request}", self.scratch.name))
            .await?;
        self.next_turn().await
    }

    async fn next_turn(&self) -> Result<ModelTurn> {
        patiently("a turn", self.scratch.model.next_turn()).await
    }

    /// Ends the turn, and waits until Braid has nothing left to do.
    async fn finish(&self, turn: ModelTurn, item: ItemNumber) -> Result<()> {
        turn.finish("Done.");
        let daemon = &self.scratch.daemon;
        let at_rest = async {
            while daemon.item(item).await?.group.state != GroupState::Idle
                || !daemon.status().await?.outbox.is_empty()
            {
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };
        patiently("the turn to end", at_rest).await?
    }

    /// Runs a command that prints a new item's address.
    async fn make(&mut self, turn: &mut ModelTurn, command: &str) -> Result<ItemNumber> {
        let printed = run(turn, command).await?;
        let number = printed
            .trim()
            .rsplit('/')
            .next()
            .and_then(|number| number.parse().ok());
        let item = ItemNumber(number.with_context(|| format!("`{command}` printed {printed:?}"))?);
        self.scratch.made.push(item);
        Ok(item)
    }

    /// Whether or not GitHub has answered.
    async fn comments_sent(&self) -> Result<usize> {
        let writes = self.scratch.daemon.item(self.issue).await?.writes;
        Ok(writes
            .iter()
            .filter(|write| write.verb == "comment" && write.attempts > 0)
            .count())
    }

    /// While Braid is down.
    fn has_unsettled_comment(&self) -> Result<bool> {
        let database = Database::peek(Arc::new(self.scratch.daemon.config().clone()))?;
        let report = database
            .context("Braid has no database")?
            .read(|tx| tx.instance_report(Listing::ALL))?;
        Ok(report.outbox.iter().any(|write| write.verb == "comment"))
    }
}

fn comment(text: &str) -> String {
    format!("braid gh comment create --body '{text}'")
}

fn saying(item: &Item, text: &str) -> Vec<Comment> {
    item.comments
        .iter()
        .filter(|comment| comment.text.body.contains(text))
        .cloned()
        .collect()
}

/// Returns what the command printed.
async fn run(turn: &mut ModelTurn, command: &str) -> Result<String> {
    match patiently(command, turn.run(command)).await? {
        Some(output) if output.code == 0 => Ok(output.text),
        Some(output) => bail!("`{command}` exited with {}: {}", output.code, output.text),
        None => bail!("the turn was interrupted during `{command}`"),
    }
}

async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(PATIENCE, future)
        .await
        .ok()
        .with_context(|| format!("it gave up waiting for {what}"))
}
