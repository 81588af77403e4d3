//! How the tour reads in the terminal.

use std::io::IsTerminal;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, ensure};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::cli::output::{self, BAD, FAINT, GOOD, STRONG, printable};

const PERSON: Style = AnsiColor::Cyan.on_default();
const AGENT: Style = AnsiColor::Magenta.on_default();
const MARGIN: usize = 12;
/// With the margins, a line fits in 80 columns.
const TEXT_WIDTH: usize = 64;
const CLAIM_WIDTH: usize = 74;
/// Left to itself the story is over faster than anyone can follow.
const BEAT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Voice {
    Maintainer,
    Agent,
    #[strum(to_string = "GitHub")]
    GitHub,
    #[strum(to_string = "the tour")]
    Tour,
}

#[derive(Default)]
pub struct Narrator {
    chapters: u32,
    pub held: u32,
}

impl Narrator {
    pub async fn chapter(&mut self, title: &str) -> Result<()> {
        self.chapters += 1;
        print(format!("\n{STRONG}{}. {title}{STRONG:#}", self.chapters)).await
    }

    /// Shows a comment, given in Markdown.
    pub async fn says(&self, voice: Voice, body: &str) -> Result<()> {
        print(spoken(voice, Style::new(), &plain(body))).await
    }

    pub async fn does(&self, voice: Voice, deed: &str) -> Result<()> {
        print(spoken(voice, FAINT, deed)).await
    }

    /// A claim that does not hold ends the tour.
    pub async fn check(&mut self, holds: bool, claim: &str) -> Result<()> {
        let (style, mark) = if holds { (GOOD, '✓') } else { (BAD, '✗') };
        let lines = wrap(claim, CLAIM_WIDTH).join("\n     ");
        print(format!("   {style}{mark}{style:#} {lines}")).await?;
        ensure!(holds, "this did not hold: {claim}");
        self.held += 1;
        Ok(())
    }
}

async fn print(text: String) -> Result<()> {
    output::line(text)?;
    if std::io::stdout().is_terminal() {
        tokio::time::sleep(BEAT).await;
    }
    Ok(())
}

fn spoken(voice: Voice, style: Style, text: &str) -> String {
    let colour = match voice {
        Voice::Maintainer => PERSON,
        Voice::Agent => AGENT,
        Voice::GitHub | Voice::Tour => STRONG,
    };
    let lines: Vec<_> = text
        .lines()
        .flat_map(|paragraph| wrap(paragraph, TEXT_WIDTH))
        .map(|line| format!("{style}{line}{style:#}"))
        .collect();
    format!(
        "   {colour}{:MARGIN$}{colour:#}{}",
        voice.to_string(),
        lines.join(&format!("\n   {:MARGIN$}", ""))
    )
}

fn wrap(paragraph: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(paragraph).split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    lines
}

fn plain(markdown: &str) -> String {
    let pieces = Parser::new(markdown).map(|event| match event {
        Event::Text(text) | Event::Code(text) => text,
        Event::Start(Tag::Item) => "· ".into(),
        Event::SoftBreak | Event::End(TagEnd::Paragraph | TagEnd::Item) => "\n".into(),
        _ => "".into(),
    });
    pieces.map(|piece| piece.into_string()).collect()
}
