//! The commands, their flags, and the shape of their JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Showcase, issues};
use crate::operator::Operator;

/// The types seen at each path.
type Shape = BTreeMap<String, BTreeSet<&'static str>>;

#[tokio::test]
async fn the_help_of_every_command_is_pinned() {
    let (operator, mut all, mut commands) = (Operator::new(), String::new(), vec![String::new()]);
    while let Some(command) = commands.pop() {
        let help = operator
            .run(&format!("{command} --help"))
            .await
            .succeeded()
            .stdout;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
        commands.extend(
            names
                .iter()
                .rev()
                .filter(|name| **name != "help")
                .map(|name| format!("{command} {name}")),
        );
        all += &format!("$ braid{command} --help\n{help}\n");
    }
    insta::assert_snapshot!("help", all);
}

#[tokio::test]
async fn the_json_of_every_query_is_pinned() {
    let showcase = Showcase::new().await;
    let (operator, mut all) = (&showcase.world.operator, String::new());
    let mut pin = async |name: &str, lines: Vec<String>| {
        let mut shape = Shape::new();
        for line in lines {
            let ran = operator.run(&format!("{line} --json")).await;
            assert!(!ran.stdout.is_empty(), "{line}: {ran:#?}");
            for value in serde_json::Deserializer::from_str(&ran.stdout).into_iter() {
                add(&mut shape, String::new(), &value.unwrap());
            }
        }
        all += &format!("$ braid {name} --json\n");
        for (path, types) in shape {
            all += &format!("{path}: {}\n", Vec::from_iter(types).join(" or "));
        }
        all += "\n";
    };
    pin(
        "status ITEM",
        issues().map(|issue| format!("status {issue}")).collect(),
    )
    .await;
    pin("status", vec!["status".into()]).await;
    drop(showcase._write);
    operator.write(
        "home/instances/widgets/braid.toml",
        showcase.world.config.to_toml().unwrap(),
    );
    for line in [
        "logs",
        "logs 2",
        "usage",
        "context 2",
        "doctor",
        "config check",
        "config show",
        "profile list",
        "profile inspect default",
        "instance list",
        "migrate plan --instance widgets",
        "gh comment create 2 -b Hello",
        "gh pr ensure 2",
    ] {
        pin(line, vec![line.into()]).await;
    }
    let head = showcase.world.github.branch("braid/issue-2").unwrap();
    showcase.world.maintainer.silently().report_check(
        &head,
        "test",
        braid::demo::standin::Outcome::Failure,
        "no",
    );
    pin(
        "gh pr checks 11 --log-failed",
        vec!["gh pr checks 11 --log-failed".into()],
    )
    .await;
    insta::assert_snapshot!("json", all);
}

fn add(shape: &mut Shape, path: String, value: &Value) {
    let kind = match value {
        Value::Object(fields) if !fields.is_empty() => {
            return fields
                .iter()
                .for_each(|(name, value)| add(shape, format!("{path}.{name}"), value));
        }
        Value::Array(values) => {
            values
                .iter()
                .for_each(|value| add(shape, format!("{path}[]"), value));
            "array"
        }
        Value::Object(_) => "object",
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    shape
        .entry(if path.is_empty() { ".".into() } else { path })
        .or_default()
        .insert(kind);
}
