//! One Issue or pull request: what it waits for, and what became of its events, turns and writes.

use maud::{Markup, html};

use super::parts::{badge, prose, web_address};
use super::{Action, List, Scene};
use crate::group::GroupState;
use crate::model::words::{counted, money};
use crate::status::wording::{LOG_DROPPED, NO_EVENTS, tokens};
use crate::status::{GroupLine, Item, LogLine, Pages, Relation};

impl Scene<'_> {
    pub(super) fn item(&self, item: &Item, log: &[LogLine]) -> Markup {
        html! {
            (self.summary(item))
            div #columns .columns {
                div {
                    (self.turns(item))
                    section #events {
                        h2 { "Events" }
                        @if item.events.is_empty() { p .empty { (NO_EVENTS) } }
                        ol .entries { @for event in item.events.iter().rev() { (self.event(event, html! {})) } }
                        (self.pager(List::Events, item.totals.events as usize, Pages::LENGTH))
                    }
                }
                div {
                    @if let Some(turn) = item.recent_turns.last() {
                        section #activity {
                            h2 {
                                "Turn " (turn.id)
                                a href=(self.query.of_turn(&item.group.repository, item.group.item, turn.id)) { "All of it →" }
                            }
                            @if turn.log_dropped { p .empty { (LOG_DROPPED) } } @else { (self.feed(log, false)) }
                        }
                    }
                    section #writes hidden[item.totals.writes == 0] {
                        h2 { "Writes" }
                        (self.writes(item.writes.iter().rev()))
                        (self.pager(List::Writes, item.totals.writes as usize, Pages::LENGTH))
                    }
                }
            }
        }
    }

    fn summary(&self, item: &Item) -> Markup {
        let group = &item.group;
        html! {
            section #item {
                h1 {
                    span { span .name { (self.instance.name_of(group)) } " " (self.title(&group.repository, group.item)) }
                    (badge(group.state))
                    @if let Some(url) = web_address(&group.url) { a href=(url) { "Open on GitHub ↗" } }
                }
                p { (self.waiting(group)) }
                @for note in item.notes() { p { (prose(&note)) } }
                @if let Some(detail) = &item.detail { pre { (detail) } }
                @for related in &item.related {
                    p .related {
                        a href=(self.query.of_item(&group.repository, related.item)) {
                            @match related.relation {
                                Relation::Issue => "For Issue",
                                Relation::PullRequest => "Pull request",
                                Relation::Parent => "Part of",
                                Relation::SubIssue => "Sub-issue",
                            }
                            " #" (related.item) " " (self.title(&group.repository, related.item))
                        }
                    }
                }
                @for worktree in &item.worktrees {
                    p .quiet {
                        "Worktree " code { (worktree.path.display()) }
                        @if let Some(runner) = &worktree.runner { " on " (runner) }
                        @if let Some(why) = &worktree.kept { ", kept because " (why) }
                    }
                }
                (self.controls(group))
            }
        }
    }

    /// The buttons stay the same while the state changes, so that none moves under the pointer.
    pub(super) fn controls(&self, group: &GroupLine) -> Markup {
        let has_agent = !matches!(group.state, GroupState::Dormant | GroupState::Retired);
        html! {
            p #controls hidden[!has_agent] {
                (self.button(Action::Stop, Some(group), "Stop"))
                (self.button(Action::Pause, Some(group), "Pause"))
                (self.button(Action::Resume, Some(group), "Resume"))
                @if !self.may_control { small { "This link is read-only. " code { "braid dashboard" } " opens one with buttons." } }
            }
        }
    }

    fn turns(&self, item: &Item) -> Markup {
        let group = &item.group;
        html! {
            section #turns hidden[item.totals.turns == 0] {
                h2 {
                    "Turns"
                    small { "Tokens " (tokens(group.tokens)) @if let Some(dollars) = group.dollars { "; " (money(dollars)) } }
                }
                ol .entries {
                    @for turn in item.recent_turns.iter().rev() {
                        li #{ "turn-" (turn.id) } {
                            a href=(self.query.of_turn(&group.repository, group.item, turn.id)) { "Turn " (turn.id) ", " (turn.outcome()) }
                            (self.when(turn.started_at))
                            p { (turn.length(self.now)) " · " (counted(turn.commands, "command")) " · tokens " (turn.spending()) }
                        }
                    }
                }
                (self.pager(List::Turns, item.totals.turns as usize, Pages::LENGTH))
            }
        }
    }
}
