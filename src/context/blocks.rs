//! Context as a list of blocks, and what a session already holds of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ledger::pairs;
use crate::model::attachment::Attachment;
use crate::model::ids::Digest;
use crate::model::part::Key;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    pub blocks: Vec<Block>,
    /// Every part that is shown, with the digest of its source.
    pub parts: BTreeMap<Key, Digest>,
    /// What those parts have attached, in their order.
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// The same from one read to the next, and fit to show a person: `issuecomment-1`, `#12 description`.
    pub key: String,
    /// The level of the heading that it opens with.
    pub level: usize,
    pub text: String,
}

/// What one session has been given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    blocks: BTreeMap<String, Digest>,
    /// The digests of their addresses.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    attachments: BTreeSet<Digest>,
    /// Parts stay here after they leave Context, because the model's history still has them.
    #[serde(with = "pairs")]
    pub parts: BTreeMap<Key, Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub bytes: usize,
    pub limit: usize,
    /// The keys and sizes of the largest blocks.
    pub largest: Vec<(String, usize)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fit {
    Fits,
    Tight(Size),
    TooLarge(Size),
}

impl Context {
    pub fn text(&self) -> String {
        self.texts().collect()
    }

    pub fn revision(&self) -> Digest {
        Digest::of_all(self.texts())
    }

    pub fn bytes(&self) -> usize {
        self.texts().map(str::len).sum()
    }

    pub fn fit(&self, limit: usize, soft_ratio: f64) -> Fit {
        let bytes = self.bytes();
        if bytes as f64 <= limit as f64 * soft_ratio && bytes <= limit {
            return Fit::Fits;
        }
        let mut blocks: Vec<_> = self.blocks.iter().collect();
        blocks.sort_by_key(|block| std::cmp::Reverse(block.text.len()));
        let largest = blocks
            .iter()
            .take(3)
            .map(|block| (block.key.clone(), block.text.len()))
            .collect();
        let size = Size {
            bytes,
            limit,
            largest,
        };
        if bytes > limit {
            Fit::TooLarge(size)
        } else {
            Fit::Tight(size)
        }
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().map(|block| block.text.as_str())
    }
}

impl Held {
    /// Takes in `context`, and returns its new and changed blocks under the headings that place them.
    pub fn catch_up(&mut self, context: &Context) -> String {
        let mut news = String::new();
        let mut skipped_above: Vec<&Block> = Vec::new();
        for block in &context.blocks {
            skipped_above.retain(|above| above.level < block.level);
            let digest = Digest::of(&block.text);
            if self.blocks.insert(block.key.clone(), digest) == Some(digest) {
                skipped_above.push(block);
                continue;
            }
            for above in skipped_above.drain(..) {
                news.extend([above.text.lines().next().unwrap_or_default(), "\n\n"]);
            }
            news.push_str(&block.text);
        }
        self.parts.extend(&context.parts);
        news
    }

    /// Takes in the attachments of `context`, and returns those that are new.
    pub fn catch_up_on_attachments(&mut self, context: &Context) -> Vec<Attachment> {
        let mut new = context.attachments.clone();
        new.retain(|attachment| self.attachments.insert(Digest::of(attachment.url.as_str())));
        new
    }

    /// Makes the next [`Self::catch_up`] give everything again.
    pub fn forget_blocks(&mut self) {
        self.blocks.clear();
        self.attachments.clear();
    }
}
