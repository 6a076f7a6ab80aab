//! The figures of one row: their medians, their spread, and how they stand against the goals.

use std::collections::BTreeMap;
use std::fmt;

/// Each contender's figures, one for each round.
pub struct Samples(pub BTreeMap<&'static str, Vec<f64>>);

impl FromIterator<(&'static str, f64)> for Samples {
    fn from_iter<I: IntoIterator<Item = (&'static str, f64)>>(figures: I) -> Self {
        let mut samples = BTreeMap::<_, Vec<_>>::new();
        for (name, figure) in figures {
            samples.entry(name).or_default().push(figure);
        }
        Self(samples)
    }
}

impl Samples {
    /// The median.
    pub fn get(&self, name: &str) -> f64 {
        quantile(&self.0[name], 0.5)
    }

    /// The medians under the contenders' names, and the quartiles under `name.low` and `name.high`.
    pub fn figures(&self) -> BTreeMap<String, f64> {
        let mut figures = BTreeMap::new();
        for (name, values) in &self.0 {
            figures.insert(name.to_string(), quantile(values, 0.5));
            if values.len() > 1 {
                figures.insert(format!("{name}.low"), quantile(values, 0.25));
                figures.insert(format!("{name}.high"), quantile(values, 0.75));
            }
        }
        figures
    }

    /// The goal that `exla` takes at most `limit` times as long as `other`.
    pub fn at_most(&self, limit: f64, other: &str) -> &Self {
        if let Some((ratio, text)) = self.ratio("exla", other) {
            print_goal(ratio <= limit, &format!("{text} x {other}, goal at most {limit}"));
        }
        self
    }

    /// Prints how many times as long as `other` it takes. No user would notice a goal for it.
    pub fn against(&self, other: &str) -> &Self {
        if let Some((_, text)) = self.ratio("exla", other) {
            println!("{:30}{text} x {other}", "");
        }
        self
    }

    /// The goal that `exla` is at least `factor` times as fast as `other`.
    pub fn faster(&self, factor: f64, other: &str) -> &Self {
        if let Some((ratio, text)) = self.ratio(other, "exla") {
            print_goal(ratio >= factor, &format!("{text} x as fast as {other}, goal {factor}"));
        }
        self
    }

    /// The median of the single rounds' ratios, and as text with their quartiles.
    fn ratio(&self, above: &str, below: &str) -> Option<(f64, String)> {
        let pairs = self.0.get(above)?.iter().zip(self.0.get(below)?);
        let ratios: Vec<f64> = pairs.map(|(above, below)| above / below).collect();
        let ratio = quantile(&ratios, 0.5);
        Some((ratio, format!("{ratio:.2}{}", spread(&ratios, 2))))
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, values) in &self.0 {
            let median = quantile(values, 0.5);
            let decimals = if median < 100.0 { 3 } else { 0 };
            write!(f, "  {name} {median:.decimals$}{}", spread(values, decimals))?;
        }
        Ok(())
    }
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

fn spread(values: &[f64], decimals: usize) -> String {
    if values.len() == 1 {
        return String::new();
    }
    format!(" [{:.decimals$} to {:.decimals$}]", quantile(values, 0.25), quantile(values, 0.75))
}

fn print_goal(is_met: bool, text: &str) {
    println!("{:22}{}  {text}", "", if is_met { "met   " } else { "MISSED" });
}
