//! B-trees for the operator's tools: their log records in words, and the check of their structure.

use super::node::{CHILD_BYTES, Node, Sibling, split_item};
use super::op::NodeOp;
use super::{Index, ROOT};
use crate::codec::Input;
use crate::inspect::{Flaws, Shown, Step, flaw_at, listed};
use crate::storage::{Page, PageKind};
use crate::{Result, RowId};

fn count_items(mut items: Input) -> Option<usize> {
    std::iter::from_fn(|| (!items.is_empty()).then(|| items.bytes())).try_fold(0, |count, item| item.map(|_| count + 1))
}

fn describe_sibling(sibling: Option<Sibling>) -> String {
    sibling.map(|Sibling { page, high }| format!(" right={page} high_key={}", Shown(high))).unwrap_or_default()
}

impl NodeOp<'_> {
    pub(crate) fn describe(&self) -> Option<Step> {
        Some(match *self {
            NodeOp::Format { level, sibling, items } => {
                let (count, sibling) = (count_items(Input(items))?, describe_sibling(sibling));
                Step::of("index-format", None, format_args!(" level={level} items={count}{sibling}"))
            }
            NodeOp::Reshape { kept, sibling, items } => {
                let (count, sibling) = (count_items(Input(items))?, describe_sibling(sibling));
                Step::of("index-reshape", None, format_args!(" kept={kept} added={count}{sibling}"))
            }
            NodeOp::Insert { position, item } => {
                Step::of("index-insert", None, format_args!(" position={position} entry={}", Shown(item)))
            }
            NodeOp::Remove(positions) => {
                let mut input = Input(positions);
                let positions = std::iter::from_fn(|| (!input.is_empty()).then(|| input.number::<usize>()));
                let positions = listed(positions.collect::<Option<Vec<_>>>()?);
                Step::of("index-remove", None, format_args!(" positions={positions}"))
            }
            NodeOp::Free => Step { kind: "index-free", ..Step::default() },
        })
    }
}

/// What a node is ordered by: the entries of a leaf, or the separators after the first.
fn keys(node: Node<'_>) -> impl Iterator<Item = &[u8]> {
    let is_inner = node.level() > 0;
    node.items().skip(is_inner.into()).map(move |item| if is_inner { split_item(item).0 } else { item })
}

/// What is wrong with a page of a tree that can be seen from it alone.
pub(crate) fn node_flaw(page: &Page) -> Option<String> {
    if !page.is(PageKind::Node) {
        return (!page.is(PageKind::Free)).then(|| "it is not a page of an index".into());
    }
    let node = Node(page);
    let flaw = node.layout_flaw().or_else(|| {
        let shortest = if node.level() > 0 { CHILD_BYTES } else { RowId::BYTES };
        if node.items().any(|item| item.len() < shortest) {
            Some("an item is cut short")
        } else if node.level() > 0 && node.items().next().is_none_or(|first| first.len() != CHILD_BYTES) {
            Some("an inner node does not start with a child for the lowest keys")
        } else if !keys(node).is_sorted_by(|a, b| a < b) {
            Some("the keys are out of order")
        } else {
            let is_beyond = keys(node).last().zip(node.sibling()).is_some_and(|(last, sibling)| last >= sibling.high);
            is_beyond.then_some("a key is beyond the node's high key")
        }
    });
    flaw.map(String::from)
}

/// What a parent, and its right neighbour, say of a node.
struct Expected {
    page: u32,
    low: Vec<u8>,
    high: Option<Vec<u8>>,
}

impl Index {
    /// Checks each page, and then that the nodes form one tree in which a search finds every entry. Nothing may write
    /// meanwhile.
    pub fn verify(&self, flaws: Flaws) {
        let (mut is_unreached, mut is_sound) = (Vec::new(), true);
        for number in 0..self.pages() {
            let checked = self.read(number).and_then(|page| match node_flaw(&page) {
                Some(flaw) => Err(flaw_at(&self.tree.store, number, flaw)),
                None => Ok(page.is(PageKind::Node)),
            });
            is_sound &= checked.is_ok();
            is_unreached.push(checked.map_err(&mut *flaws).unwrap_or(false));
        }
        if is_sound && self.pages() > 0 {
            self.verify_shape(&mut is_unreached).unwrap_or_else(flaws);
        }
    }

    /// Goes a level at a time, and so holds the bounds of all leaves at once.
    fn verify_shape(&self, is_unreached: &mut [bool]) -> Result<()> {
        let flaw = |page, problem: &str| Err(flaw_at(&self.tree.store, page, problem));
        let mut nodes = vec![Expected { page: ROOT, low: Vec::new(), high: None }];
        for level in (0..=Node(&*self.read(ROOT)?).level()).rev() {
            let mut children = Vec::new();
            for (position, Expected { page: number, low, high }) in nodes.iter().enumerate() {
                if !is_unreached.get_mut(*number as usize).is_some_and(std::mem::take) {
                    return flaw(*number, "a parent points here, but the node is missing, free or has another parent");
                }
                let page = self.read(*number)?;
                let (node, right) = (Node(&page), nodes.get(position + 1).map(|next| next.page));
                if node.level() != level {
                    return flaw(*number, "the node is not one level below its parent");
                } else if node.sibling().map(|sibling| sibling.page) != right {
                    return flaw(*number, "the link to the right does not lead to the next node");
                } else if node.sibling().map(|sibling| sibling.high) != high.as_deref() {
                    return flaw(*number, "the high key differs from the parent's separator");
                } else if keys(node).next().is_some_and(|first| first < &low[..]) {
                    return flaw(*number, "a key is below the parent's separator");
                }
                if level > 0 {
                    let lows = std::iter::once(&low[..]).chain(keys(node));
                    let highs = keys(node).map(Some).chain([high.as_deref()]);
                    children.extend(node.items().zip(lows.zip(highs)).map(|(item, (low, high))| Expected {
                        page: split_item(item).1,
                        low: low.to_vec(),
                        high: high.map(<[u8]>::to_vec),
                    }));
                }
            }
            nodes = children;
        }
        let lost = is_unreached.iter().position(|is_unreached| *is_unreached);
        lost.map_or(Ok(()), |number| flaw(number as u32, "the node is not free, and no parent points to it"))
    }
}
