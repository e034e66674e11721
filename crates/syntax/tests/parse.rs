//! What the parser promises: trees that print back to themselves, exact positions, and refusals in place.

use surety_syntax::ast::Statement;
use surety_syntax::{parse, parse_expr, parse_query};
use surety_types::SqlState;

/// The tree as text, without its positions and without the mark of the standard's special forms of calls.
fn outline(tree: &impl std::fmt::Debug) -> String {
    let text = format!("{tree:#?}").replace("sql_syntax: true", "sql_syntax: false");
    let mut lines = text.lines().map(str::trim);
    let mut kept = String::new();
    while let Some(line) = lines.next() {
        kept.push_str(line);
        if line.ends_with("Pos(") {
            lines.next();
        }
    }
    kept
}

#[test]
fn a_stored_query_parses_back_to_the_same_tree() {
    let queries = [
        r#"select -1, - a, 1.5e3, -9223372036854775808, 'it''s', E'a\\b', null, true, "Odd ""name""", s.t.*, $1"#,
        "select a + b * c, (a + b) * c, a operator(pg_catalog.+) b, not a and b or c, a || b collate \"C\"",
        "select a is not null, a is not unknown, a is distinct from b, a not in (1, 2), a not between symmetric 1 and 2",
        "select a like 'x' escape '!', a not ilike b, a similar to b, a = any (b), a < all (select 1), (a, b) in (table t)",
        "select case a when 1 then 2 else 3 end, case when a then 1 end, coalesce(a, b), nullif(a, b), least(a), row(a)",
        "select a::numeric(4, -1)[], interval '1' day to second(2), 'x'::char, current_timestamp(3), current_schema",
        "select extract(year from a), trim(both 'x' from a), a at time zone 'UTC', substring(a from 1 for 2)",
        "select array[[1], [2]], array(select 1), a[1][:2][3:], (a).b.c, (a).*, exists (select), f(x => 1), f(variadic a)",
        "select count(*) filter (where a), f(distinct a order by b desc nulls last), mode() within group (order by a)",
        "select f() over w, f() over (w order by a using > groups between 1 preceding and current row exclude ties) \
         window w as (partition by a)",
        "select distinct on (a) a b from t group by distinct (), rollup (a, (b, c)), grouping sets (cube (a), b) having a",
        "select from a natural left join b, (c full join d using (x) as u) j (y), lateral (values (1)) v cross join e",
        "select from f(1) with ordinality o, g() as r (a int), rows from (f(), g() as (a text collate \"C\"))",
        "(select 1 limit 1) union all select 2 intersect select 3 order by 1 offset 1 fetch first 2 rows with ties",
        "with recursive a (x) as materialized (table b), b as not materialized (select) table a for update of a skip locked",
        "with recursive a as (select) search breadth first by x, y set o cycle x set m to 1 default 0 using p table a",
    ];
    for text in queries {
        let query = parse_query(text).unwrap();
        let printed = query.to_string();
        assert_eq!(outline(&parse_query(&printed).unwrap()), outline(&query), "{printed}");
    }
}

#[test]
fn a_syntax_error_points_at_its_byte() {
    let error = parse("select 'é'; select 1 +* from").unwrap_err();
    assert_eq!((error.state, error.position), (SqlState::SYNTAX_ERROR, Some(25)));
    assert_eq!(parse_expr("1 from t").unwrap_err().state, SqlState::SYNTAX_ERROR);
}

#[test]
fn a_refusal_takes_the_place_of_its_own_statement_only() {
    let text = "select 1; create table t () inherits (u) ; select 2";
    let statements = parse(text).unwrap().statements;
    assert_eq!(text[statements[2].span.clone()].trim(), "select 2");
    let state =
        |statement: &Statement| if let Statement::Refused(error) = statement { Some(error.state) } else { None };
    let states: Vec<_> = statements.iter().map(|parsed| state(&parsed.statement)).collect();
    assert_eq!(states, [None, Some(SqlState::FEATURE_NOT_SUPPORTED), None]);
}

#[test]
fn nesting_past_the_limit_is_refused() {
    for text in [format!("select {}1", "1 + ".repeat(50_000)), format!("{}select", "select union ".repeat(50_000))] {
        assert_eq!(parse_query(&text).unwrap_err().state, SqlState::STATEMENT_TOO_COMPLEX);
    }
}
