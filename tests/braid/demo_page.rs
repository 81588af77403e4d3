//! The demo's page, through the requests that a browser makes.

use braid::demo::page;
use braid::demo::standin::{Outcome, StandIn};
use braid::model::snapshot::State;

struct Browser {
    client: reqwest::Client,
    origin: String,
}

impl Browser {
    async fn open(github: &StandIn) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let options = page::Options {
            banner: "The agent is scripted.".into(),
            ..Default::default()
        };
        tokio::spawn(page::serve(listener, github.clone(), options));
        Self {
            client: braid::http::client(&origin.parse().unwrap()).build().unwrap(),
            origin,
        }
    }

    async fn read(&self, path: &str) -> String {
        self.client
            .get(format!("{}{path}", self.origin))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    }

    async fn submit(&self, path: &str, form: &str) -> u16 {
        let request = self
            .client
            .post(format!("{}{path}", self.origin))
            .header("origin", &self.origin);
        request
            .body(form.to_owned())
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    }
}

#[tokio::test]
async fn a_maintainer_goes_from_a_comment_to_a_merge() {
    let github = StandIn::start().await;
    let issue = github.by("maintainer").open_issue("Greet <b>everyone</b>", "");
    let pr = github.by("writer").open_pr("topic", "Greet", "Closes #1");
    github.by("writer").report_check(
        &github.pull(pr).head_sha,
        "lint",
        Outcome::Failure,
        "missing quote",
    );
    let browser = Browser::open(&github).await;

    assert_eq!(
        browser
            .submit("/1", "as=maintainer&action=comment&body=**hello**")
            .await,
        200
    );
    assert_eq!(
        browser
            .submit(
                "/2",
                "as=maintainer&action=review&verdict=COMMENTED&path=a&line=1&body=Why"
            )
            .await,
        200
    );
    let page = browser.read("/").await;
    for shown in [
        "Greet &lt;b&gt;",
        "<strong>hello</strong>",
        "<p>Why</p>",
        "missing quote",
        "is scripted",
    ] {
        assert!(page.contains(shown), "the page lacks {shown}");
    }
    assert!(browser.read("/2").await.contains("+++ b/CHANGE.md"));

    let delete = format!("action=delete&comment={}", github.comments(issue)[0].id);
    assert_eq!(browser.submit("/1", &format!("as=outsider&{delete}")).await, 403);
    assert_eq!(
        browser.submit("/1", &format!("as=maintainer&{delete}")).await,
        200
    );
    assert_eq!(github.comments(issue), []);
    assert_eq!(browser.submit("/2", "as=outsider&action=merge").await, 403);
    assert_eq!(browser.submit("/2", "as=maintainer&action=merge").await, 200);
    assert_eq!(github.item(issue).state, State::Closed);
}

#[tokio::test]
async fn other_sites_can_neither_read_nor_post() {
    let github = StandIn::start().await;
    let issue = github.by("maintainer").open_issue("Private", "");
    let Browser { client, origin } = Browser::open(&github).await;
    let post = || {
        client
            .post(format!("{origin}/1"))
            .body("as=maintainer&action=comment&body=hi")
    };
    let renamed = client.get(&origin).header("host", "other.invalid");
    for request in [renamed, post(), post().header("origin", "http://other.invalid")] {
        assert_eq!(request.send().await.unwrap().status(), 403);
    }
    assert_eq!(github.comments(issue), []);
}

#[tokio::test]
async fn an_items_address_on_the_stand_in_leads_to_its_page() {
    let github = StandIn::start().await;
    github.by("maintainer").open_issue("First", "");
    let issue = github.by("maintainer").open_issue("Second", "");
    let browser = Browser::open(&github).await;
    browser.read("/").await;
    let address = format!("{}/{}/issues/{issue}", github.web_url(), github.repository());
    let page = browser.client.get(address).send().await.unwrap();
    assert_eq!(page.url().as_str(), format!("{}/{issue}", browser.origin));
    assert!(page.text().await.unwrap().contains("<h1>Second"));
}
