//! The logged changes to a B-tree node. Numbers are varints, and `bytes` is a length and then that many.
//!
//! ```text
//! 20 level sibling items         format
//! 21 kept sibling items          keep the first items and add these: the left node of a split or a merge
//! 22 position bytes              insert
//! 23 bytes                       remove: positions, descending
//! 24                             the node leaves the tree
//!
//! sibling = 0 | page bytes       items = bytes, which hold each item as bytes
//! ```

use super::node::{Node, NodeMut, Sibling};
use crate::codec::{Input, put_bytes, put_varint};
use crate::storage::{Page, PageKind};

const FORMAT: u8 = 0x20;
const RESHAPE: u8 = 0x21;
const INSERT: u8 = 0x22;
const REMOVE: u8 = 0x23;
const FREE: u8 = 0x24;

#[derive(Clone, Copy, Debug)]
pub(crate) enum NodeOp<'a> {
    Format { level: u16, sibling: Option<Sibling<'a>>, items: &'a [u8] },
    Reshape { kept: u16, sibling: Option<Sibling<'a>>, items: &'a [u8] },
    Insert { position: u16, item: &'a [u8] },
    Remove(&'a [u8]),
    Free,
}

/// The `items` of an operation.
pub(super) fn pack<'a>(items: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    items.into_iter().for_each(|item| put_bytes(&mut packed, item));
    packed
}

fn push_all(node: &mut NodeMut<'_>, mut items: Input<'_>) -> Option<()> {
    while !items.is_empty() {
        node.push(items.bytes()?)?;
    }
    Some(())
}

impl<'a> NodeOp<'a> {
    pub(crate) fn apply(&self, page: &mut Page) -> Option<()> {
        let (is_node, mut node) = (page.is(PageKind::Node), NodeMut(page));
        match *self {
            NodeOp::Format { level, sibling, items } => {
                node.format(level, sibling)?;
                push_all(&mut node, Input(items))
            }
            NodeOp::Free => {
                node.0.format(PageKind::Free);
                Some(())
            }
            _ if !is_node => None,
            NodeOp::Reshape { kept, sibling, items } => {
                let before = node.0.clone();
                node.rebuild(Node(&before), kept.into(), sibling)?;
                push_all(&mut node, Input(items))
            }
            NodeOp::Insert { position, item } => node.insert(position.into(), item),
            NodeOp::Remove(positions) => {
                let mut positions = Input(positions);
                while !positions.is_empty() {
                    node.remove(positions.number()?)?;
                }
                Some(())
            }
        }
    }

    pub(crate) fn kind(&self) -> u8 {
        match self {
            NodeOp::Format { .. } => FORMAT,
            NodeOp::Reshape { .. } => RESHAPE,
            NodeOp::Insert { .. } => INSERT,
            NodeOp::Remove(_) => REMOVE,
            NodeOp::Free => FREE,
        }
    }

    /// Writes the fields.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            NodeOp::Format { level: number, sibling, items } | NodeOp::Reshape { kept: number, sibling, items } => {
                put_varint(out, number.into());
                put_varint(out, sibling.map_or(0, |sibling| sibling.page.into()));
                sibling.into_iter().for_each(|sibling| put_bytes(out, sibling.high));
                put_bytes(out, items);
            }
            NodeOp::Insert { position, item } => {
                put_varint(out, position.into());
                put_bytes(out, item);
            }
            NodeOp::Remove(positions) => put_bytes(out, positions),
            NodeOp::Free => {}
        }
    }

    pub(crate) fn decode(kind: u8, input: &mut Input<'a>) -> Option<NodeOp<'a>> {
        let sibling = |input: &mut Input<'a>| match input.number()? {
            0 => Some(None),
            page => Some(Some(Sibling { page, high: input.bytes()? })),
        };
        Some(match kind {
            FORMAT => NodeOp::Format { level: input.number()?, sibling: sibling(input)?, items: input.bytes()? },
            RESHAPE => NodeOp::Reshape { kept: input.number()?, sibling: sibling(input)?, items: input.bytes()? },
            INSERT => NodeOp::Insert { position: input.number()?, item: input.bytes()? },
            REMOVE => NodeOp::Remove(input.bytes()?),
            FREE => NodeOp::Free,
            _ => return None,
        })
    }
}
