//! Draws the field.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;

use mdmp::prelude::*;

use crate::exact::Plate;

/// A larger plate is sampled down to this many pixels a side.
const MOST_PIXELS: usize = 1024;
/// From cold to hot.
const COLOURS: [[f64; 3]; 5] = [
    [8.0, 8.0, 40.0],
    [80.0, 20.0, 120.0],
    [190.0, 50.0, 80.0],
    [250.0, 150.0, 20.0],
    [255.0, 250.0, 200.0],
];

/// Every rank passes its band of rows; rank 0 passes the file too.
pub fn draw(
    comm: &Comm,
    file: Option<File>,
    plate: Plate,
    band: Range<usize>,
    temperature: impl Fn(usize, usize) -> f64,
) -> Result<(), Box<dyn Error>> {
    let stride = plate.rows.max(plate.columns).div_ceil(MOST_PIXELS);
    let columns = (1..=plate.columns).step_by(stride);
    let mut samples = Vec::new();
    for i in band.filter(|i| (i - 1) % stride == 0) {
        samples.extend(columns.clone().map(|j| temperature(i, j)));
    }
    let Some(file) = file else {
        send!(comm, &samples, to = 0);
        return Ok(());
    };
    let mut theirs: Vec<f64> = Vec::new();
    for rank in 1..comm.size() {
        recv!(comm, &mut theirs, from = rank, resize);
        samples.extend(&theirs);
    }

    let coldest = samples.iter().copied().fold(0.0, f64::min);
    let hottest = samples.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let pixels: Vec<u8> = samples
        .iter()
        .flat_map(|t| colour((t - coldest) / (hottest - coldest)))
        .collect();
    let width = columns.count();
    let mut encoder = png::Encoder::new(
        BufWriter::new(file),
        width as u32,
        (samples.len() / width) as u32,
    );
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    Ok(writer.finish()?)
}

/// `heat` is between 0 and 1.
fn colour(heat: f64) -> [u8; 3] {
    let place = heat * (COLOURS.len() - 1) as f64;
    let below = (place as usize).min(COLOURS.len() - 2);
    let (from, to, share) = (COLOURS[below], COLOURS[below + 1], place - below as f64);
    [0, 1, 2].map(|channel| (from[channel] + share * (to[channel] - from[channel])) as u8)
}
