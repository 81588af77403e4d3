//! The instance's keys and tokens, and whose each one is.

use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::model::ids::SessionId;

/// Every credential of an instance is derived from the operator's key, so none has to be stored.
pub struct Keys {
    operator: SecretString,
    signer: hmac::Key,
}

#[derive(Debug, PartialEq)]
pub enum Caller {
    Operator,
    /// A session's number means something only in its repository, which is given by its id.
    Session {
        repository: u64,
        session: SessionId,
    },
    /// A worker, which may only fetch this repository.
    Worker {
        repository: u64,
    },
}

impl Keys {
    pub fn new(operator: SecretString) -> Self {
        Self {
            signer: hmac::Key::new(hmac::HMAC_SHA256, operator.expose_secret().as_bytes()),
            operator,
        }
    }

    pub fn session_token(&self, repository: u64, session: SessionId) -> String {
        let name = format!("{repository}.{session}");
        format!("{name}.{}", self.derive(&format!("session {name}")))
    }

    pub fn worker_token(&self, repository: u64) -> String {
        format!("{repository}.{}", self.derive(&format!("worker {repository}")))
    }

    /// Tells this instance's folders, pods and volumes from another's. It is no secret.
    pub fn owner_label(&self, repository: u64) -> String {
        format!("{:.12}-{repository}", self.derive("label"))
    }

    pub fn dashboard_key(&self) -> String {
        self.derive("dashboard")
    }

    /// It opens the dashboard with its buttons.
    pub fn control_key(&self) -> String {
        self.derive("dashboard control")
    }

    pub fn opens_dashboard(&self, key: &str) -> bool {
        is_same_secret(key, &self.dashboard_key()) || self.controls_dashboard(key)
    }

    pub fn controls_dashboard(&self, key: &str) -> bool {
        is_same_secret(key, &self.control_key())
    }

    pub fn identify(&self, key: &str) -> Option<Caller> {
        if is_same_secret(key, self.operator.expose_secret()) {
            return Some(Caller::Operator);
        }
        let mut parts = key.split('.');
        let repository = parts.next()?.parse().ok()?;
        if is_same_secret(key, &self.worker_token(repository)) {
            return Some(Caller::Worker { repository });
        }
        let session = SessionId(parts.next()?.parse().ok()?);
        is_same_secret(key, &self.session_token(repository, session))
            .then_some(Caller::Session { repository, session })
    }

    fn derive(&self, purpose: &str) -> String {
        hex::encode(&hmac::sign(&self.signer, purpose.as_bytes()).as_ref()[..16])
    }
}

/// The time that it takes does not tell how much of a guess was right.
pub fn is_same_secret(given: &str, expected: &str) -> bool {
    given.as_bytes().ct_eq(expected.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_names_one_session_of_one_repository_of_one_instance() {
        let keys = Keys::new("operator".into());
        let token = keys.session_token(3, SessionId(7));
        assert_eq!(
            keys.identify(&token),
            Some(Caller::Session {
                repository: 3,
                session: SessionId(7)
            })
        );
        assert_eq!(keys.identify("operator"), Some(Caller::Operator));
        for forged in [
            "",
            &token.replacen('7', "8", 1),
            &token.replacen('3', "4", 1),
            &keys.dashboard_key(),
            &Keys::new("other".into()).session_token(3, SessionId(7)),
        ] {
            assert_eq!(keys.identify(forged), None);
        }
    }
}
