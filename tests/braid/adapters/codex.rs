//! What is particular to Codex: a process that sessions share.

use braid::agent_session::{TurnEnd, TurnEvent};
use braid::demo::agent::fault;
use braid::demo::agents::Agent;

use super::rig::{Rig, input, soon};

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
    assert_eq!(
        bystander_events.end().await.0,
        TurnEnd::Unknown { collateral: true }
    );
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
