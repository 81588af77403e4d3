//! Which trusted comments are not worth a turn. They enter Context all the same.

use super::IgnoreReason;
use crate::config::Wake;
use crate::context::trust::Policy;
use crate::context::visible::{self, Visible};

/// Why a new comment wakes nobody, if it does not. `verdict` is a review's.
pub fn why_not(policy: &Policy, comment: &Visible, verdict: Option<&str>) -> Option<IgnoreReason> {
    if comment.call.is_some() {
        return None;
    }
    if verdict == Some("approved") && comment.text.trim().is_empty() {
        return Some(IgnoreReason::BareApproval);
    }
    if policy.wake == Wake::Mention {
        return Some(IgnoreReason::NoMention);
    }
    let addressees = visible::addressees(&comment.text);
    let includes_agent = addressees.iter().any(|name| policy.is_agents_name(name));
    (!addressees.is_empty() && !includes_agent).then_some(IgnoreReason::ForOthers)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::config::Config;
    use crate::model::ids::{GroupId, ItemNumber};
    use crate::model::snapshot::Account;

    #[test]
    fn a_comment_wakes_unless_it_is_plainly_not_for_the_agent() {
        use IgnoreReason::{BareApproval, ForOthers, NoMention};
        let text = "schema_version = 1\n[github]\nrepository = 'a/b'\n[providers.pi]\nkind = 'pi'\n[[profiles]]\nprovider = 'pi'";
        let config = Config::parse(text, "/").unwrap();
        let me = Account::new("acme-app[bot]");
        let mut policy = Policy::new(&config, &me, &BTreeSet::new(), GroupId::main(ItemNumber(1)), None);
        for (body, verdict, usually, on_mention_only) in [
            ("Only at speed.", None, None, Some(NoMention)),
            ("Ask @ann.", None, None, Some(NoMention)),
            ("@ann, @acme/core: lunch?", None, Some(ForOthers), Some(NoMention)),
            (
                "> Why?\r\n\r\n@ann knows.",
                None,
                Some(ForOthers),
                Some(NoMention),
            ),
            ("@ann @Acme-App look", None, None, Some(NoMention)),
            ("@ann agreed. @braid do it", None, None, None),
            (
                "<!-- unseen -->",
                Some("approved"),
                Some(BareApproval),
                Some(BareApproval),
            ),
            ("One nit.", Some("approved"), None, Some(NoMention)),
            ("", Some("changes requested"), None, Some(NoMention)),
        ] {
            let comment = visible::read(body, "braid");
            for (wake, expected) in [(Wake::Comment, usually), (Wake::Mention, on_mention_only)] {
                policy.wake = wake;
                assert_eq!(why_not(&policy, &comment, verdict), expected, "{body}");
            }
        }
    }
}
