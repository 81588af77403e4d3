//! An item's metadata as facts, and its timeline as acts.

use serde::Deserialize;

use super::{Actor, Ref, Reference, Sighted, account};
use crate::model::snapshot::{self, Branch, Fact, Field, TimelineAction, TimelineEvent};
use crate::model::time::Time;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    issue_type: Option<Named>,
    milestone: Option<Named>,
    assignees: Option<Sighted<Actor>>,
    labels: Option<Sighted<Named>>,
    #[serde(alias = "pullProjects")]
    issue_projects: Option<Sighted<ProjectItem>>,
    linked_branches: Option<Sighted<LinkedBranch>>,
    parent: Option<Reference>,
    duplicate_of: Option<Reference>,
    sub_issues: Option<Sighted<Reference>>,
    blocked_by: Option<Sighted<Reference>>,
    blocking: Option<Sighted<Reference>>,
    linked_pulls: Option<Sighted<Reference>>,
    review_requests: Option<Sighted<ReviewRequest>>,
    #[serde(rename = "acts", alias = "pullActs")]
    timeline: Option<Sighted<Event>>,
    #[serde(alias = "reviewerActs")]
    relation_acts: Option<Sighted<Event>>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "title")]
    name: String,
}

#[derive(Deserialize)]
struct LinkedBranch {
    #[serde(rename = "ref")]
    branch: Option<Ref>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest {
    requested_reviewer: Option<Actor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProjectItem {
    project: Named,
    field_values: Option<Sighted<FieldValue>>,
}

/// Kinds of value that repeat the item's own metadata are not selected, and arrive empty.
#[derive(Deserialize)]
struct FieldValue {
    field: Option<Named>,
    #[serde(alias = "date", alias = "option", alias = "options", alias = "iteration")]
    text: Option<String>,
    number: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(rename = "__typename")]
    kind: String,
    created_at: Option<Time>,
    actor: Option<Actor>,
    #[serde(alias = "issueType")]
    label: Option<Named>,
    #[serde(alias = "requestedReviewer")]
    assignee: Option<Actor>,
    milestone_title: Option<String>,
    related: Option<Reference>,
}

impl Metadata {
    pub fn facts(&self, repository_id: u64) -> Vec<Fact> {
        let mut facts = Vec::new();
        let mut add =
            |field, values: Vec<String>| facts.extend(values.into_iter().map(|value| Fact { field, value }));
        let names = |list| entries(list).map(Reference::name).collect();
        add(
            Field::Type,
            self.issue_type.iter().map(|kind| kind.name.clone()).collect(),
        );
        add(
            Field::Assignee,
            entries(&self.assignees).filter_map(login).collect(),
        );
        add(
            Field::Label,
            entries(&self.labels).map(|label| label.name.clone()).collect(),
        );
        add(
            Field::Milestone,
            self.milestone
                .iter()
                .map(|milestone| milestone.name.clone())
                .collect(),
        );
        add(
            Field::Project,
            entries(&self.issue_projects)
                .flat_map(ProjectItem::values)
                .collect(),
        );
        add(
            Field::Branch,
            self.refs().map(|branch| branch.label(repository_id)).collect(),
        );
        add(Field::Parent, self.parent.iter().map(Reference::name).collect());
        add(Field::SubIssue, names(&self.sub_issues));
        add(Field::BlockedBy, names(&self.blocked_by));
        add(Field::Blocking, names(&self.blocking));
        add(
            Field::DuplicateOf,
            self.duplicate_of.iter().map(Reference::name).collect(),
        );
        add(Field::LinkedPr, names(&self.linked_pulls));
        // An App without the Members permission is told that a team was asked, and not which.
        let reviewer = |request: &ReviewRequest| {
            request
                .requested_reviewer
                .as_ref()
                .and_then(login)
                .unwrap_or_else(|| "(unavailable)".to_owned())
        };
        add(
            Field::Reviewer,
            entries(&self.review_requests).map(reviewer).collect(),
        );
        facts
    }

    pub fn references(&self, repository_id: u64) -> Vec<snapshot::Reference> {
        let lists = [
            &self.sub_issues,
            &self.blocked_by,
            &self.blocking,
            &self.linked_pulls,
        ];
        let all = lists
            .into_iter()
            .flat_map(entries)
            .chain(&self.parent)
            .chain(&self.duplicate_of);
        all.map(|reference| reference.translate(repository_id)).collect()
    }

    pub fn branches(&self, repository_id: u64) -> Vec<Branch> {
        let own = self
            .refs()
            .filter(|branch| branch.foreign_repository(repository_id).is_none());
        own.map(|branch| Branch {
            name: branch.name.clone(),
            commit: branch.target.oid.clone(),
        })
        .collect()
    }

    pub fn timeline(&self) -> Vec<TimelineEvent> {
        let links = entries(&self.linked_pulls).filter_map(Reference::linking);
        let events = entries(&self.timeline).chain(entries(&self.relation_acts));
        let mut timeline: Vec<_> = events.filter_map(Event::event).chain(links).collect();
        timeline.sort_by_key(|event| event.at);
        timeline
    }

    fn refs(&self) -> impl Iterator<Item = &Ref> {
        entries(&self.linked_branches).filter_map(|linked| linked.branch.as_ref())
    }
}

impl Ref {
    fn foreign_repository(&self, repository_id: u64) -> Option<&str> {
        let repository = self
            .repository
            .as_ref()
            .filter(|repository| repository.database_id != repository_id)?;
        Some(&repository.name_with_owner)
    }

    fn label(&self, repository_id: u64) -> String {
        match self.foreign_repository(repository_id) {
            Some(repository) => format!("{repository}:{}", self.name),
            None => self.name.clone(),
        }
    }
}

impl ProjectItem {
    fn values(&self) -> Vec<String> {
        let project = &self.project.name;
        let values = entries(&self.field_values).filter_map(|value| {
            // Every project repeats the item's title, which must not escape the title's own trust.
            let field = value.field.as_ref().filter(|field| field.name != "Title")?;
            let shown = value
                .text
                .clone()
                .or(value.number.map(|number| number.to_string()))?;
            Some(format!("{project} / {}: {shown}", field.name))
        });
        let values: Vec<_> = values.collect();
        if values.is_empty() {
            vec![project.clone()]
        } else {
            values
        }
    }
}

impl Event {
    fn event(&self) -> Option<TimelineEvent> {
        let fact = |field| {
            let value = (self.label.as_ref().map(|label| label.name.clone()))
                .or_else(|| self.assignee.as_ref().and_then(login))
                .or_else(|| self.milestone_title.clone())
                .or_else(|| self.related.as_ref().map(Reference::name))?;
            Some(Fact { field, value })
        };
        let action = match self.kind.as_str() {
            "LabeledEvent" => TimelineAction::Added(fact(Field::Label)?),
            "UnlabeledEvent" => TimelineAction::Removed(fact(Field::Label)?),
            "AssignedEvent" => TimelineAction::Added(fact(Field::Assignee)?),
            "UnassignedEvent" => TimelineAction::Removed(fact(Field::Assignee)?),
            "MilestonedEvent" => TimelineAction::Added(fact(Field::Milestone)?),
            "DemilestonedEvent" => TimelineAction::Removed(fact(Field::Milestone)?),
            "ReviewRequestedEvent" => TimelineAction::Added(fact(Field::Reviewer)?),
            "ReviewRequestRemovedEvent" => TimelineAction::Removed(fact(Field::Reviewer)?),
            "IssueTypeAddedEvent" | "IssueTypeChangedEvent" => TimelineAction::Added(fact(Field::Type)?),
            "ParentIssueAddedEvent" => TimelineAction::Added(fact(Field::Parent)?),
            "SubIssueAddedEvent" => TimelineAction::Added(fact(Field::SubIssue)?),
            "BlockedByAddedEvent" => TimelineAction::Added(fact(Field::BlockedBy)?),
            "BlockingAddedEvent" => TimelineAction::Added(fact(Field::Blocking)?),
            "ClosedEvent" | "MergedEvent" => TimelineAction::Closed,
            "ReopenedEvent" => TimelineAction::Reopened,
            _ => return None,
        };
        Some(TimelineEvent {
            action,
            by: account(self.actor.clone()),
            at: self.created_at?,
        })
    }
}

fn entries<T>(connection: &Option<Sighted<T>>) -> impl Iterator<Item = &T> {
    connection
        .iter()
        .flat_map(|connection| &connection.nodes)
        .flatten()
}

fn login(actor: &Actor) -> Option<String> {
    account(Some(actor.clone())).map(|account| account.login)
}
