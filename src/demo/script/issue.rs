//! The script's part as an Issue agent: say what it knows, and open a pull request when asked.

use super::memory::{Memory, News, Note};
use super::{DEFAULT_NAME, Halt, Hands, quote};
use crate::demo::shop::GREETER;
use crate::forgetting::WITHHELD;

const GO_AHEAD: [&str; 3] = ["implement", "go ahead", "fix it"];
const MOST_RECALLED: usize = 8;
const LONGEST_EXCERPT: usize = 100;

pub async fn act(hands: &mut Hands, memory: &Memory, news: &News) -> Result<(), Halt> {
    let order = news
        .notes(memory)
        .into_iter()
        .rfind(|note| !note.author.is_empty() && note.asks_for(&GO_AHEAD));
    let Some(order) = order else {
        return hands.comment(&answer(memory)).await;
    };
    let printed = hands
        .run(&format!("braid gh pr ensure --comment {}", quote(&order.id)))
        .await?;
    let url = printed.lines().last().unwrap_or_default();
    let number = url.rsplit('/').next().unwrap_or_default();
    hands
        .comment(&format!(
            "Pull request [#{number}]({url}) is open. Its own agent takes it from here."
        ))
        .await
}

fn answer(memory: &Memory) -> String {
    let comments = memory.peoples().filter(|note| !note.author.is_empty());
    let recalled: Vec<_> = comments.map(recall).collect();
    let mut paragraphs = vec![match memory.name() {
        Some(name) => format!("I would make `{GREETER}` fall back to **Hello, {name}**."),
        None => {
            format!("Nobody has picked a name, so I would make `{GREETER}` say **Hello, {DEFAULT_NAME}**.")
        }
    }];
    if !recalled.is_empty() {
        let older = recalled.len().saturating_sub(MOST_RECALLED);
        let heading = if older == 0 {
            "What I know"
        } else {
            "The latest of what I know"
        };
        paragraphs.push(format!("{heading}:\n{}", recalled[older..].join("\n")));
    }
    let mut own = memory.notes.iter().filter(|note| note.is_agents());
    if own.any(|note| note.text.contains(WITHHELD)) {
        paragraphs.push(
            "An earlier reply of mine quoted text that was taken back, so I cannot read those lines.".into(),
        );
    }
    paragraphs.join("\n\n")
}

fn recall(
    Note {
        author,
        standing,
        text,
        ..
    }: &Note,
) -> String {
    if text.is_empty() {
        return format!("- a comment by {author} is {standing}, so I cannot read it");
    }
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let escape = |c: char| "\\`*_[]<>&~".contains(c).then_some('\\').into_iter().chain([c]);
    let excerpt: String = words.chars().take(LONGEST_EXCERPT).flat_map(escape).collect();
    let more = if words.chars().count() > LONGEST_EXCERPT {
        "…"
    } else {
        ""
    };
    format!("- {author} wrote: {}{more}", excerpt.trim_end())
}
