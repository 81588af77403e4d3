//! The stand-in is as awkward as GitHub, seen through plain HTTP and git rather than through Braid's client.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use braid::demo::standin::*;
use braid::model::snapshot::State;
use braid::model::time::Time;
use http_body_util::BodyExt;
use hyper::StatusCode;
use reqwest::{Method, RequestBuilder};
use ring::{hmac, signature};
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

const READS: &str = include_str!("../../src/github/graphql/reads.graphql");

fn request(github: &StandIn, token: &str, method: Method, path: &str) -> RequestBuilder {
    let url = github
        .api_url()
        .join(&path.replace('~', "/repos/acme/widgets"))
        .unwrap();
    let client = braid::http::client(&url)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    client.request(method, url).bearer_auth(token)
}

async fn post(github: &StandIn, token: &str, path: &str, body: Value) -> (u16, Value) {
    let response = request(github, token, Method::POST, path)
        .json(&body)
        .send()
        .await
        .unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn graphql(github: &StandIn, query: &str) -> Value {
    let (status, body) = post(github, TOKEN, "/graphql", json!({ "query": query })).await;
    assert_eq!(status, 200);
    body
}

fn on_issue(selection: &str) -> String {
    format!(r#"{{ repository(owner: "acme", name: "widgets") {{ issue(number: 1) {{ {selection} }} }} }}"#)
}

fn read_item(number: u32) -> Value {
    let variables = json!({ "owner": "acme", "name": "widgets", "number": number, "size": 100 });
    json!({ "query": READS, "operationName": "Item", "variables": variables })
}

fn jwt(lifetime: i64) -> String {
    let now = Time::now().0 / 1000;
    let parts = [
        json!({ "alg": "RS256" }),
        json!({ "iss": APP_ID, "iat": now - 60, "exp": now + lifetime }),
    ];
    let message = parts
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let der = PrivatePkcs1KeyDer::from_pem_slice(APP_KEY.as_bytes()).unwrap();
    let key = signature::RsaKeyPair::from_der(der.secret_pkcs1_der()).unwrap();
    let mut signed = vec![0; 256];
    key.sign(
        &signature::RSA_PKCS1_SHA256,
        &ring::rand::SystemRandom::new(),
        message.as_bytes(),
        &mut signed,
    )
    .unwrap();
    format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signed))
}

async fn mint(github: &StandIn, jwt: &str, body: Value) -> (u16, String) {
    let path = format!(
        "/app/installations/{}/access_tokens",
        github.read(|state| state.app.installation_id)
    );
    let (status, body) = post(github, jwt, &path, body).await;
    (status, body["token"].as_str().unwrap_or_default().into())
}

async fn git(dir: &std::path::Path, arguments: &[&str]) -> bool {
    let mut git = tokio::process::Command::new("git");
    git.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_TERMINAL_PROMPT", "0");
    git.env("GIT_CONFIG_NOSYSTEM", "1").args([
        "-c",
        "user.name=writer",
        "-c",
        "user.email=writer@users.invalid",
    ]);
    git.current_dir(dir)
        .args(arguments)
        .output()
        .await
        .unwrap()
        .status
        .success()
}

#[tokio::test]
async fn a_rich_pull_request_is_read_without_errors() {
    let github = StandIn::start().await;
    let writer = github.by("writer");
    let (issue, other) = (
        github.by(GHOST).open_issue("Greet", "Hello"),
        writer.open_issue("Other", ""),
    );
    writer.label(issue, "bug");
    writer.assign(issue, "writer");
    writer.rename(issue, "Greet people");
    writer.set_type(issue, Some("Task"));
    writer.set_milestone(issue, Some("1.0"));
    writer.set_project_field(issue, "Roadmap", "Status", Some("Todo"));
    writer.add_sub_issue(issue, other);
    writer.add_blocker(issue, other);
    writer.create_development_branch(issue, "idea");
    writer.hide(github.by("coverage[bot]").comment(issue, "91%"));
    let pr = github
        .by("outsider")
        .open_fork_pr("main", "Greet", "Closes #1.", &[("a.txt", "a")]);
    writer.request_review(pr, "maintainer");
    let thread = writer.comment_on_line(pr, "a.txt", 1, "Why?");
    writer.reply(thread, "Because.");
    writer.resolve(thread);
    writer.review(pr, Verdict::Pending, "Unsent", &[("a.txt", 1, "Unsent")]);
    writer.report_check(&github.pull(pr).head_sha, "test", Outcome::Failure, "boom");

    let (_, body) = post(&github, TOKEN, "/graphql", read_item(pr.0)).await;
    assert_eq!(body["errors"], Value::Null);
    let item = &body["data"]["repository"]["item"];
    let linked = &item["linked"]["nodes"][0];
    assert_eq!(linked["author"], Value::Null);
    assert_eq!(
        linked["comments"]["nodes"][0]["author"],
        json!({ "__typename": "Bot", "login": "coverage" })
    );
    assert_eq!(linked["acts"]["nodes"].as_array().unwrap().len(), 3);
    assert_eq!(item["manualLinks"]["nodes"], json!([]));
    let counts = &item["rollup"]["contexts"];
    let mut tallies = counts
        .as_object()
        .unwrap()
        .values()
        .flat_map(|list| list.as_array().unwrap());
    assert!(tallies.any(|tally| tally["state"] == "FAILURE" && tally["count"] != 0));
    assert!(!body.to_string().contains("Unsent"));

    writer.merge(pr);
    assert_eq!(
        (github.item(pr).state, github.item(issue).state),
        (State::Merged, State::Closed)
    );
    assert_eq!(github.file("main", "a.txt").unwrap(), "a");
}

#[tokio::test]
async fn graphql_has_page_limits_costs_and_errors_inside_200() {
    let github = StandIn::start().await;
    let issue = github.by("writer").open_issue("Long", "");
    let ids: Vec<_> = (0..101)
        .map(|n| github.by("writer").comment(issue, &n.to_string()))
        .collect();
    let too_many = graphql(&github, &on_issue("comments(first: 101) { nodes { body } }")).await;
    assert_eq!(too_many["errors"][0]["type"], "EXCESSIVE_PAGINATION");

    let first = graphql(
        &github,
        &on_issue("comments(first: 100) { pageInfo { endCursor } }"),
    )
    .await;
    let cursor = &first["data"]["repository"]["issue"]["comments"]["pageInfo"]["endCursor"];
    github.by("writer").delete_comment(ids[0]);
    let rest = graphql(
        &github,
        &on_issue(&format!(
            "comments(first: 9, after: {cursor}) {{ nodes {{ body }} }}"
        )),
    )
    .await;
    assert_eq!(
        rest["data"]["repository"]["issue"]["comments"]["nodes"],
        json!([{ "body": "100" }])
    );

    let nested = "comments(first: 100) { nodes { issue { comments(first: 10) { nodes { reactions(first: 1) { totalCount } } } } } }";
    graphql(&github, &on_issue(nested)).await;
    assert_eq!(github.requests().pop().unwrap().graphql_points, 11);

    github.fault(On::any().once(), Fault::PartialData("milestone"));
    let partial = graphql(&github, &on_issue("title milestone { title }")).await;
    assert_eq!(partial["data"]["repository"]["issue"]["title"], "Long");
    assert_eq!(
        partial["errors"][0]["path"],
        json!(["repository", "issue", "milestone"])
    );

    github.by("admin").delete_issue(issue);
    assert_eq!(
        graphql(&github, &on_issue("title")).await["errors"][0]["type"],
        "NOT_FOUND"
    );
    github.fault(On::any().once(), Fault::PrimaryLimit(Duration::from_secs(600)));
    assert_eq!(
        graphql(&github, &on_issue("title")).await["errors"][0]["type"],
        "RATE_LIMIT"
    );
}

#[tokio::test]
async fn an_enterprise_server_lacks_the_newer_fields() {
    let github = StandIn::start_enterprise().await;
    let (_, body) = post(
        &github,
        TOKEN,
        "/api/graphql",
        json!({ "query": on_issue("parent { title }") }),
    )
    .await;
    assert_eq!(
        body["errors"][0]["message"],
        "Field 'parent' doesn't exist on type 'Issue'"
    );
    assert_eq!(body["errors"][0]["locations"][0]["line"], 1);
    assert_eq!(body.get("data"), None);
}

#[tokio::test]
async fn editing_a_comment_leaves_its_issue_unmodified() {
    let github = StandIn::start().await;
    let issue = github.by("writer").open_issue("Quiet", "");
    let comment = github.by("writer").comment(issue, "one");
    let get = || request(&github, TOKEN, Method::GET, "~/issues/1");
    let etag = get().send().await.unwrap().headers()["etag"].clone();
    github.advance_clock(Duration::from_secs(60));
    github.by("writer").edit_comment(comment, "two");
    assert_eq!(
        get()
            .header("if-none-match", &etag)
            .send()
            .await
            .unwrap()
            .status(),
        304
    );
    assert_eq!(
        github
            .requests()
            .iter()
            .map(|it| it.rest_units)
            .collect::<Vec<_>>(),
        [1, 0]
    );
    github.by("writer").label(issue, "bug");
    assert_eq!(
        get()
            .header("if-none-match", &etag)
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}

#[tokio::test]
async fn a_write_can_lose_its_reply_and_be_missing_from_lists() {
    let github = StandIn::start().await;
    let issue = github.by("writer").open_issue("Lost", "");
    github.configure(|settings| settings.list_lag = Duration::from_secs(600));
    github.fault(On::rest("POST", "/comments").once(), Fault::ApplyThenDisconnect);
    let gate = github.hold_before(On::rest("POST", "/comments"));
    let write = request(&github, TOKEN, Method::POST, "~/issues/1/comments").json(&json!({ "body": "hi" }));
    let write = tokio::spawn(write.send());
    gate.arrived().await;
    assert_eq!(github.comments(issue), []);
    gate.release();
    assert!(write.await.unwrap().is_err());
    assert_eq!(github.comments(issue)[0].author, OPERATOR);
    let list = request(&github, TOKEN, Method::GET, "~/issues/1/comments")
        .send()
        .await
        .unwrap();
    assert_eq!(list.json::<Value>().await.unwrap(), json!([]));
}

#[tokio::test]
async fn git_takes_only_a_live_token_that_may_write() {
    let github = StandIn::start().await;
    let pr = github.by("writer").open_pr("topic", "Topic", "");
    assert_eq!(mint(&github, &jwt(700), json!({})).await.0, 401);
    assert_eq!(
        mint(&github, &format!("{}AAAA", jwt(500)), json!({})).await.0,
        401
    );
    assert_eq!(
        mint(
            &github,
            &jwt(500),
            json!({ "permissions": { "checks": "write" } })
        )
        .await
        .0,
        422
    );
    let url = async |level: &str| {
        let (_, token) = mint(
            &github,
            &jwt(500),
            json!({ "permissions": { "contents": level } }),
        )
        .await;
        github
            .clone_url()
            .replace("://", &format!("://x-access-token:{token}@"))
    };
    let (reader, writer, dir) = (
        url("read").await,
        url("write").await,
        tempfile::tempdir().unwrap(),
    );
    let dir = dir.path();
    assert!(!git(dir, &["clone", &github.clone_url(), "."]).await);
    assert!(git(dir, &["clone", "--branch", "topic", &reader, "."]).await);
    assert!(git(dir, &["commit", "--allow-empty", "--message", "More"]).await);
    assert!(!git(dir, &["push", &reader, "topic"]).await);
    assert!(!git(dir, &["push", &writer, "topic:refs/pull/1/head"]).await);
    assert!(git(dir, &["push", &writer, "topic"]).await);
    assert_eq!(github.pull(pr).commits[1].message, "More");
    assert!(git(dir, &["fetch", &reader, "refs/pull/1/head"]).await);
    github.expire_tokens();
    assert!(!git(dir, &["fetch", &reader]).await);
}

#[tokio::test]
async fn webhooks_are_signed_and_can_be_reordered() {
    let github = StandIn::start().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    github.set_webhook_url(format!("http://{}/webhook", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        braid::http::serve(
            &listener,
            async |request: hyper::Request<hyper::body::Incoming>| {
                let claimed = hex::decode(&request.headers()["x-hub-signature-256"].as_bytes()[7..]).unwrap();
                let body = request.collect().await.unwrap().to_bytes();
                hmac::verify(
                    &hmac::Key::new(hmac::HMAC_SHA256, WEBHOOK_SECRET.as_bytes()),
                    &body,
                    &claimed,
                )
                .unwrap();
                braid::http::text(StatusCode::ACCEPTED, "")
            },
        )
        .await
    });
    github.webhooks(Webhooks::Hold);
    let writer = github.by("writer");
    writer.hide(writer.comment(writer.open_issue("Hooks", ""), "hello"));
    github.release_webhooks_as(|held| held.reverse());
    github.webhooks_settled().await;
    let answered = github
        .deliveries()
        .into_iter()
        .filter(|it| it.status == DeliveryStatus::Answered(202));
    assert_eq!(
        answered.map(|it| it.event).collect::<Vec<_>>(),
        ["issue_comment", "issues"]
    );
}

#[tokio::test]
async fn a_manifest_needs_a_public_hook_and_gives_a_code_that_works_once() {
    let github = StandIn::start().await;
    let register = async |hook: &str| {
        let manifest = json!({
            "name": "Braid Widgets",
            "url": "https://braid.invalid",
            "redirect_url": "http://127.0.0.1:1/back",
            "hook_attributes": { "url": hook },
        });
        let form: String = url::form_urlencoded::byte_serialize(manifest.to_string().as_bytes()).collect();
        let page = request(
            &github,
            "",
            Method::POST,
            "/organizations/acme/settings/apps/new?state=s",
        );
        page.body(format!("manifest={form}")).send().await.unwrap()
    };
    assert_eq!(register("http://localhost/webhook").await.status(), 422);
    let back = register("https://braid.invalid/webhook").await;
    let back: url::Url = back.headers()["location"].to_str().unwrap().parse().unwrap();
    let conversion = format!(
        "/app-manifests/{}/conversions",
        back.query_pairs().next().unwrap().1
    );
    assert_eq!(
        post(&github, "", &conversion, json!({})).await.1["slug"],
        "braid-widgets"
    );
    assert_eq!(post(&github, "", &conversion, json!({})).await.0, 404);
    assert_eq!(mint(&github, &jwt(500), json!({})).await.0, 404);
    request(&github, "", Method::POST, "/apps/braid-widgets/installations/new")
        .send()
        .await
        .unwrap();
    assert_eq!(mint(&github, &jwt(500), json!({})).await.0, 201);
}
