//! A `jsonb` value, and its stored form, whose layout is permanent.
//!
//! A value that was read from a row stays as bytes until something needs its tree. Taking a member out of it decodes
//! only that member, and storing it again is a copy.
//!
//! | Tag | Then |
//! |---|---|
//! | 0 (null) | nothing |
//! | 1 (string), 2 (number) | a block with the text, or the stored `numeric` |
//! | 3 (boolean) | a block with 0 or 1 |
//! | 4 (array) | a block with the items |
//! | 5 (object) | a block with, for each member in order, a block for the key and then the value |

use std::ops::Deref;
use std::sync::OnceLock;

use super::stored::{Input, block, read_numeric, string, write_numeric};
use crate::json::{MAX_DEPTH, parse_index, position};
use crate::{Json, Text};

const NULL: u8 = 0;
const STRING: u8 = 1;
const NUMBER: u8 = 2;
const BOOLEAN: u8 = 3;
const ARRAY: u8 = 4;
const OBJECT: u8 = 5;

/// Has stored bytes that were found sound, or a tree, or both.
#[derive(Debug)]
pub struct Jsonb {
    stored: Option<Box<[u8]>>,
    tree: OnceLock<Json>,
}

impl From<Json> for Jsonb {
    fn from(tree: Json) -> Jsonb {
        Jsonb { stored: None, tree: tree.into() }
    }
}

impl Deref for Jsonb {
    type Target = Json;

    fn deref(&self) -> &Json {
        self.tree.get_or_init(|| self.root().and_then(Node::decode).expect("the bytes were checked"))
    }
}

impl Jsonb {
    pub(super) fn from_stored(bytes: &[u8]) -> Option<Jsonb> {
        let mut input = Input(bytes);
        Node::read(&mut input).filter(|_| input.0.is_empty())?.check(0)?;
        Some(Jsonb { stored: Some(bytes.into()), tree: OnceLock::new() })
    }

    pub(super) fn write_stored(&self, out: &mut Vec<u8>) {
        match &self.stored {
            Some(bytes) => out.extend_from_slice(bytes),
            None => write(self, out),
        }
    }

    fn root(&self) -> Option<Node<'_>> {
        Node::read(&mut Input(self.stored.as_ref()?))
    }

    /// The part at the end of a path. A step is an object's key, or if `by_index`, also an array's index.
    pub(crate) fn follow<'a>(&self, path: impl IntoIterator<Item = &'a str>, by_index: bool) -> Option<Json> {
        let mut path = path.into_iter();
        match self.root().filter(|_| self.tree.get().is_none()) {
            Some(root) => path.try_fold(root, |node, step| node.step(step, by_index))?.decode(),
            None => {
                path.try_fold(&**self, |json, step| if by_index { json.step(step) } else { json.member(step) }).cloned()
            }
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Jsonb>()
            + self.stored.as_ref().map_or(0, |bytes| bytes.len())
            + self.tree.get().map_or(0, Json::heap_bytes)
    }
}

fn write(json: &Json, out: &mut Vec<u8>) {
    out.push(json.class());
    match json {
        Json::Null => {}
        Json::String(text) => string(text, out),
        Json::Moment(moment) => string(&moment.text, out),
        Json::Number(number) => block(out, |out| write_numeric(number, out)),
        Json::Bool(flag) => out.extend([1, (*flag).into()]),
        Json::Array(items) => block(out, |out| items.iter().for_each(|item| write(item, out))),
        Json::Object(members) => block(out, |out| {
            for (key, value) in members.iter() {
                string(key, out);
                write(value, out);
            }
        }),
    }
}

/// A stored value's tag, and its block.
#[derive(Clone, Copy)]
struct Node<'a>(u8, &'a [u8]);

fn text(bytes: &[u8]) -> Option<Text> {
    str::from_utf8(bytes).ok().map(Text::new)
}

impl<'a> Node<'a> {
    #[inline]
    fn read(input: &mut Input<'a>) -> Option<Node<'a>> {
        match input.byte()? {
            NULL => Some(Node(NULL, &[])),
            tag => Some(Node(tag, input.block()?)),
        }
    }

    /// An object's members, or an array's items with empty keys. `None` stands for one that is cut short.
    fn children(self) -> impl Iterator<Item = Option<(&'a [u8], Node<'a>)>> {
        let mut input = Input(if matches!(self.0, ARRAY | OBJECT) { self.1 } else { &[] });
        let read = move |input: &mut Input<'a>| {
            Some((if self.0 == OBJECT { input.block()? } else { &[] }, Node::read(input)?))
        };
        std::iter::from_fn(move || (!input.0.is_empty()).then(|| read(&mut input)))
    }

    /// Succeeds only where `decode` will.
    fn check(self, depth: usize) -> Option<()> {
        let is_text = |bytes: &[u8]| (bytes.is_ascii() || str::from_utf8(bytes).is_ok()).then_some(());
        match self.0 {
            NULL | BOOLEAN => Some(()),
            STRING => is_text(self.1),
            NUMBER => read_numeric(self.1).map(drop),
            ARRAY | OBJECT if depth < MAX_DEPTH => {
                for child in self.children() {
                    let (key, node) = child?;
                    is_text(key).and(node.check(depth + 1))?;
                }
                Some(())
            }
            _ => None,
        }
    }

    fn decode(self) -> Option<Json> {
        let mut members = Vec::with_capacity(self.children().count());
        for child in self.children() {
            let (key, node) = child?;
            members.push((text(key)?, node.decode()?));
        }
        self.assemble(members)
    }

    /// Apart from the recursion, to keep its frames small.
    fn assemble(self, members: Vec<(Text, Json)>) -> Option<Json> {
        Some(match self.0 {
            STRING => Json::String(text(self.1)?),
            NUMBER => Json::Number(read_numeric(self.1)?),
            BOOLEAN => Json::Bool(self.1 == [1]),
            ARRAY => Json::Array(members.into_iter().map(|(_, item)| item).collect()),
            OBJECT => Json::Object(members.into()),
            _ => Json::Null,
        })
    }

    fn step(self, step: &str, by_index: bool) -> Option<Node<'a>> {
        let mut children = self.children().flatten();
        let found = match self.0 {
            OBJECT => children.find(|(key, _)| *key == step.as_bytes()),
            ARRAY if by_index => children.nth(position(parse_index(step)?, self.children().count())?),
            _ => None,
        };
        found.map(|(_, node)| node)
    }
}
