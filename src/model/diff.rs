//! What a pull request changes.

use serde::{Deserialize, Serialize};

use super::snapshot::Side;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    /// `None` for a new file.
    pub old_path: Option<String>,
    pub is_removed: bool,
    /// Its hunks. GitHub gives none for a binary file, a very large change or a mere rename.
    pub patch: Option<String>,
}

/// A line of a hunk, with the number that it has on each side that it is on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line<'a> {
    /// Counts the patch's hunks, from 0.
    pub hunk: usize,
    pub left: Option<u32>,
    pub right: Option<u32>,
    /// Without its sign.
    pub text: &'a str,
}

impl Line<'_> {
    pub fn number(&self, side: Side) -> Option<u32> {
        match side {
            Side::Left => self.left,
            Side::Right => self.right,
        }
    }
}

impl ChangedFile {
    /// As `git diff` would write it, less the modes and object ids.
    pub fn unified(&self) -> String {
        let new = format!("b/{}", self.path);
        let old = format!("a/{}", self.old_path.as_ref().unwrap_or(&self.path));
        let header = format!("diff --git {old} {new}\n");
        let old = if self.old_path.is_none() {
            "/dev/null"
        } else {
            &old
        };
        let new = if self.is_removed { "/dev/null" } else { &new };
        let renaming = match &self.old_path {
            None => "new file mode 100644\n".to_owned(),
            Some(_) if self.is_removed => "deleted file mode 100644\n".to_owned(),
            Some(from) if *from != self.path => format!("rename from {from}\nrename to {}\n", self.path),
            Some(_) => String::new(),
        };
        match &self.patch {
            Some(patch) => format!("{header}{renaming}--- {old}\n+++ {new}\n{patch}\n"),
            None => format!(
                "{header}{renaming}(no lines: the file is binary, empty or unchanged, or the change is too large)\n"
            ),
        }
    }
}

/// The lines of a patch's hunks, in order.
pub fn lines(patch: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut hunks = 0;
    let (mut left, mut right) = (0, 0);
    for line in patch.lines() {
        if let Some(starts) = hunk_starts(line) {
            (left, right) = starts;
            hunks += 1;
            continue;
        }
        let (is_left, is_right) = match line.get(..1) {
            _ if hunks == 0 => continue,
            Some("-") => (true, false),
            Some("+") => (false, true),
            // "\ No newline at end of file"
            Some("\\") => continue,
            _ => (true, true),
        };
        lines.push(Line {
            hunk: hunks - 1,
            left: is_left.then_some(left),
            right: is_right.then_some(right),
            text: line.get(1..).unwrap_or_default(),
        });
        left = left.saturating_add(is_left.into());
        right = right.saturating_add(is_right.into());
    }
    lines
}

/// The first line of each side, from `@@ -3,7 +3,9 @@`.
fn hunk_starts(line: &str) -> Option<(u32, u32)> {
    let (left, right) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    Some((start(left)?, start(right)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_has_its_number_on_the_sides_that_it_is_on() {
        let patch = "@@ -3,2 +3,2 @@ fn main\n same\r\n-old\n\\ No newline at end of file\n+@@ -1 +1 @@\n@@ -9 +10,0 @@\n-é";
        let numbered: Vec<_> = lines(patch)
            .iter()
            .map(|line| (line.hunk, line.left, line.right, line.text))
            .collect();
        assert_eq!(
            numbered,
            [
                (0, Some(3), Some(3), "same"),
                (0, Some(4), None, "old"),
                (0, None, Some(4), "@@ -1 +1 @@"),
                (1, Some(9), None, "é"),
            ]
        );
    }
}
