//! The bridge to the executor: field values, connections and typed errors.

use std::cell::RefCell;

use apollo_compiler::resolvers::{FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use apollo_compiler::response::JsonValue;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::objects::Node;
use crate::demo::standin::auth::{Budget, Caller};
use crate::demo::standin::state::{Refusal, State};
use crate::model::ids::ItemNumber;
use crate::model::time::Time;

/// What one request can see.
pub(super) struct View<'a> {
    pub state: &'a State,
    pub caller: &'a Caller,
    pub failing: Option<&'a str>,
    pub budget: Budget,
    pub points: u64,
    /// The pull requests of which it asked whether they can be merged, before GitHub knew.
    pub merges_to_try: RefCell<Vec<ItemNumber>>,
}

pub(super) struct Object<'a> {
    pub view: &'a View<'a>,
    pub node: Node<'a>,
}

#[derive(Clone)]
pub(super) enum Value<'a> {
    Leaf(JsonValue),
    Node(Node<'a>),
    List(Vec<Value<'a>>),
    Error(&'static str, String),
}

/// The field being resolved.
#[derive(Clone, Copy)]
pub(super) struct Field<'a>(pub &'a ResolveInfo<'a>);

pub(super) const NULL: Value = Value::Leaf(JsonValue::Null);

pub(super) fn record<'a, const N: usize>(kind: &'a str, fields: [(&'static str, Value<'a>); N]) -> Value<'a> {
    Value::Node(Node::Record(kind, fields.into()))
}

impl ObjectValue for Object<'_> {
    fn type_name(&self) -> &str {
        self.node.type_name()
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let value = match self.view.failing == Some(info.field_name()) {
            true => Value::Error(
                "RESOURCE_LIMITS_EXCEEDED",
                "Resource limits for this query exceeded.".into(),
            ),
            false => self
                .view
                .resolve(&self.node, Field(info))
                .ok_or_else(|| self.unknown_field_error(info))?,
        };
        value.resolve(self.view)
    }
}

impl<'a> Value<'a> {
    fn resolve(self, view: &'a View<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        match self {
            Self::Leaf(json) => Ok(ResolvedValue::Leaf(json)),
            Self::Node(node) => Ok(ResolvedValue::object(Object { view, node })),
            Self::List(list) => Ok(ResolvedValue::List(Box::new(
                list.into_iter().map(|it| it.resolve(view)),
            ))),
            Self::Error(kind, message) => Err(FieldError {
                message: format!("{kind}: {message}"),
            }),
        }
    }
}

/// The executor carries only a message, so an error's type travels at its front until it is put back here.
pub(super) fn restore_type(error: &mut serde_json::Value) {
    let text = error["message"].as_str().unwrap_or("").to_owned();
    if let Some((kind, message)) = text
        .strip_prefix("resolver error: ")
        .and_then(|it| it.split_once(": "))
    {
        (error["type"], error["message"]) = (kind.into(), message.into());
    }
}

impl<'a> Field<'a> {
    pub fn name(self) -> &'a str {
        self.0.field_name()
    }

    pub fn type_name(self) -> &'a str {
        self.0.field_definition().ty.inner_named_type()
    }

    pub fn response_key(self) -> &'a str {
        self.0.field_selections()[0].response_key()
    }

    pub fn argument(self, name: &str) -> &'a JsonValue {
        self.0.arguments().get(name).unwrap_or(&JsonValue::Null)
    }

    pub fn text(self, name: &str) -> &'a str {
        self.argument(name).as_str().unwrap_or("")
    }

    pub fn flag(self, name: &str) -> bool {
        self.argument(name).as_bool() == Some(true)
    }

    /// Whether a filter argument is absent or names `value`.
    pub fn admits(self, filter: &str, value: &str) -> bool {
        match self.argument(filter) {
            JsonValue::Null => true,
            JsonValue::Array(list) => list.iter().any(|it| it.as_str() == Some(value)),
            one => one.as_str() == Some(value),
        }
    }

    /// A connection whose cursors are positions.
    pub fn connection<T: Into<Value<'a>>>(self, all: impl IntoIterator<Item = T>) -> Value<'a> {
        let all: Vec<_> = (0..).zip(all.into_iter().map(Into::into)).collect();
        self.page(&all, |(index, _)| *index, |(_, value)| Some(value.clone()))
    }

    /// A connection whose cursors are keys, so that a deletion between two pages skips nothing.
    /// `all` is in the order of its keys, and `show` leaves out what the caller cannot see.
    pub fn page<'t, T>(
        self,
        all: &'t [T],
        key: impl Fn(&T) -> u64,
        show: impl Fn(&'t T) -> Option<Value<'a>>,
    ) -> Value<'a> {
        let name = self.name();
        let size = match (self.argument("first").as_i64(), self.argument("last").as_i64()) {
            (Some(size @ 1..=100), None) | (None, Some(size @ 1..=100)) => size as usize,
            (None, None) if !self.selects_other_than("totalCount") => 0,
            (Some(size), None) | (None, Some(size)) => {
                let message =
                    format!("Requesting {size} records on `{name}` is outside the limit of 100 records.");
                return Value::Error("EXCESSIVE_PAGINATION", message);
            }
            _ => {
                let message = format!("You must provide a `first` or `last` value to paginate `{name}`.");
                return Value::Error("MISSING_PAGINATION_BOUNDARIES", message);
            }
        };
        let [Some(after), Some(before)] =
            ["after", "before"].map(|name| match self.argument(name).as_str() {
                Some(cursor) => decode_cursor(cursor).map(Some),
                None => Some(None),
            })
        else {
            return Value::Error(
                "INVALID_CURSOR_ARGUMENTS",
                "That does not appear to be a valid cursor.".into(),
            );
        };
        let start = after.map_or(0, |after| all.partition_point(|it| key(it) <= after));
        let end = before
            .map_or(all.len(), |before| all.partition_point(|it| key(it) < before))
            .max(start);
        let mut window = all[start..end].iter().filter_map(|it| Some((key(it), show(it)?)));
        let backwards = !self.argument("last").is_null();
        let mut nodes: Vec<_> = if backwards {
            window.by_ref().rev().take(size).collect()
        } else {
            window.by_ref().take(size).collect()
        };
        if backwards {
            nodes.reverse();
        }
        let more = window.next().is_some();
        let cursor = |node: Option<&(u64, Value)>| {
            node.map(|(key, _)| BASE64_STANDARD.encode(format!("cursor:{key}")))
        };
        let page_info = [
            ("hasNextPage", (more && !backwards || end < all.len()).into()),
            ("hasPreviousPage", (more && backwards || start > 0).into()),
            ("startCursor", cursor(nodes.first()).into()),
            ("endCursor", cursor(nodes.last()).into()),
        ];
        let counted = self
            .0
            .field_selections()
            .iter()
            .any(|it| self.selects(&it.selection_set, &|it| it == "totalCount"));
        let total = counted.then(|| all.iter().filter_map(&show).count() as u64);
        let nodes = Value::List(nodes.into_iter().map(|(_, node)| node).collect());
        let fields = [
            ("nodes", nodes),
            ("pageInfo", record("PageInfo", page_info)),
            ("totalCount", total.into()),
        ];
        record(self.type_name(), fields)
    }

    fn selects_other_than(self, name: &str) -> bool {
        self.0
            .field_selections()
            .iter()
            .any(|field| self.selects(&field.selection_set, &|it| it != name))
    }

    fn selects(self, set: &apollo_compiler::executable::SelectionSet, wanted: &dyn Fn(&str) -> bool) -> bool {
        set.root_fields(self.0.document())
            .any(|field| wanted(&field.name))
    }
}

fn decode_cursor(cursor: &str) -> Option<u64> {
    String::from_utf8(BASE64_STANDARD.decode(cursor).ok()?)
        .ok()?
        .strip_prefix("cursor:")?
        .parse()
        .ok()
}

macro_rules! leaves {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Value<'_> {
            fn from(value: $kind) -> Self {
                Self::Leaf(value.into())
            }
        }
    )*};
}

leaves!(bool, u32, u64, &str, String);

impl From<&String> for Value<'_> {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<Time> for Value<'_> {
    fn from(time: Time) -> Self {
        time.to_string().into()
    }
}

impl<'a> From<Node<'a>> for Value<'a> {
    fn from(node: Node<'a>) -> Self {
        Self::Node(node)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(NULL, Into::into)
    }
}

impl From<Refusal> for Value<'_> {
    fn from(Refusal { status, message }: Refusal) -> Self {
        let kind = match status {
            403 => "FORBIDDEN",
            404 => "NOT_FOUND",
            _ => "UNPROCESSABLE",
        };
        Self::Error(kind, message)
    }
}
