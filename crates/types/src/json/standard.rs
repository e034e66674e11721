//! The SQL standard's JSON constructs, apart from their operands: which one it is, its clauses, and its spelling.

/// A construct with its clauses. A call of its [function](crate::registry::sql_json) passes it first, as a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SqlJson {
    pub form: Form,
    pub absent_on_null: bool,
    pub unique_keys: bool,
    pub omit_quotes: bool,
    pub wrapper: Wrapper,
    pub on_empty: Fallback,
    pub on_error: Fallback,
}

/// Defines an enum whose variants have a number and a spelling.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $first:ident $first_text:literal, $($(#[$own:meta])* $variant:ident $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name { #[default] $first, $($(#[$own])* $variant,)* }

        impl $name {
            fn from_number(number: u8) -> $name {
                [$name::$first, $($name::$variant),*][usize::from(number)]
            }

            pub fn keywords(self) -> &'static str {
                [$first_text, $($text),*][self as usize]
            }
        }
    };
}

choices! {
    Form {
        Object "JSON_OBJECT",
        Array "JSON_ARRAY",
        ObjectAgg "JSON_OBJECTAGG",
        ArrayAgg "JSON_ARRAYAGG",
        Parse "JSON",
        Scalar "JSON_SCALAR",
        Serialize "JSON_SERIALIZE",
        Exists "JSON_EXISTS",
        Value "JSON_VALUE",
        Query "JSON_QUERY",
        Is "IS JSON",
        IsObject "IS JSON OBJECT",
        IsArray "IS JSON ARRAY",
        IsScalar "IS JSON SCALAR",
        /// Marks an operand of another construct as JSON already.
        Format "FORMAT JSON",
    }
}

choices! {
    Wrapper {
        Without "",
        Conditional " WITH CONDITIONAL WRAPPER",
        Always " WITH UNCONDITIONAL WRAPPER",
    }
}

choices! {
    /// What stands in for a result that is missing or that fails.
    Fallback {
        Unstated "",
        Error "ERROR",
        Null "NULL",
        True "TRUE",
        False "FALSE",
        Unknown "UNKNOWN",
        EmptyArray "EMPTY ARRAY",
        EmptyObject "EMPTY OBJECT",
        Default "DEFAULT",
    }
}

impl Form {
    /// Its operands are the document, the path, the defaults ON EMPTY and ON ERROR, then names and values in turn.
    pub fn follows_path(self) -> bool {
        matches!(self, Form::Exists | Form::Value | Form::Query)
    }

    pub fn is_test(self) -> bool {
        matches!(self, Form::Is | Form::IsObject | Form::IsArray | Form::IsScalar)
    }
}

impl SqlJson {
    pub fn of(form: Form) -> SqlJson {
        SqlJson { form, ..SqlJson::default() }
    }

    pub fn to_number(self) -> i64 {
        let [a, b, c] = [self.absent_on_null, self.unique_keys, self.omit_quotes].map(u8::from);
        i64::from_le_bytes([self.form as u8, a, b, c, self.wrapper as u8, self.on_empty as u8, self.on_error as u8, 0])
    }

    /// For a number that [`SqlJson::to_number`] has made.
    pub fn from_number(number: i64) -> SqlJson {
        let [form, absent_on_null, unique_keys, omit_quotes, wrapper, on_empty, on_error, _] = number.to_le_bytes();
        SqlJson {
            form: Form::from_number(form),
            absent_on_null: absent_on_null == 1,
            unique_keys: unique_keys == 1,
            omit_quotes: omit_quotes == 1,
            wrapper: Wrapper::from_number(wrapper),
            on_empty: Fallback::from_number(on_empty),
            on_error: Fallback::from_number(on_error),
        }
    }

    /// The construct as SQL, from the SQL of its operands. A variable's name is given as an identifier, and the
    /// ORDER BY of an aggregate as a part of its operand.
    pub fn spell(self, operands: &[String], returning: Option<&str>) -> String {
        let keywords = self.form.keywords();
        let unique = if self.unique_keys { " WITH UNIQUE KEYS" } else { "" };
        let returning = returning.map_or(String::new(), |ty| format!(" RETURNING {ty}"));
        let pairs = |operands: &[String], pair: fn(&[String]) -> String| {
            operands.chunks(2).map(pair).collect::<Vec<_>>().join(", ")
        };
        let inside = match self.form {
            form if form.is_test() || form == Form::Format => return format!("{} {keywords}{unique}", operands[0]),
            _ if operands.is_empty() => returning.trim_start().to_owned(),
            Form::Object | Form::ObjectAgg => {
                let nulls = if self.absent_on_null { " ABSENT ON NULL" } else { "" };
                format!("{}{nulls}{unique}{returning}", pairs(operands, |pair| pair.join(" : ")))
            }
            Form::Array | Form::ArrayAgg => {
                format!("{}{}{returning}", operands.join(", "), if self.absent_on_null { "" } else { " NULL ON NULL" })
            }
            form if form.follows_path() => {
                let passing = if operands.len() > 4 { " PASSING " } else { "" };
                let variables = pairs(&operands[4..], |pair| format!("{} AS {}", pair[1], pair[0]));
                let wrapper = self.wrapper.keywords();
                let quotes = if self.omit_quotes { " OMIT QUOTES" } else { "" };
                let fallback = |fallback: Fallback, default: &str, event: &str| match fallback {
                    Fallback::Unstated => String::new(),
                    Fallback::Default => format!(" DEFAULT {default} ON {event}"),
                    _ => format!(" {} ON {event}", fallback.keywords()),
                };
                let on_empty = fallback(self.on_empty, &operands[2], "EMPTY");
                let on_error = fallback(self.on_error, &operands[3], "ERROR");
                let (document, path) = (&operands[0], &operands[1]);
                format!("{document}, {path}{passing}{variables}{returning}{wrapper}{quotes}{on_empty}{on_error}")
            }
            _ => format!("{}{unique}{returning}", operands[0]),
        };
        format!("{keywords}({inside})")
    }
}
