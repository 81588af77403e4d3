//! What to tell a model that tries a command of `gh` which Braid does not have.

use clap::Args as _;

use super::Args;
use crate::cli::Failure;
use crate::cli::output::printable;

/// `noun` is the command that it stands under, such as `pr`, or empty. `words` start with the one that is unknown.
pub fn refuse(noun: &str, words: &[String]) -> Failure {
    let word = words.first().map_or("", String::as_str);
    let command = printable(format!("{noun} {word}").trim());
    let cause = match (noun, word) {
        ("pr", "merge") => "there is no `pr merge`, because people merge".to_owned(),
        _ => format!("there is no `{command}`"),
    };
    Failure::usage(cause).next(instead(noun, word).map_or_else(|| choices(noun), str::to_owned))
}

fn instead(noun: &str, word: &str) -> Option<&'static str> {
    Some(match (noun, word) {
        ("pr", "create" | "new") => {
            "run `braid gh pr ensure`, which opens the Issue's pull request and starts its agent"
        }
        ("pr", "merge") => "run `braid gh pr ready`, and leave the merge to a reviewer on GitHub",
        ("pr", "checkout" | "co") => {
            "run `braid gh pr diff N`, or `git fetch origin pull/N/head` and look at FETCH_HEAD"
        }
        ("pr", "update-branch") => "run `git merge origin/BASE` and `git push`",
        ("issue", "new") => "run `braid gh issue create`",
        ("issue", "develop") => "run `braid gh pr ensure`, which makes the branch",
        ("issue" | "pr", "status" | "ls") | ("", "search" | "status") => {
            "run `braid gh issue list --search WORDS` or `braid gh pr list`"
        }
        ("comment" | "review", "list" | "view") => {
            "run `braid gh issue view N` or `braid gh pr view N`, which show all comments"
        }
        ("", "run" | "workflow") => {
            "run `braid gh pr checks --log-failed`, or `braid gh pr checks --job NAME --log`. Only people rerun jobs"
        }
        ("", "api") => {
            "use the commands that `braid gh --help` lists. If none will do, ask for it in a comment"
        }
        ("", "repo" | "browse" | "release") => "use git in the worktree",
        ("", "label") => {
            "run `braid gh issue edit --add-label NAME`, which lists the labels if NAME is not one"
        }
        ("", "auth") => "go on without it: `braid gh` and git need no login",
        _ => return None,
    })
}

fn choices(noun: &str) -> String {
    let all = Args::augment_args(clap::Command::new("gh"));
    let commands = all.find_subcommand(noun).unwrap_or(&all).get_subcommands();
    let names: Vec<_> = commands.map(clap::Command::get_name).collect();
    format!("use one of {}; `braid gh --help` explains them", names.join(", "))
}
