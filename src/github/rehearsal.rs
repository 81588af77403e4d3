//! Tries Braid's reads on the real repository, for `braid doctor`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::document::{Optional, definition_names};
use super::transport::Call;
use super::{Client, Cursor, ErrorKind, Identity, Result};
use crate::model::ids::{ItemKind, ItemNumber};
use crate::model::list::{Filter, StateFilter};
use crate::model::snapshot::{Account, Field};
use crate::model::time::Time;

#[derive(Default)]
pub struct Rehearsal {
    /// The items that were read. In a new repository there are none, and GitHub only validates the queries.
    pub read: Vec<ItemNumber>,
    pub unavailable: BTreeSet<Field>,
    /// The queries that GitHub refuses and that Braid can do without, each with GitHub's reason.
    pub refused: Vec<String>,
}

#[derive(Deserialize)]
struct Listed {
    number: ItemNumber,
    pull_request: Option<IgnoredAny>,
}

impl Client {
    pub async fn rehearse(&self, identity: &Identity) -> Result<Rehearsal> {
        let newest = Call::get().with("state", "all").with("per_page", 100);
        let listed: Vec<Listed> = self.rest(newest, &["issues"]).await?.json()?;
        let issue = listed
            .iter()
            .find(|item| item.pull_request.is_none())
            .map(|item| item.number);
        let pull = listed
            .iter()
            .find(|item| item.pull_request.is_some())
            .map(|item| item.number);

        let mut rehearsal = Rehearsal::default();
        let mut nodes = Vec::new();
        for number in issue.into_iter().chain(pull) {
            let item = self.read(number).await?.item;
            nodes.push(item.node);
            rehearsal.unavailable.extend(item.unavailable);
            rehearsal.read.push(number);
        }
        let reading = self.reading();
        let number = pull.unwrap_or(ItemNumber(1));
        if rehearsal.read.is_empty() {
            reading
                .repository("Item", json!({ "number": number }), &|text| text)
                .await?;
        }
        let checks = reading
            .repository("Checks", json!({ "number": number }), &|text| text)
            .await;
        rehearsal.note_optional("Checks", checks)?;
        self.pull_digests(&[number]).await?;
        self.rehearse_lists().await?;
        self.updates_by_query(std::slice::from_ref(&identity.node_id))
            .await?;
        self.nodes::<IgnoredAny>("Titles", &nodes).await?;
        for operation in ["Pulls", "Reviews"] {
            reading.pulls(operation, &[number]).await?;
        }
        self.poll(&Cursor::starting_at(identity.now)).await?;
        // GitHub is never asked for an App's own role.
        let owner = Account::new(identity.owner());
        self.roles([identity.me.clone(), owner], Time::now()).await?;

        // These run only on long lists. GitHub validates a skipped field all the same, scopes included.
        let skipped =
            |text: String| text.replace("node(id: $id)", "__typename node(id: $id) @skip(if: true)");
        for operation in definition_names().filter(|name| name.starts_with("More")) {
            let tried = reading
                .query(operation, json!({ "id": "", "after": "" }), None, &skipped)
                .await;
            if continues_optional_list(operation) {
                rehearsal.note_optional(operation, tried)?
            } else {
                drop(tried?)
            }
        }
        Ok(rehearsal)
    }

    async fn rehearse_lists(&self) -> Result<()> {
        let search = Some("braid".to_owned());
        for (kind, search) in [
            (ItemKind::Issue, None),
            (ItemKind::Pr, None),
            (ItemKind::Issue, search),
        ] {
            let filter = Filter {
                kind,
                state: StateFilter::Open,
                labels: Vec::new(),
                search,
                limit: 1,
            };
            self.list(&filter).await?;
        }
        Ok(())
    }
}

impl Rehearsal {
    /// Records the outcome of a query that Braid can do without. Only a passing failure is an error.
    fn note_optional(&mut self, operation: &'static str, tried: Result<Value>) -> Result<()> {
        match tried {
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => self.refused.push(format!("{operation} ({error})")),
            Ok(_) => {}
        }
        Ok(())
    }
}

/// Such a list is continued only where its first page was served.
fn continues_optional_list(operation: &str) -> bool {
    let (initial, rest) = operation.trim_start_matches("More").split_at(1);
    let key = initial.to_lowercase() + rest;
    Optional::with_key(&key).is_some() || matches!(&*key, "fieldValues" | "contexts")
}
