//! A pickle as data. It is parsed into a graph of values, and nothing in it is ever called.
//!
//! A pickle is a program for a stack machine. A global stays its name, and a call stays a node with its callee,
//! its arguments and whatever was put into it afterwards. The memo shares nodes, so the graph can have cycles, or be
//! exponentially large as a tree. All that is read of it therefore counts against a limit.

use std::borrow::Cow;
use std::cell::Cell;

use foldhash::HashMap;

use crate::{Error, Result, bail, error, limits};

/// A node's number.
type NodeId = u32;

enum Node<'a> {
    None,
    Bool(bool),
    /// In two's complement, little-endian.
    Int(&'a [u8]),
    /// One of up to 16 bits, which has no sign.
    SmallInt(u16),
    Float(f64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Tuple(Vec<NodeId>),
    /// A list or a set.
    List(Vec<NodeId>),
    /// Keys and values in turn.
    Dict(Vec<NodeId>),
    /// The text of its name.
    Global(NodeId),
    Call(Box<Call>),
    /// A reference to something outside the pickle.
    Persistent(NodeId),
}

struct Call {
    callee: NodeId,
    arguments: NodeId,
    state: Option<NodeId>,
    /// Keys and values in turn, as of a dict.
    entries: Vec<NodeId>,
    /// As of a list.
    appended: Vec<NodeId>,
}

/// A parsed pickle.
pub struct Pickle<'a> {
    nodes: Vec<Node<'a>>,
    root: NodeId,
    /// How many more values and bytes of text may be read of it.
    allowance: Cell<u64>,
}

impl<'a> Pickle<'a> {
    /// Parses `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        /// Even a small pickle may repeat a little.
        const LEAST_BYTES: u64 = 4 << 10;
        limits::check("bytes in a pickle", bytes.len() as u64, limits::PICKLE_BYTES)?;
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        let root = machine.run().map_err(|reason| {
            reason.within(format!("at byte {} of its pickle", bytes.len() - machine.rest.len()))
        })?;
        let allowance = LEAST_BYTES.max(bytes.len() as u64) * limits::PICKLE_SHARING;
        Ok(Self { nodes: machine.nodes, root, allowance: allowance.into() })
    }

    /// The value that it stands for.
    pub fn root(&self) -> Value<'_> {
        Value { pickle: self, id: self.root }
    }
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    nodes: Vec<Node<'a>>,
    stack: Vec<NodeId>,
    /// The height of the stack at each mark.
    marks: Vec<usize>,
    memo: HashMap<u32, NodeId>,
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Result<NodeId> {
        loop {
            let held = self.nodes.len().max(self.stack.len()).max(self.marks.len()).max(self.memo.len());
            limits::check("values in a pickle", held as u64, limits::PICKLE_VALUES)?;
            match self.number(1)? as u8 {
                b'.' => return self.pop(),
                opcode => match self.create(opcode)? {
                    Some(node) => self.push(node),
                    None => self.rearrange(opcode)?,
                },
            }
        }
    }

    /// The node that `opcode` makes, if it makes one. The comments have the opcodes' names in CPython.
    fn create(&mut self, opcode: u8) -> Result<Option<Node<'a>>> {
        Ok(Some(match opcode {
            b'N' => Node::None,
            0x88 => Node::Bool(true),
            0x89 => Node::Bool(false),
            b'K' => Node::SmallInt(self.number(1)? as u16), // BININT1
            b'M' => Node::SmallInt(self.number(2)? as u16), // BININT2
            b'J' => Node::Int(self.take(4)?),               // BININT
            0x8a => Node::Int(self.counted(1)?),            // LONG1
            0x8b => Node::Int(self.counted(4)?),            // LONG4
            b'G' => Node::Float(f64::from_bits(self.number(8)?.swap_bytes())), // BINFLOAT
            0x8c | b'U' => Node::Text(self.counted(1)?),    // SHORT_BINUNICODE, SHORT_BINSTRING
            b'X' | b'T' => Node::Text(self.counted(4)?),    // BINUNICODE, BINSTRING
            0x8d => Node::Text(self.counted(8)?),           // BINUNICODE8
            b'C' => Node::Bytes(self.counted(1)?),          // SHORT_BINBYTES
            b'B' => Node::Bytes(self.counted(4)?),          // BINBYTES
            0x8e | 0x96 => Node::Bytes(self.counted(8)?),   // BINBYTES8, BYTEARRAY8
            b')' => Node::Tuple(Vec::new()),
            0x85..=0x87 => Node::Tuple(self.pop_many(usize::from(opcode - 0x84))?), // TUPLE1 to TUPLE3
            b't' => Node::Tuple(self.pop_to_mark()?),
            b']' | 0x8f => Node::List(Vec::new()), // EMPTY_LIST, EMPTY_SET
            0x91 => Node::List(self.pop_to_mark()?), // FROZENSET
            b'}' => Node::Dict(Vec::new()),
            b'c' => Node::Global(self.line().and_then(|_module| self.line())?), // GLOBAL
            0x93 => Node::Global(self.pop_many(2)?[1]),                         // STACK_GLOBAL
            b'R' | 0x81 | 0x92 => {
                // REDUCE, NEWOBJ, and NEWOBJ_EX, whose keywords count as appended.
                let keywords = if opcode == 0x92 { vec![self.pop()?] } else { Vec::new() };
                let arguments = self.pop()?;
                Node::Call(Box::new(Call {
                    callee: self.pop()?,
                    arguments,
                    state: None,
                    entries: Vec::new(),
                    appended: keywords,
                }))
            }
            b'Q' => Node::Persistent(self.pop()?), // BINPERSID
            _ => return Ok(None),
        }))
    }

    fn rearrange(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            0x80 => _ = self.take(1)?, // PROTO
            0x95 => _ = self.take(8)?, // FRAME
            b'(' => self.marks.push(self.stack.len()),
            b'0' => _ = self.pop()?,
            b'1' => _ = self.pop_to_mark()?,
            b'2' => self.stack.push(self.top()?), // DUP
            0x94 => _ = self.memo.insert(self.memo.len() as u32, self.top()?), // MEMOIZE
            b'q' | b'r' => {
                // BINPUT, LONG_BINPUT
                let key = self.number(if opcode == b'q' { 1 } else { 4 })? as u32;
                self.memo.insert(key, self.top()?);
            }
            b'h' | b'j' => {
                // BINGET, LONG_BINGET
                let key = self.number(if opcode == b'h' { 1 } else { 4 })? as u32;
                let id = self
                    .memo
                    .get(&key)
                    .ok_or_else(|| error!(Damaged, "expected a remembered value, found none under {key}"))?;
                self.stack.push(*id);
            }
            b'a' | b'e' | 0x90 => {
                // APPEND, APPENDS, ADDITEMS
                let items = if opcode == b'a' { self.pop_many(1)? } else { self.pop_to_mark()? };
                match self.top_mut()? {
                    Node::List(list) => list.extend(items),
                    Node::Call(call) => call.appended.extend(items),
                    _ => bail!(Damaged, "expected a list to append to"),
                }
            }
            b's' | b'u' => {
                // SETITEM, SETITEMS
                let items = if opcode == b's' { self.pop_many(2)? } else { self.pop_to_mark()? };
                match self.top_mut()? {
                    _ if items.len() % 2 == 1 => bail!(Damaged, "expected a value for each key"),
                    Node::Dict(dict) => dict.extend(items),
                    Node::Call(call) => call.entries.extend(items),
                    _ => bail!(Damaged, "expected a dict to put entries in"),
                }
            }
            b'b' => {
                // BUILD
                let state = self.pop()?;
                let Node::Call(call) = self.top_mut()? else {
                    bail!(Damaged, "expected an object to give a state")
                };
                call.state = Some(state);
            }
            _ => bail!(Damaged, "expected an opcode of protocols 2 to 5, found {opcode:#04x}"),
        }
        Ok(())
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let left = self.rest.len();
        let taken = usize::try_from(len).ok().and_then(|len| self.rest.split_off(..len));
        taken.ok_or_else(|| error!(Damaged, "expected {len} more bytes, found {left}"))
    }

    fn number(&mut self, bytes: u64) -> Result<u64> {
        Ok(self.take(bytes)?.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// Bytes that follow their length, which has so many bytes.
    fn counted(&mut self, length_bytes: u64) -> Result<&'a [u8]> {
        let len = self.number(length_bytes)?;
        self.take(len)
    }

    fn line(&mut self) -> Result<NodeId> {
        let len = self.rest.iter().position(|byte| *byte == b'\n').unwrap_or(self.rest.len());
        let line = self.take(len as u64 + 1)?;
        self.push(Node::Text(&line[..len]));
        self.pop()
    }

    fn push(&mut self, node: Node<'a>) {
        self.stack.push(self.nodes.len() as NodeId);
        self.nodes.push(node);
    }

    fn top(&self) -> Result<NodeId> {
        self.stack.last().copied().ok_or_else(empty_stack)
    }

    fn top_mut(&mut self) -> Result<&mut Node<'a>> {
        let id = self.top()?;
        Ok(&mut self.nodes[id as usize])
    }

    fn pop(&mut self) -> Result<NodeId> {
        self.stack.pop().ok_or_else(empty_stack)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<NodeId>> {
        let height = self.stack.len().checked_sub(count).ok_or_else(empty_stack)?;
        Ok(self.stack.drain(height..).collect())
    }

    fn pop_to_mark(&mut self) -> Result<Vec<NodeId>> {
        let count = self.marks.pop().and_then(|height| self.stack.len().checked_sub(height));
        self.pop_many(count.ok_or_else(|| error!(Damaged, "expected a mark on the stack, found none"))?)
    }
}

fn empty_stack() -> Error {
    error!(Damaged, "expected a value on the stack, found none")
}

/// One value of a [`Pickle`].
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pickle: &'a Pickle<'a>,
    /// The same for all references to one value.
    pub id: NodeId,
}

/// What a [`Value`] is, with its parts.
#[allow(missing_docs)]
pub enum Content<'a> {
    None,
    Bool(bool),
    /// `None` if it has more than 128 bits.
    Int(Option<i128>),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    /// A tuple, a list or a set.
    Sequence(Vec<Value<'a>>),
    Dict(Vec<(Value<'a>, Value<'a>)>),
    /// A class or a function, by its name alone, since those of torch move between modules.
    Global(Cow<'a, str>),
    Object(Object<'a>),
    Persistent(Value<'a>),
}

/// What a call would have made.
#[allow(missing_docs)]
pub struct Object<'a> {
    /// The name of the class or function, or nothing if that is itself the result of a call.
    pub class: Cow<'a, str>,
    pub arguments: Vec<Value<'a>>,
    pub state: Option<Value<'a>>,
    pub entries: Vec<(Value<'a>, Value<'a>)>,
    pub appended: Vec<Value<'a>>,
}

impl<'a> Value<'a> {
    /// What it is. This fails once more has been read than any real pickle of its size holds.
    pub fn content(self) -> Result<Content<'a>> {
        self.charge(1)?;
        Ok(match self.node() {
            Node::None => Content::None,
            Node::Bool(value) => Content::Bool(*value),
            Node::SmallInt(value) => Content::Int(Some((*value).into())),
            Node::Int(bytes) => {
                let sign = -i128::from(bytes.last().is_some_and(|top| *top >= 0x80));
                let number = || bytes.iter().rfold(sign, |number, byte| number << 8 | i128::from(*byte));
                Content::Int((bytes.len() <= size_of::<i128>()).then(number))
            }
            Node::Float(value) => Content::Float(*value),
            Node::Text(_) => Content::Text(self.text_or_nothing()?),
            Node::Bytes(bytes) => Content::Bytes(bytes),
            Node::Tuple(items) | Node::List(items) => Content::Sequence(self.values(items)?),
            Node::Dict(items) => Content::Dict(self.pairs(items)?),
            Node::Global(_) => Content::Global(self.global_name()?),
            Node::Call(call) => Content::Object(Object {
                class: self.at(call.callee).global_name()?,
                arguments: match self.at(call.arguments).node() {
                    Node::Tuple(items) => self.values(items)?,
                    _ => bail!(Damaged, "expected a tuple of arguments in its pickle"),
                },
                state: call.state.map(|state| self.at(state)),
                entries: self.pairs(&call.entries)?,
                appended: self.values(&call.appended)?,
            }),
            Node::Persistent(inner) => Content::Persistent(self.at(*inner)),
        })
    }

    /// Counts `amount` of values or bytes against what may be read of the pickle.
    pub fn charge(self, amount: usize) -> Result<()> {
        let allowance = &self.pickle.allowance;
        let Some(left) = allowance.get().checked_sub(amount as u64) else {
            bail!(
                PastLimit,
                "its pickle shares values so often that it unfolds past ckptscope's limit of {} times its size",
                limits::PICKLE_SHARING
            );
        };
        allowance.set(left);
        Ok(())
    }

    fn node(self) -> &'a Node<'a> {
        &self.pickle.nodes[self.id as usize]
    }

    fn at(self, id: NodeId) -> Self {
        Self { id, ..self }
    }

    fn values(self, ids: &[NodeId]) -> Result<Vec<Self>> {
        self.charge(ids.len())?;
        Ok(ids.iter().map(|id| self.at(*id)).collect())
    }

    fn pairs(self, ids: &[NodeId]) -> Result<Vec<(Self, Self)>> {
        self.charge(ids.len())?;
        Ok(ids.as_chunks().0.iter().map(|[key, value]| (self.at(*key), self.at(*value))).collect())
    }

    fn text_or_nothing(self) -> Result<Cow<'a, str>> {
        let Node::Text(bytes) = self.node() else { return Ok("".into()) };
        self.charge(bytes.len())?;
        Ok(String::from_utf8_lossy(bytes))
    }

    fn global_name(self) -> Result<Cow<'a, str>> {
        if let Node::Global(name) = self.node() { self.at(*name).text_or_nothing() } else { Ok("".into()) }
    }
}
