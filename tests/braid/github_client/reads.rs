//! Snapshots, pull requests' digests and checks.

use braid::demo::standin::{Fault, GHOST, On, Outcome, Run, StandIn, Verdict};
use braid::github::{CheckState, ErrorKind};
use braid::model::ids::ItemNumber;
use braid::model::snapshot::{Account, Fact, Field, HeadRepository, Item, TimelineAction};

use super::{Rig, cost, failure};

fn facts(item: &Item) -> Vec<String> {
    item.facts
        .iter()
        .map(|fact| format!("{:?}: {}", fact.field, fact.value))
        .collect()
}

#[tokio::test]
async fn an_issue_and_all_its_metadata_cost_one_point() {
    let rig = Rig::app().await;
    let (maintainer, writer) = (&rig.maintainer, rig.github.by("writer"));
    let [issue, child, blocker] =
        ["Title", "Child", "Blocker"].map(|title| maintainer.open_issue(title, "Body"));
    maintainer.label(issue, "bug");
    maintainer.assign(issue, "writer");
    maintainer.set_milestone(issue, Some("v1"));
    maintainer.set_type(issue, Some("Task"));
    maintainer.set_project_field(issue, "Roadmap", "Status", Some("Todo"));
    maintainer.set_project_field(issue, "Roadmap", "Areas", Some("Axle, Wheel"));
    maintainer.add_sub_issue(issue, child);
    maintainer.add_blocker(issue, blocker);
    maintainer.create_development_branch(issue, "work");
    writer.rename(issue, "Better");
    writer.edit_comment(maintainer.comment(issue, "First"), "Edited");
    maintainer.hide(rig.github.by("other[bot]").comment(issue, "Noise"));
    rig.github.by(GHOST).comment(issue, "Old");

    let (snapshot, requests) = rig.watch(rig.client.read(issue)).await;
    assert_eq!((requests.len(), cost(&requests)), (1, 1));
    let item = snapshot.item;
    let expected = "Type: Task|Assignee: writer|Label: bug|Milestone: v1|\
                    Project: Roadmap / Areas: Axle, Wheel|Project: Roadmap / Status: Todo|\
                    Branch: work|SubIssue: acme/widgets#2|BlockedBy: acme/widgets#3";
    assert_eq!(facts(&item).join("|"), expected);
    assert_eq!(
        (item.unavailable.len(), item.branches[0].name.as_str()),
        (0, "work")
    );
    assert_eq!(item.title.writer(), Some(&Account::new("writer")));
    let writers: Vec<_> = item
        .comments
        .iter()
        .map(|it| it.text.writer().map(|by| by.login.as_str()))
        .collect();
    assert_eq!(writers, [Some("writer"), Some("other[bot]"), None]);
    assert_eq!(item.comments[1].hidden.as_deref(), Some("outdated"));
    for fact in item
        .facts
        .iter()
        .filter(|fact| !matches!(fact.field, Field::Project | Field::Branch))
    {
        let event = item
            .timeline
            .iter()
            .find(|event| event.action == TimelineAction::Added(Fact::clone(fact)));
        assert_eq!(
            event.and_then(|event| event.by.clone()),
            Some(Account::new("maintainer")),
            "{fact:?}"
        );
    }
}

#[tokio::test]
async fn a_long_issue_is_read_whole_or_not_at_all() {
    let rig = Rig::token().await;
    let issue = rig.maintainer.open_issue("Title", "");
    let ids: Vec<_> = (0..251)
        .map(|n| rig.maintainer.comment(issue, &format!("Comment {n}")))
        .collect();
    let (snapshot, requests) = rig.watch(rig.client.read(issue)).await;
    assert_eq!(
        snapshot
            .item
            .comments
            .iter()
            .map(|comment| comment.id)
            .collect::<Vec<_>>(),
        ids
    );
    assert_eq!(requests.len(), 3);

    rig.github
        .fault(On::graphql("Item").containing("\"size\":100"), Fault::Status(502));
    assert_eq!(rig.client.read(issue).await.unwrap(), snapshot);
    for (on, fault) in [
        (On::graphql("MoreComments"), Fault::Status(504)),
        (On::any(), Fault::PartialData("editor")),
    ] {
        rig.github.clear_faults();
        rig.github.fault(on, fault);
        assert_eq!(failure(rig.client.read(issue).await), ErrorKind::Transient);
    }
}

#[tokio::test]
async fn a_pull_request_comes_with_its_open_issues_and_whole_threads() {
    let rig = Rig::token().await;
    let maintainer = &rig.maintainer;
    let issues = ["A", "B", "C", "D"].map(|title| maintainer.open_issue(title, ""));
    let pull = maintainer.open_pr("work", "Change", "Closes #1");
    maintainer.request_review(pull, "writer");
    let (snapshot, requests) = rig.watch(rig.client.read(pull)).await;
    assert_eq!((requests.len(), cost(&requests)), (1, 1));
    assert_eq!(facts(&snapshot.linked[0]), ["LinkedPr: acme/widgets#5"]);
    assert_eq!(facts(&snapshot.item), ["Reviewer: writer"]);

    issues[1..].iter().for_each(|&issue| maintainer.link(pull, issue));
    maintainer.close(issues[1]);
    let first = maintainer
        .review(pull, Verdict::ChangesRequested, "No", &[("a.rs", 3, "Why?")])
        .inline[0];
    (0..120).for_each(|n| _ = maintainer.reply(first, &format!("Reply {n}")));
    (0..45).for_each(|line| _ = maintainer.comment_on_line(pull, "b.rs", line + 1, "Nit"));
    maintainer.resolve(first);
    rig.github
        .by("operator")
        .review(pull, Verdict::Pending, "Unsent", &[("a.rs", 4, "Unsent")]);
    maintainer.report_check(&rig.github.pull(pull).head_sha, "test", Outcome::Failure, "");

    let snapshot = rig.client.read(pull).await.unwrap();
    assert_eq!(
        snapshot
            .linked
            .iter()
            .map(|issue| issue.number.0)
            .collect::<Vec<_>>(),
        [1, 2, 3, 4]
    );
    assert!(
        snapshot
            .item
            .all_comments()
            .all(|comment| comment.text.body != "Unsent")
    );
    let read = snapshot.item.pull.unwrap();
    assert_eq!(
        read.links.iter().map(|link| link.manual).collect::<Vec<_>>(),
        [false, true, true, true]
    );
    assert_eq!((read.threads.len(), read.threads[0].comments.len()), (46, 121));
    assert!(read.threads[0].resolved && read.checks_failing);
    assert_eq!(read.reviews[0].verdict, "changes requested");
    assert_eq!(rig.client.locate(first).await.unwrap(), pull);
}

#[tokio::test]
async fn a_fork_is_told_from_a_deleted_one() {
    let rig = Rig::token().await;
    let pull = rig
        .github
        .by("outsider")
        .open_fork_pr("main", "Change", "", &[("a", "b")]);
    let head_in = async || rig.client.read(pull).await.unwrap().item.pull.unwrap().head_in;
    assert_eq!(
        head_in().await,
        HeadRepository::Fork(Some("outsider/widgets".into()))
    );
    rig.maintainer.delete_fork(pull);
    assert_eq!(head_in().await, HeadRepository::DeletedFork);
}

#[tokio::test]
async fn what_cannot_be_served_is_marked_and_not_asked_for_again() {
    let blind = || async {
        let github = StandIn::start().await;
        github.configure(|settings| settings.projects_readable = false);
        github
    };
    for (rig, field) in [
        (Rig::token_on(blind().await).await, Field::Project),
        (Rig::app_on(blind().await).await, Field::Project),
        (
            Rig::token_on(StandIn::start_enterprise().await).await,
            Field::SubIssue,
        ),
    ] {
        let issue = rig.maintainer.open_issue("Title", "");
        rig.maintainer
            .set_project_field(issue, "Roadmap", "Status", Some("Todo"));
        let first = rig.client.read(issue).await.unwrap();
        assert!(
            first.item.unavailable.contains(&field),
            "{:?}",
            first.item.unavailable
        );
        assert!(!first.item.unavailable.contains(&Field::Branch));
        assert_eq!(
            first.item.unavailable.contains(&Field::Project),
            field == Field::Project
        );
        let (second, requests) = rig.watch(rig.client.read(issue)).await;
        assert_eq!((second, requests.len()), (first, 1));
    }
}

#[tokio::test]
async fn an_issue_that_is_no_longer_here_is_gone() {
    let rig = Rig::app().await;
    let [deleted, transferred] = ["A", "B"].map(|title| rig.maintainer.open_issue(title, ""));
    rig.maintainer.delete_issue(deleted);
    rig.maintainer.transfer_issue(transferred);
    for issue in [deleted, transferred, ItemNumber(99)] {
        assert_eq!(failure(rig.client.read(issue).await), ErrorKind::Gone);
        assert_eq!(
            failure(rig.client.create_comment(issue, "Hello").await),
            ErrorKind::Gone
        );
        assert_eq!(
            failure(rig.client.edit_item(issue, Some("New"), None).await),
            ErrorKind::Gone
        );
    }
}

#[tokio::test]
async fn a_pulls_digest_changes_with_each_silent_change() {
    let rig = Rig::token().await;
    let maintainer = &rig.maintainer;
    let issue = maintainer.open_issue("Title", "");
    let pull = maintainer.open_pr("work", "Change", "");
    let thread = maintainer.comment_on_line(pull, "a.rs", 1, "Why?");
    let numbers: Vec<_> = (pull.0..pull.0 + 29).map(ItemNumber).collect();
    let mut last = rig.client.pull_digests(&numbers).await.unwrap();
    assert_eq!(rig.client.pull_digests(&numbers).await.unwrap(), last);
    let changes: [&dyn Fn(); 6] = [
        &|| maintainer.resolve(thread),
        &|| maintainer.link(pull, issue),
        &|| _ = maintainer.review(pull, Verdict::Approved, "", &[]),
        &|| _ = maintainer.push_to_pr(pull, "More", &[("b", "c")]),
        &|| maintainer.report_status(&rig.github.pull(pull).head_sha, "lint", Outcome::Failure),
        &|| maintainer.close(pull),
    ];
    for change in changes {
        change();
        let (next, requests) = rig.watch(rig.client.pull_digests(&numbers)).await;
        assert_ne!(next[0], last[0]);
        assert_eq!((&next[1..], cost(&requests)), (&last[1..], 1));
        last = next;
    }
}

#[tokio::test]
async fn checks_are_paged_and_a_log_is_cut_to_its_last_lines() {
    let rig = Rig::app().await;
    let pull = rig.maintainer.open_pr("work", "Change", "");
    assert!(rig.client.checks(pull).await.unwrap().checks.is_empty());
    let head = rig.github.pull(pull).head_sha;
    (0..110).for_each(|n| {
        rig.maintainer
            .report_status(&head, &format!("status {n}"), Outcome::Success)
    });
    rig.maintainer.report_check(
        &head,
        "test",
        Outcome::Failure,
        &format!("{}boom\n", "héllo\n".repeat(50_000)),
    );
    let checks = rig.client.checks(pull).await.unwrap();
    assert_eq!((checks.head.0, checks.checks.len()), (head, 111));
    let failed = checks
        .checks
        .iter()
        .find(|check| check.state == CheckState::Fail)
        .unwrap();
    let tail = rig.client.failure_log(failed.job.unwrap()).await.unwrap();
    assert!(tail.len() <= 16 << 10 && tail.contains("boom") && !tail.contains('\u{fffd}'));
}

#[tokio::test]
async fn a_later_run_replaces_a_job_of_its_own_workflow_where_the_workflow_can_be_read() {
    use CheckState::{Fail, Pass};
    for (may_read_actions, expected) in [(true, vec![Pass, Fail]), (false, vec![Fail, Pass, Fail])] {
        let github = StandIn::start().await;
        github.configure_app(|app| {
            app.permissions
                .retain(|name, _| may_read_actions || name != "actions")
        });
        let rig = Rig::app_on(github).await;
        let pull = rig.maintainer.open_pr("work", "Change", "");
        let head = rig.github.pull(pull).head_sha;
        for (workflow, number, outcome) in [
            (1, 7, Outcome::Failure),
            (1, 8, Outcome::Success),
            (2, 3, Outcome::Failure),
        ] {
            rig.maintainer
                .report_check_in(Run { workflow, number }, &head, "lint", outcome, "");
        }
        let checks = rig.client.checks(pull).await.unwrap().checks;
        assert_eq!(
            checks.iter().map(|check| check.state).collect::<Vec<_>>(),
            expected
        );
    }
}

#[tokio::test]
async fn a_cancelled_run_is_no_failure_and_hides_none() {
    let rig = Rig::token().await;
    let pull = rig.maintainer.open_pr("work", "Change", "");
    let (head, calm) = (
        rig.github.pull(pull).head_sha,
        rig.client.pull_digests(&[pull]).await.unwrap(),
    );
    for (name, outcome) in [
        ("lint", Outcome::Success),
        ("old", Outcome::Cancelled),
        ("test", Outcome::Failure),
    ] {
        rig.maintainer.report_check(&head, name, outcome, "");
        let failing = rig
            .client
            .read(pull)
            .await
            .unwrap()
            .item
            .pull
            .unwrap()
            .checks_failing;
        let stirred = rig.client.pull_digests(&[pull]).await.unwrap() != calm;
        assert_eq!([failing, stirred], [outcome == Outcome::Failure; 2], "{name}");
    }
}

#[tokio::test]
async fn a_private_fork_and_a_team_that_the_app_may_not_see_leave_the_rest_readable() {
    for (rig, fork, team) in [
        (Rig::app().await, None, "(unavailable)"),
        (Rig::token().await, Some("outsider/widgets"), "acme/core"),
    ] {
        rig.github.configure(|settings| settings.forks_private = true);
        let pull = rig
            .github
            .by("outsider")
            .open_fork_pr("main", "Change", "", &[("a", "b")]);
        rig.maintainer.request_review(pull, "writer");
        rig.maintainer.request_review(pull, "acme/core");
        let item = rig.client.read(pull).await.unwrap().item;
        assert_eq!(
            facts(&item),
            ["Reviewer: writer".to_owned(), format!("Reviewer: {team}")]
        );
        assert_eq!(
            item.pull.unwrap().head_in,
            HeadRepository::Fork(fork.map(Into::into))
        );
    }
}
