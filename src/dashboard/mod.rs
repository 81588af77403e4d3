//! The read-only dashboard, as a function from what `braid status` knows to a page. Pure.
//!
//! Filtering and paging are done here, so the page's size does not grow with the instance. Its script only asks
//! for the same address again.

mod item;
mod overview;
mod parts;
mod query;

use std::net::IpAddr;

use maud::{DOCTYPE, Markup, html};
use url::{Host, Url};

use self::parts::prose;
pub use self::query::Query;
use crate::config::Config;
use crate::model::time::Time;
use crate::status::{Instance, Item, LogLine};

pub const STYLE: &str = include_str!("dashboard.css");
pub const SCRIPT: &str = include_str!("dashboard.js");
pub const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
    img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Scene<'a> {
    pub query: &'a Query,
    pub config: &'a Config,
    pub instance: Instance,
    /// The item that the query names, which is shown in place of the overview.
    pub item: Option<Item>,
    /// Oldest first.
    pub activity: Vec<LogLine>,
    pub now: Time,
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
            query,
            instance,
            item,
            now,
            ..
        } = self;
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { @if let Some(item) = item { (item.group.name()) " · " } (instance.repository) " · Braid" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="/dashboard.css";
                    script type="module" src="/dashboard.js" {}
                }
                body {
                    p #offline role="alert" hidden { "Braid is not answering. This is the last that it said." }
                    header {
                        a .home href=(query.home()) { (logo()) span { "Braid" } " " (instance.repository) }
                        span #service data-live {
                            @if let Some(service) = &instance.service { "Serving " (service.summary(*now)) }
                        }
                        form role="search" {
                            input type="hidden" name="key" value=(query.key);
                            input name="item" placeholder="Go to #12" aria-label="Issue or pull request number"
                                inputmode="numeric" pattern=r"\s*#?[1-9][0-9]*\s*" title="A number, such as 12";
                        }
                    }
                    main #main data-live {
                        div #alerts {
                            @for (heading, text) in instance.alerts(*now) {
                                p .alert { strong { (heading) } ": " (prose(&text)) }
                            }
                        }
                        @match item {
                            Some(item) => (self.item(item)),
                            None => (self.overview()),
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
