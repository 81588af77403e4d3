//! One Issue or pull request: what it waits for, and what became of its events, turns and writes.

use maud::{Markup, html};

use super::Scene;
use super::parts::{badge, prose};
use crate::status::Item;
use crate::status::wording::{NO_EVENTS, tokens};

impl Scene<'_> {
    pub(super) fn item(&self, item: &Item) -> Markup {
        let group = &item.group;
        let url = group
            .url
            .as_ref()
            .filter(|url| url.starts_with("https://") || url.starts_with("http://"));
        html! {
            section #item {
                h1 {
                    (group.name()) (badge(group.state))
                    @if let Some(url) = url { a href=(url) { "Open on GitHub ↗" } }
                }
                p { (self.waiting(group)) }
                @for note in item.notes() { p { (prose(&note)) } }
                @if let Some(detail) = &item.detail { pre { (detail) } }
                @for worktree in &item.worktrees {
                    p .quiet {
                        "Worktree " code { (worktree.path.display()) }
                        @if let Some(why) = &worktree.kept { ", kept because " (why) }
                    }
                }
            }
            div .columns {
                div {
                    section #events {
                        h2 { "Events" }
                        @if item.events.is_empty() { p .empty { (NO_EVENTS) } }
                        ol .entries {
                            @for event in item.events.iter().rev() {
                                li {
                                    span { (event.reference) }
                                    (self.when(event.at))
                                    p { code { (event.kind) } " → " (event.outcome) }
                                }
                            }
                        }
                    }
                    section #turns hidden[item.recent_turns.is_empty()] {
                        h2 { "Turns" small { "Tokens " (tokens(group.tokens)) } }
                        ol .entries {
                            @for turn in item.recent_turns.iter().rev() {
                                li {
                                    span { "Turn " (turn.id) " " (turn.outcome()) }
                                    (self.when(turn.started_at))
                                    p {
                                        (turn.length(self.now)) " · profile " (turn.profile) " · session "
                                        (turn.session) " · tokens " (tokens(turn.tokens))
                                    }
                                }
                            }
                        }
                    }
                }
                div {
                    (self.activity(Some(group.item)))
                    section #writes hidden[item.writes.is_empty()] {
                        h2 { "Writes" }
                        (self.writes(item.writes.iter().rev()))
                    }
                }
            }
        }
    }
}
