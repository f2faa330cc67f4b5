//! Writes the SVG elements that the benchmarks' charts need. Coordinates are pixels from the top left corner.

/// The colour of a chart's first series.
pub const BLUE: &str = "#2b6cb0";
/// The colour of a chart's second series.
pub const ORANGE: &str = "#dd8a2c";

/// An SVG document with a white background.
#[derive(Debug)]
pub struct Svg {
    elements: Vec<String>,
}

impl Svg {
    /// Starts a document of `width` by `height` pixels.
    pub fn new(width: f64, height: f64) -> Self {
        let attributes = r#"xmlns="http://www.w3.org/2000/svg" font-family="sans-serif" font-size="12""#;
        let mut svg = Self { elements: vec![format!(r#"<svg {attributes} width="{width}" height="{height}">"#)] };
        svg.add_rectangle([0.0, 0.0], [width, height], "white");
        svg
    }

    /// Adds a filled rectangle whose top left corner is at `[x, y]`.
    pub fn add_rectangle(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], colour: &str) {
        let element =
            format!(r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{height:.0}" fill="{colour}"/>"#);
        self.elements.push(element);
    }

    /// Adds `markup`, unescaped, with its baseline at `y`. `anchor` is `start`, `middle` or `end`.
    pub fn add_text(&mut self, [x, y]: [f64; 2], anchor: &str, markup: &str) {
        self.elements.push(format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{markup}</text>"#));
    }

    /// Adds a line through `points`.
    pub fn add_line(&mut self, points: &[[f64; 2]], colour: &str, width: f64) {
        let points = points.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ");
        self.elements
            .push(format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>"#));
    }

    /// Returns the complete document.
    pub fn finish(self) -> String {
        self.elements.join("\n") + "\n</svg>\n"
    }
}

/// Returns markup for [`Svg::add_text`] that shows `text` in `colour`.
pub fn colour_text(text: &str, colour: &str) -> String {
    format!(r#"<tspan fill="{colour}">{text}</tspan>"#)
}
