//! An operator's tasks on a busy dashboard, in Chromium. With `BRAID_SCREENSHOTS` set, `dashboard-light.png` is the
//! manual's picture.

use braid::config::Prices;
use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;
use serde_json::json;

use crate::browser::Browser;
use crate::dashboard::HOSTILE;
use crate::world::{Mode, Turn, World, eventually, seconds};

const PULL: ItemNumber = ItemNumber(2);
const ENTER: char = '\u{e007}';

/// Two repositories, with a pull request and an Issue being worked on, others at rest, and an outsider's mention.
async fn busy() -> (World, Browser, [Turn; 2]) {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    let gadgets = world.add_repository("acme/gadgets");
    for github in [&world.github, &gadgets] {
        github.configure(|settings| settings.rate_limit = 5000);
    }
    let gadgets = gadgets.by("maintainer");
    world.config.scheduler.quiet_seconds = seconds(600.0);
    world.config.profiles[0].prices = Some(Prices {
        fresh: 300.0,
        cached: 30.0,
        output: 1500.0,
    });
    world.serve().await;
    world.until_serving(2).await;

    world
        .maintainer
        .open_issue("The front wheel wobbles", "@braid please fix it.");
    let mut turn = world.next_turn().await;
    turn.ok("braid gh pr ensure --title 'Tighten the front axle'")
        .await;
    turn.reply("See the pull request.").await;
    let mut coding = world.next_turn().await;
    for (title, then) in [
        ("The bell rattles", "@braid stop"),
        ("The brakes squeak", "Only in the cold."),
    ] {
        let issue = world.maintainer.open_issue(title, "@braid why?");
        world.next_turn().await.reply("I have looked.").await;
        world.until_state(issue, GroupState::Idle).await;
        world.maintainer.comment(issue, then);
    }
    world
        .github
        .by("outsider")
        .comment(ItemNumber(1), "@braid mine wobbles too");
    gadgets.open_issue("The dynamo hums", "@braid why?");
    let mut looking = world.next_turn().await;
    looking.ok("git log --oneline -5").await;
    coding
        .try_run("echo 'axle: torque is 12, expected 40'; exit 1")
        .await;
    coding
        .ok("git commit --allow-empty -qm 'Raise the torque' && git push -q")
        .await;
    coding.ok("braid gh pr ready").await;

    let link = world.operator.run("dashboard --no-open").await.succeeded().stdout;
    let browser = Browser::open(link.trim()).await;
    (world, browser, [coding, looking])
}

async fn search(browser: &Browser, text: &str) {
    browser
        .fill("input[name=search]", &format!("{text}{ENTER}"))
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_an_operator_finds_an_item_reads_its_turn_and_stops_it() {
    let (world, browser, [coding, _looking]) = busy().await;
    browser.until_text(".well", "All is well").await;
    browser.until_text("#mentions", "an outsider never starts").await;
    assert_eq!(
        browser.texts(".groups .state").await,
        ["working", "working", "paused", "waiting", "idle"]
    );
    browser.assert_presentable("dashboard").await;

    search(&browser, "99").await;
    browser
        .until_text("#missing", "knows no Issue or pull request #99")
        .await;
    search(&browser, "1").await;
    browser.until_text("#groups", "The dynamo hums").await;
    search(&browser, "front wheel").await;
    browser.until_text("#groups h2", "1 result").await;
    browser.click(".groups a").await;
    browser
        .until_text(".related", "Pull request #2 Tighten the front axle")
        .await;
    let links = browser
        .run("return [...document.querySelectorAll('#events .comment')].map(it => it.href).join()")
        .await;
    assert!(
        links.as_str().unwrap().contains("/issues/1#issuecomment-"),
        "{links}"
    );
    browser.click(".related a").await;
    browser.until_text(".related", "For Issue #1").await;
    browser.until_text("#writes", "ready for review on").await;
    let words = browser.texts("main").await.concat();
    assert!(
        !["origin_echo", "noop", "debouncing"]
            .iter()
            .any(|jargon| words.contains(jargon)),
        "{words}"
    );
    browser.assert_presentable("dashboard-item").await;

    browser.click("#turns li a").await;
    browser.until_text(".result.failed", "torque is 12").await;
    browser
        .until_text(
            "#cost",
            "3 commands · tokens 120 fresh, 180 cached, 30 out; $0.09",
        )
        .await;
    browser.assert_presentable("dashboard-turn").await;
    browser.click("[data-action=stop]").await;
    coding.interrupted().await;
    browser.until_text("h1", "interrupted").await;
    world.until_state(PULL, GroupState::Paused).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_on_a_phone_the_activity_comes_first_and_the_buttons_work() {
    let (mut world, browser, _turns) = busy().await;
    browser.resize(375, 700).await;
    let tops = "return ['activity', 'figures', 'groups'].map(id => document.getElementById(id).getBoundingClientRect().top)";
    let tops: [f64; 3] = serde_json::from_value(browser.run(tops).await).unwrap();
    assert!(tops.is_sorted() && tops[0] < 250.0, "{tops:?}");

    browser.click("[data-action=pause]").await;
    browser.until_text(".alert", "no turn starts").await;
    browser.click("[data-action=resume]").await;
    browser.until_text(".well", "All is well").await;
    browser.click("#state-paused").await;
    browser.until_text("nav [aria-current=true]", "paused").await;
    browser.click(".groups a").await;
    browser.click("#controls [data-action=resume]").await;
    browser.until_text("h1 .state", "idle").await;

    world.kill().await;
    browser
        .until_text("#offline:not([hidden])", "not answering")
        .await;
    browser.click("[data-action=stop]").await;
    browser.until_text("#refusal", "did not answer").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_selection_scrolling_and_focus_stay_while_lines_arrive() {
    let (_world, browser, [mut coding, looking]) = busy().await;
    let line = "[...document.querySelectorAll('#feed .result pre')].find(it => it.innerText.includes('torque is 12'))";
    browser.until_text("#feed", "torque is 12").await;
    browser
        .run(&format!(
        "window.line = {line}; window.link = document.querySelector('.groups a[href*=gadgets]'); link.focus();
         document.getElementById('feed').scrollTop = 60; getSelection().selectAllChildren(line)"
    ))
        .await;
    let where_it_is = "return [String(getSelection()), Math.round(line.getBoundingClientRect().top / 3), document.activeElement === link]";
    let before = browser.run(where_it_is).await;
    assert_eq!(
        [&before[0], &before[2]],
        [&json!("axle: torque is 12, expected 40"), &json!(true)]
    );

    // These push the selected line off the list, and the focused row moves down as its agent goes idle.
    for number in 0..22 {
        coding.ok(&format!("echo {number}")).await;
    }
    looking.reply("A loose coil.").await;
    coding
        .ok(&format!(
            "echo {} {}",
            shlex::try_quote(HOSTILE).unwrap(),
            "unbroken".repeat(30)
        ))
        .await;
    browser.until_text("#feed", "<img src=x").await;
    eventually("the row to move", async || {
        browser
            .texts(".groups li:last-child")
            .await
            .concat()
            .contains("dynamo")
            .then_some(())
    })
    .await;
    assert_eq!(browser.run(where_it_is).await, before);
    assert_eq!(
        browser
            .run("return document.querySelectorAll('main :is(img, script)').length")
            .await,
        0
    );
    browser.assert_presentable("dashboard-hostile").await;
}
