//! What retractions add to a long Context.

use std::time::{Duration, Instant};

use braid::demo::standin::APP_BOT;
use braid::model::ids::ItemNumber;

use crate::world::{Mode, World};
use crate::{against, median, megabytes, report};

const COMMENTS: usize = 5000;
const RETRACTIONS: usize = 100;

/// Half of the comments are the agent's, and each of those quotes the one before. GitHub allows an item 2,500, so they
/// are on a pull request and its two Issues.
pub async fn a_hundred_among_five_thousand_comments() {
    let mut world = World::start_with(Mode::App, |config| config.profiles[0].context_bytes = 8 << 20).await;
    world.model.stop_recording();
    let [person, agent] = ["maintainer", APP_BOT].map(|login| world.github.by(login).silently());
    let pull = person.open_pr("work", "A long story", "It wobbles.");
    let issues = ["An axle", "A wheel"].map(|title| person.open_issue(title, ""));
    for issue in issues {
        person.link(pull, issue);
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let mut comments = Vec::new();
    for n in 0..COMMENTS / 2 {
        let item = [pull, issues[0], issues[1]][n % 3];
        let said = format!("Use the key sk-{n:06}.");
        comments.push(person.comment(item, &format!("{said}\n{}", prose(&mut rng))));
        agent.comment(item, &format!("> {said}\n\n{}", prose(&mut rng)));
    }
    take_turn(&world, pull).await;
    let (plain_time, plain_memory) = measure(&mut world, pull).await;

    for comment in comments.iter().step_by(comments.len() / RETRACTIONS) {
        person.delete_comment(*comment);
    }
    let context = take_turn(&world, pull).await;
    assert_eq!(context.matches("[withheld by Braid").count(), RETRACTIONS);
    let (time, memory) = measure(&mut world, pull).await;
    report(
        "`braid context`, 5,000 comments, 100 retractions against none",
        against(time, plain_time),
    );
    report(
        "Peak memory through a turn on each",
        format!(
            "{memory:.1} MB against {plain_memory:.1} MB: {:.2}x",
            memory / plain_memory
        ),
    );
}

/// About 400 bytes, from a vocabulary of 4,096 words.
fn prose(rng: &mut fastrand::Rng) -> String {
    let mut word = || {
        format!(
            "{}a{}e{}",
            rng.char('b'..='q'),
            rng.char('b'..='q'),
            rng.char('b'..='q')
        )
    };
    (0..65).map(|_| word()).collect::<Vec<_>>().join(" ")
}

async fn take_turn(world: &World, issue: ItemNumber) -> String {
    world.maintainer.comment(issue, "@braid sum this up");
    let turn = world.next_turn().await;
    let input = turn.input().to_owned();
    turn.reply("It wobbles.").await;
    world.assert_quiet().await;
    input
}

/// Braid starts afresh, so that its peak is that of this Context.
async fn measure(world: &mut World, issue: ItemNumber) -> (Duration, f64) {
    world.stop().await;
    world.serve().await;
    take_turn(world, issue).await;
    let mut times = Vec::new();
    for _ in 0..5 {
        let began = Instant::now();
        world.operator.run(&format!("context {issue}")).await.succeeded();
        times.push(began.elapsed());
    }
    (median(times), megabytes(world.pid(), "VmHWM"))
}
