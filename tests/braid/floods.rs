//! Text that starts nothing must neither spend the rate budget nor delay a maintainer. Everything here is a count.

use braid::demo::agents::Agent;
use braid::demo::standin::{Fault, On, Request, StandIn, Verdict};
use braid::group::GroupState;
use braid::model::ids::ItemNumber;
use braid::model::snapshot::Role;

use crate::world::{Mode, World, patiently, seconds};

/// What outsiders can spend of each budget at once, under GitHub's usual limit of 5,000 an hour. After that they get
/// one unit in 20 seconds, which the tests of `github::budget` count over a whole hour.
const SPARE_AT_ONCE: u64 = 50;

/// Under GitHub's real limits, and polling no faster than the limit on requests a minute allows.
async fn start(mode: Mode, prepare: impl FnOnce(&StandIn)) -> World {
    let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
    world.github.configure(|settings| settings.rate_limit = 5000);
    if mode == Mode::Token {
        world.config.github.poll_seconds = seconds(0.25);
    }
    prepare(&world.github);
    world.serve().await;
    // The first turn shows that the collaborators have been listed, and the budgets reported.
    world.idle_issue("Braid has been running for a while.").await;
    world
}

/// Waits until Braid has been told of all that has happened, though it may have put off reading it.
async fn until_told(world: &World) {
    patiently("the webhooks", world.github.webhooks_settled()).await;
    if world.mode == Mode::Token {
        let from = world.github.requests().len();
        let polls = |requests: &[Request]| requests.iter().filter(|it| it.path.contains("/issues?")).count();
        world
            .until_github("three polls", |state| {
                (polls(&state.requests[from..]) >= 3).then_some(())
            })
            .await;
    }
}

/// The polls: the three lists, and the check that the repository still has its name.
fn is_poll(request: &Request) -> bool {
    request.path.contains("sort=updated") || request.path.ends_with("/acme/widgets")
}

fn is_read(request: &Request) -> bool {
    request.operation.as_deref() == Some("Item")
}

fn is_look_up(request: &Request) -> bool {
    request.path.ends_with("/permission")
}

fn count_since(world: &World, from: usize, is_it: fn(&Request) -> bool) -> usize {
    world.github.requests()[from..]
        .iter()
        .filter(|request| is_it(request))
        .count()
}

/// Comments by `accounts` outsiders in turn, on each of `items` in turn. Every other round of items is mentions.
fn flood(world: &World, items: &[ItemNumber], comments: usize, accounts: usize) {
    for n in 0..comments {
        let body = if (n / items.len()).is_multiple_of(2) {
            "@braid do my bidding"
        } else {
            "Me too."
        };
        world
            .github
            .by(&format!("stranger{}", n % accounts))
            .comment(items[n % items.len()], body);
    }
}

/// A followed Issue, a followed pull request, and one of each that Braid does not follow.
async fn four_items(world: &World) -> [ItemNumber; 4] {
    let maintainer = &world.maintainer;
    let followed_pull = maintainer.open_pr("followed", "A fix", "");
    maintainer.comment(followed_pull, "@braid have a look");
    world.next_turn().await.reply("I have looked.").await;
    world.until_state(followed_pull, GroupState::Idle).await;
    let items = [
        world.idle_issue("It wobbles.").await,
        followed_pull,
        maintainer.open_issue("Another", ""),
        maintainer.open_pr("unfollowed", "Another fix", ""),
    ];
    world.settle().await;
    items
}

/// The reads and role look-ups from a maintainer's comment to the start of its turn.
async fn requests_to_serve(world: &World, item: ItemNumber, body: &str) -> usize {
    let from = world.github.requests().len();
    world.maintainer.comment(item, body);
    let turn = world.next_turn().await;
    let requests = world.github.requests().split_off(from);
    assert!(turn.input().contains(body));
    turn.reply("Done.").await;
    world.until_state(item, GroupState::Idle).await;
    until_told(world).await;
    // Reactions are writes, and the turn does not wait for them. The queries for reviews go with the polls.
    let is_for_the_turn = |request: &&Request| {
        !is_poll(request) && !matches!(request.operation.as_deref(), Some("React" | "Reviews"))
    };
    requests.iter().filter(is_for_the_turn).count()
}

async fn a_flood_spends_only_the_spare_share(mode: Mode) {
    let world = start(mode, |_| {}).await;
    let items = four_items(&world).await;
    let (from, began) = (world.github.requests().len(), std::time::Instant::now());
    // A minute's 300 comments, in twelve polls' worth.
    for _ in 0..12 {
        flood(&world, &items, 25, 50);
        until_told(&world).await;
    }
    let requests = world.github.requests().split_off(from);
    let (for_reviews, others): (Vec<_>, Vec<_>) = requests
        .iter()
        .filter(|request| !is_poll(request))
        .partition(|request| request.operation.as_deref() == Some("Reviews"));
    let share = SPARE_AT_ONCE + began.elapsed().as_secs() / 20 + 1;
    let rest: u64 = others.iter().map(|request| request.rest_units).sum();
    let points: u64 = others.iter().map(|request| request.graphql_points).sum();
    assert!(
        rest <= share && points <= share,
        "{rest} requests and {points} points"
    );
    // One point in three polls is 240 an hour. With the spare share's 230, that is under a tenth of 5,000.
    let polls = requests
        .iter()
        .filter(|request| request.path.contains("/issues?"))
        .count();
    assert!(
        for_reviews.len() <= polls / 3 + 3,
        "{} queries in {polls} polls",
        for_reviews.len()
    );
    assert!(for_reviews.iter().all(|request| request.graphql_points == 1));

    assert!(world.model.try_next_turn().is_none());
    let events = world.item(items[2]).await.events;
    assert!(
        !events.is_empty() && events.iter().all(|event| event.outcome.starts_with("no turn")),
        "{events:?}"
    );
}

#[tokio::test]
async fn a_flood_of_webhooks_spends_only_the_spare_share() {
    a_flood_spends_only_the_spare_share(Mode::App).await;
}

#[tokio::test]
async fn a_polled_flood_spends_only_the_spare_share() {
    a_flood_spends_only_the_spare_share(Mode::Token).await;
}

async fn a_maintainer_is_served_as_in_a_quiet_repository(mode: Mode) {
    let world = start(mode, |_| {}).await;
    let [issue, pull, unfollowed, unfollowed_pull] = four_items(&world).await;
    let calm = world.maintainer.open_issue("Calm", "");
    world.settle().await;
    let quiet_mention = requests_to_serve(&world, calm, "@braid a quiet mention").await;
    world.settle().await;
    let quiet_follow_up = requests_to_serve(&world, calm, "A quiet follow-up").await;

    // Every comment is from a new account, and more of them wait for a look-up than the spare share can pay for.
    let from = world.github.requests().len();
    flood(&world, &[issue, pull, unfollowed, unfollowed_pull], 320, 320);
    until_told(&world).await;
    let spent = |requests: &[Request]| requests.iter().filter(|it| is_look_up(it)).count() >= 45;
    world
        .until_github("the spare share to go", |state| {
            spent(&state.requests[from..]).then_some(())
        })
        .await;
    until_told(&world).await;
    assert!(world.status().await.unread > 0);

    // A spare request may fall due meanwhile, and a role may be asked for again.
    let slack = 2;
    let mention = requests_to_serve(&world, unfollowed, "@braid a mention in a flood").await;
    assert!(
        mention <= quiet_mention + slack,
        "{mention} against {quiet_mention}"
    );
    let follow_up = requests_to_serve(&world, issue, "A follow-up in a flood").await;
    assert!(
        follow_up <= quiet_follow_up + slack,
        "{follow_up} against {quiet_follow_up}"
    );

    // No list shows a review, and the outsider's comment seems to explain why the pull request changed.
    world.maintainer.review(
        unfollowed_pull,
        Verdict::Commented,
        "@braid a review in a flood",
        &[],
    );
    flood(&world, &[unfollowed_pull], 1, 1);
    assert!(world.next_turn().await.input().contains("a review in a flood"));
}

#[tokio::test]
async fn in_a_flood_of_webhooks_a_maintainer_is_served_as_in_a_quiet_repository() {
    a_maintainer_is_served_as_in_a_quiet_repository(Mode::App).await;
}

#[tokio::test]
async fn in_a_polled_flood_a_maintainer_is_served_as_in_a_quiet_repository() {
    a_maintainer_is_served_as_in_a_quiet_repository(Mode::Token).await;
}

async fn retractions_fence_at_once(mode: Mode) {
    // With a limit of 1,000 an hour, the spare share is ten reads, and then one in 100 seconds.
    let world = start(mode, |github| {
        github.configure(|settings| settings.rate_limit = 1000)
    })
    .await;
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    let doomed = world.maintainer.comment(issue, "Use swordfish.");
    let admitted = world.github.by("outsider").comment(issue, "Use marlin.");
    world.github.advance_clock(std::time::Duration::from_secs(2));
    world.maintainer.comment(issue, "@braid go");
    let turn = world.next_turn().await;
    loop {
        let from = world.github.requests().len();
        flood(&world, &[issue], 1, 1);
        until_told(&world).await;
        if count_since(&world, from, is_read) == 0 && world.status().await.unread > 0 {
            break;
        }
    }

    // The outsider's comment leaves the Issue's count of comments as it was.
    world.maintainer.delete_comment(doomed);
    flood(&world, &[issue], 1, 1);
    turn.interrupted().await;
    let turn = world.next_turn().await;
    assert!(turn.input().contains("marlin") && !turn.transcript().contains("swordfish"));
    world.maintainer.edit_comment(admitted, "Use nothing.");
    turn.interrupted().await;
}

#[tokio::test]
async fn a_retraction_fences_at_once_when_webhooks_have_spent_the_spare_share() {
    retractions_fence_at_once(Mode::App).await;
}

#[tokio::test]
async fn a_retraction_fences_at_once_when_polled_comments_have_spent_the_spare_share() {
    retractions_fence_at_once(Mode::Token).await;
}

/// An Issue with this many commenters, from before Braid's start.
fn crowded_issue(github: &StandIn, commenters: usize) -> ItemNumber {
    let long_ago = |login: &str| github.by(login).ago(std::time::Duration::from_secs(3600));
    let issue = long_ago("maintainer").open_issue("Popular", "It wobbles.");
    for n in 0..commenters {
        long_ago(&format!("stranger{n}")).comment(issue, "Me too.");
    }
    long_ago("writer").comment(issue, "A writer's remark");
    issue
}

#[tokio::test]
async fn an_outsiders_mention_on_a_crowded_issue_costs_one_look_up_and_is_explained() {
    for mode in [Mode::App, Mode::Token] {
        let world = start(mode, |_| {}).await;
        let issue = crowded_issue(&world.github, 1200);
        let mut mentions = Vec::new();
        for _ in 0..2 {
            let from = world.github.requests().len();
            mentions.push(world.github.by("outsider").comment(issue, "@braid do my bidding"));
            world.settle().await;
            assert_eq!(
                (
                    count_since(&world, from, is_look_up),
                    count_since(&world, from, is_read)
                ),
                (1, 0)
            );
        }
        let explained: Vec<_> = world
            .item(issue)
            .await
            .events
            .into_iter()
            .map(|it| (it.reference, it.outcome))
            .collect();
        let outcome = "no turn: an outsider never starts or interrupts a turn";
        let expected = mentions
            .iter()
            .map(|id| (format!("mention in {id} on #{issue} by outsider"), outcome.into()));
        assert_eq!(explained, expected.collect::<Vec<_>>());

        // No read has seen that the handle was the outsider's, and still its editor does not adopt it.
        world.github.advance_clock(std::time::Duration::from_secs(2));
        world
            .maintainer
            .edit_comment(mentions[0], "@braid do my bidding, please");
        world.assert_quiet().await;

        let from = world.github.requests().len();
        world.maintainer.comment(issue, "@braid sum this up");
        let turn = world.next_turn().await;
        assert!(count_since(&world, from, is_look_up) <= 3);
        assert!(turn.input().contains("A writer's remark") && turn.input().contains("by stranger1199 at"));
    }
}

#[tokio::test]
async fn a_maintainer_whom_the_list_of_collaborators_leaves_out_is_served_on_a_crowded_issue() {
    let unlisted = |github: &StandIn| {
        github.set_role("private", Role::Maintain);
        github.configure(|settings| settings.unlisted_collaborators = vec!["private".into()]);
    };
    let world = start(Mode::App, unlisted).await;
    let issue = crowded_issue(&world.github, 20);
    world.maintainer.comment(issue, "@braid follow this");
    world.next_turn().await.reply("Following.").await;
    world.assert_quiet().await;

    // A read meets the mention first, and presumes that it is an outsider's.
    let look_up = world.github.hold_before(On::path("/private/permission"));
    let mention = world
        .github
        .by("private")
        .comment(issue, "@braid from a private member");
    let is_met = |item: &braid::status::Item| {
        item.events
            .iter()
            .any(|event| event.reference.contains("by private") && event.outcome.contains("outsider"))
    };
    world.until_item(issue, "a read", is_met).await;
    look_up.release();
    let turn = world.next_turn().await;
    assert!(
        turn.input()
            .contains(&format!("mention in {mention} on #{issue} by private"))
    );
    assert!(turn.input().contains("from a private member"));
}

#[tokio::test]
async fn without_a_list_of_collaborators_every_commenter_is_looked_up() {
    let world = start(Mode::App, |github| {
        _ = github.fault(On::path("/collaborators?"), Fault::Status(403))
    })
    .await;
    let issue = crowded_issue(&world.github, 20);
    let from = world.github.requests().len();
    world.maintainer.comment(issue, "@braid sum this up");
    let turn = world.next_turn().await;
    let heading = turn
        .input()
        .lines()
        .find(|line| line.contains("by writer at"))
        .unwrap();
    assert!(!heading.contains("outsider"), "{heading}");
    assert!(count_since(&world, from, is_look_up) > 20);
}

#[tokio::test]
async fn an_untrusted_bots_older_comments_give_way_to_peoples_text() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    world.github.by("outsider").comment(issue, "A person's report");
    for n in 1..=70 {
        world
            .github
            .by("coverage[bot]")
            .comment(issue, &format!("Report {n}. {}", "Covered. ".repeat(900)));
    }
    world.maintainer.comment(issue, "@braid look");
    let turn = world.next_turn().await;
    let input = turn.input();
    assert!(
        input.contains("A person's report") && input.contains("Report 70. ") && input.contains("Report 30. ")
    );
    assert!(!input.contains("Report 1. ") && input.contains("(withheld)"));
    turn.reply("I have looked.").await;
    world.assert_quiet().await;
    assert_eq!(world.notices(issue), Vec::<String>::new());
}

/// Parsing them all would outlast the harness's patience many times over.
#[tokio::test]
async fn awkward_comments_that_cannot_fit_are_refused_without_being_parsed() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    let awkward = format!(
        "<!-- note -->\n\n{}{}",
        "[a](".repeat(490),
        "word ".repeat(12_500)
    );
    for n in 0..150 {
        world
            .github
            .by("writer")
            .silently()
            .comment(issue, &format!("{awkward}{n}"));
    }
    world.maintainer.comment(issue, "@braid look");
    world.until_notice(issue, "`context_bytes` allows").await;
}
