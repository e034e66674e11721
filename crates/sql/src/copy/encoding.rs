//! The character sets of COPY's ENCODING option: UTF-8, and those with one byte for each character.

use std::borrow::Cow;

use surety_types::{Error, Result, bail, codec, error};

#[derive(Clone, Copy, Debug)]
pub enum Encoding {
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
                return Err(
                    Error::unsupported(format_args!("encoding \"{name}\"")).with_hint("Convert the file to UTF-8.")
                );
            }
            "latin7" => "iso885913".to_owned(),
            "latin8" => "iso885914".to_owned(),
            "latin9" => "iso885915".to_owned(),
            "latin10" => "iso-8859-16".to_owned(),
            "win866" => "cp866".to_owned(),
            "koi8r" | "koi8u" => plain.replace('8', "8-"),
            _ => match plain.strip_prefix("windows").or_else(|| plain.strip_prefix("win")) {
                Some(page) => format!("windows-{page}"),
                None => plain,
            },
        };
        let found = encoding_rs::Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_single_byte());
        found.map(Encoding::SingleByte).ok_or_else(|| {
            error!(INVALID_PARAMETER_VALUE, "argument to option \"encoding\" must be a valid encoding name")
        })
    }

    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let text = match self {
            Encoding::Utf8 => return codec::check_utf8(bytes).map(Cow::Borrowed),
            Encoding::Latin1 => encoding_rs::mem::decode_latin1(bytes),
            Encoding::SingleByte(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| {
                    error!(
                        UNTRANSLATABLE_CHARACTER,
                        "a byte in encoding \"{}\" has no equivalent in encoding \"UTF8\"",
                        encoding.name()
                    )
                })?
            }
        };
        codec::check_utf8(text.as_bytes())?;
        Ok(text)
    }

    #[inline]
    pub fn encode(self, utf8: &[u8]) -> Result<Cow<'_, [u8]>> {
        let name = match self {
            Encoding::Utf8 => return Ok(Cow::Borrowed(utf8)),
            Encoding::Latin1 if encoding_rs::mem::is_utf8_latin1(utf8) => {
                return Ok(encoding_rs::mem::encode_latin1_lossy(codec::check_utf8(utf8)?));
            }
            Encoding::Latin1 => "LATIN1",
            Encoding::SingleByte(encoding) => match encoding.encode(codec::check_utf8(utf8)?) {
                (bytes, _, false) => return Ok(bytes),
                _ => encoding.name(),
            },
        };
        bail!(UNTRANSLATABLE_CHARACTER, "a character in encoding \"UTF8\" has no equivalent in encoding \"{name}\"")
    }
}
