//! Durable acknowledgements a second, beside a receiver that verifies and stores nothing.

use std::process::Stdio;
use std::time::{Duration, Instant};

use braid::github::webhook;
use braid::model::ids::random_hex;
use bytes::Bytes;
use futures::future::join_all;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::world::{Mode, World, seconds};
use crate::{millis, report};

const CONNECTIONS: usize = 32;
const WARM_UP: Duration = Duration::from_secs(2);
const SPELL: Duration = Duration::from_secs(5);
/// About the size of GitHub's own `issue_comment` payloads.
const PAYLOAD_BYTES: usize = 12_000;
const OCTOKIT: &str = "import { Webhooks, createNodeMiddleware } from '@octokit/webhooks'; import http from 'node:http';
    const middleware = createNodeMiddleware(new Webhooks({ secret: process.env.SECRET }), { path: '/webhook' });
    const server = http.createServer(middleware).listen(0, '127.0.0.1', () => console.log(server.address().port));";

pub async fn acknowledgements() {
    let world = World::start_with(Mode::App, |config| config.runtime.retry_seconds = seconds(2.0)).await;
    // Braid follows the Issue, so each delivery is also committed as a hint, and the Issue is reread meanwhile.
    world.idle_issue("It wobbles.").await;
    let delivery = world
        .github
        .deliveries()
        .into_iter()
        .rfind(|delivery| delivery.event == "issue_comment")
        .unwrap();
    let mut payload: serde_json::Value = serde_json::from_slice(&delivery.body).unwrap();
    for n in 0..(PAYLOAD_BYTES - payload.to_string().len()) / 80 {
        payload["repository"][format!("more_{n:03}_url")] =
            format!("https://api.example/repos/acme/widgets/more/{n:016}").into();
    }
    let (body, secret) = (Bytes::from(payload.to_string()), world.github.webhook_secret());

    let mut node = Command::new("node");
    node.args(["--input-type=module", "-e", OCTOKIT])
        .current_dir(std::env::var("BRAID_BENCH_BASELINE").unwrap());
    let mut node = node
        .env("SECRET", &secret)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let port = BufReader::new(node.stdout.take().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap();

    let (baseline, _) = flood(&format!("http://127.0.0.1:{port}/webhook"), &secret, &body).await;
    let (rate, slowest) = flood(&world.github.webhook_url().unwrap(), &secret, &body).await;
    report(
        "Durable webhook acknowledgements, against @octokit/webhooks",
        format!(
            "{rate:.0}/s against {baseline:.0}/s: {:.2}x; slowest {}",
            rate / baseline,
            millis(slowest)
        ),
    );
}

/// Acknowledgements a second, and the slowest.
async fn flood(url: &str, secret: &str, body: &Bytes) -> (f64, Duration) {
    let client = braid::http::client(&url.parse().unwrap()).build().unwrap();
    let (signature, counted_from) = (webhook::sign(&secret.into(), body), Instant::now() + WARM_UP);
    let connection = async || {
        let mut waits = Vec::new();
        while Instant::now() < counted_from + SPELL {
            let began = Instant::now();
            let request = client
                .post(url)
                .header("content-type", "application/json")
                .header("x-github-event", "issue_comment");
            let request = request
                .header("x-github-delivery", random_hex())
                .header("x-hub-signature-256", &signature);
            request
                .body(body.clone())
                .send()
                .await
                .unwrap()
                .error_for_status()
                .unwrap()
                .bytes()
                .await
                .unwrap();
            waits.extend((began >= counted_from).then(|| began.elapsed()));
        }
        waits
    };
    let waits = join_all((0..CONNECTIONS).map(|_| connection())).await.concat();
    (
        waits.len() as f64 / SPELL.as_secs_f64(),
        waits.into_iter().max().unwrap(),
    )
}
