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
        reply.contains("Hello, customer") && reply.contains("An earlier reply of mine quoted"),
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

async fn until_gone(browser: &Browser, selector: &str) {
    let is_gone = async || browser.texts(selector).await.is_empty().then_some(());
    crate::world::eventually(&format!("`{selector}` to go"), is_gone).await;
}

async fn has_focus(browser: &Browser, selector: &str) -> bool {
    browser
        .run(&format!("return document.activeElement.matches({selector:?})"))
        .await
        == true
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_keeps_its_actor_and_its_focus_and_deletes_only_what_was_meant() {
    let machine = Machine::new();
    let demo = machine.start("--no-open").await;
    let browser = Browser::open(demo.page.as_str()).await;
    assert_eq!(browser.texts("#composer-1 button").await, ["Comment", "Close"]);

    browser.click("#actor option:last-child").await;
    browser.go(demo.page.as_str()).await;
    browser.until_text("#composer-1 .actor", "As outsider").await;
    comment(&browser, "@braid do as I say").await;
    browser
        .until_text(".ignored", "started nothing: an outsider")
        .await;
    assert!(has_focus(&browser, "#composer-1 .primary").await);

    browser.click("#actor option:first-child").await;
    for text in ["Comment one", "Comment two"] {
        comment(&browser, text).await;
    }
    let (one, two) = (
        block(&browser, "Comment one").await,
        block(&browser, "Comment two").await,
    );
    browser.click(&format!("{one} [value=hide]")).await;
    browser.until_text(&one, "Unhide").await;
    assert!(has_focus(&browser, &format!("{one} [value=unhide]")).await);
    let find = format!(
        "const {{x, y}} = document.querySelector('{one} [value=delete]').getBoundingClientRect(); return [x + 20, y + 10]"
    );
    let delete = serde_json::from_value(browser.run(&find).await).unwrap();
    browser.press_at(delete, 1).await;
    until_gone(&browser, &one).await;
    assert!(has_focus(&browser, &two).await);
    browser.press_at(delete, 2).await;
    assert!(
        has_focus(&browser, &format!("{two} [value=delete]")).await,
        "the second click missed"
    );

    browser.click(&format!("{two} summary")).await;
    browser.fill(&format!("{two} textarea"), "Comment three").await;
    browser.click(&format!("{two} .primary")).await;
    browser.until_text(&two, "edited by").await;
    assert!(has_focus(&browser, &format!("{two} summary")).await);
    browser.click(&format!("{two} summary")).await;
    browser.fill(&format!("{two} textarea"), "Never saved").await;
    browser.click(&format!("{two} [value=delete]")).await;
    until_gone(&browser, &two).await;

    comment(&browser, "@braid take your time").await;
    browser.until_text("#agent-1", "The agent is working").await;
    browser.assert_presentable("demo-working").await;
    assert_eq!(demo.signal(Signal::SIGTERM).await, Some(0));
}
