//! Rendering a payload as a message.

mod check;
mod dialect;
mod limits;
mod meter;
mod print;
mod time;
mod variables;

pub(crate) use print::Format;

use crate::error::{Error, Result};
use crate::kind::Kind;
use duely::Bytes;
use jiff::tz::TimeZone;
use limits::Limits;
use minijinja::{AutoEscape, Environment, Value};
use print::Printer;
use serde::de::IgnoredAny;
use std::path::Path;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// How many payloads a template renders at once. Each may take the memory that [`Limits`] allows.
const AT_ONCE: usize = 2;

pub(crate) struct Template {
    environment: Environment<'static>,
    name: String,
    kind: Kind,
    pub format: Format,
    takes_plain_text: bool,
    rendering: Semaphore,
}

impl Template {
    /// Reads a template, and refuses one that names what does not exist.
    pub(crate) fn load(path: &Path, kind: Kind, zone: TimeZone) -> Result<Self> {
        let source = std::fs::read_to_string(path).map_err(Error::new)?;
        let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let format = Format::of_file(&name);

        let mut environment = Environment::new();
        // With escaping on, what a macro returns counts as safe and is not escaped twice.
        environment.set_auto_escape_callback(|_| AutoEscape::Custom("message"));
        environment.add_filter("tojson", move |value: Value| print::to_json(value, format));
        time::add_filter(&mut environment, zone);
        environment.add_template_owned(name.clone(), source).map_err(Error::new)?;

        let template = environment.get_template(&name).map_err(Error::new)?;
        check::names_exist(&environment, &template)?;
        let takes_plain_text = template.undeclared_variables(false).contains(variables::PLAIN_TEXT);
        let rendering = Semaphore::new(AT_ONCE);
        Ok(Self { environment, name, kind, format, takes_plain_text, rendering })
    }

    /// Renders on another thread, so that a large payload holds up no other job's request or lease.
    pub(crate) async fn render(self: &Arc<Self>, payload: Bytes) -> Result<String> {
        let _permit = self.rendering.acquire().await.map_err(Error::new)?;
        let template = self.clone();
        let rendered = tokio::task::spawn_blocking(move || template.fill(&payload)).await;
        rendered.map_err(Error::new).flatten().map_err(|error| error.context("the template failed"))
    }

    fn fill(&self, payload: &[u8]) -> Result<String> {
        let variables = variables::of(payload, self.takes_plain_text)?;
        let limits = Arc::new(Limits::for_payload(payload.len()));
        let printer = Printer::new(self.kind, self.format);
        let text = meter::run(&self.environment, &self.name, variables, printer, &limits);
        let text = text.map_err(Error::new)?;
        match self.format {
            Format::Text => Ok(text.trim().into()),
            Format::Markdown => Ok(dialect::respell(self.kind, text.trim())),
            Format::Json => match serde_json::from_str::<IgnoredAny>(&text) {
                Ok(_) => Ok(text.trim().into()),
                Err(cause) => Err(Error::new(format!(
                    "it wrote no JSON ({cause}); a value brings its own quotes"
                ))),
            },
        }
    }
}
