//! Element types, under TensorFlow's numbers.

use serde::{Deserialize, Serialize};

use crate::{Error, error};

macro_rules! dtypes {
    ($($code:literal $variant:ident $name:literal $size:expr;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
            /// A type newer than this program, by its number.
            Unknown(i32),
        }

        impl DType {
            /// The type that TensorFlow numbers `code`.
            pub fn from_code(code: i32) -> Self {
                match code { $($code => Self::$variant,)* _ => Self::Unknown(code) }
            }

            /// TensorFlow's number for the type.
            pub fn code(self) -> i32 {
                match self { $(Self::$variant => $code,)* Self::Unknown(code) => code }
            }

            /// Bytes per element, if that is fixed. Types under 8 bits take a byte each.
            #[inline]
            pub fn size(self) -> Option<usize> {
                match self { $(Self::$variant => $size,)* Self::Unknown(_) => None }
            }
        }

        impl std::fmt::Display for DType {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(Self::$variant => f.write_str($name),)*
                    &Self::UNNAMED => f.write_str("unknown"),
                    Self::Unknown(code) => write!(f, "dtype{code}"),
                }
            }
        }

        impl std::str::FromStr for DType {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                match name.to_ascii_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)*
                    "unknown" => Ok(Self::UNNAMED),
                    other => other
                        .strip_prefix("dtype")
                        .and_then(|code| code.parse().ok())
                        .map(Self::from_code)
                        .ok_or_else(|| error!(BadRequest, "expected a dtype such as float32 or int64, found {name:?}")),
                }
            }
        }
    };
}

dtypes! {
    1 Float32 "float32" Some(4);
    2 Float64 "float64" Some(8);
    3 Int32 "int32" Some(4);
    4 UInt8 "uint8" Some(1);
    5 Int16 "int16" Some(2);
    6 Int8 "int8" Some(1);
    7 String "string" None;
    8 Complex64 "complex64" Some(8);
    9 Int64 "int64" Some(8);
    10 Bool "bool" Some(1);
    11 QInt8 "qint8" Some(1);
    12 QUInt8 "quint8" Some(1);
    13 QInt32 "qint32" Some(4);
    14 BFloat16 "bfloat16" Some(2);
    15 QInt16 "qint16" Some(2);
    16 QUInt16 "quint16" Some(2);
    17 UInt16 "uint16" Some(2);
    18 Complex128 "complex128" Some(16);
    19 Float16 "float16" Some(2);
    20 Resource "resource" None;
    21 Variant "variant" None;
    22 UInt32 "uint32" Some(4);
    23 UInt64 "uint64" Some(8);
    24 Float8E5M2 "float8_e5m2" Some(1);
    25 Float8E4M3Fn "float8_e4m3fn" Some(1);
    26 Float8E4M3Fnuz "float8_e4m3fnuz" Some(1);
    27 Float8E4M3B11Fnuz "float8_e4m3b11fnuz" Some(1);
    28 Float8E5M2Fnuz "float8_e5m2fnuz" Some(1);
    29 Int4 "int4" Some(1);
    30 UInt4 "uint4" Some(1);
    31 Int2 "int2" Some(1);
    32 UInt2 "uint2" Some(1);
    33 Float4E2M1Fn "float4_e2m1fn" Some(1);
}

impl DType {
    /// A type that another format names, and that has no number here.
    pub(crate) const UNNAMED: Self = Self::Unknown(-1);

    /// The number of elements in `shape`, unless they or their bytes are too many to count.
    pub(crate) fn elements_in(self, shape: &[u64]) -> Option<u64> {
        let size = self.size().unwrap_or(1) as u64;
        // An empty axis must not hide that the others are too long.
        let bytes = shape.iter().try_fold(size, |bytes, len| bytes.checked_mul((*len).max(1)))?;
        (bytes < 1 << 62).then(|| shape.iter().product())
    }

    /// Whether the type is complex.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    /// Whether the type is a real floating-point one.
    pub fn is_float(self) -> bool {
        matches!(self.code(), 1 | 2 | 14 | 19 | 24..=28 | 33)
    }

    /// Whether elements are real numbers. Booleans count, as 0 and 1.
    pub fn is_real(self) -> bool {
        self.size().is_some() && !self.is_complex()
    }

    /// Whether the type can be a table's ids.
    pub fn is_key(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::String)
    }
}

impl From<DType> for String {
    fn from(dtype: DType) -> String {
        dtype.to_string()
    }
}

impl TryFrom<String> for DType {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}
