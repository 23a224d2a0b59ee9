//! Who may do what.

use crate::problem::{Error, Problem};
use axum::http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::sync::Arc;
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

/// Who a [`Server`](crate::Server) lets in. A browser's cross-site request is always refused.
///
/// ```no_run
/// use duely_server::{Auth, Role, Token};
///
/// let auth = match std::env::var("OPS_TOKEN") {
///     Ok(secret) => Auth::tokens([Token::new(&secret, [Role::Admin])?])?,
///     Err(_) => Auth::loopback(),
/// };
/// # Ok::<_, duely_server::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Auth(Mode);

#[derive(Clone, Debug)]
enum Mode {
    Tokens(Vec<Token>),
    Open { any_host: bool, everyone: Arc<Caller> },
}

impl Auth {
    /// Callers send one of these as a bearer token.
    pub fn tokens(tokens: impl IntoIterator<Item = Token>) -> Result<Self, Error> {
        let tokens: Vec<_> = tokens.into_iter().collect();
        for (index, token) in tokens.iter().enumerate() {
            if tokens[..index].iter().any(|earlier| earlier.digest == token.digest) {
                return Err(Error::new("two tokens have the same secret; give each its own"));
            }
        }
        Ok(Self(Mode::Tokens(tokens)))
    }

    /// No token: whoever can connect is an admin, so listen on loopback only. A `Host` other than
    /// `localhost` or a loopback address is refused.
    pub fn loopback() -> Self {
        Self::open(false)
    }

    /// No token and any `Host`: middleware of your own, around the router, decides who gets in.
    pub fn delegated() -> Self {
        Self::open(true)
    }

    fn open(any_host: bool) -> Self {
        let everyone = Caller { name: None, roles: vec![Role::Admin], queues: None };
        Self(Mode::Open { any_host, everyone: Arc::new(everyone) })
    }

    pub(crate) fn is_loopback(&self) -> bool {
        matches!(self.0, Mode::Open { any_host: false, .. })
    }

    pub(crate) fn caller(&self, headers: &HeaderMap) -> Result<&Arc<Caller>, Problem> {
        let tokens = match &self.0 {
            Mode::Open { everyone, .. } => return Ok(everyone),
            Mode::Tokens(tokens) => tokens,
        };
        let refuse = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
        let secret = bearer(headers)
            .ok_or_else(|| refuse("send a token, as `Authorization: Bearer TOKEN`"))?;
        // Digests have one length, so the time taken says nothing of a secret's length either.
        let digest = digest(secret);
        let token = tokens.iter().find(|token| token.digest.ct_eq(&digest).into());
        token.map(|token| &token.caller).ok_or_else(|| refuse("this server has no such token"))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret)
}

fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret.trim()).into()
}

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Send, import and publish new jobs, and cancel or move one by its id.
    Send,
    /// Claim and settle jobs.
    Work,
    /// See jobs, queues and metrics.
    Read,
    /// Everything.
    Admin,
}

impl Role {
    pub(crate) const ALL: [Self; 4] = [Self::Send, Self::Work, Self::Read, Self::Admin];
}

/// A secret, and what its bearer may do.
///
/// ```
/// use duely_server::{Role, Token};
///
/// # let secret = "4f9c2d7e8b1a6035";
/// let mailer = Token::new(secret, [Role::Work, Role::Read])?.name("mailer").queues(["mail.*"])?;
/// # Ok::<_, duely_server::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Token {
    digest: [u8; 32],
    caller: Arc<Caller>,
}

impl Token {
    /// A token with these roles on every queue. Space around the secret is ignored.
    pub fn new(secret: &str, roles: impl IntoIterator<Item = Role>) -> Result<Self, Error> {
        let secret = secret.trim();
        if secret.is_empty() {
            return Err(Error::new("the token is empty; `openssl rand -hex 32` makes a good one"));
        }
        if !secret.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Err(Error::new("the token must be printable ASCII, to fit in an HTTP header"));
        }
        let caller = Caller { name: None, roles: roles.into_iter().collect(), queues: None };
        if caller.roles.is_empty() {
            return Err(Error::new("the token has no role; give it send, work, read or admin"));
        }
        Ok(Self { digest: digest(secret), caller: Arc::new(caller) })
    }

    /// Names the token, for `/v1/me`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.caller).name = Some(name.into());
        self
    }

    /// Limits the token to these queues. `mail.*` means all whose names start with `mail.`.
    pub fn queues(
        mut self,
        queues: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        let queues: Vec<String> = queues.into_iter().map(Into::into).collect();
        if queues.is_empty() {
            return Err(Error::new("the token's list of queues is empty; leave it out for all"));
        }
        for queue in queues.iter().filter(|queue| *queue != "*") {
            duely_syntax::check_name("queue", queue.strip_suffix('*').unwrap_or(queue))
                .map_err(Error::new)?;
        }
        let is_limit = !queues.iter().any(|queue| queue == "*");
        Arc::make_mut(&mut self.caller).queues = is_limit.then_some(queues);
        Ok(self)
    }
}

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Token").field(&self.caller).finish()
    }
}

/// Whoever made a request.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub name: Option<String>,
    roles: Vec<Role>,
    /// `None` for all of them.
    pub queues: Option<Vec<String>>,
}

impl Caller {
    pub(crate) fn has(&self, role: Role) -> bool {
        self.roles.iter().any(|&held| held == role || held == Role::Admin)
    }

    pub(crate) fn reaches(&self, queue: &str) -> bool {
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => queue.starts_with(start),
            None => queue == pattern,
        };
        self.queues.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }

    pub(crate) fn require(&self, role: Role) -> Result<(), Problem> {
        if self.has(role) {
            return Ok(());
        }
        let role = format!("{role:?}").to_lowercase();
        Err(Problem::forbidden(format!("this needs the `{role}` role, which the token lacks")))
    }

    pub(crate) fn require_queue(&self, queue: &str) -> Result<(), Problem> {
        if self.reaches(queue) {
            return Ok(());
        }
        Err(Problem::forbidden(format!("the token is limited to queues other than {queue:?}")))
    }

    /// For what touches, or tells of, queues that the caller has not named.
    pub(crate) fn require_every_queue(&self) -> Result<(), Problem> {
        match self.queues {
            None => Ok(()),
            Some(_) => Err(Problem::forbidden("this needs a token that is not limited to queues")),
        }
    }
}
