//! CRC32C, as TensorFlow uses it.

/// Extends `crc`, the checksum of some bytes, over the `bytes` that follow them. The checksum of nothing is 0.
#[cfg(not(target_arch = "wasm32"))]
pub fn extend(crc: u32, bytes: &[u8]) -> u32 {
    crc32c::crc32c_append(crc, bytes)
}

/// Extends `crc`, the checksum of some bytes, over the `bytes` that follow them. The checksum of nothing is 0.
// WebAssembly has no CRC instruction, and sixteen tables beat the fallback in `crc32c` by half.
#[cfg(target_arch = "wasm32")]
pub fn extend(crc: u32, bytes: &[u8]) -> u32 {
    static CRC: crc::Crc<u32, crc::Table<16>> = crc::Crc::<u32, crc::Table<16>>::new(&crc::CRC_32_ISCSI);
    let mut digest = CRC.digest_with_initial((!crc).reverse_bits());
    digest.update(bytes);
    digest.finalize()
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
