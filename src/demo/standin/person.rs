//! What people do on GitHub, as the verbs of a story.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::json;

use super::StandIn;
use super::issues::Subject;
use super::model::{Gone, Job, Outcome, Pull, Run, Verdict};
use super::pulls::Inline;
use super::state::{Answer, DEFAULT_BRANCH, State};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::Side;

/// Someone at GitHub's web pages. Their role is not checked, so a story may have anyone do anything.
///
/// Every verb panics if GitHub could not do it, for instance on a comment that is gone.
#[derive(Clone)]
pub struct Person {
    github: StandIn,
    login: String,
    ago: Duration,
    silent: bool,
}

/// The ids that a review made.
#[derive(Clone, Debug)]
pub struct Reviewed {
    pub review: CommentId,
    /// The first comment of each new thread.
    pub inline: Vec<CommentId>,
}

impl Person {
    pub(super) fn new(github: StandIn, login: &str) -> Self {
        Self {
            github,
            login: login.into(),
            ago: Duration::ZERO,
            silent: false,
        }
    }

    /// The same person in the past: what they do is dated then, and sends no webhook.
    pub fn ago(&self, ago: Duration) -> Self {
        Self {
            ago,
            silent: true,
            ..self.clone()
        }
    }

    /// The same person, whose changes send no webhook.
    pub fn silently(&self) -> Self {
        Self {
            silent: true,
            ..self.clone()
        }
    }

    pub fn open_issue(&self, title: &str, body: &str) -> ItemNumber {
        self.act(|state, by| state.open_issue(by, title, body))
    }

    pub fn comment(&self, item: ItemNumber, body: &str) -> CommentId {
        self.act(|state, by| state.add_comment(by, item, body))
    }

    /// Answers a notification. `body` is the email's text, with whatever the mail program added.
    pub fn reply_by_email(&self, item: ItemNumber, body: &str) -> CommentId {
        self.act(|state, by| {
            let id = state.add_comment(by, item, body)?;
            state.comment_mut(id)?.via_email = true;
            Ok(id)
        })
    }

    /// Also edits a review's summary or an inline comment.
    pub fn edit_comment(&self, comment: CommentId, body: &str) {
        self.act(|state, by| state.edit_comment(by, comment, body));
    }

    pub fn delete_comment(&self, comment: CommentId) {
        self.act(|state, by| state.delete_comment(by, comment));
    }

    pub fn hide(&self, comment: CommentId) {
        self.act(|state, _| state.set_hidden(comment, Some("outdated")));
    }

    pub fn unhide(&self, comment: CommentId) {
        self.act(|state, _| state.set_hidden(comment, None));
    }

    pub fn react(&self, comment: CommentId, content: &str) {
        self.act(|state, by| state.react(by, Subject::Comment(comment), content));
    }

    pub fn edit_description(&self, item: ItemNumber, body: &str) {
        self.act(|state, by| state.edit_description(by, item, body));
    }

    pub fn rename(&self, item: ItemNumber, title: &str) {
        self.act(|state, by| state.rename(by, item, title));
    }

    pub fn label(&self, item: ItemNumber, name: &str) {
        self.act(|state, by| state.set_label(by, item, name, true));
    }

    pub fn unlabel(&self, item: ItemNumber, name: &str) {
        self.act(|state, by| state.set_label(by, item, name, false));
    }

    pub fn assign(&self, item: ItemNumber, login: &str) {
        self.act(|state, by| state.set_assignee(by, item, login, true));
    }

    pub fn unassign(&self, item: ItemNumber, login: &str) {
        self.act(|state, by| state.set_assignee(by, item, login, false));
    }

    pub fn set_milestone(&self, item: ItemNumber, title: Option<&str>) {
        self.act(|state, by| state.set_milestone(by, item, title));
    }

    pub fn set_type(&self, issue: ItemNumber, name: Option<&str>) {
        self.act(|state, by| state.set_type(by, issue, name));
    }

    /// Puts the item in the Project if it is not there. A field called `Status` is a single select, and `Areas` a
    /// multiple one.
    pub fn set_project_field(&self, item: ItemNumber, project: &str, field: &str, value: Option<&str>) {
        self.act(|state, by| {
            let fields = state.item_mut(item)?.projects.entry(project.into()).or_default();
            match value {
                Some(value) => fields.insert(field.into(), value.into()),
                None => fields.remove(field),
            };
            state.announce_project(by, item);
            Ok(())
        });
    }

    pub fn add_sub_issue(&self, parent: ItemNumber, child: ItemNumber) {
        self.act(|state, by| state.set_sub_issue(by, parent, child, true));
    }

    pub fn add_blocker(&self, blocked: ItemNumber, blocker: ItemNumber) {
        self.act(|state, by| state.set_blocker(by, blocked, blocker, true));
    }

    pub fn remove_blocker(&self, blocked: ItemNumber, blocker: ItemNumber) {
        self.act(|state, by| state.set_blocker(by, blocked, blocker, false));
    }

    pub fn close(&self, item: ItemNumber) {
        self.act(|state, by| state.close(by, item, "completed"));
    }

    pub fn close_as_not_planned(&self, issue: ItemNumber) {
        self.act(|state, by| state.close(by, issue, "not_planned"));
    }

    pub fn close_as_duplicate(&self, issue: ItemNumber, of: ItemNumber) {
        self.act(|state, by| {
            state.item_mut(issue)?.duplicate_of = Some(of);
            state.close(by, issue, "duplicate")
        });
    }

    pub fn reopen(&self, item: ItemNumber) {
        self.act(|state, by| state.reopen(by, item));
    }

    pub fn lock(&self, item: ItemNumber) {
        self.act(|state, by| state.set_locked(by, item, true));
    }

    pub fn unlock(&self, item: ItemNumber) {
        self.act(|state, by| state.set_locked(by, item, false));
    }

    pub fn delete_issue(&self, issue: ItemNumber) {
        self.act(|state, by| state.remove_issue(by, issue, Gone::Deleted));
    }

    pub fn transfer_issue(&self, issue: ItemNumber) {
        self.act(|state, by| state.remove_issue(by, issue, Gone::Transferred));
    }

    /// `name` is the part after the owner.
    pub fn rename_repository(&self, name: &str) {
        self.act(|state, by| {
            let changes = json!({ "changes": { "repository": { "name": { "from": state.name() } } } });
            let former = state.repository.clone();
            state.former_names.push(former);
            state.repository = format!("{}/{name}", state.owner());
            state.announce(by, "repository", Some("renamed"), |_| Some(changes));
            Ok(())
        });
    }

    /// The branch starts at the default branch.
    pub fn create_branch(&self, name: &str) {
        self.act(|state, _| state.create_branch(name, &state.branch(DEFAULT_BRANCH)?));
    }

    pub fn create_development_branch(&self, issue: ItemNumber, name: &str) {
        self.create_branch(name);
        self.act(|state, _| {
            state
                .item_mut(issue)
                .map(|issue| issue.branches.push(name.into()))
        });
    }

    pub fn delete_branch(&self, name: &str) {
        self.act(|state, by| state.delete_branch(by, name));
    }

    /// Commits files, given as path and content, and returns the commit. A new branch starts at the default one.
    pub fn push(&self, branch: &str, message: &str, files: &[(&str, &str)]) -> String {
        self.act(|state, by| {
            let parent = state.branch(branch).or_else(|_| state.branch(DEFAULT_BRANCH))?;
            let sha = state
                .git
                .commit(&format!("refs/heads/{branch}"), Some(&parent), by, message, files)?;
            state.sync_branches(by)?;
            Ok(sha)
        })
    }

    /// Proposes `head` for the default branch. If there is no such branch, it is first made with one commit.
    pub fn open_pr(&self, head: &str, title: &str, body: &str) -> ItemNumber {
        self.open_pr_into(DEFAULT_BRANCH, head, title, body)
    }

    pub fn open_pr_into(&self, base: &str, head: &str, title: &str, body: &str) -> ItemNumber {
        if self.github.branch(head).is_none() {
            self.push(head, title, &[("CHANGE.md", title)]);
        }
        let pull = Pull {
            base: base.into(),
            head: head.into(),
            ..Pull::default()
        };
        self.act(|state, by| state.open_pull(by, title, body, pull))
    }

    /// Proposes one commit from the branch `head` of this person's fork.
    pub fn open_fork_pr(&self, head: &str, title: &str, body: &str, files: &[(&str, &str)]) -> ItemNumber {
        self.act(|state, by| state.open_fork_pull(by, head, title, body, files))
    }

    /// Pushes to a pull request's head, in a fork or not.
    pub fn push_to_pr(&self, pr: ItemNumber, message: &str, files: &[(&str, &str)]) -> String {
        let pull = self.github.pull(pr);
        if pull.fork.is_none() {
            return self.push(&pull.head, message, files);
        }
        self.act(|state, by| {
            let head = format!("refs/pull/{pr}/head");
            let sha = state
                .git
                .commit(&head, Some(&pull.head_sha), by, message, files)?;
            state.move_head(by, pr, &sha).map(|()| sha)
        })
    }

    pub fn delete_fork(&self, pr: ItemNumber) {
        self.act(|state, _| {
            state
                .pull_mut(pr)
                .map(|it| it.fork.iter_mut().for_each(|it| it.deleted = true))
        });
    }

    pub fn link(&self, pr: ItemNumber, issue: ItemNumber) {
        self.act(|state, by| state.set_link(by, pr, issue, true));
    }

    pub fn unlink(&self, pr: ItemNumber, issue: ItemNumber) {
        self.act(|state, by| state.set_link(by, pr, issue, false));
    }

    pub fn request_review(&self, pr: ItemNumber, login: &str) {
        self.act(|state, by| state.request_review(by, pr, login));
    }

    /// With [`Verdict::Pending`], only its author sees it until [`Self::submit_review`].
    pub fn review(&self, pr: ItemNumber, verdict: Verdict, body: &str, inline: &[Inline]) -> Reviewed {
        let (review, inline) = self.act(|state, by| state.review(by, pr, verdict, body, inline));
        Reviewed { review, inline }
    }

    /// Starts one review thread.
    pub fn comment_on_line(&self, pr: ItemNumber, path: &str, line: u32, body: &str) -> CommentId {
        self.review(pr, Verdict::Commented, "", &[(path, line, body)])
            .inline[0]
    }

    /// Starts one review thread on a range of lines.
    pub fn comment_on_lines(
        &self,
        pr: ItemNumber,
        path: &str,
        lines: RangeInclusive<u32>,
        side: Side,
        body: &str,
    ) -> CommentId {
        let pull = self.github.pull(pr);
        self.act(|state, by| {
            let (_, firsts) = state.review(by, pr, Verdict::Commented, "", &[(path, *lines.end(), body)])?;
            state.thread_mut(firsts[0])?.anchor = state.anchor(&pull, path, lines, side)?;
            Ok(firsts[0])
        })
    }

    pub fn submit_review(&self, review: CommentId, verdict: Verdict) {
        self.act(|state, by| state.set_verdict(by, review, verdict));
    }

    /// A thread is named by any of its comments.
    pub fn reply(&self, thread: CommentId, body: &str) -> CommentId {
        self.act(|state, by| state.reply(by, thread, body))
    }

    pub fn resolve(&self, thread: CommentId) {
        self.act(|state, by| state.set_resolved(by, thread, true));
    }

    pub fn unresolve(&self, thread: CommentId) {
        self.act(|state, by| state.set_resolved(by, thread, false));
    }

    pub fn ready(&self, pr: ItemNumber) {
        self.act(|state, by| state.set_draft(by, pr, false));
    }

    pub fn convert_to_draft(&self, pr: ItemNumber) {
        self.act(|state, by| state.set_draft(by, pr, true));
    }

    /// Returns the merge commit.
    pub fn merge(&self, pr: ItemNumber) -> String {
        self.act(|state, by| state.merge(by, pr))
    }

    /// An Actions job on a commit. Reporting the same name again is a rerun.
    pub fn report_check(&self, sha: &str, name: &str, outcome: Outcome, log: &str) {
        self.report_check_in(Run::FIRST, sha, name, outcome, log);
    }

    /// A job of another run stands beside its namesakes, and does not replace them.
    pub fn report_check_in(&self, run: Run, sha: &str, name: &str, outcome: Outcome, log: &str) {
        self.act(|state, by| {
            state.report(by, sha, name, outcome, Some(Job { run, log: log.into() }));
            Ok(())
        });
    }

    pub fn report_status(&self, sha: &str, context: &str, outcome: Outcome) {
        self.act(|state, by| {
            state.report(by, sha, context, outcome, None);
            Ok(())
        });
    }

    fn act<T>(&self, verb: impl FnOnce(&mut State, &str) -> Answer<T>) -> T {
        let answer = self.github.change(|state| {
            (state.backdated, state.silent) = (self.ago, self.silent);
            let answer = verb(state, &self.login);
            (state.backdated, state.silent) = (Duration::ZERO, false);
            answer
        });
        answer.unwrap_or_else(|refusal| panic!("GitHub refused {}: {refusal}", self.login))
    }
}
