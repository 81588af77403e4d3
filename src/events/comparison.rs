//! Compares two ledgers, and collects the changes in the order in which a group must hear them.

use super::judgement::Judged;
use super::{Change, EventKind, Evidence, IgnoreReason, Timing, other_instance};
use crate::context::render::login;
use crate::context::trust::TrustLevel;
use crate::model::ids::ItemNumber;
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Account, Item, Pull, State, TimelineAction};
use crate::model::write::Effect;

pub struct Comparison<'a> {
    pub evidence: &'a Evidence<'a>,
    pub judged: &'a Judged,
    pub changes: Vec<Change>,
    pub withdrawn: Vec<Key>,
}

/// Who made a change, as far as GitHub says.
#[derive(Clone, Copy)]
pub struct Changer<'a> {
    pub level: TrustLevel,
    /// `None` where GitHub does not say.
    pub login: Option<&'a str>,
}

/// What a change would be if a trusted person had made it.
#[derive(Clone, Copy)]
pub enum ChangeType {
    Comment,
    Addition,
    Retraction(Timing),
}

pub fn compare(evidence: &Evidence, judged: &Judged) -> (Vec<Change>, Vec<Key>) {
    let mut comparison = Comparison {
        evidence,
        judged,
        changes: Vec::new(),
        withdrawn: Vec::new(),
    };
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
    pub(super) fn level(&self, account: Option<&Account>) -> TrustLevel {
        self.policy.level(account, self.roles)
    }

    pub(super) fn level_on(&self, item: &Item, account: Option<&Account>) -> TrustLevel {
        self.policy.level_on(item, account, self.roles)
    }

    /// Whose doing it is, if one of Braid's writes has this effect.
    pub(super) fn echo(&self, item: ItemNumber, effect: Effect) -> Option<TrustLevel> {
        let write = self
            .past_writes
            .iter()
            .rfind(|write| write.item == item && write.effects.contains(&effect))?;
        Some(write.author.map_or(TrustLevel::Braid, TrustLevel::Agent))
    }
}

impl<'a> Comparison<'a> {
    /// Applies the event table: the same change means less from some people than from others.
    pub fn report(
        &mut self,
        change_type: ChangeType,
        changer: Changer,
        what: &str,
        key: Option<Key>,
    ) -> &mut Change {
        let (kind, ignore_reason) = match (change_type, changer.level) {
            (
                ChangeType::Retraction(timing),
                TrustLevel::Maintainer | TrustLevel::Writer | TrustLevel::Agent(_) | TrustLevel::Braid,
            ) => (EventKind::Invalidate(timing), None),
            (ChangeType::Retraction(_), _) => (EventKind::Invalidate(Timing::NextTurn), None),
            (_, TrustLevel::Maintainer | TrustLevel::Writer) => (EventKind::Wake { automatic: false }, None),
            (ChangeType::Comment, TrustLevel::AllowedBot) => (EventKind::Wake { automatic: true }, None),
            (ChangeType::Addition, TrustLevel::AllowedBot) => (EventKind::Noop, Some(IgnoreReason::Bot)),
            (_, TrustLevel::Agent(_) | TrustLevel::Braid) => {
                (EventKind::Noop, Some(IgnoreReason::OtherAgent))
            }
            (_, TrustLevel::Outsider | TrustLevel::Ignored) => {
                (EventKind::Noop, Some(IgnoreReason::Outsider))
            }
        };
        let change = self.push(kind, changer, what, key);
        change.ignore_reason = ignore_reason;
        change
    }

    /// Changes that read alike, such as the comments of one resolved thread, become one.
    pub fn push(&mut self, kind: EventKind, changer: Changer, what: &str, key: Option<Key>) -> &mut Change {
        let reference = changer
            .login
            .map_or_else(|| what.to_owned(), |login| format!("{what} by {login}"));
        let by = changer.level.group();
        let is_alike = |last: &Change| last.kind == kind && last.by == by && last.reference == reference;
        if !self.changes.last().is_some_and(is_alike) {
            self.changes.push(Change {
                by,
                ..Change::new(kind, reference)
            });
        }
        let change = self
            .changes
            .last_mut()
            .expect("there is one, or one was just pushed");
        change.keys.extend(key);
        change
    }

    pub fn is_linked(&self, item: &Item) -> bool {
        item.number != self.evidence.snapshot.item.number
    }

    /// For a change that GitHub attributes to nobody: Braid if a write explains it, else a trusted person.
    pub fn unnamed(&self, item: &Item, effect: Effect) -> Changer<'a> {
        Changer {
            level: self
                .evidence
                .echo(item.number, effect)
                .unwrap_or(TrustLevel::Writer),
            login: None,
        }
    }

    /// For a change that the timeline may attribute.
    pub fn did(
        &self,
        item: &'a Item,
        effect: Effect,
        is_it: impl Fn(&TimelineAction) -> bool,
    ) -> Changer<'a> {
        let Some(event) = item.timeline.iter().rfind(|event| is_it(&event.action)) else {
            return self.unnamed(item, effect);
        };
        let by = event.by.as_ref();
        let echo = self
            .evidence
            .echo(item.number, effect)
            .filter(|_| self.evidence.policy.is_me(by));
        Changer {
            level: echo.unwrap_or_else(|| self.evidence.level(by)),
            login: Some(login(by)),
        }
    }

    /// Whether the item's author is trusted. An author can do some things that GitHub attributes to nobody.
    pub fn author_is_trusted(&self, item: &Item) -> bool {
        self.evidence.level(item.description.author.as_ref()).is_trusted()
    }

    fn lifecycle(&mut self, item: &'a Item) {
        if !self.evidence.ledger.knows(item.number) || self.evidence.ledger.state == item.state {
            return;
        }
        let (action, verb) = match item.state {
            State::Open => (TimelineAction::Reopened, "reopened"),
            State::Closed => (TimelineAction::Closed, "closed"),
            State::Merged => (TimelineAction::Closed, "merged"),
        };
        let changer = self.did(item, Effect::Became(item.state), |done| *done == action);
        let kind = EventKind::Lifecycle {
            grants_turn: changer.level.is_trusted(),
        };
        self.push(kind, changer, &format!("#{} {verb}", item.number), None);
    }

    fn head(&mut self, item: &Item, pull: &Pull) {
        let before = self.evidence.ledger;
        let after = &self.judged.ledger;
        let checks = Key(item.number, Part::Checks);
        let conflict = Key(item.number, Part::Conflict);
        let commit = pull.head.commit.short();
        // Pushing here takes write access. Pushing to a fork takes only its owner.
        let is_outsiders = pull.is_from_fork() && !self.author_is_trusted(item);
        if before.head.as_ref().is_some_and(|head| *head != pull.head.commit) {
            let level = match self.evidence.head_maker {
                Some(group) => TrustLevel::Agent(group),
                None if is_outsiders => TrustLevel::Outsider,
                None if other_instance::made_head(self.evidence, pull) => TrustLevel::Braid,
                None => TrustLevel::Writer,
            };
            let what = format!("commit {commit} pushed to #{}", item.number);
            self.report(ChangeType::Addition, Changer { level, login: None }, &what, None);
            self.withdrawn.extend([checks, conflict]);
        }
        if before.failed_head.is_some() && after.failed_head.is_none() {
            self.withdrawn.push(checks);
        }
        if before.conflicted_head.is_some() && after.conflicted_head.is_none() {
            self.withdrawn.push(conflict);
        }
        // The agent cannot push to a fork, so it could do nothing about a conflict there.
        let is_new_conflict =
            after.conflicted_head.is_some() && after.conflicted_head != before.conflicted_head;
        if is_new_conflict && !pull.is_from_fork() {
            let github = Changer {
                level: TrustLevel::AllowedBot,
                login: None,
            };
            let what = format!("commit {commit} of #{} conflicts with its base", item.number);
            self.report(ChangeType::Comment, github, &what, Some(conflict));
        }
        if after.failed_head.is_some() && after.failed_head != before.failed_head {
            // Or an outsider could set the agent to work on their code by pushing some that fails.
            let is_unseen = is_outsiders && after.admitted_head != after.head;
            let level = if is_unseen {
                TrustLevel::Outsider
            } else {
                TrustLevel::AllowedBot
            };
            let what = format!("checks failed on commit {commit} of #{}", item.number);
            self.report(
                ChangeType::Comment,
                Changer { level, login: None },
                &what,
                Some(checks),
            );
        }
    }
}
