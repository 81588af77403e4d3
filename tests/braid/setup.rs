//! From an empty home to an instance, with a token or with an App.

use std::fs;
use std::process::Stdio;

use braid::config::{Config, ProviderKind};
use braid::demo::standin::{Fault, OPERATOR, On, StandIn};
use braid::github::manifest::EVENTS;
use braid::model::snapshot::Role;
use reqwest::StatusCode;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr};

use crate::browser::Browser;
use crate::operator::{Operator, mode};

struct Story {
    github: StandIn,
    operator: Operator,
    /// The command that sets up the stand-in's repository.
    setup: String,
}

/// A `braid setup` that is waiting for the person.
struct Waiting {
    child: Child,
    progress: Lines<BufReader<ChildStderr>>,
}

impl Story {
    async fn with_codex() -> Self {
        let (github, operator) = (StandIn::start().await, Operator::new());
        operator.install("codex", "exit 1");
        let setup = format!(
            "setup --repo {} --api-url {}",
            github.repository(),
            github.api_url()
        );
        Self {
            github,
            operator,
            setup,
        }
    }

    fn log_in(&self) {
        self.operator
            .install("gh", &format!("echo {}", self.github.token()));
    }

    async fn file(&self) -> String {
        self.operator.json("config check").await["file"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    fn start(&self, flags: &str) -> Waiting {
        let mut command = self.operator.command(&format!("{} {flags}", self.setup));
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Waiting {
            progress: BufReader::new(child.stderr.take().unwrap()).lines(),
            child,
        }
    }

    fn browser(&self) -> reqwest::Client {
        braid::http::client(&self.github.api_url()).build().unwrap()
    }

    /// Opens the link and presses the button for an organization.
    async fn register(&self, link: &str) -> reqwest::Response {
        self.register_under(link, "Step 1").await
    }

    /// The same with the first button that follows `heading`.
    async fn register_under(&self, link: &str, heading: &str) -> reqwest::Response {
        let page = self
            .browser()
            .get(link)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        let page = page.split_once(heading).unwrap().1;
        let attribute = |name: &str| {
            let rest = page.split_once(&format!(" {name}=\"")).unwrap().1;
            rest.split_once('"')
                .unwrap()
                .0
                .replace("&quot;", "\"")
                .replace("&amp;", "&")
        };
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("manifest", &attribute("value"))
            .finish();
        self.browser()
            .post(attribute("action"))
            .body(form)
            .send()
            .await
            .unwrap()
    }
}

impl Waiting {
    async fn link(&mut self) -> String {
        loop {
            let line = self
                .progress
                .next_line()
                .await
                .unwrap()
                .expect("set-up ended without a link");
            if let Some(start) = line.find("http://") {
                return line[start..].to_owned();
            }
        }
    }

    async fn succeeds(mut self) {
        let mut said = String::new();
        while let Some(line) = self.progress.next_line().await.unwrap() {
            said += &line;
        }
        assert!(self.child.wait().await.unwrap().success(), "{said}");
    }
}

#[tokio::test]
async fn the_login_of_gh_and_an_agent_on_the_path_are_enough() {
    let story = Story::with_codex().await;
    story.log_in();
    let ran = story.operator.run(&story.setup).await.succeeded();
    assert!(
        ran.stdout.contains("`braid serve`, then write @braid"),
        "{ran:#?}"
    );
    assert!(ran.stderr.contains("whoever owns the login @braid") && ran.stderr.contains("your own token"));

    let file = story.file().await;
    let config = Config::load(&file).unwrap();
    assert_eq!(config.providers["codex"].kind, ProviderKind::Codex);
    assert_eq!(config.profiles[0].workspace, config.folder.join("source"));
    assert_eq!(mode(config.operator_key_file()), 0o600);
    assert!(!fs::read_to_string(file).unwrap().contains(story.github.token()));
    assert!(story.github.writes().is_empty());
}

#[tokio::test]
async fn the_chosen_agent_is_given_the_login_variables_that_are_set() {
    let mut story = Story::with_codex().await;
    story.log_in();
    let variables = [
        ("ANTHROPIC_API_KEY", "sk-private"),
        ("ANTHROPIC_AUTH_TOKEN", ""),
        ("OPENAI_API_KEY", "other"),
    ];
    story
        .operator
        .env
        .extend(variables.map(|(name, value)| (name, value.to_owned())));
    let line = format!("{} --agent claude", story.setup);
    story
        .operator
        .run(&line)
        .await
        .failed(1, "npm install -g @agentclientprotocol/claude-agent-acp");
    story.operator.install("claude-agent-acp", "exit 1");
    let said = story.operator.run(&line).await.succeeded().stderr;
    assert!(
        said.contains("given ANTHROPIC_API_KEY from") && said.contains("Also installed: codex."),
        "{said}"
    );

    let file = story.file().await;
    assert_eq!(
        Config::load(&file).unwrap().providers["claude"].pass_env,
        ["ANTHROPIC_API_KEY"]
    );
    assert!(!(fs::read_to_string(file).unwrap() + &said).contains("sk-private"));
    story.operator.run(&line).await.succeeded();
    story
        .operator
        .run(&line.replace("setup", "serve").replace("claude", "codex"))
        .await
        .failed(2, "edit [providers]");
}

#[tokio::test]
async fn repeating_it_keeps_one_instance_and_the_operators_edits() {
    let story = Story::with_codex().await;
    story.log_in();
    for waiting in [story.start(""), story.start("")] {
        waiting.succeeds().await;
    }
    let file = story.file().await;
    let edited = fs::read_to_string(&file)
        .unwrap()
        .replace("handle = \"braid\"", "# Ours.\nhandle = \"braid\" # Short.");
    fs::write(&file, format!("\u{feff}{}", edited.replace('\n', "\r\n"))).unwrap();
    let _serving =
        std::os::unix::net::UnixListener::bind(Config::load(&file).unwrap().socket_path()).unwrap();
    let ran = story.operator.run("setup --handle @helper").await.succeeded();
    assert!(
        ran.stdout.contains("braid reload") && !ran.stderr.contains("whoever owns"),
        "{ran:#?}"
    );
    assert!(
        fs::read_to_string(&file)
            .unwrap()
            .contains("# Ours.\r\nhandle = \"helper\" # Short.\r\n")
    );

    fs::write(&file, edited.replace("label =", "lable =")).unwrap();
    story.operator.run(&story.setup).await.failed(2, "github.lable");
    assert_eq!(
        story
            .operator
            .json("instance list")
            .await
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn a_second_instance_gets_its_own_folder_and_ports_and_is_not_the_default() {
    let (story, elsewhere) = (Story::with_codex().await, StandIn::start_enterprise().await);
    story.log_in();
    story.operator.run(&story.setup).await.succeeded();
    let first = Config::load(story.file().await).unwrap();
    let line = format!(
        "setup --repo {} --api-url {}",
        elsewhere.repository(),
        elsewhere.api_url()
    );
    assert!(
        story
            .operator
            .run(&line)
            .await
            .succeeded()
            .stdout
            .contains("braid serve --instance")
    );

    let listed = story.operator.json("instance list").await;
    let second = Config::load(listed[1]["file"].as_str().unwrap()).unwrap();
    assert!(listed[0]["default"] == true && second.github.api_url == elsewhere.api_url());
    let ports = [first.server, second.server]
        .map(|server| [server.ingress, server.health])
        .concat();
    assert_eq!(std::collections::HashSet::<_>::from_iter(ports).len(), 4);
}

#[tokio::test]
async fn its_advice_names_an_instance_that_is_not_the_default() {
    let story = Story::with_codex().await;
    story.log_in();
    let said = story
        .operator
        .run(&format!("{} --config own.toml", story.setup))
        .await
        .succeeded()
        .stderr;
    assert!(
        said.contains("own.toml --handle NAME`") && said.contains("own.toml --app`"),
        "{said}"
    );
}

#[tokio::test]
async fn a_renamed_repository_gets_no_second_instance() {
    let story = Story::with_codex().await;
    story.log_in();
    story.operator.run(&story.setup).await.succeeded();
    // It learns the repository's id before it finds that its agent is broken.
    story.operator.run("serve").await.failed(1, "provider `codex`");
    let former = story.github.repository();
    story.github.by("maintainer").rename_repository("gadgets");

    let setup = story.setup.replace(&former, "acme/gadgets");
    story
        .operator
        .run(&setup)
        .await
        .failed(2, r#"change "acme/widgets" to "acme/gadgets""#);
    let file = story.file().await;
    fs::write(
        &file,
        fs::read_to_string(&file)
            .unwrap()
            .replace(&former, "acme/gadgets"),
    )
    .unwrap();
    story.operator.run(&setup).await.succeeded();
    assert_eq!(
        story
            .operator
            .json("instance list")
            .await
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn the_repository_comes_from_the_current_folders_origin() {
    let story = Story::with_codex().await;
    story.log_in();
    let line = format!("setup --api-url {}", story.github.api_url());
    story.operator.run(&line).await.failed(2, "--repo OWNER/NAME");
    for arguments in [
        &["init", "-q"][..],
        &["remote", "add", "origin", &story.github.clone_url()],
    ] {
        let git = std::process::Command::new("git")
            .args(arguments)
            .current_dir(&story.operator.folder)
            .status();
        assert!(git.unwrap().success());
    }
    story.operator.run(&line).await.succeeded();
    assert_eq!(
        story.operator.json("config check").await["repository"],
        story.github.repository()
    );
}

#[tokio::test]
async fn what_is_missing_is_named_and_nothing_is_written() {
    let story = Story::with_codex().await;
    let Story {
        operator,
        setup,
        github,
    } = &story;
    operator.run(setup).await.failed(1, "`gh` is not installed");
    operator.install("gh", "echo the keyring is locked >&2; exit 1");
    operator.run(setup).await.failed(1, "the keyring is locked");
    story.log_in();
    let outage = github.fault(On::any(), Fault::Disconnect);
    operator.run(setup).await.failed(1, github.api_url().authority());
    github.clear_fault(outage);
    github.set_role(OPERATOR, Role::Read);
    operator
        .run(setup)
        .await
        .failed(1, "cannot push: use an account with write access");
    github.set_role(OPERATOR, Role::Admin);
    operator
        .run(&setup.replace(&github.repository(), "owner/typo"))
        .await
        .failed(1, "cannot see the repository");
    operator
        .run(&setup.replace(&github.repository(), "name"))
        .await
        .failed(2, "OWNER/NAME");
    operator
        .run("setup --repo owner/name --api-url 127.0.0.1:1")
        .await
        .failed(2, "a whole address");
    fs::remove_file(operator.folder.join("bin/codex")).unwrap();
    operator
        .run(setup)
        .await
        .failed(1, "npm install -g @openai/codex");
    assert!(!operator.folder.join("home").exists());
}

#[tokio::test]
async fn an_app_is_registered_in_the_browser_and_awaited_until_it_is_installed() {
    let story = Story::with_codex().await;
    let mut setup = story.start("--app");
    let link = setup.link().await;
    for stranger in [
        "/registered?code=theirs&state=guess",
        "/registered?code=theirs",
        "/",
    ] {
        let url = url::Url::parse(&link).unwrap().join(stranger).unwrap();
        assert_eq!(
            story.browser().get(url).send().await.unwrap().status(),
            StatusCode::FORBIDDEN
        );
    }

    // GitHub fails once, and reloading the page carries on.
    story
        .github
        .fault(On::path("conversions").once(), Fault::Status(502));
    let failed = story.register(&link).await;
    assert_eq!(failed.status(), StatusCode::BAD_GATEWAY);
    let page = story
        .browser()
        .get(failed.url().clone())
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    let install = setup.link().await;
    assert!(page.contains(&install), "{page}");
    story.browser().post(install).send().await.unwrap();
    setup.succeeds().await;

    let app = Config::load(story.file().await).unwrap().github.app.unwrap();
    assert_eq!(
        fs::read_to_string(&app.webhook_secret_file).unwrap(),
        story.github.webhook_secret()
    );
    assert_eq!(
        [mode(app.private_key_file), mode(app.webhook_secret_file)],
        [0o600; 2]
    );
    assert_eq!(story.github.read(|state| state.app.events.clone()), EVENTS);
    let checks = story.operator.run("doctor").await.stdout;
    assert!(checks.contains("the App has all that Braid uses"), "{checks}");
}

#[tokio::test]
async fn a_host_that_refuses_the_manifest_is_offered_a_basic_one() {
    let story = Story::with_codex().await;
    story
        .github
        .configure(|settings| settings.unknown_events = vec!["issue_dependencies"]);
    let mut setup = story.start("--app");
    let link = setup.link().await;
    assert_eq!(
        story.register(&link).await.status(),
        StatusCode::UNPROCESSABLE_ENTITY
    );

    story
        .register_under(&link, "calls the configuration invalid")
        .await
        .error_for_status()
        .unwrap();
    story.github.install_app();
    setup.succeeds().await;
    let checks = story.operator.run("doctor").await.stdout;
    assert!(
        checks.contains("not sent these events: sub_issues, issue_dependencies"),
        "{checks}"
    );
}

#[tokio::test]
async fn on_a_personal_repository_it_says_who_can_start_braid() {
    let story = Story::with_codex().await;
    story.log_in();
    let said = async || story.operator.run(&story.setup).await.succeeded().stderr;
    assert!(!said().await.contains("can start Braid"));

    story
        .github
        .configure(|settings| settings.owned_by_organization = false);
    let advice = said().await;
    for words in [
        "Only acme can start Braid",
        "acme/widgets/settings/access",
        r#"`mention = "write"`"#,
    ] {
        assert!(advice.contains(words), "{advice}");
    }
    let file = story.file().await;
    let text = fs::read_to_string(&file).unwrap();
    fs::write(
        &file,
        text.replace(r#"mention = "maintain""#, r#"mention = "write""#),
    )
    .unwrap();
    assert!(said().await.contains("collaborators can start Braid"));
}

#[tokio::test]
async fn set_up_that_was_stopped_before_the_installation_resumes_with_the_same_app() {
    let story = Story::with_codex().await;
    story.log_in();
    story.operator.run(&story.setup).await.succeeded();
    let mut first = story.start("--app");
    story
        .register(&first.link().await)
        .await
        .error_for_status()
        .unwrap();
    let install = first.link().await;
    first.child.kill().await.unwrap();

    let mut second = story.start("--app");
    assert_eq!(second.link().await, install);
    story.github.install_app();
    second.succeeds().await;
    assert_eq!(story.operator.json("config check").await["mode"], "app");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn browser_registers_and_installs_an_app_in_three_clicks() {
    let story = Story::with_codex().await;
    let mut setup = story.start("--app");
    let browser = Browser::open(&setup.link().await).await;
    browser.until_text("h1", &story.github.repository()).await;
    browser.until_text("td", "Pull requests").await;
    browser.assert_presentable("setup-register").await;

    browser.click("form button").await;
    browser.until_text(".step", "2").await;
    browser.assert_presentable("setup-install").await;
    browser.click("a.button").await;
    browser.click("form button").await;
    setup.succeeds().await;
    assert_eq!(story.operator.json("config check").await["mode"], "app");
    assert_eq!(story.github.read(|state| state.app.events.clone()), EVENTS);
}
