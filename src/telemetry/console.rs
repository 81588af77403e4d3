//! The log on stderr: one line for each event.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow};
use tracing::field::Field;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{FilterExt, dynamic_filter_fn, filter_fn};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer};

use super::{METRIC, PAYLOAD};
use crate::time::Time;

const DEFAULT_FILTER: &str = "warn,braid=info";

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> Result<impl Layer<S>> {
    let for_people = filter_fn(|metadata| !matches!(metadata.target(), METRIC | PAYLOAD));

    // A dead collector fails every few seconds, and saying so once is enough.
    let said = AtomicBool::new(false);
    let once = dynamic_filter_fn(move |metadata, _| {
        !is_export_fault(metadata) || !said.swap(true, Ordering::Relaxed)
    });

    let clock: fn(&mut Writer<'_>) -> fmt::Result = |writer| write!(writer, "{}", Time::now());
    Ok(tracing_subscriber::fmt::layer()
        .compact()
        .with_target(false)
        .with_timer(clock)
        .fmt_fields(debug_fn(field).delimited(" "))
        .with_writer(anstream::stderr)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false)
        .with_filter(for_people.and(chosen()?).and(once)))
}

fn chosen() -> Result<EnvFilter> {
    let set = |name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?));
    let Some((name, directives)) = set("BRAID_LOG").or_else(|| set("RUST_LOG")) else {
        return Ok(EnvFilter::new(DEFAULT_FILTER));
    };
    EnvFilter::try_new(directives)
        .map_err(|error| anyhow!("{name} is invalid: {error}; try {name}=braid=debug"))
}

fn is_export_fault(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("opentelemetry") && *metadata.level() <= Level::WARN
}

/// Control characters are escaped, so that outside text can neither forge a line nor drive the terminal.
fn field(writer: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(writer, "{field}=")?;
    }
    format!("{value:?}").chars().try_for_each(|c| {
        if c.is_control() { write!(writer, "{}", c.escape_default()) } else { writer.write_char(c) }
    })
}
