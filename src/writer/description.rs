//! Changes a description without harm to what others have put in it.

use std::collections::HashMap;

use super::link;
use super::request::BadRequest;
use crate::context::visible::{self, outline};
use crate::model::part::normalise;

/// `old` with `text` under `heading`. The section is added if it is missing, and removed if `text` is empty.
pub fn with_section(old: &str, heading: &str, text: &str) -> Result<String, BadRequest> {
    let old = normalise(old);
    let name = heading.trim_start_matches('#').trim();
    let headings = headings_of(&old)?;
    let mut matching = headings.iter().filter(|heading| is_named(heading, name));
    let found = matching.next();
    if matching.next().is_some() {
        return Err(BadRequest(format!(
            "several sections are headed `{name}`: choose another heading"
        )));
    }
    let (level, title, range) = match found {
        Some(found) => {
            let mut later = headings
                .iter()
                .filter(|other| other.range.start > found.range.start);
            let next = later.find(|other| other.level <= found.level);
            let end = next.map_or(old.len(), |next| next.range.start);
            (
                found.level,
                old[found.range.clone()].to_owned(),
                found.range.start..end,
            )
        }
        None => {
            let level = match heading.bytes().take_while(|byte| *byte == b'#').count() {
                given @ 1..=6 => given,
                _ => 2,
            };
            (
                level as u8,
                format!("{} {name}", "#".repeat(level)),
                old.len()..old.len(),
            )
        }
    };
    let content = content(text, name, level)?;
    let section = if content.is_empty() {
        String::new()
    } else {
        format!("{title}\n\n{content}")
    };
    let section = keep_markers(&old[range.clone()], &section);
    let pieces = [
        old[..range.start].trim_end(),
        section.trim_end(),
        &old[range.end..],
    ];
    let new = Vec::from_iter(pieces.into_iter().filter(|piece| !piece.is_empty())).join("\n\n");

    let count_from =
        |headings: &[outline::Heading], start| headings.iter().filter(|it| it.range.start >= start).count();
    let new_headings = headings_of(&new)?;
    let stands = content.is_empty() || new_headings.iter().any(|heading| is_named(heading, name));
    let rest_stands =
        count_from(&new_headings, new.len() - pieces[2].len()) == count_from(&headings, range.end);
    if !stands || !rest_stands {
        return Err(BadRequest(
            "an unclosed code fence or comment, in the description or in the text, would swallow a section: close it".into(),
        ));
    }
    Ok(new)
}

/// `text` without a copy of its heading. A heading in it must not end the section, or the next edit would leave
/// the rest behind.
fn content<'a>(text: &'a str, name: &str, level: u8) -> Result<&'a str, BadRequest> {
    let text = text.trim_start_matches('\n').trim_end();
    let mut start = 0;
    for heading in headings_of(text)? {
        if heading.range.start == 0 && is_named(&heading, name) {
            start = heading.range.end;
        } else if heading.level <= level {
            let deeper = "#".repeat(usize::from(level) + 1);
            return Err(BadRequest(format!(
                "the heading `{}` would end the section: write it with {deeper}",
                heading.text
            )));
        }
    }
    Ok(text[start..].trim_start_matches('\n'))
}

fn headings_of(text: &str) -> Result<Vec<outline::Heading>, BadRequest> {
    outline::headings(text)
        .ok_or_else(|| BadRequest("the text is too intricate to find its sections: comment instead".into()))
}

fn is_named(heading: &outline::Heading, name: &str) -> bool {
    let plain = |text: &str| {
        text.trim_matches([' ', '*', '_', ':'])
            .replace('`', "")
            .to_lowercase()
    };
    plain(&heading.text) == plain(name)
}

/// A line of the old text. A comment's own line breaks do not end it.
#[derive(Default)]
struct OldLine<'a> {
    source: String,
    visible: String,
    markers: Vec<&'a str>,
}

/// `new` with the HTML comments of `old`, by which other tools know their own text. Agents never see them.
///
/// Each goes back before the next line that survives, or after the previous one if it ends something.
pub fn keep_markers(old: &str, new: &str) -> String {
    let old = normalise(old);
    let old_lines = split(&old, |marker| marker != link::TAG && !new.contains(marker));
    let markers: Vec<_> = old_lines.iter().flat_map(|line| line.markers.clone()).collect();
    if markers.is_empty() {
        return new.to_owned();
    }
    let in_place = put_back(&old_lines, new);
    let seen = |text: &str| String::from_iter(visible::text(text).split_whitespace());
    if seen(&in_place) == seen(new) {
        return in_place;
    }
    // One would have landed in a code block, and shown.
    format!("{}\n\n{new}", markers.join("\n"))
}

fn split(old: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<OldLine<'_>> {
    let mut lines = Vec::new();
    let mut line = OldLine::default();
    let mut from = 0;
    let end_of_text = old.len()..old.len();
    for comment in outline::comments(old).into_iter().chain([end_of_text]) {
        for (index, piece) in old[from..comment.start].split('\n').enumerate() {
            if index > 0 {
                lines.push(std::mem::take(&mut line));
            }
            line.source += piece;
            line.visible += piece;
        }
        from = comment.end;
        let marker = &old[comment];
        if !marker.is_empty() && is_wanted(marker) {
            line.source += marker;
            line.markers.push(marker);
        }
    }
    lines.push(line);
    lines
}

fn put_back(old_lines: &[OldLine], new: &str) -> String {
    let new_lines: Vec<_> = new.trim_end().lines().collect();
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, line) in new_lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        places.entry(line.trim()).or_default().push(index);
    }
    let (mut result, mut waiting) = (Vec::new(), Vec::new());
    let mut next = 0;
    for old in old_lines {
        let places = places.get(old.visible.trim()).map_or(&[][..], Vec::as_slice);
        let Some(&at) = places.get(places.partition_point(|place| *place < next)) else {
            for marker in &old.markers {
                if waiting.is_empty() && ends_something(marker) {
                    result.extend([*marker, ""]);
                } else {
                    waiting.push(*marker);
                }
            }
            continue;
        };
        result.extend(&new_lines[next..at]);
        result.append(&mut waiting);
        result.push(if old.markers.is_empty() {
            new_lines[at]
        } else {
            &old.source
        });
        next = at + 1;
    }
    result.extend(&new_lines[next..]);
    if !waiting.is_empty() {
        result.push("");
        result.append(&mut waiting);
    }
    result.join("\n").trim_matches('\n').to_owned()
}

fn ends_something(marker: &str) -> bool {
    let mut words = marker.split(|c: char| !c.is_alphanumeric());
    marker.contains("<!-- /") || words.any(|word| word.eq_ignore_ascii_case("end"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_section_is_replaced_added_or_removed_and_the_rest_stays() {
        for (old, heading, text, new) in [
            ("", "Plan", "Do it.", "## Plan\n\nDo it."),
            (
                "It broke.\r\n",
                "### Plan",
                "Do it.\n",
                "It broke.\n\n### Plan\n\nDo it.",
            ),
            (
                "A\n\n## plan:\nOld\n### Sub\nOld\n## Logs\nB\n",
                "Plan",
                "## Plan\nNew\n### Steps",
                "A\n\n## plan:\n\nNew\n### Steps\n\n## Logs\nB\n",
            ),
            ("Plan\n----\nOld", "Plan", "New", "Plan\n----\n\nNew"),
            (
                "```\n## Plan\n```",
                "Plan",
                "New",
                "```\n## Plan\n```\n\n## Plan\n\nNew",
            ),
            ("A\n## Plan\nOld\n# B", "Plan", "", "A\n\n# B"),
            (
                "## Plan\nOld\n\n<!-- id: 7 -->",
                "Plan",
                "New",
                "## Plan\n\nNew\n\n<!-- id: 7 -->",
            ),
        ] {
            assert_eq!(with_section(old, heading, text).as_deref(), Ok(new));
        }
    }

    #[test]
    fn a_section_that_could_not_be_found_again_is_refused() {
        for (old, text, why) in [
            ("## Plan\n## Plan", "New", "several"),
            ("", "New\n## Risks", "write it with ###"),
            ("```\nlog", "New", "unclosed"),
            ("## Plan\n## Logs", "```\nNew", "unclosed"),
        ] {
            assert!(
                with_section(old, "Plan", text).unwrap_err().0.contains(why),
                "{old}"
            );
        }
    }

    #[test]
    fn markers_go_back_around_their_text() {
        for (old, new, kept) in [
            (
                "Old\n\n<!-- bot: start -->\nSummary\n\n<!-- bot: end -->",
                "New\n\nSummary\n\nMore",
                "New\n\n<!-- bot: start -->\nSummary\n<!-- bot: end -->\n\n\nMore",
            ),
            (
                "- [ ] <!-- rebase -->Retry",
                "New\n- [ ] Retry",
                "New\n- [ ] <!-- rebase -->Retry",
            ),
            ("<!-- a\r\nb -->\r\nOld", "New", "New\n\n<!-- a\nb -->"),
            (
                "<!-- id -->\nOld",
                "```\nOld\n```",
                "<!-- id -->\n\n```\nOld\n```",
            ),
            (
                "`<!-- code -->` <!-- id -->",
                "New <!-- id -->",
                "New <!-- id -->",
            ),
        ] {
            assert_eq!(keep_markers(old, new), kept);
        }
    }

    fn body() -> impl Strategy<Value = String> {
        let lines = [
            "a",
            "b",
            "",
            "```",
            "- c",
            "## Plan",
            "<!-- one -->",
            "d <!-- two -->",
            "d",
            "<!-- end -->",
        ];
        prop::collection::vec(prop::sample::select(lines.to_vec()), 0..8).prop_map(|lines| lines.join("\n"))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_marker_is_kept_and_none_shows(old in body(), new in body()) {
            let kept = keep_markers(&old, &new);
            for comment in outline::comments(&old) {
                prop_assert!(kept.contains(&old[comment]));
            }
            let seen = |text: &str| String::from_iter(visible::text(text).split_whitespace());
            prop_assert_eq!(seen(&kept), seen(&new));
        }
    }
}
