//! The crash campaign: a mixed workload, while everything that can fail does.
//!
//! A round is one instance, which is killed many times and then left to finish. Its seed fixes the mode, the number of
//! repositories, whether agents run on workers, and the stream of choices, though not the system's scheduling, so a rare failure may take several reruns.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `CAMPAIGN_SEED` | The first round's seed; later rounds count up from it | 0 |
//! | `CAMPAIGN_ROUNDS` | How many rounds | 2 |
//! | `CAMPAIGN_KILLS` | Kills of Braid in each round | 8 |
//! | `CAMPAIGN_JOBS` | Rounds at a time | 2 |
//! | `CAMPAIGN_STRICT` | With 1, agents run in the strict sandbox, which needs bubblewrap | 0 |

mod agents;
mod faults;
mod findings;
mod oracle;
mod record;
mod workload;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::time::{Duration, Instant};

use braid::config::Sandbox;
use braid::demo::agents::Agent;
use braid::demo::model::ScriptedModel;
use braid::demo::standin::StandIn;
use braid::group::GroupState;
use fastrand::Rng;
use futures::{FutureExt, StreamExt, stream};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use self::agents::Agents;
use self::faults::Faults;
use self::record::Record;
use self::workload::Workload;
use crate::operator::BRAID;
use crate::world::{Mode, World, eventually, seconds};

/// A round fails once this long has passed without faults, and without one more request being served.
const STANDSTILL: Duration = Duration::from_secs(60);

struct Round {
    world: World,
    record: Record,
    /// One for each repository.
    workloads: Vec<Workload>,
    faults: Faults,
    rng: Rng,
    _agents: AbortOnDropHandle<()>,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_lost_or_doubled_whatever_fails() {
    let (first, kills) = (setting("CAMPAIGN_SEED", 0), setting("CAMPAIGN_KILLS", 8));
    let rounds = stream::iter(first..first + setting("CAMPAIGN_ROUNDS", 2))
        .map(|seed| spawn_blocking(move || Handle::current().block_on(play(seed, kills))))
        .buffer_unordered(setting("CAMPAIGN_JOBS", 2) as usize);
    let (mut figures, mut failures) = (BTreeMap::<_, usize>::new(), Vec::new());
    for outcome in rounds.collect::<Vec<_>>().await {
        match outcome.unwrap() {
            Ok(counts) => counts
                .into_iter()
                .for_each(|(name, n)| *figures.entry(name).or_default() += n),
            Err(failure) => failures.push(failure),
        }
    }
    figures
        .iter()
        .for_each(|(name, count)| println!("{count:>8}  {name}"));
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name} is no number"))
    })
}

/// Returns the round's figures, or what went wrong and how to see it again.
async fn play(seed: u64, kills: u64) -> Result<Vec<(String, usize)>, String> {
    let mut round = Round::new(seed).await;
    let violations = AssertUnwindSafe(round.run(kills)).catch_unwind().await;
    let violations = violations.unwrap_or_else(|_| vec!["the round broke off: see the panic above".into()]);
    if violations.is_empty() {
        println!("seed {seed} held");
        let counts = |it: &Workload| it.record.lock().counts.clone();
        return Ok(round.workloads.iter().flat_map(counts).collect());
    }
    let evidence = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("campaign-{seed}"));
    round.keep_evidence(&evidence);
    let failure = format!(
        "seed {seed} failed in {:?} mode:\n  {}\nThe story, Braid's log and its database are in {}. Run it again with\n  \
         CAMPAIGN_SEED={seed} CAMPAIGN_ROUNDS=1 CAMPAIGN_KILLS={kills} cargo test --test braid campaign::nothing",
        round.world.mode,
        violations.join("\n  "),
        evidence.display(),
    );
    println!("{failure}");
    Err(failure)
}

impl Round {
    async fn new(seed: u64) -> Self {
        let mode = if seed.is_multiple_of(2) {
            Mode::App
        } else {
            Mode::Token
        };
        let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
        if seed % 5 == 1 {
            world.use_command_runner(&[BRAID]);
        }
        if setting("CAMPAIGN_STRICT", 0) == 1 {
            world.config.profiles[0].sandbox = Sandbox::Strict;
        }
        let config = &mut world.config;
        config.github.poll_seconds = seconds(0.3);
        config.github.reconcile_seconds = seconds(2.0);
        config.github.list_lag_seconds = seconds(1.5);
        config.github.progress_seconds = seconds(1.0);
        config.github.writes_per_hour = 1_000_000;
        config.limits.turns_per_day = 1_000_000;
        config.limits.turns_per_item_per_hour = 1_000_000;
        config.limits.interrupt_seconds = seconds(0.3);
        // In some rounds agents often go on before GitHub has confirmed their writes.
        config.limits.write_wait_seconds = seconds(if seed % 3 == 1 { 1.0 } else { 10.0 });

        let (mut rng, record) = (Rng::with_seed(seed), Record::default());
        let mut workloads = vec![Workload::new(world.github.clone(), record.clone())];
        for name in &["acme/gadgets", "acme/gizmos"][..(seed % 3) as usize] {
            workloads.push(Workload::new(world.add_repository(name), Record::default()));
        }
        let model = std::mem::replace(&mut world.model, ScriptedModel::start().await.unwrap());
        let agents = Agents {
            workloads: workloads.clone(),
        };
        let _agents = AbortOnDropHandle::new(tokio::spawn(agents.serve(model, rng.fork())));
        let faults = Faults::new(record.clone(), rng.fork());
        Self {
            world,
            record,
            workloads,
            faults,
            rng,
            _agents,
        }
    }

    /// Returns the promises that were broken.
    async fn run(&mut self, kills: u64) -> Vec<String> {
        for _ in 0..kills {
            if self.rng.u8(..10) == 0 {
                self.faults.kill_while_starting(&self.world).await;
                continue;
            }
            self.world.serve().await;
            let workload = self.rng.choice(&self.workloads).unwrap();
            for _ in 0..self.rng.u8(1..=3) {
                self.rng.choice(&self.workloads).unwrap().act(&mut self.rng);
                self.faults.strike(&self.world).await;
                self.faults.let_braid_work(&self.world).await;
            }
            self.faults.kill(&mut self.world, workload).await;
            if self.rng.bool() {
                workload.act(&mut self.rng);
            }
        }
        self.faults.cease(&self.world);
        for workload in &self.workloads {
            workload.record.lock().calm = true;
        }
        self.world.serve().await;
        let mut violations = Vec::new();
        for workload in &self.workloads {
            violations.extend(self.finish_the_work(workload).await);
        }
        if self.rng.bool() {
            self.world.stop().await;
        } else {
            self.faults.kill_now(&mut self.world, "when idle").await;
        }
        violations.extend(oracle::survivors(&self.world.operator.folder).await);
        for Workload { github, record } in &self.workloads {
            violations.extend(github.read(|github| oracle::audit(github, &mut record.lock())));
        }
        violations.extend(self.faults.unplanned_panics(&self.world));
        violations
    }

    /// Waits until all is served. Where Braid says that it is blocked, a maintainer does as it advises.
    async fn finish_the_work(&self, workload: &Workload) -> Vec<String> {
        let (mut before, mut since, mut heeded) = (Vec::new(), Instant::now(), Vec::new());
        loop {
            let (owed, blocks) = workload.github.read(|github| {
                (
                    oracle::owed(github, &workload.record.lock()),
                    oracle::blocks(github),
                )
            });
            for block in blocks
                .into_iter()
                .filter(|block| owed.iter().any(|debt| debt.item == block.item))
            {
                if !heeded.contains(&block) {
                    self.record
                        .count("visible blocks, lifted by a mention", block.item);
                    workload.ask(block.item);
                    heeded.push(block);
                }
            }
            if before.iter().any(|debt| !owed.contains(debt)) {
                since = Instant::now();
            }
            if owed.is_empty() && self.is_at_rest().await {
                return Vec::new();
            }
            if since.elapsed() > STANDSTILL {
                let groups = self.world.status().await.groups;
                let status: Vec<_> = groups
                    .iter()
                    .map(|it| format!("#{} {}", it.item, it.state))
                    .collect();
                let lost = owed
                    .iter()
                    .map(|debt| format!("lost: {} on #{}", debt.what, debt.item));
                return lost
                    .chain([format!("standstill: {}", status.join(", "))])
                    .collect();
            }
            before = owed;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// A write that is still to come could be a double, so the verdict waits for it.
    async fn is_at_rest(&self) -> bool {
        use GroupState::{Blocked, Dormant, Idle};
        let ask = async || {
            self.world
                .try_ask(braid::socket::Operation::Status { item: None })
                .await?
                .ok()
        };
        let status: braid::status::Instance = eventually("Braid's status", ask).await;
        status.outbox.is_empty()
            && status
                .groups
                .iter()
                .all(|group| matches!(group.state, Idle | Blocked | Dormant))
    }

    fn keep_evidence(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        for (index, workload) in self.workloads.iter().enumerate() {
            let story = workload.record.lock().story.join("\n");
            std::fs::write(folder.join(format!("story-{index}.log")), story).unwrap();
        }
        std::fs::write(folder.join("serve.log"), self.world.log()).unwrap();
        for file in std::fs::read_dir(self.world.config.database_dir())
            .into_iter()
            .flatten()
            .flatten()
        {
            // A Braid that still runs may have removed it since.
            std::fs::copy(file.path(), folder.join(file.file_name())).ok();
        }
    }
}
