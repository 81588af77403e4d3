//! A small part of GitHub's search: words, and the qualifiers `repo:`, `is:`, `label:` and `author:`.

use crate::demo::standin::model::Item;
use crate::demo::standin::state::State;
use crate::model::snapshot::State as ItemState;

/// Newest first. Words are looked for in the title, the description and the conversation.
pub(super) fn search<'a>(state: &'a State, query: &str) -> Vec<&'a Item> {
    let terms = shlex::split(&query.to_lowercase()).unwrap_or_default();
    let items = state.items().rev().filter(|item| item.is_listed());
    items
        .filter(|item| terms.iter().all(|term| matches(state, item, term)))
        .collect()
}

fn matches(state: &State, item: &Item, term: &str) -> bool {
    match term.split_once(':') {
        Some(("repo", name)) => state.repository.eq_ignore_ascii_case(name),
        Some(("is", "issue")) => item.pull.is_none(),
        Some(("is", "pr")) => item.pull.is_some(),
        Some(("is", "open")) => item.is_open(),
        Some(("is", "closed")) => !item.is_open(),
        Some(("is", "merged")) => item.state == ItemState::Merged,
        Some(("label", name)) => item.labels.iter().any(|label| label.to_lowercase() == name),
        Some(("author", login)) => item.author.eq_ignore_ascii_case(login),
        _ => {
            let comments = item.comments.iter().map(|comment| &comment.body);
            comments
                .chain([&item.title, &item.body])
                .any(|text| text.to_lowercase().contains(term))
        }
    }
}
