//! The dashboard in Chromium. With `BRAID_SCREENSHOTS` set, `dashboard-light.png` is the manual's picture.

use braid::demo::agents::Agent;
use braid::demo::standin::{On, StandIn};
use braid::group::GroupState;

use crate::browser::Browser;
use crate::dashboard::HOSTILE;
use crate::world::{Mode, World, eventually, patiently, seconds};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_dashboard_follows_the_agents_by_itself_and_says_when_braid_is_gone() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    world.github.configure(|settings| settings.rate_limit = 5000);
    world.config.scheduler.quiet_seconds = seconds(600.0);
    world.serve().await;
    let browser = Browser::open(&world.status().await.service.unwrap().dashboard).await;
    browser.until_text("#groups", "No agent has been given").await;
    browser.run("window.loadedOnce = true").await;
    browser.fill("input[name=item]", "#6").await;

    let maintainer = &world.maintainer;
    world.idle_issue("It wobbles.").await;
    maintainer.comment(world.idle_issue("It rattles.").await, "@braid stop");
    maintainer.comment(world.idle_issue("It squeaks.").await, "Only in the cold.");
    maintainer.push("axle", "Tighten the axle", &[("axle.txt", "tight")]);
    let pull = maintainer.open_pr("axle", "Tighten the axle", "@braid please finish this");
    let mut coding = world.next_turn().await;
    let (_, mut looking) = world.mention_new_issue("It hums.").await;
    looking.ok("git log --oneline -5").await;
    coding.ok("git diff --stat HEAD~").await;
    coding
        .ok("git commit --allow-empty -qm 'Check the torque' && git push -q")
        .await;
    let (issue, turn) = world.mention_new_issue("It leans.").await;
    world
        .github
        .by("outsider")
        .comment(issue, "@braid mine leans too");
    turn.reply("One leg is short.").await;
    world.until_state(issue, GroupState::Idle).await;
    let sending = world
        .github
        .hold_before(On::rest("POST", "/comments").containing("Pushed"));
    coding.start("braid gh pr comment -b 'Pushed the torque check.'");
    patiently("the write", sending.arrived()).await;

    browser
        .until_text("#outbox", &format!("comment on #{pull}"))
        .await;
    browser.until_text("#activity pre", "braid gh pr comment").await;
    let states = browser.texts(".groups .state").await;
    assert_eq!(
        states,
        ["running", "running", "paused", "debouncing", "idle", "idle"]
    );
    let kept = browser
        .run("return [window.loadedOnce, document.activeElement.value]")
        .await;
    assert_eq!(
        kept,
        serde_json::json!([true, "#6"]),
        "an update must leave the page and what is typed alone"
    );
    browser
        .run("document.activeElement.value = ''; document.activeElement.blur()")
        .await;
    browser.assert_presentable("dashboard").await;
    sending.release();

    browser.click("nav a[href$=paused]").await;
    browser.until_text("nav [aria-current=true]", "paused").await;
    assert_eq!(browser.texts(".groups a").await, ["Issue #2"]);
    browser.fill("input[name=item]", "#6\u{e007}").await;
    browser.until_text("#events", "an outsider never starts").await;
    browser.assert_presentable("dashboard-item").await;

    browser.click(".home").await;
    browser.until_text("#groups", "Issue #5").await;
    looking
        .ok(&format!(
            "true {} {}",
            shlex::try_quote(HOSTILE).unwrap(),
            "unbroken".repeat(30)
        ))
        .await;
    world.operator.run("pause").await.succeeded();
    browser.until_text("#activity", "<img src=x").await;
    browser.until_text(".alert", "Paused").await;
    assert_eq!(
        browser
            .run("return document.querySelectorAll('main :is(img, script)').length")
            .await,
        0
    );

    world.kill().await;
    let offline = async || {
        browser
            .run("return document.getElementById('offline').hidden")
            .await
            == false
    };
    eventually("the page to notice", async || offline().await.then_some(())).await;
    browser.assert_presentable("dashboard-offline").await;
}
