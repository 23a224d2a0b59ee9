//! The one error type.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// A result whose error is Duely's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The text is for people and holds no credentials; programs match on
/// [`kind`](Self::kind).
///
/// When the system or a store's driver failed, [`source`](std::error::Error::source) is its error,
/// such as an [`io::Error`](std::io::Error). The text is whole without it.
///
/// ```
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let mail = duely::Duely::connect("memory://").await?.queue::<String>("mail");
/// let error = mail.retry("mail-7").await.unwrap_err();
/// assert_eq!(error.kind(), duely::ErrorKind::NotFound);
/// assert_eq!(error.to_string(), r#"queue `mail` has no dead job "mail-7""#);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    stored: usize,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

// The source is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, name, time, setting or other input cannot be used.
    Invalid,
    /// A payload, id, key or set of headers is over its limit.
    TooLarge,
    /// The queue, the key or the store itself has no room.
    Full,
    /// A row asks for more than [`import_new`](crate::Queue::import_new) allows.
    Forbidden,
    /// There is no such job.
    NotFound,
    /// The job's present state does not allow this.
    Conflict,
    /// This kind of store cannot do that.
    Unsupported,
    /// The store could not be reached, and nothing was changed.
    Unavailable,
    /// The store's reply was lost: the change may or may not have been made.
    Uncertain,
    /// The store refused, or holds data that cannot be read.
    Store,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: shorten(message.to_string()), stored: 0, source: None }
    }

    /// An error that says what `source` says. See [`with_source`](Self::with_source).
    pub(crate) fn caused_by(
        kind: ErrorKind,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, &source).with_source(source)
    }

    /// Keeps the error that led to this one. Callers print a source as they do the message, so it
    /// must quote no credential and no payload.
    pub(crate) fn with_source(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn damaged(what: &str) -> Self {
        Self::new(ErrorKind::Store, format!("the store holds a damaged {what}"))
    }

    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = shorten(format!("{context}: {}", self.message));
        self
    }

    pub(crate) fn after_storing(mut self, stored: usize) -> Self {
        self.stored = stored;
        self
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How many jobs at the start of a bulk send were stored before it failed.
    pub fn stored(&self) -> usize {
        self.stored
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `main` prints a returned error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

#[doc(hidden)]
impl From<duely_syntax::Error> for Error {
    fn from(error: duely_syntax::Error) -> Self {
        Self::invalid(error)
    }
}

/// A message may quote input of any size. Its two ends say what is wrong.
fn shorten(message: String) -> String {
    const LONGEST: usize = 4000;
    const END: usize = 200;
    if message.len() <= LONGEST {
        return message;
    }
    let head = message.floor_char_boundary(END);
    let tail = message.floor_char_boundary(message.len() - END);
    format!("{}...{}", &message[..head], &message[tail..])
}

/// Refuses a name that is not one of `known`, and suggests the one that was meant.
pub(crate) fn unknown(what: &str, name: &str, known: &[&str]) -> Error {
    let name = &name[..name.floor_char_boundary(100)];
    let nearest = known.iter().min_by_key(|known| strsim::osa_distance(name, known));
    Error::invalid(match nearest.filter(|near| strsim::osa_distance(name, near) <= 2) {
        Some(near) => format!("unknown {what} {name:?}; did you mean `{near}`?"),
        None => format!("unknown {what} {name:?}; use one of: {}", known.join(", ")),
    })
}

/// The refusal of a broker.
pub(crate) fn unsupported(feature: &str) -> Error {
    let message = format!(
        "RabbitMQ does not support {feature}, as a broker cannot find one message or keep shared \
         state; use a SQLite, PostgreSQL or Redis store, with the relay to deliver to RabbitMQ"
    );
    Error::new(ErrorKind::Unsupported, message)
}
