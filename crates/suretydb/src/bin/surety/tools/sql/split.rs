//! Finding where a statement ends, in text that arrives a line at a time.
//!
//! A semicolon ends one, except inside quotes, comments, parentheses or the `BEGIN ATOMIC ... END` of a routine. The
//! work is on bytes, since the script's encoding may change from one statement to the next.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Inside {
    #[default]
    Nothing,
    Quotes {
        mark: u8,
        has_escapes: bool,
    },
    /// With its tag, dollars included.
    Dollars(Vec<u8>),
    Comment {
        depth: usize,
    },
}

/// What [`Splitter::scan`] has come to.
#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    Statement(Statement),
    /// A backslash and the rest of its line.
    Command(Vec<u8>),
    EndOfLine,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Statement {
    /// From its first word on.
    pub text: Vec<u8>,
    pub first_line: u64,
    /// It is a COPY FROM STDIN, so its data follow.
    pub has_data: bool,
}

#[derive(Default)]
pub struct Splitter {
    statement: Statement,
    inside: Inside,
    parentheses: usize,
    /// BEGIN ATOMIC, and the CASEs inside it, that await their END.
    blocks: usize,
    is_copy: bool,
    last_word: Vec<u8>,
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

fn length_of(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(**byte)).count()
}

impl Splitter {
    /// Takes from `line`, which is line `number`, up to the next thing found.
    pub fn scan(&mut self, line: &mut &[u8], number: u64) -> Found {
        while let Some(&first) = line.first() {
            if first == b'\\' && self.inside == Inside::Nothing {
                return Found::Command(std::mem::take(line).to_vec());
            }
            let ends = first == b';' && self.inside == Inside::Nothing && self.parentheses + self.blocks == 0;
            let (length, is_filler) = self.step(line);
            let (token, rest) = line.split_at(length.min(line.len()));
            *line = rest;
            if self.statement.text.is_empty() {
                if is_filler || ends {
                    continue;
                }
                self.statement.first_line = number;
            }
            self.statement.text.extend_from_slice(token);
            if ends {
                return Found::Statement(std::mem::take(self).statement);
            }
        }
        Found::EndOfLine
    }

    /// What is left at the end of the input.
    pub fn finish(&mut self, last_line: u64) -> Option<Statement> {
        let Splitter { statement, inside, .. } = std::mem::take(self);
        match inside {
            _ if !statement.text.is_empty() => Some(statement),
            // The parser will say what is wrong with this.
            Inside::Comment { .. } => Some(Statement { text: b"/*".into(), first_line: last_line, has_data: false }),
            _ => None,
        }
    }

    pub fn pending_bytes(&self) -> usize {
        self.statement.text.len()
    }

    /// What psql's prompt would show.
    pub fn state(&self) -> char {
        match self.inside {
            Inside::Quotes { mark, .. } => mark.into(),
            Inside::Dollars(_) => '$',
            Inside::Comment { .. } => '*',
            Inside::Nothing if self.parentheses > 0 => '(',
            Inside::Nothing if self.statement.text.is_empty() => '=',
            Inside::Nothing => '-',
        }
    }

    /// Passes the next token. Gives its length, and whether it is a blank or a comment.
    fn step(&mut self, text: &[u8]) -> (usize, bool) {
        let is_in_comment = matches!(self.inside, Inside::Comment { .. });
        let (length, is_closed) = match (&mut self.inside, text) {
            (Inside::Nothing, _) => return self.step_outside(text),
            (Inside::Quotes { has_escapes: true, .. }, [b'\\', ..]) => (2, false),
            (Inside::Quotes { mark, .. }, [first, second, ..]) if first == mark && second == mark => (2, false),
            (Inside::Quotes { mark, .. }, [first, ..]) if first == mark => (1, true),
            (Inside::Dollars(tag), _) if text.starts_with(tag) => (tag.len(), true),
            (Inside::Comment { depth }, [b'/', b'*', ..]) => {
                *depth += 1;
                (2, false)
            }
            (Inside::Comment { depth }, [b'*', b'/', ..]) => {
                *depth -= 1;
                (2, *depth == 0)
            }
            _ => (1 + length_of(&text[1..], |byte| !b"\\'\"$/*".contains(&byte)), false),
        };
        if is_closed {
            self.inside = Inside::Nothing;
        }
        (length, is_in_comment)
    }

    fn step_outside(&mut self, text: &[u8]) -> (usize, bool) {
        match *text {
            [b'-', b'-', ..] => return (length_of(text, |byte| byte != b'\n' && byte != b'\r'), true),
            [b'/', b'*', ..] => {
                self.inside = Inside::Comment { depth: 1 };
                return (2, true);
            }
            [b' ' | b'\t'..=b'\r', ..] => return (1, true),
            [b'e' | b'E', b'\'', ..] => {
                self.inside = Inside::Quotes { mark: b'\'', has_escapes: true };
                return (2, false);
            }
            [first, ..] if is_in_word(first) => {
                let word = &text[..length_of(text, |byte| is_in_word(byte) || byte == b'$')];
                self.note_word(word);
                return (word.len(), false);
            }
            [mark @ (b'\'' | b'"'), ..] => self.inside = Inside::Quotes { mark, has_escapes: false },
            [b'$', second, ..] if !second.is_ascii_digit() => {
                let length = 2 + length_of(&text[1..], is_in_word);
                if text.get(length - 1) == Some(&b'$') {
                    self.inside = Inside::Dollars(text[..length].to_vec());
                    return (length, false);
                }
            }
            [b'(', ..] => self.parentheses += 1,
            [b')', ..] => self.parentheses = self.parentheses.saturating_sub(1),
            _ => {}
        }
        self.last_word.clear();
        (1, false)
    }

    fn note_word(&mut self, word: &[u8]) {
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        let follows = |keyword: &str| self.last_word.eq_ignore_ascii_case(keyword.as_bytes());
        if self.parentheses == 0 {
            self.is_copy |= self.statement.text.is_empty() && is("copy");
            self.statement.has_data |= self.is_copy && follows("from") && is("stdin");
            if (follows("begin") && is("atomic")) || (self.blocks > 0 && is("case")) {
                self.blocks += 1;
            } else if is("end") {
                self.blocks = self.blocks.saturating_sub(1);
            }
        }
        word.clone_into(&mut self.last_word);
    }
}
