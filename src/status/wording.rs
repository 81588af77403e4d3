//! The words that `braid status` and the dashboard share. Pure.

use super::{GroupLine, Instance, Item, Mode, RepositoryLine, RepositoryState, Service, TurnLine, WriteLine};
use crate::agent_session::Usage;
use crate::config::how_to_allow;
use crate::group::GroupState;
use crate::model::health::{Quota, TunnelStatus};
use crate::model::ids::{GroupRole, ItemKind};
use crate::model::time::Time;
use crate::model::words::{compact, money, span};

pub const NO_GROUPS: &str = "No agent has been given an Issue or pull request yet.";
pub const NO_EVENTS: &str =
    "Braid has seen no mention, label or other event here. It ignores what happened before its first start.";

pub const LOG_DROPPED: &str = "Its log was deleted, because it may have held text that was taken back.";

impl Instance {
    /// Its repository's name, or how many it has.
    pub fn title(&self) -> String {
        match self.repositories.len() {
            1 => self.repository.clone(),
            count => format!("{count} repositories"),
        }
    }

    /// It names the repository only if there are several.
    pub fn name_of(&self, group: &GroupLine) -> String {
        if self.has_several() {
            group.name().replace('#', &format!("{}#", group.repository))
        } else {
            group.name()
        }
    }

    /// What the operator should look into, each as a heading and the rest of its sentence.
    pub fn alerts(&self, now: Time) -> Vec<(&'static str, String)> {
        let mut alerts = Vec::new();
        if self.paused {
            alerts.push(("Paused", "no turn starts until `braid resume`".into()));
        }
        if let Some(until) = self.writes_stalled_until {
            let resumes = relative(until, now);
            let why = format!(
                "`github.writes_per_hour` is spent. Braid goes on {resumes}, at {until}; nothing is lost"
            );
            alerts.push(("Writes held up", why));
        }
        let is_everywhere = self
            .service
            .as_ref()
            .is_some_and(|service| service.github.problem.is_some());
        for RepositoryLine {
            name, state, problem, ..
        } in &self.repositories
        {
            match (state, problem) {
                (RepositoryState::Serving | RepositoryState::Leaving, Some(_)) if is_everywhere => {}
                (RepositoryState::Serving, Some(problem)) => {
                    alerts.push(("GitHub", format!("in {name}, {problem}")))
                }
                (_, Some(problem)) => alerts.push(("Not served", format!("{name}, because {problem}"))),
                (RepositoryState::Leaving, None) => {
                    alerts.push(("Leaving", format!("{name}, once its turns have ended")))
                }
                _ => {}
            }
        }
        let starting = self
            .repositories
            .iter()
            .filter(|line| line.state == RepositoryState::Starting)
            .count();
        if starting > 0 {
            alerts.push(("Starting", format!("{starting} of the repositories")));
        }
        for group in &self.groups {
            let refusal = group
                .refusal()
                .map(|remedy| format!("on {}. {remedy}", self.name_of(group)));
            alerts.extend(refusal.map(|text| ("Hosts refused", text)));
        }
        let Some(Service { github, tunnel, .. }) = &self.service else {
            return alerts;
        };
        alerts.extend(github.problem.clone().map(|problem| ("GitHub", problem)));
        alerts.extend(github.paused_until.map(|until| {
            (
                "Rate-limited",
                format!(
                    "Braid goes on {}, at {until}; nothing is lost",
                    relative(until, now)
                ),
            )
        }));
        if let TunnelStatus::Down { reason, .. } = tunnel {
            alerts.push(("Tunnel down", format!("{reason}. Braid polls, and keeps trying")));
        }
        alerts
    }
}

impl Service {
    pub fn summary(&self, now: Time) -> String {
        let mode = if self.mode == Mode::App { "App" } else { "token" };
        format!(
            "as {} in {mode} mode, for {}",
            self.login,
            span(now.since(self.started_at))
        )
    }

    /// The budgets that GitHub has reported so far.
    pub fn quotas(&self) -> impl Iterator<Item = (&'static str, Quota)> {
        let quotas = [("REST", self.github.rest), ("GraphQL", self.github.graphql)];
        quotas
            .into_iter()
            .filter_map(|(name, quota)| Some((name, quota?)))
    }
}

impl GroupLine {
    pub fn name(&self) -> String {
        match self.kind {
            Some(ItemKind::Issue) => format!("Issue #{}", self.item),
            Some(ItemKind::Pr) if self.role == GroupRole::Reviewer => format!("PR #{} (reviewer)", self.item),
            Some(ItemKind::Pr) => format!("PR #{}", self.item),
            None => format!("#{}", self.item),
        }
    }

    /// What to do about the hosts that it was refused, if there are any.
    fn refusal(&self) -> Option<String> {
        (!self.refused_hosts.is_empty()).then(|| how_to_allow(&self.refused_hosts))
    }

    /// If so, [`Self::waiting`] gives whole sentences, and not the end of "Waiting for".
    pub fn is_blocked_or_paused(&self) -> bool {
        matches!(self.state, GroupState::Blocked | GroupState::Paused)
    }

    pub fn waiting(&self, now: Time) -> String {
        // The state is shown beside it, so the status comment's lead would add nothing.
        let text = self.waiting_for.trim_start_matches("Waiting. ");
        match self.until.filter(|until| *until > now) {
            Some(until) => format!("{text} ({} to go)", span(until.since(now))),
            None => text.to_owned(),
        }
    }
}

impl Item {
    /// What its status comment says, apart from what it waits for, and what only the operator may be told.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let plain = self.notices.iter().map(|notice| notice.replace("**", ""));
        let notices = plain.filter(|notice| *notice != self.group.waiting_for);
        let reviewer = self
            .reviewer
            .iter()
            .map(|it| format!("Its reviewer is {}.", it.state));
        let refusals = self
            .reviewer
            .iter()
            .chain([&self.group])
            .filter_map(GroupLine::refusal);
        notices.chain(reviewer).chain(refusals)
    }
}

impl TurnLine {
    pub fn outcome(&self) -> String {
        explained(self.state, self.fence.as_deref())
    }

    /// Its tokens, and its cost if that is known.
    pub fn spending(&self) -> String {
        match self.dollars {
            Some(dollars) => format!("{}; {}", tokens(self.tokens), money(dollars)),
            None => tokens(self.tokens),
        }
    }

    pub fn length(&self, now: Time) -> String {
        span(self.ended_at.unwrap_or(now).since(self.started_at))
    }
}

impl WriteLine {
    pub fn what(&self) -> String {
        format!("{} on #{}", self.action, self.item)
    }

    pub fn outcome(&self) -> String {
        explained(self.state, self.error.as_deref())
    }
}

/// A write's verb in people's words. `makes_ready` tells `pr ready` from its undoing, which has the same verb.
pub fn action(verb: &str, makes_ready: bool) -> String {
    match verb {
        "draft" if makes_ready => "ready for review".into(),
        "draft" => "back to draft".into(),
        "ensure_pull" => "open a pull request".into(),
        "react" => "reaction".into(),
        "status" => "status comment".into(),
        verb => verb.replace('_', " "),
    }
}

pub fn tokens(usage: Usage) -> String {
    format!(
        "{} fresh, {} cached, {} out",
        compact(usage.fresh_tokens()),
        compact(usage.cached_tokens),
        compact(usage.output_tokens)
    )
}

/// As in `5 min ago` and `in 20 s`.
pub fn relative(at: Time, now: Time) -> String {
    if at > now {
        format!("in {}", span(at.since(now)))
    } else {
        format!("{} ago", span(now.since(at)))
    }
}

fn explained(state: impl std::fmt::Display, why: Option<&str>) -> String {
    why.map_or_else(|| state.to_string(), |why| format!("{state}: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_times_change_unit_before_they_grow_long() {
        let numbers = [999, 1000, 999_949, 999_950, 12_345_678].map(compact);
        assert_eq!(numbers, ["999", "1.0k", "999.9k", "1.0M", "12.3M"]);
        let times =
            [0, -119, -120, -7200, -172_800, 30].map(|seconds| relative(Time(seconds * 1000), Time(0)));
        assert_eq!(
            times,
            [
                "0 s ago",
                "119 s ago",
                "2 min ago",
                "2 h ago",
                "2 days ago",
                "in 30 s"
            ]
        );
    }
}
