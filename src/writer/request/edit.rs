//! `issue edit` and `pr edit`.

use serde::{Deserialize, Serialize};

use super::{BadRequest, Byline, Target, within_limit};
use crate::context::attachments::addresses;
use crate::context::visible;
use crate::model::part::{Key, Part};
use crate::model::snapshot::State;
use crate::model::write::Write;
use crate::writer::{description, link};

/// A field that is left at its default is not serialised, so that adding one changes no request's fingerprint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edit {
    pub title: Option<String>,
    pub body: Option<String>,
    /// The heading of the one section that `body` replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    pub add_labels: Vec<String>,
    pub remove_labels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add_reviewers: Vec<String>,
}

impl Edit {
    pub(super) fn resolve(self, target: &Target, byline: &Byline) -> Result<Write, BadRequest> {
        let item = &target.snapshot.item;
        if self.base.is_some() && item.state != State::Open {
            return Err(BadRequest(format!(
                "#{} is {}, so its base cannot change",
                item.number, item.state
            )));
        }
        let body = self
            .body
            .as_deref()
            .map(|text| self.description(text, target, byline));
        Ok(Write::Edit {
            body: body.transpose()?,
            title: self.title,
            add_labels: self.add_labels,
            remove_labels: self.remove_labels,
            base: self.base,
            add_reviewers: self.add_reviewers,
        })
    }

    fn description(&self, text: &str, target: &Target, byline: &Byline) -> Result<String, BadRequest> {
        let old = &target.snapshot.item.description.body;
        let new = match &self.section {
            Some(heading) => {
                expect_shown(target)?;
                description::with_section(old, heading, text)?
            }
            None if byline.is_agent => description::keep_markers(old, text),
            None => text.to_owned(),
        };
        if byline.is_agent {
            expect_none_dropped(target, &new)?;
            target.expect_no_new_attachment(&new)?;
        }
        finish(link::keep(old, new))
    }
}

/// The last checks on any description.
pub(super) fn finish(description: String) -> Result<String, BadRequest> {
    if let Some(issue) = link::closed_by_mistake(&description) {
        return Err(BadRequest(format!(
            "the text would close #{issue}, which the pull request is only part of: put no `fixes`, `closes` or \
             `resolves` before it"
        )));
    }
    within_limit(description)
}

/// Text has the trust of its last editor, so keeping the rest of a withheld description would vouch for it.
fn expect_shown(target: &Target) -> Result<(), BadRequest> {
    let number = target.snapshot.item.number;
    match target.context {
        Some(context) if context.parts.contains_key(&Key(number, Part::Description)) => Ok(()),
        Some(_) => Err(BadRequest(format!(
            "the description of #{number} is withheld: comment instead"
        ))),
        None => Err(BadRequest(format!(
            "#{number} cannot be read now, and nothing was recorded: try again"
        ))),
    }
}

/// An attachment can be reached only by its address, and an agent cannot upload one. A copy of an address that a
/// comment or a linked Issue still has may go.
fn expect_none_dropped(target: &Target, new: &str) -> Result<(), BadRequest> {
    let item = &target.snapshot.item;
    let in_sight = |text: &str| addresses(&visible::text(text), item);
    let mut dropped = in_sight(&item.description.body);
    let kept = in_sight(new);
    dropped.retain(|url| !kept.contains(url));
    let linked = target.snapshot.linked.iter().map(|issue| &issue.description);
    let comments = target
        .snapshot
        .items()
        .flat_map(|item| item.all_comments())
        .map(|comment| &comment.text);
    for elsewhere in linked.chain(comments) {
        dropped.retain(|url| !elsewhere.body.contains(url.as_str()));
    }
    if dropped.is_empty() {
        return Ok(());
    }
    Err(BadRequest(format!(
        "the text drops {} of the images and files that people attached to the description: keep their links, or \
         change only a section of your own with --section HEADING",
        dropped.len()
    )))
}
