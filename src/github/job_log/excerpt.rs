//! Makes a job's log readable, and chooses the lines that explain its failure. Pure.

use std::collections::BTreeSet;

const BUDGET_BYTES: usize = 16 << 10;
/// A longer line, such as a minified file, is cut.
const MAX_LINE_BYTES: usize = 1000;
/// What saying that lines were left out takes.
const GAP_BYTES: usize = 32;
const LINES_BEFORE: usize = 2;
const LINES_AFTER: usize = 12;

/// The runner's marks.
const ERROR: &str = "##[error]";
const STEP: &str = "##[group]Run ";
const CLEAN_UP: [&str; 2] = ["Post job cleanup.", "Cleaning up orphan processes"];

/// How compilers and test runners announce a failure. The runner often marks only the step's exit code, far below.
const SIGNS: [&str; 13] = [
    ERROR,
    "error:",
    "error[",
    "Error:",
    "ERROR",
    "FAIL",
    "panicked at",
    "panic:",
    "Traceback",
    "Exception",
    "not ok ",
    "fatal:",
    ": error",
];

/// The log without timestamps, colour, or what a progress bar has overwritten.
pub fn plain(log: &str) -> String {
    let mut plain = String::with_capacity(log.len());
    for line in log.lines() {
        let line = without_timestamp(line.trim_start_matches('\u{feff}'));
        let last_drawn = line
            .trim_end_matches('\r')
            .rsplit('\r')
            .next()
            .unwrap_or_default();
        if last_drawn != "##[endgroup]" {
            plain.extend(anstream::adapter::strip_str(last_drawn));
            plain.push('\n');
        }
    }
    plain
}

/// From a plain log: the end of the steps that failed, and the lines around the errors that came before it.
pub fn around_errors(log: &str) -> String {
    let all: Vec<_> = log
        .lines()
        .map(|line| &line[..line.floor_char_boundary(MAX_LINE_BYTES)])
        .collect();
    let lines = failed_steps(&all);
    let mut chosen = Choice {
        lines,
        indices: BTreeSet::new(),
        bytes: 0,
    };
    let from_the_end = (0..lines.len()).rev();
    chosen.take(from_the_end.clone(), BUDGET_BYTES / 3);
    for (index, line) in lines.iter().enumerate() {
        if SIGNS.iter().any(|sign| line.contains(sign)) {
            let end = lines.len().min(index + 1 + LINES_AFTER);
            chosen.take(index.saturating_sub(LINES_BEFORE)..end, BUDGET_BYTES);
        }
    }
    chosen.take(from_the_end, BUDGET_BYTES);
    chosen.text()
}

fn without_timestamp(line: &str) -> &str {
    let (first_word, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_timestamp = first_word.ends_with('Z') && first_word.parse::<jiff::Timestamp>().is_ok();
    if is_timestamp { rest } else { line }
}

/// From the start of the step with the first error to the last error, leaving out the clean-up unless only it failed.
fn failed_steps<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let is_error = |line: &&str| line.starts_with(ERROR);
    let first_error = lines.iter().position(is_error);
    let after_error = first_error.unwrap_or(0);
    let clean_up = lines[after_error..]
        .iter()
        .position(|line| CLEAN_UP.contains(line));
    let lines = &lines[..clean_up.map_or(lines.len(), |offset| after_error + offset)];
    let (Some(first), Some(last)) = (first_error, lines.iter().rposition(is_error)) else {
        return lines;
    };
    let step = lines[..first].iter().rposition(|line| line.starts_with(STEP));
    &lines[step.unwrap_or(0)..=last]
}

struct Choice<'a> {
    lines: &'a [&'a str],
    indices: BTreeSet<usize>,
    bytes: usize,
}

impl Choice<'_> {
    /// Adds these lines, which are neighbours, until the total would pass `budget`.
    fn take(&mut self, indices: impl Iterator<Item = usize>, budget: usize) {
        let mut gap = GAP_BYTES;
        for index in indices {
            if self.indices.contains(&index) {
                continue;
            }
            let bytes = self.bytes + std::mem::take(&mut gap) + self.lines[index].len() + 1;
            if bytes > budget {
                return;
            }
            self.bytes = bytes;
            self.indices.insert(index);
        }
    }

    fn text(&self) -> String {
        let mut text = String::new();
        let mut next = 0;
        for &index in &self.indices {
            if index > next {
                text += &format!("[{} lines left out]\n", index - next);
            }
            text.extend([self.lines[index].trim_start_matches("##[group]"), "\n"]);
            next = index + 1;
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_log_has_no_timestamps_colour_or_overwritten_text() {
        let log = "\u{feff}2026-01-02T03:04:05.6789012Z \u{1b}[31mred\u{1b}[0m\r\n\
                   2026-01-02T03:04:05.6789012Z ##[endgroup]\n\
                   2026-01-02T03:04:05.6789012Z 10%\r100%\n\
                   A to Z\n";
        assert_eq!(plain(log), "red\n100%\nA to Z\n");
    }

    #[test]
    fn the_excerpt_is_the_step_that_failed() {
        for (log, excerpt) in [
            (
                "##[group]Run checkout\nfine\n##[group]Run make\nboom\n##[error]exit 2\nPost job cleanup.\n##[error]also\n",
                "Run make\nboom\n##[error]exit 2\n",
            ),
            ("working\nPost job cleanup.\ngit config\n", "working\n"),
            (
                "Post job cleanup.\n##[error]no space\n",
                "Post job cleanup.\n##[error]no space\n",
            ),
            ("", ""),
        ] {
            assert_eq!(around_errors(log), excerpt);
        }
    }

    #[test]
    fn an_early_error_and_the_end_both_fit_however_much_lies_between() {
        let noise = format!("{}{}\n", "test ok\n".repeat(9000), "é".repeat(9000));
        for errors in [1, 5000] {
            let later = "error: another\n".repeat(errors - 1);
            let log = format!(
                "{noise}error[E0308]: mismatch\n --> a.rs\n{later}{noise}1 failed\n##[error]exit 1\n"
            );
            let excerpt = around_errors(&log);
            assert!(
                excerpt.contains("error[E0308]: mismatch\n --> a.rs\n"),
                "{excerpt}"
            );
            assert!(excerpt.ends_with("1 failed\n##[error]exit 1\n") && excerpt.contains("lines left out]"));
            assert!(excerpt.len() <= BUDGET_BYTES);
        }
    }
}
