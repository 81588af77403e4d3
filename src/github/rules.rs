//! The rules that the repository's and its organization's rulesets put on a branch.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::error::unless_refused;
use super::transport::Call;
use super::{Client, Result};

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

impl Client {
    /// The branch need not exist. Rules that Braid's account may always bypass are left out.
    ///
    /// `None` if GitHub shows no rules, as on an older server or on a plan that has no rulesets.
    pub async fn rules_on(&self, branch: &str) -> Result<Option<Vec<Rule>>> {
        let listed = self
            .all_pages(Call::get(), &["rules", "branches", branch], |page: Vec<Rule>| {
                page
            })
            .await;
        let Some(mut rules) = unless_refused(listed)? else {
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
