//! The Tunnel actor, with a script that prints what `cloudflared` prints. Its "public" address is the ingress's own.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use braid::actors::github::GitHubHandle;
use braid::actors::tunnel::{self, Arguments, Memory};
use braid::config::{App, Config, Provider, ProviderKind, Seconds};
use braid::demo::standin::{On, StandIn};
use braid::github::{Credentials, webhook};
use braid::http;
use braid::provider::Host;
use braid::tunnel::Status;
use hyper::StatusCode;
use ractor::ActorCell;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::operator::{BRAID, Operator};

const FORMER: &str = "https://hooks.example/braid";

/// It stays up until the file `drop` appears beside it.
const CLOUDFLARED: &str = r#"
for origin; do :; done
echo "$*" > "$0.arguments"
echo "INF Requesting new quick Tunnel on trycloudflare.com..." >&2
echo "INF |  Your quick Tunnel has been created! Visit it at:  |" >&2
echo "INF |  $origin                                           |" >&2
echo "INF Registered tunnel connection connIndex=0 protocol=quic" >&2
until [ -e "${0%/*}/drop" ]; do sleep 0.05; done
echo "ERR no more connections active and exiting" >&2
exit 1"#;

struct Story {
    github: StandIn,
    operator: Operator,
    arguments: Arguments,
    supervisor: ActorCell,
    _ingress: AbortOnDropHandle<std::convert::Infallible>,
}

#[derive(Default)]
struct Note(Mutex<Option<String>>);

#[derive(Default)]
struct Indifferent;

impl Story {
    async fn with(program: &str) -> Self {
        let (github, operator) = (StandIn::start().await, Operator::new());
        github.set_webhook_url(FORMER);
        let codex = Provider::new(ProviderKind::Codex, ["codex"]);
        let mut config = Config::new(&github.repository(), "codex", codex, &operator.folder);
        config.github.api_url = github.api_url();
        config.github.app = Some(App {
            id: github.app_id(),
            private_key_file: operator.write("app.pem", github.app_key()),
            webhook_secret_file: operator.write("webhook", github.webhook_secret()),
        });
        config.runtime.retry_seconds = Seconds(Duration::from_millis(10));
        config.tunnel.command =
            Some(vec!["sh".into(), operator.install(program, CLOUDFLARED).display().to_string()]);

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gate = webhook::Gate::new(&github.webhook_secret().into(), &config.github, 0);
        let ingress = listener.local_addr().unwrap();
        let admit = move |request| {
            let gate = gate.clone();
            async move { gate.admit(request).await.err().unwrap_or_else(|| http::text(StatusCode::ACCEPTED, "")) }
        };
        let _ingress =
            AbortOnDropHandle::new(tokio::spawn(async move { http::serve(&listener, admit).await }));

        let supervisor = ractor::spawn::<Indifferent>(()).await.unwrap().0.get_cell();
        let handle =
            GitHubHandle::new(&config.github, Credentials::load(&config.github).await.unwrap()).unwrap();
        handle.spawn(Some(supervisor.clone())).await.unwrap();
        let arguments = Arguments {
            host: Host::start(BRAID.into(), config.providers_dir()).await.unwrap(),
            config: Arc::new(config),
            github: handle.client(),
            store: Arc::new(Note::default()),
            webhook_secret: github.webhook_secret().into(),
            ingress,
            enabled: true,
            status: watch::Sender::default(),
        };
        Self { github, operator, arguments, supervisor, _ingress }
    }

    async fn start(&self) -> ActorCell {
        tunnel::spawn(self.arguments.clone(), self.supervisor.clone()).await.unwrap()
    }

    async fn status(&self, wanted: impl Fn(&Status) -> bool) -> Status {
        let mut status = self.arguments.status.subscribe();
        soon(status.wait_for(wanted)).await.unwrap().clone()
    }

    async fn hook_becomes(&self, url: &str) {
        soon(self.github.until(|state| (state.app.webhook_url.as_deref() == Some(url)).then_some(()))).await;
    }

    fn public(&self) -> String {
        format!("http://{}/webhook", self.arguments.ingress)
    }

    fn command_line(&self, program: &str) -> String {
        fs::read_to_string(self.operator.folder.join(format!("bin/{program}.arguments"))).unwrap()
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("waited for two minutes")
}

#[tokio::test]
async fn the_app_points_at_the_tunnel_until_a_clean_stop() {
    for (program, line) in
        [("cloudflared", "tunnel --no-autoupdate --url"), ("wrangler", "tunnel quick-start")]
    {
        let story = Story::with(program).await;
        let actor = story.start().await;
        story.status(|status| *status == Status::Up { url: story.public() }).await;
        assert_eq!(story.github.webhook_url(), Some(story.public()));
        assert_eq!(story.command_line(program), format!("{line} http://{}\n", story.arguments.ingress));
        actor.stop_and_wait(None, None).await.unwrap();
        assert_eq!(story.github.webhook_url().unwrap(), FORMER);
    }
}

#[tokio::test]
async fn an_address_that_refuses_the_ping_is_never_given_to_github() {
    let mut story = Story::with("cloudflared").await;
    story.arguments.webhook_secret = "another secret".into();
    story.start().await;
    story.status(|status| matches!(status, Status::Down { reason, .. } if reason.contains("401"))).await;
    assert!(story.github.requests().iter().all(|request| request.method != "PATCH"));
}

#[tokio::test]
async fn a_tunnel_that_drops_gives_the_url_back_and_starts_again() {
    let story = Story::with("cloudflared").await;
    story.start().await;
    story.hook_becomes(&story.public()).await;
    let drop = story.operator.write("bin/drop", "");
    story
        .status(
            |status| matches!(status, Status::Down { reason, .. } if reason.contains("no more connections")),
        )
        .await;
    story.hook_becomes(FORMER).await;
    fs::remove_file(drop).unwrap();
    story.hook_becomes(&story.public()).await;
}

#[tokio::test]
async fn a_crash_before_githubs_reply_is_undone_by_a_start_without_a_tunnel() {
    let mut story = Story::with("cloudflared").await;
    let reply = story.github.hold_after(On::rest("PATCH", "hook/config").once());
    let actor = story.start().await;
    soon(reply.arrived()).await;
    actor.kill_and_wait(None).await.unwrap();
    reply.release();
    assert_eq!(story.github.webhook_url(), Some(story.public()));

    story.arguments.enabled = false;
    story.start().await;
    story.hook_becomes(FORMER).await;
}

#[tokio::test]
async fn a_url_that_someone_chose_meanwhile_stands() {
    let story = Story::with("cloudflared").await;
    let actor = story.start().await;
    story.status(|status| matches!(status, Status::Up { .. })).await;
    story.github.set_webhook_url("https://hooks.example/new");
    actor.stop_and_wait(None, None).await.unwrap();
    assert_eq!(story.github.webhook_url().unwrap(), "https://hooks.example/new");
}

#[async_trait]
impl Memory for Note {
    async fn recall(&self, _: &'static str) -> anyhow::Result<Option<String>> {
        Ok(self.0.lock().unwrap().clone())
    }

    async fn remember(&self, _: &'static str, value: Option<String>) -> anyhow::Result<()> {
        *self.0.lock().unwrap() = value;
        Ok(())
    }
}

/// A supervisor that outlives its children.
impl ractor::Actor for Indifferent {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ractor::ActorRef<()>, (): ()) -> Result<(), ractor::ActorProcessingErr> {
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ractor::ActorRef<()>,
        _: ractor::SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ractor::ActorProcessingErr> {
        Ok(())
    }
}
