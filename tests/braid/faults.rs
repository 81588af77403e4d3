//! One fault at a time, each at a chosen instant, against the real binary.

mod access;
mod catch_up;
mod damage;
mod database;
mod fences;
mod full_disk;
mod idle_sessions;
mod lease;
mod limits;
mod outbox;
mod races;
mod start_and_stop;
mod time;

use braid::demo::agents::Agent;
use braid::demo::standin::{On, Request, StandIn};
use braid::model::ids::ItemNumber;
use braid::model::write::WriteState;
use braid::status::Service;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rusqlite::Connection;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::operator::Ran;
use crate::sleeper::Sleeper;
use crate::world::{Mode, Turn, World, eventually, patiently};

/// A world in which Braid has yet to be started.
async fn unstarted(mode: Mode) -> World {
    World::new(mode, Agent::Scripted, StandIn::start().await).await
}

/// Runs a `braid serve` that is expected to give up.
async fn refused(world: &World) -> Ran {
    world.write_config();
    patiently("`braid serve` to give up", world.operator.run("serve")).await
}

/// A running turn whose reactions have been sent, so that the outbox is empty.
pub async fn quiet_turn(world: &World) -> (ItemNumber, Turn) {
    let started = world.mention_new_issue("It wobbles.").await;
    world.settle().await;
    started
}

/// The requests that create a comment.
pub fn posts() -> On {
    On::rest("POST", "/comments")
}

fn is_post(request: &Request) -> bool {
    request.method == "POST" && request.path.ends_with("/comments")
}

fn count_posts(world: &World) -> usize {
    world.github.requests().into_iter().filter(is_post).count()
}

pub async fn until_write(world: &World, item: ItemNumber, verb: &str, state: WriteState) {
    let what = format!("a {verb} on #{item} to be {state}");
    let found =
        |report: &braid::status::Item| report.writes.iter().any(|w| w.verb == verb && w.state == state);
    world.until_item(item, &what, found).await;
}

async fn service(world: &World) -> Service {
    world.status().await.service.unwrap()
}

/// A second connection to the instance's database, as an operator's `sqlite3` would be.
pub fn database(world: &World) -> Connection {
    Connection::open(world.config.database_file()).unwrap()
}

pub fn count(world: &World, rows: &str) -> i64 {
    database(world)
        .query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0))
        .unwrap()
}

fn client(url: &str) -> reqwest::Client {
    braid::http::client(&url.parse().unwrap()).build().unwrap()
}

async fn until_health(url: &str, status: u16, words: &str) {
    let matches = async || {
        let response = client(url).get(url).send().await.ok()?;
        (response.status() == status && response.text().await.ok()?.contains(words)).then_some(())
    };
    eventually(&format!("/healthz to be {status} with {words:?}"), matches).await;
}

async fn leave_sleeper(world: &World, turn: &mut Turn) -> Sleeper {
    let sleeper = Sleeper::new(&world.operator.folder, &braid::model::ids::random_hex());
    turn.leave_running(&sleeper.command).await.unwrap();
    sleeper.started().await;
    sleeper
}

/// The process that `braid serve` started with this first argument.
fn child(world: &World, subcommand: &str) -> u32 {
    let (system, parent) = (
        processes(ProcessesToUpdate::All),
        sysinfo::Pid::from_u32(world.pid()),
    );
    let mut children = system
        .processes()
        .values()
        .filter(|process| process.parent() == Some(parent));
    children
        .find(|process| process.cmd().get(1).is_some_and(|word| word == subcommand))
        .unwrap()
        .pid()
        .as_u32()
}

fn process<T>(pid: u32, look: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let pid = sysinfo::Pid::from_u32(pid);
    processes(ProcessesToUpdate::Some(&[pid])).process(pid).map(look)
}

fn is_running(pid: u32) -> bool {
    process(pid, |process| process.status() != ProcessStatus::Zombie).unwrap_or(false)
}

async fn until_gone(pid: u32) {
    eventually("the process to end", async || (!is_running(pid)).then_some(())).await;
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

async fn suspend(pid: u32) {
    signal(pid, Signal::SIGSTOP);
    let stopped = async || {
        process(pid, |it| it.status() == ProcessStatus::Stop)
            .unwrap()
            .then_some(())
    };
    eventually("the process to be suspended", stopped).await;
}

fn processes(which: ProcessesToUpdate) -> System {
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_memory()
        .with_cmd(UpdateKind::Always);
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(which, true, details);
    system
}
