//! Reads an Issue or pull request whole.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::unless_gone;
use super::query::{Reading, incomplete};
use super::transport::{Call, unreadable};
use super::{Client, Error, ErrorKind, Result, wire};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::{Fact, Field, Item, Link, Repository, Snapshot, State};
use crate::writer::link;

/// What REST says of an item that a read did not find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    /// GitHub says that it was deleted or transferred.
    Removed,
    /// It never existed, or GitHub has hidden it, or it is too new for every server to know of.
    NotFound,
}

impl Client {
    /// The snapshot is complete: whatever would leave a gap in it is an error.
    #[tracing::instrument(skip(self), name = "github.read")]
    pub async fn read(&self, number: ItemNumber) -> Result<Snapshot> {
        let reading = self.reading();
        let (repository, mut first_pages) = reading.first_pages(number).await?;
        // The first few linked Issues come along, before it is known which of them are wanted.
        let mut came_along = match first_pages.get_mut("linked").map(Value::take) {
            Some(mut linked) => linked["nodes"]
                .as_array_mut()
                .map(std::mem::take)
                .unwrap_or_default(),
            None => Vec::new(),
        };
        let mut item = reading.whole(first_pages, repository.database_id).await?;
        if let Some(pull) = &mut item.pull
            && pull.checks_failing
            && item.state == State::Open
        {
            self.name_failures(number, pull).await?;
        }

        let links = item.pull.iter().flat_map(|pull| &pull.links);
        let wanted: BTreeSet<_> = links.filter_map(|link| link.number).collect();
        let linked = wanted.into_iter().map(|number| {
            let is_it = |issue: &Value| {
                issue["number"] == number.0 && issue["repository"]["databaseId"] == repository.database_id
            };
            let at_hand = came_along
                .iter()
                .position(is_it)
                .map(|at| came_along.swap_remove(at));
            reading.linked_issue(number, at_hand, repository.database_id)
        });
        let mut linked = try_join_all(linked.collect::<Vec<_>>()).await?;
        reading.add_own_links(&mut item, &mut linked, &repository).await?;
        Ok(Snapshot {
            repository: Repository {
                name: repository.name_with_owner,
                default_branch: repository.default_branch_ref.map(Into::into),
                usual_base: repository.usual_base.map(Into::into),
                is_private: repository.is_private,
            },
            item,
            linked,
        })
    }

    /// The same, and an Issue's linked pull requests include those of `candidates` that only Braid's own line links
    /// to it. GitHub cannot say which those are.
    pub async fn read_with_pulls(&self, number: ItemNumber, candidates: &[ItemNumber]) -> Result<Snapshot> {
        let mut snapshot = self.read(number).await?;
        if snapshot.item.pull.is_none() {
            self.add_linked_pulls(&mut snapshot.item, candidates).await?;
        }
        Ok(snapshot)
    }

    async fn add_linked_pulls(&self, issue: &mut Item, candidates: &[ItemNumber]) -> Result<()> {
        let name = self.repository_name();
        let is_listed = |pull: &ItemNumber| {
            let fact = Fact {
                field: Field::LinkedPr,
                value: format!("{name}#{pull}"),
            };
            issue.facts.contains(&fact)
        };
        let unlisted: Vec<_> = candidates
            .iter()
            .copied()
            .filter(|pull| !is_listed(pull))
            .collect();
        if unlisted.is_empty() {
            return Ok(());
        }
        let repository = self.reading().pulls("Pulls", &unlisted).await?;
        for number in unlisted {
            let pull = &repository[format!("pull{number}")];
            let body = pull["body"].as_str().unwrap_or_default();
            if link::lines(body).any(|line| line.issue == issue.number) {
                let pull = wire::Reference::deserialize(pull).map_err(|error| unreadable(&error, false))?;
                pull.link_to(issue);
            }
        }
        Ok(())
    }

    pub async fn presence(&self, number: ItemNumber) -> Result<Presence> {
        let answer = self
            .rest_any_status(Call::get(), &["issues", &number.to_string()])
            .await?;
        if answer.is_redirect() || answer.status == StatusCode::GONE {
            return Ok(Presence::Removed);
        }
        Ok(unless_gone(answer.accepted())?.map_or(Presence::NotFound, |_| Presence::Present))
    }

    /// The item that a comment is on.
    pub async fn locate(&self, comment: CommentId) -> Result<ItemNumber> {
        let (family, id) = comment_path(comment)?;
        let answer = self.rest(Call::get(), &[family, "comments", &id]).await?;
        answer.json::<Parent>()?.number().ok_or_else(incomplete)
    }
}

impl Reading<'_> {
    async fn first_pages(&self, number: ItemNumber) -> Result<(wire::Repository, Value)> {
        let mut variables = json!({ "number": number });
        if let Some(base) = &self.client.config().base {
            variables["base"] = format!("refs/heads/{base}").into();
            variables["hasBase"] = true.into();
        }
        let mut repository = self.repository("Item", variables, &|text| text).await?;
        let item = repository["item"].take();
        let repository: wire::Repository =
            serde_json::from_value(repository).map_err(|error| unreadable(&error, false))?;
        let elsewhere = item["repository"]["databaseId"]
            .as_u64()
            .is_some_and(|id| id != repository.database_id);
        if item.is_null() || elsewhere {
            let name = &repository.name_with_owner;
            let message =
                format!("{name}#{number} does not exist: it was deleted or transferred, or never made");
            return Err(Error::new(ErrorKind::Gone, message));
        }
        Ok((repository, item))
    }

    /// Follows the lines that Braid has put in a pull request's description, where GitHub has made no link of them.
    async fn add_own_links(
        &self,
        item: &mut Item,
        linked: &mut Vec<Item>,
        repository: &wire::Repository,
    ) -> Result<()> {
        let Some(pull) = &mut item.pull else { return Ok(()) };
        for line in link::lines(&item.description.body) {
            if linked.iter().any(|issue| issue.number == line.issue) {
                continue;
            }
            let Some((_, first_pages)) = unless_gone(self.first_pages(line.issue).await)? else {
                continue;
            };
            if first_pages["__typename"] != "Issue" {
                continue;
            }
            let issue = self.whole(first_pages, repository.database_id).await?;
            pull.links.push(Link {
                reference: format!("{}#{}", repository.name_with_owner, issue.number),
                number: Some(issue.number),
                state: issue.state,
                manual: false,
            });
            linked.push(issue);
        }
        linked.sort_by_key(|issue| issue.number);
        Ok(())
    }

    async fn whole(&self, mut item: Value, repository_id: u64) -> Result<Item> {
        self.complete(&mut item).await?;
        wire::item(item, repository_id).map_err(|error| unreadable(&error, false))
    }

    async fn linked_issue(
        &self,
        number: ItemNumber,
        at_hand: Option<Value>,
        repository_id: u64,
    ) -> Result<Item> {
        let first_pages = match at_hand {
            Some(issue) => issue,
            // If it has only just gone, that must not pass for the pull request being gone.
            None => {
                unless_gone(self.first_pages(number).await)?
                    .ok_or_else(incomplete)?
                    .1
            }
        };
        self.whole(first_pages, repository_id).await
    }
}

/// How a comment in REST points at its item.
#[derive(Deserialize)]
pub(super) struct Parent {
    pub issue_url: Option<String>,
    pub pull_request_url: Option<String>,
}

impl Parent {
    pub fn number(&self) -> Option<ItemNumber> {
        let url = self.issue_url.as_ref().or(self.pull_request_url.as_ref())?;
        url.rsplit('/').next()?.parse().ok().map(ItemNumber)
    }
}

/// The family of REST endpoints that a comment belongs to, and its id there.
pub(super) fn comment_path(comment: CommentId) -> Result<(&'static str, String)> {
    match comment {
        CommentId::Conversation(id) => Ok(("issues", id.to_string())),
        CommentId::Inline(id) => Ok(("pulls", id.to_string())),
        CommentId::Review(_) => Err(Error::new(
            ErrorKind::Refused,
            format!(
                "{comment} is a review's summary, which GitHub cannot address by its id: give a comment's id"
            ),
        )),
    }
}
