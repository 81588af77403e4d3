//! What both the overview and an item's page are made of.

use maud::{Markup, html};

use super::Scene;
use crate::group::GroupState;
use crate::model::ids::ItemNumber;
use crate::model::time::Time;
use crate::status::wording::relative;
use crate::status::{LogKind, WriteLine};

const ACTIVITY_LINES: usize = 40;
const WRITES: usize = 20;

impl Scene<'_> {
    /// Newest first.
    pub(super) fn activity(&self, only: Option<ItemNumber>) -> Markup {
        let lines = self
            .activity
            .iter()
            .rev()
            .filter(|line| only.is_none_or(|item| item == line.item));
        let lines: Vec<_> = lines.take(ACTIVITY_LINES).collect();
        html! {
            section #activity {
                h2 { "Activity" }
                @if lines.is_empty() {
                    p .empty { "Nothing since Braid started." }
                } @else {
                    ol .feed .brief[only.is_none()] tabindex="0" {
                        @for line in lines {
                            li {
                                a href=(self.query.of_item(line.item)) { "#" (line.item) }
                                @match line.kind {
                                    LogKind::Turn => p .turn { "Turn " (line.text) },
                                    LogKind::Command => pre { (line.text) },
                                    LogKind::Message => p { (line.text) },
                                }
                                (self.when(line.at))
                            }
                        }
                    }
                }
            }
        }
    }

    pub(super) fn writes<'a>(&self, writes: impl ExactSizeIterator<Item = &'a WriteLine>) -> Markup {
        let more = writes.len().saturating_sub(WRITES);
        html! {
            ol .entries {
                @for write in writes.take(WRITES) {
                    li {
                        a href=(self.query.of_item(write.item)) { (write.what()) }
                        (self.when(write.at))
                        p { (write.outcome()) @if write.attempts > 1 { " (" (write.attempts) " tries)" } }
                    }
                }
            }
            @if more > 0 { footer { "and " (more) " more" } }
        }
    }

    pub(super) fn when(&self, at: Time) -> Markup {
        html! { time datetime=(at) title=(at) { (relative(at, self.now)) } }
    }
}

pub(super) fn badge(state: GroupState) -> Markup {
    html! { span .state data-state=(state) { (state.to_string().replace('_', " ")) } }
}

/// A sentence of Braid's, with its code spans set as code.
pub(super) fn prose(text: &str) -> Markup {
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 0 { (piece) } @else { code { (piece) } }
        }
    }
}
