//! The `#[listener]` attribute. Use it through the `duely` crate.

mod expand;
mod handler;
mod options;

use proc_macro::TokenStream;
use quote::quote;
use syn::{ItemFn, parse_macro_input};

use crate::handler::Handler;
use crate::options::Options;

macro_rules! markdown_table {
    ($($name:ident: $type:ty {
        meaning: $meaning:literal, default: $default:literal, example: $example:literal,
        $($other_columns:tt)+
    })+) => {
        concat!(
            " | Setting | Example | Default | Meaning |\n |---|---|---|---|\n",
            $(" | `", stringify!($name), "` | `", $example, "` | `", $default, "` | ", $meaning, " |\n",)+
        )
    };
}

/// Makes a function the listener of a queue.
///
/// The function takes a `Job<T>`, or a `Vec<Job<T>>` with `batch`, and any number of `State<S>`,
/// in any order. With `cron` or `every` the job may be left out. It returns `()` or a
/// `Result<(), E>`. A function that is not `async` runs on the blocking pool.
///
/// The function stays callable as it is. Beside it appears a type of the same name:
///
/// | Call | Gives |
/// |---|---|
/// | `NAME::listener()` | The `Listener`, for `Worker::listen`. `Worker::discover` finds it too. |
/// | `NAME::queue(&duely)` | A `Queue<T>` to send to, with the listener's settings. |
///
/// # Options
///
/// All are optional, and all are checked at compile time.
///
/// | Option | Meaning |
/// |---|---|
/// | `queue = "orders"` | The queue. By default the function's name, or `TOPIC.NAME` with a topic. |
/// | `topic = "orders"` | Binds the queue to a topic, so it gets a copy of each published job. |
/// | `concurrency = 16` | How many calls run at once in one worker. |
/// | `batch = 100` | The most jobs in one call, up to 1000. |
/// | `by_key` | With `batch`: the jobs of one call share a key. |
/// | `cron = "30 9 * * MON-FRI"` | Makes a job at each tick. Five fields, six with seconds first, or seven with a year. |
/// | `tz = "Asia/Shanghai"` | The time zone of `cron`; UTC by default. |
/// | `every = "5m"` | Makes a job at a fixed period. |
///
/// The rest are settings of the queue. They live in the store, so every process obeys them. A count
/// is a number, as in `attempts = 5`, and any other value is a string, as in `delay = "5s"`.
///
#[doc = duely_syntax::with_setting_rows!(markdown_table)]
#[proc_macro_attribute]
pub fn listener(options: TokenStream, function: TokenStream) -> TokenStream {
    let function = parse_macro_input!(function as ItemFn);
    let options = syn::parse::<Options>(options);
    let (companion, error) = match Handler::read(&function.sig) {
        Err(error) => (None, Some(error)),
        Ok(handler) => {
            let checked = options.and_then(|options| options.fit(&handler).map(|()| options));
            // The type appears even after a mistake, so that its uses add no errors of their own.
            let error = checked.as_ref().err().cloned();
            (Some(expand::companion(&function, &handler, &checked.unwrap_or_default())), error)
        }
    };
    let error = error.map(syn::Error::into_compile_error);
    quote!(#function #companion #error).into()
}
