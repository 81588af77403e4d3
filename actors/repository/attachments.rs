//! Fetches attachments with Braid's client, and hands them to the runner for one session.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use crate::github::{Client, Visibility};
use crate::group::attachments::{self, Fetched, File, MAX_COUNT, MAX_TOTAL_BYTES};
use crate::model::attachment::Attachment;
use crate::model::ids::SessionId;
use crate::model::snapshot::Repository;
use crate::runner::Runner;

const AT_ONCE: usize = 4;
/// For all of one turn's together.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Attachments {
    pub github: Client,
    pub runner: Arc<dyn Runner>,
}

impl Attachments {
    /// Says what became of each. None of them can keep a turn from running.
    pub async fn fetch(
        &self,
        session: SessionId,
        repository: &Repository,
        wanted: Vec<Attachment>,
    ) -> Vec<Fetched> {
        let visibility = if repository.is_private {
            Visibility::Private
        } else {
            Visibility::Public
        };
        let deadline = Instant::now() + DEADLINE;
        let mut wanted = attachments::by_priority(wanted);
        let surplus = wanted.split_off(wanted.len().min(MAX_COUNT));
        let download = |attachment: Attachment| async move {
            let bytes = match timeout_at(deadline, self.github.attachment(&attachment, visibility)).await {
                Ok(bytes) => bytes.map_err(|error| error.to_string()),
                Err(_) => Err("it took too long".to_owned()),
            };
            (attachment, bytes)
        };
        let mut downloads = stream::iter(wanted).map(download).buffered(AT_ONCE);

        let mut all = Vec::new();
        let mut room = MAX_TOTAL_BYTES;
        while let Some((attachment, bytes)) = downloads.next().await {
            let file = match bytes {
                Ok(bytes) if bytes.len() <= room => {
                    room -= bytes.len();
                    self.save(session, &attachment, bytes).await
                }
                Ok(_) => Err(format!(
                    "only {} MiB are fetched at a time",
                    MAX_TOTAL_BYTES >> 20
                )),
                Err(why) => Err(why),
            };
            all.push(Fetched { attachment, file });
        }
        for attachment in surplus {
            let file = Err(format!("only {MAX_COUNT} are fetched at a time"));
            all.push(Fetched { attachment, file });
        }
        all
    }

    async fn save(
        &self,
        session: SessionId,
        attachment: &Attachment,
        bytes: Vec<u8>,
    ) -> Result<File, String> {
        let relative = attachments::relative_path(&attachment.url, &bytes);
        match self.runner.save_attachment(session, &relative, &bytes).await {
            Ok(path) => Ok(File { path, bytes }),
            Err(error) => Err(format!("it could not be saved: {error}")),
        }
    }
}
