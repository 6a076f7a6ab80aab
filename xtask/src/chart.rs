//! Draws the benchmark's headline rows: exla's speed beside llama.cpp's, with their quartiles.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};

const ROWS: [(&str, &str); 8] = [
    ("decode_smol_BF16", "Decode, bf16"),
    ("decode_smol_Q8_0", "Decode, Q8_0"),
    ("decode_smol_Q4_0", "Decode, Q4_0"),
    ("decode_smol_Q4_K_M", "Decode, Q4_K_M"),
    ("batched_smol_BF16", "16 conversations, bf16"),
    ("batched_smol_Q4_0", "16 conversations, Q4_0"),
    ("prompt_smol_BF16", "Prompt of 512, bf16"),
    ("prompt_smol_Q4_0", "Prompt of 512, Q4_0"),
];
const CONTENDERS: [(&str, &str); 2] = [("exla", "#c2410c"), ("llama.cpp", "#94a3b8")];

const WIDTH: f64 = 760.0;
const TOP: f64 = 68.0;
const LEFT: f64 = 200.0;
const LONGEST_BAR: f64 = 510.0;
const BAR: f64 = 15.0;
const ROW: f64 = 44.0;

/// Tokens per second.
struct Speed {
    median: f64,
    quartiles: [f64; 2],
}

pub fn draw(json: &Path, svg: &Path) -> Result<()> {
    let figures: BTreeMap<String, BTreeMap<String, f64>> =
        serde_json::from_slice(&std::fs::read(json)?)?;
    let mut rows = Vec::new();
    for (row, label) in ROWS {
        let speed = |name: &str| {
            let per_second = |key: String| Some(1e6 / figures.get(row)?.get(&key)?);
            let quartiles =
                [per_second(format!("{name}.high"))?, per_second(format!("{name}.low"))?];
            Some(Speed { median: per_second(name.into())?, quartiles })
        };
        let [ours, theirs] = CONTENDERS.map(|(name, _)| {
            speed(name).with_context(|| format!("{} has no {row} of {name}", json.display()))
        });
        rows.push((label, [ours?, theirs?]));
    }
    // Each row is drawn against llama.cpp's median, because prompts are ten times as fast.
    let reach =
        rows.iter().flat_map(|(_, both)| both.iter().map(|one| one.quartiles[1] / both[1].median));
    let unit = LONGEST_BAR / reach.fold(1.0, f64::max);

    let mut text = head(TOP + ROW * ROWS.len() as f64)?;
    for (number, (label, speeds)) in rows.iter().enumerate() {
        text += &row(label, speeds, TOP + ROW * number as f64, unit / speeds[1].median)?;
    }
    Ok(std::fs::write(svg, text + "</svg>\n")?)
}

fn head(height: f64) -> Result<String> {
    let mut text = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1e293b">
<rect width="{WIDTH}" height="{height}" fill="white"/>
<text x="16" y="26" font-size="16" font-weight="bold">SmolLM2-135M on the CPU, in tokens per second</text>
<text x="16" y="48">Medians and quartiles. Each pair is scaled to llama.cpp.</text>
"##
    );
    for ((name, colour), x) in CONTENDERS.into_iter().zip([570, 650]) {
        writeln!(text, r#"<rect x="{x}" y="37" width="13" height="13" fill="{colour}"/>"#)?;
        writeln!(text, r#"<text x="{}" y="48">{name}</text>"#, x + 19)?;
    }
    Ok(text)
}

fn row(label: &str, speeds: &[Speed; 2], top: f64, scale: f64) -> Result<String> {
    let mut text = String::new();
    let baseline = top + BAR + 5.0;
    writeln!(text, r#"<text x="{}" y="{baseline}" text-anchor="end">{label}</text>"#, LEFT - 10.0)?;
    for (place, (speed, (_, colour))) in speeds.iter().zip(CONTENDERS).enumerate() {
        let y = top + (BAR + 1.0) * place as f64;
        let length = speed.median * scale;
        let [low, high] = speed.quartiles.map(|quartile| LEFT + quartile * scale);
        writeln!(
            text,
            r#"<rect x="{LEFT}" y="{y}" width="{length:.1}" height="{BAR}" fill="{colour}"/>"#
        )?;
        writeln!(text, r#"<path d="M{low:.1} {}H{high:.1}" stroke="black"/>"#, y + BAR / 2.0)?;
        writeln!(
            text,
            r#"<text x="{:.1}" y="{}">{:.0}</text>"#,
            high + 6.0,
            y + 12.0,
            speed.median
        )?;
    }
    Ok(text)
}
