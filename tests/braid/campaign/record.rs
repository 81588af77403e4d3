//! What the people and the agents did and saw in one round. With GitHub's state, it is all that the oracle has.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use braid::model::ids::{CommentId, GroupId, ItemNumber};

/// Whoever needs both takes the stand-in's lock first.
#[derive(Clone, Default)]
pub struct Record(Arc<Mutex<Facts>>);

#[derive(Default)]
pub struct Facts {
    pub issues: Vec<ItemNumber>,
    pub remarks: Vec<Remark>,
    /// Each parent that has had `@braid start`, with the sub-issues that it had then.
    pub plans: BTreeMap<ItemNumber, BTreeSet<ItemNumber>>,
    /// The words of trusted text that has been edited, deleted or hidden.
    pub retracted: Vec<(ItemNumber, String)>,
    /// Every text that an agent tried to publish, and whether any try came from a turn with nothing stale in it.
    pub attempts: BTreeMap<String, bool>,
    pub turns: Vec<Span>,
    /// What agents left running in the background, and no later session has been checked for.
    pub daemons: Vec<Daemon>,
    /// Broken promises that only show at the time.
    pub sightings: Vec<String>,
    /// The faults are over, and the agents behave.
    pub calm: bool,
    pub counts: BTreeMap<String, usize>,
    pub story: Vec<String>,
}

/// A person's comment.
#[derive(Clone)]
pub struct Remark {
    pub item: ItemNumber,
    pub id: CommentId,
    pub kind: Kind,
    /// No other text, and no other version of this one, has this word.
    pub word: String,
    /// It is neither deleted nor hidden.
    pub stands: bool,
    /// A turn on its item has held this version.
    pub heard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Question,
    Implement,
    /// A mention in a review thread.
    Review,
    /// `@braid review`.
    SecondOpinion,
    /// It asks for a sub-issue.
    Split,
    FollowUp,
    Outsider,
}

/// A time throughout which a turn was certainly running.
#[derive(Clone, Copy)]
pub struct Span {
    pub group: GroupId,
    pub from: Instant,
    pub to: Instant,
}

pub struct Daemon {
    pub group: GroupId,

    /// It is on the process's command line, and in the history of the session that started it.
    pub tag: String,
}

impl Record {
    pub fn lock(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds one to a figure, and a line to the story.
    pub fn count(&self, figure: &str, detail: impl Display) {
        *self.lock().counts.entry(figure.into()).or_default() += 1;
        self.tell(format_args!("{figure}: {detail}"));
    }

    pub fn tell(&self, line: impl Display) {
        self.lock()
            .story
            .push(format!("{:.3} {line}", jiff::Timestamp::now()));
    }
}

/// The agents' answer to a request: a comment's id, or else the opening of the item.
pub fn answer(item: ItemNumber, request: Option<CommentId>) -> String {
    request.map_or(format!("I have started on number {item}."), |id| {
        format!("This answers {id}.")
    })
}

/// The title and the text of the sub-issue that a request asks for.
pub fn part(request: CommentId) -> String {
    format!("The part for {request}")
}
