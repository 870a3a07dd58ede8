//! Ids: one, many, and a set of them.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::{Array, DType, Scalar};

/// The id of a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub enum Id {
    /// An integer id, or a row number.
    Int(i64),
    /// A string key.
    Text(Vec<u8>),
}

impl Id {
    /// The 64 bits by which the id is hashed and routed: an integer itself, or a string's FarmHash
    /// Fingerprint64, as in TensorFlow.
    pub fn code(&self) -> i64 {
        match self {
            Self::Int(id) => *id,
            Self::Text(bytes) => fingerprint(bytes),
        }
    }
}

fn fingerprint(bytes: &[u8]) -> i64 {
    farmhash2::fingerprint64(bytes) as i64
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(id) => id.fmt(f),
            Self::Text(bytes) => Scalar::Bytes(bytes).fmt(f),
        }
    }
}

/// In JSON an id is a string, because most readers would round a number past 2^53.
impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            Id::serialize(self, serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Id::deserialize(deserializer)
    }
}

/// A list of ids, laid out for scanning: integers and strings are both compared by their codes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    /// Each id's [`Id::code`].
    pub codes: Vec<i64>,
    /// The strings, if the ids are strings.
    pub text: Option<Array>,
}

impl Keys {
    /// Replaces the list with the elements of `array`, whose type [is a key type](DType::is_key).
    pub fn load(&mut self, array: &Array) {
        self.codes.clear();
        self.text = (array.dtype == DType::String).then(|| array.clone());
        match array.dtype {
            DType::String => {
                self.codes.extend((0..array.len()).map(|at| fingerprint(array.bytes_of(at..at + 1))))
            }
            DType::Int32 => {
                self.codes
                    .extend(array.bytes.as_chunks().0.iter().map(|id| i64::from(i32::from_le_bytes(*id))));
            }
            _ => self.codes.extend(array.bytes.as_chunks().0.iter().map(|id| i64::from_le_bytes(*id))),
        }
    }

    /// The number of ids.
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// Whether there are no ids.
    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    /// The id at `index`.
    pub fn get(&self, index: usize) -> Id {
        self.text_of(index).map_or(Id::Int(self.codes[index]), |bytes| Id::Text(bytes.to_vec()))
    }

    /// All ids in order.
    pub fn iter(&self) -> impl Iterator<Item = Id> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The string at `index`, if the ids are strings.
    #[inline]
    pub fn text_of(&self, index: usize) -> Option<&[u8]> {
        self.text.as_ref().map(|text| text.bytes_of(index..index + 1))
    }

    /// Whether the id at `index` equals the one at `other_index` of `other`.
    #[inline]
    pub fn same(&self, index: usize, other: &Keys, other_index: usize) -> bool {
        self.codes[index] == other.codes[other_index] && self.text_of(index) == other.text_of(other_index)
    }

    /// Appends the id at `index` of `other`.
    #[inline]
    pub fn push_from(&mut self, other: &Keys, index: usize) {
        self.push(other.codes[index], other.text_of(index));
    }

    #[inline]
    fn push(&mut self, code: i64, text: Option<&[u8]>) {
        self.codes.push(code);
        if let Some(bytes) = text {
            self.text.get_or_insert_with(|| Array::new(DType::String)).push(bytes);
        }
    }
}

impl From<&Array> for Keys {
    fn from(array: &Array) -> Self {
        let mut keys = Self::default();
        keys.load(array);
        keys
    }
}

/// The ids must be all integers or all strings.
impl<'a> Extend<&'a Id> for Keys {
    fn extend<I: IntoIterator<Item = &'a Id>>(&mut self, ids: I) {
        for id in ids {
            self.push(id.code(), if let Id::Text(bytes) = id { Some(bytes) } else { None });
        }
    }
}

impl<'a> FromIterator<&'a Id> for Keys {
    fn from_iter<I: IntoIterator<Item = &'a Id>>(ids: I) -> Self {
        let mut keys = Self::default();
        keys.extend(ids);
        keys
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
        let slots = (capacity * 2).max((capacity * 32).clamp(1 << 10, 1 << 18)).next_power_of_two();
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
    #[inline]
    fn walk(&self, code: i64, is_it: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let (mut slot, tag, mask) = (self.home(code), self.tag(code), self.slots.len() - 1);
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
    #[inline]
    fn probe(&self, keys: &Keys, index: usize) -> Result<usize, usize> {
        self.walk(keys.codes[index], |number| self.keys.same(number, keys, index))
    }

    /// The number of the id at `index` of `keys`.
    #[inline]
    pub fn find(&self, keys: &Keys, index: usize) -> Option<usize> {
        self.probe(keys, index).ok()
    }

    /// Calls `found` with the index and the number of each of `keys` that is in the set.
    #[inline]
    pub fn find_all(&self, keys: &Keys, mut found: impl FnMut(usize, usize)) {
        for (index, code) in keys.codes.iter().enumerate() {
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

    /// Brings the slots for `codes` into the cache. In a large set each probe would wait for memory in turn;
    /// these loads depend on no branch, so they wait together.
    pub fn warm(&self, codes: impl Iterator<Item = i64>) {
        std::hint::black_box(codes.fold(0, |all, code| all ^ self.slots[self.home(code)]));
    }

    /// Going by the slots alone, the number that the id with this code most likely has. `None` is certain.
    #[inline]
    pub fn guess(&self, code: i64) -> Option<usize> {
        self.walk(code, |_| true).ok()
    }

    /// Adds the id at `index` of `keys`. Gives its number, and whether it is new.
    #[inline]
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

#[cfg(test)]
mod tests {
    #[test]
    fn every_class_of_length_hashes_as_in_tensorflow() {
        let from_tensorflow = [
            (3, 8616829697634552300),
            (8, 7720167183436786458),
            (16, 3820547438670371201),
            (17, 7101473748566771144),
            (32, 127699506250089056),
            (33, 4191899277645623091),
            (64, 2544848233693181161),
            (65, 8179483852271218337),
            (128, 7808010523399645295),
            (300, 4651336990211610108),
        ];
        for (len, bucket) in from_tensorflow {
            let text: Vec<u8> = (0..len).map(|at| b'a' + ((at * 7 + len) % 26) as u8).collect();
            assert_eq!(super::fingerprint(&text) as u64 % i64::MAX as u64, bucket, "{len}");
        }
    }
}
