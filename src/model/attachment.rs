//! Files that people attach to their texts.

use url::Url;

use super::part::Key;

/// The host of the images that were attached on github.com before 2023.
const OLD_IMAGE_HOST: &str = "user-images.githubusercontent.com";

/// An attachment that a shown text points at.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub url: Url,
    pub text: Key,
    /// A trusted person put it there, so Braid's credential may be used to fetch it.
    pub is_trusted: bool,
}

/// The two forms of an attachment's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address<'a> {
    /// An image or a video, by its id.
    Asset(&'a str),
    /// Any other file, by its name as the address encodes it.
    File(&'a str),
}

impl<'a> Address<'a> {
    /// `None` unless `url` is an attachment's address on the GitHub that `site` is on.
    pub fn of(url: &'a Url, site: &Url) -> Option<Self> {
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return None;
        }
        let segments: Vec<_> = url.path_segments()?.collect();
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        let is_id = |text: &str| text.len() == 36 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let is_old_host = site.host_str() == Some("github.com")
            && url.origin().ascii_serialization() == format!("https://{OLD_IMAGE_HOST}");
        match segments[..] {
            [.., ""] => None,
            [owner, name] if is_old_host && is_number(owner) => Some(Self::File(name)),
            _ if url.origin() != site.origin() => None,
            ["user-attachments", "assets", id] if is_id(id) => Some(Self::Asset(id)),
            [_, _, "assets", owner, id] if is_number(owner) && is_id(id) => Some(Self::Asset(id)),
            ["user-attachments", "files", id, name] | [_, _, "files", id, name] if is_number(id) => {
                Some(Self::File(name))
            }
            _ => None,
        }
    }
}

/// The media type and the usual extension of an image that models can read, by its first bytes.
pub fn image_type(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some(("image/png", "png")),
        [0xff, 0xd8, 0xff, ..] => Some(("image/jpeg", "jpg")),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(("image/gif", "gif")),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(("image/webp", "webp")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Address::{Asset, File};
    use super::*;

    const ID: &str = "0a1b2c3d-0a1b-4c3d-8e9f-0a1b2c3d4e5f";

    #[test]
    fn only_the_sites_own_attachment_addresses_count() {
        let (dotcom, server) = ("https://github.com", "https://github.example");
        for (site, url, expected) in [
            (
                dotcom,
                "https://github.com/user-attachments/assets/ID",
                Some(Asset(ID)),
            ),
            (
                dotcom,
                "https://GitHub.com/acme/widgets/assets/7/ID",
                Some(Asset(ID)),
            ),
            (
                dotcom,
                "https://github.com/user-attachments/files/7/a%20b.log",
                Some(File("a%20b.log")),
            ),
            (
                dotcom,
                "https://github.com/acme/widgets/files/7/a.zip",
                Some(File("a.zip")),
            ),
            (
                dotcom,
                "https://user-images.githubusercontent.com/7/8-a.png",
                Some(File("8-a.png")),
            ),
            (
                server,
                "https://user-images.githubusercontent.com/7/8-a.png",
                None,
            ),
            (server, "https://github.com/user-attachments/assets/ID", None),
            (dotcom, "http://github.com/user-attachments/assets/ID", None),
            (
                dotcom,
                "https://github.com.example/user-attachments/assets/ID",
                None,
            ),
            (dotcom, "https://me@github.com/user-attachments/assets/ID", None),
            (dotcom, "https://github.com/user-attachments/assets/ID?to=x", None),
            (
                dotcom,
                "https://github.com/user-attachments/files/7/../../../settings",
                None,
            ),
            (dotcom, "https://github.com/user-attachments/files/7/", None),
            (dotcom, "https://github.com/acme/widgets/blob/main/a.png", None),
        ] {
            let url = url.replace("ID", ID).parse().unwrap();
            assert_eq!(Address::of(&url, &site.parse().unwrap()), expected, "{url}");
        }
    }
}
