//! The memory that a job may use, and the temporary files that it turns to past that.

use std::cell::Cell;
use std::rc::Rc;

use super::Context;
use crate::Result;
use crate::storage::File;
use crate::storage::scratch::{LocalScratch, Scratch, TempFile};
use crate::stored::Reader;

/// The bytes that a job may hold, unless the user says otherwise.
pub const USUAL_MEMORY: u64 = 160_000_000;

/// What a job may use.
#[derive(Clone)]
pub struct Budget {
    /// The bytes for its running tasks, their unmerged results and its temporary files in memory.
    pub(crate) memory: u64,
    scratch: Rc<dyn Scratch>,
    /// The bytes that those files take now.
    taken: Rc<Cell<u64>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(USUAL_MEMORY, Rc::new(LocalScratch::default()))
    }
}

impl Budget {
    /// So many bytes of `memory`, and `scratch` for the rest.
    pub fn new(memory: u64, scratch: Rc<dyn Scratch>) -> Self {
        Self { memory, scratch, taken: Rc::default() }
    }

    /// How many tasks that hold `bytes` each may run at once.
    pub(super) fn tasks_fitting(&self, bytes: u64) -> usize {
        const MOST_TASKS: u64 = 1 << 10;
        (self.memory.saturating_sub(self.taken.get()) / bytes.max(1)).clamp(1, MOST_TASKS) as usize
    }

    /// Whether a temporary file of `bytes` would stay in memory. Such files leave half of it to the tasks.
    pub(crate) fn has_room_for(&self, bytes: u64) -> bool {
        self.taken.get().saturating_add(bytes) <= self.memory / 2
    }
}

/// A temporary file, in memory or on disk. Dropping it removes the file.
pub(crate) struct Spill {
    file: Box<dyn TempFile>,
    reader: Reader,
    size: u64,
    memory: u64,
    taken: Rc<Cell<u64>>,
}

impl Context {
    /// A temporary file for about `bytes`. A lack of room ends the job, since it says nothing of the checkpoint.
    pub(crate) async fn spill(&self, bytes: u64) -> Result<Spill> {
        self.spill_to(bytes, self.budget.has_room_for(bytes)).await
    }

    /// As [`Self::spill`], for a file that is kept while tasks need most of the memory.
    pub(crate) async fn lasting_spill(&self, bytes: u64) -> Result<Spill> {
        self.spill_to(bytes, self.budget.has_room_for(bytes.saturating_mul(8))).await
    }

    async fn spill_to(&self, bytes: u64, in_memory: bool) -> Result<Spill> {
        let Budget { scratch, taken, .. } = &self.budget;

        let file = scratch.create(bytes, in_memory).await.inspect_err(|reason| self.reader.fail(reason))?;
        let memory = if in_memory { bytes } else { 0 };
        taken.set(taken.get() + memory);
        Ok(Spill { file, reader: self.reader.clone(), size: 0, memory, taken: taken.clone() })
    }
}

impl Spill {
    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.size = self.size.max(offset + bytes.len() as u64);
        self.file.write_at(offset, bytes).inspect_err(|reason| self.reader.fail(reason))
    }

    /// Ends the writing, and gives the file to read.
    pub async fn finish(&mut self) -> Result<File> {
        Ok(File::temporary(
            self.file.finish().await.inspect_err(|reason| self.reader.fail(reason))?,
            self.size,
        ))
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        self.taken.set(self.taken.get() - self.memory);
    }
}
