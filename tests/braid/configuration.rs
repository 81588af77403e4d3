//! Finding, checking and showing a configuration, and the folders that it implies.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use braid::config::Config;
use braid::home;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::operator::{Operator, mode};

const STARTER: &str = include_str!("../../braid.toml");

fn serving(repository: &str) -> String {
    STARTER.replace("owner/name", repository)
}

#[tokio::test]
async fn flags_outrank_variables_which_outrank_the_default() {
    async fn chosen(operator: &Operator, flags: &str) -> serde_json::Value {
        operator.json(&format!("config check {flags}")).await["repository"].take()
    }
    let mut operator = Operator::new();
    for key in ["default", "variable", "flag"] {
        operator.write(
            format!("home/instances/{key}/braid.toml"),
            serving(&format!("instance/{key}")),
        );
        operator.write(format!("{key}.toml"), serving(&format!("file/{key}")));
    }
    operator
        .run("config check")
        .await
        .failed(2, "none is the default");
    operator.write("home/default", "default\r\n");
    assert_eq!(chosen(&operator, "").await, "instance/default");
    operator.env.push(("BRAID_INSTANCE", "variable".into()));
    assert_eq!(chosen(&operator, "").await, "instance/variable");
    operator.env.push(("BRAID_CONFIG", "variable.toml".into()));
    assert_eq!(chosen(&operator, "").await, "file/variable");
    assert_eq!(chosen(&operator, "--instance flag").await, "instance/flag");
    assert_eq!(
        chosen(&operator, "--instance Instance/Flag").await,
        "instance/flag"
    );
    assert_eq!(
        chosen(&operator, "--instance flag --config flag.toml").await,
        "file/flag"
    );
    operator
        .run("config check --instance other")
        .await
        .failed(2, "choose one of: default, flag, variable");
}

#[tokio::test]
async fn a_file_in_the_current_folder_is_never_picked_up() {
    let operator = Operator::new();
    operator.write("braid.toml", STARTER);
    operator
        .run("config check")
        .await
        .failed(2, "Braid is not set up yet");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_says_why() {
    let operator = Operator::new();
    let check = async |bytes: &[u8]| {
        operator.write("braid.toml", bytes);
        operator.run("config check --config braid.toml").await
    };
    operator
        .run("config check --config braid.toml")
        .await
        .failed(2, "cannot read braid.toml");
    check(b"schema_version = 1\n[github]\nrepo = 1")
        .await
        .failed(2, "line 3: github.repo: unknown key");
    let ran = operator.run("config check --config braid.toml --json").await;
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(
        report["valid"] == false && report["error"].as_str().unwrap().contains("github.repo"),
        "{report}"
    );
    assert!(
        ran.code == 2 && !ran.stderr.contains("braid config check"),
        "{ran:#?}"
    );
    check(b"\xff\xfes\0c\0").await.failed(2, "save the file as UTF-8");
    let padded = |bytes: usize| STARTER.to_owned() + &"#".repeat(bytes - STARTER.len());
    check(padded(1 << 20).as_bytes()).await.succeeded();
    check(padded((1 << 20) + 1).as_bytes())
        .await
        .failed(2, "over 1 MiB");
}

#[tokio::test]
async fn no_query_and_no_error_shows_a_providers_secret() {
    let operator = Operator::new();
    let file = "home/instances/only/braid.toml";
    operator.write(
        file,
        STARTER.replacen("env = {}", "env = { API_KEY = \"sk-private\" }", 1),
    );
    for query in [
        "config show",
        "config show --json",
        "profile inspect default",
        "profile list --json",
    ] {
        let shown = operator.run(query).await.succeeded().stdout;
        assert!(
            shown.contains("API_KEY") && !shown.contains("sk-private"),
            "{query}: {shown}"
        );
    }
    for mistake in [
        "env = { API_KEY = sk-private }",
        "env = \"API_KEY=sk-private\"",
        "env = [\"K=sk-private\"]",
    ] {
        operator.write(file, STARTER.replacen("env = {}", mistake, 1));
        let ran = operator.run("config check").await;
        assert!(ran.code == 2 && !ran.stderr.contains("sk-private"), "{ran:#?}");
    }
}

#[tokio::test]
async fn a_profile_serves_only_what_no_earlier_one_took() {
    let operator = Operator::new();
    let second = "[[profiles]]\nid = \"coder\"\nprovider = \"other\"\nquiet_seconds = 0.5\n\
                  [providers.other]\nkind = \"pi\"\n";
    operator.write(
        "home/instances/only/braid.toml",
        STARTER.replace(", \"pr\"]", "]") + second,
    );
    let coder = operator.json("profile inspect coder").await;
    assert_eq!(
        [
            &coder["serves"],
            &coder["quiet_seconds"],
            &coder["event_threshold"]
        ],
        [&json!(["pr"]), &json!(0.5), &json!(8)]
    );
    assert_eq!(
        operator.run("profile list").await.succeeded().stdout,
        "ID       SERVES  PROVIDER  MODEL             SANDBOX\n\
         default  issue   codex     (the provider's)  workspace\n\
         coder    pr      other     (the provider's)  none\n"
    );
    operator
        .run("profile inspect other")
        .await
        .failed(2, "braid profile list");
}

#[tokio::test]
async fn a_broken_instance_is_listed_beside_a_running_one() {
    let operator = Operator::new();
    operator.write("home/instances/broken/braid.toml", "schema_version = 9");
    let config = Config::load(operator.write("home/instances/good/braid.toml", STARTER)).unwrap();
    home::prepare(&config).unwrap();
    let _serving = UnixListener::bind(config.socket_path()).unwrap();
    let listed = operator.json("instance list").await;
    assert!(listed[0]["error"].as_str().unwrap().contains("upgrade Braid"));
    assert_eq!(
        (&listed[1]["repository"], &listed[1]["running"]),
        (&json!("owner/name"), &json!(true))
    );
}

#[tokio::test]
async fn completions_offer_the_commands_and_flags_that_help_shows() {
    for shell in ["bash", "fish", "zsh"] {
        let script = Operator::new()
            .run(&format!("completions {shell}"))
            .await
            .succeeded()
            .stdout;
        assert!(
            ["doctor", "follow", "instance"]
                .iter()
                .all(|word| script.contains(word)),
            "{shell}"
        );
        assert!(!script.contains("watchdog"), "{shell}");
    }
}

#[tokio::test]
async fn output_that_nobody_reads_ends_the_command_quietly() {
    let operator = Operator::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let child = operator
        .command("completions bash")
        .stdout(writer)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_lone_file_gets_private_folders_and_one_key_however_many_prepare_it() {
    let operator = Operator::new();
    let config = Config::load(operator.write("lone/braid.toml", STARTER)).unwrap();
    fs::create_dir(config.secrets_dir()).unwrap();
    let prepare = || {
        home::prepare(&config).unwrap();
        home::operator_key(&config).unwrap().expose_secret().to_owned()
    };
    let keys = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(prepare))
            .map(|key| key.join().unwrap())
    });
    assert!(keys.iter().all(|key| *key == keys[0] && key.len() == 32));
    assert_eq!(
        [config.secrets_dir(), config.database_dir(), config.socket_dir()].map(mode),
        [0o700; 3]
    );
    assert_eq!(mode(config.operator_key_file()), 0o600);
}

#[test]
fn a_deep_instance_has_one_socket_by_any_route_and_refuses_a_borrowed_folder() {
    let operator = Operator::new();
    let file = operator.write(format!("{}braid.toml", "deep/".repeat(40)), STARTER);
    symlink(file.parent().unwrap(), operator.folder.join("link")).unwrap();
    let config = Config::load(&file).unwrap();
    assert_eq!(
        Config::load(operator.folder.join("link/braid.toml"))
            .unwrap()
            .socket_path(),
        config.socket_path()
    );

    home::prepare(&config).unwrap();
    UnixListener::bind(config.socket_path()).unwrap();
    fs::remove_dir_all(config.socket_dir()).unwrap();

    symlink(&operator.folder, config.socket_dir()).unwrap();
    let refusals = [home::prepare(&config).err(), home::operator_key(&config).err()];
    fs::remove_file(config.socket_dir()).unwrap();
    assert!(
        refusals
            .into_iter()
            .all(|refusal| refusal.unwrap().to_string().contains("is a link"))
    );
}
