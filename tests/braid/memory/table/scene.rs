//! Plays rows of the event table, one after another, on an item that has a little of everything.

use braid::demo::standin::{Person, StandIn, Verdict};
use braid::model::ids::{CommentId, ItemKind, ItemNumber};
use braid::model::snapshot::Role;

use crate::memory::{WHOLE, a_moment_passes, assert_holds, turn_if_any};
use crate::world::{Mode, Turn, World, seconds};

pub struct Row {
    name: &'static str,
    effect: Effect,
    change: Change,
    shows: Option<&'static str>,
    drops: Option<&'static str>,
    /// The modes in which only reconciliation can find it.
    silent_in: &'static [Mode],
}

enum Change {
    OnGitHub(fn(&Scene)),
    Command(&'static str),
}

#[derive(Clone, Copy)]
pub enum Effect {
    Steers,
    Wakes,
    /// Whether at once or after the quiet window is told apart in `sessions`.
    Resets,
    ResetsNextTurn,
    Echoes,
    /// Nothing but a record of these events.
    Nothing(&'static [&'static str]),
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    events: Vec<String>,
    steered: bool,
    interrupted: bool,
    /// A turn followed that nobody mentioned Braid for.
    followed: bool,
    new_session: bool,
}

pub struct Scene {
    pub github: StandIn,
    pub issue: ItemNumber,
    pub spare: ItemNumber,
    /// Linked to `issue`. It exists only for rows about a pull request.
    pub pull: ItemNumber,
    pub maintainer: Person,
    pub writer: Person,
    pub outsider: Person,
    pub allowed_bot: Person,
    pub other_bot: Person,
    pub actor: Person,
    comments: Vec<(&'static str, CommentId)>,
}

pub fn row(name: &'static str, effect: Effect, change: fn(&Scene)) -> Row {
    Row {
        name,
        effect,
        change: Change::OnGitHub(change),
        shows: None,
        drops: None,
        silent_in: &[],
    }
}

/// A row in which the agent itself runs a command.
pub fn agent(name: &'static str, command: &'static str) -> Row {
    Row {
        change: Change::Command(command),
        ..row(name, Effect::Echoes, |_| {})
    }
}

pub async fn on_issue(rows: &[Row]) {
    tokio::join!(
        play(Mode::App, ItemKind::Issue, rows),
        play(Mode::Token, ItemKind::Issue, rows)
    );
}

pub async fn on_pull(rows: &[Row]) {
    tokio::join!(
        play(Mode::App, ItemKind::Pr, rows),
        play(Mode::Token, ItemKind::Pr, rows)
    );
}

impl Row {
    /// Text that the model must have afterwards.
    pub fn shows(self, text: &'static str) -> Self {
        Self {
            shows: Some(text),
            ..self
        }
    }

    /// Text that the model must not have afterwards.
    pub fn drops(self, text: &'static str) -> Self {
        Self {
            drops: Some(text),
            ..self
        }
    }

    /// It sends a webhook, but moves nothing that a poll lists.
    pub fn unpolled(self) -> Self {
        Self {
            silent_in: &[Mode::Token],
            ..self
        }
    }

    pub fn silent(self) -> Self {
        Self {
            silent_in: &[Mode::App, Mode::Token],
            ..self
        }
    }
}

impl Effect {
    fn expected(self) -> Seen {
        let of = |kinds: &[&str]| Seen {
            events: kinds.iter().map(|&it| it.into()).collect(),
            ..Seen::default()
        };
        match self {
            Self::Steers => Seen {
                steered: true,
                ..of(&["mention"])
            },
            Self::Wakes => Seen {
                followed: true,
                ..of(&["wake"])
            },
            Self::Resets => Seen {
                interrupted: true,
                followed: true,
                new_session: true,
                ..of(&["invalidate"])
            },
            Self::ResetsNextTurn => Seen {
                new_session: true,
                ..of(&["invalidate"])
            },
            Self::Echoes => of(&["origin_echo"]),
            Self::Nothing(kinds) => of(kinds),
        }
    }
}

impl Scene {
    /// The comment that began with this text.
    pub fn comment(&self, text: &str) -> CommentId {
        self.comments.iter().find(|(body, _)| *body == text).unwrap().1
    }

    fn new(github: &StandIn, kind: ItemKind) -> Self {
        let [maintainer, writer, outsider, allowed_bot, other_bot, actor] = [
            "maintainer",
            "writer",
            "outsider",
            "linter[bot]",
            "coverage[bot]",
            "robot",
        ]
        .map(|it| github.by(it));
        github.set_role("robot", Role::Admin);
        let issue = maintainer.open_issue("A widget wobbles", "It wobbles.");
        let spare = maintainer.open_issue("A spare", "");
        maintainer.label(issue, "bug");
        maintainer.set_milestone(issue, Some("v1"));
        maintainer.set_project_field(issue, "Roadmap", "Status", Some("Todo"));
        let own = [
            "to be edited",
            "to be deleted",
            "to be hidden",
            "out of sight",
            "- [ ] oil",
            "two\nlines",
        ];
        let others = [
            (&outsider, "a report"),
            (&outsider, "me too"),
            (&allowed_bot, "no lints"),
            (&other_bot, "coverage 80%"),
        ];
        let said = own.map(|text| (&maintainer, text)).into_iter().chain(others);
        let mut comments: Vec<_> = said.map(|(who, text)| (text, who.comment(issue, text))).collect();
        maintainer.hide(comments[3].1);

        let mut pull = ItemNumber::default();
        if kind == ItemKind::Pr {
            pull = maintainer.open_pr("work", "Steady the widget", "Tightens it.");
            maintainer.link(pull, issue);
            let lines = [
                ("a.rs", 1, "an open point"),
                ("a.rs", 2, "another line"),
                ("a.rs", 3, "long settled"),
            ];
            let review = maintainer.review(pull, Verdict::Commented, "a summary", &lines);
            maintainer.resolve(review.inline[2]);
            comments.push((
                "",
                maintainer
                    .review(pull, Verdict::Commented, "", &[("b.rs", 1, "alone")])
                    .review,
            ));
            comments.extend([
                ("a summary", review.review),
                ("a reply", maintainer.reply(review.inline[0], "a reply")),
            ]);
            comments.extend(lines.map(|(_, _, text)| text).into_iter().zip(review.inline));
        }
        let github = github.clone();
        Self {
            github,
            issue,
            spare,
            pull,
            maintainer,
            writer,
            outsider,
            allowed_bot,
            other_bot,
            actor,
            comments,
        }
    }
}

/// Reconciliation is off for the rows that must not need it, because it would find them all.
async fn play(mode: Mode, kind: ItemKind, rows: &[Row]) {
    let (silent, announced): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.silent_in.contains(&mode));
    tokio::join!(
        play_in_order(mode, kind, &announced, 3600.0),
        play_in_order(mode, kind, &silent, 0.3)
    );
}

async fn play_in_order(mode: Mode, kind: ItemKind, rows: &[&Row], reconcile: f64) {
    if rows.is_empty() {
        return;
    }
    let world = World::start_with(mode, |config| {
        config.github.reconcile_seconds = seconds(reconcile);
        config.limits.turns_per_item_per_hour = 100;
        config.trust.allow = vec!["linter[bot]".into()];
        config.profiles[0].actor = Some("robot".into());
    })
    .await;
    let scene = Scene::new(&world.github, kind);
    let item = if kind == ItemKind::Pr {
        scene.pull
    } else {
        scene.issue
    };
    a_moment_passes(&world);
    let mut stage = Stage {
        mention: world.maintainer.comment(item, "@braid begin"),
        world,
        scene,
        item,
    };
    let mut turn = stage.world.next_turn().await;
    for row in rows {
        println!("{mode:?}: {}", row.name);
        turn = stage.play(row, turn).await;
    }
}

struct Stage {
    world: World,
    scene: Scene,
    item: ItemNumber,
    /// The one that started the running turn.
    mention: CommentId,
}

impl Stage {
    /// Makes the change during `turn`, and returns the turn for the next row.
    async fn play(&mut self, row: &Row, mut turn: Turn) -> Turn {
        let (world, item, expected) = (&self.world, self.item, row.effect.expected());
        let before = world.item(item).await.recent_turns.pop().unwrap();
        // Some changes show in a poll only as the item's new date, and GitHub dates to the second.
        a_moment_passes(world);
        match row.change {
            Change::OnGitHub(change) => change(&self.scene),
            Change::Command(command) => drop(turn.ok(command).await),
        }
        let since = |report: &braid::status::Item, mention: CommentId| {
            let start = report
                .events
                .iter()
                .position(|event| event.reference.contains(&mention.to_string()));
            report.events[start.unwrap() + 1..].to_vec()
        };
        let waits_for = |report: &_| since(report, self.mention).len() >= expected.events.len();
        world.until_item(item, row.name, waits_for).await;
        if expected.steered {
            world
                .until_item(item, "a steer", |report| report.group.pending_events == 0)
                .await;
        }
        world.settle().await;

        let mut seen = Seen::default();
        let report = world.item(item).await;
        seen.interrupted = report
            .recent_turns
            .iter()
            .any(|turn| turn.id == before.id && turn.fence.is_some());
        turn.end();
        let mut inputs = String::new();
        while let Some(next) = turn_if_any(world).await {
            let is_same = world.item(item).await.recent_turns.pop().unwrap().id == before.id;
            *(if is_same {
                &mut seen.steered
            } else {
                &mut seen.followed
            }) = true;
            inputs.push_str(next.input());
            next.end();
        }

        let mention = world.maintainer.comment(item, "@braid next");
        let turn = world.next_turn().await;
        inputs.push_str(turn.input());
        let mut report = world.item(item).await;
        let events = since(&report, self.mention);
        seen.events = events[..events.len() - 1]
            .iter()
            .map(|event| event.kind.clone())
            .collect();
        seen.new_session = report.recent_turns.pop().unwrap().session != before.session;
        assert_eq!(
            seen, expected,
            "{}, in {:?} mode: {events:#?}",
            row.name, world.mode
        );
        assert_eq!(inputs.contains(WHOLE), seen.new_session, "{}: {inputs}", row.name);
        assert_holds(&inputs, row.shows.as_slice(), &[]);
        assert_holds(turn.transcript(), &[], row.drops.as_slice());
        self.mention = mention;
        turn
    }
}
