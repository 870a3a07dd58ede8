//! Sets of ids: an exact one, and a sieve.

use serde::{Deserialize, Serialize};

use super::Keys;

/// A set with up to this many slots stays in the cache.
const SPARSE_SLOTS: usize = 1 << 18;
/// How many ids ahead of its use a place in a large set is fetched.
const LOOKAHEAD: usize = 32;

/// Starts to bring `items[index]` into the cache. In a large set each probe would otherwise wait for memory in turn.
#[inline(always)]
pub(crate) fn prefetch<T: Copy>(items: &[T], index: usize) {
    #[cfg(not(target_arch = "wasm32"))]
    prefetch_index::prefetch_index(items, index);
    // WebAssembly has no such instruction, but a load that nothing waits for does much the same.
    #[cfg(target_arch = "wasm32")]
    std::hint::black_box(items.get(index).copied());
}

/// Whether [`prefetch`] is only a load. Those overlap well only in a loop that does nothing else.
pub(crate) const PREFETCH_LOADS: bool = cfg!(target_arch = "wasm32");

/// Prefetches the `place` in `items` of some of the `codes` after `index`.
#[inline(always)]
fn look_ahead<T: Copy>(items: &[T], codes: &[i64], index: usize, place: impl Fn(i64) -> usize) {
    const TOGETHER: usize = 256;
    if !PREFETCH_LOADS {
        codes.get(index + LOOKAHEAD).inspect(|code| prefetch(items, place(**code)));
    } else if index.is_multiple_of(TOGETHER) {
        codes[index..].iter().take(TOGETHER).for_each(|code| prefetch(items, place(*code)));
    }
}

/// Distinct ids, numbered in the order in which they were added.
///
/// Scans test every stored id against a set, so this is a bare open-addressing table: a miss in a small set
/// is one multiplication and one load.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Keys", into = "Keys")]
pub struct KeySet {
    keys: Keys,
    /// 0 for a vacant slot, or else an id's number plus one, under its [tag](Self::tag). The length is a power
    /// of two.
    slots: Vec<u32>,
    shift: u32,
}

impl KeySet {
    /// An empty set with room for `capacity` ids.
    pub fn with_capacity(capacity: usize) -> Self {
        // A small set is kept sparse, so that the branch on a miss is predictable.
        let slots = (capacity * 2).max((capacity * 32).clamp(1 << 10, SPARSE_SLOTS)).next_power_of_two();
        let keys = Keys { codes: Vec::with_capacity(capacity), text: None };
        Self { keys, slots: vec![0; slots], shift: 64 - slots.ilog2() }
    }

    /// The ids, in the order of their numbers.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    #[inline]
    fn home(&self, code: i64) -> usize {
        (Self::hash(code) >> self.shift) as usize
    }

    #[inline]
    fn hash(code: i64) -> u64 {
        (code as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// More bits of the hash, in those of a slot that no number needs. They spare most loads of a wrong id.
    #[inline]
    fn tag(&self, code: i64) -> u32 {
        (Self::hash(code) << (64 - self.shift) >> 32) as u32 & !(self.slots.len() - 1) as u32
    }

    /// The first number under the tag of `code` that `is_it` accepts, or else the vacant slot that ends the search.
    #[inline(always)]
    fn walk(&self, code: i64, is_it: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let mut slot = self.home(code);
        let tag = self.tag(code);
        let mask = self.slots.len() - 1;
        while self.slots[slot] != 0 {
            let number = ((self.slots[slot] ^ tag) as usize).wrapping_sub(1);
            if number < mask && is_it(number) {
                return Ok(number);
            }
            slot = (slot + 1) & mask;
        }
        Err(slot)
    }

    /// The number of the id at `index` of `keys`, or else the vacant slot where it belongs.
    #[inline(always)]
    fn probe(&self, keys: &Keys, index: usize) -> Result<usize, usize> {
        self.walk(keys.codes[index], |number| self.keys.same(number, keys, index))
    }

    /// The number of the id at `index` of `keys`.
    #[inline]
    pub fn find(&self, keys: &Keys, index: usize) -> Option<usize> {
        self.probe(keys, index).ok()
    }

    /// The number of one id, given as its [code](super::Id::code) and its text if it is a string.
    pub(crate) fn find_one(&self, code: i64, text: Option<&[u8]>) -> Option<usize> {
        self.walk(code, |number| self.keys.codes[number] == code && self.keys.text_of(number) == text).ok()
    }

    /// Calls `found` with the index and the number of each of `keys` that is in the set.
    #[inline]
    pub fn find_all(&self, keys: &Keys, mut found: impl FnMut(usize, usize)) {
        let is_large = self.slots.len() > SPARSE_SLOTS;
        for (index, code) in keys.codes.iter().enumerate() {
            if is_large {
                self.look_ahead(keys, index);
            }
            if self.slots[self.home(*code)] != 0
                && let Some(number) = self.find(keys, index)
            {
                found(index, number);
            }
        }
    }

    /// Removes all ids and makes room for `capacity`, keeping the memory.
    pub fn reset(&mut self, capacity: usize) {
        if capacity * 2 > self.slots.len() || capacity * 16 < self.slots.len() {
            *self = Self::with_capacity(0);
            *self = Self::with_capacity(capacity);
        } else {
            self.slots.fill(0);
            self.keys.codes.clear();
            self.keys.codes.reserve_exact(capacity);
            self.keys.text = None;
        }
    }

    /// Prefetches the slots of ids that come after `index` in `keys`. Call it for each index in turn.
    #[inline(always)]
    pub(crate) fn look_ahead(&self, keys: &Keys, index: usize) {
        look_ahead(&self.slots, &keys.codes, index, |code| self.home(code));
    }

    /// Going by the slots alone, the number that the id with this code most likely has. `None` is certain.
    #[inline]
    pub fn guess(&self, code: i64) -> Option<usize> {
        self.walk(code, |_| true).ok()
    }

    /// Adds the id at `index` of `keys`. Gives its number, and whether it is new.
    #[inline(always)]
    pub fn insert(&mut self, keys: &Keys, index: usize) -> (usize, bool) {
        if self.keys.len() * 2 >= self.slots.len() {
            self.grow();
        }
        match self.probe(keys, index) {
            Ok(number) => (number, false),
            Err(slot) => {
                self.keys.push_from(keys, index);
                self.slots[slot] = self.tag(keys.codes[index]) | self.keys.len() as u32;
                (self.keys.len() - 1, true)
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![0; self.slots.len() * 2];
        self.shift -= 1;
        for number in 0..self.keys.len() {
            if let Err(slot) = self.probe(&self.keys, number) {
                self.slots[slot] = self.tag(self.keys.codes[number]) | (number as u32 + 1);
            }
        }
    }
}

impl From<Keys> for KeySet {
    fn from(keys: Keys) -> Self {
        let mut set = Self::with_capacity(keys.len());
        for index in 0..keys.len() {
            set.insert(&keys, index);
        }
        set
    }
}

impl From<KeySet> for Keys {
    fn from(set: KeySet) -> Self {
        set.keys
    }
}

/// Two bits for each id that was added. It is small enough for the cache, and tells nearly all other ids apart.
pub(crate) struct Sieve {
    words: Vec<u64>,
    shift: u32,
}

impl Sieve {
    pub fn with_capacity(ids: usize) -> Self {
        let words = (ids / 4).max(2).next_power_of_two();
        Self { words: vec![0; words], shift: 64 - words.ilog2() }
    }

    /// A sieve with the ids that have these `codes`.
    pub fn of(codes: &[i64]) -> Self {
        let mut sieve = Self::with_capacity(2 * codes.len());
        codes.iter().for_each(|code| _ = sieve.insert(*code));
        sieve
    }

    /// The word of an id, and its bits there.
    #[inline]
    fn place(&self, code: i64) -> (usize, u64) {
        let hash = (code as u64 ^ code as u64 >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((hash >> self.shift) as usize, 1 << (hash >> 20 & 63) | 1 << (hash >> 26 & 63))
    }

    /// See [`KeySet::look_ahead`].
    #[inline(always)]
    pub fn look_ahead(&self, keys: &Keys, index: usize) {
        look_ahead(&self.words, &keys.codes, index, |code| self.place(code).0);
    }

    /// Whether the id with this code may have been added.
    #[inline]
    pub fn may_have(&self, code: i64) -> bool {
        let (word, bits) = self.place(code);
        self.words[word] & bits == bits
    }

    /// Adds the id with this code, and gives whether it may have been there.
    #[inline]
    pub fn insert(&mut self, code: i64) -> bool {
        let (word, bits) = self.place(code);
        let word = &mut self.words[word];
        std::mem::replace(word, *word | bits) & bits == bits
    }
}
