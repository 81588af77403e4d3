//! Repositories, Apps and tokens that differ from the usual.

use braid::demo::agents::Agent;
use braid::demo::standin::{Fault, On, Outcome, Run, StandIn, TokenKind};
use braid::group::GroupState;

use crate::world::{Mode, World, eventually};

async fn unstarted(mode: Mode) -> World {
    World::new(mode, Agent::Scripted, StandIn::start().await).await
}

async fn until_health(world: &World, status: u16) -> String {
    let url = world.status().await.service.unwrap().health;
    let client = braid::http::client(&url.parse().unwrap()).build().unwrap();
    eventually(&format!("/healthz to be {status}"), async || {
        let response = client.get(&url).send().await.unwrap();
        if response.status() == status {
            response.text().await.ok()
        } else {
            None
        }
    })
    .await
}

#[tokio::test]
async fn issues_work_while_pull_requests_are_turned_off_and_reviews_once_they_are_on() {
    let mut world = unstarted(Mode::Token).await;
    world.github.configure(|settings| settings.pulls_enabled = false);
    world.serve().await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let refused = turn.try_run("braid gh pr ensure").await;
    assert!(
        refused.code != 0 && refused.text.contains("pull requests are turned off"),
        "{}",
        refused.text
    );
    turn.reply("I can only advise.").await;
    assert_eq!(world.replies(issue), ["I can only advise."]);
    until_health(&world, 200).await;
    assert!(
        !world
            .github
            .requests()
            .iter()
            .any(|request| request.path.contains("/pulls/comments"))
    );

    world.github.configure(|settings| settings.pulls_enabled = true);
    world.maintainer.push("fix", "Fix it", &[("fix.txt", "begun")]);
    world.maintainer.open_pr("fix", "A fix", "");
    let is_polled = |state: &braid::demo::standin::State| {
        state
            .requests
            .iter()
            .position(|request| request.path.contains("/pulls/comments"))
    };
    world
        .until_github("review comments to be polled", is_polled)
        .await;
}

#[tokio::test]
async fn a_missing_list_of_review_comments_stops_no_poll() {
    let world = World::start(Mode::Token).await;
    world
        .github
        .fault(On::path("/pulls/comments"), Fault::Status(404));
    world.mention_new_issue("It wobbles.").await;
}

#[tokio::test]
async fn polling_that_keeps_failing_shows_in_health_and_status_until_it_works() {
    let world = World::start(Mode::Token).await;
    let fault = world
        .github
        .fault(On::path("/issues/comments?"), Fault::Status(403));
    assert!(until_health(&world, 503).await.contains("polling keeps failing"));
    assert!(
        world
            .operator
            .run("status")
            .await
            .stdout
            .contains("polling keeps failing")
    );
    world.github.clear_fault(fault);
    until_health(&world, 200).await;
}

#[tokio::test]
async fn an_archived_repository_is_not_served() {
    let world = unstarted(Mode::Token).await;
    world.github.configure(|settings| settings.archived = true);
    world.write_config();
    world.operator.run("serve").await.failed(1, "unarchive it");
}

#[tokio::test]
async fn an_installations_token_serves_as_its_bot() {
    let mut world = unstarted(Mode::Token).await;
    world.operator.env.retain(|(name, _)| *name != "GH_TOKEN");
    world
        .operator
        .env
        .push(("GITHUB_TOKEN", world.github.installation_token()));
    world.serve().await;
    let issue = world.idle_issue("It wobbles.").await;
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["I have looked."]);
    assert_eq!(world.status().await.service.unwrap().login, "braid-app[bot]");
    let checks = world.operator.run("doctor").await.stdout;
    assert!(
        checks.contains("within an hour") && !checks.contains("cannot push"),
        "{checks}"
    );
}

#[tokio::test]
async fn a_renamed_app_still_knows_its_own_comments() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.github.rename_app("shop-helper");
    world.maintainer.comment(issue, "And now?");
    world.next_turn().await.reply("Still here.").await;
    world.until_state(issue, GroupState::Idle).await;
    world.assert_quiet().await;

    let report = world.item(issue).await;
    let is_misread = |event: &&braid::status::EventLine| {
        event.reference.contains("no longer trusted") || event.outcome.contains("outsider")
    };
    assert!(
        !report.events.iter().any(|event| is_misread(&event)),
        "{:#?}",
        report.events
    );
    assert_eq!(report.recent_turns[0].session, report.recent_turns[1].session);
}

#[tokio::test]
async fn a_token_that_cannot_read_check_runs_is_shown_jobs_statuses_and_the_error_in_a_log() {
    let mut world = unstarted(Mode::Token).await;
    world
        .github
        .configure(|settings| settings.personal_token = TokenKind::FineGrained);
    let head = world.maintainer.push("fix", "Fix it", &[("fix.txt", "begun")]);
    let pull = world.maintainer.open_pr("fix", "A fix", "");
    let log = format!(
        "left != right\n##[error]exit code 1\n{}",
        "Cleaning up\n".repeat(5000)
    );
    let run = |number| Run { workflow: 1, number };
    world
        .maintainer
        .report_check_in(run(1), &head, "test", Outcome::Success, "");
    world
        .maintainer
        .report_check_in(run(2), &head, "test", Outcome::Failure, &log);
    world.maintainer.report_status(&head, "deploy", Outcome::Pending);
    world.serve().await;

    let report = world
        .operator
        .json(&format!("gh pr checks {pull} --log-failed"))
        .await;
    let checks = report["checks"].as_array().unwrap();
    let states: Vec<_> = checks
        .iter()
        .map(|check| [&check["name"], &check["state"]])
        .collect();
    assert_eq!(states, [["test", "fail"], ["deploy", "pending"]]);
    assert_eq!(checks[0]["log"], "left != right\n##[error]exit code 1\n");
    assert!(
        report["note"]
            .as_str()
            .unwrap()
            .contains("cannot read check runs")
    );
}
