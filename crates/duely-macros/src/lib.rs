//! The `#[listener]` attribute. Use it through the `duely` crate.

mod expand;
mod handler;
mod options;

use proc_macro::TokenStream;
use quote::quote;
use syn::{ItemFn, parse_macro_input};

use crate::handler::Handler;
use crate::options::Options;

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
/// | `cron = "30 9 * * MON-FRI"` | Makes a job at each tick. Five fields, or six with seconds first. |
/// | `tz = "Asia/Shanghai"` | The time zone of `cron`; UTC by default. |
/// | `every = "5m"` | Makes a job at a fixed period. |
///
/// The rest are settings of the queue. They live in the store, so every process obeys them.
///
/// | Option | Meaning |
/// |---|---|
/// | `delay = "5s"` | The delay of a send that names no time. |
/// | `attempts = 10` | How often a job is tried before it is dead. |
/// | `backoff = "1s..1h"` | Waits between attempts: doubling, or a list such as `"15s,15s,30s"`. |
/// | `timeout = "15m"` | How long one attempt may run. |
/// | `lease = "30s"` | How long a job stays with a worker that has gone silent; at least 100ms. |
/// | `rate = "20/1m"` | The most starts in any window; `"100/1m,5/1s"` for several. |
/// | `capacity = 1000` | How many jobs the queue holds before a send finds it full. |
/// | `key_rate = "20/1m"` | As `rate`, for each key. |
/// | `key_gap = "500ms"` | The pause between two jobs of one key. |
/// | `key_capacity = 50` | As `capacity`, for each key. |
/// | `keep_done = "1d"` | How long finished jobs can be looked up. |
/// | `dedupe_for = "1h"` | How long an id stays taken after its job is done. |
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
