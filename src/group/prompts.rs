//! What the agent is told: the system prompt, and each turn's request. Neither holds prose from GitHub.

use super::{Fence, TurnState};
use crate::agent_session::TurnInput;
use crate::config::{Config, Profile, Reach, Tag};
use crate::context::blocks::{Context, Held};
use crate::model::ids::{CommitId, Digest, GroupRole, ItemNumber};
use crate::model::snapshot::State;
use crate::model::write::WriteState;

const COMMON: &str = include_str!("prompts/common.md");
const ISSUE: &str = include_str!("prompts/issue.md");
const PULL: &str = include_str!("prompts/pull.md");
const FORK: &str = include_str!("prompts/fork.md");
const REVIEW: &str = include_str!("prompts/review.md");
const OTHER_REPOSITORIES: &str = include_str!("prompts/other_repositories.md");
const MERGED: &str = include_str!("prompts/merged.md");
/// For a turn that was asked something, and has ended without a word on GitHub.
pub const REMINDER: &str = include_str!("prompts/reminder.md");

/// Everything that goes into a session's instructions.
pub struct Assignment<'a> {
    pub item: ItemNumber,
    pub work: Tag,
    pub from_fork: bool,
    pub profile: &'a Profile,
    pub handle: &'a str,
    /// The other repositories that it may read.
    pub readable: &'a [String],
    /// `AGENTS.md` and its kin, from the default branch. May be empty.
    pub guides: &'a str,
}

/// What a turn is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agenda {
    pub references: Vec<Reference>,
    pub role: GroupRole,
    pub item_state: State,
    /// The head at the reviewer's last review.
    pub reviewed_head: Option<CommitId>,
    /// How the last turn for these same events ended, if there was one.
    pub earlier: Option<(TurnState, Option<Fence>)>,
    /// What such turns wrote, oldest first.
    pub written: Vec<EarlierWrite>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EarlierWrite {
    pub verb: String,
    pub url: String,
    pub state: WriteState,
    /// Why the turn that made it was cut short.
    pub fence: Option<Fence>,
}

/// How much of Context a session is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// The blocks that it does not hold yet.
    Changes,
    /// All of it, because the provider has shortened its history.
    Whole,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub text: String,
    pub is_request: bool,
}

impl Assignment<'_> {
    pub fn instructions(&self) -> String {
        let role = match self.work {
            Tag::Issue => ISSUE,
            Tag::Pr if self.from_fork => FORK,
            Tag::Pr => PULL,
            Tag::Review => REVIEW,
        };
        let reach = match self.profile.reach {
            Reach::Linked => "only your own, those that the team has linked to it, and those that you opened",
            Reach::Repository => "any, unless an outsider opened yours",
        };
        let mut sections = vec![
            role.replace("{number}", &self.item.to_string())
                .replace("{reach}", reach)
                .replace("{handle}", self.handle),
            COMMON.to_owned(),
        ];
        if !self.readable.is_empty() && !self.from_fork {
            sections.push(OTHER_REPOSITORIES.replace("{names}", &self.readable.join(", ")));
        }
        sections.extend(
            self.profile
                .instructions
                .iter()
                .map(|text| format!("# The operator's instructions\n\n{text}")),
        );
        if !self.guides.is_empty() {
            sections.push(format!("# The repository's guides\n\n{}", self.guides));
        }
        sections
            .iter()
            .map(|section| section.trim())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// A session is reused only while this stays the same.
    pub fn revision(&self, config: &Config) -> Digest {
        let Profile {
            id,
            provider,
            model,
            reasoning,
            sandbox,
            workspace,
            ..
        } = self.profile;
        let committer = (
            &self.profile.display_name,
            &self.profile.commit_email,
            &self.profile.signing_key,
        );
        let program = config.providers.get(provider);
        let settings = serde_json::json!([id, program, model, reasoning, sandbox, workspace, committer]);
        Digest::of_all([settings.to_string(), self.instructions()])
    }
}

pub fn role(work: Tag) -> &'static str {
    match work {
        Tag::Issue => "Issue agent",
        Tag::Pr => "PR agent",
        Tag::Review => "reviewer",
    }
}

/// The session's next input. `held` becomes what the session holds once it has been given that.
pub fn input(agenda: &Agenda, context: &Context, held: &mut Held, supply: Supply) -> TurnInput {
    let is_new_session = *held == Held::default();
    if supply == Supply::Whole {
        held.forget_blocks();
    }
    let blocks = held.catch_up(context);
    let context = if blocks.is_empty() {
        blocks
    } else if is_new_session || supply == Supply::Whole {
        format!("Context, as GitHub has it now:\n\n{blocks}")
    } else {
        format!("Context update. These blocks are new, or replace their earlier versions:\n\n{blocks}")
    };
    let request = if agenda.references.is_empty() {
        "Your history was shortened, so Context is given again above. Carry on with the same work.".into()
    } else {
        agenda.request()
    };
    TurnInput {
        context,
        request,
        images: Vec::new(),
    }
}

impl EarlierWrite {
    /// Its line in the request. A write that failed has none, and nor has one that its turn's fence has taken back.
    fn line(&self) -> Option<String> {
        let is_revoked = !self.state.is_settled() && self.fence.is_some_and(Fence::revokes);
        if !self.state.is_live() || is_revoked {
            return None;
        }
        let progress = match self.state {
            WriteState::Applied => "",
            _ => " (still being sent)",
        };
        Some(format!(
            "- {}: {}{progress}\n",
            self.verb.replace('_', " "),
            self.url
        ))
    }
}

impl Agenda {
    fn request(&self) -> String {
        let mut request = String::from("What happened on GitHub:\n");
        for Reference { text, is_request } in &self.references {
            let remark = if *is_request { " (a request for you)" } else { "" };
            request.push_str(&format!("- {text}{remark}\n"));
        }
        match self.earlier {
            Some((_, Some(fence))) => {
                request.push_str(&format!("\nAn earlier turn for this was cut short: {fence}."))
            }
            Some((TurnState::Unknown, None)) => {
                request.push_str("\nAn earlier turn for this was lost, with an unknown outcome.")
            }
            Some(_) => request.push_str("\nAn earlier turn for this failed."),
            None => {}
        }
        if let Some((_, Some(Fence::Stopped))) = self.earlier {
            request.push_str(" That stop has since been lifted.");
        }
        if self.earlier.is_some() {
            request.push_str(" Check the worktree for its work, and drop what Context no longer asks for.\n");
        }
        let published: String = self.written.iter().filter_map(EarlierWrite::line).collect();
        if !published.is_empty() {
            request.push_str("\nAlready published, and not to be repeated:\n");
            request.push_str(&published);
        }
        let is_asked = self.references.iter().any(|reference| reference.is_request);
        if self.role == GroupRole::Reviewer {
            if let Some(CommitId(head)) = &self.reviewed_head {
                request.push_str(&format!(
                    "\nYou last reviewed commit {head}. Look at what is new since: `git diff {head} HEAD`.\n"
                ));
            }
        } else if self.item_state == State::Merged && is_asked {
            request.push_str(&format!("\n{MERGED}"));
        } else if self.item_state != State::Open {
            request.push_str(&format!(
                "\nThe item is {}, and this is your last turn on it. Wrap up; publish only what people still need.\n",
                self.item_state
            ));
        }
        request
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::blocks::Block;

    fn context(keys: &[&str]) -> Context {
        let block = |key: &&str| Block {
            key: key.to_string(),
            level: 1,
            text: format!("# {key}\n"),
        };
        Context {
            blocks: keys.iter().map(block).collect(),
            ..Context::default()
        }
    }

    fn mention() -> Agenda {
        let reference = Reference {
            text: "a mention".into(),
            is_request: true,
        };
        Agenda {
            references: vec![reference],
            ..Agenda::default()
        }
    }

    #[test]
    fn a_session_is_given_each_block_once_unless_its_history_was_shortened() {
        let mut held = Held::default();
        for (keys, supply, opening, given) in [
            (&["one"][..], Supply::Changes, "Context, as", &["one"][..]),
            (&["one", "two"], Supply::Changes, "Context update", &["two"]),
            (&["one", "two"], Supply::Changes, "", &[]),
            (&["one", "two"], Supply::Whole, "Context, as", &["one", "two"]),
        ] {
            let text = input(&mention(), &context(keys), &mut held, supply).context;
            let headings: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("# ")).collect();
            assert!(text.starts_with(opening), "{text}");
            assert_eq!(headings, given);
        }
    }

    #[test]
    fn a_turn_is_told_only_of_the_writes_that_stand() {
        for (state, fence, line) in [
            (
                WriteState::Applied,
                Some(Fence::Invalidated),
                Some("- edit comment: URL\n"),
            ),
            (
                WriteState::Pending,
                Some(Fence::Shutdown),
                Some("- edit comment: URL (still being sent)\n"),
            ),
            (WriteState::Uncertain, Some(Fence::Invalidated), None),
            (WriteState::Superseded, None, None),
        ] {
            let write = EarlierWrite {
                verb: "edit_comment".into(),
                url: "URL".into(),
                state,
                fence,
            };
            assert_eq!(write.line().as_deref(), line, "{write:?}");
        }
    }
}
