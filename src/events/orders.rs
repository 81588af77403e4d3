//! What a read asks of Braid itself, and not of one agent.

use super::judgement::Judged;
use super::prose::prose;
use super::{Evidence, choice};
use crate::context::command::Command;
use crate::context::ledger::Called;
use crate::context::trust::{Policy, TrustLevel};
use crate::context::visible::Call;
use crate::model::ids::ItemNumber;
use crate::model::part::{Key, Part, draft_digest};
use crate::model::snapshot::{Field, Item, State};
use crate::model::write::Effect;
use crate::team::rounds::MarkedReady;

#[derive(Clone, Debug, Default)]
pub struct Orders {
    /// The id of the profile that people have chosen for the item.
    pub profile: Option<String>,
    /// The sub-issues that a new `@braid start` hands over.
    pub handed_over: Vec<ItemNumber>,
    /// Set if the pull request has just been marked ready for review.
    pub marked_ready: Option<MarkedReady>,
}

pub fn find(evidence: &Evidence, judged: &Judged) -> Orders {
    Orders {
        profile: choice::chosen(evidence, judged),
        handed_over: handed_over(evidence, judged),
        marked_ready: marked_ready(evidence),
    }
}

/// What a call in this part of the item counts as. A command that has no meaning there is an ordinary mention.
pub fn called(policy: &Policy, call: &Call, item: &Item, part: Part) -> Called {
    let Call::Command(command) = call else {
        return Called::Mention;
    };
    let is_pull = item.pull.is_some();
    match command {
        Command::Review if is_pull => Called::Review,
        _ if !matches!(part, Part::Comment(_)) => Called::Mention,
        Command::Stop => Called::Stop,
        Command::Forget => Called::Forget,
        Command::Status => Called::Status,
        Command::Start if !is_pull => Called::Start,
        Command::Use(name) if policy.profile_called(name).is_some() => Called::Use,
        Command::Start | Command::Use(_) | Command::Review => Called::Mention,
    }
}

fn handed_over(evidence: &Evidence, judged: &Judged) -> Vec<ItemNumber> {
    let item = &evidence.snapshot.item;
    let starts = prose(item).filter(|prose| {
        let key = Key(item.number, prose.part);
        judged.calls.get(&key) == Some(&Called::Start)
            && judged.levels.get(&key) == Some(&TrustLevel::Maintainer)
    });
    let Some(started_at) = starts.map(|prose| prose.text.written_at()).max() else {
        return Vec::new();
    };
    // The read may come long after the comment, as it does when Braid was not running.
    let sub_issues = item.facts.iter().filter(|fact| fact.field == Field::SubIssue);
    let earlier = sub_issues.filter(|fact| item.addition(fact).is_none_or(|event| event.at <= started_at));
    let open = earlier
        .filter_map(|fact| item.reference(fact))
        .filter(|it| it.state == State::Open);
    open.filter_map(|reference| reference.number).collect()
}

/// In a repository without drafts nothing changes on GitHub, so the agent's own write counts too.
fn marked_ready(evidence: &Evidence) -> Option<MarkedReady> {
    let item = &evidence.snapshot.item;
    if item.pull.as_ref()?.draft {
        return None;
    }
    let ready = draft_digest(false);
    if evidence
        .echo(item.number, Effect::Wrote(Part::Draft, ready))
        .is_some()
    {
        return Some(MarkedReady::ByAgent);
    }
    let before = evidence.ledger.entries.get(&Key(item.number, Part::Draft))?;
    (before.source != ready).then_some(MarkedReady::ByPerson)
}
