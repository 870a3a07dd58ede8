//! One element: how it is decoded and printed.

use std::fmt;

use half::{bf16, f16};
use serde_json::{Value, json};

use super::DType;
use crate::text;

/// One element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    /// A boolean.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    UInt(u64),
    /// A float of 32 bits or fewer.
    F32(f32),
    /// A float of 64 bits.
    F64(f64),
    /// A complex number of two 32-bit floats.
    C64(f32, f32),
    /// A complex number of two 64-bit floats.
    C128(f64, f64),
    /// A string, or a variant's message.
    Bytes(&'a [u8]),
}

impl<'a> Scalar<'a> {
    /// Decodes the little-endian `bytes` of one element.
    #[inline]
    pub fn decode(dtype: DType, bytes: &'a [u8]) -> Self {
        use DType as D;
        fn take<const N: usize>(bytes: &[u8]) -> [u8; N] {
            std::array::from_fn(|index| bytes[index])
        }
        match dtype {
            D::Float32 => Self::F32(f32::from_le_bytes(take(bytes))),
            D::Float64 => Self::F64(f64::from_le_bytes(take(bytes))),
            D::Float16 => Self::F32(f16::from_le_bytes(take(bytes)).to_f32()),
            D::BFloat16 => Self::F32(bf16::from_le_bytes(take(bytes)).to_f32()),
            D::Float8E5M2 => Self::F32(f16::from_le_bytes([0, bytes[0]]).to_f32()),
            D::Float8E4M3Fn if bytes[0] & 0x7f == 0x7f => Self::F32(f32::NAN),
            D::Float8E4M3Fnuz | D::Float8E4M3B11Fnuz | D::Float8E5M2Fnuz if bytes[0] == 0x80 => {
                Self::F32(f32::NAN)
            }
            D::Float8E4M3Fn => Self::F32(small_float(bytes[0], 4, 3, 7)),
            D::Float8E4M3Fnuz => Self::F32(small_float(bytes[0], 4, 3, 8)),
            D::Float8E4M3B11Fnuz => Self::F32(small_float(bytes[0], 4, 3, 11)),
            D::Float8E5M2Fnuz => Self::F32(small_float(bytes[0], 5, 2, 16)),
            D::Float4E2M1Fn => Self::F32(small_float(bytes[0], 2, 1, 1)),
            D::Complex64 => Self::C64(f32::from_le_bytes(take(bytes)), f32::from_le_bytes(take(&bytes[4..]))),
            D::Complex128 => {
                Self::C128(f64::from_le_bytes(take(bytes)), f64::from_le_bytes(take(&bytes[8..])))
            }
            D::Bool => Self::Bool(bytes[0] != 0),
            D::Int2 => Self::Int(((bytes[0] << 6) as i8 >> 6).into()),
            D::Int4 => Self::Int(((bytes[0] << 4) as i8 >> 4).into()),
            D::Int8 | D::QInt8 => Self::Int((bytes[0] as i8).into()),
            D::Int16 | D::QInt16 => Self::Int(i16::from_le_bytes(take(bytes)).into()),
            D::Int32 | D::QInt32 => Self::Int(i32::from_le_bytes(take(bytes)).into()),
            D::Int64 => Self::Int(i64::from_le_bytes(take(bytes))),
            D::UInt2 => Self::UInt((bytes[0] & 3).into()),
            D::UInt4 => Self::UInt((bytes[0] & 15).into()),
            D::UInt8 | D::QUInt8 => Self::UInt(bytes[0].into()),
            D::UInt16 | D::QUInt16 => Self::UInt(u16::from_le_bytes(take(bytes)).into()),
            D::UInt32 => Self::UInt(u32::from_le_bytes(take(bytes)).into()),
            D::UInt64 => Self::UInt(u64::from_le_bytes(take(bytes))),
            D::String | D::Variant | D::Resource | D::Unknown(_) => Self::Bytes(bytes),
        }
    }

    /// The value as a double, if it is a real number. Integers past 2^53 are rounded.
    #[inline]
    pub fn to_f64(self) -> Option<f64> {
        match self {
            Self::Bool(value) => Some(u8::from(value).into()),
            Self::Int(value) => Some(value as f64),
            Self::UInt(value) => Some(value as f64),
            Self::F32(value) => Some(value.into()),
            Self::F64(value) => Some(value),
            Self::C64(..) | Self::C128(..) | Self::Bytes(_) => None,
        }
    }

    /// The value, if it is an integer.
    pub fn to_int(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::UInt(value) => Some(value.into()),
            _ => None,
        }
    }

    /// The distance from zero, if the value is a number.
    pub fn magnitude(self) -> Option<f64> {
        match self {
            Self::C64(re, im) => Some(f64::from(re).hypot(im.into())),
            Self::C128(re, im) => Some(re.hypot(im)),
            real => real.to_f64().map(f64::abs),
        }
    }

    /// `self − other`, if both are real numbers. Integers are subtracted exactly before they are rounded.
    pub fn minus(self, other: Self) -> Option<f64> {
        match (self.to_int(), other.to_int()) {
            (Some(a), Some(b)) => Some((a - b) as f64),
            _ => Some(self.to_f64()? - other.to_f64()?),
        }
    }

    /// `|self − other|`, unless either is a string.
    pub fn distance(self, other: Self) -> Option<f64> {
        let parts = |value| match value {
            Self::C64(re, im) => Some((re.into(), im.into())),
            Self::C128(re, im) => Some((re, im)),
            real => Some((real.to_f64()?, 0.0)),
        };
        let complex = || parts(self).zip(parts(other)).map(|(a, b)| f64::hypot(a.0 - b.0, a.1 - b.1));
        self.minus(other).map(f64::abs).or_else(complex)
    }

    /// The value in JSON. Floats are widened to doubles, which is exact. Non-finite ones are `"NaN"`,
    /// `"Infinity"` and `"-Infinity"`, complex numbers `[re, im]`, and strings that are not UTF-8 `{"hex": …}`.
    pub fn to_json(self) -> Value {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::UInt(value) => value.into(),
            Self::F32(value) => Self::F64(value.into()).to_json(),
            Self::F64(value) if value.is_finite() => value.into(),
            Self::F64(_) => self.to_string().into(),
            Self::C64(re, im) => Self::C128(re.into(), im.into()).to_json(),
            Self::C128(re, im) => json!([Self::F64(re).to_json(), Self::F64(im).to_json()]),
            Self::Bytes(bytes) => {
                str::from_utf8(bytes).map_or_else(|_| json!({ "hex": text::hex(bytes) }), Value::from)
            }
        }
    }
}

/// A finite float of a sign bit, `exponent_bits` and `mantissa_bits`, in the low bits of `byte`.
fn small_float(byte: u8, exponent_bits: u32, mantissa_bits: u32, bias: i32) -> f32 {
    let mantissa = f32::from(byte & ((1 << mantissa_bits) - 1)) / (1 << mantissa_bits) as f32;
    let exponent = i32::from(byte >> mantissa_bits & ((1 << exponent_bits) - 1));
    let size = (mantissa + f32::from(exponent > 0)) * 2f32.powi(exponent.max(1) - bias);
    if byte >> (exponent_bits + mantissa_bits) & 1 == 1 { -size } else { size }
}

/// Floats print in the shortest form that reads back the same; strings as text, or as hex when not UTF-8.
impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |negative: bool| if negative { "" } else { "+" };
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::UInt(value) => write!(f, "{value}"),
            // Here `zmij` spells numbers as `Debug` does, in a fifth of the time.
            Self::F32(value) if (1e-4..1e7).contains(&value.abs()) => {
                f.write_str(zmij::Buffer::new().format_finite(value))
            }
            Self::F32(value) if value.is_finite() => write!(f, "{value:?}"),
            Self::F32(value) => Self::F64(value.into()).fmt(f),
            Self::F64(value) => text::float(value).fmt(f),
            Self::C64(re, im) => {
                write!(
                    f,
                    "{}{}{}j",
                    Self::F32(re),
                    sign(im.is_sign_negative() && !im.is_nan()),
                    Self::F32(im)
                )
            }
            Self::C128(re, im) => {
                write!(
                    f,
                    "{}{}{}j",
                    Self::F64(re),
                    sign(im.is_sign_negative() && !im.is_nan()),
                    Self::F64(im)
                )
            }
            Self::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(string) => f.write_str(string),
                Err(_) => write!(f, "0x{}", text::hex(bytes)),
            },
        }
    }
}
