//! The character sets of a client, of COPY's data and of `convert`: UTF-8, and those with one byte for each character.

use std::borrow::Cow;

use crate::{Category, Error, Kind, Result, Type, codec, error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    /// The web's standard, which `encoding_rs` follows, reads this name as WIN1252.
    Latin1,
    SingleByte(&'static encoding_rs::Encoding),
}

/// Names that PostgreSQL knows, of character sets that are not built here.
const REFUSED_PREFIXES: &[&str] =
    &["euc", "sjis", "shiftjis", "big5", "gb", "uhc", "johab", "mule", "latin5", "iso88599"];

impl Encoding {
    pub fn named(name: &str) -> Result<Encoding> {
        let plain = name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
        let label = match plain.as_str() {
            "utf8" | "unicode" | "sqlascii" => return Ok(Encoding::Utf8),
            "latin1" | "iso88591" => return Ok(Encoding::Latin1),
            _ if REFUSED_PREFIXES.iter().any(|prefix| plain.starts_with(prefix)) => {
                return Err(Error::unsupported(format_args!("encoding \"{name}\"")).with_hint("Use UTF-8."));
            }
            "latin7" => "iso885913".to_owned(),
            "latin8" => "iso885914".to_owned(),
            "latin9" => "iso885915".to_owned(),
            "latin10" => "iso-8859-16".to_owned(),
            "win866" => "cp866".to_owned(),
            "koi8r" | "koi8u" => plain.replace('8', "8-"),
            _ => match plain.strip_prefix("windows").or_else(|| plain.strip_prefix("win")) {
                Some(page) => format!("windows-{page}"),
                None => plain.clone(),
            },
        };
        let found = encoding_rs::Encoding::for_label(label.as_bytes());
        // The web's standard also knows names that PostgreSQL does not, and gives some of them other meanings.
        let is_known = ["latin", "iso8859", "win", "koi8"].iter().any(|prefix| plain.starts_with(prefix));
        let found = found.filter(|encoding| is_known && encoding.is_single_byte());
        found.map(Encoding::SingleByte).ok_or_else(|| {
            error!(INVALID_PARAMETER_VALUE, "argument to option \"encoding\" must be a valid encoding name")
        })
    }

    /// PostgreSQL's name for it.
    pub fn name(self) -> String {
        let Encoding::SingleByte(encoding) = self else { return format!("{self:?}").to_ascii_uppercase() };
        match encoding.name().strip_prefix("ISO-8859-").and_then(|part| part.parse::<u8>().ok()) {
            Some(part @ 2..=4) => format!("LATIN{part}"),
            Some(10) => "LATIN6".to_owned(),
            Some(part @ 13..) => format!("LATIN{}", part - 6),
            Some(part) => format!("ISO_8859_{part}"),
            None => encoding.name().replace("windows", "WIN").replace("IBM", "WIN").replace('-', ""),
        }
    }

    /// Whether a value on the wire must be converted as a whole. A binary form with text among other things is refused.
    #[inline]
    pub fn converts(self, ty: Type, binary: bool) -> Result<bool> {
        if self == Encoding::Utf8 || !binary {
            return Ok(self != Encoding::Utf8);
        }
        let is_text = |ty: Type| {
            matches!(ty.category(), Category::String | Category::Enum | Category::Unknown)
                || matches!(ty.kind(), Kind::Json | Kind::Jsonb)
        };
        let scalar = ty.element().unwrap_or(ty);
        if scalar.is_row() || (ty.is_array() && is_text(scalar)) {
            let what = format!("the binary form of a row or an array of text in client encoding {}", self.name());
            return Err(Error::unsupported(what).with_hint("Set client_encoding to UTF8."));
        }
        Ok(is_text(scalar))
    }

    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let text = match self {
            Encoding::Utf8 => return codec::check_utf8(bytes).map(Cow::Borrowed),
            Encoding::Latin1 => encoding_rs::mem::decode_latin1(bytes),
            Encoding::SingleByte(encoding) => widened(encoding, bytes).ok_or_else(|| {
                let foreign = bytes.iter().find(|&&byte| widened(encoding, &[byte]).is_none());
                untranslatable(foreign.map_or(&[], std::slice::from_ref), self, Encoding::Utf8)
            })?,
        };
        codec::check_utf8(text.as_bytes())?;
        Ok(text)
    }

    #[inline]
    pub fn encode(self, utf8: &[u8]) -> Result<Cow<'_, [u8]>> {
        if self == Encoding::Utf8 {
            return Ok(Cow::Borrowed(utf8));
        }
        let text = codec::check_utf8(utf8)?;
        self.narrowed(text).ok_or_else(|| {
            let foreign = text.split_inclusive(|_| true).find(|c| self.narrowed(c).is_none());
            untranslatable(foreign.unwrap_or_default().as_bytes(), Encoding::Utf8, self)
        })
    }

    fn narrowed(self, text: &str) -> Option<Cow<'_, [u8]>> {
        let Encoding::SingleByte(encoding) = self else {
            return encoding_rs::mem::is_str_latin1(text).then(|| encoding_rs::mem::encode_latin1_lossy(text));
        };
        let (bytes, _, lost) = encoding.encode(text);
        (!lost && !has_unassigned(encoding, text)).then_some(bytes)
    }
}

fn widened<'a>(encoding: &'static encoding_rs::Encoding, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes).filter(|text| !has_unassigned(encoding, text))
}

/// The web's standard fills the gaps in Windows's code pages with control characters. To refuse them, as PostgreSQL
/// does, catches much UTF-8 that was declared as something else.
fn has_unassigned(encoding: &'static encoding_rs::Encoding, text: &str) -> bool {
    !text.is_ascii() && encoding.name().starts_with("windows") && text.contains(|c| matches!(c, '\u{80}'..='\u{9f}'))
}

fn untranslatable(character: &[u8], from: Encoding, to: Encoding) -> Error {
    let bytes: Vec<String> = character.iter().map(|byte| format!("0x{byte:02x}")).collect();
    let (bytes, from, to) = (bytes.join(" "), from.name(), to.name());
    error!(
        UNTRANSLATABLE_CHARACTER,
        "character with byte sequence {bytes} in encoding \"{from}\" has no equivalent in encoding \"{to}\""
    )
}
