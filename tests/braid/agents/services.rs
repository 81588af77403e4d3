//! The service files in `contrib/`, as far as they can be tried without their service managers.

use std::process::Command;

use super::*;
use crate::operator::Operator;

const LAUNCHD_AGENT: &str = include_str!("../../../contrib/braid.plist");

/// Runs the agent's script as launchd would, with `braid` played by `script`.
fn launchd_command(operator: &Operator, script: &str) -> Command {
    let (_, rest) = LAUNCHD_AGENT.split_once("<![CDATA[").unwrap();
    let (wrapper, _) = rest.split_once("]]>").unwrap();
    let braid = operator.install("braid", script);
    let mut command = Command::new("/bin/sh");
    command.args(["-c", wrapper]).env("HOME", &operator.folder);
    command.env(
        "PATH",
        format!("{}:/usr/bin:/bin", braid.parent().unwrap().display()),
    );
    command
}

#[test]
fn launchd_gives_braid_its_secrets_and_restarts_it_unless_its_configuration_is_bad() {
    let operator = Operator::new();
    operator.write(
        ".braid/instances/KEY/secrets/environment",
        "CLAUDE_CODE_OAUTH_TOKEN=scripted\n",
    );
    // launchd starts it again after any status but 0.
    for (braid_status, status) in [(0, 0), (1, 1), (2, 0)] {
        let script = format!(r#"echo "$* $CLAUDE_CODE_OAUTH_TOKEN"; exit {braid_status}"#);
        let output = launchd_command(&operator, &script).output().unwrap();
        assert_eq!(output.stdout, b"serve --instance KEY scripted\n");
        assert_eq!(output.status.code(), Some(status));
    }
}

#[tokio::test]
async fn launchds_signal_reaches_braid_which_gets_time_to_stop() {
    let operator = Operator::new();
    let script = r#"trap 'sleep 0.2; touch "$HOME/stopped"; exit 0' TERM
        touch "$HOME/started"; for _ in $(seq 1200); do sleep 0.05; done"#;
    let mut service = launchd_command(&operator, script).spawn().unwrap();
    eventually("the start", async || {
        operator.folder.join("started").exists().then_some(())
    })
    .await;
    kill(Pid::from_raw(service.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert!(service.wait().unwrap().success());
    assert!(operator.folder.join("stopped").exists());
}
