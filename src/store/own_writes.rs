//! The writes that Braid makes on its own account: reactions and the status comment.
//!
//! Callers say how things should be, and that replaces whatever has not been sent yet.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Proposal, Result, Tx};
use crate::context::marker::Marker;
use crate::model::choices::Reaction;
use crate::model::ids::{Digest, ItemNumber, NodeId};
use crate::model::write::{Receipt, Write, WriteState};
use crate::telemetry::TraceParent;

impl Tx<'_> {
    pub(super) fn want_reaction(
        &self,
        item: ItemNumber,
        node: &NodeId,
        reaction: Reaction,
        present: bool,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let wanted = reaction.fingerprint(node, present);
        let opposite = reaction.fingerprint(node, !present);
        // A reaction that was never sent needs no undoing.
        self.run(
            "DELETE FROM write_intents WHERE item = ? AND class = 'reaction' AND fingerprint = ? AND attempts = 0",
            params![item, Coded(opposite)],
        )?;
        let history = self.rows(
            "SELECT fingerprint, state FROM write_intents WHERE item = ? AND class = 'reaction' AND fingerprint IN (?, ?)
             ORDER BY id",
            params![item, Coded(wanted), Coded(opposite)],
            |row| Ok((coded::<Digest>(row, 0)?, coded::<WriteState>(row, 1)?)),
        )?;
        let is_as_wanted = match history.iter().rfind(|(_, state)| state.is_live()) {
            Some((latest, _)) => *latest == wanted,
            None => !present,
        };
        if is_as_wanted {
            return Ok(());
        }
        let write = Write::React {
            node: node.clone(),
            reaction,
            present,
        };
        self.insert_intent(
            None,
            &Proposal {
                trace: trace.cloned(),
                ..Proposal::own(item, write, wanted)
            },
            &[],
        )
        .map(drop)
    }

    pub(super) fn replace_status(&self, item: ItemNumber, write: &Write, marker: &Marker) -> Result<()> {
        let unsent = "SELECT id FROM write_intents WHERE item = ? AND class = 'status' AND state = 'pending'";
        for id in self.values(unsent, [item])? {
            self.settle(id, WriteState::Superseded, None)?;
        }
        let proposal = Proposal::own(item, write.clone(), Digest::default());
        self.insert_intent(
            None,
            &Proposal {
                operation: Some(marker.operation.clone()),
                ..proposal
            },
            &[],
        )
        .map(drop)
    }
}

impl Proposal {
    fn own(item: ItemNumber, write: Write, fingerprint: Digest) -> Self {
        let receipt = Receipt::default();
        Self {
            item,
            write,
            receipt,
            operation: None,
            request_id: None,
            fingerprint,
            verified_at: None,
            trace: None,
        }
    }
}
