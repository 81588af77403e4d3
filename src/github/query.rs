//! Runs GraphQL operations: sorts the errors that come inside HTTP 200, and pages connections to their ends.

use std::sync::atomic::{AtomicU32, Ordering};

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::budget::Resource;
use super::coordinator::Update;
use super::document::{Document, Optional};
use super::error::excerpt;
use super::transport::{Call, RETRY_WAITS, doubt, unreadable};
use super::{Client, Error, ErrorKind, Result};
use crate::model::ids::ItemNumber;

/// Connections to Issues, some of which may be in repositories that the credential cannot see.
const LINK_KEYS: [&str; 3] = ["links", "manualLinks", "linked"];

/// More pages in one query could run into GitHub's time limit.
const GUESSED_PAGES: usize = 4;

/// The queries of one read. They share a page size, which shrinks when GitHub cannot keep up.
pub(super) struct Reading<'a> {
    pub client: &'a Client,
    size: AtomicU32,
}

#[derive(Deserialize)]
pub(super) struct Reply {
    #[serde(default)]
    pub data: Value,
    errors: Option<Vec<GraphQlError>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GraphQlError {
    #[serde(rename = "type")]
    kind: Option<String>,
    message: String,
    path: Option<Vec<Value>>,
    locations: Option<Vec<Place>>,
    extensions: Value,
}

#[derive(Deserialize)]
struct Place {
    line: usize,
}

impl Client {
    pub(super) fn reading(&self) -> Reading<'_> {
        Reading {
            client: self,
            size: AtomicU32::new(100),
        }
    }

    pub(super) async fn mutate(&self, operation: &str, variables: Value) -> Result<()> {
        let reply = self
            .graphql(Document::new(operation, &[]).text(), &variables, true)
            .await?;
        match reply.errors.unwrap_or_default().first() {
            None if reply.data.is_null() => {
                Err(Error::new(ErrorKind::Uncertain, "GitHub gave an empty answer"))
            }
            None => Ok(()),
            Some(fault) if fault.is("NOT_FOUND") => {
                // Everything in a repository that is out of sight is "not found" too.
                self.confirm().await?;
                Err(fault.error(ErrorKind::Gone))
            }
            Some(fault) if fault.message.contains("too quickly") => Err(fault.error(ErrorKind::Transient)),
            Some(fault) => Err(fault.to_error(true)),
        }
    }

    /// Runs an operation that selects `nodes(ids: $ids)`. A node that has gone, or is out of sight, is left out.
    pub(super) async fn nodes<Node: DeserializeOwned>(
        &self,
        operation: &str,
        ids: &[impl Serialize],
    ) -> Result<Vec<Node>> {
        let text = Document::new(operation, &[]).text();
        let Reply { data, errors } = self.graphql(text, &json!({ "ids": ids }), false).await?;
        if !data["nodes"].is_array() {
            let first = errors.unwrap_or_default().into_iter().next();
            return Err(first.map_or_else(incomplete, |fault| fault.to_error(false)));
        }
        let nodes =
            Vec::<Option<Node>>::deserialize(&data["nodes"]).map_err(|error| unreadable(&error, false))?;
        Ok(nodes.into_iter().flatten().collect())
    }

    pub(super) async fn graphql(&self, text: String, variables: &Value, write: bool) -> Result<Reply> {
        let body = json!({ "query": text, "variables": variables });
        let call = Call {
            resource: Resource::GraphQl,
            write,
            ..Call::post(body)
        };
        match self.attempt(&call, &self.graphql_url()?).await?.accepted() {
            Err(error) if error.kind() == ErrorKind::Gone => Err(Error::new(
                ErrorKind::Transient,
                "the host has no GraphQL API: check github.api_url",
            )),
            answer => answer?.json(),
        }
    }
}

impl Reading<'_> {
    /// Runs an operation that starts at `repository`, and gives that object, in which a missing item is null.
    /// `adapt` may add to the operation's text.
    pub async fn repository(
        &self,
        operation: &str,
        mut variables: Value,
        adapt: &(dyn Fn(String) -> String + Sync),
    ) -> Result<Value> {
        for again in [false, true] {
            let location = if again {
                self.client.confirm().await?
            } else {
                self.client.location()
            };
            let (owner, name) = location.owner_and_name();
            (variables["owner"], variables["name"]) = (owner.into(), name.into());
            let mut data = self.query(operation, variables.clone(), None, adapt).await?;
            if let Some(login) = data["viewer"]["login"].as_str() {
                self.client.note_viewer(login);
            }
            let repository = data["repository"].take();
            if let (Some(id), Some(name)) = (
                repository["databaseId"].as_u64(),
                repository["nameWithOwner"].as_str(),
            ) && self.client.recognise(id, name)
            {
                return Ok(repository);
            }
        }
        Err(self.client.out_of_sight())
    }

    /// Runs an operation that selects `pull0`, with that line repeated for each pull request. #12 is then `pull12`.
    pub async fn pulls(&self, operation: &str, pulls: &[ItemNumber]) -> Result<Value> {
        let repeat = |line: &str| {
            if !line.trim_start().starts_with("pull0:") {
                return format!("{line}\n");
            }
            pulls
                .iter()
                .map(|pull| line.replace('0', &pull.to_string()) + "\n")
                .collect()
        };
        self.repository(operation, json!({}), &|text| text.lines().map(repeat).collect())
            .await
    }

    /// Fetches the remaining pages of every connection within `value`, side by side.
    pub fn complete<'a>(&'a self, value: &'a mut Value) -> BoxFuture<'a, Result<()>> {
        async move {
            let mut unfinished = Vec::new();
            find_unfinished(value, &mut unfinished);
            try_join_all(
                unfinished
                    .into_iter()
                    .map(|(id, key, connection)| self.finish(id, key, connection)),
            )
            .await?;
            Ok(())
        }
        .boxed()
    }

    async fn finish(&self, id: Value, key: &str, connection: &mut Value) -> Result<()> {
        let (initial, rest) = key.split_at(1);
        let operation = format!("More{}{rest}", initial.to_uppercase());
        // Only an item's comments run to many pages in the ordinary way.
        let list = id.as_str().filter(|_| key == "comments").map(str::to_owned);
        let page_ends = &self.client.shared.page_ends;
        let earlier = list
            .as_ref()
            .and_then(|list| page_ends.get(list))
            .unwrap_or_default();
        let mut ends = Vec::new();
        while has_next_page(connection) {
            let after = end_of(connection)?;
            let guesses = guess_starts(&earlier, &after);
            let variables = json!({ "id": id, "after": after });
            let adapt = |text: String| with_pages_after(&text, guesses);
            let mut data = self.query(&operation, variables, Some(key), &adapt).await?;
            append_page(connection, data.pointer_mut("/node/page"))?;
            ends.push(after);
            // A guessed page counts only if it starts exactly where the last one has just ended.
            for (index, start) in guesses.iter().enumerate() {
                if !has_next_page(connection) || end_of(connection)? != *start {
                    break;
                }
                append_page(connection, data.pointer_mut(&format!("/node/page{index}")))?;
                ends.push(start.clone());
            }
        }
        if let Some(list) = list {
            page_ends.insert(list, ends);
        }
        self.complete(&mut connection["nodes"]).await
    }

    /// `paging` is the key of the connection that the operation continues.
    pub async fn query(
        &self,
        operation: &str,
        mut variables: Value,
        paging: Option<&str>,
        adapt: &(dyn Fn(String) -> String + Sync),
    ) -> Result<Value> {
        let coordinator = &self.client.shared.coordinator;
        let mut without = if paging.is_some() {
            Vec::new()
        } else {
            coordinator.unserved().await?
        };
        let mut waits = RETRY_WAITS.into_iter();
        loop {
            let document = Document::new(operation, &without);
            let (text, size) = (adapt(document.text()), self.size.load(Ordering::Relaxed));
            if text.contains("$size") {
                variables["size"] = size.into();
            }
            let reply = self.client.graphql(text, &variables, false).await;
            match reply.and_then(|reply| judge(reply, &document, paging)) {
                Ok(Verdict::Usable(data)) => return Ok(data),
                Ok(Verdict::LeaveOut(optionals)) => {
                    optionals
                        .iter()
                        .for_each(|&optional| coordinator.record(Update::Unserved(optional)));
                    without.extend(optionals);
                }
                Err(error) => match waits.next() {
                    Some(wait) if error.kind() == ErrorKind::Transient => {
                        self.size.fetch_min((size / 4).max(10), Ordering::Relaxed);
                        tokio::time::sleep(wait).await;
                    }
                    _ => return Err(error),
                },
            }
        }
    }
}

enum Verdict {
    Usable(Value),
    /// Ask again without these.
    LeaveOut(Vec<Optional>),
}

/// An answer with errors is usable only if each of them is accounted for.
fn judge(reply: Reply, document: &Document, paging: Option<&str>) -> Result<Verdict> {
    let Reply { mut data, errors } = reply;
    let (mut leave_out, mut failure) = (Vec::new(), None);
    for fault in errors.unwrap_or_default() {
        if !fault.try_repair(&mut data, paging) {
            let blamed = fault.blame(document);
            if blamed.is_empty() {
                failure.get_or_insert(fault.to_error(false));
            }
            leave_out.extend(blamed);
        }
    }
    match failure {
        _ if !leave_out.is_empty() => Ok(Verdict::LeaveOut(leave_out)),
        Some(error) => Err(error),
        None if data.is_object() => Ok(Verdict::Usable(data)),
        None => Err(incomplete()),
    }
}

impl GraphQlError {
    fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    fn is_denial(&self) -> bool {
        self.is("FORBIDDEN") || self.is("INSUFFICIENT_SCOPES")
    }

    /// The document does not fit the host's schema.
    fn is_misfit(&self) -> bool {
        self.extensions["code"].is_string() || self.message.contains("doesn't exist")
    }

    fn path(&self) -> &[Value] {
        self.path.as_deref().unwrap_or_default()
    }

    /// Whether the rest of `data` stands despite this. An optional key that was denied is removed from it.
    fn try_repair(&self, data: &mut Value, paging: Option<&str>) -> bool {
        let path = self.path();
        if self.is("NOT_FOUND") && path.len() <= 2 && path.first().is_some_and(|root| root == "repository") {
            return data.is_object();
        }
        if !self.is_denial() && !self.is("NOT_FOUND") {
            return false;
        }
        // A private fork can be outside the App's installation. The pull request is readable all the same.
        if let Some(at) = path.iter().position(|step| step == "headRepository") {
            let Some(Value::Object(pull)) = value_at(data, &path[..at]) else {
                return false;
            };
            pull.insert("headRepository".into(), Value::Null);
            pull.insert("headRepositoryDenied".into(), true.into());
            return true;
        }
        let key_at = |at: usize| {
            path[at]
                .as_str()
                .map(|key| paging.filter(|_| key == "page").unwrap_or(key))
        };
        let lenient = |key: &str| Optional::with_key(key).is_some() || LINK_KEYS.contains(&key);
        let Some(at) = (0..path.len()).rfind(|&at| key_at(at).is_some_and(lenient)) else {
            return false;
        };
        let holder = value_at(data, &path[..at]);
        let (Some(Value::Object(holder)), Some(key)) = (holder, path[at].as_str()) else {
            return false;
        };
        if holder
            .get(key)
            .is_some_and(|value| !value.get("nodes").unwrap_or(value).is_null())
        {
            // Only single entries are out of sight, and they are null.
            return true;
        }
        holder.remove(key);
        Optional::with_key(key).is_some()
    }

    fn blame(&self, document: &Document) -> Vec<Optional> {
        if !self.is_denial() && !self.is_misfit() {
            return Vec::new();
        }
        let mut blamed: Vec<_> = self
            .locations
            .iter()
            .flatten()
            .flat_map(|at| document.blame(at.line))
            .collect();
        if blamed.is_empty() {
            let on_path = self
                .path()
                .iter()
                .filter_map(Value::as_str)
                .find_map(Optional::with_key);
            let projects = self.message.contains("read:project");
            blamed.extend(document.optionals().filter(|&optional| {
                Some(optional) == on_path || (projects && optional.fragment.ends_with("Projects"))
            }));
        }
        blamed
    }

    fn to_error(&self, write: bool) -> Error {
        let permanent = self.is_denial() || self.is_misfit() || self.is("UNPROCESSABLE");
        self.error(if permanent {
            ErrorKind::Refused
        } else {
            doubt(write)
        })
    }

    fn error(&self, kind: ErrorKind) -> Error {
        Error::new(kind, format!("GitHub answered: {}", excerpt(&self.message)))
    }
}

fn value_at<'a>(data: &'a mut Value, path: &[Value]) -> Option<&'a mut Value> {
    path.iter().try_fold(data, |value, step| match step.as_u64() {
        Some(index) => value.get_mut(usize::try_from(index).ok()?),
        None => value.get_mut(step.as_str()?),
    })
}

pub(super) fn incomplete() -> Error {
    Error::new(
        ErrorKind::Transient,
        "GitHub gave only a part of what was asked for",
    )
}

/// Where the pages that follow the one after `cursor` started in an earlier read. One query can ask for them all,
/// and costs one point like any other.
fn guess_starts<'a>(earlier: &'a [String], cursor: &str) -> &'a [String] {
    let at = earlier.iter().position(|end| end == cursor);
    let later = at.map_or(&[][..], |at| &earlier[at + 1..]);
    &later[..later.len().min(GUESSED_PAGES)]
}

/// Repeats each line that selects `page`, as `page0` and so on, once for each of `starts`.
fn with_pages_after(operation: &str, starts: &[String]) -> String {
    let mut text = String::new();
    for line in operation.lines() {
        text.extend([line, "\n"]);
        for (index, start) in starts.iter().enumerate().filter(|_| line.contains(" page: ")) {
            let line = line.replace(" page: ", &format!(" page{index}: "));
            text.extend([&line.replace("$after", &json!(start).to_string()), "\n"]);
        }
    }
    text
}

fn append_page(connection: &mut Value, page: Option<&mut Value>) -> Result<()> {
    let Some(Value::Object(mut page)) = page.map(Value::take) else {
        return Err(incomplete());
    };
    let (Some(Value::Array(more)), Some(info)) = (page.remove("nodes"), page.remove("pageInfo")) else {
        return Err(incomplete());
    };
    let is_repeat = !more.is_empty() && info["endCursor"] == connection["pageInfo"]["endCursor"];
    if is_repeat {
        return Err(incomplete());
    }
    connection["nodes"]
        .as_array_mut()
        .ok_or_else(incomplete)?
        .extend(more);
    connection["pageInfo"] = info;
    Ok(())
}

fn end_of(connection: &Value) -> Result<String> {
    let cursor = connection["pageInfo"]["endCursor"].as_str();
    cursor.map(str::to_owned).ok_or_else(incomplete)
}

fn has_next_page(connection: &Value) -> bool {
    connection["pageInfo"]["hasNextPage"] == true
}

/// Collects the outermost connections that have more pages, each with its owner's id and its key.
fn find_unfinished<'a>(value: &'a mut Value, found: &mut Vec<(Value, &'a str, &'a mut Value)>) {
    match value {
        Value::Array(elements) => elements
            .iter_mut()
            .for_each(|element| find_unfinished(element, found)),
        Value::Object(fields) => {
            let id = fields.get("id").cloned().unwrap_or_default();
            for (key, field) in fields {
                if has_next_page(field) {
                    found.push((id.clone(), key, field));
                } else {
                    find_unfinished(field, found);
                }
            }
        }
        _ => {}
    }
}
