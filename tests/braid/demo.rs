//! `braid demo`, on a machine that has git and little else.

mod in_browser;
mod real_agents;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::operator::Operator;
use crate::world::{eventually, patiently};

/// An operator with a temporary folder of their own, so that what is left in it can be seen.
struct Machine {
    operator: Operator,
    tmp: PathBuf,
}

/// A running `braid demo`.
struct Demo {
    child: Child,
    terminal: Lines<BufReader<ChildStdout>>,
    page: url::Url,
}

impl Machine {
    fn new() -> Self {
        let mut operator = Operator::new();
        let tmp = operator.folder.join("it's tmp");
        fs::create_dir(&tmp).unwrap();
        operator.env.push(("TMPDIR", tmp.display().to_string()));
        Self { operator, tmp }
    }

    async fn start(&self, flags: &str) -> Demo {
        let mut command = self.operator.command(&format!("demo {flags}"));
        let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let mut terminal = BufReader::new(child.stdout.take().unwrap()).lines();
        let page = after(&mut terminal, "  Issue ").await.parse().unwrap();
        Demo {
            child,
            terminal,
            page,
        }
    }

    /// Everything that the demo starts inherits a variable that names this machine's folder.
    fn processes(&self) -> Vec<String> {
        let mut system = System::new().unwrap();
        let details = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let folder = self.operator.folder.as_os_str().as_bytes();
        let ours = system.processes().values().filter(|process| {
            let mut environment = process.environ().iter();
            process.status() != ProcessStatus::Zombie
                && environment.any(|entry| entry.as_bytes().windows(folder.len()).any(|it| it == folder))
        });
        ours.map(|process| process.name().to_string_lossy().into_owned())
            .collect()
    }

    async fn until_no_process(&self) {
        eventually("the demo's processes to end", async || {
            self.processes().is_empty().then_some(())
        })
        .await;
    }

    async fn assert_untouched(&self) {
        self.until_no_process().await;
        let left: Vec<_> = fs::read_dir(&self.tmp)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        assert!(left.is_empty(), "the demo left {left:?}");
        assert!(
            ["home", ".braid"]
                .iter()
                .all(|name| !self.operator.folder.join(name).exists())
        );
    }
}

impl Demo {
    fn client(&self) -> reqwest::Client {
        braid::http::client(&self.page).build().unwrap()
    }

    async fn submit(&self, item: u32, fields: &[(&str, &str)]) {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        let request = self.client().post(self.page.join(&item.to_string()).unwrap());
        let request = request.header("origin", self.page.origin().ascii_serialization());
        request
            .body(form + "&as=maintainer")
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    async fn comment(&self, text: &str) {
        self.submit(1, &[("action", "comment"), ("body", text)]).await;
    }

    async fn until_page(&self, words: &str) -> String {
        let client = self.client();
        eventually(&format!("{words:?} on the page"), async || {
            let page = client
                .get(self.page.clone())
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap();
            page.contains(words).then_some(page)
        })
        .await
    }

    /// As a terminal does, to the whole group. Returns the exit code.
    async fn signal(mut self, signal: Signal) -> Option<i32> {
        killpg(Pid::from_raw(self.child.id().unwrap().cast_signed()), signal).unwrap();
        patiently("the demo to exit", self.child.wait())
            .await
            .unwrap()
            .code()
    }
}

/// The rest of the next line that holds `words`.
async fn after(terminal: &mut Lines<BufReader<ChildStdout>>, words: &str) -> String {
    loop {
        let line = patiently(words, terminal.next_line())
            .await
            .unwrap()
            .expect("the demo ended");
        if let Some((_, rest)) = line.split_once(words) {
            return rest.trim().to_owned();
        }
    }
}

#[tokio::test]
async fn the_tour_holds_whatever_the_user_has_set_for_a_real_instance() {
    let mut machine = Machine::new();
    let broken = machine
        .operator
        .write("real/braid.toml", "not TOML")
        .display()
        .to_string();
    machine.operator.env.extend([
        ("BRAID_CONFIG", broken),
        ("GH_TOKEN", "not for the stand-in".into()),
        ("http_proxy", "http://[not a proxy".into()),
    ]);
    let told = machine.operator.run("demo --tour").await.succeeded().stdout;
    for moment in [
        "the agent is scripted",
        "is deleted, so I cannot read it",
        "kill -9",
        "All 12 checks held",
    ] {
        assert!(told.contains(moment), "the tour lacks {moment:?}:\n{told}");
    }
    assert!(
        !told.contains('\x1b') && told.lines().all(|line| line.chars().count() <= 80),
        "{told}"
    );
    machine.assert_untouched().await;
}

#[tokio::test]
async fn a_tour_that_is_stopped_early_does_not_claim_success() {
    let machine = Machine::new();
    let mut command = machine.operator.command("demo --tour");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    after(
        &mut BufReader::new(child.stdout.take().unwrap()).lines(),
        "A tour",
    )
    .await;
    assert_eq!(
        patiently("the tour to exit", child.wait()).await.unwrap().code(),
        Some(1)
    );
    machine.assert_untouched().await;
}

#[tokio::test]
async fn the_demo_opens_its_page_answers_and_leaves_nothing_after_ctrl_c_in_mid_turn() {
    let machine = Machine::new();
    for opener in ["xdg-open", "open"] {
        machine.operator.install(opener, r#"echo "$1" > "$HOME/opened""#);
    }
    let mut demo = machine.start("").await;
    let dashboard = after(&mut demo.terminal, "Dashboard").await;
    demo.client()
        .get(dashboard)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
    let opened = async || fs::read_to_string(machine.operator.folder.join("opened")).ok();
    eventually("the browser", async || {
        opened().await.filter(|url| url.trim() == demo.page.as_str())
    })
    .await;

    demo.comment("@braid call them \"pal\"; $(echo expanded) isn't *run*")
        .await;
    let page = demo.until_page("<strong>Hello, pal</strong>").await;
    assert!(
        page.contains("The agent is scripted") && page.contains("$(echo expanded) isn't *run*</li>"),
        "{page}"
    );
    let context = format!("--config {}", after(&mut demo.terminal, " --config ").await);
    assert!(
        machine
            .operator
            .run(&context)
            .await
            .succeeded()
            .stdout
            .contains("call them \"pal\"")
    );
    after(&mut demo.terminal, "braid gh comment create").await;

    demo.until_page("title=\"+1\"").await;
    demo.comment("@braid take your time").await;
    eventually("the turn", async || {
        demo.until_page("take your time</p>")
            .await
            .contains("🚀")
            .then_some(())
    })
    .await;
    assert!(machine.processes().len() >= 3, "{:?}", machine.processes());
    assert_eq!(demo.signal(Signal::SIGINT).await, Some(0));
    machine.assert_untouched().await;
}

#[tokio::test]
async fn the_script_claims_no_change_on_a_pull_request_that_was_merged_meanwhile() {
    let machine = Machine::new();
    let mut demo = machine.start("--no-open").await;
    demo.comment("@braid do not implement it yet").await;
    assert!(
        !demo
            .until_page("Nobody has picked a name")
            .await
            .contains("pull request #2")
    );

    demo.comment("@braid implement it").await;
    after(&mut demo.terminal, "braid gh pr ready").await;
    after(&mut demo.terminal, "#2 turn    completed").await;
    let request = "@braid take your time, and say \"pal\"";
    demo.submit(2, &[("action", "comment"), ("body", request)]).await;
    after(&mut demo.terminal, "#2 turn    started").await;
    demo.submit(2, &[("action", "merge")]).await;
    let page = demo.until_page("my change is not in it").await;
    assert!(!page.contains("Done in"), "{page}");
    assert_eq!(demo.signal(Signal::SIGINT).await, Some(0));
}

#[tokio::test]
async fn killing_the_demo_outright_still_ends_braid_and_its_agent() {
    let machine = Machine::new();
    assert_eq!(
        machine.start("--no-open").await.signal(Signal::SIGKILL).await,
        None
    );
    machine.until_no_process().await;
}

#[tokio::test]
async fn a_missing_program_is_named_with_its_remedy() {
    let machine = Machine::new();
    for (agent, package) in [
        ("codex", "@openai/codex"),
        ("pi", "pi-coding-agent"),
        ("Claude", "claude-agent-acp"),
    ] {
        machine
            .operator
            .run(&format!("demo --agent {agent}"))
            .await
            .failed(1, &format!("{package}`"));
    }
    machine
        .operator
        .install("codex", "echo 'cannot load libssl' >&2; exit 127");
    machine
        .operator
        .run("demo --agent codex")
        .await
        .failed(1, "cannot load libssl");
    fs::remove_file(machine.operator.folder.join("bin/git")).unwrap();
    machine.operator.run("demo --tour").await.failed(1, "install git");
    machine.assert_untouched().await;
}
