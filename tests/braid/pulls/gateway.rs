//! Git through Braid's gateway, as a strict session has it. The test stands in for the sandbox's forwarded port.

use braid::demo::standin::{APP_BOT, Fault, On, Ruleset};
use braid::model::ids::ItemNumber;
use braid::worktree::gateway_settings;
use ring::digest::{SHA256, digest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use super::{Leftover, commit, handed_over};
use crate::operator::Ran;
use crate::world::{Mode, Turn, World, patiently};

/// A session's shell whose git has no credentials, and is led to the gateway.
struct Shell {
    session: Leftover,
    exports: String,
    token: String,
    _port: AbortOnDropHandle<()>,
}

impl Shell {
    async fn of(world: &World, turn: &mut Turn) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let token = turn.ok("printenv BRAID_SESSION_TOKEN").await;
        let settings = gateway_settings(
            &world.github.clone_url(),
            listener.local_addr().unwrap().port(),
            &token,
        );
        let mut exports = format!("export GIT_CONFIG_COUNT={}", settings.len());
        for (index, (key, value)) in settings.iter().enumerate() {
            exports += &format!(" GIT_CONFIG_KEY_{index}='{key}' GIT_CONFIG_VALUE_{index}='{value}'");
        }
        let socket = world.config.git_socket_path();
        let forward = async move {
            loop {
                let (mut git, _) = listener.accept().await.unwrap();
                let mut gateway = UnixStream::connect(&socket).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut git, &mut gateway).await });
            }
        };
        let session = Leftover::of(world, turn).await;
        Self {
            session,
            exports,
            token,
            _port: AbortOnDropHandle::new(tokio::spawn(forward)),
        }
    }

    async fn run(&self, line: &str) -> Ran {
        patiently(line, self.session.run(&format!("{}; {line}", self.exports))).await
    }

    async fn ok(&self, line: &str) -> String {
        self.run(line).await.succeeded().stdout.trim_end().to_owned()
    }

    async fn is_refused(&self, push: &str, why: &str) {
        let ran = self.run(&format!("git push {push}")).await;
        let has_reason = ran
            .stderr
            .lines()
            .any(|line| line.contains("[remote rejected]") && line.contains(why));
        assert!(
            ran.code == 1 && has_reason,
            "`git push {push}` said {}",
            ran.stderr
        );
    }
}

async fn on_a_pull(world: &World) -> (ItemNumber, Turn, Shell) {
    let (pull, mut turn) = handed_over(world, "axle").await;
    let shell = Shell::of(world, &mut turn).await;
    shell.ok(&commit("fix.txt")).await;
    (pull, turn, shell)
}

/// How many pushes have reached GitHub, whatever it made of them.
fn pushes(world: &World) -> usize {
    let requests = world.github.requests();
    requests
        .iter()
        .filter(|request| request.path.ends_with("/git-receive-pack"))
        .count()
}

/// Sends the start of a request to the gateway.
async fn begin(world: &World, token: &str, line: &str, body_length: usize) -> UnixStream {
    let mut stream = UnixStream::connect(world.config.git_socket_path()).await.unwrap();
    let head = format!(
        "{line} HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {token}\r\nconnection: close\r\n\
         content-type: application/vnd.git-lfs+json\r\ncontent-length: {body_length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

async fn finish(mut stream: UnixStream, body: &str) -> String {
    stream.write_all(body.as_bytes()).await.unwrap();
    let mut answer = String::new();
    patiently("the gateway's answer", stream.read_to_string(&mut answer))
        .await
        .unwrap();
    answer
}

async fn ask(world: &World, token: &str, line: &str, body: &str) -> String {
    finish(begin(world, token, line, body.len()).await, body).await
}

#[tokio::test]
async fn git_fetches_and_pushes_its_own_branch_and_never_sees_the_token() {
    let world = World::start(Mode::Token).await;
    let (pull, turn, shell) = on_a_pull(&world).await;
    let main = world
        .maintainer
        .silently()
        .push("main", "Move on", &[("theirs.txt", "theirs")]);
    let traced = shell
        .run("export GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0; git fetch && git push")
        .await
        .succeeded();
    assert!(traced.stderr.contains("/repository.git/git-receive-pack"));
    assert!(!traced.stderr.contains("Basic") && !traced.stderr.contains(world.github.token()));
    assert_eq!(shell.ok("git rev-parse origin/main").await, main);

    // Past 1 MiB git first probes, and then sends its pack in chunks.
    let large = "head -c 3000000 /dev/urandom > large && git add large && git commit -qm Large";
    shell
        .ok(&format!(
            "{large} && git rebase -q origin/main && git push --force-with-lease"
        ))
        .await;
    assert_eq!(
        shell.ok("git rev-parse HEAD").await,
        world.github.pull(pull).head_sha
    );
    turn.end();
    world.assert_quiet().await;
}

#[tokio::test]
async fn no_other_ref_can_be_pushed_and_git_prints_why() {
    let world = World::start(Mode::App).await;
    let (_, _turn, shell) = on_a_pull(&world).await;
    shell.ok("git tag v1").await;
    for (push, why) in [
        ("origin HEAD:main", "only to its pull request's branch, `axle`"),
        ("origin HEAD:refs/heads/new", "only to its pull request's branch"),
        ("origin v1", "cannot push a tag"),
        ("origin --delete axle", "cannot delete"),
        (
            "origin HEAD:axle v1",
            "nothing was pushed, because of refs/tags/v1",
        ),
    ] {
        shell.is_refused(push, why).await;
    }
    assert_eq!(pushes(&world), 0);
}

#[tokio::test]
async fn a_protected_head_is_refused_but_not_one_that_only_has_conventions() {
    let world = World::start(Mode::App).await;
    let (_, _turn, shell) = on_a_pull(&world).await;
    let conventions = Ruleset::new(
        "Everywhere",
        "*",
        &["required_linear_history", "non_fast_forward"],
    );
    let guard = Ruleset {
        bypassed_by: vec![APP_BOT.into()],
        ..Ruleset::new("Releases", "axle", &["update"])
    };
    for (classic, rulesets) in [
        (vec!["axle".to_owned()], vec![conventions.clone()]),
        (vec![], vec![conventions.clone(), guard]),
    ] {
        world
            .github
            .configure(|settings| (settings.protected_branches, settings.rulesets) = (classic, rulesets));
        shell.is_refused("", "`axle` is a protected branch").await;
    }
    world
        .github
        .configure(|settings| settings.rulesets = vec![conventions]);
    shell.ok("git push").await;
    assert_eq!(pushes(&world), 1);
}

#[tokio::test]
async fn an_issue_a_fork_and_a_head_that_is_the_default_branch_can_fetch_but_not_push() {
    let world = World::start(Mode::App).await;
    let (_, on_issue) = world.mention_new_issue("It wobbles.").await;
    let fork = world
        .github
        .by("outsider")
        .open_fork_pr("main", "Greet", "", &[("fork.txt", "fork")]);
    world.maintainer.comment(fork, "@braid is this right?");
    let on_fork = world.next_turn().await;
    world
        .maintainer
        .push("stable", "Branch off", &[("stable.txt", "stable")]);
    world.maintainer.push("main", "Move on", &[("new.txt", "new")]);
    world
        .maintainer
        .open_pr_into("stable", "main", "Release", "@braid look at this");
    let on_main = world.next_turn().await;
    for (mut turn, why) in [
        (on_issue, "an Issue's agent cannot push"),
        (on_fork, "comes from a fork"),
        (on_main, "`main` is the default branch"),
    ] {
        let shell = Shell::of(&world, &mut turn).await;
        shell.ok(&format!("git fetch -q && {}", commit("fix.txt"))).await;
        shell.is_refused("--force origin HEAD:main", why).await;
    }
    assert_eq!(pushes(&world), 0);
}

#[tokio::test]
async fn a_stale_turn_cannot_push_even_if_no_webhook_came() {
    let world = World::start(Mode::App).await;
    let (pull, turn, shell) = on_a_pull(&world).await;
    world
        .maintainer
        .silently()
        .edit_description(pull, "Loosen it instead.");
    shell.is_refused("", "this turn is over").await;
    turn.interrupted().await;
    let _successor = world.next_turn().await;
    for command in ["git push", "git fetch"] {
        shell.run(command).await.failed(128, "this turn is over");
    }
    assert_eq!(pushes(&world), 0);
}

#[tokio::test]
async fn a_push_that_began_before_the_fence_and_ends_after_it_is_refused() {
    let world = World::start(Mode::App).await;
    let (pull, turn, shell) = on_a_pull(&world).await;
    let (old, new) = (
        world.github.pull(pull).head_sha,
        world.github.branch("main").unwrap(),
    );
    let command = format!("{old} {new} refs/heads/axle\0report-status");
    let commands = format!("{:04x}{command}0000", command.len() + 4);
    let mut push = begin(
        &world,
        &shell.token,
        "POST /repository.git/git-receive-pack",
        commands.len() + 4,
    )
    .await;
    push.write_all(commands.as_bytes()).await.unwrap();
    world.maintainer.comment(pull, "@braid stop");
    turn.interrupted().await;
    assert!(
        finish(push, "PACK")
            .await
            .contains("ng refs/heads/axle Braid: this turn is over")
    );
    assert_eq!(pushes(&world), 0);
}

#[tokio::test]
async fn a_push_waits_out_an_unreadable_item_and_a_revoked_token_but_not_a_merge() {
    let world = World::start(Mode::App).await;
    let (pull, _turn, shell) = on_a_pull(&world).await;
    let fault = world
        .github
        .fault(On::rest("GET", "/branches/axle"), Fault::Status(403));
    shell.is_refused("", "try again").await;
    world.github.clear_fault(fault);

    world.github.expire_tokens();
    world
        .github
        .fault(On::rest("POST", "/git-receive-pack").once(), Fault::Status(401));
    shell.ok("git push").await;
    assert_eq!(
        shell.ok("git rev-parse HEAD").await,
        world.github.pull(pull).head_sha
    );

    shell.ok(&commit("late.txt")).await;
    world.maintainer.silently().merge(pull);
    shell.is_refused("", "is merged").await;
}

#[tokio::test]
async fn the_credential_goes_only_to_the_own_repository_and_only_for_a_session() {
    let world = World::start(Mode::App).await;
    let (_, _turn, shell) = on_a_pull(&world).await;
    world.settle().await;
    let before = world.github.requests().len();
    let refs = "GET /repository.git/info/refs?service=git-upload-pack";
    let operator = std::fs::read_to_string(world.config.operator_key_file()).unwrap();
    for (token, line) in [
        ("", refs),
        (operator.trim(), refs),
        (
            &shell.token,
            "GET /acme/other.git/info/refs?service=git-upload-pack",
        ),
        (
            &shell.token,
            "GET /repository.git/../other.git/info/refs?service=git-upload-pack",
        ),
        (
            &shell.token,
            "GET /repository.git/info/lfs/locks/../../../../other.git/info/lfs/locks",
        ),
        (&shell.token, "POST /repository.git/info/lfs/locks/1/unlock"),
        (&shell.token, "GET /repository.git/info/lfs/transfer"),
    ] {
        assert!(
            ask(&world, token, line, "").await.starts_with("HTTP/1.1 403"),
            "{line}"
        );
    }
    assert_eq!(world.github.requests().len(), before);

    // Another repository, such as a submodule's, is asked directly and with no credential.
    for other in [".github.io.git", "-lib.git"] {
        let url = world.github.clone_url().replace(".git", other);
        shell
            .run(&format!("git ls-remote {url}"))
            .await
            .failed(128, "could not read Username");
    }
}

#[tokio::test]
async fn a_large_files_address_and_authority_stay_with_braid() {
    let world = World::start(Mode::App).await;
    let (pull, _turn, shell) = on_a_pull(&world).await;
    let oid = hex::encode(digest(&SHA256, b"large"));
    let batch = async |operation: &str| {
        let body = format!(r#"{{"operation":"{operation}","objects":[{{"oid":"{oid}","size":5}}]}}"#);
        ask(
            &world,
            &shell.token,
            "POST /repository.git/info/lfs/objects/batch",
            &body,
        )
        .await
    };
    let transfer = async |granted: &str, step: &str, body: &str| {
        assert!(
            !granted.contains("RemoteAuth") && !granted.contains("lfs-store"),
            "{granted}"
        );
        let granted: serde_json::Value =
            serde_json::from_str(granted.split_once("\r\n\r\n").unwrap().1).unwrap();
        let ticket = granted["objects"][0]["actions"][step]["header"]["braid-ticket"]
            .as_str()
            .unwrap();
        let headers = format!("{}\r\nbraid-ticket: {ticket}", shell.token);
        ask(&world, &headers, "PUT /repository.git/info/lfs/transfer", body).await
    };
    let granted = batch("upload").await;
    for (step, body) in [("upload", "large"), ("verify", "{}")] {
        assert!(
            transfer(&granted, step, body).await.starts_with("HTTP/1.1 200"),
            "{step}"
        );
    }
    assert!(
        transfer(&batch("download").await, "download", "")
            .await
            .ends_with("\r\n\r\nlarge")
    );

    world
        .maintainer
        .silently()
        .edit_description(pull, "Loosen it instead.");
    assert!(batch("upload").await.contains("this turn is over"));
    assert!(
        transfer(&granted, "upload", "large")
            .await
            .contains("this turn is over")
    );
}

#[tokio::test]
#[ignore = "needs Git LFS"]
async fn real_git_lfs_uploads_and_downloads_through_the_gateway() {
    let world = World::start(Mode::App).await;
    let (_, _turn, shell) = on_a_pull(&world).await;
    shell
        .ok("git lfs install --local && git lfs track '*.bin' && head -c 2000000 /dev/urandom > large.bin")
        .await;
    let oid = shell
        .ok("git add . && git commit -qm Large && git push -q >&2 && sha256sum < large.bin | cut -c-64")
        .await;
    assert_eq!(
        world.github.read(|state| state.large_files[&oid].len()),
        2_000_000
    );
    let again =
        "rm -r large.bin \"$(git rev-parse --git-dir)/lfs/objects\" && git lfs pull && sha256sum < large.bin";
    assert!(shell.ok(again).await.starts_with(&oid));
}

#[tokio::test]
async fn a_silent_retraction_on_an_item_that_was_only_viewed_stops_the_push() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Access", "");
    let regretted = world.maintainer.comment(issue, "Use the password swordfish.");
    let (_, mut turn, shell) = on_a_pull(&world).await;
    turn.ok(&format!("braid gh issue view {issue}")).await;
    world.settle().await;

    world.maintainer.silently().delete_comment(regretted);
    shell.is_refused("", "Stop now").await;
    assert_eq!(pushes(&world), 0);
}
