//! A value of any type on its way to another thread, worker or machine. It is encoded only if it has to be.

use std::any::Any;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Result, error};

/// What can be sent.
pub trait Message: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Message for T {}

/// A [`Message`] whose type the receiver knows.
pub struct Payload(Content);

enum Content {
    Value(Box<dyn Encodable>),
    Encoded(Vec<u8>),
}

trait Encodable: Any + Send {
    fn encoded(&self) -> Vec<u8>;
}

impl<T: Message> Encodable for T {
    fn encoded(&self) -> Vec<u8> {
        encode(self)
    }
}

impl Payload {
    /// Wraps `value`.
    pub fn of(value: impl Message) -> Self {
        Self(Content::Value(Box::new(value)))
    }

    /// Wraps what [`encode`] gave.
    pub fn encoded(bytes: Vec<u8>) -> Self {
        Self(Content::Encoded(bytes))
    }

    /// Its encoded form.
    pub fn into_bytes(self) -> Vec<u8> {
        match self.0 {
            Content::Value(value) => (*value).encoded(),
            Content::Encoded(bytes) => bytes,
        }
    }

    /// The value.
    pub fn take<T: Message>(self) -> Result<T> {
        match self.0 {
            Content::Value(value) => match (value as Box<dyn Any>).downcast() {
                Ok(value) => Ok(*value),
                Err(_) => {
                    Err(error!(BadRequest, "expected a message of the type {}", std::any::type_name::<T>()))
                }
            },
            Content::Encoded(bytes) => decode(&bytes),
        }
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Content::Value(value) => serializer.serialize_bytes(&(**value).encoded()),
            Content::Encoded(bytes) => serializer.serialize_bytes(bytes),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize(deserializer).map(Self::encoded)
    }
}

/// The compact form of `value`, which only the same build can read.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Growing by doubling would take up to twice the memory, which WebAssembly never returns.
    let size = postcard::experimental::serialized_size(value).unwrap_or(0);
    postcard::to_extend(value, Vec::with_capacity(size)).expect("messages are plain data")
}

/// Undoes [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| error!(BadRequest, "a message is garbled: {cause}"))
}
