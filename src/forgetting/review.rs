//! One read's texts against what Braid remembers of them: what was just taken back, and what Context must leave out.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::fingerprint::Fingerprinter;
use super::lost::{Lost, WITHHELD};
use super::remnant::{Remnant, RemnantKind};
use super::retraction::{Retraction, StoredRetraction, Weight};
use super::version::{AgentTurn, Version, Writer};
use crate::model::ids::{CommentId, Digest, ItemNumber, RetractionId};
use crate::model::part::{Key, Part};
use crate::model::time::Time;

/// What the Store knows of the items of one read.
#[derive(Debug, Default)]
pub struct Memory {
    pub versions: HashMap<Key, Version>,
    /// Those that can have been repeated on these items.
    pub retractions: Vec<StoredRetraction>,
    /// The turn behind each source that an agent has sent.
    pub writes: HashMap<Digest, AgentTurn>,
    /// Texts that an agent has written since their version was taken.
    pub unseen_writes: HashSet<Key>,
    /// Texts that another read has recorded since this one began, so that this one may be behind.
    pub overtaken: HashSet<Key>,
    pub fresh_starts: BTreeMap<ItemNumber, FreshStart>,
}

/// The agents' comments that `forget` leaves out of an item.
#[derive(Clone, Debug, Default)]
pub struct FreshStart {
    /// `None` until a read has listed them. No agent can comment before that read, so it is all of them.
    pub comments: Option<BTreeSet<CommentId>>,
    /// The sources of those that had been sent, which that read may have been too early for.
    pub sent: BTreeSet<Digest>,
}

/// A title, description, comment or review, as one read found it.
#[derive(Clone, Debug)]
pub struct Text<'a> {
    pub key: Key,
    pub url: &'a str,
    pub source: Digest,
    pub created_at: Time,
    pub written_at: Time,
    pub writer: Writer,
    /// An agent created it, whoever has edited it since.
    pub is_agents: bool,
    /// Its first line is Braid's attribution.
    pub is_signed: bool,
    pub presence: Presence<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Presence<'a> {
    Shown(&'a str),
    /// Context leaves it out though nobody took it back: its thread is resolved, say.
    Unshown(&'a str),
    Hidden,
}

#[derive(Clone, Debug, Default)]
pub struct Review {
    pub updates: Vec<Update>,
    /// Retractions whose text is back as it was.
    pub undone: Vec<RetractionId>,
    /// An overtaken text differs from its version, and only another read can say which is right.
    pub needs_reread: bool,
    /// The texts with withheld lines, as Context shows them.
    pub redacted: HashMap<Key, String>,
    /// The texts that may rest on something that was taken back.
    pub marked: HashSet<Key>,
    /// The comments that `forget` leaves out.
    pub forgotten: BTreeSet<Key>,
    /// For each description, the latest retraction for which an agent should mend it.
    pub to_mend: BTreeMap<ItemNumber, RetractionId>,
    pub remnants: BTreeSet<Remnant>,
    pub lost: Arc<Lost>,
}

/// A change to what is remembered of one text.
#[derive(Clone, Debug)]
pub struct Update {
    pub key: Key,
    /// `None` if it is hidden or gone.
    pub version: Option<Version>,
    pub retraction: Option<Retraction>,
}

/// A text that Context shows.
struct Shown<'a> {
    text: &'a Text<'a>,
    body: &'a str,
    version: &'a Version,
}

/// The retractions that hold after this read.
struct InForce<'a> {
    /// They come first, so a place in [`Lost`] is a place here.
    recorded: Vec<&'a StoredRetraction>,
    lost: Lost,
}

/// `removed_by_agent` says whether one of Braid's own writes has hidden or deleted a text, which takes nothing back.
pub fn review(
    fingerprinter: &Fingerprinter,
    memory: &Memory,
    texts: &[Text],
    removed_by_agent: impl Fn(Key) -> bool,
) -> Review {
    let mut review = Review::default();
    let mut updates = find_updates(fingerprinter, memory, texts, removed_by_agent);
    review.forgotten = texts
        .iter()
        .filter(|text| memory.has_forgotten(text))
        .map(|text| text.key)
        .collect();

    let new_versions: HashMap<Key, &Version> = updates
        .iter()
        .filter_map(|update| Some((update.key, update.version.as_ref()?)))
        .collect();
    let mut shown = Vec::new();
    for text in texts.iter().filter(|text| !review.forgotten.contains(&text.key)) {
        let version = new_versions
            .get(&text.key)
            .copied()
            .or(memory.versions.get(&text.key));
        if let (Presence::Shown(body), Some(version)) = (text.presence, version) {
            shown.push(Shown { text, body, version });
        }
    }

    let is_current = |key: &Key| !memory.overtaken.contains(key);
    let present: HashSet<_> = shown.iter().map(|it| (it.text.key, it.text.source)).collect();
    let (undone, recorded): (Vec<_>, Vec<_>) = memory.retractions.iter().partition(|recorded| {
        let Retraction { key, source, .. } = &recorded.retraction;
        is_current(key) && present.contains(&(*key, *source))
    });
    review.undone = undone.iter().map(|recorded| recorded.id).collect();

    let found = updates.iter().filter(|update| is_current(&update.key));
    let found = found.filter_map(|update| update.retraction.as_ref());
    let lost = Lost::new(
        *fingerprinter,
        recorded.iter().map(|it| &it.retraction).chain(found),
    );
    if !lost.is_empty() {
        review.follow(fingerprinter, InForce { recorded, lost }, &shown);
    }

    review.needs_reread = updates.iter().any(|update| !is_current(&update.key));
    updates.retain(|update| is_current(&update.key));
    review.updates = updates;
    review
}

fn find_updates(
    fingerprinter: &Fingerprinter,
    memory: &Memory,
    texts: &[Text],
    removed_by_agent: impl Fn(Key) -> bool,
) -> Vec<Update> {
    let mut updates: Vec<_> = texts
        .iter()
        .filter_map(|text| edit(fingerprinter, memory, text))
        .collect();
    let there = texts
        .iter()
        .filter(|text| !matches!(text.presence, Presence::Hidden));
    let there: HashSet<Key> = there.map(|text| text.key).collect();
    for (&key, version) in memory.versions.iter().filter(|(key, _)| !there.contains(key)) {
        let is_taken_back = !removed_by_agent(key);
        let retraction = is_taken_back.then(|| Retraction::of_whole(key, version));
        updates.push(Update {
            key,
            version: None,
            retraction,
        });
    }
    updates.sort_by_key(|update| update.key);
    updates
}

/// The update for a text that is new or edited.
fn edit(fingerprinter: &Fingerprinter, memory: &Memory, text: &Text) -> Option<Update> {
    let before = memory.versions.get(&text.key);
    if before.is_some_and(|before| before.source == text.source) {
        return None;
    }
    let is_by_trusted_person = text.writer == Writer::TrustedPerson;
    let body = match text.presence {
        Presence::Shown(body) => body,
        Presence::Unshown(body) if before.is_some() && is_by_trusted_person => body,
        // The version that sessions were given stays, in case the text is taken back later.
        Presence::Unshown(_) | Presence::Hidden => return None,
    };
    let after = Version::of(fingerprinter, memory, text, body);
    let retraction = before
        .filter(|_| is_by_trusted_person)
        .and_then(|before| Retraction::of_edit(fingerprinter, text.key, before, &after, body));
    Some(Update {
        key: text.key,
        version: Some(after),
        retraction,
    })
}

impl Review {
    /// Works out what the retractions mean for each text.
    fn follow(&mut self, fingerprinter: &Fingerprinter, mut in_force: InForce, shown: &[Shown]) {
        let mut quoting = Vec::new();
        for it in shown {
            for line in it.text.lines(it.body) {
                if it.version.writer == Writer::Bot {
                    in_force.lost.keep_bots(line);
                } else if it.version.is_persons_line(fingerprinter, line)
                    && in_force.lost.keep_standing(line, it.text.written_at)
                {
                    quoting.push((it, line));
                }
            }
        }
        for (it, line) in quoting {
            let repeated = in_force.lost.repetition(line, it.text.written_at).of;
            self.note_remnants(&in_force, it, &repeated);
        }
        let causes: Vec<_> = in_force.substantial(&in_force.lost.retractions()).collect();
        for it in shown {
            self.withhold_echoes(fingerprinter, &in_force, it);
            self.mark(&causes, it);
        }
        self.lost = Arc::new(in_force.lost);
    }

    fn withhold_echoes(&mut self, fingerprinter: &Fingerprinter, in_force: &InForce, it: &Shown) {
        let mut lines: Vec<&str> = it.body.lines().take(usize::from(it.text.is_signed)).collect();
        let mut is_redacted = false;
        for line in it.text.lines(it.body) {
            if it.version.is_persons_line(fingerprinter, line) {
                lines.push(line);
                continue;
            }
            let repetition = in_force.lost.repetition(line, it.text.written_at);
            self.note_remnants(in_force, it, &repetition.of);
            if !repetition.is_lost {
                lines.push(line);
                continue;
            }
            is_redacted = true;
            if lines.last() != Some(&WITHHELD) {
                lines.push(WITHHELD);
            }
            for cause in in_force.substantial(&repetition.of) {
                self.ask_to_mend(it.text.key, cause);
            }
        }
        if is_redacted {
            self.redacted.insert(it.text.key, lines.join("\n"));
        }
    }

    fn mark(&mut self, causes: &[&StoredRetraction], it: &Shown) {
        let Some(turn) = it.version.written_in else { return };
        // A person who edits an agent's text has just looked it over, so that edit does not mark it.
        let of_other_texts = causes.iter().filter(|cause| cause.retraction.key != it.text.key);
        for cause in of_other_texts.filter(|cause| cause.was_held_in(turn)) {
            self.marked.insert(it.text.key);
            self.ask_to_mend(it.text.key, cause);
        }
    }

    fn note_remnants(&mut self, in_force: &InForce, it: &Shown, repeated: &BTreeSet<usize>) {
        let Key(item, part) = it.text.key;
        let kind = match part {
            Part::Title => RemnantKind::Title,
            Part::Description => RemnantKind::Description,
            _ if it.text.is_agents => RemnantKind::Reply,
            _ => RemnantKind::Quote,
        };
        for cause in in_force
            .substantial(repeated)
            .filter(|cause| !cause.holders.is_empty())
        {
            let origin = cause.retraction.key.0;
            self.remnants.insert(Remnant {
                origin,
                item,
                kind,
                url: it.text.url.to_owned(),
            });
        }
    }

    fn ask_to_mend(&mut self, Key(item, part): Key, cause: &StoredRetraction) {
        if part == Part::Description && cause.retraction.is_trusted() {
            let latest = self.to_mend.entry(item).or_default();
            *latest = cause.id.max(*latest);
        }
    }
}

impl<'a> InForce<'a> {
    fn substantial(&self, places: &BTreeSet<usize>) -> impl Iterator<Item = &'a StoredRetraction> {
        let recorded = places
            .iter()
            .filter_map(|place| self.recorded.get(*place).copied());
        recorded.filter(|it| it.retraction.weight == Weight::Substantial)
    }
}

impl Memory {
    pub fn latest_retraction(&self) -> RetractionId {
        self.retractions
            .iter()
            .map(|recorded| recorded.id)
            .max()
            .unwrap_or_default()
    }

    fn has_forgotten(&self, text: &Text) -> bool {
        let Key(item, Part::Comment(id)) = text.key else {
            return false;
        };
        let Some(fresh_start) = self.fresh_starts.get(&item).filter(|_| text.is_agents) else {
            return false;
        };
        let is_listed = fresh_start
            .comments
            .as_ref()
            .is_none_or(|comments| comments.contains(&id));
        is_listed || fresh_start.sent.contains(&text.source)
    }
}

impl Text<'_> {
    /// The lines of `body` that its writer chose.
    pub(super) fn lines<'b>(&self, body: &'b str) -> impl Iterator<Item = &'b str> + use<'b> {
        body.lines().skip(usize::from(self.is_signed))
    }
}
