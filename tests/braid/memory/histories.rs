//! Random histories of an Issue or a pull request, told by webhooks that are dropped, repeated and reordered.
//!
//! Every version of every text is a word of its own. What the model must and must not hold is worked out here from
//! the history alone, with none of Braid's code.
//!
//! The agent quotes people's words, which must go from its replies when a trusted person takes them back.
//!
//! `BRAID_HISTORIES=200` plays more of them, and `BRAID_SEED=17` starts at that seed.

use braid::demo::standin::{Verdict, Webhooks};
use braid::model::ids::{CommentId, ItemNumber, TurnId};
use fastrand::Rng;
use futures::{StreamExt, stream};

use super::{a_moment_passes, assert_holds, context, turn_if_any};
use crate::world::{Mode, Turn, World, seconds};

const ROUNDS: usize = 12;

#[tokio::test]
async fn at_the_start_of_every_turn_the_session_holds_all_of_context_and_nothing_taken_back() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let (first, count) = (setting("BRAID_SEED", 1), setting("BRAID_HISTORIES", 4));
    let played = stream::iter(first..first + count).map(play).buffer_unordered(4);
    let turns: usize = played.collect::<Vec<_>>().await.into_iter().sum();
    println!("{count} histories of {ROUNDS} rounds: {turns} turns checked");
    assert!(turns >= count as usize * 2);
}

struct History {
    seed: u64,
    rng: Rng,
    world: World,
    /// The agent's item comes last, after the Issue that a pull request is linked to.
    items: Vec<ItemNumber>,
    item: ItemNumber,
    is_open: bool,
    texts: Vec<Text>,
    /// Every word that has been edited away or deleted.
    retracted: Vec<String>,
    /// The words that the agent has quoted, and where each stood.
    quoted: Vec<(Place, String)>,
    /// Quoted words whose text an outsider has since edited, which takes nothing back.
    may_stay: Vec<String>,
    words: u32,
    /// What happened, for the report of a failure.
    told: Vec<String>,
    checked: Vec<TurnId>,
}

struct Text {
    place: Place,
    word: String,
    by_outsider: bool,
    by_agent: bool,
    /// The mentions that came after this version.
    vouched_by: Vec<CommentId>,
    hidden: bool,
    resolved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Title(ItemNumber),
    Description(ItemNumber),
    Comment(CommentId),
    /// People only delete these, so that each handle appears exactly once.
    Mention(CommentId),
}

/// Returns how many turns it checked.
async fn play(seed: u64) -> usize {
    let mut history = History::begin(seed).await;
    let mut running = history.next_turn().await;
    for _ in 0..ROUNDS {
        history.world.github.webhooks(Webhooks::Hold);
        (0..history.rng.usize(1..5)).for_each(|_| history.act());
        history.deliver();
        running = match running {
            Some(turn) => history.carry_on(turn).await,
            None => history.next_turn().await,
        };
    }
    history.checked.len()
}

impl History {
    async fn begin(seed: u64) -> Self {
        let world = World::start_with(Mode::App, |config| {
            config.limits.turns_per_item_per_hour = 1000;
            config.scheduler.quiet_seconds = seconds(0.02);
            config.github.list_lag_seconds = seconds(0.0);
        })
        .await;
        let mut items = vec![world.maintainer.open_issue("title-1.", "description-1.")];
        if seed.is_multiple_of(2) {
            items.push(world.maintainer.open_pr("work", "title-2.", "description-2."));
            world.maintainer.link(items[1], items[0]);
        }
        let mut history = Self {
            seed,
            rng: Rng::with_seed(seed),
            world,
            item: items[items.len() - 1],
            items: items.clone(),
            is_open: true,
            texts: Vec::new(),
            retracted: Vec::new(),
            quoted: Vec::new(),
            may_stay: Vec::new(),
            words: 0,
            told: Vec::new(),
            checked: Vec::new(),
        };
        for item in items {
            history.wrote(Place::Title(item), format!("title-{item}."), false);
            history.wrote(Place::Description(item), format!("description-{item}."), false);
        }
        history.mention();
        history
    }

    fn act(&mut self) {
        a_moment_passes(&self.world);
        let login = ["maintainer", "writer", "outsider"][self.rng.usize(..3)];
        let (person, by_outsider) = (self.world.github.by(login), login == "outsider");
        let (index, word) = (self.rng.usize(..self.texts.len()), self.word());
        let (place, is_pull) = (self.texts[index].place, self.items.len() > 1);
        let action = match (self.rng.u8(..16), place) {
            (0..3, _) => return self.mention(),
            (3..6, Place::Title(_) | Place::Description(_) | Place::Comment(_)) => {
                match place {
                    Place::Title(item) => person.rename(item, &word),
                    Place::Description(item) => person.edit_description(item, &word),
                    Place::Comment(id) | Place::Mention(id) => person.edit_comment(id, &word),
                }
                let quoted_here = self
                    .quoted
                    .iter()
                    .filter(|(from, _)| by_outsider && *from == place);
                self.may_stay.extend(quoted_here.map(|(_, word)| word.clone()));
                let text = &mut self.texts[index];
                self.retracted
                    .push(std::mem::replace(&mut text.word, word.clone()));
                (text.by_outsider, text.vouched_by) = (by_outsider, Vec::new());
                format!("edits {place:?} to {word}")
            }
            (6..8, Place::Comment(id) | Place::Mention(id)) if !matches!(id, CommentId::Review(_)) => {
                person.delete_comment(id);
                self.retracted.push(self.texts.remove(index).word);
                format!("deletes {id}")
            }
            (8..10, Place::Comment(id)) => {
                let hidden = &mut self.texts[index].hidden;
                *hidden = !*hidden;
                if *hidden {
                    person.hide(id)
                } else {
                    person.unhide(id)
                }
                format!("sets {id} hidden: {hidden}")
            }
            (10..14, Place::Comment(id @ CommentId::Inline(_))) => {
                let resolved = &mut self.texts[index].resolved;
                *resolved = !*resolved;
                if *resolved {
                    person.resolve(id)
                } else {
                    person.unresolve(id)
                }
                format!("sets {id} resolved: {resolved}")
            }
            (10..16, _) if !self.is_open || self.rng.u8(..6) == 0 => {
                self.is_open = !self.is_open;
                if self.is_open {
                    person.reopen(self.item)
                } else {
                    person.close(self.item)
                }
                format!("sets #{} open: {}", self.item, self.is_open)
            }
            _ => {
                let id = match self.rng.u8(..5) {
                    0..2 if is_pull => person.comment_on_line(self.item, "a.rs", 1, &word),
                    2 if is_pull => person.review(self.item, Verdict::Commented, &word, &[]).review,
                    _ => person.comment(self.items[self.rng.usize(..self.items.len())], &word),
                };
                self.wrote(Place::Comment(id), word.clone(), by_outsider);
                format!("writes {word} in {id}")
            }
        };
        self.told.push(format!("{login} {action}"));
    }

    fn mention(&mut self) {
        let word = self.word();
        let id = self
            .world
            .maintainer
            .comment(self.item, &format!("@braid {word}"));
        self.texts.iter_mut().for_each(|text| text.vouched_by.push(id));
        self.told.push(format!("maintainer mentions with {word} in {id}"));
        self.wrote(Place::Mention(id), word, false);
    }

    fn word(&mut self) -> String {
        self.words += 1;
        format!("word-{}.", self.words)
    }

    fn wrote(&mut self, place: Place, word: String, by_outsider: bool) {
        self.texts.push(Text {
            place,
            word,
            by_outsider,
            by_agent: false,
            vouched_by: Vec::new(),
            hidden: false,
            resolved: false,
        });
    }

    fn deliver(&mut self) {
        let (rng, told) = (&mut self.rng, &mut self.told);
        self.world.github.release_webhooks_as(|held| {
            // The generator is forked, since the number of webhooks depends on what Braid has written meanwhile.
            let (mut rng, sent) = (rng.fork(), held.len());
            let copies = |delivery| vec![delivery; [0, 0, 1, 1, 1, 2][rng.usize(..6)]];
            *held = std::mem::take(held).into_iter().flat_map(copies).collect();
            rng.shuffle(held);
            told.push(format!("-- {sent} webhooks arrive as {}", held.len()));
        });
    }

    /// Lets the running turn go on, write or end. Returns whichever turn runs afterwards.
    async fn carry_on(&mut self, mut turn: Turn) -> Option<Turn> {
        let choice = self.rng.u8(..3);
        self.world.settle().await;
        if choice == 0 && !turn.is_abandoned() {
            let word = self.word();
            let quote = self.quote(turn.transcript());
            let output = turn
                .run(&format!("braid gh comment create --body '> {quote}\n\n{word}'"))
                .await;
            self.told.push(format!(
                "the agent quotes {quote:?} and writes {word}: {output:?}"
            ));
            let mut comments = self.world.github.comments(self.item).into_iter();
            match comments.find(|comment| comment.body.ends_with(&word)) {
                Some(comment) => {
                    self.wrote(Place::Comment(comment.id), word, false);
                    self.texts.last_mut().unwrap().by_agent = true;
                }
                // A stale agent's words go with its session.
                None => self.retracted.push(word),
            }
            self.world.settle().await;
        }
        let latest = self.world.item(self.item).await.recent_turns.pop().unwrap();
        if choice == 1 && self.checked.last() == Some(&latest.id) && latest.ended_at.is_none() {
            return Some(turn);
        }
        self.told.push("the turn ends".into());
        turn.end();
        self.next_turn().await
    }

    /// One of the trusted people's words that the agent has been given, if there is one.
    fn quote(&mut self, transcript: &str) -> String {
        a_moment_passes(&self.world);
        let is_known = |text: &&Text| !text.by_outsider && !text.by_agent && transcript.contains(&text.word);
        let known: Vec<_> = self.texts.iter().filter(is_known).collect();
        let Some(text) = self.rng.choice(known) else {
            return String::new();
        };
        self.quoted.push((text.place, text.word.clone()));
        text.word.clone()
    }

    async fn next_turn(&mut self) -> Option<Turn> {
        let turn = turn_if_any(&self.world).await?;
        let id = self.world.item(self.item).await.recent_turns.pop().unwrap().id;
        // The model is also asked again within a turn, after a steer.
        if self.checked.last() != Some(&id) {
            self.told.push(format!("turn {id} starts"));
            self.checked.push(id);
            self.check(turn.transcript()).await;
        }
        Some(turn)
    }

    async fn check(&self, transcript: &str) {
        let mut present = Vec::new();
        let mut absent: Vec<_> = self.retracted.iter().map(String::as_str).collect();
        for text in &self.texts {
            let is_admitted = text
                .vouched_by
                .iter()
                .any(|id| self.world.github.comment(*id).is_some());
            let is_quoted = self.quoted.iter().any(|(_, word)| *word == text.word);
            if text.resolved && is_quoted && !text.hidden {
                // Resolving a thread takes nothing back.
                continue;
            }
            if text.hidden || text.resolved || (text.by_outsider && text.vouched_by.is_empty()) {
                absent.push(&text.word);
            } else if !text.by_outsider || is_admitted {
                present.push(text.word.as_str());
            }
            // That leaves text whose mentions were all deleted: it was admitted if Braid saw one in time.
        }
        absent.retain(|word| !self.may_stay.iter().any(|it| it == word));
        let printed = context(&self.world, self.item).await;
        present.extend(printed.split("\n#").map(str::trim));
        assert_holds(transcript, &present, &absent);
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- BRAID_SEED={} BRAID_HISTORIES=1 ---\n{}",
                self.seed,
                self.told.join("\n")
            );
        }
    }
}
