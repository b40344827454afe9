//! Contracts: routes, files, and each preset against a server that behaves as its provider does.

mod files;
mod properties;
mod routes;
