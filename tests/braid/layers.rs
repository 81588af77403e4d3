//! The directions in which modules may depend on each other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const PURE: [&str; 7] = [
    "context",
    "events",
    "forgetting",
    "group",
    "queue",
    "team",
    "writer",
];
/// What a pure module may use besides other pure modules: plain data.
const DATA: [&str; 3] = ["agent_session", "config", "model"];

#[test]
fn only_the_command_line_and_the_demo_start_actors() {
    for module in modules().filter(|module| !["cli", "demo"].contains(&module.as_str())) {
        assert!(!imports(&module).contains("actors"), "{module} imports actors");
    }
}

#[test]
fn pure_modules_use_no_clock_no_io_and_nothing_that_does() {
    for module in PURE {
        for import in imports(module) {
            assert!(
                PURE.contains(&import.as_str()) || DATA.contains(&import.as_str()),
                "{module} imports {import}"
            );
        }
        for (file, code) in sources(module) {
            for impure in [
                "Time::now",
                "Instant",
                "std::fs",
                "std::env",
                "std::process",
                "tokio",
            ] {
                assert!(!code.contains(impure), "{} uses {impure}", file.display());
            }
        }
    }
}

#[test]
fn adapters_and_the_store_know_nothing_of_each_other() {
    for (module, forbidden) in [
        ("provider", &["github", "group", "queue", "store"][..]),
        ("github", &["group", "provider", "queue", "store"]),
        ("worktree", &["github", "group", "provider", "store"]),
        ("store", &["github", "provider", "worktree"]),
    ] {
        let imports = reached_from(module);
        assert!(
            imports.contains("model") || imports.contains("agent_session"),
            "{module} was not read"
        );
        assert!(
            forbidden.iter().all(|name| !imports.contains(*name)),
            "{module} imports {imports:?}"
        );
    }
}

#[test]
fn the_shared_words_import_nothing_and_no_modules_import_each_other() {
    assert_eq!(reached_from("model"), BTreeSet::new());
    for module in modules().filter(|module| !["cli", "demo"].contains(&module.as_str())) {
        assert!(
            !reached_from(&module).contains(&module),
            "{module} is in an import cycle"
        );
    }
}

#[test]
fn a_repositorys_actors_reach_agents_only_through_the_runner() {
    let imports = imports("../actors/repository");
    assert!(imports.contains("runner"));
    assert!(
        !imports.contains("provider") && !imports.contains("worktree"),
        "{imports:?}"
    );
}

#[test]
fn the_service_relies_on_nothing_of_the_demo() {
    for module in modules()
        .filter(|module| !["cli", "demo"].contains(&module.as_str()))
        .chain(["../actors".into()])
    {
        assert!(!imports(&module).contains("demo"), "{module} imports demo");
    }
}

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn modules() -> impl Iterator<Item = String> {
    src().read_dir().unwrap().map(|entry| {
        entry
            .unwrap()
            .path()
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    })
}

/// The other modules that `module` imports, and all that those reach.
fn reached_from(module: &str) -> BTreeSet<String> {
    let mut reached = BTreeSet::new();
    let mut to_visit = vec![module.to_owned()];
    while let Some(next) = to_visit.pop() {
        for import in imports(&next) {
            if import != next && reached.insert(import.clone()) {
                to_visit.push(import);
            }
        }
    }
    reached
}

/// The top-level modules that `module` names, in `crate::a` or `crate::{a, b}`.
fn imports(module: &str) -> BTreeSet<String> {
    let name = |path: &str| {
        path.trim()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap()
            .to_owned()
    };
    let mut found = BTreeSet::new();
    for (_, code) in sources(module) {
        for path in code.split("crate::").skip(1) {
            match path.strip_prefix('{') {
                Some(list) => found.extend(list.split('}').next().unwrap().split(',').map(name)),
                None => found.extend([name(path)]),
            }
        }
    }
    found
}

/// The module's files, without their comments and tests.
fn sources(module: &str) -> Vec<(PathBuf, String)> {
    let (mut paths, mut files) = (
        vec![src().join(module), src().join(format!("{module}.rs"))],
        Vec::new(),
    );
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            let parent = std::fs::read_to_string(path.join("mod.rs")).unwrap_or_default();
            let is_test = |path: &PathBuf| {
                let name = path.file_stem().unwrap().display();
                parent
                    .replace("pub mod", "mod")
                    .contains(&format!("#[cfg(test)]\nmod {name};"))
            };
            paths.extend(
                path.read_dir()
                    .unwrap()
                    .map(|entry| entry.unwrap().path())
                    .filter(|p| !is_test(p)),
            );
        } else if path.extension().is_some_and(|extension| extension == "rs") && path.exists() {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            files.push((
                path,
                code.filter(|line| !line.trim_start().starts_with("//"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            ));
        }
    }
    files
}
