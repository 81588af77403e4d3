//! The dashboard, as a function from what `braid status` knows to a page. Pure.
//!
//! Filtering and paging are done here, so the page's size does not grow with the instance. Its script asks for
//! the same address again, and knows each row by its `id`.

mod item;
mod overview;
mod parts;
mod query;
mod turn;

use std::collections::HashMap;
use std::net::IpAddr;

use maud::{DOCTYPE, Markup, html};
use url::{Host, Url};

use self::parts::prose;
pub use self::query::{Action, List, Query};
use crate::config::Config;
use crate::group::GroupState;
use crate::model::ids::ItemNumber;
use crate::model::time::Time;
use crate::model::words::counted;
use crate::status::{GroupLine, IdleMention, Instance, Item, LogLine, TurnLine};

pub const STYLE: &str = include_str!("dashboard.css");
pub const SCRIPT: &str = include_str!("dashboard.js");
pub const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
    img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub const ITEMS_PER_PAGE: u32 = 50;

pub struct Scene<'a> {
    pub query: &'a Query,
    pub config: &'a Config,
    pub instance: Instance,
    pub view: View,
    /// By repository and number.
    pub titles: HashMap<(String, ItemNumber), String>,
    /// Whether the key is the one that may press buttons.
    pub may_control: bool,
    pub now: Time,
}

/// What a page is about. In each log, the oldest line comes first.
pub enum View {
    Overview {
        /// Of the chosen repository, or of all. It has only this page's groups.
        listed: Box<Instance>,
        activity: Vec<LogLine>,
        /// Newest first, up to this page and one more.
        mentions: Vec<IdleMention>,
    },
    /// One page of the results, and how many there are.
    Search(Vec<GroupLine>, usize),
    /// With the log of its latest turn.
    Item(Box<Item>, Vec<LogLine>),
    Turn(Box<GroupLine>, TurnLine, Vec<LogLine>),
    /// Says what was not found.
    Missing(String),
}

impl View {
    /// The items whose titles it shows, each with its repository.
    pub fn items(&self) -> Vec<(&String, ItemNumber)> {
        fn of(group: &GroupLine) -> (&String, ItemNumber) {
            (&group.repository, group.item)
        }
        match self {
            Self::Overview { listed, .. } => listed.groups.iter().map(of).collect(),
            Self::Search(groups, _) => groups.iter().map(of).collect(),
            Self::Item(item, _) => {
                let related = item.related.iter().map(|it| (&item.group.repository, it.item));
                related.chain([of(&item.group)]).collect()
            }
            Self::Turn(group, ..) => vec![of(group)],
            Self::Missing(_) => Vec::new(),
        }
    }
}

/// Whether a `Host` header names the listener itself. Any other name could be another site's, pointed here by DNS.
pub fn answers_to(host: &str, listening: IpAddr) -> bool {
    let ours = |ip: IpAddr| ip.is_loopback() || ip == listening || listening.is_unspecified();
    Url::parse(&format!("http://{host}")).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ours(ip.into()),
        Some(Host::Ipv6(ip)) => ours(ip.into()),
        None => false,
    })
}

impl Scene<'_> {
    pub fn page(&self) -> Markup {
        let Self {
            query, instance, now, ..
        } = self;
        let subject = match &self.view {
            View::Item(item, _) => instance.name_of(&item.group),
            View::Turn(group, turn, _) => format!("Turn {} of {}", turn.id, instance.name_of(group)),
            _ => instance.title(),
        };
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (subject) " · Braid" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="/dashboard.css";
                    script type="module" src="/dashboard.js" {}
                }
                body {
                    p #offline role="alert" hidden { "Braid is not answering. This is the last that it said." }
                    header {
                        a .home href=(query.home()) { (logo()) span { "Braid" } " " (instance.title()) }
                        span #service data-live {
                            @if let Some(service) = &instance.service { "Serving " (service.summary(*now)) }
                        }
                        (self.search_form())
                    }
                    p #refusal .alert role="alert" hidden {}
                    main #main data-live {
                        (self.condition())
                        @match &self.view {
                            View::Overview { listed, activity, mentions } => (self.overview(listed, activity, mentions)),
                            View::Search(groups, total) => (self.results(groups, *total)),
                            View::Item(item, log) => (self.item(item, log)),
                            View::Turn(group, turn, log) => (self.turn(group, turn, log)),
                            View::Missing(why) => section #missing { p .empty { (prose(why)) } },
                        }
                    }
                }
            }
        }
    }

    fn search_form(&self) -> Markup {
        let query = self.query;
        html! {
            form role="search" {
                input type="hidden" name="key" value=(query.key);
                @if self.instance.has_several() {
                    select name="repository" aria-label="Repository" {
                        option value="" { "All repositories" }
                        @for line in &self.instance.repositories {
                            option selected[query.item.is_none() && query.repository.as_ref() == Some(&line.name)] { (line.name) }
                        }
                    }
                }
                input name="search" type="search" value=[&query.search] placeholder="Number or title"
                    aria-label="Find an Issue or pull request";
            }
        }
    }

    /// Says that all is well, or what is not.
    fn condition(&self) -> Markup {
        let instance = &self.instance;
        let alerts = instance.alerts(self.now);
        let blocked = instance.count_of(Some(GroupState::Blocked)) as u64;
        let paused = instance.count_of(Some(GroupState::Paused)) as u64;
        let troubled = instance
            .outbox
            .iter()
            .filter(|write| write.error.is_some())
            .count() as u64;
        html! {
            div #condition {
                @for (heading, text) in &alerts {
                    p .alert { strong { (heading) } ": " (prose(text)) }
                }
                @if blocked > 0 {
                    p .alert {
                        strong { "Blocked" } ": " (counted(blocked, "agent")) " cannot go on. "
                        a href=(self.query.blank().of_state(Some(GroupState::Blocked))) { "See why" }
                    }
                }
                @if troubled > 0 {
                    p .alert { strong { "Not yet on GitHub" } ": " (counted(troubled, "write")) " failed, and Braid keeps trying." }
                }
                @if alerts.is_empty() && blocked == 0 && troubled == 0 {
                    p .well {
                        strong { "All is well." }
                        @if paused > 0 {
                            " " a href=(self.query.blank().of_state(Some(GroupState::Paused))) { (counted(paused, "agent")) " paused" }
                        }
                    }
                }
            }
        }
    }
}

fn logo() -> Markup {
    html! {
        svg viewBox="0 0 26 16" aria-hidden="true" {
            path d="M1 3c6 0 6 10 12 10s6-10 12-10" {}
            path d="M1 13c6 0 6-10 12-10s6 10 12 10" opacity="0.45" {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::answers_to;

    #[test]
    fn only_an_address_of_the_listener_is_answered() {
        for (host, listening, answered) in [
            ("127.0.0.1:8081", "127.0.0.1", true),
            ("LocalHost:9000", "127.0.0.1", true),
            ("[::1]:8081", "::1", true),
            ("192.0.2.7:8081", "192.0.2.7", true),
            ("192.0.2.7:8081", "0.0.0.0", true),
            ("192.0.2.7:8081", "127.0.0.1", false),
            ("localhost.example", "127.0.0.1", false),
            ("127.0.0.1.example", "0.0.0.0", false),
            ("", "0.0.0.0", false),
        ] {
            assert_eq!(
                answers_to(host, listening.parse().unwrap()),
                answered,
                "{host} on {listening}"
            );
        }
    }
}
