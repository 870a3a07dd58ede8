//! Builds long lists of positions in time that grows only with their length.

use roaring::RoaringTreemap;

/// Positions that mostly come in ascending order. A bitmap takes those much faster in batches.
#[derive(Default)]
pub(crate) struct Ascending {
    all: RoaringTreemap,
    recent: Vec<u64>,
}

impl Ascending {
    const BATCH: usize = 1 << 16;

    #[inline]
    pub fn push(&mut self, position: u64) {
        self.recent.push(position);
        if self.recent.len() == Self::BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let appended =
            self.all.append(self.recent.iter().copied()).unwrap_or_else(|unsorted| unsorted.valid_until());
        self.all.extend(self.recent.drain(..).skip(appended as usize));
    }

    pub fn finish(mut self) -> RoaringTreemap {
        self.flush();
        self.all
    }
}

/// The union of many lists. Those of hash buckets each reach over the whole table, and merging one moves all that
/// is there already, so they are merged with each other first.
#[derive(Default)]
pub(crate) struct Union {
    all: RoaringTreemap,
    recent: RoaringTreemap,
    parts: usize,
}

impl Union {
    const BATCH: usize = 16;

    pub fn add(&mut self, part: RoaringTreemap) {
        if self.all.max() < part.min() {
            self.all |= part;
            return;
        }
        self.recent |= part;
        self.parts += 1;
        if self.parts.is_multiple_of(Self::BATCH) {
            self.all |= std::mem::take(&mut self.recent);
        }
    }

    pub fn finish(self) -> RoaringTreemap {
        self.all | self.recent
    }
}
