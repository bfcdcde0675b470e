//! Bytes against the difference, on logarithmic axes, as SVG.

use super::report::{Costs, Mix};

const COLOURS: [&str; 3] = ["#1f6fb2", "#c8551b", "#3a8f4d"];
const BYTE_LABELS: [&str; 8] = ["1 kB", "10 kB", "100 kB", "1 MB", "10 MB", "100 MB", "1 GB", "10 GB"];
const ID_LABELS: [&str; 8] = ["0", "1", "10", "100", "1,000", "10,000", "100,000", "1,000,000"];
const LEFT: f64 = 70.0;
const BOTTOM: f64 = 380.0;
/// The size of a power of ten.
const WIDTH: f64 = 80.0;
const HEIGHT: f64 = 50.0;

pub(super) fn draw(costs: &Costs) -> String {
    let right = LEFT + 7.0 * WIDTH;
    let mut shapes = vec![text(LEFT + 3.5 * WIDTH, BOTTOM + 40.0, "middle", "#222", "ids missing or stale (d)")];
    for (step, (bytes, ids)) in (0_u8..).map(f64::from).zip(BYTE_LABELS.into_iter().zip(ID_LABELS)) {
        let level = BOTTOM - step * HEIGHT;
        shapes.push(line(&[(LEFT, level), (right, level)], "#e4e4e4", ""));
        shapes.push(text(LEFT - 8.0, level + 4.0, "end", "#222", bytes));
        shapes.push(text(LEFT + step * WIDTH, BOTTOM + 18.0, "middle", "#222", ids));
    }
    for ((size, colour), place) in costs.sizes.iter().zip(COLOURS.into_iter().cycle()).zip((0_u8..).map(f64::from)) {
        let rejoins = || size.rejoins.iter().filter(|rejoin| rejoin.mix == Mix::Thirds);
        let all = Vec::from_iter(rejoins().map(|rejoin| (x(rejoin.ids), y(rejoin.cost.traffic_bytes))));
        let finding = Vec::from_iter(rejoins().map(|rejoin| (x(rejoin.ids), y(rejoin.cost.finding_bytes))));
        shapes.extend([line(&all, colour, ""), line(&finding, colour, "7 4")]);
        for (name, cost) in [("rebroadcast", size.rebroadcast), ("walk of the id list", size.walk)] {
            let level = y(cost.traffic_bytes);
            shapes.push(line(&[(LEFT, level), (right, level)], colour, "1 4"));
            shapes.push(text(LEFT + 6.0, level - 5.0, "start", colour, &format!("{name}, n = {}", size.records)));
        }
        let legend = format!("merge, n = {}: all traffic, and (dashed) finding", size.records);
        shapes.push(text(right, BOTTOM - 12.0 - 18.0 * place, "end", colour, &legend));
    }
    let svg =
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 435" font-family="sans-serif" font-size="12">"#;
    format!("{svg}\n<rect width=\"680\" height=\"435\" fill=\"white\"/>\n{}\n</svg>\n", shapes.join("\n"))
}

/// Zero has the place of a tenth.
fn x(ids: u64) -> f64 {
    LEFT + WIDTH * ((ids as f64).max(0.1).log10() + 1.0)
}

fn y(bytes: u64) -> f64 {
    BOTTOM - HEIGHT * ((bytes as f64).max(1000.0).log10() - 3.0)
}

fn line(points: &[(f64, f64)], colour: &str, dashes: &str) -> String {
    let points = Vec::from_iter(points.iter().map(|(x, y)| format!("{x:.0},{y:.0}"))).join(" ");
    let dashes = if dashes.is_empty() { "none" } else { dashes };
    format!(
        r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5" stroke-dasharray="{dashes}"/>"#
    )
}

fn text(x: f64, y: f64, anchor: &str, colour: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" fill="{colour}">{words}</text>"#)
}
