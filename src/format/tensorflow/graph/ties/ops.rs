//! What each op does to one element.

use super::calls::{Calls, Node};
use crate::array::{DType, Keys};
use crate::proto::attr::Value;
use crate::table::tie::{Binary, BucketHash, Function};

/// The pattern by which `TextVectorization` strips punctuation.
const PUNCTUATION: &[u8] = br##"[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']"##;

/// The input whose elements output `index` of `node` has, in another arrangement.
pub(super) fn moved_input(node: &Node, index: usize) -> Option<usize> {
    match (node.op(), index) {
        ("Reshape" | "Squeeze" | "ExpandDims" | "StridedSlice" | "Unique" | "UniqueWithCounts", 0) => Some(0),
        ("SparseFillEmptyRows", 1) | ("RaggedTensorToTensor", 0) => Some(1),
        ("SparseToDense", 0) => Some(2),
        _ => None,
    }
}

/// Whether `gather` takes whole rows.
pub(super) fn gathers_rows(calls: &Calls<'_>, gather: &Node) -> bool {
    let axis = || calls.constant_input(gather, 2)?.iter().next()?.to_int();
    gather.int("batch_dims").unwrap_or(0) == 0 && (gather.op() != "GatherV2" || axis() == Some(0))
}

/// What `node` computes of each element, and which of its inputs are the operands.
pub(super) fn elementwise(calls: &Calls<'_>, node: &Node) -> Option<(Function, &'static [usize])> {
    let is_integer = |attr: &str| matches!(node.dtype(attr), Some(DType::Int32 | DType::Int64));
    let hash = |hash: BucketHash| {
        let buckets = node.int("num_buckets").filter(|buckets| *buckets > 0)?;
        Some(Function::Hash(hash, buckets as u64))
    };
    if let Some(binary) = binary(node.op()) {
        // A float's arithmetic is another than an integer's.
        let is_exact = is_integer("T") || matches!(node.dtype("T"), None | Some(DType::String | DType::Bool));
        return is_exact.then_some((Function::Binary(binary), &[0, 1]));
    }
    let function = match node.op() {
        "Select" | "SelectV2" => return Some((Function::Select, &[0, 1, 2])),
        "Gather" | "GatherV2" if gathers_rows(calls, node) => {
            let (shape, list) = calls.constant(calls.input(node, 0)?)?;
            let is_list = shape.len() == 1 && matches!(list.dtype, DType::Int32 | DType::Int64);
            return is_list.then(|| (Function::Element(Keys::from(&list).codes), &[1][..]));
        }
        "Cast" => match node.dtype("DstT")? {
            dtype @ (DType::Bool | DType::Int32 | DType::Int64 | DType::Float32 | DType::Float64) => {
                Function::Cast(dtype)
            }
            _ => return None,
        },
        "AsString" if is_integer("T") && node.int("width").unwrap_or(-1) == -1 => Function::Decimal,
        "StringToHashBucketFast" => hash(BucketHash::Farm)?,
        "StringToHashBucket" => hash(BucketHash::Murmur)?,
        "StringToHashBucketStrong" => {
            let Value::List(list) = node.attr("key")? else { return None };
            let [first, second] = list.i[..] else { return None };
            hash(BucketHash::Sip(first as u64, second as u64))?
        }
        "StringLower" => Function::Lower(!node.text("encoding").is_empty()),
        "StaticRegexReplace"
            if node.text("pattern") == PUNCTUATION
                && node.text("rewrite").is_empty()
                && node.flag("replace_global") != Some(false) =>
        {
            Function::StripPunctuation
        }
        _ => return None,
    };
    Some((function, &[0]))
}

fn binary(op: &str) -> Option<Binary> {
    Some(match op {
        "Add" | "AddV2" => Binary::Add,
        "Sub" => Binary::Subtract,
        "Mul" => Binary::Multiply,
        "FloorDiv" => Binary::Divide,
        "FloorMod" => Binary::Remainder,
        "Maximum" | "LogicalOr" => Binary::Maximum,
        "Minimum" | "LogicalAnd" => Binary::Minimum,
        "Equal" => Binary::Equal,
        "NotEqual" => Binary::NotEqual,
        "Less" => Binary::Less,
        "LessEqual" => Binary::LessEqual,
        "Greater" => Binary::Greater,
        "GreaterEqual" => Binary::GreaterEqual,
        _ => return None,
    })
}

/// The feature that output `index` of `node` holds the values of, if it parses examples.
pub(super) fn parsed_feature(calls: &Calls<'_>, node: &Node, index: usize) -> Option<String> {
    let sparse = node.sparse_features();
    let (is_dense, number) = match index.checked_sub(3 * sparse) {
        Some(number) => (true, number),
        None => (false, index.checked_sub(sparse).filter(|number| *number < sparse)?),
    };
    match node.op() {
        "ParseExampleV2" => {
            let keys = calls.constant_input(node, 2 + usize::from(is_dense))?;
            (number < keys.len()).then(|| keys.get(number).to_string())
        }
        "ParseExample" if !is_dense || (number as i64) < node.int("Ndense")? => {
            calls.text_at(node, 2 + number + if is_dense { sparse } else { 0 }, 0)
        }
        _ => None,
    }
}
