//! The whole instance: its figures, its items, what the agents are doing, and what has come to nothing so far.

use maud::{Markup, html};

use super::parts::{FEED_LINES, badge, on_page};
use super::{Action, ITEMS_PER_PAGE, List, Scene};
use crate::group::GroupState;
use crate::model::words::{compact, counted, money};
use crate::status::wording::{NO_GROUPS, tokens};
use crate::status::{GroupLine, IdleMention, Instance, LogLine, Pages};

impl Scene<'_> {
    pub(super) fn overview(
        &self,
        listed: &Instance,
        activity: &[LogLine],
        mentions: &[IdleMention],
    ) -> Markup {
        html! {
            (self.figures())
            div #columns .columns {
                div { (self.groups(listed)) }
                div {
                    section #activity {
                        h2 { "Activity" }
                        @if activity.is_empty() {
                            p .empty { "Nothing since Braid started. Each item has its earlier turns." }
                        } @else {
                            (self.feed(activity, true))
                        }
                        @if activity.len() > FEED_LINES {
                            footer { "The latest " (FEED_LINES) " lines. A number opens its whole turn." }
                        }
                    }
                    (self.idle_mentions(mentions))
                    section #outbox {
                        h2 { "On the way to GitHub" }
                        @if listed.outbox.is_empty() { p .empty { "No write is waiting." } }
                        (self.writes(on_page(&listed.outbox, self.query.page(List::Writes), Pages::LENGTH).iter()))
                        (self.pager(List::Writes, listed.outbox.len(), Pages::LENGTH))
                    }
                }
            }
        }
    }

    pub(super) fn results(&self, groups: &[GroupLine], total: usize) -> Markup {
        html! {
            section #groups {
                h2 { (counted(total as u64, "result")) }
                @if total == 0 { p .empty { "No item that an agent has been given has those words in its title." } }
                ol .groups { @for group in groups { (self.group(group)) } }
                (self.pager(List::Main, total, ITEMS_PER_PAGE))
            }
        }
    }

    fn figures(&self) -> Markup {
        let (instance, limits) = (&self.instance, &self.config.limits);
        let busy = |group: &&GroupLine| matches!(group.state, GroupState::Running | GroupState::ResetPending);
        let (running, spent) = (instance.groups.iter().filter(busy).count(), instance.tokens_today);
        let quotas: Vec<_> = instance
            .service
            .iter()
            .flat_map(|service| service.quotas())
            .collect();
        html! {
            div #figures {
                section #running {
                    h2 { "Working" }
                    p { b { (running) } " of " (counted(limits.concurrent_turns, "slot")) }
                    progress value=(running) max=(limits.concurrent_turns) aria-label="Slots taken" {}
                }
                section #today {
                    h2 { "Turns in 24 h" }
                    p { b { (instance.turns_today) } " of " (limits.turns_per_day) }
                    progress value=(instance.turns_today) max=(limits.turns_per_day) aria-label="Turns spent" {}
                }
                section #tokens {
                    h2 { "Tokens in 24 h" }
                    p { b { (compact(spent.total())) } @if let Some(dollars) = instance.dollars_today { " " (money(dollars)) } }
                    small { (tokens(spent)) }
                }
                section #budget {
                    h2 { "Rate budget left" }
                    @for (name, quota) in &quotas {
                        label title={ "Renewed at " (quota.reset) } {
                            (name) span { (quota.remaining) }
                            progress value=(quota.remaining) max=(quota.limit) {}
                        }
                    }
                    @if quotas.is_empty() { small { "GitHub reports no limit." } }
                }
            }
        }
    }

    fn groups(&self, listed: &Instance) -> Markup {
        let query = self.query;
        html! {
            section #groups {
                h2 {
                    "Issues and pull requests"
                    @if listed.unread > 0 { small { (counted(listed.unread, "item")) " to be read" } }
                    @if self.instance.paused {
                        (self.button(Action::Resume, None, "Resume all"))
                    } @else {
                        (self.button(Action::Pause, None, "Pause all"))
                    }
                }
                @if listed.group_count() == 0 {
                    p .empty { (NO_GROUPS) " Mention " code { "@" (self.config.github.handle) } " on one." }
                } @else {
                    nav aria-label="States" {
                        a #state-all href=(query.of_state(None)) aria-current=(query.state.is_none()) {
                            "all " b { (listed.group_count()) }
                        }
                        @for (state, count) in &listed.counts {
                            a #{ "state-" (state) } href=(query.of_state(Some(*state))) aria-current=(query.state == Some(*state)) {
                                (state.in_words()) " " b { (count) }
                            }
                        }
                    }
                    ol .groups { @for group in &listed.groups { (self.group(group)) } }
                    @if listed.groups.is_empty() { p .empty { "None is here now." } }
                }
                (self.pager(List::Main, listed.count_of(query.state), ITEMS_PER_PAGE))
            }
        }
    }

    fn group(&self, group: &GroupLine) -> Markup {
        let name = self.instance.name_of(group);
        html! {
            li #{ "item-" (group.repository) "-" (group.item) "-" (group.role as u8) } {
                a href=(self.query.of_item(&group.repository, group.item)) {
                    span .name { (name) } " " (self.title(&group.repository, group.item))
                }
                (badge(group.state))
                p { (self.waiting(group)) }
                small title=(tokens(group.tokens)) {
                    (counted(group.turns, "turn")) " · "
                    @match group.dollars {
                        Some(dollars) => (money(dollars)),
                        None => { (compact(group.tokens.total())) " tokens" }
                    }
                }
            }
        }
    }

    fn idle_mentions(&self, mentions: &[IdleMention]) -> Markup {
        let page = self.query.page(List::Mentions);
        let has_next = mentions.len() > (page * Pages::LENGTH) as usize;
        html! {
            section #mentions hidden[mentions.is_empty()] {
                h2 { "Mentions that started nothing" }
                ol .entries {
                    @for IdleMention { repository, item, event } in on_page(mentions, page, Pages::LENGTH) {
                        (self.event(event, html! {
                            a .name href=(self.query.of_item(repository, *item)) { (self.short_name(repository, *item)) } " "
                        }))
                    }
                }
                (self.page_links(List::Mentions, has_next, html! { "Page " (page) }))
            }
        }
    }
}
