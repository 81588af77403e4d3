//! A profile's `network` and `allow_hosts`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// The ports that a host stands for when it is listed without one.
const WEB_PORTS: [u16; 2] = [80, 443];
const LONGEST_NAME: usize = 253;
const NOT_A_HOST: &str = "expected a host, such as \"crates.io\", \"*.example.com\" or \"localhost:11434\", with no scheme or path";

/// What a strict sandbox may reach besides its listed hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// Every public address.
    #[default]
    Public,
    /// Nothing.
    Listed,
}

/// One entry of `allow_hosts`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AllowedHost {
    host: Host,
    port: Option<u16>,
    /// It was written `*.example.com`, and stands for the names below that one.
    is_wildcard: bool,
}

/// Where a program asks to connect. Each host has one spelling, which is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    host: Host,
    pub port: u16,
}

impl AllowedHost {
    /// The entry that allows this URL's server.
    pub fn of_url(url: &Url) -> Option<Self> {
        let destination = Destination::new(url.host_str()?, url.port_or_known_default()?)?;
        Some(destination.into())
    }

    pub fn covers(&self, destination: &Destination) -> bool {
        if !self.ports().contains(&destination.port) {
            return false;
        }
        match (&self.host, &destination.host) {
            (Host::Domain(parent), Host::Domain(name)) if self.is_wildcard => name
                .strip_suffix(parent)
                .is_some_and(|start| start.ends_with('.')),
            (listed, asked) => listed == asked,
        }
    }

    pub fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    /// The servers that it names. A wildcard names none.
    pub fn destinations(&self) -> Vec<Destination> {
        if self.is_wildcard {
            return Vec::new();
        }
        let at = |port: &u16| Destination {
            host: self.host.clone(),
            port: *port,
        };
        self.ports().iter().map(at).collect()
    }

    fn ports(&self) -> &[u16] {
        match &self.port {
            Some(port) => std::slice::from_ref(port),
            None => &WEB_PORTS,
        }
    }
}

impl Destination {
    /// `None` unless `host` is a name or an address, with an IPv6 address in brackets.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self {
            host: parse_host(host)?,
            port,
        })
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Its address, if it was given as one.
    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    pub fn is_loopback(&self) -> bool {
        match self.address() {
            Some(address) => address.is_loopback(),
            None => self.host == Host::Domain("localhost"),
        }
    }
}

/// The remedy for refused hosts, which are given as [`AllowedHost`] prints them.
pub fn how_to_allow(hosts: &[String]) -> String {
    format!("To allow them, add `allow_hosts = {hosts:?}` to the profile")
}

/// It reads every form of an address that a resolver would, such as `0x7f.1`, so none can pass for a name.
fn parse_host(text: &str) -> Option<Host> {
    let host = Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()?;
    let Host::Domain(name) = &host else {
        return Some(host);
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let is_name = name.len() <= LONGEST_NAME && name.split('.').all(is_label);
    is_name.then_some(host)
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().map_err(|_| NOT_A_HOST)?)),
            _ => (text, None),
        };
        let parent = host.strip_prefix("*.");
        let host = parse_host(parent.unwrap_or(host)).ok_or(NOT_A_HOST)?;
        let is_wildcard = parent.is_some();
        let is_address = !matches!(host, Host::Domain(_));
        if port == Some(0) || (is_wildcard && is_address) {
            return Err(NOT_A_HOST);
        }
        Ok(Self {
            host,
            port,
            is_wildcard,
        })
    }
}

/// The entry that a person would write to allow it.
impl From<Destination> for AllowedHost {
    fn from(Destination { host, port }: Destination) -> Self {
        let port = if WEB_PORTS.contains(&port) {
            None
        } else {
            Some(port)
        };
        Self {
            host,
            port,
            is_wildcard: false,
        }
    }
}

impl TryFrom<String> for AllowedHost {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<AllowedHost> for String {
    fn from(host: AllowedHost) -> Self {
        host.to_string()
    }
}

impl fmt::Display for AllowedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wildcard = if self.is_wildcard { "*." } else { "" };
        match self.port {
            Some(port) => write!(f, "{wildcard}{}:{port}", self.host),
            None => write!(f, "{wildcard}{}", self.host),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_one_spelling() {
        for (written, read) in [
            ("crates.io", "crates.io"),
            (" Static.Crates.IO. ", "static.crates.io"),
            ("*.Example.com:8443", "*.example.com:8443"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("localhost:11434", "localhost:11434"),
            ("0x7f.1:81", "127.0.0.1:81"),
            ("2130706433", "127.0.0.1"),
            ("[0:0::1]", "[::1]"),
            ("[::1]:8080", "[::1]:8080"),
        ] {
            assert_eq!(written.parse::<AllowedHost>().unwrap().to_string(), read);
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        let too_long = "a.".repeat(127) + "example";
        for written in [
            "",
            "*",
            "*.",
            "*.10.0.0.1",
            "a.*.example",
            "a..example",
            "https://crates.io",
            "crates.io/api",
            "me@crates.io",
            "crates.io:",
            "crates.io:0",
            "crates.io:65536",
            "10.0.0.0/8",
            "::1",
            "a\"b.example",
            "a b",
            &too_long,
        ] {
            assert_eq!(written.parse::<AllowedHost>(), Err(NOT_A_HOST), "{written}");
        }
    }
}
