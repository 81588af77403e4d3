//! Where a session may connect. Pure.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

use crate::config::{AllowedHost, Destination, Network, Profile};

const NOT_PUBLIC_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),        // Linux takes 0.0.0.0 for this machine.
    v4([10, 0, 0, 0], 8),       // Private.
    v4([100, 64, 0, 0], 10),    // Carrier-grade NAT, which Tailscale also uses.
    v4([127, 0, 0, 0], 8),      // Loopback.
    v4([168, 63, 129, 16], 32), // Azure's service for its own virtual machines.
    v4([169, 254, 0, 0], 16),   // Link-local, where clouds keep their metadata.
    v4([172, 16, 0, 0], 12),    // Private.
    v4([192, 0, 0, 0], 24),     // Protocol assignments.
    v4([192, 0, 2, 0], 24),     // Documentation.
    v4([192, 88, 99, 0], 24),   // 6to4 relays.
    v4([192, 168, 0, 0], 16),   // Private.
    v4([198, 18, 0, 0], 15),    // Benchmarking.
    v4([198, 51, 100, 0], 24),  // Documentation.
    v4([203, 0, 113, 0], 24),   // Documentation.
    v4([224, 0, 0, 0], 3),      // Multicast, reserved and broadcast.
];
/// Loopback, unique local, link-local and multicast addresses all lie outside it.
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // Protocol assignments, such as Teredo's tunnels to IPv4.
    v6(0x2001, 0xdb8, 32), // Documentation.
    v6(0x2002, 0, 16),     // 6to4's tunnels to IPv4.
    v6(0x3fff, 0, 20),     // Documentation.
];
/// A network with only IPv6 reaches an IPv4 address by putting it at the end of this.
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
/// No name that ends in one of these is in the public DNS.
const LOCAL_DOMAINS: [&str; 6] = ["arpa", "internal", "lan", "local", "localdomain", "localhost"];

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub network: Network,
    pub hosts: Vec<AllowedHost>,
}

/// Whose code a session runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Trusted,
    /// That of a fork's or an outsider's pull request.
    Strangers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It is listed by name, so it may be at any address.
    Allowed,
    /// It may be reached at public addresses only.
    IfPublic,
    /// It is not even looked up, because a question to the DNS can itself carry a secret out.
    Refused,
}

impl Policy {
    pub fn of(profile: &Profile, code: Code) -> Self {
        let network = match code {
            Code::Trusted => profile.network,
            Code::Strangers => Network::Listed,
        };
        Self {
            network,
            hosts: profile.allow_hosts.clone(),
        }
    }

    /// The listed servers on this machine's loopback. A sandbox has a loopback of its own, for which programs do not
    /// use the proxy, so these ports must be forwarded.
    pub fn loopback_ports(&self) -> BTreeSet<u16> {
        self.loopback_servers().map(|server| server.port).collect()
    }

    pub(super) fn loopback_servers(&self) -> impl Iterator<Item = Destination> {
        self.hosts
            .iter()
            .flat_map(AllowedHost::destinations)
            .filter(Destination::is_loopback)
    }

    pub(super) fn judge(&self, destination: &Destination) -> Verdict {
        let entries: Vec<_> = self
            .hosts
            .iter()
            .filter(|host| host.covers(destination))
            .collect();
        // A wildcard may cover names that anyone can make, and point at any address.
        if entries.iter().any(|entry| !entry.is_wildcard()) {
            return Verdict::Allowed;
        }
        let is_open = self.network == Network::Public || !entries.is_empty();
        if is_open && may_be_public(destination) {
            Verdict::IfPublic
        } else {
            Verdict::Refused
        }
    }
}

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            let [.., a, b, c, d] = address.octets();
            is_public([a, b, c, d].into())
        }
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address) && !NOT_PUBLIC_V6.iter().any(|range| range.contains(&address))
        }
    }
}

/// As far as can be told without looking a name up.
fn may_be_public(destination: &Destination) -> bool {
    if let Some(address) = destination.address() {
        return is_public(address);
    }
    let name = destination.host().to_string();
    name.rsplit_once('.')
        .is_some_and(|(_, last_label)| !LOCAL_DOMAINS.contains(&last_label))
}

const fn v4([a, b, c, d]: [u8; 4], prefix_length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix_length)
}

const fn v6(first: u16, second: u16, prefix_length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix_length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn policy(network: Network, hosts: &[&str]) -> Policy {
        let hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
        Policy { network, hosts }
    }

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
                      198.20.0.0 223.255.255.255 2001:200::1 2606:4700::1 ::ffff:11.0.0.1 64:ff9b::b00:1";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
        let others = "0.0.0.0 0.1.2.3 10.0.0.0 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.9 168.63.129.16 \
                      169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 \
                      255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 \
                      64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for address in others.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_destination_is_judged_by_the_list_and_then_by_the_network() {
        use Verdict::{Allowed, IfPublic, Refused};
        let hosts = [
            "crates.io",
            "*.cdn.example",
            "localhost:11434",
            "10.0.0.5:8080",
            "wiki",
        ];
        for (host, port, when_public, when_listed) in [
            ("crates.io", 443, Allowed, Allowed),
            ("CRATES.io.", 80, Allowed, Allowed),
            ("crates.io", 22, IfPublic, Refused),
            ("static.crates.io", 443, IfPublic, Refused),
            ("crates.io.other.example", 443, IfPublic, Refused),
            ("a.b.cdn.example", 443, IfPublic, IfPublic),
            ("cdn.example", 443, IfPublic, Refused),
            ("othercdn.example", 443, IfPublic, Refused),
            ("11.0.0.1", 443, IfPublic, Refused),
            ("localhost", 11434, Allowed, Allowed),
            ("localhost", 8081, Refused, Refused),
            ("app.localhost", 80, Refused, Refused),
            ("0x7f.1", 80, Refused, Refused),
            ("[::ffff:7f00:1]", 80, Refused, Refused),
            ("10.0.0.5", 8080, Allowed, Allowed),
            ("10.0.0.5", 443, Refused, Refused),
            ("wiki", 443, Allowed, Allowed),
            ("intranet", 443, Refused, Refused),
            ("build.corp.internal", 80, Refused, Refused),
        ] {
            let destination = Destination::new(host, port).unwrap();
            let verdicts =
                [Network::Public, Network::Listed].map(|network| policy(network, &hosts).judge(&destination));
            assert_eq!(verdicts, [when_public, when_listed], "{destination}");
        }
    }

    #[test]
    fn a_strangers_code_gets_only_the_list() {
        let profile = Profile {
            allow_hosts: vec!["crates.io".parse().unwrap()],
            ..Profile::default()
        };
        assert_eq!(
            Policy::of(&profile, Code::Trusted),
            policy(Network::Public, &["crates.io"])
        );
        assert_eq!(
            Policy::of(&profile, Code::Strangers),
            policy(Network::Listed, &["crates.io"])
        );
    }

    #[test]
    fn listed_loopback_servers_are_forwarded() {
        let hosts = [
            "localhost:11434",
            "127.0.0.1:9000",
            "[::1]:9000",
            "10.0.0.5:8080",
            "*.localhost:1",
        ];
        assert_eq!(
            policy(Network::Listed, &hosts).loopback_ports(),
            [9000, 11434].into()
        );
    }

    proptest! {
        #[test]
        fn an_ipv4_address_is_judged_alike_in_every_form(octets: [u8; 4]) {
            let address = Ipv4Addr::from(octets);
            let translated = Ipv6Addr::from(NAT64.addr().to_bits() | u128::from(address.to_bits()));
            let expected = is_public(address.into());
            prop_assert_eq!(is_public(address.to_ipv6_mapped().into()), expected);
            prop_assert_eq!(is_public(translated.into()), expected);
            let as_number = Destination::new(&address.to_bits().to_string(), 80).unwrap();
            prop_assert_eq!(may_be_public(&as_number), expected);
            if address.is_private() || address.is_loopback() || address.is_link_local() {
                prop_assert!(!expected);
            }
        }
    }
}
