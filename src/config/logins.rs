//! The variables in which an agent program's login may be kept, besides its own files.

pub const OPENAI: &[&str] = &["OPENAI_API_KEY", "CODEX_API_KEY"];
pub const ANTHROPIC: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_OAUTH_TOKEN",
];
/// For a program that is tied to no vendor, such as Pi.
pub const ANY_VENDOR: &[&str] = &[
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
];
