//! CRC32C, as TensorFlow uses it, and the CRC-32 of zip files.

/// Extends `crc`, the CRC32C of some bytes, over the `bytes` that follow them. The checksum of nothing is 0.
pub fn extend(crc: u32, bytes: &[u8]) -> u32 {
    extend_as::<Castagnoli, { Castagnoli::SPAN }>(crc, bytes)
}

/// The same for CRC-32.
pub fn extend_zip(crc: u32, bytes: &[u8]) -> u32 {
    extend_as::<Zip, { Zip::SPAN }>(crc, bytes)
}

fn extend_as<C: Crc, const SPAN: usize>(crc: u32, bytes: &[u8]) -> u32 {
    // WebAssembly has no CRC instruction, so tables are given as few bytes as possible.
    if cfg!(target_arch = "wasm32") {
        extend_by_folding::<C, SPAN>(crc, bytes)
    } else {
        C::extend(crc, bytes)
    }
}

trait Crc {
    /// From a multiple of the polynomial that has few terms, raised to the 128th power: a byte can be cleared
    /// without changing the checksum, by XORing it into the bytes this far after it.
    const LAGS: &[usize];
    const SPAN: usize = Self::LAGS[Self::LAGS.len() - 1];

    fn extend(crc: u32, bytes: &[u8]) -> u32;
}

struct Castagnoli;

impl Crc for Castagnoli {
    /// x^209 + x^144 + x^54 + x^39 + x^14 + 1
    const LAGS: &[usize] = &[16 * 65, 16 * 155, 16 * 170, 16 * 195, 16 * 209];

    fn extend(crc: u32, bytes: &[u8]) -> u32 {
        crc32c::crc32c_append(crc, bytes)
    }
}

struct Zip;

impl Crc for Zip {
    /// x^300 + x^155 + x^117 + x^89 + 1
    const LAGS: &[usize] = &[16 * 145, 16 * 183, 16 * 211, 16 * 300];

    fn extend(crc: u32, bytes: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(crc);
        hasher.update(bytes);
        hasher.finalize()
    }
}

/// Clears all but the last bytes with vector XORs, and takes the checksum of those.
fn extend_by_folding<C: Crc, const SPAN: usize>(crc: u32, bytes: &[u8]) -> u32 {
    /// A length that the compiler unrolls, and a number of such lines that stays in the nearest cache.
    const LINE: usize = 208;
    const LINES: usize = 64;
    const LONGEST_SPAN: usize = Zip::SPAN;
    let Some((body, tail)) = bytes.split_last_chunk::<SPAN>().filter(|(body, _)| body.len() >= SPAN) else {
        return C::extend(crc, bytes);
    };
    let folded = |window: &[u8], at: usize, byte: u8| {
        C::LAGS.iter().fold(byte, |sum, lag| sum ^ window[SPAN - lag + at])
    };
    // What the last `SPAN` bytes held when they were cleared, then room for more. The state enters the first four.
    let (head, lines) = body.as_rchunks::<LINE>();
    let mut window = [0; LONGEST_SPAN + LINES * LINE];
    window[..4].copy_from_slice(&(!C::extend(crc, head)).to_le_bytes());
    for lines in lines.chunks(LINES) {
        for (number, line) in lines.iter().enumerate() {
            let window = &mut window[number * LINE..][..SPAN + LINE];
            (0..LINE).for_each(|at| window[SPAN + at] = folded(window, at, line[at]));
        }
        window.copy_within(lines.len() * LINE..lines.len() * LINE + SPAN, 0);
    }
    window[SPAN..2 * SPAN].fill(0);
    C::extend(!0, &std::array::from_fn::<_, SPAN, _>(|at| folded(&window, at, tail[at])))
}

/// The checksum of two runs of bytes in a row, from the checksum of each.
pub fn combine(first: u32, second: u32, second_len: u64) -> u32 {
    // `usize` is 32 bits in WebAssembly, so a long second run is stepped over in parts.
    const STEP: u64 = 1 << 30;
    let moved = (0..second_len / STEP).fold(first, |crc, _| crc32c::crc32c_combine(crc, 0, STEP as usize));
    crc32c::crc32c_combine(moved, 0, (second_len % STEP) as usize) ^ second
}

/// The same for CRC-32.
pub(super) fn combine_zip(first: u32, second: u32, second_len: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(first);
    hasher.combine(&crc32fast::Hasher::new_with_initial_len(second, second_len));
    hasher.finalize()
}

/// The checksum of `bytes` written `count` times, found by doubling.
pub(crate) fn of_repeated(bytes: &[u8], count: u64) -> u32 {
    if count == 0 {
        return 0;
    }
    let half = of_repeated(bytes, count / 2);
    let even = combine(half, half, count / 2 * bytes.len() as u64);
    if count % 2 == 1 { extend(even, bytes) } else { even }
}

/// The form in which checksums are stored.
pub fn mask(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_changes_no_checksum() {
        let bytes: Vec<u8> = (0..140_000u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for (crc, len) in
            [(0, 6687), (0, 6688), (7, 6689), (0, 9600), (!0, 10_001), (0xdead_beef, bytes.len())]
        {
            let bytes = &bytes[..len];
            assert_eq!(
                extend_by_folding::<Castagnoli, { Castagnoli::SPAN }>(crc, bytes),
                Castagnoli::extend(crc, bytes),
                "{len}"
            );
            assert_eq!(extend_by_folding::<Zip, { Zip::SPAN }>(crc, bytes), Zip::extend(crc, bytes), "{len}");
        }
    }
}
