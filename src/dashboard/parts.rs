//! What several pages are made of.

use maud::{Markup, html};

use super::{Action, List, Scene};
use crate::group::GroupState;
use crate::model::ids::{Digest, ItemNumber};
use crate::model::time::Time;
use crate::status::wording::relative;
use crate::status::{EventLine, GroupLine, LogKind, LogLine, WriteLine};

/// How many of the latest lines a feed has.
pub(super) const FEED_LINES: usize = 40;

impl Scene<'_> {
    /// Newest first. On the overview, each line leads to its turn.
    pub(super) fn feed(&self, lines: &[LogLine], is_overview: bool) -> Markup {
        html! {
            ol #feed .feed .brief[is_overview] tabindex="0" aria-label="Latest activity" {
                @for line in newest_first(&lines[lines.len().saturating_sub(FEED_LINES)..]) {
                    (self.log_line(line, is_overview))
                }
            }
        }
    }

    pub(super) fn log_line(&self, line: &LogLine, names_item: bool) -> Markup {
        html! {
            li #{ "line-" (line.repository) "-" (line.turn) "-" (line.number) } {
                @if names_item {
                    a href=(self.query.of_turn(&line.repository, line.item, line.turn)) { (self.short_name(&line.repository, line.item)) }
                }
                @match line.kind {
                    LogKind::Turn => p .turn { "Turn " (line.text) },
                    LogKind::Command => pre .command { (line.text) },
                    LogKind::Message => p { (line.text) },
                    LogKind::Result => div .result .failed[line.has_failed()] {
                        small { (line.ending()) }
                        @if !line.text.is_empty() { pre { (line.text) } }
                    },
                }
                (self.when(line.at))
            }
        }
    }

    /// `lead` stands before the event's own words.
    pub(super) fn event(&self, event: &EventLine, lead: Markup) -> Markup {
        html! {
            li #(row_id([&event.at.0.to_string(), &event.reference])) {
                span {
                    (lead)
                    @match web_address(&event.url) {
                        Some(url) => a .comment href=(url) { (event.reference) " ↗" },
                        None => (event.reference),
                    }
                }
                (self.when(event.at))
                p { b { (kind_in_words(&event.kind)) } " → " (event.outcome) }
            }
        }
    }

    pub(super) fn writes<'a>(&self, writes: impl Iterator<Item = &'a WriteLine>) -> Markup {
        html! {
            ol .entries {
                @for write in writes {
                    li #(row_id([&write.at.0.to_string(), &write.repository, &write.what()])) {
                        a href=(self.query.of_item(&write.repository, write.item)) {
                            (write.action) " on " (self.short_name(&write.repository, write.item))
                        }
                        (self.when(write.at))
                        p { (write.outcome()) @if write.attempts > 1 { " (" (write.attempts) " tries)" } }
                    }
                }
            }
        }
    }

    /// A list with only one page has none.
    pub(super) fn pager(&self, list: List, total: usize, per_page: u32) -> Markup {
        let pages = (total as u32).div_ceil(per_page).max(1);
        let page = self.query.page(list);
        self.page_links(
            list,
            page < pages,
            html! { "Page " (page) " of " (pages) ", " (total) " in all" },
        )
    }

    pub(super) fn page_links(&self, list: List, has_next: bool, label: Markup) -> Markup {
        let page = self.query.page(list);
        html! {
            @if page > 1 || has_next {
                footer {
                    @if page > 1 { a rel="prev" href=(self.query.of_page(list, page - 1)) { "← Previous" } }
                    span { (label) }
                    @if has_next { a rel="next" href=(self.query.of_page(list, page + 1)) { "Next →" } }
                }
            }
        }
    }

    /// With the read-only link, it names the command.
    pub(super) fn button(&self, action: Action, group: Option<&GroupLine>, label: &str) -> Markup {
        let item = group.map(|group| (group.repository.as_str(), group.item));
        html! {
            @if self.may_control {
                button type="button" data-action=(action) data-address=(self.query.of_action(action, item)) { (label) }
            } @else {
                code {
                    "braid " (action)
                    @if let Some((repository, item)) = item {
                        " " @if self.instance.has_several() { (repository) "#" } (item)
                    }
                }
            }
        }
    }

    pub(super) fn title(&self, repository: &str, item: ItemNumber) -> &str {
        self.titles
            .get(&(repository.to_owned(), item))
            .map_or("", String::as_str)
    }

    /// As in `#12`, or `widgets#12` among several repositories.
    pub(super) fn short_name(&self, repository: &str, item: ItemNumber) -> String {
        match repository.split_once('/') {
            Some((_, name)) if self.instance.has_several() => format!("{name}#{item}"),
            _ => format!("#{item}"),
        }
    }

    /// A group that is held up has whole sentences to say.
    pub(super) fn waiting(&self, group: &GroupLine) -> Markup {
        html! { @if !group.is_blocked_or_paused() { "Waiting for " } (prose(&group.waiting(self.now))) }
    }

    pub(super) fn when(&self, at: Time) -> Markup {
        html! { time datetime=(at) title=(at) { (relative(at, self.now)) } }
    }
}

pub(super) fn badge(state: GroupState) -> Markup {
    html! { span .state data-state=(state) { (state.in_words()) } }
}

/// A sentence of Braid's, with its code spans set as code.
pub(super) fn prose(text: &str) -> Markup {
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 0 { (piece) } @else { code { (piece) } }
        }
    }
}

/// An address that is safe to link to.
pub(super) fn web_address(url: &Option<String>) -> Option<&String> {
    url.as_ref()
        .filter(|url| url.starts_with("https://") || url.starts_with("http://"))
}

/// The rows of `all` that are on this page.
pub(super) fn on_page<T>(all: &[T], page: u32, per_page: u32) -> &[T] {
    all.chunks(per_page as usize)
        .nth(page as usize - 1)
        .unwrap_or_default()
}

/// A command's result stays below the command, where a reader looks for it.
fn newest_first(lines: &[LogLine]) -> Vec<&LogLine> {
    let mut feed: Vec<&LogLine> = Vec::new();
    for line in lines {
        let is_before = |earlier: &&LogLine| {
            (&earlier.repository, earlier.turn, earlier.number + 1)
                == (&line.repository, line.turn, line.number)
        };
        let follows_its_command = line.kind == LogKind::Result && line.command.is_none();
        match feed.iter().position(is_before) {
            Some(command) if follows_its_command => feed.insert(command + 1, line),
            _ => feed.insert(0, line),
        }
    }
    feed
}

/// For a row that has no number of its own.
fn row_id<const N: usize>(parts: [&String; N]) -> String {
    format!("row-{:.12}", Digest::of_all(parts).to_string())
}

fn kind_in_words(kind: &str) -> &str {
    match kind {
        "assign" => "handed to the agent",
        "unassign" => "taken from the agent",
        "wake" => "news",
        "invalidate" => "changed or taken back",
        "lifecycle" => "closed, merged or reopened",
        "origin_echo" => "Braid's own write",
        "noop" => "ignored",
        "forget" | "start" | "use" | "status" => "command",
        plain => plain,
    }
}
