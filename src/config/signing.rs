//! The key with which a profile's commits are signed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Written as one string. One with a `/` in it is a file, and any other is for GPG to look up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum SigningKey {
    /// A private SSH key with no passphrase.
    SshFile(PathBuf),
    /// A key's id, fingerprint or user id.
    Gpg(String),
}

impl SigningKey {
    /// The value of git's `gpg.format`.
    pub fn git_format(&self) -> &'static str {
        match self {
            Self::SshFile(_) => "ssh",
            Self::Gpg(_) => "openpgp",
        }
    }

    pub(super) fn file_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::SshFile(path) => Some(path),
            Self::Gpg(_) => None,
        }
    }
}

impl From<String> for SigningKey {
    fn from(text: String) -> Self {
        if text.contains('/') {
            Self::SshFile(text.into())
        } else {
            Self::Gpg(text)
        }
    }
}

/// This is also the value of git's `user.signingKey`.
impl From<SigningKey> for String {
    fn from(key: SigningKey) -> Self {
        match key {
            SigningKey::Gpg(id) => id,
            SigningKey::SshFile(path) => {
                let path = path.to_string_lossy();
                // A bare file name would be read back as a GPG id.
                if path.contains('/') {
                    path.into_owned()
                } else {
                    format!("./{path}")
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SigningKey;
    use crate::config::Config;

    fn with_profile(settings: &str) -> Result<Config, String> {
        let text = format!(
            "schema_version = 1\n[github]\nrepository = \"owner/name\"\n[providers.codex]\nkind = \"codex\"\n\
             [[profiles]]\nprovider = \"codex\"\n{settings}\n"
        );
        Config::parse(&text, "/instance").map_err(|error| error.to_string())
    }

    #[test]
    fn a_key_file_starts_at_the_folder_and_stays_a_file_when_written() {
        let config = with_profile("signing_key = './key'").unwrap();
        assert_eq!(
            config.profiles[0].signing_key,
            Some(SigningKey::SshFile("/instance/key".into()))
        );
        assert_eq!(
            Config::parse(&config.to_toml().unwrap(), "/instance").unwrap(),
            config
        );
    }

    #[test]
    fn a_key_that_cannot_sign_in_the_sandbox_is_refused_with_the_reason() {
        for (key, reason) in [
            ("3AA5C34371567BD2", "GPG must write"),
            ("secrets/key", "the sandbox hides"),
        ] {
            let error = with_profile(&format!("signing_key = '{key}'")).unwrap_err();
            assert!(error.contains("signing_key") && error.contains(reason), "{error}");
            with_profile(&format!("signing_key = '{key}'\nsandbox = 'none'")).unwrap();
        }
    }
}
