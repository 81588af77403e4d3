//! Words that are addressed to Braid itself, and not to its agent.

/// A text that holds the handle and one of these. Only `review` may be followed by more words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Stop,
    Forget,
    Start,
    Status,
    /// With a word that is a command only if it is a profile's id.
    Use(String),
    Review,
}

impl Command {
    /// `text` is what a reader sees of a comment. Whatever is not exactly a command stays an ordinary mention.
    pub fn parse(text: &str, handle: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{FEFF}').trim_end();
        let text = text.strip_suffix(['.', '!']).unwrap_or(text);
        let mut words = text.split_whitespace();
        let addressee = words.next()?.strip_prefix('@')?;
        if !addressee.eq_ignore_ascii_case(handle) {
            return None;
        }
        let verb = words.next()?.to_ascii_lowercase();
        let arguments: Vec<_> = words.take(2).collect();
        match (verb.as_str(), arguments.as_slice()) {
            ("stop", []) => Some(Self::Stop),
            ("forget", []) => Some(Self::Forget),
            ("start", []) => Some(Self::Start),
            ("status", []) => Some(Self::Status),
            ("use", [id]) => Some(Self::Use(id.trim_matches('`').to_owned())),
            _ if verb.trim_end_matches([':', ',', '.', '!']) == "review" => Some(Self::Review),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Command::{self, Forget, Stop};

    #[test]
    fn a_command_is_the_whole_comment() {
        for (text, command) in [
            ("@braid stop", Some(Stop)),
            ("\u{FEFF} @BRAID  Stop!\n", Some(Stop)),
            ("@braid forget", Some(Forget)),
            ("@braid\nForget.", Some(Forget)),
            ("@braid", None),
            ("@braid stop using unwrap", None),
            ("@braid forget it", None),
            ("@braid forget?", None),
            ("@braid-ci forget", None),
            ("please @braid forget", None),
        ] {
            assert_eq!(Command::parse(text, "braid"), command, "{text:?}");
        }
    }
}
