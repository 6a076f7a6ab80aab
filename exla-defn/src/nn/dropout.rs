//! Dropout.

use exla_core::ElementType;
use exla_core::internal::invalid;

use crate::Expr;
use crate::ops::{Takes, random};
use crate::trace::op;

impl Expr {
    /// Sets each element to 0 with the chance `rate`, and scales the others so that the mean stays.
    /// Give each use [a key](crate::ops::random) of its own. A rate of 0 does nothing, as evaluation needs.
    #[doc = example!(
        "let kept = ones::<f32>([10_000]).dropout(constant(random::key(7)), 0.75);",
        "(kept.max(..), kept.mean(..).round())"
        => "4.0 and 1.0"
    )]
    #[track_caller]
    pub fn dropout(self, key: Self, rate: f64) -> Self {
        op("dropout", || {
            let spec = self.checked()?;
            Takes::Floats.check(&spec)?;
            if !(0.0..1.0).contains(&rate) {
                invalid!("the rate must be at least 0, and below 1, not {rate}");
            }
            if rate == 0.0 {
                return Ok(self);
            }
            let is_dropped = random::uniform(key, &spec.with_element(ElementType::F32)).less(rate);
            self.widened(|x| Ok(is_dropped.select(0, x * (1.0 - rate).recip())))
        })
    }
}
