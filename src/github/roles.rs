//! What accounts may do in the repository.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::Deserialize;

use super::coordinator::Update;
use super::error::unless_gone;
use super::transport::Call;
use super::{Client, ErrorKind, Result};
use crate::model::snapshot::{Account, Role, Roles};
use crate::model::time::Time;

#[derive(Deserialize)]
struct Permission {
    /// It reports maintain as `write` and triage as `read`.
    permission: String,
    /// A standard role, or the name of a custom one.
    role_name: Option<String>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct User {
    #[serde(default)]
    permissions: BTreeMap<String, bool>,
}

impl Client {
    /// Those who may have this role, whether directly, through a team or through the organisation. For maintain and
    /// admin that is all who can push, so being listed proves no role.
    ///
    /// `None` if no list can tell: everyone may read a public repository, and GitHub refuses the list to some credentials.
    pub async fn collaborators(&self, at_least: Role) -> Result<Option<Vec<Account>>> {
        let permission = match at_least {
            Role::None | Role::Read => return Ok(None),
            Role::Triage => "triage",
            Role::Write | Role::Maintain | Role::Admin => "push",
        };
        let list = Call::get().with("permission", permission);
        match self
            .all_pages(list, &["collaborators"], |page: Vec<Account>| page)
            .await
        {
            Ok(collaborators) => Ok(Some(collaborators)),
            Err(error) if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Gone) => {
                tracing::warn!("cannot list the collaborators, so every commenter is looked up: {error}");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// A remembered role serves only if GitHub was asked for it at or after `not_before`, by the local clock.
    pub fn roles(
        &self,
        accounts: impl IntoIterator<Item = Account>,
        not_before: Time,
    ) -> impl Future<Output = Result<Roles>> + Send {
        let accounts: BTreeSet<_> = accounts.into_iter().collect();
        async move {
            let roles = try_join_all(accounts.iter().map(|account| self.role(account, not_before))).await?;
            Ok(accounts.into_iter().zip(roles).collect())
        }
    }

    pub async fn role(&self, account: &Account, not_before: Time) -> Result<Role> {
        // Bots and import placeholders carry a bracketed suffix, and hold no role.
        if account.login.ends_with(']') {
            return Ok(Role::None);
        }
        if let Some(role) = self.shared.coordinator.role(account, not_before).await? {
            return Ok(role);
        }
        let asked_at = Time::now();
        let role = match unless_gone(
            self.rest(Call::get(), &["collaborators", &account.login, "permission"])
                .await,
        )? {
            Some(answer) => answer.json::<Permission>()?.role(),
            None => Role::None,
        };
        self.shared.coordinator.record(Update::Role {
            account: account.clone(),
            role,
            asked_at,
        });
        Ok(role)
    }
}

impl Permission {
    fn role(&self) -> Role {
        let holds = |role: &str| {
            self.role_name.as_deref() == Some(role)
                || self
                    .user
                    .as_ref()
                    .is_some_and(|user| user.permissions.get(role) == Some(&true))
        };
        match self.permission.as_str() {
            "admin" => Role::Admin,
            "maintain" => Role::Maintain,
            "write" if holds("maintain") => Role::Maintain,
            "write" => Role::Write,
            "triage" => Role::Triage,
            "read" if holds("triage") => Role::Triage,
            "read" => Role::Read,
            _ => Role::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_role_is_finer_than_the_permission() {
        let custom = |maintain| json!({ "permission": "write", "role_name": "release", "user": { "permissions": { "maintain": maintain } } });
        for (answer, role) in [
            (
                json!({ "permission": "write", "role_name": "maintain" }),
                Role::Maintain,
            ),
            (
                json!({ "permission": "read", "role_name": "triage", "user": null }),
                Role::Triage,
            ),
            (json!({ "permission": "none", "role_name": "" }), Role::None),
            (custom(true), Role::Maintain),
            (custom(false), Role::Write),
        ] {
            assert_eq!(Permission::deserialize(&answer).unwrap().role(), role, "{answer}");
        }
    }
}
