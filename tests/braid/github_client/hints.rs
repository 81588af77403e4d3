//! Hints from polling and from webhooks.

use std::convert::Infallible;
use std::time::Duration;

use braid::demo::standin::{Outcome, Verdict};
use braid::github::webhook::{Gate, Interpreter, MAX_BODY_BYTES, Payload, sign};
use braid::github::{Credentials, Cursor};
use braid::model::hint::{Expected, Hint, Sign, Target};
use braid::model::ids::{CommitId, ItemNumber};
use braid::model::part::{Key, Part, source_digest};
use braid::model::snapshot::Account;
use braid::{CredentialsHandle, config};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http_body_util::{Full, StreamBody};
use hyper::body::Frame;
use hyper::{Request, StatusCode};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Rig, cost};

async fn start(rig: &Rig) -> Cursor {
    Cursor::starting_at(rig.client.identify().await.unwrap().now)
}

/// Queries for reviews are spaced by the poll interval. This client's is zero, so that a test need not wait.
async fn unspaced() -> Rig {
    let mut rig = Rig::token().await;
    rig.config.poll_seconds = crate::world::seconds(0.0);
    let handle = CredentialsHandle::new(&rig.config, Credentials::token(rig.github.token().into())).unwrap();
    handle.spawn(None).await.unwrap();
    rig.client = handle.client();
    rig
}

/// Polls, and passes the cursor through its stored form.
async fn poll(rig: &Rig, cursor: &mut Cursor) -> (Vec<Hint>, u64) {
    let ((hints, next), requests) = rig.watch(rig.client.poll(cursor)).await;
    let stored = serde_json::to_string(&next).unwrap();
    assert!(!stored.contains("Prose"));
    *cursor = serde_json::from_str(&stored).unwrap();
    (hints, cost(&requests))
}

#[tokio::test]
async fn polling_tells_each_change_once_and_is_free_in_between() {
    let rig = Rig::token().await;
    let issue = rig
        .maintainer
        .ago(Duration::from_secs(600))
        .open_issue("Old", "@braid");
    let mut cursor = start(&rig).await;
    assert_eq!(poll(&rig, &mut cursor).await.0, []);
    let comment = rig.maintainer.comment(issue, "Prose");
    assert!(
        poll(&rig, &mut cursor)
            .await
            .0
            .iter()
            .any(|hint| hint.expect == Some(Expected::Comment(comment)) && !hint.summons)
    );
    for (body, summons) in [("Prose, @BRAID", true), ("Prose again", false)] {
        rig.maintainer.edit_comment(comment, body);
        let hint = Hint {
            target: Target::Item(issue),
            sign: Sign::Unattributed,
            summons,
            sender: Some(Account::new("maintainer")),
            expect: Some(Expected::Text(
                Key(issue, Part::Comment(comment)),
                source_digest(body),
            )),
            deleted: None,
        };
        assert_eq!(poll(&rig, &mut cursor).await.0, [hint]);
        assert_eq!(poll(&rig, &mut cursor).await, (vec![], 0));
    }
}

#[tokio::test]
async fn polling_pages_through_an_outage_and_then_lets_go_of_it() {
    let rig = Rig::token().await;
    let mut cursor = start(&rig).await;
    (0..230).for_each(|_| _ = rig.maintainer.open_issue("Title", "Prose"));
    assert_eq!(poll(&rig, &mut cursor).await.0.len(), 230);
    assert_eq!(poll(&rig, &mut cursor).await, (vec![], 0));
    rig.github.advance_clock(Duration::from_secs(600));
    for _ in 0..2 {
        assert_eq!(poll(&rig, &mut cursor).await.0, []);
    }
    assert_eq!(poll(&rig, &mut cursor).await, (vec![], 0));
    assert!(serde_json::to_string(&cursor).unwrap().len() < 1000);
}

#[tokio::test]
async fn polling_finds_a_comment_that_is_listed_after_a_newer_one() {
    let rig = Rig::token().await;
    let issue = rig.maintainer.open_issue("Title", "");
    let mut cursor = start(&rig).await;
    rig.github
        .configure(|settings| settings.list_lag = Duration::from_secs(1));
    let late = rig.maintainer.comment(issue, "Late");
    rig.github
        .configure(|settings| settings.list_lag = Duration::ZERO);
    rig.github.advance_clock(Duration::from_secs(5));
    rig.maintainer.comment(issue, "Prompt");
    let found = async {
        while poll(&rig, &mut cursor)
            .await
            .0
            .iter()
            .all(|hint| hint.expect != Some(Expected::Comment(late)))
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), found)
        .await
        .unwrap();
}

#[tokio::test]
async fn polling_finds_a_review_made_in_the_second_of_the_last_poll() {
    let rig = unspaced().await;
    let mut cursor = start(&rig).await;
    let pull = rig.maintainer.open_pr("work", "Change", "");
    poll(&rig, &mut cursor).await;
    rig.maintainer
        .review(pull, Verdict::Commented, "@braid look", &[]);
    rig.github
        .advance_clock(rig.config.list_lag_seconds.0 + Duration::from_secs(2));
    let hints = poll(&rig, &mut cursor).await.0;
    assert!(
        hints
            .iter()
            .any(|hint| hint.summons && hint.target == Target::Item(pull))
    );
    assert_eq!(poll(&rig, &mut cursor).await, (vec![], 0));
}

#[tokio::test]
async fn a_review_that_is_readable_only_later_is_found_when_the_lag_has_passed() {
    let rig = unspaced().await;
    let mut cursor = start(&rig).await;
    let pull = rig.maintainer.open_pr("work", "Change", "");
    rig.github.serve_stale(pull, 1);
    let review = rig
        .maintainer
        .review(pull, Verdict::Commented, "@braid look", &[])
        .review;
    let is_review = |hint: &Hint| hint.expect == Some(Expected::Comment(review));
    assert!(!poll(&rig, &mut cursor).await.0.iter().any(is_review));
    assert_eq!(poll(&rig, &mut cursor).await, (vec![], 0));
    rig.github
        .advance_clock(rig.config.list_lag_seconds.0 + Duration::from_secs(2));
    assert!(poll(&rig, &mut cursor).await.0.iter().any(is_review));
    assert_eq!(poll(&rig, &mut cursor).await, (vec![], 0));
}

#[tokio::test]
async fn an_hour_of_polls_in_a_flood_fits_in_the_hours_requests() {
    let rig = Rig::token().await;
    let issues = ["A", "B"].map(|title| rig.maintainer.open_issue(title, ""));
    let mut cursor = start(&rig).await;
    let (mut units, mut comments) = (0, 0);
    // Three minutes at 300 comments a minute, with a poll every five seconds.
    for _ in 0..36 {
        (0..25).for_each(|n| _ = rig.github.by("outsider").comment(issues[n % 2], "Me too."));
        rig.github.advance_clock(Duration::from_secs(5));
        let (hints, cost) = poll(&rig, &mut cursor).await;
        units += cost;
        comments += hints
            .iter()
            .filter(|hint| matches!(hint.expect, Some(Expected::Comment(_))))
            .count();
    }
    assert_eq!(comments, 900);
    assert!(units * 20 <= 2000, "{units} in three minutes");
}

#[tokio::test]
async fn deliveries_become_hints_in_either_encoding() {
    let rig = Rig::app().await;
    let [issue, child] = ["A", "B"].map(|title| rig.maintainer.open_issue(title, ""));
    let fork = rig
        .github
        .by("outsider")
        .open_fork_pr("work", "Change", "", &[("a", "b")]);
    let id = rig.client.identify().await.unwrap().repository_id;
    let gate = Gate::new(&rig.github.webhook_secret().into());
    let interpreter = Interpreter::new(&rig.config, id);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.github
        .set_webhook_url(format!("http://{}/webhook", listener.local_addr().unwrap()));
    let (sender, mut deliveries) = mpsc::unbounded_channel();
    let handler = move |request| {
        let (gate, sender) = (gate.clone(), sender.clone());
        async move {
            sender.send(gate.admit(request).await.unwrap()).unwrap();
            braid::http::text(StatusCode::ACCEPTED, "")
        }
    };
    let _server = AbortOnDropHandle::new(tokio::spawn(async move {
        braid::http::serve(&listener, handler).await
    }));
    let mut hints = async || {
        rig.github.webhooks_settled().await;
        std::iter::from_fn(|| deliveries.try_recv().ok())
            .flat_map(|verified| verified.delivery(&interpreter).hints)
            .collect::<Vec<_>>()
    };

    for encoding in ["json", "form"] {
        rig.github
            .configure_app(|app| app.webhook_content_type = encoding.into());
        let comment = rig.maintainer.comment(issue, "1 + 1 & @Braid");
        let hint = Hint {
            target: Target::Item(issue),
            sign: Sign::Mention(Part::Comment(comment)),
            summons: true,
            sender: Some(Account::new("maintainer")),
            expect: Some(Expected::Comment(comment)),
            deleted: None,
        };
        assert_eq!(hints().await, [hint]);
    }
    for (label, summons) in [("bug", false), ("Braid", true)] {
        rig.maintainer.label(issue, label);
        assert_eq!(hints().await[0].summons, summons);
    }
    rig.maintainer.add_sub_issue(issue, child);
    assert!(
        hints()
            .await
            .iter()
            .any(|hint| hint.target == Target::Item(child))
    );
    let head = rig.github.pull(fork).head_sha;
    rig.maintainer.report_check(&head, "test", Outcome::Failure, "");
    assert_eq!(hints().await[0].target, Target::Commit(CommitId(head)));
}

#[test]
fn the_unknown_is_reread_and_other_repositories_are_ignored() {
    let interpreter = Interpreter::new(&config::GitHub::default(), 7);
    let summons = Hint {
        summons: true,
        ..Hint::about(Target::Item(ItemNumber(3)))
    };
    for (event, payload, hints) in [
        (
            "issues",
            json!({ "action": "new", "repository": { "id": 7 }, "issue": { "number": 3 } }),
            vec![summons.clone()],
        ),
        (
            "new",
            json!({ "comment": "a string", "repository": { "id": 7 }, "issue": { "number": 3 } }),
            vec![summons],
        ),
        (
            "issues",
            json!({ "action": "new", "repository": { "id": 8 }, "issue": { "number": 3 } }),
            vec![],
        ),
        (
            "installation",
            json!({ "action": "deleted" }),
            vec![Hint::about(Target::Repository)],
        ),
        ("ping", json!({ "zen": "Hello" }), vec![]),
    ] {
        assert_eq!(
            interpreter
                .interpret(event, &Payload::parse(payload.to_string().as_bytes()).unwrap())
                .hints,
            hints,
            "{payload}"
        );
    }
}

fn gate() -> Gate {
    Gate::new(&"secret".into())
}

fn delivery<B>(signed: &[u8], body: B) -> Request<B> {
    let request = Request::post("/webhook")
        .header("x-github-event", "ping")
        .header("x-github-delivery", "1");
    request
        .header("x-hub-signature-256", sign(&"secret".into(), signed))
        .body(body)
        .unwrap()
}

#[tokio::test]
async fn bad_deliveries_are_refused_by_cause() {
    let whole =
        |signed: &str, body: &[u8]| delivery(signed.as_bytes(), Full::new(Bytes::copy_from_slice(body)));
    for (request, status) in [
        (whole("{}", b"{ }"), 401),
        (whole("nonsense", b"nonsense"), 400),
        (whole("", &vec![b' '; MAX_BODY_BYTES + 1]), 413),
        (Request::post("/webhook").body(Full::default()).unwrap(), 401),
        (Request::get("/webhook").body(Full::default()).unwrap(), 405),
        (Request::post("/").body(Full::default()).unwrap(), 404),
    ] {
        assert_eq!(gate().admit(request).await.err().unwrap().status(), status);
    }
}

#[tokio::test]
async fn stalled_senders_hold_bounded_memory_and_starve_no_small_delivery() {
    let gate = gate();
    let chunk = Bytes::from(vec![b' '; 16 << 20]);
    let stalled = || {
        let frames = stream::iter([Ok::<_, Infallible>(Frame::data(chunk.clone()))]).chain(stream::pending());
        gate.admit(delivery(b"", StreamBody::new(frames))).boxed_local()
    };
    let mut held: Vec<_> = (0..4).map(|_| stalled()).collect();
    assert!(held.iter_mut().all(|request| request.now_or_never().is_none()));
    assert_eq!(stalled().await.err().unwrap().status(), 503);
    for padding in [0, 500_000] {
        let body = Bytes::from(format!("{{{}}}", " ".repeat(padding)));
        assert_eq!(
            gate.admit(delivery(&body, Full::new(body.clone())))
                .await
                .unwrap()
                .event,
            "ping"
        );
    }
    assert_eq!(held.remove(0).await.err().unwrap().status(), 408);
}
