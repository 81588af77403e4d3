//! Credentials, limits, roles and the actor's restarts.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use braid::demo::standin::{APP_BOT, Fault, OPERATOR, On, StandIn};
use braid::github::{ErrorKind, convert_manifest};
use braid::model::snapshot::{Account, Role};
use braid::model::time::Time;
use jiff::SignedDuration;
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;

use super::{Rig, failure, load_app};

#[tokio::test]
async fn each_mode_knows_who_it_is() {
    let operator = Rig::token().await.client.identify().await.unwrap();
    assert_eq!(operator.me, Account::new(OPERATOR));
    assert_eq!(operator.scopes.unwrap(), ["gist", "read:org", "repo"]);
    let app = Rig::app().await.client.identify().await.unwrap();
    assert_eq!(
        (app.me.login.as_str(), app.permissions["issues"].as_str()),
        (APP_BOT, "write")
    );
}

#[tokio::test]
async fn key_files_work_however_they_were_saved() {
    let github = StandIn::start().await;
    let from_windows = format!("\u{feff}{}\r\n", github.app_key().replace('\n', "\r\n"));
    for key in [from_windows, pkcs8(github.app_key())] {
        let credentials = load_app(&github, &key, "\u{feff}secret\r\n").await.unwrap();
        assert_eq!(credentials.webhook_secret().unwrap().expose_secret(), "secret");
        assert!(
            Rig::connect(github.clone(), credentials)
                .await
                .client
                .installed()
                .await
                .unwrap()
        );
    }
    let error = load_app(&github, "not a key", "secret")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("app.pem") && error.contains("Generate a key"),
        "{error}"
    );
    let error = load_app(&github, github.app_key(), "\n")
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("it is empty"), "{error}");
}

/// Wraps a PKCS#1 key in a version, RSA's algorithm identifier and an octet string.
fn pkcs8(pem: &str) -> String {
    let tagged = |tag: u8, body: &[u8]| [&[tag, 0x82], &(body.len() as u16).to_be_bytes(), body].concat();
    let key = tagged(
        4,
        PrivatePkcs1KeyDer::from_pem_slice(pem.as_bytes())
            .unwrap()
            .secret_pkcs1_der(),
    );
    let der = tagged(
        0x30,
        &[hex::decode("020100300d06092a864886f70d0101010500").unwrap(), key].concat(),
    );
    format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        BASE64_STANDARD.encode(der)
    )
}

#[tokio::test]
async fn a_wrong_clock_is_corrected_from_githubs() {
    for minutes in [-30, 30] {
        let github = StandIn::start().await;
        github.configure(|settings| settings.clock_skew = SignedDuration::from_mins(minutes));
        let now = Rig::app_on(github).await.client.identify().await.unwrap().now;
        assert!((now.0 - Time::now().0 - minutes * 60_000).abs() < 60_000);
    }
}

#[tokio::test]
async fn callers_share_the_renewal_of_an_expired_token() {
    let rig = Rig::app().await;
    let issue = rig.maintainer.open_issue("Title", "");
    rig.github.expire_tokens();
    let reads = futures::future::try_join_all((0..6).map(|_| rig.client.read(issue)));
    let (_, requests) = rig.watch(reads).await;
    assert_eq!(
        requests
            .iter()
            .filter(|request| request.path.ends_with("access_tokens"))
            .count(),
        1
    );
}

#[tokio::test]
async fn a_short_lived_token_is_replaced_before_it_expires() {
    let github = StandIn::start().await;
    github.configure(|settings| settings.token_lifetime = Duration::from_secs(4));
    let rig = Rig::app_on(github).await;
    let first = rig.client.git_token().await.unwrap();
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_ne!(
        rig.client.git_token().await.unwrap().expose_secret(),
        first.expose_secret()
    );
}

#[tokio::test]
async fn gits_token_cannot_comment() {
    let rig = Rig::app().await;
    let issue = rig.maintainer.open_issue("Title", "");
    let credentials = braid::github::Credentials::token(rig.client.git_token().await.unwrap());
    let git = braid::CredentialsHandle::new(&rig.config, credentials).unwrap();
    git.spawn(None).await.unwrap();
    assert_eq!(
        failure(git.client().create_comment(issue, "Hello").await),
        ErrorKind::Refused
    );
}

#[tokio::test]
async fn lost_access_shows_in_health_until_it_returns() {
    type Change = fn(&StandIn);
    let cases: [(Rig, Change, Change, &str); 2] = [
        (
            Rig::app().await,
            StandIn::uninstall_app,
            StandIn::install_app,
            "not installed",
        ),
        (
            Rig::token().await,
            StandIn::revoke_tokens,
            StandIn::restore_tokens,
            "gh auth login",
        ),
    ];
    for (rig, lose, regain, words) in cases {
        let issue = rig.maintainer.open_issue("Title", "");
        lose(&rig.github);
        assert_eq!(failure(rig.client.read(issue).await), ErrorKind::Unauthorized);
        assert_eq!(
            failure(rig.client.create_comment(issue, "Hello").await),
            ErrorKind::Unauthorized
        );
        assert!(rig.handle.health().await.problem.unwrap().contains(words));
        regain(&rig.github);
        rig.client.read(issue).await.unwrap();
        assert_eq!(rig.handle.health().await.problem, None);
    }
}

#[tokio::test]
async fn after_a_limit_every_caller_waits_and_nothing_is_lost() {
    let rig = Rig::token().await;
    let issue = rig.maintainer.open_issue("Title", "");
    rig.github.fault(
        On::rest("POST", "/comments").once(),
        Fault::SecondaryLimit(Duration::from_secs(2)),
    );
    let latecomer = async {
        let until = loop {
            match rig.handle.health().await.paused_until {
                Some(until) => break until,
                None => tokio::task::yield_now().await,
            }
        };
        rig.client.read(issue).await.unwrap();
        assert!(Time::now() >= until);
    };
    tokio::join!(rig.client.create_comment(issue, "Hello"), latecomer)
        .0
        .unwrap();
    assert_eq!(rig.github.comments(issue).len(), 1);

    rig.github.fault(
        On::graphql("Item").once(),
        Fault::PrimaryLimit(Duration::from_secs(1)),
    );
    rig.client
        .with_priority(braid::github::budget::Priority::Background)
        .read(issue)
        .await
        .unwrap();
    assert!(rig.handle.health().await.graphql.unwrap().remaining > 0);
}

#[tokio::test]
async fn a_waiting_caller_outlives_the_actor() {
    let rig = Rig::app().await;
    let issue = rig.maintainer.open_issue("Title", "");
    rig.github.expire_tokens();
    let minting = rig.github.hold_before(On::path("access_tokens").once());
    let restart = async {
        minting.arrived().await;
        rig.actor.kill_and_wait(None).await.unwrap();
        rig.handle.spawn(None).await.unwrap();
    };
    assert_eq!(
        tokio::join!(rig.client.read(issue), restart)
            .0
            .unwrap()
            .item
            .number,
        issue
    );
}

#[tokio::test]
async fn a_remembered_role_serves_only_those_who_accept_its_age() {
    let rig = Rig::token().await;
    let accounts = ["maintainer", "nobody", "other[bot]", "triager", "writer"].map(Account::new);
    let (roles, requests) = rig.watch(rig.client.roles(accounts.clone(), Time(0))).await;
    let roles = accounts.clone().map(|account| roles[&account]);
    assert_eq!(
        roles,
        [Role::Maintain, Role::None, Role::None, Role::Triage, Role::Write]
    );
    assert!(requests.iter().all(|request| !request.path.contains("other")));

    rig.github.set_role("writer", Role::Read);
    assert!(
        rig.watch(rig.client.roles(accounts.clone(), Time(0)))
            .await
            .1
            .is_empty()
    );
    let fresh = rig
        .client
        .roles(accounts, Time::now() + Duration::from_millis(1))
        .await
        .unwrap();
    assert_eq!(fresh[&Account::new("writer")], Role::Read);
}

#[tokio::test]
async fn a_renamed_repository_is_followed() {
    let rig = Rig::app().await;
    let issue = rig.maintainer.open_issue("Title", "");
    rig.maintainer.rename_repository("gadgets");
    rig.client.create_comment(issue, "Hello").await.unwrap();
    assert_eq!(
        rig.client.read(issue).await.unwrap().repository.name,
        "acme/gadgets"
    );
}

#[tokio::test]
async fn a_known_id_outranks_the_configured_name() {
    let rig = Rig::token().await;
    let id = rig.client.identify().await.unwrap().repository_id;
    let issue = rig.maintainer.open_issue("Title", "");
    let config = braid::config::GitHub {
        repository: "acme/unknown".into(),
        ..rig.config.clone()
    };
    let credentials = braid::github::Credentials::token(rig.github.token().into());
    let moved = braid::CredentialsHandle::new(&config, credentials).unwrap();
    moved.spawn(None).await.unwrap();
    assert_eq!(failure(moved.client().read(issue).await), ErrorKind::Unauthorized);
    assert_eq!(
        moved.client().identify_as(Some(id)).await.unwrap().name,
        "acme/widgets"
    );

    // To a client that serves another id, the repository under the configured name is a stranger's.
    assert_eq!(
        failure(rig.client.identify_as(Some(id + 1)).await),
        ErrorKind::Unauthorized
    );
    assert_eq!(failure(rig.client.read(issue).await), ErrorKind::Unauthorized);
    assert_eq!(
        failure(rig.client.create_comment(issue, "Hello").await),
        ErrorKind::Unauthorized
    );
    assert!(rig.github.writes().is_empty());
}

#[tokio::test]
async fn the_app_can_be_set_up() {
    let rig = Rig::app().await;
    assert_eq!(rig.client.hook_url().await.unwrap(), None);
    rig.client
        .set_hook_url("https://tunnel.example/webhook")
        .await
        .unwrap();
    assert_eq!(
        rig.client.hook_url().await.unwrap().unwrap(),
        "https://tunnel.example/webhook"
    );
    rig.github.uninstall_app();
    assert!(!rig.client.installed().await.unwrap());
    assert_eq!(
        failure(convert_manifest(&rig.config.api_url, "lapsed").await),
        ErrorKind::Refused
    );
}
