//! The HTTP API and dashboard of Duely, as an axum Router.
