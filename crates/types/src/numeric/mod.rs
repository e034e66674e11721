//! Exact decimal numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Numeric(i64, u16);
impl From<i64> for Numeric {
    fn from(n: i64) -> Numeric {
        Numeric(n, 0)
    }
}
impl From<i128> for Numeric {
    fn from(n: i128) -> Numeric {
        Numeric(n as i64, 0)
    }
}
impl Numeric {
    pub fn parse(text: &str) -> crate::Result<Numeric> {
        todo!("{text}")
    }
    pub fn to_f64(&self) -> f64 {
        self.0 as f64
    }
    pub fn scale(&self) -> u32 {
        self.1.into()
    }
    pub(crate) fn heap_bytes(&self) -> usize {
        0
    }
}
