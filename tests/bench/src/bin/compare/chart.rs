//! Draws the summary as a bar chart, with a tick at each target.

use crate::measurement::SummaryRow;
use jphast_bench::svg::{BLUE, ORANGE, Svg, colour_text};

const LABEL_WIDTH: f64 = 290.0;
/// The length of a bar for a speed-up of 1, in pixels.
const UNIT_LENGTH: f64 = 60.0;
const MAX_SPEED_UP: f64 = 8.0;
const ROW_HEIGHT: f64 = 34.0;
const BAR_HEIGHT: f64 = 12.0;

/// Returns the chart of `rows` as an SVG document.
pub fn draw_chart(rows: &[SummaryRow]) -> String {
    let mut svg = Svg::new(LABEL_WIDTH + MAX_SPEED_UP * UNIT_LENGTH, (rows.len() + 1) as f64 * ROW_HEIGHT);
    let encode = colour_text("encode&#160;", BLUE);
    let decode = colour_text("decode", ORANGE);
    let title = format!("Times as fast to {encode}and to {decode}. Ticks mark the targets.");
    svg.add_text([LABEL_WIDTH, 18.0], "start", &title);
    for (index, row) in rows.iter().enumerate() {
        let top = (index + 1) as f64 * ROW_HEIGHT;
        svg.add_text([LABEL_WIDTH - 8.0, top + ROW_HEIGHT / 2.0], "end", &row.name);
        draw_bar(&mut svg, top, row.speed_up.encode, row.target.encode, BLUE);
        draw_bar(&mut svg, top + BAR_HEIGHT + 1.0, row.speed_up.decode, row.target.decode, ORANGE);
    }
    svg.finish()
}

fn draw_bar(svg: &mut Svg, top: f64, speed_up: f64, target: f64, colour: &str) {
    if speed_up.is_nan() {
        return;
    }
    svg.add_rectangle([LABEL_WIDTH, top], [speed_up * UNIT_LENGTH, BAR_HEIGHT], colour);
    svg.add_rectangle([LABEL_WIDTH + target * UNIT_LENGTH, top], [2.0, BAR_HEIGHT], "black");
    let label_x = LABEL_WIDTH + speed_up.max(target) * UNIT_LENGTH + 6.0;
    svg.add_text([label_x, top + 10.0], "start", &format!("{speed_up:.1}"));
}
