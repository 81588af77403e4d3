//! Programs that misbehave, played by shell scripts.

use braid::agent_session::{Activity, FailureKind, TurnEnd, TurnEvent, TurnFailure};
use braid::config::ProviderKind;
use braid::demo::agents::Agent;

use super::rig::{Events, Rig, input, soon};

/// `hear` reads a message, and `reply` answers the last one that was heard.
const VERBS: &str = r#"
hear() { read -r line || exit; id=$(printf %s "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p'); }
reply() { echo "{\"id\":$id,\"result\":$1}"; }
ended() { echo "{\"method\":\"turn/completed\",\"params\":{\"threadId\":\"t\",\"turn\":{\"id\":\"$1\",\"status\":\"$2\"}}}"; }
"#;
const CODEX_OPENS: &str = r#"hear; reply {}; hear; hear; reply {}
    hear; reply '{"config":{}}'; hear; reply '{"thread":{"id":"t"}}'"#;
const ACP_OPENS: &str = r#"hear; reply '{"protocolVersion":1}'; hear; reply '{"sessionId":"s"}'"#;
const PI_OPENS: &str = r#"hear; command=${line#*:}
    echo "{\"type\":\"response\",\"command\":${command%\}},\"success\":true,\"data\":{\"models\":[1],\"messageCount\":0}}""#;
const ASKS_AFTER_ITS_TURN: &str = r#"reply '{"stopReason":"end_turn"}'
    echo '{"id":1,"method":"session/request_permission","params":{"options":[{"kind":"allow_once","optionId":"now"}]}}'
    hear; echo "$line" > "$HOME/answer""#;

async fn fake(kind: ProviderKind, script: &str) -> Rig {
    let mut rig = Rig::new(Agent::Scripted).await;
    rig.config.kind = kind;
    rig.config.command = ["bash", "-c", &format!("{VERBS}{script}"), "fake"]
        .map(str::to_owned)
        .into();
    rig
}

/// Runs `count` turns against a program that opens a session properly, hears a prompt, and then follows `script`.
async fn turns(kind: ProviderKind, count: usize, script: &str) -> Vec<(TurnEnd, Vec<TurnEvent>)> {
    let opens = match kind {
        ProviderKind::Codex => CODEX_OPENS,
        ProviderKind::Pi => PI_OPENS,
        ProviderKind::Acp => ACP_OPENS,
    };
    let rig = fake(kind, &format!("{opens}; hear\n{script}\nwhile hear; do :; done")).await;
    let (_provider, session) = rig.open().await;
    let mut turns = Vec::new();
    for _ in 0..count {
        turns.push(Events(session.start_turn(input("", "Work."))).end().await);
    }
    turns
}

async fn end_of_turn(kind: ProviderKind, script: &str) -> TurnEnd {
    turns(kind, 1, script).await.remove(0).0
}

#[tokio::test]
async fn a_program_gets_only_the_environment_that_it_was_given() {
    // Cargo sets both of its variables for this test.
    let script = r#"echo "[$CARGO_PKG_NAME|$CARGO_PKG_VERSION|$SET]" >&2"#;
    let mut rig = fake(ProviderKind::Codex, script).await;
    rig.config.pass_env = vec!["CARGO_PKG_NAME".to_owned(), "UNSET".to_owned()];
    rig.config.env.insert("SET".to_owned(), "yes".to_owned());
    assert!(
        rig.connect()
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("[braid||yes]")
    );
}

#[tokio::test]
async fn an_end_that_precedes_its_start_or_comes_twice_ends_one_turn() {
    let script = r#"ended 1 completed; first=$id; hear; next=$id
        id=$first; reply '{"turn":{"id":"1"}}'; ended 1 completed
        id=$next; reply '{"turn":{"id":"2"}}'; ended 1 completed; ended 2 interrupted"#;
    let turns = turns(ProviderKind::Codex, 2, script).await;
    assert_eq!(
        [&turns[0].0, &turns[1].0],
        [&TurnEnd::Completed, &TurnEnd::Interrupted]
    );
}

#[tokio::test]
async fn a_last_message_counts_however_fast_death_follows() {
    for (kind, last) in [
        (ProviderKind::Codex, "ended 1 completed"),
        (
            ProviderKind::Pi,
            r#"printf '{"type":"agent_start"}\n{"type":"agent_settled"}'"#,
        ),
        (ProviderKind::Acp, r#"reply '{"stopReason":"end_turn"}'"#),
    ] {
        let script = format!("yes garbage | head -n 50000; {last}; kill -9 $$");
        assert_eq!(end_of_turn(kind, &script).await, TurnEnd::Completed, "{kind}");
    }
}

#[tokio::test]
async fn a_program_that_dies_closes_its_output_or_floods_it_leaves_an_unknown_turn() {
    for (kind, script) in [
        (ProviderKind::Codex, "sleep 600 & exit 0"),
        (ProviderKind::Pi, "exec >&-"),
        (ProviderKind::Acp, "cat /dev/zero"),
    ] {
        assert_eq!(
            end_of_turn(kind, script).await,
            TurnEnd::Unknown { collateral: false },
            "{script}"
        );
    }
}

#[tokio::test]
async fn a_refused_prompt_fails_its_turn() {
    let refuse = r#"echo "{\"id\":$id,\"error\":{\"code\":1,\"message\":\"no\"}}""#;
    let pi_refuses = r#"echo "{\"id\":$id,\"type\":\"response\",\"success\":false,\"error\":\"no\"}""#;
    for (kind, script) in [
        (ProviderKind::Codex, refuse),
        (ProviderKind::Acp, refuse),
        (ProviderKind::Pi, pi_refuses),
    ] {
        let failure = TurnFailure {
            kind: FailureKind::Other,
            detail: "no".to_owned(),
        };
        assert_eq!(
            end_of_turn(kind, script).await,
            TurnEnd::Failed(failure),
            "{kind}"
        );
    }
}

#[tokio::test]
async fn every_request_from_a_program_gets_an_answer() {
    let ask = r#"prompt=$id; ask() { echo "$1"; hear; [[ $line == *"$2"* ]] || exit; }"#;
    let codex = r#"ask '{"id":0,"method":"item/commandExecution/requestApproval"}' decline
        ask '{"id":"x","method":"something/new"}' -32601; ended 1 completed"#;
    let acp = r#"ask '{"id":1,"method":"fs/read_text_file"}' -32601
        ask '{"id":2,"method":"session/request_permission","params":{"options":[
            {"kind":"allow_always","optionId":"ever"},{"kind":"allow_once","optionId":"now"}]}}' now
        ask '{"id":3,"method":"cursor/ask_question"}' skipped; ask '{"id":4,"method":"cursor/create_plan"}' accepted
        id=$prompt; reply '{"stopReason":"end_turn"}'"#
        .replace("[\n", "[");
    let pi = r#"echo '{"type":"agent_start"}'; ask '{"type":"extension_ui_request","id":"u"}' cancelled
        echo '{"type":"agent_settled"}'"#;
    for (kind, script) in [
        (ProviderKind::Codex, codex),
        (ProviderKind::Acp, &acp),
        (ProviderKind::Pi, pi),
    ] {
        assert_eq!(
            end_of_turn(kind, &format!("{ask}\n{script}")).await,
            TurnEnd::Completed,
            "{kind}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_works_on_after_its_turn_gets_no_permission() {
    let rig = fake(
        ProviderKind::Acp,
        &format!("{ACP_OPENS}; hear\n{ASKS_AFTER_ITS_TURN}"),
    )
    .await;
    let (_provider, session) = rig.open().await;
    assert_eq!(
        Events(session.start_turn(input("", "Work."))).end().await.0,
        TurnEnd::Completed
    );
    soon(session.lost()).await;
    let answer = std::fs::read_to_string(rig.root.join("home/answer")).unwrap();
    assert!(
        answer.contains("cancelled") && !answer.contains("now"),
        "{answer}"
    );
}

#[tokio::test]
async fn pi_is_not_done_until_its_retries_and_compaction_are() {
    let script = r#"echo '{"type":"agent_start"}
        {"type":"message_end","message":{"role":"assistant","stopReason":"error","errorMessage":"500"}}
        {"type":"agent_end","willRetry":false}
        {"type":"compaction_end","result":{}}
        {"type":"message_end","message":{"role":"assistant","stopReason":"stop","content":[{"text":"Done."}]}}
        {"type":"agent_settled","aborted":false}'"#;
    let (end, events) = turns(ProviderKind::Pi, 1, script).await.remove(0);
    assert_eq!(end, TurnEnd::Completed);
    assert!(events.contains(&TurnEvent::Compacted));
    assert!(events.contains(&TurnEvent::Activity(Activity::Message("Done.".to_owned()))));
}

#[tokio::test]
async fn a_plain_acp_agent_gets_its_instructions_in_the_first_prompt_only() {
    let script = r#"[[ $line == *"house rules"* ]] || exit; reply '{"stopReason":"end_turn"}'
        echo '{"method":"session/update","params":{"update":{"sessionUpdate":"compaction_update","status":"completed"}}}'
        hear; [[ $line == *"house rules"* ]] && exit; reply '{"stopReason":"end_turn"}'"#;
    let turns = turns(ProviderKind::Acp, 2, script).await;
    assert!(turns.iter().all(|(end, _)| *end == TurnEnd::Completed));
    assert!(turns[1].1.contains(&TurnEvent::Compacted));
}

#[tokio::test]
async fn closing_does_not_wait_for_a_program_that_stopped_reading() {
    let rig = fake(
        ProviderKind::Acp,
        &format!("{ACP_OPENS}; trap '' TERM; sleep 600"),
    )
    .await;
    let (_provider, session) = rig.open().await;
    let events = Events(session.start_turn(input(&"More than a pipe holds. ".repeat(50_000), "Work.")));
    soon(session.close()).await;
    assert_eq!(events.end().await.0, TurnEnd::Unknown { collateral: false });
}
