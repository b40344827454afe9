//! A contract's routes, in a tree by path segment so that a large API costs little to search.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use http::Method;

use super::pattern::{NormalPath, Pattern, Segment, fills};
use super::{Class, KeyRule};

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Route {
    pub(super) pattern: Pattern,
    pub(super) class: Class,
    pub(super) key: KeyRule,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Routes {
    /// The routes whose path ends here, by method.
    ending: BTreeMap<String, Route>,
    /// Those that go on with `**`, by method.
    rest: BTreeMap<String, Route>,
    literals: BTreeMap<String, Routes>,
    templates: BTreeMap<Vec<String>, Routes>,
}

impl Routes {
    /// Adds a route, and gives back the one with an equal pattern that it replaces.
    pub(super) fn insert(&mut self, route: Route) -> Option<Route> {
        let method = route.pattern.method().to_owned();
        let mut node = self;
        for segment in route.pattern.segments() {
            node = match segment {
                Segment::Literal(text) => node.literals.entry(text.clone()).or_default(),
                Segment::Template(pieces) => node.templates.entry(pieces.clone()).or_default(),
                Segment::Rest => return node.rest.insert(method, route),
            };
        }
        node.ending.insert(method, route)
    }

    /// The most specific route that matches.
    pub(super) fn find(&self, method: &Method, path: &str) -> Option<&Route> {
        self.search(method, path, Self::children_for)
    }

    /// A route that forbids a bare repeat, and that a server blind to letter case would take
    /// this path for.
    pub(super) fn near_miss(&self, method: &Method, path: &str) -> Option<&Route> {
        let route = self.search(method, path, Self::children_in_any_case)?;
        matches!(route.class, Class::Keyed | Class::NonIdempotent).then_some(route)
    }

    fn search<'r>(
        &'r self,
        method: &Method,
        path: &str,
        add_children: impl Fn(&'r Self, &str, &mut Vec<&'r Self>),
    ) -> Option<&'r Route> {
        let mut matching = Vec::new();
        let (mut nodes, mut children) = (vec![self], Vec::new());
        for segment in NormalPath::new(path).segments() {
            matching.extend(nodes.iter().filter_map(|node| by_method(&node.rest, method)));
            nodes.drain(..).for_each(|node| add_children(node, segment, &mut children));
            std::mem::swap(&mut nodes, &mut children);
        }
        let last = nodes.iter().flat_map(|node| [&node.rest, &node.ending]);
        matching.extend(last.filter_map(|routes| by_method(routes, method)));
        matching.into_iter().max_by(|a, b| precedence(a, b))
    }

    fn children_for<'r>(&'r self, segment: &str, found: &mut Vec<&'r Self>) {
        let templates = self.templates.iter().filter(|(pieces, _)| fills(pieces, segment));
        found.extend(self.literals.get(segment));
        found.extend(templates.map(|(_, child)| child));
    }

    fn children_in_any_case<'r>(&'r self, segment: &str, found: &mut Vec<&'r Self>) {
        let literals = self.literals.iter().filter(|(text, _)| text.eq_ignore_ascii_case(segment));
        let templates = self.templates.iter().filter(|(pieces, _)| {
            let pieces: Vec<_> = pieces.iter().map(|piece| piece.to_ascii_lowercase()).collect();
            fills(&pieces, &segment.to_ascii_lowercase())
        });
        found.extend(literals.map(|(_, child)| child).chain(templates.map(|(_, child)| child)));
    }

    /// Every route, ordered by path.
    pub(super) fn all(&self) -> Vec<&Route> {
        let children = self.literals.values().chain(self.templates.values());
        let own = self.ending.values().chain(self.rest.values());
        own.chain(children.flat_map(Self::all)).collect()
    }
}

fn by_method<'r>(routes: &'r BTreeMap<String, Route>, method: &Method) -> Option<&'r Route> {
    routes.get(method.as_str()).or_else(|| routes.get("*"))
}

/// A tie between equally specific routes goes to the one that allows fewer repeats.
fn precedence(a: &Route, b: &Route) -> Ordering {
    let caution = |route: &Route| match route.class {
        Class::Safe => 0,
        Class::Idempotent => 1,
        Class::Keyed => 2,
        Class::NonIdempotent => 3,
    };
    a.pattern.cmp_specificity(&b.pattern).then(caution(a).cmp(&caution(b)))
}
