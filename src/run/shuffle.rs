//! The shuffle: tasks deal frames of bytes into buckets, and later tasks each read one bucket.
//!
//! All buckets share one temporary file. Each has an extent of about the size that it is expected to reach, and
//! gets more if it outgrows that, so it is read in order however many tasks wrote to it.
//!
//! ```text
//! frame:  u64 length | content
//! ```

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Context, Spill};
use crate::storage::File;
use crate::stored::{Reader, Segment};
use crate::{Result, error};

const LENGTH_BYTES: usize = 8;

/// What one task has dealt.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Dealt {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// Each frame's bucket, and where it ends in `bytes`.
    frames: Vec<(usize, usize)>,
}

impl Dealt {
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve_exact(bytes);
    }

    /// Adds a frame with `content` for `bucket`.
    pub fn push(&mut self, bucket: usize, content: &impl Serialize) {
        let start = self.bytes.len();
        self.bytes.extend([0; LENGTH_BYTES]);
        postcard::to_io(content, &mut self.bytes).expect("frames are plain data");
        let len = (self.bytes.len() - start - LENGTH_BYTES) as u64;
        self.bytes[start..][..LENGTH_BYTES].copy_from_slice(&len.to_le_bytes());
        self.frames.push((bucket, self.bytes.len()));
    }
}

/// Buckets that are being filled.
pub(crate) struct Shuffle {
    spill: Spill,
    buckets: Vec<Filling>,
    /// Where the next extent starts.
    end: u64,
}

struct Filling {
    /// What has been written of each extent.
    written: Vec<Range<u64>>,
    /// Where the last extent ends.
    limit: u64,
    /// The size of a further extent.
    growth: u64,
}

impl Shuffle {
    /// Buckets that will get about so many bytes each.
    pub async fn new(context: &Context, expected: impl IntoIterator<Item = u64>) -> Result<Self> {
        let mut end = 0;
        let bucket = |bytes: u64| {
            let start = end;
            end += bytes + bytes / 16;
            Filling { written: std::iter::once(start..start).collect(), limit: end, growth: bytes / 4 }
        };
        let buckets = expected.into_iter().map(bucket).collect();
        Ok(Self { spill: context.spill(end).await?, buckets, end })
    }

    /// Appends a task's frames to their buckets.
    pub fn add(&mut self, dealt: &Dealt) -> Result<()> {
        let mut start = 0;
        for (bucket, end) in &dealt.frames {
            let frame = &dealt.bytes[start..*end];
            let len = frame.len() as u64;
            let Filling { written, limit, growth } = &mut self.buckets[*bucket];
            match written.last_mut().filter(|last| last.end + len <= *limit) {
                Some(last) => {
                    self.spill.write_at(last.end, frame)?;
                    last.end += len;
                }
                None => {
                    self.spill.write_at(self.end, frame)?;
                    written.push(self.end..self.end + len);
                    self.end += len.max(*growth);
                    *limit = self.end;
                }
            }
            start = *end;
        }
        Ok(())
    }

    /// The buckets. They can be read for as long as the spill is kept.
    pub async fn finish(mut self) -> Result<(Vec<Bucket>, Spill)> {
        let file = self.spill.finish().await?;
        let bucket = |Filling { mut written, .. }| {
            written.retain(|extent| !extent.is_empty());
            Bucket { file: file.clone(), extents: written }
        };
        Ok((self.buckets.into_iter().map(bucket).collect(), self.spill))
    }
}

/// Where one bucket's frames are.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bucket {
    file: File,
    extents: Vec<Range<u64>>,
}

impl Bucket {
    pub fn bytes(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// Its bytes, for reading them ahead.
    pub fn segments(&self) -> Vec<Segment> {
        self.extents.iter().map(|extent| Segment::temporary(&self.file, extent.clone())).collect()
    }

    /// Calls `visit` with the content of each frame, in the order in which they were added.
    pub async fn read<T: DeserializeOwned>(&self, reader: &Reader, mut visit: impl FnMut(T)) -> Result<()> {
        let spoilt = || {
            let reason =
                error!(Unreachable, "a temporary file does not hold what was written. Check its disk");
            reader.note_error(&reason);
            reason
        };
        let mut content = Vec::new();
        for extent in &self.extents {
            let mut stream = reader.source.stream(&self.file, extent.clone());
            let mut left = extent.end - extent.start;
            while left > 0 {
                let mut len = [0; LENGTH_BYTES];
                stream.fill(&mut len).await?;
                let len = u64::from_le_bytes(len);
                left = left.checked_sub(len.saturating_add(LENGTH_BYTES as u64)).ok_or_else(spoilt)?;
                content.resize(len as usize, 0);
                stream.fill(&mut content).await?;
                visit(postcard::from_bytes(&content).map_err(|_| spoilt())?);
            }
        }
        Ok(())
    }
}
