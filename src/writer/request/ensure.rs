//! `pr ensure`: a pull request that implements an Issue, or that backports a merged one.

use serde::{Deserialize, Serialize};

use super::{BadRequest, Byline, Target, comment, edit};
use crate::model::ids::CommentId;
use crate::model::snapshot::{Item, Snapshot, State};
use crate::model::write::{HeadUse, Write};
use crate::writer::branch;
use crate::writer::link::{self, Line, Relation};

/// A field that is left at its default is not serialised, so that adding one changes no request's fingerprint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnsurePull {
    pub comment: Option<CommentId>,
    pub head: Option<String>,
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Relation::is_default")]
    pub relation: Relation,
}

/// The names that have been chosen for the new pull request.
pub struct NewPull {
    pub base: String,
    pub head: String,
    pub head_use: HeadUse,
    pub title: String,
}

impl EnsurePull {
    /// The branch that the new pull request would be opened against. `None` if the item is itself the one asked for.
    /// `usual` is `github.base`.
    pub fn base(&self, snapshot: &Snapshot, usual: Option<&str>) -> Result<Option<String>, BadRequest> {
        let item = &snapshot.item;
        let number = item.number;
        let refuse = |why: String| Err(BadRequest(why));
        let Some(default_branch) = &snapshot.repository.default_branch else {
            return refuse("the repository has no commits: push a first one, then ask again".into());
        };
        match (&item.pull, self.base.as_deref(), item.state) {
            (None, asked, State::Open) => {
                Ok(Some(asked.or(usual).unwrap_or(&default_branch.name).to_owned()))
            }
            (None, ..) => refuse(format!("#{number} is closed: reopen it first")),
            (Some(pull), Some(asked), State::Merged) if asked != pull.base => Ok(Some(asked.to_owned())),
            (Some(pull), Some(asked), _) if asked != pull.base => refuse(format!(
                "#{number} is not merged, so it cannot be backported: move it with `braid gh pr edit --base`, or give \
                 its Issue's number to open a second pull request"
            )),
            (Some(_), ..) => Ok(None),
        }
    }

    /// The branch to open it from when none is named. `existing` holds the branches that start as Braid's do.
    pub fn default_head(
        &self,
        snapshot: &Snapshot,
        base: &str,
        earlier_pulls: usize,
        existing: &[String],
    ) -> (String, HeadUse) {
        let item = &snapshot.item;
        let number = item.number;
        let is_usual_base = snapshot.repository.base().is_some_and(|usual| usual.name == base);
        let name = match (&item.pull, item.branches.as_slice()) {
            (Some(_), _) => branch::name_for_base(&format!("backport-{number}"), base, existing),
            _ if !is_usual_base => branch::name_for_base(&format!("issue-{number}"), base, existing),
            (None, [sole]) if sole.name != base && self.relation == Relation::Closes => {
                return (sole.name.clone(), HeadUse::Commit);
            }
            _ => branch::default_name(number, earlier_pulls, existing),
        };
        (name, HeadUse::Create)
    }

    pub fn expect_fit_head(&self, item: &Item, head: &str) -> Result<(), BadRequest> {
        let is_development = item.branches.iter().any(|branch| branch.name == head);
        if is_development && self.relation == Relation::PartOf {
            return Err(BadRequest(format!(
                "`{head}` is the Issue's Development branch, so GitHub would close the Issue with it: give --part-of \
                 another --head"
            )));
        }
        Ok(())
    }

    pub(super) fn resolve(self, target: &Target, byline: &Byline, new: NewPull) -> Result<Write, BadRequest> {
        let Snapshot { item, linked, .. } = target.snapshot;
        let request = self.comment.map(|id| comment(item, id)).transpose()?;
        let asked = request
            .map(|comment| format!(", as requested in {}", comment.url))
            .unwrap_or_default();
        let (verb, issues, relation) = match (&item.pull, self.relation) {
            (Some(_), _) => (
                "Backports",
                linked.iter().map(|issue| issue.number).collect(),
                Relation::PartOf,
            ),
            (None, Relation::PartOf) => ("Implements part of", vec![item.number], Relation::PartOf),
            (None, Relation::Closes) => ("Implements", vec![item.number], Relation::Closes),
        };
        let mut body = format!(
            "{verb} #{}{asked}. Opened by Braid's {}.",
            item.number, byline.role
        );
        if let Some(text) = self.body.filter(|text| !text.trim().is_empty()) {
            if byline.is_agent {
                target.expect_no_new_attachment(&text)?;
            }
            body = format!("{body}\n\n{text}");
        }
        for issue in issues {
            body = link::add(&body, Line { relation, issue });
        }
        Ok(Write::EnsurePull {
            issue: item.node.clone(),
            base: new.base,
            head: new.head,
            head_use: new.head_use,
            title: new.title,
            body: edit::finish(body)?,
        })
    }
}
