//! Carries out one request from the socket: finds who asks and which repository is meant, and asks that.

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Control;
use crate::actors::repository::RepositoryHandle;
use crate::keys::Caller;
use crate::model::ids::ItemNumber;
use crate::reference::ItemReference;
use crate::socket::{Fault, Operation, Request};
use crate::status::{Listing, Pages};
use crate::store::Author;

pub enum Answer {
    Value(Value),
    /// Many lines, which may go on until the client leaves. An item comes with its repository.
    Logs {
        item: Option<(String, ItemNumber)>,
        follow: bool,
    },
    /// The Service is to stop once the client has been told.
    Stopping,
}

pub async fn perform(control: &Control, request: Result<Request, Fault>) -> Result<Answer, Fault> {
    let Request {
        key,
        repository,
        operation,
    } = request?;
    let of_item = operation
        .item()
        .and_then(ItemReference::repository)
        .map(str::to_owned);
    let named = of_item.or(repository);
    match control.keys.identify(&key) {
        Some(Caller::Operator) => for_operator(control, named.as_deref(), operation).await,
        Some(Caller::Session { repository, session }) => {
            let own = control.directory.with_id(repository).await?;
            let author = own.agent_of(session).await?;
            let other = named.filter(|name| !own.is_called(name));
            for_agent(control, &own, author, other.as_deref(), operation)
                .await
                .map(Answer::Value)
        }
        Some(Caller::Worker { .. }) | None => Err(Fault::Failed(
            "refused: the request has neither a session's token nor the operator's key".into(),
        )),
    }
}

/// `other` is the repository that the request names, if that is not the agent's own.
async fn for_agent(
    control: &Control,
    own: &RepositoryHandle,
    author: Author,
    other: Option<&str>,
    operation: Operation,
) -> Result<Value, Fault> {
    let readable = other.map(|name| control.directory.readable_from(own, name));
    match (operation, readable, author.claim()) {
        (Operation::Read(read), Some(other), Some(claim)) => own.read_other(claim, &other?, read).await,
        (Operation::Read(read), ..) => own.read(&author, read).await,
        (Operation::GitToken, Some(Ok(other)), Some(claim)) => Ok(json!(
            own.token_to_fetch(claim, &other, None).await?.expose_secret()
        )),
        // Git asks for any address on GitHub, such as a submodule's. GitHub decides what the token is good for.
        (Operation::GitToken, ..) => Ok(json!(own.git_token(&author).await?.expose_secret())),
        (Operation::Write(_), Some(_), _) => Err(Fault::Usage(format!(
            "this agent serves {}, and can write to no other repository",
            own.name()
        ))),
        (Operation::Write(request), ..) => Ok(json!(own.write(author, request).await?)),
        _ => Err(Fault::only_for_the_operator()),
    }
}

pub(super) async fn for_operator(
    control: &Control,
    named: Option<&str>,
    operation: Operation,
) -> Result<Answer, Fault> {
    let repository = || control.directory.choose(named);
    let value = match operation {
        Operation::Write(request) => json!(repository().await?.write(Author::Operator, request).await?),
        Operation::Read(read) => repository().await?.read(&Author::Operator, read).await?,
        Operation::GitToken => json!(
            repository()
                .await?
                .git_token(&Author::Operator)
                .await?
                .expose_secret()
        ),
        Operation::Settings => {
            let fingerprint = control.config.get().fingerprint();
            json!(fingerprint.map_err(|error| Fault::Failed(error.to_string()))?)
        }
        Operation::Dashboard => json!(control.about.dashboard_link(&control.keys.control_key())),
        Operation::Reload => json!(control.repositories.reload().await?),
        Operation::Shutdown { drain } => {
            control.shut_down(drain).await;
            return Ok(Answer::Stopping);
        }
        Operation::Summary(listing) => json!(control.report(listing).await),
        Operation::Status { item: None } => json!(control.report(Listing::ALL).await),
        Operation::Status { item: Some(item) } => {
            json!(
                repository()
                    .await?
                    .item_report(item.number(), Pages::default())
                    .await?
            )
        }
        Operation::Pause { item: None, paused } => json!(control.pause_all(paused).await?),
        Operation::Pause {
            item: Some(item),
            paused: true,
        } => json!(repository().await?.pause(Some(item.number())).await?),
        Operation::Pause {
            item: Some(item),
            paused: false,
        } => json!(repository().await?.resume(Some(item.number())).await?),
        Operation::Stop { item } => json!(repository().await?.stop(item.number()).await?),
        Operation::Forget { item } => json!(repository().await?.forget(item.number()).await?),
        Operation::Logs { item: None, follow } => return Ok(Answer::Logs { item: None, follow }),
        Operation::Logs {
            item: Some(item),
            follow,
        } => {
            let name = repository().await?.config().github.repository.clone();
            return Ok(Answer::Logs {
                item: Some((name, item.number())),
                follow,
            });
        }
        #[cfg(feature = "crash-requests")]
        Operation::Crash { actor } => json!(control.service.crash(actor).await?),
    };
    Ok(Answer::Value(value))
}
