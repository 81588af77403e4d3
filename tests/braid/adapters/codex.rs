//! What is particular to Codex: a process that sessions share, and a sandbox.

use std::io::Write;
use std::os::unix::net::UnixListener;

use braid::agent_session::{Confinement, TurnEnd, TurnEvent};
use braid::demo::agent::fault;
use braid::demo::agents::Agent;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::rig::{Rig, input, soon, write};

#[tokio::test]
async fn a_session_that_ignores_its_interrupt_costs_the_others_their_turns_but_no_blame() {
    let rig = Rig::new(Agent::Scripted).await;
    let (provider, stuck) = rig.open().await;
    let bystander = provider.open(&rig.spec, None).await.unwrap();
    let (stuck_events, mut turn) = rig.ask(&*stuck, "Context.", "Work.").await;
    let (bystander_events, _thinking) = rig.ask(&*bystander, "Context.", "Work.").await;
    turn.run(fault::IGNORE_INTERRUPTS).await.unwrap();

    soon(stuck.close()).await;
    assert_eq!(stuck_events.end().await.0, TurnEnd::Unknown { collateral: false });
    assert_eq!(bystander_events.end().await.0, TurnEnd::Unknown { collateral: true });
    soon(provider.closed()).await;
    assert!(provider.open(&rig.spec, None).await.is_err());
}

#[tokio::test]
async fn closing_one_session_leaves_anothers_turn_running() {
    let rig = Rig::new(Agent::Scripted).await;
    let (provider, first) = rig.open().await;
    let second = provider.open(&rig.spec, None).await.unwrap();
    let (first_events, _thinking) = rig.ask(&*first, "Context.", "Work.").await;
    let (second_events, mut turn) = rig.ask(&*second, "Context.", "Work.").await;
    first.steer(1, input("", "Too late."));
    first.close().await;
    let (end, events) = first_events.end().await;
    assert!(end == TurnEnd::Interrupted && !events.contains(&TurnEvent::SteerRead(1)));

    turn.run(fault::COMPACT).await.unwrap();
    turn.finish("Done.");
    let (end, events) = second_events.end().await;
    assert!(end == TurnEnd::Completed && events.contains(&TurnEvent::Compacted));
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_sandbox_allows_the_socket_and_commits_and_nothing_more() {
    let mut rig = Rig::new(Agent::Codex).await;
    let (root, git) = (rig.root.clone(), rig.spec.source.join(".git"));
    write(&root.join("secrets/key"), "secret");
    write(&root.join("state/database"), "secret");
    rig.spec.confinement = Some(Confinement {
        writable: vec![rig.spec.worktree.clone(), git.clone(), git.join("worktrees/worktree")],
        read_only: vec![git.join("hooks"), git.join("config")],
        denied: vec![root.join("secrets"), root.join("state"), root.join("not-there")],
    });
    let listener = UnixListener::bind(root.join("socket")).unwrap();
    std::thread::spawn(move || listener.incoming().try_for_each(|stream| stream?.write_all(b"hello")));

    let (provider, mut session) = rig.open().await;
    // The second round is in the resumed session.
    for _ in 0..2 {
        let (events, mut turn) = rig.ask(&*session, "Context.", "Work.").await;
        for (command, allowed) in [
            (
                r#"perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("../socket"); exit(<$s> ne "hello")'"#,
                true,
            ),
            (
                "date +%N >> a && git add a && git -c user.name=a -c user.email=a@example.com commit -m a",
                true,
            ),
            ("bash -lc 'command -v braid'", true),
            ("mktemp | xargs rm", true),
            ("grep secret ../secrets/key", false),
            ("grep secret ../state/database", false),
            ("touch ../source/.git/hooks/post-checkout", false),
            ("git config core.fsmonitor evil", false),
            ("touch ../source/file", false),
            ("touch ../bin/git", false),
        ] {
            let output = turn.run(command).await.unwrap();
            assert_eq!(output.code == 0, allowed, "{command}: {output:?}");
        }
        turn.finish("Done.");
        assert_eq!(events.end().await.0, TurnEnd::Completed);
        session.close().await;
        session = provider.open(&rig.spec, Some(session.id())).await.unwrap();
    }
    assert!(!std::fs::read_to_string(root.join("home/config.toml")).unwrap().contains("trusted"));
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_memory_levels_off_over_many_sessions() {
    let rig = Rig::new(Agent::Codex).await;
    let provider = rig.connect().await.unwrap();
    let context = "A long discussion. ".repeat(20_000);
    let mut footprints = Vec::new();
    for _ in 0..3 {
        for _ in 0..30 {
            let session = provider.open(&rig.spec, None).await.unwrap();
            let (events, turn) = rig.ask(&*session, &context, "Work.").await;
            turn.finish("Done.");
            assert_eq!(events.end().await.0, TurnEnd::Completed);
            session.close().await;
        }
        footprints.push(megabytes_of(&format!("CODEX_HOME={}", rig.root.join("home").display())));
    }
    println!("megabytes after every 30 sessions: {footprints:?}");
    // A thread that stayed loaded would hold over a megabyte.
    assert!(footprints[0] > 0 && footprints[2] < footprints[1] + 30, "{footprints:?}");
}

/// The resident memory of the processes that have `variable` in their environment.
fn megabytes_of(variable: &str) -> u64 {
    let mut system = System::new().unwrap();
    let details =
        ProcessRefreshKind::nothing().without_tasks().with_memory().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let ours =
        system.processes().values().filter(|process| process.environ().iter().any(|entry| entry == variable));
    ours.map(|process| process.memory()).sum::<u64>() >> 20
}
