//! Fetches what people have attached to their texts. GitHub has no API for it.
//!
//! An attachment's address redirects to a signed one in storage. On a private repository the first request needs a
//! person's token. An App or a fine-grained token can get only images, by the signed address in the text's HTML.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::LOCATION;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::client::http_client;
use super::coordinator::Scope;
use super::read::comment_path;
use super::transport::{Call, download_error};
use super::{Client, Error, ErrorKind, Result, web_url};
use crate::model::attachment::{Address, Attachment};
use crate::model::ids::CommentId;
use crate::model::part::{Key, Part};

/// GitHub's own limit for anything but a video.
pub const MAX_ATTACHMENT_BYTES: usize = 25 << 20;
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 3;
const SIGNED_IMAGES: &str = "https://private-user-images.githubusercontent.com";

/// Who can see the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Public,
    Private,
}

#[derive(Deserialize)]
struct Rendered {
    body_html: Option<String>,
}

impl Client {
    /// An error's message completes "not fetched, because".
    pub async fn attachment(&self, attachment: &Attachment, repository: Visibility) -> Result<Vec<u8>> {
        let site = web_url(&self.config().api_url);
        let url = &attachment.url;
        let Some(address) = Address::of(url, &site) else {
            return Err(refused("it is not on the configured GitHub"));
        };
        if repository == Visibility::Public || url.origin() != site.origin() {
            return download(url, None)
                .await?
                .ok_or_else(|| refused("GitHub does not have it"));
        }
        // A token opens the attachments of every repository that its owner can read, and anyone can paste an address.
        if !attachment.is_trusted {
            let why = "Braid's credential is used only for what a trusted person attached; if it matters, ask one to attach it";
            return download(url, None).await?.ok_or_else(|| refused(why));
        }
        let token = self.shared.coordinator.token(self, Scope::Api, None).await?;
        if let Some(bytes) = download(url, Some(&token)).await? {
            return Ok(bytes);
        }
        let Address::Asset(id) = address else {
            return Err(refused(
                "GitHub does not have it, or gives a private repository's files only to a `gh` login: ask for its text",
            ));
        };
        let html = self.html(attachment.text).await?;
        let missing = || refused("GitHub does not have it, or does not show it to Braid");
        let signed = signed_address(&html, id, &site).ok_or_else(missing)?;
        download(&signed, None).await?.ok_or_else(missing)
    }

    async fn html(&self, Key(item, part): Key) -> Result<String> {
        let number = item.to_string();
        let call = Call {
            accept: "application/vnd.github.full+json",
            ..Call::get()
        };
        let answer = match part {
            Part::Comment(CommentId::Review(id)) => {
                self.rest(call, &["pulls", &number, "reviews", &id.to_string()])
                    .await?
            }
            Part::Comment(comment) => {
                let (family, id) = comment_path(comment)?;
                self.rest(call, &[family, "comments", &id]).await?
            }
            _ => self.rest(call, &["issues", &number]).await?,
        };
        Ok(answer.json::<Rendered>()?.body_html.unwrap_or_default())
    }
}

/// The HTML is made from people's text, so an address in it counts only on GitHub's own hosts.
fn signed_address(html: &str, id: &str, site: &Url) -> Option<Url> {
    let values = html.split('"').filter(|value| value.contains(id));
    let mut urls = values.filter_map(|value| Url::parse(&value.replace("&amp;", "&")).ok());
    urls.find(|url| {
        let is_githubs = url.origin() == site.origin() || url.origin().ascii_serialization() == SIGNED_IMAGES;
        is_githubs && url.path().contains(id) && url.query_pairs().any(|(name, _)| name == "jwt")
    })
}

/// `None` if it is missing or forbidden, which GitHub does not tell apart. Only the first request has the token.
async fn download(first: &Url, mut token: Option<&SecretString>) -> Result<Option<Vec<u8>>> {
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        let mut request = http_client(&url, DEADLINE)?.get(url.clone());
        if let Some(token) = token.take() {
            request = request.bearer_auth(token.expose_secret());
        }
        let response = request
            .send()
            .await
            .map_err(|error| download_error(&url, error))?;
        match response.status() {
            StatusCode::OK => return read_within_limit(&url, response).await.map(Some),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => return Ok(None),
            status if status.is_redirection() => {}
            status => return Err(refused(&format!("GitHub answered {}", status.as_u16()))),
        }
        let location = response
            .headers()
            .get(LOCATION)
            .and_then(|value| value.to_str().ok());
        match location.and_then(|location| url.join(location).ok()) {
            Some(next) if next.path() == "/login" => return Ok(None),
            Some(next) if next.scheme() == "https" || next.origin() == first.origin() => url = next,
            _ => break,
        }
    }
    Err(refused("GitHub's redirects do not lead to it"))
}

async fn read_within_limit(url: &Url, mut response: reqwest::Response) -> Result<Vec<u8>> {
    let too_large = || refused(&format!("it is larger than {} MiB", MAX_ATTACHMENT_BYTES >> 20));
    if response
        .content_length()
        .is_some_and(|length| length > MAX_ATTACHMENT_BYTES as u64)
    {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| download_error(url, error))?
    {
        if bytes.len() + chunk.len() > MAX_ATTACHMENT_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn refused(why: &str) -> Error {
    Error::new(ErrorKind::Refused, why)
}
