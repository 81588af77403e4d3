//! Reads many items' titles at once.

use serde::Deserialize;
use serde_json::json;

use super::document::Document;
use super::transport::unreadable;
use super::{Client, Result};
use crate::model::ids::{ItemNumber, NodeId};

/// The most that GitHub takes.
const IDS_PER_QUERY: usize = 100;

#[derive(Deserialize)]
struct Titled {
    number: ItemNumber,
    title: String,
}

impl Client {
    /// An item that has gone is left out.
    pub async fn titles(&self, nodes: &[NodeId]) -> Result<Vec<(ItemNumber, String)>> {
        let mut titles = Vec::new();
        for ids in nodes.chunks(IDS_PER_QUERY) {
            let text = Document::new("Titles", &[]).text();
            let reply = self.graphql(text, &json!({ "ids": ids }), false).await?;
            let found = Vec::<Option<Titled>>::deserialize(&reply.data["nodes"])
                .map_err(|error| unreadable(&error, false))?;
            titles.extend(found.into_iter().flatten().map(|item| (item.number, item.title)));
        }
        Ok(titles)
    }
}
