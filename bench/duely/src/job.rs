//! A job as the plan describes it, whatever interface sends it.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use workload::{Message, Plan};

pub const QUEUE: &str = "q";
pub const TOPIC: &str = "t";
/// How many jobs a worker runs at once.
pub const CONCURRENCY: usize = 100;

pub trait Body: From<Message> + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its job's number and due time.
    fn mark(&self) -> (u64, u64);

    fn handle(&self) {
        let (i, due) = self.mark();
        workload::handle(i, due);
    }
}

impl Body for Message {
    fn mark(&self) -> (u64, u64) {
        (self.i, self.due)
    }
}

/// A payload too small for a [`Message`]: the job's number, in ten digits.
#[derive(Serialize, Deserialize)]
pub struct Tiny(u64);

impl Tiny {
    pub const SIZE: usize = 10;
    const FIRST: u64 = 1_000_000_000;
}

impl From<Message> for Tiny {
    fn from(message: Message) -> Self {
        Self(Self::FIRST + message.i)
    }
}

impl Body for Tiny {
    fn mark(&self) -> (u64, u64) {
        (self.0 - Self::FIRST, 0)
    }
}

pub fn queue_name(index: u64) -> String {
    if index == 0 { QUEUE.into() } else { format!("{QUEUE}{index}") }
}

pub fn key(plan: &Plan, message: &Message) -> Option<String> {
    message.i.checked_rem(plan.keys).map(|key| format!("g{key}"))
}

/// The messages as JSON Lines, for an import.
pub fn rows<T: Body>(plan: &Plan, messages: impl IntoIterator<Item = Message>) -> Vec<u8> {
    #[derive(Serialize)]
    struct Row<T> {
        at: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<String>,
        payload: T,
    }
    let mut rows = Vec::new();
    for message in messages {
        let at = message.due;
        let id = plan.ids.then(|| message.id());
        let key = key(plan, &message);
        let row = Row { at, id, key, payload: T::from(message) };
        serde_json::to_writer(&mut rows, &row).expect("a row is JSON");
        rows.push(b'\n');
    }
    rows
}
