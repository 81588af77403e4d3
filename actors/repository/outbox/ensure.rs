//! Chooses the branch and the title for `pr ensure`, from what GitHub and the Store know.

use super::Outbox;
use super::submission::Fresh;
use crate::actors::repository::producer::Freshness;
use crate::context::ledger::Visibility;
use crate::context::visible;
use crate::model::ids::{ItemKind, ItemNumber};
use crate::model::part::{Key, Part};
use crate::model::snapshot::Item;
use crate::model::write::{HeadUse, Receipt};
use crate::socket::Fault;
use crate::store::{Author, Recorded};
use crate::writer::branch::{self, Head};
use crate::writer::request::{NewPull, base_for};

pub enum Ensured {
    /// There is such a pull request, or one is being opened.
    Already(Recorded),
    New(NewPull),
}

pub async fn plan(
    outbox: &Outbox,
    author: &Author,
    fresh: &Fresh,
    head: Option<&String>,
    title: Option<&String>,
) -> Result<Ensured, Fault> {
    let issue = &fresh.snapshot.item;
    let number = issue.number;
    if issue.kind() == ItemKind::Pr {
        let receipt = Receipt {
            url: issue.url.clone(),
            comment: None,
            number: Some(number),
        };
        return Ok(Ensured::Already(Recorded::Exists(receipt)));
    }
    let base = base_for(&fresh.snapshot)?;
    if head.is_some_and(|head| head == base) {
        return Err(Fault::Usage(format!(
            "`{base}` is the base branch: give another --head, or none"
        )));
    }
    let earlier_pulls = refresh_pulls(outbox, number).await?;
    let first_folder = head
        .and_then(|head| head.split('/').next())
        .unwrap_or(branch::PREFIX);
    let existing = outbox.github.branches_starting(first_folder).await?;

    // This comes after the branches are listed. Otherwise a branch that an earlier call made in between would be
    // taken for someone else's.
    let named_head = head.cloned();
    if let Some(recorded) = outbox
        .store
        .read(move |tx| tx.ensured(number, named_head.as_deref()))
        .await?
    {
        return Ok(Ensured::Already(recorded));
    }
    let (head, head_use) = match (head, issue.branches.as_slice()) {
        (Some(name), _) => (
            name.clone(),
            use_of_named(outbox, author, issue, name, &existing).await?,
        ),
        (None, [sole]) if sole.name != base => (sole.name.clone(), HeadUse::Commit),
        (None, _) => (
            branch::default_name(number, earlier_pulls, &existing),
            HeadUse::Create,
        ),
    };
    let title = title.cloned().unwrap_or_else(|| default_title(fresh));
    Ok(Ensured::New(NewPull {
        head,
        head_use,
        title,
    }))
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

/// The Issue's title, unless it is withheld.
fn default_title(fresh: &Fresh) -> String {
    let issue = &fresh.snapshot.item;
    let key = Key(issue.number, Part::Title);
    let entry = fresh
        .observed
        .as_ref()
        .and_then(|read| read.observation.ledger.entries.get(&key));
    if entry.is_some_and(|entry| entry.visibility == Visibility::Shown) {
        visible::line(&issue.title.body)
    } else {
        format!("Implement #{}", issue.number)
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
