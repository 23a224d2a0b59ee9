//! What each queue setting is called, what it means, and which values it takes.

mod kind;
mod table;

pub use kind::{Kind, Refusal};
pub use table::{ALL, OPTIONS};

/// The value that lifts a limit. A setting takes it only if it is also the default.
pub const OFF: &str = "off";

/// One setting of a queue.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Definition {
    /// Its name, as it is stored.
    pub name: &'static str,
    /// One sentence, with values between backticks.
    pub meaning: &'static str,
    /// Its value when nobody has chosen one.
    pub default: &'static str,
    /// A value other than the default.
    pub example: &'static str,
    /// The values that it takes.
    pub kind: Kind,
}

impl Definition {
    /// The setting of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|setting| setting.name == name)
    }

    /// Whether `text` turns the setting off.
    pub fn is_off(&self, text: &str) -> bool {
        text == OFF && self.default == OFF
    }

    /// Its meaning and its default, for a place that shows no Markdown.
    pub fn help(&self) -> String {
        format!("{} The default is {}.", self.meaning.replace('`', ""), self.default)
    }
}
