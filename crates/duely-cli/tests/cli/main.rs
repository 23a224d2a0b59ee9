//! The real binary, on SQLite and on a real PostgreSQL, Redis and RabbitMQ.

/// Makes three tests of each function that takes a [`Store`](store::Store).
macro_rules! on_each_store {
    ($($test:ident),+ $(,)?) => {
        mod on_sqlite {
            $(#[test] fn $test() { super::$test(&crate::store::Store::sqlite()) })+
        }
        mod on_postgres {
            $(#[test] fn $test() { super::$test(&crate::store::Store::postgres()) })+
        }
        mod on_redis {
            $(#[test] fn $test() { super::$test(&crate::store::Store::redis()) })+
        }
    };
}

mod commands;
mod container;
mod import;
mod moving;
mod operators;
mod postgres;
mod processes;
mod rabbitmq;
mod recv;
mod refusals;
mod scale;
mod schedules;
mod secrets;
mod store;
mod terminal;
mod work;
