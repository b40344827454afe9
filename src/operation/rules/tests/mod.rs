mod changes;
mod claim;
mod closing;
mod converging;
pub(crate) mod fixtures;
mod keys;
mod next;
