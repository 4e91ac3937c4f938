//! Okabe and Ito's colours, which colour-blind readers can tell apart. The web pages take theirs
//! from here.

use plotters::style::{RGBAColor, RGBColor};
use uvmprof_trace::Agent;

pub const SERIES: [RGBColor; 8] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0xd9, 0xcc, 0x2a),
    RGBColor(0x4b, 0x3a, 0x9e),
];

#[cfg(test)]
pub const SERIES_ON_DARK: [RGBColor; 8] = [
    RGBColor(0x2b, 0x8f, 0xd0),
    SERIES[1],
    SERIES[2],
    SERIES[3],
    RGBColor(0x8f, 0xd3, 0xf7),
    SERIES[5],
    RGBColor(0xf0, 0xe4, 0x42),
    RGBColor(0x8c, 0x7a, 0xe6),
];

/// Black stands for the colour of the text around the figure.
pub const INK: RGBAColor = ink(1.0);
pub const FAINT: RGBAColor = ink(0.7);
pub const NEUTRAL: RGBAColor = ink(0.3);
pub const GRID: RGBAColor = ink(0.12);
pub const BLUE: RGBAColor = series(0);
pub const ORANGE: RGBAColor = series(1);
pub const SKY: RGBAColor = series(4);
pub const VERMILION: RGBAColor = series(5);
pub const INDIGO: RGBAColor = series(7);

const fn ink(opacity: f64) -> RGBAColor {
    RGBAColor(0, 0, 0, opacity)
}

pub const fn pale(RGBAColor(red, green, blue, _): RGBAColor) -> RGBAColor {
    RGBAColor(red, green, blue, 0.5)
}

/// The second eight are paler.
pub const fn series(index: usize) -> RGBAColor {
    let RGBColor(red, green, blue) = SERIES[index % SERIES.len()];
    RGBAColor(red, green, blue, [1.0, 0.5][index / SERIES.len() % 2])
}

pub const fn of_agent(agent: Agent) -> RGBAColor {
    match agent {
        Agent::Cpu => NEUTRAL,
        Agent::Gpu(gpu) => series(gpu.0 as usize),
    }
}
