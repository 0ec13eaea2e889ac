//! Walks through linked structures, which have no way to the nth element but past those before it.
//!
//! A walk of millions of nodes has to run next to the memory, so it is described as plain data that
//! a worker can follow. It goes by *runs* of elements: a list's node, a tree's leaf, a group of
//! buckets. The memory may hold anything, and every step is bounded.

use alloc::vec::Vec;
use core::cell::Cell;

use backspool_runtime::AddressSpace;
use backspool_trace_format::{Address, PAGE_SIZE};
use rkyv::{Archive, Deserialize, Serialize};

/// How many of a table's control bytes make one run.
pub const GROUP: usize = 512;
/// A red-black tree of 2⁴⁷ nodes is lower.
const TALLEST: usize = 96;
/// What a node of Rust's B-tree holds.
const MOST_KEYS: u64 = 11;

/// How the nodes of a structure lead to each other. Fields are offsets in a node.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links {
    /// A list, whose last node links to `end`.
    Chain { next: u64, end: Address },
    /// A binary tree, in order. The walk's length keeps it from going past the last node.
    Binary { left: u64, right: u64, parent: u64 },
    /// Rust's B-tree. A run is a whole leaf, or one entry of a node above the leaves.
    Wide(WideTree),
    /// The control bytes of a hash table, whose top bit is clear if their bucket is full.
    Controls { start: Address, end: Address, is_backward: bool },
}

/// Where things are in a node of a B-tree.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct WideTree {
    pub is_backward: bool,
    pub height: u8,
    pub parent: u64,
    pub index_in_parent: u64,
    pub length: u64,
    pub edges: u64,
}

/// One run.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// Its node, or its first control byte.
    pub node: Address,
    /// How far a B-tree's node is above the leaves.
    pub height: u8,
    /// Where in that node the run starts.
    pub slot: u8,
    /// Whether it is an empty run that stands for the way down from the root of a tree.
    pub is_entry: bool,
}

impl Cursor {
    /// The run at the start of `node`.
    pub fn at(node: Address) -> Self {
        Self { node, height: 0, slot: 0, is_entry: false }
    }

    /// Where a walk through a tree begins.
    pub fn entering(root: Address, height: u8) -> Self {
        Self { height, is_entry: true, ..Self::at(root) }
    }
}

/// A run, and how many elements come before it.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The run.
    pub cursor: Cursor,
    /// The elements before it.
    pub index: u64,
}

/// A part of the way through a structure.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    /// The structure.
    pub links: Links,
    /// Where it begins.
    pub from: Mark,
    /// A run that was passed before. To come to it again is a cycle.
    pub passed: Cursor,
    /// The number of elements at which the structure ends.
    pub length: u64,
    /// How many runs lie between two marks.
    pub stride: u32,
    /// How many marks are wanted.
    pub marks: u32,
}

/// Why a walk can go no further.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// There are no more elements.
    Over,
    /// A link leads here.
    Unreadable(Address),
    /// The links form a cycle.
    Cycle,
    /// The nodes do not form a tree.
    Misshapen,
}

/// What a [`Walk`] found.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Trail {
    /// One after each stride.
    pub marks: Vec<Mark>,
    /// If there are fewer than were wanted: how many elements can be reached, and why no more.
    pub end: Option<(u64, Ending)>,
}

/// The memory that a walk reads.
pub trait Nodes {
    /// Fills `bytes` up to the first that cannot be read, and returns how many it read.
    fn read(&self, address: Address, bytes: &mut [u8]) -> usize;

    /// Fills all of `bytes`.
    fn fill(&self, address: Address, bytes: &mut [u8]) -> Result<(), Ending> {
        match self.read(address, bytes) {
            count if count == bytes.len() => Ok(()),
            count => Err(Ending::Unreadable(address + count as u64)),
        }
    }

    /// The bytes of one field.
    fn field<const SIZE: usize>(&self, address: Address) -> Result<[u8; SIZE], Ending> {
        let mut bytes = [0; SIZE];
        self.fill(address, &mut bytes).map(|()| bytes)
    }
}

impl<F: Fn(Address, &mut [u8]) -> usize> Nodes for F {
    fn read(&self, address: Address, bytes: &mut [u8]) -> usize {
        self(address, bytes)
    }
}

/// A worker's own guest memory. A page that was read a moment ago needs no check.
pub(crate) struct Guest<'a> {
    memory: &'a AddressSpace,
    readable_page: Cell<Option<u64>>,
}

impl<'a> Guest<'a> {
    pub fn new(memory: &'a AddressSpace) -> Self {
        Self { memory, readable_page: Cell::new(None) }
    }
}

impl Nodes for Guest<'_> {
    fn read(&self, address: Address, bytes: &mut [u8]) -> usize {
        self.memory.read(address, bytes)
    }

    #[inline]
    fn field<const SIZE: usize>(&self, address: Address) -> Result<[u8; SIZE], Ending> {
        let page = Some(address.0 / PAGE_SIZE);
        if self.readable_page.get() == page && address.0 % PAGE_SIZE + SIZE as u64 <= PAGE_SIZE {
            // SAFETY: the page is the guest's and was readable, which the borrow keeps it.
            return Ok(unsafe { (address.0 as *const [u8; SIZE]).read() });
        }
        let mut bytes = [0; SIZE];
        self.fill(address, &mut bytes)?;
        self.readable_page.set(page);
        Ok(bytes)
    }
}

fn link(nodes: &impl Nodes, address: Address) -> Result<Address, Ending> {
    nodes.field(address).map(|bytes| Address(u64::from_le_bytes(bytes)))
}

fn key_count(nodes: &impl Nodes, address: Address) -> Result<u64, Ending> {
    let count = u16::from_le_bytes(nodes.field(address)?).into();
    if count > MOST_KEYS { Err(Ending::Misshapen) } else { Ok(count) }
}

fn leftmost(nodes: &impl Nodes, mut node: Address, left: u64) -> Result<Cursor, Ending> {
    for _ in 0..TALLEST {
        match link(nodes, node + left)? {
            Address(0) => return Ok(Cursor::at(node)),
            below => node = below,
        }
    }
    Err(Ending::Misshapen)
}

impl WideTree {
    fn first_leaf(&self, nodes: &impl Nodes, top: Address, height: u8) -> Result<Cursor, Ending> {
        let down = |node: Address, _| {
            let edge = if self.is_backward { key_count(nodes, node + self.length)? } else { 0 };
            link(nodes, node + self.edges + edge * 8)
        };
        (0..height).try_fold(top, down).map(Cursor::at)
    }

    fn next(&self, nodes: &impl Nodes, cursor: Cursor) -> Result<Cursor, Ending> {
        let mut node = cursor.node;
        if cursor.is_entry {
            return self.first_leaf(nodes, node, cursor.height);
        }
        if cursor.height > 0 {
            let edge = u64::from(cursor.slot) + u64::from(!self.is_backward);
            let below = link(nodes, node + self.edges + edge * 8)?;
            return self.first_leaf(nodes, below, cursor.height - 1);
        }
        for height in 1..=self.height {
            let edge = key_count(nodes, node + self.index_in_parent)?;
            node = link(nodes, node + self.parent)?;
            let slot = edge.wrapping_sub(self.is_backward.into());
            if slot < key_count(nodes, node + self.length)? {
                return Ok(Cursor { height, slot: slot as u8, ..Cursor::at(node) });
            }
        }
        Err(Ending::Over)
    }
}

/// The control bytes of the run at `first`. Those from `end` on are given as empty.
pub fn group(nodes: &impl Nodes, first: Address, end: Address) -> Result<[u8; GROUP], Ending> {
    let mut bytes = [0xff; GROUP];
    let count = end.0.saturating_sub(first.0).min(GROUP as u64);
    nodes.fill(first, &mut bytes[..count as usize]).map(|()| bytes)
}

/// How many buckets of a group are full.
fn full_buckets(group: &[u8; GROUP]) -> u64 {
    // Sums that fit a byte are made sixteen at a time.
    let sum = |part: &[u8; 128]| u64::from(part.iter().map(|byte| !byte >> 7).sum::<u8>());
    group.as_chunks().0.iter().map(sum).sum()
}

impl Links {
    #[inline(always)]
    fn run_length(&self, nodes: &impl Nodes, cursor: Cursor) -> Result<u64, Ending> {
        match self {
            _ if cursor.is_entry => Ok(0),
            Self::Wide(tree) if cursor.height == 0 => key_count(nodes, cursor.node + tree.length),
            Self::Controls { end, .. } => Ok(full_buckets(&group(nodes, cursor.node, *end)?)),
            _ => Ok(1),
        }
    }

    #[inline(always)]
    fn next(&self, nodes: &impl Nodes, cursor: Cursor) -> Result<Cursor, Ending> {
        let mut node = cursor.node;
        match *self {
            Self::Chain { next, end } => match link(nodes, node + next)? {
                next if next == end => Err(Ending::Over),
                next => Ok(Cursor::at(next)),
            },
            Self::Binary { left, .. } if cursor.is_entry => leftmost(nodes, node, left),
            Self::Binary { left, right, parent } => {
                let below = link(nodes, node + right)?;
                if below.0 != 0 {
                    return leftmost(nodes, below, left);
                }
                for _ in 0..TALLEST {
                    let above = link(nodes, node + parent)?;
                    if link(nodes, above + left)? == node {
                        return Ok(Cursor::at(above));
                    }
                    node = above;
                }
                Err(Ending::Misshapen)
            }
            Self::Wide(ref tree) => tree.next(nodes, cursor),
            Self::Controls { start, end, is_backward } => {
                let next = if is_backward { node - GROUP as u64 } else { node + GROUP as u64 };
                (start..end).contains(&next).then_some(Cursor::at(next)).ok_or(Ending::Over)
            }
        }
    }
}

impl Walk {
    /// How many runs it passes at most.
    pub fn steps(&self) -> u64 {
        u64::from(self.stride) * u64::from(self.marks)
    }

    /// Makes the walk.
    pub fn follow(&self, nodes: &impl Nodes) -> Trail {
        let (Mark { mut cursor, mut index }, mut marks) = (self.from, Vec::new());
        let mut go = || {
            for _ in 0..self.marks {
                for _ in 0..self.stride {
                    index = index.saturating_add(self.links.run_length(nodes, cursor)?);
                    if index >= self.length {
                        return Err(Ending::Over);
                    }
                    cursor = self.links.next(nodes, cursor)?;
                    if cursor == self.passed {
                        return Err(Ending::Cycle);
                    }
                }
                marks.push(Mark { cursor, index });
            }
            Ok(())
        };
        let ending = go().err();
        Trail { marks, end: ending.map(|ending| (index, ending)) }
    }
}
