//! Rendering a JSON payload as a message.

use crate::error::{Error, Result};
use crate::{Kind, escape};
use minijinja::{AutoEscape, Environment, Value, context};
use serde::de::IgnoredAny;
use std::path::Path;

/// What a template writes, by its file's name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Markdown,
    Json,
}

pub(crate) struct Template {
    environment: Environment<'static>,
    name: String,
    pub format: Format,
}

impl Template {
    pub(crate) fn load(path: &Path, kind: Kind) -> Result<Self> {
        let refuse = |error: Error| error.context(format!("template {}", path.display()));
        let source = std::fs::read_to_string(path).map_err(Error::new).map_err(refuse)?;
        let source = without_bom(&source).replace("\r\n", "\n");
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let has = |extension| name.split('.').skip(1).any(|it| it.eq_ignore_ascii_case(extension));
        let format = match (has("json"), has("md")) {
            (true, _) => Format::Json,
            (_, true) => Format::Markdown,
            _ => Format::Text,
        };

        let mut environment = Environment::new();
        // With escaping on, what a macro returns counts as safe and is not escaped twice.
        environment.set_auto_escape_callback(|_| AutoEscape::Custom("message"));
        environment
            .set_formatter(move |out, _, value| Ok(out.write_str(&print(value, kind, format))?));
        // The built-in one calls its result safe, which would let a mention through.
        environment.add_filter("tojson", move |value: Value| {
            let json = serde_json::json!(value).to_string();
            match (value.is_safe(), format) {
                (true, _) => Value::from_safe_string(json),
                (false, Format::Json) => value,
                (false, _) => Value::from(json),
            }
        });
        environment.add_template_owned(name.clone(), source).map_err(Error::new).map_err(refuse)?;
        Ok(Self { environment, name, format })
    }

    /// `None` for a payload that is no JSON object or array, and so goes as it is.
    pub(crate) fn render(&self, payload: &[u8]) -> Option<Result<String>> {
        let payload = without_bom(std::str::from_utf8(payload).ok()?);
        let payload: serde_json::Value = serde_json::from_str(payload).ok()?;
        let whole = Value::from_serialize(&payload);
        let variables = match payload {
            serde_json::Value::Object(_) => {
                context! { ..whole.clone(), ..context! { payload => whole } }
            }
            serde_json::Value::Array(_) => context! { payload => whole },
            _ => return None,
        };
        Some(self.fill(variables).map_err(|error| error.context("the template failed")))
    }

    fn fill(&self, variables: Value) -> Result<String> {
        let template = self.environment.get_template(&self.name);
        let text = template.and_then(|it| it.render(variables)).map_err(Error::new)?;
        if self.format == Format::Json {
            serde_json::from_str::<IgnoredAny>(&text).map_err(|cause| {
                Error::new(format!("it wrote no JSON ({cause}); a value brings its own quotes"))
            })?;
        }
        Ok(text.trim().into())
    }
}

fn print(value: &Value, kind: Kind, format: Format) -> String {
    match (format, value.as_str()) {
        _ if value.is_safe() => value.to_string(),
        (Format::Json, Some(text)) => serde_json::Value::from(escape::text(kind, text)).to_string(),
        (Format::Json, None) => escape::text(kind, &serde_json::json!(value).to_string()),
        _ if value.is_none() => String::new(),
        (Format::Markdown, _) => escape::markdown(kind, &value.to_string()),
        (Format::Text, _) => escape::text(kind, &value.to_string()),
    }
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
