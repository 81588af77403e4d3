//! Compares two ledgers, and collects the changes in the order in which a group must hear them.

use super::judgement::Judged;
use super::{Change, Effect, EventKind, Evidence, Excuse, Timing};
use crate::context::ledger::{Key, Part};
use crate::context::render::login;
use crate::context::snapshot::{Account, Deed, HeadRepository, Item, Pull, State};
use crate::context::trust::Voice;
use crate::ids::ItemNumber;

pub struct Comparison<'a> {
    pub evidence: &'a Evidence<'a>,
    pub judged: &'a Judged,
    pub changes: Vec<Change>,
    pub withdrawn: Vec<Key>,
}

/// Who made a change, as far as GitHub says.
#[derive(Clone, Copy)]
pub struct Doer<'a> {
    pub voice: Voice,
    /// `None` where GitHub does not say.
    pub login: Option<&'a str>,
}

/// What a change would be if a trusted person had made it.
#[derive(Clone, Copy)]
pub enum Nature {
    Comment,
    Addition,
    Retraction(Timing),
}

pub fn compare(evidence: &Evidence, judged: &Judged) -> (Vec<Change>, Vec<Key>) {
    let mut comparison = Comparison { evidence, judged, changes: Vec::new(), withdrawn: Vec::new() };
    let item = &evidence.snapshot.item;
    // A reopening comes first and a close last, so that what was said in between finds the item open.
    if item.state == State::Open {
        comparison.lifecycle(item);
    }
    for item in evidence.snapshot.items() {
        comparison.metadata(item);
        comparison.texts(item);
    }
    if let Some(pull) = &item.pull {
        comparison.head(item, pull);
    }
    if item.state != State::Open {
        comparison.lifecycle(item);
    }
    (comparison.changes, comparison.withdrawn)
}

impl Evidence<'_> {
    pub(super) fn voice(&self, account: Option<&Account>) -> Voice {
        self.policy.voice(account, self.roles)
    }

    /// Braid's voice, if one of its writes has this effect.
    pub(super) fn echo(&self, item: ItemNumber, effect: Effect) -> Option<Voice> {
        let trace =
            self.traces.iter().rfind(|trace| trace.item == item && trace.effects.contains(&effect))?;
        Some(if trace.own { Voice::Own } else { Voice::OtherAgent })
    }
}

impl<'a> Comparison<'a> {
    /// Applies the event table: the same change means less from some voices than from others.
    pub fn report(&mut self, nature: Nature, doer: Doer, what: &str, key: Option<Key>) -> &mut Change {
        let (kind, excuse) = match (nature, doer.voice) {
            (_, Voice::Own) => (EventKind::OriginEcho, None),
            (Nature::Retraction(timing), Voice::Maintainer | Voice::Writer | Voice::OtherAgent) => {
                (EventKind::Invalidate(timing), None)
            }
            (Nature::Retraction(_), _) => (EventKind::Invalidate(Timing::NextTurn), None),
            (_, Voice::Maintainer | Voice::Writer) => (EventKind::Wake { automatic: false }, None),
            (Nature::Comment, Voice::AllowedBot) => (EventKind::Wake { automatic: true }, None),
            (Nature::Addition, Voice::AllowedBot) => (EventKind::Noop, Some(Excuse::Bot)),
            (_, Voice::OtherAgent) => (EventKind::Noop, Some(Excuse::OtherAgent)),
            (_, Voice::Outsider | Voice::Ignored) => (EventKind::Noop, Some(Excuse::Outsider)),
        };
        let change = self.push(kind, doer, what, key);
        change.excuse = excuse;
        change
    }

    /// Changes that read alike, such as the comments of one resolved thread, become one.
    pub fn push(&mut self, kind: EventKind, doer: Doer, what: &str, key: Option<Key>) -> &mut Change {
        let reference = doer.login.map_or_else(|| what.to_owned(), |login| format!("{what} by {login}"));
        if self.changes.last().is_none_or(|last| last.kind != kind || last.reference != reference) {
            self.changes.push(Change::new(kind, reference));
        }
        let change = self.changes.last_mut().expect("there is one, or one was just pushed");
        change.keys.extend(key);
        change
    }

    pub fn is_linked(&self, item: &Item) -> bool {
        item.number != self.evidence.snapshot.item.number
    }

    /// For a change that GitHub attributes to nobody: Braid if a write explains it, else a trusted person.
    pub fn unnamed(&self, item: &Item, effect: Effect) -> Doer<'a> {
        Doer { voice: self.evidence.echo(item.number, effect).unwrap_or(Voice::Writer), login: None }
    }

    /// For a change that the timeline may attribute.
    pub fn did(&self, item: &'a Item, effect: Effect, is_it: impl Fn(&Deed) -> bool) -> Doer<'a> {
        let Some(act) = item.acts.iter().rfind(|act| is_it(&act.deed)) else {
            return self.unnamed(item, effect);
        };
        let by = act.by.as_ref();
        let echo = self.evidence.echo(item.number, effect).filter(|_| self.evidence.policy.is_me(by));
        Doer { voice: echo.unwrap_or_else(|| self.evidence.voice(by)), login: Some(login(by)) }
    }

    /// Whether the item's author is trusted. An author can do some things that GitHub attributes to nobody.
    pub fn author_is_trusted(&self, item: &Item) -> bool {
        self.evidence.voice(item.description.author.as_ref()).is_trusted()
    }

    fn lifecycle(&mut self, item: &'a Item) {
        if !self.evidence.ledger.knows(item.number) || self.evidence.ledger.state == item.state {
            return;
        }
        let (deed, verb) = match item.state {
            State::Open => (Deed::Reopened, "reopened"),
            State::Closed => (Deed::Closed, "closed"),
            State::Merged => (Deed::Closed, "merged"),
        };
        let doer = self.did(item, Effect::Became(item.state), |done| *done == deed);
        let kind = match doer.voice {
            Voice::Own => EventKind::OriginEcho,
            voice => EventKind::Lifecycle { grants_turn: voice.is_trusted() },
        };
        self.push(kind, doer, &format!("#{} {verb}", item.number), None);
    }

    fn head(&mut self, item: &Item, pull: &Pull) {
        let Evidence { ledger: before, made_head, .. } = self.evidence;
        let after = &self.judged.ledger;
        let checks = Key(item.number, Part::Checks);
        let commit = pull.head.commit.0.get(..7).unwrap_or(&pull.head.commit.0);
        // Pushing here takes write access. Pushing to a fork takes only its owner.
        let is_outsiders = pull.head_in != HeadRepository::Same && !self.author_is_trusted(item);
        if before.head.as_ref().is_some_and(|head| *head != pull.head.commit) {
            let voice = match (made_head, is_outsiders) {
                (true, _) => Voice::Own,
                (false, false) => Voice::Writer,
                (false, true) => Voice::Outsider,
            };
            let what = format!("commit {commit} pushed to #{}", item.number);
            self.report(Nature::Addition, Doer { voice, login: None }, &what, None);
            self.withdrawn.push(checks);
        }
        if after.failed_head != before.failed_head {
            // Or an outsider could set the agent to work on their code by pushing some that fails.
            let is_unseen = is_outsiders && after.admitted_head != after.head;
            let voice = if is_unseen { Voice::Outsider } else { Voice::AllowedBot };
            let what = format!("checks failed on commit {commit} of #{}", item.number);
            self.report(Nature::Comment, Doer { voice, login: None }, &what, Some(checks));
        }
    }
}
