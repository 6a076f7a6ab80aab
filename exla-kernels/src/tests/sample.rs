use super::every_set;
use crate::Draw;

const PLAIN: Draw = Draw { temperature: 1.0, top_k: 0, top_p: 1.0, min_p: 0.0, uniform: 0.0 };

#[test]
fn each_token_is_drawn_as_often_as_its_filtered_probability_says() {
    const PLACES: [usize; 4] = [0, 255, 256, 600];
    let mut logits = vec![f32::NEG_INFINITY; 601];
    for (place, probability) in PLACES.into_iter().zip([0.1f32, 0.4, 0.2, 0.3]) {
        logits[place] = probability.ln();
    }
    for (draw, weights) in [
        (PLAIN, [1.0, 4.0, 2.0, 3.0]),
        (Draw { temperature: 0.5, ..PLAIN }, [1.0, 16.0, 4.0, 9.0]),
        (Draw { temperature: 0.0, ..PLAIN }, [0.0, 1.0, 0.0, 0.0]),
        (Draw { top_k: 3, ..PLAIN }, [0.0, 4.0, 2.0, 3.0]),
        (Draw { top_k: 1, temperature: 1e30, ..PLAIN }, [0.0, 1.0, 0.0, 0.0]),
        (Draw { top_p: 0.75, ..PLAIN }, [0.0, 4.0, 2.0, 3.0]),
        (Draw { top_p: 0.75, top_k: 3, ..PLAIN }, [0.0, 4.0, 0.0, 3.0]),
        (Draw { top_p: 0.0, ..PLAIN }, [0.0, 1.0, 0.0, 0.0]),
        (Draw { min_p: 0.6, ..PLAIN }, [0.0, 4.0, 0.0, 3.0]),
    ] {
        for set in every_set() {
            let mut counts = [0.0f32; 4];
            for step in 0..=1000 {
                let token = Draw { uniform: step as f32 / 1000.0, ..draw }.token(&logits, set);
                counts[PLACES.iter().position(|&place| Some(place) == token).unwrap()] += 1.0;
            }
            for (count, weight) in counts.into_iter().zip(weights) {
                let expected = 1000.0 * weight / weights.iter().sum::<f32>();
                assert!((count - expected).abs() <= 2.0 * weight.min(1.0), "{draw:?} {counts:?}");
            }
        }
    }
}

#[test]
fn logits_that_are_no_distribution_give_no_token() {
    for logits in [&[][..], &[1.0, f32::NAN], &[1.0, f32::INFINITY], &[f32::NEG_INFINITY; 2]] {
        assert!(every_set().into_iter().all(|set| PLAIN.token(logits, set).is_none()));
    }
}
