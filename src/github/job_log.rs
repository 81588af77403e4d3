//! A GitHub Actions job's log: all of it, or the part that says why it failed.

mod excerpt;

use std::time::Duration;

use url::Url;

use super::query::incomplete;
use super::transport::{Call, download_error};
use super::{Client, Error, ErrorKind, Result};

/// Of a longer log, only this much of the end is kept.
const MAX_BYTES: usize = 16 << 20;
const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(120);

impl Client {
    /// Without timestamps or colour.
    pub async fn job_log(&self, job: u64) -> Result<String> {
        let answer = self
            .rest_any_status(Call::get(), &["actions", "jobs", &job.to_string(), "logs"])
            .await?;
        let location = answer
            .header("location")
            .and_then(|url| self.config().api_url.join(url).ok());
        match location {
            Some(url) if answer.is_redirect() => download(&url).await,
            _ => answer.accepted().and(Err(incomplete())),
        }
    }

    /// The lines around a job's errors, within 16 KiB.
    pub async fn failure_log(&self, job: u64) -> Result<String> {
        Ok(excerpt::around_errors(&self.job_log(job).await?))
    }
}

/// The URL is signed and on another host, so the request carries no credential.
async fn download(url: &Url) -> Result<String> {
    let failed = |error| download_error(url, error);
    let http = crate::http::client(url)
        .timeout(DOWNLOAD_DEADLINE)
        .build()
        .map_err(failed)?;
    let mut response = http.get(url.clone()).send().await.map_err(failed)?;
    if !response.status().is_success() {
        let why = format!("the server that keeps the log answered {}", response.status());
        return Err(Error::new(ErrorKind::Transient, why));
    }
    let mut bytes = Vec::new();
    let mut total = 0;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        total += chunk.len();
        bytes.extend_from_slice(&chunk);
        if bytes.len() > 2 * MAX_BYTES {
            bytes.drain(..MAX_BYTES);
        }
    }
    let end = &bytes[bytes.len().saturating_sub(MAX_BYTES)..];
    let log = excerpt::plain(&String::from_utf8_lossy(end));
    if total > MAX_BYTES {
        return Ok(format!(
            "[only the last {} MiB of the log]\n{log}",
            MAX_BYTES >> 20
        ));
    }
    Ok(log)
}
