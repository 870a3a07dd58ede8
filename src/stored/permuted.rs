//! Elements that are stored in another order than their rows', as a remapper's ids are.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cells, Gathered, Reader};
use crate::array::{Array, KeySet, Keys};
use crate::{Error, Result, error, text};

/// Elements that are read at a time.
const STEP: u64 = 16 << 10;

/// The rows that are put in order in one pass.
pub(crate) const PERMUTED_AT_ONCE: u64 = 1 << 22;

/// Element `i` of `base` belongs to row `rows[i] - first`.
///
/// Nothing leads from a row to its element, so any read takes a pass over `rows`, unless it is spared that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permuted {
    /// The stored elements, one for each row, of a type of fixed size.
    pub base: Cells,
    /// Each one's row, as an int64.
    pub rows: Cells,
    /// The number that `rows` has for the first row.
    pub first: u64,
    /// Some rows, each with the index of its element, sorted.
    pub known: Arc<[(u64, u64)]>,
    /// All elements in the order of the rows, if a job has made such a copy.
    pub copy: Option<Cells>,
}

impl Permuted {
    /// The row that `number`, which is one of `rows`, stands for.
    #[inline]
    pub(crate) fn row(&self, number: i64) -> Result<u64> {
        let row = (number as u64).wrapping_sub(self.first);
        if row < self.base.len { Ok(row) } else { Err(self.not_a_permutation()) }
    }

    #[cold]
    pub(crate) fn not_a_permutation(&self) -> Error {
        error!(
            Damaged,
            "expected {} to name each of the {} from {} on once, so ids cannot be matched with rows. Use an earlier checkpoint",
            self.rows.segments().first().map_or("the mapping", |segment| &segment.tensor),
            text::counted(self.base.len, "row"),
            self.first
        )
    }

    /// Calls `visit` with each step's numbers of rows, and its elements.
    pub(crate) async fn scan(
        &self,
        reader: &Reader,
        mut visit: impl FnMut(&[i64], &Array) -> Result<()>,
    ) -> Result<()> {
        let mut rows = reader.cursor(&self.rows, 0..self.rows.len).await?;
        let mut base = reader.cursor(&self.base, 0..self.base.len).await?;
        let mut array = Array::new(self.rows.dtype);
        let mut numbers = Keys::default();
        while !rows.left().is_empty() {
            rows.next(STEP, &mut array).await?;
            numbers.load(&array);
            base.next(STEP, &mut array).await?;
            visit(&numbers.codes, &array)?;
        }
        Ok(())
    }

    /// Reads the elements of the rows in `range`.
    pub(super) async fn read(&self, reader: &Reader, range: Range<u64>) -> Result<Array> {
        let len = range.end - range.start;
        let mut array = Array::new(self.base.dtype);
        array.push_blank(len as usize);
        let mut placed = RowBits::new(len);
        let mut places = Vec::new();
        let place = |numbers: &[i64], elements: &Array| {
            places.clear();
            for (index, number) in numbers.iter().enumerate() {
                let at = self.row(*number)?.wrapping_sub(range.start);
                if at < len {
                    placed.insert(at);
                    places.push((at as usize, index));
                }
            }
            // These writes miss the cache, and overlap only in a loop that does nothing else.
            if self.base.dtype.size() == Some(8) {
                let (to, from) = (array.bytes.as_chunks_mut::<8>().0, elements.bytes.as_chunks().0);
                places.iter().for_each(|(at, index)| to[*at] = from[*index]);
            } else {
                places.iter().for_each(|(at, index)| array.overwrite(*at, elements, *index..index + 1));
            }
            Ok(())
        };
        self.scan(reader, place).await?;
        if placed.is_each_once() { Ok(array) } else { Err(self.not_a_permutation()) }
    }

    /// Reads the elements of `rows`.
    pub(super) async fn gather(&self, reader: &Reader, rows: &[u64]) -> Gathered {
        if let Some(copy) = &self.copy {
            return reader.gather(copy, 1, rows).await;
        }
        match self.indexes(reader, rows).await {
            Ok(indexes) => reader.gather(&self.base, 1, &indexes).await,
            Err(reason) => Gathered::all_failed(self.base.dtype, 1, rows.len(), &reason),
        }
    }

    /// The index of the element of each of `rows`.
    async fn indexes(&self, reader: &Reader, rows: &[u64]) -> Result<Vec<u64>> {
        let among = |pairs: &[(u64, u64)]| -> Option<Vec<u64>> {
            let index = |row| Some(pairs[pairs.binary_search_by_key(row, |(row, _)| *row).ok()?].1);
            rows.iter().map(index).collect()
        };
        if let Some(indexes) = among(&self.known) {
            return Ok(indexes);
        }
        let wanted = KeySet::from(Keys {
            codes: rows.iter().map(|row| (self.first + row) as i64).collect(),
            text: None,
        });
        let mut cursor = reader.cursor(&self.rows, 0..self.rows.len).await?;
        let mut array = Array::new(self.rows.dtype);
        let mut numbers = Keys::default();
        let mut pairs = Vec::new();
        while !cursor.left().is_empty() && pairs.len() < wanted.keys().len() {
            let start = cursor.left().start;
            cursor.next(STEP, &mut array).await?;
            numbers.load(&array);
            wanted.find_all(&numbers, |at, _| {
                pairs.push((numbers.codes[at] as u64 - self.first, start + at as u64))
            });
        }
        pairs.sort_unstable();
        among(&pairs).filter(|_| pairs.len() == wanted.keys().len()).ok_or_else(|| self.not_a_permutation())
    }
}

/// Rows below a bound, as a bit each.
pub(crate) struct RowBits {
    words: Vec<u64>,
    bound: u64,
    insertions: u64,
}

impl RowBits {
    pub fn new(bound: u64) -> Self {
        Self { words: vec![0; bound.div_ceil(64) as usize], bound, insertions: 0 }
    }

    #[inline]
    pub fn insert(&mut self, row: u64) {
        self.words[(row / 64) as usize] |= 1 << (row % 64);
        self.insertions += 1;
    }

    /// Whether every row has been inserted, and none twice.
    pub fn is_each_once(&self) -> bool {
        let distinct: u64 = self.words.iter().map(|word| u64::from(word.count_ones())).sum();
        distinct == self.bound && self.insertions == self.bound
    }

    /// The rows, in order.
    pub fn iter(&self) -> impl Iterator<Item = u64> {
        let words = (0..).step_by(64).zip(&self.words).filter(|(_, word)| **word != 0);
        words.flat_map(|(first, word): (u64, _)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
        })
    }
}
