//! Reads and checks what stands between the attribute's parentheses.

use std::time::Duration;

use duely_syntax::limits::MAX_BATCH;
use duely_syntax::settings::{Kind, OPTIONS, Refusal};
use duely_syntax::{Cron, check_name, parse_zone};
use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Ident, LitInt, LitStr, Result, Token};

use crate::handler::Handler;

#[derive(Clone, Copy)]
enum Form {
    Flag,
    Name,
    Cron,
    Zone,
    /// A value such as a setting takes.
    Value(Kind),
}

/// The options that are not settings of the queue.
const OF_THE_LISTENER: [(&str, Form); 8] = [
    ("queue", Form::Name),
    ("topic", Form::Name),
    ("concurrency", Form::Value(Kind::Count { most: u32::MAX })),
    ("batch", Form::Value(Kind::Count { most: MAX_BATCH })),
    ("by_key", Form::Flag),
    ("cron", Form::Cron),
    ("tz", Form::Zone),
    ("every", Form::Value(Kind::Duration { least: Duration::from_millis(1) })),
];

/// The name and form of every option.
fn known() -> impl Iterator<Item = (&'static str, Form)> {
    let of_the_queue = OPTIONS.iter().map(|setting| (setting.name, Form::Value(setting.kind)));
    OF_THE_LISTENER.into_iter().chain(of_the_queue)
}

#[derive(Default)]
pub(crate) struct Options(Vec<Given>);

struct Given {
    name: Ident,
    value: String,
}

impl Options {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.find(name).map(|given| &*given.value)
    }

    /// The queue settings that were given, as name and text.
    pub(crate) fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        OPTIONS.iter().filter_map(|setting| Some((setting.name, self.get(setting.name)?)))
    }

    pub(crate) fn queue(&self, function: &Ident) -> String {
        match (self.get("queue"), self.get("topic")) {
            (Some(queue), _) => queue.to_owned(),
            (None, Some(topic)) => format!("{topic}.{}", function.unraw()),
            (None, None) => function.unraw().to_string(),
        }
    }

    /// Checks that the options agree with each other and with the function.
    pub(crate) fn fit(&self, handler: &Handler) -> Result<()> {
        let has = |name| self.find(name).is_some();
        let conflicts = [
            ("tz", !has("cron"), "`tz` is the time zone of a cron line, and there is no `cron`"),
            ("every", has("cron"), "a listener has one schedule: either `cron` or `every`"),
            (
                "by_key",
                !has("batch"),
                "`by_key` groups the jobs of a batch, and there is no `batch`",
            ),
            ("batch", handler.batch().is_none(), "with `batch` the function takes `Vec<Job<T>>`"),
        ];
        for (name, conflict, message) in conflicts {
            if conflict && let Some(given) = self.find(name) {
                return Err(Error::new(given.name.span(), message));
            }
        }
        if !has("batch")
            && let Some(batch) = handler.batch()
        {
            let message = "`Vec<Job<T>>` needs a size: add an option such as `batch = 100`";
            return Err(Error::new_spanned(batch.written, message));
        }
        let at = handler.name.span();
        if handler.input().is_none() && !has("cron") && !has("every") {
            return Err(Error::new(
                at,
                "a listener takes a `Job<T>`, unless it has `cron` or `every`",
            ));
        }
        let unfit = |error| Error::new(at, format!("{error}, with `queue = \"...\"`"));
        check_name("queue", &self.queue(handler.name)).map_err(unfit)
    }

    fn find(&self, name: &str) -> Option<&Given> {
        self.0.iter().find(|given| given.name == name)
    }
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self::default();
        for given in input.parse_terminated(Given::parse, Token![,])? {
            if options.find(&given.name.to_string()).is_some() {
                return Err(Error::new(
                    given.name.span(),
                    format!("`{}` is given twice", given.name),
                ));
            }
            options.0.push(given);
        }
        Ok(options)
    }
}

impl Parse for Given {
    fn parse(input: ParseStream) -> Result<Self> {
        let unnamed = input.error("expected an option, such as `queue = \"orders\"`");
        let name = Ident::parse_any(input).map_err(|_| unnamed)?;
        let form = Form::of(&name)?;
        let misshapen =
            |at: Span| Error::new(at, format!("write it like `{name}{}`", form.example()));
        let equals = input.parse::<Option<Token![=]>>()?.is_some();
        let at = if equals { input.span() } else { name.span() };
        let value = match (form, equals) {
            (Form::Flag, false) => String::new(),
            (Form::Flag, true) | (_, false) => return Err(misshapen(at)),
            (Form::Value(Kind::Count { .. }), true) => {
                input.parse::<LitInt>().map_err(|_| misshapen(at))?.base10_digits().to_owned()
            }
            (_, true) => input.parse::<LitStr>().map_err(|_| misshapen(at))?.value(),
        };
        form.check(&name.to_string(), &value).map_err(|message| Error::new(at, message))?;
        Ok(Self { name, value })
    }
}

impl Form {
    fn of(name: &Ident) -> Result<Self> {
        if let Some((_, form)) = known().find(|(known, _)| name == known) {
            return Ok(form);
        }
        let typed = name.to_string();
        let hint = match meant(&typed, known().map(|(known, _)| known)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => {
                let names: Vec<_> = known().map(|(known, _)| known).collect();
                format!("the options are {}", names.join(", "))
            }
        };
        Err(Error::new(name.span(), format!("unknown option `{typed}`; {hint}")))
    }

    fn example(self) -> &'static str {
        match self {
            Self::Flag => "",
            Self::Name => " = \"orders\"",
            Self::Cron => " = \"30 9 * * MON-FRI\"",
            Self::Zone => " = \"Asia/Shanghai\"",
            Self::Value(Kind::Count { .. }) => " = 10",
            Self::Value(Kind::Duration { .. }) => " = \"30s\"",
            Self::Value(Kind::Rate { .. }) => " = \"20/1m\"",
            Self::Value(Kind::Backoff) => " = \"1s..1h\"",
            Self::Value(_) => " = \"...\"",
        }
    }

    fn check(self, name: &str, value: &str) -> std::result::Result<(), String> {
        let read = match self {
            Self::Flag => Ok(()),
            Self::Name => check_name(name, value),
            Self::Cron => Cron::check(value, "UTC"),
            Self::Zone => parse_zone(value).map(drop),
            Self::Value(kind) => match kind.check(value) {
                Ok(()) => Ok(()),
                Err(Refusal::Unreadable(error)) => Err(error),
                Err(Refusal::Breaks(rule)) => return Err(format!("`{name}` {rule}")),
            },
        };
        read.map_err(|error| error.to_string())
    }
}

/// The option that `typed` misspells, or that other queues call by that name.
fn meant<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    match typed {
        "retries" | "retry" | "max_retries" | "max_attempts" => Some("attempts"),
        "timezone" | "time_zone" | "zone" => Some("tz"),
        "interval" | "period" => Some("every"),
        "workers" | "threads" => Some("concurrency"),
        "name" => Some("queue"),
        _ => known
            .map(|known| (strsim::jaro_winkler(typed, known), known))
            .filter(|(likeness, _)| *likeness > 0.8)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, known)| known),
    }
}
