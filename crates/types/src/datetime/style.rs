//! The DateStyle and IntervalStyle settings.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DateLayout {
    #[default]
    Iso,
    Sql,
    Postgres,
    German,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FieldOrder {
    #[default]
    Month,
    Day,
    Year,
}

/// The DateStyle setting. It prints as SHOW does: "ISO, MDY".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DateStyle {
    pub(crate) layout: DateLayout,
    pub(crate) order: FieldOrder,
}

impl DateStyle {
    /// Applies a value of the setting; what it leaves out stays as in `self`. The error is a DETAIL line.
    pub fn parse(self, text: &str) -> Result<DateStyle, String> {
        fn choose<T: PartialEq + Copy>(slot: &mut Option<T>, choice: T) -> Result<(), String> {
            match slot.replace(choice) {
                Some(earlier) if earlier != choice => Err("Conflicting \"DateStyle\" specifications.".into()),
                _ => Ok(()),
            }
        }
        let (mut layout, mut order, mut fallback) = (None, None, self);
        for word in text.split(',').filter(|_| !text.trim().is_empty()) {
            match word.trim().trim_matches('"').to_ascii_lowercase().as_str() {
                "iso" => choose(&mut layout, DateLayout::Iso)?,
                "sql" => choose(&mut layout, DateLayout::Sql)?,
                "german" => {
                    choose(&mut layout, DateLayout::German)?;
                    fallback.order = FieldOrder::Day;
                }
                "ymd" => choose(&mut order, FieldOrder::Year)?,
                "default" => fallback = DateStyle::default(),
                word if word.is_empty() || word.contains(' ') => return Err("List syntax is invalid.".into()),
                word if word.starts_with("postgres") => choose(&mut layout, DateLayout::Postgres)?,
                word if word == "dmy" || word.starts_with("euro") => choose(&mut order, FieldOrder::Day)?,
                word if word == "mdy" || word == "us" || word.starts_with("noneuro") => {
                    choose(&mut order, FieldOrder::Month)?;
                }
                word => return Err(format!("Unrecognized key word: \"{word}\".")),
            }
        }
        Ok(DateStyle { layout: layout.unwrap_or(fallback.layout), order: order.unwrap_or(fallback.order) })
    }
}

impl fmt::Display for DateStyle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let layout = ["ISO", "SQL", "Postgres", "German"][self.layout as usize];
        write!(f, "{layout}, {}", ["MDY", "DMY", "YMD"][self.order as usize])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IntervalStyle {
    #[default]
    Postgres,
    PostgresVerbose,
    SqlStandard,
    Iso8601,
}

impl IntervalStyle {
    pub fn parse(text: &str) -> Option<IntervalStyle> {
        use IntervalStyle::*;
        [Postgres, PostgresVerbose, SqlStandard, Iso8601]
            .into_iter()
            .find(|style| text.eq_ignore_ascii_case(style.name()))
    }

    pub fn name(self) -> &'static str {
        ["postgres", "postgres_verbose", "sql_standard", "iso_8601"][self as usize]
    }
}
