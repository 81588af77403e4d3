//! The grammar of `braid gh`. Its help is written for a model that knows `gh` and has never seen Braid.

use std::path::PathBuf;

use crate::cli::output::Format;
use crate::model::branch;
use crate::model::choices::{CloseReason, HideReason};
use crate::model::ids::{BadCommentId, CommentId};
use crate::model::list::StateFilter;
use crate::reference::{self, ItemReference};

/// GitHub refuses a longer title.
const MAX_TITLE_CHARS: usize = 256;

const GUIDE: &str = "\
To read:
  issue view N, pr view N             another item, as Context would show it
  issue list, pr list                 [--search WORDS] [--label L] [--state open|closed|merged|all] [--limit N]
  pr diff [ITEM] [--name-only]
  pr checks [ITEM] [--log-failed]     the errors of failing jobs; --job NAME --log gives one whole log

To write:
  comment create [ITEM] -b TEXT       also `issue comment` and `pr comment`
  comment edit ID -b TEXT             only Braid's own comments
  comment delete ID                   only Braid's own comments
  comment minimize ID [--reason R]    and `comment unminimize ID`
  issue create -t TITLE -b TEXT [--parent N] [--blocked-by N] [--label L]     starts nothing
  issue edit [ITEM] [-b TEXT [--section HEADING]] [--title T] [--add-label L] [--remove-label L]
  pr edit [ITEM]                      the same, and [--base BRANCH] [--add-reviewer LOGIN]
  issue close [ITEM] [--reason R]     and `issue reopen`, `pr close`, `pr reopen`
  pr ensure [ITEM] [--comment ID] [--base BRANCH] [--head REF] [--title T] [-b TEXT] [--part-of]
                                      opens an Issue's draft pull request, or a merged one's backport, once
  pr ready [ITEM] [--undo]
  pr review [ITEM] --comment|--request-changes -b TEXT [--comments FILE]
                                      FILE, or -, is a JSON list of {path, line, body, start_line?, side?}
  review reply ID -b TEXT             ID is any comment of the thread
  review resolve ID                   and `review unresolve ID`

-b is --body. In its place, --body-file FILE reads a file, or standard input for -.
An edit replaces the whole text, or with --section only what is under that heading.
ITEM is 12, '#12', owner/repo#12 or a URL. An agent may leave it out to mean its own Issue or pull request.
ID is a comment as Context shows it (issuecomment-123, discussion_r456), or its URL.

Example:
  braid gh comment create --body-file - <<'END'
  The cause is in `src/parse.rs`.
  END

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
    #[arg(long, global = true, value_name = "NAME", value_parser = not_blank)]
    pub request_id: Option<String>,
    /// The repository, where an instance has several and no ITEM says which
    #[arg(long, short = 'R', global = true, value_name = "OWNER/NAME")]
    pub repo: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create, edit, delete, minimize or unminimize a comment
    #[command(subcommand)]
    Comment(Comment),
    /// View, list, create, comment on, edit, close or reopen Issues
    #[command(subcommand)]
    Issue(Issue),
    /// View, list, open (ensure), comment on, review, edit, ready, close or reopen pull requests, or see a diff or checks
    #[command(subcommand)]
    Pr(Pr),
    /// Reply in, resolve or unresolve a review thread
    #[command(subcommand)]
    Review(Review),
    #[command(external_subcommand)]
    Unknown(Vec<String>),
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
        /// What people are shown in its place
        #[arg(short, long, value_enum, ignore_case = true, default_value = "outdated")]
        reason: HideReason,
    },
    /// Show a hidden comment again
    Unminimize(OneComment),
    #[command(external_subcommand)]
    Unknown(Vec<String>),
}

#[derive(clap::Subcommand)]
pub enum Issue {
    /// Show it as Context would
    View(View),
    /// List the newest, or search
    List(List),
    /// Open an Issue, which starts nothing. Safe to repeat
    Create(NewIssue),
    /// Comment on it
    Comment(NewComment),
    /// Change its title, description or labels. A person's newer text is never overwritten
    Edit(Edit),
    /// Close it
    Close {
        #[command(flatten)]
        target: Target,
        /// Why it is closed [default: completed]
        #[arg(short, long, value_enum, ignore_case = true)]
        reason: Option<CloseReason>,
    },
    /// Reopen it
    Reopen(Target),
    #[command(external_subcommand)]
    Unknown(Vec<String>),
}

#[derive(clap::Subcommand)]
pub enum Pr {
    /// Show it as Context would, with its linked Issues
    View(View),
    /// List the newest, or search
    List(List),
    /// Show what it changes
    Diff {
        #[command(flatten)]
        target: Target,
        /// Show only the files' names
        #[arg(long)]
        name_only: bool,
    },
    /// Open an Issue's draft pull request, or a merged one's backport, and start its agent. Safe to repeat
    Ensure(Ensure),
    /// Comment on it
    Comment(NewComment),
    /// Change its title, description, labels, base or reviewers. A person's newer text is never overwritten
    Edit {
        #[command(flatten)]
        edit: Edit,
        /// The branch to merge it into
        #[arg(short = 'B', long, value_name = "BRANCH", value_parser = branch::parse)]
        base: Option<String>,
        /// Ask for reviews: logins, or teams as ORG/TEAM, separated by commas
        #[arg(long, value_name = "LOGIN", value_delimiter = ',', value_parser = reviewer)]
        add_reviewer: Vec<String>,
    },
    /// Publish a review, with comments on lines of its diff
    Review(NewReview),
    /// Mark it ready for review
    Ready {
        #[command(flatten)]
        target: Target,
        /// Make it a draft again
        #[arg(long)]
        undo: bool,
    },
    /// Show the checks on its head commit
    Checks(Checks),
    /// Close it without merging
    Close(Target),
    /// Reopen it
    Reopen(Target),
    #[command(external_subcommand)]
    Unknown(Vec<String>),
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
    #[command(external_subcommand)]
    Unknown(Vec<String>),
}

#[derive(clap::Args)]
pub struct Target {
    /// 12, '#12', owner/repo#12 or a URL [default: the agent's own]
    pub item: Option<ItemReference>,
}

#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    pub target: Target,
    /// Accepted as in gh; comments are always shown
    #[arg(short, long, hide = true)]
    comments: bool,
}

#[derive(clap::Args)]
pub struct List {
    /// Words and qualifiers, as in GitHub's search, which can lag by minutes
    #[arg(short = 'S', long, value_name = "WORDS", allow_hyphen_values = true, value_parser = not_blank)]
    pub search: Option<String>,
    /// Only those with all of these labels, separated by commas
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = not_blank)]
    pub label: Vec<String>,
    /// Only those in this state
    #[arg(short, long, value_enum, ignore_case = true, default_value = "open")]
    pub state: StateFilter,
    /// The most to show, up to 100
    #[arg(short = 'L', long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u8).range(1..=100))]
    pub limit: u8,
}

#[derive(clap::Args)]
pub struct Checks {
    #[command(flatten)]
    pub target: Target,
    /// Also show the errors in the logs of up to five failing GitHub Actions jobs
    #[arg(long)]
    pub log_failed: bool,
    /// Show only the check of this name
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    pub job: Option<String>,
    /// Also show that job's whole log
    #[arg(long, requires = "job", conflicts_with = "log_failed")]
    pub log: bool,
}

#[derive(clap::Args)]
pub struct Ensure {
    #[command(flatten)]
    pub target: Target,
    /// The comment that asked for the change
    #[arg(long, value_name = "ID", value_parser = conversation)]
    pub comment: Option<CommentId>,
    /// The branch to merge it into [default: github.base, or else the default branch]
    #[arg(short = 'B', long, value_name = "BRANCH", value_parser = branch::parse)]
    pub base: Option<String>,
    /// The branch [default: the Issue's sole Development branch, or else a new one]
    #[arg(short = 'H', long, value_name = "REF", value_parser = branch::parse)]
    pub head: Option<String>,
    /// The pull request's title [default: the Issue's]
    #[arg(short, long, value_parser = title, allow_hyphen_values = true)]
    pub title: Option<String>,
    #[command(flatten)]
    pub body: Body,
    /// It is only a part of the work, so merging it must not close the Issue
    #[arg(long)]
    pub part_of: bool,
}

#[derive(clap::Args)]
pub struct NewIssue {
    /// Its title
    #[arg(short, long, value_parser = title, allow_hyphen_values = true)]
    pub title: String,
    #[command(flatten)]
    pub body: Body,
    /// Make it a sub-issue of this Issue
    #[arg(long, value_name = "N")]
    pub parent: Option<ItemReference>,
    /// The Issues that must be done first, separated by commas
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pub blocked_by: Vec<ItemReference>,
    /// Its labels, separated by commas
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = not_blank)]
    pub label: Vec<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("verdict").required(true))]
pub struct NewReview {
    #[command(flatten)]
    pub target: Target,
    /// Give no verdict
    #[arg(short, long, group = "verdict")]
    comment: bool,
    /// Ask for changes. On the account's own pull request, GitHub takes that only as a comment
    #[arg(short, long, group = "verdict")]
    pub request_changes: bool,
    /// Refused: only people approve
    #[arg(short, long, group = "verdict", hide = true)]
    pub approve: bool,
    #[command(flatten)]
    pub body: Body,
    /// A JSON list of comments, each with path, line and body, and maybe start_line and side. - is standard input
    #[arg(long, value_name = "FILE")]
    pub comments: Option<PathBuf>,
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
#[group(skip)]
pub struct Edit {
    #[command(flatten)]
    pub target: Target,
    /// The new title
    #[arg(short, long, value_parser = title, allow_hyphen_values = true)]
    pub title: Option<String>,
    #[command(flatten)]
    pub body: Body,
    /// Put the text under this heading, which is added if it is missing, and leave the rest as it is
    #[arg(long, value_name = "HEADING", requires = "text", value_parser = heading)]
    pub section: Option<String>,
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
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or("it is empty")
}

fn reviewer(text: &str) -> Result<String, &'static str> {
    not_blank(text.trim().trim_start_matches('@'))
}

fn heading(text: &str) -> Result<String, &'static str> {
    not_blank(text.trim().trim_start_matches('#'))?;
    title(text).map_err(|_| "a heading is one line of at most 256 characters")
}

fn title(text: &str) -> Result<String, &'static str> {
    let title = not_blank(text.trim_start_matches('\u{feff}'))?;
    let fits = title.chars().count() <= MAX_TITLE_CHARS && !title.contains(['\n', '\r']);
    fits.then_some(title)
        .ok_or("a title is one line of at most 256 characters")
}
