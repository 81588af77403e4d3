//! Files that people attach to their texts, and the ways in which GitHub hands them out.
//!
//! An attachment's address redirects to storage, which refuses a request that still has a credential. On a private
//! repository the address takes a person's classic token. Other credentials get an image only by the signed address
//! in a text's HTML, and other files not at all.

use bytes::Bytes;

use super::StandIn;
use super::auth::TokenKind;
use super::server::{Call, Reply};
use super::state::{Answer, Refusal, State};
use crate::model::ids::{Digest, random_hex};

const IMAGES: &str = "/user-attachments/assets/";

impl StandIn {
    /// Uploads a picture or a video, and returns its address, which has no file name.
    pub fn attach_image(&self, bytes: impl Into<Bytes>) -> String {
        let hex = random_hex();
        let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        self.change(|state| state.upload(format!("{IMAGES}{uuid}"), bytes.into()))
    }

    /// Uploads any other file. `name` is as it stands in the address.
    pub fn attach_file(&self, name: &str, bytes: impl Into<Bytes>) -> String {
        self.change(|state| {
            let path = format!("/user-attachments/files/{}/{name}", state.next_id());
            state.upload(path, bytes.into())
        })
    }
}

impl State {
    fn upload(&mut self, path: String, bytes: Bytes) -> String {
        let address = format!("{}{path}", self.origin);
        self.attachments.insert(path, bytes);
        address
    }

    pub(super) fn attachment(&self, call: &Call) -> Answer<Reply> {
        if !self.attachments.contains_key(&call.path) {
            return Err(Refusal::not_found());
        }
        if self.settings.private {
            let Some(authorization) = call.header("authorization") else {
                return Ok(Reply::empty(302).with("location", format!("{}/login", self.origin)));
            };
            let caller = self.authenticate(Some(authorization))?;
            if !caller.is_personal() || self.settings.personal_token == TokenKind::FineGrained {
                return Err(Refusal::not_found());
            }
        }
        Ok(Reply::empty(302).with("location", self.signed_address(&call.path)))
    }

    pub(super) fn stored_attachment(&self, call: &Call) -> Answer<Reply> {
        if call.header("authorization").is_some() {
            return Err(Refusal::new(400, "Only one auth mechanism allowed"));
        }
        let mut stored = self.attachments.iter();
        let (_, bytes) = stored
            .find(|(path, _)| self.signed_address(path).ends_with(&call.target))
            .ok_or_else(Refusal::not_found)?;
        Ok(Reply::of(200, "application/octet-stream", bytes.clone()))
    }

    /// The images of a text's `body_html`. Their order is not the text's, and every name ends in `.png`.
    pub(super) fn body_html(&self, body: &str) -> String {
        let paths = self.attachments.keys();
        let images = paths.filter(|path| path.starts_with(IMAGES) && body.contains(*path));
        images
            .map(|path| format!("<img src=\"{}\" alt=\"Image\">", self.signed_address(path)))
            .collect()
    }

    fn signed_address(&self, path: &str) -> String {
        let name = path.strip_prefix(IMAGES).unwrap_or("file");
        format!("{}/storage/1-{name}.png?jwt={}", self.origin, Digest::of(path))
    }
}
