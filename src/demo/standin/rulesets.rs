//! Rulesets: what the API reports of them, and the rule that forbids a new branch.
//!
//! The other rules are only reported. Nothing here refuses a push or a merge.

use serde_json::{Value, json};

use super::state::{Answer, Refusal, State};

#[derive(Clone, Debug)]
pub struct Ruleset {
    pub name: String,
    /// A branch's name, or its start followed by `*`.
    pub branches: String,
    /// As the API spells them, such as `{"type": "creation"}`.
    pub rules: Vec<Value>,
    /// The logins that the rules do not bind.
    pub bypassed_by: Vec<String>,
}

impl Ruleset {
    /// A ruleset whose rules take no parameters.
    pub fn new(name: &str, branches: &str, rules: &[&str]) -> Self {
        Self {
            name: name.into(),
            branches: branches.into(),
            rules: rules.iter().map(|kind| json!({ "type": kind })).collect(),
            bypassed_by: Vec::new(),
        }
    }

    fn covers(&self, branch: &str) -> bool {
        match self.branches.strip_suffix('*') {
            Some(start) => branch.starts_with(start),
            None => branch == self.branches,
        }
    }

    fn binds(&self, login: &str) -> bool {
        !self.bypassed_by.iter().any(|exempt| exempt == login)
    }
}

impl State {
    /// Every rule on the branch, which need not exist. Rules that the caller may bypass are listed too.
    pub(super) fn rules_json(&self, branch: &str) -> Vec<Value> {
        let mut listed = Vec::new();
        for (id, ruleset) in self.settings.rulesets.iter().enumerate() {
            if !ruleset.covers(branch) {
                continue;
            }
            for mut rule in ruleset.rules.clone() {
                rule["ruleset_id"] = id.into();
                rule["ruleset_source_type"] = "Repository".into();
                rule["ruleset_source"] = self.repository.clone().into();
                listed.push(rule);
            }
        }
        listed
    }

    pub(super) fn ruleset_json(&self, id: usize, login: &str) -> Answer<Value> {
        let ruleset = self.settings.rulesets.get(id).ok_or_else(Refusal::not_found)?;
        let bypass = if ruleset.binds(login) { "never" } else { "always" };
        Ok(
            json!({ "id": id, "name": ruleset.name, "rules": ruleset.rules, "current_user_can_bypass": bypass }),
        )
    }

    /// GitHub does not say that a rule is the cause.
    pub(super) fn check_creation(&self, login: &str, reference: &str) -> Answer {
        let branch = reference.trim_start_matches("refs/heads/");
        for ruleset in &self.settings.rulesets {
            let forbids = ruleset.rules.iter().any(|rule| rule["type"] == "creation");
            if forbids && ruleset.covers(branch) && ruleset.binds(login) {
                return Err(Refusal::invalid("Reference update failed"));
            }
        }
        Ok(())
    }
}
