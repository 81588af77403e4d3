//! What the agent is told: the system prompt, and each turn's request. Neither holds prose from GitHub.

use super::{Fence, TurnState};
use crate::agent_session::TurnInput;
use crate::config::{Config, Profile};
use crate::model::ids::{Digest, ItemKind, ItemNumber};
use crate::model::snapshot::State;

const COMMON: &str = include_str!("prompts/common.md");
const ISSUE: &str = include_str!("prompts/issue.md");
const PULL: &str = include_str!("prompts/pull.md");
const FORK: &str = include_str!("prompts/fork.md");

/// Everything that goes into a session's instructions.
pub struct Assignment<'a> {
    pub item: ItemNumber,
    pub kind: ItemKind,
    pub from_fork: bool,
    pub profile: &'a Profile,
    /// `AGENTS.md` and its kin, from the default branch. May be empty.
    pub guides: &'a str,
}

/// What a turn is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agenda {
    pub references: Vec<Reference>,
    pub item_state: State,
    /// How the last turn for these same events ended, if there was one.
    pub earlier: Option<(TurnState, Option<Fence>)>,
    /// What such turns wrote, one line each.
    pub published: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub text: String,
    pub is_request: bool,
}

impl Assignment<'_> {
    pub fn instructions(&self) -> String {
        let role = match (self.kind, self.from_fork) {
            (ItemKind::Issue, _) => ISSUE,
            (ItemKind::Pr, false) => PULL,
            (ItemKind::Pr, true) => FORK,
        };
        let mut sections = vec![
            role.replace("{number}", &self.item.to_string()),
            COMMON.to_owned(),
        ];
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

pub fn role(kind: ItemKind) -> &'static str {
    match kind {
        ItemKind::Issue => "Issue agent",
        ItemKind::Pr => "PR agent",
    }
}

impl Agenda {
    /// `context` is all of it for a new session, and the new and changed blocks for any other.
    pub fn input(&self, context: &str, is_whole: bool) -> TurnInput {
        let mut request = String::from("What happened on GitHub:\n");
        for Reference { text, is_request } in &self.references {
            request.extend([
                "- ",
                text,
                if *is_request {
                    " (a request for you)\n"
                } else {
                    "\n"
                },
            ]);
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
        if self.earlier.is_some() {
            request.push_str(" Check the worktree for its work, and drop what Context no longer asks for.\n");
        }
        if !self.published.is_empty() {
            request.push_str("\nAlready published, and not to be repeated:\n");
            self.published
                .iter()
                .for_each(|line| request.extend(["- ", line, "\n"]));
        }
        if self.item_state != State::Open {
            request.push_str(&format!(
                "\nThe item is {}, and this is your last turn on it. Wrap up; publish only what people still need.\n",
                self.item_state
            ));
        }
        TurnInput {
            context: framed(context, is_whole),
            request,
            images: Vec::new(),
        }
    }
}

/// The input that follows a compaction.
pub fn resupply(context: &str) -> TurnInput {
    let request = "Your history was shortened, so Context is given again above. Carry on with the same work.";
    TurnInput {
        context: framed(context, true),
        request: request.into(),
        images: Vec::new(),
    }
}

fn framed(context: &str, is_whole: bool) -> String {
    match (context.is_empty(), is_whole) {
        (true, _) => String::new(),
        (false, true) => format!("Context, as GitHub has it now:\n\n{context}"),
        (false, false) => {
            format!("Context update. These blocks are new, or replace their earlier versions:\n\n{context}")
        }
    }
}
