//! A provider connected to the scripted model, in a scratch folder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use braid::agent_session::{
    AgentSession, Provider, ProviderError, SessionSpec, TurnEnd, TurnEvent, TurnInput,
};
use braid::config;
use braid::demo::agents::Agent;
use braid::demo::model::{ModelTurn, ScriptedModel};
use braid::provider::{self, Host};
use tempfile::TempDir;
use tokio::sync::mpsc::UnboundedReceiver;

pub const BRAID: &str = env!("CARGO_BIN_EXE_braid");

pub struct Rig {
    pub model: ScriptedModel,
    pub config: config::Provider,
    pub spec: SessionSpec,
    pub host: Host,
    pub root: PathBuf,
    _scratch: TempDir,
}

pub struct Events(pub UnboundedReceiver<TurnEvent>);

impl Rig {
    pub async fn new(agent: Agent) -> Self {
        // Codex does not set up its helper programs in a home under the system's temporary folder.
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let model = ScriptedModel::start().await.unwrap();
        let config = agent
            .scripted_provider(BRAID.as_ref(), model.url(), &root.join("home"))
            .unwrap();
        let host = Host::start(BRAID.into(), root.join("state/host")).await.unwrap();
        let spec = SessionSpec {
            worktree: root.join("worktree"),
            instructions: "Follow the house rules.".to_owned(),
            model: None,
            reasoning: None,
            env: BTreeMap::from([("BRAID_SESSION_TOKEN".to_owned(), "first-token".into())]),
            bin: root.join("bin"),
            source: root.join("source"),
            ..SessionSpec::default()
        };
        let set_up = "mkdir bin && ln -s \"$0\" bin/braid && git init -q source && cd source && \
                      git -c user.name=maintainer -c user.email=m@example.com commit -qm start --allow-empty && \
                      git worktree add -q ../worktree";
        let status = std::process::Command::new("sh")
            .args(["-c", set_up, BRAID])
            .current_dir(&root)
            .status();
        assert!(status.unwrap().success());
        Self {
            model,
            config,
            spec,
            host,
            root,
            _scratch: scratch,
        }
    }

    pub async fn connect(&self) -> Result<Arc<dyn Provider>, ProviderError> {
        provider::connect("main", &self.config, &self.host).await
    }

    pub async fn open(&self) -> (Arc<dyn Provider>, Box<dyn AgentSession>) {
        let provider = self.connect().await.unwrap();
        let session = provider.open(&self.spec, None).await.unwrap();
        (provider, session)
    }

    /// Starts a turn, and waits for it to reach the model.
    pub async fn ask(&self, session: &dyn AgentSession, context: &str, request: &str) -> (Events, ModelTurn) {
        let mut events = Events(session.start_turn(input(context, request)));
        tokio::select! {
            turn = soon(self.model.next_turn()) => (events, turn),
            end = events.peek_end() => panic!("the turn never reached the model: {end:?}"),
        }
    }
}

impl Events {
    /// The turn's end and the events before it, checked against the contract.
    pub async fn end(mut self) -> (TurnEnd, Vec<TurnEvent>) {
        let mut events = Vec::new();
        while let Some(event) = soon(self.0.recv()).await {
            events.push(event);
        }
        assert_eq!(events.remove(0), TurnEvent::Started);
        let Some(TurnEvent::Ended(end)) = events.pop() else {
            panic!("the turn has no end: {events:?}")
        };
        assert!(
            !events
                .iter()
                .any(|event| matches!(event, TurnEvent::Started | TurnEvent::Ended(_)))
        );
        (end, events)
    }

    async fn peek_end(&mut self) -> TurnEnd {
        until(|| self.0.is_closed()).await;
        let events = std::iter::from_fn(|| self.0.try_recv().ok());
        let Some(TurnEvent::Ended(end)) = events.last() else {
            panic!("the turn has no end")
        };
        end
    }
}

pub fn input(context: &str, request: &str) -> TurnInput {
    TurnInput {
        context: context.to_owned(),
        request: request.to_owned(),
        ..TurnInput::default()
    }
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future)
        .await
        .expect("waited for two minutes")
}

pub async fn until(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
