//! What Braid and its agents have posted, as people see it on GitHub.

use braid::context::marker::{Marker, Purpose};
use braid::demo::standin::Comment;
use braid::model::ids::{CommentId, ItemNumber};

use super::World;

impl World {
    /// Waits until the item's status comment holds `words`, and returns its text.
    pub async fn until_notice(&self, item: ItemNumber, words: &str) -> String {
        self.until_github(&format!("a status comment with {words:?}"), |state| {
            let mut comments = state.item(item)?.comments.iter();
            comments
                .find(|c| purpose(c) == Some(Purpose::Status) && c.body.contains(words))
                .map(|c| c.body.clone())
        })
        .await
    }

    /// Waits until the item's status comment has been removed.
    pub async fn until_no_notice(&self, item: ItemNumber) {
        self.until_github("the status comment to go", |state| {
            let mut comments = state.item(item)?.comments.iter();
            comments
                .all(|comment| purpose(comment) != Some(Purpose::Status))
                .then_some(())
        })
        .await
    }

    /// What agents have said in the item's conversation, without the attributions.
    pub fn replies(&self, item: ItemNumber) -> Vec<String> {
        self.signed(item, Purpose::Write)
    }

    pub fn notices(&self, item: ItemNumber) -> Vec<String> {
        self.signed(item, Purpose::Status)
    }

    /// In alphabetical order, as REST spells them.
    pub fn reactions(&self, comment: CommentId) -> Vec<String> {
        let mut all: Vec<_> = self
            .github
            .comment(comment)
            .unwrap()
            .reactions
            .into_iter()
            .map(|r| r.content)
            .collect();
        all.sort();
        all
    }

    fn signed(&self, item: ItemNumber, wanted: Purpose) -> Vec<String> {
        let comments = self
            .github
            .comments(item)
            .into_iter()
            .filter(|comment| purpose(comment) == Some(wanted));
        comments
            .map(|comment| comment.body.split_once("\n\n").unwrap().1.to_owned())
            .collect()
    }
}

fn purpose(comment: &Comment) -> Option<Purpose> {
    Marker::find(&comment.body).map(|marker| marker.purpose)
}
