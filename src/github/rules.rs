//! The rules that the repository's and its organization's rulesets put on a branch.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::error::unless_refused;
use super::transport::Call;
use super::{Client, Result};

/// The rules that say what commits and names must be like, and not who may change a branch.
const CONVENTIONS: [&str; 13] = [
    "branch_name_pattern",
    "commit_author_email_pattern",
    "commit_message_pattern",
    "committer_email_pattern",
    "copilot_code_review",
    "creation",
    "file_extension_restriction",
    "file_path_restriction",
    "max_file_path_length",
    "max_file_size",
    "non_fast_forward",
    "required_linear_history",
    "required_signatures",
];

/// A rule that binds Braid's account.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Rule {
    /// GitHub's name for it, such as `required_signatures`.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub parameters: Parameters,
    #[serde(default)]
    pub ruleset_id: u64,
    /// The ruleset's name, or its id if the name cannot be read.
    #[serde(skip)]
    pub ruleset: String,
}

/// Each kind of rule has only some of these.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    /// `starts_with`, `ends_with`, `contains` or `regex`.
    pub operator: String,
    pub pattern: String,
    /// Text that matches the pattern is what the rule refuses.
    pub negate: bool,
    pub required_approving_review_count: u32,
}

#[derive(Deserialize)]
struct Ruleset {
    name: String,
    current_user_can_bypass: Option<String>,
}

#[derive(Deserialize)]
struct Branch {
    protected: bool,
    protection: Option<ClassicProtection>,
}

#[derive(Deserialize)]
struct ClassicProtection {
    enabled: Option<bool>,
}

impl Client {
    /// The branch need not exist. Rules that Braid's account may always bypass are left out.
    ///
    /// `None` if GitHub shows no rules, as on an older server or on a plan that has no rulesets.
    pub async fn rules_on(&self, branch: &str) -> Result<Option<Vec<Rule>>> {
        let Some(mut rules) = self.all_rules_on(branch).await? else {
            return Ok(None);
        };
        let ids: BTreeSet<u64> = rules.iter().map(|rule| rule.ruleset_id).collect();
        for id in ids {
            let ruleset = self.ruleset(id).await?;
            if matches!(
                ruleset.current_user_can_bypass.as_deref(),
                Some("always" | "exempt")
            ) {
                rules.retain(|rule| rule.ruleset_id != id);
            }
            for rule in rules.iter_mut().filter(|rule| rule.ruleset_id == id) {
                rule.ruleset.clone_from(&ruleset.name);
            }
        }
        Ok(Some(rules))
    }

    /// Whether the branch is protected, even by rules that Braid's account may bypass.
    ///
    /// GitHub says so of any branch that a ruleset covers. But a rule such as "sign every commit" often covers all
    /// branches, and is not meant to keep anyone from working on them.
    pub async fn is_protected(&self, branch: &str) -> Result<bool> {
        let about: Branch = self.rest(Call::get(), &["branches", branch]).await?.json()?;
        let is_by_rulesets_alone = about
            .protection
            .is_some_and(|classic| classic.enabled == Some(false));
        if !about.protected || !is_by_rulesets_alone {
            return Ok(about.protected);
        }
        let rules = self.all_rules_on(branch).await?.unwrap_or_default();
        let are_conventions = rules.iter().all(|rule| CONVENTIONS.contains(&rule.kind.as_str()));
        Ok(rules.is_empty() || !are_conventions)
    }

    async fn all_rules_on(&self, branch: &str) -> Result<Option<Vec<Rule>>> {
        let path = ["rules", "branches", branch];
        unless_refused(self.all_pages(Call::get(), &path, |page: Vec<Rule>| page).await)
    }

    /// One that cannot be read is taken to bind everyone.
    async fn ruleset(&self, id: u64) -> Result<Ruleset> {
        let id = id.to_string();
        match unless_refused(self.rest(Call::get(), &["rulesets", &id]).await)? {
            Some(answer) => answer.json(),
            None => Ok(Ruleset {
                name: id,
                current_user_can_bypass: None,
            }),
        }
    }
}

impl Parameters {
    /// Whether a pattern rule accepts `text`. `None` for a regular expression, which is not evaluated.
    pub fn accepts(&self, text: &str) -> Option<bool> {
        let matches = match self.operator.as_str() {
            "starts_with" => text.starts_with(&self.pattern),
            "ends_with" => text.ends_with(&self.pattern),
            "contains" => text.contains(&self.pattern),
            _ => return None,
        };
        Some(matches != self.negate)
    }
}
