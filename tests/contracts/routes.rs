use onceward::Class::{self, *};
use onceward::Contract;

fn with(routes: &[(&str, Class)]) -> Contract {
    routes.iter().fold(Contract::http(), |contract, (pattern, class)| {
        contract.route(pattern, *class).unwrap()
    })
}

#[track_caller]
pub fn assert_classes(contract: &Contract, expected: &[(&str, Class)]) {
    for (request, class) in expected {
        let (method, path) = request.split_once(' ').unwrap();
        assert_eq!(contract.classify(&method.parse().unwrap(), path), *class, "{request}");
    }
}

#[test]
fn without_a_route_the_method_decides() {
    assert_classes(
        &Contract::http(),
        &[
            ("GET /", Safe),
            ("HEAD /", Safe),
            ("OPTIONS /", Safe),
            ("TRACE /", Safe),
            ("QUERY /", Safe),
            ("PUT /", Idempotent),
            ("DELETE /", Idempotent),
            ("POST /", NonIdempotent),
            ("PATCH /", NonIdempotent),
            ("PURGE /", NonIdempotent),
        ],
    );
}

#[test]
fn a_put_that_misses_a_cautious_route_by_letter_case_or_a_base_path_is_not_repeated() {
    let contract = Contract::ietf(std::time::Duration::from_secs(3600))
        .route("PUT /Invoices", Keyed)
        .and_then(|contract| contract.route("* /Mail/{id}:Send", NonIdempotent))
        .and_then(|contract| contract.route("PUT /Search", Safe))
        .unwrap();
    assert_classes(
        &contract,
        &[
            ("PUT /Invoices", Keyed),
            ("PUT /invoices", NonIdempotent),
            ("PUT /api/2.0/Invoices", NonIdempotent),
            ("DELETE /mail/7:SEND", NonIdempotent),
            ("DELETE /invoices", Idempotent),
            ("PUT /invoices/7", Idempotent),
            ("PUT /search", Idempotent),
            ("GET /mail/7:send", Safe),
        ],
    );
    let rule = contract.explain(&onceward::Method::PUT, "/invoices");
    assert_eq!(rule, "route \"PUT /Invoices\" differs only in letter case, or by a base path");
}

#[test]
fn the_most_specific_route_wins() {
    let contract = with(&[
        ("POST /a/search", Safe),
        ("POST /a/{id}:send", NonIdempotent),
        ("POST /a/{id}", Idempotent),
        ("* /a/{id}", NonIdempotent),
        ("* /a/**", Safe),
    ]);
    assert_classes(
        &contract,
        &[
            ("POST /a/search", Safe),
            ("POST /a/7:send", NonIdempotent),
            ("POST /a/:send", Idempotent),
            ("POST /a/7", Idempotent),
            ("GET /a/7", NonIdempotent),
            ("POST /a/7/b", Safe),
            ("POST /a", Safe),
            ("POST /ab", NonIdempotent),
        ],
    );
}

#[test]
fn a_tie_goes_to_the_route_with_fewer_repeats() {
    for (one, other) in [(Safe, NonIdempotent), (NonIdempotent, Safe)] {
        let contract = with(&[("PUT /x{a}", one), ("PUT /{a}x", other)]);
        assert_classes(&contract, &[("PUT /x-x", NonIdempotent)]);
    }
}

#[test]
fn a_path_is_matched_as_a_server_would_route_it() {
    assert_classes(
        &with(&[("POST /v1/search", Safe), ("POST /v1/files/{name}", Idempotent)]),
        &[
            ("POST /v1/search/", Safe),
            ("POST /v1/%73earch?q=1", Safe),
            ("POST /v1/./x/../search", Safe),
            ("POST /v1/files/a%2Fb", Idempotent),
            ("POST /v1/search/../charges", NonIdempotent),
            ("POST /v1/files/%2e%2e", NonIdempotent),
            ("POST /v1/Search", NonIdempotent),
        ],
    );
}

#[test]
fn a_pattern_that_would_never_match_as_meant_is_refused() {
    let long = format!("POST {}", "/a".repeat(65));
    let patterns = [
        "",
        "POST",
        "POST a",
        "POST https://api.test/a",
        "POST /a?b=1",
        "POST /a/*",
        "POST /a/:id",
        "POST /a/<id>",
        "POST /**/a",
        "POST /{a",
        "POST /a}",
        "POST /a/..",
        "GET,PUT /a",
        &long,
    ];
    for pattern in patterns {
        let error = Contract::http().route(pattern, Safe).unwrap_err().to_string();
        assert!(error.starts_with("bad route"), "{pattern}: {error}");
    }
}
