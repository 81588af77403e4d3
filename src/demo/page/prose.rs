//! People's Markdown as HTML that can run nothing and load nothing.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{CowStr, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};

use crate::context::visible::Cache;

pub(super) struct Prose {
    /// The stand-in's origin. Its links to items lead to this page instead.
    github: String,
    visible: Cache,
}

impl Prose {
    pub fn new(github: String) -> Self {
        Self {
            github,
            visible: Cache::new(4 << 20),
        }
    }

    /// HTML comments are hidden, other HTML shows as text, and an image becomes a link.
    ///
    /// The markdown crate is not used for this, because it panics or overflows its stack on some typos.
    pub fn render(&self, body: &str) -> Markup {
        let visible = self.visible.read(body, "braid");
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        let events = Parser::new_ext(&visible.text, options).map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::SoftBreak => Event::HardBreak,
            Event::Start(
                Tag::Link {
                    dest_url, title, id, ..
                }
                | Tag::Image {
                    dest_url, title, id, ..
                },
            ) => Event::Start(Tag::Link {
                link_type: LinkType::Inline,
                dest_url: self.target(dest_url),
                title,
                id,
            }),
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            other => other,
        });
        let mut depth = 0;
        let events = TextMergeStream::new(events).flat_map(|event| {
            match &event {
                Event::Start(Tag::Link { .. } | Tag::CodeBlock(_)) => depth += 1,
                Event::End(TagEnd::Link | TagEnd::CodeBlock) => depth -= 1,
                Event::Text(text) if depth == 0 && text.contains(&self.github) => return self.linked(text),
                _ => {}
            }
            vec![event]
        });
        let mut html = String::new();
        pulldown_cmark::html::push_html(&mut html, events);
        PreEscaped(html)
    }

    /// As on GitHub, the bare address of an item becomes a link that shows its number.
    fn linked(&self, text: &str) -> Vec<Event<'static>> {
        let plain = |text: &str| Event::Text(text.to_owned().into());
        let words = text.split_inclusive(char::is_whitespace).flat_map(|word| {
            let url = word.trim_end_matches(|c: char| !c.is_alphanumeric());
            let dest_url = self.target(url.into()).into_static();
            let Some(item) = dest_url.strip_prefix('/') else {
                return vec![plain(word)];
            };
            let label = item
                .split_once('#')
                .map_or(format!("#{item}"), |(it, _)| format!("#{it} (comment)"));
            let link = Tag::Link {
                link_type: LinkType::Inline,
                dest_url,
                title: "".into(),
                id: "".into(),
            };
            vec![
                Event::Start(link),
                plain(&label),
                Event::End(TagEnd::Link),
                plain(&word[url.len()..]),
            ]
        });
        words.collect()
    }

    fn target<'a>(&self, url: CowStr<'a>) -> CowStr<'a> {
        match url
            .strip_prefix(&self.github)
            .and_then(|path| path.rsplit_once('/'))
        {
            Some((_, item)) if item.starts_with(|c: char| c.is_ascii_digit()) => format!("/{item}").into(),
            _ if ["https://", "http://", "#"]
                .iter()
                .any(|start| url.starts_with(start)) =>
            {
                url
            }
            _ => "#".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let prose = Prose::new("http://127.0.0.1:1".into());
        for (body, html) in [
            (
                "**a** <b>b</b><!-- c -->",
                "<p><strong>a</strong> &lt;b&gt;b&lt;/b&gt;</p>\n",
            ),
            ("[a](javascript:b)", "<p><a href=\"#\">a</a></p>\n"),
            (
                "![a](https://example.invalid/b)",
                "<p><a href=\"https://example.invalid/b\">a</a></p>\n",
            ),
            (
                "[a](http://127.0.0.1:1/acme/widgets/pull/2)",
                "<p><a href=\"/2\">a</a></p>\n",
            ),
            (
                "See http://127.0.0.1:1/a/b/pull/2#c.",
                "<p>See <a href=\"/2#c\">#2 (comment)</a>.</p>\n",
            ),
        ] {
            assert_eq!(prose.render(body).0, html);
        }
    }
}
