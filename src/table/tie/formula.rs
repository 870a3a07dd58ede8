//! The arithmetic by which a model turns one value of an input into a row.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Vocabulary;
use super::hash::BucketHash;
use crate::array::{DType, Id};

/// Operations in order, each on the results of earlier ones, and the gathers that take some of the results as rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// The operations.
    pub ops: Vec<Op>,
    /// The gathers. A sliced matrix has one for each slice.
    pub gathers: Vec<Gather>,
}

/// Where a result is taken as a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gather {
    /// The number of the operation that gives the row, counted within `rows`.
    pub op: usize,
    /// The stored rows that it chooses among.
    pub rows: Range<u64>,
}

/// A function, and the numbers of the operations that give its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Op {
    /// The function.
    pub function: Function,
    /// Its operands.
    pub operands: Vec<usize>,
}

/// What an [`Op`] computes. Truth is 1 and falsehood 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Function {
    /// The value that is looked up.
    Input,
    /// This value.
    Constant(Id),
    /// An integer, as this type holds it.
    Cast(DType),
    /// Of two integers. Strings can be added, and tested for equality.
    Binary(Binary),
    /// The second operand if the first holds, and else the third.
    Select,
    /// The first operand if the second holds. Otherwise the model drops the value.
    Keep,
    /// The first operand, if the second is the number of this slice.
    Slice(i64),
    /// An element of this list.
    Element(Vec<i64>),
    /// An integer's decimal text.
    Decimal,
    /// A string's bucket among this many.
    Hash(BucketHash, u64),
    /// What the vocabulary with this number gives for the first operand, or else the second.
    Find(usize),
    /// The number of keys in the vocabulary with this number.
    Size(usize),
    /// A string in lower case: all of Unicode if this is set, and else only ASCII.
    Lower(bool),
    /// A string without ASCII punctuation.
    StripPunctuation,
    /// The one word of a string.
    Word,
}

/// A function of two operands. Division rounds down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Maximum,
    Minimum,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

/// What decided a result. Of several, the later one here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Via {
    /// Nothing that depends on the value.
    Constant,
    /// Arithmetic on the value.
    Number,
    /// A vocabulary that has the value.
    Vocabulary,
    /// A hash, so that other values share the row.
    Hash,
    /// A test for this very value, such as padding.
    Mask,
    /// A default for values outside a range.
    Default,
    /// A vocabulary that lacks the value.
    Miss,
}

/// Why a value gets no row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NoRow {
    /// It belongs to another slice.
    OtherSlice,
    /// The model filters it out.
    Dropped,
    /// It leads outside the matrix, or to an error.
    Refused,
    /// It is this many words, and each word has a row.
    Words(usize),
    /// A list of the rows' values does not have it.
    Unlisted,
}

#[derive(Clone, PartialEq)]
enum Value<'a> {
    Int(i64),
    Text(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    fn of(id: &'a Id) -> Self {
        match id {
            Id::Int(number) => Self::Int(*number),
            Id::Text(text) => Self::Text(text.into()),
        }
    }

    fn int(&self) -> Result<i64, NoRow> {
        if let Self::Int(number) = self { Ok(*number) } else { Err(NoRow::Refused) }
    }

    fn text(&self) -> Result<&[u8], NoRow> {
        if let Self::Text(text) = self { Ok(text) } else { Err(NoRow::Refused) }
    }
}

type Evaluated<'a> = Result<(Value<'a>, Via), NoRow>;

impl Formula {
    /// The stored rows that `value` gets, in order, and what decided that.
    pub(super) fn rows(
        &self,
        value: &Id,
        vocabularies: &[Arc<Vocabulary>],
    ) -> Result<(Vec<u64>, Via), NoRow> {
        let mut results: Vec<Evaluated<'_>> = Vec::with_capacity(self.ops.len());
        for op in &self.ops {
            results.push(self.evaluate(op, &results, value, vocabularies));
        }
        let mut rows = Vec::new();
        let mut decided = Via::Constant;
        let mut reason = NoRow::OtherSlice;
        for gather in &self.gathers {
            let row = results[gather.op].clone().and_then(|(row, via)| {
                let row = u64::try_from(row.int()?).ok().and_then(|row| row.checked_add(gather.rows.start));
                Ok((row.filter(|row| gather.rows.contains(row)).ok_or(NoRow::Refused)?, via))
            });
            match row {
                Ok((row, via)) => {
                    rows.push(row);
                    decided = decided.max(via);
                }
                Err(none) => reason = reason.max(none),
            }
        }
        rows.sort_unstable();
        rows.dedup();
        if rows.is_empty() { Err(reason) } else { Ok((rows, decided)) }
    }

    fn evaluate<'a>(
        &'a self,
        op: &'a Op,
        results: &[Evaluated<'a>],
        input: &'a Id,
        vocabularies: &[Arc<Vocabulary>],
    ) -> Evaluated<'a> {
        let operand = |number: usize| results[op.operands[number]].as_ref().map_err(|none| *none);
        let int = |number: usize| operand(number)?.0.int();
        let text = |number: usize| operand(number)?.0.text();
        let via =
            (0..op.operands.len()).try_fold(Via::Constant, |via, number| Ok(via.max(operand(number)?.1)))?;
        let owned = |bytes: Vec<u8>| (Value::Text(bytes.into()), via);
        Ok(match &op.function {
            Function::Input => (Value::of(input), Via::Number),
            Function::Constant(value) => (Value::of(value), Via::Constant),
            Function::Cast(dtype) => (Value::Int(cast(int(0)?, *dtype)), via),
            Function::Binary(function) => function.apply(operand(0)?, operand(1)?)?,
            Function::Select => {
                let (holds, decided) = (int(0)? != 0, operand(0)?.1);
                let (value, chosen) = operand(if holds { 1 } else { 2 })?.clone();
                if holds && decided == Via::Miss && self.wraps_negative(op) {
                    return Err(NoRow::Refused);
                }
                let replaced = match self.ops[op.operands[0]].function {
                    _ if chosen != Via::Constant || decided == Via::Constant => chosen,
                    Function::Binary(Binary::Equal | Binary::NotEqual) => Via::Mask,
                    _ => Via::Default,
                };
                (value, replaced.max(decided))
            }
            Function::Keep if int(1)? == 0 => return Err(NoRow::Dropped),
            Function::Slice(number) if int(1)? != *number => return Err(NoRow::OtherSlice),
            Function::Keep | Function::Slice(_) => operand(0)?.clone(),
            Function::Element(list) => {
                let element = usize::try_from(int(0)?).ok().and_then(|index| list.get(index));
                (Value::Int(*element.ok_or(NoRow::Refused)?), via)
            }
            Function::Decimal => owned(int(0)?.to_string().into()),
            Function::Hash(hash, buckets) => {
                (Value::Int(hash.bucket(text(0)?, *buckets)), via.max(Via::Hash))
            }
            Function::Find(number) => {
                let vocabulary = &vocabularies[*number];
                let found = match &operand(0)?.0 {
                    Value::Int(key) => vocabulary.of_integer(*key),
                    Value::Text(key) => vocabulary.of_text(key),
                };
                match found {
                    Some(value) => (Value::Int(value), operand(0)?.1.max(Via::Vocabulary)),
                    None => (operand(1)?.0.clone(), Via::Miss),
                }
            }
            Function::Size(number) => (Value::Int(vocabularies[*number].keys().len() as i64), via),
            Function::Lower(false) => owned(text(0)?.to_ascii_lowercase()),
            Function::Lower(true) => owned(String::from_utf8_lossy(text(0)?).to_lowercase().into()),
            Function::StripPunctuation => {
                owned(text(0)?.iter().copied().filter(|byte| !byte.is_ascii_punctuation()).collect())
            }
            Function::Word => {
                const VERTICAL_TAB: u8 = 0x0b;
                let parts = text(0)?.split(|byte| byte.is_ascii_whitespace() || *byte == VERTICAL_TAB);
                match parts.filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
                    [] => return Err(NoRow::Dropped),
                    [word] => owned(word.into()),
                    ref words => return Err(NoRow::Words(words.len())),
                }
            }
        })
    }

    /// Whether `select` is `x < 0 ? x + rows : x`. Keras 3 does that to every id, but an assertion that is off the
    /// path of the data first stops a model whose vocabulary has missed.
    fn wraps_negative(&self, select: &Op) -> bool {
        let is = |operand: usize, function: Binary| {
            let mut op = &self.ops[select.operands[operand]];
            if let Function::Cast(_) = op.function {
                op = &self.ops[op.operands[0]];
            }
            op.function == Function::Binary(function) && op.operands[0] == select.operands[2]
        };
        is(0, Binary::Less) && is(1, Binary::Add)
    }

    /// The constants among its operations.
    pub(super) fn constants(&self) -> impl Iterator<Item = &Id> {
        self.ops
            .iter()
            .filter_map(|op| if let Function::Constant(value) = &op.function { Some(value) } else { None })
    }

    /// Whether any of its functions passes `test`.
    pub fn has(&self, test: impl Fn(&Function) -> bool) -> bool {
        self.ops.iter().any(|op| test(&op.function))
    }

    /// Whether the values that it knows are among its vocabularies' keys and its constants: nothing computes with a
    /// value before that is looked up.
    pub(super) fn looks_up_values_as_given(&self) -> bool {
        // For each operation, whether it still stands for the input, or comes after a vocabulary.
        let mut is_traceable: Vec<bool> = Vec::new();
        let mut is_looked_up: Vec<bool> = Vec::new();
        for Op { function, operands } in &self.ops {
            use Function::{Cast, Decimal, Find, Input, Keep, Lower, Slice, StripPunctuation, Word};
            let follows_lookup = operands.iter().any(|operand| is_looked_up[*operand]);
            let stands_for_input = match function {
                Input => true,
                Cast(_) | Keep | Slice(_) | Decimal | Lower(_) | StripPunctuation | Word => {
                    is_traceable[operands[0]]
                }
                Find(_) if !is_traceable[operands[0]] => return false,
                _ => false,
            };
            is_looked_up.push(follows_lookup || matches!(function, Find(_)));
            is_traceable.push(stands_for_input || follows_lookup || matches!(function, Find(_)));
        }
        true
    }
}

fn cast(number: i64, dtype: DType) -> i64 {
    match dtype {
        DType::Bool => (number != 0).into(),
        DType::Int32 => (number as i32).into(),
        DType::Float32 => number as f32 as i64,
        DType::Float64 => number as f64 as i64,
        _ => number,
    }
}

impl Binary {
    fn apply<'a>(self, (a, a_via): &(Value<'_>, Via), (b, b_via): &(Value<'_>, Via)) -> Evaluated<'a> {
        let via = *a_via.max(b_via);
        if matches!(self, Self::Equal | Self::NotEqual) {
            return Ok((Value::Int(((a == b) == (self == Self::Equal)).into()), via));
        }
        if let (Self::Add, Value::Text(a), Value::Text(b)) = (self, a, b) {
            return Ok((Value::Text([&a[..], b].concat().into()), via));
        }
        let (a, b) = (a.int()?, b.int()?);
        let quotient =
            || Ok(a.checked_div(b).ok_or(NoRow::Refused)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
        let result = match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide => quotient()?,
            Self::Remainder => a.wrapping_sub(quotient()?.wrapping_mul(b)),
            Self::Maximum => a.max(b),
            Self::Minimum => a.min(b),
            Self::Less => (a < b).into(),
            Self::LessEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterEqual | Self::Equal | Self::NotEqual => (a >= b).into(),
        };
        // A bound that takes a value's place is a default.
        let is_clipped = matches!(self, Self::Maximum | Self::Minimum)
            && via != Via::Constant
            && (result != a && *b_via == Via::Constant || result != b && *a_via == Via::Constant);
        Ok((Value::Int(result), if is_clipped { via.max(Via::Default) } else { via }))
    }
}
