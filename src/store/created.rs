//! What follows once GitHub has made an Issue for `issue create`.

use rusqlite::params;

use super::columns::Coded;
use super::{Intent, Nudge, Result, Tx};
use crate::model::ids::{Digest, ItemNumber, WriteId};
use crate::model::part::{Key, Part, source_digest};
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
        if let Some(author) = intent.author {
            self.run(
                "INSERT OR IGNORE INTO creators VALUES (?, ?)",
                [issue, author.item],
            )?;
        }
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
