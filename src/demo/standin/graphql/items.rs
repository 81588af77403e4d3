//! The fields of Issues, pull requests, comments and threads.

use super::objects::{Node, account, named, upper};
use super::values::{Field, NULL, Value, View, record};
use crate::demo::standin::model::*;
use crate::demo::standin::state::id_of;
use crate::model::ids::{CommentId, ItemNumber};

impl<'a> View<'a> {
    /// What Issues and pull requests have in common.
    pub fn item(&self, item: &'a Item, field: Field<'a>) -> Option<Value<'a>> {
        Some(match field.name() {
            "id" => item.node_id().into(),
            "fullDatabaseId" => item.id().to_string().into(),
            "number" => item.number.0.into(),
            "url" => self.state.item_url(item).into(),
            "title" => (&item.title).into(),
            "body" => (&item.body).into(),
            "createdAt" => item.created_at.into(),
            "updatedAt" => item.updated_at.into(),
            "state" => upper(item.state),
            "closed" => (!item.is_open()).into(),
            "closedAt" => item.closed_at.into(),
            "locked" => item.locked.into(),
            "repository" => Node::Repository(self.state).into(),
            "assignees" => field.connection(
                item.assignees
                    .iter()
                    .filter(|it| !it.ends_with("[bot]"))
                    .map(|it| account(it)),
            ),
            "labels" => field.connection(item.labels.iter().map(|name| named("Label", name))),
            "milestone" => item
                .milestone
                .as_ref()
                .map(|title| record("Milestone", [("title", title.into())]))
                .into(),
            "comments" => self.comments(item, &item.comments, field),
            "timelineItems" => self.timeline(item, field),
            "projectItems" => field.connection(item.projects.keys().map(|title| {
                let granted = if self.state.settings.projects_readable {
                    "organization_projects"
                } else {
                    "nothing"
                };
                self.guarded(granted, Node::ProjectItem(item, title).into())
            })),
            _ => return self.authorship(&item.author, &item.edits, &item.reactions, field),
        })
    }

    pub fn issue(&self, item: &'a Item, field: Field<'a>) -> Option<Value<'a>> {
        let one =
            |number: Option<ItemNumber>| number.and_then(|it| self.state.item(it)).map(Node::item).into();
        Some(match field.name() {
            "stateReason" => item.state_reason.as_ref().map(upper).into(),
            "issueType" => item
                .issue_type
                .as_ref()
                .map(|name| named("IssueType", name))
                .into(),
            "parent" => one(item.parent),
            "duplicateOf" => one(item.duplicate_of),
            "subIssues" => self.items(&item.sub_issues, field),
            "blockedBy" => self.items(&item.blocked_by, field),
            "blocking" => self.items(&item.blocking, field),
            "linkedBranches" => {
                let branches = item
                    .branches
                    .iter()
                    .filter(|name| self.state.branches.contains_key(*name));
                field.connection(branches.map(|name| record("LinkedBranch", [("ref", self.branch(name))])))
            }
            "closedByPullRequestsReferences" => {
                let wanted = item.linked_prs.iter().filter(|pr| {
                    self.state
                        .item(**pr)
                        .zip(self.state.pull(**pr))
                        .is_some_and(|(pr, pull)| {
                            (pr.is_open() || pull.merged_by.is_some() || field.flag("includeClosedPrs"))
                                && (pull.manual_links.contains(&item.number) || !field.flag("userLinkedOnly"))
                        })
                });
                self.items(wanted, field)
            }
            _ => return None,
        })
    }

    pub fn pull(&self, item: &'a Item, pull: &'a Pull, field: Field<'a>) -> Option<Value<'a>> {
        let viewer = &self.caller.login;
        Some(match field.name() {
            "isDraft" => pull.draft.into(),
            "merged" => pull.merged_by.is_some().into(),
            "mergedBy" => pull.merged_by.as_deref().map(account).into(),
            "mergeCommit" => pull.merge_sha.as_deref().map(Node::Commit).into(),
            "mergeable" => match self.state.is_mergeable(pull) {
                _ if !item.is_open() => "UNKNOWN".into(),
                Some(true) => "MERGEABLE".into(),
                Some(false) => "CONFLICTING".into(),
                None => {
                    self.merges_to_try.borrow_mut().push(item.number);
                    "UNKNOWN".into()
                }
            },
            "baseRef" => self.branch(&pull.base),
            "baseRefName" => (&pull.base).into(),
            "baseRefOid" => (&pull.base_sha).into(),
            "headRefName" => (&pull.head).into(),
            "headRefOid" => (&pull.head_sha).into(),
            "isCrossRepository" => pull.fork.is_some().into(),
            "headRepository" => match &pull.fork {
                None => Node::Repository(self.state).into(),
                Some(Fork { deleted: true, .. }) => NULL,
                Some(_) if self.state.settings.forks_private && !self.caller.is_personal() => {
                    Value::Error("FORBIDDEN", "Resource not accessible by integration".into())
                }
                Some(Fork { owner, .. }) => record(
                    "Repository",
                    [
                        ("databaseId", id_of(owner).into()),
                        ("nameWithOwner", format!("{owner}/{}", self.state.name()).into()),
                    ],
                ),
            },
            "closingIssuesReferences" if field.flag("userLinkedOnly") => {
                self.items(&pull.manual_links, field)
            }
            "closingIssuesReferences" => self.items(&pull.links(), field),
            "reviews" => field.page(
                &pull.reviews,
                |review| review.comment.number(),
                |review| {
                    let shown = review.comment.is_listed_for(viewer)
                        && field.admits("states", &review.verdict.to_string());
                    shown.then(|| Node::Comment(item, &review.comment).into())
                },
            ),
            "reviewThreads" => field.page(
                &pull.threads,
                |thread| thread.id,
                |thread| {
                    thread.comments[0]
                        .is_listed_for(viewer)
                        .then(|| Node::Thread(item, thread).into())
                },
            ),
            "reviewRequests" => field.connection(
                pull.reviewers
                    .iter()
                    .map(|login| record("ReviewRequest", [("requestedReviewer", self.reviewer(login))])),
            ),
            "commits" => field.connection(
                pull.commits
                    .iter()
                    .map(|it| record("PullRequestCommit", [("commit", Node::Commit(&it.sha).into())])),
            ),
            "statusCheckRollup" => self.rollup(&pull.head_sha),
            _ => return None,
        })
    }

    pub fn comment(&self, item: &'a Item, comment: &'a Comment, field: Field<'a>) -> Option<Value<'a>> {
        Some(match field.name() {
            "id" => comment.node_id().into(),
            "fullDatabaseId" => comment.number().to_string().into(),
            "url" => self.state.comment_url(item, comment).into(),
            "body" => (&comment.body).into(),
            "createdAt" => comment.created_at.into(),
            "updatedAt" => comment.updated_at.into(),
            "publishedAt" | "submittedAt" => comment.published_at.into(),
            "isMinimized" => comment.hidden.is_some().into(),
            "createdViaEmail" => comment.via_email.into(),
            "minimizedReason" => comment.hidden.as_ref().into(),
            "diffHunk" => (&self.state.thread_of(comment.id)?.anchor.hunk).into(),
            "originalCommit" => Node::Commit(&self.state.thread_of(comment.id)?.anchor.commit).into(),
            "issue" => Node::Issue(item).into(),
            "pullRequest" => Node::item(item).into(),
            "pullRequestReview" => self
                .state
                .comment(comment.review?)
                .map(|it| Node::Comment(item, it))
                .into(),
            "state" if matches!(comment.id, CommentId::Review(_)) => upper(
                item.pull
                    .as_ref()?
                    .reviews
                    .iter()
                    .find(|it| it.comment.id == comment.id)?
                    .verdict,
            ),
            "state" => if comment.published_at.is_some() {
                "SUBMITTED"
            } else {
                "PENDING"
            }
            .into(),
            _ => return self.authorship(&comment.author, &comment.edits, &comment.reactions, field),
        })
    }

    pub fn thread(&self, item: &'a Item, thread: &'a Thread, field: Field<'a>) -> Option<Value<'a>> {
        Some(match field.name() {
            "id" => node_id("PRRT", thread.id).into(),
            "path" => (&thread.path).into(),
            "line" => thread
                .anchor
                .moved_by
                .and_then(|by| thread.line.checked_add_signed(by))
                .into(),
            "originalLine" => thread.line.into(),
            "originalStartLine" => thread.anchor.start_line.into(),
            "isOutdated" => thread.anchor.moved_by.is_none().into(),

            "startDiffSide" if thread.anchor.start_line.is_none() => NULL,
            "diffSide" | "startDiffSide" => upper(thread.anchor.side),
            "subjectType" => "LINE".into(),
            "isResolved" => thread.resolved_by.is_some().into(),
            "resolvedBy" => match thread.resolved_by.as_deref() {
                // The field's type is `User`, so a bot shows as one, under its full login.
                Some(bot) if bot.ends_with("[bot]") => record("User", [("login", bot.into())]),
                person => person.map(account).into(),
            },
            "comments" => self.comments(item, &thread.comments, field),
            "pullRequest" => Node::item(item).into(),
            _ => return None,
        })
    }

    fn authorship(
        &self,
        author: &'a str,
        edits: &'a [Edit],
        reactions: &'a [Reaction],
        field: Field<'a>,
    ) -> Option<Value<'a>> {
        Some(match field.name() {
            "author" => account(author),
            "authorAssociation" => self.state.association(author).into(),
            "editor" => edits.last().map(|edit| account(&edit.by)).into(),
            "lastEditedAt" => edits.last().map(|edit| edit.at).into(),
            "userContentEdits" => field.connection(edits.iter().rev().map(|edit| {
                record(
                    "UserContentEdit",
                    [("editedAt", edit.at.into()), ("editor", account(&edit.by))],
                )
            })),
            "reactions" => field.connection(reactions.iter().map(|reaction| {
                let content = REACTIONS
                    .iter()
                    .find(|(name, ..)| *name == reaction.content)
                    .map(|it| it.1);
                let user = record("User", [("login", (&reaction.by).into())]);
                record("Reaction", [("content", content.into()), ("user", user)])
            })),
            _ => return None,
        })
    }

    fn comments(&self, item: &'a Item, all: &'a [Comment], field: Field<'a>) -> Value<'a> {
        field.page(all, Comment::number, |comment| {
            comment
                .is_listed_for(&self.caller.login)
                .then(|| Node::Comment(item, comment).into())
        })
    }

    fn items<'n>(&self, numbers: impl IntoIterator<Item = &'n ItemNumber>, field: Field<'a>) -> Value<'a> {
        field.connection(
            numbers
                .into_iter()
                .filter_map(|number| self.state.item(*number))
                .map(Node::item),
        )
    }

    fn timeline(&self, item: &'a Item, field: Field<'a>) -> Value<'a> {
        let events = item.events.iter().filter_map(|event| {
            let kind = format!("{}Event", <&str>::from(&event.action));
            let words = kind
                .chars()
                .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c]));
            let constant = words.skip(1).collect::<String>().to_uppercase();
            field
                .admits("itemTypes", &constant)
                .then_some((event.id, Node::Event(event, kind)))
        });
        let mut entries: Vec<_> = events.collect();
        if field.admits("itemTypes", "ISSUE_COMMENT") {
            entries.extend(
                item.comments
                    .iter()
                    .map(|comment| (comment.number(), Node::Comment(item, comment))),
            );
            entries.sort_by_key(|(id, _)| *id);
        }
        field.page(&entries, |(id, _)| *id, |(_, node)| Some(node.clone().into()))
    }
}
