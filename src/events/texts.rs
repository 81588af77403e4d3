//! Changes to titles, descriptions, comments and reviews.

use super::comparison::{ChangeType, Changer, Comparison};
use super::prose::{Prose, prose};
use super::{EventKind, IgnoreReason, Timing, other_instance, waking};
use crate::context::ledger::{Called, Entry, Visibility};
use crate::context::render::{login, thread_digest};
use crate::context::trust::TrustLevel;
use crate::context::visible;
use crate::model::ids::ItemNumber;
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Item, Thread};
use crate::model::write::Effect;

impl<'a> Comparison<'a> {
    pub fn texts(&mut self, item: &'a Item) {
        let (before, after) = (self.evidence.ledger, &self.judged.ledger);
        let mut all: Vec<_> = prose(item).collect();
        // Of a stop and a mention, the later one stands, wherever each is on the page.
        if self.judged.calls.values().any(|call| *call == Called::Stop) {
            all.sort_by_key(|prose| prose.text.written_at());
        }
        for prose in all {
            let key = Key(item.number, prose.part);
            let (Some(entry), Some(&level)) = (after.entries.get(&key), self.judged.levels.get(&key)) else {
                continue;
            };
            let writer = Changer {
                level,
                login: Some(login(prose.text.writer())),
            };
            let posted = self.posted(key);
            let old = before
                .entries
                .get(&key)
                .filter(|old| old.visibility != Visibility::Deleted);
            // One of Braid's comments may have been edited or hidden before any read saw it.
            let old = old.or(posted
                .as_ref()
                .filter(|p| (p.source, p.visibility) != (entry.source, entry.visibility)));
            if let Some(old) = old {
                self.altered(item, &prose, old, entry, writer);
            }
            let called = self.called(item, &prose, entry, old.is_none(), writer);
            if old.is_none() && !called && before.knows(item.number) {
                self.added(item, &prose, entry, writer);
            }
        }
        for (part, entry) in after
            .parts_of(item.number)
            .filter(|(_, entry)| entry.visibility == Visibility::Deleted)
        {
            let key = Key(item.number, part);
            if before
                .entries
                .get(&key)
                .is_none_or(|old| old.visibility != Visibility::Deleted)
            {
                self.concealed(item, part, entry, Effect::Removed(part), "deleted");
            }
        }
    }

    /// The comment as one of this item's agents posted it.
    fn posted(&self, Key(item, part): Key) -> Option<Entry> {
        let mut past_writes = self.evidence.past_writes.iter().filter(|write| {
            write.item == item && write.is_by_an_agent_of(self.evidence.snapshot.item.number)
        });
        let write =
            past_writes.find(|write| write.created.is_some_and(|(id, _)| part == Part::Comment(id)))?;
        write.effects.iter().find_map(|effect| match effect {
            Effect::Created(source) => Some(Entry {
                source: *source,
                ..Entry::default()
            }),
            _ => None,
        })
    }

    fn added(&mut self, item: &Item, prose: &Prose, entry: &Entry, writer: Changer) {
        let readable = matches!(entry.visibility, Visibility::Shown | Visibility::Withheld);
        let Some(comment) = prose.comment.filter(|_| readable) else {
            return;
        };
        // On a linked Issue, this is for Braid, and no news for the pull request's agent.
        let is_for_braid = matches!(
            entry.called,
            Some(Called::Forget | Called::Start | Called::Use | Called::Status)
        );
        if is_for_braid && writer.level == TrustLevel::Maintainer {
            return;
        }
        let is_other_instances = other_instance::wrote(self.evidence, comment);
        let acknowledged = writer.level.is_person() && !self.is_linked(item);
        let mut reviews = item.pull.iter().flat_map(|pull| &pull.reviews);
        let review = reviews.find(|review| review.comment.id == comment.id);
        let verdict = review.map(|review| review.verdict.as_str());
        let shown = self.judged.texts.get(&Key(item.number, prose.part));
        let no_wake = shown.and_then(|text| waking::why_not(self.evidence.policy, text, verdict));
        let what = format!("{} added", text_name(item.number, prose.part));
        let change = self.report(
            ChangeType::Comment,
            writer,
            &what,
            Some(Key(item.number, prose.part)),
        );
        change.subject = acknowledged.then(|| comment.node.clone());
        if is_other_instances {
            change.kind = EventKind::Noop;
            change.ignore_reason = Some(IgnoreReason::OtherInstance);
        } else if no_wake.is_some() && matches!(change.kind, EventKind::Wake { .. }) {
            change.kind = EventKind::Noop;
            change.ignore_reason = no_wake;
            change.subject = None;
        }
    }

    /// Reports a new call on Braid, and says whether that was all there is to say of new text.
    fn called(&mut self, item: &Item, prose: &Prose, entry: &Entry, is_new: bool, writer: Changer) -> bool {
        let key = Key(item.number, prose.part);
        let call = self.judged.calls.get(&key);
        let is_title = prose.part == Part::Title;
        let before = self.evidence.ledger.entries.get(&key);
        let is_new_title = is_title && before.is_some_and(|before| before.source != entry.source);
        let named = (is_new || is_new_title)
            && !self.is_linked(item)
            && prose.text.written_at() >= self.evidence.ledger.since
            && visible::names(&prose.text.body, &self.evidence.policy.handle);
        let (kind, ignore_reason) = match (call, writer.level) {
            (Some(call), TrustLevel::Maintainer) => (event_for(*call), None),
            (Some(_), TrustLevel::Writer) => (EventKind::Noop, Some(IgnoreReason::MayNotMention)),
            (Some(_), TrustLevel::Outsider) => (EventKind::Noop, Some(IgnoreReason::Outsider)),
            (None, TrustLevel::Maintainer) if named => match entry.visibility {
                _ if is_title => (EventKind::Noop, Some(IgnoreReason::InTitle)),
                Visibility::Resolved => (EventKind::Noop, Some(IgnoreReason::ResolvedThread)),
                Visibility::Shown if entry.called.is_none() => {
                    (EventKind::Noop, Some(IgnoreReason::NotInProse))
                }
                _ => return false,
            },
            _ => return false,
        };
        let noun = call.unwrap_or(&Called::Mention);
        let change = self.push(
            kind,
            writer,
            &format!("{noun} in {}", text_name(item.number, prose.part)),
            Some(key),
        );
        change.ignore_reason = ignore_reason;
        if ignore_reason.is_none() {
            change.subject = Some(prose.comment.map_or(&item.node, |comment| &comment.node).clone());
        }
        // A writer's mention, or a quoted one, is still a trusted comment.
        !matches!(
            ignore_reason,
            Some(IgnoreReason::MayNotMention | IgnoreReason::NotInProse)
        )
    }

    fn altered(&mut self, item: &'a Item, prose: &Prose<'a>, old: &Entry, new: &Entry, writer: Changer) {
        use Visibility::{Hidden, Ignored, Resolved, Shown, Withheld};
        let key = Key(item.number, prose.part);
        if old.called.is_some()
            && old.called != new.called
            && new.visibility == Shown
            && old.source != new.source
        {
            self.withdrawn.push(key);
        }
        if old.source != new.source {
            self.edited(item, prose.part, old, new, writer);
        }
        match (old.visibility, new.visibility, prose.comment, prose.thread) {
            (was, is, ..) if was == is => {}
            (_, Hidden, Some(comment), _) => {
                self.concealed(item, prose.part, new, Effect::Hid(comment.id, true), "hidden");
            }
            (Hidden, Shown, Some(comment), _) => {
                let mut changer = self.unnamed(item, Effect::Hid(comment.id, false));
                if new.untrusted && changer.level.is_person() {
                    changer.level = TrustLevel::Outsider;
                }
                self.report(
                    ChangeType::Addition,
                    changer,
                    &format!("{} unhidden", text_name(item.number, prose.part)),
                    Some(key),
                );
            }
            (Shown, Resolved, _, Some(thread)) => self.resolution(item, thread, key),
            (Resolved, Shown, _, Some(thread)) => self.resolution(item, thread, key),
            (Shown | Hidden | Resolved, Withheld | Ignored, ..) if old.source == new.source => {
                let changer = Changer {
                    level: TrustLevel::Outsider,
                    login: None,
                };
                let what = format!("{} is no longer trusted", text_name(item.number, prose.part));
                self.report(
                    ChangeType::Retraction(Timing::NextTurn),
                    changer,
                    &what,
                    Some(key),
                );
            }
            _ => {}
        }
    }

    fn edited(&mut self, item: &Item, part: Part, old: &Entry, new: &Entry, writer: Changer) {
        let key = Key(item.number, part);
        let what = format!("{} edited", text_name(item.number, part));
        let both_shown = old.visibility == Visibility::Shown && new.visibility == Visibility::Shown;
        if both_shown && old.visible() == new.visible() {
            self.push(EventKind::Noop, writer, &what, Some(key)).ignore_reason =
                Some(IgnoreReason::Invisible);
            return;
        }
        let timing = match (self.is_linked(item), part) {
            _ if both_shown && old.unticked() == new.unticked() => Timing::NextTurn,
            (false, _) => Timing::Now,
            (true, Part::Description) => Timing::Debounced,
            (true, _) if writer.level.is_person() => Timing::Now,
            (true, _) => Timing::NextTurn,
        };
        self.report(ChangeType::Retraction(timing), writer, &what, Some(key));
        // A trusted person who edits withheld text vouches for it, and the agent has something new to read.
        if (old.visibility, new.visibility) == (Visibility::Withheld, Visibility::Shown)
            && writer.level.is_person()
        {
            self.report(ChangeType::Addition, writer, &what, Some(key));
        }
    }

    /// An outsider can delete or hide their own text, and must not interrupt a turn by doing so.
    fn concealed(&mut self, item: &Item, part: Part, entry: &Entry, effect: Effect, verb: &str) {
        let key = Key(item.number, part);
        let changer = self.unnamed(item, effect);
        let is_tidying_elsewhere = self.is_linked(item) && !changer.level.is_person();
        let timing = if entry.untrusted || is_tidying_elsewhere {
            Timing::NextTurn
        } else {
            Timing::Now
        };
        self.report(
            ChangeType::Retraction(timing),
            changer,
            &format!("{} {verb}", text_name(item.number, part)),
            Some(key),
        );
        // An agent that tidies away the comment which asked it for something has not withdrawn that request.
        let is_tidying = changer.level == TrustLevel::Agent(self.evidence.policy.group);
        if !is_tidying {
            self.withdrawn.push(key);
        }
    }

    fn resolution(&mut self, item: &Item, thread: &Thread, key: Key) {
        let mut changer = self.unnamed(item, Effect::Resolved(thread_digest(thread), thread.resolved));
        // A pull request's author can resolve and unresolve, and GitHub does not say who unresolved.
        if changer.level.is_person() && !self.author_is_trusted(item) {
            changer.level = TrustLevel::Outsider;
        }
        let first = thread
            .comments
            .first()
            .map_or(key.1, |comment| Part::Comment(comment.id));
        let what = format!("thread of {}", text_name(item.number, first));
        if thread.resolved {
            self.report(
                ChangeType::Retraction(Timing::NextTurn),
                changer,
                &format!("{what} resolved"),
                Some(key),
            );
            self.withdrawn.extend(changer.level.is_person().then_some(key));
        } else {
            self.report(
                ChangeType::Addition,
                changer,
                &format!("{what} unresolved"),
                Some(key),
            );
        }
    }
}

fn event_for(call: Called) -> EventKind {
    match call {
        Called::Mention => EventKind::Mention { stop: false },
        Called::Stop => EventKind::Mention { stop: true },
        Called::Forget => EventKind::Forget,
        Called::Start => EventKind::Start,
        Called::Use => EventKind::Use,
        Called::Status => EventKind::Status,
        Called::Review => EventKind::Review,
    }
}

/// How an Event Reference names a text.
pub fn text_name(number: ItemNumber, part: Part) -> String {
    match part {
        Part::Comment(id) => format!("{id} on #{number}"),
        Part::Title => format!("the title of #{number}"),
        Part::Head => format!("the head branch of #{number}"),
        _ => format!("the description of #{number}"),
    }
}
