//! Finds the attachments that shown texts point at.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use url::Url;

use super::render::Texts;
use crate::model::attachment::{Address, Attachment};
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Item, Snapshot};

/// Those of the descriptions and comments, each once. `is_trusted` says whether a trusted person is behind a text's.
pub fn shown(
    snapshot: &Snapshot,
    texts: &Texts,
    is_trusted: impl Fn(&Item, Part) -> bool,
) -> Vec<Attachment> {
    let mut attachments: Vec<Attachment> = Vec::new();
    let mut places = HashMap::new();
    for item in snapshot.items() {
        let comments = item.all_comments().map(|comment| Part::Comment(comment.id));
        for part in [Part::Description].into_iter().chain(comments) {
            let key = Key(item.number, part);
            let lines = texts
                .get(&key)
                .into_iter()
                .flat_map(|visible| visible.text.lines());
            for line in lines {
                for url in addresses(line, item) {
                    // A maintainer who quotes an outsider has not attached what the outsider pasted.
                    let is_trusted = !line.trim_start().starts_with('>') && is_trusted(item, part);
                    let attachment = Attachment {
                        url,
                        text: key,
                        is_trusted,
                    };
                    match places.entry(attachment.url.clone()) {
                        Entry::Vacant(place) => {
                            place.insert(attachments.len());
                            attachments.push(attachment);
                        }
                        Entry::Occupied(place) if is_trusted && !attachments[*place.get()].is_trusted => {
                            attachments[*place.get()] = attachment;
                        }
                        Entry::Occupied(_) => {}
                    }
                }
            }
        }
    }
    attachments
}

/// The attachment addresses in a text of `item`, whether they stand in Markdown, in HTML or bare.
pub fn addresses(text: &str, item: &Item) -> Vec<Url> {
    if !text.contains("://") {
        return Vec::new();
    }
    Url::parse(&item.url).map_or_else(|_| Vec::new(), |site| addresses_on(text, &site))
}

fn addresses_on(text: &str, site: &Url) -> Vec<Url> {
    let words = text.split(|c: char| c.is_whitespace() || "<>\"'`()[]|".contains(c));
    let urls = words.filter_map(|word| {
        let address = word[word.find("http")?..].split('#').next()?;
        Url::parse(address.trim_end_matches(['.', ',', ';', ':', '!', '?', '*'])).ok()
    });
    urls.filter(|url| Address::of(url, site).is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_however_it_is_written() {
        let address = "https://github.com/user-attachments/files/7/app.log";
        for text in [
            "[app.log](URL)",
            "![shot](URL \"title\")",
            "<img width=\"9\" src=\"URL\" />",
            "<img src=URL>",
            "[1]: URL",
            "See **URL**, and https://example.com/files/7/a.log.",
            "|URL#top|",
        ] {
            let found = addresses_on(
                &text.replace("URL", address),
                &"https://github.com".parse().unwrap(),
            );
            assert_eq!(Vec::from_iter(found.iter().map(Url::as_str)), [address], "{text}");
        }
    }
}
