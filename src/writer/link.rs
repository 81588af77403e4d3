//! The `Closes #12` line of a pull request's description.
//!
//! Enterprise Server has no other way to link the two, and on github.com a link without it has failed to close its Issue.

use crate::model::ids::ItemNumber;

/// Agents never see it, so they can neither copy nor drop it on purpose.
const TAG: &str = " <!-- braid:link -->";

/// `body` with the line for `issue`, which takes the place of a plain copy.
pub fn add(body: &str, issue: ItemNumber) -> String {
    if linked(body).any(|linked| linked == issue) {
        return body.to_owned();
    }
    let keyword = format!("Closes #{issue}");
    let rest: String = body
        .split_inclusive('\n')
        .filter(|line| line.trim_end() != keyword)
        .collect();
    match rest.trim_end() {
        "" => format!("{keyword}{TAG}"),
        rest => format!("{rest}\n\n{keyword}{TAG}"),
    }
}

/// `new` with the line that `old` had, so that rewriting a description does not take the Issue out of Context.
pub fn keep(old: &str, new: String) -> String {
    match linked(old).next() {
        Some(issue) => add(&new, issue),
        None => new,
    }
}

fn linked(body: &str) -> impl Iterator<Item = ItemNumber> {
    let number = |line: &str| {
        line.trim_end()
            .strip_suffix(TAG)?
            .strip_prefix("Closes #")?
            .parse()
            .ok()
    };
    body.lines().filter_map(number).map(ItemNumber)
}
