//! What a store that can find a job promises, to the millisecond.

mod order;
