//! The log, on stderr and in the gateway's files, with secrets and private ids masked.
//! A failed write loses only its line.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use serde_json::json;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Registry, reload};

use super::assembly::PLATFORMS;
use crate::config::{Config, Home, Secrets};
use crate::domain::platforms::hide_private_ids;
use crate::gateway::log_files::{self, Limits, MOST_BACKUPS};

#[derive(Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Level {
    Error,
    Warning,
    Info,
    Debug,
}

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) struct Settings {
    pub(super) level: LevelFilter,
    pub(super) format: Format,
    limits: Limits,
    secrets: Secrets,
}

/// The running log.
pub(super) struct Log {
    filter: reload::Handle<Targets, Registry>,
    sink: Arc<Sink>,
}

struct Sink {
    secrets: Secrets,
    files: Mutex<Option<Files>>,
}

struct Files {
    home: Home,
    limits: Limits,
    failing: bool,
}

impl Settings {
    pub(super) fn from_config(config: &Config) -> Self {
        let level = match config.choice("logging.level").unwrap_or(Level::Info) {
            Level::Error => LevelFilter::ERROR,
            Level::Warning => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        let limits = Limits {
            file_bytes: config.bounded("logging.max_size_mb", 1..=1024).unwrap_or(5) << 20,
            backups: config.bounded("logging.backup_count", 0..=MOST_BACKUPS).unwrap_or(3),
        };
        let format = config.choice("logging.format").unwrap_or(Format::Text);
        Self { level, format, limits, secrets: config.secrets() }
    }

    pub(super) fn start(&self) -> Log {
        let sink = Arc::new(Sink { secrets: self.secrets.clone(), files: Mutex::new(None) });
        let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(sink.clone());
        let lines = match self.format {
            Format::Text => lines.boxed(),
            Format::Json => lines.fmt_fields(debug_fn(json_member)).event_format(JsonLine).boxed(),
        };
        let (filter, handle) = reload::Layer::new(self.filter());
        tracing_subscriber::registry().with(filter).with(lines).try_init().ok();
        std::panic::set_hook(Box::new(|panic| tracing::error!("internal error: {panic}")));
        Log { filter: handle, sink }
    }

    /// Below warnings, other crates log whole requests, and rmcp quotes servers at any level.
    fn filter(&self) -> Targets {
        Targets::new()
            .with_target("petasos", self.level)
            .with_target("rmcp", LevelFilter::OFF)
            .with_default(self.level.min(LevelFilter::WARN))
    }
}

impl Log {
    /// Applies all but the format, and writes to the home's files too. For the holder of its lock.
    pub(super) fn keep(&self, home: &Home, settings: &Settings) {
        self.filter.reload(settings.filter()).ok();
        let files = Files { home: home.clone(), limits: settings.limits, failing: false };
        *self.sink.files.lock() = Some(files);
    }
}

/// One flat object, with the fields of the spans around the event.
struct JsonLine;

impl<S: Subscriber + for<'a> LookupSpan<'a>, F: for<'a> FormatFields<'a> + 'static> FormatEvent<S, F>
    for JsonLine
{
    fn format_event(&self, context: &FmtContext<S, F>, mut line: Writer, event: &Event) -> fmt::Result {
        write!(line, r#"{{"timestamp":{},"level":"{}""#, json!(Utc::now()), event.metadata().level())?;
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            line.write_str(span.extensions().get::<FormattedFields<F>>().map_or("", |fields| fields))?;
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line, "}}")
    }
}

fn json_member(line: &mut Writer, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    write!(line, ",{}:{}", json!(field.name()), json!(format!("{value:?}")))
}

/// Each write is one whole line, so no secret is split between two.
impl Write for &Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        let line = self.secrets.mask(&line);
        let line = hide_private_ids(&line, PLATFORMS);
        let failure = self.files.lock().as_mut().and_then(|files| {
            let error = log_files::append(&files.home, files.limits, &line).err();
            let known = std::mem::replace(&mut files.failing, error.is_some());
            let path = || log_files::path(&files.home, 0);
            error.filter(|_| !known).map(|error| format!("cannot write {}: {error}\n", path().display()))
        });
        io::stderr().write_all(line.as_bytes()).ok();
        failure.map(|failure| io::stderr().write_all(failure.as_bytes()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
