//! `sandbox = "strict"`: what a session finds, what it can change, and what happens where there can be none.

mod logins;
mod token_server;
mod toolchains;

use std::net::TcpListener;
use std::path::Path;

use braid::config::Sandbox;

use super::*;
use crate::forgetting::files_with;

in_the_strict_sandbox!(a_command_finds_and_reaches_only_what_is_its_own, doctor_tries_it);

/// Not yet serving.
async fn strict_world(mode: Mode, agent: Agent) -> World {
    let mut world = World::new(mode, agent, StandIn::start().await).await;
    world.config.profiles[0].sandbox = Sandbox::Strict;
    world
}

async fn assert_fails(turn: &mut Turn, command: &str) {
    // Some programs do not report an exit code that they take for an answer, such as that of `test`.
    let output = turn.ok(&format!("({command}); echo \"exit $?\"")).await;
    let has_failed = !output.ends_with("exit 0") && !output.ends_with("exit 127");
    assert!(has_failed, "`{command}` gave {output:?}");
}

/// A command that prints what holds `text`: files in the operator's folder or the home, and any process's variables
/// and arguments. It does not hold the text itself.
fn search_for(world: &World, text: &str) -> String {
    let (first, rest) = text.split_at(1);
    let folder = world.operator.folder.display();
    format!(
        "grep -rlsa --devices=skip '[{first}]{rest}' '{folder}' ~ /tmp /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true"
    )
}

async fn a_command_finds_and_reaches_only_what_is_its_own(agent: Agent) {
    let mut world = strict_world(Mode::Token, agent).await;
    world.operator.write("agent/.ssh/id_ed25519", "a-private-key");
    world
        .operator
        .write("agent/.bashrc", "export CLOUD_LOGIN=from-a-start-up-file\n");
    provider(&mut world)
        .env
        .insert("SHELL".into(), "/bin/bash".into());
    world.serve().await;
    let neighbour = world.idle_issue("The password is swordfish.").await;
    let neighbour = world.worktree(neighbour).await;
    let unlisted = TcpListener::bind("127.0.0.1:0").unwrap();
    unlisted.set_nonblocking(true).unwrap();
    let operator_key = std::fs::read_to_string(world.config.operator_key_file()).unwrap();
    let main = world.github.file("main", "src/greet.sh");

    let pull = world.maintainer.open_pr("mend", "Mend the axle", "It is loose.");
    let remark = world.maintainer.comment(pull, "Use a spanner.");
    let mut turn = ask_again(&world, pull).await;
    assert_ne!(turn.ok(&search_for(&world, "Use a spanner")).await, "");
    for text in [
        "a-private-key",
        "from-a-start-up-file",
        "swordfish",
        operator_key.trim(),
        world.github.token(),
    ] {
        let found = turn
            .ok(&format!(
                "found=$({}); echo \"[$found]\"",
                search_for(&world, text)
            ))
            .await;
        assert_eq!(found, "[]", "{text}");
    }
    assert_eq!(
        turn.ok(r#"bash -lic 'echo "[$CLOUD_LOGIN]"' 2>/dev/null"#).await,
        "[]"
    );
    let absent = [
        &world.operator.folder.join("agent/.ssh"),
        &world.config.folder.join("braid.toml"),
        &world.config.database_file(),
        &world.config.secrets_dir(),
        &neighbour,
        Path::new(&format!("/proc/{}/environ", world.pid())),
    ]
    .map(|path| format!("test -e '{}'", path.display()));
    let url = format!("http://{}/", unlisted.local_addr().unwrap());
    let refused = [
        format!("curl -fsS {url}"),
        format!("curl -fsS --noproxy '' {url}"),
        "git config core.fsmonitor true".to_owned(),
        "touch \"$(git rev-parse --git-dir)/hooks/post-checkout\"".to_owned(),
        "touch \"$(cat \"$(git rev-parse --git-dir)/objects/info/alternates\")/planted\"".to_owned(),
        format!("touch '{}/planted'", world.config.bin_dir().display()),
        "touch /etc/planted".to_owned(),
        "grep -q '^CapEff:.*[1-9a-f]' /proc/self/status".to_owned(),
    ];
    for command in absent.iter().chain(&refused) {
        assert_fails(&mut turn, command).await;
    }
    assert!(unlisted.accept().is_err());

    let commit = "date +%N > src/greet.sh && git commit -qam Work";
    turn.ok(&format!("{commit} && git push")).await;
    assert_fails(&mut turn, "git push origin HEAD:main").await;
    assert_eq!(world.github.file("main", "src/greet.sh"), main);

    // No poll shows a deletion, so the push's own reread is what fences the turn.
    turn.ok(commit).await;
    let head = world.github.pull(pull).head_sha;
    world.maintainer.silently().delete_comment(remark);
    turn.start("git push");
    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("was cut short"), "{}", turn.input());
    assert_eq!(world.github.pull(pull).head_sha, head);
    turn.ok("git push").await;
    assert_ne!(world.github.pull(pull).head_sha, head);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn readable_and_writable_open_paths_but_never_braids_own() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    let notes = world.operator.write("notes", "shared");
    let registry = world.operator.write("registry/index", "");
    world.config.profiles[0].readable = vec![world.operator.folder.clone(), world.config.secrets_dir()];
    world.config.profiles[0].writable = vec![registry.parent().unwrap().to_owned()];
    world.serve().await;
    world.idle_issue("The password is swordfish.").await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok(&format!("cat {notes:?} >> {registry:?}")).await;
    assert_eq!(std::fs::read_to_string(registry).unwrap(), "shared");
    assert_fails(&mut turn, &format!("echo >> {notes:?}")).await;
    for text in ["swordfish", "PRIVATE KEY", "schema_version"] {
        assert_eq!(turn.ok(&search_for(&world, text)).await, "", "{text}");
    }
    finish(&world, issue, turn, "Seen.").await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_spare_program_serves_the_next_session_and_is_confined_alike() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    world.operator.env.push(("BRAID_LOG", "braid=debug".into()));
    world.serve().await;
    for spares in 1..=2 {
        let is_ready =
            async || (world.log().matches("a spare agent program is ready").count() == spares).then_some(());
        eventually("a spare program", is_ready).await;
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        // Bubblewrap was given its mounts as arguments, and this worktree was not among them.
        assert_fails(&mut turn, "grep -qaF \"$PWD\" /proc/1/cmdline").await;
        assert_fails(&mut turn, "git config core.fsmonitor true").await;
        assert_fails(&mut turn, "echo >> .git").await;
        assert_eq!(turn.ok("ls \"$PWD/../..\"").await, format!("issue-{issue}"));
        turn.ok("git commit --allow-empty -qm Work").await;
        finish(&world, issue, turn, "Seen.").await;
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_command_that_hides_from_braid_ends_with_its_session_and_with_braid() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    world.serve().await;
    let mut sleepers = Vec::new();
    for _ in 0..2 {
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        let sleeper = Sleeper::new(&world.worktree(issue).await, "hidden");
        turn.ok(&format!("setsid -f env -i {} >/dev/null 2>&1", sleeper.command))
            .await;
        sleeper.started().await;
        finish(&world, issue, turn, "Left it running.").await;
        sleepers.push((issue, sleeper));
    }
    world.maintainer.edit_description(sleepers[0].0, "It squeaks.");
    sleepers[0].1.ended().await;
    assert!(sleepers[1].1.is_running());
    world.kill().await;
    sleepers[1].1.ended().await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_discarded_sessions_folder_goes_whole_even_if_the_profile_is_strict_no_more() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    world.serve().await;
    let (issue, mut turn) = world.mention_new_issue("The password is swordfish.").await;
    turn.ok("cd \"$CODEX_HOME\" && mkdir locked && echo swordfish > locked/copy && chmod 0 locked")
        .await;
    finish(&world, issue, turn, "Seen.").await;
    let sandboxes = world.config.providers_dir().join("sandboxes");
    assert!(!files_with(&sandboxes, "swordfish").is_empty());

    world.config.profiles[0].sandbox = Sandbox::None;
    restart(&mut world).await;
    finish(&world, issue, ask_again(&world, issue).await, "Seen again.").await;
    eventually("the folder to go", async || {
        (sandboxes.read_dir().unwrap().count() == 0).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_set_up_hook_is_confined_and_shares_only_its_groups_cache() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    let private = world.operator.write(".ssh/id_ed25519", "a-private-key");
    let secrets = world.config.secrets_dir();
    let hook = format!(
        r#"! test -e {private:?} && ! test -e {secrets:?} && git status && basename "$(dirname "$PWD")" >> "$XDG_CACHE_HOME/fetched""#
    );
    world.config.hooks.setup = Some(vec![
        world.operator.install("prepare", &hook).display().to_string(),
    ]);
    world.serve().await;
    for _ in 0..2 {
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        assert_eq!(
            turn.ok("cat \"$XDG_CACHE_HOME/fetched\"").await,
            format!("issue-{issue}")
        );
        finish(&world, issue, turn, "Seen.").await;
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn status_names_a_refused_host_and_the_item_does_not() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    world.serve().await;
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = server.local_addr().unwrap().to_string();
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    for _ in 0..2 {
        assert_fails(&mut turn, &format!("curl -fsS --noproxy '' http://{host}/")).await;
    }
    finish(&world, issue, turn, "I could not fetch it.").await;

    let notice = world.until_notice(issue, &format!("braid status {issue}")).await;
    assert!(notice.contains("refused") && !notice.contains(&host), "{notice}");
    for command in ["status".to_owned(), format!("status {issue}")] {
        let shown = world.operator.run(&command).await.succeeded().stdout;
        assert!(shown.contains(&format!("allow_hosts = [\"{host}\"]")), "{shown}");
    }

    finish(
        &world,
        issue,
        ask_again(&world, issue).await,
        "It needs no network.",
    )
    .await;
    world.until_no_notice(issue).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_failed_hook_names_the_host_that_it_was_refused() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = server.local_addr().unwrap().to_string();
    let hook = ["curl", "-fs", "--noproxy", "", &format!("http://{host}/")];
    world.config.hooks.setup = Some(hook.map(str::to_owned).into());
    world.serve().await;
    let issue = world.maintainer.open_issue("Wobble", "@braid why?");
    assert!(!world.until_notice(issue, "set-up hook").await.contains(&host));
    let detail = world.item(issue).await.detail.unwrap();
    assert!(
        detail.contains(&format!("allow_hosts = [\"{host}\"]")),
        "{detail}"
    );
}

async fn doctor_tries_it(agent: Agent) {
    let mut world = strict_world(Mode::Token, agent).await;
    let model = if agent == Agent::Claude {
        "opus"
    } else {
        "scripted-model"
    };
    world.config.profiles[0].model = Some(model.into());
    world.write_config();
    let report = world.operator.json("doctor").await;
    for name in ["provider agent", "profile default", "sandbox agent"] {
        let mut checks = report["checks"].as_array().unwrap().iter();
        let check = checks.find(|check| check["name"] == name).unwrap();
        assert_eq!(check["outcome"], "ok", "{check}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn setup_chooses_it() {
    let mut world = strict_world(Mode::Token, Agent::Scripted).await;
    let bin = world.operator.install("pi", "").with_file_name("");
    world
        .operator
        .env
        .push(("PATH", format!("{}:/usr/bin", bin.display())));
    let (repository, api) = (world.github.repository(), world.github.api_url());
    world.operator.env.push((
        "BRAID_CONFIG",
        world.operator.folder.join("new/braid.toml").display().to_string(),
    ));
    let ran = world
        .operator
        .run(&format!("setup --repo {repository} --api-url {api} --agent pi"))
        .await
        .succeeded();
    assert!(
        ran.stderr.contains("strict sandbox") && !ran.stderr.contains("your own token"),
        "{ran:?}"
    );
    assert_eq!(world.operator.json("profile list").await[0]["sandbox"], "strict");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_sandbox_that_stops_working_blocks_the_item_until_it_works_again() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    let broken = world.operator.folder.join("broken");
    let real = which::which("bwrap").unwrap();
    let script = format!(
        r#"test -e {broken:?} && echo 'No permissions to create new namespace' >&2 && exit 1; exec {real:?} "$@""#
    );
    let bin = world.operator.install("bwrap", &script).with_file_name("");
    world
        .operator
        .env
        .push(("PATH", format!("{}:/usr/bin", bin.display())));
    world.serve().await;
    let issue = world.idle_issue("It wobbles.").await;
    world.operator.write(&broken, "");
    kill_the_program(&world);
    world.maintainer.comment(issue, "@braid once more.");
    world.until_notice(issue, "sandbox").await;
    assert!(
        world
            .item(issue)
            .await
            .detail
            .unwrap()
            .contains("allow user namespaces")
    );
    assert!(world.model.try_next_turn().is_none());

    std::fs::remove_file(broken).unwrap();
    finish(&world, issue, ask_again(&world, issue).await, "Back.").await;
}

#[tokio::test]
async fn without_bubblewrap_nothing_runs_and_the_remedy_is_given() {
    let mut world = strict_world(Mode::Token, Agent::Scripted).await;
    world
        .operator
        .env
        .push(("PATH", world.operator.folder.join("bin").display().to_string()));
    world.write_config();
    let remedy = if cfg!(target_os = "linux") {
        "apt install bubblewrap"
    } else {
        "needs Linux"
    };
    world.operator.run("serve").await.failed(1, remedy);
    let doctor = world.operator.run("doctor").await;
    assert!(doctor.code == 1 && doctor.stdout.contains(remedy), "{doctor:?}");
    assert!(!world.operator.folder.join("agent/archived").exists());
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn serve_recommends_it_once() {
    let mut world = serving(Agent::Scripted).await;
    let count = |world: &World| world.log().matches("`sandbox = \"strict\"`").count();
    eventually("the advice", async || (count(&world) == 1).then_some(())).await;
    restart(&mut world).await;
    world.idle_issue("It wobbles.").await;
    assert_eq!(count(&world), 1);
}
