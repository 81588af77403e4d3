//! The page's markup. Each child of `main` is a block that the script replaces when it changes.

use std::collections::HashMap;

use maud::{DOCTYPE, Markup, html};

use super::Site;
use super::actions::PEOPLE;
use super::agent::Agents;
use crate::demo::standin::{
    Answer, Check, Comment, Edit, Item, Outcome, Pull, REACTIONS, Reaction, Refusal, State, Thread, Verdict,
};
use crate::model::ids::{CommentId, Digest, ItemNumber};
use crate::model::part::Part;
use crate::model::snapshot::State as ItemState;
use crate::model::time::Time;

/// A copy of what one page shows, so that the stand-in is not locked while it is rendered.
pub(super) struct Scene {
    repository: String,
    others: Vec<(ItemNumber, String, &'static str)>,
    /// The item asked for, then an Issue's linked pull requests.
    items: Vec<(Item, Checks)>,
    /// The pull request's changes, if it is the item asked for.
    diff: Option<String>,
}

/// By commit.
type Checks = HashMap<String, Vec<Check>>;

/// What every part of one page is drawn with.
struct View<'a> {
    prose: &'a super::Prose,
    agents: &'a Agents,
}

impl Scene {
    pub fn numbers(&self) -> Vec<ItemNumber> {
        self.items.iter().map(|(item, _)| item.number).collect()
    }
    pub fn capture(state: &State, number: Option<ItemNumber>) -> Answer<Self> {
        let item = match number {
            Some(number) => Some(state.item(number).ok_or_else(Refusal::not_found)?),
            None => state.items().next(),
        };
        let linked = item
            .into_iter()
            .flat_map(|item| &item.linked_prs)
            .filter_map(|pr| state.item(*pr));
        let items = item.into_iter().chain(linked).map(|item| {
            let commits = item.pull.iter().flat_map(|pull| &pull.commits);
            let checks = commits.map(|it| {
                (
                    it.sha.clone(),
                    state.checks(&it.sha).into_iter().cloned().collect(),
                )
            });
            (item.clone(), checks.collect())
        });
        let pull = item.and_then(|item| item.pull.as_ref());
        Ok(Self {
            repository: state.repository.clone(),
            others: state
                .items()
                .take(50)
                .map(|it| (it.number, it.title.clone(), standing(it)))
                .collect(),
            items: items.collect(),
            diff: pull.map(|pull| state.diff(pull).unwrap_or_else(|refusal| refusal.message)),
        })
    }
}

pub(super) fn page(site: &Site, scene: &Scene, agents: &Agents) -> Markup {
    let view = &View {
        prose: &site.prose,
        agents,
    };
    let first = scene.items.first().map(|(item, _)| item);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if let Some(item) = first { (item.title) " · " } "Braid demo" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/page.css";
                script src="/page.js" defer {}
            }
            body {
                @if !site.options.banner.is_empty() { p.banner { (site.options.banner) } }
                header.top {
                    a.repository href="/" { (scene.repository) }
                    span.quiet { "a stand-in for GitHub" }
                    @if let Some(url) = &site.options.dashboard { a href=(url) { "Dashboard" } }
                    label { "Act as " select #actor { @for login in PEOPLE { option { (login) } } } }
                }
                noscript { p.banner { "This page needs JavaScript to send forms and to update itself." } }
                p #offline .banner role="status" hidden { "The demo is not answering. Is it still running?" }
                @if !site.options.tips.is_empty() {
                    details.tips open {
                        summary { "Things to try" }
                        div.prose { (site.prose.render(&site.options.tips)) }
                    }
                }
                main {
                    (block("items", navigation(scene, first.map(|item| item.number))))
                    @for (item, checks) in &scene.items { (section(view, item, checks, scene.diff.as_deref())) }
                    (block("new", new_issue()))
                }
            }
        }
    }
}

fn block(id: impl ToString, content: Markup) -> Markup {
    html! { div id=(id.to_string()) tabindex="-1" data-revision=(Digest::of(&content.0)) { (content) } }
}

fn navigation(scene: &Scene, current: Option<ItemNumber>) -> Markup {
    html! {
        nav aria-label="Issues and pull requests" {
            @for (number, title, standing) in &scene.others {
                a href={ "/" (number) } aria-current=[(current == Some(*number)).then_some("page")] {
                    span class={ "dot " (standing) } title=(standing) {} "#" (number) " " (title)
                }
            }
        }
    }
}

fn section(view: &View, item: &Item, checks: &Checks, diff: Option<&str>) -> Markup {
    let number = item.number;
    let mut entries: Vec<_> = item
        .comments
        .iter()
        .map(|it| (it.id, comment(view, number, it, None)))
        .collect();
    if let Some(pull) = &item.pull {
        let reviews = pull.reviews.iter().filter(|it| it.verdict != Verdict::Pending);
        let reviews = reviews.filter(|it| it.verdict != Verdict::Commented || !it.comment.body.is_empty());
        entries.extend(reviews.map(|it| {
            (
                it.comment.id,
                comment(view, number, &it.comment, Some(it.verdict)),
            )
        }));
        let threads = pull
            .threads
            .iter()
            .filter(|it| it.comments[0].published_at.is_some());
        entries.extend(threads.map(|it| (it.comments[0].id, thread(view, number, it))));
    }
    entries
        .sort_by_key(|(CommentId::Conversation(id) | CommentId::Review(id) | CommentId::Inline(id), _)| *id);
    html! {
        (block(format!("title-{number}"), heading(item)))
        (block(format!("description-{number}"), description(view, item)))
        @for (id, entry) in entries { (block(id, entry)) }
        @if let Some(pull) = &item.pull {
            (block(format!("merge-{number}"), merge_box(item, pull, checks, diff)))
            @if item.is_open() { (block(format!("review-{number}"), review_form(number))) }
        }
        (block(format!("agent-{number}"), html! {
            p.working role="status" { (view.agents.activity(number).unwrap_or_default()) }
        }))
        (block(format!("composer-{number}"), composer(item)))
    }
}

fn heading(item: &Item) -> Markup {
    html! {
        h1 { (item.title) " " a.quiet href={ "/" (item.number) } { "#" (item.number) } }
        p.facts {
            span class={ "state " (standing(item)) } { (standing(item)) }
            @if let Some(pull) = &item.pull {
                span { "Pull request from " code { (pull.head) } " into " code { (pull.base) } }
                @for issue in pull.links() { a href={ "/" (issue) } { "closes #" (issue) } }
            } @else {
                span { "Issue opened by " (item.author) }
                @for pr in &item.linked_prs { a href={ "#title-" (pr) } { "pull request #" (pr) } }
            }
            @for label in &item.labels { span.chip { (label) } }
        }
    }
}

fn description(view: &View, item: &Item) -> Markup {
    html! {
        article.card.bot[item.author.ends_with("[bot]")] {
            (byline(&item.author, item.created_at, &item.edits, None))
            div.prose {
                @if item.body.is_empty() { p.quiet { "No description." } } @else { (view.prose.render(&item.body)) }
            }
            (ignored(view.agents.why_ignored(item.number, Part::Description)))
            footer { (reactions(&item.reactions)) (editor(item.number, None, "describe", &item.body)) }
        }
    }
}

fn comment(view: &View, item: ItemNumber, comment: &Comment, verdict: Option<Verdict>) -> Markup {
    let id = Some(comment.id);
    html! {
        article.card.bot[comment.author.ends_with("[bot]")] {
            (byline(&comment.author, comment.created_at, &comment.edits, verdict))
            div.prose {
                @match &comment.hidden {
                    Some(reason) => p.quiet { "Hidden as " (reason) "." },
                    None => (view.prose.render(&comment.body)),
                }
            }
            (ignored(view.agents.why_ignored(item, Part::Comment(comment.id))))
            footer {
                (reactions(&comment.reactions))
                (form(item, id, html! {
                    @if comment.hidden.is_some() { (link("unhide", "Unhide")) } @else { (link("hide", "Hide")) }
                    @if verdict.is_none() { (link("delete", "Delete")) }
                }))
                (editor(item, id, "edit", &comment.body))
            }
        }
    }
}

fn ignored(why: Option<&str>) -> Markup {
    html! { @if let Some(why) = why { p.ignored { "This mention started nothing: " (why) "." } } }
}

fn thread(view: &View, item: ItemNumber, thread: &Thread) -> Markup {
    html! {
        section.card.thread {
            header {
                code { (thread.path) ":" (thread.line) }
                @if let Some(login) = &thread.resolved_by { span.chip { "resolved by " (login) } }
            }
            @for reply in &thread.comments { (comment(view, item, reply, None)) }
            (form(item, Some(thread.comments[0].id), html! {
                (textarea(&format!("reply-{}", thread.id), "Reply", ""))
                div.buttons {
                    (actor())
                    (primary("reply", "Reply"))
                    @match thread.resolved_by {
                        Some(_) => (button("unresolve", "Unresolve")),
                        None => (button("resolve", "Resolve")),
                    }
                }
            }))
        }
    }
}

fn merge_box(item: &Item, pull: &Pull, checks: &Checks, diff: Option<&str>) -> Markup {
    let of = |commit: &str| checks.get(commit).map_or(&[][..], Vec::as_slice);
    html! {
        section.card.merge {
            h2 { "Commits" }
            @for commit in &pull.commits {
                p {
                    code { (commit.sha[..7]) } " " (commit.message.lines().next().unwrap_or(""))
                    @for check in of(&commit.sha) {
                        @let (class, mark, word) = outcome(check);
                        " " span class=(class) role="img" aria-label={ (check.name) " " (word) } { (mark) }
                    }
                }
            }
            @match diff {
                Some(diff) => details open {
                    summary { "Changes" }
                    pre {
                        @for line in diff.lines() {
                            span.added[line.starts_with('+')].removed[line.starts_with('-')] { (line) "\n" }
                        }
                    }
                },
                None => p { a href={ "/" (item.number) "#merge-" (item.number) } { "See the changes" } },
            }
            h2 { "Checks" }
            @if of(&pull.head_sha).is_empty() { p.quiet { "None has run on this commit." } }
            @for check in of(&pull.head_sha) {
                @let (class, _, word) = outcome(check);
                details {
                    summary { (check.name) " " span class=(class) { (word) } }
                    pre { (check.job.as_ref().map_or("No log.", |job| &job.log)) }
                }
            }
            @if let Some(login) = &pull.merged_by { p { strong { "Merged by " (login) "." } } }
            @if item.is_open() {
                (form(item.number, None, html! {
                    div.buttons {
                        @if pull.draft { (button("ready", "Ready for review")) } @else { (primary("merge", "Merge")) }
                    }
                }))
            }
        }
    }
}

/// Its class, its mark and its word.
fn outcome(check: &Check) -> (&'static str, char, &'static str) {
    match check.outcome {
        Outcome::Success => ("added", '✓', "passed"),
        Outcome::Failure => ("removed", '✗', "failed"),
        Outcome::Cancelled => ("quiet", '–', "was cancelled"),
        Outcome::Pending => ("quiet", '…', "is running"),
    }
}

fn review_form(item: ItemNumber) -> Markup {
    html! {
        details {
            summary { "Review this pull request" }
            (form(item, None, html! {
                (textarea(&format!("summary-{item}"), "Your review", ""))
                div.buttons {
                    (actor())
                    input name="path" placeholder="On a file (optional)" aria-label="File";
                    input name="line" type="number" min="1" value="1" aria-label="Line";
                    select name="verdict" aria-label="Verdict" {
                        option value=(Verdict::Commented) { "Comment" }
                        option value=(Verdict::ChangesRequested) { "Request changes" }
                        option value=(Verdict::Approved) { "Approve" }
                    }
                    (primary("review", "Submit review"))
                }
            }))
        }
    }
}

fn composer(item: &Item) -> Markup {
    let content = html! {
        (textarea(&format!("comment-{}", item.number), "Add a comment. Mention @braid to call the agent.", ""))
        div.buttons {
            (actor())
            (primary("comment", "Comment"))
            @match item.state {
                ItemState::Open => (button("close", "Close")),
                ItemState::Closed => (button("reopen", "Reopen")),
                ItemState::Merged => {}
            }
        }
    };
    form(item.number, None, content)
}

fn new_issue() -> Markup {
    html! {
        details {
            summary { "Open a new Issue" }
            (form(ItemNumber(0), None, html! {
                input.wide name="title" placeholder="Title" aria-label="Title" required;
                (textarea("new-description", "Description", ""))
                div.buttons { (actor()) (primary("open", "Open Issue")) }
            }))
        }
    }
}

fn byline(author: &str, at: Time, edits: &[Edit], verdict: Option<Verdict>) -> Markup {
    html! {
        header {
            span.avatar aria-hidden="true" { (author.chars().next().unwrap_or('?')) }
            strong { (author) }
            @if let Some(verdict) = verdict { span.chip { (verdict.to_string().to_lowercase().replace('_', " ")) } }
            time.quiet datetime=(at) title=(at) { (jiff::Timestamp::from(at).strftime("%H:%M:%S UTC")) }
            @if let Some(edit) = edits.last() { span.quiet { "edited by " (edit.by) } }
        }
    }
}

fn reactions(all: &[Reaction]) -> Markup {
    html! {
        span.reactions {
            @for (name, _, picture) in REACTIONS {
                @let count = all.iter().filter(|reaction| reaction.content == name).count();
                @if count > 0 { span.chip title=(name) { (picture) " " (count) } }
            }
        }
    }
}

fn editor(item: ItemNumber, comment: Option<CommentId>, action: &str, body: &str) -> Markup {
    let id = comment.map_or_else(|| format!("edit-{item}"), |comment| format!("edit-{comment}"));
    html! {
        details.editor {
            summary { "Edit" }
            (form(item, comment, html! { (textarea(&id, "Text", body)) div.buttons { (primary(action, "Save")) } }))
        }
    }
}

fn form(item: ItemNumber, comment: Option<CommentId>, content: Markup) -> Markup {
    html! {
        form method="post" data-target={ "/" (item) } {
            @if let Some(comment) = comment { input type="hidden" name="comment" value=(comment); }
            (content)
            output role="alert" {}
        }
    }
}

/// A browser drops one newline at the start of a text area, so it is given one to drop.
fn textarea(id: &str, hint: &str, text: &str) -> Markup {
    html! { textarea id=(id) name="body" placeholder=(hint) aria-label=(hint) { "\n" (text) } }
}

/// The script fills in whom the page acts as.
fn actor() -> Markup {
    html! { span.actor { "As " strong { (PEOPLE[0]) } } }
}

fn button(action: &str, label: &str) -> Markup {
    html! { button name="action" value=(action) { (label) } }
}

fn primary(action: &str, label: &str) -> Markup {
    html! { button.primary name="action" value=(action) { (label) } }
}

fn link(action: &str, label: &str) -> Markup {
    html! { button.link name="action" value=(action) { (label) } }
}

fn standing(item: &Item) -> &'static str {
    match item.state {
        ItemState::Open if item.pull.as_ref().is_some_and(|pull| pull.draft) => "draft",
        ItemState::Open => "open",
        ItemState::Closed => "closed",
        ItemState::Merged => "merged",
    }
}
