//! Single writes, and converging on a pull request.

use braid::demo::standin::{Fault, On, StandIn};
use braid::github::{ErrorKind, PullRequestPlan};
use braid::model::choices::{CloseReason, HideReason, Reaction};
use braid::model::ids::{ItemKind, NodeId};
use braid::model::snapshot::{Field, State};

use super::{Rig, failure};

async fn plan(rig: &Rig, head: &str) -> PullRequestPlan {
    let issue = rig.maintainer.open_issue("Title", "");
    let issue_node = rig.client.read(issue).await.unwrap().item.node;
    PullRequestPlan {
        issue,
        issue_node,
        base: "main".into(),
        head_use: braid::model::write::HeadUse::Create,
        head: head.into(),
        title: "Change".into(),
        body: format!("Why\n\nCloses #{issue} <!-- braid:link -->"),
    }
}

#[tokio::test]
async fn every_write_on_an_issue_has_its_effect() {
    let Rig {
        github,
        client,
        maintainer,
        ..
    } = Rig::app().await;
    let issue = maintainer.open_issue("Title", "Body");
    let read = async || client.read(issue).await.unwrap().item;
    let posted = client.create_comment(issue, "Hello").await.unwrap();
    let node = read().await.comments.remove(0).node;
    client.edit_comment(posted.id, "Edited").await.unwrap();
    client.minimize(&node, HideReason::OffTopic).await.unwrap();
    for _ in 0..2 {
        client.react(&node, Reaction::ThumbsUp).await.unwrap();
        client.react(&node, Reaction::Eyes).await.unwrap();
    }
    client.edit_item(issue, Some("Better"), None).await.unwrap();
    client
        .add_labels(issue, &["bug".into(), "needs/review? #1".into()])
        .await
        .unwrap();
    for _ in 0..2 {
        client.unreact(&node, Reaction::Eyes).await.unwrap();
        client.remove_label(issue, "needs/review? #1").await.unwrap();
    }
    assert_eq!(
        failure(client.remove_label(issue, "..").await),
        ErrorKind::Refused
    );
    client
        .close(issue, ItemKind::Issue, Some(CloseReason::NotPlanned))
        .await
        .unwrap();

    let item = read().await;
    assert_eq!(
        [
            &item.title.body,
            &item.description.body,
            &item.comments[0].text.body
        ],
        ["Better", "Body", "Edited"]
    );
    assert_eq!(
        (item.comments[0].hidden.as_deref(), &item.comments[0].url),
        (Some("off-topic"), &posted.url)
    );
    assert_eq!(item.state_reason.as_deref(), Some("not planned"));
    assert_eq!(
        item.facts
            .iter()
            .filter(|fact| fact.field == Field::Label)
            .count(),
        1
    );
    assert_eq!(github.comment(posted.id).unwrap().reactions.len(), 1);

    client.unminimize(&node).await.unwrap();
    client.reopen(issue, ItemKind::Issue).await.unwrap();
    let item = read().await;
    assert_eq!((item.state, &item.comments[0].hidden), (State::Open, &None));
    client.delete_comment(posted.id).await.unwrap();
    assert_eq!(
        failure(client.react(&node, Reaction::Rocket).await),
        ErrorKind::Gone
    );
    assert_eq!(failure(client.locate(posted.id).await), ErrorKind::Gone);
}

#[tokio::test]
async fn every_write_on_a_pull_request_has_its_effect() {
    let Rig {
        client,
        maintainer,
        github: _github,
        ..
    } = Rig::app().await;
    let pull = maintainer.open_pr("work", "Change", "");
    let first = maintainer.comment_on_line(pull, "a.rs", 1, "Why?");
    let reply = client.reply(pull, first, "Because").await.unwrap();
    client.edit_comment(reply.id, "Because of this").await.unwrap();
    for on in [true, false] {
        let before = client.read(pull).await.unwrap().item;
        client.set_draft(&before.node, on).await.unwrap();
        client
            .set_resolved(&before.pull.unwrap().threads[0].node, on)
            .await
            .unwrap();
        let after = client.read(pull).await.unwrap().item.pull.unwrap();
        assert_eq!((after.draft, after.threads[0].resolved), (on, on));
        assert_eq!(after.threads[0].comments[1].text.body, "Because of this");
    }
    client.close(pull, ItemKind::Pr, None).await.unwrap();
    assert_eq!(client.read(pull).await.unwrap().item.state, State::Closed);
}

#[tokio::test]
async fn a_write_that_may_have_been_applied_is_not_sent_again() {
    let rig = Rig::token().await;
    let issue = rig.maintainer.open_issue("Title", "");
    for fault in [Fault::ApplyThenStatus(500), Fault::ApplyThenDisconnect] {
        rig.github.fault(On::rest("POST", "/comments").once(), fault);
        assert_eq!(
            failure(rig.client.create_comment(issue, "Hello").await),
            ErrorKind::Uncertain
        );
    }
    assert_eq!(rig.github.comments(issue).len(), 2);
    let error = rig
        .client
        .create_comment(issue, &"x".repeat(70_000))
        .await
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Refused && error.to_string().contains("too long"),
        "{error}"
    );
}

#[tokio::test]
async fn a_pull_request_is_made_once_whichever_reply_is_lost() {
    let rig = Rig::app().await;
    let steps = [
        On::rest("POST", "git/commits"),
        On::rest("POST", "git/refs"),
        On::rest("POST", "/pulls"),
        On::graphql("Link"),
    ];
    for (made, step) in steps.into_iter().enumerate() {
        let plan = plan(&rig, &format!("braid/#{made}-50%-été+x")).await;
        rig.github.fault(step.once(), Fault::ApplyThenStatus(500));
        assert_eq!(failure(rig.client.ensure_pull(&plan).await), ErrorKind::Uncertain);
        let pull = rig
            .github
            .pull(rig.client.ensure_pull(&plan).await.unwrap().number);
        assert!(pull.draft && pull.manual_links.contains(&plan.issue));
        assert_eq!(
            (pull.head, pull.commits.len(), rig.github.pulls().len()),
            (plan.head, 1, made + 1)
        );
    }
}

#[tokio::test]
async fn simultaneous_callers_get_one_pull_request_with_one_commit() {
    let rig = Rig::token().await;
    rig.maintainer.create_branch("empty");
    rig.maintainer.push("ahead", "Work", &[("a", "b")]);
    for head in ["new", "empty", "ahead"] {
        let plan = plan(&rig, head).await;
        let (one, other) =
            tokio::try_join!(rig.client.ensure_pull(&plan), rig.client.ensure_pull(&plan)).unwrap();
        assert_eq!((rig.github.pull(one.number).commits.len(), one), (1, other));
    }
    assert_eq!(
        failure(rig.client.ensure_pull(&plan(&rig, "main").await).await),
        ErrorKind::Refused
    );
}

#[tokio::test]
async fn a_host_without_drafts_or_native_links_gets_the_fallbacks() {
    let rig = Rig::token_on(StandIn::start_enterprise().await).await;
    rig.github.configure(|settings| settings.drafts_supported = false);
    let plan = plan(&rig, "work").await;
    for _ in 0..2 {
        let item = rig
            .github
            .item(rig.client.ensure_pull(&plan).await.unwrap().number);
        assert_eq!(
            (item.body.as_str(), item.pull.unwrap().draft),
            ("Why\n\nCloses #1 <!-- braid:link -->", false)
        );
    }
}

#[tokio::test]
async fn a_link_between_things_that_github_does_not_find_yet_can_be_tried_again() {
    let rig = Rig::token().await;
    let plan = plan(&rig, "work").await;
    let early = PullRequestPlan {
        issue_node: NodeId("I_unknown".into()),
        ..plan.clone()
    };
    assert_eq!(
        failure(rig.client.ensure_pull(&early).await),
        ErrorKind::Transient
    );
    let pull = rig
        .github
        .pull(rig.client.ensure_pull(&plan).await.unwrap().number);
    assert!(pull.manual_links.contains(&plan.issue) && rig.github.pulls().len() == 1);
}
