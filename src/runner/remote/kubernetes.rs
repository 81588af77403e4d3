//! Makes and removes a worktree's pod and volume, through `kubectl`, which brings every cloud's login.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use super::manifests::{self, CONTAINER, OWNER_LABEL, PodState, RUN_LABEL};
use super::{WorkerContext, transport};
use crate::config::{Runner, RunnerKind};
use crate::model::ids::Digest;
use crate::model::place::Place;
use crate::runner::Error;

/// A pod that takes longer is explained on its item. It is left to start, and the next try looks again.
const START_WAIT: Duration = Duration::from_secs(30);
const KUBECTL_WAIT: Duration = Duration::from_secs(30);
/// How long a pod's status may lag behind the end of its container.
const STATUS_LAG: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const NO_ROOM: &str = "its pod is pending, because no node has room or a volume for it";
const SLOW: &str = "its pod is still starting";

pub struct Cluster {
    runner: Runner,
    context: Arc<WorkerContext>,
}

impl Cluster {
    pub fn of(runner: &Runner, context: &Arc<WorkerContext>) -> Option<Self> {
        if runner.kind != RunnerKind::Kubernetes {
            return None;
        }
        Some(Self {
            runner: runner.clone(),
            context: context.clone(),
        })
    }

    /// Returns the command that runs `braid` in the worktree's new pod.
    pub async fn start_pod(&self, place: &Place) -> Result<Command, Error> {
        let name = manifests::name(place);
        let (has_volume, earlier) = tokio::try_join!(self.has_volume(place), self.pod_state(&name))?;
        if !has_volume {
            self.create(&manifests::volume(&self.runner, &self.context.label, place))
                .await?;
        }
        // A pod that has not started has had no worker. Deleting it would undo a wait for a new node or a large image.
        if !matches!(earlier, Some(PodState::Unschedulable(_) | PodState::Starting(_))) {
            if earlier.is_some() {
                self.replace_pod(place).await?;
            }
            self.create(&self.pod(place).await?).await?;
        }
        let is_decided = |state: &Option<PodState>| {
            !matches!(state, Some(PodState::Unschedulable(_) | PodState::Starting(_)))
        };
        let (public, detail) = match self.wait(&name, START_WAIT, is_decided).await? {
            Some(PodState::Running) => {
                let mut command = self.kubectl();
                command.args(["exec", "--stdin", &name, "--container", CONTAINER, "--", "braid"]);
                return Ok(command);
            }
            Some(PodState::Unschedulable(said)) => (NO_ROOM, said),
            Some(PodState::Starting(said)) => (SLOW, said),
            Some(PodState::NoImage(said)) => ("its pod cannot get its image", said),
            Some(PodState::Broken(said)) => ("its pod's container cannot start", said),
            Some(PodState::Ended {
                is_out_of_memory: true,
            }) => (
                "its pod ran out of memory",
                "raise the limit in the pod template".into(),
            ),
            _ => (
                "its pod ended before it was used",
                "check that the image runs this version of `braid`".into(),
            ),
        };
        Err(Error::runner(public, format!("{name}: {detail}")))
    }

    pub async fn has_volume(&self, place: &Place) -> Result<bool, Error> {
        let volume = self.get("persistentvolumeclaim", &manifests::name(place)).await?;
        Ok(volume.is_some_and(|volume| volume["metadata"]["deletionTimestamp"].is_null()))
    }

    pub async fn was_out_of_memory(&self, place: &Place) -> bool {
        let has_ended = |state: &Option<PodState>| *state != Some(PodState::Running);
        let state = self.wait(&manifests::name(place), STATUS_LAG, has_ended).await;
        matches!(
            state,
            Ok(Some(PodState::Ended {
                is_out_of_memory: true
            }))
        )
    }

    pub async fn delete_pod(&self, place: &Place) -> Result<(), Error> {
        self.delete(&["pod", &manifests::name(place)]).await
    }

    pub async fn delete_all(&self, place: &Place) -> Result<(), Error> {
        self.delete(&["pod,persistentvolumeclaim", &manifests::name(place)])
            .await
    }

    /// Deletes the pods of earlier runs of Braid, and lists the worktrees that have volumes.
    pub async fn sweep(&self, runner: &str) -> Result<Vec<Place>, Error> {
        let ours = format!("--selector={OWNER_LABEL}={}", self.context.label);
        self.delete(&["pods", &format!("{ours},{RUN_LABEL}!={}", self.run())])
            .await?;
        let listed = self
            .run_kubectl(&["get", "persistentvolumeclaims", &ours, "--output=json"], "")
            .await?;
        let listed = parse(&listed)?;
        let places = listed["items"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(manifests::place_of);
        Ok(places
            .filter(|place| place.runner.as_deref() == Some(runner))
            .collect())
    }

    /// A pod is never deleted by force: on a node that is cut off, it could still be writing to the volume.
    async fn replace_pod(&self, place: &Place) -> Result<(), Error> {
        let name = manifests::name(place);
        self.delete_pod(place).await?;
        match self.wait(&name, START_WAIT, Option::is_none).await? {
            None => Ok(()),
            Some(_) => Err(Error::runner(
                "its last pod still has the worktree, and that pod's node may be out of reach",
                format!("{name} is not yet gone; bring its node back, or remove the node from the cluster"),
            )),
        }
    }

    async fn pod(&self, place: &Place) -> Result<Value, Error> {
        let mut pod = manifests::pod(&self.runner, place);
        if let Some(template) = &self.runner.pod_template {
            let file = format!("--patch-file={}", template.display());
            let merge = [
                "patch",
                "--local",
                "--filename=-",
                "--type=strategic",
                &file,
                "--output=json",
            ];
            pod = parse(&self.run_kubectl(&merge, &pod.to_string()).await?)?;
        }
        Ok(manifests::claim_pod(pod, &self.context.label, &self.run(), place))
    }

    /// Returns the pod's state once it is the awaited one, or the time is up.
    async fn wait(
        &self,
        name: &str,
        longest: Duration,
        is_awaited: impl Fn(&Option<PodState>) -> bool,
    ) -> Result<Option<PodState>, Error> {
        let began = Instant::now();
        loop {
            let state = self.pod_state(name).await?;
            if is_awaited(&state) || began.elapsed() > longest {
                return Ok(state);
            }
            sleep((began.elapsed() / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    async fn pod_state(&self, name: &str) -> Result<Option<PodState>, Error> {
        Ok(self.get("pod", name).await?.as_ref().map(manifests::state))
    }

    async fn get(&self, kind: &str, name: &str) -> Result<Option<Value>, Error> {
        let found = self
            .run_kubectl(&["get", kind, name, "--ignore-not-found", "--output=json"], "")
            .await?;
        if found.is_empty() {
            Ok(None)
        } else {
            parse(&found).map(Some)
        }
    }

    /// The API server validates it. `kubectl` would first download the whole schema to do the same.
    async fn create(&self, manifest: &Value) -> Result<(), Error> {
        self.run_kubectl(
            &["create", "--validate=false", "--filename=-"],
            &manifest.to_string(),
        )
        .await
        .map(drop)
    }

    async fn delete(&self, what: &[&str]) -> Result<(), Error> {
        self.run_kubectl(
            &[&["delete", "--wait=false", "--ignore-not-found"], what].concat(),
            "",
        )
        .await
        .map(drop)
    }

    fn run(&self) -> String {
        Digest::of(self.context.host.mark().1).to_string()
    }

    fn kubectl(&self) -> Command {
        let mut command = transport::command(&self.runner);
        command.arg(format!(
            "--namespace={}",
            self.runner.namespace.as_deref().unwrap_or_default()
        ));
        command
    }

    async fn run_kubectl(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>, Error> {
        let mut command = self.kubectl();
        command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let run = async {
            let mut child = command.kill_on_drop(true).spawn()?;
            // A `kubectl` that stops reading says why in its own output.
            if let Some(mut stdin) = child.stdin.take() {
                stdin.write_all(input.as_bytes()).await.ok();
            }
            child.wait_with_output().await
        };
        let said = match timeout(KUBECTL_WAIT, run).await {
            Ok(Ok(output)) if output.status.success() => return Ok(output.stdout),
            Ok(Ok(output)) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Ok(Err(error)) => format!("it cannot be started: {error}"),
            Err(_) => "it gave no answer in 30 seconds".to_owned(),
        };
        Err(Error::runner(
            "its cluster refused a request, or cannot be reached",
            format!("`kubectl {}`: {said}", arguments[0]),
        ))
    }
}

/// Whether the pod should be left, since it may yet start.
pub fn is_still_starting(error: &Error) -> bool {
    matches!(error, Error::Runner { public, .. } if public == NO_ROOM || public == SLOW)
}

fn parse(output: &[u8]) -> Result<Value, Error> {
    serde_json::from_slice(output)
        .map_err(|error| Error::runner("its cluster's answer cannot be read", error))
}
