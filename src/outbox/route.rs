//! Which rows go to one route, and so share a circuit breaker.

use crate::types::digest::Hasher;

/// Enough to tell `/billing/customers/*/charges` from its neighbours.
const MAX_SEGMENTS: usize = 6;

/// A short digest of the path without its ids, since even its words may be secret.
pub(super) fn label(path: &str) -> String {
    let mut hasher = Hasher::default();
    let mut after_collection = false;
    for segment in path.split('/').filter(|it| !it.is_empty()).take(MAX_SEGMENTS) {
        // What follows `/users` is an id even if it is a word.
        let is_id = after_collection || !is_word(segment);
        after_collection = !is_id && segment.ends_with('s');
        hasher.field(if is_id { "*" } else { segment });
    }
    hex::encode(&hasher.finish().0[..4])
}

/// `payment_intents`, `chat.postMessage`, `Messages.json` or `v2`, but not `cus_NffrFeUf` or `8812`.
fn is_word(segment: &str) -> bool {
    let stem = segment.trim_end_matches(|it: char| it.is_ascii_digit());
    let capitals = segment.bytes().filter(u8::is_ascii_uppercase).count();
    stem == "v"
        || (segment.len() <= 40
            && capitals <= 2
            && segment.bytes().all(|it| it.is_ascii_alphabetic() || b"_-.:".contains(&it)))
}

#[cfg(test)]
mod tests {
    use super::label;

    #[test]
    fn words_tell_routes_apart_and_ids_do_not() {
        let different = [
            ("/v1/reports", "/v1/codes"),
            ("/v1/billing/reports", "/v1/billing/codes"),
            ("/v1/customers/cus_1/charges", "/v1/customers/cus_1/refunds"),
            ("/api/chat.postMessage", "/api/chat.update"),
            ("/v1/charges", "/v2/charges"),
        ];
        for (a, b) in different {
            assert_ne!(label(a), label(b), "{a} {b}");
        }
        let same = [
            ("/users/alice", "/users/bob"),
            ("/order/8812/pay", "/order/17/pay"),
            ("/customer/cus_NffrFeUfNV", "/customer/{id}"),
            ("/f/7c9e6679-7425-40de-944b-e07fc1f90ae7", "/f/a%20b"),
        ];
        for (a, b) in same {
            assert_eq!(label(a), label(b), "{a} {b}");
        }
    }
}
