//! What all of one profile's sandboxes have in common.

use super::proxy::{Code, Policy};
use super::relay::Forward;
use super::{Contents, Mount};
use crate::agent_session::Confinement;
use crate::config::{AllowedHost, Config, Network, Profile, SigningKey};

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    paths: Confinement,
    hosts: Vec<AllowedHost>,
    forwards: Vec<Forward>,
}

/// Gives the rules as the configuration has them now.
pub type CurrentRules = Box<dyn Fn() -> Rules + Send + Sync>;

impl Rules {
    /// For the set-up hook, which has no business with Braid.
    pub fn for_hook(config: &Config, profile: &Profile) -> Self {
        let mut denied = config.hidden_from_agents();
        denied.extend([config.runtime.root.clone(), config.all_worktrees_dir()]);
        denied.extend(config.profiles.iter().map(|profile| profile.workspace.clone()));
        // Other instances are there.
        denied.extend(crate::home::Home::from_env().map(|home| home.folder().to_owned()));
        Self {
            paths: Confinement {
                writable: config.writable_by(profile),
                read_only: config.readable_by(profile),
                denied,
            },
            hosts: Policy::of(profile, Code::Trusted).hosts,
            forwards: Vec::new(),
        }
    }

    pub fn for_sessions(config: &Config, profile: &Profile) -> Self {
        let mut rules = Self::for_hook(config, profile);
        // The sockets' folder is mounted, and not each socket, since a socket may be bound anew.
        rules
            .paths
            .read_only
            .extend([config.bin_dir(), config.socket_dir()]);
        if let Some(SigningKey::SshFile(key)) = &profile.signing_key {
            rules.paths.read_only.push(key.clone());
        }
        rules.forwards.push(Forward {
            port: crate::gateway::PORT,
            socket: config.git_socket_path(),
        });
        rules
    }

    /// Lets the sandbox reach these too.
    pub fn with_hosts(mut self, hosts: impl IntoIterator<Item = AllowedHost>) -> Self {
        self.hosts.extend(hosts);
        self
    }

    pub fn policy(&self, network: Network) -> Policy {
        Policy {
            network,
            hosts: self.hosts.clone(),
        }
    }

    /// The contents of a sandbox with `own_paths`, for the caller to add to.
    pub fn contents(&self, own_paths: &Confinement) -> Contents {
        Contents {
            mounts: [Mount::resolve_all(&self.paths), Mount::resolve_all(own_paths)].concat(),
            loopback_ports: self.policy(Network::Listed).loopback_ports(),
            forwards: self.forwards.clone(),
            ..Contents::default()
        }
    }
}
