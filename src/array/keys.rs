//! Ids: one, and many.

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

impl From<i64> for Id {
    fn from(id: i64) -> Self {
        Self::Int(id)
    }
}

impl From<&str> for Id {
    fn from(key: &str) -> Self {
        Self::Text(key.into())
    }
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

pub(crate) fn fingerprint(bytes: &[u8]) -> i64 {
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

    /// The ids as an array of strings or of int64.
    pub(crate) fn into_array(self, dtype: DType) -> Array {
        match self.text {
            Some(text) => text,
            None => Array::from_bytes(dtype, self.codes.iter().flat_map(|id| id.to_le_bytes()).collect()),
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
    #[inline(always)]
    pub fn same(&self, index: usize, other: &Keys, other_index: usize) -> bool {
        self.codes[index] == other.codes[other_index] && self.text_of(index) == other.text_of(other_index)
    }

    /// Appends the id at `index` of `other`.
    #[inline(always)]
    pub fn push_from(&mut self, other: &Keys, index: usize) {
        self.push(other.codes[index], other.text_of(index));
    }

    /// The ids at `indexes`.
    pub fn pick(&self, indexes: &[usize]) -> Keys {
        let mut picked = Keys::default();
        indexes.iter().for_each(|index| picked.push_from(self, *index));
        picked
    }

    #[inline(always)]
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
