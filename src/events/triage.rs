//! What a hint may cost. Anyone can comment on a public repository, so nothing that an outsider can cause may spend
//! the rate budget that trusted people's requests need.

use super::schedule::ReadPriority;
use crate::model::hint::{Hint, Sign};

/// What is known of a hint's sender without asking GitHub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Unnamed,
    /// GitHub has lately given it a trusted role, or the configuration trusts it.
    Insider,
    /// A bot that the configuration does not trust. Only an administrator can install one.
    OtherBot,
    /// Most likely an outsider, but perhaps a collaborator whom Braid has yet to hear of.
    Stranger,
}

/// How much a change to the item matters to Braid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Unfollowed,
    Followed,
    /// A turn is running or about to, and a retraction must fence it.
    Working,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Triage {
    pub read: Option<ReadPriority>,
    /// The sender's role is to be looked up. If it is a trusted one, the hint is triaged again.
    pub check_sender: bool,
}

pub fn triage(hint: &Hint, sender: Sender, interest: Interest) -> Triage {
    let is_followed = interest != Interest::Unfollowed;
    if !is_followed && !hint.summons {
        return Triage {
            read: None,
            check_sender: false,
        };
    }
    let is_working = interest == Interest::Working;
    let read = |priority| Triage {
        read: Some(priority),
        check_sender: false,
    };
    match (hint.sign, sender) {
        (Sign::Activity, _) => read(ReadPriority::Spare),
        // Only an insider can edit an insider's text, so this holds for an unattributed edit too.
        (_, Sender::Insider) => read(ReadPriority::Urgent),
        (Sign::Labelled, _) if !is_followed => read(ReadPriority::Urgent),
        (Sign::Labelled | Sign::Unattributed, _) if is_working => read(ReadPriority::Background),
        (Sign::Labelled | Sign::Unattributed, _) => read(ReadPriority::Spare),
        (_, Sender::Unnamed) | (Sign::Change, Sender::OtherBot) => read(if hint.summons || is_working {
            ReadPriority::Urgent
        } else {
            ReadPriority::Background
        }),
        // The sender's role alone says what becomes of this mention.
        (Sign::Mention(_), _) if !is_followed => Triage {
            read: None,
            check_sender: true,
        },
        _ => Triage {
            read: Some(ReadPriority::Spare),
            check_sender: true,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::Interest::{Followed, Unfollowed, Working};
    use super::ReadPriority::{Background, Spare, Urgent};
    use super::Sender::{Insider, OtherBot, Stranger, Unnamed};
    use super::*;
    use crate::model::hint::Target;
    use crate::model::part::Part;

    const MENTION: Sign = Sign::Mention(Part::Description);

    fn decide(sign: Sign, summons: bool, sender: Sender, interest: Interest) -> Triage {
        triage(
            &Hint {
                sign,
                summons,
                ..Hint::about(Target::Repository)
            },
            sender,
            interest,
        )
    }

    #[test]
    fn a_hint_gets_the_priority_of_whoever_can_be_behind_it() {
        for (sign, summons, sender, interest, read, check_sender) in [
            (MENTION, true, Insider, Unfollowed, Some(Urgent), false),
            (MENTION, true, Stranger, Unfollowed, None, true),
            (MENTION, true, Stranger, Working, Some(Spare), true),
            (Sign::Text, false, Insider, Unfollowed, None, false),
            (Sign::Text, false, Insider, Followed, Some(Urgent), false),
            (Sign::Text, false, Stranger, Unfollowed, None, false),
            (Sign::Text, false, OtherBot, Followed, Some(Spare), true),
            (Sign::Change, false, OtherBot, Followed, Some(Background), false),
            (Sign::Change, false, Unnamed, Working, Some(Urgent), false),
            (Sign::Change, true, Unnamed, Unfollowed, Some(Urgent), false),
            (Sign::Change, true, Stranger, Unfollowed, Some(Spare), true),
            (Sign::Unattributed, true, Insider, Unfollowed, Some(Urgent), false),
            (Sign::Unattributed, true, Stranger, Unfollowed, Some(Spare), false),
            (
                Sign::Unattributed,
                false,
                Unnamed,
                Working,
                Some(Background),
                false,
            ),
            (Sign::Labelled, true, Unnamed, Unfollowed, Some(Urgent), false),
            (Sign::Labelled, true, Unnamed, Followed, Some(Spare), false),
            (Sign::Activity, false, Unnamed, Working, Some(Spare), false),
            (Sign::Activity, false, Unnamed, Unfollowed, None, false),
        ] {
            let case = format!("{sign:?} from {sender:?} on {interest:?}");
            assert_eq!(
                decide(sign, summons, sender, interest),
                Triage { read, check_sender },
                "{case}"
            );
        }
    }

    #[test]
    fn nothing_that_a_stranger_does_is_urgent() {
        for sign in [
            Sign::Change,
            Sign::Text,
            MENTION,
            Sign::Unattributed,
            Sign::Activity,
        ] {
            for interest in [Unfollowed, Followed, Working] {
                assert_ne!(
                    decide(sign, true, Stranger, interest).read,
                    Some(Urgent),
                    "{sign:?} {interest:?}"
                );
            }
        }
    }
}
