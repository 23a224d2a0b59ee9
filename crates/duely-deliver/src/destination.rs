//! Where one job goes.

use url::Url;

pub(crate) struct Destination<'a> {
    /// The key that the job should have. A robot always has one.
    pub lane: Option<String>,
    pub url: Url,
    /// Signs each request.
    pub secret: Option<&'a str>,
    /// The robot refuses a message that lacks this.
    pub keyword: Option<&'a str>,
}
