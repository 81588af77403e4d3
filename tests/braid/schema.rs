//! Braid's GraphQL fits the stand-in's schema, and that schema is a part of GitHub's.

use std::collections::HashSet;
use std::path::Path;

use apollo_compiler::ast::{FieldDefinition, InputValueDefinition};
use apollo_compiler::schema::ExtendedType;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use braid::demo::standin::SCHEMA;

#[test]
fn every_operation_fits_the_stand_in() {
    validate_operations(&subset());
}

#[test]
#[ignore = "needs GitHub's published schema at the path in BRAID_GITHUB_SCHEMA"]
fn every_operation_and_the_stand_in_fit_the_published_schema() {
    let path = std::env::var("BRAID_GITHUB_SCHEMA").expect("BRAID_GITHUB_SCHEMA names the published schema");
    // The published schema defines two fields twice, which spoils nothing else in it.
    let full = Schema::parse(std::fs::read_to_string(&path).unwrap(), path).unwrap_or_else(|it| it.partial);
    let full = Valid::assume_valid(full);
    validate_operations(&full);
    for (name, ours) in subset().types.iter().filter(|(_, kind)| !kind.is_built_in()) {
        let theirs = full
            .types
            .get(name)
            .unwrap_or_else(|| panic!("GitHub has no type {name}"));
        let invented: Vec<_> = claims(ours).difference(&claims(theirs)).cloned().collect();
        assert!(invented.is_empty(), "GitHub's {name} differs in {invented:?}");
        let kept = claims(ours);
        for (owner, claim) in requirements(theirs) {
            let applies = owner.is_none_or(|owner| kept.contains(&owner));
            assert!(
                !applies || kept.contains(&claim),
                "GitHub's {name} requires {claim}"
            );
        }
    }
}

fn subset() -> Valid<Schema> {
    Schema::parse_and_validate(SCHEMA, "schema.graphql").unwrap_or_else(|invalid| panic!("{invalid}"))
}

/// Braid sends one operation with the fragments that it reaches, which is valid if the whole file is.
fn validate_operations(schema: &Valid<Schema>) {
    let mut operations = 0;
    for entry in Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src/github/graphql")
        .read_dir()
        .unwrap()
    {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "graphql") {
            let text = std::fs::read_to_string(&path).unwrap();
            let document = ExecutableDocument::parse_and_validate(schema, text, path);
            operations += document
                .unwrap_or_else(|invalid| panic!("{invalid}"))
                .operations
                .len();
        }
    }
    assert!(operations > 0, "no operation was found");
}

/// Everything that a type's definition says, a line for each fact.
fn claims(kind: &ExtendedType) -> HashSet<String> {
    let (keyword, names): (_, Vec<_>) = match kind {
        ExtendedType::Scalar(_) => ("scalar", Vec::new()),
        ExtendedType::Object(it) => (
            "type",
            it.implements_interfaces.iter().map(ToString::to_string).collect(),
        ),
        ExtendedType::Interface(_) => ("interface", Vec::new()),
        ExtendedType::Union(it) => ("union", it.members.iter().map(ToString::to_string).collect()),
        ExtendedType::Enum(it) => ("enum", it.values.keys().map(ToString::to_string).collect()),
        ExtendedType::InputObject(it) => (
            "input",
            it.fields.values().map(|field| input("", field)).collect(),
        ),
    };
    let fields = fields(kind).into_iter().flat_map(|field| {
        field
            .arguments
            .iter()
            .map(|argument| input(&field.name, argument))
            .chain([output(field)])
    });
    fields.chain(names).chain([keyword.to_owned()]).collect()
}

/// The inputs that cannot be left out, each with the claim of the field that it is an argument of.
fn requirements(kind: &ExtendedType) -> Vec<(Option<String>, String)> {
    let own = kind
        .as_input_object()
        .into_iter()
        .flat_map(|it| it.fields.values());
    let own = own
        .filter(|field| field.is_required())
        .map(|field| (None, input("", field)));
    let arguments = fields(kind).into_iter().flat_map(|field| {
        let required = field.arguments.iter().filter(|argument| argument.is_required());
        required.map(|argument| (Some(output(field)), input(&field.name, argument)))
    });
    own.chain(arguments).collect()
}

fn fields(kind: &ExtendedType) -> Vec<&FieldDefinition> {
    match kind {
        ExtendedType::Object(it) => it.fields.values().map(|field| &***field).collect(),
        ExtendedType::Interface(it) => it.fields.values().map(|field| &***field).collect(),
        _ => Vec::new(),
    }
}

fn output(field: &FieldDefinition) -> String {
    format!("{}: {}", field.name, field.ty)
}

fn input(field: &str, value: &InputValueDefinition) -> String {
    let default = value.default_value.as_ref().map(ToString::to_string);
    format!("{field}({}: {} = {default:?})", value.name, value.ty)
}
