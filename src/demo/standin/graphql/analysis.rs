//! What GitHub works out about a query before running it: its cost, or why it is invalid.

use apollo_compiler::executable::{Operation, Selection, SelectionSet};
use apollo_compiler::parser::SourceMap;
use apollo_compiler::response::JsonMap;
use apollo_compiler::validation::DiagnosticList;
use apollo_compiler::{ExecutableDocument, Schema, ast};
use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Analysis {
    /// Each connection counts once for every node that could hold it.
    requests: u64,
    pub nodes: u64,
    pub reads_projects: bool,
}

impl Analysis {
    pub fn of(document: &ExecutableDocument, operation: &Operation, variables: &JsonMap) -> Self {
        let mut analysis = Self::default();
        let mut pending: Vec<(&SelectionSet, u64)> = vec![(&operation.selection_set, 1)];
        while let Some((set, parents)) = pending.pop() {
            for selection in &set.selections {
                match selection {
                    Selection::InlineFragment(fragment) => pending.push((&fragment.selection_set, parents)),
                    Selection::FragmentSpread(spread) => {
                        pending.extend(
                            spread
                                .fragment_def(document)
                                .map(|it| (&it.selection_set, parents)),
                        );
                    }
                    Selection::Field(field) => {
                        analysis.reads_projects |= field.name == "projectItems";
                        let size = ["first", "last"].into_iter().find_map(|name| {
                            match &**field.specified_argument_by_name(name)? {
                                ast::Value::Variable(name) => variables.get(name.as_str())?.as_u64(),
                                value => value.to_i32()?.try_into().ok(),
                            }
                        });
                        let children = parents.saturating_mul(size.unwrap_or(1));
                        if size.is_some() {
                            analysis.requests = analysis.requests.saturating_add(parents);
                            analysis.nodes = analysis.nodes.saturating_add(children);
                        }
                        pending.push((&field.selection_set, children));
                    }
                }
            }
        }
        analysis
    }

    pub fn points(&self) -> u64 {
        (self.requests.saturating_add(50) / 100).max(1)
    }
}

/// The errors of an invalid query. Unknown fields and enum values, which clients act on, get GitHub's form.
pub(super) fn explain(schema: &Schema, query: &str, diagnostics: &DiagnosticList) -> Value {
    let document = ast::Document::parse(query, "query").unwrap_or_default();
    let mut search = Search {
        schema,
        sources: &document.sources,
        errors: Vec::new(),
    };
    for definition in &document.definitions {
        match definition {
            ast::Definition::OperationDefinition(operation) => {
                let root = schema
                    .root_operation(operation.operation_type)
                    .map_or("", |name| name.as_str());
                let name = operation.name.as_deref().unwrap_or("");
                let path = [format!("{} {name}", operation.operation_type)];
                search.visit(root, &operation.selection_set, &path);
            }
            ast::Definition::FragmentDefinition(fragment) => {
                let path = [format!("fragment {}", fragment.name)];
                search.visit(&fragment.type_condition, &fragment.selection_set, &path);
            }
            _ => {}
        }
    }
    let errors = search.errors;
    if errors.is_empty() {
        diagnostics.iter().map(|it| json!(it.to_json())).collect()
    } else {
        errors.into()
    }
}

struct Search<'a> {
    schema: &'a Schema,
    sources: &'a SourceMap,
    errors: Vec<Value>,
}

impl Search<'_> {
    fn visit(&mut self, on: &str, selections: &[ast::Selection], path: &[String]) {
        let schema = self.schema;
        for selection in selections {
            match selection {
                ast::Selection::FragmentSpread(_) => {}
                ast::Selection::InlineFragment(fragment) => {
                    let on = fragment.type_condition.as_deref().unwrap_or(on);
                    self.visit(
                        on,
                        &fragment.selection_set,
                        &[path, &[format!("... on {on}")]].concat(),
                    );
                }
                ast::Selection::Field(field) => {
                    let name = &field.name;
                    let locations =
                        Vec::from_iter(field.location().and_then(|it| it.line_column(self.sources)));
                    let path = [path, &[field.alias.as_ref().unwrap_or(name).to_string()]].concat();
                    let Ok(definition) = schema.type_field(on, name) else {
                        self.errors.push(json!({
                            "path": path,
                            "locations": locations,
                            "extensions": { "code": "undefinedField", "typeName": on, "fieldName": name },
                            "message": format!("Field '{name}' doesn't exist on type '{on}'"),
                        }));
                        continue;
                    };
                    for ast::Argument {
                        name: argument,
                        value,
                    } in field.arguments.iter().map(|it| &**it)
                    {
                        let kind = definition
                            .argument_by_name(argument)
                            .map(|it| it.ty.inner_named_type());
                        let Some(known) = kind.and_then(|kind| schema.get_enum(kind)) else {
                            continue;
                        };
                        let given = value.as_list().unwrap_or(std::slice::from_ref(value));
                        if given
                            .iter()
                            .filter_map(|it| it.as_enum())
                            .any(|it| !known.values.contains_key(it))
                        {
                            let path = [&path[..], &[argument.to_string()]].concat();
                            self.errors.push(json!({
                                "path": path,
                                "locations": locations,
                                "extensions": { "code": "argumentLiteralsIncompatible", "argumentName": argument },
                                "message": format!("Argument '{argument}' on Field '{name}' has an invalid value"),
                            }));
                        }
                    }
                    self.visit(definition.ty.inner_named_type(), &field.selection_set, &path);
                }
            }
        }
    }
}
