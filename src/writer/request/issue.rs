//! `issue create`.

use serde::{Deserialize, Serialize};

use super::{BadRequest, Byline, Target};
use crate::context::marker::Marker;
use crate::model::ids::ItemNumber;
use crate::model::write::{NewIssue, Write};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CreateIssue {
    pub title: String,
    pub body: String,
    /// The request's item is its parent.
    pub is_sub_issue: bool,
    pub blocked_by: Vec<ItemNumber>,
    pub labels: Vec<String>,
}

impl CreateIssue {
    pub(super) fn resolve(
        self,
        target: &Target,
        byline: &Byline,
        marker: &Marker,
    ) -> Result<Write, BadRequest> {
        if byline.is_agent {
            target.expect_no_new_attachment(&self.body)?;
        }
        Ok(Write::CreateIssue(NewIssue {
            title: self.title,
            body: byline.sign(marker, &self.body)?,
            parent: self.is_sub_issue.then_some(target.snapshot.item.number),
            blocked_by: self.blocked_by,
            labels: self.labels,
        }))
    }
}
