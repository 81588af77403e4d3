//! What `braid gh` accepts, and how it refuses the rest.

use super::gh;
use crate::operator::Operator;
use crate::world::{Mode, World};

#[tokio::test]
async fn items_comments_and_text_are_taken_in_every_form() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "");
    let page = format!("{}/acme/widgets/issues/{issue}", world.github.web_url());
    world.operator.write("clean.md", "Größe `$HOME`\n\n- 二\n");
    world
        .operator
        .write("notepad.md", "\u{feff}Größe `$HOME`\r\n\r\n- 二\r\n");

    let forms = [
        issue.to_string(),
        format!("#{issue}"),
        format!("Acme/Widgets#{issue}"),
        page.clone(),
    ];
    let texts = [
        "-F clean.md",
        "--body-file notepad.md",
        "--body 'Größe `$HOME`\r\n\r\n- 二'",
        "-Fclean.md",
    ];
    for (item, text) in forms.iter().zip(texts) {
        assert!(
            gh(&world, &format!("comment create '{item}' {text}"))
                .await
                .starts_with(&page)
        );
    }
    assert_eq!(world.replies(issue), ["Größe `$HOME`\n\n- 二"; 4]);

    let ids: Vec<_> = world
        .github
        .comments(issue)
        .iter()
        .map(|comment| comment.id.to_string())
        .collect();
    for id in [
        ids[0].clone(),
        ids[1].replace("issuecomment-", ""),
        format!("{page}#{}", ids[2]),
    ] {
        gh(&world, &format!("comment edit '{id}' -b '- a list'")).await;
    }
    assert_eq!(world.replies(issue)[..3], ["- a list"; 3]);
}

#[tokio::test]
async fn a_bad_request_names_its_cause_and_writes_nothing() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "");
    let pull = world.maintainer.open_pr("axle", "Tighten the axle", "");
    let comment = world.maintainer.comment(pull, "Why?");
    world.operator.write("blank.md", "\u{feff}\r\n");
    world.operator.write("utf16.md", b"\xff\xfeh\0i\0");
    world.operator.write("long.md", "é".repeat(65_530));
    world.operator.write("huge.md", "x".repeat(2 << 20));

    for (line, code, words) in [
        ("comment create -b Hi.".to_owned(), 2, "name the Issue"),
        (
            format!("comment create other/repo#{issue} -b Hi."),
            2,
            "serves acme/widgets",
        ),
        (
            "comment create twelve -b Hi.".into(),
            2,
            "not an Issue or pull request",
        ),
        (
            "comment create 99 -b Hi.".into(),
            1,
            "nothing was recorded, because acme/widgets#99 does not exist",
        ),
        (format!("comment create {issue}"), 2, "--body-file"),
        (format!("comment create {issue} -b ' '"), 2, "empty"),
        (
            format!("comment create {issue} -b Hi. -F long.md"),
            2,
            "cannot be used with",
        ),
        (format!("comment create {issue} -F absent.md"), 2, "absent.md"),
        (format!("comment create {issue} -F utf16.md"), 2, "UTF-8"),
        (format!("comment create {issue} -F long.md"), 2, "65536"),
        (format!("comment create {issue} -F huge.md"), 2, "1 MiB"),
        (
            "comment edit issuecomment-1 -b Hi.".into(),
            1,
            "has no issuecomment-1",
        ),
        (format!("issue edit {issue}"), 2, "nothing to change"),
        (format!("issue edit {issue} -F -"), 2, "empty"),
        (format!("issue edit {issue} -F blank.md"), 2, "empty"),
        (format!("issue edit {issue} -t 'two\nlines'"), 2, "one line"),
        (format!("issue close {issue} --reason bored"), 2, "not planned"),
        (format!("issue close {pull}"), 2, "is a pull request"),
        (format!("pr ready {issue}"), 2, "is an Issue"),
        (format!("pr checks {issue}"), 2, "not a pull request"),
        ("pr create --title Axle --fill".into(), 2, "pr ensure"),
        (format!("pr merge {pull} --squash"), 2, "people merge"),
        (format!("pr ensure {issue} --head main"), 2, "base branch"),
        (format!("pr ensure {issue} --head ../../tags"), 2, "branch's name"),
        (
            format!("pr ensure {issue} --head 'two words'"),
            2,
            "branch's name",
        ),
        (
            format!("pr ensure {issue} --comment {comment}"),
            2,
            "use an id that Context shows",
        ),
        (format!("review resolve {comment}"), 2, "no review thread"),
    ] {
        world
            .operator
            .run(&format!("gh {line}"))
            .await
            .failed(code, words);
    }
    assert!(world.github.writes().is_empty(), "{:?}", world.github.writes());
}

#[tokio::test]
async fn the_first_page_of_help_names_every_verb() {
    let operator = Operator::new();
    let help = async |line: &str| {
        operator
            .run(&format!("gh {line} --help"))
            .await
            .succeeded()
            .stdout
    };
    let commands = |page: &str| -> Vec<String> {
        let list = page
            .split_once("Commands:\n")
            .unwrap()
            .1
            .lines()
            .take_while(|line| !line.is_empty());
        let names = list
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next());
        names.filter(|name| *name != "help").map(str::to_owned).collect()
    };
    let first = help("").await;
    for noun in commands(&first) {
        for verb in commands(&help(&noun).await) {
            assert!(
                first.contains(&format!("{noun} {verb}")),
                "`{noun} {verb}` is not in:\n{first}"
            );
        }
    }
}
