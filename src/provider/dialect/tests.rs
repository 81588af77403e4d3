use super::*;
use crate::provider::acp::AcpDialect;
use crate::provider::codex::CodexDialect;
use crate::provider::pi::PiDialect;

/// Messages of all three protocols. `?` stands for a small number, so that ids often match.
const MESSAGES: &[&str] = &[
    r#"{"id":?,"result":{"turn":{"id":"?"},"stopReason":"end_turn","outcome":"injected"}}"#,
    r#"{"id":?,"error":{"code":-32000}}"#,
    r#"{"id":?,"result":7}"#,
    r#"{"method":"turn/started","params":{"turn":{"id":"?"}}}"#,
    r#"{"method":"turn/completed","params":{"turn":{"id":"?","error":{"codexErrorInfo":{"a":[]}}}}}"#,
    r#"{"method":"item/completed","params":{"turnId":"?","item":{"type":"userMessage","clientId":"?"}}}"#,
    r#"{"method":"thread/tokenUsage/updated","params":{"tokenUsage":{"total":?,"last":{"inputTokens":-1}}}}"#,
    r#"{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call","toolCallId":"?"}}}"#,
    r#"{"method":"session/update","params":{"update":{"sessionUpdate":"compaction_update","status":"completed"}}}"#,
    r#"{"type":"response","id":"?","success":true}"#,
    r#"{"type":"response","id":"?"}"#,
    r#"{"type":"message_end","message":{"role":"user","content":"steer ?"}}"#,
    r#"{"type":"agent_start"}"#,
    r#"{"type":"agent_settled"}"#,
];

/// Gives the dialect random orders and messages. Returns whether a turn ended and a receipt was given.
fn play(mut dialect: impl Dialect, seed: u64) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut is_running = false;
    let mut unread_steers = Vec::new();
    let mut has_ended = false;
    let mut has_given_a_receipt = false;
    for _ in 0..200 {
        let number = random.u64(1..6);
        let context = random.choice(["", "text", "$name"]).unwrap().to_owned();
        let input = TurnInput {
            context,
            request: format!("steer {number}"),
            ..TurnInput::default()
        };
        let outputs = match random.u8(..10) {
            0 if !is_running => {
                is_running = true;
                unread_steers.clear();
                dialect.start(input)
            }
            1 => {
                unread_steers.push(number);
                dialect.steer(number, input)
            }
            2 if number == 1 => dialect.interrupt(),
            _ => {
                let line = random.choice(MESSAGES).unwrap().replace('?', &number.to_string());
                let Ok(message) = serde_json::from_str(&line) else {
                    continue;
                };
                dialect.receive(message)
            }
        };
        for output in outputs {
            let Output::Emit(event) = output else { continue };
            assert!(is_running, "seed {seed}: {event:?} outside a turn");
            match event {
                TurnEvent::Ended(_) => {
                    is_running = false;
                    has_ended = true;
                }
                TurnEvent::SteerRead(receipt) => {
                    let index = unread_steers.iter().position(|unread| *unread == receipt);
                    unread_steers
                        .remove(index.unwrap_or_else(|| panic!("seed {seed}: a receipt for no steer")));
                    has_given_a_receipt = true;
                }
                _ => {}
            }
        }
    }
    has_ended && has_given_a_receipt
}

#[test]
fn whatever_a_program_says_events_stay_inside_turns_and_receipts_answer_steers() {
    let dialects: [fn(u64) -> bool; 3] = [
        |seed| play(CodexDialect::new("t"), seed),
        |seed| play(PiDialect::default(), seed),
        |seed| play(AcpDialect::new("s", None), seed),
    ];
    for play in dialects {
        let telling_runs = (0..400).filter(|seed| play(*seed)).count();
        assert!(telling_runs > 0);
    }
}
