//! The dashboard: who may see it, and what it shows over HTTP and in a browser.

use braid::demo::standin::On;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use url::Url;

use crate::world::{Mode, World};

pub const HOSTILE: &str =
    r#"<img src=x onerror="document.title='taken'"><script>document.title='taken'</script>"#;

async fn link(world: &World) -> Url {
    world.status().await.service.unwrap().dashboard.parse().unwrap()
}

fn request(method: Method, url: &Url) -> RequestBuilder {
    braid::http::client(url)
        .build()
        .unwrap()
        .request(method, url.clone())
}

async fn page(link: &Url, more: &str) -> String {
    let response = request(Method::GET, &format!("{link}{more}").parse().unwrap())
        .send()
        .await
        .unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

#[tokio::test]
async fn only_its_own_key_at_its_own_address_opens_it_and_the_key_opens_nothing_else() {
    let mut world = World::start(Mode::App).await;
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    let link = link(&world).await;
    let key = link.query().unwrap().strip_prefix("key=").unwrap();
    let status = async |request: RequestBuilder| request.send().await.unwrap().status();

    let environment = turn.ok("env").await;
    let session = turn.ok("printenv BRAID_SESSION_TOKEN").await;
    let operator = braid::home::operator_key(&world.config).unwrap();
    for other in ["", &key[1..], session.trim(), operator.expose_secret()] {
        let url = link.join(&format!("/?key={other}")).unwrap();
        assert_eq!(status(request(Method::GET, &url)).await, StatusCode::UNAUTHORIZED);
    }
    let renamed =
        request(Method::GET, &link).header("host", format!("rebound.example:{}", link.port().unwrap()));
    assert_eq!(status(renamed).await, StatusCode::FORBIDDEN);
    assert_eq!(status(request(Method::POST, &link)).await, StatusCode::NOT_FOUND);
    assert_eq!(
        status(request(Method::GET, &link.join("/healthz").unwrap())).await,
        StatusCode::OK
    );

    let response = request(Method::GET, &link).send().await.unwrap();
    let header = |name: &str| response.headers()[name].to_str().unwrap();
    assert_eq!(response.status(), StatusCode::OK);
    assert!(header("content-security-policy").starts_with("default-src 'none'"));
    assert!(!header("content-security-policy").contains("unsafe"));
    assert_eq!(
        [header("referrer-policy"), header("cache-control")],
        ["no-referrer", "no-store"]
    );

    let asked = turn.try_run("braid status").await;
    assert!(
        asked.code == 1 && asked.text.contains("only the operator"),
        "{}",
        asked.text
    );
    assert!(!environment.contains(key) && !turn.transcript().contains(key));
    world
        .operator
        .env
        .push(("BRAID_SOCKET", world.config.socket_path().display().to_string()));
    world.operator.env.push(("BRAID_SESSION_TOKEN", key.into()));
    world.operator.run("status").await.failed(1, "refused");
    assert!(world.log().contains("`braid status` prints its link") && !world.log().contains(key));
}

#[tokio::test]
async fn it_shows_groups_activity_tokens_the_outbox_and_the_budget_and_all_text_stays_text() {
    let world = World::start(Mode::App).await;
    let link = link(&world).await;
    assert!(page(&link, "").await.contains("No agent has been given"));

    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok(&format!("true {}", shlex::try_quote(HOSTILE).unwrap()))
        .await;
    let sending = world
        .github
        .hold_before(On::rest("POST", "/comments").containing("The axle"));
    turn.start("braid gh comment create --body 'The axle is loose.'");
    sending.arrived().await;

    let overview = page(&link, "").await;
    for words in [
        "Issue #1",
        ">working<",
        "the agent to finish its turn",
        "80 fresh, 120 cached, 20 out",
        "A widget wobbles",
        "All is well",
        "braid pause",
        "GraphQL",
        "sending",
    ] {
        assert!(overview.contains(words), "no {words:?} in {overview}");
    }
    let item = page(&link, &format!("&item=%23{issue}")).await;
    assert!(
        item.contains("by maintainer") && item.contains("in turn 1"),
        "{item}"
    );
    let echoed = page(&link, "&state=%22%3E%3Cimg+src%3Dx%3E&page=-1&item=99999999999").await;
    assert!(overview.contains("&lt;img src=x") && item.contains("&lt;img src=x"));
    assert!([overview, item, echoed].iter().all(|page| !page.contains("<img")));
}

#[tokio::test]
async fn a_thousand_groups_are_paged_and_filtered_with_the_busy_one_first() {
    let mut world = World::start(Mode::App).await;
    world.idle_issue("It wobbles.").await;
    world.stop().await;
    multiply(&world, 999);
    world.serve().await;
    let (link, rows) = (link(&world).await, |page: &str| {
        page.matches("<li id=\"item-").count()
    });
    world.maintainer.comment(ItemNumber(1), "@braid and now?");
    let _turn = world.next_turn().await;
    world.until_state(ItemNumber(1), GroupState::Running).await;

    let first = page(&link, "").await;
    assert!(
        first.contains("idle <b>999</b>") && first.contains("Page 1 of 20"),
        "{first}"
    );
    assert!(
        first
            .split_once("<li id=\"item-")
            .unwrap()
            .1
            .starts_with("acme/widgets-1-")
    );
    assert!(
        rows(&first) == 50 && first.len() < 40 << 10,
        "{} bytes",
        first.len()
    );
    assert_eq!(rows(&page(&link, "&state=running").await), 1);
    assert_eq!(rows(&page(&link, "&state=idle&page=9000").await), 49);
    assert!(
        world
            .operator
            .run("status")
            .await
            .stdout
            .contains("and 970 more, which --json lists")
    );
}

/// Copies the only group, since a thousand turns would take minutes.
fn multiply(world: &World, copies: u32) {
    let database = rusqlite::Connection::open(world.config.database_file()).unwrap();
    let copy = "UPDATE an_item SET item = item + 1; INSERT INTO items SELECT * FROM an_item;
                UPDATE a_group SET item = item + 1, group_id = item + 1; INSERT INTO groups SELECT * FROM a_group;";
    let copies = copy.repeat(copies as usize);
    let models = "CREATE TEMP TABLE an_item AS SELECT * FROM items; CREATE TEMP TABLE a_group AS SELECT * FROM groups;";
    let script = format!("BEGIN; {models} {copies} COMMIT;");
    database.execute_batch(&script).unwrap();
}

#[tokio::test]
async fn only_the_link_of_braid_dashboard_presses_buttons_and_only_from_its_own_page() {
    let world = World::start(Mode::App).await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    let printed = world.operator.run("dashboard --no-open").await.succeeded().stdout;
    let (control, read_only): (Url, _) = (printed.trim().parse().unwrap(), link(&world).await);
    let own = control.origin().ascii_serialization();
    let press = async |method, link: &Url, origin: Option<&str>| {
        let address = format!("/control?{}&item={issue}&action=stop", link.query().unwrap());
        let mut request = request(method, &link.join(&address).unwrap());
        if let Some(origin) = origin {
            request = request.header("origin", origin);
        }
        request.send().await.unwrap().status()
    };

    assert_eq!(
        press(Method::POST, &read_only, Some(&own)).await,
        StatusCode::FORBIDDEN
    );
    assert_eq!(
        press(Method::GET, &control, Some(&own)).await,
        StatusCode::NOT_FOUND
    );
    for origin in [
        None,
        Some("null"),
        Some("https://example.com"),
        Some("http://127.0.0.1:1"),
    ] {
        assert_eq!(press(Method::POST, &control, origin).await, StatusCode::FORBIDDEN);
    }
    let plain = page(&read_only, &format!("&item={issue}")).await;
    assert!(
        plain.contains("braid stop 1")
            && !plain.contains("<button")
            && !plain.contains(control.query().unwrap())
    );
    assert_eq!(world.item(issue).await.group.state, GroupState::Running);

    assert_eq!(press(Method::POST, &control, Some(&own)).await, StatusCode::OK);
    turn.interrupted().await;
}

#[tokio::test]
async fn titles_are_searched_after_a_restart_and_are_never_stored() {
    let mut world = World::start(Mode::App).await;
    let issue = world
        .maintainer
        .open_issue("The Zeppelin <b>leaks</b>", "@braid why?");
    world.next_turn().await.reply("A seam.").await;
    world.assert_quiet().await;
    world.stop().await;
    world.serve().await;

    let link = link(&world).await;
    let found = page(&link, "&search=LEAKS+zeppelin").await;
    assert!(
        found.contains("1 result") && found.contains("The Zeppelin &lt;b&gt;"),
        "{found}"
    );
    assert!(page(&link, "&search=balloon").await.contains("0 results"));
    assert!(
        page(&link, "&search=%2399")
            .await
            .contains("knows no Issue or pull request #99")
    );
    assert!(
        page(&link, &format!("&item={issue}&turn=1"))
            .await
            .contains("A seam.")
    );
    for file in world.config.database_dir().read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("Zeppelin"));
    }
}
