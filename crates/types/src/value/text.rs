//! Immutable strings that need no allocation when short.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

const INLINE_BYTES: usize = 21;

/// A string, and whether it is a `char(n)` value, whose trailing blanks do not count in comparisons.
#[derive(Clone)]
pub struct Text(Repr);

#[derive(Clone)]
enum Repr {
    Inline { padded: bool, length: u8, bytes: [u8; INLINE_BYTES] },
    Shared { padded: bool, text: Arc<str> },
}

impl Text {
    pub const EMPTY: Text = Text(Repr::Inline { padded: false, length: 0, bytes: [0; INLINE_BYTES] });

    #[inline]
    pub fn new(text: &str) -> Text {
        if text.len() > INLINE_BYTES {
            return Text(Repr::Shared { padded: false, text: text.into() });
        }
        let mut bytes = [0; INLINE_BYTES];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Text(Repr::Inline { padded: false, length: text.len() as u8, bytes })
    }

    /// The same characters as a `char(n)` value.
    pub fn into_padded(mut self) -> Text {
        let (Repr::Inline { padded, .. } | Repr::Shared { padded, .. }) = &mut self.0;
        *padded = true;
        self
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            // SAFETY: `new` copied exactly these bytes from a `str`, and nothing changes them.
            Repr::Inline { length, bytes, .. } => unsafe { str::from_utf8_unchecked(&bytes[..usize::from(*length)]) },
            Repr::Shared { text, .. } => text,
        }
    }

    /// The part that comparisons look at.
    #[inline]
    pub fn significant(&self) -> &str {
        if !self.is_padded() {
            return self;
        }
        &self[..self.bytes().rposition(|byte| byte != b' ').map_or(0, |last| last + 1)]
    }

    #[inline]
    pub(crate) fn is_padded(&self) -> bool {
        let (Repr::Inline { padded, .. } | Repr::Shared { padded, .. }) = self.0;
        padded
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        match &self.0 {
            Repr::Inline { .. } => 0,
            Repr::Shared { text, .. } => 16 + text.len(),
        }
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
