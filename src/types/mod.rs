//! Plain values: requests, responses, errors and outcomes.

pub(crate) mod attempt;
pub(crate) mod base;
pub(crate) mod body;
pub(crate) mod causes;
pub(crate) mod class;
pub(crate) mod digest;
pub(crate) mod error;
pub(crate) mod header_pairs;
pub(crate) mod headers;
pub(crate) mod invalid;
pub(crate) mod json;
pub(crate) mod outcome;
pub(crate) mod request;
pub(crate) mod response;
pub(crate) mod runtime;
