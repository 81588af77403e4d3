//! Recognises what another Braid does on the same repository.
//!
//! Two teammates may each start an instance with their own token. To each, the other's agent looks like a trusted
//! person, so without these rules the two would answer each other's comments and pushes for ever.

use super::Evidence;
use crate::config::DEFAULT_COMMITTER;
use crate::context::marker::{self, Marker, Purpose};
use crate::model::snapshot::{Comment, Pull};

/// Whether the comment is an agent's, and not one that this instance has posted.
///
/// Anyone can type a marker, and a warning must not be an outsider's to cause. So the author must be trusted, or an
/// App that someone has installed.
pub fn wrote(evidence: &Evidence, comment: &Comment) -> bool {
    let Some(marker) = Marker::find(&comment.text.body) else {
        return false;
    };
    let author = comment.text.author.as_ref();
    let is_credible = evidence.level(author).is_trusted() || author.is_some_and(|author| author.is_bot());
    let mut operations = evidence.past_writes.iter().flat_map(|write| &write.operation);
    let is_ours = operations.any(|operation| operation == marker.write_operation());
    marker.purpose == Purpose::Write && is_credible && !is_ours
}

/// Whether an agent committed a head that no worktree of this instance made.
pub fn made_head(evidence: &Evidence, pull: &Pull) -> bool {
    let Some(committer) = &pull.head_committer else {
        return false;
    };
    let mut comments = evidence.snapshot.items().flat_map(|item| item.all_comments());
    let signs_comments = comments
        .any(|comment| marker::is_signed_by(&comment.text.body, committer) && wrote(evidence, comment));
    committer == DEFAULT_COMMITTER || signs_comments
}
