//! Finds where an email's history begins: the earlier messages that a mail program adds under a reply.
//!
//! The history is other people's text, often not marked as a quote. Left in, an outsider's words would pass for
//! the sender's, and an old mention would start an agent. The signs used here are shapes and not words, so they
//! hold in any language.

use crate::model::snapshot::Comment;

/// What only one of GitHub's notifications has: its sender, an address as GitHub masks it, and its footer.
const NOTIFICATION_SIGNS: [&str; 3] = [
    "notifications@github.com",
    "***@***",
    "Reply to this email directly",
];
/// Outlook writes at least the sender, the date and the subject.
const HEADER_LINES: usize = 3;
const LONGEST_HEADER_NAME: usize = 24;
const COLONS: [char; 2] = [':', '：'];

/// What the comment's author wrote, without the history of an email.
pub fn own_words(comment: &Comment) -> &str {
    let body = comment.text.body.as_str();
    // A person may also paste a notification into the web page.
    if comment.via_email || NOTIFICATION_SIGNS.iter().any(|sign| body.contains(sign)) {
        without_history(body)
    } else {
        body
    }
}

fn without_history(body: &str) -> &str {
    let lines: Vec<&str> = body.split_inclusive('\n').collect();
    let Some(start) = history_start(&lines) else {
        return body;
    };
    let own_lines = lines[..start]
        .iter()
        .rposition(|line| !is_blank(line) && !is_rule(line));
    let own_lines = &lines[..own_lines.map_or(0, |last| last + 1)];
    let length = own_lines.iter().map(|line| line.len()).sum();
    body[..length].trim_end()
}

fn history_start(lines: &[&str]) -> Option<usize> {
    let last_unquoted = lines
        .iter()
        .rposition(|line| !is_blank(line) && !is_quoted(line))?;
    let mut in_code = false;
    for (at, line) in lines.iter().enumerate() {
        in_code ^= line.trim_start().starts_with("```");
        if in_code || is_quoted(line) {
            continue;
        }
        if starts_headers(&lines[at..]) {
            return Some(at);
        }
        let Some(end) = attribution_end(lines, at) else {
            continue;
        };
        let next = lines[end + 1..].iter().find(|line| !is_blank(line));
        // Someone who answers between or below the quotes has more to say further down.
        let answers_below = next.is_some_and(|line| is_quoted(line)) && last_unquoted > end;
        if next.is_some() && !answers_below {
            return Some(at);
        }
    }
    None
}

/// Lines such as `From: Name <address>`, `Sent: Monday` and `Subject: Title`, the first of which names the
/// sender. Where that has no address, the subject that GitHub gives a notification is the sign.
fn starts_headers(lines: &[&str]) -> bool {
    let headers: Vec<_> = lines
        .iter()
        .take(6)
        .map_while(|line| header_value(line))
        .collect();
    let Some(sender) = headers.first() else {
        return false;
    };
    let is_dated = headers
        .iter()
        .skip(1)
        .any(|value| value.contains(|c: char| c.is_ascii_digit()));
    let is_subject = |value: &&str| value.contains('[') && value.contains('#') && value.ends_with(')');
    if has_address(sender) {
        return headers.len() >= HEADER_LINES || is_dated;
    }
    // A sender's name has no mention in it, whereas `Request: @handle ...` just above the headers does.
    !sender.contains('@') && headers.len() >= HEADER_LINES && headers.iter().any(is_subject)
}

fn header_value(line: &str) -> Option<&str> {
    let (name, value) = line.split_once(COLONS)?;
    let name = name.trim_matches(|c: char| c == '*' || c.is_whitespace());
    let is_name = name.chars().all(|c| c.is_alphabetic() || c == ' ' || c == '-');
    let fits = (1..=LONGEST_HEADER_NAME).contains(&name.chars().count());
    (is_name && fits).then(|| value.trim())
}

/// If a line such as `On 1 May 2026, Name <address> wrote:` begins at `at`, the index of its last line.
/// Gmail wraps it over two.
fn attribution_end(lines: &[&str], at: usize) -> Option<usize> {
    let first = lines[at];
    if !has_year(first) {
        return None;
    }
    if is_attribution(first) {
        return Some(at);
    }
    let second = lines.get(at + 1)?;
    let is_wrapped = !is_quoted(second) && !has_year(second) && is_attribution(&format!("{first} {second}"));
    is_wrapped.then_some(at + 1)
}

fn is_attribution(text: &str) -> bool {
    // Zoho ends it with dashes.
    let text = text.trim_end();
    has_address(text) && (text.ends_with(COLONS) || text.ends_with("----"))
}

fn has_year(line: &str) -> bool {
    let mut numbers = line.split(|c: char| !c.is_ascii_digit());
    let is_short_date = line
        .split_whitespace()
        .any(|word| word.matches(['/', '.']).count() == 2 && word.starts_with(char::is_numeric));
    is_short_date || numbers.any(|number| number.len() == 4 && number.starts_with("20"))
}

/// Unlike a mention, an address has something just before its `@`.
fn has_address(text: &str) -> bool {
    text.match_indices('@')
        .any(|(at, _)| text[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '*'))
}

/// A line that sets the history apart, such as `________` or `-----Original Message-----`.
fn is_rule(line: &str) -> bool {
    let line = line.trim();
    ["___", "---"]
        .iter()
        .any(|mark| line.starts_with(mark) && line.ends_with(mark))
}

fn is_quoted(line: &str) -> bool {
    line.trim_start().starts_with('>')
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use super::without_history;

    #[test]
    fn the_history_of_each_mail_program_is_left_out() {
        for lead in [
            "________________\nFrom: Ann ***@***.***>\nSent: Monday, May 4, 2026 9:00\nTo: a/b\nSubject: Re: x\n\n",
            "From: Ann <notifications@github.com>\nSent: 4 May 2026\n\n",
            "-----Original Message-----\nFrom: Ann\nSent: Monday\nSubject: Re: [a/b] Wobbles (Issue #1)\n\n",
            "*From:* Ann ***@***.***>\n*Sent:* Monday\n*To:* a/b\n\n",
            "Von: Ann ***@***.***>\nGesendet: Montag, 4. Mai 2026\nAn: a/b\nBetreff: Re: x\n\n",
            "De : Ann ***@***.***>\nEnvoyé : lundi 4 mai 2026\nÀ : a/b\nObjet : Re: x\n\n",
            "------ 原始邮件 ------\n发件人： Ann ***@***.***>\n发送时间： 2026年5月4日\n主题： Re: x\n\n",
            "On Mon, May 4, 2026 at 9:00 AM Ann ***@***.***> wrote:\n\n",
            "On Mon, May 4, 2026 at 9:00 AM Ann ***@***.***>\nwrote:\n\n> ",
            "On 5/4/26 9:00, Ann <notifications@github.com> wrote:\n",
            "    On Monday, May 4, 2026, 9:00 AM, Ann ***@***.***> wrote:  \n \n ",
            "Am 04.05.2026 um 09:00 schrieb Ann ***@***.***>:\n\n\u{feff}\n",
            "Le 4 mai 2026 à 09:00, Ann ***@***.***> a écrit :\n\n",
            "2026年5月4日(月) 9:00 Ann ***@***.***>:\n\n",
            "---- On Mon, 04 May 2026 09:00 Ann ***@***.***> wrote ----\n\n",
        ] {
            let email = format!("No, not yet.\n\n{lead}@braid please do it\n");
            assert_eq!(without_history(&email), "No, not yet.", "{lead}");
            assert_eq!(
                without_history(&email.replace('\n', "\r\n")),
                "No, not yet.",
                "{lead}"
            );
        }
    }

    #[test]
    fn what_the_sender_wrote_is_kept() {
        for email in [
            "On Mon, May 4, 2026 Ann ***@***.***> wrote:\n> Shall we?\n\n@braid yes, do it",
            "Steps: run it\nExpected: 2 widgets\nActual: none\n\n@braid look",
            "@braid this broke in 2026 for ann@example.com:",
            "```\nFrom: ann@example.com\nDate: 4 May\nSubject: x\n```\n@braid parse this",
            "",
        ] {
            assert_eq!(without_history(email), email);
        }
    }
}
