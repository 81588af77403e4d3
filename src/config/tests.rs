use std::path::Path;

use super::*;

const STARTER: &str = include_str!("../../braid.toml");
const MINIMAL: &str = r#"schema_version = 1
[github]
repository = "owner/name"
[providers.codex]
kind = "codex"
[[profiles]]
provider = "codex"
"#;

/// The profile that the starter's `fallback` names.
const OTHER_PROFILE: &str = "[[profiles]]\nid = \"other\"\nprovider = \"codex\"\n";

fn parse(text: &str) -> Config {
    Config::parse(text, "/instance").unwrap()
}

/// The starter with its commented keys and tables switched on.
fn everything() -> String {
    let is_setting = |line: &&str| {
        line.starts_with('[') || line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '))
    };
    STARTER
        .lines()
        .map(|line| {
            line.strip_prefix("# ")
                .filter(is_setting)
                .unwrap_or(line)
                .to_owned()
                + "\n"
        })
        .chain([OTHER_PROFILE.to_owned()])
        .collect()
}

#[test]
fn the_starter_shows_the_defaults() {
    let codex = Provider::new(ProviderKind::Codex, ["codex"]);
    assert_eq!(parse(STARTER), parse(MINIMAL));
    assert_eq!(
        parse(STARTER),
        Config::new("owner/name", "codex", codex, Path::new("/instance"))
    );
}

#[test]
fn the_starter_shows_every_key() {
    let mut written: toml::Table = parse(&everything()).to_toml().unwrap().parse().unwrap();
    let mut shown: toml::Table = everything().parse().unwrap();
    shown["github"]["api_url"] = "https://api.github.com/".into();
    for table in [&mut written, &mut shown] {
        table["profiles"].as_array_mut().unwrap().truncate(1);
    }
    shown["telemetry"]["endpoint"] = "http://127.0.0.1:4318/".into();
    assert_eq!(written, shown);
}

#[test]
fn what_is_written_reads_back_the_same_and_moves_with_its_folder() {
    let config = parse(&everything().replace("poll_seconds = 5", "poll_seconds = 0.25"));
    assert_eq!(parse(&config.to_toml().unwrap()), config);
    let moved = Config::parse(&config.to_toml().unwrap(), "/moved").unwrap();
    assert_eq!(
        moved.github.app.unwrap().private_key_file,
        Path::new("/moved/secrets/app.pem")
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    assert_eq!(
        parse(&format!("\u{feff}{}", STARTER.replace('\n', "\r\n"))),
        parse(STARTER)
    );
}

#[test]
fn a_program_given_by_a_relative_path_starts_at_the_folder() {
    let config = parse(&STARTER.replace(r#"["codex"]"#, r#"["./bin/codex", "a/b"]"#));
    assert_eq!(config.providers["codex"].command, ["/instance/bin/codex", "a/b"]);
}

#[test]
fn a_bad_value_is_refused_with_its_line_and_key() {
    let cases = [
        (
            "schema_version = 1",
            "schema_version = 2\nfuture = true",
            "schema_version",
            "upgrade Braid",
        ),
        (
            "schema_version = 1",
            "schema_version = 0",
            "schema_version",
            "expected 1",
        ),
        (
            "poll_seconds = 5",
            "pol_seconds = 5",
            "github.pol_seconds",
            "unknown key `pol_seconds`",
        ),
        ("[hooks]", "[hook]", "hook", "unknown key"),
        (
            "\"owner/name\"",
            "\"https://github.com/owner/name\"",
            "github.repository",
            "OWNER/NAME",
        ),
        (
            "\"owner/name\"",
            "\"owner/..\"",
            "github.repository",
            "OWNER/NAME",
        ),
        (
            "\"https://api.github.com\"",
            "\"http://github.example\"",
            "github.api_url",
            "only on loopback",
        ),
        (
            "\"https://api.github.com\"",
            "\"https://a:b@github.example\"",
            "github.api_url",
            "no user",
        ),
        (
            "handle = \"braid\"",
            "handle = \"@braid\"",
            "github.handle",
            "without the @",
        ),
        (
            "poll_seconds = 5",
            "poll_seconds = 0",
            "github.poll_seconds",
            "at least",
        ),
        (
            "poll_seconds = 5",
            "poll_seconds = \"5\"",
            "github.poll_seconds",
            "expected a number",
        ),
        (
            "poll_seconds = 5",
            "poll_seconds = nan",
            "github.poll_seconds",
            "number of seconds",
        ),
        (
            "poll_seconds = 5",
            "poll_seconds = -1",
            "github.poll_seconds",
            "number of seconds",
        ),
        (
            "\"127.0.0.1:8081\"",
            "\"127.0.0.1:8080\"",
            "server.health",
            "its own port",
        ),
        (
            "\"127.0.0.1:8081\"",
            "\"8081\"",
            "server.health",
            "socket address",
        ),
        ("root = \"state\"", "root = \"\"", "runtime.root", "a path"),
        ("\"maintain\"", "\"owner\"", "trust.mention", "`admin`"),
        ("\"maintain\"", "\"none\"", "trust.mention", "anyone"),
        (
            "allow = []",
            "allow = [\"ci[bot]\", \"@writer\"]",
            "trust.allow[1]",
            "login",
        ),
        (
            "concurrent_turns = 4",
            "concurrent_turns = 0",
            "limits.concurrent_turns",
            "1 or more",
        ),
        (
            "sample_ratio = 0.1",
            "sample_ratio = 10",
            "telemetry.sample_ratio",
            "0 to 1",
        ),
        (
            "pass_env = []",
            "pass_env = [\"KEY=x\"]",
            "providers.codex.pass_env[0]",
            "without `=`",
        ),
        (
            "id = \"default\"",
            "id = \"../up\"",
            "profiles[0].id",
            "names a folder",
        ),
        (
            "[\"issue\", \"pr\"]",
            "[]",
            "profiles[0].tags",
            "nothing would be served",
        ),
        (
            "provider = \"codex\"",
            "provider = \"pi\"",
            "profiles[0].provider",
            "`codex`",
        ),
        (
            "writable = []",
            "writable = [\"\"]",
            "profiles[0].writable[0]",
            "a path",
        ),
        (
            "ratio = 0.8",
            "ratio = 0",
            "profiles[0].context_soft_ratio",
            "above 0",
        ),
        ("label = \"braid\"", "label = braid", "", "quoted"),
        (
            "label = \"braid\"",
            "label\u{a0}= \"braid\"",
            "",
            "column 6 holds a no-break space",
        ),
        ("label = \"braid\"", "label = “braid”", "", "a curly quote"),
        (
            "\"owner/name\"",
            "\"owner/name\u{200b}\"",
            "github.repository",
            "an invisible character",
        ),
    ];
    for (good, bad, expected_key, expected_message) in cases {
        let expected_line = 1 + STARTER.lines().position(|line| line.contains(good)).unwrap();
        let error = Config::parse(&STARTER.replacen(good, bad, 1), "/instance").unwrap_err();
        let Error::Invalid {
            line, key, message, ..
        } = error
        else {
            panic!("{bad}: {error}")
        };
        assert_eq!((line, key.as_str()), (expected_line, expected_key), "{bad}");
        assert!(message.contains(expected_message), "{bad}: {message}");
    }
}

#[test]
fn a_missing_value_is_reported_at_its_table() {
    let refusal = |text: &str| Config::parse(text, "/i").unwrap_err().to_string();
    let acp = refusal(&MINIMAL.replace("kind = \"codex\"", "kind = \"acp\""));
    assert!(
        acp.starts_with("/i/braid.toml, line 4: providers.codex.command: expected a program"),
        "{acp}"
    );
    let twice = refusal(&format!("{MINIMAL}[[profiles]]\nprovider = \"codex\"\n"));
    assert!(
        twice.starts_with("/i/braid.toml, line 8: profiles[1].id: an earlier profile"),
        "{twice}"
    );
}

#[test]
fn a_deep_root_still_has_a_short_socket_of_its_own() {
    let socket = |name: &str| {
        Config::parse(MINIMAL, format!("/{}", name.repeat(99)))
            .unwrap()
            .socket_path()
    };
    assert!(socket("a").as_os_str().len() < 104);
    assert_ne!(socket("a"), socket("b"));
    assert_eq!(
        parse(MINIMAL).socket_path(),
        Path::new("/instance/state/run/braid.sock")
    );
}

#[test]
fn writable_paths_are_resolved_and_open_nothing_hidden() {
    let config = parse(&format!(
        r#"{MINIMAL}writable = ["~/.no-such-cache", "cache", "secrets/inner", "state/database"]"#
    ));
    let expected = [
        std::env::home_dir().unwrap().join(".no-such-cache"),
        "/instance/cache".into(),
    ];
    assert_eq!(config.writable_by(&config.profiles[0]), expected);
}
