//! Duely listeners that deliver jobs to webhooks, chat robots and RabbitMQ.
