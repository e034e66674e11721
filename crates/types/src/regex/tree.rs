//! The parsed form of a regular expression.

use regex_syntax::hir::{Class, ClassUnicode, Hir, Look, Repetition};

use super::class;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Preference {
    Longest,
    Shortest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Anchor {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
    WordEdge,
    NotWordEdge,
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Character(ClassUnicode),
    Anchor(Anchor),
    Around {
        behind: bool,
        negated: bool,
        inner: Box<Node>,
    },
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    /// A count that is fixed has no preference of its own.
    Repeat {
        inner: Box<Node>,
        min: u32,
        max: Option<u32>,
        preference: Option<Preference>,
    },
    Group(usize, Box<Node>),
    BackReference(usize),
}

impl Node {
    fn children(&self) -> &[Node] {
        match self {
            Node::Sequence(parts) | Node::Choice(parts) => parts,
            Node::Repeat { inner, .. } | Node::Group(_, inner) => std::slice::from_ref(inner),
            _ => &[],
        }
    }

    fn any(&self, test: &dyn Fn(&Node) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    pub fn preference(&self) -> Option<Preference> {
        match self {
            Node::Choice(_) => Some(Preference::Longest),
            Node::Repeat { preference: own @ Some(_), .. } => *own,
            _ => self.children().iter().find_map(Node::preference),
        }
    }

    /// Whether only the extent of its match matters.
    pub fn is_plain(&self) -> bool {
        !self.any(&|node| matches!(node, Node::Group(..) | Node::BackReference(_)))
    }

    pub fn refers_back(&self) -> bool {
        self.any(&|node| matches!(node, Node::BackReference(_)))
    }

    /// The same for `regex-automata`, or if that lacks something, a pattern that matches more; `exact` is then cleared.
    pub fn loosened(&self, exact: &mut bool) -> Hir {
        let repeat = |inner, min, max| Hir::repetition(Repetition { min, max, greedy: false, sub: Box::new(inner) });
        match self {
            Node::Character(class) => Hir::class(Class::Unicode(class.clone())),
            Node::Anchor(Anchor::TextStart) => Hir::look(Look::Start),
            Node::Anchor(Anchor::TextEnd) => Hir::look(Look::End),
            Node::Anchor(Anchor::LineStart) => Hir::look(Look::StartLF),
            Node::Anchor(Anchor::LineEnd) => Hir::look(Look::EndLF),
            Node::Sequence(parts) => Hir::concat(parts.iter().map(|part| part.loosened(exact)).collect()),
            Node::Choice(parts) => Hir::alternation(parts.iter().map(|part| part.loosened(exact)).collect()),
            Node::Repeat { inner, min, max, .. } => repeat(inner.loosened(exact), *min, *max),
            Node::Group(_, inner) => inner.loosened(exact),
            Node::Anchor(_) | Node::Around { .. } | Node::BackReference(_) => {
                *exact = false;
                repeat(Hir::class(Class::Unicode(class::everything())), 0, (!self.refers_back()).then_some(0))
            }
        }
    }
}
