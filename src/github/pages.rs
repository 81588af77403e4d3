//! Reads a REST list to its end.

use serde::de::DeserializeOwned;

use super::transport::Call;
use super::{Client, Result};

const PAGE_SIZE: usize = 100;

impl Client {
    /// Every entry of a list under the repository. `entries` takes them out of one page.
    pub(super) async fn all_pages<Page: DeserializeOwned, Entry>(
        &self,
        call: Call,
        path: &[&str],
        entries: impl Fn(Page) -> Vec<Entry>,
    ) -> Result<Vec<Entry>> {
        let mut all = Vec::new();
        for number in 1_u32.. {
            let call = call.clone().with("per_page", PAGE_SIZE).with("page", number);
            let page = entries(self.rest(call, path).await?.json()?);
            let is_last = page.len() < PAGE_SIZE;
            all.extend(page);
            if is_last {
                break;
            }
        }
        Ok(all)
    }
}
