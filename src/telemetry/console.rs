//! The log on stderr: one line for each event.

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use anyhow::{Result, anyhow};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{FilterExt, dynamic_filter_fn, filter_fn};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer};

use super::{METRIC, PAYLOAD};
use crate::model::time::Time;

const DEFAULT_FILTER: &str = "warn,braid=info";
const FAINT: Style = Style::new().dimmed();

/// The time, the level, the message, and each field of the event and its spans once.
struct Line;

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> Result<impl Layer<S>> {
    let for_people = filter_fn(|metadata| !matches!(metadata.target(), METRIC | PAYLOAD));

    // A dead collector fails every few seconds, and saying so once is enough.
    let said = AtomicBool::new(false);
    let once = dynamic_filter_fn(move |metadata, _| {
        !is_export_fault(metadata) || !said.swap(true, Ordering::Relaxed)
    });

    Ok(tracing_subscriber::fmt::layer()
        .fmt_fields(debug_fn(field).delimited("\n"))
        .event_format(Line)
        .with_writer(anstream::stderr)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false)
        .with_filter(for_people.and(chosen()?).and(once)))
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        // One field to a line, the innermost first.
        let mut fields = String::new();
        context.format_fields(Writer::new(&mut fields), event)?;
        for span in context.event_scope().into_iter().flatten() {
            if let Some(own) = span.extensions().get::<FormattedFields<N>>() {
                fields.extend(["\n", own.as_str()]);
            }
        }
        if let Some(repository) = super::LogLabel::current().repository() {
            fields.extend(["\nrepository=", repository]);
        }
        let level = *event.metadata().level();
        let style = match level {
            Level::ERROR => AnsiColor::Red.on_default().bold(),
            Level::WARN => AnsiColor::Yellow.on_default().bold(),
            _ => FAINT,
        };
        write!(
            writer,
            "{FAINT}{}{FAINT:#} {style}{level:>5}{style:#}",
            Time::now()
        )?;
        let mut named = HashSet::new();
        for (name, value) in fields.lines().filter_map(|field| field.split_once('=')) {
            match name {
                _ if !named.insert(name) => {}
                "message" => write!(writer, " {value}")?,
                _ => write!(writer, " {FAINT}{name}={FAINT:#}{value}")?,
            }
        }
        writeln!(writer)
    }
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
    write!(writer, "{field}=")?;
    format!("{value:?}").chars().try_for_each(|c| {
        if c.is_control() {
            write!(writer, "{}", c.escape_default())
        } else {
            writer.write_char(c)
        }
    })
}
