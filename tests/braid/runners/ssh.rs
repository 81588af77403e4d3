//! A runner behind OpenSSH's own server and client, on loopback.

use std::net::TcpListener;

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use tokio::net::TcpStream;

use crate::journey;
use crate::operator::BRAID;
use crate::world::{Mode, World, eventually};

#[tokio::test]
#[ignore = "needs sshd"]
async fn an_issue_becomes_a_merged_pull_request_over_ssh() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    let operator = &world.operator;
    for key in ["host", "user"] {
        let keygen = operator
            .command_of("ssh-keygen", &format!("-q -t ed25519 -N '' -f {key}"))
            .status()
            .await;
        assert!(keygen.unwrap().success());
    }
    let folder = operator.folder.display();
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    operator.write(
        "sshd_config",
        format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n\
             StrictModes no\nPidFile none\nSetEnv HOME={folder}\n"
        ),
    );
    let client = operator.write(
        "ssh_config",
        format!(
            "Host build1\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nBatchMode yes\n\
             UserKnownHostsFile {folder}/known_hosts\nStrictHostKeyChecking accept-new\n"
        ),
    );
    // As root, sshd needs this folder, which only its system service would make.
    if nix::unistd::geteuid().is_root() {
        std::fs::create_dir_all("/run/sshd").unwrap();
    }
    let _sshd = operator
        .command_of("/usr/sbin/sshd", "-D -f sshd_config")
        .spawn()
        .unwrap();
    eventually("sshd to listen", async || {
        TcpStream::connect(("127.0.0.1", port)).await.ok()
    })
    .await;

    world.use_command_runner(&["ssh", "-F", client.to_str().unwrap(), "build1", BRAID]);
    journey::play(&mut world).await;
}
