//! What reaches a collector, and what never does.

use braid::config;
use braid::telemetry::{METRIC, PAYLOAD, Telemetry, TraceParent};
use tracing::{info, info_span, trace};
use url::Url;

use crate::collector::Collector;

async fn record(endpoint: &Url, sample_ratio: f64, payloads: bool, story: impl FnOnce()) {
    let settings = config::Telemetry { endpoint: Some(endpoint.clone()), sample_ratio, payloads };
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

#[tokio::test(flavor = "multi_thread")]
async fn all_three_signals_arrive_and_one_trace_crosses_the_database() {
    let collector = Collector::start().await;
    record(&collector.url, 1.0, false, || {
        change_and_turn();
        info!(item = 12, "a turn ended");
        info!(target: METRIC, { monotonic_counter.turns = 1_u64, histogram.turn_seconds = 0.5 }, "measured");
        info!(target: "hyper_util::client", "a connection was pooled");
    })
    .await;

    let received =
        collector.until(|r| r.spans.len() == 2 && r.metrics.len() == 2 && !r.logs.is_empty()).await;
    let (change, turn) = (received.span("change"), received.span("turn"));
    assert_eq!((&turn.trace_id, &turn.parent_span_id), (&change.trace_id, &change.span_id));
    assert!(received.metrics.iter().any(|metric| metric.name == "turns"));
    assert_eq!(received.logs.len(), 1);
    assert!(received.mentions("a turn ended"));
    assert!(!received.mentions("a private plan"));
}

#[tokio::test(flavor = "multi_thread")]
async fn payloads_are_exported_once_opted_in() {
    let collector = Collector::start().await;
    record(&collector.url, 1.0, true, change_and_turn).await;
    let received = collector.until(|r| r.spans.len() == 2 && r.mentions("a private plan")).await;
    assert_eq!(received.logs[0].span_id, received.span("turn").span_id);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_is_kept_whole_or_not_at_all() {
    let collector = Collector::start().await;
    record(&collector.url, 0.5, false, || (0..100).for_each(|_| change_and_turn())).await;
    let received = collector.until(|r| !r.spans.is_empty()).await;
    let traces =
        |name| received.spans.iter().filter(move |span| span.name == name).map(|span| &span.trace_id);
    assert!(traces("change").eq(traces("turn")));
    assert!((1..100).contains(&traces("change").count()));
}

#[tokio::test]
async fn a_collector_that_never_answers_blocks_neither_work_nor_the_stop() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap()).parse().unwrap();
    // These are more spans than the queue holds. Waiting for room would take a timeout for each batch.
    let busy = record(&url, 1.0, true, || (0..3000).for_each(|_| change_and_turn()));
    assert!(tokio::time::timeout(std::time::Duration::from_secs(30), busy).await.is_ok());
}
