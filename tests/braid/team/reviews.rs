//! `braid gh pr review`.

use braid::demo::standin::{On, Verdict};
use braid::model::ids::ItemNumber;
use serde_json::json;

use super::{finding, open_pull};
use crate::pulls::{fails, handed_over};
use crate::world::{Mode, World, in_both_modes, patiently};

fn verdicts(world: &World, pull: ItemNumber) -> Vec<Verdict> {
    let reviews = world.github.pull(pull).reviews;
    reviews.iter().map(|review| review.verdict).collect()
}

#[tokio::test]
async fn a_review_is_one_write_and_its_lines_are_checked_first() {
    let world = World::start(Mode::App).await;
    let files = [("axle.txt", "one\ntwo\nthree\n")];
    world.github.by("writer").push("axle", "Add an axle", &files);
    let (pull, mut turn) = handed_over(&world, "axle").await;
    let review = |comments: serde_json::Value| {
        format!("echo '{comments}' | braid gh pr review --request-changes -b 'Two things.' --comments -")
    };

    let refusals = [
        (
            json!([{"path": "axle.txt", "line": 9, "body": "Why?"}]),
            "lines 1-3",
        ),
        (
            json!([{"path": "wheel.txt", "line": 1, "body": "Why?"}]),
            "changes only `axle.txt`",
        ),
        (
            json!([{"path": "axle.txt", "line": 1, "side": "LEFT", "body": "Why?"}]),
            "no lines",
        ),
        (
            json!([{"path": "axle.txt", "line": 1, "start_line": 2, "body": "Why?"}]),
            "before `line`",
        ),
        (json!({"path": "axle.txt"}), "a JSON list"),
    ];
    for (comments, words) in refusals {
        fails(&mut turn, &review(comments), 2, words).await;
    }
    fails(
        &mut turn,
        "braid gh pr review --approve -b Fine.",
        2,
        "only people approve",
    )
    .await;
    assert_eq!(verdicts(&world, pull), []);

    let good = review(json!([
        {"path": "axle.txt", "line": 1, "body": "Why one?"},
        {"path": "axle.txt", "start_line": 2, "line": 3, "side": "RIGHT", "body": "Why these?"},
    ]));
    let url = turn.ok(&good).await;
    assert_eq!(turn.ok(&good).await, url);
    turn.end();
    world.assert_quiet().await;

    assert_eq!(verdicts(&world, pull), [Verdict::ChangesRequested]);
    assert_eq!(world.notices(pull), Vec::<String>::new());
    let threads = world.github.pull(pull).threads;
    let places: Vec<_> = threads.iter().map(|it| (it.anchor.start_line, it.line)).collect();
    assert_eq!(places, [(None, 1), (Some(2), 3)]);
    let writes = world.github.writes();
    assert_eq!(
        writes.iter().filter(|it| it.call.ends_with("/reviews")).count(),
        1
    );
}

#[tokio::test]
async fn a_file_of_comments_may_have_a_bom_and_crlf() {
    let world = World::start(Mode::App).await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    let list = "\u{feff}[\r\n{\"path\": \"CHANGE.md\", \"line\": 1, \"body\": \"Why?\"}\r\n]\r\n";
    let file = world.operator.write("comments.json", list);
    turn.ok(&format!(
        "braid gh pr review -c -b One. --comments {}",
        file.display()
    ))
    .await;
    assert_eq!(world.github.pull(pull).threads.len(), 1);
}

#[tokio::test]
async fn a_verdict_on_braids_own_pull_request_goes_as_a_comment() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let pull = open_pull(world.mention_new_issue("It wobbles.").await.1).await;
        let mut turn = world.next_turn().await;
        turn.ok("braid gh pr review --request-changes -b 'Not yet.'")
            .await;
        turn.end();
        world.assert_quiet().await;
        assert_eq!(verdicts(&world, pull), [Verdict::Commented]);
    })
    .await;
}

#[tokio::test]
async fn a_review_is_published_once_across_a_crash() {
    in_both_modes(async |mode| {
        let mut world = World::start(mode).await;
        let (pull, mut turn) = handed_over(&world, "axle").await;
        let gate = world.github.hold_after(On::rest("POST", "/reviews").once());
        turn.start(&finding("CHANGE.md", "Why?"));
        patiently("the review to reach GitHub", gate.arrived()).await;
        world.kill().await;
        gate.release();

        world.serve().await;
        let mut rerun = world.next_turn().await;
        rerun.ok(&finding("CHANGE.md", "Why?")).await;
        rerun.end();
        world.assert_quiet().await;
        assert_eq!(verdicts(&world, pull), [Verdict::ChangesRequested]);
        assert_eq!(world.github.pull(pull).threads.len(), 1);
    })
    .await;
}
