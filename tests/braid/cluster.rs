//! The Kubernetes cluster that `.ci/cluster` starts. Braid has only the rights that `contrib/kubernetes` gives it.

use std::net::Ipv4Addr;

use braid::config::{Runner, RunnerKind};
use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::world::{Mode, World, eventually, seconds};

/// The address at which pods reach the tests.
const CONTROL_PLANE: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);

/// Not yet serving, in a namespace that has no pod and no worktree's volume.
pub async fn world(agent: Agent) -> World {
    let kubeconfig = std::env::var("BRAID_KUBECONFIG").expect("run this through .ci/cluster");
    kubectl("delete pods,persistentvolumeclaims --selector=braid/owner").await;

    let mut world = World::new(Mode::App, agent, StandIn::start().await).await;
    world.operator.env.push(("KUBECONFIG", kubeconfig));
    let mut runner = Runner::new(RunnerKind::Kubernetes, vec!["kubectl".into()]);
    runner.namespace = Some("braid".into());
    runner.image = Some("localhost/worker:1".into());
    runner.heartbeat_seconds = seconds(4.0);
    world.use_runner(runner);
    set_template(&mut world, |_| {});

    let model = world.model.url().port().unwrap();
    open_to_pods(model).await;
    let folder = world.operator.folder.join("agent").display().to_string();
    let provider = world.config.providers.get_mut("agent").unwrap();
    provider.command[0] = provider.command[0].rsplit('/').next().unwrap().to_owned();
    for value in provider.env.values_mut() {
        *value = value
            .replace("127.0.0.1", &CONTROL_PLANE.to_string())
            .replace(&folder, "/work/home");
    }
    world
}

/// The image is empty. The template mounts this machine's programs, and `change` may add to its `spec`.
pub fn set_template(world: &mut World, change: impl FnOnce(&mut Value)) {
    let programs = [
        ("usr", "/usr"),
        ("braid", "/opt/braid"),
        ("agents", "/opt/agents"),
    ];
    let mounts = programs.map(|(name, path)| json!({ "name": name, "mountPath": path, "readOnly": true }));
    let volumes = programs.map(
        |(name, _)| json!({ "name": name, "persistentVolumeClaim": { "claimName": name, "readOnly": true } }),
    );
    let mut spec =
        json!({ "containers": [{ "name": "worker", "volumeMounts": mounts }], "volumes": volumes });
    change(&mut spec);
    let file = world
        .operator
        .write("pod.json", json!({ "spec": spec }).to_string());
    world.config.runners.get_mut("far").unwrap().pod_template = Some(file);
}

/// As the cluster's administrator.
pub async fn kubectl(line: &str) -> String {
    let output = Command::new("kubectl")
        .arg("--namespace=braid")
        .args(line.split(' '))
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "kubectl {line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The names of Braid's objects of that kind.
pub async fn names(kind: &str) -> Vec<String> {
    let listed = kubectl(&format!("get {kind} --selector=braid/owner --output=name")).await;
    listed.lines().map(str::to_owned).collect()
}

pub async fn until_no_pod() {
    eventually("the pods to go", async || {
        names("pods").await.is_empty().then_some(())
    })
    .await;
}

async fn open_to_pods(port: u16) {
    let listener = TcpListener::bind((CONTROL_PLANE, port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                tokio::io::copy_bidirectional(&mut pod, &mut server).await
            });
        }
    });
}
