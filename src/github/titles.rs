//! Reads many items' titles at once.

use serde::Deserialize;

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
            let found: Vec<Titled> = self.nodes("Titles", ids).await?;
            titles.extend(found.into_iter().map(|item| (item.number, item.title)));
        }
        Ok(titles)
    }
}
