//! The GitHub client and its actor, against the stand-in.

mod access;
mod hints;
mod reads;
mod writes;

use braid::demo::standin::{Person, Request, StandIn};
use braid::github::{Client, Credentials, Error, ErrorKind};
use braid::{CredentialsHandle, config};
use ractor::ActorCell;

/// A client that has identified itself to a stand-in.
struct Rig {
    github: StandIn,
    maintainer: Person,
    config: config::GitHub,
    handle: CredentialsHandle,
    actor: ActorCell,
    client: Client,
}

impl Rig {
    async fn token() -> Self {
        Self::token_on(StandIn::start().await).await
    }

    async fn app() -> Self {
        Self::app_on(StandIn::start().await).await
    }

    async fn token_on(github: StandIn) -> Self {
        let credentials = Credentials::token(github.token().into());
        Self::connect(github, credentials).await
    }

    async fn app_on(github: StandIn) -> Self {
        let credentials = load_app(&github, github.app_key(), &github.webhook_secret())
            .await
            .unwrap();
        Self::connect(github, credentials).await
    }

    async fn connect(github: StandIn, credentials: Credentials) -> Self {
        let config = settings(&github);
        let handle = CredentialsHandle::new(&config, credentials).unwrap();
        let actor = handle.spawn(None).await.unwrap();
        let client = handle.client();
        client.identify().await.unwrap();
        Self {
            maintainer: github.by("maintainer"),
            github,
            config,
            handle,
            actor,
            client,
        }
    }

    /// The result of `work`, and the requests that it took.
    async fn watch<T>(&self, work: impl Future<Output = Result<T, Error>>) -> (T, Vec<Request>) {
        let before = self.github.requests().len();
        (work.await.unwrap(), self.github.requests().split_off(before))
    }
}

fn settings(github: &StandIn) -> config::GitHub {
    config::GitHub {
        repository: github.repository(),
        api_url: github.api_url(),
        ..Default::default()
    }
}

async fn load_app(github: &StandIn, key: &str, secret: &str) -> Result<Credentials, Error> {
    let folder = tempfile::tempdir().unwrap();
    let [private_key_file, webhook_secret_file] = ["app.pem", "webhook"].map(|name| folder.path().join(name));
    std::fs::write(&private_key_file, key).unwrap();
    std::fs::write(&webhook_secret_file, secret).unwrap();
    let app = config::App {
        id: github.app_id(),
        private_key_file,
        webhook_secret_file,
    };
    Credentials::load(&config::GitHub {
        app: Some(app),
        ..settings(github)
    })
    .await
}

/// Rate-limit units, of both kinds.
fn cost(requests: &[Request]) -> u64 {
    requests
        .iter()
        .map(|request| request.rest_units + request.graphql_points)
        .sum()
}

#[track_caller]
fn failure<T: std::fmt::Debug>(result: Result<T, Error>) -> ErrorKind {
    result.unwrap_err().kind()
}
