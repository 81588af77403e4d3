//! Reads a REST list to its end.

use serde::de::DeserializeOwned;

use super::transport::{Answer, Call};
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
        paged(call, |call| self.rest(call, path), entries).await
    }

    /// The same for a list anywhere in the API.
    pub(super) async fn all_pages_at<Page: DeserializeOwned, Entry>(
        &self,
        call: Call,
        path: &[&str],
        entries: impl Fn(Page) -> Vec<Entry>,
    ) -> Result<Vec<Entry>> {
        let url = &self.api(path)?;
        paged(
            call,
            |call| async move { self.exchange(&call, url).await?.accepted() },
            entries,
        )
        .await
    }
}

async fn paged<Page: DeserializeOwned, Entry, F: Future<Output = Result<Answer>>>(
    call: Call,
    send: impl Fn(Call) -> F,
    entries: impl Fn(Page) -> Vec<Entry>,
) -> Result<Vec<Entry>> {
    let mut all = Vec::new();
    for number in 1_u32.. {
        let call = call.clone().with("per_page", PAGE_SIZE).with("page", number);
        let page = entries(send(call).await?.json()?);
        let is_last = page.len() < PAGE_SIZE;
        all.extend(page);
        if is_last {
            break;
        }
    }
    Ok(all)
}
