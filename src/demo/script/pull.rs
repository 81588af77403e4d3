//! The script's part as a PR agent: push a draft with a mistake in it, fix what the check finds, and answer review.

use super::memory::{Memory, News};
use super::{DEFAULT_NAME, Halt, Hands, quote};
use crate::demo::shop::{BASHISM, CHECK, GREETER};

const LIMITS: &str = "I am only a script. Put a name in double quotes, and I will greet customers with it.";
const TOO_LATE: &str =
    "This pull request was merged or closed before I had finished, so my change is not in it.";

pub async fn act(hands: &mut Hands, memory: &Memory, news: &News) -> Result<(), Halt> {
    let greeter = hands.run(&format!("git show HEAD:{GREETER}")).await?;
    let wanted = memory.name().unwrap_or(DEFAULT_NAME);
    let notes = news.notes(memory);
    let is_reviewed = notes.iter().any(|note| note.on_pull);
    if memory.is_draft || greeter.contains(BASHISM) {
        let checks = hands.run("braid gh pr checks --log-failed").await?;
        match checks.lines().find(|line| line.contains(BASHISM)) {
            Some(finding) => fix(hands, wanted, finding).await?,
            None if greeter == portable(wanted).trim_end() => ready(hands).await?,
            // Someone is waiting for an answer, so the mistake is left out.
            None if is_reviewed => {
                push(hands, &portable(wanted), "Give the greeting a fallback").await?;
                ready(hands).await?;
            }
            None => draft(hands, wanted).await?,
        }
        if !is_reviewed {
            return Ok(());
        }
    }
    for note in notes {
        let answer = match note.quoted() {
            Some(name) => {
                let commit = push(
                    hands,
                    &portable(name),
                    &format!("Call a nameless customer \"{name}\""),
                )
                .await?;
                format!("Done in `{commit}`. It now prints **{}**.", try_out(hands).await?)
            }
            None if note.standing.contains("approved") => "Thank you. Merging is up to you.".into(),
            None if note.on_pull => LIMITS.into(),
            None => continue,
        };
        if !note.id.starts_with("discussion_r") {
            hands.comment(&answer).await?;
            continue;
        }
        hands
            .run(&format!(
                "braid gh review reply {} --body {}",
                quote(&note.id),
                quote(&answer)
            ))
            .await?;
        if note.quoted().is_some() {
            hands
                .run(&format!("braid gh review resolve {}", quote(&note.id)))
                .await?;
        }
    }
    Ok(())
}

async fn draft(hands: &mut Hands, name: &str) -> Result<(), Halt> {
    let greeter =
        format!("#!/bin/sh\nname=$1\n{BASHISM} -n $name ]] || name=\"{name}\"\necho \"Hello, $name\"\n");
    push(hands, &greeter, "Greet customers who give no name")
        .await
        .map(drop)
}

async fn fix(hands: &mut Hands, name: &str, finding: &str) -> Result<(), Halt> {
    let commit = push(hands, &portable(name), "Keep to POSIX sh").await?;
    let greeting = try_out(hands).await?;
    let finding = finding.trim();
    hands
        .comment(&format!(
            "`{CHECK}` said `{finding}`. Fixed in `{commit}`, which prints **{greeting}**."
        ))
        .await?;
    ready(hands).await
}

async fn ready(hands: &mut Hands) -> Result<(), Halt> {
    hands.run("git push --quiet && braid gh pr ready").await.map(drop)
}

/// Returns the commit. It is safe to repeat after an interruption.
async fn push(hands: &mut Hands, greeter: &str, message: &str) -> Result<String, Halt> {
    hands
        .run(&format!("printf %s {} > {GREETER}", quote(greeter)))
        .await?;
    let commit = format!(
        "git diff --quiet HEAD || git commit --quiet --all --message {}",
        quote(message)
    );
    let printed = hands
        .run(&format!(
            "{commit} && git push --quiet && git rev-parse --short=7 HEAD"
        ))
        .await?;
    let commit = printed.lines().last().unwrap_or_default().to_owned();
    // The branch of a merged pull request still takes pushes, but the pull request's own ref no longer follows it.
    let followed = hands
        .run("git fetch --quiet && git for-each-ref --contains HEAD refs/remotes/pull")
        .await?;
    if !followed.contains("refs/remotes/pull") {
        hands.comment(TOO_LATE).await?;
        return Err(Halt::Failed("the pull request is no longer open".into()));
    }
    Ok(commit)
}

async fn try_out(hands: &mut Hands) -> Result<String, Halt> {
    Ok(hands
        .run(&format!("sh {GREETER}"))
        .await?
        .lines()
        .last()
        .unwrap_or_default()
        .to_owned())
}

fn portable(name: &str) -> String {
    format!("#!/bin/sh\necho \"Hello, ${{1:-{name}}}\"\n")
}
