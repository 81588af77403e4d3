//! The GraphQL endpoint. Queries are validated and executed against the schema, never matched as text.

mod analysis;
mod items;
mod mutations;
mod objects;
mod search;
mod values;

use std::sync::{Arc, LazyLock};

use apollo_compiler::collections::HashMap;
use apollo_compiler::request::coerce_variable_values;
use apollo_compiler::resolvers::Execution;
use apollo_compiler::response::JsonMap;
use apollo_compiler::schema::Implementers;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Name, Schema};
use serde_json::{Value, json};

use self::analysis::Analysis;
use self::mutations::Mutator;
use self::objects::Node;
use self::values::{Object, View};
use super::auth::Caller;
use super::server::{Call, Reply};
use super::state::State;

pub const SCHEMA: &str = include_str!("../schema.graphql");
const MAX_NODES: u64 = 500_000;

/// Both schemas are constants. They are only parsed late, and once, because that is slow.
static DOTCOM: LazyLock<Host> = LazyLock::new(|| Host::parse(SCHEMA));
static ENTERPRISE: LazyLock<Host> = LazyLock::new(|| {
    Host::parse(
        &SCHEMA
            .lines()
            .filter(|line| !line.ends_with("# newer"))
            .collect::<Vec<_>>()
            .join("\n"),
    )
});

/// Valid documents by their text, so that validation does not dominate what a benchmark measures.
pub(super) type Documents = quick_cache::unsync::Cache<String, Arc<Valid<ExecutableDocument>>>;

struct Host {
    schema: Valid<Schema>,
    implementers: HashMap<Name, Implementers>,
}

/// Fields named `failing` fail, as they do when a query is too heavy.
pub(super) fn execute(state: &mut State, caller: &Caller, call: &Call, failing: Option<&str>) -> Reply {
    match run(state, caller, &call.json, failing) {
        Ok((body, graphql_points)) => Reply {
            graphql_points,
            ..Reply::json(200, &body)
        },
        Err(errors) => Reply::json(200, &json!({ "errors": errors })),
    }
}

/// A label for logs and faults, which is not worth a parse.
pub(super) fn operation_name(request: &Value) -> Option<String> {
    let declared = || {
        let code = request["query"]
            .as_str()?
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        let words = code
            .flat_map(|line| line.split([' ', '(', '{']))
            .filter(|word| !word.is_empty());
        words
            .skip_while(|word| !["query", "mutation"].contains(word))
            .nth(1)
    };
    request["operationName"]
        .as_str()
        .or_else(declared)
        .map(Into::into)
}

fn run(
    state: &mut State,
    caller: &Caller,
    request: &Value,
    failing: Option<&str>,
) -> Result<(Value, u64), Value> {
    let host: &Host = if state.enterprise { &ENTERPRISE } else { &DOTCOM };
    let plain = |message: String| json!([{ "message": message }]);
    let unsound = |error: apollo_compiler::request::RequestError| plain(error.message().to_string());
    let query = request["query"]
        .as_str()
        .ok_or_else(|| plain("A query attribute must be specified".into()))?;
    let document = match state.documents.get(query) {
        Some(document) => document.clone(),
        None => ExecutableDocument::parse_and_validate(&host.schema, query, "query")
            .map(Arc::new)
            .inspect(|document| state.documents.insert(query.into(), document.clone()))
            .map_err(|invalid| analysis::explain(&host.schema, query, &invalid.errors))?,
    };
    let operation = document
        .operations
        .get(request["operationName"].as_str())
        .map_err(unsound)?;
    let variables: Option<JsonMap> =
        serde_json::from_value(request["variables"].clone()).map_err(|error| plain(error.to_string()))?;
    let variables =
        coerce_variable_values(&host.schema, operation, &variables.unwrap_or_default()).map_err(unsound)?;

    let analysis = Analysis::of(&document, operation, &variables);
    if analysis.nodes > MAX_NODES {
        let message = format!(
            "This query requests up to {} possible nodes, over the limit.",
            analysis.nodes
        );
        return Err(json!([{ "type": "MAX_NODE_LIMIT_EXCEEDED", "message": message }]));
    }
    if analysis.reads_projects && caller.is_personal() && !state.settings.projects_readable {
        let message =
            "Your token has not been granted the required scopes. The 'id' field requires ['read:project']";
        return Err(json!([{ "type": "INSUFFICIENT_SCOPES", "message": message }]));
    }

    let execution = Execution::new(&host.schema, &document)
        .operation(operation)
        .implementers_map(&host.implementers)
        .coerced_variable_values(&variables)
        .enable_schema_introspection(true);
    // Mutations run in a pass of their own, because the objects of a response borrow the state.
    let mut outcomes = mutations::Outcomes::new();
    if operation.is_mutation() {
        let mutator = Mutator::new(state, caller);
        execution.execute_sync(&mutator).map_err(unsound)?;
        outcomes = mutator.into_outcomes();
    }
    let points = analysis.points();
    let mut budget = *state.budget(caller, "graphql");
    budget.used += points;
    let view = View {
        state,
        caller,
        failing,
        budget,
        points,
        merges_to_try: Default::default(),
    };
    let node = if operation.is_mutation() {
        Node::Mutation(&outcomes)
    } else {
        Node::Query
    };
    let mut body = json!(
        execution
            .execute_sync(&Object { view: &view, node })
            .map_err(unsound)?
    );
    body.get_mut("errors")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(values::restore_type);
    for pull in view.merges_to_try.take() {
        state.try_merging(pull);
    }
    Ok((body, points))
}

impl Host {
    fn parse(text: &str) -> Self {
        let schema = Schema::parse_and_validate(text, "schema.graphql");
        let schema = schema.unwrap_or_else(|invalid| panic!("the stand-in's schema is invalid: {invalid}"));
        Self {
            implementers: schema.implementers_map(),
            schema,
        }
    }
}
