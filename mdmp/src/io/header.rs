//! The header of a `.npy` file.

use npyz::{DType, NpyHeader, WriteOptions, WriterBuilder};

/// NumPy itself refuses a header of more than 10,000 bytes.
pub(super) const LONGEST: u64 = 64 << 10;

/// The parser's time doubles with each level of brackets.
const DEEPEST: i32 = 14;

pub(super) fn write(dtype: DType, shape: &[u64]) -> Result<Vec<u8>, String> {
    let mut header = Vec::new();
    let options = WriteOptions::new_header_only().dtype(dtype).shape(shape);
    options
        .writer(&mut header)
        .write_header_only()
        .map_err(|error| error.to_string())?;
    Ok(header)
}

/// The header at the start of a file, and its length. An error is a clause.
pub(super) fn read(start: &[u8]) -> Result<(NpyHeader, u64), String> {
    if start.starts_with(b"PK") {
        return Err("it is a .npz archive; save the array with `numpy.save`".to_owned());
    }
    if !start.starts_with(b"\x93NUMPY") {
        return Err("it is not a .npy file".to_owned());
    }
    let cut_short = || format!("its header is cut short, or is longer than {LONGEST} bytes");
    let version = *start.get(6).ok_or_else(cut_short)?;
    let text_start = if version == 1 { 10 } else { 12 };
    let len = start.get(8..text_start).ok_or_else(cut_short)?;
    let len = len
        .iter()
        .rfold(0, |len, &byte| len << 8 | usize::from(byte));
    let text = start[text_start..].get(..len).ok_or_else(cut_short)?;
    // The first two versions are in Latin-1, and the parser takes only the third's UTF-8.
    let text = match version {
        1 | 2 => text.iter().map(|&byte| char::from(byte)).collect(),
        3 => String::from_utf8_lossy(text),
        _ => return Err(format!("its header has the unknown version {version}")),
    };
    // The parser must be kept from what would hang it, or overflow.
    let depths = text.chars().scan(0, |depth, it| {
        *depth = (*depth + i32::from("([{".contains(it)) - i32::from(")]}".contains(it))).max(0);
        Some(*depth)
    });
    if depths.max() > Some(DEEPEST) {
        return Err("its header nests too deeply".to_owned());
    }
    let shape = text
        .rsplit_once("'shape':")
        .and_then(|it| it.1.split(')').next());
    let lens = shape
        .unwrap_or_default()
        .split(|it: char| !it.is_ascii_digit());
    if (lens.filter_map(|it| it.parse::<u64>().ok()))
        .try_fold(1_u64, |cells, len| cells.checked_mul(len.max(1)))
        .is_none()
    {
        return Err("its shape overflows".to_owned());
    }

    let third = [
        b"\x93NUMPY\x03\x00",
        &(text.len() as u32).to_le_bytes()[..],
        text.as_bytes(),
    ]
    .concat();
    match NpyHeader::from_reader(&third[..]) {
        Ok(header) => Ok((header, (text_start + len) as u64)),
        // The parser goes on to quote the whole text.
        Err(error) => Err(format!(
            "its header is damaged: {}",
            error
                .to_string()
                .split(['\n', ':'])
                .next()
                .unwrap_or_default()
        )),
    }
}
