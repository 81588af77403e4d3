//! Changes to branches, pull requests, reviews and checks.

use std::collections::BTreeSet;

use serde_json::json;

use super::issues::{bounded, filled};
use super::model::{Check, Fork, Job, Outcome, Pull, Review, Thread, TimelineAction, Verdict};
use super::state::{Answer, DEFAULT_BRANCH, Refusal, State};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::{Role, Side, State as ItemState};

const CLOSING_WORDS: [&str; 9] = [
    "close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved",
];

/// A new thread's path, line and first comment.
pub type Inline<'a> = (&'a str, u32, &'a str);

impl State {
    pub(super) fn branch(&self, name: &str) -> Answer<String> {
        self.branches
            .get(name)
            .cloned()
            .ok_or_else(|| Refusal::invalid("Reference does not exist"))
    }

    pub(super) fn create_branch(&mut self, name: &str, sha: &str) -> Answer {
        if self.branches.contains_key(name) {
            return Err(Refusal::invalid("Reference already exists"));
        }
        self.git.set(&format!("refs/heads/{name}"), sha)?;
        self.branches.insert(name.into(), sha.into());
        Ok(())
    }

    /// Catches up with the bare repository after a push. Returns the branches that moved.
    pub(super) fn sync_branches(&mut self, by: &str) -> Answer<Vec<String>> {
        let new = self.git.branches()?;
        let old = std::mem::replace(&mut self.branches, new);
        let names: BTreeSet<_> = old.keys().chain(self.branches.keys()).collect();
        let moved = names
            .into_iter()
            .filter(|name| old.get(*name) != self.branches.get(*name));
        let moved = moved.cloned().collect();
        self.follow_heads(by)?;
        Ok(moved)
    }

    /// Moves each open pull request to its branch's commit, or closes it if the branch is gone.
    pub(super) fn follow_heads(&mut self, by: &str) -> Answer {
        let behind = self.items().filter(|item| item.is_open()).filter_map(|item| {
            let pull = item.pull.as_ref().filter(|pull| pull.fork.is_none())?;
            let sha = self.branches.get(&pull.head);
            (sha != Some(&pull.head_sha)).then(|| (item.number, sha.cloned()))
        });
        for (number, sha) in behind.collect::<Vec<_>>() {
            match sha {
                Some(sha) => self.move_head(by, number, &sha)?,
                None => self.close(by, number, "completed")?,
            }
        }
        Ok(())
    }

    pub(super) fn move_head(&mut self, by: &str, number: ItemNumber, sha: &str) -> Answer {
        let base = self.pull_mut(number)?.base.clone();
        let base_sha = self.branch(&base)?;
        let commits = self.git.between(&base_sha, sha)?;
        self.git.set(&format!("refs/pull/{number}/head"), sha)?;
        let pull = self.pull_mut(number)?;
        let before = std::mem::replace(&mut pull.head_sha, sha.into());
        (pull.base_sha, pull.commits) = (base_sha, commits);
        self.follow_threads(number)?;
        self.touch(number)?;
        self.announce_item(
            by,
            number,
            "synchronize",
            json!({ "before": before, "after": sha }),
        );
        Ok(())
    }

    /// `pull` gives the base, the head and whether it is a draft, and for a fork also the head's commit.
    pub(super) fn open_pull(
        &mut self,
        by: &str,
        title: &str,
        body: &str,
        mut pull: Pull,
    ) -> Answer<ItemNumber> {
        if pull.draft && !self.settings.drafts_supported {
            return Err(Refusal::invalid(
                "Draft pull requests are not supported in this repository.",
            ));
        }
        pull.base_sha = self.branch(&pull.base)?;
        if pull.fork.is_none() {
            pull.head_sha = self.branch(&pull.head)?;
        }
        let mut open = self
            .items()
            .filter(|item| item.is_open())
            .filter_map(|item| item.pull.as_ref());
        if open.any(|it| (&it.head, &it.base, &it.fork) == (&pull.head, &pull.base, &pull.fork)) {
            let owner = self.owner();
            return Err(Refusal::invalid(format!(
                "A pull request already exists for {owner}:{}.",
                pull.head
            )));
        }
        drop(open);
        pull.commits = self.git.between(&pull.base_sha, &pull.head_sha)?;
        if pull.commits.is_empty() {
            return Err(Refusal::invalid(format!(
                "No commits between {} and {}",
                pull.base, pull.head
            )));
        }
        let number = self.insert_item(by, title, body)?;
        self.git
            .set(&format!("refs/pull/{number}/head"), &pull.head_sha)?;
        // A Development branch gives way to its pull request.
        for issue in self
            .items
            .values_mut()
            .filter(|it| pull.fork.is_none() && it.branches.contains(&pull.head))
        {
            issue.branches.retain(|branch| *branch != pull.head);
            issue.linked_prs.insert(number);
            pull.manual_links.insert(issue.number);
        }
        self.item_mut(number)?.pull = Some(pull);
        self.link_by_keywords(number)?;
        self.announce_item(by, number, "opened", json!({}));
        Ok(number)
    }

    pub(super) fn open_fork_pull(
        &mut self,
        by: &str,
        head: &str,
        title: &str,
        body: &str,
        files: &[(&str, &str)],
    ) -> Answer<ItemNumber> {
        let base = self.branch(DEFAULT_BRANCH)?;
        let scratch = format!("refs/pull/{}/head", self.items.len() + 1);
        let pull = Pull {
            base: DEFAULT_BRANCH.into(),
            head: head.into(),
            head_sha: self.git.commit(&scratch, Some(&base), by, title, files)?,
            fork: Some(Fork {
                owner: by.into(),
                deleted: false,
            }),
            ..Pull::default()
        };
        self.open_pull(by, title, body, pull)
    }

    /// It sends no webhook and moves no timestamp.
    pub(super) fn set_link(&mut self, by: &str, pr: ItemNumber, issue: ItemNumber, on: bool) -> Answer {
        self.found(issue)?;
        let links = &mut self.pull_mut(pr)?.manual_links;
        if if on {
            links.insert(issue)
        } else {
            links.remove(&issue)
        } {
            let action = if on {
                TimelineAction::Connected
            } else {
                TimelineAction::Disconnected
            };
            self.record(by, pr, action(issue))?;
            self.record(by, issue, action(pr))?;
        }
        self.mirror_link(pr, issue)
    }

    pub(super) fn link_by_keywords(&mut self, number: ItemNumber) -> Answer {
        let item = self.found(number)?;
        let Some(pull) = &item.pull else { return Ok(()) };
        let body = if pull.base == DEFAULT_BRANCH {
            item.body.as_str()
        } else {
            ""
        };
        let words: Vec<_> = body.split_whitespace().collect();
        let named = words.windows(2).filter_map(|pair| {
            let target = pair[1]
                .strip_prefix(self.repository.as_str())
                .unwrap_or(pair[1])
                .strip_prefix('#')?;
            let issue = ItemNumber(
                target
                    .trim_end_matches(|c: char| c.is_ascii_punctuation())
                    .parse()
                    .ok()?,
            );
            let closes = CLOSING_WORDS.contains(&pair[0].trim_end_matches(':').to_lowercase().as_str());
            (closes && self.item(issue)?.pull.is_none()).then_some(issue)
        });
        let new: BTreeSet<_> = named.collect();
        let old = std::mem::replace(&mut self.pull_mut(number)?.keyword_links, new.clone());
        (&old ^ &new)
            .into_iter()
            .try_for_each(|issue| self.mirror_link(number, issue))
    }

    fn mirror_link(&mut self, pr: ItemNumber, issue: ItemNumber) -> Answer {
        let linked = self.pull_mut(pr)?.links().contains(&issue);
        if let Some(issue) = self.items.get_mut(&issue) {
            issue.linked_prs.retain(|other| *other != pr);
            issue.linked_prs.extend(linked.then_some(pr));
        }
        Ok(())
    }

    pub(super) fn set_base(&mut self, by: &str, number: ItemNumber, base: &str) -> Answer {
        let missing = |_| Refusal::invalid(format!("Proposed base branch '{base}' was not found"));
        let base_sha = self.branch(base).map_err(missing)?;
        let head_sha = self.pull_mut(number)?.head_sha.clone();
        let commits = self.git.between(&base_sha, &head_sha)?;
        if commits.is_empty() {
            return Err(Refusal::invalid(
                "There are no new commits between the base and the head",
            ));
        }
        let pull = self.pull_mut(number)?;
        let from = std::mem::replace(&mut pull.base, base.into());
        (pull.base_sha, pull.commits) = (base_sha, commits);
        self.link_by_keywords(number)?;
        self.touch(number)?;
        self.announce_item(
            by,
            number,
            "edited",
            json!({ "changes": { "base": { "ref": { "from": from } } } }),
        );
        Ok(())
    }

    /// Refuses a request for review that the API would refuse.
    pub(super) fn check_reviewer(&self, number: ItemNumber, login: &str) -> Answer {
        if self.found(number)?.author.eq_ignore_ascii_case(login) {
            return Err(Refusal::invalid(
                "Review cannot be requested from pull request author.",
            ));
        }
        if self.role(login) == Role::None {
            return Err(Refusal::invalid(
                "Reviews may only be requested from collaborators.",
            ));
        }
        Ok(())
    }

    /// `name` is a login, or a team as `organisation/slug`.
    pub(super) fn request_review(&mut self, by: &str, number: ItemNumber, name: &str) -> Answer {
        let reviewers = &mut self.pull_mut(number)?.reviewers;
        if reviewers.iter().any(|asked| asked == name) {
            return Ok(());
        }
        reviewers.push(name.into());
        let extra = json!({ "requested_reviewer": self.user_json(name) });
        self.happen(
            by,
            number,
            TimelineAction::ReviewRequested(name.into()),
            "review_requested",
            extra,
        )
    }

    pub(crate) fn set_draft(&mut self, by: &str, number: ItemNumber, draft: bool) -> Answer {
        match (std::mem::replace(&mut self.pull_mut(number)?.draft, draft), draft) {
            (true, false) => self.happen(
                by,
                number,
                TimelineAction::ReadyForReview,
                "ready_for_review",
                json!({}),
            ),
            (false, true) => self.happen(
                by,
                number,
                TimelineAction::ConvertToDraft,
                "converted_to_draft",
                json!({}),
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn delete_branch(&mut self, by: &str, name: &str) -> Answer {
        self.git
            .run(&["update-ref", "-d", &format!("refs/heads/{name}")], "")?;
        self.sync_branches(by).map(drop)
    }

    /// Makes a merge commit on the base. A merge into the default branch closes the linked Issues.
    pub(crate) fn merge(&mut self, by: &str, number: ItemNumber) -> Answer<String> {
        let pull = self.pull_mut(number)?.clone();
        if pull.draft || !self.found(number)?.is_open() {
            return Err(Refusal::new(
                405,
                "Only an open pull request that is not a draft can be merged",
            ));
        }
        let base = self.branch(&pull.base)?;
        let tree = self
            .git
            .line(&["merge-tree", "--write-tree", &base, &pull.head_sha], "");
        let tree = tree.map_err(|why| Refusal::new(405, format!("Pull Request is not mergeable. {why}")))?;
        let message = format!("Merge pull request #{number} from {}", pull.head);
        let sha = self.git.commit_tree(&tree, &[&base, &pull.head_sha], &message)?;
        self.git.set(&format!("refs/heads/{}", pull.base), &sha)?;
        let merged = self.pull_mut(number)?;
        (merged.merged_by, merged.merge_sha) = (Some(by.into()), Some(sha.clone()));
        let item = self.touch(number)?;
        (item.state, item.closed_at) = (ItemState::Merged, Some(item.updated_at));
        self.record(by, number, TimelineAction::Merged)?;
        self.happen(by, number, TimelineAction::Closed, "closed", json!({}))?;
        self.sync_branches(by)?;
        for issue in pull.links() {
            if pull.base == DEFAULT_BRANCH && self.item(issue).is_some_and(|issue| issue.is_open()) {
                self.close(by, issue, "completed")?;
            }
        }
        Ok(sha)
    }

    /// Returns the review, and the first comment of each new thread.
    pub(crate) fn review(
        &mut self,
        by: &str,
        number: ItemNumber,
        verdict: Verdict,
        body: &str,
        inline: &[Inline],
    ) -> Answer<(CommentId, Vec<CommentId>)> {
        inline
            .iter()
            .try_for_each(|(.., body)| bounded(filled(body)?).map(drop))?;
        let review = self.start_review(by, number, body)?;
        let mut firsts = Vec::new();
        for &(path, line, body) in inline {
            let mut comment = self.new_comment(by, number, CommentId::Inline, body)?;
            (comment.review, comment.published_at) = (Some(review), None);
            firsts.push(comment.id);
            let id = self.next_id();
            self.homes.insert(id, number);
            let pull = self.pull(number).ok_or_else(Refusal::not_found)?;
            let thread = Thread {
                id,
                path: path.into(),
                line,
                anchor: self.anchor(pull, path, line..=line, Side::Right)?,
                resolved_by: None,
                comments: vec![comment],
            };
            self.pull_mut(number)?.threads.push(thread);
        }
        if verdict != Verdict::Pending {
            self.set_verdict(by, review, verdict)?;
        }
        Ok((review, firsts))
    }

    /// Submits a pending review, whose comments keep their older dates, or dismisses a submitted one.
    pub(super) fn set_verdict(&mut self, by: &str, review: CommentId, verdict: Verdict) -> Answer {
        let (number, now) = (self.locate(review)?.0.number, self.now());
        self.touch(number)?;
        let pull = self.pull_mut(number)?;
        for found in pull.reviews.iter_mut().filter(|it| it.comment.id == review) {
            found.verdict = verdict;
            found.comment.published_at.get_or_insert(now);
        }
        let mut published = Vec::new();
        for comment in pull.threads.iter_mut().flat_map(|thread| &mut thread.comments) {
            if comment.review == Some(review) && comment.published_at.is_none() {
                (comment.published_at, comment.updated_at) = (Some(now), now);
                published.push(comment.id);
            }
        }
        let action = if verdict == Verdict::Dismissed {
            "dismissed"
        } else {
            "submitted"
        };
        self.announce_comment(by, review, action, json!({}));
        published
            .into_iter()
            .for_each(|id| self.announce_comment(by, id, "created", json!({})));
        Ok(())
    }

    /// As on GitHub, each reply arrives in a review of its own with an empty body.
    pub(crate) fn reply(&mut self, by: &str, to: CommentId, body: &str) -> Answer<CommentId> {
        let number = self.locate(to)?.0.number;
        self.thread_mut(to)?;
        let mut comment = self.new_comment(by, number, CommentId::Inline, filled(body)?)?;
        let (id, review) = (comment.id, self.start_review(by, number, "")?);
        (comment.review, comment.published_at) = (Some(review), None);
        self.thread_mut(to)?.comments.push(comment);
        self.set_verdict(by, review, Verdict::Commented)?;
        Ok(id)
    }

    /// It sends a webhook but moves no timestamp.
    pub(crate) fn set_resolved(&mut self, by: &str, comment: CommentId, resolved: bool) -> Answer {
        let thread = self.thread_mut(comment)?;
        if thread.resolved_by.is_some() != resolved {
            thread.resolved_by = resolved.then(|| by.into());
            self.announce_thread(by, comment, if resolved { "resolved" } else { "unresolved" });
        }
        Ok(())
    }

    /// With a job it is a check run, and without one a commit status.
    pub(super) fn report(&mut self, by: &str, sha: &str, name: &str, outcome: Outcome, job: Option<Job>) {
        let (id, at) = (self.next_id(), self.now());
        let check = Check {
            id,
            name: name.into(),
            outcome,
            job,
            at,
        };
        self.announce_check(by, sha, &check);
        self.checks.entry(sha.into()).or_default().push(check);
    }

    fn start_review(&mut self, by: &str, number: ItemNumber, body: &str) -> Answer<CommentId> {
        if self
            .pull_mut(number)?
            .reviews
            .iter()
            .any(|it| it.verdict == Verdict::Pending && it.comment.author == by)
        {
            return Err(Refusal::invalid(
                "user_id can only have one pending review per pull request",
            ));
        }
        let mut comment = self.new_comment(by, number, CommentId::Review, body)?;
        comment.published_at = None;
        let (id, pull) = (comment.id, self.pull_mut(number)?);
        pull.reviews.push(Review {
            comment,
            verdict: Verdict::Pending,
            sha: pull.head_sha.clone(),
        });
        Ok(id)
    }

    pub(super) fn thread_mut(&mut self, id: CommentId) -> Answer<&mut Thread> {
        let threads = &mut self.pull_mut(self.locate(id)?.0.number)?.threads;
        threads
            .iter_mut()
            .find(|it| it.comments.iter().any(|it| it.id == id))
            .ok_or_else(Refusal::not_found)
    }
}
