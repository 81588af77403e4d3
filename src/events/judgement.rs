//! Gives every part of a snapshot its visibility, and finds the calls on Braid.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::assignment::{activation, assignment};
use super::bodies::BodyReader;
use super::prose::{Prose, prose};
use super::{Evidence, choice, orders};
use crate::context::ledger::{Called, Entry, Heading, Ledger, Visibility};
use crate::context::marker::{self, Marker, Purpose};
use crate::context::render::{Texts, longest_backticks, render, thread_digest};
use crate::context::trust::{Admission, Policy, TrustLevel};
use crate::context::visible::{self, Visible};
use crate::model::ids::{CommentId, CommitId, Digest};
use crate::model::part::{Key, Part, source_digest};
use crate::model::snapshot::{Account, Comment, Fact, Field, Item, Mergeable, State};
use crate::model::write::{Effect, Receipt};

/// The most that showing a comment adds to Context beside its text and its fences' backticks: the notes in its
/// heading, and the rest of the fences.
const COMMENT_OVERHEAD: usize = 160;

pub struct Judged {
    pub ledger: Ledger,
    pub texts: Texts,
    /// What each text's writer counts as.
    pub levels: HashMap<Key, TrustLevel>,
    /// Texts of the item itself in which the handle has just appeared.
    pub calls: HashMap<Key, Called>,
    pub markers: BTreeMap<String, Receipt>,
}

/// A text, and who answers for it.
struct Authored<'a> {
    item: &'a Item,
    prose: Prose<'a>,
    source: Digest,
    level: TrustLevel,
}

/// `evidence.ledger`, without the comments whose writer was wrongly presumed to be an outsider.
///
/// A maintainer whom GitHub's list of collaborators leaves out mentions Braid on a crowded Issue, and a read meets
/// the comment before their role has been looked up. The next read must take it for new, or the request is lost.
pub fn without_wrong_presumptions<'a>(evidence: &Evidence<'a>) -> Cow<'a, Ledger> {
    let mut ledger = Cow::Borrowed(evidence.ledger);
    for item in evidence.snapshot.items() {
        for comment in item.all_comments() {
            let key = Key(item.number, Part::Comment(comment.id));
            let Some(entry) = ledger.entries.get(&key).filter(|entry| entry.presumed) else {
                continue;
            };
            let is_trusted = evidence.level(comment.text.writer()).is_trusted();
            if is_trusted && entry.source == source_digest(&comment.text.body) {
                ledger.to_mut().entries.remove(&key);
            }
        }
    }
    ledger
}

pub fn judge(evidence: &Evidence) -> Judged {
    let Evidence {
        snapshot,
        ledger: before,
        ..
    } = evidence;
    let pull = snapshot.item.pull.as_ref();
    let head = pull.map(|pull| pull.head.commit.clone());
    let failing = pull.is_some_and(|pull| pull.checks_failing);
    let assignments = snapshot
        .item
        .facts
        .iter()
        .filter_map(|fact| assignment(evidence.policy, &snapshot.item, fact));
    let ledger = Ledger {
        since: before.since,
        state: snapshot.item.state,
        entries: BTreeMap::new(),
        admissions: before.admissions.clone(),
        assigned_at: assignments.map(|event| event.at).max().max(before.assigned_at),
        admitted_head: before.admitted_head.clone(),
        latest_retraction: evidence.memory.latest_retraction().max(before.latest_retraction),
        failed_head: head.clone().filter(|_| failing),
        conflicted_head: conflicted_head(&snapshot.item, before),
        head,
    };
    let mut judged = Judged {
        ledger,
        texts: HashMap::new(),
        levels: HashMap::new(),
        calls: HashMap::new(),
        markers: BTreeMap::new(),
    };

    let mut texts = Vec::new();
    for item in snapshot.items() {
        for prose in prose(item) {
            if judged.note_marker(evidence, item, &prose) == Some(Purpose::Status) {
                continue;
            }
            let source = source_digest(&prose.text.body);
            let level = level(evidence, item, &prose, source);
            texts.push(Authored {
                item,
                prose,
                source,
                level,
            });
        }
        judged.metadata(evidence, item);
    }
    let (trusted, untrusted): (Vec<_>, Vec<_>) = texts.iter().partition(|text| text.level.is_trusted());
    let shown = trusted
        .iter()
        .filter(|text| judged.visibility(evidence, text) == Visibility::Shown);
    let shown: Vec<_> = shown.map(|text| text.prose.own_words()).collect();
    let policy = evidence.policy;
    let mut reader = BodyReader::new(evidence.cache, &policy.handle, policy.context_limit, &shown);

    // Trusted text goes first, because a mention in it decides what is admitted of the rest.
    for text in trusted {
        judged.enter(evidence, text, judged.visibility(evidence, text), &mut reader);
    }
    let assigned = snapshot
        .item
        .facts
        .iter()
        .filter_map(|fact| activation(evidence, fact));
    for event in assigned.filter(|event| evidence.level(event.by.as_ref()) == TrustLevel::Maintainer) {
        judged.admit(
            evidence,
            Admission {
                at: event.at,
                comment: None,
            },
        );
    }
    let mut bots_comments = Vec::new();
    for text in untrusted {
        let mut visibility = judged.visibility(evidence, text);
        if visibility == Visibility::Shown && text.prose.is_bots_comment() {
            bots_comments.push(text);
            visibility = Visibility::Withheld;
        }
        judged.enter(evidence, text, visibility, &mut reader);
    }
    snapshot
        .whole_items()
        .for_each(|item| judged.add_tombstones(evidence, item));
    choice::note_labellings(evidence, &mut judged.ledger);
    judged.show_as_room_allows(evidence, bots_comments, &mut reader);
    judged
}

fn conflicted_head(item: &Item, before: &Ledger) -> Option<CommitId> {
    let pull = item.pull.as_ref().filter(|_| item.state == State::Open)?;
    match pull.mergeable {
        Mergeable::Conflicting => Some(pull.head.commit.clone()),
        Mergeable::Mergeable => None,
        Mergeable::Unknown => before.conflicted_head.clone(),
    }
}

/// Who stands behind a description. An agent's edit vouches for nothing, so it leaves that to the author.
fn voucher(evidence: &Evidence, item: &Item) -> TrustLevel {
    let description = &item.description;
    if evidence.policy.is_me(description.writer()) {
        evidence.level_on(item, description.author.as_ref())
    } else {
        evidence.level_on(item, description.writer())
    }
}

/// Whether a description or a comment is the word of a trusted person, and not of an agent under their login.
pub fn is_a_trusted_persons(evidence: &Evidence, item: &Item, part: Part) -> bool {
    let Part::Comment(id) = part else {
        return voucher(evidence, item).is_person();
    };
    item.comment(id).is_some_and(|Comment { text, .. }| {
        evidence.level(text.writer()).is_person() && Marker::find(&text.body).is_none()
    })
}

/// With a token, an agent's comments and its operator's have one author on GitHub, which Context must tell apart.
fn shown_author(policy: &Policy, comment: &Comment) -> Option<Account> {
    let author = comment.text.author.as_ref()?;
    let is_borrowed = !author.is_bot() && policy.is_me(Some(author));
    if is_borrowed && marker::is_an_agents(&comment.text.body) {
        return Some(Account::new(format!("{}[agent]", policy.handle)));
    }
    Some(author.clone())
}

fn level(evidence: &Evidence, item: &Item, prose: &Prose, source: Digest) -> TrustLevel {
    let level = match prose.part {
        Part::Title | Part::Description => evidence.level_on(item, prose.text.writer()),
        _ => evidence.level(prose.text.writer()),
    };
    let item = item.number;
    if evidence.policy.is_me(prose.text.writer()) {
        let created = evidence.echo(item, Effect::Created(source));
        if let Some(level) = created.or_else(|| evidence.echo(item, Effect::Wrote(prose.part, source))) {
            return level;
        }
    }
    let is_signed = prose.text.edit.is_none() && Marker::find(&prose.text.body).is_some();
    if is_signed && (level.is_person() || evidence.policy.is_me(prose.text.writer())) {
        TrustLevel::Braid
    } else {
        level
    }
}

impl Judged {
    /// A marker counts only under Braid's own identity, and only in the first comment that carries it.
    fn note_marker(&mut self, evidence: &Evidence, item: &Item, prose: &Prose) -> Option<Purpose> {
        let comment = prose
            .comment
            .filter(|comment| evidence.policy.is_me(comment.text.author.as_ref()))?;
        let marker = Marker::find(&comment.text.body)?;
        if item.number == evidence.snapshot.item.number {
            let receipt = || Receipt {
                url: comment.url.clone(),
                comment: Some(comment.id),
                number: None,
            };
            self.markers.entry(marker.operation).or_insert_with(receipt);
        }
        Some(marker.purpose)
    }

    fn visibility(&self, evidence: &Evidence, text: &Authored) -> Visibility {
        let Authored {
            item, prose, level, ..
        } = text;
        let id = prose.comment.map(|comment| comment.id);
        let admission = self
            .ledger
            .admissions
            .get(&item.number)
            .max(evidence.inherited.get(&item.number))
            .copied();
        if *level == TrustLevel::Ignored {
            Visibility::Ignored
        } else if prose.comment.is_some_and(|comment| comment.hidden.is_some()) {
            Visibility::Hidden
        } else if prose.thread.is_some_and(|thread| thread.resolved) {
            Visibility::Resolved
        } else if level.is_trusted() || evidence.policy.admits(&prose.text, id, admission) {
            Visibility::Shown
        } else {
            Visibility::Withheld
        }
    }

    /// Shows untrusted bots' admitted comments, newest first, in the room that everything else has left. A bot that
    /// reports on every push can write more than Context holds, and must not block a maintainer's request.
    fn show_as_room_allows(
        &mut self,
        evidence: &Evidence,
        mut comments: Vec<&Authored>,
        reader: &mut BodyReader,
    ) {
        if comments.is_empty() {
            return;
        }
        let used = render(evidence.snapshot, &self.ledger, &self.texts).bytes();
        let mut room = evidence.policy.context_soft_limit.saturating_sub(used);
        comments.sort_by_key(|text| std::cmp::Reverse((text.prose.text.created_at, text.prose.part)));
        for text in comments {
            let body = &text.prose.text.body;
            let fences = 2 * longest_backticks(body);
            if let Some(left) = room.checked_sub(body.len() + fences + COMMENT_OVERHEAD) {
                room = left;
                self.enter(evidence, text, Visibility::Shown, reader);
            }
        }
    }

    /// Gives a text its entry in the ledger, and notes any new call on Braid in it.
    fn enter(
        &mut self,
        evidence: &Evidence,
        text: &Authored,
        visibility: Visibility,
        reader: &mut BodyReader,
    ) {
        let &Authored {
            item,
            ref prose,
            source,
            level,
        } = text;
        let key = Key(item.number, prose.part);
        let id = prose.comment.map(|comment| comment.id);
        let heading = prose.comment.map(|comment| Heading {
            author: shown_author(evidence.policy, comment),
            created_at: comment.text.created_at,
            thread: prose.thread.map(thread_digest),
        });
        let untrusted = !level.is_trusted();
        let presumed = untrusted
            && prose
                .text
                .writer()
                .is_some_and(|writer| !evidence.roles.contains_key(writer));
        let mut entry = Entry {
            visibility,
            source,
            untrusted,
            presumed,
            outsiders_report: prose.part == Part::Description && !voucher(evidence, item).is_trusted(),
            heading,
            ..Entry::default()
        };

        let (body, handle) = (&prose.text.body, &evidence.policy.handle);
        let is_markdown = matches!(prose.part, Part::Description | Part::Comment(_));
        let before = evidence.ledger.entries.get(&key);
        if visibility == Visibility::Shown {
            let visible = if is_markdown {
                reader.read(prose.own_words(), level)
            } else {
                Arc::new(Visible {
                    text: visible::line(body),
                    call: None,
                })
            };
            let seen = Digest::of(visible.text.trim());
            let unticked = Digest::of(visible::without_ticks(visible.text.trim()).as_bytes());
            entry.visible = (seen != source).then_some(seen);
            entry.unticked = (unticked != seen).then_some(unticked);
            entry.called = visible
                .call
                .as_ref()
                .map(|call| orders::called(evidence.policy, call, item, prose.part));
            self.texts.insert(key, visible);
        } else if level.is_trusted() {
            // A call that cannot be read now counts when it can, unless it has counted already.
            entry.called = before.and_then(|before| before.called);
        } else {
            // An outsider writes the handle, and a maintainer later corrects a typo in that text. The text is then
            // the maintainer's, and would be their mention if the handle were not remembered as already seen.
            entry.called = (is_markdown && visible::names(body, handle)).then_some(Called::Mention);
        }

        let is_new = before.is_none_or(|before| match before.called {
            None => before.source != source || before.visibility != Visibility::Shown,
            // Whatever an outsider's call was, it is on record as a mention.
            Some(_) if before.untrusted && entry.called.is_some_and(Called::asks_for_work) => false,
            spent => spent != entry.called && before.source != source,
        });
        let is_own = item.number == evidence.snapshot.item.number;
        // The same goes for an outsider's mention that was dismissed without a read.
        let is_adopted = !untrusted
            && entry.called.is_some_and(Called::asks_for_work)
            && evidence.dismissed.contains(&prose.part);
        if let Some(called) = entry.called
            && is_new
            && is_own
            && !is_adopted
            && prose.text.written_at() >= evidence.ledger.since
        {
            self.calls.insert(key, called);
            if called.asks_for_work() && level == TrustLevel::Maintainer {
                let comment = id.filter(|_| prose.text.edit.is_none());
                self.admit(
                    evidence,
                    Admission {
                        at: prose.text.written_at(),
                        comment,
                    },
                );
            }
        }
        self.levels.insert(key, level);
        self.ledger.entries.insert(key, entry);
    }

    fn admit(&mut self, evidence: &Evidence, admission: Admission) {
        self.ledger.admitted_head = self.ledger.head.clone();
        for item in evidence.snapshot.items() {
            let latest = self.ledger.admissions.entry(item.number).or_insert(admission);
            *latest = admission.max(*latest);
        }
    }

    fn metadata(&mut self, evidence: &Evidence, item: &Item) {
        // GitHub adds and removes requested reviewers by itself, so they are shown but never compared.
        let facts = item.facts.iter().filter(|fact| fact.field != Field::Reviewer);
        let mut parts: Vec<_> = facts
            .map(|fact| (Part::of(fact), self.fact(evidence, item, fact)))
            .collect();
        for (part, entry) in evidence.ledger.parts_of(item.number) {
            if matches!(part, Part::Fact(field, _) if item.unavailable.contains(&field)) {
                parts.push((part, entry.clone()));
            }
        }
        if let Some(pull) = &item.pull {
            parts.extend([
                (Part::Base, Entry::of(&pull.base)),
                (Part::Draft, Entry::of(&pull.draft.to_string())),
            ]);
            parts.extend(pull.links.iter().map(|link| {
                // The repository's own Issues go by number, which a rename leaves alone.
                let name = link
                    .number
                    .map_or_else(|| link.reference.clone(), |number| number.to_string());
                let entry = Entry {
                    untrusted: !link.manual,
                    ..Entry::of(&link.state.to_string())
                };
                (Part::Link(Digest::of(name)), entry)
            }));
        }
        self.ledger.entries.extend(
            parts
                .into_iter()
                .map(|(part, entry)| (Key(item.number, part), entry)),
        );
    }

    /// A fact that names a trusted person's item shows its title, which is then the entry's source.
    fn fact(&mut self, evidence: &Evidence, item: &Item, fact: &Fact) -> Entry {
        let trusted = item.reference(fact).filter(|reference| {
            // A title has the trust of whoever last renamed the item. A bare reference names only the author.
            let read = evidence
                .snapshot
                .items()
                .find(|other| Some(other.number) == reference.number);
            let writer = read.map_or(reference.author.as_ref(), |other| other.title.writer());
            evidence.policy.shows_title_by(writer, evidence.roles)
        });
        let Some(title) = trusted.and_then(|reference| reference.title.as_ref()) else {
            return Entry::default();
        };
        let text = visible::line(title);
        self.texts.insert(
            Key(item.number, Part::of(fact)),
            Arc::new(Visible { text, call: None }),
        );
        Entry::of(title)
    }

    /// Leaves a tombstone for each comment that is gone, even one of Braid's that no read ever saw.
    fn add_tombstones(&mut self, evidence: &Evidence, item: &Item) {
        let seen = evidence
            .ledger
            .parts_of(item.number)
            .filter_map(|(part, entry)| match part {
                Part::Comment(id) if entry.visibility != Visibility::Ignored => Some((id, entry.clone())),
                _ => None,
            });
        let posted = evidence.past_writes.iter().filter(|write| {
            write.item == item.number
                && write.listed
                && write.is_by_an_agent_of(evidence.snapshot.item.number)
        });
        let posted = posted
            .filter_map(|write| write.created)
            .map(|(id, at): (CommentId, _)| {
                let author = Some(evidence.policy.me.clone());
                (
                    id,
                    Entry {
                        heading: Some(Heading {
                            author,
                            created_at: at,
                            thread: None,
                        }),
                        ..Entry::default()
                    },
                )
            });
        for (
            id,
            Entry {
                heading,
                untrusted,
                called,
                ..
            },
        ) in seen.chain(posted)
        {
            let tombstone = Entry {
                visibility: Visibility::Deleted,
                heading,
                untrusted,
                called,
                ..Entry::default()
            };
            self.ledger
                .entries
                .entry(Key(item.number, Part::Comment(id)))
                .or_insert(tombstone);
        }
    }
}
