//! A contract's routes, in a tree by path segment so that a large API costs little to search.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use http::Method;

use super::pattern::{Case, NormalPath, Pattern, Segment, fills};
use super::{Class, KeyRule};

const MAX_BASE_SEGMENTS: usize = 8;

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
        self.search(method, NormalPath::new(path).segments(), Case::Exact)
    }

    /// A route that forbids a repeat without a key, and matches if letter case is ignored, and
    /// the start of the path, which may be a base URL's.
    pub(super) fn near_miss(&self, method: &Method, path: &str) -> Option<&Route> {
        let path = NormalPath::new(path);
        let below = |base| self.search(method, path.segments().skip(base), Case::Any);
        let bases = 0..path.segments().take(MAX_BASE_SEGMENTS + 1).count().max(1);
        bases.filter_map(below).find(|it| matches!(it.class, Class::Keyed | Class::NonIdempotent))
    }

    /// Goes no deeper than the tree, however long the path is.
    fn search<'p>(
        &self,
        method: &Method,
        mut segments: impl Iterator<Item = &'p str> + Clone,
        case: Case,
    ) -> Option<&Route> {
        let open_ended = by_method(&self.rest, method);
        let Some(segment) = segments.next() else {
            return by_method(&self.ending, method).or(open_ended);
        };
        let below = self.children(segment, case);
        let below = below.filter_map(|child| child.search(method, segments.clone(), case));
        below.max_by(|a, b| precedence(a, b)).or(open_ended)
    }

    fn children(&self, segment: &str, case: Case) -> impl Iterator<Item = &Self> {
        let (exact, any_case) = match case {
            Case::Exact => (self.literals.get(segment), None),
            Case::Any => (None, Some(&self.literals)),
        };
        let any_case = any_case.into_iter().flatten();
        let any_case = any_case.filter(move |(text, _)| text.eq_ignore_ascii_case(segment));
        let templates =
            self.templates.iter().filter(move |(pieces, _)| fills(pieces, segment, case));
        let literals = exact.into_iter().chain(any_case.map(|(_, child)| child));
        literals.chain(templates.map(|(_, child)| child))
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
