//! Looking at jobs and changing them, as each interface does it.

use anyhow::Result;

/// An interface's way to look at jobs and change them. A job that is not found is an error.
pub trait Inspector {
    const PAGE: usize = 100;

    async fn list(&mut self) -> Result<Vec<String>>;
    async fn get(&mut self, id: &str) -> Result<()>;
    async fn reschedule(&mut self, id: &str) -> Result<()>;
    async fn cancel(&mut self, id: &str) -> Result<()>;
}

/// What a listing is read for.
#[derive(serde::Deserialize)]
pub struct Listed {
    pub id: String,
}
