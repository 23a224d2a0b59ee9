//! What every store promises, a broker too: so no test here moves a clock, looks a job up, or
//! relies on exact order.

mod batches;
mod failure;
mod sending;
mod shutdown;
mod topics;
mod worker;
