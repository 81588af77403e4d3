//! The pages of the manifest flow.

use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, REFERRER_POLICY};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use url::Url;

use crate::github::manifest::{self, Form, Owner, PERMISSIONS};
use crate::{config, http};

pub fn register(github: &config::GitHub, callback: &Url, state: &str) -> http::Response {
    let login = manifest::owner_login(github);
    let choices = [
        (Owner::Organization, "is an organization"),
        (Owner::User, "is my own account"),
    ];
    let buttons = |form| {
        html! {
            div.actions {
                @for (owner, label) in choices {
                    form method="post" action=(manifest::registration_url(github, owner, state)) {
                        input type="hidden" name="manifest" value=(manifest::manifest(github, owner, form, callback));
                        button { (login) " " (label) }
                    }
                }
            }
        }
    };
    let body = html! {
        p.step { "Step 1 of 2" }
        h1 { "Create a GitHub App for " (github.repository) }
        p { "The App gives Braid a name of its own on GitHub. It is private, and its key stays on this machine." }
        table {
            tr { th { "Permission" } th { "Access" } th { "So that Braid can" } }
            @for permission in &PERMISSIONS {
                tr {
                    td { (permission.name.replace('_', " ")) }
                    td { span.level.write[permission.write] { (permission.level()) } }
                    td { (permission.purpose) }
                }
            }
        }
        p { "The App must belong to the repository's owner. In an organization it also reads Projects." }
        (buttons(Form::Full))
        p.faint { "Either button leads to GitHub, where you can rename the App before it is created." }
        details {
            summary { "If GitHub calls the configuration invalid" }
            p {
                "These buttons ask only for the older events, and leave the webhook off. Afterwards, tick "
                b { "Active" } " under Webhook in the App's settings. Until then Braid polls."
            }
            (buttons(Form::Basic))
        }
    };
    frame(StatusCode::OK, &body)
}

pub fn install(repository: &str, slug: &str, link: &str) -> http::Response {
    let body = html! {
        p.step { "Step 2 of 2" }
        h1 { "Install " (slug) }
        p { "The App is registered and its key is saved. Now give it access to " b { (repository) } "." }
        div.actions { a.button href=(link) { "Install on GitHub" } }
        p.faint { "Then go back to the terminal, where set-up finishes by itself." }
    };
    frame(StatusCode::OK, &body)
}

pub fn problem(status: StatusCode, cause: &str) -> http::Response {
    let body = html! {
        h1 { "That did not work" }
        p { (cause) }
        p.faint { "Reload to try again, or start over from the link in the terminal." }
    };
    frame(status, &body)
}

fn frame(status: StatusCode, body: &Markup) -> http::Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Braid set-up" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { header { "Braid" } main { (body) } }
        }
    };
    let mut response = http::html(status, page);
    response.headers_mut().extend(
        [
            (
                CONTENT_SECURITY_POLICY,
                "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
            ),
            (REFERRER_POLICY, "origin"),
            (CACHE_CONTROL, "no-store"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}
