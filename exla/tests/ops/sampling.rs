//! Which logits top-k and top-p keep.

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::cases::check;
use crate::common::programs::seed;
use crate::layers::noise;
use crate::reference::*;

#[test]
fn top_k_keeps_the_largest_with_their_equals() {
    let logits = floats([1.0, 3.0, 2.0, 2.0, -INF]);
    check(|cases| {
        cases.add([&logits], |[x]| x.keep_top_k(1), floats([-INF, 3.0, -INF, -INF, -INF]));
        cases.add([&logits], |[x]| x.keep_top_k(2), floats([-INF, 3.0, 2.0, 2.0, -INF]));
        cases.add([&logits], |[x]| x.keep_top_k(99), logits.clone());

        let many = noise(&mut StdRng::seed_from_u64(seed()), Bf16, &[3, 301]);
        for k in [1, 40, 300] {
            let expected = lanes(&many, 1, |row, own| {
                let ahead = row.iter().filter(|x| **x > row[own]).count();
                if ahead < k { row[own] } else { -INF }
            });
            cases.add([&many], move |[x]| x.keep_top_k(k), expected);
        }
    });
}

#[test]
fn top_p_keeps_the_fewest_that_reach_the_share() {
    let logits = map(&noise(&mut StdRng::seed_from_u64(seed()), F32, &[3, 301]), |x| 6.0 * x);
    check(|cases| {
        for p in [0.0, 0.05, 0.5, 0.9, 0.999, 1.0] {
            let expected = lanes(&logits, 1, |row, own| {
                let total: f64 = row.iter().map(|x| x.exp()).sum();
                let ahead: f64 = row.iter().filter(|x| **x > row[own]).map(|x| x.exp()).sum();
                if ahead == 0.0 || ahead < p * total { row[own] } else { -INF }
            });
            cases.add([&logits, &tensor(F32, &[], [p])], |[x, p]| x.keep_top_p(p), expected);
        }
        let tied = tensor(Bf16, &[4], [2.0, -INF, 2.0, 0.0]);
        cases.add([&tied], |[x]| x.keep_top_p(0.1), tensor(Bf16, &[4], [2.0, -INF, 2.0, -INF]));
    });
}
