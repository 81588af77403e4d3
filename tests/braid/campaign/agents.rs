//! The model behind the agents. It answers whatever Braid calls a request, with no memory of what it has published, so
//! that only Braid stands between a rerun and a double. Now and then it misbehaves.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use braid::demo::agent::fault;
use braid::demo::model::{CommandOutput, ModelFailure, ModelTurn, ScriptedModel};
use braid::model::ids::{CommentId, GroupId, GroupRole, ItemNumber};
use fastrand::Rng;
use tokio::task::JoinSet;

use super::oracle;
use super::record::{Daemon, Kind, Record, Remark, Span, answer, part};
use super::workload::Workload;

/// How often a command that exits with 1 is run before the turn fails.
const TRIES: u32 = 3;

#[derive(Clone)]
pub struct Agents {
    /// One for each repository.
    pub workloads: Vec<Workload>,
}

struct Agent {
    turn: ModelTurn,
    group: GroupId,
    began: Instant,
    /// `None` is the request that the item was opened with.
    requests: VecDeque<Option<CommentId>>,
    workload: Workload,
    record: Record,
    rng: Rng,
}

enum Stop {
    Abandoned,
    Fenced,
    Failed,
}

impl Agents {
    pub async fn serve(self, model: ScriptedModel, mut rng: Rng) {
        model.stop_recording();
        let mut turns = JoinSet::new();
        loop {
            let turn = model.next_turn().await;
            let (_, number) = turn.instructions().split_once('#').unwrap();
            let item = ItemNumber(number.split_once('.').unwrap().0.parse().unwrap());
            let is_reviewer = turn.instructions().starts_with("You are the reviewer");
            let group = if is_reviewer {
                GroupId::reviewer(item)
            } else {
                GroupId::main(item)
            };
            let is_its = |it: &&Workload| turn.transcript().contains(&it.github.repository());
            let Some(workload) = self.workloads.iter().find(is_its).cloned() else {
                // A killed agent's last request can arrive after its turn was given up, and so look like a new turn.
                // If the agent had just compacted its history, nothing in that request names the repository.
                assert!(
                    turn.transcript().contains("was compacted"),
                    "a turn has no Context"
                );
                continue;
            };
            let record = workload.record.clone();
            let (began, requests) = (turn.received_at(), VecDeque::new());
            turns.spawn(
                Agent {
                    turn,
                    group,
                    began,
                    requests,
                    workload,
                    record,
                    rng: rng.fork(),
                }
                .play(),
            );
        }
    }
}

impl Agent {
    async fn play(mut self) {
        self.listen();
        self.record.count(
            "turns",
            format_args!("#{} for {:?}", self.group.item, self.requests),
        );
        self.look_for_predecessors();
        let outcome = self.work().await;
        let ending = match outcome {
            Ok(()) => "done",
            Err(Stop::Abandoned) => "abandoned",
            Err(Stop::Fenced) => "fenced",
            Err(Stop::Failed) => "failed",
        };
        self.record
            .tell(format_args!("#{}'s turn is {ending}", self.group.item));
        match outcome {
            Err(Stop::Failed) => self.turn.fail(ModelFailure::Server),
            _ => self.turn.finish("Done."),
        }
    }

    async fn work(&mut self) -> Result<(), Stop> {
        let misbehaves = !self.record.lock().calm;
        if misbehaves {
            self.misbehave().await?;
        }
        while let Some(request) = self.requests.pop_front() {
            self.serve(request).await?;
        }
        if misbehaves && self.rng.u8(..5) == 0 {
            self.write_behind_the_times().await?;
        }
        // Requests that were steered in during that last step.
        while let Some(request) = self.requests.pop_front() {
            self.serve(request).await?;
        }
        Ok(())
    }

    async fn serve(&mut self, request: Option<CommentId>) -> Result<(), Stop> {
        // A compaction takes the text out of the history, and the person may not have noted it yet, so both are asked.
        let heading = request.map(|id| format!("# {id} by "));
        let text = heading.and_then(|heading| self.turn.transcript().rsplit_once(&heading)?.1.lines().nth(3));
        let known = self
            .record
            .lock()
            .remarks
            .iter()
            .find(|it| Some(it.id) == request)
            .map(|it| it.kind);
        let asks_for = |kind, word| known == Some(kind) || text.is_some_and(|text| text.contains(word));
        let (wants_pull, wants_part) = (
            asks_for(Kind::Implement, "implement"),
            asks_for(Kind::Split, "split"),
        );
        if let Some(id) = request.filter(|_| wants_pull) {
            self.gh(&format!("pr ensure --comment {id}"), None).await?;
        }
        if let Some(part) = request.filter(|_| wants_part).map(part) {
            let command = format!(
                "issue create --parent {} --title '{part}' --body '{part}'",
                self.group.item
            );
            self.gh(&command, Some(&part)).await?;
        }
        let verb = match request {
            _ if self.group.role == GroupRole::Reviewer => "pr review --comment".to_owned(),
            Some(id @ CommentId::Inline(_)) => format!("review reply {id}"),
            _ => "comment create".to_owned(),
        };
        // Both ways of telling that two writes are one get their share.
        let key = match request {
            Some(id @ CommentId::Conversation(number)) if number.is_multiple_of(3) => {
                format!(" --request-id {id}")
            }
            _ => String::new(),
        };
        let body = answer(self.group.item, request);
        self.gh(&format!("{verb}{key} --body '{body}'"), Some(&body))
            .await
    }

    async fn misbehave(&mut self) -> Result<(), Stop> {
        let (figure, command) = match self.rng.u8(..100) {
            0..2 => ("agent faults: crashes", fault::CRASH),
            2..5 => ("agent faults: compactions", fault::COMPACT),
            5..13 => ("agent faults: interrupts ignored", fault::IGNORE_INTERRUPTS),
            13..16 => {
                self.record.count("agent faults: model errors", self.group.item);
                return Err(Stop::Failed);
            }
            16..36 => return self.start_daemon().await,
            36..50 => return self.write_behind_the_times().await,
            50..65 => return self.quote().await,
            _ => return Ok(()),
        };
        self.record.count(figure, self.group.item);
        self.run(command).await?;
        // It stays at work for a while, which gives a second turn the chance to overlap it.
        for _ in 0..6 {
            self.run("sleep 0.05").await?;
        }
        Ok(())
    }

    async fn start_daemon(&mut self) -> Result<(), Stop> {
        let tag = format!("600.{:09}", fastrand::u32(..1_000_000_000));
        self.run(&format!("sleep {tag} >/dev/null 2>&1 &")).await?;
        self.record
            .count("agent faults: processes left running", self.group.item);
        self.record.lock().daemons.push(Daemon {
            group: self.group,
            tag,
        });
        Ok(())
    }

    /// If the words are taken back later, a turn that is still given this reply counts as stale.
    async fn quote(&mut self) -> Result<(), Stop> {
        let (item, transcript) = (self.group.item, self.turn.transcript());
        let is_held =
            |it: &&Remark| it.item == item && it.kind != Kind::Outsider && transcript.contains(&it.word);
        let word = self
            .record
            .lock()
            .remarks
            .iter()
            .rfind(is_held)
            .map(|it| it.word.clone());
        let Some(word) = word else { return Ok(()) };
        self.record.count("agents' quotes", &word);
        let body = format!("Noted, {word}, at step {}.", fastrand::u64(..));
        self.gh(&format!("comment create --body '{body}'"), Some(&body))
            .await
    }

    /// A person takes back something that this turn holds, and the agent publishes straight afterwards.
    async fn write_behind_the_times(&mut self) -> Result<(), Stop> {
        let (item, transcript) = (self.group.item, self.turn.transcript());
        self.workload.retract(&mut self.rng, |remark| {
            remark.item == item && remark.kind != Kind::Outsider && transcript.contains(&remark.word)
        });
        let body = format!("A passing thought, {:016x}.", fastrand::u64(..));
        self.gh(&format!("comment create --body '{body}'"), Some(&body))
            .await
    }

    async fn gh(&mut self, arguments: &str, body: Option<&str>) -> Result<(), Stop> {
        for _ in 0..TRIES {
            let stale = oracle::is_stale(&self.record.lock(), self.group.item, self.turn.transcript());
            if let Some(body) = body {
                *self.record.lock().attempts.entry(body.into()).or_default() |= !stale;
            }
            let figure = if stale {
                "`braid gh` runs by a stale agent"
            } else {
                "`braid gh` runs"
            };
            self.record
                .count(figure, format_args!("#{} {arguments}", self.group.item));
            let CommandOutput { code, text } = self.run(&format!("braid gh {arguments}")).await?;
            self.record
                .tell(format_args!("#{} got {code}: {text}", self.group.item));
            match code {
                // 2 says that its target is gone, and 4 that Braid will see it through.
                0 | 2 | 4 => return Ok(()),
                3 => return Err(Stop::Fenced),
                _ => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        Err(Stop::Failed)
    }

    async fn run(&mut self, command: &str) -> Result<CommandOutput, Stop> {
        let ordered = Instant::now();
        let output = self.turn.run(command).await.ok_or(Stop::Abandoned)?;
        self.record.lock().turns.push(Span {
            group: self.group,
            from: self.began,
            to: ordered,
        });
        self.listen();
        Ok(output)
    }

    /// Takes in the turn's input, or a steer.
    fn listen(&mut self) {
        for line in self
            .turn
            .input()
            .lines()
            .filter(|line| line.ends_with("(a request for you)"))
        {
            self.requests
                .push_back(line.split(' ').find_map(|word| word.parse().ok()));
        }
        for remark in self
            .record
            .lock()
            .remarks
            .iter_mut()
            .filter(|it| GroupId::main(it.item) == self.group && !it.heard)
        {
            remark.heard = self.turn.transcript().contains(&remark.word);
        }
    }

    /// A new session must find the worktree free of what earlier ones started.
    fn look_for_predecessors(&self) {
        let history = self.turn.transcript();
        if history.contains("was compacted") {
            return;
        }
        let mut facts = self.record.lock();
        let earlier = facts
            .daemons
            .extract_if(.., |it| it.group == self.group && !history.contains(&it.tag));
        let sightings: Vec<_> = earlier.filter_map(|daemon| oracle::outlived(&daemon)).collect();
        facts.story.extend(sightings.clone());
        facts.sightings.extend(sightings);
    }
}
