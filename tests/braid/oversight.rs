//! What agents did and what it cost: turns' logs, `braid usage`, the brakes on tokens, and progress on GitHub.

use braid::config::Prices;
use braid::group::GroupState;
use braid::status::{LogKind, LogLine};

use crate::forgetting::until_nowhere_on_disk;
use crate::world::{Mode, World, eventually, seconds};

pub async fn log(world: &World, arguments: &str) -> Vec<LogLine> {
    let printed = world
        .operator
        .run(&format!("logs {arguments} --json"))
        .await
        .succeeded()
        .stdout;
    printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn a_turns_log_outlives_braid_with_exit_codes_and_the_ends_of_output_and_no_credential() {
    let mut world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.try_run("seq 5000; exit 7").await;
    let token = turn.ok("printenv BRAID_SESSION_TOKEN").await;
    turn.ok(&format!(
        "printf 'url={}\\n' | git credential fill",
        world.github.clone_url()
    ))
    .await;
    turn.reply("An axle.").await;
    world.assert_quiet().await;
    world.maintainer.comment(issue, "@braid and the wheel?");
    world.next_turn().await.reply("Round.").await;
    world.assert_quiet().await;
    world.kill().await;

    let first = log(&world, "1 --turn 1").await;
    let result = first.iter().find(|line| line.kind == LogKind::Result).unwrap();
    assert!(result.exit_code == Some(7) && result.text.ends_with("4999\n5000") && result.text.len() < 2100);
    assert!(first.iter().all(|line| !line.text.contains("Round")));
    let all = world.operator.run("logs 1").await.succeeded().stdout;
    for words in [
        "Turn 1, completed",
        "Turn 2, completed",
        "$ seq 5000",
        "→ exit 7",
        "Round.",
        "Done.",
    ] {
        assert!(all.contains(words), "no {words:?} in {all}");
    }
    assert!(!all.contains(&token) && !all.contains("ghs_"), "{all}");
    world
        .operator
        .run("logs 1 --turn 9")
        .await
        .failed(1, "no kept turn 9");
}

#[tokio::test]
async fn a_long_log_keeps_its_end_and_says_so() {
    let world = World::start(Mode::App).await;
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    // JSON takes six bytes for each of these characters.
    for _ in 0..90 {
        turn.ok("printf '\\001%.0s' $(seq 2000)").await;
    }
    turn.reply("An axle.").await;
    world.assert_quiet().await;

    assert!(
        world
            .config
            .turn_logs_dir()
            .join("1.jsonl")
            .metadata()
            .unwrap()
            .len()
            <= 1 << 20
    );
    let printed = world.operator.run("logs 1").await.succeeded().stdout;
    assert!(
        printed.contains("has lost its first") && printed.contains("An axle.") && !printed.contains('\u{1}')
    );
}

#[tokio::test]
async fn a_retraction_takes_the_logs_of_the_turns_that_held_the_text_and_no_earlier_one() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let comment = world.maintainer.comment(issue, "@braid use sk-ZEBRA-123.");
    let mut turn = world.next_turn().await;
    turn.ok("echo sk-ZEBRA-123").await;
    let shows_it = async || {
        log(&world, "")
            .await
            .iter()
            .any(|line| line.text.contains("ZEBRA"))
    };
    eventually("the line", async || shows_it().await.then_some(())).await;

    world.maintainer.delete_comment(comment);
    turn.interrupted().await;
    until_nowhere_on_disk(&world, "sk-ZEBRA-123").await;
    assert!(!shows_it().await);
    let printed = world.operator.run("logs 1").await.succeeded().stdout;
    assert!(
        printed.contains("I have looked.") && printed.contains("Its log was deleted"),
        "{printed}"
    );

    world.operator.run("forget 1").await.succeeded();
    assert!(log(&world, "1").await.is_empty());
}

#[tokio::test]
async fn an_issues_cost_includes_its_pull_request() {
    let prices = Prices {
        fresh: 1000.0,
        cached: 100.0,
        output: 5400.0,
    };
    let mut world = World::start_with(Mode::App, |config| config.profiles[0].prices = Some(prices)).await;
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("braid gh pr ensure").await;
    turn.reply("See the pull request.").await;
    world.next_turn().await.reply("Started.").await;
    world.assert_quiet().await;
    world.stop().await;

    // Each of the model's five answers has 40 fresh, 60 cached and 10 output tokens, and so costs ten cents.
    let printed = world.operator.run("usage --since 1D").await.succeeded().stdout;
    let row = |name: &str| {
        let line = printed.lines().find_map(|line| line.strip_prefix(name));
        line.unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(row("PR #2"), "1 80 120 20 $0.20");
    for name in ["Issue #1", "acme/widgets", "default"] {
        assert_eq!(row(name), "2 200 300 50 $0.50");
    }
    assert_eq!(world.operator.json("usage").await["items"][0]["own"]["turns"], 1);
    assert_eq!(world.operator.json("usage --since 0s").await["total"]["turns"], 0);
    for bad in ["7", "soon", "-1d"] {
        world
            .operator
            .run(&format!("usage --since={bad}"))
            .await
            .failed(2, "such as 12h");
    }
}

#[tokio::test]
async fn an_item_that_has_used_its_tokens_waits_for_the_operator_and_others_go_on() {
    let world = World::start_with(Mode::App, |config| config.limits.tokens_per_item = Some(200)).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.maintainer.comment(issue, "@braid once more.");
    world.until_notice(issue, "`limits.tokens_per_item`").await;
    world.idle_issue("It squeaks.").await;

    world.operator.run("resume 1").await.succeeded();
    assert!(world.next_turn().await.input().contains("once more"));
    world.until_no_notice(issue).await;
}

#[tokio::test]
async fn the_days_tokens_hold_every_item_until_the_limit_is_raised() {
    let mut world = World::start_with(Mode::App, |config| config.limits.tokens_per_day = Some(200)).await;
    world.idle_issue("It wobbles.").await;
    let issue = world.maintainer.open_issue("Squeak", "@braid why?");
    world
        .until_notice(issue, "`limits.tokens_per_day`). The request runs at")
        .await;

    world.config.limits.tokens_per_day = Some(1000);
    world.reload().await;
    world.next_turn().await.reply("A wheel.").await;
}

#[tokio::test]
async fn a_long_turn_and_a_long_wait_are_told_without_the_agents_words_and_then_removed() {
    let world = World::start_with(Mode::App, |config| {
        config.github.progress_seconds = seconds(0.4);
        config.limits.concurrent_turns = 1;
    })
    .await;
    let (first, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo private").await;
    let notice = world.until_notice(first, "with 1 command and 110 tokens").await;
    assert!(
        notice.contains("**Working** for") && !notice.contains("private"),
        "{notice}"
    );
    let second = world.maintainer.open_issue("Squeak", "@braid why?");
    world.until_notice(second, "number 1 in").await;
    let third = world.maintainer.open_issue("Hum", "@braid why?");
    world.until_notice(third, "number 2 in").await;

    turn.reply("An axle.").await;
    world.until_no_notice(first).await;
    world.until_notice(third, "number 1 in").await;
    for issue in [second, third] {
        world.next_turn().await.reply("A wheel.").await;
        world.until_no_notice(issue).await;
    }
}

#[tokio::test]
async fn progress_uses_at_most_a_tenth_of_the_hours_writes() {
    let world = World::start_with(Mode::App, |config| {
        config.github.progress_seconds = seconds(0.01);
        config.github.writes_per_hour = 50;
    })
    .await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    for _ in 0..12 {
        turn.ok("sleep 0.05").await;
    }
    turn.reply("An axle.").await;
    world.assert_quiet().await;

    let writes = world.github.writes();
    let on_comments = writes
        .iter()
        .filter(|write| write.call.contains("comments") && !write.call.contains("reactions"));
    assert!(
        (3..=6).contains(&on_comments.count()),
        "the reply is one of {writes:#?}"
    );
    assert_eq!(world.notices(issue), [""; 0]);
}

#[tokio::test]
async fn braid_answers_a_request_for_status_itself() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    world.maintainer.comment(issue, "@braid status");
    world.until_notice(issue, "no agent had been given this").await;
    world.assert_quiet().await;
    assert_eq!(world.item(issue).await.group.state, GroupState::Dormant);

    world.maintainer.comment(issue, "@braid why?");
    let turn = world.next_turn().await;
    world.until_no_notice(issue).await;
    world.maintainer.comment(issue, "@Braid Status.");
    world.until_notice(issue, "**Working** for").await;
    turn.reply("An axle.").await;
    world.until_no_notice(issue).await;

    let asked = world.maintainer.comment(issue, "@braid status");
    world
        .until_notice(issue, "**idle**, after 1 turn and 220 tokens")
        .await;
    world.assert_quiet().await;
    assert_eq!(world.reactions(asked), ["+1"]);
}
