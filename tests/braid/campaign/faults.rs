//! Everything that is done to Braid: kills, panics, dead providers and a failing GitHub.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use braid::demo::standin::{Fault, FaultId, On, Request, Webhooks};
use braid::socket::Operation;
use fastrand::Rng;
use jiff::SignedDuration;
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use super::oracle::processes;
use super::record::{Kind, Record};
use super::workload::Workload;
use crate::world::{Mode, World};

const ACTORS: [&str; 22] = [
    "scout",
    "repositories",
    "member",
    "gateway",
    "store",
    "lease",
    "repository",
    "credentials",
    "providers",
    "connection",
    "producer",
    "outbox",
    "groups",
    "group",
    "workspaces",
    "workspace",
    "session",
    "slots",
    "control",
    "poller",
    "ingress",
    "tunnel",
];
/// Waits during a round only pace it. When one runs out, the round goes on.
const LULL: Duration = Duration::from_millis(400);
const AIM: Duration = Duration::from_secs(10);

pub struct Faults {
    record: Record,
    rng: Rng,
    /// Lifted at the next kill, so that no start has to sit out a request's deadline.
    hangs: Vec<FaultId>,
}

impl Faults {
    pub fn new(record: Record, rng: Rng) -> Self {
        Self {
            record,
            rng,
            hangs: Vec::new(),
        }
    }

    /// Something may go wrong.
    pub async fn strike(&mut self, world: &World) {
        match self.rng.u8(..100) {
            0..30 => self.fail_requests(world),
            30..45 => self.unsettle_github(world).await,
            45..70 => self.panic_actor(world).await,
            70..77 => self.kill_provider(world),
            _ => {}
        }
    }

    /// Paces the round by Braid's requests, so that a busy machine meets the same states as an idle one.
    pub async fn let_braid_work(&mut self, world: &World) {
        let is_work = |request: &Request| request.method != "GET";
        for _ in 0..self.rng.u8(..8) {
            let seen = world.github.read(|state| state.requests.len());
            let another = world
                .github
                .until(|state| state.requests[seen..].iter().any(is_work).then_some(()));
            if timeout(LULL, another).await.is_err() {
                break;
            }
        }
        sleep(Duration::from_micros(self.rng.u64(..20_000))).await;
    }

    /// Kills Braid now, or once it is in the middle of a write.
    pub async fn kill(&mut self, world: &mut World, workload: &Workload) {
        let (on, kind) = match self.rng.u8(..20) {
            _ if !self.hangs.is_empty() => return self.kill_now(world, "at a random instant").await,
            0..5 => (On::rest("POST", "/comments"), Kind::Question),
            5 | 6 => (On::rest("POST", "/replies"), Kind::Review),
            7 => (On::rest("POST", "/git/refs"), Kind::Implement),
            8 => (On::rest("POST", "/pulls").containing("draft"), Kind::Implement),
            9 => (On::graphql("Link"), Kind::Implement),
            10 | 11 => (On::rest("POST", "/reviews"), Kind::SecondOpinion),
            12 | 13 => (
                On::rest("POST", "/issues").containing("parent_issue_id"),
                Kind::Split,
            ),
            _ => return self.kill_now(world, "at a random instant").await,
        };
        let (gate, when) = match self.rng.bool() {
            true => (world.github.hold_before(on.once()), "with a write on its way"),
            false => (
                world.github.hold_after(on.once()),
                "with a write applied and unanswered",
            ),
        };
        workload.provoke(kind, &mut self.rng);
        let hit = timeout(AIM, gate.arrived()).await.is_ok();
        self.kill_now(world, if hit { when } else { "at a random instant" })
            .await;
    }

    pub async fn kill_now(&mut self, world: &mut World, when: &str) {
        // Whoever is given the port next must not get these webhooks.
        world.github.configure_app(|app| app.webhook_url = None);
        world.signal(Signal::SIGKILL);
        assert_eq!(
            world.exited().await.signal(),
            Some(9),
            "Braid had stopped by itself"
        );
        self.record.count(&format!("kills of Braid: {when}"), "");
        self.hangs
            .drain(..)
            .for_each(|hang| world.github.clear_fault(hang));
    }

    pub async fn kill_while_starting(&mut self, world: &World) {
        world.write_config();
        let mut serve = world
            .operator
            .command("serve")
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        sleep(Duration::from_millis(self.rng.u64(..150))).await;
        serve.start_kill().unwrap();
        assert_eq!(
            serve.wait().await.unwrap().signal(),
            Some(9),
            "Braid could not start"
        );
        self.record.count("kills of Braid: while it starts", "");
    }

    pub fn cease(&self, world: &World) {
        world.github.clear_faults();
        world.github.release_webhooks();

        self.record.tell("the faults are over");
    }

    /// Supervision would hide these from the oracle.
    pub fn unplanned_panics(&self, world: &World) -> Vec<String> {
        let log = world.log();
        let panics = log
            .lines()
            .filter(|line| line.contains("panicked at") && !line.contains("actors/kit/crash.rs"));
        panics.map(|line| format!("unplanned panic: {line}")).collect()
    }

    fn fail_requests(&mut self, world: &World) {
        let targets = [
            On::any(),
            On::graphql("Item"),
            On::rest("POST", "/comments"),
            On::rest("POST", "/comments"),
            On::rest("POST", "/pulls"),
            On::rest("POST", "/graphql"),
        ];
        let on = self.rng.choice(targets).unwrap().times(self.rng.u32(1..=2));
        let (status, second) = (self.rng.choice([500, 502, 503]).unwrap(), Duration::from_secs(1));
        let (name, on, fault) = match self.rng.u8(..16) {
            0 | 1 => (
                "latency",
                on,
                Fault::Latency(Duration::from_millis(self.rng.u64(..150))),
            ),
            2 | 3 => ("5xx", on, Fault::Status(status)),
            4 | 5 => ("disconnect", on, Fault::Disconnect),
            6..9 => ("applied, then 5xx", on, Fault::ApplyThenStatus(status)),
            9..12 => ("applied, then disconnect", on, Fault::ApplyThenDisconnect),
            12 => ("no answer", on.once(), Fault::Hang),
            13 => ("primary rate limit", on.once(), Fault::PrimaryLimit(second)),
            14 => ("secondary rate limit", on.once(), Fault::SecondaryLimit(second)),
            _ => (
                "partial data",
                On::graphql("Item").once(),
                Fault::PartialData("comments"),
            ),
        };
        self.record
            .count(&format!("GitHub faults: {name}"), format_args!("{on:?}"));
        let id = world.github.fault(on, fault.clone());
        self.hangs.extend(matches!(fault, Fault::Hang).then_some(id));
    }

    async fn unsettle_github(&mut self, world: &World) {
        let github = &world.github;
        let name = match self.rng.u8(..if world.mode == Mode::App { 10 } else { 4 }) {
            0 | 1 => {
                github.configure(|settings| settings.list_lag = Duration::from_millis(self.rng.u64(..200)));
                "list lag"
            }
            2 => {
                // A clock does not run backwards.
                github.configure(|settings| {
                    settings.clock_skew += SignedDuration::from_secs(self.rng.i64(1..120))
                });
                "clock skew"
            }
            3 => {
                github.revoke_tokens();
                self.let_braid_work(world).await;
                github.restore_tokens();
                "tokens revoked"
            }
            4 => {
                github.expire_tokens();
                "tokens expired"
            }
            5 => {
                github.webhooks(Webhooks::Hold);
                self.let_braid_work(world).await;
                github.release_webhooks_as(|held| self.rng.shuffle(held));
                "webhooks reordered"
            }
            6 => {
                github.webhooks(Webhooks::Drop);
                "webhooks dropped"
            }
            7 => {
                github.webhooks(Webhooks::Delay(Duration::from_millis(200)));
                "webhooks delayed"
            }
            8 => {
                github.webhooks(Webhooks::Repeat(2));
                "webhooks repeated"
            }
            _ => {
                github.uninstall_app();
                self.let_braid_work(world).await;
                github.install_app();
                "App uninstalled"
            }
        };
        self.record.count(&format!("GitHub faults: {name}"), "");
    }

    async fn panic_actor(&mut self, world: &World) {
        // Those that carry turns and writes have the most to lose.
        let actor = self
            .rng
            .choice([&ACTORS[..], &["group", "session", "outbox", "store"]].concat())
            .unwrap();
        // Control may go down with the answer.
        let answer = world.try_ask(Operation::Crash { actor: actor.into() }).await;
        if answer == Some(Ok(true)) || (answer.is_none() && matches!(actor, "control" | "store")) {
            self.record.count(&format!("panics: {actor}"), "");
        }
    }

    fn kill_provider(&self, world: &World) {
        let system = processes();
        for process in system.processes().values() {
            // A sandbox or a worker may stand between Braid and the program.
            let mut ancestors = std::iter::successors(process.parent(), |pid| system.process(*pid)?.parent());
            if ancestors.any(|ancestor| ancestor.as_u32() == world.pid())
                && process.cmd().iter().any(|argument| argument == "scripted-agent")
                && process.kill()
            {
                self.record.count("kills of the agent program", process.pid());
            }
        }
    }
}
