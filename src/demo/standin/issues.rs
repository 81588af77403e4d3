//! Changes to items and comments, whoever makes them: what each dates, records and announces.
//!
//! Rights are not checked here. The API and the demo page check them, and a test's story needs none.

use serde_json::{Value, json};

use super::model::{Comment, Edit, Event, Gone, Item, REACTIONS, Reaction, TimelineAction};
use super::state::{Answer, Refusal, State};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::{Role, State as ItemState};

const MAX_BODY_CHARS: usize = 65_536;
const MAX_COMMENTS: usize = 2500;

/// What can be reacted to.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Item(ItemNumber),
    Comment(CommentId),
}

impl State {
    pub(crate) fn open_issue(&mut self, by: &str, title: &str, body: &str) -> Answer<ItemNumber> {
        let number = self.insert_item(by, title, body)?;
        self.announce_item(by, number, "opened", json!({}));
        Ok(number)
    }

    pub(crate) fn add_comment(&mut self, by: &str, number: ItemNumber, body: &str) -> Answer<CommentId> {
        let item = self.found(number)?;
        // Only collaborators may comment, and an App is none, whatever its permissions.
        if item.locked && (by.ends_with("[bot]") || self.role(by) < Role::Write) {
            return Err(Refusal::new(
                403,
                "Unable to create comment because issue is locked.",
            ));
        }
        if item.comments.len() >= MAX_COMMENTS {
            return Err(Refusal::new(
                403,
                "Commenting is disabled on issues with more than 2500 comments",
            ));
        }
        let comment = self.new_comment(by, number, CommentId::Conversation, filled(body)?)?;
        let id = comment.id;
        self.touch(number)?.comments.push(comment);
        self.announce_comment(by, id, "created", json!({}));
        Ok(id)
    }

    /// The item's `updated_at` stays as it was.
    pub(crate) fn edit_comment(&mut self, by: &str, id: CommentId, body: &str) -> Answer {
        let (at, body) = (self.now(), bounded(filled(body)?)?);
        let comment = self.comment_mut(id)?;
        if comment.body != body {
            let from = std::mem::replace(&mut comment.body, body.into());
            comment.updated_at = at;
            comment.edits.push(Edit { by: by.into(), at });
            self.announce_comment(
                by,
                id,
                "edited",
                json!({ "changes": { "body": { "from": from } } }),
            );
        }
        Ok(())
    }

    pub(crate) fn delete_comment(&mut self, by: &str, id: CommentId) -> Answer {
        let (item, comment) = self.locate(id)?;
        if matches!(id, CommentId::Review(_)) && comment.published_at.is_some() {
            return Err(Refusal::invalid(
                "Can not delete a non-pending pull request review",
            ));
        }
        let number = item.number;
        self.announce_comment(by, id, "deleted", json!({}));
        let item = self.touch(number)?;
        item.comments.retain(|comment| comment.id != id);
        if let Some(pull) = &mut item.pull {
            pull.reviews.retain(|review| review.comment.id != id);
            pull.threads.retain_mut(|thread| {
                thread
                    .comments
                    .retain(|comment| comment.id != id && comment.review != Some(id));
                !thread.comments.is_empty()
            });
        }
        Ok(())
    }

    /// It sends no webhook and moves no timestamp.
    pub(crate) fn set_hidden(&mut self, id: CommentId, reason: Option<&str>) -> Answer {
        self.comment_mut(id)?.hidden = reason.map(|reason| reason.to_lowercase().replace('_', "-"));
        Ok(())
    }

    /// Returns the reaction, and whether it is new.
    pub(super) fn react(&mut self, by: &str, subject: Subject, content: &str) -> Answer<(Reaction, bool)> {
        if !REACTIONS.iter().any(|(name, ..)| *name == content) {
            return Err(Refusal::invalid(format!("{content} is not a reaction")));
        }
        let item = match subject {
            Subject::Item(number) => self.found(number)?,
            Subject::Comment(id) => self.locate(id)?.0,
        };
        if item.locked {
            return Err(Refusal::new(403, "Issue is locked."));
        }
        let reaction = Reaction {
            id: self.next_id(),
            by: by.into(),
            content: content.into(),
        };
        let reactions = self.reactions_mut(subject)?;
        if let Some(existing) = reactions.iter().find(|it| it.by == by && it.content == content) {
            return Ok((existing.clone(), false));
        }
        reactions.push(reaction.clone());
        Ok((reaction, true))
    }

    pub(super) fn reactions_mut(&mut self, subject: Subject) -> Answer<&mut Vec<Reaction>> {
        Ok(match subject {
            Subject::Item(number) => &mut self.item_mut(number)?.reactions,
            Subject::Comment(id) => &mut self.comment_mut(id)?.reactions,
        })
    }

    pub(crate) fn edit_description(&mut self, by: &str, number: ItemNumber, body: &str) -> Answer {
        if self.found(number)?.body == bounded(body)? {
            return Ok(());
        }
        let item = self.touch(number)?;
        let from = std::mem::replace(&mut item.body, body.into());
        item.edits.push(Edit {
            by: by.into(),
            at: item.updated_at,
        });
        self.link_by_keywords(number)?;
        self.announce_item(
            by,
            number,
            "edited",
            json!({ "changes": { "body": { "from": from } } }),
        );
        Ok(())
    }

    pub(super) fn rename(&mut self, by: &str, number: ItemNumber, title: &str) -> Answer {
        let from = std::mem::replace(&mut self.item_mut(number)?.title, titled(title)?.into());
        if from == title {
            return Ok(());
        }
        let extra = json!({ "changes": { "title": { "from": from } } });
        self.happen(
            by,
            number,
            TimelineAction::RenamedTitle {
                from,
                to: title.into(),
            },
            "edited",
            extra,
        )
    }

    pub(super) fn set_label(&mut self, by: &str, number: ItemNumber, name: &str, on: bool) -> Answer {
        let Some(name) = toggle(&mut self.item_mut(number)?.labels, name, on) else {
            return Ok(());
        };
        toggle(&mut self.settings.labels, &name, true);
        let extra = json!({ "label": self.label_json(&name) });
        match on {
            true => self.happen(by, number, TimelineAction::Labeled(name), "labeled", extra),
            false => self.happen(by, number, TimelineAction::Unlabeled(name), "unlabeled", extra),
        }
    }

    pub(super) fn set_assignee(&mut self, by: &str, number: ItemNumber, login: &str, on: bool) -> Answer {
        let Some(login) = toggle(&mut self.item_mut(number)?.assignees, login, on) else {
            return Ok(());
        };
        let extra = json!({ "assignee": self.user_json(&login) });
        match on {
            true => self.happen(by, number, TimelineAction::Assigned(login), "assigned", extra),
            false => self.happen(by, number, TimelineAction::Unassigned(login), "unassigned", extra),
        }
    }

    pub(super) fn set_milestone(&mut self, by: &str, number: ItemNumber, title: Option<&str>) -> Answer {
        if let Some(old) = self.item_mut(number)?.milestone.take() {
            let extra = json!({ "milestone": { "title": old } });
            self.happen(
                by,
                number,
                TimelineAction::Demilestoned(old),
                "demilestoned",
                extra,
            )?;
        }
        let Some(title) = title else { return Ok(()) };
        self.item_mut(number)?.milestone = Some(title.into());
        let extra = json!({ "milestone": { "title": title } });
        self.happen(
            by,
            number,
            TimelineAction::Milestoned(title.into()),
            "milestoned",
            extra,
        )
    }

    pub(super) fn set_type(&mut self, by: &str, number: ItemNumber, name: Option<&str>) -> Answer {
        let old = std::mem::replace(&mut self.item_mut(number)?.issue_type, name.map(Into::into));
        let extra = json!({ "type": { "name": name.or(old.as_deref()) } });
        match (old, name) {
            (None, Some(new)) => self.happen(
                by,
                number,
                TimelineAction::IssueTypeAdded(new.into()),
                "typed",
                extra,
            ),
            (Some(_), Some(new)) => self.happen(
                by,
                number,
                TimelineAction::IssueTypeChanged(new.into()),
                "typed",
                extra,
            ),
            (Some(old), None) => self.happen(
                by,
                number,
                TimelineAction::IssueTypeRemoved(old),
                "untyped",
                extra,
            ),
            (None, None) => Ok(()),
        }
    }

    pub(super) fn set_sub_issue(
        &mut self,
        by: &str,
        parent: ItemNumber,
        child: ItemNumber,
        on: bool,
    ) -> Answer {
        self.item_mut(child)?.parent = on.then_some(parent);
        let children = &mut self.item_mut(parent)?.sub_issues;
        let (above, below, verb) = if on {
            children.insert(child);
            (
                TimelineAction::SubIssueAdded(child),
                TimelineAction::ParentIssueAdded(parent),
                "added",
            )
        } else {
            children.remove(&child);
            (
                TimelineAction::SubIssueRemoved(child),
                TimelineAction::ParentIssueRemoved(parent),
                "removed",
            )
        };
        self.record(by, parent, above)?;
        self.record(by, child, below)?;
        for side in ["sub_issue", "parent_issue"] {
            let pair = [("parent_issue", parent), ("sub_issue", child)];
            self.announce_pair(by, "sub_issues", &format!("{side}_{verb}"), pair);
        }
        Ok(())
    }

    pub(super) fn set_blocker(
        &mut self,
        by: &str,
        blocked: ItemNumber,
        blocker: ItemNumber,
        on: bool,
    ) -> Answer {
        let (behind, ahead, verb) = if on {
            self.item_mut(blocked)?.blocked_by.insert(blocker);
            self.item_mut(blocker)?.blocking.insert(blocked);
            (
                TimelineAction::BlockedByAdded(blocker),
                TimelineAction::BlockingAdded(blocked),
                "added",
            )
        } else {
            self.item_mut(blocked)?.blocked_by.remove(&blocker);
            self.item_mut(blocker)?.blocking.remove(&blocked);
            (
                TimelineAction::BlockedByRemoved(blocker),
                TimelineAction::BlockingRemoved(blocked),
                "removed",
            )
        };
        self.record(by, blocked, behind)?;
        self.record(by, blocker, ahead)?;
        for side in ["blocked_by", "blocking"] {
            let pair = [("blocked_issue", blocked), ("blocking_issue", blocker)];
            self.announce_pair(by, "issue_dependencies", &format!("{side}_{verb}"), pair);
        }
        Ok(())
    }

    pub(crate) fn close(&mut self, by: &str, number: ItemNumber, reason: &str) -> Answer {
        let now = self.now();
        let item = self.item_mut(number)?;
        item.state_reason = item.pull.is_none().then(|| reason.into());
        if !item.is_open() {
            return Ok(());
        }
        (item.state, item.closed_at) = (ItemState::Closed, Some(now));
        self.happen(by, number, TimelineAction::Closed, "closed", json!({}))
    }

    pub(crate) fn reopen(&mut self, by: &str, number: ItemNumber) -> Answer {
        let item = self.item_mut(number)?;
        match item.state {
            ItemState::Open => return Ok(()),
            ItemState::Merged => return Err(Refusal::invalid("state cannot be changed after a merge")),
            ItemState::Closed => {}
        }
        (item.state, item.closed_at, item.duplicate_of) = (ItemState::Open, None, None);
        item.state_reason = item.pull.is_none().then(|| "reopened".into());
        self.happen(by, number, TimelineAction::Reopened, "reopened", json!({}))?;
        self.follow_heads(by)
    }

    pub(super) fn set_locked(&mut self, by: &str, number: ItemNumber, locked: bool) -> Answer {
        self.item_mut(number)?.locked = locked;
        let (action, webhook_action) = if locked {
            (TimelineAction::Locked, "locked")
        } else {
            (TimelineAction::Unlocked, "unlocked")
        };
        self.happen(by, number, action, webhook_action, json!({}))
    }

    pub(super) fn remove_issue(&mut self, by: &str, number: ItemNumber, gone: Gone) -> Answer {
        let moved = json!({ "changes": {
            "new_issue": { "id": self.next_id(), "number": 1 },
            "new_repository": { "full_name": format!("{}/elsewhere", self.owner()) },
        } });
        match gone {
            Gone::Deleted => self.announce_item(by, number, "deleted", json!({})),
            Gone::Transferred => self.announce_item(by, number, "transferred", moved),
        }
        self.item_mut(number)?.gone = Some(gone);
        Ok(())
    }

    pub(super) fn insert_item(&mut self, by: &str, title: &str, body: &str) -> Answer<ItemNumber> {
        let number = ItemNumber(self.items.last_key_value().map_or(1, |(last, _)| last.0 + 1));
        let item = Item {
            database_id: self.item_id(number),
            number,
            title: titled(title)?.into(),
            body: bounded(body)?.into(),
            author: by.into(),
            created_at: self.now(),
            updated_at: self.now(),
            listed_from: Some(self.listed_from()),
            found_from: Some(std::time::Instant::now() + self.settings.item_lag),
            ..Item::default()
        };
        self.items.insert(number, item);
        Ok(number)
    }

    pub(super) fn new_comment(
        &mut self,
        by: &str,
        number: ItemNumber,
        kind: fn(u64) -> CommentId,
        body: &str,
    ) -> Answer<Comment> {
        let (body, id, now) = (bounded(body)?, self.next_id(), self.now());
        self.homes.insert(id, number);
        Ok(Comment {
            id: kind(id),
            author: by.into(),
            body: body.into(),
            created_at: now,
            updated_at: now,
            edits: Vec::new(),
            hidden: None,
            via_email: false,
            reactions: Vec::new(),
            review: None,
            published_at: Some(now),
            listed_from: self.listed_from(),
        })
    }

    /// Moves the item's `updated_at`.
    pub(super) fn touch(&mut self, number: ItemNumber) -> Answer<&mut Item> {
        let now = self.now();
        let item = self.item_mut(number)?;
        item.updated_at = item.updated_at.max(now);
        Ok(item)
    }

    pub(super) fn record(&mut self, by: &str, number: ItemNumber, action: TimelineAction) -> Answer {
        let event = Event {
            id: self.next_id(),
            by: by.into(),
            at: self.now(),
            action,
        };
        self.item_mut(number)?.events.push(event);
        Ok(())
    }

    /// A change that is on the timeline, moves `updated_at` and sends a webhook.
    pub(super) fn happen(
        &mut self,
        by: &str,
        number: ItemNumber,
        action: TimelineAction,
        webhook_action: &str,
        extra: Value,
    ) -> Answer {
        self.record(by, number, action)?;
        self.touch(number)?;
        self.announce_item(by, number, webhook_action, extra);
        Ok(())
    }
}

/// Adds or removes a name, ignoring letter case. Returns its stored spelling if that changed anything.
fn toggle(names: &mut Vec<String>, name: &str, on: bool) -> Option<String> {
    match (
        names.iter().position(|known| known.eq_ignore_ascii_case(name)),
        on,
    ) {
        (None, true) => {
            names.push(name.into());
            Some(name.into())
        }
        (Some(index), false) => Some(names.remove(index)),
        _ => None,
    }
}

pub(super) fn filled(body: &str) -> Answer<&str> {
    if body.trim().is_empty() {
        Err(Refusal::invalid("Body cannot be blank"))
    } else {
        Ok(body)
    }
}

pub(super) fn bounded(body: &str) -> Answer<&str> {
    let fits = body.chars().count() <= MAX_BODY_CHARS;
    fits.then_some(body)
        .ok_or_else(|| Refusal::invalid("Body is too long (maximum is 65536 characters)"))
}

fn titled(title: &str) -> Answer<&str> {
    match title.trim().chars().count() {
        0 => Err(Refusal::invalid("Title can't be blank")),
        257.. => Err(Refusal::invalid("Title is too long (maximum is 256 characters)")),
        _ => Ok(title),
    }
}
