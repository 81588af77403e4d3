//! The parts of an item that somebody wrote.

use std::borrow::Cow;

use crate::context::email;
use crate::model::part::Part;
use crate::model::snapshot::{Comment, Edit, Item, Text, Thread};

/// A part that somebody wrote.
pub struct Prose<'a> {
    pub part: Part,
    pub text: Cow<'a, Text>,
    pub comment: Option<&'a Comment>,
    pub thread: Option<&'a Thread>,
}

impl Prose<'_> {
    /// The body, without an email's history.
    pub fn own_words(&self) -> &str {
        self.comment.map_or(self.text.body.as_str(), email::own_words)
    }

    pub fn is_bots_comment(&self) -> bool {
        self.comment.is_some() && self.text.writer().is_some_and(|writer| writer.is_bot())
    }
}

pub fn prose(item: &Item) -> impl Iterator<Item = Prose<'_>> {
    let own = |part, text| Prose {
        part,
        text,
        comment: None,
        thread: None,
    };
    fn said<'a>(comment: &'a Comment, thread: Option<&'a Thread>) -> Prose<'a> {
        Prose {
            part: Part::Comment(comment.id),
            text: Cow::Borrowed(&comment.text),
            comment: Some(comment),
            thread,
        }
    }
    let pull = item.pull.iter().flat_map(move |pull| {
        let head = Text {
            body: pull.head.name.clone(),
            author: item.description.author.clone(),
            created_at: item.description.created_at,
            edit: None::<Edit>,
        };
        let reviews = pull.spoken_reviews().map(|review| said(&review.comment, None));
        let threads = pull
            .threads
            .iter()
            .flat_map(|t| t.comments.iter().map(move |c| said(c, Some(t))));
        std::iter::once(own(Part::Head, Cow::Owned(head)))
            .chain(reviews)
            .chain(threads)
    });
    [
        own(Part::Title, Cow::Borrowed(&item.title)),
        own(Part::Description, Cow::Borrowed(&item.description)),
    ]
    .into_iter()
    .chain(item.comments.iter().map(|comment| said(comment, None)))
    .chain(pull)
}
