//! The hashes that put strings in buckets.

use std::fmt;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;

use crate::array::fingerprint;

const MURMUR_SEED: u64 = 0xDE_CAFC_AFFE;

/// A hash of a string's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BucketHash {
    /// FarmHash's Fingerprint64.
    Farm,
    /// SipHash-2-4 with these keys.
    Sip(u64, u64),
    /// MurmurHash64A.
    Murmur,
}

impl BucketHash {
    /// The bucket of `text` among so many, which are at least 1 and fit an int64.
    pub(super) fn bucket(self, text: &[u8], buckets: u64) -> i64 {
        let hash = match self {
            Self::Farm => fingerprint(text) as u64,
            Self::Sip(first, second) => SipHasher24::new_with_keys(first, second).hash(text),
            Self::Murmur => murmur2::murmur64a(text, MURMUR_SEED),
        };
        (hash % buckets) as i64
    }
}

impl fmt::Display for BucketHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Farm => f.write_str("FarmHash"),
            Self::Sip(first, second) => write!(f, "SipHash (salt {first}, {second})"),
            Self::Murmur => f.write_str("MurmurHash"),
        }
    }
}

#[cfg(test)]
#[test]
fn hashes_agree_with_tensorflow() {
    let hashes = [
        (BucketHash::Farm, 1112199510909339377),
        (BucketHash::Sip(133, 137), 2935172274556036987),
        (BucketHash::Murmur, 5470655646507235001),
    ];
    for (hash, expected) in hashes {
        assert_eq!(hash.bucket(b"u_123", i64::MAX as u64), expected, "{hash}");
    }
}
