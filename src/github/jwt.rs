//! The JSON Web Token with which an App proves who it is, signed by ring.

use std::time::Duration;

use jsonwebtoken::crypto::{CryptoProvider, JwtSigner, KeyUtils};
use jsonwebtoken::errors::ErrorKind as JwtError;
use jsonwebtoken::{Algorithm, EncodingKey, Header, signature};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::SecretString;
use serde_json::json;

use super::{Error, ErrorKind, Result};
use crate::model::time::Time;

/// GitHub refuses a token issued in its future, or expiring more than ten minutes ahead.
const BACKDATE: Duration = Duration::from_secs(60);
const LIFETIME: Duration = Duration::from_secs(9 * 60);

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, key| match key_pair(key.as_bytes()) {
        Ok(pair) => Ok(Box::new(RingSigner(pair))),
        Err(rejected) => Err(JwtError::InvalidRsaKey(rejected.to_string()).into()),
    },
    verifier_factory: |_, _| Err(JwtError::InvalidAlgorithm.into()),
    key_utils: KeyUtils::new_unimplemented(),
};

#[derive(Clone)]
pub(super) struct AppKey {
    app_id: u64,
    key: EncodingKey,
}

struct RingSigner(RsaKeyPair);

impl AppKey {
    /// Takes a PKCS#1 or PKCS#8 key. The error says what is wrong with it.
    pub fn from_pem(app_id: u64, pem: &str) -> Result<Self, String> {
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| "it holds no unencrypted PEM private key".to_owned())?;
        key_pair(der.secret_der()).map_err(|rejected| format!("it is not a usable RSA key ({rejected})"))?;
        // The only failure is that a provider is installed already.
        RING.install_default().ok();
        Ok(Self {
            app_id,
            key: EncodingKey::from_rsa_der(der.secret_der()),
        })
    }

    /// `now` is by GitHub's clock.
    pub fn sign(&self, now: Time) -> Result<SecretString> {
        let (issued, expires) = (now - BACKDATE, now + LIFETIME);
        let claims =
            json!({ "iss": self.app_id.to_string(), "iat": issued.0 / 1000, "exp": expires.0 / 1000 });
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key)
            .map(SecretString::from)
            .map_err(|error| {
                Error::new(
                    ErrorKind::Unauthorized,
                    format!("cannot sign as the App: {error}"),
                )
            })
    }
}

impl signature::Signer<Vec<u8>> for RingSigner {
    fn try_sign(&self, message: &[u8]) -> Result<Vec<u8>, signature::Error> {
        let mut signed = vec![0; self.0.public().modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signed)
            .map_err(|_| signature::Error::new())?;
        Ok(signed)
    }
}

impl JwtSigner for RingSigner {
    fn algorithm(&self) -> Algorithm {
        Algorithm::RS256
    }
}

fn key_pair(der: &[u8]) -> Result<RsaKeyPair, ring::error::KeyRejected> {
    RsaKeyPair::from_der(der).or_else(|_| RsaKeyPair::from_pkcs8(der))
}
