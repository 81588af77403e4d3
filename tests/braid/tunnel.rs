//! `braid serve --tunnel`, with a script that prints what `cloudflared` prints and a relay in Cloudflare's place.

use std::convert::Infallible;
use std::fs;
use std::path::PathBuf;

use braid::demo::agents::Agent;
use braid::demo::standin::{On, StandIn};
use braid::http;
use braid::model::health::TunnelStatus;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::world::{Mode, World, eventually, patiently, seconds};

/// It stays up until the file `drop` appears beside it.
const CLOUDFLARED: &str = r#"
echo "$*" > "$0.arguments"
if [ ! -e "${0%/*}/drop" ]; then
    echo "INF Requesting new quick Tunnel on trycloudflare.com..." >&2
    echo "INF |  Your quick Tunnel has been created! Visit it at:  |" >&2
    echo "INF |  PUBLIC                                            |" >&2
    echo "INF Registered tunnel connection connIndex=0 protocol=quic" >&2
fi
until [ -e "${0%/*}/drop" ]; do sleep 0.05; done
echo "ERR no more connections active and exiting" >&2
exit 1"#;

struct Story {
    world: World,
    /// Where GitHub must be told to deliver.
    public: String,
    /// The file in which the program notes its arguments.
    arguments: PathBuf,
    relay: watch::Sender<Relay>,
    _server: AbortOnDropHandle<Infallible>,
}

#[derive(Default)]
struct Relay {
    /// It changes the bodies, and so breaks their signatures.
    garbling: bool,
    /// Each event that passed, the ingress's answer, and where the App pointed before that answer was given.
    passed: Vec<(String, StatusCode, Option<String>)>,
}

impl Story {
    async fn with(program: &str) -> Self {
        let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let script = world
            .operator
            .install(program, &CLOUDFLARED.replace("PUBLIC", &origin));
        world.config.tunnel.command = Some(vec!["sh".into(), script.display().to_string()]);
        world.github.set_webhook_url(format!("{origin}/former"));

        let (arguments, relay) = (
            script.with_extension("arguments"),
            watch::Sender::new(Relay::default()),
        );
        let shared = (world.github.clone(), arguments.clone(), relay.clone());
        let handler = move |request| pass_on(shared.clone(), request);
        let server = tokio::spawn(async move { http::serve(&listener, handler).await });
        Self {
            world,
            public: origin + "/webhook",
            arguments,
            relay,
            _server: AbortOnDropHandle::new(server),
        }
    }

    /// Where the operator had the App deliver. Nothing sent there reaches Braid.
    fn former(&self) -> String {
        self.public.replace("/webhook", "/former")
    }

    async fn until_status(&self, wanted: impl Fn(&TunnelStatus) -> bool) {
        eventually("the tunnel's status", async || {
            wanted(&self.world.status().await.service?.tunnel).then_some(())
        })
        .await;
    }

    async fn until_up(&self) {
        self.until_status(|status| {
            *status
                == TunnelStatus::Up {
                    url: self.public.clone(),
                }
        })
        .await;
    }

    async fn until_down(&self, words: &str) {
        self.until_status(
            |status| matches!(status, TunnelStatus::Down { reason, .. } if reason.contains(words)),
        )
        .await;
    }

    async fn until_hook(&self, url: &str) {
        self.world
            .until_github(url, |state| {
                (state.app.webhook_url.as_deref() == Some(url)).then_some(())
            })
            .await;
    }
}

async fn pass_on(
    (github, arguments, relay): (StandIn, PathBuf, watch::Sender<Relay>),
    request: Request<Incoming>,
) -> http::Response {
    let arguments = fs::read_to_string(arguments).unwrap_or_default();
    let ingress = arguments
        .split_whitespace()
        .last()
        .and_then(|origin| url::Url::parse(origin).ok());
    let Some(ingress) = ingress else {
        return http::text(StatusCode::BAD_GATEWAY, "");
    };
    let (head, body) = request.into_parts();
    let mut body = body.collect().await.unwrap().to_bytes().to_vec();
    body.extend(relay.borrow().garbling.then_some(b' '));
    let event = head.headers["x-github-event"].to_str().unwrap().to_owned();
    let mut headers = head.headers;
    headers.remove("content-length");
    let sent = http::client(&ingress)
        .build()
        .unwrap()
        .post(ingress.join(head.uri.path()).unwrap());
    let status = sent
        .headers(headers)
        .body(body)
        .send()
        .await
        .map_or(StatusCode::BAD_GATEWAY, |it| it.status());
    relay.send_modify(|relay| relay.passed.push((event, status, github.webhook_url())));
    http::text(status, "")
}

#[tokio::test]
async fn the_app_points_at_a_tunnel_that_took_a_signed_ping_until_a_clean_stop() {
    for (program, line) in [
        ("cloudflared", "tunnel --config /dev/null --no-autoupdate --url"),
        ("wrangler", "tunnel quick-start"),
    ] {
        let mut story = Story::with(program).await;
        story
            .world
            .github
            .configure(|settings| settings.hook_changes_replace = true);
        let ingress = story.world.launch("serve --tunnel").await.ingress.unwrap();
        story.until_up().await;
        assert_eq!(
            story.relay.borrow().passed[0],
            ("ping".into(), StatusCode::ACCEPTED, Some(story.former()))
        );
        assert_eq!(story.world.github.webhook_url().unwrap(), story.public);
        let given = fs::read_to_string(&story.arguments).unwrap();
        assert_eq!(
            given,
            format!("{line} {}\n", ingress.trim_end_matches("/webhook"))
        );
        assert!(
            story
                .world
                .operator
                .run("status")
                .await
                .stdout
                .contains(&story.public)
        );

        // Polling is an hour away, so only the tunnel can bring this.
        story.world.idle_issue("It wobbles.").await;
        assert!(
            story
                .relay
                .borrow()
                .passed
                .iter()
                .any(|(event, ..)| event == "issue_comment")
        );
        story.world.stop().await;
        assert_eq!(story.world.github.webhook_url().unwrap(), story.former());
    }
}

#[tokio::test]
async fn an_address_that_refuses_the_ping_is_never_given_to_github() {
    let mut story = Story::with("cloudflared").await;
    story.relay.send_modify(|relay| relay.garbling = true);
    story.world.launch("serve --tunnel").await;
    story.until_down("401").await;
    assert!(
        story
            .world
            .github
            .requests()
            .iter()
            .all(|request| request.method != "PATCH")
    );
}

#[tokio::test]
async fn while_the_tunnel_is_down_the_url_is_given_back_and_polling_finds_the_mentions() {
    let mut story = Story::with("cloudflared").await;
    story.world.config.github.poll_seconds = seconds(0.1);
    story.world.launch("serve --tunnel").await;
    story.until_up().await;
    // Webhooks have been arriving, which puts the next poll off for an hour.
    story.world.idle_issue("It wobbles.").await;

    let drop = story.world.operator.write("bin/drop", "");
    story.until_down("no more connections").await;
    story.until_hook(&story.former()).await;
    story
        .world
        .mention_new_issue("It rattles.")
        .await
        .1
        .reply("Heard all the same.")
        .await;
    fs::remove_file(drop).unwrap();
    story.until_hook(&story.public).await;
}

#[tokio::test]
async fn the_start_after_a_kill_gives_the_url_back_even_without_a_tunnel() {
    let mut story = Story::with("cloudflared").await;
    // GitHub has made the change, and Braid dies without hearing so.
    let reply = story
        .world
        .github
        .hold_after(On::rest("PATCH", "hook/config").once());
    story.world.launch("serve --tunnel").await;
    patiently("the App to be repointed", reply.arrived()).await;
    story.world.kill().await;
    reply.release();
    assert_eq!(story.world.github.webhook_url().unwrap(), story.public);

    story.world.launch("serve").await;
    story.until_hook(&story.former()).await;
}

#[tokio::test]
async fn a_killed_tunnels_address_is_never_taken_for_the_operators() {
    let mut story = Story::with("cloudflared").await;
    story.world.launch("serve --tunnel").await;
    story.until_up().await;
    story.world.kill().await;
    story.world.launch("serve --tunnel").await;
    story.until_up().await;
    story.world.stop().await;
    assert_eq!(story.world.github.webhook_url().unwrap(), story.former());
}

#[tokio::test]
async fn a_url_that_someone_chose_meanwhile_stands() {
    let mut story = Story::with("cloudflared").await;
    story.world.launch("serve --tunnel").await;
    story.until_up().await;
    let chosen = story.former() + "-no-more";
    story.world.github.set_webhook_url(&chosen);
    story.world.stop().await;
    assert_eq!(story.world.github.webhook_url().unwrap(), chosen);
}

#[tokio::test]
async fn a_tunnel_without_an_app_is_refused_with_the_way_to_get_one() {
    let world = World::new(Mode::Token, Agent::Scripted, StandIn::start().await).await;
    world.write_config();
    world
        .operator
        .run("serve --tunnel")
        .await
        .failed(2, "braid setup --app");
}

#[tokio::test]
async fn a_tunnel_without_its_program_is_refused_at_once_and_not_recommended() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    let program = world.operator.folder.join("bin/absent-tunnel");
    world.config.tunnel.command = Some(vec![program.display().to_string()]);
    world.write_config();
    world
        .operator
        .run("serve --tunnel")
        .await
        .failed(2, "leave --tunnel out");
    let ran = world.operator.run("setup").await.succeeded();
    assert!(
        !ran.stdout.contains("--tunnel") && ran.stderr.contains("absent-tunnel`: install it"),
        "{ran:#?}"
    );
    world.operator.install("absent-tunnel", "exit 1");
    assert!(
        world
            .operator
            .run("setup")
            .await
            .succeeded()
            .stdout
            .contains("--tunnel")
    );
}
