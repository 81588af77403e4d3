//! Registers a GitHub App through the manifest flow, and waits for its installation.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::{Request, StatusCode};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::instance::Instance;
use super::page;
use crate::cli::Failure;
use crate::cli::output::{self, STRONG};
use crate::config::{self, Config};
use crate::github::{self, ErrorKind, RegisteredApp};
use crate::keys::is_same_secret;
use crate::model::ids::random_hex;
use crate::{home, http};

const INSTALLATION_POLL: Duration = Duration::from_secs(2);
const INSTALLATION_DEADLINE: Duration = Duration::from_secs(3600);

/// The loopback site that the browser leaves for GitHub from, and comes back to.
#[derive(Clone)]
struct Site {
    github: config::GitHub,
    callback: Url,
    /// Every request must carry it, so that no other page or user can hand Braid an App of theirs.
    state: String,
    redirects: mpsc::Sender<Redirect>,
}

/// The browser is back from GitHub, and waits for a page.
struct Redirect {
    code: String,
    page: oneshot::Sender<http::Response>,
}

pub async fn register(instance: &mut Instance) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .context("cannot listen on loopback")?;
    let origin = format!("http://{}", listener.local_addr()?);
    let (redirects, mut arrivals) = mpsc::channel(1);
    let callback = format!("{origin}/registered").parse()?;
    let site = Site {
        github: instance.config.github.clone(),
        callback,
        state: random_hex(),
        redirects,
    };
    output::note(format_args!(
        "To register the App, open {STRONG}{origin}/?state={}{STRONG:#}",
        site.state
    ));
    let _server = AbortOnDropHandle::new(tokio::spawn(async move {
        http::serve(&listener, move |request| site.clone().answer(request)).await
    }));

    let (app, first) = loop {
        let redirect = arrivals.recv().await.context("the set-up page has stopped")?;
        match github::convert_manifest(&instance.config.github.api_url, &redirect.code).await {
            Ok(app) => break (app, redirect),
            Err(error) => {
                output::warn(&error);
                redirect.show(page::problem(StatusCode::BAD_GATEWAY, &error.to_string()));
            }
        }
    };
    save(instance, &app)
        .await
        .with_context(|| format!("the App {} was registered, but", app.html_url))?;

    let link = format!("{}/installations/new", app.html_url);
    let next_step = || page::install(&instance.config.github.repository, &app.slug, &link);
    first.show(next_step());
    let mut installed = std::pin::pin!(await_installation(&instance.config, Some(&link)));
    loop {
        tokio::select! {
            outcome = &mut installed => return outcome,
            Some(reloaded) = arrivals.recv() => reloaded.show(next_step()),
        }
    }
}

pub async fn await_installation(config: &Config, link: Option<&str>) -> Result<()> {
    let client = super::connect(config).await?;
    let mut announced = false;
    for _ in 0..INSTALLATION_DEADLINE.as_secs() / INSTALLATION_POLL.as_secs() {
        match client.installed().await {
            Ok(true) => return Ok(()),
            Ok(false) if announced => {}
            Ok(false) => {
                let link = match link {
                    Some(link) => link.to_owned(),
                    None => client.installation_page().await?,
                };
                let repository = &config.github.repository;
                output::note(format_args!(
                    "Waiting for you to install it on {repository}: {STRONG}{link}{STRONG:#}"
                ));
                announced = true;
            }
            Err(error) if error.kind() == ErrorKind::Transient && announced => {
                output::warn(&error);
            }
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(INSTALLATION_POLL).await;
    }
    Err(Failure::failed("the App is still not installed")
        .next("run `braid setup --app` to go on waiting")
        .into())
}

/// The secrets go first, because GitHub never shows them again.
async fn save(instance: &mut Instance, app: &RegisteredApp) -> Result<()> {
    let folder = instance.config.folder.clone();
    // An earlier App's secrets are never overwritten.
    let unused_path = |plain: &str| match Path::new("secrets").join(plain) {
        path if folder.join(&path).exists() => path.with_file_name(format!("{}-{plain}", app.id)),
        path => path,
    };
    let settings = config::App {
        id: app.id,
        private_key_file: unused_path("app.pem"),
        webhook_secret_file: unused_path("webhook"),
    };
    let secret = app.webhook_secret.clone().unwrap_or_else(|| random_hex().into());
    home::write_private(&folder.join(&settings.private_key_file), app.pem.expose_secret())?;
    home::write_private(
        &folder.join(&settings.webhook_secret_file),
        secret.expose_secret(),
    )?;

    let written: toml_edit::DocumentMut = toml::to_string(&settings)?.parse()?;
    let table = written.iter().map(|(key, value)| (key, value.clone())).collect();
    instance.set("app", toml_edit::Item::Table(table))?;
    if app.webhook_secret.is_none() {
        let client = super::connect(&instance.config).await?;
        let parked = github::manifest::parked_hook_url(&instance.config.github);
        client.set_hook_url(&parked).await.map_err(|error| {
            let file = folder.join(&settings.webhook_secret_file);
            Failure::failed(format!("cannot give the App a webhook secret: {error}")).next(format!(
                "paste {} into the App's settings, then run `braid setup --app` again",
                file.display()
            ))
        })?;
    }
    Ok(())
}

impl Site {
    async fn answer<B>(self, request: Request<B>) -> http::Response {
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let field = |name| {
            url::form_urlencoded::parse(query)
                .find(|(key, _)| key == name)
                .map(|(_, value)| value)
        };
        if field("state").is_none_or(|state| !is_same_secret(&state, &self.state)) {
            return page::problem(
                StatusCode::FORBIDDEN,
                "This is not the link that `braid setup` printed.",
            );
        }
        let is_callback = request.uri().path() == self.callback.path();
        let code = if is_callback { field("code") } else { None };
        let Some(code) = code else {
            return page::register(&self.github, &self.callback, &self.state);
        };
        let (page, shown) = oneshot::channel();
        let stopped = || page::problem(StatusCode::GONE, "Set-up has ended.");
        match self
            .redirects
            .send(Redirect {
                code: code.into_owned(),
                page,
            })
            .await
        {
            Ok(()) => shown.await.unwrap_or_else(|_| stopped()),
            Err(_) => stopped(),
        }
    }
}

impl Redirect {
    fn show(self, page: http::Response) {
        // A browser that has gone needs no page.
        self.page.send(page).ok();
    }
}
