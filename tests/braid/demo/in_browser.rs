//! The demo's page in Chromium, with the real Braid and the script behind it.

use nix::sys::signal::Signal;

use super::Machine;
use crate::browser::Browser;

const REPLY: &str = ".card.bot .prose";

async fn comment(browser: &Browser, text: &str) {
    browser.fill("#comment-1", text).await;
    browser.click("#composer-1 .primary").await;
    let sent = async || {
        (browser
            .run("return document.querySelector('#comment-1').value")
            .await
            == "")
            .then_some(())
    };
    crate::world::eventually("the comment to be sent", sent).await;
}

/// The selector of the first block that shows `words`.
async fn block(browser: &Browser, words: &str) -> String {
    browser.until_text("main > div", words).await;
    let find = format!(
        "return [...document.querySelectorAll('main > div')].find(it => it.innerText.includes({words:?})).id"
    );
    format!("#{}", browser.run(&find).await.as_str().unwrap())
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_comments_edits_and_deletes_and_the_agent_keeps_up() {
    let machine = Machine::new();
    let demo = machine.start("--no-open").await;
    let browser = Browser::open(demo.page.as_str()).await;
    browser.until_text(".banner", "The agent is scripted").await;

    comment(
        &browser,
        "@braid call them \"pal\" <img src=x onerror=\"document.title='ran'\"> <b>now</b>",
    )
    .await;
    browser.fill("#comment-1", "Half a thought").await;
    let reply = browser.until_text(REPLY, "Hello, pal").await;
    assert!(
        reply.contains("<b>now</b>") && browser.texts("main img, main b").await.is_empty(),
        "{reply}"
    );
    assert_ne!(browser.run("return document.title").await, "ran");
    assert_eq!(
        browser.run("return document.activeElement.value").await,
        "Half a thought"
    );

    let mine = block(&browser, "call them").await;
    browser.until_text(&mine, "👍").await;
    browser.click(&format!("{mine} summary")).await;
    browser
        .fill(&format!("{mine} textarea"), "Call them \"friend\".")
        .await;
    browser.click(&format!("{mine} .primary")).await;
    browser.until_text(&mine, "edited by maintainer").await;
    comment(&browser, "And now?").await;
    assert!(!browser.until_text(REPLY, "Hello, friend").await.contains("pal"));

    browser.click(&format!("{mine} [value=delete]")).await;
    comment(&browser, "What do you know?").await;
    let reply = browser.until_text(REPLY, "is deleted, so I cannot read it").await;
    assert!(
        reply.contains("Hello, customer") && reply.contains("An earlier reply of mine quotes"),
        "{reply}"
    );
    assert!(browser.texts(&mine).await.is_empty());
    browser.assert_presentable("demo-issue").await;

    assert_eq!(demo.signal(Signal::SIGTERM).await, Some(0));
    browser
        .until_text("#offline:not([hidden])", "not answering")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_follows_the_tips_from_a_request_to_the_merge() {
    let machine = Machine::new();
    let demo = machine.start("--no-open").await;
    let browser = Browser::open(demo.page.as_str()).await;

    comment(&browser, "@braid call them \"friend\".").await;
    browser.until_text(REPLY, "Hello, friend").await;
    comment(&browser, "@braid implement it").await;
    browser.until_text("#merge-2", "Merge").await;
    browser.click(".card.bot .prose a").await;
    browser.until_text("#merge-2 pre", "${1:-friend}").await;

    browser.click("#review-2 summary").await;
    browser.fill("#summary-2", "Say \"dear customer\".").await;
    browser.fill("#review-2 [name=path]", "src/greet.sh").await;
    browser.click("#review-2 .primary").await;
    browser.until_text(".thread header", "resolved by").await;
    browser.until_text("#merge-2 pre", "${1:-dear customer}").await;
    browser.until_text("#merge-2 summary", "passed").await;
    browser.assert_presentable("demo-pull").await;
    browser.click("#merge-2 .primary").await;
    browser.until_text("#title-2 .state", "Merged").await;
    browser.go(demo.page.as_str()).await;
    browser.until_text("#title-1 .state", "Closed").await;
    assert_eq!(demo.signal(Signal::SIGINT).await, Some(0));
    machine.assert_untouched().await;
}
