//! The branch from which `pr ensure` opens a pull request.

use super::authority::{Authority, Refusal, WIDER_REACH};
use crate::model::ids::ItemNumber;
use crate::model::write::HeadUse;

/// What the names that Braid chooses start with.
pub const PREFIX: &str = "braid";

/// What a branch that `--head` names is to Braid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    Missing,
    /// Braid made it, or it is the Issue's Development branch.
    Own,
    Other,
    Protected,
}

/// What may be done to the branch that `--head` names. `authority` is `None` for the operator.
pub fn head_use(name: &str, head: Head, authority: Option<Authority>) -> Result<HeadUse, Refusal> {
    match (head, authority) {
        (Head::Missing, _) => Ok(HeadUse::Create),
        (Head::Own, _) | (Head::Other, Some(Authority::Repository)) => Ok(HeadUse::Commit),
        (Head::Other | Head::Protected, None) => Ok(HeadUse::AsItIs),
        (Head::Protected, Some(_)) => Err(Refusal(format!(
            "`{name}` is a protected branch, which not even `reach = \"repository\"` opens to an agent. \
             Give --head a new name, or leave it out"
        ))),
        (Head::Other, Some(_)) => Err(Refusal(format!(
            "`{name}` exists, and is neither one of Braid's branches nor the Issue's Development branch. \
             Give --head a new name, or leave it out. {WIDER_REACH}"
        ))),
    }
}

/// The name for an Issue's next pull request. `existing` holds the branches that start with [`PREFIX`].
pub fn default_name(issue: ItemNumber, earlier_pulls: usize, existing: &[String]) -> String {
    let separator = separator(existing);
    let mut count = earlier_pulls + 1;
    loop {
        let name = match count {
            1 => format!("{PREFIX}{separator}issue-{issue}"),
            _ => format!("{PREFIX}{separator}issue-{issue}-{count}"),
        };
        if in_the_way(&name, existing).is_none() {
            return name;
        }
        count += 1;
    }
}

/// The name for a pull request into a base other than the usual one. `stem` is such as `issue-7`. It is always a new
/// branch, since one that exists may have been started from another base.
pub fn name_for_base(stem: &str, base: &str, existing: &[String]) -> String {
    let first = format!(
        "{PREFIX}{}{stem}-to-{}",
        separator(existing),
        base.replace('/', "-")
    );
    let mut name = first.clone();
    let mut count = 1;
    while existing.contains(&name) || in_the_way(&name, existing).is_some() {
        count += 1;
        name = format!("{first}-{count}");
    }
    name
}

/// Git keeps branches as files, so a branch `braid` leaves no room for a folder `braid/`.
fn separator(existing: &[String]) -> char {
    let folder_is_taken = existing.iter().any(|branch| branch == PREFIX);
    if folder_is_taken { '-' } else { '/' }
}

/// Whether [`default_name`] could have chosen this name.
pub fn is_default_name(name: &str) -> bool {
    let numbers = name
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.strip_prefix(['/', '-']))
        .and_then(|rest| rest.strip_prefix("issue-"));
    numbers.is_some_and(|numbers| numbers.split('-').all(|number| number.parse::<u32>().is_ok()))
}

/// The branch that keeps git from making `name`, as `a` and `a/b/c` each keep it from making `a/b`.
pub fn in_the_way<'a>(name: &str, existing: &'a [String]) -> Option<&'a String> {
    let is_below = |folder: &str, path: &str| {
        path.strip_prefix(folder)
            .is_some_and(|rest| rest.starts_with('/'))
    };
    existing
        .iter()
        .find(|branch| is_below(branch, name) || is_below(name, branch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_name_is_one_that_git_can_make() {
        for (earlier_pulls, existing, name) in [
            (0, &[][..], "braid/issue-7"),
            (0, &["braid/issue-7", "braided"], "braid/issue-7"),
            (2, &[], "braid/issue-7-3"),
            (0, &["braid"], "braid-issue-7"),
            (0, &["braid/issue-7/notes"], "braid/issue-7-2"),
            (0, &["braid", "braid-issue-7/notes"], "braid-issue-7-2"),
        ] {
            let existing: Vec<_> = existing.iter().map(|name| name.to_string()).collect();
            assert_eq!(default_name(ItemNumber(7), earlier_pulls, &existing), name);
            assert!(is_default_name(name));
        }
        for name in [
            "braid",
            "braid/issue-",
            "braid/issue-7-x",
            "braid/release",
            "issue-7",
        ] {
            assert!(!is_default_name(name), "{name}");
        }
    }

    #[test]
    fn braid_commits_only_to_its_own_branches_unless_the_reach_is_wide() {
        use HeadUse::{AsItIs, Commit, Create};
        let (operator, agent, wide) = (None, Some(Authority::Related), Some(Authority::Repository));
        for (head, expected) in [
            (Head::Missing, [Some(Create), Some(Create), Some(Create)]),
            (Head::Own, [Some(Commit), Some(Commit), Some(Commit)]),
            (Head::Other, [Some(AsItIs), None, Some(Commit)]),
            (Head::Protected, [Some(AsItIs), None, None]),
        ] {
            let uses = [operator, agent, wide].map(|authority| head_use("topic", head, authority).ok());
            assert_eq!(uses, expected, "{head:?}");
        }
    }
}
