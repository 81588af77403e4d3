//! Finds new reviews when polling. No list shows them, and one may hold a mention, so the pull requests that have
//! changed are asked together who reviewed them. That costs one point, where reading each would cost one apiece.
//!
//! The same query gives their heads, since a push in the same second as a comment changes no list either.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::transport::unreadable;
use super::{Client, Result, wire};
use crate::model::hint::{Expected, Hint, Sign, Target};
use crate::model::ids::{CommentId, CommitId, ItemNumber};
use crate::model::time::Time;

/// Each pull request selects one connection, and up to 149 of those make one point.
const PULLS_PER_QUERY: usize = 140;
const REVIEWS_PER_PULL: usize = 100;
/// Over time there is one query in this many polls, and this many can follow each other at once.
const POLLS_PER_QUERY: u32 = 3;
const LONGEST_INTERVAL: Duration = Duration::from_secs(15);
/// The poll's other hints wait for the query, so it gets no longer than this.
const DEADLINE: Duration = Duration::from_secs(5);

/// The part of the poll's cursor that concerns reviews.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reviews {
    /// Pull requests that have changed since they were last asked about.
    changed: BTreeMap<ItemNumber, PullChange>,
    /// The reviews that have been hinted, and when each was submitted.
    seen: BTreeMap<u64, Time>,
    /// The head that the last query found for each pull request, and the time by which that entry is shed.
    heads: BTreeMap<ItemNumber, (CommitId, Time)>,
    /// By the local clock, when the queries so far will have been paid for.
    paid_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct PullChange {
    /// Any review that is news was submitted at this time or later.
    since: Time,
    /// No new comment accounts for the change, so a review is likely.
    is_unexplained: bool,
}

/// What the query finds of one pull request.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Latest {
    head_ref_oid: CommitId,
    reviews: Option<ReviewPage>,
}

#[derive(Default, Deserialize)]
struct ReviewPage {
    /// Oldest first.
    nodes: Vec<Review>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    full_database_id: String,
    /// `None` while it is pending.
    submitted_at: Option<Time>,
    author: Option<wire::Actor>,
}

impl Reviews {
    /// A comment on the pull request, found by the same poll, may be all that changed it.
    pub fn note_commented(&mut self, pull: ItemNumber, since: Time) {
        self.changed.entry(pull).or_insert(PullChange {
            since,
            is_unexplained: false,
        });
    }

    pub fn note_changed(&mut self, pull: ItemNumber, since: Time) {
        self.changed
            .entry(pull)
            .or_insert(PullChange {
                since,
                is_unexplained: true,
            })
            .is_unexplained = true;
    }

    pub fn has_changed_pulls(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Forgets the reviews that no later query will take for news.
    pub fn shed(&mut self, since: Time) {
        let oldest = self
            .changed
            .values()
            .map(|change| change.since)
            .fold(since, Time::min);
        self.seen.retain(|_, submitted_at| *submitted_at >= oldest);
        self.heads.retain(|_, (_, since)| *since >= oldest);
    }

    /// The pull requests to ask about now, if a query is due. Changes that comments explain wait until all earlier
    /// queries are paid for, so that a flood of comments leaves a likely review its query at once.
    fn take_due(&mut self, poll_interval: Duration, now: Time) -> Vec<(ItemNumber, Time)> {
        let interval = (poll_interval * POLLS_PER_QUERY).min(LONGEST_INTERVAL);
        // The clock may have been set back.
        let debt = self.paid_at.since(now).min(interval * POLLS_PER_QUERY);
        self.paid_at = self.paid_at.min(now + debt);
        let is_pressing = self.changed.values().any(|change| change.is_unexplained);
        let credit = if is_pressing {
            interval * (POLLS_PER_QUERY - 1)
        } else {
            Duration::ZERO
        };
        if self.changed.is_empty() || debt > credit {
            return Vec::new();
        }
        self.paid_at = now + debt + interval;
        let mut due: Vec<_> = self
            .changed
            .iter()
            .map(|(pull, change)| (*pull, *change))
            .collect();
        due.sort_by_key(|(_, change)| (!change.is_unexplained, change.since));
        due.truncate(PULLS_PER_QUERY);
        for (pull, _) in &due {
            self.changed.remove(pull);
        }
        due.into_iter()
            .map(|(pull, change)| (pull, change.since))
            .collect()
    }

    fn hints(&mut self, pull: ItemNumber, since: Time, latest: Latest) -> Vec<Hint> {
        let mut hints = Vec::new();
        for review in latest.reviews.unwrap_or_default().nodes {
            let Some(submitted_at) = review.submitted_at else {
                continue;
            };
            let Ok(id) = review.full_database_id.parse() else {
                continue;
            };
            if submitted_at < since || self.seen.insert(id, submitted_at).is_some() {
                continue;
            }
            let Some(sender) = wire::account(review.author) else {
                continue;
            };
            hints.push(Hint {
                deleted: None,
                target: Target::Item(pull),
                sign: Sign::Text,
                summons: true,
                sender: Some(sender),
                expect: Some(Expected::Comment(CommentId::Review(id))),
            });
        }
        if hints.len() == REVIEWS_PER_PULL {
            hints.push(unknown_review(pull));
        }
        let before = self.heads.insert(pull, (latest.head_ref_oid.clone(), since));
        if before.is_none_or(|(head, _)| head != latest.head_ref_oid) {
            hints.push(Hint {
                sign: Sign::Activity,
                ..Hint::about(Target::Item(pull))
            });
        }
        hints
    }
}

impl Client {
    /// A hint for each new review, if a query is due. If that fails, each of its pull requests is hinted instead.
    pub(super) async fn new_reviews(&self, reviews: &mut Reviews) -> Vec<Hint> {
        let due = reviews.take_due(self.config().poll_seconds.0, Time::now());
        if due.is_empty() {
            return Vec::new();
        }
        let pulls: Vec<_> = due.iter().map(|(pull, _)| *pull).collect();
        let why = match tokio::time::timeout(DEADLINE, self.latest_reviews(&pulls)).await {
            Ok(Ok(latest)) => {
                let answers = due.into_iter().zip(latest);
                return answers
                    .flat_map(|((pull, since), latest)| reviews.hints(pull, since, latest))
                    .collect();
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "GitHub is slow or rate-limited".to_owned(),
        };
        tracing::warn!("cannot ask who reviewed the changed pull requests, so each will be read: {why}");
        pulls.into_iter().map(unknown_review).collect()
    }

    async fn latest_reviews(&self, pulls: &[ItemNumber]) -> Result<Vec<Latest>> {
        let repository = self.reading().pulls("Reviews", pulls).await?;
        let reviews_of = |pull| {
            let latest = Option::<Latest>::deserialize(&repository[format!("pull{pull}")]);
            Ok(latest
                .map_err(|error| unreadable(&error, false))?
                .unwrap_or_default())
        };
        pulls.iter().map(reviews_of).collect()
    }
}

fn unknown_review(pull: ItemNumber) -> Hint {
    Hint {
        sign: Sign::Unattributed,
        summons: true,
        ..Hint::about(Target::Item(pull))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLL: Duration = Duration::from_secs(5);

    #[test]
    fn an_hour_of_changes_at_every_poll_costs_one_query_in_three_polls() {
        for (note, expected) in [
            (Reviews::note_commented as fn(&mut Reviews, _, _), 240),
            (Reviews::note_changed, 242),
        ] {
            let mut reviews = Reviews::default();
            let queries = (0..720).filter(|poll| {
                note(&mut reviews, ItemNumber(1), Time(0));
                !reviews.take_due(POLL, Time(poll * 5000)).is_empty()
            });
            assert_eq!(queries.count(), expected);
        }
    }

    #[test]
    fn a_likely_review_is_asked_about_at_once_amid_comments() {
        let mut reviews = Reviews::default();
        reviews.note_commented(ItemNumber(1), Time(0));
        assert_eq!(reviews.take_due(POLL, Time(0)).len(), 1);
        reviews.note_commented(ItemNumber(1), Time(0));
        assert_eq!(reviews.take_due(POLL, Time(5000)).len(), 0);
        reviews.note_changed(ItemNumber(2), Time(0));
        assert_eq!(reviews.take_due(POLL, Time(5000))[0].0, ItemNumber(2));
    }
}
