//! The lines of a pull request's description that tie it to its Issues: `Closes #12` and `Part of #12`.
//!
//! GitHub makes no link of `Part of`, nor of `Closes` on any base but the default branch, and Enterprise Server has no
//! other way to link the two. So Braid tags its lines, and counts each as a link for as long as it stands.

use serde::{Deserialize, Serialize};

use crate::model::ids::ItemNumber;

/// Agents never see it, so they can neither copy nor drop it on purpose.
pub const TAG: &str = "<!-- braid:link -->";
/// Each costs a read, and anyone can write them in a pull request of their own. GitHub links as many by hand.
const MAX_LINES: usize = 10;
const CLOSING_WORDS: [&str; 9] = [
    "close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub relation: Relation,
    pub issue: ItemNumber,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    #[default]
    Closes,
    /// Merging the pull request leaves the Issue open.
    #[strum(serialize = "Part of")]
    PartOf,
}

impl Relation {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

pub fn lines(body: &str) -> impl Iterator<Item = Line> {
    let parse = |line: &str| {
        let (relation, number) = line.trim_end().strip_suffix(TAG)?.split_once(" #")?;
        // GitHub's numbers are signed 32-bit integers.
        let number: i32 = number.trim_end().parse().ok()?;
        Some(Line {
            relation: relation.parse().ok()?,
            issue: ItemNumber(number.try_into().ok()?),
        })
    };
    body.lines().filter_map(parse).take(MAX_LINES)
}

/// `body` with the line, which takes the place of a plain copy.
pub fn add(body: &str, line: Line) -> String {
    if lines(body).any(|present| present.issue == line.issue) {
        return body.to_owned();
    }
    let words = format!("{} #{}", line.relation, line.issue);
    let rest: String = body
        .split_inclusive('\n')
        .filter(|line| line.trim_end() != words)
        .collect();
    match rest.trim_end() {
        "" => format!("{words} {TAG}"),
        rest => format!("{rest}\n\n{words} {TAG}"),
    }
}

/// `new` with the lines that `old` had, so that rewriting a description does not take an Issue out of Context.
pub fn keep(old: &str, new: String) -> String {
    lines(old).fold(new, |body, line| add(&body, line))
}

/// An Issue that the pull request is only part of, and that a keyword in `body` would close all the same.
pub fn closed_by_mistake(body: &str) -> Option<ItemNumber> {
    let words: Vec<_> = body.split_whitespace().collect();
    let closes = |issue: ItemNumber| {
        let names = [format!("#{issue}"), format!("/issues/{issue}")];
        words.windows(2).any(|pair| {
            let keyword = pair[0]
                .trim_matches(|c: char| c.is_ascii_punctuation())
                .to_lowercase();
            let target = pair[1].trim_end_matches(|c: char| c.is_ascii_punctuation());
            CLOSING_WORDS.contains(&keyword.as_str()) && names.iter().any(|name| target.ends_with(name))
        })
    };
    let parts = lines(body).filter(|line| line.relation == Relation::PartOf);
    parts.map(|line| line.issue).find(|issue| closes(*issue))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PART: Line = Line {
        relation: Relation::PartOf,
        issue: ItemNumber(7),
    };

    #[test]
    fn every_line_survives_a_rewrite_once() {
        let closes = Line {
            relation: Relation::Closes,
            issue: ItemNumber(8),
        };
        let old = add(&add("Old.", PART), closes).replace('\n', "\r\n");
        assert!(old.ends_with("Closes #8 <!-- braid:link -->"));
        let new = keep(&old, "New.\n\nPart of #7".into());
        assert_eq!(Vec::from_iter(lines(&new)), [PART, closes]);
        assert_eq!(new.matches("#7").count(), 1);
    }

    #[test]
    fn a_closing_keyword_contradicts_part_of() {
        for (text, closes) in [
            ("Fixes #7.", true),
            ("(resolves: acme/widgets#7)", true),
            ("closes https://github.com/acme/widgets/issues/7", true),
            ("Fixes #70, and half of #7", false),
        ] {
            assert_eq!(closed_by_mistake(&add(text, PART)).is_some(), closes, "{text}");
        }
    }
}
