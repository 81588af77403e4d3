//! Results go to stdout and progress to stderr. Styles are dropped unless the stream is a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;

/// A long table stops at this many rows.
pub const ROWS: usize = 30;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// The `--json` flag of every query.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// Nobody reads stdout any more. It ends the command quietly.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct Closed;

impl Format {
    /// Prints `value` as JSON, or else what `human` makes of it.
    pub fn print<T: Serialize, D: Display>(self, value: &T, human: impl FnOnce(&T) -> D) -> Result<()> {
        if self.json {
            json(value)
        } else {
            line(human(value))
        }
    }
}

pub fn line(text: impl Display) -> Result<()> {
    write(anstream::stdout().lock(), format!("{text}\n").as_bytes())
}

/// Prints someone else's text exactly, except that on a terminal it cannot send control sequences.
pub fn text(text: &str) -> Result<()> {
    if std::io::stdout().is_terminal() {
        return raw(text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}"));
    }
    raw(text)
}

/// A note that the operator should not overlook.
pub fn warn(text: impl Display) {
    note(format_args!("{WARNING}note{WARNING:#}  {text}"));
}

/// Prints exactly these bytes.
pub fn raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    write(std::io::stdout().lock(), bytes.as_ref())
}

pub fn json(value: &impl Serialize) -> Result<()> {
    raw(serde_json::to_string_pretty(value)? + "\n")
}

/// Prints a line of progress.
pub fn note(text: impl Display) {
    // If stderr is closed, there is nowhere left to say so.
    writeln!(anstream::stderr().lock(), "{text}").ok();
}

/// Aligned columns under a bold heading. Cells are plain text.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(heading);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    let text = table.trim_fmt();
    let (heading, rows) = text.split_at(text.find('\n').unwrap_or(text.len()));
    format!("{STRONG}{heading}{STRONG:#}{rows}")
}

/// Someone else's text as one line that cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn write(mut stream: impl Write, bytes: &[u8]) -> Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write the output"),
    }
}

/// The first rows of `total`, and how many are left out. `None` if there are none.
pub fn part_of_table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    total: usize,
) -> Option<String> {
    let more = match total {
        0 => return None,
        1..=ROWS => String::new(),
        count => format!("\n{FAINT}and {} more, which --json lists{FAINT:#}", count - ROWS),
    };
    Some(format!("\n{}{more}", table(heading, rows.take(ROWS))))
}
