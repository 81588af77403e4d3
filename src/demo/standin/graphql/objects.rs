//! The objects of the schema, and their fields. A resolver returns `None` for a field that it does not know.

use super::mutations::{Outcomes, unresolvable};
use super::values::{Field, NULL, Value, View, record};
use crate::demo::standin::model::*;
use crate::demo::standin::repositories::Repository;
use crate::demo::standin::state::{DEFAULT_BRANCH, State, id_of};
use crate::model::ids::{CommentId, ItemNumber};

#[derive(Clone)]
pub(super) enum Node<'a> {
    Query,
    Mutation(&'a Outcomes),
    /// A mutation's payload type, and the global id of the object that it shows.
    Payload(&'a str, &'a str),
    Repository(&'a Repository),
    Account(&'a str),
    Issue(&'a Item),
    Pull(&'a Item, &'a Pull),
    Comment(&'a Item, &'a Comment),
    Thread(&'a Item, &'a Thread),
    Event(&'a Event, String),
    Commit(&'a str),
    Rollup(&'a str),
    /// An item's entry in the Project of this title.
    ProjectItem(&'a Item, &'a str),
    /// A small object whose fields are all at hand.
    Record(&'a str, Vec<(&'static str, Value<'a>)>),
}

impl<'a> Node<'a> {
    pub fn item(item: &'a Item) -> Self {
        item.pull
            .as_ref()
            .map_or(Self::Issue(item), |pull| Self::Pull(item, pull))
    }

    pub fn type_name(&self) -> &str {
        match self {
            Self::Query => "Query",
            Self::Mutation(_) => "Mutation",
            Self::Repository(_) => "Repository",
            Self::Account(login) if login.ends_with("[bot]") => "Bot",
            Self::Account(_) => "User",
            Self::Issue(_) => "Issue",
            Self::Pull(..) => "PullRequest",
            Self::Comment(_, comment) => match comment.id {
                CommentId::Conversation(_) => "IssueComment",
                CommentId::Review(_) => "PullRequestReview",
                CommentId::Inline(_) => "PullRequestReviewComment",
            },
            Self::Thread(..) => "PullRequestReviewThread",
            Self::Commit(_) => "Commit",
            Self::Rollup(_) => "StatusCheckRollup",
            Self::ProjectItem(..) => "ProjectV2Item",
            Self::Event(_, kind) => kind,
            Self::Payload(kind, _) | Self::Record(kind, _) => kind,
        }
    }
}

pub(super) fn find_node<'a>(state: &'a State, text: &'a str) -> Option<Node<'a>> {
    let item = |id: u64| state.item_with_id(id);
    let comment = |id| {
        state
            .locate(id)
            .ok()
            .map(|(item, comment)| Node::Comment(item, comment))
    };
    if let Some(sha) = text.strip_prefix("SCR_") {
        return Some(Node::Rollup(sha));
    }
    match parse_node_id(text)? {
        ("R", id) => state.repositories().find(|it| it.id == id).map(Node::Repository),
        ("I" | "PR", id) => item(id).map(Node::item),
        ("IC", id) => comment(CommentId::Conversation(id)),
        ("PRR", id) => comment(CommentId::Review(id)),
        ("PRRC", id) => comment(CommentId::Inline(id)),
        ("PRRT", id) => {
            let item = state.item(*state.homes.get(&id)?)?;
            Some(Node::Thread(
                item,
                item.pull
                    .as_ref()?
                    .threads
                    .iter()
                    .find(|thread| thread.id == id)?,
            ))
        }
        (prefix, id) => {
            let (item, project) = (item(id)?, prefix.strip_prefix("PVTI")?.parse::<u64>().ok()?);
            Some(Node::ProjectItem(
                item,
                item.projects.keys().find(|title| id_of(title) == project)?,
            ))
        }
    }
}

/// A deleted account is null.
pub(super) fn account(login: &str) -> Value<'_> {
    (login != GHOST).then_some(Node::Account(login)).into()
}

pub(super) fn named<'a>(kind: &'a str, name: &str) -> Value<'a> {
    record(kind, [("name", name.into())])
}

impl<'a> View<'a> {
    pub fn resolve(&self, node: &Node<'a>, field: Field<'a>) -> Option<Value<'a>> {
        let name = field.name();
        Some(match (node, name) {
            (Node::Query, _) => return self.query(field),
            (Node::Mutation(outcomes), _) => match outcomes.get(field.response_key())? {
                Ok(id) => Node::Payload(field.type_name(), id).into(),
                Err(refusal) => refusal.clone().into(),
            },
            (Node::Payload(..), "clientMutationId") => NULL,
            (Node::Payload(_, id), _) => find_node(self.state, id).into(),
            (Node::Repository(repository), _) => return self.repository(repository, field),
            (Node::Account(login), "login") => login.trim_end_matches("[bot]").into(),
            (Node::Account(login), "databaseId") => id_of(login).into(),
            (Node::Account(login), "id") => self.state.user_json(login)["node_id"].as_str().into(),
            (Node::Issue(item), _) => return self.item(item, field).or_else(|| self.issue(item, field)),
            (Node::Pull(item, pull), _) => {
                return self.item(item, field).or_else(|| self.pull(item, pull, field));
            }
            (Node::Comment(item, comment), _) => return self.comment(item, comment, field),
            (Node::Thread(item, thread), _) => return self.thread(item, thread, field),
            (Node::Event(event, _), _) => return self.event(event, name),
            (Node::Commit(sha), "id") => format!("C_{sha}").into(),
            (Node::Commit(sha), "oid") => (*sha).into(),
            (Node::Commit(sha), "committer") => self.committer(sha),
            (Node::Commit(sha), "statusCheckRollup") => self.rollup(sha),
            (Node::Rollup(sha), "id") => format!("SCR_{sha}").into(),
            (Node::Rollup(sha), "commit") => Node::Commit(sha).into(),
            (Node::Rollup(sha), "state") => upper(State::overall(&self.state.checks(sha))),
            (Node::Rollup(sha), "contexts") => self.contexts(sha, field),
            (Node::ProjectItem(item, title), "id") => {
                node_id(&format!("PVTI{}", id_of(title)), item.id()).into()
            }
            (Node::ProjectItem(_, title), "project") => record("ProjectV2", [("title", (*title).into())]),
            (Node::ProjectItem(item, title), "fieldValues") => {
                let fields = item
                    .projects
                    .get(*title)?
                    .iter()
                    .map(|(name, value)| project_value(name, value));
                field.connection([project_value("Title", &item.title)].into_iter().chain(fields))
            }
            (Node::Record(_, fields), _) => fields.iter().find(|(known, _)| *known == name)?.1.clone(),
            _ => return None,
        })
    }

    fn query(&self, field: Field<'a>) -> Option<Value<'a>> {
        let is_visible = |node: &Node| match node {
            Node::Repository(repository) => self.state.shows(repository, self.caller),
            _ => self.state.is_visible_to(self.caller),
        };
        let node = |id| {
            find_node(self.state, id)
                .filter(is_visible)
                .map_or_else(|| unresolvable(id).into(), Value::Node)
        };
        Some(match field.name() {
            "repository" => match format!("{}/{}", field.text("owner"), field.text("name")) {
                name if self.state.is_or_was_called(&name) && self.state.is_visible_to(self.caller) => {
                    Node::Repository(self.state).into()
                }
                name => Value::Error(
                    "NOT_FOUND",
                    format!("Could not resolve to a Repository with the name '{name}'."),
                ),
            },
            "node" => node(field.text("id")),
            "nodes" => Value::List(
                field
                    .argument("ids")
                    .as_array()?
                    .iter()
                    .filter_map(|id| id.as_str())
                    .map(node)
                    .collect(),
            ),
            "search" => field.connection(
                super::search::search(self.state, field.text("query"))
                    .into_iter()
                    .map(Node::item),
            ),
            "viewer" => record(
                "User",
                [
                    ("login", (&self.caller.login).into()),
                    ("databaseId", id_of(&self.caller.login).into()),
                ],
            ),
            "rateLimit" => record(
                "RateLimit",
                [
                    ("cost", self.points.into()),
                    ("limit", self.budget.limit.into()),
                    ("used", self.budget.used.into()),
                    ("remaining", self.budget.remaining().into()),
                    ("resetAt", self.state.reset_time(&self.budget).into()),
                ],
            ),
            _ => return None,
        })
    }

    fn repository(&self, state: &'a Repository, field: Field<'a>) -> Option<Value<'a>> {
        Some(match field.name() {
            "id" => node_id("R", state.id).into(),
            "databaseId" => state.id.into(),
            "name" => state.name().into(),
            "nameWithOwner" => (&state.repository).into(),
            "url" => format!("{}/{}", self.state.origin, state.repository).into(),
            "isArchived" => state.settings.archived.into(),
            "isPrivate" => state.settings.private.into(),
            "defaultBranchRef" => self.branch(DEFAULT_BRANCH),
            "ref" => self.branch(field.text("qualifiedName").trim_start_matches("refs/heads/")),
            "issue" | "pullRequest" | "issueOrPullRequest" => {
                let (number, kind) = (field.argument("number").as_i64()?, field.type_name());
                let item = number
                    .try_into()
                    .ok()
                    .and_then(|number| state.item(ItemNumber(number)));
                let found = item.filter(|item| item.can_be_found()).map(Node::item);
                match found.filter(|node| kind == "IssueOrPullRequest" || node.type_name() == kind) {
                    Some(node @ Node::Pull(..)) => self.guarded("pull_requests", node.into()),
                    Some(node) => self.guarded("issues", node.into()),
                    None => Value::Error(
                        "NOT_FOUND",
                        format!("Could not resolve to a {kind} with the number of {number}."),
                    ),
                }
            }
            name @ ("issues" | "pullRequests") => {
                let mut items: Vec<_> = state.items().filter(|item| item.is_listed()).collect();
                items.retain(|item| {
                    item.pull.is_some() == (name == "pullRequests")
                        && field.admits("states", &item.state.to_string().to_uppercase())
// Any one of the labels is enough.
&& (field.argument("labels").is_null() || item.labels.iter().any(|label| field.admits("labels", label)))
                        && item
                            .pull
                            .as_ref()
                            .is_none_or(|pull| field.admits("headRefName", &pull.head))
                });
                let order = |key| field.argument("orderBy").get(key).and_then(|it| it.as_str());
                if order("field") == Some("UPDATED_AT") {
                    items.sort_by_key(|item| item.updated_at);
                }
                if order("direction") == Some("DESC") {
                    items.reverse();
                }
                field.connection(items.into_iter().map(Node::item))
            }
            _ => return None,
        })
    }

    fn event(&self, event: &'a Event, name: &str) -> Option<Value<'a>> {
        use TimelineAction::*;
        Some(match (name, &event.action) {
            ("id", _) => node_id("E", event.id).into(),
            ("actor", _) => account(&event.by),
            ("createdAt", _) => event.at.into(),
            ("previousTitle", RenamedTitle { from, .. }) => from.into(),
            (_, RenamedTitle { to: title, .. } | Milestoned(title) | Demilestoned(title)) => title.into(),
            (_, Labeled(label) | Unlabeled(label)) => named("Label", label),
            (_, Assigned(login) | Unassigned(login)) => account(login),
            (_, ReviewRequested(name)) => self.reviewer(name),
            (_, IssueTypeAdded(kind) | IssueTypeChanged(kind) | IssueTypeRemoved(kind)) => {
                named("IssueType", kind)
            }
            (
                _,
                SubIssueAdded(other)
                | SubIssueRemoved(other)
                | ParentIssueAdded(other)
                | ParentIssueRemoved(other),
            )
            | (
                _,
                BlockedByAdded(other)
                | BlockedByRemoved(other)
                | BlockingAdded(other)
                | BlockingRemoved(other),
            )
            | (_, Connected(other) | Disconnected(other)) => self.state.item(*other).map(Node::item).into(),
            _ => return None,
        })
    }

    /// An App needs the organisation's Members permission to see a team.
    pub fn reviewer(&self, name: &'a str) -> Value<'a> {
        if !name.contains('/') {
            return account(name);
        }
        self.guarded("members", record("Team", [("combinedSlug", name.into())]))
    }

    pub fn branch(&self, name: &str) -> Value<'a> {
        let Some(sha) = self.state.branches.get(name) else {
            return NULL;
        };
        let fields = [
            ("name", name.into()),
            ("target", Node::Commit(sha).into()),
            ("repository", Node::Repository(self.state).into()),
        ];
        self.guarded("contents", record("Ref", fields))
    }

    fn committer(&self, sha: &str) -> Value<'a> {
        let pulls = self.state.items.values().filter_map(|item| item.pull.as_ref());
        let commit = pulls
            .flat_map(|pull| &pull.commits)
            .find(|commit| commit.sha == sha);
        commit
            .map(|commit| record("GitActor", [("name", commit.committer.as_str().into())]))
            .into()
    }

    pub fn rollup(&self, sha: &'a str) -> Value<'a> {
        self.state
            .checks
            .contains_key(sha)
            .then(|| self.guarded("checks", Node::Rollup(sha).into()))
            .into()
    }

    pub fn guarded(&self, permission: &str, value: Value<'a>) -> Value<'a> {
        self.caller
            .needs(permission, false)
            .map_or_else(Into::into, |()| value)
    }

    /// The counts cover every page, and include the states that nothing is in.
    fn contexts(&self, sha: &str, field: Field<'a>) -> Value<'a> {
        use Outcome::{Cancelled, Failure, Pending, Success};
        let checks = self.state.checks(sha);
        let counts = |kind: &'a str, runs: bool, outcomes: &[Outcome]| {
            let tally = |&outcome: &Outcome| {
                let count = checks
                    .iter()
                    .filter(|it| it.job.is_some() == runs && it.outcome == outcome)
                    .count();
                let state = if runs && outcome == Pending {
                    "IN_PROGRESS".into()
                } else {
                    upper(outcome)
                };
                record(kind, [("state", state), ("count", (count as u64).into())])
            };
            Value::List(outcomes.iter().map(tally).collect())
        };
        let mut connection = field.connection(checks.iter().map(|it| self.check(it)));
        if let Value::Node(Node::Record(_, fields)) = &mut connection {
            let runs = counts(
                "CheckRunStateCount",
                true,
                &[Cancelled, Failure, Pending, Success],
            );
            let statuses = counts("StatusContextStateCount", false, &[Failure, Pending, Success]);
            fields.extend([
                ("checkRunCountsByState", runs),
                ("statusContextCountsByState", statuses),
            ]);
        }
        connection
    }

    fn check(&self, check: &Check) -> Value<'a> {
        let Some(job) = &check.job else {
            let fields = [
                ("context", (&check.name).into()),
                ("state", upper(check.outcome)),
                ("targetUrl", NULL),
            ];
            return self.guarded("statuses", record("StatusContext", fields));
        };
        if let Err(refusal) = self.state.may_read_check_runs(self.caller) {
            return refusal.into();
        }
        let done = check.outcome != Outcome::Pending;
        let run = [
            ("event", "pull_request".into()),
            ("runNumber", job.run.number.into()),
            (
                "workflow",
                record("Workflow", [("databaseId", job.run.workflow.into())]),
            ),
        ];
        let suite = [("workflowRun", self.guarded("actions", record("WorkflowRun", run)))];
        record(
            "CheckRun",
            [
                ("name", (&check.name).into()),
                ("status", if done { "COMPLETED" } else { "IN_PROGRESS" }.into()),
                ("conclusion", done.then(|| upper(check.outcome)).into()),
                ("detailsUrl", self.state.job_url(check).into()),
                ("checkSuite", record("CheckSuite", suite)),
            ],
        )
    }
}

/// An enum value, from its name in lower case.
pub(super) fn upper<'a>(name: impl ToString) -> Value<'a> {
    name.to_string().to_uppercase().into()
}

fn project_value<'a>(name: &str, value: &str) -> Value<'a> {
    let (kind, key, field) = match name {
        "Status" => (
            "ProjectV2ItemFieldSingleSelectValue",
            "name",
            "ProjectV2SingleSelectField",
        ),
        "Areas" => (
            "ProjectV2ItemFieldMultiSelectValue",
            "value",
            "ProjectV2MultiSelectField",
        ),
        _ => ("ProjectV2ItemFieldTextValue", "text", "ProjectV2Field"),
    };
    record(kind, [(key, value.into()), ("field", named(field, name))])
}
