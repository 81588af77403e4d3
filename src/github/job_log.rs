//! The part of a GitHub Actions job's log that says why it failed.

use std::time::Duration;

use url::Url;

use super::query::incomplete;
use super::transport::{Call, network_error};
use super::{Client, Result};

const TAIL_BYTES: usize = 16 << 10;
const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(120);
/// The runner marks an error's line with this.
const ERROR_MARK: &[u8] = b"##[error]";

/// Follows a log as it arrives, in bounded memory.
#[derive(Default)]
struct Tail {
    latest: Window,
    /// What `latest` was at the end of the last error's line.
    at_last_error: Option<Window>,
}

/// The last [`TAIL_BYTES`] up to some point.
#[derive(Clone, Default)]
struct Window {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Client {
    /// The lines of a job's log that lead up to its last error, or else its last lines. After a failure the
    /// runner's clean-up steps go on writing, and can fill the whole allowance.
    pub async fn log_tail(&self, job: u64) -> Result<String> {
        let answer = self
            .rest_any_status(Call::get(), &["actions", "jobs", &job.to_string(), "logs"])
            .await?;
        let location = answer
            .header("location")
            .and_then(|url| self.shared.config.api_url.join(url).ok());
        match location {
            Some(url) if answer.is_redirect() => download_tail(&url).await,
            _ => answer.accepted().and(Err(incomplete())),
        }
    }
}

/// The URL is signed and on another host, so the request carries no credential.
async fn download_tail(url: &Url) -> Result<String> {
    let failed = |error| network_error(url, error, false);
    let http = crate::http::client(url)
        .timeout(DOWNLOAD_DEADLINE)
        .build()
        .map_err(failed)?;
    let response = http.get(url.clone()).send().await.map_err(failed)?;
    let mut response = response.error_for_status().map_err(failed)?;
    let mut tail = Tail::default();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        tail.push(&chunk);
    }
    Ok(tail.into_text())
}

impl Tail {
    fn push(&mut self, chunk: &[u8]) {
        let bytes = &mut self.latest.bytes;
        bytes.extend_from_slice(chunk);
        // Earlier bytes are searched too, because a mark or its line may span two chunks.
        if let Some(mark) = bytes
            .windows(ERROR_MARK.len())
            .rposition(|window| window == ERROR_MARK)
        {
            let line_length = bytes[mark..].iter().position(|byte| *byte == b'\n');
            let end = line_length.map_or(bytes.len(), |length| mark + length + 1);
            let is_same_error = self.at_last_error.is_some() && end <= bytes.len() - chunk.len();
            if !is_same_error {
                let mut window = Window {
                    bytes: bytes[..end].to_vec(),
                    is_cut: self.latest.is_cut,
                };
                window.shorten();
                self.at_last_error = Some(window);
            }
        }
        self.latest.shorten();
    }

    fn into_text(self) -> String {
        let window = self.at_last_error.unwrap_or(self.latest);
        let text = String::from_utf8_lossy(&window.bytes);
        let whole_lines = match text.split_once('\n') {
            Some((_partial, rest)) if window.is_cut && !rest.is_empty() => rest,
            _ => &text,
        };
        whole_lines.trim_start_matches('\u{feff}').to_owned()
    }
}

impl Window {
    fn shorten(&mut self) {
        let excess = self.bytes.len().saturating_sub(TAIL_BYTES);
        self.bytes.drain(..excess);
        self.is_cut |= excess > 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_ends_at_the_last_error_however_the_log_arrives() {
        let (build, clean_up) = ("compiling\n".repeat(3000), "cleaning up\n".repeat(3000));
        let log = format!("##[error]first\n{build}left != right\n##[error]exit code 1\n{clean_up}");
        for chunk_size in [101, 4096, 30_023, log.len()] {
            let mut tail = Tail::default();
            log.as_bytes()
                .chunks(chunk_size)
                .for_each(|chunk| tail.push(chunk));
            let text = tail.into_text();
            assert!(text.starts_with("compiling\n"), "{chunk_size}");
            assert!(
                text.ends_with("left != right\n##[error]exit code 1\n"),
                "{chunk_size}"
            );
            assert!(
                (TAIL_BYTES - 10..=TAIL_BYTES).contains(&text.len()),
                "{chunk_size}"
            );
        }
    }
}
