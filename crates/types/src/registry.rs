//! The one table of built-in functions, operators and aggregates.
//!
//! A function's lasting identity is its name and declared argument types: see [`find`].

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::{Context, Formats, Oid, Result, RowShape, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Volatility {
    Immutable,
    /// Constant within a statement.
    Stable,
    Volatile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    #[inline]
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::Less => order.is_lt(),
            Comparison::LessOrEqual => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::GreaterOrEqual => order.is_ge(),
        }
    }

    /// The same test with its operands swapped.
    pub fn commuted(self) -> Comparison {
        match self {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
            symmetric => symmetric,
        }
    }

    pub fn symbol(self) -> &'static str {
        ["=", "<>", "<", "<=", ">", ">="][self as usize]
    }
}

/// What overload resolution needs to know of a function, whoever defines it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub args: Vec<Type>,
    pub result: Type,
    /// The last argument stands for one or more of that type (not of its elements: `concat` has `"any"`,
    /// `jsonb_extract_path` has `text`). The body receives them one by one.
    pub variadic: bool,
    /// The arguments' names, for named notation; or empty.
    pub names: Vec<String>,
    /// Values of the last arguments, in text form, for calls that leave them out.
    pub defaults: Vec<String>,
}

impl Signature {
    pub fn new(args: &[Type], result: Type) -> Signature {
        Signature { args: args.to_vec(), result, variadic: false, names: vec![], defaults: vec![] }
    }
}

/// What a function's body knows beside its arguments.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub cx: &'a dyn Context,
    /// The arguments' types after resolution, one for each value.
    pub arg_types: &'a [Type],
    pub result: Type,
    /// The column definition list of `json_to_record(...) AS t(a int)`.
    pub columns: Option<&'a Arc<RowShape>>,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(cx: &'a dyn Context, arg_types: &'a [Type], result: Type) -> Call<'a> {
        Call { cx, arg_types, result, columns: None }
    }

    /// Whether the arguments' collation gives case and classes to ASCII alone.
    pub(crate) fn is_ascii_only(&self) -> bool {
        Type::TEXT.collated_as(self.arg_types).collation().is_some_and(crate::Collation::is_ascii)
    }

    pub(crate) fn formats(&self) -> &'a Formats {
        self.cx.formats()
    }
}

/// The output of a set-returning function. With several [`Function::columns`], each item is a record.
pub type Rows = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// The running state of an aggregate over one group.
pub trait Accumulator: Send {
    /// For a [`strict`](Function::strict) aggregate, the caller skips rows that have a NULL argument.
    fn add(&mut self, call: &Call, args: &[Value]) -> Result<()>;

    /// Takes out the earliest row that is still in, as a sliding window frame does. Returns false if it cannot, and
    /// the state is then of no more use.
    fn remove(&mut self, _args: &[Value]) -> bool {
        false
    }

    /// The result so far. More rows may be added afterwards, as a growing window frame does.
    fn result(&self, call: &Call) -> Result<Value>;

    /// Roughly the memory that grows with the input.
    fn heap_bytes(&self) -> usize {
        0
    }
}

pub type ScalarFn = fn(&Call, &[Value]) -> Result<Value>;
pub type SetFn = fn(&Call, &[Value]) -> Result<Rows>;
pub type AggregateFn = fn() -> Box<dyn Accumulator>;

#[derive(Clone, Copy)]
pub enum Body {
    Scalar(ScalarFn),
    Set(SetFn),
    Aggregate(AggregateFn),
}

#[derive(Clone)]
pub struct Function {
    /// An identifier, or an operator's symbol.
    pub name: &'static str,
    pub is_operator: bool,
    pub signature: Signature,
    /// The caller must not pass NULL: the result is then NULL, or no rows, or the row is skipped.
    pub strict: bool,
    pub volatility: Volatility,
    /// Set when the operator is exactly this test of `Value::cmp`. Its operands then also hash alike and make
    /// comparable keys, whatever their types, so an index, a hash join or a merge may stand in for it.
    pub comparison: Option<Comparison>,
    /// The names and types of its output parameters, if it has any.
    pub columns: Option<Arc<RowShape>>,
    /// For catalog listings. It may change between releases, so it is never stored.
    pub oid: Oid,
    pub body: Body,
}

impl Function {
    /// Runs a scalar function, with the check for NULLs that a strict one needs.
    #[inline]
    pub fn call(&self, call: &Call, args: &[Value]) -> Result<Value> {
        match self.body {
            Body::Scalar(_) if self.strict && args.iter().any(Value::is_null) => Ok(Value::Null),
            Body::Scalar(body) => body(call, args),
            _ => Err(crate::Error::internal(format!("{} is not a scalar function", self.name))),
        }
    }

    /// Runs a scalar function as `f(a, VARIADIC array)`: the last argument's items become arguments.
    pub fn call_spread(&self, call: &Call, args: &[Value]) -> Result<Value> {
        let fixed = args.len() - 1;
        let items = match &args[fixed] {
            Value::Null if self.name == "format" => &[],
            Value::Null => return Ok(Value::Null),
            array => array.array().items(),
        };
        let mut types = call.arg_types[..fixed].to_vec();
        types.resize(fixed + items.len(), call.arg_types[fixed].element().unwrap_or(Type::TEXT));
        self.call(&Call { arg_types: &types, ..*call }, &[&args[..fixed], items].concat())
    }

    pub(crate) fn stable(&mut self) -> &mut Function {
        self.volatility = Volatility::Stable;
        self
    }

    pub(crate) fn volatile(&mut self) -> &mut Function {
        self.volatility = Volatility::Volatile;
        self
    }

    /// Its body handles NULL arguments itself.
    pub(crate) fn takes_null(&mut self) -> &mut Function {
        self.strict = false;
        self
    }

    pub(crate) fn variadic(&mut self) -> &mut Function {
        self.signature.variadic = true;
        self
    }

    pub(crate) fn named(&mut self, names: &[&str]) -> &mut Function {
        self.signature.names = names.iter().map(|&name| name.into()).collect();
        self
    }

    pub(crate) fn defaults(&mut self, defaults: &[&str]) -> &mut Function {
        self.signature.defaults = defaults.iter().map(|&text| text.into()).collect();
        self
    }

    pub(crate) fn returning(&mut self, columns: &[(&str, Type)]) -> &mut Function {
        self.columns = Some(RowShape::named(columns));
        self
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.oid == other.oid
    }
}

impl Eq for Function {}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.signature.args)
    }
}

/// Collects the table. An entry is strict and immutable unless it says otherwise, and may have several names with
/// blanks between them: `"^ pow power"`.
#[derive(Default)]
pub(crate) struct Registry(Vec<Function>);

impl Registry {
    /// Built-in objects have OIDs below 16384, and PostgreSQL's types stay below this.
    const FIRST_OID: u32 = 10_000;

    fn add(&mut self, name: &'static str, args: &[Type], result: Type, body: Body) -> &mut Function {
        self.0.push_mut(Function {
            name,
            is_operator: false,
            signature: Signature::new(args, result),
            strict: true,
            volatility: Volatility::Immutable,
            comparison: None,
            columns: None,
            oid: Oid::default(),
            body,
        })
    }

    fn by_name(self) -> BTreeMap<&'static str, Vec<Function>> {
        let mut table = BTreeMap::<_, Vec<Function>>::new();
        let entries = self.0.iter().flat_map(|entry| entry.name.split(' ').map(move |name| (name, entry)));
        for ((name, entry), oid) in entries.zip(Registry::FIRST_OID..) {
            let is_operator = !name.starts_with(|c: char| c.is_ascii_alphabetic());
            table.entry(name).or_default().push(Function { name, is_operator, oid: Oid(oid), ..entry.clone() });
        }
        table
    }

    /// A function, or an operator if the name is a symbol.
    pub fn scalar(&mut self, name: &'static str, args: &[Type], result: Type, body: ScalarFn) -> &mut Function {
        self.add(name, args, result, Body::Scalar(body))
    }

    pub fn set(&mut self, name: &'static str, args: &[Type], result: Type, body: SetFn) -> &mut Function {
        self.add(name, args, result, Body::Set(body))
    }

    pub fn aggregate(&mut self, name: &'static str, args: &[Type], result: Type, start: AggregateFn) -> &mut Function {
        self.add(name, args, result, Body::Aggregate(start))
    }
}

static REGISTRY: LazyLock<BTreeMap<&str, Vec<Function>>> = LazyLock::new(|| {
    let mut registry = Registry::default();
    crate::functions::register(&mut registry);
    registry.by_name()
});

/// Every function, operator and aggregate, by name.
pub fn all() -> impl Iterator<Item = &'static Function> {
    REGISTRY.values().flatten()
}

/// The overloads of a function's name or an operator's symbol. `count(*)` is the `count` without arguments.
pub fn named(name: &str) -> &'static [Function] {
    REGISTRY.get(name).map_or(&[], Vec::as_slice)
}

/// The overload that is declared with exactly these argument types.
pub fn find(name: &str, args: &[Type]) -> Option<&'static Function> {
    named(name).iter().find(|function| function.signature.args.iter().copied().eq(args.iter().map(|ty| ty.base())))
}

/// Evaluates the [standard's JSON constructs](crate::json::standard). No name finds it, and the binder decides the types.
/// It is stable if the call `reads_settings`, and immutable otherwise.
pub fn sql_json(reads_settings: bool) -> &'static Function {
    static FUNCTIONS: LazyLock<[Function; 2]> = LazyLock::new(|| {
        let (mut registry, body) = (Registry::default(), crate::functions::json::standard::evaluate);
        let function = registry.scalar("json", &[Type::INT8, Type::ANY], Type::ANY, body).variadic().takes_null();
        [function.clone(), function.stable().clone()]
    });
    &FUNCTIONS[usize::from(reads_settings)]
}

/// Stands in for a user's aggregate, whose state it keeps: its result is the last value that it was given.
pub fn user_aggregate() -> &'static Function {
    struct Last(Value);
    impl Accumulator for Last {
        fn add(&mut self, _: &Call, args: &[Value]) -> Result<()> {
            self.0 = args[0].clone();
            Ok(())
        }

        fn result(&self, _: &Call) -> Result<Value> {
            Ok(self.0.clone())
        }

        fn heap_bytes(&self) -> usize {
            self.0.heap_bytes()
        }
    }
    static FUNCTION: LazyLock<Function> = LazyLock::new(|| {
        let mut registry = Registry::default();
        let function = registry.aggregate("aggregate", &[Type::ANY], Type::ANY, || Box::new(Last(Value::Null)));
        // Functions are told apart by their OIDs.
        Function { oid: Oid(1), ..function.variadic().takes_null().clone() }
    });
    &FUNCTION
}

/// Whether PostgreSQL has a function of this name that Surety lacks, so that a call deserves 0A000.
pub fn is_missing(name: &str) -> bool {
    crate::functions::is_missing(name)
}
