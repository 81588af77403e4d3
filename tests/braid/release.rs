//! What users write against or store, which every later release must go on supporting.
//! A snapshot here may gain lines. Changing or losing one, other than help's wording, breaks someone.

mod database;
mod surface;
mod upgrade;

use braid::demo::agent::fault;
use braid::demo::agents::Agent;
use braid::demo::standin::{Gate, StandIn};
use braid::group::GroupState::{self, *};
use braid::model::ids::ItemNumber;

use crate::faults::posts;
use crate::world::{Mode, Turn, World, seconds};

/// The state of each Issue of a [`Showcase`], from #1 on.
const STATES: [GroupState; 10] = [
    Dormant,
    Idle,
    Sleeping,
    Retired,
    Blocked,
    Paused,
    Running,
    ResetPending,
    Materializing,
    Debouncing,
];
const UNSENT: &str = "This was on its way.";

/// A Braid that has a group in every state, a pull request, and a write that GitHub has not answered.
struct Showcase {
    world: World,
    _turns: [Turn; 2],
    _write: Gate,
}

impl Showcase {
    async fn new() -> Self {
        let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
        let slow = world.operator.folder.join("slow");
        let hook = [
            "sh",
            "-c",
            "test ! -e \"$0\" || sleep 600",
            slow.to_str().unwrap(),
        ];
        world.config.hooks.setup = Some(hook.map(String::from).into());
        world.config.limits.concurrent_turns = 3;
        world.config.limits.interrupt_seconds = seconds(600.0);
        world.config.profiles[0].context_bytes = 20_000;
        world.serve().await;
        let maintainer = &world.maintainer;
        let [
            dormant,
            idle,
            sleeping,
            retired,
            blocked,
            paused,
            running,
            resetting,
            materializing,
            debouncing,
        ] = open_issues(&world);
        let turn_on = async |issue| {
            maintainer.comment(issue, "@braid why?");
            world.next_turn().await
        };

        world.github.by("outsider").comment(dormant, "@braid why?");
        let mut turn = turn_on(idle).await;
        turn.ok("braid gh pr ensure").await;
        turn.reply("See the pull request.").await;
        world.next_turn().await.reply("Started.").await;
        for issue in [sleeping, retired, paused] {
            turn_on(issue).await.reply("The axle is loose.").await;
        }
        world.assert_quiet().await;
        maintainer.close(sleeping);
        world.next_turn().await.end();
        maintainer.delete_issue(retired);
        maintainer.comment(paused, "@braid stop");
        maintainer.comment(blocked, &format!("@braid read this: {}", "wobble ".repeat(3000)));
        world.until_notice(blocked, "context_bytes").await;
        world.assert_quiet().await;

        let mut turns = [turn_on(running).await, turn_on(resetting).await];
        turns[1].ok(fault::IGNORE_INTERRUPTS).await;
        world.settle().await;
        maintainer.edit_description(resetting, "It rattles.");
        world.operator.write(slow, "");
        maintainer.comment(materializing, "@braid why?");
        world.until_state(materializing, Materializing).await;
        maintainer.comment(debouncing, "@braid why?");
        for (issue, state) in issues().zip(STATES) {
            world.until_state(issue, state).await;
        }

        let write = world.github.hold_before(posts().containing(UNSENT));
        let _waiting = world
            .operator
            .command(&format!("gh comment create {idle} -b '{UNSENT}'"))
            .spawn()
            .unwrap();
        write.arrived().await;
        Self {
            world,
            _turns: turns,
            _write: write,
        }
    }
}

fn open_issues(world: &World) -> [ItemNumber; 10] {
    STATES.map(|_| {
        world
            .maintainer
            .silently()
            .open_issue("A widget wobbles", "It wobbles.")
    })
}

fn issues() -> impl Iterator<Item = ItemNumber> {
    (1..).map(ItemNumber).take(STATES.len())
}
