//! What follows once GitHub has made an Issue for `issue create`, or a pull request for `pr ensure`.

use rusqlite::params;

use super::columns::Coded;
use super::{Intent, Nudge, Result, Tx};
use crate::events::{Change, EventKind};
use crate::group::Phase;
use crate::model::ids::{Digest, GroupId, ItemKind, ItemNumber, WriteId};
use crate::model::part::{Key, Part, source_digest};
use crate::model::snapshot::State;
use crate::model::write::{NewIssue, Receipt, Write};

impl Tx<'_> {
    /// The labels are a write of their own, so that a read knows them for the agent's even under a person's token.
    pub(super) fn issue_created(
        &self,
        intent: &Intent,
        new: &NewIssue,
        issue: ItemNumber,
        url: &str,
    ) -> Result<()> {
        self.run(
            "UPDATE write_intents SET created = ? WHERE id = ?",
            params![issue, intent.id],
        )?;
        self.note_creator(intent, issue)?;
        let texts = [(Part::Title, &new.title), (Part::Description, &new.body)];
        self.hold_in_turn(
            intent,
            texts
                .map(|(part, text)| (Key(issue, part), source_digest(text)))
                .into(),
        )?;
        // GitHub may not find a new Issue at first. The hint tells a read that it exists.
        self.want_reread(issue)?;

        if !new.labels.is_empty() {
            let labelling = Write::Edit {
                title: None,
                body: None,
                add_labels: new.labels.clone(),
                remove_labels: Vec::new(),
                base: None,
                add_reviewers: Vec::new(),
            };
            self.follow_up(intent.id, issue, &labelling, url)?;
        }
        for blocker in &new.blocked_by {
            self.follow_up(intent.id, *blocker, &Write::Block { issue }, url)?;
        }
        Ok(())
    }

    /// Activates the group of the pull request that `pr ensure` opened or found.
    pub(super) fn pull_opened(
        &self,
        intent: &Intent,
        pull: ItemNumber,
        url: &str,
        base: &str,
        head: &str,
    ) -> Result<()> {
        self.note_creator(intent, pull)?;
        let mut group = self.ensure_group(GroupId::main(pull), ItemKind::Pr)?;
        // A mention may have activated it while the write was unconfirmed, and it still has to be told its task.
        let is_new = !self.any(
            "SELECT 1 FROM items WHERE item = ? AND origin = ?",
            [pull, intent.item],
        )?;
        self.run(
            "UPDATE items SET origin = ?, base = ?, branch = ?, url = ? WHERE item = ?",
            params![intent.item, base, head, url, pull],
        )?;
        if is_new || group.phase != Phase::Active {
            group.see_item(State::Open);
            let is_backport = self.any(
                "SELECT 1 FROM items WHERE item = ? AND kind = ?",
                params![intent.item, Coded(ItemKind::Pr)],
            )?;
            let task = if is_backport { "backport" } else { "implement" };
            let change = Change::new(
                EventKind::Assign,
                format!("#{pull} opened to {task} #{}", intent.item),
            );
            group.choose(group.profile.clone().or(self.inherited_profile(pull)?));
            self.deliver(&mut group, &change, false, intent.trace.as_ref())?;
        }
        self.save_group(&mut group)?;
        self.stop_with_its_plan(intent.item)
    }

    /// An agent may go on changing what it has created.
    fn note_creator(&self, intent: &Intent, created: ItemNumber) -> Result<()> {
        if let Some(author) = intent.author {
            self.run(
                "INSERT OR IGNORE INTO creators VALUES (?, ?)",
                [created, author.item],
            )?;
        }
        Ok(())
    }

    /// Records a write by the same author and turn as an earlier one.
    fn follow_up(&self, earlier: WriteId, item: ItemNumber, write: &Write, url: &str) -> Result<()> {
        let receipt = Receipt {
            url: url.to_owned(),
            ..Receipt::default()
        };
        self.nudge(Nudge::Outbox);
        self.run(
            "INSERT INTO write_intents
                (item, verb, payload, effects, fingerprint, receipt, changed_at, guards, state, class, author, turn, trace, follows)
             SELECT ?, ?, ?, ?, ?, ?, ?, '[]', 'pending', class, author, turn, trace, id FROM write_intents WHERE id = ?",
            params![
                item,
                write.verb(),
                Coded(write),
                Coded(write.effects()),
                Coded(Digest::default()),
                Coded(receipt),
                self.now,
                earlier
            ],
        )?;
        Ok(())
    }
}
