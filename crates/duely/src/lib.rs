//! Delayed jobs and rate-limited delivery on SQLite, Redis or RabbitMQ.
