//! What every store promises, a broker too: so no test here moves a clock, looks a job up, or
//! relies on exact order.

mod failure;
mod sending;
