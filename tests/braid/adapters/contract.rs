//! Orders that reach a session at an awkward moment.

use braid::agent_session::TurnEnd;
use braid::demo::agents::Agent;

use super::rig::{Events, Rig, input, soon};
use crate::agents::for_every_agent;

for_every_agent!(orders_that_come_too_early_or_too_late_do_no_harm);

async fn orders_that_come_too_early_or_too_late_do_no_harm(agent: Agent) {
    let rig = Rig::new(agent).await;
    let (provider, session) = rig.open().await;
    session.steer(6, input("", "Said to nobody."));
    session.interrupt();
    let (events, turn) = rig.ask(&*session, "/clear is only text here.", "Work.").await;
    assert!(turn.input().contains("/clear is only text") && !turn.transcript().contains("Said to nobody."));
    turn.finish("Done.");
    assert_eq!(events.end().await.0, TurnEnd::Completed);

    let events = Events(session.start_turn(input("More.", "Never mind.")));
    session.interrupt();
    assert_eq!(events.end().await.0, TurnEnd::Interrupted);

    provider.shutdown().await;
    soon(session.lost()).await;
    let late = Events(session.start_turn(input("", "Anyone there?")));
    assert_eq!(late.end().await.0, TurnEnd::Unknown { collateral: false });
}
