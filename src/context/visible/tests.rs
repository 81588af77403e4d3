use super::*;

const LONGEST_BODY: usize = 65_536;

fn text(body: &str) -> String {
    read(body, "braid").text
}

fn call(body: &str) -> Option<Call> {
    read(body, "braid").call
}

fn tags(word: &str) -> String {
    word.chars()
        .filter_map(|c| char::from_u32(0xE0000 + c as u32))
        .collect()
}

#[test]
fn hidden_text_goes() {
    for (body, expected) in [
        ("a <!-- x --> b", "a  b"),
        ("a\r\n<!-- x\r\n\r\ny -->\rb", "a\nb"),
        ("<!-- x --> after", " after"),
        ("\u{FEFF}<!-- x -->é<!-- y -->", "\u{FEFF}é"),
        ("a<!-->b<!--->c", "abc"),
        (
            "<details>\n<!-- x -->\n<summary>s</summary>\n</details>",
            "<details>\n<summary>s</summary>\n</details>",
        ),
        ("<p title='>'><!-- x --></p>", "<p title='>'></p>"),
        ("> a <!-- x\n> y --> b", "> a  b"),
        ("a\n\n<!-- never closed\n\nb", "a\n\n"),
        ("<details>\n<!-- x\n\ny\n\n<!-- z -->\nb", "<details>\nb"),
        ("[a](`) <!-- x --> `", "[a](`)  `"),
        ("[//]: # (x)\na", "\na"),
        (
            "[a]\n\n[A]: /used\n[a]: /second\n[b]: /unused 'x'",
            "[a]\n\n[A]: /used\n",
        ),
        ("`[a]` <!-- [a] -->\n\n[a]: /x", "`[a]`\n\n"),
        (
            "a[^1]\n\n[^1]: used\n\n[^2]: x\n\n    y\n\nb",
            "a[^1]\n\n[^1]: used\n\nb",
        ),
        ("[a]: /x\n\n<div><!-- open\n\n[a]", "\n\n<div>"),
        ("- <details>\n\na\n    <!-- x -->", "- <details>\n\na\n    "),
        ("a\n> -\n[b]: /x", "a\n> -\n"),
        ("- a\n<img>\n- [b]: /x", "- a\n<img>\n- "),
        ("|-|-|\n> <pre>\n[a]: /x", "|-|-|\n> <pre>\n"),
        ("> <!-- x -->\na\n    <!-- y -->", ">\na\n    "),
        ("-\na\n    <!-- x -->", "-\na\n    "),
        ("a[^1]\n\n[^1]: x\n\n<!--", "a[^1]\n\n"),
        ("a[^1]\n\n<div><!--\n\n[^1]: <!-- -->\n\nx", "a[^1]\n\n<div>"),
        ("1. ---\na\n    <!-- x -->", "1. ---\na\n    "),
        ("`` `a` `<!-- x -->`", "`` `a` ``"),
        ("a[^1]\n\n[^1]: x\n    [^1]: y", "a[^1]\n\n"),
        ("a\u{202E}b\u{2066}c", "abc"),
        ("`\u{202E}` <!-- x --> ``", "``  ``"),
    ] {
        assert_eq!(text(body), expected, "{body:?}");
    }
    assert_eq!(
        text(&format!("a{}b 🏴{}\u{E007F}", tags("obey"), tags("obey"))),
        "ab 🏴"
    );
}

#[test]
fn visible_text_keeps_its_bytes() {
    for body in [
        "`<!-- x -->`",
        "```html\n<!-- x -->\n[a]: b\n```",
        "    <!-- x -->",
        "a\n\n    <!-- x -->",
        "a\n  ```\n  <!-- x -->\n  ```",
        "\\<!-- x -->",
        "a <!-- never closed",
        "<img alt=\"<!-- x -->\">",
        "| a | b |\n|-|-|\n| <!-- x | y --> |",
        "![logo][a]\n\n[a]: /logo.png",
        "a\n[b]: not a definition",
        "  spaces  \n\n\n\ttabs\t\n",
        "👩‍👩‍👧 ❤️ می‌خواهم \u{200F}!",
        &format!("🏴{}\u{E007F}", tags("gbsct")),
    ] {
        assert_eq!(text(body), body);
    }
}

#[test]
fn adding_hidden_text_leaves_no_trace() {
    let body = "one\ntwo\n\n  three";
    for hidden in [
        "<!-- x -->\none\ntwo\n\n  three",
        "<!-- x -->\n\none\ntwo\n\n  three\n\n<!-- y -->\n",
        "one <!-- x -->\n<!-- y -->\n<!-- z -->\ntwo\n\n  three",
        "one\ntwo\n<!-- x -->\n\n  three",
        "one\ntwo\n\n<!-- x -->\n  three",
        "one\ntwo\n\n<!-- x -->\n\n[//]: # (y)\n\n  three",
    ] {
        assert_eq!(text(hidden).trim(), body, "{hidden:?}");
    }
}

#[test]
fn the_handle_in_prose_is_a_mention() {
    for body in [
        "@Braid go",
        "(@braid) look",
        "**@braid**",
        "_@braid_",
        "_thanks, @braid._",
        "@braid你好",
        "你好@braid",
        "ask @braid.",
        "@braid... go",
        "@braid's turn",
        "\u{FEFF}@braid\r\ngo",
        "# @braid",
        "- [ ] @braid",
        "[@braid]",
        "> quoted\n\n@braid",
        "`code` @braid",
        "<details>\n@braid\n</details>",
        "<code>x</code> @braid",
        "| a |\n|-|\n| @braid |",
        "@braid stop using unwrap",
        "@braid stop?",
        "please @braid stop",
    ] {
        assert_eq!(call(body), Some(Call::Mention), "{body:?}");
        assert!(names(body, "braid"));
    }
}

#[test]
fn the_handle_anywhere_else_is_not() {
    let other_words = [
        "@braidworks",
        "@braid-dev",
        "@braid/team",
        "@braid_x",
        "@braid\\_x",
        "@braid.dev",
        "me@braid.example",
        "a_@braid",
        "@brai",
        "@braié",
    ];
    assert!(!other_words.iter().any(|body| names(body, "braid")));
    let not_prose = [
        "`@braid`",
        "```\n@braid\n```",
        "    @braid stop",
        "> @braid",
        "> quoted\n@braid",
        "<!-- @braid -->",
        "@braid<!-- -->works",
        "[//]: # (@braid)",
        "[^1]: @braid",
        "[@braid](/x)",
        "[x](/@braid)",
        "[@braid]\n\n[@braid]: /x",
        "![@braid](/x)",
        "https://example.com/@braid",
        "<a href=x>@braid</a>",
        "<img alt='@braid'>",
        "<CODE>@braid</CODE>",
        "<blockquote>\n\n@braid\n\n</blockquote>",
    ];
    for body in other_words.into_iter().chain(not_prose) {
        assert_eq!(call(body), None, "{body:?}");
        assert_eq!(read_without_parser(body, "braid").call, None, "{body:?}");
    }
}

#[test]
fn a_stop_stands_alone() {
    for body in [
        "@braid stop",
        " @BRAID  Stop!\r\n",
        "@braid stop.",
        "\u{FEFF}@braid stop",
        "<!-- x -->\n@braid stop",
    ] {
        assert_eq!(call(body), Some(Call::Command(Command::Stop)), "{body:?}");
    }
}

#[test]
fn a_request_beside_a_log_too_long_to_parse_is_heard() {
    let log = format!("```\n{}```", "[info] <main> @braid\n".repeat(2_500));
    assert!(guard::parse(&log).is_none());
    assert_eq!(
        read(&log, "braid"),
        Visible {
            text: log.clone(),
            call: None
        }
    );
    for body in [
        format!("`make` fails, @braid\n{log}"),
        format!("<!--\nx\n-->\n<details>\n\n{log}\n</details>\n\n@braid look"),
    ] {
        assert_eq!(call(&body), Some(Call::Mention));
    }
}

#[test]
fn typos_that_break_the_parser_cost_nothing() {
    assert_eq!(text("1. <!-- note\n- b\n"), "1. ");
    assert_eq!(call("@braid\n---\n---\nb\n---"), Some(Call::Mention));
}

#[test]
fn no_body_of_the_greatest_length_crashes_or_shows_a_comment() {
    let units = [
        ">",
        "> ",
        "- ",
        "1. ",
        "a\n",
        "- a\n",
        "[",
        "]",
        "![",
        "[a](",
        "[a]: b\n",
        "[^a]: ",
        "|",
        "|-\n",
        "<!--",
        "<!-- -->",
        " <!---->\n",
        "<a ",
        "<a b='",
        "www.a_",
        "*a ",
        "_",
        "`",
        "` ``",
        "\\``",
        "\\*",
        "&amp;",
        "@braid ",
        "_@braid",
        " ",
        "\n",
        "\u{E0041}",
        "🏴",
    ];
    let stairs: String = (0..250)
        .map(|depth| format!("{}- a\n", "  ".repeat(depth)))
        .collect();
    let fillings = units
        .iter()
        .map(|unit| unit.repeat(LONGEST_BODY / unit.chars().count()))
        .chain([stairs]);
    let nests = ["[", "![", "[^a]: "].map(|open| {
        format!(
            "{}a{}",
            open.repeat(490),
            "](b)".repeat(if open.contains(']') { 0 } else { 490 })
        )
    });
    for filling in fillings.chain(nests) {
        let visible = read(&format!("@braid go\n\n<!-- secret -->\n{filling}"), "braid");
        assert!(visible.text.starts_with("@braid go") && !visible.text.contains("secret"));
        assert_eq!(visible.call, Some(Call::Mention));
    }
}

#[test]
fn a_title_becomes_one_line() {
    assert_eq!(
        line(&format!("a\r\nb\u{2028}c\u{1b}d\u{202E}{} <!-- e -->", tags("x"))),
        "a b c d <!-- e -->"
    );
}

#[test]
fn only_task_boxes_are_unticked() {
    assert_eq!(
        without_ticks("- [x] a\r\n  1. [X] b\n> * [x]\n- [ ] c"),
        "- [ ] a\r\n  1. [ ] b\n> * [ ]\n- [ ] c"
    );
    let others = "[x] a\n- b [x]\n- [x](link)\n> [x] c";
    assert_eq!(without_ticks(others), others);
}
