//! The nodes of a graph or of one function, which are decoded only when they are needed.

use std::cell::OnceCell;

use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;

use crate::{Result, proto};

/// A node whose name and op are known.
pub(super) struct Head<'a> {
    pub name: Bytes,
    op: Bytes,
    pub encoded: &'a Bytes,
}

impl Head<'_> {
    pub fn op(&self) -> &str {
        str::from_utf8(&self.op).unwrap_or_default()
    }
}

pub(super) struct Scope<'a> {
    pub nodes: Vec<Head<'a>>,
    /// The function, unless this is the top graph.
    pub function: Option<&'a proto::Function>,
    by_name: OnceCell<HashMap<Bytes, usize>>,
}

impl<'a> Scope<'a> {
    /// The top graph, and then each function.
    pub fn all(graph: &'a proto::GraphDef) -> Result<Vec<Self>> {
        let functions = graph.library.iter().flat_map(|library| &library.function);
        let functions = functions.map(|function| Self::new(&function.node, Some(function)));
        std::iter::once(Self::new(&graph.node, None)).chain(functions).collect()
    }

    fn new(encoded: &'a [Bytes], function: Option<&'a proto::Function>) -> Result<Self> {
        let head = |encoded: &'a Bytes| {
            let proto::NodeHead { name, op } = proto::NodeHead::decode(encoded.clone())?;
            Ok(Head { name, op, encoded })
        };
        Ok(Self {
            nodes: encoded.iter().map(head).collect::<Result<_>>()?,
            function,
            by_name: OnceCell::new(),
        })
    }

    /// The number of the node called `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        let index = || self.nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        self.by_name.get_or_init(index).get(name.as_bytes()).copied()
    }

    pub fn signature(&self) -> Option<&'a proto::FunctionSignature> {
        self.function?.signature.as_ref()
    }
}
