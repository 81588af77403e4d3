//! Worktrees, with the system's git and local bare repositories.

mod freshness;
mod removal;
mod site;
mod source;

use std::fs;

use braid::model::ids::{CommitId, ItemNumber};
use braid::model::snapshot::Branch;
use braid::worktree::{Binding, Error, Removal, Unsaved};
use site::{Site, agent, git_dir, head, output, quote, shell, try_agent};

#[tokio::test]
async fn a_new_worktree_is_clean_and_remembers_its_set_up() {
    let site = Site::new();
    site.person("git tag v1 && git push -q origin v1");
    let topic = site.push("topic", "a");
    let worktree = site.pull(1, topic.clone()).await;
    assert_eq!(worktree.path(), site.root.join("worktrees/pr-1/default-g1"));
    assert_eq!(
        agent(&worktree, "echo plan > .braid/notes && git status -sb"),
        "## topic...origin/topic"
    );
    assert_eq!(
        agent(
            &worktree,
            "git diff --name-only origin/main...HEAD; git describe --tags --abbrev=0"
        ),
        "a\nv1"
    );

    assert!(!site.pull(1, topic.clone()).await.is_set_up());
    worktree.mark_set_up().unwrap();
    assert!(site.pull(1, topic).await.is_set_up());
    assert!(site.pull(1, site.push("topic", "b")).await.is_set_up());
    assert_eq!(agent(&worktree, "cat .braid/notes b"), "plan\ntheirs");
}

#[tokio::test]
async fn a_token_is_asked_for_only_when_the_commit_is_not_here() {
    let site = Site::new();
    let worktree = site.pull(1, site.push("topic", "a")).await;
    site.issue(2, site.branch("main")).await;
    agent(&worktree, "save b && git push -q");
    site.pull(1, site.branch("topic")).await;
    assert_eq!(site.tokens_asked.get(), 1);
    site.pull(1, site.push("topic", "c")).await;
    assert_eq!(site.tokens_asked.get(), 2);
}

#[tokio::test]
async fn a_bare_push_reaches_exactly_the_head_whatever_its_name() {
    let site = Site::new();
    let main = site.branch("main");
    for (number, name) in (1..).zip(["fix/typo", "-x", "a\"b'c;#$(d)", "修正", "origin/main"]) {
        let worktree = site.pull(number, site.push(name, "a")).await;
        agent(&worktree, "save b && git push -q");
        assert_eq!(site.branch(name).commit, head(&worktree), "{name}");
        let newer = site.push(name, "c");
        assert_eq!(
            head(&site.pull(number, newer.clone()).await),
            newer.commit,
            "{name}"
        );
    }
    assert_eq!(site.branch("main"), main);
}

#[tokio::test]
async fn two_worktrees_share_a_branch_through_pull_and_push() {
    let site = Site::new();
    let topic = site.push("topic", "a");
    let (one, two) = (site.pull(1, topic.clone()).await, site.pull(2, topic).await);
    agent(&one, "save b && git push -q");
    agent(&two, "save c && git pull -q && git push -q");
    agent(&one, "git pull -q");
    assert_eq!(head(&one), head(&two));
}

#[tokio::test]
async fn nothing_but_an_explicit_push_reaches_the_default_branch() {
    let site = Site::new();
    let main = site.branch("main");
    let issue = site.issue(1, main.clone()).await;
    assert!(try_agent(&issue, "save a && git push").is_err());
    agent(&issue, "git push -q origin HEAD");
    let pull = site.pull(2, site.push("topic", "a")).await;
    assert!(try_agent(&pull, "git switch -qc other origin/main && save b && git push").is_err());
    assert_eq!(site.branch("main"), main);
}

#[tokio::test]
async fn a_fork_whose_head_is_named_main_leaves_the_base_alone() {
    let site = Site::new();
    let main = site.branch("main");
    let push = |file: &str| {
        let script = format!(
            "touch {file} && git add . && git commit -qm x && git push -q origin HEAD:refs/pull/7/head"
        );
        CommitId(site.person(&format!("{script} && git rev-parse HEAD")))
    };
    let commit = push("a");
    let fork = Binding::ReadOnlyPull {
        number: ItemNumber(7),
        head: Branch {
            name: "main".into(),
            commit: commit.clone(),
        },
    };
    let worktree = site.try_provision(7, &fork).await.unwrap();
    assert_eq!(head(&worktree), commit);

    let newer = push("b");
    agent(&worktree, "git pull -q");
    assert_eq!(head(&worktree), newer);
    assert!(try_agent(&worktree, "save c && git push").is_err());
    assert_eq!(agent(&worktree, "git rev-parse origin/main"), main.commit.0);
    assert_eq!(site.branch("main"), main);
}

#[tokio::test]
async fn a_worktree_with_work_in_it_learns_of_a_push_and_stays_put() {
    let site = Site::new();
    let works = [
        "echo 2 > kept",
        "touch new",
        "save mine",
        "git switch -qc other && save mine",
        "git switch -q --detach && save mine",
        "save mine && git switch -q --detach HEAD~",
        "git switch -q --orphan other",
        "git bisect start > /dev/null",
    ];
    for (number, work) in (1..).zip(works) {
        let worktree = site.pull(number, site.push("topic", &format!("a{number}"))).await;
        let state = "git rev-parse -q --verify HEAD; git status -s";
        let before = agent(&worktree, &format!("{work}; {state}"));
        let newer = site.push("topic", &format!("b{number}"));
        site.pull(number, newer.clone()).await;
        assert_eq!(agent(&worktree, state), before, "{work}");
        assert_eq!(agent(&worktree, "git rev-parse origin/topic"), newer.commit.0);
    }
}

#[tokio::test]
async fn a_worktree_that_left_its_branch_with_no_work_is_put_back() {
    let site = Site::new();
    let departures = [
        "git switch -qc other",
        "git switch -q --detach origin/main",
        "git reset -q --hard HEAD~",
    ];
    for (number, departure) in (1..).zip(departures) {
        let topic = site.push("topic", &format!("a{number}"));
        agent(&site.pull(number, topic.clone()).await, departure);
        let worktree = site.pull(number, topic).await;
        assert_eq!(
            agent(&worktree, "git status -sb"),
            "## topic...origin/topic",
            "{departure}"
        );
    }
}

#[tokio::test]
async fn a_read_that_lags_behind_the_agents_push_does_not_undo_it() {
    let site = Site::new();
    let before = site.push("topic", "a");
    agent(&site.pull(1, before.clone()).await, "save b && git push -q");
    let worktree = site.pull(1, before).await;
    assert_eq!(
        agent(&worktree, "git status -sb; cat b"),
        "## topic...origin/topic\nours"
    );
}

#[tokio::test]
async fn a_fetch_brings_the_other_branches_and_tags_too() {
    let site = Site::new();
    site.push("fix", "a");
    site.issue(1, site.branch("main")).await;
    site.person("git push -q origin :fix");
    let other = site.push("fix/typo", "b");
    site.person("git tag v2 && git push -q origin v2");
    let worktree = site.issue(1, site.push("main", "c")).await;
    assert_eq!(
        agent(&worktree, "git rev-parse origin/fix/typo v2"),
        [other.commit.0.as_str(); 2].join("\n")
    );
}

#[tokio::test]
async fn what_git_status_does_not_list_is_not_overwritten_and_is_named() {
    let site = Site::new();
    for (number, work, pushed) in [
        (
            1,
            "git update-index --assume-unchanged kept && echo mine > kept",
            "kept",
        ),
        (2, "mkdir local.env && echo mine > local.env/inner", "local.env"),
    ] {
        let before = site.branch("main");
        agent(&site.issue(number, before.clone()).await, work);
        let worktree = site.issue(number, site.push("main", pushed)).await;
        assert_eq!(head(&worktree), before.commit, "{work}");
        let report = worktree.position().describe();
        assert!(
            report.contains("1 behind") && report.contains(&format!("in: \"{pushed}")),
            "{report}"
        );
    }
}

#[tokio::test]
async fn a_guarded_folder_that_is_a_link_is_not_opened() {
    let site = Site::new();
    let worktree = site.issue(1, site.branch("main")).await;
    agent(&worktree, "ln -s .. .agents");
    let opened = worktree.open_guarded_folders().unwrap();
    assert_eq!(opened, [".aws", ".codex"].map(|name| worktree.path().join(name)));
}

#[tokio::test]
async fn an_ignored_file_is_not_overwritten_and_the_worktree_catches_up_later() {
    let site = Site::new();
    let worktree = site.pull(1, site.push("topic", "a")).await;
    agent(&worktree, "echo mine > local.env");
    let newer = site.push("topic", "local.env");
    site.pull(1, newer.clone()).await;
    assert_eq!(agent(&worktree, "cat local.env && rm local.env"), "mine");
    assert_eq!(head(&site.pull(1, newer.clone()).await), newer.commit);
}

#[tokio::test]
async fn an_issue_follows_a_development_branch_that_appears_later() {
    let site = Site::new();
    site.push("fix", "a");
    site.issue(1, site.branch("main")).await;
    site.person("git push -q origin :fix");
    let branch = site.push("fix/typo", "b");
    assert_eq!(head(&site.issue(1, branch.clone()).await), branch.commit);
}

#[tokio::test]
async fn many_worktrees_are_made_at_once() {
    let site = Site::new();
    site.issue(9, site.branch("main")).await;
    let heads: Vec<_> = (0..6)
        .map(|number| site.push(&format!("topic-{}", number % 3), &format!("f{number}")))
        .collect();
    let made = futures::future::join_all(
        (0..)
            .zip(&heads)
            .map(|(number, head)| site.pull(number, head.clone())),
    )
    .await;
    for (worktree, branch) in made.iter().zip(heads) {
        assert_eq!(head(worktree), branch.commit);
    }
}

#[tokio::test]
async fn what_a_crash_leaves_behind_is_repaired() {
    let site = Site::new();
    site.run(
        "",
        "mkdir -p .source.partial/old/.git worktrees/pr-1/.default-g1.braid/git/objects",
    );
    let first = site.push("topic", "a");
    let worktree = site.pull(1, first.clone()).await;
    assert!(!site.root.join(".source.partial").exists());

    // Killed inside a fetch, and inside a fast-forward that had written one file of two.
    site.push("topic", "b");
    let newer = site.push("topic", "c");
    site.source
        .fetch(
            &site::token(),
            &Binding::Issue {
                branch: newer.clone(),
            },
        )
        .await
        .unwrap();
    site.run("source/.git", "touch refs/braid/heads/topic.lock");
    let git_dir = git_dir(&worktree);
    let record_file = git_dir.with_file_name("record.json");
    let mut record: serde_json::Value = serde_json::from_slice(&fs::read(&record_file).unwrap()).unwrap();
    record["advancing"] = serde_json::json!([first.commit, newer.commit]);
    fs::write(record_file, record.to_string()).unwrap();
    output(shell(
        &git_dir,
        "touch index.lock HEAD.lock refs/heads/topic.lock",
    ))
    .unwrap();
    agent(&worktree, "printf the > b; echo edited > kept");

    site.pull(1, site.push("topic", "d")).await;
    assert_eq!(head(&worktree), newer.commit);
    assert_eq!(
        agent(&worktree, "cat b c kept; git status -s"),
        "theirs\ntheirs\nedited\n M kept"
    );
}

#[tokio::test]
async fn a_deleted_folder_comes_back_with_its_commits_and_needs_setting_up() {
    let site = Site::new();
    let topic = site.push("topic", "a");
    let worktree = site.pull(1, topic.clone()).await;
    worktree.mark_set_up().unwrap();
    agent(&worktree, "save mine");
    fs::remove_dir_all(worktree.path()).unwrap();
    assert_eq!(
        site.source.remove(worktree.path()).await.unwrap(),
        Removal::Kept(Unsaved::Commits)
    );
    assert!(!site.pull(1, topic).await.is_set_up());
    assert_eq!(agent(&worktree, "git status -s; cat mine"), "ours");
}

#[tokio::test]
async fn someone_elses_folder_is_left_alone() {
    let site = Site::new();
    site.run(
        "",
        "mkdir -p worktrees/pr-1/default-g1 && touch worktrees/pr-1/default-g1/theirs",
    );
    let error = site
        .try_provision(
            1,
            &Binding::Issue {
                branch: site.branch("main"),
            },
        )
        .await
        .unwrap_err();
    assert!(matches!(error, Error::Occupied(_)), "{error}");
    assert!(!error.public().contains("pr-1"));
    assert!(site.source.remove(&site.path(1)).await.is_err());
    assert!(site.path(1).join("theirs").exists());
}

#[tokio::test]
async fn braid_runs_nothing_that_was_planted_in_the_worktree() {
    let site = Site::new();
    let worktree = site.pull(1, site.push("topic", "a")).await;
    let ran = site.root.join("ran");
    site.program("planted", &format!("touch {}; cat", quote(ran.to_str().unwrap())));
    let planted = quote(&quote(site.root.join("planted").to_str().unwrap()));
    let script = format!(
        "for key in core.fsmonitor filter.x.clean filter.x.smudge; do git config $key {planted}; done
         echo '* filter=x' > info/attributes
         for hook in post-merge post-index-change reference-transaction; do cp ../../../../planted hooks/$hook; done"
    );
    output(shell(&git_dir(&worktree), &script)).unwrap();
    site.person("echo '* filter=x' > .gitattributes && git add . && git commit -qm x && git push -q origin HEAD:topic");

    site.pull(1, site.push("topic", "b")).await;
    agent(&worktree, "test -f b && touch a && echo 2 > kept");
    assert_eq!(
        site.source.remove(worktree.path()).await.unwrap(),
        Removal::Kept(Unsaved::Changes)
    );
    assert!(!ran.exists());
    agent(&worktree, "git add kept < /dev/null");
    assert!(ran.exists(), "the agent's own git does run it");
}

#[tokio::test]
async fn braid_does_not_write_through_a_planted_link() {
    let site = Site::new();
    let worktree = site.pull(1, site.push("topic", "a")).await;
    let victim = site.root.join("victim");
    fs::write(&victim, "").unwrap();
    output(shell(
        &git_dir(&worktree),
        &format!("ln -sf {} logs/HEAD", quote(victim.to_str().unwrap())),
    ))
    .unwrap();
    let outcome = site
        .try_provision(
            1,
            &Binding::Pull {
                number: ItemNumber(1),
                head: site.push("topic", "b"),
            },
        )
        .await;
    assert!(matches!(outcome, Err(Error::Tampered(_))));
    assert_eq!(fs::read(victim).unwrap(), b"");
}

#[tokio::test]
async fn an_agent_may_write_its_own_work_and_no_setting() {
    let site = Site::new();
    let (worktree, other) = (
        site.issue(1, site.branch("main")).await,
        site.issue(2, site.branch("main")).await,
    );
    let confinement = worktree.confinement();
    let rules = || {
        confinement
            .writable
            .iter()
            .map(|path| (path, true))
            .chain(confinement.read_only.iter().map(|path| (path, false)))
    };
    assert!(rules().all(|(path, _)| path.exists()));
    let writable = |path: std::path::PathBuf| {
        let longest = rules()
            .filter(|(rule, _)| path.starts_with(rule))
            .max_by_key(|(rule, _)| rule.as_os_str().len());
        longest.is_some_and(|(_, writable)| writable)
    };
    let own = git_dir(&worktree);
    for name in [
        "index.lock",
        "packed-refs.lock",
        "objects/ab",
        "refs/heads/x",
        "logs/HEAD",
    ] {
        assert!(writable(own.join(name)), "{name}");
    }
    for name in [
        "config",
        "config.worktree",
        "commondir",
        "hooks/x",
        "info/attributes",
        "objects/info/alternates",
    ] {
        assert!(!writable(own.join(name)), "{name}");
    }
    let others = [
        worktree.path().join(".git"),
        own.with_file_name("set-up"),
        git_dir(&other),
        site.root.join("source/.git/objects"),
    ];
    assert!(!others.into_iter().any(writable));
}

#[tokio::test]
async fn braid_is_the_only_credential_helper_and_only_for_its_host() {
    let site = Site::new();
    let binding = Binding::Issue {
        branch: site.branch("main"),
    };
    site.try_provision(1, &binding).await.unwrap();
    let url = "https://forge.invalid/owner/name.git";
    output(shell(site.source.path(), &format!("git remote add forge {url}"))).unwrap();
    let source = braid::worktree::Source::new(site.source.path(), url);
    let worktree = source
        .provision(&site.path(1), &site.target(&binding), None, &site::token())
        .await
        .unwrap();

    let braid = site.program("braid", r#"echo username=braid; echo "password=$1-$2""#);
    let theirs = "[credential]\nhelper = \"!f() { echo username=u; echo password=theirs; }; f\"\n\
                  [url \"git@forge.invalid:\"]\ninsteadOf = https://forge.invalid/\n";
    fs::write(site.root.join(".gitconfig"), theirs).unwrap();
    let run = |script: &str| {
        let mut command = shell(worktree.path(), script);
        command
            .env("HOME", &site.root)
            .envs(worktree.agent_env(&braid, &site::committer()));
        output(command)
    };
    let fill = |host: &str| {
        run(&format!(
            "echo url=https://{host}/owner/name.git | git credential fill"
        ))
    };
    assert!(
        fill("forge.invalid")
            .unwrap()
            .ends_with("password=git-credential-get")
    );
    assert!(
        fill("elsewhere.invalid")
            .unwrap_err()
            .contains("prompts disabled")
    );
    assert_eq!(
        run("git remote get-url --push origin").unwrap(),
        "https://forge.invalid/owner/name.git"
    );
}

#[tokio::test]
async fn a_worktree_made_the_commits_that_it_created_and_no_others() {
    let site = Site::new();
    let worktree = site.pull(1, site.push("topic", "a")).await;
    let made = async || site.source.made(worktree.path(), &head(&worktree)).await.unwrap();
    assert!(!made().await);
    site.pull(1, site.push("topic", "b")).await;
    assert!(!made().await);

    let steps = [
        ("topic", "git pull -q", false),
        ("topic", "git pull -q --rebase", false),
        (
            "topic",
            "git fetch -q && git cherry-pick --ff origin/topic",
            false,
        ),
        ("topic", "git fetch -q && git reset -q --hard origin/topic", false),
        ("main", "save mine", true),
        ("main", "git commit -q --amend -m Fast-forward", true),
        ("topic", "git pull -q --rebase", true),
        ("topic", "git pull -q", true),
        ("main", "git fetch -q && git cherry-pick origin/main", true),
        ("main", "git revert HEAD", true),
        ("main", "git fetch -q && git merge -q origin/main", true),
        ("main", "git fetch -q && git rebase -q origin/main", true),
    ];
    for (index, (branch, step, expected)) in steps.into_iter().enumerate() {
        site.push(branch, &format!("f{index}"));
        agent(&worktree, step);
        assert_eq!(made().await, expected, "{step}");
    }
    assert!(!site.source.made(&site.path(2), &head(&worktree)).await.unwrap());
}
