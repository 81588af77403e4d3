//! The source clone.

use braid::model::ids::CommitId;
use braid::model::snapshot::Branch;
use braid::worktree::{Binding, Error, Source};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::site::{Site, agent, head, token};

#[tokio::test]
async fn a_persons_checkout_serves_and_is_left_as_it_was() {
    let mut site = Site::new();
    site.run(
        "",
        "git clone -q -o upstream remote.git mine && echo 2 > mine/kept",
    );
    let state = "git status -sb; git branch -a; git worktree list";
    let before = site.run("mine", state);
    site.source = Source::new(site.root.join("mine"), site.url());
    let topic = site.push("topic", "a");
    assert_eq!(head(&site.pull(1, topic.clone()).await), topic.commit);
    assert_eq!(site.run("mine", state), before);
}

#[tokio::test]
async fn anything_but_a_full_clone_of_this_repository_is_refused() {
    let site = Site::new();
    site.run(
        "",
        "git init -q other && git -C other commit -q --allow-empty -m other",
    );
    site.run(
        "",
        "git clone -q remote.git mine && mkdir mine/inner && touch mine/inner/x",
    );
    site.run("", r#"git clone -q --depth 1 "file://$PWD/remote.git" shallow"#);
    Source::new(
        site.root.join("cloned"),
        site.root.join("other").to_str().unwrap(),
    )
    .ensure(&token(), false)
    .await
    .unwrap();
    for folder in ["other", "cloned", "mine/inner", "shallow"] {
        let error = Source::new(site.root.join(folder), site.url())
            .ensure(&token(), false)
            .await
            .unwrap_err();
        assert!(matches!(error, Error::UnfitSource { .. }), "{folder}: {error}");
        assert!(error.to_string().contains(folder) && !error.public().contains('/'));
    }
}

#[tokio::test]
async fn a_clone_keeps_no_ref_in_a_file_whose_name_could_clash_on_macos() {
    let site = Site::new();
    site.push("docs", "a");
    site.run(
        "remote.git",
        "git pack-refs --all && git branch DOCS/typo docs && git tag v1 docs",
    );
    let worktree = site.issue(1, site.branch("main")).await;
    assert_eq!(
        site.run("source/.git", "find refs -type f ! -name HEAD ! -name main"),
        ""
    );
    agent(&worktree, "git rev-parse origin/docs origin/DOCS/typo v1");
}

#[tokio::test]
async fn a_renamed_repository_keeps_its_clone() {
    let site = Site::new();
    site.source.ensure(&token(), false).await.unwrap();
    let main = site.branch("main");
    site.run("", "mv remote.git renamed.git");
    let source = Source::new(
        site.source.path(),
        site.root.join("renamed.git").to_str().unwrap(),
    );
    source.ensure(&token(), false).await.unwrap();
    assert!(source.has(&main.commit).await.unwrap());
}

#[tokio::test]
async fn the_token_travels_in_a_header_and_a_failed_clone_leaves_no_source() {
    let site = Site::new();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let source = Source::new(
        site.source.path(),
        format!("http://{}/o/n.git", listener.local_addr().unwrap()),
    );
    let refuse = async {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        let mut request = String::new();
        while stream.read_line(&mut request).await.unwrap() > "\r\n".len() {}
        stream
            .write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            .await
            .unwrap();
        request
    };
    let token = token();
    let (request, outcome) = tokio::join!(refuse, source.ensure(&token, false));
    let encoded = "eC1hY2Nlc3MtdG9rZW46czNjcmV0LXRva2Vu";
    assert!(
        request.contains(&format!("Authorization: Basic {encoded}")),
        "{request}"
    );
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("403") && !error.contains("s3cret"), "{error}");
    assert!(!source.path().exists());
    assert_eq!(
        site.run("", &format!("grep -rl -e s3cret -e {encoded} . || true")),
        ""
    );
}

#[tokio::test]
async fn a_commit_that_is_nowhere_or_is_no_id_is_named() {
    let site = Site::new();
    let bound = |commit: String| Binding::Issue {
        branch: Branch {
            name: "main".into(),
            commit: CommitId(commit),
        },
    };
    assert!(matches!(
        site.try_provision(1, &bound("1".repeat(40))).await,
        Err(Error::MissingCommit(_))
    ));
    assert!(matches!(
        site.try_provision(1, &bound("--all".into())).await,
        Err(Error::BadName(_))
    ));
    assert!(!site.path(1).exists());
}

#[tokio::test]
async fn guides_are_read_from_the_commit() {
    let site = Site::new();
    let after = async |change: &str| {
        site.person(&format!(
            "rm -f AGENTS.md; {change}; git add . && git commit -qm x && git push -q origin main"
        ));
        let branch = site.branch("main");
        site.source
            .fetch(
                &token(),
                &Binding::Issue {
                    branch: branch.clone(),
                },
            )
            .await
            .unwrap();
        site.source.guides(&branch.commit).await
    };
    assert_eq!(after("echo linked > OTHER.md").await.unwrap(), "");
    assert_eq!(
        after(r"printf '\357\273\277Test first.\r\n' > AGENTS.md")
            .await
            .unwrap(),
        "## AGENTS.md\n\nTest first."
    );
    assert_eq!(after("ln -s ../remote.git/config AGENTS.md").await.unwrap(), "");
    assert!(matches!(
        after("seq 100000 > AGENTS.md").await,
        Err(Error::GuideTooLarge { .. })
    ));
    assert_eq!(
        after("echo other > GEMINI.md").await.unwrap(),
        "## GEMINI.md\n\nother"
    );
    let twice = "ln -s OTHER.md AGENTS.md; ln -s AGENTS.md CLAUDE.md";
    assert_eq!(after(twice).await.unwrap(), "## AGENTS.md\n\nlinked");
    let too_long = after("echo short > AGENTS.md; rm CLAUDE.md; seq 100000 > CLAUDE.md")
        .await
        .unwrap();
    assert!(
        too_long.contains("short\n\n## CLAUDE.md\n\nToo long"),
        "{too_long}"
    );
    assert!(site.source.guides(&CommitId("1".repeat(40))).await.is_err());
}
