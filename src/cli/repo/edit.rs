//! Changes the list of repositories in the configuration file.

use anyhow::Result;
use toml_edit::{ArrayOfTables, InlineTable, Item, Table, TableLike, value};

use crate::cli::config_file::edited;
use crate::config::Config;

const LIST: &str = "repositories";

/// The file's text with one more entry.
pub fn with(config: &Config, name: &str) -> Result<String> {
    edited(config, |document| {
        match document.entry(LIST).or_insert(ArrayOfTables::new().into()) {
            Item::ArrayOfTables(tables) => tables.push(Table::from_iter([("name", name)])),
            list => {
                if let Some(inline) = list.as_array_mut() {
                    inline.push(InlineTable::from_iter([("name", name)]));
                }
            }
        }
    })
}

/// The file's text without that repository. Comments above its entry stay, since they may be about more than it.
pub fn without(config: &Config, name: &str) -> Result<String> {
    let is_it = |table: &dyn TableLike, key| {
        table
            .get(key)
            .and_then(Item::as_str)
            .is_some_and(|it| it.eq_ignore_ascii_case(name))
    };
    edited(config, |document| {
        let mut comments = String::new();
        match document.get_mut(LIST) {
            Some(Item::ArrayOfTables(tables)) => {
                let removed = tables.iter().filter(|table| is_it(*table, "name"));
                comments.extend(removed.filter_map(|table| table.decor().prefix()?.as_str()));
                tables.retain(|table| !is_it(table, "name"));
            }
            Some(Item::Value(toml_edit::Value::Array(inline))) => {
                inline.retain(|entry| !entry.as_inline_table().is_some_and(|table| is_it(table, "name")));
            }
            _ => {}
        }
        if comments.contains('#') {
            document.set_trailing(comments + document.trailing().as_str().unwrap_or_default());
        }
        let github = document.get_mut("github").and_then(Item::as_table_like_mut);
        if let Some(top) = github
            .filter(|github| is_it(&**github, "repository"))
            .and_then(|github| github.get_mut("repository"))
        {
            let decor = top.as_value().map(|old| old.decor().clone());
            *top = value("");
            if let (Some(new), Some(decor)) = (top.as_value_mut(), decor) {
                *new.decor_mut() = decor;
            }
        }
    })
}
