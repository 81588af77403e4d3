//! Whose words count, and for how much.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::config::{Config, Outsiders, Profile, Trust, Wake};
use crate::model::ids::{CommentId, GroupId};
use crate::model::snapshot::{Account, Item, Role, Roles, Text, TimelineAction, TimelineEvent};
use crate::model::time::Time;

/// The rules under which one item is read.
#[derive(Clone, Debug)]
pub struct Policy {
    pub trust: Trust,
    pub handle: String,
    pub label: String,
    pub assignee: Option<String>,
    /// The account that Braid writes as.
    pub me: Account,
    /// Those that it has ever written as, so that what it said with a token stays its own once it is an App.
    pub accounts: BTreeSet<Account>,
    /// The item's main group.
    pub group: GroupId,
    /// The login that its agent uses when it goes around Braid.
    pub actor: Option<String>,
    /// The same, for every profile.
    pub actors: Vec<String>,
    pub wake: Wake,
    /// Every profile's id and labels, in the configuration's order.
    pub profiles: Vec<(String, Vec<String>)>,
    /// The profile's `context_bytes`.
    pub context_limit: usize,
    /// The size above which people are warned that Context nears its limit.
    pub context_soft_limit: usize,
}

/// What an account's doings count as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrustLevel {
    /// The agent of this group.
    Agent(GroupId),
    /// Braid, for the operator or for an agent that cannot be named. It may be another instance.
    Braid,
    /// A trusted person who may also mention.
    Maintainer,
    /// A trusted person who may not.
    Writer,
    AllowedBot,
    Outsider,
    Ignored,
}

/// The latest trusted mention or activation. Outsiders' text from before it is admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Admission {
    pub at: Time,
    /// The mention, if it is a comment that was never edited.
    pub comment: Option<CommentId>,
}

impl Policy {
    pub fn new(
        config: &Config,
        me: &Account,
        accounts: &BTreeSet<Account>,
        group: GroupId,
        profile: Option<&Profile>,
    ) -> Self {
        let context_limit = profile.map_or(usize::MAX, |profile| profile.context_bytes);
        let soft_ratio = profile.map_or(1.0, |profile| profile.context_soft_ratio);
        Self {
            trust: config.trust.clone(),
            handle: config.github.handle.clone(),
            label: config.github.label.clone(),
            assignee: config.github.assignee.clone(),
            me: me.clone(),
            accounts: accounts.iter().chain([me]).cloned().collect(),
            context_limit,
            context_soft_limit: (context_limit as f64 * soft_ratio) as usize,
            group,
            wake: profile.map_or(Wake::Comment, |profile| profile.wake),
            profiles: config
                .profiles
                .iter()
                .map(|it| (it.id.clone(), it.labels.clone()))
                .collect(),
            actor: profile.and_then(|profile| profile.actor.clone()),
            actors: config
                .profiles
                .iter()
                .filter_map(|profile| profile.actor.clone())
                .collect(),
        }
    }

    /// In token mode Braid's account is a person's, so only a write intent tells the two apart.
    pub fn level(&self, account: Option<&Account>, roles: &Roles) -> TrustLevel {
        let Some(account) = account else {
            return TrustLevel::Outsider;
        };
        let listed = |logins: &[String]| logins.iter().any(|login| account.is(login));
        let role = roles.get(account).copied().unwrap_or(Role::None);
        if account.is_bot() && self.is_me(Some(account)) {
            TrustLevel::Braid
        } else if listed(&self.trust.ignore) {
            TrustLevel::Ignored
        } else if listed(self.actor.as_slice()) {
            TrustLevel::Agent(self.group)
        } else if listed(&self.actors) {
            TrustLevel::Braid
        } else if account.is_bot() {
            if listed(&self.trust.allow) {
                TrustLevel::AllowedBot
            } else {
                TrustLevel::Outsider
            }
        } else if role >= self.trust.mention {
            TrustLevel::Maintainer
        } else if role >= self.trust.content || listed(&self.trust.allow) {
            TrustLevel::Writer
        } else {
            TrustLevel::Outsider
        }
    }

    /// The same, for what an account has written in the item's title or description, or done to its labels.
    pub fn level_on(&self, item: &Item, account: Option<&Account>, roles: &Roles) -> TrustLevel {
        match self.level(account, roles) {
            TrustLevel::Outsider if self.is_chore_of(item, account) => TrustLevel::AllowedBot,
            level => level,
        }
    }

    /// Whether the account is a bot of `trust.start` that has opened the item and given it Braid's label.
    pub fn is_chore_of(&self, item: &Item, account: Option<&Account>) -> bool {
        let Some(bot) = account.filter(|bot| self.trust.start.iter().any(|login| bot.is(login))) else {
            return false;
        };
        let hands_over = |event: &TimelineEvent| match &event.action {
            TimelineAction::Added(fact) => event.by.as_ref() == Some(bot) && fact.is_label(&self.label),
            _ => false,
        };
        !self.is_me(account)
            && item.description.author.as_ref() == Some(bot)
            && item.timeline.iter().any(hands_over)
    }

    /// The id of the profile that a person means by `name`.
    pub fn profile_called(&self, name: &str) -> Option<&str> {
        let mut ids = self.profiles.iter().map(|(id, _)| id.as_str());
        ids.find(|id| id.eq_ignore_ascii_case(name))
    }

    pub fn is_me(&self, account: Option<&Account>) -> bool {
        account.is_some_and(|account| self.accounts.iter().any(|mine| account.is(&mine.login)))
    }

    /// Whether people who write `@name` mean the agent. With a token, Braid's own login means the token's owner.
    pub fn is_agents_name(&self, name: &str) -> bool {
        let app = self.me.login.strip_suffix("[bot]");
        let names = [
            Some(self.handle.as_str()),
            app,
            self.assignee.as_deref(),
            self.actor.as_deref(),
        ];
        names
            .into_iter()
            .flatten()
            .any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Whether the title of an item that is only named is shown. No mention has admitted an outsider's.
    pub fn shows_title_by(&self, author: Option<&Account>, roles: &Roles) -> bool {
        match self.level(author, roles) {
            TrustLevel::Outsider => self.trust.outsiders == Outsiders::Include,
            level => level.is_trusted(),
        }
    }

    /// Whether an outsider's text is shown. `id` is `None` for a title, description or branch name.
    pub fn admits(&self, text: &Text, id: Option<CommentId>, admission: Option<Admission>) -> bool {
        match self.trust.outsiders {
            Outsiders::Include => true,
            Outsiders::Withhold => false,
            Outsiders::AdmitOnMention => admission.is_some_and(|admission| admission.covers(text, id)),
        }
    }
}

impl TrustLevel {
    pub fn group(self) -> Option<GroupId> {
        match self {
            Self::Agent(group) => Some(group),
            _ => None,
        }
    }

    pub fn is_person(self) -> bool {
        matches!(self, Self::Maintainer | Self::Writer)
    }

    pub fn is_trusted(self) -> bool {
        !matches!(self, Self::Outsider | Self::Ignored)
    }
}

impl Admission {
    /// GitHub dates to the second. Within the mention's own second, only text that provably came first is
    /// admitted: the item as it was opened, and comments with a lower id.
    fn covers(self, text: &Text, id: Option<CommentId>) -> bool {
        let came_first = match (id, self.comment) {
            (None, _) => true,
            (Some(CommentId::Conversation(id)), Some(CommentId::Conversation(mention)))
            | (Some(CommentId::Inline(id)), Some(CommentId::Inline(mention))) => id < mention,
            (Some(_), _) => false,
        };
        text.written_at() < self.at || (text.written_at() == self.at && text.edit.is_none() && came_first)
    }
}
