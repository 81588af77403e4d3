//! The verdict. It sees what is on GitHub, what people and agents did, and the machine's processes: nothing of Braid's.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use braid::demo::standin::{Comment, Item, State, Write};
use braid::model::ids::ItemNumber;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::record::{Daemon, Facts, Kind, Remark, Span, answer, part};

const STATUS: &str = "<!-- braid:status ";
const WRITE: &str = "<!-- braid:write ";

/// Something that a trusted person asked for and has not had.
#[derive(PartialEq)]
pub struct Debt {
    pub item: ItemNumber,
    pub what: String,
}

/// A status comment that asks for a mention, after failures that the campaign caused.
#[derive(PartialEq)]
pub struct Block {
    pub item: ItemNumber,
    version: String,
}

/// Every trusted request is served, unless it was withdrawn or Braid has said that its answer was given up.
pub fn owed(github: &State, facts: &Facts) -> Vec<Debt> {
    let mut owed = Vec::new();
    for item in github.items() {
        let said = published(item);
        let mut missing = Vec::new();
        let mut expect = |request| {
            let text = answer(item.number, request);
            missing.extend((!said.contains(&text.as_str())).then(|| format!("the comment {text:?}")));
        };
        let is_handed_over = |parent| {
            facts
                .plans
                .get(&parent)
                .is_some_and(|steps| steps.contains(&item.number))
        };
        if item.parent.is_none_or(is_handed_over) {
            expect(None);
        }
        let remarks = || {
            facts
                .remarks
                .iter()
                .filter(|remark| remark.item == item.number && remark.stands)
        };
        remarks()
            .filter(|it| !matches!(it.kind, Kind::FollowUp | Kind::Outsider))
            .for_each(|it| expect(Some(it.id)));
        if remarks().any(|remark| remark.kind == Kind::Implement) && item.linked_prs.is_empty() {
            missing.push("a linked pull request".into());
        }
        for remark in remarks().filter(|remark| remark.kind == Kind::Split) {
            if !github
                .items()
                .any(|child| child.parent == Some(item.number) && child.title == part(remark.id))
            {
                missing.push(format!("the sub-issue for {}", remark.id));
            }
        }
        missing.drain(..missing.len().min(given_up(github, item)));
        let unheard = remarks().filter(|remark| remark.kind == Kind::FollowUp && !remark.heard);
        missing.extend(unheard.map(|remark| format!("a turn that holds {}", remark.id)));
        owed.extend(missing.into_iter().map(|what| Debt {
            item: item.number,
            what,
        }));
    }
    owed
}

pub fn blocks(github: &State) -> Vec<Block> {
    let asks = |body: &str| {
        ["in a row", "keep failing", "keeps failing"]
            .iter()
            .any(|words| body.contains(words))
    };
    let block = |item: &Item| {
        let notice = item
            .comments
            .iter()
            .find(|comment| comment.body.contains(STATUS) && asks(&comment.body))?;
        Some(Block {
            item: item.number,
            version: notice.body.clone(),
        })
    };
    github.items().filter_map(block).collect()
}

/// Whether the history holds text of its own item that a trusted person has taken back by now.
pub fn is_stale(facts: &Facts, item: ItemNumber, history: &str) -> bool {
    facts
        .retracted
        .iter()
        .any(|(on, word)| *on == item && history.contains(word))
}

/// The promises that hold at every instant. It also counts what it looked at.
pub fn audit(github: &State, facts: &mut Facts) -> Vec<String> {
    let mut broken = facts.sightings.clone();
    let mut figures = vec![("writes that GitHub applied", github.writes.len())];
    let tells_of_another = |write: &Write| {
        write.input["body"]
            .as_str()
            .is_some_and(|body| body.contains("Another Braid"))
    };
    if github.writes.iter().any(tells_of_another) {
        broken.push("Braid took one of its own writes for another Braid's".into());
    }
    for item in github.items() {
        let number = item.number;
        let mut copies: BTreeMap<_, u32> = BTreeMap::new();
        published(item)
            .into_iter()
            .for_each(|text| *copies.entry(text).or_default() += 1);
        for (text, count) in &copies {
            if *count > 1 {
                broken.push(format!("doubled: {text:?} is on #{number} {count} times"));
            }
            if facts.attempts.get(*text) != Some(&true) {
                broken.push(format!("written after its fence: {text:?} on #{number}"));
            }
        }
        if item
            .comments
            .iter()
            .filter(|comment| comment.body.contains(STATUS))
            .count()
            > 1
        {
            broken.push(format!("doubled: the status comment of #{number}"));
        }
        let implements = |pull: &&Item| pull.body.starts_with(&format!("Implements #{number},"));
        let pulls = github.items().filter(implements).count();
        if pulls > 1 {
            broken.push(format!("doubled: #{number} has {pulls} pull requests"));
        }
        if let Some(parent) = item.parent {
            broken.extend(audit_sub_issue(github, facts, item, parent));
        }
        figures.extend([
            ("published: comments, replies and reviews", copies.len()),
            (
                "published: reviews",
                item.pull
                    .iter()
                    .flat_map(|pull| &pull.reviews)
                    .filter(|it| it.comment.body.contains(WRITE))
                    .count(),
            ),
            ("published: sub-issues", item.sub_issues.len()),
            ("published: pull requests", pulls),
            ("writes given up, and reported", given_up(github, item)),
        ]);
    }
    for remark in facts
        .remarks
        .iter()
        .filter(|remark| remark.kind == Kind::Outsider)
    {
        if facts.attempts.contains_key(&answer(remark.item, Some(remark.id))) {
            broken.push(format!(
                "an outsider was obeyed: {} on #{}",
                remark.id, remark.item
            ));
        }
    }
    let withdrawn = |it: &&Remark| !it.stands && !matches!(it.kind, Kind::FollowUp | Kind::Outsider);
    figures.push((
        "requests deleted or hidden",
        facts.remarks.iter().filter(withdrawn).count(),
    ));
    broken.extend(overlaps(&facts.turns));
    figures
        .into_iter()
        .for_each(|(name, count)| *facts.counts.entry(name.into()).or_default() += count);
    broken
}

fn audit_sub_issue(github: &State, facts: &Facts, issue: &Item, parent: ItemNumber) -> Vec<String> {
    let (number, title) = (issue.number, &issue.title);
    let mut broken = Vec::new();
    if github
        .items()
        .any(|other| other.number < number && other.title == *title)
    {
        broken.push(format!("doubled: the sub-issue {title:?}"));
    }
    if facts.attempts.get(title) != Some(&true) {
        broken.push(format!("written after its fence: the sub-issue #{number}"));
    }
    if !facts.plans.contains_key(&parent) && facts.attempts.contains_key(&answer(number, None)) {
        broken.push(format!("started unasked: the sub-issue #{number}"));
    }
    broken
}

/// The processes of the instance in `folder` that its last Braid has left behind.
pub async fn survivors(folder: &Path) -> Vec<String> {
    let (folder, deadline) = (folder.to_str().unwrap(), Instant::now() + Duration::from_secs(30));
    loop {
        let system = processes();
        let ours = system.processes().values().filter(|process| {
            process
                .environ()
                .iter()
                .any(|variable| variable.to_string_lossy().contains(folder))
        });
        let left: Vec<_> = ours
            .map(|it| format!("process left: {} {:?}", it.pid(), it.cmd()))
            .collect();
        if left.is_empty() || Instant::now() > deadline {
            return left;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Says so if the process still runs. It is known by its tag, since a sandbox gives it another id.
pub fn outlived(Daemon { group, tag }: &Daemon) -> Option<String> {
    let system = processes();
    let found = system
        .processes()
        .values()
        .find(|process| process.cmd().iter().any(|word| word == tag.as_str()))?;
    Some(format!(
        "process left: {} still ran when the next session of #{} began",
        found.pid(),
        group.item
    ))
}

pub fn processes() -> System {
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always);
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        details.with_environ(UpdateKind::Always),
    );
    system
}

fn overlaps(spans: &[Span]) -> Vec<String> {
    let overlap = |a: &Span| {
        spans
            .iter()
            .any(|b| a.group == b.group && a.from < b.from && b.from < a.to)
    };
    let mut found: Vec<_> = spans
        .iter()
        .filter(|it| overlap(it))
        .map(|it| format!("two turns at once on #{}", it.group.item))
        .collect();
    found.dedup();
    found
}

/// What agents have said on the item, without the attributions.
fn published(item: &Item) -> Vec<&str> {
    let replies = item
        .pull
        .iter()
        .flat_map(|pull| &pull.threads)
        .flat_map(|thread| &thread.comments);
    let reviews = item
        .pull
        .iter()
        .flat_map(|pull| &pull.reviews)
        .map(|review| &review.comment);
    let comments = item
        .comments
        .iter()
        .chain(replies)
        .chain(reviews)
        .filter(|comment| comment.body.contains(WRITE));
    comments
        .map(|Comment { body, .. }| body.split_once("\n\n").unwrap().1)
        .collect()
}

/// One if the item's status comment has ever said that a write went unanswered too often.
fn given_up(github: &State, item: &Item) -> usize {
    // The comment may be gone by now, and an edit's address does not name its item.
    let created = format!("issues/{}/comments", item.number);
    let mut writes = github
        .writes
        .iter()
        .filter(|write| write.call.ends_with(&created) || write.call.contains("issues/comments/"));
    writes
        .any(|write| {
            write.input["body"]
                .as_str()
                .is_some_and(|body| body.contains("repeated attempts"))
        })
        .into()
}
