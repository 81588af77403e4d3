//! What reaches a collector, and what never does.

use braid::config;
use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::telemetry::{PAYLOAD, Telemetry, TraceParent};
use opentelemetry_proto::tonic::trace::v1::Span;
use secrecy::ExposeSecret;
use tracing::{info_span, trace};
use url::Url;

use crate::collector::{Collector, Received};
use crate::world::{Mode, World};

async fn record(endpoint: &Url, sample_ratio: f64, payloads: bool, story: impl FnOnce()) {
    let settings = config::Telemetry {
        endpoint: Some(endpoint.clone()),
        sample_ratio,
        payloads,
    };
    let telemetry = Telemetry::new(&settings).unwrap();
    tracing::dispatcher::with_default(telemetry.dispatch(), story);
    telemetry.shutdown().await;
}

/// A change arrives, and a turn takes up its trace from a stored string.
fn change_and_turn() {
    let stored = info_span!("change").in_scope(|| serde_json::to_string(&TraceParent::current()).unwrap());
    let turn = info_span!("turn");
    serde_json::from_str::<TraceParent>(&stored).unwrap().adopt(&turn);
    turn.in_scope(|| trace!(target: PAYLOAD, context = "a private plan"));
}

/// One mention and its reply, through the real binary. A clean stop sends all that is buffered.
async fn observed_turn(mode: Mode, sample_ratio: f64, payloads: bool) -> (World, Received, Vec<String>) {
    let collector = Collector::start().await;
    let settings = config::Telemetry {
        endpoint: Some(collector.url.clone()),
        sample_ratio,
        payloads,
    };
    let mut world = World::start_with(mode, |config| config.telemetry = settings).await;
    // Braid polls once as it starts, even with webhooks, and that poll must not find the mention first.
    world.idle_issue("An earlier matter.").await;
    let (_, mut turn) = world.mention_new_issue("A private plan.").await;
    let asked = format!(
        "printf 'url={}\\n' | git credential fill",
        world.github.clone_url()
    );
    let git_token = turn.ok(&format!("{asked} | sed -n 's/^password=//p'")).await;
    let session_token = turn.ok("printenv BRAID_SESSION_TOKEN").await;
    turn.reply("A private answer.").await;
    world.assert_quiet().await;

    let link = world.status().await.service.unwrap().dashboard;
    let dashboard = braid::http::client(&link.parse().unwrap())
        .build()
        .unwrap()
        .get(&link)
        .send();
    assert!(dashboard.await.unwrap().status().is_success());
    let secrets = [
        world.github.token(),
        &world.github.webhook_secret(),
        world.github.app_key().lines().nth(1).unwrap(),
        braid::home::operator_key(&world.config).unwrap().expose_secret(),
        link.split_once("key=").unwrap().1,
        &git_token,
        &session_token,
        // Every JSON Web Token starts so.
        "eyJ0eXAi",
    ]
    .map(|secret| secret.trim().to_owned());
    world.stop().await;
    let received = collector
        .until(|r| !r.metrics.is_empty() && r.mentions("turn completed"))
        .await;
    (world, received, secrets.into())
}

/// The spans from the root of its trace down to the last one with this name and parent.
fn lineage<'a>(received: &'a Received, parent_name: &str, name: &str) -> Vec<&'a Span> {
    let parent = |span: &&Span| received.spans.iter().find(|it| it.span_id == span.parent_span_id);
    let mut named = received.spans.iter().filter(|span| span.name == name);
    let last = named.rfind(|span| parent(span).is_some_and(|it| it.name == parent_name));
    let mut spans: Vec<_> = std::iter::successors(last, parent).collect();
    spans.reverse();
    spans
}

#[tokio::test(flavor = "multi_thread")]
async fn one_trace_follows_a_mention_to_its_reply_and_no_signal_holds_text_or_a_credential() {
    for (mode, arrival) in [(Mode::App, "webhook"), (Mode::Token, "poll")] {
        let (world, received, secrets) = observed_turn(mode, 1.0, false).await;
        let (turn, write) = (
            lineage(&received, "read", "turn"),
            lineage(&received, "braid gh", "write"),
        );
        let names = |spans: &[&Span]| spans.iter().map(|span| span.name.clone()).collect::<Vec<_>>();
        assert_eq!(names(&turn), [arrival, "read", "turn"]);
        assert_eq!(names(&write), [arrival, "read", "braid gh", "write"]);
        assert!(
            turn.iter()
                .chain(&write)
                .all(|span| span.trace_id == turn[0].trace_id)
        );
        for name in [
            "reads",
            "turns",
            "turn.seconds",
            "tokens.input",
            "tokens.output",
            "writes",
        ] {
            assert!(
                received
                    .metrics
                    .iter()
                    .any(|metric| metric.name == format!("braid.{name}")),
                "{name}"
            );
        }
        assert!(received.mentions("service.instance.id"));
        assert!(received.logs.iter().any(|log| log.span_id == turn[2].span_id));
        for private in secrets
            .iter()
            .map(String::as_str)
            .chain(["A private plan", "A private answer"])
        {
            assert!(
                !received.mentions(private) && !world.log().contains(private),
                "{private:?} got out"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn payloads_are_exported_once_opted_in_whatever_the_ratio_and_credentials_never() {
    let (world, received, secrets) = observed_turn(Mode::App, 0.0, true).await;
    assert!(received.spans.is_empty());
    assert!(received.mentions("A private plan") && received.mentions("A private answer"));
    assert!(!world.log().contains("A private"));
    for secret in secrets {
        assert!(!received.mentions(&secret), "{secret:?} got out");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_standard_variables_choose_the_collector_and_the_name_of_the_service() {
    let collector = Collector::start().await;
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    world.operator.env.extend([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.to_string()),
        ("OTEL_SERVICE_NAME", "widget-agents".into()),
    ]);
    world.serve().await;
    world.stop().await;
    let received = collector.until(|received| !received.logs.is_empty()).await;
    assert!(received.mentions("widget-agents"));
}

#[tokio::test]
async fn a_collector_that_hangs_holds_up_neither_a_reply_nor_the_stop() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    world.operator.env.push((
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        format!("http://{}", silent.local_addr().unwrap()),
    ));
    world.serve().await;
    world.idle_issue("It wobbles.").await;
    world.stop().await;
    assert!(
        world
            .log()
            .contains("the collector did not take the last telemetry")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_is_kept_whole_or_not_at_all() {
    let collector = Collector::start().await;
    record(&collector.url, 0.5, false, || {
        (0..100).for_each(|_| change_and_turn())
    })
    .await;
    let received = collector.until(|r| !r.spans.is_empty()).await;
    let traces = |name| {
        received
            .spans
            .iter()
            .filter(move |span| span.name == name)
            .map(|span| &span.trace_id)
    };
    assert!(traces("change").eq(traces("turn")));
    assert!((1..100).contains(&traces("change").count()));
}

#[tokio::test]
async fn spans_that_overflow_the_queue_are_dropped_and_not_waited_for() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap())
        .parse()
        .unwrap();
    // These are more spans than the queue holds. Waiting for room would take a timeout for each batch.
    let busy = record(&url, 1.0, true, || (0..3000).for_each(|_| change_and_turn()));
    assert!(
        tokio::time::timeout(std::time::Duration::from_secs(30), busy)
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn a_turns_span_says_which_agent_used_how_many_tokens() {
    let (_, received, _) = observed_turn(Mode::App, 1.0, false).await;
    let turn = received.spans.iter().find(|span| span.name == "turn").unwrap();
    for (name, value) in [
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.usage.input_tokens", "200"),
        ("gen_ai.usage.cache_read.input_tokens", "120"),
    ] {
        let attribute = turn.attributes.iter().find(|attribute| attribute.key == name);
        assert!(
            format!("{attribute:?}").contains(value),
            "{name} is {attribute:?}"
        );
    }
}
