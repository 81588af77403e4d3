//! `braid doctor` on a sound instance, and on one with each thing broken.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use braid::config::{App, Config, Provider, ProviderKind, Sandbox};
use braid::demo::agent::LOGGED_OUT_FILE;
use braid::demo::agents::Agent;
use braid::demo::model::ScriptedModel;
use braid::demo::standin::{Fault, OPERATOR, On, Ruleset, StandIn, TokenKind};
use braid::model::snapshot::Role;
use braid::provider::Host;
use serde_json::Value;

use crate::collector::Collector;
use crate::faults::database;
use crate::operator::{BRAID, Operator};
use crate::world::{Mode, World};

const READS: &str = include_str!("../../src/github/graphql/reads.graphql");

struct Patient {
    github: StandIn,
    operator: Operator,
    config: Config,
    _model: ScriptedModel,
}

struct Diagnosis(Vec<Value>);

impl Patient {
    async fn new(github: StandIn, agent: Agent) -> Self {
        let (mut operator, model) = (Operator::new(), ScriptedModel::start().await.unwrap());
        operator.env.push(("GH_TOKEN", github.token().into()));
        let provider = agent
            .scripted_provider(BRAID.as_ref(), model.url(), &operator.folder.join("agent"))
            .unwrap();
        let mut config = Config::new(&github.repository(), "main", provider, &operator.folder);
        config.github.api_url = github.api_url();
        config.server.ingress.set_port(0);
        config.server.health.set_port(0);
        if agent == Agent::Scripted {
            config.profiles[0].sandbox = Sandbox::None;
        }
        Self {
            github,
            operator,
            config,
            _model: model,
        }
    }

    async fn scripted() -> Self {
        Self::new(StandIn::start().await, Agent::Scripted).await
    }

    /// The key and the secret are saved as Windows would save them.
    fn become_app(&mut self) {
        self.config.github.app = Some(App {
            id: self.github.app_id(),
            private_key_file: self
                .operator
                .write("secrets/app.pem", self.github.app_key().replace('\n', "\r\n")),
            webhook_secret_file: self
                .operator
                .write("secrets/webhook", self.github.webhook_secret() + "\r\n"),
        });
    }

    async fn examine(&self) -> Diagnosis {
        self.operator.write("braid.toml", self.config.to_toml().unwrap());
        let ran = self.operator.run("doctor --json --config braid.toml").await;
        assert!(!ran.stdout.contains(self.github.token()));
        let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
        assert_eq!(ran.code, i32::from(report["ok"] == false));
        Diagnosis(report["checks"].as_array().unwrap().clone())
    }
}

impl Diagnosis {
    /// Exactly these checks failed, each with a remedy.
    #[track_caller]
    fn failed(&self, names: &[&str]) -> &Self {
        let failed = self
            .0
            .iter()
            .filter(|check| check["outcome"] == "failed" && check["remedy"].is_string());
        assert_eq!(
            failed.map(|check| &check["name"]).collect::<Vec<_>>(),
            names,
            "{:#?}",
            self.0
        );
        self
    }

    #[track_caller]
    fn says(&self, name: &str, outcome: &str, words: &str) -> &Self {
        let check = self.0.iter().find(|check| check["name"] == name).unwrap();
        assert!(
            check["outcome"] == outcome && check.to_string().contains(words),
            "{check:#}"
        );
        self
    }
}

#[tokio::test]
async fn a_sound_instance_passes_after_real_reads_and_no_write() {
    let (mut patient, collector) = (Patient::scripted().await, Collector::start().await);
    patient.config.telemetry.endpoint = Some(collector.url.clone());
    patient.examine().await.failed(&[]).says("reads", "ok", "no item");

    let maintainer = patient.github.by("maintainer");
    maintainer.open_issue("A fault", "It breaks.");
    maintainer.push("mend", "Mend it", &[("file", "mended")]);
    maintainer.open_pr("mend", "Mend it", "");
    (patient.examine().await.failed(&[]))
        .says("reads", "ok", "read #1 and #2")
        .says("token", "warning", "your own token")
        .says("sandbox main", "warning", "turns it off")
        .says("collector", "ok", "accepts OTLP");
    let tried: BTreeSet<_> = patient
        .github
        .requests()
        .into_iter()
        .filter_map(|it| it.operation)
        .collect();
    let queries = READS
        .lines()
        .filter_map(|line| Some(line.strip_prefix("query ")?.split_once('(')?.0.to_owned()));
    assert_eq!(tried, queries.collect());
    assert!(patient.github.writes().is_empty());

    patient.github.fault(On::graphql("Checks"), Fault::Status(403));
    patient.examine().await.failed(&[]).says(
        "reads",
        "warning",
        "optional queries: Checks (GitHub answered 403",
    );
}

#[tokio::test]
async fn rulesets_that_would_stop_a_branch_a_push_or_a_merge_are_named() {
    let mut patient = Patient::scripted().await;
    patient.become_app();
    patient
        .examine()
        .await
        .failed(&[])
        .says("push rules", "ok", "no ruleset");

    patient.github.configure(|settings| {
        settings.rulesets = vec![
            Ruleset::new("No new branches", "*", &["creation", "deletion"]),
            Ruleset::new("Signed", "*", &["required_signatures"]),
            Ruleset::new("Releases", "release/*", &["update"]),
        ];
    });
    (patient.examine().await.failed(&["branch rules", "push rules"]))
        .says(
            "branch rules",
            "failed",
            "`No new branches` forbids creating braid/issue-1",
        )
        .says("push rules", "failed", "`signing_key`")
        .says("merge rules", "warning", "`Signed` needs signed commits");

    patient
        .github
        .configure(|settings| settings.rulesets[0].bypassed_by.push("braid-app[bot]".into()));
    patient.config.profiles[0].signing_key = Some("3AA5C34371567BD2".to_owned().into());
    patient
        .examine()
        .await
        .failed(&[])
        .says("merge rules", "ok", "no ruleset");

    // A private repository on the free plan.
    patient.github.fault(On::path("/rules/"), Fault::Status(403));
    patient
        .examine()
        .await
        .failed(&[])
        .says("push rules", "skipped", "plan");
    assert!(patient.github.writes().is_empty());
}

#[tokio::test]
async fn the_rule_that_doctor_names_is_what_stops_a_pull_request() {
    let world = World::start(Mode::Token).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.github.configure(|settings| {
        settings
            .rulesets
            .push(Ruleset::new("Locked", "braid*", &["creation"]))
    });
    assert!(
        world
            .operator
            .run("doctor")
            .await
            .stdout
            .contains("FAIL  branch rules")
    );
    world
        .operator
        .run(&format!("gh pr ensure {issue}"))
        .await
        .failed(1, "Reference update failed");
}

#[tokio::test]
async fn a_tokens_scopes_and_kind_are_weighed() {
    let patient = Patient::scripted().await;
    let with_token = async |kind| {
        patient
            .github
            .configure(|settings| settings.personal_token = kind);
        patient.examine().await
    };
    let classic = |scopes| TokenKind::Classic { scopes };
    with_token(classic("repo"))
        .await
        .failed(&[])
        .says("workflows", "warning", "--scopes workflow");
    with_token(classic("repo, workflow"))
        .await
        .failed(&[])
        .says("workflows", "ok", "can push");
    with_token(classic("public_repo")).await.failed(&["permissions"]);

    let maintainer = patient.github.by("maintainer");
    let head = maintainer.push("mend", "Mend it", &[("file", "mended")]);
    maintainer.open_pr("mend", "Mend it", "");
    maintainer.report_check(&head, "test", braid::demo::standin::Outcome::Failure, "");
    (with_token(TokenKind::FineGrained).await.failed(&[]))
        .says("permissions", "warning", "Actions and Commit statuses")
        .says("reads", "warning", "Check runs need a classic token");
}

#[tokio::test]
async fn pull_requests_that_are_off_and_an_assignee_that_cannot_be_assigned_are_named() {
    let mut patient = Patient::scripted().await;
    patient
        .github
        .configure(|settings| settings.pulls_enabled = false);
    patient.config.github.assignee = Some("writer".into());
    (patient.examine().await.failed(&[]))
        .says("features", "warning", "pull requests are turned off")
        .says("assignee", "ok", "writer");
    for login in ["braid[bot]", "stranger"] {
        patient.config.github.assignee = Some(login.into());
        patient
            .examine()
            .await
            .failed(&["assignee"])
            .says("assignee", "failed", "cannot be assigned");
    }
}

#[tokio::test]
async fn a_token_that_no_agent_gets_is_no_warning() {
    let mut patient = Patient::scripted().await;
    patient.config.profiles[0].sandbox = Sandbox::Strict;
    patient.examine().await.says("token", "ok", "strict sandbox");
}

#[tokio::test]
async fn an_older_server_is_a_warning() {
    let patient = Patient::new(StandIn::start_enterprise().await, Agent::Scripted).await;
    patient
        .github
        .by("maintainer")
        .open_issue("A fault", "It breaks.");
    patient
        .examine()
        .await
        .failed(&[])
        .says("reads", "warning", "Context will lack");
}

#[tokio::test]
async fn every_fault_is_found_in_one_run() {
    let mut patient = Patient::scripted().await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let collector = Collector::start().await;
    patient.config.server.health = taken.local_addr().unwrap();
    patient.config.telemetry.endpoint = Some(collector.url.join("wrong").unwrap());
    patient.github.set_role(OPERATOR, Role::Read);
    patient
        .github
        .fault(On::graphql("MoreComments"), Fault::Status(403));
    patient
        .operator
        .write(patient.config.database_file(), "not a database, only some text");
    let instance_database = patient.config.for_instance_database().database_file();
    patient.operator.write(instance_database, "not a database either");
    patient.operator.write("source/notes.txt", "not a clone");
    patient.operator.write(format!("agent/{LOGGED_OUT_FILE}"), "");
    (patient.examine().await.failed(&[
        "permissions",
        "reads",
        "fetch",
        "provider main",
        "ports",
        "database",
        "instance database",
        "collector",
    ]))
    .says("provider main", "failed", r#""remedy":"run `codex login`"#)
    .says("provider main", "failed", r#"is not logged in""#)
    .says("ports", "failed", "server.health");
}

#[tokio::test]
async fn missing_programs_and_a_revoked_token_are_named() {
    let mut patient = Patient::scripted().await;
    patient.github.revoke_tokens();
    patient.operator.install("git", "echo git version 2.9.5");
    patient.config.providers.get_mut("main").unwrap().command = vec!["codex".into()];
    (patient
        .examine()
        .await
        .failed(&["git", "credentials", "provider main"]))
    .says("git", "failed", "too old")
    .says("reads", "skipped", "credentials")
    .says("provider main", "failed", "npm install");
}

#[tokio::test]
async fn a_profiles_choices_are_tried_and_an_unknown_acp_agent_is_warned_of() {
    let mut patient = Patient::scripted().await;
    patient.config.profiles[0].model = Some("scripted-other".into());
    patient
        .examine()
        .await
        .failed(&[])
        .says("profile default", "ok", "a session opens");

    let script = r#"answer() { read -r line; id=${line#*\"id\":}; echo "{\"id\":${id%%[!0-9]*},\"result\":$1}"; }
        answer '{"protocolVersion":1}'; answer '{"sessionId":"s"}'; read -r line"#;
    patient.config.providers.insert(
        "main".into(),
        Provider::new(ProviderKind::Acp, ["sh", "-c", script]),
    );
    (patient.examine().await.failed(&["profile default"]))
        .says("profile default", "failed", "offers no choice of model")
        .says("sandbox main", "warning", "a branch's own plug-ins");
}

#[tokio::test]
async fn an_app_is_checked_for_its_permissions_events_tunnel_and_installation() {
    let mut patient = Patient::scripted().await;
    patient.become_app();
    patient
        .operator
        .install("cloudflared", "echo cloudflared version 2026.1.0");
    patient
        .examine()
        .await
        .failed(&[])
        .says("tunnel", "ok", "2026.1.0")
        .says("webhook", "warning", "polls");
    assert!(
        patient
            .github
            .requests()
            .iter()
            .any(|request| request.path.ends_with("/permission"))
    );

    patient.config.tunnel.command = Some(vec!["wrangler".into()]);
    patient.github.configure_app(|app| {
        app.permissions.insert("contents".into(), "read".into());
        app.events.retain(|event| event != "issue_comment");
    });
    (patient.examine().await.failed(&["permissions", "tunnel"]))
        .says("permissions", "failed", "contents: write")
        .says("webhook", "warning", "issue_comment");

    patient.github.uninstall_app();
    patient
        .examine()
        .await
        .says("credentials", "failed", "not installed");
}

#[tokio::test]
async fn a_running_instance_keeps_its_processes_and_its_ports() {
    let mut patient = Patient::scripted().await;
    braid::home::prepare(&patient.config).unwrap();
    let health = TcpListener::bind("127.0.0.1:0").unwrap();
    patient.config.server.health = health.local_addr().unwrap();
    let _socket = UnixListener::bind(patient.config.socket_path()).unwrap();
    let host = Host::start(BRAID.into(), patient.config.providers_dir())
        .await
        .unwrap();
    let mut command = tokio::process::Command::new("sh");
    command
        .args(["-c", "read line; exit 7"])
        .stdin(std::process::Stdio::piped());
    let mut agent = host.spawn(command).unwrap();

    let entries = || fs::read_dir(&patient.config.runtime.root).unwrap().count();
    let before = entries();
    patient.examine().await.failed(&[]).says("ports", "ok", "running");
    assert_eq!(entries(), before);
    agent.stdin = None;
    assert_eq!(agent.wait().await.unwrap().code(), Some(7));
}

#[tokio::test]
async fn a_database_of_another_repository_is_named_by_doctor_and_by_serve() {
    let mut world = World::start(Mode::Token).await;
    world.stop().await;
    let another = "UPDATE settings SET value = json_set(value, '$.value.repository_id', 7, '$.value.configured', 'acme/other')
                   WHERE name = 'origin'";
    database(&world).execute(another, []).unwrap();
    assert!(
        world
            .operator
            .run("doctor")
            .await
            .stdout
            .contains("FAIL  repository")
    );
    world
        .operator
        .run("serve")
        .await
        .failed(1, "belongs to acme/other, not acme/widgets");
}

#[tokio::test]
async fn a_bad_configuration_is_the_only_check_and_exits_with_2() {
    let operator = Operator::new();
    let ran = operator.run("doctor").await;
    assert!(ran.stdout.starts_with("FAIL  configuration") && ran.stdout.contains("braid serve --repo"));
    ran.failed(2, "1 check failed");
}

#[tokio::test]
#[ignore = "needs Codex: run it through .ci/with-agents"]
async fn real_codex_reaches_the_socket_and_commits_inside_its_sandbox() {
    let mut patient = Patient::new(StandIn::start().await, Agent::Codex).await;
    patient
        .operator
        .env
        .push(("PATH", std::env::var("PATH").unwrap()));
    patient
        .examine()
        .await
        .failed(&[])
        .says("sandbox main", "ok", "committed");
}
