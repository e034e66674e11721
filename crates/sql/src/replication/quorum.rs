//! `synchronous_standby_names`: which standbys count, and how many of them a commit needs.

use surety_engine::Lsn;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Quorum {
    /// `ANY`: the fastest standbys count. Otherwise those that come first in the list do.
    pub is_any: bool,
    pub needed: usize,
    names: Vec<String>,
}

impl Quorum {
    /// Reads `[FIRST] n (name, ...)`, `ANY n (name, ...)` or `name, ...`.
    pub fn parse(text: &str) -> Option<Quorum> {
        let (mut is_any, mut needed, mut list) = (false, 1, text);
        if let Some((head, rest)) = text.split_once('(').filter(|(head, _)| !head.contains('"')) {
            let head = head.trim().to_ascii_lowercase();
            is_any = head.starts_with("any");
            let number = head.strip_prefix("any").or(head.strip_prefix("first")).unwrap_or(&head);
            needed = number.trim().parse().ok()?;
            list = rest.trim_end().strip_suffix(')')?;
        }
        let names = crate::settings::split_names(list).filter(|names| !names.is_empty() && needed > 0)?;
        Some(Quorum { is_any, needed, names })
    }

    /// The place of a standby in the list, from 1.
    pub fn priority(&self, application: &str) -> Option<usize> {
        let place = self.names.iter().position(|name| name == "*" || name.eq_ignore_ascii_case(application))?;
        Some(if self.is_any { 1 } else { place + 1 })
    }

    /// How far enough standbys have come, given the positions of those that count.
    pub fn reached(&self, mut positions: Vec<Lsn>) -> Option<Lsn> {
        positions.sort_unstable_by(|a, b| b.cmp(a));
        positions.get(self.needed - 1).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_list_is_read() {
        let read = |text| Quorum::parse(text).map(|quorum| (quorum.is_any, quorum.needed, quorum.priority("B(1)")));
        assert_eq!(read("a, \"b(1)\""), Some((false, 1, Some(2))));
        assert_eq!(read("2 (a, c)"), Some((false, 2, None)));
        assert_eq!(read(" first 3(a,c,*) "), Some((false, 3, Some(3))));
        assert_eq!(read("ANY 2 (a, *)"), Some((true, 2, Some(1))));
        for bad in ["a b", "0 (a)", "ANY (a)", "1 (a", "1 ()", "a,", "all 1 (a)"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }

    #[test]
    fn the_slowest_of_the_fastest_decides() {
        let quorum = Quorum::parse("ANY 2 (*)").unwrap();
        assert_eq!(quorum.reached(vec![Lsn(5), Lsn(9), Lsn(7)]), Some(Lsn(7)));
        assert_eq!(quorum.reached(vec![Lsn(9)]), None);
    }
}
