//! The grammar of `braid gh`. Its help is written for a model that knows `gh` and has never seen Braid.

use std::path::PathBuf;

use crate::cli::output::Format;
use crate::ids::{BadCommentId, CommentId};
use crate::reference::{self, ItemReference};
use crate::writer::choices::{CloseReason, HideReason};

const GUIDE: &str = "\
Examples:
  braid gh comment create --body 'The cause is in src/parse.rs.'
  braid gh issue edit --body-file - < new-description.md
  braid gh pr ensure --comment issuecomment-123
  braid gh review reply discussion_r456 --body 'Fixed.' && braid gh review resolve discussion_r456
  braid gh pr checks --log-failed

ITEM is 12, #12, owner/repo#12 or a URL. An agent may leave it out to mean its own Issue or pull request.
ID is a comment as Context shows it (issuecomment-123, discussion_r456), or its URL.

Each write waits for GitHub and prints the URL. Exit codes:
  0  done
  1  failed
  2  bad usage
  3  this turn is out of date: stop, and publish nothing more
  4  recorded but not yet confirmed by GitHub: do not repeat it";

#[derive(clap::Args)]
#[command(after_help = GUIDE)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// Name this write: repeating it with the same name changes nothing
    #[arg(long, global = true, value_name = "NAME")]
    pub request_id: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create, edit, delete, minimize or unminimize a comment
    #[command(subcommand)]
    Comment(Comment),
    /// Comment on, edit, close or reopen an Issue
    #[command(subcommand)]
    Issue(Issue),
    /// Open (ensure), comment on, edit, ready, close or reopen a pull request, or see its checks
    #[command(subcommand)]
    Pr(Pr),
    /// Reply in, resolve or unresolve a review thread
    #[command(subcommand)]
    Review(Review),
}

#[derive(clap::Subcommand)]
pub enum Comment {
    /// Comment on an Issue or pull request
    Create(NewComment),
    /// Replace the text of one of Braid's own comments
    Edit {
        #[command(flatten)]
        comment: OneComment,
        #[command(flatten)]
        body: Body,
    },
    /// Delete one of Braid's own comments
    Delete {
        #[command(flatten)]
        comment: OneComment,
        /// Accepted as in gh; there is never a prompt
        #[arg(long, hide = true)]
        yes: bool,
    },
    /// Hide a comment, which also takes it out of Context
    Minimize {
        #[command(flatten)]
        comment: OneComment,
        #[arg(short, long, value_enum, ignore_case = true, default_value = "outdated")]
        reason: HideReason,
    },
    /// Show a hidden comment again
    Unminimize(OneComment),
}

#[derive(clap::Subcommand)]
pub enum Issue {
    /// Comment on it
    Comment(NewComment),
    /// Change its title, description or labels. A person's newer text is never overwritten
    Edit(Edit),
    /// Close it
    Close {
        #[command(flatten)]
        target: Target,
        #[arg(short, long, value_enum, ignore_case = true)]
        reason: Option<CloseReason>,
    },
    /// Reopen it
    Reopen(Target),
}

#[derive(clap::Subcommand)]
pub enum Pr {
    /// Open an Issue's draft pull request and start the agent that implements it. Safe to repeat
    Ensure {
        #[command(flatten)]
        target: Target,
        /// The comment that asked for the change
        #[arg(long, value_name = "ID", value_parser = conversation)]
        comment: Option<CommentId>,
        /// The branch [default: the Issue's sole Development branch, or else a new one]
        #[arg(short = 'H', long, value_name = "REF", value_parser = not_blank)]
        head: Option<String>,
        /// [default: the Issue's title]
        #[arg(short, long, value_parser = not_blank, allow_hyphen_values = true)]
        title: Option<String>,
    },
    /// Comment on it
    Comment(NewComment),
    /// Change its title, description or labels. A person's newer text is never overwritten
    Edit(Edit),
    /// Mark it ready for review
    Ready {
        #[command(flatten)]
        target: Target,
        /// Make it a draft again
        #[arg(long)]
        undo: bool,
    },
    /// Show the checks on its head commit
    Checks {
        #[command(flatten)]
        target: Target,
        /// Also show the end of each failing job's log
        #[arg(long)]
        log_failed: bool,
    },
    /// Close it without merging
    Close(Target),
    /// Reopen it
    Reopen(Target),
}

#[derive(clap::Subcommand)]
pub enum Review {
    /// Reply in a review thread
    Reply {
        #[command(flatten)]
        thread: Thread,
        #[command(flatten)]
        body: Body,
    },
    /// Resolve a review thread, which also takes its text out of Context
    Resolve(Thread),
    /// Unresolve a review thread
    Unresolve(Thread),
}

#[derive(clap::Args)]
pub struct Target {
    /// 12, #12, owner/repo#12 or a URL [default: the agent's own]
    pub item: Option<ItemReference>,
}

#[derive(clap::Args)]
pub struct OneComment {
    /// As Context shows it (issuecomment-123, discussion_r456), or its URL
    #[arg(value_parser = conversation)]
    pub id: CommentId,
}

#[derive(clap::Args)]
pub struct Thread {
    /// Any comment of the thread (discussion_r456), or its URL
    #[arg(value_parser = inline)]
    pub id: CommentId,
}

#[derive(clap::Args)]
pub struct NewComment {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub body: Body,
}

#[derive(clap::Args)]
pub struct Edit {
    #[command(flatten)]
    pub target: Target,
    /// The new title
    #[arg(short, long, value_parser = not_blank, allow_hyphen_values = true)]
    pub title: Option<String>,
    #[command(flatten)]
    pub body: Body,
    /// Add labels, separated by commas
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = not_blank)]
    pub add_label: Vec<String>,
    /// Remove labels, separated by commas
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = not_blank)]
    pub remove_label: Vec<String>,
}

#[derive(clap::Args)]
#[group(id = "text", multiple = false)]
pub struct Body {
    /// The whole text, in Markdown
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub body: Option<String>,
    /// Read the text from this file, or from standard input if it is -
    #[arg(short = 'F', long, value_name = "FILE")]
    pub body_file: Option<PathBuf>,
}

fn conversation(text: &str) -> Result<CommentId, BadCommentId> {
    reference::comment(text, CommentId::Conversation)
}

fn inline(text: &str) -> Result<CommentId, BadCommentId> {
    reference::comment(text, CommentId::Inline)
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("it is empty")
}
