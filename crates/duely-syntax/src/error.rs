use std::fmt::{self, Display, Write};

/// How many characters of a value, or of a cause that may quote it, a message shows.
const SHOWN: usize = 120;

/// Text that cannot be read. The message names the value, the cause and the right form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(what: &str, value: &str, cause: impl Display, example: &str) -> Self {
        let cause = cause.to_string();
        let cause = Tame(cause.trim_end_matches('.'));
        Self(format!("invalid {what} {}: {cause}; write it like {example}", Self::quote(value)))
    }

    /// `value` as a message shows it, for a caller that must find it there and hide it.
    pub fn quote(value: &str) -> String {
        format!("`{}`", Tame(value))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// A user's text, cut short and with nothing in it that a terminal would obey or hide.
struct Tame<'a>(&'a str);

impl Display for Tame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use unicode_properties::{GeneralCategoryGroup::Other, UnicodeGeneralCategory};

        let mut chars = self.0.chars();
        for c in chars.by_ref().take(SHOWN) {
            match c.general_category_group() {
                Other => write!(f, "{}", c.escape_default())?,
                _ => f.write_char(c)?,
            }
        }
        chars.next().map_or(Ok(()), |_| f.write_str("..."))
    }
}
