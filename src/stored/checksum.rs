//! CRC32C, as TensorFlow uses it.

/// Extends `crc`, the checksum of some bytes, over the `bytes` that follow them. The checksum of nothing is 0.
pub fn extend(crc: u32, bytes: &[u8]) -> u32 {
    // WebAssembly has no CRC instruction, so tables are given as few bytes as possible.
    if cfg!(target_arch = "wasm32") {
        bytes.chunks(128 << 10).fold(crc, extend_by_folding)
    } else {
        crc32c::crc32c_append(crc, bytes)
    }
}

/// x^209 + x^144 + x^54 + x^39 + x^14 + 1 is a multiple of CRC32C's polynomial, and so is its 128th power. So a
/// byte can be cleared without changing the checksum, by XORing it into the bytes this far after it.
const LAGS: [usize; 5] = [16 * 65, 16 * 155, 16 * 170, 16 * 195, 16 * 209];

/// Clears all but the last bytes with vector XORs, and takes the checksum of those.
fn extend_by_folding(crc: u32, bytes: &[u8]) -> u32 {
    let [block, .., span] = LAGS;
    if bytes.len() < 2 * span {
        return crc32c::crc32c_append(crc, bytes);
    }
    let fold = |out: &mut [u8], own: &[u8], cleared: &[u8]| {
        let [a, b, c, d, e] = LAGS.map(|lag| &cleared[span - lag..][..own.len()]);
        for (at, out) in out[..own.len()].iter_mut().enumerate() {
            *out = own[at] ^ a[at] ^ b[at] ^ c[at] ^ d[at] ^ e[at];
        }
    };
    // What each byte held when it was cleared, after `span` zeros.
    let (mut cleared, (body, tail)) = (vec![0; bytes.len() + span], bytes.split_at(bytes.len() - span));
    for (start, own) in (0..).step_by(block).zip(body.chunks(block)) {
        let (before, out) = cleared[start..].split_at_mut(span);
        fold(out, own, before);
        if start == 0 {
            out.iter_mut().zip((!crc).to_le_bytes()).for_each(|(byte, state)| *byte ^= state);
        }
    }
    let mut left = vec![0; span];
    fold(&mut left, tail, &cleared[body.len()..]);
    crc32c::crc32c_append(!0, &left)
}

/// The checksum of two runs of bytes in a row, from the checksum of each.
pub fn combine(first: u32, second: u32, second_len: u64) -> u32 {
    // `usize` is 32 bits in WebAssembly, so a long second run is stepped over in parts.
    const STEP: u64 = 1 << 30;
    let moved = (0..second_len / STEP).fold(first, |crc, _| crc32c::crc32c_combine(crc, 0, STEP as usize));
    crc32c::crc32c_combine(moved, 0, (second_len % STEP) as usize) ^ second
}

/// The form in which checksums are stored.
pub fn mask(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

#[cfg(test)]
mod tests {
    #[test]
    fn folding_changes_no_checksum() {
        let bytes: Vec<u8> = (0..140_000u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for (crc, len) in [(0, 6687), (0, 6688), (7, 6689), (!0, 10_001), (0xdead_beef, bytes.len())] {
            assert_eq!(
                super::extend_by_folding(crc, &bytes[..len]),
                crc32c::crc32c_append(crc, &bytes[..len]),
                "{len}"
            );
        }
    }
}
