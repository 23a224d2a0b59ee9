use unicode_properties::{GeneralCategoryGroup as Group, UnicodeGeneralCategory};

use crate::Error;

const LONGEST: usize = 100;

/// Checks the name of a queue, topic or namespace; `kind` says which, for the message.
///
/// A name is up to 100 bytes of letters and digits in any script, and `. _ - :`.
pub fn check_name(kind: &str, name: &str) -> Result<(), Error> {
    let cause = if name.is_empty() {
        "it is empty".to_owned()
    } else if name.len() > LONGEST {
        format!("it is {} bytes long, and the limit is {LONGEST}", name.len())
    } else if matches!(name, "." | "..") {
        "it cannot be part of a URL's path".to_owned()
    } else if let Some(c) = first_stray(name) {
        format!("{c:?} is not a letter, a digit or one of `. _ - :`")
    } else {
        return Ok(());
    };
    Err(Error::new(&format!("{kind} name"), name, cause, "`orders` or `billing.reminders-2`"))
}

fn first_stray(name: &str) -> Option<char> {
    let mut in_word = false;
    name.chars().find(|&c| {
        in_word = match c.general_category_group() {
            Group::Letter | Group::Number => true,
            // A combining mark is part of the letter before it.
            Group::Mark => in_word,
            _ => false,
        };
        !in_word && !matches!(c, '.' | '_' | '-' | ':')
    })
}
