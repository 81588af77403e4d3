//! The names that git takes for a branch.

/// The name without `refs/heads/`, if it passes the rules of `git check-ref-format --branch`.
pub fn parse(text: &str) -> Result<String, &'static str> {
    let name = text
        .trim_ascii()
        .strip_prefix("refs/heads/")
        .unwrap_or(text.trim_ascii());
    let is_illegal = name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        || name
            .split('/')
            .any(|part| part.is_empty() || part.starts_with('.') || part.ends_with(".lock"))
        || name.contains("..")
        || name.contains("@{")
        || name.starts_with('-')
        || name.ends_with('.')
        || name == "HEAD";
    (!is_illegal)
        .then(|| name.to_owned())
        .ok_or("git does not accept it as a branch's name")
}
