//! An OpenAPI document as a list of operations, whatever its version.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use anyhow::ensure;
use onceward::{Method, Url};
use percent_encoding::percent_decode_str;
use serde_json::Value;

const METHODS: [&str; 9] =
    ["get", "head", "options", "trace", "query", "post", "put", "patch", "delete"];
/// Ends a cycle of references to references.
const MAX_HOPS: usize = 32;

pub struct Spec {
    root: Value,
    warnings: RefCell<BTreeSet<String>>,
}

pub struct Operation<'a> {
    pub method: Method,
    /// With the base path.
    pub path: String,
    pub fields: &'a Value,
    /// Its own, then those of its path.
    pub parameters: Vec<&'a Value>,
}

impl fmt::Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

impl Spec {
    pub fn new(root: Value) -> anyhow::Result<Self> {
        // YAML reads an unquoted `3.0` as a number.
        let has_major = |field: &str, major| {
            root[field].to_string().trim_matches('"').split('.').next() == Some(major)
        };
        ensure!(
            has_major("openapi", "3") || has_major("swagger", "2"),
            "it has no \"openapi\" field of version 3, and no \"swagger\" field of version 2"
        );
        ensure!(root["paths"].is_object() || root["paths"].is_null(), "its \"paths\" is not a map");
        Ok(Self { root, warnings: RefCell::default() })
    }

    pub fn root(&self) -> &Value {
        &self.root
    }

    pub fn warn(&self, warning: impl fmt::Display) {
        self.warnings.borrow_mut().insert(warning.to_string());
    }

    pub fn into_warnings(self) -> BTreeSet<String> {
        self.warnings.into_inner()
    }

    pub fn operations(&self) -> Vec<Operation<'_>> {
        let root_base = self.base_path(&self.root);
        let root_base = root_base.as_deref().or(self.root["basePath"].as_str());
        let mut operations = Vec::new();
        for (path, item) in members(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-"))
        {
            let item = self.resolve(item);
            let item_base = self.base_path(item);
            for (name, fields) in members(item).filter(|(name, _)| METHODS.contains(name)) {
                let Ok(method) = crate::args::method(name) else { continue };
                let own_base = self.base_path(fields);
                let base = own_base.as_deref().or(item_base.as_deref()).or(root_base);
                let parameters = items(&fields["parameters"]).chain(items(&item["parameters"]));
                operations.push(Operation {
                    method,
                    path: join(base.unwrap_or_default(), path),
                    fields,
                    parameters: parameters.map(|parameter| self.resolve(parameter)).collect(),
                });
            }
        }
        operations
    }

    /// The path of the first of `holder`'s servers.
    fn base_path(&self, holder: &Value) -> Option<String> {
        let mut paths = items(&holder["servers"]).filter_map(|server| self.server_path(server));
        let first = paths.next()?;
        for other in paths.filter(|other| *other != first) {
            self.warn(format_args!(
                "routes are under the first server's base path {first:?}, and not under {other:?}"
            ));
        }
        Some(first)
    }

    fn server_path(&self, server: &Value) -> Option<String> {
        let template = server["url"].as_str()?;
        let mut pieces = template.split('{');
        let mut url = pieces.next().unwrap_or_default().to_owned();
        for (name, rest) in pieces.map(|piece| piece.split_once('}').unwrap_or((piece, ""))) {
            match &server["variables"][name]["default"] {
                Value::String(default) => url += default,
                Value::Number(default) => url += &default.to_string(),
                _ => url += &format!("{{{name}}}"),
            }
            url += rest;
        }
        // A server's URL may be relative.
        match Url::parse("http://base.invalid").and_then(|base| base.join(&url)) {
            Ok(url) => {
                let path = url.path().replace("%7B", "{").replace("%7D", "}");
                Some(path.trim_end_matches('/').to_owned())
            }
            Err(error) => {
                self.warn(format_args!("the server {template:?} gives no base path: {error}"));
                None
            }
        }
    }

    /// What `value` stands for: itself, or the end of its references, or else null.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> &'a Value {
        for _ in 0..MAX_HOPS {
            match self.target(value) {
                Some(target) => value = target,
                None => return value,
            }
        }
        self.warn(format_args!("the reference {} is part of a cycle", value["$ref"]));
        &Value::Null
    }

    /// Where `value`'s `$ref` points, if it has one. Nothing outside the file is read.
    pub fn target(&self, value: &Value) -> Option<&Value> {
        let reference = value["$ref"].as_str()?;
        let pointer = reference.strip_prefix('#').map(percent_decode_str);
        let target = pointer.and_then(|pointer| self.root.pointer(&pointer.decode_utf8_lossy()));
        Some(target.unwrap_or_else(|| {
            self.warn(format_args!(
                "{reference:?} is not in this file, so any key in it is missed"
            ));
            &Value::Null
        }))
    }
}

fn join(base: &str, path: &str) -> String {
    let path = path.trim_start_matches('/');
    match base.trim_matches('/') {
        "" => format!("/{path}"),
        base => format!("/{base}/{path}"),
    }
}

pub fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
