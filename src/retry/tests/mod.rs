mod budget;
mod decision;
mod policy;
mod retry_after;
