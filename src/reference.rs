//! How people and agents name an item or a comment on the command line.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::ids::{BadCommentId, CommentId, ItemNumber};

/// `12`, `#12`, `owner/repo#12` or a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ItemReference {
    repository: Option<String>,
    number: ItemNumber,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadReference {
    #[error("`{0}` is not an Issue or pull request: give 12, '#12', owner/repo#12 or its URL")]
    Unreadable(String),
    #[error("this instance serves {ours}, not {theirs}: choose another with --instance")]
    Foreign { ours: String, theirs: String },
    #[error("this instance has several repositories: name one, as in {0}#12 (`braid gh` also takes --repo)")]
    Ambiguous(String),
    #[error("this instance has no repository yet; `braid status` says why")]
    NoRepository,
}

impl ItemReference {
    /// Its number, whichever repository it names.
    pub fn number(&self) -> ItemNumber {
        self.number
    }

    /// As in `#12` or `owner/name#12`.
    pub fn name(&self) -> String {
        format!("{}#{}", self.repository().unwrap_or_default(), self.number)
    }

    pub fn bare(&self) -> Self {
        Self {
            repository: None,
            number: self.number,
        }
    }

    pub fn repository(&self) -> Option<&str> {
        self.repository.as_deref()
    }

    /// Its number, if it is in the repository that goes by these names.
    pub fn within(&self, names: &[String]) -> Result<ItemNumber, BadReference> {
        match &self.repository {
            Some(theirs) if !names.iter().any(|name| name.eq_ignore_ascii_case(theirs)) => {
                Err(BadReference::Foreign {
                    ours: names.first().cloned().unwrap_or_default(),
                    theirs: theirs.clone(),
                })
            }
            _ => Ok(self.number),
        }
    }
}

/// The one of `repositories` that a command means. `names` gives what each is called, its current name first.
pub fn choose<'a, R>(
    repositories: &'a [R],
    names: impl Fn(&R) -> Vec<String>,
    named: Option<&str>,
) -> Result<&'a R, BadReference> {
    let first = repositories.first().ok_or(BadReference::NoRepository)?;
    let first_name = || names(first).into_iter().next().unwrap_or_default();
    let Some(named) = named else {
        return if repositories.len() == 1 {
            Ok(first)
        } else {
            Err(BadReference::Ambiguous(first_name()))
        };
    };
    // A name that one repository has now comes before a name that another once had.
    let rank = |repository: &R| {
        names(repository)
            .iter()
            .position(|name| name.eq_ignore_ascii_case(named))
    };
    let matching = repositories
        .iter()
        .filter_map(|repository| Some((rank(repository)?, repository)));
    let found = matching
        .min_by_key(|(rank, _)| *rank)
        .map(|(_, repository)| repository);
    found.ok_or_else(|| BadReference::Foreign {
        ours: match repositories.len() - 1 {
            0 => first_name(),
            more => format!("{} and {more} more", first_name()),
        },
        theirs: named.to_owned(),
    })
}

/// As it was given, less any URL.
impl std::fmt::Display for ItemReference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.repository {
            Some(repository) => write!(f, "{repository}#{}", self.number),
            None => write!(f, "{}", self.number),
        }
    }
}

impl FromStr for ItemReference {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let named = |repository: Option<String>, number: &str| {
            // GitHub's numbers are signed 32-bit integers.
            let number: i32 = number
                .parse()
                .ok()
                .filter(|n| *n > 0 && !number.starts_with('+'))?;
            Some(Self {
                repository,
                number: ItemNumber(number.cast_unsigned()),
            })
        };
        let in_url = |url: Url| match url.path_segments()?.collect::<Vec<_>>()[..] {
            [owner, name, "issues" | "pull", number, ..] => named(Some(format!("{owner}/{name}")), number),
            _ => None,
        };
        let parsed = match (Url::parse(text), text.trim().split_once('#')) {
            (Ok(url), _) => in_url(url),
            (_, None) => named(None, text.trim()),
            (_, Some(("", number))) => named(None, number),
            (_, Some((repository, number))) if repository.contains('/') => {
                named(Some(repository.into()), number)
            }
            _ => None,
        };
        parsed.ok_or_else(|| BadReference::Unreadable(text.to_owned()))
    }
}

/// A comment as Context shows it, or its URL. `bare` says what kind of comment a lone number is.
pub fn comment(text: &str, bare: fn(u64) -> CommentId) -> Result<CommentId, BadCommentId> {
    let id = text.trim().rsplit('#').next().unwrap_or_default();
    id.parse()
        .map(bare)
        .or_else(|_| id.parse())
        .map_err(|_| BadCommentId(text.to_owned()))
}

impl From<ItemNumber> for ItemReference {
    fn from(number: ItemNumber) -> Self {
        Self {
            repository: None,
            number,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_can_be_named_four_ways_but_only_in_its_own_repository() {
        let number = |text: &str| {
            text.parse::<ItemReference>()
                .and_then(|r| r.within(&["acme/widgets".into()]))
        };
        for text in [
            "12",
            "#12",
            " 12\n",
            "Acme/Widgets#12",
            "https://github.com/acme/widgets/pull/12/files#r7",
        ] {
            assert_eq!(number(text), Ok(ItemNumber(12)), "{text}");
        }
        for text in [
            "",
            "0",
            "-1",
            "+1",
            "x#1",
            "99999999999",
            "acme/other#12",
            "https://github.com/acme/widgets",
        ] {
            assert!(number(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_comment_is_named_by_id_url_or_bare_number() {
        for (text, expected) in [
            ("issuecomment-5000000001", CommentId::Conversation(5_000_000_001)),
            (
                "https://github.com/acme/widgets/pull/3#discussion_r9",
                CommentId::Inline(9),
            ),
            (
                "https://github.com/acme/widgets/pull/3#pullrequestreview-4",
                CommentId::Review(4),
            ),
            ("7", CommentId::Inline(7)),
        ] {
            assert_eq!(comment(text, CommentId::Inline), Ok(expected));
        }
        assert!(comment("https://github.com/acme/widgets/pull/3", CommentId::Inline).is_err());
    }
}
