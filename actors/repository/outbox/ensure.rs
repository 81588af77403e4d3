//! Chooses the branch and the title for `pr ensure`, from what GitHub and the Store know.

use super::Outbox;
use super::submission::Fresh;
use crate::actors::repository::producer::Freshness;
use crate::context::ledger::Visibility;
use crate::context::visible;
use crate::model::ids::{ItemKind, ItemNumber};
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Item, Repository, Snapshot};
use crate::model::write::{HeadUse, Receipt};
use crate::socket::Fault;
use crate::store::{Author, Recorded};
use crate::writer::branch::{self, Head};
use crate::writer::request::{EnsurePull, NewPull};

const MAX_SUGGESTIONS: usize = 10;

pub enum Ensured {
    /// There is such a pull request, or one is being opened.
    Already(Recorded),
    New(NewPull),
}

pub async fn plan(
    outbox: &Outbox,
    author: &Author,
    fresh: &Fresh,
    wanted: &EnsurePull,
) -> Result<Ensured, Fault> {
    let Snapshot { item, repository, .. } = &*fresh.snapshot;
    let number = item.number;
    let Some(base) = wanted.base(&fresh.snapshot, outbox.config.get().github.base.as_deref())? else {
        let receipt = Receipt {
            url: item.url.clone(),
            comment: None,
            number: Some(number),
        };
        return Ok(Ensured::Already(Recorded::Exists(receipt)));
    };
    let head = wanted.head.as_ref();
    if head == Some(&base) {
        return Err(Fault::Usage(format!(
            "`{base}` is the base branch: give another --head, or none"
        )));
    }
    expect_branch(outbox, repository, &base).await?;
    let earlier_pulls = refresh_pulls(outbox, number).await?;
    let first_folder = head.map_or(branch::PREFIX, |head| first_folder(head));
    let existing = outbox.github.branches_starting(first_folder).await?;

    // This comes after the branches are listed. Otherwise a branch that an earlier call made in between would be
    // taken for someone else's.
    let (asked_base, named_head) = (base.clone(), head.cloned());
    let earlier = outbox
        .store
        .read(move |tx| tx.ensured(number, &asked_base, named_head.as_deref()));
    if let Some(recorded) = earlier.await? {
        return Ok(Ensured::Already(recorded));
    }
    let (head, head_use) = match head {
        Some(name) => {
            wanted.expect_fit_head(item, name)?;
            (
                name.clone(),
                use_of_named(outbox, author, item, name, &existing).await?,
            )
        }
        None => wanted.default_head(&fresh.snapshot, &base, earlier_pulls, &existing),
    };
    let title = wanted
        .title
        .clone()
        .unwrap_or_else(|| default_title(fresh, &base));
    Ok(Ensured::New(NewPull {
        base,
        head,
        head_use,
        title,
    }))
}

/// Refuses a base that does not exist, and names those like it.
pub async fn expect_branch(outbox: &Outbox, repository: &Repository, name: &str) -> Result<(), Fault> {
    let mut known = repository.default_branch.iter().chain(&repository.usual_base);
    if known.any(|branch| branch.name == name) {
        return Ok(());
    }
    let alike = outbox.github.branches_starting(first_folder(name)).await?;
    if alike.iter().any(|branch| branch == name) {
        return Ok(());
    }
    let alike = Vec::from_iter(
        alike
            .iter()
            .take(MAX_SUGGESTIONS)
            .map(|branch| format!("`{branch}`")),
    );
    let remedy = if alike.is_empty() {
        "`git ls-remote --heads origin` lists those that it has".to_owned()
    } else {
        format!("it has {}", alike.join(", "))
    };
    Err(Fault::Usage(format!(
        "the repository has no branch `{name}`: {remedy}"
    )))
}

fn first_folder(branch: &str) -> &str {
    branch.split_once('/').map_or(branch, |(folder, _)| folder)
}

async fn use_of_named(
    outbox: &Outbox,
    author: &Author,
    issue: &Item,
    name: &String,
    existing: &[String],
) -> Result<HeadUse, Fault> {
    if let Some(other) = branch::in_the_way(name, existing) {
        return Err(Fault::Usage(format!(
            "git cannot make `{name}` while `{other}` exists: give another --head"
        )));
    }
    let is_development = issue.branches.iter().any(|branch| branch.name == *name);
    let owned_name = name.clone();
    let was_made = outbox.store.read(move |tx| tx.is_own_branch(&owned_name)).await?;
    let head = if !existing.contains(name) {
        Head::Missing
    } else if is_development || was_made || branch::is_default_name(name) {
        Head::Own
    } else if outbox.github.is_protected(name).await? {
        Head::Protected
    } else {
        Head::Other
    };
    Ok(branch::head_use(
        name,
        head,
        author.claim().map(|claim| claim.authority),
    )?)
}

/// The item's title, unless it is withheld. A backport's names its base first.
fn default_title(fresh: &Fresh, base: &str) -> String {
    let issue = &fresh.snapshot.item;
    let key = Key(issue.number, Part::Title);
    let entry = fresh
        .observed
        .as_ref()
        .and_then(|read| read.observation.ledger.entries.get(&key));
    let is_shown = entry.is_some_and(|entry| entry.visibility == Visibility::Shown);
    let title = is_shown.then(|| visible::line(&issue.title.body));
    match (issue.kind(), title) {
        (ItemKind::Issue, Some(title)) => title,
        (ItemKind::Issue, None) => format!("Implement #{}", issue.number),
        (ItemKind::Pr, Some(title)) => format!("[{base}] {title}"),
        (ItemKind::Pr, None) => format!("[{base}] Backport #{}", issue.number),
    }
}

/// Makes sure that the Issue's pull requests that seem open still are. Returns how many it has had.
async fn refresh_pulls(outbox: &Outbox, issue: ItemNumber) -> Result<usize, Fault> {
    let pulls = outbox.store.read(move |tx| tx.pulls_for(issue)).await?;
    for (pull, _) in pulls.iter().filter(|(_, is_open)| *is_open) {
        if let Err(error) = outbox.producer.read(*pull, Freshness::New).await
            && !error.is_gone()
        {
            return Err(Fault::Failed(format!("cannot read #{pull}: {error}; try again")));
        }
    }
    Ok(pulls.len())
}
