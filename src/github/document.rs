//! Puts a GraphQL request together from the definitions in `graphql/`. Pure.
//!
//! One field that the host does not know fails a whole query, even under `@skip`, so an optional part has
//! to be left out of the text.

use crate::model::snapshot::Field;

const SOURCES: [&str; 2] = [
    include_str!("graphql/reads.graphql"),
    include_str!("graphql/writes.graphql"),
];

/// A fragment that a host or a credential may be unable to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Optional {
    pub(crate) fragment: &'static str,
    /// The keys that it adds to an answer, and the metadata that each holds.
    pub(super) keys: &'static [(&'static str, Option<Field>)],
}

pub(super) const OPTIONALS: [Optional; 13] = [
    Optional {
        fragment: "OptionalType",
        keys: &[("issueType", Some(Field::Type))],
    },
    Optional {
        fragment: "OptionalHierarchy",
        keys: &[
            ("parent", Some(Field::Parent)),
            ("subIssues", Some(Field::SubIssue)),
        ],
    },
    Optional {
        fragment: "OptionalDependencies",
        keys: &[
            ("blockedBy", Some(Field::BlockedBy)),
            ("blocking", Some(Field::Blocking)),
        ],
    },
    Optional {
        fragment: "OptionalDuplicate",
        keys: &[("duplicateOf", Some(Field::DuplicateOf))],
    },
    Optional {
        fragment: "OptionalBranches",
        keys: &[("linkedBranches", Some(Field::Branch))],
    },
    Optional {
        fragment: "OptionalLinkedPulls",
        keys: &[("linkedPulls", Some(Field::LinkedPr))],
    },
    Optional {
        fragment: "OptionalIssueProjects",
        keys: &[("issueProjects", Some(Field::Project))],
    },
    Optional {
        fragment: "OptionalPullProjects",
        keys: &[("pullProjects", Some(Field::Project))],
    },
    Optional {
        fragment: "OptionalMultiSelect",
        keys: &[],
    },
    Optional {
        fragment: "OptionalRelationActs",
        keys: &[("relationActs", None)],
    },
    Optional {
        fragment: "OptionalReviewers",
        keys: &[("reviewRequests", Some(Field::Reviewer)), ("reviewerActs", None)],
    },
    Optional {
        fragment: "OptionalChecks",
        keys: &[("rollup", None)],
    },
    Optional {
        fragment: "OptionalWorkflowRun",
        keys: &[("checkSuite", None)],
    },
];

/// One operation and the fragments that it reaches.
pub(super) struct Document {
    definitions: Vec<Definition>,
    without: Vec<Optional>,
}

#[derive(Clone, Copy)]
struct Definition {
    name: &'static str,
    text: &'static str,
}

impl Optional {
    pub(super) fn with_key(key: &str) -> Option<Self> {
        OPTIONALS
            .into_iter()
            .find(|optional| optional.keys.iter().any(|(own, _)| *own == key))
    }

    /// Whether it is selected on Issues rather than on pull requests.
    pub(super) fn is_for_issues(self) -> bool {
        !matches!(
            self.fragment,
            "OptionalPullProjects" | "OptionalReviewers" | "OptionalChecks" | "OptionalWorkflowRun"
        )
    }
}

impl Document {
    pub fn new(operation: &str, without: &[Optional]) -> Self {
        let all: Vec<_> = definitions().collect();
        let find = |name: &str| all.iter().find(|definition| definition.name == name).copied();
        let mut reached: Vec<_> = find(operation).into_iter().collect();
        let mut next = 0;
        while let Some(definition) = reached.get(next).copied() {
            for name in definition.text.split("...").skip(1).map(leading_name) {
                let left_out = without.iter().any(|optional| optional.fragment == name);
                if !left_out && !reached.iter().any(|known| known.name == name) {
                    reached.extend(find(name));
                }
            }
            next += 1;
        }
        Self {
            definitions: reached,
            without: without.to_vec(),
        }
    }

    /// Fragments come first, so that their line numbers hold when a caller adds to the operation.
    pub fn text(&self) -> String {
        let text = self
            .definitions
            .iter()
            .rev()
            .map(|definition| definition.text)
            .collect::<Vec<_>>()
            .join("\n");
        self.without.iter().fold(text, |text, optional| {
            text.replace(&format!("...{}\n", optional.fragment), "\n")
        })
    }

    /// The optional fragments that this document holds.
    pub fn optionals(&self) -> impl Iterator<Item = Optional> {
        OPTIONALS
            .into_iter()
            .filter(|optional| self.holds(optional.fragment))
    }

    /// The optional fragments that brought in the given line of the text, counted from 1. There are none if
    /// the operation needs that line anyway.
    pub fn blame(&self, line: usize) -> Vec<Optional> {
        let mut owners = self
            .definitions
            .iter()
            .rev()
            .flat_map(|owner| owner.text.lines().map(|_| owner.name));
        let (Some(owner), Some(operation)) = (owners.nth(line.saturating_sub(1)), self.definitions.first())
        else {
            return Vec::new();
        };
        if Self::new(operation.name, &OPTIONALS).holds(owner) {
            return Vec::new();
        }
        // One that is within another goes alone.
        self.optionals()
            .filter(|optional| Self::new(optional.fragment, &OPTIONALS).holds(owner))
            .collect()
    }

    fn holds(&self, name: &str) -> bool {
        self.definitions.iter().any(|definition| definition.name == name)
    }
}

pub(super) fn definition_names() -> impl Iterator<Item = &'static str> {
    definitions().map(|definition| definition.name)
}

fn definitions() -> impl Iterator<Item = Definition> {
    SOURCES
        .into_iter()
        .flat_map(|source| source.split("\n\n"))
        .filter_map(|text| {
            let (_keyword, rest) = text
                .lines()
                .find(|line| !line.starts_with('#'))?
                .split_once(' ')?;
            Some(Definition {
                name: leading_name(rest),
                text: text.trim(),
            })
        })
}

fn leading_name(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .next()
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_is_left_out_takes_its_own_fragments_along() {
        let whole = Document::new("Item", &[]);
        assert_eq!(
            whole
                .optionals()
                .chain(Document::new("Checks", &[]).optionals())
                .count(),
            OPTIONALS.len()
        );
        assert!(whole.text().contains("fragment FieldValuePage"));
        let bare = Document::new("Item", &OPTIONALS).text();
        assert!(
            !bare.contains("Optional") && !bare.contains("Project") && bare.contains("fragment CommentPage")
        );
    }

    #[test]
    fn a_line_is_blamed_only_on_parts_that_can_be_left_out() {
        let document = Document::new("Item", &[]);
        let blamed = |needle| -> Vec<_> {
            let line = document
                .text()
                .lines()
                .position(|line| line.contains(needle))
                .unwrap()
                + 1;
            document
                .blame(line)
                .iter()
                .map(|optional| optional.fragment)
                .collect()
        };
        assert_eq!(
            blamed("project { title }"),
            ["OptionalIssueProjects", "OptionalPullProjects"]
        );
        assert_eq!(blamed("options: value"), ["OptionalMultiSelect"]);
        assert_eq!(blamed("duplicateOf"), ["OptionalDuplicate"]);
        assert!(blamed("fragment IssueReference").is_empty());
    }
}
