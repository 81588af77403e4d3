//! What Braid asks Kubernetes for, and what a pod's status means. Pure.

use serde_json::{Value, json};

use crate::config::{POD_ROOT, Runner};
use crate::model::ids::Digest;
use crate::model::place::Place;

pub const CONTAINER: &str = "worker";
/// Its value is the same for all pods and volumes of one repository of one instance.
pub const OWNER_LABEL: &str = "braid/owner";
/// Its value changes with each start of Braid.
pub const RUN_LABEL: &str = "braid/run";
const PLACE_ANNOTATION: &str = "braid/place";
/// The user of the image in `contrib/kubernetes`. A pod template can name another.
const USER: u32 = 1000;

#[derive(Debug, PartialEq)]
pub enum PodState {
    Running,
    /// With what Kubernetes says of it.
    Unschedulable(String),
    Starting(String),
    NoImage(String),
    /// Its container cannot be made.
    Broken(String),
    Ended {
        is_out_of_memory: bool,
    },
    Deleting,
}

/// A worktree's pod and its volume have one name, so Kubernetes itself refuses a second pod there.
pub fn name(place: &Place) -> String {
    let item = place
        .path
        .parent()
        .and_then(|folder| folder.file_name())
        .unwrap_or_default();
    let digest = Digest::of(place.path.as_os_str().as_encoded_bytes()).to_string();
    format!("braid-{}-{}", item.display(), &digest[..12])
}

pub fn volume(runner: &Runner, owner: &str, place: &Place) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name(place),
            "labels": { OWNER_LABEL: owner },
            "annotations": { PLACE_ANNOTATION: json!(place).to_string() },
        },
        "spec": {
            "accessModes": ["ReadWriteOncePod"],
            "storageClassName": runner.storage_class,
            "resources": { "requests": { "storage": runner.volume_size.as_deref().unwrap_or("10Gi") } },
        },
    })
}

pub fn place_of(volume: &Value) -> Option<Place> {
    serde_json::from_str(volume["metadata"]["annotations"][PLACE_ANNOTATION].as_str()?).ok()
}

/// It is valid under the `restricted` Pod Security Standard. The operator's template is merged into it.
pub fn pod(runner: &Runner, place: &Place) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": name(place) },
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 2,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "fsGroup": USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "containers": [{
                "name": CONTAINER,
                "image": runner.image,
                "command": ["braid", "worker", "--hold"],
                "env": [{ "name": "HOME", "value": format!("{POD_ROOT}/home") }],
                "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
                "volumeMounts": [{ "name": "work", "mountPath": POD_ROOT }, { "name": "tmp", "mountPath": "/tmp" }],
            }],
            "volumes": [
                { "name": "work", "persistentVolumeClaim": { "claimName": name(place) } },
                { "name": "tmp", "emptyDir": {} },
            ],
        },
    })
}

/// Sets what no template may change.
pub fn claim_pod(mut pod: Value, owner: &str, run: &str, place: &Place) -> Value {
    pod["metadata"]["name"] = name(place).into();
    pod["metadata"]["labels"][OWNER_LABEL] = owner.into();
    pod["metadata"]["labels"][RUN_LABEL] = run.into();
    pod["spec"]["restartPolicy"] = "Never".into();
    // In a shared namespace, the end of the first process would not end the others.
    pod["spec"]["shareProcessNamespace"] = false.into();
    pod
}

pub fn state(pod: &Value) -> PodState {
    let status = &pod["status"];
    let entries = |key: &str| status[key].as_array().into_iter().flatten();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let said = |about: &Value| {
        format!("{} {}", text(&about["reason"]), text(&about["message"]))
            .trim()
            .to_owned()
    };
    let container = entries("containerStatuses").find(|container| container["name"] == CONTAINER);
    let state = container.map_or(&Value::Null, |container| &container["state"]);
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return PodState::Deleting;
    }
    if state["terminated"]["reason"] == "StartError" {
        return PodState::Broken(said(&state["terminated"]));
    }
    if state["terminated"].is_object() || status["phase"] == "Failed" {
        let is_evicted_for_memory = text(&status["message"]).contains("resource: memory");
        return PodState::Ended {
            is_out_of_memory: state["terminated"]["reason"] == "OOMKilled" || is_evicted_for_memory,
        };
    }
    if state["running"].is_object() {
        return PodState::Running;
    }
    let waiting = said(&state["waiting"]);
    let unscheduled =
        entries("conditions").find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    match (text(&state["waiting"]["reason"]).as_str(), unscheduled) {
        ("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName", _) => {
            PodState::NoImage(waiting)
        }
        ("CreateContainerConfigError" | "CreateContainerError", _) => PodState::Broken(waiting),
        (_, Some(condition)) => PodState::Unschedulable(said(condition)),
        _ => PodState::Starting(waiting),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_status_of_a_pod_has_its_meaning() {
        let container = |state: Value| json!({ "status": { "containerStatuses": [{ "name": CONTAINER, "state": state }] } });
        let unscheduled = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full" });
        for (pod, meaning) in [
            (json!({}), PodState::Starting(String::new())),
            (container(json!({ "running": {} })), PodState::Running),
            (
                container(json!({ "waiting": { "reason": "ErrImagePull" } })),
                PodState::NoImage("ErrImagePull".into()),
            ),
            (
                container(json!({ "terminated": { "reason": "StartError" } })),
                PodState::Broken("StartError".into()),
            ),
            (
                container(json!({ "terminated": { "reason": "OOMKilled" } })),
                PodState::Ended {
                    is_out_of_memory: true,
                },
            ),
            (
                container(json!({ "terminated": { "reason": "Completed" } })),
                PodState::Ended {
                    is_out_of_memory: false,
                },
            ),
            (
                json!({ "status": { "conditions": [unscheduled] } }),
                PodState::Unschedulable("Unschedulable full".into()),
            ),
            (
                json!({ "metadata": { "deletionTimestamp": "now" } }),
                PodState::Deleting,
            ),
        ] {
            assert_eq!(state(&pod), meaning, "{pod}");
        }
    }
}
