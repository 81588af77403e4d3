//! What the status comment says: why nothing is happening, and what to do. It is public, so it holds no local path,
//! no secret and nothing that a program printed.

use super::{Blocker, Cause, EventState, Fence, Group, GroupState, Note, Phase, Warning};
use crate::config::Config;
use crate::context::blocks::Fit;
use crate::context::ledger::{Ledger, Visibility};
use crate::model::ids::{GroupRole, ItemNumber, TurnId};
use crate::model::part::{Key, Part};
use crate::model::snapshot::State;
use crate::queue::{Brake, Urgency, Verdict};

/// One paragraph for each thing to be said; none if all is well.
pub fn paragraphs(group: &Group, config: &Config) -> Vec<String> {
    // The code span keeps GitHub from notifying whoever owns the login.
    let handle = format!("`@{}`", config.github.handle);
    let mut said = Vec::new();
    if group.phase == Phase::Active {
        if group.paused {
            said.push(format!(
                "**Paused** by the operator, until `braid resume {}`.",
                group.item()
            ));
        }
        if group.stopped {
            said.push(format!("**Stopped.** Mention {handle} to go on."));
        }
        said.extend(
            group
                .block
                .iter()
                .filter(|_| group.is_blocked())
                .map(|block| blocked(group, block, &handle)),
        );
        // `waiting_for` takes the first paragraph, so all that holds the group back comes before the rest.
        said.extend(group.brake.map(|brake| braked(brake, group.item(), config)));
        said.extend(handed_over(group, config));
        said.extend(
            group
                .warnings
                .iter()
                .map(|warning| warned(warning, group, &handle)),
        );
    }
    said.extend(
        group
            .note
            .iter()
            .filter(|_| !group.is_blocked())
            .map(|note| noted(note, group, config, &handle)),
    );
    said
}

/// What a turn with this Context should warn people of.
pub fn warnings(item: ItemNumber, fit: &Fit, ledger: &Ledger) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if let Fit::Tight(size) = fit {
        warnings.push(Warning::NearLimit { limit: size.limit });
    }
    let description = ledger.entries.get(&Key(item, Part::Description));
    if description.is_some_and(|entry| entry.visibility == Visibility::Withheld) {
        warnings.push(Warning::DescriptionWithheld);
    }
    warnings
}

/// What became of an event, for the operator. `reason` says why it needed no turn.
pub fn event_outcome(
    state: EventState,
    urgency: Option<Urgency>,
    turn: TurnId,
    reason: Option<&str>,
) -> String {
    match (state, reason) {
        (EventState::Pending, _) if urgency == Some(Urgency::Passive) => {
            "starts no turn; the next one is told".into()
        }
        (EventState::Pending, _) => "waiting for a turn".into(),
        (EventState::Steered, _) => format!("sent into turn {turn}"),
        (EventState::InTurn, _) => format!("in turn {turn}"),
        (EventState::Served, _) => format!("served by turn {turn}"),
        (EventState::Done, Some(reason)) => format!("no turn: {reason}"),
        (EventState::Done, None) => format!("taken up by turn {turn}, and no longer applies"),
    }
}

/// What the group is doing or waiting for, in one line for the operator.
pub fn waiting_for(
    group: &Group,
    state: GroupState,
    fence: Option<Fence>,
    verdict: Option<Verdict>,
    config: &Config,
) -> String {
    let (handle, label) = (&config.github.handle, &config.github.label);
    match (state, fence, verdict) {
        (_, Some(fence), _) => format!("the turn to end, because {fence}"),
        (GroupState::Running, ..) => "the agent to finish its turn".into(),
        (GroupState::ResetPending, ..) => "the quiet window to pass, then a new session".into(),
        (GroupState::Materializing, ..) => "Context, the worktree and the session".into(),
        (GroupState::Blocked | GroupState::Paused, ..) => paragraphs(group, config)
            .into_iter()
            .next()
            .unwrap_or_default()
            .replace("**", ""),
        (GroupState::Debouncing, _, Some(Verdict::NoSlot)) => "a free slot (limits.concurrent_turns)".into(),
        (GroupState::Debouncing, _, Some(Verdict::RunnerFull)) => {
            "a free slot on its runner (its concurrent_turns)".into()
        }
        (GroupState::Debouncing, ..) if group.block.is_some() => "another try, after a failure".into(),
        (GroupState::Debouncing, ..) => "the quiet window to pass".into(),
        (GroupState::Idle, ..) if group.id.role == GroupRole::Reviewer => format!("@{handle} review"),
        (GroupState::Idle, ..) => "a trusted comment, review or push".into(),
        (GroupState::Sleeping, ..) if group.phase == Phase::Sleeping => "the item to be reopened".into(),
        (GroupState::Dormant | GroupState::Retired, ..) if group.item_state == State::Merged => {
            "nothing: it was merged".into()
        }
        (GroupState::Sleeping | GroupState::Dormant, ..) => {
            format!(
                "@{handle} or the label `{label}`, from someone with the {} role",
                config.trust.mention
            )
        }
        (GroupState::Retired, ..) => "nothing: it was merged, deleted or transferred".into(),
    }
}

fn blocked(group: &Group, block: &Blocker, handle: &str) -> String {
    let details = format!("The operator can see why with `braid status {}`.", group.item());
    let cause = match &block.cause {
        Cause::Unreadable(why) => format!("Braid cannot read all of this item from GitHub ({why})."),
        Cause::TooLarge(size) => {
            let largest: Vec<_> = size
                .largest
                .iter()
                .map(|(key, bytes)| format!("`{key}` ({bytes} bytes)"))
                .collect();
            return format!(
                "**Blocked.** The Context is {} bytes, and `context_bytes` allows {}. Its largest blocks are {}. \
                 Shorten, hide or delete some, or raise the limit; the waiting request runs once it fits.",
                size.bytes,
                size.limit,
                largest.join(", "),
            );
        }
        Cause::Worktree(why) => format!("The worktree could not be prepared: {why}. {details}"),
        Cause::SetupHook(why) => format!("The set-up hook {why}. {details}"),
        Cause::Runner(why) => format!("The agent's runner cannot be used: {why}. {details}"),
        Cause::OutOfMemory => "The agent's pod ran out of memory. The operator can raise its limit.".into(),
        Cause::NoProfile => format!(
            "No profile is tagged `{}`. The operator can add one.",
            group.work()
        ),
        Cause::NoSandbox => "The agent's sandbox cannot start. The operator can run `braid doctor`.".into(),
        Cause::AgentMissing => {
            "The agent program is not installed. The operator can run `braid doctor`.".into()
        }
        Cause::AgentLoggedOut => "The agent program is logged out. The operator must log it in again.".into(),
        Cause::AgentFailing => format!("The agent's turns keep failing. {details}"),
        Cause::Refused => {
            format!(
                "The model's provider refused the request, or does not know the profile's model. {details}"
            )
        }
        Cause::ModelWindow => {
            "The Context is too long for the model. Shorten, hide or delete some comments.".into()
        }
        Cause::AgentVanishing => {
            format!("The agent vanished in three turns in a row, whose outcome is unknown. {details}")
        }
        Cause::Stalled => "The agent was silent for `limits.stall_seconds`, so its turn was ended.".into(),
        Cause::Overran => {
            "The turn ran for `limits.turn_seconds`, so it was ended. Its worktree is kept.".into()
        }
        Cause::Crashing => "Braid keeps failing on this item. The operator's log has the error.".into(),
        Cause::Damaged => format!(
            "Part of Braid's record of this item could not be read, and was reset. {details} \
             `braid resume {}` lets it go on.",
            group.item()
        ),
        Cause::Locked => {
            return "**Blocked.** The conversation is locked, so Braid cannot answer. Unlock it, and the request runs."
                .into();
        }
    };
    let next = match block.retry_at {
        Some(_) => format!("Braid keeps trying; mention {handle} to try at once."),
        None => format!("Mention {handle} to try again."),
    };
    format!("**Blocked.** {cause} {next}")
}

fn handed_over(group: &Group, config: &Config) -> Option<String> {
    let (own, fallback) = (&group.own_profile(config)?.id, group.fallback.as_ref()?);
    Some(format!(
        "**Handed over.** The profile `{own}` reached its usage limit, so `{fallback}` took over. \
         The first turn after that limit ends goes back to `{own}`."
    ))
}

fn braked(brake: Brake, item: ItemNumber, config: &Config) -> String {
    let limits = &config.limits;
    let why = match brake {
        Brake::Paused => "The operator has paused Braid. The request runs after `braid resume`.".into(),
        Brake::ItemHour { until } => format!(
            "This item has had {} turns in an hour (`limits.turns_per_item_per_hour`). The request runs at {until}.",
            limits.turns_per_item_per_hour
        ),
        Brake::Day { until } => format!(
            "Braid has run {} turns in a day (`limits.turns_per_day`). The request runs at {until}.",
            limits.turns_per_day
        ),
        Brake::ItemTokens => format!(
            "This item has used its tokens (`limits.tokens_per_item`). The operator can allow as many again with `braid resume {item}`."
        ),
        Brake::DayTokens { until } => {
            format!("Braid has used the day's tokens (`limits.tokens_per_day`). The request runs at {until}.")
        }
        Brake::UsageLimit { until } => {
            format!("The agent's usage limit is reached. The request runs at {until}.")
        }
        Brake::AutomaticWakes => format!(
            "Checks and bots have woken the agent {} times in a row (`limits.automatic_wakes`). Comment to let it go on.",
            limits.automatic_wakes
        ),
    };
    format!("**Waiting.** {why}")
}

fn warned(warning: &Warning, group: &Group, handle: &str) -> String {
    match warning {
        Warning::HostRefused(_) => format!(
            "The sandbox refused the agent a host. The operator can see which with `braid status {}`.",
            group.item()
        ),
        Warning::NearLimit { limit } => format!(
            "The Context is near its limit of {limit} bytes, above which no turn runs. \
             Hide or delete comments that no longer matter."
        ),
        Warning::DescriptionWithheld => format!(
            "The description is withheld from the agent, because an outsider wrote this version. \
             Edit it yourself, or mention {handle} to admit it if `trust.outsiders` allows."
        ),
    }
}

fn noted(note: &Note, group: &Group, config: &Config, handle: &str) -> String {
    match note {
        Note::TurnLost => "The agent vanished during a turn, whose outcome is unknown. The request runs again.".into(),
        Note::WorktreeLost => "The agent's worktree had gone from its runner, and was made anew. Work that it had not pushed is lost.".into(),
        Note::NothingPublished => {
            format!("The agent's turn ended with nothing published. Mention {handle} again to ask for an answer.")
        }
        Note::WriteFailed(why) => format!("One of the agent's writes was not published: {why}. Mention {handle} to try again."),
        Note::MayNotMention => format!(
            "Nothing was started: that takes the {} role (`trust.mention`). Ask someone who has it to mention {handle}.",
            config.trust.mention
        ),
        Note::MentionWhileClosed if group.item_state == State::Merged => {
            format!("Nothing was started, because this was closed then. Mention {handle} again.")
        }
        Note::MentionWhileClosed => format!("Nothing was started, because this is closed. Reopen it and mention {handle}."),
        Note::NothingToStart => {
            format!("Nothing was started, because this has no open sub-issues. Mention {handle} to have it planned or done.")
        }
        Note::OtherInstance => {
            "Another Braid serves this repository too, so requests may be answered twice. Stop one of them, or give \
             each its own `github.handle` and `github.label`. If Braid's database was just restored from a backup, \
             that is the cause, and this needs nothing.".into()
        }
        Note::MentionInResolvedThread => {
            "The mention is in a resolved thread, which the agent cannot read. Unresolve the thread and it runs.".into()
        }
    }
}
