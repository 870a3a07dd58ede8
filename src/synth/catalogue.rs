//! A dense matrix of products, with the graph that ties it to their codes and a sheet of their labels.

use prost::Message;

use super::rows::noise;
use crate::array::{Array, DType};
use crate::format::tensorflow::bundle::write::{BundleWriter, Placement};
use crate::proto::attr::Value;
use crate::{Result, proto};

/// The name of the matrix.
pub const MATRIX: &str = "input_layer/product";
const WIDTH: u64 = 16;
const DEPARTMENTS: [(&str, [&str; 4]); 6] = [
    ("Kitchen", ["kettle", "teapot", "pan", "whisk"]),
    ("Garden", ["spade", "hose", "rake", "planter"]),
    ("Office", ["stapler", "lamp", "binder", "desk"]),
    ("Sport", ["racket", "helmet", "rope", "paddle"]),
    ("Toys", ["kite", "puzzle", "yo-yo", "robot"]),
    ("Music", ["drum", "flute", "ukulele", "metronome"]),
];
const FINISHES: [&str; 5] = ["Red", "Steel", "Oak", "Small", "Large"];

/// Products at one step. Row 0 is for unknown codes, and product `n` has row `n + 1`.
#[derive(Clone, Copy, Debug)]
pub struct Catalogue {
    /// How many the vocabulary has.
    pub products: u64,
    /// How many rows the matrix has for them; the others are spare.
    pub capacity: u64,
}

fn code(product: u64) -> String {
    format!("sku_{}", 1000 + product)
}

fn department(product: u64) -> u64 {
    product % DEPARTMENTS.len() as u64
}

fn kind(product: u64) -> u64 {
    product / DEPARTMENTS.len() as u64 % 4
}

impl Catalogue {
    fn shape(self) -> [u64; 2] {
        [self.capacity + 1, WIDTH]
    }

    /// Writes the matrix. Products of one department lie together, and those of one kind closer still.
    pub(super) fn write_matrix(self, writer: &mut BundleWriter<'_>, step: u64) -> Result<()> {
        let value = |row: u64, dimension: u64| {
            let scattered = |level: u64, group: u64| noise(level << 56 | group << 8 | dimension);
            let Some(product) = row.checked_sub(1).filter(|product| *product < self.products) else {
                return 0.05 * scattered(3, row);
            };
            let drift = if product % 7 == 0 { 0.03 * scattered(4, step << 24 ^ product) } else { 0.0 };
            let kinds = department(product) * 4 + kind(product);
            0.5 * scattered(1, department(product))
                + 0.2 * scattered(2, kinds)
                + 0.15 * scattered(3, row)
                + drift
        };
        let blocks = crate::table::steps(0..self.capacity + 1, 4096).map(|rows| {
            let values = rows.flat_map(|row| (0..WIDTH).map(move |dimension| value(row, dimension)));
            Array::from_bytes(DType::Float32, values.flat_map(f32::to_le_bytes).collect())
        });
        writer.add(&Placement::whole(MATRIX, DType::Float32, &self.shape(), 0), blocks)
    }

    /// A `.meta` file with only the way from the input `product` to a row.
    pub(super) fn graph(self) -> Vec<u8> {
        let codes: Vec<String> = (0..self.products).map(code).collect();
        let string = Value::Dtype(DType::String.code());
        let nodes = [
            node("product", "Placeholder", &[], [("dtype", string.clone())]),
            node("vocabulary", "HashTableV2", &[], []),
            strings("codes", &codes),
            integers("rows", &[self.products], (1..=self.products as i64).collect()),
            node("fill", "LookupTableImportV2", &["vocabulary", "codes", "rows"], []),
            integers("zero", &[], vec![0]),
            node("row", "LookupTableFindV2", &["vocabulary", "product", "zero"], [("Tin", string)]),
            node(MATRIX, "VariableV2", &[], [("shape", Value::Shape(shape(&self.shape())))]),
            node("embedding", "GatherV2", &[MATRIX, "row", "zero"], []),
            node("prefix", "Placeholder", &[], []),
            strings("names", &[MATRIX.into()]),
            strings("slices", &[String::new()]),
            node("restore", "RestoreV2", &["prefix", "names", "slices"], []),
            node("assign", "Assign", &[MATRIX, "restore"], []),
        ];
        let graph = proto::GraphDef {
            node: nodes.iter().map(|node| node.encode_to_vec().into()).collect(),
            library: None,
        };
        proto::MetaGraph { graph: Some(graph), ..Default::default() }.encode_to_vec()
    }

    /// A CSV file with each product's title, department and price.
    pub fn labels(self) -> String {
        let line = |product: u64| {
            let (department, kinds) = DEPARTMENTS[department(product) as usize];
            let title =
                format!("{} {}", FINISHES[(product / 24 % 5) as usize], kinds[kind(product) as usize]);
            format!("{},{title},{department},{:.2}\n", code(product), 30.0 + 25.0 * noise(product))
        };
        std::iter::once("product,title,department,price\n".into())
            .chain((0..self.products).map(line))
            .collect()
    }
}

fn node<const N: usize>(name: &str, op: &str, inputs: &[&str], attrs: [(&str, Value); N]) -> proto::Node {
    proto::Node {
        name: name.into(),
        op: op.into(),
        input: inputs.iter().map(|input| (*input).into()).collect(),
        attr: attrs
            .into_iter()
            .map(|(name, value)| (name.into(), proto::Attr { value: Some(value) }))
            .collect(),
        ..Default::default()
    }
}

fn shape(sizes: &[u64]) -> proto::Shape {
    let dim = sizes.iter().map(|size| proto::Dim { size: *size as i64 }).collect();
    proto::Shape { dim, ..Default::default() }
}

fn constant(name: &str, dtype: DType, sizes: &[u64], elements: proto::Tensor) -> proto::Node {
    let tensor = proto::Tensor { dtype: dtype.code(), shape: Some(shape(sizes)), ..elements };
    node(name, "Const", &[], [("value", Value::Tensor(tensor))])
}

fn strings(name: &str, texts: &[String]) -> proto::Node {
    let string_val = texts.iter().map(|text| text.clone().into()).collect();
    constant(name, DType::String, &[texts.len() as u64], proto::Tensor { string_val, ..Default::default() })
}

fn integers(name: &str, sizes: &[u64], int64_val: Vec<i64>) -> proto::Node {
    constant(name, DType::Int64, sizes, proto::Tensor { int64_val, ..Default::default() })
}
