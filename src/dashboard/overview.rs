//! The whole instance: its figures, its groups, what the agents are doing, and the outbox.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::Scene;
use super::parts::{badge, prose};
use crate::group::GroupState;
use crate::status::GroupLine;
use crate::status::wording::{NO_GROUPS, compact, counted, tokens};

const PAGE: usize = 50;

impl Scene<'_> {
    pub(super) fn overview(&self) -> Markup {
        let outbox = &self.instance.outbox;
        html! {
            (self.figures())
            div .columns {
                (self.groups())
                div {
                    (self.activity(None))
                    section #outbox {
                        h2 { "Outbox" }
                        @if outbox.is_empty() {
                            p .empty { "No write is waiting for GitHub." }
                        } @else {
                            (self.writes(outbox.iter()))
                        }
                    }
                }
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
                    h2 { "Running" }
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
                    p { b { (compact(spent.input_tokens.saturating_add(spent.output_tokens))) } }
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

    fn groups(&self) -> Markup {
        let (query, all) = (self.query, &self.instance.groups);
        let chosen = |state: GroupState| query.state.as_ref().map(|wanted| *wanted == state.to_string());
        let mut counts = BTreeMap::<_, usize>::new();
        all.iter()
            .for_each(|group| *counts.entry(group.state).or_default() += 1);
        let listed: Vec<_> = all
            .iter()
            .filter(|group| chosen(group.state).unwrap_or(true))
            .collect();
        let pages = listed.len().div_ceil(PAGE).max(1);
        let page = query.page.clamp(1, pages);
        html! {
            section #groups {
                h2 {
                    "Groups"
                    @if self.instance.unread > 0 { small { (counted(self.instance.unread, "item")) " to be read" } }
                }
                @if all.is_empty() {
                    p .empty { (NO_GROUPS) " Mention " code { "@" (self.config.github.handle) } " on one." }
                } @else {
                    nav aria-label="States" {
                        a href=(query.home()) aria-current=(query.state.is_none()) { "all " b { (all.len()) } }
                        @for (state, count) in counts {
                            a href=(query.of_state(state)) aria-current=(chosen(state) == Some(true)) {
                                (state.to_string().replace('_', " ")) " " b { (count) }
                            }
                        }
                    }
                    ol .groups { @for group in listed.iter().skip((page - 1) * PAGE).take(PAGE) { (self.group(group)) } }
                    @if listed.is_empty() { p .empty { "No group is in that state now." } }
                }
                @if pages > 1 {
                    footer {
                        @if page > 1 { a rel="prev" href=(query.of_page(page - 1)) { "← Previous" } }
                        span { "Page " (page) " of " (pages) }
                        @if page < pages { a rel="next" href=(query.of_page(page + 1)) { "Next →" } }
                    }
                }
            }
        }
    }

    fn group(&self, group: &GroupLine) -> Markup {
        let spent = group
            .tokens
            .input_tokens
            .saturating_add(group.tokens.output_tokens);
        html! {
            li #{ "item-" (group.item) } {
                a href=(self.query.of_item(group.item)) { (group.name()) }
                (badge(group.state))
                small title=(tokens(group.tokens)) { (counted(group.turns, "turn")) " · " (compact(spent)) " tokens" }
                p { (self.waiting(group)) }
            }
        }
    }

    /// A group that is held up has whole sentences to say.
    pub(super) fn waiting(&self, group: &GroupLine) -> Markup {
        html! { @if !group.is_blocked_or_paused() { "Waiting for " } (prose(&group.waiting(self.now))) }
    }
}
