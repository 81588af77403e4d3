//! Writes a judged snapshot as Markdown. The same input always gives the same bytes.

mod thread;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::blocks::{Block, Context};
use super::ledger::{Heading, Ledger, Visibility};
use super::visible::{self, Visible};
use crate::model::ids::{CommentId, Digest, ItemNumber};
use crate::model::part::{Key, Part};
use crate::model::snapshot::{
    Account, Comment, Fact, Field, HeadRepository, Item, Pull, Snapshot, State, Thread,
};
use crate::model::time::Time;

const SUSPECT: &str = "may rest on text that was taken back";
const MAX_FAILED_CHECKS: usize = 20;

/// The visible text of every part that is shown. For a fact that names another item, it is that item's title.
pub type Texts = HashMap<Key, Arc<Visible>>;

struct Page<'a> {
    repository: &'a str,
    ledger: &'a Ledger,
    texts: &'a Texts,
    blocks: Vec<Block>,
}

/// A comment's block, and where it sorts among its neighbours.
struct Dated(Time, CommentId, Block);

pub fn render(snapshot: &Snapshot, ledger: &Ledger, texts: &Texts) -> Context {
    let mut page = Page {
        repository: &snapshot.repository.name,
        ledger,
        texts,
        blocks: Vec::new(),
    };
    snapshot
        .parents()
        .into_iter()
        .for_each(|parent| page.parent(parent));
    snapshot.linked.iter().for_each(|issue| page.item(issue));
    for link in snapshot.item.pull.iter().flat_map(|pull| &pull.links) {
        if !snapshot
            .linked
            .iter()
            .any(|issue| Some(issue.number) == link.number)
        {
            let text = format!(
                "# GitHub Issue: {}\n\n- State: {}\n\n",
                link.reference, link.state
            );
            page.blocks.push(Block {
                key: link.reference.clone(),
                level: 1,
                text,
            });
        }
    }
    page.item(&snapshot.item);
    let shown = ledger
        .entries
        .iter()
        .filter(|(_, entry)| entry.visibility == Visibility::Shown);
    Context {
        blocks: page.blocks,
        parts: shown.map(|(key, entry)| (*key, entry.source)).collect(),
        attachments: Vec::new(),
    }
}

pub fn field_name(field: Field) -> &'static str {
    match field {
        Field::Type => "Type",
        Field::Assignee => "Assignees",
        Field::Label => "Labels",
        Field::Milestone => "Milestone",
        Field::Project => "Projects",
        Field::Branch => "Development branches",
        Field::Parent => "Parent",
        Field::SubIssue => "Sub-issues",
        Field::BlockedBy => "Blocked by",
        Field::Blocking => "Blocking",
        Field::DuplicateOf => "Duplicate of",
        Field::LinkedPr => "Linked PRs",
        Field::Reviewer => "Requested reviewers",
    }
}

pub fn login(account: Option<&Account>) -> &str {
    account.map_or("ghost", |account| &account.login)
}

pub fn thread_digest(thread: &Thread) -> Digest {
    Digest::of(&thread.node.0)
}

impl Page<'_> {
    fn item(&mut self, item: &Item) {
        let number = item.number;
        self.blocks.push(Block {
            key: format!("#{number}"),
            level: 1,
            text: self.header(item),
        });
        self.description(number);
        let mut tombstones = self.tombstones(number);
        let mut comments = self.comments(number, &item.comments, 3);
        comments.extend(tombstones.remove(&Place::Conversation).unwrap_or_default());
        self.section(
            number,
            if item.pull.is_some() {
                "Conversation"
            } else {
                "Comments"
            },
            in_order(comments),
        );
        if let Some(pull) = &item.pull {
            self.review(number, pull, tombstones);
        }
    }

    fn parent(&mut self, item: &Item) {
        let number = item.number;
        let title = self.texts.get(&Key(number, Part::Title));
        let title = title.map_or_else(|| "(withheld)".to_owned(), |title| inline(&title.text));
        self.blocks.push(Block {
            key: format!("#{number}"),
            level: 1,
            text: format!(
                "# GitHub parent Issue: {}#{number}\n\n- Title: {title}\n\n",
                self.repository
            ),
        });
        self.description(number);
    }

    fn description(&mut self, number: ItemNumber) {
        let entry = self.ledger.entries.get(&Key(number, Part::Description));
        let is_outsiders = entry.is_some_and(|entry| entry.outsiders_report);
        let note = if is_outsiders { " (outsider)" } else { "" };
        let description = match self.texts.get(&Key(number, Part::Description)) {
            Some(visible) if visible.text.trim().is_empty() => None,
            Some(visible) if self.is_suspect(Key(number, Part::Description)) => Some(format!(
                "## Description{note} ({SUSPECT})\n\n{}",
                fenced(&visible.text)
            )),
            Some(visible) => Some(format!("## Description{note}\n\n{}", fenced(&visible.text))),
            None => Some("## Description (withheld)\n\n".to_owned()),
        };
        let key = format!("#{number} description");
        self.blocks
            .extend(description.map(|text| Block { key, level: 2, text }));
    }

    fn review(&mut self, number: ItemNumber, pull: &Pull, mut tombstones: BTreeMap<Place, Vec<Dated>>) {
        let mut reviews = tombstones.remove(&Place::Reviews).unwrap_or_default();
        reviews.extend(
            pull.spoken_reviews()
                .filter_map(|r| self.comment(number, &r.comment, 3, Some(&r.verdict))),
        );
        self.section(number, "Reviews", in_order(reviews));

        let mut blocks = Vec::new();
        for thread in &pull.threads {
            let mut comments = self.comments(number, &thread.comments, 4);
            let digest = thread_digest(thread);
            comments.extend(tombstones.remove(&Place::Thread(digest)).unwrap_or_default());
            let mut blocks_of_thread = under(
                format!("thread {digest}"),
                3,
                &thread::heading(thread),
                in_order(comments),
            );
            // The code may be an outsider's, so it is given only with a comment that points at it.
            let is_shown =
                |comment: &Comment| self.texts.contains_key(&Key(number, Part::Comment(comment.id)));
            if let Some(heading) = blocks_of_thread.first_mut()
                && thread.comments.iter().any(is_shown)
            {
                heading.text += &thread::code(thread);
            }
            blocks.extend(blocks_of_thread);
        }
        for (place, comments) in tombstones {
            blocks.extend(under(
                format!("{place:?}"),
                3,
                "Thread (deleted)",
                in_order(comments),
            ));
        }
        self.section(number, "Review Threads", blocks);
    }

    fn header(&self, item: &Item) -> String {
        let shown = |part| {
            self.texts
                .get(&Key(item.number, part))
                .map(|visible| inline(&visible.text))
        };
        let withheld = || "(withheld)".to_owned();
        let state = match (&item.state_reason, item.state) {
            (Some(reason), State::Closed) => format!("closed ({reason})"),
            (_, state) => state.to_string(),
        };
        let mut lines = vec![
            ("Title", shown(Part::Title).unwrap_or_else(withheld)),
            ("State", if item.locked { state + ", locked" } else { state }),
        ];
        if let Some(pull) = &item.pull {
            let head = shown(Part::Head).unwrap_or_else(withheld);
            let head = match pull.head_in {
                HeadRepository::Same => head,
                HeadRepository::Fork(_) => head + " in a fork",
                HeadRepository::DeletedFork => head + " in a deleted fork",
            };
            let draft = if pull.draft { "yes" } else { "no" };
            lines.extend([
                ("Draft", draft.to_owned()),
                ("Base", inline(&pull.base)),
                ("Head", head),
            ]);
            lines.extend(self.outlook(item, pull));
        }
        lines.push(("Author", login(item.description.author.as_ref()).to_owned()));

        let mut fields: BTreeMap<Field, Vec<String>> = BTreeMap::new();
        for fact in &item.facts {
            fields.entry(fact.field).or_default().push(self.fact(item, fact));
        }
        fields.extend(
            item.unavailable
                .iter()
                .map(|field| (*field, vec!["(unavailable)".to_owned()])),
        );
        for (field, mut values) in fields {
            values.sort();
            lines.push((field_name(field), values.join(", ")));
        }

        let kind = if item.pull.is_some() { "PR" } else { "Issue" };
        let lines: String = lines
            .iter()
            .map(|(name, value)| format!("- {name}: {value}\n"))
            .collect();
        format!(
            "# GitHub {kind}: {}#{}\n\n{lines}\n",
            self.repository, item.number
        )
    }

    /// The header's lines on how a pull request was merged, or on what stands in the way of that.
    fn outlook(&self, item: &Item, pull: &Pull) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        if let Some(commit) = &pull.merge_commit {
            lines.push(("Merged as", commit.0.clone()));
        }
        if self.ledger.conflicted_head.as_ref() == Some(&pull.head.commit) {
            lines.push(("Mergeable", "no, it conflicts with its base".to_owned()));
        }
        // A head's own workflows name its checks.
        if !pull.failed_checks.is_empty() && self.ledger.vouches_for_head(item.number) {
            let named = pull.failed_checks.iter().take(MAX_FAILED_CHECKS);
            let mut names = Vec::from_iter(named.map(|name| inline(name)));
            if pull.failed_checks.len() > MAX_FAILED_CHECKS {
                names.push("and more".to_owned());
            }
            lines.push(("Failed checks", names.join(", ")));
        }
        lines
    }

    fn fact(&self, item: &Item, fact: &Fact) -> String {
        let is_prose = matches!(
            fact.field,
            Field::Type | Field::Label | Field::Milestone | Field::Project | Field::Branch
        );
        if is_prose {
            return inline(&fact.value);
        }
        let name = visible::line(&fact.value);
        let Some(reference) = item.reference(fact) else {
            return name;
        };
        match self.texts.get(&Key(item.number, Part::of(fact))) {
            Some(title) if reference.title.is_some() => {
                format!("{name} {} ({})", inline(&title.text), reference.state)
            }
            _ => format!("{name} ({})", reference.state),
        }
    }

    fn comments(&self, item: ItemNumber, comments: &[Comment], level: usize) -> Vec<Dated> {
        comments
            .iter()
            .filter_map(|comment| self.comment(item, comment, level, None))
            .collect()
    }

    fn comment(
        &self,
        item: ItemNumber,
        comment: &Comment,
        level: usize,
        verdict: Option<&str>,
    ) -> Option<Dated> {
        let key = Key(item, Part::Comment(comment.id));
        let entry = self
            .ledger
            .entries
            .get(&key)
            .filter(|entry| entry.visibility != Visibility::Ignored)?;
        let mut notes: Vec<String> = verdict.map(str::to_owned).into_iter().collect();
        let body = self.texts.get(&key).map(|visible| visible.text.as_str());
        match (body, &comment.text.edit) {
            (None, _) => notes.push(entry.visibility.to_string()),
            (Some(_), Some(edit)) => {
                notes.push(format!("edited by {} at {}", login(edit.by.as_ref()), edit.at))
            }
            (Some(_), None) => {}
        }
        if body.is_some() && entry.untrusted {
            notes.push("outsider".to_owned());
        }
        if entry.suspect {
            notes.push(SUSPECT.to_owned());
        }
        Some(dated(
            comment.id,
            entry.heading.as_ref()?,
            level,
            &notes,
            body.unwrap_or_default(),
        ))
    }

    fn is_suspect(&self, key: Key) -> bool {
        self.ledger.entries.get(&key).is_some_and(|entry| entry.suspect)
    }

    fn tombstones(&self, item: ItemNumber) -> BTreeMap<Place, Vec<Dated>> {
        let mut places: BTreeMap<Place, Vec<Dated>> = BTreeMap::new();
        for (part, entry) in self.ledger.parts_of(item) {
            let (Part::Comment(id), Visibility::Deleted, Some(heading)) =
                (part, entry.visibility, &entry.heading)
            else {
                continue;
            };
            let (place, level) = match id {
                CommentId::Conversation(_) => (Place::Conversation, 3),
                CommentId::Review(_) => (Place::Reviews, 3),
                CommentId::Inline(_) => (Place::Thread(heading.thread.unwrap_or_default()), 4),
            };
            places
                .entry(place)
                .or_default()
                .push(dated(id, heading, level, &["deleted".to_owned()], ""));
        }
        places
    }

    fn section(&mut self, item: ItemNumber, name: &str, blocks: Vec<Block>) {
        self.blocks
            .extend(under(format!("#{item} {name}"), 2, name, blocks));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Conversation,
    Reviews,
    Thread(Digest),
}

/// `blocks` under a heading, or nothing if there are none.
fn under(key: String, level: usize, heading: &str, mut blocks: Vec<Block>) -> Vec<Block> {
    if !blocks.is_empty() {
        blocks.insert(
            0,
            Block {
                key,
                level,
                text: format!("{} {heading}\n\n", "#".repeat(level)),
            },
        );
    }
    blocks
}

fn in_order(mut comments: Vec<Dated>) -> Vec<Block> {
    comments.sort_by_key(|Dated(at, id, _)| (*at, *id));
    comments.into_iter().map(|Dated(_, _, block)| block).collect()
}

fn dated(id: CommentId, heading: &Heading, level: usize, notes: &[String], body: &str) -> Dated {
    let notes = if notes.is_empty() {
        String::new()
    } else {
        format!(" ({})", notes.join("; "))
    };
    let (author, at) = (login(heading.author.as_ref()), heading.created_at);
    let text = format!(
        "{} {id} by {author} at {at}{notes}\n\n{}",
        "#".repeat(level),
        fenced(body)
    );
    Dated(
        at,
        id,
        Block {
            key: id.to_string(),
            level,
            text,
        },
    )
}

fn fenced(body: &str) -> String {
    if body.trim().is_empty() {
        return String::new();
    }
    code_block("markdown", body.trim_matches('\n'))
}

/// The fence is longer than any run of backticks inside, so no text can close it and pose as a heading.
fn code_block(language: &str, text: &str) -> String {
    let fence = "`".repeat(longest_backticks(text).max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}\n\n")
}

/// One line of people's text as a code span.
fn inline(text: &str) -> String {
    let text = visible::line(text);
    match longest_backticks(&text) {
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}

pub fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
