use serde_json::json;
use tempfile::TempDir;

use super::*;

/// A provider whose home holds `files`.
fn provider(kind: ProviderKind, files: &[(&str, String)]) -> (config::Provider, UserFolder, TempDir) {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = home.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        // As an editor on Windows saves it.
        std::fs::write(file, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    }
    let mut config = config::Provider::new(kind, ["claude-agent-acp"]);
    config
        .env
        .insert("HOME".into(), home.path().display().to_string());
    for name in ["CODEX_HOME", "CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR"] {
        config.env.insert(name.into(), String::new());
    }
    let user = UserFolder::of(&config, &Environment::of_provider(&config)).unwrap();
    (config, user, home)
}

fn hosts(settings: &Settings) -> String {
    let hosts: Vec<_> = settings.endpoints.iter().map(Url::authority).collect();
    hosts.join(" ")
}

#[test]
fn codex_is_given_its_chosen_endpoint_and_no_server_of_the_users() {
    let own = "[model_providers.own]\nbase_url = 'http://localhost:8000/v1'";
    for (config, expected) in [
        (own.to_owned(), "api.openai.com auth.openai.com chatgpt.com"),
        (format!("model_provider = 'own'\n{own}"), "localhost:8000"),
        (
            format!("profile = 'p'\nprofiles.p.model_provider = 'own'\n{own}"),
            "localhost:8000",
        ),
        ("model_provider = 'ollama'".to_owned(), "localhost:11434"),
    ] {
        let config = format!("model = 'mine'\n{config}\n[mcp_servers.github]\nenv.TOKEN = 'of-github'");
        let (_, user, _home) = provider(ProviderKind::Codex, &[(".codex/config.toml", config)]);
        let settings = user.settings().unwrap();
        assert_eq!(hosts(&settings), expected);
        let given = &settings.files["config.toml"];
        assert!(given.contains("mine") && !given.contains("of-github"), "{given}");
    }
}

#[test]
fn claude_is_given_its_model_and_key_and_nothing_of_other_projects() {
    let variables = json!({"ANTHROPIC_BASE_URL": "https://models.example", "GH_TOKEN": "of-github"});
    let settings = json!({"model": "opus", "env": variables, "hooks": {"Stop": []}});
    let state = json!({"primaryApiKey": "a-console-key", "projects": {"/work": {}}});
    let files = [
        (".claude/settings.json", settings.to_string()),
        (".claude.json", state.to_string()),
    ];
    let (_, user, _home) = provider(ProviderKind::Acp, &files);
    let settings = user.settings().unwrap();
    assert_eq!(hosts(&settings), "models.example");
    assert_eq!(
        serde_json::from_str::<Value>(&settings.files["settings.json"]).unwrap(),
        json!({"model": "opus", "env": {"ANTHROPIC_BASE_URL": "https://models.example"}})
    );
    assert_eq!(
        settings.state_files[".claude.json"],
        r#"{"primaryApiKey":"a-console-key"}"#
    );
}

#[test]
fn pi_reaches_the_vendors_that_it_has_a_login_or_a_model_for() {
    let models = "// Mine.\n{\"providers\": {\"own\": {\"baseUrl\": \"http://127.0.0.1:8000/v1\",}}}";
    let files = [
        (".pi/agent/models.json", models.to_owned()),
        (".pi/agent/auth.json", json!({"groq": {"key": "x"}}).to_string()),
    ];
    let (_, user, _home) = provider(ProviderKind::Pi, &files);
    assert_eq!(hosts(&user.settings().unwrap()), "127.0.0.1:8000 api.groq.com");
}

#[test]
fn a_login_is_given_without_its_refresh_token_and_neither_token_can_be_published() {
    let (access, refresh) = ("header.eyJleHAiOjM2MDB9.signature", "the-refresh-token");
    let codex = json!({"tokens": {"access_token": access, "refresh_token": refresh}});
    let pi = json!({"anthropic": {"access": access, "refresh": refresh, "expires": 3_600_000}});
    let claude = json!({
        "claudeAiOauth": {"accessToken": access, "refreshToken": refresh, "expiresAt": 3_600_000},
        "mcpOAuth": {"github": {"accessToken": refresh}},
    });
    for (kind, file, login, due_in_minutes) in [
        (ProviderKind::Codex, ".codex/auth.json", codex, 50),
        (ProviderKind::Pi, ".pi/agent/auth.json", pi, 50),
        (ProviderKind::Acp, ".claude/.credentials.json", claude, 56),
    ] {
        let (config, user, _home) = provider(kind, &[(file, login.to_string())]);
        let Login { text, renewals } = user.login().unwrap().unwrap();
        assert!(text.contains(access) && !text.contains(refresh), "{text}");
        assert_eq!(renewals[0].due, Time(due_in_minutes * 60_000));
        for secret in [access, refresh] {
            assert!(holds_login_secret(&config, &format!("It is `{secret}`.")));
        }
        assert!(!holds_login_secret(&config, "Set access_token, and refresh."));
    }
}

#[test]
fn a_key_in_the_settings_or_the_environment_is_a_secret_and_its_name_is_not() {
    let own = "[model_providers.own]\nenv_key = 'OWN_MODEL_API_KEY'\nhttp_headers.Authorization = 'Bearer in-the-settings'";
    let (mut config, _, _home) = provider(ProviderKind::Codex, &[(".codex/config.toml", own.to_owned())]);
    config
        .env
        .insert("OWN_MODEL_API_KEY".into(), "in-the-environment".into());
    config
        .env
        .insert("OPENAI_BASE_URL".into(), "https://models.example".into());
    for (text, is_secret) in [
        ("in-the-settings", true),
        ("in-the-environment", true),
        ("OWN_MODEL_API_KEY", false),
        ("https://models.example", false),
    ] {
        assert_eq!(holds_login_secret(&config, text), is_secret, "{text}");
    }
}

#[test]
fn a_broken_file_is_named_and_not_quoted() {
    let (_, user, _home) = provider(
        ProviderKind::Codex,
        &[(".codex/config.toml", "key = swordfish".to_owned())],
    );
    let error = user.settings().err().unwrap().to_string();
    assert!(
        error.contains("config.toml") && !error.contains("swordfish"),
        "{error}"
    );
}
