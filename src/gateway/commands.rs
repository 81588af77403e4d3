//! The commands at the start of a push, and the report that refuses them. Pure.
//!
//! Git frames both as packets: four hexadecimal digits that give the packet's length, then its bytes. `0000` ends a
//! list. What is passed on to GitHub is written from what was read here, so the two cannot understand it differently.

use super::rule::Update;

const END: &[u8] = b"0000";
const LENGTH_BYTES: usize = 4;
/// The most that one packet holds, less room for its length and its band.
const LONGEST_TEXT: usize = 65_000;
/// With side bands, a packet's first byte says what it carries. This one is the report.
const REPORT_BAND: u8 = 1;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Commands {
    /// The commits at which a shallow clone's history stops.
    shallow: Vec<String>,
    commands: Vec<Command>,
    /// Such as `report-status`, separated by spaces.
    capabilities: String,
}

#[derive(Debug, PartialEq)]
struct Command {
    old: String,
    new: String,
    name: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("the push ends, or passes 1 MiB, before its list of refs does")]
    Unfinished,
    #[error("Braid cannot pass on a signed push; leave out `--signed`")]
    Signed,
    #[error("the request is not a git push")]
    Other,
}

impl Commands {
    /// Returns them, and how many bytes they take. The pack follows.
    pub fn parse(push: &[u8]) -> Result<(Self, usize), Malformed> {
        let mut parsed = Self::default();
        let mut rest = push;
        loop {
            let digits = rest.get(..LENGTH_BYTES).ok_or(Malformed::Unfinished)?;
            if digits == END {
                return Ok((parsed, push.len() - rest.len() + END.len()));
            }
            let mut length = [0; 2];
            hex::decode_to_slice(digits, &mut length).map_err(|_| Malformed::Other)?;
            let length = usize::from(u16::from_be_bytes(length));
            let (packet, after) = rest.split_at_checked(length).ok_or(Malformed::Unfinished)?;
            let line = packet
                .get(LENGTH_BYTES..)
                .and_then(|bytes| str::from_utf8(bytes).ok());
            parsed.add(line.ok_or(Malformed::Other)?)?;
            rest = after;
        }
    }

    pub fn updates(&self) -> Vec<Update> {
        let update = |command: &Command| Update {
            name: command.name.clone(),
            is_deletion: command.new.bytes().all(|digit| digit == b'0'),
        };
        self.commands.iter().map(update).collect()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for commit in &self.shallow {
            bytes.extend(packet(format!("shallow {commit}\n").as_bytes()));
        }
        for (position, Command { old, new, name }) in self.commands.iter().enumerate() {
            let line = match position {
                0 => format!("{old} {new} {name}\0{}", self.capabilities),
                _ => format!("{old} {new} {name}"),
            };
            bytes.extend(packet(line.as_bytes()));
        }
        [&bytes, END].concat()
    }

    /// The answer that has git print the reason beside each ref. `None` if the client has asked for no report.
    pub fn refusal(&self, reason: &str) -> Option<Vec<u8>> {
        if !self.has("report-status") && !self.has("report-status-v2") {
            return None;
        }
        let mut report = packet(b"unpack ok\n");
        for command in &self.commands {
            let line = format!("ng {} {}", command.name, reason.replace(char::is_control, " "));
            report.extend(packet(&line.as_bytes()[..line.floor_char_boundary(LONGEST_TEXT)]));
        }
        report.extend(END);
        if !self.has("side-band-64k") {
            return Some(report);
        }
        let mut banded = Vec::new();
        for part in report.chunks(LONGEST_TEXT) {
            banded.extend(packet(&[&[REPORT_BAND], part].concat()));
        }
        Some([&banded, END].concat())
    }

    fn has(&self, capability: &str) -> bool {
        self.capabilities.split(' ').any(|named| named == capability)
    }

    fn add(&mut self, line: &str) -> Result<(), Malformed> {
        let line = line.strip_suffix('\n').unwrap_or(line);
        let (line, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        if line.len() + capabilities.len() > LONGEST_TEXT
            || capabilities.contains(|c: char| c.is_ascii_control())
        {
            return Err(Malformed::Other);
        }
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["push-cert"] => return Err(Malformed::Signed),
            ["shallow", commit] if is_object_id(commit) => self.shallow.push(commit.to_owned()),
            [old, new, name] if is_object_id(old) && is_object_id(new) && is_ref_name(name) => {
                if self.commands.is_empty() {
                    capabilities.clone_into(&mut self.capabilities);
                }
                self.commands.push(Command {
                    old: old.to_owned(),
                    new: new.to_owned(),
                    name: name.to_owned(),
                });
            }
            _ => return Err(Malformed::Other),
        }
        Ok(())
    }
}

fn packet(bytes: &[u8]) -> Vec<u8> {
    [format!("{:04x}", bytes.len() + LENGTH_BYTES).as_bytes(), bytes].concat()
}

/// Braid's worktrees use SHA-1, as GitHub does.
fn is_object_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_ref_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_ascii_control())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A list of these lines, in which `A` stands for a commit and `Z` for none.
    fn list(lines: &[&str]) -> Vec<u8> {
        let spelled = lines
            .iter()
            .map(|line| line.replace('A', &"a".repeat(40)).replace('Z', &"0".repeat(40)));
        spelled
            .flat_map(|line| packet(line.as_bytes()))
            .chain(*b"0000")
            .collect()
    }

    #[test]
    fn the_commands_are_read_up_to_the_pack() {
        let start = list(&[
            "shallow A\n",
            "Z A refs/heads/größe\0 report-status",
            "A Z refs/tags/v1",
        ]);
        let (commands, length) = Commands::parse(&[&start[..], b"PACK0000"].concat()).unwrap();
        let updates: Vec<_> = commands
            .updates()
            .into_iter()
            .map(|it| (it.name, it.is_deletion))
            .collect();
        assert_eq!(
            updates,
            [("refs/heads/größe".into(), false), ("refs/tags/v1".into(), true)]
        );
        assert_eq!((length, commands.to_bytes()), (start.len(), start));
    }

    #[test]
    fn anything_else_is_refused() {
        for (push, why) in [
            (b"".to_vec(), Malformed::Unfinished),
            (b"00ffshort".to_vec(), Malformed::Unfinished),
            (b"0001".to_vec(), Malformed::Other),
            (b"+004".to_vec(), Malformed::Other),
            (list(&["push-cert\0 report-status"]), Malformed::Signed),
            (list(&["A A"]), Malformed::Other),
            (list(&["A A "]), Malformed::Other),
            (list(&["A 0 refs/heads/a"]), Malformed::Other),
            (list(&["A A refs/heads/a refs/heads/b"]), Malformed::Other),
            (list(&["A A refs/heads/a\nA A refs/heads/b"]), Malformed::Other),
            (
                list(&["A A refs/heads/a\0 atomic\nA A refs/heads/b"]),
                Malformed::Other,
            ),
        ] {
            assert_eq!(Commands::parse(&push), Err(why), "{}", push.escape_ascii());
        }
    }

    #[test]
    fn a_refusal_takes_the_form_that_the_client_asked_for() {
        let refusal = |capabilities: &str| {
            let (commands, _) = Commands::parse(&list(&[&format!("A A refs/x\0{capabilities}")])).unwrap();
            commands
                .refusal("not\nnow")
                .map(|bytes| String::from_utf8(bytes).unwrap())
        };
        let report = "000eunpack ok\n0015ng refs/x not now0000";
        assert_eq!(refusal("report-status").unwrap(), report);
        assert_eq!(
            refusal("report-status-v2 side-band-64k").unwrap(),
            format!("002c\x01{report}0000")
        );
        assert_eq!(refusal("quiet"), None);
    }

    proptest! {
        #[test]
        fn what_is_passed_on_means_what_was_judged(
            lines in prop::collection::vec("(shallow A|[AZ] [AZ] refs/[a/]{0,3})[ \\x00\\na]{0,3}", 0..4),
        ) {
            let push = list(&lines.iter().map(String::as_str).collect::<Vec<_>>());
            if let Ok((commands, _)) = Commands::parse(&push) {
                let passed_on = commands.to_bytes();
                prop_assert_eq!(Commands::parse(&passed_on), Ok((commands, passed_on.len())));
            }
        }
    }
}
