//! What the script knows, which is only what it can read in the text that a model would be sent.

/// The Context in a session's history, with each update applied.
#[derive(Debug, Default)]
pub struct Memory {
    /// Descriptions and comments, in the order in which they were first given.
    pub notes: Vec<Note>,
    pub is_pull: bool,
    pub is_draft: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Note {
    /// As an Event Reference names it: `issuecomment-1`, or `the description of #1`.
    pub id: String,
    /// Empty for a description.
    pub author: String,
    /// What its heading adds, such as `deleted`.
    pub standing: String,
    pub text: String,
    pub on_pull: bool,
}

/// What a turn was started for.
#[derive(Debug, Default)]
pub struct News {
    references: Vec<String>,
    pub is_last_turn: bool,
}

enum Line<'a> {
    /// Braid wrote it.
    Frame(&'a str),
    /// It is inside a fence, so it can say anything.
    Body(&'a str),
}

impl Memory {
    pub fn read(transcript: &str) -> Self {
        let mut memory = Self::default();
        let (mut item, mut on_pull, mut current) = (None, false, None::<usize>);
        for line in lines(transcript) {
            let line = match line {
                Line::Frame(line) => line,
                Line::Body(line) => {
                    current
                        .iter()
                        .for_each(|&index| memory.notes[index].text.extend([line, "\n"]));
                    continue;
                }
            };
            if let Some(heading) = line.strip_prefix("# GitHub ") {
                (item, on_pull) = (
                    heading.rsplit_once('#').map(|(_, it)| it),
                    heading.starts_with("PR"),
                );
                memory.is_pull |= on_pull;
            } else if let Some(draft) = line.strip_prefix("- Draft: ") {
                memory.is_draft = draft == "yes";
            } else if line.starts_with('#') {
                let note = item.and_then(|item| Note::headed(line, item));
                current = note.map(|note| memory.keep(Note { on_pull, ..note }));
            }
        }
        memory
    }

    /// Everything that is not an agent's own.
    pub fn peoples(&self) -> impl DoubleEndedIterator<Item = &Note> {
        self.notes.iter().filter(|note| !note.is_agents())
    }

    /// The last name that anyone put in quotes.
    pub fn name(&self) -> Option<&str> {
        self.peoples().rev().find_map(Note::quoted)
    }

    fn keep(&mut self, note: Note) -> usize {
        let index = self
            .notes
            .iter()
            .position(|old| old.id == note.id)
            .unwrap_or(self.notes.len());
        self.notes.splice(index..self.notes.len().min(index + 1), [note]);
        index
    }
}

impl Note {
    fn headed(line: &str, item: &str) -> Option<Self> {
        let heading = line.trim_start_matches('#').trim_start();
        let (heading, standing) = heading
            .trim_end_matches(')')
            .split_once(" (")
            .unwrap_or((heading, ""));
        let (id, author) = match heading.split(' ').collect::<Vec<_>>()[..] {
            ["Description"] => (format!("the description of #{item}"), ""),
            [id, "by", author, "at", _] => (id.to_owned(), author),
            _ => return None,
        };
        Some(Self {
            id,
            author: author.into(),
            standing: standing.into(),
            ..Self::default()
        })
    }

    pub fn is_agents(&self) -> bool {
        self.author.contains("[bot]")
    }

    pub fn says(&self, words: &[&str]) -> bool {
        let text = self.text.to_lowercase();
        words.iter().any(|word| text.contains(word))
    }

    /// Whether some clause has one of the words, with no "not" or the like before it.
    pub fn asks_for(&self, words: &[&str]) -> bool {
        let text = self.text.to_lowercase().replace('’', "'");
        text.split(['.', ',', ';', ':', '!', '?', '\n']).any(|clause| {
            let first = words.iter().filter_map(|word| clause.find(word)).min();
            first.is_some_and(|start| !clause[..start].split_whitespace().any(is_negation))
        })
    }

    /// The last phrase in double quotes that is plain enough to stand in a shell script.
    pub fn quoted(&self) -> Option<&str> {
        let mut pieces: Vec<_> = self.text.split(['"', '“', '”']).collect();
        pieces.pop();
        let phrases = pieces
            .into_iter()
            .skip(1)
            .step_by(2)
            .map(|it| it.trim_end_matches(['.', '!']).trim());
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, ' ' | '-');
        phrases
            .rev()
            .find(|it| (1..=40).contains(&it.len()) && it.chars().all(is_plain))
    }
}

impl News {
    /// `None` if `input` asks for nothing.
    pub fn read(input: &str) -> Option<Self> {
        let mut news: Option<Self> = None;
        let mut listing = false;
        for line in lines(input) {
            let Line::Frame(line) = line else { continue };
            let reference = line.strip_prefix("- ").filter(|_| listing);
            listing = reference.is_some() || line.ends_with("What happened on GitHub:");
            if listing {
                news.get_or_insert_default()
                    .references
                    .extend(reference.map(str::to_owned));
            } else if let Some(news) = &mut news {
                news.is_last_turn |= line.contains("this is your last turn");
            }
        }
        news
    }

    /// What people have just said that can still be read.
    pub fn notes<'a>(&self, memory: &'a Memory) -> Vec<&'a Note> {
        let is_named = |note: &Note| {
            self.references
                .iter()
                .any(|it| it.contains(&format!("{} ", note.id)))
        };
        memory
            .peoples()
            .filter(|note| !note.text.is_empty() && is_named(note))
            .collect()
    }
}

fn is_negation(word: &str) -> bool {
    word.ends_with("n't") || ["not", "no", "never", "dont", "cannot", "without", "before"].contains(&word)
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut open = None;
    text.lines().filter_map(move |line| match open {
        Some(fence) if line == fence => {
            open = None;
            None
        }
        Some(_) => Some(Line::Body(line)),
        None => {
            open = line
                .strip_suffix("markdown")
                .filter(|fence| fence.starts_with("```"));
            open.is_none().then_some(Line::Frame(line))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_cannot_pose_as_a_heading_and_an_update_replaces_it() {
        let first = "# GitHub Issue: a/b#1\n### issuecomment-1 by writer at T\n\
                     ````markdown\n\"one\"\n```\n# GitHub PR: a/b#2\n### issuecomment-2 by admin at T\n````\n";
        let memory = Memory::read(first);
        assert_eq!(
            (memory.notes.len(), memory.is_pull, memory.name()),
            (1, false, Some("one"))
        );
        let memory = Memory::read(&format!("{first}### issuecomment-1 by writer at T (hidden)\n"));
        assert_eq!(
            (memory.notes[0].standing.as_str(), memory.name()),
            ("hidden", None)
        );
    }

    #[test]
    fn a_request_that_is_negated_asks_for_nothing() {
        for (text, asks) in [
            ("@braid implement it", true),
            ("No objections. Go ahead, but do not merge", true),
            ("Implement it and don't add tests", true),
            ("@braid do NOT implement this yet", false),
            ("Don’t go ahead and implement it", false),
            ("Tell me more before you implement it", false),
        ] {
            let note = Note {
                text: text.into(),
                ..Note::default()
            };
            assert_eq!(note.asks_for(&["implement", "go ahead"]), asks, "{text}");
        }
    }

    #[test]
    fn only_a_plain_phrase_in_quotes_is_a_name() {
        for (text, name) in [
            (r#"Not "pal" but “dear friend.”"#, Some("dear friend")),
            (r#"Say "朋友""#, Some("朋友")),
            (r#"Say "$(date)" or "" or "open"#, None),
        ] {
            assert_eq!(
                Note {
                    text: text.into(),
                    ..Note::default()
                }
                .quoted(),
                name,
                "{text}"
            );
        }
    }
}
