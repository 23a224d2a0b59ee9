//! The dashboard's pages.

const OVERVIEW: &str = "overview?queue=q";
const TIMELINE: &str = "queues/q/timeline";

/// The name of each page or listing, and what it asks of the API.
pub const PAGES: [(&str, &[&str]); 14] = [
    ("queues-and-workers", &["overview"]),
    ("queue", &[OVERVIEW, TIMELINE, "queues/q/jobs?limit=50"]),
    ("job", &["queues/q/jobs/job-499", "queues/q/jobs/job-499/why", "queues/q"]),
    ("schedules", &["schedules", "queues/q"]),
    ("doctor", &["doctor"]),
    ("list-scheduled", &["queues/q/jobs?state=scheduled&limit=50"]),
    ("list-ready", &["queues/q/jobs?state=ready&limit=50"]),
    ("list-running", &["queues/q/jobs?state=running&limit=50"]),
    ("list-dead", &["queues/q/jobs?state=dead&limit=50"]),
    ("list-done", &["queues/q/jobs?state=done&limit=50"]),
    ("list-key", &["queues/q/jobs?key=g77&limit=50"]),
    ("list-key-ready", &["queues/q/jobs?key=g77&state=ready&limit=50"]),
    ("list-key-dead", &["queues/q/jobs?key=g77&state=dead&limit=50"]),
    ("list-keys", &["queues/q/keys?from=g5&limit=50", "queues/q"]),
];
